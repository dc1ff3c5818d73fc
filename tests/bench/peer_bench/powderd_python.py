"""powderd's Python client: one call, from a list of `bytes` to an array of sums."""

import math
import multiprocessing
import os
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from peer_bench.powderd_daemon import start_daemon, version
from peer_bench.timing import Contender, Row
from peer_bench.work import BINS, UNIT, Scan, Sums, Work, WrongAnswer

PACKAGE = Path(__file__).resolve().parents[3] / "client" / "python"
MOST_GROWTH = 16


class Caller:
    """It has a process to itself, so that all the client's threads keep to the daemon's cores."""

    current: "Caller"

    def __init__(self, work: Work, address: str, cores: Sequence[int]) -> None:
        os.sched_setaffinity(0, cores)
        sys.path.insert(0, str(PACKAGE))
        import powderd

        self._work = work
        self._client = powderd.Client(address)
        self._geometry = self._client.register(work.poni, mask=work.mask, bins=BINS, unit=UNIT)
        self._expected = {scan.name: self._call(scan, scan.distinct)[0] for scan in work.scans}
        Caller.current = self

    def _call(self, scan: Scan, frames: int) -> tuple[Sums, float]:
        chunks = (scan.chunks * math.ceil(frames / len(scan.chunks)))[:frames]
        options: dict[str, Any] = {"outputs": ["sum_signal"], "float_type": np.float32}
        start = time.perf_counter()
        result = self._geometry.integrate(chunks, dtype=scan.dtype, **options)
        return result.sum_signal, time.perf_counter() - start

    def measure(self, index: int, seconds: float) -> Row:
        """Makes ever longer calls, until one takes `seconds`."""
        scan = self._work.scans[index]
        expected, cycles, took = self._expected[scan.name], 1, 0.0
        error = self._work.check(scan, expected)
        while took < seconds:
            cycles = math.ceil(cycles * min(1.3 * seconds / took, MOST_GROWTH)) if took else 1
            sums, took = self._call(scan, cycles * scan.distinct)
        if not (sums.reshape(cycles, *expected.shape) == expected).all():
            raise WrongAnswer("the same frame got different sums")
        return {
            "scan": scan.name,
            "frames_per_second": len(sums) / took,
            "settings": f"one call of {len(sums)} frames",
            "largest_relative_error": error,
        }


def _measure(index: int, seconds: float) -> Row:
    return Caller.current.measure(index, seconds)


def prepare_on(work: Work, devices: str, core_sets: Sequence[Sequence[int]]) -> Contender:
    held = [scan.chunks for scan in work.scans]  # Before the fork, so that the callers share them.
    fork = multiprocessing.get_context("fork")
    callers = []
    for cores in core_sets:
        arguments = work, start_daemon(work, devices, cores), cores
        callers.append(ProcessPoolExecutor(1, fork, Caller, arguments))
    for started in [caller.submit(os.getpid) for caller in callers]:
        started.result()

    def measure(seconds: float) -> Iterator[Row]:
        for index in range(len(held)):
            for cores, caller in zip(core_sets, callers, strict=True):
                row = caller.submit(_measure, index, seconds).result()
                yield {**row, "cores": len(cores) if devices == "cpu" else None, "task": "sum"}

    return Contender(version(work), devices, measure)
