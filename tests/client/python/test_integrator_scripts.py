"""What scripts do with pyFAI's integrator works with powderd.pyfai in its place."""

import copy
import os
import pickle
import subprocess
import sys

import fabio
import numpy as np
import pyFAI
import pytest
from pyFAI.integrator.azimuthal import AzimuthalIntegrator
from test_integrator_api import FRAME, GRID, PLACEMENT, SHAPE, assert_same

import powderd
import powderd.pyfai
from support.daemon import PATIENCE

NUMBERS = ("dist", "poni1", "poni2", "rot1", "rot2", "rot3", "wavelength", "pixel1", "pixel2")


@pytest.fixture
def server(cpu_daemon):
    return cpu_daemon.address


@pytest.fixture
def poni(tmp_path):
    AzimuthalIntegrator(*PLACEMENT, **GRID).save(tmp_path / "a.poni")
    return tmp_path / "a.poni"


def assert_same_numbers(found, expected):
    for name in NUMBERS:
        assert getattr(found, name) == pytest.approx(getattr(expected, name), 1e-12, 1e-14), name


def run_without_pyfai(code, *arguments):
    """As a notebook does: in a new Python, with no daemon."""
    code = f"import sys; sys.modules['pyFAI'] = None\n{code}"
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_a_notebook_changes_only_its_import(data_dir):
    code = """
import fabio
import powderd.pyfai as pyFAI

L, mask = (fabio.open(f"{sys.argv[1]}/{name}").data for name in ("image.cbf", "mask.edf"))
ai = pyFAI.load(f"{sys.argv[1]}/geometry.poni")
options = dict(unit="2th_deg", mask=mask, method="full_csr", polarization_factor=0.99)
x, y = ai.integrate1d(L, 1000, **options)
print(f"{y.max():.2f} {x[y.argmax()]:.3f}")
ai.rot1 += 0.01
x, y = ai.integrate1d(L, 1000, **options)
print(f"{x[y.argmax()]:.3f}")
print(ai.integrate2d(L, 500, 36)[0].shape)
"""
    lines = run_without_pyfai(code, data_dir / "powder" / "lab6_pilatus100k")
    assert lines == ["1611.04 20.236", "19.676", "(36, 500)"]


def test_what_needs_pyfai_says_so():
    code = """
import powderd
try:
    powderd.Integrator(detector="Xpad_flat").to_pyfai()
except powderd.UnsupportedError as error:
    print(error)
"""
    (line,) = run_without_pyfai(code)
    assert "to_pyfai" in line and "pip install" in line


def test_each_assignment_counts(poni, server):
    ours, theirs = powderd.Integrator(poni, server=server), pyFAI.load(str(poni))
    theirs.auto_gc = False  # Or each assignment takes a collection.
    rng = np.random.default_rng(0)
    changes = {name: getattr(theirs, name) * 1.1 for name in (*NUMBERS, "energy")}
    changes |= {"mask": rng.random(SHAPE) < 0.1, "flatfield": rng.uniform(1, 2, SHAPE)}
    changes |= {"darkcurrent": rng.random(SHAPE)}
    for name, value in changes.items():
        ours.integrate1d(FRAME, 30)
        setattr(ours, name, value)
        setattr(theirs, name, value)
        theirs.reset()
        assert_same(ours.integrate1d_ng(FRAME, 30), theirs.integrate1d(FRAME, 30))
    assert_same_numbers(ours, theirs)


def test_an_empty_integrator_is_filled_by_setters(server):
    ours, theirs = powderd.pyfai.AzimuthalIntegrator(server=server), AzimuthalIntegrator()
    assert (ours.pixel1, ours.mask, ours.detector.shape) == (None, None, None)
    assert "wavelength" in repr(ours)
    for ai in (ours, theirs):
        ai.set_wavelength(1.3e-10)
        ai.set_pixel1(1e-4)
        ai.set_pixel2(2e-4)
        ai.set_dist(0.03)
        ai.set_mask(FRAME > 38)
        ai.set_rot1(0.1)
    assert (ours.get_dist(), ours._wavelength) == (0.03, 1.3e-10)
    options = {"error_model": "poisson", "polarization_factor": 1.0, "method": "lut"}
    assert_same(*(ai.integrate1d(FRAME, 30, **options) for ai in (ours, theirs)))


@pytest.mark.parametrize("seed", range(8))
def test_fit2d_is_pyfais(server, seed):
    rng = np.random.default_rng(seed)
    values = [*rng.uniform(10, 50, 3), rng.uniform(-60, 60) * (seed > 0), rng.uniform(-180, 180)]
    ours, theirs = powderd.Integrator(server=server), AzimuthalIntegrator()
    ours.setFit2D(*values, 100, 150, wavelength=0.9)
    theirs.detector = pyFAI.detectors.Detector(150e-6, 100e-6)
    theirs.setFit2D(*values, wavelength=0.9)
    assert_same_numbers(ours, theirs)
    found, expected = ours.getFit2D(), theirs.getFit2D()
    assert found == pytest.approx({key: expected[key] for key in found}, 1e-9)
    found["centerX"] = expected["centerX"] = 5
    ours.setFit2D(**found)
    theirs.setFit2D(**expected)
    assert ours.getFit2D().centerX == pytest.approx(5)
    np.testing.assert_allclose(*(ai.integrate2d(FRAME, 9, 4)[0] for ai in (ours, theirs)), 1e-6)


