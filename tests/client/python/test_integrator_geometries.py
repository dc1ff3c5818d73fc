"""powderd.Integrator in every unit of pyFAI's, and with every kind of detector."""

import json
import pickle

import numpy as np
import pyFAI
import pytest
from pyFAI import units
from pyFAI.containers import PolarizationDescription
from pyFAI.integrator.azimuthal import AzimuthalIntegrator
from test_integrator_api import FRAME, GRID, PLACEMENT, SHAPE, assert_same
from test_integrator_scripts import run_without_pyfai

import powderd
from powderd._cli.main import main
from powderd._poni import read_poni
from support.pyfai_ranges import inside_ranges
from support.splines import spline_text

UNSPLIT = ("no", "csc", "cython")
BOXED = ("bbox", "csc", "cython")
CAKE = ("intensity", "sum_signal", "sum_normalization", "count", "azimuthal")


@pytest.fixture(autouse=True)
def _only_the_daemon_builds(monkeypatch):
    monkeypatch.delattr("powderd._pyfai.build_matrix")


@pytest.fixture
def ours(cpu_daemon):
    return powderd.Integrator(*PLACEMENT, **GRID, server=cpu_daemon.address)


def theirs(second="chi_rad"):
    """Later, pyFAI would take the centres in the `second` unit from its rounded corners."""
    ai = AzimuthalIntegrator(*PLACEMENT, **GRID)
    ai.center_array(SHAPE, second)
    return ai


@pytest.mark.parametrize("name", list(units.ANY_UNITS))
def test_every_unit_by_name_and_as_an_object(ours, name):
    expected = theirs().integrate1d(FRAME, 20, unit=name, method=UNSPLIT)
    for unit in (name, units.to_unit(name)):
        found = ours.integrate1d(FRAME, 20, unit=unit, method=UNSPLIT)
        assert_same(found, expected)
        assert (found.unit, found.unit.name) == (name, name)


@pytest.mark.parametrize(
    "pair",
    [
        ("qx_nm^-1", "qy_nm^-1"),
        ("2th_deg", "chi_rad"),
        ("log(q.nm)_None", "chi_deg"),
        ("qip_A^-1", "qoop_A^-1"),
        ("qip_A^-1", "chi_deg"),
        ("qtot_nm^-1", "chigi_rad"),
    ],
    ids=str,
)
def test_a_cake_in_a_pair_of_units(ours, pair):
    options = {"unit": pair, "method": UNSPLIT if "qip" in pair[0] or "gi" in pair[1] else BOXED}
    found, expected = (ai.integrate2d(FRAME, 9, 7, **options) for ai in (ours, theirs(pair[1])))
    assert_same(found, expected, CAKE)
    assert found.unit == pair


def test_an_azimuth_range_is_in_the_second_unit(ours):
    in_degrees = ours.integrate2d(FRAME, 9, 4, azimuth_range=(-90, 45))
    pair, ends = ("q_nm^-1", "chi_rad"), np.radians([-90, 45])
    in_radians = ours.integrate2d(FRAME, 9, 4, unit=pair, azimuth_range=ends)
    np.testing.assert_allclose(in_radians.azimuthal, np.radians(in_degrees.azimuthal), 1e-12)
    np.testing.assert_array_equal(in_radians.intensity, in_degrees.intensity)


def test_a_fiber_unit_brings_its_angles_everywhere(ours, cpu_client, tmp_path):
    unit = units.get_unit_fiber("qoop_nm^-1", 0.2, -0.1, 6)
    expected = theirs().integrate1d(FRAME, 20, unit=unit, method=UNSPLIT)
    found = ours.integrate1d(FRAME, 20, unit=unit, method=UNSPLIT)
    assert_same(found, expected)
    again = pickle.loads(pickle.dumps(found.unit))
    assert_same(ours.integrate1d(FRAME, 20, unit=again, method=UNSPLIT), expected)
    ours.save(poni := tmp_path / "a.poni")
    for result in (
        cpu_client.register(poni, shape=SHAPE, bins=20, unit=unit).integrate(FRAME),
        powderd.integrate(FRAME, poni=poni, bins=20, unit=unit, server=cpu_client),
    ):
        np.testing.assert_allclose(result.intensity[0], expected.intensity, 1e-6)
    with pytest.raises(powderd.InvalidInputError, match="different angles"):
        ours.integrate2d(FRAME, 9, 4, unit=(units.get_unit_fiber("qip_nm^-1", 0.1), unit))


