"""Geometries from pyFAI's objects give pyFAI's numbers, without its faults."""

import json

import numpy as np
import pytest

import powderd
from powderd._client import Client

pytest.importorskip("pyFAI")
from pyFAI import detectors, units
from pyFAI.integrator.azimuthal import AzimuthalIntegrator
from pyFAI.parallax import Parallax, ThinSensor
from scipy.sparse import csc_matrix

from support.pyfai_memory import new_memory_holding
from support.pyfai_ranges import inside_ranges

SHAPE = (48, 70)
CUSTOM_UNIT = units.Unit("area_mm2", 1e6, formula="x * x + y * y")


def integrator(detector=None):
    detector = detector or detectors.Detector(1e-3, 1e-3, max_shape=SHAPE)
    ai = AzimuthalIntegrator(0.07, 0.0203, 0.0317, 0.1, -0.05, 0.3, detector=detector)
    ai.wavelength, ai.auto_gc = 1e-10, False
    return ai


def bent():
    """With corners of its own."""
    ai = integrator()
    corners = ai.detector.get_pixel_corners().copy()
    corners[..., 1] += 2 * corners[..., 2] ** 2
    ai.detector.set_pixel_corners(corners)
    ai.reset()
    return ai


class Shifted(detectors.Detector):
    """A class of the user's, which only pyFAI can build."""

    def calc_cartesian_positions(self, *arguments, **keywords):
        y, x, z = super().calc_cartesian_positions(*arguments, **keywords)
        return y + 2 * x**2, x, z


def custom():
    return integrator(Shifted(1e-3, 1e-3, max_shape=SHAPE))


def frame_for(ai):
    return np.random.default_rng(0).poisson(30, ai.detector.shape).astype(np.int32)


@pytest.fixture
def routes(monkeypatch):
    """Which kinds of upload were tried."""
    tried, register = [], Client._register

    def spy(client, upload):
        tried.append("matrix" if hasattr(upload, "matrix") else "poni")
        return register(client, upload)

    monkeypatch.setattr(Client, "_register", spy)
    return tried


def assert_agrees(result, reference, rtol=1e-6):
    np.testing.assert_allclose(result.radial, reference.radial, rtol=1e-9)
    if result.azimuthal is not None:
        np.testing.assert_allclose(result.azimuthal, reference.azimuthal, rtol=0, atol=1e-9)
    for name in ("sum_signal", "sum_normalization", "count"):
        np.testing.assert_allclose(result.outputs[name][0], getattr(reference, name), rtol, 0, name)


@pytest.mark.parametrize("algorithm", ["csc", "csr"])
@pytest.mark.parametrize("split", ["no", "bbox", "full"])
@pytest.mark.parametrize("bins", [(30,), (30, 8)], ids=["pattern", "cake"])
def test_an_engine_gives_its_own_sums(cpu_client, algorithm, split, bins):
    ai = integrator()
    frame, integrate = frame_for(ai), ai.integrate1d if len(bins) == 1 else ai.integrate2d
    method = (split, algorithm, "cython")
    with new_memory_holding(0):
        reference = integrate(frame, *bins, method=method, unit="2th_deg", correctSolidAngle=False)
    geometry = cpu_client.register_matrix(ai.engines[reference.method].engine, shape=SHAPE)
    assert geometry.unit == "2th_deg"
    assert_agrees(geometry.integrate(frame), reference, rtol=1e-9)


def full_cake(ai, algorithm="csc", **options):
    """pyFAI's result, and the engine that made it."""
    method = ("full", algorithm, "cython")
    result = ai.integrate2d(frame_for(ai), 90, 8, method=method, correctSolidAngle=False, **options)
    return result, ai.engines[result.method].engine


@pytest.mark.parametrize("leftover", [np.nan, 0.7])
@pytest.mark.parametrize("algorithm", ["csc", "csr"])
@pytest.mark.parametrize("cut", ["setChiDiscAtPi", "setChiDiscAtZero"])
@pytest.mark.parametrize("first", [(0, 0), (19, 2), (20, 50), (21, 60)], ids=str)
def test_a_full_cakes_engine_owes_nothing_to_old_memory(
    cpu_client, first, cut, algorithm, leftover
):
    mask = (np.arange(np.prod(SHAPE)) < np.ravel_multi_index(first, SHAPE)).reshape(SHAPE)

    def cake(value):
        ai = integrator()
        ai.rot1 = ai.rot2 = ai.rot3 = 0  # So the cuts lie along row 20.
        getattr(ai, cut)()
        with new_memory_holding(value):
            return full_cake(ai, algorithm, mask=mask)

    (reference, _), (spoiled, engine) = cake(0), cake(leftover)
    assert not np.array_equal(spoiled.count, reference.count)
    with new_memory_holding(leftover):
        geometry = cpu_client.register_matrix(engine, shape=SHAPE)
    assert_agrees(geometry.integrate(frame_for(integrator())), reference, rtol=1e-9)


