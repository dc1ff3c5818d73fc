"""Seeded random geometries, options and frames, through the daemon and through pyFAI."""

import copy

import numpy as np
import pyfai_oracle as oracle
import pytest
from pyFAI.detectors import Eiger, Pilatus

from support.chunks import encode

pytestmark = pytest.mark.filterwarnings("ignore::powderd.GeometryWarning")

# Their lengths have no common factor, so the seeds run through every combination of each two.
SPLITS = ("no", "bbox", "full")
PIXEL_TYPES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "float32")
UNITS = (
    *("q_nm^-1", "q_A^-1", "2th_deg", "2th_rad", "r_mm", "r_m"),
    *("d_A", "d_nm", "d_m", "d*2_A^-2", "d*2_nm^-2"),
)
FRAMES = 3


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def draw_poni(rng):
    shape = [int(side) for side in rng.integers(40, 130, 2)]
    name = pick(rng, "Detector", "Detector", "Pilatus1M", "Eiger2CdTe_4M")
    config = {"max_shape": shape, "orientation": pick(rng, 1, 2, 3, 4)}
    if name == "Detector":
        pixel = rng.uniform(50e-6, 400e-6, 2)
        config |= {"pixel1": pixel[0], "pixel2": pixel[1]}
    else:
        pixel = np.full(2, 172e-6 if name == "Pilatus1M" else 75e-6)
        config["module_size"] = [int(side) for side in rng.integers(25, 50, 2)]
    # In pixels. Whole and half numbers put a corner or a centre right on the beam or the cut.
    beam = rng.uniform(-0.2, 1.2, 2) * shape
    beam = pick(rng, beam, beam, beam, np.round(2 * beam) / 2)
    rotation = rng.uniform(-1, 1, 3) * pick(rng, 0, 0.02, 0.02, 0.5, 2.5)
    text = oracle.poni_text(
        name,
        config,
        distance=pick(rng, 0.005, 0.02, 0.2) * rng.uniform(1, 2),
        poni1=beam[0] * pixel[0],
        poni2=beam[1] * pixel[1],
        rot1=rotation[0],
        rot2=rotation[1],
        rot3=pick(rng, rotation[2], rng.uniform(-np.pi, np.pi)),
        wavelength=rng.uniform(0.2e-10, 2e-10),
    )
    return text, tuple(shape)


def draw_map(rng, shape, low, high, bad_values):
    values = rng.uniform(low, high, shape).astype(np.float32)
    values.flat[rng.integers(values.size, size=len(bad_values))] = bad_values
    return pick(rng, None, values)


def draw_recipe(rng, seed, ai, shape):
    unit, is_cake = UNITS[seed % len(UNITS)], seed % 5 >= 3
    radial = ai.center_array(shape, unit)
    # Asking for chi now keeps pyFAI from deriving it from the rounded corners of the d units.
    chi = ai.center_array(shape, "chi_deg")
    radial_range = tuple(np.quantile(radial, [rng.uniform(0, 0.4), rng.uniform(0.6, 0.95)]))
    sector = np.quantile(chi, [rng.uniform(0.05, 0.4), rng.uniform(0.6, 0.9)]) + 1e-3
    mask = rng.random(shape) < 0.1
    if unit.startswith("d_"):
        # d is infinite on the beam, which makes all of pyFAI's automatic axis NaN.
        on_beam = ai.center_array(shape, "r_m") < 2 * max(ai.pixel1, ai.pixel2)
        mask |= on_beam
        if SPLITS[seed % len(SPLITS)] == "full":
            # pyFAI takes the pixels at 0 and at 180 degrees to reach round the circle.
            is_below = copy.deepcopy(ai).corner_array(shape, unit, scale=False)[..., 1] < 0
            mask |= is_below.any(-1) & ~is_below.all(-1)
    return {
        "unit": unit,
        "split": SPLITS[seed % len(SPLITS)],
        "bins": pick(rng, 1, 17, 100, 400),
        "azimuth_bins": pick(rng, 1, 8, 90) if is_cake else None,
        "radial_range": pick(rng, None, None, radial_range, radial_range[::-1]),
        "azimuth_range": pick(rng, None, None, None, tuple(sector), tuple(sector), (-180, 180)),
        "mask": mask if unit.startswith("d_") else pick(rng, None, mask),
        "solid_angle": pick(rng, True, True, False),
        "polarization": pick(rng, None, 0.0, rng.uniform(-0.99, 0.99)),
        "dark": draw_map(rng, shape, 0, 20, [np.nan]),
        "flat": draw_map(rng, shape, 0.5, 1.5, [0, np.nan]),
        # integrate2d takes none.
        "absorption": None if is_cake else draw_map(rng, shape, 0.2, 1, [0]),
    }


def draw_options(rng):
    dummy, delta = pick(rng, (None, None), (None, None), (99, None), (98, 2.5))
    return {
        "dummy": dummy,
        "delta_dummy": delta,
        "max_valid": pick(rng, None, None, 110),
        "error_model": pick(rng, None, "poisson", "poisson-counts"),
        "empty": pick(rng, 0.0, -7.5, np.nan),
        "monitor": pick(rng, np.ones(FRAMES), rng.uniform(0.5, 2e3, FRAMES).astype(np.float32)),
    }


