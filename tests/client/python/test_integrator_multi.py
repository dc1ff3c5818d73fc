"""MultiGeometry and Goniometer take the calls of pyFAI's, and give its numbers."""

import inspect
import json

import numpy as np
import pyFAI.goniometer
import pyFAI.multi_geometry
import pytest
from pyFAI.detectors import Detector
from pyFAI.integrator.azimuthal import AzimuthalIntegrator
from test_integrator_api import assert_same
from test_integrator_scripts import run_without_pyfai

import powderd
from support.pyfai_ranges import inside_ranges
from support.pyfai_threads import without_threads

SHAPES = [(40, 50), (30, 36), (40, 50)]
RNG = np.random.default_rng(0)
FRAMES = [RNG.poisson(30, shape).astype(np.uint16) for shape in SHAPES]
LISTS = {
    "lst_mask": [RNG.random(shape) < 0.2 for shape in SHAPES],
    "lst_flat": [RNG.uniform(1, 2, shape).astype("f4") for shape in SHAPES],
    "normalization_factor": [1.0, 2.5, 0.5],
}
WHOLE = (-180, 180)  # With the range that it guesses, pyFAI's pattern may lose a pixel.


@pytest.fixture(autouse=True)
def _no_collections(monkeypatch):
    """pyFAI asks for one whenever an integrator is changed, which takes longer than the tests."""
    monkeypatch.setattr("gc.collect", lambda: 0)


def ais(shapes=SHAPES):
    """The second lies further out, with larger pixels."""
    places = [(0.02, 1e-4, 0.0), (0.03, 2e-4, 0.25), (0.021, 1e-4, 0.1)]
    made = []
    for shape, (distance, pixel, turn) in zip(shapes, places, strict=True):
        detector = Detector(pixel, pixel, max_shape=shape)
        made.append(
            AzimuthalIntegrator(distance, 0.0021, 0.0013, turn, 0.02, 0.1, detector=detector)
        )
        made[-1].wavelength = 1e-10
    return made


def theirs(**options):
    return pyFAI.multi_geometry.MultiGeometry(ais(), threadpoolsize=0, **options)


@pytest.fixture
def ours(cpu_client):
    return lambda **options: powderd.MultiGeometry(ais(), server=cpu_client, **options)


@pytest.mark.parametrize("split", ["no", "bbox", "full"])
@pytest.mark.parametrize("unit", ["2th_deg", "q_A^-1"])
@pytest.mark.parametrize("solid_angle", [True, False])
def test_a_pattern_has_pyfais_end_bins_too(ours, split, unit, solid_angle):
    options = LISTS | {"method": (split, "csc", "cython"), "polarization_factor": 0.9}
    options |= {"error_model": "poisson", "correctSolidAngle": solid_angle}
    found = ours(unit=unit).integrate1d(FRAMES, 30, **options)
    expected = theirs(unit=unit, azimuth_range=WHOLE).integrate1d(FRAMES, 30, **options)
    assert_same(found, expected)
    np.testing.assert_allclose(found, expected, 1e-6)
    np.testing.assert_allclose(found.std, expected.std, 1e-6)


@pytest.mark.parametrize("split", ["no", "bbox"])
@pytest.mark.parametrize("unit", ["q_nm^-1", ("qx_nm^-1", "qy_nm^-1")], ids=str)
def test_a_cake(ours, split, unit):
    options = LISTS | {"method": (split, "csc", "cython"), "error_model": "poisson"}
    found, expected = (
        make(unit=unit, empty=-1).integrate2d(FRAMES, 12, 8, **options) for make in (ours, theirs)
    )
    assert_same(found, expected)
    np.testing.assert_allclose(found.azimuthal, expected.azimuthal, 1e-9)
    assert (found.intensity == -1).any() == (unit == "q_nm^-1")


def test_the_defaults_are_pyfais(ours):
    assert_same(*(make().integrate1d(FRAMES, 30) for make in (ours, theirs)))
    assert_same(*(make().integrate2d(FRAMES, 12, 8) for make in (ours, theirs)))