def test_a_pixel_that_only_touches_an_engines_range_has_no_weight(cpu_client):
    ai = integrator()
    ai.rot1, ai.rot2, ai.rot3, ai.poni1, ai.poni2 = 0, 0, 0, 0.02, 0.03
    with new_memory_holding(0):
        spoiled, engine = full_cake(ai, azimuth_range=(-45, 45))
    assert np.isnan(spoiled.count).any()
    result = cpu_client.register_matrix(engine, shape=SHAPE).integrate(frame_for(ai))
    np.nan_to_num(np.asarray(engine.data), copy=False)
    assert_agrees(result, full_cake(ai, azimuth_range=(-45, 45))[0], rtol=1e-9)


def test_entries_in_one_place_are_one_weight(cpu_client):
    matrix = csc_matrix(([0.5, 1, 0.5], [1, 0, 1], [0, 3, 3]), shape=(2, 2))
    geometry = cpu_client.register_matrix(matrix, shape=(1, 2))
    result = geometry.integrate(np.array([[4, 9]], np.uint16), error_model="poisson")
    assert result.sum_variance.tolist() == [[4, 4]]
    assert matrix.nnz == 3


def test_engines_that_cannot_be_used_are_refused(cpu_client):
    ai = integrator()
    reference = ai.integrate1d(frame_for(ai), 9, method=("bbox", "lut", "cython"))
    with pytest.raises(TypeError, match="csc"):
        cpu_client.register_matrix(ai.engines[reference.method].engine, shape=SHAPE)
    reference = ai.integrate1d(frame_for(ai), 9, method=("bbox", "csc", "cython"))
    with pytest.raises(powderd.InvalidInputError, match="q_nm"):
        cpu_client.register_matrix(ai.engines[reference.method], shape=SHAPE, unit="q_A^-1")


def with_detector(**attributes):
    ai = integrator(detectors.Pilatus200k())
    for name, value in attributes.items():
        setattr(ai.detector, name, value)
    return ai


def with_parallax():
    sensor = detectors.sensors.SensorConfig.from_dict({"material": "Si", "thickness": 1e-3})
    ai = integrator(detectors.Pilatus100k(sensor=sensor))
    ai.enable_parallax()
    return ai


def with_own_parallax():
    ai = with_parallax()
    ai.parallax = Parallax(ThinSensor(1e-3, mu=900))
    return ai


def noise(low, high):
    return np.random.default_rng(1).uniform(low, high, (407, 487)).astype(np.float32)


INTEGRATORS = {
    "generic": (integrator, "poni"),
    "named": (with_detector, "poni"),
    "mirrored": (lambda: integrator(detectors.Pilatus100k(orientation=2)), "poni"),
    "own mask": (lambda: with_detector(mask=with_detector().mask | (noise(0, 1) < 0.2)), "poni"),
    "own maps": (lambda: with_detector(darkcurrent=noise(0, 2), flatfield=noise(1, 2)), "poni"),
    "own dummy": (lambda: with_detector(dummy=30), "matrix"),
    "own corners": (bent, "poni"),
    "own class": (custom, "matrix"),
    "parallax": (with_parallax, "poni"),
    "own parallax": (with_own_parallax, "matrix"),
    "not uniform": (lambda: integrator(detectors.ImXPadS10()), "poni"),
}


@pytest.mark.parametrize("kind", INTEGRATORS)
def test_an_integrator_is_built_by_the_daemon_only_if_nothing_is_lost(cpu_client, routes, kind):
    make, route = INTEGRATORS[kind]
    ai = make()
    frame = frame_for(ai)
    frame[3, :9] = -2
    geometry = cpu_client.register(ai, bins=40, polarization=0.9)
    assert routes[-1] == route
    assert not ai.engines
    # pyFAI lets a dummy replace the detector's markers.
    seen = np.where(frame == -2, ai.detector.dummy, frame) if kind == "own dummy" else frame
    reference = ai.integrate1d(seen, 40, method=("bbox", "csc", "cython"), polarization_factor=0.9)
    assert_agrees(geometry.integrate(frame), reference)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4"])