def draw_frames(rng, dtype, shape):
    """Each frame has its own brightness, and its own pixels with every kind of special value."""
    means = rng.permutation([0.02, 3, 40]).reshape(FRAMES, 1, 1)
    frames = rng.poisson(means, (FRAMES, *shape)).astype(dtype)
    if dtype == np.float32:
        frames *= rng.uniform(0.5, 1.5, frames.shape).astype(dtype)
        special = [-1, -2, -3.25, np.nan, 1e7]
    else:
        # Negative numbers wrap to the top of the unsigned types. Valid pixels stay within 2^24,
        # above which pyFAI rounds them.
        special = [-1, -2, -2 if dtype == np.uint32 else -3, min(np.iinfo(dtype).max - 5, 2**24)]
    special = np.array([*special, 96, 99, 110, 111]).astype(dtype)
    chosen = rng.random(frames.shape) < 0.05
    frames[chosen] = rng.choice(special, np.count_nonzero(chosen))
    frames[0, rng.integers(shape[0] // 2) :][: shape[0] // 3] = special[0]
    return frames


def integrate(ai, frame, recipe, **options):
    """With `full`, the bins beyond a range must hold all of each pixel that reaches into it."""
    margin = 200 if recipe["split"] == "full" else 2
    return oracle.integrate_inside(ai, frame, margin=margin, **recipe, **options)


def mend_full_cake(ai, recipe, shape):
    """Takes out the pixels to which pyFAI gives weights of 0/0."""
    engine = oracle.engine_of(ai, integrate(ai, np.ones(shape, np.float32), recipe))
    weights = np.asarray(engine.data)
    weights[np.isnan(weights)] = 0


def ask_pyfai(ai, frame, recipe, options, monitor):
    """Returns pyFAI's result, and the frame with NaN for its invalid pixels."""
    invalid = oracle.markers(frame)
    if isinstance(ai.detector, (Pilatus, Eiger)):
        invalid |= (frame < 0) & (frame % 1 == 0)
    if options["dummy"] is not None:
        invalid |= np.abs(frame - np.float64(options["dummy"])) <= (options["delta_dummy"] or 0)
    if options["max_valid"] is not None:
        invalid |= frame > options["max_valid"]
    # pyFAI drops NaN, and a dummy of NaN turns the detector's off.
    values = np.where(invalid, np.nan, frame).astype(np.float32)
    errors = {"error_model": options["error_model"]}
    if options["error_model"] == "poisson-counts":
        errors = {"variance": np.fmax(values, 0)}
    result = integrate(ai, values, recipe, dummy=np.nan, normalization_factor=monitor, **errors)
    return result, values


def open_pixels(ai, recipe, shape):
    mask = ai.detector.mask if recipe["mask"] is None else recipe["mask"]
    is_open = np.ones(shape, bool) if mask is None else mask == 0
    for name in ("dark", "flat", "absorption"):
        if recipe[name] is not None:
            is_open &= ~np.isnan(recipe[name]) & ((recipe[name] != 0) | (name == "dark"))
    return is_open


@pytest.mark.parametrize("seed", range(165))
def test_matches_pyfai(client, registered, seed):
    rng = np.random.default_rng(seed)
    text, shape = draw_poni(rng)
    ai = oracle.load(text)
    ai.solidAngleArray(shape)
    recipe, options = draw_recipe(rng, seed, ai, shape), draw_options(rng)
    dtype = np.dtype(PIXEL_TYPES[seed % len(PIXEL_TYPES)])
    frames = draw_frames(rng, dtype, shape)
    ai.empty = options["empty"]
    masking = {"mask": recipe["mask"], "mask_only": recipe["mask"] is not None and seed % 4 == 0}
    if recipe["mask"] is not None and ai.detector.mask is not None and not masking["mask_only"]:
        recipe["mask"] = recipe["mask"] | (ai.detector.mask != 0)  # In pyFAI, it replaces.
    has_sector = recipe["azimuth_range"] not in (None, (-180, 180))
    if (recipe["azimuth_bins"] or has_sector) and recipe["split"] == "full":
        mend_full_cake(ai, recipe, shape)

    geometry = registered(client, text, **recipe | masking)
    ours = geometry.integrate(pick(rng, encode, encode, list)(frames), dtype=dtype, **options)

    is_open = open_pixels(ai, recipe, shape)
    assert geometry.masked_pixels == np.count_nonzero(~is_open)
    assert list(ours.status) == [0] * FRAMES
    for row, frame in enumerate(frames):
        theirs, values = ask_pyfai(ai, frame, recipe, options, float(options["monitor"][row]))
        assert ours.invalid_pixels[row] == np.count_nonzero(np.isnan(values) & is_open)
        outputs = ["sum_normalization", "count"]
        outputs += ["sum_variance", "sigma"] if options["error_model"] else []
        if recipe["dark"] is None:
            oracle.assert_matches(ours, theirs, row, [*outputs, "sum_signal", "intensity"])
            continue
        oracle.assert_matches(ours, theirs, row, outputs)
        terms = np.where(is_open, values - recipe["dark"], 0)
        bound = oracle.RTOL * oracle.absolute_sums(ai, theirs, terms)
        assert np.all(np.abs(ours.sum_signal[row] - theirs.sum_signal) <= bound)
        filled = theirs.count != 0
        error = np.abs(ours.intensity[row] - theirs.intensity)[filled]
        assert np.all(error <= bound[filled] / np.abs(theirs.sum_normalization[filled]))
        np.testing.assert_array_equal(ours.intensity[row][~filled], options["empty"])
