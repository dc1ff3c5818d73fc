"""pyFAI's answers, for the arguments that powderd's Python client takes."""

import functools
import json
import tempfile
from pathlib import Path

import numpy as np
import pyFAI
import scipy.sparse

from support.pyfai_memory import new_memory_holding
from support.pyfai_ranges import inside_ranges

RTOL = 1e-6
SUMS = ("sum_signal", "sum_normalization", "count")


def poni_text(detector="Detector", config=None, **placement):
    fields = {"distance": 0.05, "poni1": 0.0031, "poni2": 0.0043, "wavelength": 1e-10}
    fields |= {"rot1": 0.02, "rot2": -0.03, "rot3": 0.1} | placement
    config = {"orientation": 3} | (config or {})
    lines = ["poni_version: 2.1", f"Detector: {detector}", f"Detector_config: {json.dumps(config)}"]
    lines += [f"{key.capitalize()}: {value}" for key, value in fields.items()]
    return "\n".join(lines) + "\n"


def grid_poni(shape, **placement):
    """A generic detector with pixels of 0.1 mm."""
    return poni_text(config={"pixel1": 1e-4, "pixel2": 1e-4, "max_shape": shape}, **placement)


def load(text):
    """A fresh integrator: one that has been used keeps rounded corners that change its results."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "geometry.poni"
        path.write_bytes(text.encode())
        return pyFAI.load(str(path))


def counts(shape, seed=0, dtype=np.uint16):
    return np.random.default_rng(seed).integers(2, 200, shape, dtype)


def markers(frame):
    """Where an integer frame has a value that is invalid with any detector."""
    if frame.dtype.kind == "f":
        return np.zeros(frame.shape, bool)
    limits = np.iinfo(frame.dtype)
    return np.isin(frame, [limits.max, limits.min or 2**32 - 2])


def integrate(ai, frame, *, bins=1000, split="bbox", azimuth_bins=None, **options):
    """pyFAI's result. `options` have powderd's names where there are any, and else pyFAI's."""
    names = {"solid_angle": "correctSolidAngle", "polarization": "polarization_factor"}
    options = {names.get(name, name): value for name, value in options.items() if value is not None}
    options["method"] = (split, "csc", "cython")
    if azimuth_bins is None:
        result = ai.integrate1d(frame, bins, **options)
    else:
        with new_memory_holding(0):
            result = ai.integrate2d(frame, bins, azimuth_bins, **options)
    assert result.method.method[1:4] == options["method"], "pyFAI fell back to another method"
    return result


def integrate_inside(ai, frame, **options):
    """The same, of only what lies in the ranges."""
    return inside_ranges(functools.partial(integrate, ai, frame), **options)


def engine_of(ai, result):
    return ai.engines[result.method].engine


def absolute_sums(ai, result, values):
    """For each bin of `integrate_inside`, the sum of |weight * value|, without NaN values."""
    engine = engine_of(ai, result)
    matrix = scipy.sparse.csc_matrix(
        (np.abs(np.asarray(engine.data, np.float64)), engine.indices, engine.indptr),
        (engine.output_size, engine.input_size),
    )
    sums = matrix @ np.nan_to_num(np.abs(values.astype(np.float64))).ravel()
    return sums.reshape(result.shape[::-1]).T[result.kept]


def assert_matches(ours, theirs, row=0, outputs=("intensity", *SUMS), rtol=RTOL):
    np.testing.assert_allclose(ours.radial, theirs.radial, rtol=1e-12)
    if ours.azimuthal is not None:
        np.testing.assert_allclose(ours.azimuthal, theirs.azimuthal, rtol=0, atol=1e-10)
    for name in outputs:
        expected = getattr(theirs, name)
        np.testing.assert_allclose(getattr(ours, name)[row], expected, rtol=rtol, err_msg=name)
