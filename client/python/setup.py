"""Generates the description of the API, and puts the programs into the wheel.

POWDERD_PROGRAMS names a folder that `./run install` has filled, or is "none" for the client alone.
Without it, a whole checkout on Linux x86_64 compiles them. The sdist holds the client alone.
"""

import os
import platform
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import setup
from setuptools.command.bdist_wheel import bdist_wheel

HERE = Path(__file__).resolve().parent
RUN = HERE.parent.parent / "run"


def can_compile_programs() -> bool:
    host = sys.platform, platform.machine(), platform.libc_ver()[0]
    return host == ("linux", "x86_64", "glibc") and RUN.with_name("proto").is_dir()


def programs(scratch: Path) -> Path | None:
    """The folder that holds bin/powder and all that goes with it."""
    if given := os.environ.get("POWDERD_PROGRAMS"):
        return None if given == "none" else Path(given)
    if not can_compile_programs():
        return None
    prefix = scratch / "programs"
    release = ["-DCMAKE_BUILD_TYPE=Release", "-DPOWDERD_CUDA=ON", "-UCMAKE_CUDA_ARCHITECTURES"]
    env = {**os.environ, "PYTHON": sys.executable}
    if subprocess.run([RUN, "install", prefix, *release], env=env, check=False).returncode != 0:
        sys.exit(
            "The programs did not build. POWDERD_PROGRAMS=none installs the client alone."
        )
    return prefix


class Wheel(bdist_wheel):  # type: ignore[misc]
    """As data, the programs land in the environment's bin/, and their libraries in its lib/."""

    def run(self) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            # In the checkout's own build/, setuptools would take in what earlier builds left.
            self.distribution.get_command_obj("build").build_base = scratch
            self.reinitialize_command("build", reinit_subcommands=True)
            self.bdist_dir = os.path.join(scratch, "wheel")
            if prefix := programs(Path(scratch)):
                self.plat_name, self.plat_name_supplied = "manylinux_2_28_x86_64", True
                self.distribution.data_files = [
                    (str(path.parent.relative_to(prefix)), [str(path)])
                    for path in sorted(prefix.rglob("*"))
                    if path.is_file()
                ]
            super().run()


runpy.run_path(str(HERE / "generate.py"), run_name="__main__")
setup(cmdclass={"bdist_wheel": Wheel})
