"""h5py reads a frame of a cached file, and pyFAI's Cython clips or filters it: a process a core."""

from collections.abc import Iterator, Sequence

import h5py
import numpy as np
import pyFAI
import scipy.sparse

from peer_bench import spots
from peer_bench.timing import CORES, Contender, Row, Setting, measure_best
from peer_bench.work import BINS, DATASET, UNIT, Scan, Sums, Work

# pyFAI's function, and the split that powderd uses for the same task.
TASKS = {"clip": ("sigma_clip", "no"), "median": ("medfilt1d_ng", "bbox")}


def make_settings(work: Work, task: str) -> Iterator[Setting]:
    name, split = TASKS[task]
    ai = pyFAI.load(str(work.poni))
    options = {"unit": UNIT, "method": (split, "csr", "cython"), "mask": work.mask}
    built = ai.integrate1d(np.zeros(work.mask.shape, np.uint16), BINS, **options)
    matrix = scipy.sparse.csr_matrix(ai.engines[built.method].engine.lut, (BINS, work.mask.size))
    options |= {"safe": False, "error_model": spots.ERROR_MODEL if task == "clip" else "no"}

    def make_setting(scan: Scan) -> Setting:
        data = h5py.File(scan.path)[DATASET]
        pixels = np.empty(work.mask.shape, scan.dtype)

        def reduce(frames: Sequence[int]) -> Sums:
            (frame,) = frames
            data.read_direct(pixels, np.s_[frame % scan.distinct])
            return np.array([getattr(ai, name)(pixels, BINS, **options).intensity])

        check = spots.pattern_check(work, scan, task, matrix, ai.solidAngleArray(work.mask.shape))
        setting = Setting(f"{name}, {split}", scan, [reduce] * len(CORES), fork=True, task=task)
        setting.error = check(reduce([0]))
        return setting.on(CORES)

    return map(make_setting, work.scans)


def prepare(work: Work) -> Contender:
    settings = [setting for task in TASKS for setting in make_settings(work, task)]

    def measure(seconds: float) -> Iterator[Row]:
        return (measure_best(work, [setting], seconds) for setting in settings)

    return Contender(f"pyFAI {pyFAI.version}, h5py {h5py.__version__}", "cpu", measure)
