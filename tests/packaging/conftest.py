"""Makes the packages from the build under test, and a job for them to do."""

import os
import sys
import tempfile
from pathlib import Path

import pytest

from support import ROOT
from support.installs import Job, run


@pytest.fixture(scope="session")
def build_dir(bin_dir):
    if not (bin_dir.parent / "package.env").exists():
        pytest.skip("packages are made from a build with the pinned toolchain")
    return bin_dir.parent


@pytest.fixture(scope="session")
def tools(build_dir):
    """`tools("objdump")` is the toolchain's program, since the host need not have one."""

    def find(name):
        [program, *_] = [
            *build_dir.glob(f"toolchain/[bc]*/bin/{name}"),
            *build_dir.glob(f"toolchain/build/bin/*-gnu-{name}"),
        ]
        return program

    return find


@pytest.fixture(scope="session")
def version(powder):
    return powder("--version").stdout.split()[-1]


@pytest.fixture(scope="session")
def scratch():
    """A folder outside the checkout. Unlike pytest's own, it is not kept: it gets large."""
    with tempfile.TemporaryDirectory(prefix="powderd-packaging-") as folder:
        yield Path(folder).resolve()


@pytest.fixture(scope="session")
def make(build_dir, scratch):
    """`make("deb")` runs what `./run package` runs for that kind, and returns the files."""

    def make_kind(kind):
        script = ROOT / "deploy" / "packaging" / f"make-{kind}"
        made = run(script, build_dir, scratch / kind, env=os.environ | {"PYTHON": sys.executable})
        return [Path(line) for line in made.splitlines()]

    return make_kind


@pytest.fixture(scope="session")
def job(scratch):
    return Job(scratch / "job")
