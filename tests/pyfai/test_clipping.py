"""Sigma clipping, against NumPy and pyFAI."""

import numpy as np
import pytest
import spotty

from support.reductions import MOST_DOUBTFUL, assert_pattern, assert_patterns, clipped

MODELS = [None, "poisson_counts", "poisson", "azimuthal", "hybrid"]
RATES = (0.005, 0.05, 0.5, 50)
CLIP = {"sigma_clip": {}}


def check(reduce, setup, frames, model=None, monitors=None, mask=None, **clip):
    result = reduce(setup, frames, {"sigma_clip": clip}, model=model, monitors=monitors, mask=mask)
    patterns = [
        clipped(setup.entries(frame, False if mask is None else mask), model, monitor, **clip)
        for frame, monitor in zip(frames, monitors or [1.0] * len(frames), strict=True)
    ]
    assert_patterns(result, patterns)
    return result


@pytest.mark.parametrize("maps", [(), ("flat",), ("dark", "flat")], ids=["plain", "flat", "dark"])
@pytest.mark.parametrize("model", MODELS)
def test_every_model(reduce, model, maps):
    setup = spotty.simulated(*maps).as_matrix()
    result = check(reduce, setup, spotty.frames(setup, RATES), model)
    assert (result["clipped"].sum(axis=1) > 100).all()


@pytest.mark.parametrize("maps", [(), ("dark", "flat")], ids=["plain", "corrected"])
@pytest.mark.parametrize("model", [None, "azimuthal"])
def test_monitors_and_a_streams_mask(reduce, model, maps):
    setup = spotty.simulated(*maps).as_matrix()
    frames, mask = spotty.frames(setup, RATES), spotty.stream_mask(setup)
    result = check(reduce, setup, frames, model, [0.37, 1.0, 2.5e5, 3e-4], mask)
    assert np.isnan(result["intensity"]).any()
    invalid = [np.count_nonzero(~setup.valid(frame, mask) & ~setup.masked) for frame in frames]
    assert result.invalid_pixels == invalid


@pytest.mark.parametrize("model", ["poisson_counts", "azimuthal"])
@pytest.mark.parametrize(
    ("dtype", "rate"),
    [
        ("uint8", 100),
        ("int8", 40),
        ("uint16", 60_000),
        ("int16", 25_000),
        ("uint32", 3e7),
        ("int32", 200_000),
        ("float32", 60_000),
    ],
)
def test_every_pixel_type(reduce, dtype, rate, model):
    setup = spotty.simulated().as_matrix()
    check(reduce, setup, spotty.frames(setup, [0.02, 2, rate], dtype), model)


@pytest.mark.parametrize(
    "clip",
    [
        {"threshold": 0},
        {"threshold": 3.4, "rounds": 100},
        {"rounds": 1},
        {"rounds": 0},
        {"threshold": 30},
    ],
    ids=str,
)
@pytest.mark.parametrize("model", [None, "hybrid"])
def test_thresholds_and_rounds(reduce, model, clip):
    setup = spotty.simulated("flat").as_matrix()
    check(reduce, setup, spotty.frames(setup, [0.05, 50]), model, **clip)


@pytest.mark.parametrize("bins", [1, 3, 5000])
def test_huge_bins_and_tiny_ones(reduce, bins):
    setup = spotty.simulated(bins=bins).as_matrix()
    check(reduce, setup, spotty.frames(setup, [0.005, 0.5, 50], seed=1), "poisson_counts")


def test_a_radial_range(reduce):
    setup = spotty.simulated().within(5, 17)
    check(reduce, setup, spotty.frames(setup, [0.05, 50]))