@pytest.mark.parametrize("name", ["pilatus1m", "Eiger2 CdTe 1M", "perkin", "agilent_titan"])
def test_detectors_are_pyfais(name):
    found, expected = powderd.pyfai.detector_factory(name), pyFAI.detector_factory(name)
    assert found.name == type(expected).__name__
    for fact in ("pixel1", "pixel2", "shape", "max_shape", "mask"):
        np.testing.assert_array_equal(getattr(found, fact), getattr(expected, fact))


@pytest.mark.parametrize("orientation", [1, 2, 3, 4])
def test_a_calibration_survives_saving_copying_and_pickling(server, tmp_path, orientation):
    keywords = {"wavelength": 1e-10, "orientation": orientation}
    ours, theirs = (
        make(*PLACEMENT, detector=detectors.Detector(1e-4, 2e-4, max_shape=SHAPE), **keywords)
        for make, detectors in (
            (lambda *a, **k: powderd.Integrator(*a, **k, server=server), powderd.pyfai.detectors),
            (AzimuthalIntegrator, pyFAI.detectors),
        )
    )
    expected = theirs.integrate2d(FRAME, 9, 4)
    ours.save(tmp_path / "a.poni")
    copies = [copy.deepcopy(ours), pickle.loads(pickle.dumps(ours))]
    for source in (tmp_path / "a.poni", ours.get_config(), theirs.get_config(), ours, theirs):
        copies.append(powderd.pyfai.load(source, server=server))
    copies += [pyFAI.load(str(tmp_path / "a.poni")), pyFAI.load(ours.get_config())]
    ours.rot3, ours.pixel1 = 1, 1e-3
    for ai in copies:
        assert_same(ai.integrate2d(FRAME, 9, 4), expected)


def test_detectors_and_units_may_be_pyfais_objects(server, poni, tmp_path):
    AzimuthalIntegrator(*PLACEMENT, detector="ImXPadS10", wavelength=1e-10).save(
        tmp_path / "x.poni"
    )
    theirs = pyFAI.load(str(tmp_path / "x.poni"))
    frame = np.random.default_rng(0).poisson(30, theirs.detector.shape)
    sources = [powderd.Integrator(each, server=server) for each in (tmp_path / "x.poni", theirs)]
    for detector in ("ImXPadS10", pyFAI.detector_factory("ImXPadS10")):
        keywords = {"detector": detector, "wavelength": 1e-10, "server": server}
        sources.append(powderd.Integrator(*PLACEMENT, **keywords))
    for rot1 in (PLACEMENT[3], 0.3):
        theirs.rot1 = rot1
        for ours in sources:
            ours.rot1 = theirs.rot1
            assert_same(ours.integrate1d(frame, 30), theirs.integrate1d(frame, 30))
    sources[1].mask = frame > 30
    assert theirs.mask is None or not np.array_equal(theirs.mask, frame > 30)

    ours = powderd.Integrator(poni, server=server)
    fiber = [pyFAI.units.get_unit_fiber("qoop_nm^-1", incident_angle=a) for a in (0.1, 0.10001)]
    for unit in ("log(1+q.nm)_None", *fiber):
        options = {"unit": unit, "method": ("no", "csc", "cython")}
        expected = pyFAI.load(str(poni)).integrate1d(FRAME, 30, **options)
        assert_same(ours.integrate1d(FRAME, 30, **options), expected)


def test_parallax_is_kept(server, tmp_path):
    config = {"sensor": {"material": "Si", "thickness": 1e-3}}
    detector = pyFAI.detector_factory("Pilatus100k", config)
    theirs = AzimuthalIntegrator(*PLACEMENT, detector=detector, wavelength=0.6e-10)
    theirs.enable_parallax()
    frame = np.random.default_rng(0).poisson(30, detector.shape)
    powderd.Integrator(theirs).save(tmp_path / "a.poni")
    for source in (theirs, tmp_path / "a.poni"):
        ours = powderd.Integrator(source, server=server)
        assert_same(ours.integrate1d(frame, 30), theirs.integrate1d(frame, 30))


def test_a_real_calibration_with_its_mask(server, data_dir):
    folder = data_dir / "powder" / "lab6_pilatus100k"
    frame, mask = (fabio.open(folder / name).data for name in ("image.cbf", "mask.edf"))
    ours = powderd.pyfai.load(folder / "geometry.poni", server=server)
    theirs = pyFAI.load(str(folder / "geometry.poni"))
    ours.rot3 = theirs.rot3 = 0.1
    for options in ({}, {"mask": mask[::-1], "method": "csr", "polarization_factor": 0.999}):
        assert_same(*(ai.integrate1d(frame[::-1], 2048, **options) for ai in (ours, theirs)))


def test_what_is_not_offered_fails(poni):
    ai = powderd.Integrator(poni)
    with pytest.raises(AttributeError, match="Integrator has no inpainting"):
        _ = ai.inpainting
    with pytest.raises(AttributeError, match="has no calibrant, only"):
        _ = powderd.pyfai.calibrant
    for target, name in ((ai, "maskfile"), (ai, "chiDiscAtPi"), (ai.detector, "binning")):
        with pytest.raises(AttributeError, match=name):
            setattr(target, name, 2)
    with pytest.raises(TypeError, match="calibration alone"):
        powderd.Integrator(poni, wavelength=1e-10)
    with pytest.raises(FileNotFoundError):
        powderd.Integrator(poni.with_name("absent.poni"))
    with pytest.raises(powderd.UnsupportedError, match="FReLoN cannot take a pixel1"):
        powderd.Integrator(detector="frelon", pixel1=1e-4, pixel2=1e-4)
