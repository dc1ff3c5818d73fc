"""CMake with the pinned toolchain: its settings, and the client that it installs."""

import json
import shutil

from support import ROOT
from support.installs import run


def test_nothing_that_the_demo_compiled_is_compiled_again_for_the_tests(build_dir, tools, scratch):
    folder = scratch / "configured"
    toolchain = ["--toolchain", ROOT / "deploy/toolchain/toolchain.cmake"]

    def commands(*settings):
        run(tools("cmake"), "-S", ROOT, "-B", folder, *settings)
        listed = json.loads((folder / "compile_commands.json").read_text())
        return {entry["command"] for entry in listed}

    demo = ["-DBUILD_TESTING=OFF", "-DPOWDERD_CUDA=OFF"]
    first = commands("-GNinja", *toolchain, f"-DPOWDERD_TOOLCHAIN={build_dir}/toolchain", *demo)
    assert first < commands("-DBUILD_TESTING=ON")


def test_the_example_builds_against_the_installed_client(
    build_dir, tools, scratch, job, cpu_daemon
):
    cmake, first = tools("cmake"), scratch / "first"
    run(cmake, "--install", build_dir, "--component", "development", "--prefix", first)
    prefix = first.rename(scratch / "prefix")
    assert not (prefix / "bin").exists()
    for path in prefix.rglob("*.cmake"):
        text = path.read_text().replace(f"{build_dir}/toolchain/", "")
        assert not any(f"{tree}/" in text for tree in (ROOT, build_dir)), path

    compiler = shutil.which("g++") or tools("g++")  # Users' programs are built with their own.
    flags = f"-DCMAKE_CXX_COMPILER={compiler}", f"-DCMAKE_MAKE_PROGRAM={tools('ninja')}"
    job.check_example(cmake, prefix, cpu_daemon, scratch, *flags)
