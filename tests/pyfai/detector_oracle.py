"""Holds a PONI file against pyFAI, for detectors whose pixels are no plain grid."""

import numpy as np
import pyFAI
import pyfai_oracle as oracle
import pytest

each_split = pytest.mark.parametrize("split", ["no", "bbox", "full"])
each_kind = pytest.mark.parametrize("azimuth_bins", [None, 12], ids=["pattern", "cake"])
each_mirror = pytest.mark.parametrize("orientation", [1, 2, 4])
MIRRORS = {1: (0, 1), 2: (0,), 4: (1,)}


def write_poni(folder, detector="Detector", config=None, more="", **placement):
    path = folder / "geometry.poni"
    path.write_text(oracle.poni_text(detector, config, **placement) + more)
    return path


def primed(ai, shape):
    """Once pyFAI has made its float32 corners, it takes any further centres from those."""
    ai.center_array(shape, "chi_rad")
    return ai


def ours(client, path, frame, **options):
    geometry = client.register(path, shape=frame.shape, **({"bins": 40} | options))
    try:
        assert geometry.warnings == ()
        return geometry.integrate(frame, empty=0)
    finally:
        client.delete_geometry(geometry)


def theirs(ai, frame, **options):
    return oracle.integrate(primed(ai, frame.shape), frame, **({"bins": 40} | options))


def assert_agrees(client, path, ai=None, **options):
    ai = ai or pyFAI.load(str(path))
    frame = oracle.counts(ai.detector.shape)
    oracle.assert_matches(ours(client, path, frame, **options), theirs(ai, frame, **options))


def assert_mirrors(client, path, ai, orientation, *, mask_follows=False, **options):
    """An orientation is the same as mirrored frames. `ai` has none."""
    frame = oracle.counts(ai.detector.shape)
    axes = MIRRORS[orientation]
    mask = ai.detector.mask
    if mask is not None and not mask_follows:
        mask = np.flip(mask, axes)
    oracle.assert_matches(
        ours(client, path, frame, orientation=orientation, **options),
        theirs(ai, np.flip(frame, axes), mask=mask, **options),
    )
