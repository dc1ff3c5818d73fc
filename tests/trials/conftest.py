"""Installs that compile afresh or make a new system, and so take long: `./run trials`."""

import shutil
import tempfile
from pathlib import Path

import pytest
from new_system import NewSystem

from support import ROOT
from support.installs import Job, run


@pytest.fixture(scope="session")
def scratch():
    with tempfile.TemporaryDirectory(prefix="powderd-trials-") as folder:
        yield Path(folder).resolve()


@pytest.fixture(scope="session")
def job(scratch):
    return Job(scratch / "job")


@pytest.fixture(scope="session")
def dist(bin_dir):
    """What `./run package` has made."""
    return bin_dir.parent / "dist"


@pytest.fixture(scope="session")
def repository(scratch):
    """A repository of the files as they are now, whether or not they are committed."""
    folder = scratch / "powderd"
    listing = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listing.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in ["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Test"]:
        run("git", *command, cwd=folder)
    return folder


@pytest.fixture(scope="session")
def minimal_system(scratch):
    return NewSystem.bootstrap(scratch / "minimal")


@pytest.fixture
def system(minimal_system, scratch, job):
    """A new system, whose user has the job's folder."""
    made = minimal_system.copy(scratch / "system")
    made.give(job.scan.parent)
    yield made
    shutil.rmtree(made.root)
