"""bslz4_to_sparse's cuda.chunk2sparseCSC(...).integrate, from chunks to sums on the host."""

import copy
import importlib
import os
import sys
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import bslz4_to_sparse
import numpy as np

from peer_bench import spots
from peer_bench.timing import CORES, Contender, Row, Setting, Unavailable, Worker, measure_best
from peer_bench.work import Scan, Work

# A call copies its chunks to pinned memory, uploads, runs and waits, so threads overlap those.
THREADS = sorted({min(threads, len(CORES)) for threads in (4, 8, 12, 16)})
BATCH_BYTES = 64 << 20
MAX_BATCH = 256


def prepare(work: Work, listing: bool = False) -> Contender:
    """With CuPy if that works: the other back end frees its result at each call, which waits."""
    try:
        return prepare_default_backend(work, listing)
    except Exception:
        if "cupy" not in sys.modules:
            raise
        traceback.print_exc()
    os.environ["BSLZ4_CUDA_BACKEND"] = "driver"
    for name in [name for name in sys.modules if name.startswith("bslz4_to_sparse.cuda")]:
        del sys.modules[name]
    return prepare_default_backend(work, listing)


def prepare_default_backend(work: Work, listing: bool) -> Contender:
    try:
        cuda = importlib.import_module("bslz4_to_sparse.cuda")
        hardware = cuda.device_name(0)
    except Exception as error:
        raise Unavailable(f"bslz4_to_sparse.cuda does not start: {error}") from error
    keep = (~work.mask).astype(np.uint8)
    matrix = work.matrix()

    def make_decoders(dtype: np.dtype[Any]) -> list[Any]:
        # The constructor converts the matrix each time. An unused object has no buffers yet, so a
        # copy with its own stream is as good as a new one.
        # Sums in float32 are its fastest, and are close enough.
        # `howmany` spares it 1 GB of pinned memory, and with no thresholds it tries no other cut.
        most = {"howmany": spots.most_pixels(work), "thresholds": ()} if listing else {"howmany": 1}
        unused = cuda.chunk2sparseCSC(keep, matrix, dtype, acc="f32", **most)
        decoders = [copy.copy(unused) for _ in range(max(THREADS))]
        for decoder in decoders:
            decoder.stream = cuda._gpu.cu.Stream()
        return decoders

    def make_worker(decoder: Any, scan: Scan, cut: int) -> Worker:
        if listing:
            return lambda frames: decoder.multi([scan.chunks[i] for i in frames], cut)[2]
        return lambda frames: decoder.integrate([scan.chunks[i] for i in frames]).get()

    dtypes = list({scan.dtype for scan in work.scans})
    with ThreadPoolExecutor() as pool:  # Each compiles its kernels.
        decoders = dict(zip(dtypes, pool.map(make_decoders, dtypes), strict=True))

    def make_settings(scan: Scan) -> list[Setting]:
        cut = spots.choose_cut(work, scan) if listing else 0
        if listing:
            spots.check_pixels(work, scan, cut, decoders[scan.dtype][0].multi(scan.chunks[:1], cut))
        workers = [make_worker(decoder, scan, cut) for decoder in decoders[scan.dtype]]
        batch = min(MAX_BATCH, max(32, BATCH_BYTES // len(scan.chunks[0]) // 32 * 32))
        name = f"threads, {batch} frames a call"
        task = "pixels" if listing else "sum"
        settings = [
            Setting(f"{n} {name}", scan, workers[:n], batch, warm=True, task=task) for n in THREADS
        ]
        settings[-1].rate(0)  # Allocates the pinned buffers, which is slow.
        return settings

    # The brightest first, so that each buffer is allocated once.
    settings = [make_settings(scan) for scan in reversed(work.scans)][::-1]

    def measure(seconds: float) -> Iterator[Row]:
        return (measure_best(work, choices, seconds) for choices in settings)

    version = f"bslz4_to_sparse {bslz4_to_sparse.version}, {cuda.backend} back end"
    return Contender(version, hardware, measure)
