"""Errors from the scatter along the ring, and `std`, against NumPy and pyFAI."""

import numpy as np
import pytest
import spotty

from support.reductions import assert_patterns

RATES = (0.005, 0.5, 50)
# The weights are the daemon's to the bit, so only their squares are rounded.
RTOL = 2e-7


def check(reduce, setup, frames, model="azimuthal", monitors=None, mask=None):
    result = reduce(setup.as_matrix(), frames, model=model, monitors=monitors, mask=mask)
    patterns = [
        setup.entries(frame, False if mask is None else mask).pattern(1.0, model, monitor)
        for frame, monitor in zip(frames, monitors or [1.0] * len(frames), strict=True)
    ]
    assert_patterns(result, patterns, RTOL)


@pytest.mark.parametrize("maps", [(), ("dark", "flat")], ids=["plain", "corrected"])
@pytest.mark.parametrize("azimuth_bins", [None, 12])
@pytest.mark.parametrize("split", ["no", "bbox", "full"])
def test_every_split_and_cakes(reduce, split, azimuth_bins, maps):
    setup = spotty.simulated(*maps, split=split, azimuth_bins=azimuth_bins)
    check(reduce, setup, spotty.frames(setup, RATES))


@pytest.mark.parametrize("model", ["azimuthal", "hybrid", "poisson", "poisson_counts"])
def test_every_model_with_monitors_and_a_streams_mask(reduce, model):
    setup = spotty.simulated("dark", "flat", split="bbox")
    frames = spotty.frames(setup, RATES)
    check(reduce, setup, frames, model, [0.37, 1.0, 2.5e5], spotty.stream_mask(setup))


@pytest.mark.parametrize("maps", [(), ("dark", "flat")], ids=["plain", "corrected"])
@pytest.mark.parametrize(
    ("dtype", "rate"),
    [
        ("uint8", 150),
        ("int8", 60),
        ("uint16", 60_000),
        ("int16", 30_000),
        ("uint32", 4e9),
        ("int32", 2e9),
        ("float32", 60_000),
    ],
)
def test_every_pixel_type_up_to_its_top(reduce, dtype, rate, maps):
    setup = spotty.simulated(*maps, split="bbox")
    frames = spotty.frames(setup, [0.02, 20], dtype)
    bright = spotty.frames(setup, [rate], dtype, spots=0)
    check(reduce, setup, np.concatenate([frames, bright]))


def test_a_small_scatter_on_60000_counts_is_not_lost_to_rounding(reduce):
    setup = spotty.simulated("flat", split="bbox")
    frame = np.round(57_000 * setup.normalization.astype(np.float64)).astype(np.uint16)
    result = reduce(setup.as_matrix(), [frame], model="azimuthal")
    # The variance is 2e-11 of the sum of squares, which leaves it five digits in float64.
    expected = setup.entries(frame).pattern(1.0, "azimuthal")
    np.testing.assert_allclose(result["std"][0], expected["std"], rtol=1e-4)


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_a_constant_frame_has_no_scatter(reduce, dtype):
    setup = spotty.simulated(split="bbox", solid_angle=False)
    result = reduce(
        setup, [np.full(setup.shape, value, dtype) for value in (0, 60_000)], model="azimuthal"
    )
    assert (result["std"][0] == 0).all()
    assert (result["std"][1] < 1e-6 * 60_000).all()


def test_unsplit_it_is_pyfais_python_engine(reduce):
    setup = spotty.simulated("dark", "flat")
    frames = spotty.frames(setup, [0.5, 50], invalid=False)
    result = reduce(setup, frames, model="azimuthal")
    for row, frame in enumerate(frames):
        theirs = setup.ask_pyfai("integrate1d", frame, "python", error_model="azimuthal")
        for name in ("std", "sigma", "sum_variance", "sum_normalization2"):
            np.testing.assert_allclose(result[name][row], getattr(theirs, name), 5e-6, err_msg=name)


@pytest.mark.parametrize("model", ["poisson", "hybrid"])
@pytest.mark.parametrize("split", ["no", "bbox", "full"])
def test_std_from_counts_is_pyfais(reduce, split, model):
    setup = spotty.simulated("flat", split=split)
    frames = spotty.frames(setup, [3], invalid=False)
    result = reduce(setup, frames, model=model, monitors=[2.5])
    theirs = setup.ask_pyfai("integrate1d", frames[0], error_model=model, normalization_factor=2.5)
    for name in ("std", "sigma", "sum_variance", "sum_normalization2"):
        np.testing.assert_allclose(result[name][0], getattr(theirs, name), 1e-6, err_msg=name)


def test_a_real_frame(data_dir, reduce):
    frame, setup = spotty.iron(data_dir)
    theirs = setup.ask_pyfai("integrate1d", frame, "python", error_model="azimuthal")
    result = reduce(setup, [frame], model="azimuthal")
    several = theirs.count > 1
    np.testing.assert_allclose(result["std"][0, several], theirs.std[several], 5e-6)
    check(reduce, spotty.iron(data_dir, "full")[1], [frame])
