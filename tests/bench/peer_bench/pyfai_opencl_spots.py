"""As pyfai_opencl, for azimuthal errors, clipping, peaks and medians."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse

from peer_bench import spots
from peer_bench.pyfai_opencl import THREADS, Rig
from peer_bench.timing import Contender, Row, describe, measure_best
from peer_bench.work import BINS, UNIT, Scan, Sums, Work, WrongAnswer

TASKS = ("azimuthal", "clip", "peaks", "median")


def reduce(task: str, shape: tuple[int, ...], integrator: Any, frame: Any, **maps: Any) -> Any:
    from pyFAI.containers import ErrorModel

    if task == "azimuthal":
        return integrator.integrate_ng(frame, error_model=ErrorModel.AZIMUTHAL, **maps).signal
    if task == "median":
        return integrator.medfilt(frame, **maps).intensity
    options = {"error_model": spots.ERROR_MODEL, "cycle": 5, **maps}
    if task == "clip":
        return integrator.sigma_clip(frame, cutoff=5, **options).intensity
    return [len(integrator.peakfinder(frame.reshape(shape), cutoff_clip=5, **options))]


def prepare(work: Work) -> Contender:
    rig = Rig(work)
    from pyFAI.opencl.peak_finder import OCL_PeakFinder

    options = {"unit": UNIT, "method": ("no", "csr", "cython"), "mask": work.mask}
    built = rig.ai.integrate1d(np.zeros(work.mask.shape, np.uint16), BINS, **options)
    table = rig.ai.engines[built.method].engine.lut
    unsplit = scipy.sparse.csr_matrix(table, (BINS, work.mask.size))
    radius = np.where(work.mask, np.nan, rig.ai.center_array(work.mask.shape, UNIT))
    geometry = {"bin_centers": built.radial, "radius": radius, "mask": work.mask}

    @functools.cache
    def integrators(task: str) -> list[Any]:
        if task == "peaks":
            size = work.mask.size
            return [
                OCL_PeakFinder(table, size, ctx=rig.context, **geometry) for _ in range(THREADS)
            ]
        return integrators("azimuthal") if task == "median" else rig.integrators(matrix(task))

    @functools.cache
    def matrix(task: str) -> Any:
        return unsplit if task == "clip" else work.matrix().tocsr()

    def measure_one(task: str, scan: Scan, seconds: float) -> Row:
        found = {}

        def count_peaks(counts: Sums) -> float:
            if not counts.all():
                raise WrongAnswer("it finds no peak")
            found["peaks_per_frame"] = float(counts.mean())
            return 0

        check = count_peaks if task == "peaks" else None
        if task in ("clip", "median"):
            check = spots.pattern_check(work, scan, task, matrix(task), rig.solid_angle)
        run = functools.partial(reduce, task, work.mask.shape)
        settings = rig.settings(scan, integrators(task), run, task=task, verify=check)
        return measure_best(work, settings, seconds) | found

    def measure(seconds: float) -> Iterator[Row]:
        for task in TASKS:
            for scan in work.scans:
                try:
                    yield measure_one(task, scan, seconds)
                except Exception as error:  # The other tasks are worth having.
                    row = {"scan": scan.name, "cores": None, "task": task}
                    yield row | {"frames_per_second": None, "reason": describe(error)}

    integrators("azimuthal")
    return rig.contender(measure)
