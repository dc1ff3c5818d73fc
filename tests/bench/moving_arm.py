"""Times an arm scan, and shows how the memory of client and daemon grows with its positions.

    python tests/bench/moving_arm.py [--programs build/bin] [--devices cpu] [--positions 100 1000]

Each frame of a Pilatus 300K-W has a position of its own, and all make one pattern. Each scan has a
fresh daemon. The exit code is 1 unless the pattern holds all of the counts.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import ROOT
from support.chunks import encode
from support.daemon import Daemon
from support.scans import CODECS, DATA, create
from support.several import goniometer

FRAME = np.random.default_rng(0).poisson(5, (195, 1475)).astype(np.uint16)


def write_scan(folder, positions):
    arm = goniometer(distance=0.9)
    arm["detector_config"] |= {"pixel1": 172e-6, "pixel2": 172e-6, "max_shape": FRAME.shape}
    (folder / "arm.json").write_text(json.dumps(arm))
    (chunk,) = encode(FRAME[None])
    with create(folder / "scan.h5") as file:
        shape = (positions, *FRAME.shape)
        frames = file.create_dataset(DATA, shape, "u2", chunks=(1, *FRAME.shape), **CODECS["bslz4"])
        for index in range(positions):
            frames.id.write_direct_chunk((index, 0, 0), chunk)
        file["entry/tth"] = np.linspace(5, 60, positions)


def measure(programs, devices, folder, positions):
    """Prints a row, and returns whether the pattern is right."""
    write_scan(folder, positions)
    daemon = Daemon(programs / "powderd", folder, devices)
    flags = "scan.h5 --poni arm.json --position /entry/tth --unit 2th_deg --sums -o arm.h5"
    command = [programs / "powder", "integrate", *flags.split(), "--server", daemon.address]
    try:
        start = time.perf_counter()
        client = subprocess.Popen(command, cwd=folder)
        client_bytes = 0
        while client.poll() is None:
            client_bytes = max(client_bytes, peak_bytes(client.pid))
            time.sleep(0.01)
        seconds, daemon_bytes = time.perf_counter() - start, peak_bytes(daemon.pid)
    finally:
        daemon.stop()
    with h5py.File(folder / "arm.h5") as file:
        counts = file["entry/sums/signal"][()].sum()
    print(
        f"{positions:6} positions {seconds:6.1f} s, client {client_bytes >> 20} MiB, "
        f"daemon {daemon_bytes >> 20} MiB"
    )
    return np.isclose(counts, float(FRAME.sum()) * positions, rtol=1e-6)


def peak_bytes(pid):
    """0 for a process that has ended."""
    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) << 10 if found else 0


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--programs", type=Path, default=ROOT / "build" / "bin")
    parser.add_argument("--devices", default="cpu")
    parser.add_argument("--positions", type=int, nargs="+", default=[100, 1000])
    arguments = parser.parse_args()
    for positions in arguments.positions:
        with tempfile.TemporaryDirectory() as folder:
            if not measure(
                arguments.programs.resolve(), arguments.devices, Path(folder), positions
            ):
                print("wrong answer", file=sys.stderr)
                return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
