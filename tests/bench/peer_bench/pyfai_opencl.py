"""silx's OpenCL bitshuffle decoder feeds pyFAI's OpenCL CSR integrator; frames stay on the GPU."""

import os
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np

from peer_bench.timing import Contender, Row, Setting, Unavailable, Worker, measure_best
from peer_bench.work import Scan, Sums, Work

# Each has a decoder, an integrator and their queues, so that uploads and kernels overlap.
THREADS = 3
DECODER_GROUP_SIZES = (32, 128)


def find_device(work: Work) -> Any:
    """The first GPU; or, with OCL_ICD_VENDORS set by the caller, any device that it offers."""
    chosen_by_caller = "OCL_ICD_VENDORS" in os.environ
    if not chosen_by_caller:
        # NVIDIA's driver has the library even where nothing has registered it.
        vendors = work.folder / "opencl-vendors"
        vendors.mkdir()
        (vendors / "nvidia.icd").write_text("libnvidia-opencl.so.1\n")
        os.environ["OCL_ICD_VENDORS"] = f"{vendors}/"
    import pyopencl

    try:
        devices = [device for p in pyopencl.get_platforms() for device in p.get_devices()]
    except pyopencl.Error as error:
        raise Unavailable(f"no OpenCL driver loads: {error}") from error
    if not devices:
        raise Unavailable("OpenCL offers no device")
    return max(devices, key=lambda device: bool(device.type & pyopencl.device_type.GPU))


def prepare(work: Work) -> Contender:
    device = find_device(work)
    import pyFAI
    import pyopencl
    from pyFAI.opencl.azim_csr import OCL_CSR_Integrator
    from silx.opencl.codec import bitshuffle_lz4

    context = pyopencl.Context([device])
    make_decoder: Any = bitshuffle_lz4.BitshuffleLz4
    pixels = work.mask.size
    largest = max(len(chunk) for scan in work.scans for chunk in scan.first_chunks)
    decoders = {
        dtype: [make_decoder(largest, pixels, dtype, ctx=context) for _ in range(THREADS)]
        for dtype in {scan.dtype for scan in work.scans}
    }
    solid_angle = pyFAI.load(str(work.poni)).solidAngleArray(work.mask.shape).astype(np.float32)
    rows = work.matrix().tocsr()
    table = (rows.data, rows.indices, rows.indptr)
    integrators = [OCL_CSR_Integrator(table, pixels, ctx=context) for _ in range(THREADS)]

    def make_worker(scan: Scan, thread: int, group_size: int) -> Worker:
        decoder, integrator = decoders[scan.dtype][thread], integrators[thread]
        decoder.queue = integrator.queue  # Or the integrator would not wait for the frame.

        def integrate(frames: Sequence[int]) -> Sums:
            (frame,) = frames
            result = integrator.integrate_ng(
                decoder.decompress(scan.chunks[frame], wg=group_size),
                solidangle=solid_angle,
                solidangle_checksum=1,  # Any constant: it is uploaded once.
                out_avgint=False,
                out_sem=False,
                out_std=False,
            )
            return np.array([result.signal])

        return integrate

    def make_settings(scan: Scan) -> list[Setting]:
        return [
            Setting(
                f"{threads} threads, decoder groups of {size}",
                scan,
                [make_worker(scan, thread, size) for thread in range(threads)],
            )
            for threads in (1, THREADS)
            for size in DECODER_GROUP_SIZES
        ]

    def measure(seconds: float) -> Iterator[Row]:
        return (measure_best(work, make_settings(scan), seconds) for scan in work.scans)

    return Contender(f"pyFAI {pyFAI.version}, silx {version('silx')}", device.name.strip(), measure)
