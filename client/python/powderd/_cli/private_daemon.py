"""A daemon for one run of a command."""

import contextlib
import importlib.metadata
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .._errors import UnavailableError

_STOP_SECONDS = 30


def _find_daemon() -> str:
    """This wheel's, whose environment need not be active; else PATH's, or this checkout's."""
    project = Path(__file__).resolve().parents[2]
    wheels = importlib.metadata.distributions(name="powderd", path=[str(project)])
    files = [file for wheel in wheels for file in wheel.files or ()]
    candidates = [*(str(file.locate()) for file in files if file.match("bin/powderd")), "powderd"]
    if (project / "generate.py").exists():
        candidates.append(str(project / "../../build/bin/powderd"))
    for candidate in candidates:
        if program := shutil.which(candidate):
            return program
    raise UnavailableError("powderd is not on PATH: put it there, or give --server")


@contextlib.contextmanager
def private_daemon(devices: str) -> Iterator[str]:
    """Yields the address of a Unix socket that only this user can reach."""
    program = _find_daemon()
    # These are meant for a daemon that runs as a service.
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("POWDERD_") and name != "NOTIFY_SOCKET"
    }
    with tempfile.TemporaryDirectory(prefix="powderd-") as folder, tempfile.TemporaryFile() as log:
        address = "unix:" + os.path.join(folder, "socket")
        flags = ["--listen", address, "--metrics-listen", "off", "--devices", devices]
        with subprocess.Popen(
            [program, *flags], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log, env=env
        ) as process:
            try:
                if b"ready\n" not in (process.stdout or ()):
                    log.seek(0)
                    reason = log.read().decode(errors="replace").strip()
                    raise UnavailableError(f"powderd did not start: {reason}")
                yield address
            finally:
                process.terminate()
                try:
                    process.wait(_STOP_SECONDS)
                except subprocess.TimeoutExpired:
                    process.kill()