@pytest.mark.parametrize("dummy", [-1, 2**32 - 1])
def test_a_detectors_own_dummy_wraps_into_the_pixel_type(cpu_client, dummy, dtype):
    ai = integrator()
    ai.detector.dummy = dummy
    frame = frame_for(ai)
    frame[3, :9] = -1
    frame = frame.astype(dtype)
    result = cpu_client.register(ai, bins=9).integrate(frame)
    assert result.invalid_pixels[0] == 9
    assert_agrees(result, ai.integrate1d(frame, 9, method=("bbox", "csc", "cython")))


def test_an_integrators_settings_as_one_line_of_json_are_a_poni(cpu_client):
    ai = integrator()
    assert cpu_client.register(json.dumps(ai.get_config())).name == cpu_client.register(ai).name


def test_a_detector_whose_mask_was_removed_has_none(cpu_client):
    assert cpu_client.register(with_detector(mask=None), bins=5).masked_pixels == 0


@pytest.mark.parametrize("split", ["no", "bbox", "full"])
@pytest.mark.parametrize("unit", ["q_A^-1", "d*2_nm^-2", "log(q.nm)_None"])
def test_every_option_reaches_pyfai(cpu_client, split, unit):
    rng, ai = np.random.default_rng(2), custom()
    dark, flat, absorption = rng.uniform(0.5, 1.5, (3, *SHAPE)).astype(np.float32)
    shared = {"unit": unit, "dark": dark, "flat": flat, "absorption": absorption}
    mask = rng.random(SHAPE) < 0.1
    geometry = cpu_client.register(ai, bins=20, split=split, mask=256 * mask, **shared)
    method = (split, "csc", "cython")
    reference = custom().integrate1d(frame_for(ai), 20, method=method, mask=mask, **shared)
    assert_agrees(geometry.integrate(frame_for(ai)), reference)


@pytest.mark.parametrize("split", ["no", "bbox", "full"])
def test_a_range_in_a_unit_of_pyfais_counts_only_what_is_inside(cpu_client, split):
    ai, frame = custom(), frame_for(custom())
    shared = {"bins": 6, "unit": "qx_nm^-1", "radial_range": (-5, 8)}
    result = cpu_client.register(ai, split=split, **shared).integrate(frame)

    def integrate(bins, azimuth_bins, **options):
        return custom().integrate1d(frame, bins, method=(split, "csc", "cython"), **options)

    assert_agrees(result, inside_ranges(integrate, **shared))


def by_both_routes(client, routes, **options):
    """The same geometry, built by the daemon and by pyFAI."""
    ai = integrator()
    ours = client.register(ai, **options)
    ai.detector.dummy = -9  # Which no pixel has.
    theirs = client.register(ai, **options)
    assert routes[-2:] == ["poni", "matrix"]
    assert ai.rot3 == 0.3
    return client.integrate([ours, theirs], frame_for(ai))


@pytest.mark.parametrize("split", ["no", "bbox", "full"])
@pytest.mark.parametrize("ends", [None, (-30, 100), (150, -120)], ids=str)
def test_a_cake_is_the_same_by_either_route(cpu_client, routes, split, ends):
    options = {"bins": 10, "azimuth_bins": 6, "radial_range": (5, 40), "azimuth_range": ends}
    ours, theirs = by_both_routes(cpu_client, routes, split=split, **options)
    np.testing.assert_allclose(theirs.azimuthal, ours.azimuthal, rtol=0, atol=1e-4)
    # Turning the detector rounds the corners differently. The unit here is a whole pixel.
    np.testing.assert_allclose(theirs.count, ours.count, rtol=0, atol=1e-4)