@pytest.mark.parametrize("method", [UNSPLIT, BOXED], ids=["no", "bbox"])
@pytest.mark.parametrize("unit", ["chi_deg", units.CHI_RAD], ids=str)
def test_integrate_radial(ours, unit, method):
    options = {"unit": unit, "method": method, "polarization_factor": 0.9, "mask": FRAME > 40}
    found = ours.integrate_radial(FRAME, 24, **options)
    assert_same(found, theirs().integrate_radial(FRAME, 24, **options))
    assert found.unit == str(unit)


def test_integrate1d_along_chi_wraps_at_the_cut_as_integrate_radial_does(ours):
    options = {"unit": "chi_deg", "method": BOXED}
    assert_same(
        ours.integrate1d(FRAME, 24, **options), theirs().integrate_radial(FRAME, 24, **options)
    )
    straight = theirs().integrate1d(FRAME, 24, **options).radial
    assert 24 * (straight[1] - straight[0]) > 360.1


def test_integrate_radial_takes_only_what_is_inside_its_ranges(ours):
    ranges = {"radial_range": (4, 9), "azimuth_range": (-100, 60)}
    found = ours.integrate_radial(
        FRAME, 8, radial_unit="2th_deg", method=BOXED, error_model="poisson", **ranges
    )

    def cake(bins, azimuth_bins, **options):
        options |= {"unit": "2th_deg", "method": BOXED, "error_model": "poisson"}
        return theirs().integrate2d(FRAME, bins, azimuth_bins, **options)

    expected = inside_ranges(cake, bins=1, azimuth_bins=8, **ranges)
    np.testing.assert_allclose(
        found, [expected.azimuthal, expected.intensity[:, 0], expected.sigma[:, 0]], 1e-6
    )
    with pytest.raises(powderd.InvalidInputError, match="such as chi_deg"):
        ours.integrate_radial(FRAME, 8, unit="q_nm^-1")


@pytest.mark.parametrize("factor", [[0.9, 0.4], PolarizationDescription(-0.5, -1.0)], ids=str)
def test_a_polarization_with_an_offset(ours, factor):
    options = {"polarization_factor": factor, "method": BOXED}
    assert_same(*(ai.integrate2d(FRAME, 9, 7, **options) for ai in (ours, theirs())), CAKE)
    flat = theirs().solidAngleArray(SHAPE) * theirs().polarization(SHAPE, factor)
    amorphous = ours.separate(100 * flat, 20, polarization_factor=factor)[1]
    np.testing.assert_allclose(amorphous, 100 * flat, 1e-6)


def bent_detector():
    detector = pyFAI.detectors.Detector(1e-4, 1.2e-4, max_shape=SHAPE)
    corners = detector.get_pixel_corners().copy()
    corners[..., 0] = 20 * corners[..., 2] ** 2
    corners[..., 1] += 10 * corners[..., 2] ** 2
    detector.set_pixel_corners(corners)
    detector.mask = np.eye(*SHAPE, dtype=np.int8)
    return detector


def calibrate(kind, folder):
    """Returns a PONI that lies in `folder` with the files that it names, and pyFAI's integrator."""
    detector = "ImXPadS10"
    if kind == "spline":
        (folder / "a.spline").write_text(spline_text(SHAPE))
        detector = pyFAI.detectors.Detector(splinefile=str(folder / "a.spline"))
    elif kind == "nexus":
        bent_detector().save(str(folder / "a.h5"))
        detector = pyFAI.detector_factory(str(folder / "a.h5"))
    elif kind == "parallax":
        detector = pyFAI.detectors.Detector(1e-4, 1.2e-4, max_shape=SHAPE)
    ai = AzimuthalIntegrator(*PLACEMENT, detector=detector, wavelength=0.7e-10)
    if kind == "parallax":
        ai.enable_parallax(True, "Si", 1e-3)
    ai.save(path := folder / "a.poni")
    # As if it had been made on another machine.
    path.write_text(path.read_text().replace(str(folder), "/elsewhere"))
    return path, ai


