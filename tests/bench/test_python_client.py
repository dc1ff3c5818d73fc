"""The benchmark of the Python client runs, tells its route, and notices a wrong answer."""

import json
import subprocess
import sys

import numpy as np
import pytest

from support import ROOT
from support.daemon import PATIENCE
from support.scans import write_data

SCRIPT = ROOT / "tests" / "bench" / "python_client.py"
PONI = "PixelSize1: 1e-4\nPixelSize2: 1e-4\nDistance: 0.1\nPoni1: 0\nPoni2: 0\nWavelength: 1e-10\n"


CASES = ["list", "stream", "chunks", "stack", "file", "nexus", "arrays", "integrator"]
# Sends the first chunk in place of each.
DAMAGE = """
import powderd
real = powderd._geometry.Stream
def damaged(client, geometries, frames, options):
    if "dtype" in options:
        frames = list(frames)
        frames = frames[:1] * len(frames)
    return real(client, geometries, frames, options)
powderd._geometry.Stream = damaged
"""


@pytest.mark.parametrize("damaged", [None, "list", "stream"])
def test_it_measures_every_call(start_daemon, tmp_path_factory, damaged):
    folder = tmp_path_factory.mktemp("s")
    daemon = start_daemon("cpu", listen=[f"unix:{folder}/s"])
    frames = np.random.default_rng(0).poisson(1, (5, 40, 50)).astype(np.uint16)
    write_data(folder / "a.h5", frames)
    (folder / "a.poni").write_text(PONI)
    flags = ["--server", daemon.address, "--scan", folder / "a.h5", "--poni", folder / "a.poni"]
    flags += ["--seconds", "0.02", "--repeats", "1", "--json", "--profile"]
    flags += ["--list-bytes", "20000", "--stack-bytes", "40000"]
    flags += ["--cases", damaged] if damaged else []
    start = f"import runpy, sys; sys.path[:0] = {[str(SCRIPT.parent), *sys.path]}\n"
    code = f"{start}{DAMAGE * bool(damaged)}runpy.run_path({str(SCRIPT)!r}, run_name='__main__')"
    done = subprocess.run(
        [sys.executable, "-c", code, *flags],
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
    )
    assert done.returncode == bool(damaged), done.stderr
    if damaged:
        assert "wrong answer" in done.stderr
        return
    rows = json.loads(done.stdout)["results"]
    expected = [(case, outputs) for case in CASES[:4] for outputs in ("intensity", "default")]
    expected += [(case, "default") for case in CASES[4:]]
    assert [(row["case"], row["outputs"]) for row in rows] == expected
    assert all(row["ring"] and row["frames_per_second"] > 0 for row in rows)
    assert "taking the GIL" in done.stderr
