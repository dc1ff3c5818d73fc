"""Frames with spots, and a check of the lists that a result has of them."""

import h5py
import numpy as np
from numpy.testing import assert_array_equal

SPOT = np.array([[0, 100, 0], [100, 400, 100], [0, 100, 0]])


def spotty_frames(count, dtype=np.uint16, mean=20, seed=0):
    """Also the centres of each frame's spots, in raster order. Frame n has n % 7 of them."""
    random = np.random.default_rng(seed)
    frames = random.poisson(mean, (count, 96, 128))
    places = np.mgrid[10:70:10, 10:100:10].reshape(2, -1).T
    centres = [places[np.sort(random.choice(len(places), n % 7, False))] for n in range(count)]
    for frame, spots in zip(frames, centres, strict=True):
        for row, column in spots:
            frame[row - 1 : row + 2, column - 1 : column + 2] += SPOT
    return frames.astype(dtype), centres


def assert_pixels(path, frames, listed):
    """The result has the pixels of `frames` that are `listed`, as ImageD11 lays them out."""
    number, row, column = np.nonzero(listed)
    counts = np.bincount(number, minlength=len(frames))
    with h5py.File(path) as file:
        group = file["entry/pixels"]
        for name, expected in [
            ("row", row.astype("u2")),
            ("col", column.astype("u2")),
            ("intensity", frames[listed]),
            ("nnz", counts.astype("u4")),
        ]:
            assert_array_equal(group[name], expected, name, strict=True)
        assert_array_equal(group["start"][()][counts > 0], (counts.cumsum() - counts)[counts > 0])
        names = ["nframes", "shape0", "shape1", "npx", "itype"]
        assert [group.attrs[name] for name in names] == [*frames.shape, len(row), "uint16"]
