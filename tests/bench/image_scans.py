"""Times `powder integrate` on image files against a loop of fabio and pyFAI.

    python tests/bench/image_scans.py [--programs build/bin] [--devices cpu]

powder's time is that of the whole command: it starts its daemon, builds the geometry and writes
the result. pyFAI's is that of the loop alone, with its CSR matrix built and its checks off. Both
use the cores that this process may, and read from the page cache: each folder holds hard links to
a few dozen different frames. The loop takes the first files only, so rates are compared.
Every row is checked against pyFAI, and the exit code is 1 for a wrong answer.

With --memory, it shows how the peak memory of `powder integrate` grows with the number of files.
"""

import argparse
import concurrent.futures
import contextlib
import functools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import fabio
import h5py
import numpy as np
import pyFAI
from pyFAI.integrator.azimuthal import AzimuthalIntegrator

HERE = Path(__file__).resolve().parent
sys.path[:0] = [str(HERE), str(HERE.parent)]

import scan_scaling  # noqa: E402

from support import ROOT  # noqa: E402
from support.images import PACKERS, edf  # noqa: E402

BINS = 1000
WRITERS = {
    "cbf": fabio.cbfimage.CbfImage,
    "tif": fabio.tifimage.TifImage,
    "edf": fabio.edfimage.EdfImage,
}
# The files of a million pixels for each core, which take powder a few seconds.
FILES = {"cbf": 1250, "tif": 1250, "edf": 1250, "tif.gz": 600, "edf.bz2": 80}


def draw_frame(ai, seed):
    """Rings on a falling background, with the detector's gaps."""
    q = ai.center_array(unit="q_nm^-1")
    counts = 200 / (1 + q / 3) + 2000 * np.exp(-(((q % 5 - 2.5) / 0.05) ** 2))
    frame = np.random.default_rng(seed).poisson(counts).astype(np.int32)
    return np.where(ai.detector.mask, -1, frame)


def write_frame(path, frame):
    kind, _, packing = path.name.partition(".")[2].partition(".")
    plain = path.with_name(f"plain_{path.name}.tmp")
    WRITERS[kind](data=frame).write(str(plain))
    options = {"compresslevel": 6} if packing == "gz" else {}
    path.write_bytes(PACKERS[packing and f".{packing}"](plain.read_bytes(), **options))
    plain.unlink()


def write_scan(folder, ending, frames, count):
    folder.mkdir()
    paths = [folder / f"frame_{number:06}.{ending}" for number in range(count)]
    with concurrent.futures.ThreadPoolExecutor() as pool:
        list(pool.map(write_frame, paths, frames))
    for number in range(len(frames), count):
        os.link(paths[number % len(frames)], paths[number])
    return paths


def time_loop(integrate, paths, seconds):
    """Frames a second."""
    start = time.perf_counter()
    for count, path in enumerate(paths, 1):
        integrate(fabio.open(str(path)).data)
        if count >= 3 and time.perf_counter() - start > seconds:
            break
    return count / (time.perf_counter() - start)


def compare_speed(flags, folder):
    detector = pyFAI.detector_factory(flags.detector)
    centre = np.multiply(detector.shape, 0.45 * detector.pixel1)
    ai = AzimuthalIntegrator(0.15, *centre, rot1=0.01, detector=detector, wavelength=0.7e-10)
    ai.save(str(folder / "calib.poni"))
    method = ("bbox", "csr", "cython")
    integrate = functools.partial(ai.integrate1d, npt=BINS, method=method, safe=False)
    frames = [draw_frame(ai, seed) for seed in range(flags.different)]
    expected = np.array([integrate(frame).intensity for frame in frames])
    cores = len(os.sched_getaffinity(0))
    print(f"{flags.detector}, {cores} cores, powderd on {flags.devices}", end=", ")
    print(f"fabio {fabio.version}, pyFAI {pyFAI.version}\n")
    print("| Format | Files | powder, s | powder, frames/s | Loop, frames/s | Times as fast |")
    print("|---|---|---|---|---|---|")
    is_right = True
    for ending in flags.formats:
        count = max(int(flags.scale * FILES[ending] * cores * 1e6 / frames[0].size), len(frames))
        paths = write_scan(folder / ending, ending, frames, count)
        with contextlib.redirect_stdout(None):  # fabio prints a line for each gzipped TIFF.
            theirs = time_loop(integrate, paths, flags.seconds)
        command = [flags.programs / "powder", "integrate", ending, "--poni", "calib.poni"]
        command += ["--bins", str(BINS), "--devices", flags.devices, "--force", "-o", "out.h5"]
        start = time.perf_counter()
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - start
        ours = count / seconds
        figures = f"{seconds:.2f} | {ours:,.0f} | {theirs:,.1f} | {ours / theirs:.1f}"
        print(f"| {ending} | {count:,} | {figures} |", flush=True)
        with h5py.File(folder / "out.h5") as file:
            found = file["entry/data/I"][()]
        if not np.allclose(found, expected[np.arange(count) % len(frames)], rtol=1e-6, atol=0):
            print(f"wrong answer: {ending}", file=sys.stderr)
            is_right = False
    return 0 if is_right else 1


def show_memory(flags, folder):
    (folder / "calib.poni").write_text(scan_scaling.PONI)
    (folder / "scan").mkdir()
    kinds = [edf(np.full(scan_scaling.SHAPE, n + 1, "u1")) for n in range(scan_scaling.KINDS)]
    print("| Files | Seconds | Processor seconds | Peak MiB |\n|---|---|---|---|")
    for count in (flags.memory // 100, flags.memory):
        for number in range(count):
            (folder / f"scan/frame_{number:06}.edf").write_bytes(kinds[number % len(kinds)])
        figures = scan_scaling.measure(flags.programs / "powder", folder, ["scan"], count, 10)
        print("| {:,} | {:.2f} | {:.2f} | {:.0f} |".format(count, *figures), flush=True)
    return 0


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    programs = os.environ.get("POWDERD_BIN_DIR") or ROOT / "build/bin"
    parser.add_argument("--programs", type=Path, default=programs, help="holds powder and powderd")
    parser.add_argument("--devices", default="cpu", help="of the private daemon")
    parser.add_argument("--detector", default="Pilatus1M")
    parser.add_argument("--formats", nargs="+", choices=FILES, default=[*FILES])
    parser.add_argument("--different", type=int, default=48, help="frames")
    parser.add_argument("--scale", type=float, default=1, help="of the number of files")
    parser.add_argument("--seconds", type=float, default=2, help="for each loop")
    parser.add_argument("--memory", type=int, metavar="FILES")
    parser.add_argument("--folder", help="where to put the temporary files")
    flags = parser.parse_args()
    flags.programs = flags.programs.resolve()
    with tempfile.TemporaryDirectory(dir=flags.folder) as folder:
        return (show_memory if flags.memory else compare_speed)(flags, Path(folder))


if __name__ == "__main__":
    sys.exit(main())
