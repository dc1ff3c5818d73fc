"""Azimuthal errors, clipping and medians from powderd.Integrator, against pyFAI."""

import inspect
import pickle
import sys

import fabio
import numpy as np
import pyFAI
import pytest
from pyFAI.containers import ErrorModel
from pyFAI.integrator.azimuthal import AzimuthalIntegrator
from spotty_frames import BINS, GRID, MASK, PLACEMENT, SHAPE, clip, matrix, pyfai, spotty

import powderd

FRAME, _ = spotty(0)
# No two of its pixels tie, as pyFAI puts those in any order.
UNTIED = (FRAME + np.random.default_rng(1).random(SHAPE)).astype(np.float32)
FLAT = np.random.default_rng(2).uniform(0.9, 1.1, SHAPE).astype(np.float32)
SUMS = ("intensity", "sum_signal", "sum_normalization", "sum_normalization2", "count")
ERRORS = ("sigma", "sem", "std", "sum_variance")
EXACT = ("no", "csr", "python")  # pyFAI's other engines approximate the azimuthal variance.


@pytest.fixture
def ours(daemon):
    return powderd.Integrator(*PLACEMENT, **GRID, server=daemon.address)


def assert_same(found, expected, names, rtol=1e-6):
    np.testing.assert_allclose(found.radial, expected.radial, rtol=1e-12)
    for name in names:
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), rtol, 0, 0, name)


@pytest.mark.parametrize("name", ["sigma_clip", "sigma_clip_ng", "medfilt1d_ng", "separate"])
def test_the_arguments_are_pyfais(name):
    found, expected = (
        [
            (each.name, each.kind, str(each.default or None))
            for each in inspect.signature(getattr(owner, name)).parameters.values()
            if each.kind != each.VAR_KEYWORD
        ]
        for owner in (powderd.Integrator, AzimuthalIntegrator)
    )
    assert found == expected


@pytest.mark.parametrize("model", ["poisson", ErrorModel.HYBRID])
def test_counting_errors_come_with_the_spread(ours, model):
    options = {"error_model": model, "mask": MASK, "flat": FLAT, "normalization_factor": 4}
    for call, bins in [("integrate1d", [BINS]), ("integrate2d", [6, 4])]:
        found = getattr(ours, call)(FRAME, *bins, **options)
        expected = getattr(pyfai(), call)(FRAME, *bins, **options | {"error_model": "poisson"})
        assert_same(found, expected, SUMS + ERRORS)


def test_azimuthal_errors_are_the_scatter_along_the_ring(ours):
    options = {"error_model": "azimuthal", "mask": MASK}
    found, expected = (
        ai.integrate1d(FRAME, BINS, method=EXACT, **options) for ai in (ours, pyfai())
    )
    assert_same(found, expected, SUMS + ERRORS, 5e-6)

    weights = matrix("bbox").tocoo()
    c, s, n = (
        weights.data,
        FRAME.flat[weights.col],
        pyfai().solidAngleArray(SHAPE).flat[weights.col],
    )
    mean = np.bincount(weights.row, c * s) / np.bincount(weights.row, c * n)
    variance = np.bincount(weights.row, (c * (s - mean[weights.row] * n)) ** 2)
    std = np.sqrt(variance / np.bincount(weights.row, (c * n) ** 2))
    np.testing.assert_allclose(ours.integrate1d(FRAME, BINS, **options).std, std, 1e-6)

    sector = ours.integrate2d(FRAME, BINS, 1, method=EXACT, **options)
    np.testing.assert_allclose(sector.std[0], expected.std, 5e-6)


@pytest.mark.parametrize(("thres", "max_iter"), [(5, 5), (0, 5), (4, 1), (3, 0)])
@pytest.mark.parametrize("model", ["poisson", "azimuthal"])
def test_clipping_keeps_the_pixels_that_pyfai_keeps(ours, model, thres, max_iter):
    # No pixel is so close to a limit that rounding decides.
    assert min(closest for *_, closest in clip(FRAME, [model], thres, max_iter)) > 1e-5
    options = {"error_model": model, "thres": thres, "max_iter": max_iter, "mask": MASK}
    options["method"] = EXACT if model == "azimuthal" else ("no", "csr", "cython")
    found, expected = (ai.sigma_clip(FRAME, BINS, **options) for ai in (ours, pyfai()))
    np.testing.assert_array_equal(found.count, expected.count)
    np.testing.assert_array_equal(found.clipped, matrix("no").sum(1) - expected.count)
    assert found.clipped.any() == (max_iter > 0)
    assert_same(found, expected, SUMS + ERRORS, 5e-6)
    assert len(found) == 3 and found.percentile == thres


@pytest.mark.parametrize(
    ("model", "spreads", "least_variance"),
    [(None, ["poisson", "azimuthal"], 0), ("hybrid", ["azimuthal"], 1)],
)
@pytest.mark.parametrize("level", [0.5, 30])
def test_clipping_where_pyfai_is_no_oracle(ours, model, spreads, least_variance, level):
    frame, _ = spotty(3, level=level)
    bins = list(clip(frame, spreads))
    assert min(closest for *_, closest in bins) > 1e-5
    _, intensity, sigma = found = ours.sigma_clip_ng(frame, BINS, error_model=model, mask=MASK)
    assert found.count.tolist() == [len(s) for s, _, _ in bins]
    np.testing.assert_allclose(intensity, [s.sum() / n.sum() for s, n, _ in bins], 5e-6)
    errors = [np.sqrt(np.maximum(s, least_variance).sum()) / n.sum() for s, n, _ in bins]
    np.testing.assert_allclose(sigma, errors, 5e-6)