@pytest.mark.parametrize("split", ["no", "bbox", "full"])
@pytest.mark.parametrize("orientation", [1, 2, 4])
def test_a_detector_with_no_shape_is_mirrored_on_the_matrix_route(cpu_client, orientation, split):
    shaped = integrator(detectors.Detector(1e-3, 1e-3, max_shape=SHAPE, orientation=orientation))
    ai = integrator(detectors.Detector(1e-3, 1e-3, orientation=orientation))
    ai.detector.dummy = -9
    geometry = cpu_client.register(ai, shape=SHAPE, bins=20, split=split, polarization=0.9)
    assert ai.detector.shape is None
    frame, method = frame_for(shaped), (split, "csc", "cython")
    reference = shaped.integrate1d(frame, 20, method=method, polarization_factor=0.9)
    assert_agrees(geometry.integrate(frame), reference)


@pytest.mark.parametrize("make", [integrator, custom])
def test_a_fiber_unit_keeps_its_angles(cpu_client, make):
    ai, unit = make(), units.get_unit_fiber("qip_nm^-1", incident_angle=0.2, tilt_angle=0.1)
    result = cpu_client.register(ai, bins=20, unit=unit, split="no").integrate(frame_for(ai))
    reference = ai.integrate1d(frame_for(ai), 20, unit=unit, method=("no", "csc", "cython"))
    assert_agrees(result, reference)


def test_pyfai_bins_in_a_unit_of_the_users(cpu_client):
    ai, method = integrator(), ("bbox", "csc", "cython")
    found = powderd.Integrator(ai.get_config(), server=cpu_client).integrate1d(
        frame_for(ai), 20, unit=CUSTOM_UNIT, polarization_factor=[0.9, 0.3]
    )
    expected = ai.integrate1d(
        frame_for(ai), 20, unit=CUSTOM_UNIT, polarization_factor=[0.9, 0.3], method=method
    )
    np.testing.assert_allclose(found, expected, 1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"spacing": "log"},
        {"edges": [1, 2, 4]},
        {"sectors": 4},
        {"unit": "chi_deg"},
        {"unit": "qip_A^-1", "azimuth_bins": 4},
        {"efficiency": True},
    ],
    ids=str,
)
def test_the_matrix_route_refuses_what_only_the_daemon_builds(cpu_client, options):
    with pytest.raises(powderd.UnsupportedError, match="only pyFAI can build"):
        cpu_client.register(custom(), **options)


def test_zeros_on_a_lambda_are_counts(cpu_client, routes):
    ai = integrator(detectors.Lambda250k())
    for unit in ("q_nm^-1", CUSTOM_UNIT):
        assert cpu_client.register(ai, bins=5, split="no", unit=unit).dummy is None
    assert routes == ["poni", "matrix"]


def test_the_matrix_route_masks_and_refuses_as_the_daemon_does(cpu_client):
    ai, mask = with_detector(dummy=3), np.zeros((407, 487))
    mask[0, :4] = 1
    for only, masked in [(False, 4 + 17 * 487), (True, 4)]:
        geometry = cpu_client.register(ai, bins=5, split="no", mask=mask, mask_only=only)
        assert geometry.masked_pixels == masked
    for options, words in [
        ({"mask": np.ones(SHAPE)}, "covers all"),
        ({"flat": np.ones(SHAPE[::-1])}, "70 x 48.*48 x 70"),
        ({"radial_range": (1, 1)}, "empty"),
        ({"polarization": 2}, "-1 to 1"),
        ({"polarization": False}, "a number or None"),
        ({"unit": "furlong"}, "furlong"),
    ]:
        with pytest.raises(powderd.InvalidInputError, match=words):
            cpu_client.register(custom(), **options)
    ai = custom()
    ai.dist = -1
    with pytest.raises(powderd.InvalidInputError, match="distance"):
        cpu_client.register(ai)


def test_settings_of_the_integrator_are_not_passed_over_in_silence(cpu_client):
    ai = integrator()
    ai.empty = -1
    with pytest.warns(powderd.GeometryWarning, match="empty=-1"):
        cpu_client.register(ai)
    ai.setChiDiscAtZero()
    with pytest.raises(powderd.UnsupportedError, match="setChiDiscAtPi"):
        cpu_client.register(ai, azimuth_bins=4)


def test_register_does_not_drop_a_workers_settings(cpu_client):
    geometry = {"dist": 0.1, "detector": "Pilatus100k", "wavelength": 1e-10}
    for worker in {"version": 5, "poni": geometry}, geometry:
        with pytest.raises(powderd.InvalidInputError, match="worker JSON"):
            cpu_client.register(json.dumps({**worker, "nbpt_rad": 50}))
