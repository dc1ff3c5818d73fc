"""silx's OpenCL bitshuffle decoder feeds pyFAI's OpenCL CSR integrator; frames stay on the GPU."""

import os
from collections.abc import Callable, Iterator, Sequence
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


class Rig:
    """A device, with a decoder for each thread."""

    def __init__(self, work: Work) -> None:
        self.device = find_device(work)
        import pyFAI
        import pyopencl
        from silx.opencl.codec import bitshuffle_lz4

        self.context = pyopencl.Context([self.device])
        make_decoder: Any = bitshuffle_lz4.BitshuffleLz4
        pixels = work.mask.size
        largest = max(len(chunk) for scan in work.scans for chunk in scan.first_chunks)
        self.decoders = {
            dtype: [make_decoder(largest, pixels, dtype, ctx=self.context) for _ in range(THREADS)]
            for dtype in {scan.dtype for scan in work.scans}
        }
        self.ai = pyFAI.load(str(work.poni))
        self.solid_angle = self.ai.solidAngleArray(work.mask.shape).astype(np.float32)

    def integrators(self, rows: Any) -> list[Any]:
        """One for each thread, of a CSR matrix."""
        from pyFAI.opencl.azim_csr import OCL_CSR_Integrator

        table = (rows.data, rows.indices, rows.indptr)
        return [OCL_CSR_Integrator(table, rows.shape[1], ctx=self.context) for _ in range(THREADS)]

    def settings(
        self, scan: Scan, integrators: list[Any], reduce: Callable[..., Any], **fields: Any
    ) -> list[Setting]:
        """`reduce(integrator, frame, **maps)` gives a frame's answer."""
        # Any constant does for a checksum: the array is uploaded once.
        maps = {"solidangle": self.solid_angle, "solidangle_checksum": 1}

        def make_worker(thread: int, group_size: int) -> Worker:
            decoder, integrator = self.decoders[scan.dtype][thread], integrators[thread]
            decoder.queue = integrator.queue  # Or the integrator would not wait for the frame.

            def run(frames: Sequence[int]) -> Sums:
                (frame,) = frames
                pixels = decoder.decompress(scan.chunks[frame], wg=group_size)
                return np.array([reduce(integrator, pixels, **maps)])

            return run

        return [
            Setting(
                f"{threads} threads, decoder groups of {size}",
                scan,
                [make_worker(thread, size) for thread in range(threads)],
                **fields,
            )
            for threads in (1, THREADS)
            for size in DECODER_GROUP_SIZES
        ]

    def contender(self, measure: Callable[[float], Iterator[Row]]) -> Contender:
        import pyFAI
        import silx

        versions = f"pyFAI {pyFAI.version}, silx {silx.version}"
        return Contender(versions, self.device.name.strip(), measure)


def prepare(work: Work) -> Contender:
    rig = Rig(work)
    integrators = rig.integrators(work.matrix().tocsr())

    def integrate(integrator: Any, frame: Any, **maps: Any) -> Any:
        unwanted = {"out_avgint": False, "out_sem": False, "out_std": False}
        return integrator.integrate_ng(frame, **maps, **unwanted).signal

    def measure(seconds: float) -> Iterator[Row]:
        for scan in work.scans:
            yield measure_best(work, rig.settings(scan, integrators, integrate), seconds)

    return rig.contender(measure)