each_detector = pytest.mark.parametrize("kind", ["spline", "nexus", "not uniform", "parallax"])


def frame_of(ai):
    return np.random.default_rng(0).poisson(30, ai.detector.shape).astype(np.uint16)


@each_detector
def test_a_detector_comes_by_any_way(cpu_client, tmp_path, kind):
    path, ai = calibrate(kind, tmp_path)
    frame, loaded = frame_of(ai), powderd.Integrator(path, server=cpu_client)
    loaded.save(tmp_path / "b.poni")
    sources = [path, tmp_path / "b.poni", ai, loaded, loaded.to_pyfai()]
    results = [cpu_client.register(each, bins=20).integrate(frame) for each in sources]
    results += [powderd.integrate(frame, poni=each, bins=20, server=cpu_client) for each in sources]
    integrators = [powderd.Integrator(each, server=cpu_client) for each in sources]
    patterns = [each.integrate1d(frame, 20) for each in integrators]
    for fact in ("pixel1", "pixel2", "shape", "mask"):
        np.testing.assert_array_equal(getattr(loaded.detector, fact), getattr(ai.detector, fact))
    expected = ai.integrate1d(frame, 20, method=BOXED)
    for result in results:
        np.testing.assert_allclose(result.intensity[0], expected.intensity, 1e-6)
    for pattern in patterns:
        assert_same(pattern, expected)


def test_dask_finds_a_spline_beside_its_poni(cpu_daemon, tmp_path):
    pytest.importorskip("distributed")
    from powderd.dask import integrate

    path, ai = calibrate("spline", tmp_path)
    np.save(tmp_path / "a.npy", FRAME)
    text = pickle.loads(pickle.dumps(read_poni(path)))  # As it travels to a worker.
    patterns = integrate(tmp_path / "a.npy", text, bins=20, server=cpu_daemon.address)
    expected = ai.integrate1d(FRAME, 20, method=BOXED).intensity
    np.testing.assert_allclose(patterns.intensity.compute()[0], expected, 1e-6)


@each_detector
def test_verify_checks_any_detector(cpu_daemon, tmp_path, kind):
    path, ai = calibrate(kind, tmp_path)
    np.save(scan := tmp_path / "frame.npy", frame_of(ai))
    line = f"verify {scan} --poni {path} --bins 20 --wavelength 0.8A --server {cpu_daemon.address}"
    assert main(line.split()) == 0


def test_no_detector_needs_pyfai(cpu_daemon, tmp_path):
    code = """
import json, numpy as np, powderd.pyfai as pyFAI
folder, server, placement = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
keywords = {"wavelength": 0.7e-10, "server": server}
spline = f"{folder}/spline/a.spline"
made = {
    "spline": pyFAI.AzimuthalIntegrator(*placement, splinefile=spline, **keywords),
    "nexus": pyFAI.AzimuthalIntegrator(*placement, detector=f"{folder}/nexus/a.h5", **keywords),
    "xpad": pyFAI.AzimuthalIntegrator(*placement, detector="ImXPadS10", **keywords),
    "parallax": pyFAI.AzimuthalIntegrator(*placement, 1e-4, 1.2e-4, **keywords),
}
made["parallax"].enable_parallax(True, "Si", 1e-3)
for kind, ai in made.items():
    frame = np.load(f"{folder}/{kind}/frame.npy")
    for each in (ai, pyFAI.load(f"{folder}/{kind}/a.poni", server=server)):
        each.separate(frame, 20)
        print(each.integrate_radial(frame, 8, polarization_factor=[0.9, 0.3]).intensity.tolist())
"""
    expected = []
    for kind in ("spline", "nexus", "xpad", "parallax"):
        (folder := tmp_path / kind).mkdir()
        _, ai = calibrate(kind, folder)
        np.save(folder / "frame.npy", frame := frame_of(ai))
        options = {"polarization_factor": [0.9, 0.3], "method": BOXED}
        expected += [ai.integrate_radial(frame, 8, **options).intensity] * 2
    lines = run_without_pyfai(code, tmp_path, cpu_daemon.address, list(PLACEMENT))
    np.testing.assert_allclose([*map(json.loads, lines)], expected, 1e-6)


