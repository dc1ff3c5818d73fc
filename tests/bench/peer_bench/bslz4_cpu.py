"""bslz4_to_sparse's chunk2sparseCSC: an object a thread, sharing one plan."""

import functools
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import bslz4_to_sparse
import numpy as np

from peer_bench import spots
from peer_bench.timing import CORE_SETS, CORES, Contender, Row, Setting, Worker, measure_best
from peer_bench.work import Scan, Work

TRIAL_FRAMES = 16
# Its automatic choice, and those that can beat it.
PIPELINES: dict[str, dict[str, str]] = {
    "automatic": {},
    "lz4-zero": {"decode": "lz4-zero"},
    "sparse route": {"route": "sparse"},
    "sparse route, lz4-stock": {"route": "sparse", "decode": "lz4-stock"},
    "bsb-csr": {"dot": "bsb-csr"},
    "csc": {"dot": "csc"},
}


def prepare(work: Work, listing: bool = False) -> Contender:
    keep = (~work.mask).astype(np.uint8)
    plan = bslz4_to_sparse.plan(keep, work.matrix())
    cuts = {
        scan.name: spots.choose_cut(work, scan) if listing else np.iinfo(scan.dtype).max
        for scan in work.scans
    }

    def make_worker(scan: Scan, pipeline: dict[str, str]) -> Worker:
        decoder = bslz4_to_sparse.chunk2sparseCSC(keep, plan, scan.dtype, pipeline=pipeline)
        cut = cuts[scan.name]
        if listing and not pipeline:
            spots.check_pixels(work, scan, cut, decoder.multi(scan.chunks[:1], cut))
        return lambda frames: decoder.multi([scan.chunks[i] for i in frames], cut)[2]

    def try_out(scan: Scan, worker: Worker) -> float:
        frames = range(min(TRIAL_FRAMES, scan.distinct))
        start = time.thread_time()
        worker(frames)
        return len(frames) / (time.thread_time() - start)

    trials = [(scan, make_worker(scan, each)) for scan in work.scans for each in PIPELINES.values()]

    def try_all() -> list[float]:
        with ThreadPoolExecutor(max(1, len(CORES) // 2)) as pool:
            return list(pool.map(lambda trial: try_out(*trial), trials))

    try_all()  # Allocates their buffers.

    @functools.cache
    def tune() -> list[tuple[Setting, dict[str, float]]]:
        """In its first turn, since the other peers' setting up would disturb the choice."""
        tuned = []
        rates = np.maximum(try_all(), try_all()).reshape(len(work.scans), len(PIPELINES))
        for scan, of_scan in zip(work.scans, rates.tolist(), strict=True):
            tried = dict(zip(PIPELINES, of_scan, strict=True))
            best = max(tried, key=tried.__getitem__)
            workers = [make_worker(scan, PIPELINES[best]) for _ in CORES]
            # It takes a call's frames block by block, so a long call reads the matrix less often.
            name = f"{best}, {scan.distinct} frames a call"
            setting = Setting(name, scan, workers, scan.distinct, warm=True)
            setting.task = "pixels" if listing else "sum"
            setting.rate(0)
            setting.check(work)
            tuned.append((setting, tried))
        return tuned

    def measure(seconds: float) -> Iterator[Row]:
        for setting, tried in tune():
            for cores in CORE_SETS:
                yield {**measure_best(work, [setting.on(cores)], seconds), "tried": tried}

    return Contender(f"bslz4_to_sparse {bslz4_to_sparse.version}", "cpu", measure)
