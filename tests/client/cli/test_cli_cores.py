"""OpenMP's settings, which many clusters have, do not take cores away."""

import os
import socket
import subprocess
import sys

import pytest

from support.checkout import PACKAGE
from support.daemon import PATIENCE

CORES = os.sched_getaffinity(0)
BOUND = {"OMP_PROC_BIND": "true", "OMP_PLACES": "threads"}

pytestmark = pytest.mark.skipif(len(CORES) < 2, reason="there is only one core")


def test_the_command_keeps_its_cores(bin_dir, sockets):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(sockets / "s"))
        server.listen()
        server.settimeout(PATIENCE)
        command = [bin_dir / "powder", "status", "--server", f"unix:{sockets}/s"]
        with subprocess.Popen(command, env=os.environ | BOUND) as process, server.accept()[0]:
            cores = os.sched_getaffinity(process.pid)
            process.kill()
    assert cores == CORES


def test_python_keeps_its_cores():
    code = "import os, powderd._core; print(len(os.sched_getaffinity(0)))"
    environment = os.environ | BOUND | {"PYTHONPATH": str(PACKAGE)}
    assert int(subprocess.check_output([sys.executable, "-c", code], env=environment)) == len(CORES)
