"""What is asked of scans with spots, and how a peer's answer is judged."""

import functools
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from peer_bench.work import CHECKED_FRAMES, DATASET, Scan, Sums, Work, WrongAnswer

LISTED_SHARE = 0.01
# pyFAI's cheapest, which also keeps the photons of a dim frame.
ERROR_MODEL = "poisson"
CHECKED_BINS = slice(25, None, 50)
# In single precision a pixel may fall on the other side of a limit.
TOLERANCE = 1e-3


def first_frames(scan: Scan) -> NDArray[Any]:
    with h5py.File(scan.path) as file:
        return np.asarray(file[DATASET][:CHECKED_FRAMES])


def most_pixels(work: Work) -> int:
    return int(LISTED_SHARE * work.mask.size)


def choose_cut(work: Work, scan: Scan) -> int:
    """The lowest that leaves every frame's list some room."""
    above = int(0.95 * most_pixels(work))
    return int(np.partition(first_frames(scan)[0][~work.mask], -above)[-above])


def check_pixels(work: Work, scan: Scan, cut: int, answer: Any) -> None:
    """`answer` is from bslz4_to_sparse, and begins with the first frame."""
    frame = first_frames(scan)[0]
    counts, (values, indices), _ = answer
    listed = slice(counts[0])
    expected = np.flatnonzero((frame > cut) & ~work.mask)
    if not np.array_equal(
        [indices[0, listed], values[0, listed]], [expected, frame.flat[expected]]
    ):
        raise WrongAnswer("its list is not NumPy's")


def pattern_check(work: Work, scan: Scan, task: str, matrix: Any, solid_angle: Any) -> Any:
    """Holds some bins of the first frame's intensity to NumPy's. `matrix` is the peer's."""
    from support import reductions

    @functools.cache
    def expected() -> NDArray[Any]:
        frame = first_frames(scan)[0]
        entries = reductions.Entries(matrix[CHECKED_BINS], frame, ~work.mask, solid_angle)
        if task == "median":
            return reductions.quantile_mean(entries)["intensity"]
        return reductions.clipped(entries, ERROR_MODEL)["intensity"]

    def check(intensities: Sums) -> float:
        difference = np.abs(intensities[0, CHECKED_BINS] - expected())
        errors = np.nan_to_num(difference / np.maximum(expected(), np.finfo("f4").tiny), nan=1)
        error = float(np.quantile(errors, 0.8))
        if not error <= TOLERANCE:
            raise WrongAnswer(f"a fifth of its bins differ from NumPy's by {error:.2g} or more")
        return error

    return check
