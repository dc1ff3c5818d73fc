"""The folder that all peers work from: the scans, and pyFAI's answers to their first frames."""

import functools
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401
import numpy as np
from numpy.typing import NDArray

STANDARD_SCANS = ("sparse", "sparse_gaps", "medium", "dense")
DATASET = "entry/data/data"
BINS = 1000
UNIT = "q_nm^-1"
DISTINCT_FRAMES = 64  # A call on the CPU has no more, since a repeated frame is cheaper.
HELD_BYTES = 256 << 20  # More than a cache holds.
MOST_COPIES = 32
CHECKED_FRAMES = 2
# Peers that sum in single precision need this much.
TOLERANCE = 1e-5

Sums = NDArray[Any]  # [frames, bins]


class WrongAnswer(Exception):
    """A peer's sums are not pyFAI's."""


@dataclass(frozen=True)
class Scan:
    name: str
    path: Path
    dtype: np.dtype[Any]
    first_chunks: list[bytes]  # They all differ.

    @property
    def distinct(self) -> int:
        return len(self.first_chunks)

    @functools.cached_property
    def chunks(self) -> list[bytes]:
        """Those in a cycle, each with bytes of its own."""
        copies = min(round(HELD_BYTES / sum(map(len, self.first_chunks))), MOST_COPIES)
        return self.first_chunks + [bytes(memoryview(c)) for c in self.first_chunks * (copies - 1)]


def read_scan(path: Path) -> Scan:
    with h5py.File(path) as file:
        data = file[DATASET]
        count = min(len(data), DISTINCT_FRAMES)
        chunks = [data.id.read_direct_chunk((i, 0, 0))[1] for i in range(count)]
        return Scan(path.stem, path, data.dtype, chunks)


@dataclass
class Work:
    folder: Path
    bin_dir: Path  # Holds powder and powderd.

    @property
    def poni(self) -> Path:
        return self.folder / "calib.poni"

    @property
    def mask_file(self) -> Path:
        return self.folder / "mask.h5"

    @functools.cached_property
    def mask(self) -> NDArray[np.bool_]:
        with h5py.File(self.mask_file) as file:
            return np.asarray(file["mask"][...] != 0)

    @functools.cached_property
    def scans(self) -> list[Scan]:
        paths = (self.folder / f"{name}.h5" for name in STANDARD_SCANS)
        return [read_scan(path) for path in paths if path.exists()]

    def fill(self, source: Path) -> None:
        """Links to the geometry and to each standard scan in `source`."""
        for name in (self.poni.name, self.mask_file.name):
            (self.folder / name).symlink_to((source / name).resolve(strict=True))
        for name in (f"{scan}.h5" for scan in STANDARD_SCANS):
            if (source / name).exists():
                (self.folder / name).symlink_to((source / name).resolve())

    def publish_reference(self) -> None:
        """Writes pyFAI's matrix and sums, for which the peers wait."""
        import pyFAI

        ai = pyFAI.load(str(self.poni))
        method = ("bbox", "csc", "cython")
        sums: dict[str, Sums] = {}
        for scan in self.scans:
            with h5py.File(scan.path) as file:
                frames = file[DATASET][:CHECKED_FRAMES]
            results = [
                ai.integrate1d(frame, BINS, unit=UNIT, method=method, mask=self.mask)
                for frame in frames
            ]
            if not sums:
                engine = ai.engines[results[0].method].engine
                self._publish(
                    "matrix", data=engine.data, indices=engine.indices, indptr=engine.indptr
                )
            sums[scan.name] = np.array([result.sum_signal for result in results])
        self._publish("sums", **sums)

    def matrix(self) -> Any:
        """pyFAI's matrix, as a scipy CSC matrix."""
        import scipy.sparse

        parts = self._await("matrix")
        return scipy.sparse.csc_matrix(
            (parts["data"], parts["indices"], parts["indptr"]), shape=(BINS, self.mask.size)
        )

    def check(self, scan: Scan, sums: Sums) -> float:
        """Holds the sums of the first frames to pyFAI's. Returns the largest relative error."""
        expected = self._await("sums")[scan.name][: len(sums)]
        difference = np.abs(sums[: len(expected)] - expected)
        error = float(np.max(difference / np.maximum(np.abs(expected), np.finfo("f4").tiny)))
        if not error <= TOLERANCE:
            raise WrongAnswer(f"its sums differ from pyFAI's by {error:.2g} of a bin")
        return error

    def _publish(self, name: str, **arrays: Any) -> None:
        np.savez(self.folder / "partial.npz", **arrays)
        (self.folder / "partial.npz").rename(self.folder / f"{name}.npz")

    def _await(self, name: str) -> dict[str, NDArray[Any]]:
        path = self.folder / f"{name}.npz"
        while not path.exists():
            if not self.folder.exists():
                raise FileNotFoundError(f"{self.folder} is gone")
            time.sleep(0.02)
        with np.load(path) as arrays:
            return dict(arrays)
