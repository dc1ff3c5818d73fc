"""Medians and means between quantiles, against NumPy and pyFAI."""

import numpy as np
import pytest
import spotty

from support.reductions import assert_pattern, assert_patterns, quantile_mean

RATES = (0.005, 0.5, 50)
RTOL = 1e-6


def asked(low, high):
    return {"quantiles": {"low": low, "high": high}}


def check(reduce, setup, frames, low, high, model="poisson", monitors=None, mask=None):
    result = reduce(
        setup.as_matrix(), frames, asked(low, high), model=model, monitors=monitors, mask=mask
    )
    patterns = [
        quantile_mean(
            setup.entries(frame, False if mask is None else mask), low, high, model, monitor
        )
        for frame, monitor in zip(frames, monitors or [1.0] * len(frames), strict=True)
    ]
    assert_patterns(result, patterns, RTOL)
    return patterns


@pytest.mark.parametrize("limits", [(0.5, 0.5), (0.2, 0.9)], ids=str)
@pytest.mark.parametrize("maps", [(), ("dark", "flat")], ids=["plain", "corrected"])
@pytest.mark.parametrize("split", ["no", "bbox", "full"])
def test_every_split(reduce, split, maps, limits):
    setup = spotty.simulated(*maps, split=split)
    check(reduce, setup, spotty.frames(setup, RATES), *limits)


@pytest.mark.parametrize(
    "limits", [(0, 0), (1, 1), (0, 1), (0, 0.3), (0.99, 1), (0.997, 0.997), (0.5, 0.5004)], ids=str
)
def test_the_ends_and_narrow_ranges(reduce, limits):
    setup = spotty.simulated("flat")
    check(reduce, setup, spotty.frames(setup, RATES), *limits)


@pytest.mark.parametrize("limits", [(0.5, 0.5), (0.25, 0.875)], ids=str)
@pytest.mark.parametrize("split", ["no", "bbox"])
def test_ties_count_in_proportion(reduce, split, limits):
    setup = spotty.simulated(split=split, solid_angle=False)
    patterns = check(reduce, setup, spotty.frames(setup, [0.05, 0.8, 3, 50]), *limits)
    assert np.mean([pattern.tied for pattern in patterns]) > 0.8


@pytest.mark.parametrize("model", [None, "poisson_counts", "hybrid"])
def test_monitors_and_a_streams_mask(reduce, model):
    setup = spotty.simulated("flat", split="bbox")
    frames, mask = spotty.frames(setup, RATES), spotty.stream_mask(setup)
    check(reduce, setup, frames, 0.4, 0.999, model, [0.37, 1.0, 2.5e5], mask)


@pytest.mark.parametrize("limits", [(0.5, 0.5), (0.25, 0.75), (0.1, 0.1), (0, 0.6)], ids=str)
@pytest.mark.parametrize("split", ["no", "bbox"])
def test_the_errors_from_counts_are_the_true_scatter(reduce, split, limits):
    setup = spotty.simulated("flat", split=split)
    shape = (40, *setup.shape)
    frames = np.random.default_rng(4).poisson(2000 * setup.normalization, shape).astype(np.uint16)
    result = reduce(setup, frames, asked(*limits), model="poisson_counts")
    ratios = result["intensity"].var(0, ddof=1) / np.mean(result["sigma"] ** 2, 0)
    assert np.sqrt(ratios[5:70].mean()) == pytest.approx(1, abs=0.06)
    np.testing.assert_allclose(np.median(result["std"]), np.sqrt(2000), rtol=0.1)


@pytest.mark.parametrize("limits", [(0.5, 0.5), (0.002, 0.7)], ids=str)
@pytest.mark.parametrize(
    ("dtype", "rate"),
    [
        ("uint8", 100),
        ("int8", 40),
        ("uint16", 60_000),
        ("int16", 25_000),
        ("uint32", 1e6),
        ("int32", 200_000),
        ("float32", 60_000),
    ],
)
def test_every_pixel_type(reduce, dtype, rate, limits):
    setup = spotty.simulated("flat")
    check(reduce, setup, spotty.frames(setup, [0.02, 2, rate], dtype), *limits)


@pytest.mark.parametrize("limits", [(0.5, 0.5), (0.3, 0.6)], ids=str)
@pytest.mark.parametrize("bins", [1, 1500])
def test_huge_bins_and_tiny_ones(reduce, bins, limits):
    setup = spotty.simulated("flat", bins=bins)
    check(reduce, setup, spotty.frames(setup, [0.5, 50]), *limits)


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_with_equal_weights_it_is_numpys_median(reduce, dtype):
    setup = spotty.simulated(bins=1500, solid_angle=False)
    frames = spotty.frames(setup, [0.8, 5, 5000], dtype)
    result = reduce(setup, frames, {"quantiles": {}})
    for row, frame in enumerate(frames):
        entries = setup.entries(frame)
        bins = np.unique(entries.bin)
        medians = [np.median(entries.x[entries.bin == index]) for index in bins]
        np.testing.assert_allclose(result["intensity"][row, bins], medians, rtol=1e-12)


def assert_is_pyfais(result, row, setup, frame, low, high):
    """Where ties lie at a limit, pyFAI's choice among them moves a mean by a few pixels' worth."""
    entries = setup.entries(frame)
    expected = quantile_mean(entries, low, high, "poisson")
    percentile = 100 * low if low == high else (100 * low, 100 * high)
    theirs = setup.ask_pyfai("medfilt1d_ng", frame, percentile=percentile, error_model="poisson")
    outputs = ("intensity", "sigma", "sum_signal", "sum_normalization", "count")
    expected.outputs |= {name: getattr(theirs, name) for name in outputs}
    found, kept = {name: result[name][row] for name in outputs}, theirs.count > 0
    if low == high:
        assert_pattern({"intensity": found["intensity"]}, expected, RTOL, kept)
        return
    # pyFAI adds up the weights in float32, which moves a limit past a pixel now and then.
    same = kept & ~expected.tied & (found["count"] == theirs.count)
    assert same.sum() >= 0.98 * (kept & ~expected.tied).sum()
    assert_pattern(found, expected, RTOL, same)
    for index in np.flatnonzero(kept & ~same):
        x, weights = (each[entries.bin == index] for each in (entries.x, entries.c * entries.n))
        spread = np.ptp(np.quantile(x, [low, high], weights=weights.clip(0), method="inverted_cdf"))
        bound = 2 * weights.max() * spread / theirs.sum_normalization[index]
        assert found["intensity"][index] == pytest.approx(theirs.intensity[index], RTOL, bound)


@pytest.mark.parametrize("limits", [(0.5, 0.5), (0.2, 0.9)], ids=str)
@pytest.mark.parametrize("split", ["no", "bbox", "full"])
def test_it_is_pyfais(reduce, split, limits):
    setup = spotty.simulated("flat", split=split)
    frames = spotty.frames(setup, [0.5, 50], invalid=False)
    result = reduce(setup, frames, asked(*limits), model="poisson")
    for row, frame in enumerate(frames):
        assert_is_pyfais(result, row, setup, frame, *limits)


@pytest.mark.parametrize("limits", [(0.5, 0.5), (0.2, 0.9)], ids=str)
def test_a_real_frame(data_dir, reduce, limits):
    frame, setup = spotty.iron(data_dir, "full")
    result = reduce(setup, [frame], asked(*limits), model="poisson")
    assert_is_pyfais(result, 0, setup, frame, *limits)
    check(reduce, setup, [frame], *limits)
