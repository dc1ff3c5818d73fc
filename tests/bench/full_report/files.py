"""From cached files to a NeXus file, over the whole command or call."""

import itertools
import math
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin
import numpy as np
import numpy.typing as npt

from full_report.bench import DATASET, SCRIPTS, Bench, Json

PACKAGE = f"import sys; sys.path.insert(0, {str(SCRIPTS.parents[1] / 'client' / 'python')!r})"
# Each runs in a process of its own, which can be ended if it hangs.
TIMED_CALL = f"""{PACKAGE}
import time, h5py, powderd
scan, poni, server, output = sys.argv[1:]
start = time.perf_counter()
powderd.integrate(scan, poni=poni, server=server, output=output)
print(time.perf_counter() - start)
"""
FROM_CHUNKS = f"""{PACKAGE}
import h5py, numpy, powderd
scan, poni, server, output = sys.argv[1:]
data = h5py.File(scan)[{DATASET!r}]
chunks = [data.id.read_direct_chunk((i, 0, 0))[1] for i in range(len(data))]
with powderd.Client(server, ring_bytes=0) as client:
    result = client.register(poni).integrate(chunks, dtype=data.dtype, float_type=numpy.float32)
numpy.save(output, result.intensity)
"""


def _expected(bench: Bench, name: str) -> npt.NDArray[Any]:
    """The patterns of the distinct frames, by a way that shares no reader or writer of files."""
    scan, saved = bench.scans / f"{name}.h5", bench.folder / f"{name}.npy"
    if not saved.exists():
        bench.run(sys.executable, "-c", FROM_CHUNKS, scan, bench.poni, bench.daemon.ring, saved)
    return np.asarray(np.load(saved))


def check_patterns(output: Path, expected: npt.NDArray[Any], frames: int) -> None:
    """That the file has the bits of `expected` in a cycle."""
    cycles = np.tile(expected, (max(1, 256 // len(expected)), 1))
    rows = np.empty_like(cycles)
    with h5py.File(output) as file:
        patterns = file["entry/data/I"]
        if len(patterns) != frames or not (expected > 0).any():
            raise RuntimeError(f"{output} has {len(patterns)} patterns of {frames}, or empty ones")
        for first in range(0, frames, len(cycles)):
            count = min(len(cycles), frames - first)
            patterns.read_direct(rows, np.s_[first : first + count], np.s_[:count])
            if not np.array_equal(rows[:count].view("u4"), cycles[:count].view("u4")):
                raise RuntimeError(f"{output} has a wrong pattern, from frame {first} on")


def _repeat(bench: Bench, name: str, frames: int) -> Path:
    """Writes a scan that goes round the distinct frames."""
    path = bench.folder / "repeated.h5"
    with h5py.File(bench.scans / f"{name}.h5") as source, h5py.File(path, "w") as file:
        data = source[DATASET]
        chunks = [data.id.read_direct_chunk((i, 0, 0))[1] for i in range(len(data))]
        layout = {"chunks": data.chunks, **hdf5plugin.Bitshuffle()}
        copy = file.create_dataset(DATASET, (frames, *data.shape[1:]), data.dtype, **layout)
        for index, chunk in zip(range(frames), itertools.cycle(chunks)):
            copy.id.write_direct_chunk((index, 0, 0), chunk)
    return path


def _link(scan: Path, links: int) -> Path:
    master = scan.with_name("master.h5")
    with h5py.File(master, "w") as file:
        for link in range(1, links + 1):
            file[f"entry/data/data_{link:06}"] = h5py.ExternalLink(scan.name, f"/{DATASET}")
    return master


def _command(bench: Bench, scan: Path, output: Path, *daemon: str) -> float:
    flags = ("--poni", bench.poni, *(daemon or ("--server", bench.daemon.ring)), "-o", output)
    start = time.perf_counter()
    bench.powder("integrate", scan, *flags)
    return time.perf_counter() - start


def _call(bench: Bench, scan: Path, output: Path) -> float:
    arguments = (scan, bench.poni, bench.daemon.ring, output)
    return float(bench.run(sys.executable, "-c", TIMED_CALL, *arguments))


def _of_scan(bench: Bench, name: str) -> Json:
    row, expected = dict(bench.ceilings(name)), _expected(bench, name)
    cycles = bench.options.bytes / row["bytes_per_frame"] / len(expected)
    short = math.ceil(cycles) * len(expected)
    ceiling = row["link_frames_per_second"] or row["engine_frames_per_second"]
    links = max(2, round(bench.options.long_seconds * ceiling / short))
    scan, output = _repeat(bench, name, short), bench.folder / "patterns.h5"
    for length, path, frames in ("short", scan, short), ("long", _link(scan, links), links * short):
        row[f"{length}_frames"] = frames
        for way, integrate in ("command", _command), ("python", _call):
            with bench.row(f"files, {name}, {length}, {way}"):
                seconds = integrate(bench, path, output)
                check_patterns(output, expected, frames)
                row[f"{length}_{way}_frames_per_second"] = frames / seconds
            output.unlink(missing_ok=True)
    scan.unlink()
    return row


def files(bench: Bench) -> list[Json]:
    rows = []
    for name in bench.options.scans:
        with bench.row(f"files, {name}"):
            rows.append(_of_scan(bench, name))
    bench.streamed.append("files")
    return rows


def cold(bench: Bench) -> list[Json]:
    """It must come first, since a running daemon keeps the GPU's driver awake."""
    measured, frames, scans = [], bench.options.cold_frames, bench.options.scans
    for name in dict.fromkeys([scans[0], scans[-1]]):
        scan = _repeat(bench, name, frames)
        outputs = [bench.folder / f"cold-{name}-{i}.h5" for i in range(bench.options.repeats)]
        runs = [_command(bench, scan, path, "--devices", bench.options.devices) for path in outputs]
        row = {"scan": name, "frames": frames, "seconds": statistics.median(runs), "runs": runs}
        measured.append((row, outputs))
        scan.unlink()
    for row, outputs in measured:
        for output in outputs:
            check_patterns(output, _expected(bench, row["scan"]), row["frames"])
    return [row for row, _ in measured]
