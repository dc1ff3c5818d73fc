"""`cmake --install`, and the example built against nothing else."""

import shutil

from support import ROOT
from support.installs import run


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
