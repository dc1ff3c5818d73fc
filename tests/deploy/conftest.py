"""Fixtures for the tests of deploy/ and of the daemon's options.

POWDERD_REQUIRE_TOOLS=1 fails the tests that would skip for want of a program.
"""

import os
import shutil
import subprocess

import pytest
import tomllib

from support.daemon import PATIENCE


@pytest.fixture(scope="session")
def tool():
    """`tool("promtool")` is the path of that program."""

    def find(name):
        found = shutil.which(name)
        if not found:
            give_up = pytest.fail if os.environ.get("POWDERD_REQUIRE_TOOLS") == "1" else pytest.skip
            give_up(f"there is no {name} on PATH")
        return found

    return find


@pytest.fixture(scope="session")
def check_options(bin_dir):
    """Runs `powderd --print-config`, which opens no socket, with only the variables in `env`."""
    outside = {key: value for key, value in os.environ.items() if not key.startswith("POWDERD_")}

    def run(*flags, env=None):
        command = [bin_dir / "powderd", "--print-config", *flags]
        env = {**outside, **(env or {})}
        return subprocess.run(
            command, env=env, capture_output=True, text=True, timeout=PATIENCE, check=False
        )

    return run


@pytest.fixture(scope="session")
def options_from(check_options):
    """The options that the daemon takes, without complaint, from those flags and variables."""

    def read(*flags, env=None):
        done = check_options(*flags, env=env)
        assert (done.returncode, done.stderr) == (0, "")
        return tomllib.loads(done.stdout)

    return read