def test_a_detector_object_goes_as_its_corners(cpu_client):
    ours = powderd.Integrator(
        *PLACEMENT, detector=bent_detector(), wavelength=1e-10, server=cpu_client
    )
    ai = AzimuthalIntegrator(*PLACEMENT, detector=bent_detector(), wavelength=1e-10)
    sectors = powderd.integrate(FRAME, poni=ai, bins=9, sectors=4, server=cpu_client)
    assert_same(*(each.integrate2d(FRAME, 9, 4, method=BOXED) for each in (ours, ai)), CAKE)
    assert sectors.intensity.shape == (1, 4, 9)


def test_the_centres_of_a_named_detector_follow_its_corners(cpu_client):
    """In pyFAI those of a Pilatus stay behind, unlike those of a plain detector."""
    named = pyFAI.detector_factory("Pilatus100k")
    plain = pyFAI.detectors.Detector(named.pixel1, named.pixel2, max_shape=named.shape)
    moved = named.get_pixel_corners() + np.float32([0, 2e-3, 1e-3])
    for detector in (named, plain):
        detector.set_pixel_corners(moved)
    ours, ai = (AzimuthalIntegrator(*PLACEMENT, detector=each) for each in (named, plain))
    geometry = cpu_client.register(ours, bins=20, unit="2th_deg")
    expected = ai.integrate1d(frame_of(ai), 20, unit="2th_deg", method=BOXED)
    np.testing.assert_allclose(geometry.integrate(frame_of(ai)).count[0], expected.count, 1e-6)
    assert geometry.negative_markers


def test_a_nexus_detector_brings_its_dark_and_flat(cpu_client, tmp_path):
    detector = bent_detector()
    detector.dummy = -2
    detector.darkcurrent, detector.flatfield = np.random.default_rng(1).uniform(1, 2, (2, *SHAPE))
    detector.save(path := str(tmp_path / "a.h5"))
    ours = powderd.Integrator(*PLACEMENT, detector=path, wavelength=1e-10, server=cpu_client)
    ai = AzimuthalIntegrator(*PLACEMENT, detector=path, wavelength=1e-10)
    others = [powderd.Integrator(each, server=cpu_client) for each in (ai, ours.to_pyfai())]
    even = 50 * ai.solidAngleArray() * detector.flatfield + detector.darkcurrent
    for each in (ours, *others):
        assert_same(each.integrate1d(FRAME, 20), ai.integrate1d(FRAME, 20, method=BOXED))
        np.testing.assert_allclose(each.separate(even, 20).amorphous, even, 1e-6)


def test_an_unknown_detector_is_refused_in_few_words():
    with pytest.raises(powderd.UnsupportedError, match="Eiger3") as refusal:
        powderd.Integrator(detector="Eiger3")
    assert len(str(refusal.value)) < 400


def test_parallax_is_turned_on_and_off(ours):
    plain = ours.integrate1d(FRAME, 20)
    with pytest.raises(powderd.InvalidInputError, match="sensor_material"):
        ours.enable_parallax()
    ours.detector.sensor = pyFAI.detectors.sensors.SensorConfig("CdTe", 1e-3)
    ours.enable_parallax()
    ai = theirs()
    ai.enable_parallax(True, "CdTe", 1e-3)
    assert_same(ours.integrate1d(FRAME, 20), ai.integrate1d(FRAME, 20, method=BOXED))
    ours.enable_parallax(False)
    assert_same(ours.integrate1d(FRAME, 20), plain)


def test_a_missing_spline_is_named(tmp_path):
    path, _ = calibrate("spline", tmp_path)
    (tmp_path / "a.spline").unlink()
    with pytest.raises(powderd.InvalidInputError, match=r"a\.spline"):
        powderd.Integrator(path)
