"""h5py reads and decodes a frame of a cached file, and pyFAI integrates it: a process a core.

Processes scale better than pyFAI's OpenMP, which leaves h5py on one core. On one core its CSC
method is faster than CSR.
"""

from collections.abc import Iterator, Sequence

import h5py
import numpy as np
import pyFAI

from peer_bench.timing import CORE_SETS, CORES, Contender, Row, Setting, Worker, measure_best
from peer_bench.work import BINS, DATASET, UNIT, Scan, Sums, Work

METHOD = ("bbox", "csc", "cython")


def prepare(work: Work) -> Contender:
    ai = pyFAI.load(str(work.poni))
    options = {"unit": UNIT, "method": METHOD, "mask": work.mask, "safe": False}
    ai.integrate1d(np.zeros(work.mask.shape, np.uint16), BINS, **options)

    def make_worker(scan: Scan) -> Worker:
        data = h5py.File(scan.path)[DATASET]
        pixels = np.empty(work.mask.shape, scan.dtype)

        def integrate(frames: Sequence[int]) -> Sums:
            (frame,) = frames
            data.read_direct(pixels, np.s_[frame % scan.distinct])
            return np.array([ai.integrate1d(pixels, BINS, **options).sum_signal])

        return integrate

    settings = [
        Setting(", ".join(METHOD), scan, [make_worker(scan)] * len(CORES), fork=True)
        for scan in work.scans
    ]
    for setting in settings:
        setting.check(work)

    def measure(seconds: float) -> Iterator[Row]:
        for setting in settings:
            for cores in CORE_SETS:
                yield measure_best(work, [setting.on(cores)], seconds)

    return Contender(f"pyFAI {pyFAI.version}, h5py {h5py.__version__}", "cpu", measure)
