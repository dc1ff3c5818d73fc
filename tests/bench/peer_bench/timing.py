"""Times a peer's loop on several threads or processes, and picks its best setting."""

import multiprocessing
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from threading import Barrier
from typing import Any

import numpy as np

from peer_bench.work import CHECKED_FRAMES, Scan, Sums, Work

# Gives the summed signal of the frames with these numbers. One thread at a time calls it.
Worker = Callable[[Sequence[int]], Sums]
Row = dict[str, Any]

CORES = sorted(os.sched_getaffinity(0))
# The last core, since the first takes most interrupts.
CORE_SETS = [CORES[-1:], CORES] if len(CORES) > 1 else [CORES]


class Unavailable(Exception):
    """The peer cannot run on this machine."""


@dataclass
class Contender:
    version: str
    hardware: str  # "cpu", or a GPU's name.
    measure: Callable[[float], Iterator[Row]]  # Given the seconds that one measurement may take.


@dataclass
class Setting:
    """One way to run a peer on one scan."""

    name: str
    scan: Scan
    workers: Sequence[Worker]  # They run at the same time.
    batch: int = 1
    cores: Sequence[int] = ()  # One for each worker; none if they are free to move.
    fork: bool = False  # Processes rather than threads, for peers that hold Python's lock.
    warm: bool = False  # Whether each worker has made a call already.
    error: float | None = None  # What `check` found.
    task: str = "sum"
    verify: Callable[[Sums], float] | None = (
        None  # For workers that give something other than sums.
    )

    def _frames(self, first: int, count: int) -> list[int]:
        return [(first + i) % len(self.scan.chunks) for i in range(count)]

    def check(self, work: Work) -> float:
        """Runs the first worker, once, on the frames that pyFAI has answered."""
        if self.error is None:
            calls = (self._frames(i, self.batch) for i in range(0, CHECKED_FRAMES, self.batch))
            sums = np.concatenate([self.workers[0](frames).copy() for frames in calls])
            self.error = self.verify(sums) if self.verify else work.check(self.scan, sums)
        return self.error

    def on(self, cores: Sequence[int]) -> "Setting":
        """The same, with a worker on each of these cores."""
        return replace(self, workers=self.workers[: len(cores)], cores=cores)

    def _loop(self, index: int, seconds: float, barrier: Any) -> float:
        try:
            if self.cores:
                os.sched_setaffinity(0, {self.cores[index]})
            worker = self.workers[index]
            first = index * self.batch
            if not self.warm:
                worker(self._frames(first, self.batch))
        except BaseException:
            barrier.abort()
            raise
        barrier.wait()
        start = time.perf_counter()
        done = 0
        while (elapsed := time.perf_counter() - start) < seconds or done == 0:
            done += self.batch
            worker(self._frames(first + done, self.batch))
        return done / elapsed

    def rate(self, seconds: float) -> float:
        """The frames a second of all workers together."""
        count = len(self.workers)
        if not self.fork:
            barrier = Barrier(count)
            with ThreadPoolExecutor(count) as pool:
                return sum(pool.map(lambda i: self._loop(i, seconds, barrier), range(count)))
        context = multiprocessing.get_context("fork")
        rates = context.Array("d", count)
        shared_barrier = context.Barrier(count)

        def run(index: int) -> None:
            rates[index] = self._loop(index, seconds, shared_barrier)

        processes = [context.Process(target=run, args=(i,)) for i in range(count)]
        for process in processes:
            process.start()
        for process in processes:
            process.join()
        if any(process.exitcode != 0 for process in processes):
            raise RuntimeError("a worker process failed")
        return float(sum(rates[:]))


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, Unavailable) else f"{type(error).__name__}: {error}"


def measure_best(work: Work, settings: Sequence[Setting], seconds: float) -> Row:
    """Tries each setting briefly, then measures the fastest of those that answer correctly."""
    row: Row = {"scan": settings[0].scan.name, "cores": len(settings[0].cores) or None}
    row["task"] = settings[0].task
    tried: dict[str, float | str] = {}
    good = []
    for setting in settings:
        try:
            error = setting.check(work)
            rate = setting.rate(seconds / 3 if len(settings) > 1 else seconds)
        except Exception as failure:
            tried[setting.name] = describe(failure)
        else:
            tried[setting.name] = rate
            good.append((rate, error, setting))
    if not good:
        return {**row, "frames_per_second": None, "reason": tried[settings[0].name], "tried": tried}
    rate, error, best = max(good, key=lambda entry: entry[0])
    return {
        **row,
        "frames_per_second": best.rate(seconds) if len(settings) > 1 else rate,
        "settings": best.name,
        "largest_relative_error": error,
        "tried": tried,
    }
