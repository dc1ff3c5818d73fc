"""Shows how the time and memory of `powder integrate` grow with a scan's frames and files.

    python tests/bench/scan_scaling.py [--frames 1000000] [--files 10000] [--interleaved 200000]

The frames are tiny, so that what is measured is the bookkeeping for each frame and file, and not
the integration. Each job is run at the given size and at a tenth of it, and every row is checked.
"""

import argparse
import os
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
from support.scans import CODECS, DATA, create, write_interleaved, write_virtual

SHAPE = (16, 32)
KINDS = 7  # Every pixel of frame n is n % KINDS + 1.
CHUNKS = encode([np.full(SHAPE, value + 1, "u2") for value in range(KINDS)])
FRAMES_A_FILE = 10
PONI = """Detector: Detector
Detector_config: {"pixel1": 1e-4, "pixel2": 1e-4}
Distance: 0.1
Poni1: 0
Poni2: 0
Rot1: 0
Rot2: 0
Rot3: 0
Wavelength: 1e-10
"""
# A child's peak memory counts that of its parent at the fork, so a small process starts it.
MEASURE = """import os, sys
pid = os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:])
_, status, usage = os.wait4(pid, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def write_frames(path, first, count):
    with create(path) as file:
        dataset = file.create_dataset(
            DATA, (count, *SHAPE), "u2", chunks=(1, *SHAPE), **CODECS["bslz4"]
        )
        for index in range(count):
            dataset.id.write_direct_chunk((index, 0, 0), CHUNKS[(first + index) % KINDS])


def write_jobs(folder, frames, files, interleaved):
    """Yields each job as (layout, files, frames, the names for the command line)."""
    for count in (frames // 10, frames):
        write_frames(folder / "one.h5", 0, count)
        yield "One file", 1, count, ["one.h5"]
    names = [f"d{number}.h5" for number in range(files)]
    for number, name in enumerate(names):
        write_frames(folder / name, number * FRAMES_A_FILE, FRAMES_A_FILE)
    sizes = [(count, count * FRAMES_A_FILE) for count in (files // 10, files)]
    for count, total in sizes:
        with create(folder / "master.h5") as file:
            for number, name in enumerate(names[:count], 1):
                file[f"entry/data/data_{number:06}"] = h5py.ExternalLink(name, DATA)
        yield "Master", count, total, ["master.h5"]
    for count, total in sizes:
        parts = [
            (np.s_[first : first + FRAMES_A_FILE], name, DATA, (FRAMES_A_FILE, *SHAPE))
            for first, name in zip(range(0, total, FRAMES_A_FILE), names, strict=False)
        ]
        with create(folder / "virtual.h5") as file:
            write_virtual(file, (total, *SHAPE), "u2", parts)
        yield "Virtual dataset", count, total, ["virtual.h5"]
    for count, total in sizes:
        yield "Named files", count, total, names[:count]
    for count in (interleaved // 10, interleaved):
        values = (np.arange(count) % KINDS + 1).astype("u2").reshape(-1, 1, 1)
        write_interleaved(folder / "modules.h5", np.broadcast_to(values, (count, *SHAPE)))
        yield "Interleaved modules", 8, count, ["modules.h5"]


def measure(powder, folder, names, frames, bins):
    """Seconds; processor seconds with the private daemon; peak MiB of the larger of the two."""
    command = [powder, "integrate", *names, "--poni", "calib.poni", "--devices", "cpu"]
    command += ["--bins", str(bins), "--no-solid-angle", "--force", "-o", "out.h5"]
    start = time.monotonic()
    output = subprocess.check_output([sys.executable, "-S", "-c", MEASURE, *command], cwd=folder)
    seconds = time.monotonic() - start
    with h5py.File(folder / "out.h5") as file:
        middle = file["entry/data/I"][:, bins // 2]
    np.testing.assert_allclose(middle, np.arange(frames) % KINDS + 1, rtol=1e-6)
    processor, kibibytes = output.split()[-2:]
    return seconds, float(processor), int(kibibytes) / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--frames", type=int, default=1_000_000)
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--interleaved", type=int, default=200_000, help="frames of modules")
    parser.add_argument("--bins", type=int, default=100)
    parser.add_argument("--folder", help="where to put the temporary files")
    flags = parser.parse_args()
    powder = Path(os.environ.get("POWDERD_BIN_DIR") or ROOT / "build/bin").resolve() / "powder"
    print("| Layout | Files | Frames | Seconds | Processor seconds | Peak MiB |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(dir=flags.folder) as temporary:
        folder = Path(temporary)
        (folder / "calib.poni").write_text(PONI)
        jobs = write_jobs(folder, flags.frames, flags.files, flags.interleaved)
        for layout, files, frames, names in jobs:
            seconds, processor, memory = measure(powder, folder, names, frames, flags.bins)
            figures = f"{seconds:.2f} | {processor:.2f} | {memory:.0f}"
            print(f"| {layout} | {files:,} | {frames:,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
