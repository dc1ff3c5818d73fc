"""Generates the description of the API, and puts the programs into the wheel.

POWDERD_PROGRAMS names a folder that `./run install` has filled, or is "none" for the client alone.
Without it, a whole checkout on Linux x86_64 compiles them. The sdist holds the client alone.
"""

import os
import platform
import runpy
import shutil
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


def install_programs(prefix: Path) -> None:
    """Puts bin/powder and all that goes with it into `prefix`, if the wheel is to have them."""
    given = os.environ.get("POWDERD_PROGRAMS")
    if given and given != "none":
        shutil.copytree(given, prefix)
    elif not given and can_compile_programs():
        release = ["-DCMAKE_BUILD_TYPE=Release", "-DPOWDERD_CUDA=ON", "-UCMAKE_CUDA_ARCHITECTURES"]
        env = {**os.environ, "PYTHON": sys.executable}
        if subprocess.run([RUN, "install", prefix, *release], env=env, check=False).returncode:
            sys.exit("The programs did not build. POWDERD_PROGRAMS=none installs the client alone.")


class Wheel(bdist_wheel):  # type: ignore[misc]
    """As data, the programs land in the environment's bin/, and their libraries beside that."""

    def run(self) -> None:
        prefix = Path(self.bdist_dir, self.data_dir, "data")
        install_programs(prefix)
        if prefix.exists():
            self.plat_name, self.plat_name_supplied = "manylinux_2_28_x86_64", True
        super().run()


runpy.run_path(str(HERE / "generate.py"), run_name="__main__")
# In the checkout's own build/, setuptools would take in what earlier builds left.
with tempfile.TemporaryDirectory() as scratch:
    setup(cmdclass={"bdist_wheel": Wheel}, options={"build": {"build_base": scratch}})