def test_by_default_a_dim_frame_keeps_its_photons_and_loses_its_hot_pixel(ours):
    frame = np.random.default_rng(4).poisson(0.01, SHAPE).astype(np.uint16)
    frame[50, 50] = 0
    photons = frame.sum()
    frame[50, 50] = 60000
    assert ours.sigma_clip(frame, 8).sum_signal.sum() == photons


@pytest.mark.parametrize("percentile", [50, 10, (75, 25)])
@pytest.mark.parametrize("split", ["no", "full"])
def test_medians_are_pyfais(ours, split, percentile):
    options = {"percentile": percentile, "method": (split, "csr", "cython"), "mask": MASK}
    options |= {"flat": FLAT, "polarization_factor": 0.9, "normalization_factor": 2}
    for model, names in [(None, SUMS), ("poisson", SUMS + ERRORS)]:
        found, expected = (
            ai.medfilt1d_ng(UNTIED, BINS, error_model=model, **options) for ai in (ours, pyfai())
        )
        assert_same(found, expected, names)
        assert len(found) == len(expected)


def test_a_stack_gives_a_row_for_each_frame(ours):
    stack = np.array([FRAME, spotty(5)[0]])
    for call in (ours.sigma_clip, ours.medfilt1d_ng):
        np.testing.assert_array_equal(call(stack, BINS)[1], [call(one, BINS)[1] for one in stack])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"mask": MASK, "polarization_factor": 0.9, "unit": "q_A^-1"},
        {"mask": MASK, "restore_mask": False, "percentile": (20, 60)},
        {"unit": "log(1+q.nm)_None", "polarization_factor": -0.5},
    ],
)
def test_separate_gives_pyfais_two_images(ours, options):
    found, expected = (ai.separate(UNTIED, BINS, **options) for ai in (ours, pyfai()))
    bragg, amorphous = found = pickle.loads(pickle.dumps(found))
    assert found.bragg is bragg and found.amorphous is amorphous
    np.testing.assert_allclose(amorphous, expected.amorphous, 1e-6)
    np.testing.assert_allclose(bragg, expected.bragg, 0, 1e-6 * np.median(amorphous) * 2)
    assert_same(found, expected, ["intensity", "sum_signal", "count"])


def test_separate_needs_no_pyfai_and_minds_the_detectors_images(ours, monkeypatch):
    rings = 100 * pyfai().solidAngleArray(SHAPE)
    monkeypatch.setitem(sys.modules, "pyFAI.integrator.azimuthal", None)
    ours.flatfield, ours.darkcurrent, ours.mask, ours.empty = FLAT, 7 * FLAT[::-1], MASK, np.nan
    frame = rings * ours.flatfield + ours.darkcurrent
    frame[40, 40] += 500
    bragg, _ = ours.separate(frame, 2000, method="no")  # Many of those bins are empty.
    np.testing.assert_array_equal(bragg[MASK != 0], frame[MASK != 0])
    bragg[40, 40] -= 500
    np.testing.assert_allclose(bragg[MASK == 0], 0, 0, 1e-4)


@pytest.mark.parametrize(
    ("call", "options", "message"),
    [
        (
            "sigma_clip",
            {"method": "csr"},
            "cannot split pixels, but the method 'csr' splits by bbox",
        ),
        ("sigma_clip", {"variance": FRAME}, "no variance array"),
        ("sigma_clip", {"thres": -1}, "sigma_clip"),
        ("medfilt1d_ng", {"percentile": 101}, "from 0 to 100"),
        ("medfilt1d_ng", {"percentile": np.nan}, "from 0 to 100"),
        ("medfilt1d_ng", {"percentile": (1, 2, 3)}, "or a pair"),
        ("medfilt1d_ng", {"error_model": "azimuthal"}, "azimuthal"),
        ("separate", {"data": [FRAME] * 2}, "one frame"),
    ],
)
def test_what_cannot_be_honoured_is_refused(cpu_daemon, call, options, message):
    ours = powderd.Integrator(*PLACEMENT, **GRID, server=cpu_daemon.address)
    with pytest.raises(powderd.Error, match=message):
        getattr(ours, call)(**{"data": FRAME, "npt": BINS} | options)


def test_real_spots_leave_the_median_as_in_pyfai(daemon, data_dir):
    folder = data_dir / "powder" / "fe_spotty_dioptas"
    frame, poni = fabio.open(folder / "image.tif.gz").data, str(folder / "geometry.poni")
    options = {"mask": frame < 0, "method": ("no", "csr", "cython")}
    ours = powderd.Integrator(poni, server=daemon.address)
    found, expected = (ai.medfilt1d_ng(frame, 500, **options) for ai in (ours, pyFAI.load(poni)))
    assert_same(found, expected, ["intensity"])
    plain = ours.integrate1d(frame, 500, **options).intensity
    assert (plain > 3 * ours.sigma_clip(frame, 500, **options).intensity).any()