def assert_is_pyfais(result, row, setup, frame, model, engine, **options):
    """The reference only says which bins are doubtful."""
    expected = clipped(setup.entries(frame), model, **options)
    names = {"threshold": "thres", "rounds": "max_iter"}
    options = {names[name]: value for name, value in options.items()}
    theirs = setup.ask_pyfai("sigma_clip", frame, engine, error_model=model, **options)
    assert expected.doubtful.mean() <= MOST_DOUBTFUL
    several = theirs.count > 3  # pyFAI's count is never 1 or 2.
    compared = several & ~expected.doubtful
    np.testing.assert_array_equal(result["count"][row, compared], theirs.count[compared])
    outputs = ("intensity", "sigma", "std", "sum_signal", "sum_normalization", "sum_variance")
    expected.outputs |= {name: getattr(theirs, name) for name in outputs}
    assert_pattern({name: result[name][row] for name in outputs}, expected, where=several)


ORACLES = [("poisson", "cython"), ("azimuthal", "python")]


@pytest.mark.parametrize("threshold", [5, 0])
@pytest.mark.parametrize(("model", "engine"), ORACLES)
def test_it_is_pyfais(reduce, model, engine, threshold):
    setup = spotty.simulated("dark", "flat")
    frames = spotty.frames(setup, [0.5, 50], invalid=False)
    result = reduce(setup, frames, {"sigma_clip": {"threshold": threshold}}, model=model)
    for row, frame in enumerate(frames):
        assert_is_pyfais(result, row, setup, frame, model, engine, threshold=threshold)


@pytest.mark.parametrize(("model", "engine"), ORACLES)
def test_a_real_frame_is_clipped_as_by_pyfai(data_dir, reduce, model, engine):
    frame, setup = spotty.iron(data_dir)
    assert_is_pyfais(reduce(setup, [frame], CLIP, model=model), 0, setup, frame, model, engine)


def test_a_real_frame_loses_its_spots_by_default(data_dir, reduce):
    frame, setup = spotty.iron(data_dir)
    result = check(reduce, setup, [frame])
    assert (setup.entries(frame).mean(1.0) > 3 * result["intensity"][0]).any()


@pytest.mark.parametrize("rate", [0.005, 0.05, 0.5])
def test_dim_frames_keep_their_photons_by_default(reduce, rate):
    setup = spotty.simulated()
    frame = np.random.default_rng(2).poisson(rate, setup.shape).astype(np.uint16)
    kept = reduce(setup, [frame], CLIP)["sum_signal"].sum() / frame[~setup.masked].sum()
    assert kept >= 0.998
    if rate == 0.005:
        assert (
            reduce(setup, [frame], CLIP, model="azimuthal")["sum_signal"].sum() < 0.1 * frame.sum()
        )


@pytest.mark.parametrize("rate", [0.005, 50])
def test_a_hot_pixel_empties_no_bin_by_default(reduce, rate):
    setup = spotty.simulated(solid_angle=False)
    frame = np.random.default_rng(3).poisson(rate, setup.shape).astype(np.uint32)
    pixel = setup.matrix.tocsr()[40].indices[100]
    frame.flat[pixel] = 4_000_000_000
    result = reduce(setup, [frame], CLIP)
    assert result["clipped"][0, 40] == 1
    frame_without = np.where(frame == frame.max(), 2**32 - 1, frame)
    assert result["intensity"][0, 40] == setup.entries(frame_without).mean(1.0)[40]
    assert check(reduce, setup, [frame], "poisson")["count"][0, 40] == 0


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("dtype", "values"), [("uint16", [0, 1, 7, 60_001]), ("float32", [0.1, -7.7])]
)
def test_a_constant_frame_is_kept(reduce, dtype, values, model):
    flat = np.full(spotty.SHAPE, 0.3, np.float32)
    setup = spotty.Setup.build(spotty.PONI, spotty.SHAPE, solid_angle=False, flat=flat)
    frames = np.array([np.full(setup.shape, value, dtype) for value in values])
    result = reduce(setup, frames, CLIP, model=model)
    assert not result["clipped"].any()
    np.testing.assert_allclose(result["intensity"] * flat[0, 0] - frames[:, :1, 0], 0, atol=1e-6)