def test_a_part_may_lie_outside_the_range(ours):
    options = LISTS | {"method": ("bbox", "csc", "cython"), "error_model": "poisson"}

    def integrate(bins, azimuth_bins, radial_range, azimuth_range):
        mg = theirs(radial_range=radial_range, azimuth_range=WHOLE)
        return mg.integrate1d(FRAMES, bins, **options)

    assert ais()[1].center_array(unit="2th_deg").min() > 1.5
    expected = inside_ranges(integrate, bins=6, radial_range=(0.7, 1.5))
    assert_same(ours(radial_range=(0.7, 1.5)).integrate1d(FRAMES, 6, **options), expected)


def test_azimuthal_errors_are_those_of_all_pixels_together(ours):
    frames = [frame + 20 * place for place, frame in enumerate(FRAMES)]
    options = {"method": ("no", "csr", "cython"), "correctSolidAngle": False}
    options |= {"error_model": "azimuthal", "lst_flat": LISTS["lst_flat"]}
    found = ours(radial_range=(2, 12)).integrate1d(frames, 5, **options)
    bins = [ai.center_array(unit="2th_deg") // 2 - 1 for ai in ais()]
    bins, values, flat = (
        np.concatenate(each, axis=None, dtype=float) for each in (bins, frames, LISTS["lst_flat"])
    )
    for k, sigma in enumerate(found.sigma):
        signal, share = values[bins == k], flat[bins == k]
        scatter = np.linalg.norm(signal - share * signal.sum() / share.sum())
        assert sigma == pytest.approx(scatter / share.sum(), 1e-6)


def test_stacks_give_a_row_for_each_point(ours):
    mg, stacks = ours(), [np.stack([frame, 2 * frame]) for frame in FRAMES]
    found = mg.integrate1d(stacks, 20, normalization_factor=[[1, 4], 1, [1, 4]])
    for row, monitors in enumerate([[1, 1, 1], [4, 1, 4]]):
        one = mg.integrate1d([stack[row] for stack in stacks], 20, normalization_factor=monitors)
        np.testing.assert_allclose(found.intensity[row], one.intensity, 1e-12)
    with pytest.raises(powderd.InvalidInputError, match="same length"):
        mg.integrate1d([stacks[0], *FRAMES[1:]], 20)


def test_a_change_of_a_geometry_moves_the_range(ours):
    mg, expected = ours(unit="q_nm^-1"), theirs(unit="q_nm^-1", azimuth_range=WHOLE)
    mg.integrate1d(FRAMES, 20)
    for each in (mg, expected):
        each.ais[1].rot1 = 0.4
        each.set_wavelength(0.8e-10)
    options = {"method": ("full", "csc", "cython")}
    assert_same(mg.integrate1d(FRAMES, 20), expected.integrate1d(FRAMES, 20, **options))


def test_mistakes_are_named(ours):
    for options, words in [
        ({"lst_data": FRAMES[:2]}, "lst_data has 2 items.* 3 geometries"),
        ({"normalization_factor": [1, 2]}, "normalization_factor has 2"),
        ({"lst_mask": LISTS["lst_mask"][0]}, r"geometry 1: mask must be .*\(30, 36\)"),
        ({"lst_variance": FRAMES}, "no variance array"),
    ]:
        with pytest.raises(powderd.Error, match=words):
            ours().integrate1d(**{"lst_data": FRAMES, "npt": 9} | options)
    with pytest.raises(powderd.InvalidInputError, match="within the ranges"):
        ours(radial_range=(100, 120)).integrate1d(FRAMES, 9)
    with pytest.raises(powderd.UnsupportedError, match=r"\(0, 360\)"):
        ours(chi_disc=0).integrate2d(FRAMES, 9, 4)


def test_the_arguments_are_pyfais_in_its_order():
    for kind in ("MultiGeometry", "MultiGeometryFiber"):
        for name in ("__init__", "integrate1d", "integrate2d"):
            calls = (getattr(getattr(each, kind), name) for each in (powderd, pyFAI.multi_geometry))
            found, expected = (
                [
                    (p.name, p.name == "threadpoolsize" or p.default)
                    for p in inspect.signature(call).parameters.values()
                    if p.name != "kwargs"
                ]
                for call in calls
            )
            assert found[: len(expected)] == expected


@pytest.mark.parametrize("call", ["integrate1d", "integrate2d"])
def test_grazing_incidence_on_several_detectors(cpu_client, call):
    shapes, frames = (
        [SHAPES[0]] * 3,
        [FRAMES[0], FRAMES[2], FRAMES[0] + 3],
    )  # pyFAI needs one shape.
    angles = {"incident_angle": 0.05, "tilt_angle": 0.1, "sample_orientation": 2}
    ours = powderd.MultiGeometryFiber(ais(shapes), **angles, server=cpu_client)
    fis = [ai.promote("FiberIntegrator") for ai in ais(shapes)]
    other = pyFAI.multi_geometry.MultiGeometryFiber(fis, **angles, threadpoolsize=0)
    options = {"normalization_factor": [1, 2, 3], "lst_mask": LISTS["lst_mask"][0]}
    assert_same(*(getattr(mg, call)(frames, 12, 9, **options) for mg in (ours, other)))


SCRIPT = """
import numpy as np
import PACKAGE as pyFAI
from PACKAGE.goniometer import Goniometer
from PACKAGE.integrator.azimuthal import AzimuthalIntegrator
from PACKAGE.integrator.fiber import FiberIntegrator
from PACKAGE.multi_geometry import MultiGeometry
from PACKAGE.units import get_unit_fiber

frames = np.random.default_rng(1).poisson(30, (2, 40, 50))
ponis = [f"{folder}/0.poni", f"{folder}/2.poni"]
csc = ("bbox", "csc", "cython")
fi = pyFAI.load(ponis[0], type_="FiberIntegrator")
assert isinstance(fi, FiberIntegrator) and isinstance(pyFAI.load(ponis[0]), AzimuthalIntegrator)
unit = get_unit_fiber("qip_A^-1", 2, sample_orientation=3, angle_unit="deg")
arm = Goniometer.sload(f"{folder}/arm.json")
arm.detector.mask = frames[0] > 35
results = [
    MultiGeometry(ponis, azimuth_range=(-180, 180)).integrate1d(frames, 20, method=csc),
    fi.integrate2d_grazing_incidence(frames[0], 9, unit, npt_oop=7),
    pyFAI.load(ponis[1]).promote("FiberIntegrator").integrate1d_polar(data=frames[0], npt_ip=9),
    arm.get_ai(12.5).integrate1d(frames[0], 20, method=csc),
    arm.get_mg([5, 12.5]).integrate1d(frames, 200, normalization_factor=[1, 2], method=csc),
]
found = np.concatenate([np.ravel(part) for result in results for part in result]).tolist()
"""


def test_a_script_changes_only_its_imports_and_needs_no_pyfai(tmp_path):
    for place, ai in enumerate(ais()):
        ai.save(tmp_path / f"{place}.poni")
    formulas = {"dist_expr": "d", "poni1_expr": "0.002", "poni2_expr": "0.001"}
    formulas |= {"rot1_expr": "scale * tth", "rot2_expr": "0.01", "rot3_expr": "0"}
    moves = pyFAI.goniometer.GeometryTransformation(
        **formulas, param_names=["d", "scale"], pos_names=["tth"]
    )
    arm = pyFAI.goniometer.Goniometer([0.02, 0.017], moves, ais()[0].detector, 1e-10)
    arm.save(str(tmp_path / "arm.json"))
    expected = {"folder": tmp_path}
    with without_threads():
        exec(SCRIPT.replace("PACKAGE", "pyFAI"), expected)
    code = f"folder = sys.argv[1]\n{SCRIPT.replace('PACKAGE', 'powderd.pyfai')}print(found)"
    (line,) = run_without_pyfai(code, tmp_path)
    np.testing.assert_allclose(json.loads(line), expected["found"], 1e-6)
    with pytest.raises(powderd.InvalidInputError, match="for each of tth"):
        powderd.Goniometer(tmp_path / "arm.json").get_ai([1, 2])
