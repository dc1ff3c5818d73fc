"""powderd.FiberIntegrator takes the calls of pyFAI's, and gives its numbers."""

import inspect

import numpy as np
import pytest
from pyFAI.integrator.fiber import FiberIntegrator
from pyFAI.units import get_unit_fiber
from test_integrator_api import FRAME, GRID, PLACEMENT, SHAPE

import powderd

SUMS = ("intensity", "sum_signal", "sum_normalization", "count")
ANGLES = {"incident_angle": 0.05, "tilt_angle": -0.2, "sample_orientation": 4}
BINS = {"npt_ip": 13, "npt_oop": 11}


@pytest.fixture
def ours(cpu_client):
    return powderd.FiberIntegrator(*PLACEMENT, **GRID, server=cpu_client)


def theirs():
    fi = FiberIntegrator(*PLACEMENT, **GRID)
    fi.auto_gc = False  # Or each change of an angle takes a collection.
    return fi


def assert_same(found, expected):
    assert len(found) == len(expected)
    for part, expected_part in zip(found, expected, strict=True):
        np.testing.assert_allclose(part, expected_part, 1e-6)
    axes = ("inplane", "outofplane") if found.intensity.ndim == 2 else ("integrated",)
    for name in (*SUMS, *axes):
        np.testing.assert_allclose(
            getattr(found, name), getattr(expected, name), 1e-6, 0, True, name
        )
    assert [*map(str, np.ravel(found.unit))] == [*map(str, np.ravel(expected.unit))]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_map_in_each_sample_orientation(ours, orientation):
    rng = np.random.default_rng(orientation)
    options = {"incident_angle": 3, "tilt_angle": -10, "angle_unit": "deg", **BINS}
    options |= {"sample_orientation": orientation, "polarization_factor": 0.9}
    options |= {"mask": rng.random(SHAPE) < 0.1, "normalization_factor": 7, "dummy": 30}
    options |= {"dark": rng.random(SHAPE), "flat": rng.uniform(1, 2, SHAPE), "unit_ip": "qip_A^-1"}
    found, expected = (
        fi.integrate2d_grazing_incidence(FRAME, **options) for fi in (ours, theirs())
    )
    assert_same(found, expected)
    assert (found.ip_unit, found.oop_unit) == ("qip_A^-1", "qoop_nm^-1")
    assert ours.incident_angle == found.oop_unit.incident_angle == pytest.approx(np.radians(3))
    assert ours.sample_orientation == orientation


@pytest.mark.parametrize(
    ("call", "options"),
    [
        ("integrate2d_fiber", {"unit_ip": "qxgi_nm^-1", "unit_oop": "qzgi_nm^-1"}),
        ("integrate2d_polar", {}),
        ("integrate2d_polar", {"polar_degrees": False, "radial_unit": "A^-1"}),
        ("integrate2d_polar", {"rotate": True}),
        ("integrate2d_exitangles", {}),
        ("integrate2d_exitangles", {"angle_degrees": False}),
        ("integrate1d_grazing_incidence", {}),
        ("integrate1d_fiber", {"vertical_integration": False}),
        ("integrate1d_polar", {}),
        ("integrate1d_polar", {"radial_integration": True}),
        ("integrate1d_exitangles", {}),
        ("integrate1d_exitangles", {"vertical_integration": False, "angle_degrees": False}),
    ],
    ids=str,
)
def test_each_call(ours, call, options):
    options |= {"data": FRAME, **ANGLES, **BINS}
    assert_same(getattr(ours, call)(**options), getattr(theirs(), call)(**options))


def test_the_arguments_are_pyfais_in_its_order():
    for name in [name for name in vars(FiberIntegrator) if name.startswith("integrate")]:
        found, expected = (
            [(p.name, p.default) for p in inspect.signature(getattr(t, name)).parameters.values()]
            for t in (powderd.FiberIntegrator, FiberIntegrator)
        )
        assert found[: len(expected) - 1] == expected[:-1]  # The last is **kwargs.


def test_the_first_unit_holds_the_angles(ours):
    options = {"unit_ip": get_unit_fiber("qip_nm^-1", **ANGLES), **BINS}
    assert_same(*(fi.integrate2d_fiber(FRAME, **options) for fi in (ours, theirs())))


def test_a_cut_honours_its_angle_unit(ours):
    """pyFAI's takes the degrees for radians."""
    found = ours.integrate1d_fiber(FRAME, npt_oop=9, incident_angle=3, angle_unit="deg")
    assert_same(found, theirs().integrate1d_fiber(FRAME, npt_oop=9, incident_angle=np.radians(3)))


@pytest.mark.parametrize("polar", [False, True])
def test_a_cut_within_ranges_is_a_histogram_with_errors(ours, polar):
    names = ("qtot_nm^-1", "chigi_rad") if polar else ("qip_nm^-1", "qoop_nm^-1")
    ip, oop = (theirs().center_array(SHAPE, get_unit_fiber(name, **ANGLES)) for name in names)
    ranges = {"ip_range": (2, 7), "oop_range": (-2, 3)}
    options = {"unit_ip": names[0], "unit_oop": names[1], "error_model": "poisson"}
    found = ours.integrate1d_fiber(
        FRAME, npt_oop=10, correctSolidAngle=False, **ranges, **options, **ANGLES
    )
    inside = (ip >= 2) & (ip <= 7)
    count, edges = np.histogram(oop[inside], 10, (-2, 3))
    signal, _ = np.histogram(oop[inside], 10, (-2, 3), weights=FRAME[inside].astype(float))
    np.testing.assert_allclose(found.integrated, edges[:-1] + 0.25, 0, 1e-6)
    np.testing.assert_allclose(found[1:], [signal / count, np.sqrt(signal) / count], 1e-6)


def test_no_pixel_is_split_across_the_wedge(ours):
    options = {"incident_angle": 0.0, "npt_ip": 200, "npt_oop": 4, "ip_range": (-1, 1)}
    options |= {"oop_range": (7, 8), "method": "bbox", "use_missing_wedge": True}
    found = ours.integrate2d_fiber(FRAME, **options)
    half_width = 7**2 * 0.1 / (4 * np.pi)  # A pixel's box may reach over its rim.
    wedge = np.abs(found.inplane) < half_width / 2
    assert not found.count[:, wedge].any() and found.count[:, [0, -1]].all()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"npt_oop": None}, "give npt_oop"),
        ({"unit_ip": "q_nm^-1"}, "no unit of grazing incidence"),
        ({"angle_unit": "grad"}, "angle_unit"),
        ({"sample_orientation": 9}, "sample_orientation"),
    ],
)
def test_mistakes_are_named(ours, options, words):
    with pytest.raises(powderd.InvalidInputError, match=words):
        ours.integrate1d_fiber(FRAME, **BINS | options)
