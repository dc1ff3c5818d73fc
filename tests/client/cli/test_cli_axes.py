"""Other units: round the ring, and of grazing incidence."""

import json

import h5py
import numpy as np
import pyFAI
import pytest
from axis_job import centers, histogram
from cli_job import SHAPE, random_frames, remarks
from nexusformat.nexus.validate import validate_file
from pyFAI.integrator.fiber import FiberIntegrator
from pyFAI.worker import WorkerFiber
from silx.io import nxdata
from text_job import table, write

UNSPLIT = ("no", "csc", "cython")
FILM = ("--incident-angle", 3, "--tilt-angle", -2, "--sample-orientation", 6)
ANGLES = {"incident_angle": np.radians(3), "tilt_angle": np.radians(-2), "sample_orientation": 6}


@pytest.fixture
def job(job):
    job.frame = job.write(random_frames(1))[0]
    return job


def fiber(job):
    return pyFAI.load(str(job.poni), type_=FiberIntegrator)


def axes_of(job):
    """The long name and the units of each axis of a plain and valid NXdata."""
    assert validate_file(str(job.out), "/entry/data")[1] == 0
    with h5py.File(job.out) as file:
        assert "definition" not in file["entry"]
        plot = nxdata.get_default(file)
        assert plot.is_valid, plot.issues
        return [(axis.attrs["long_name"], axis.attrs["units"]) for axis in plot.axes[1:]]


def test_a_whole_ring_is_pyfais_integrate_radial(job):
    job.run("--unit", "chi_deg", "--bins", 24, "--split", "no")
    theirs = pyFAI.load(str(job.poni)).integrate_radial(job.frame, 24, method=UNSPLIT)
    np.testing.assert_allclose(job["data/I"][0], theirs.intensity, 1e-6)
    np.testing.assert_allclose(job["data/radial_axis"], theirs.radial, 1e-6)
    assert axes_of(job) == [("chi", "degrees")]


@pytest.mark.parametrize("unit", [None, "2th_deg"])
def test_a_band_is_in_the_radial_unit_and_a_default_is_said(job, unit):
    flags = ["--unit", "chi_deg", "--bins", 12, "--azimuth-range", -180, 180, "--split", "no"]
    flags += ["--radial-range", 4, 8, *(("--radial-unit", unit) if unit else ())]
    done = write(job, "ring.csv", *flags)
    assert ("--radial-range is in q_nm^-1" in done.stderr) == (unit is None)
    band = np.abs(centers(job, unit or "q_nm^-1") - 6) < 2
    rows = table(job.folder / "ring.csv")
    assert list(rows[0]) == ["chi_deg", "I", "sigma"]
    expected = histogram(job, job.frame, "chi_deg", np.linspace(-180, 180, 13), band)
    found = np.array([list(row.values()) for row in rows], float).T
    np.testing.assert_allclose(found[1:], np.compress(expected[0] > 0, expected, 1), 1e-6)


def test_a_region_round_the_ring_finds_its_arc(job):
    arc = 100 + 5000 * np.exp(-0.5 * ((centers(job, "chi_deg") + 40) / 12) ** 2)
    job.write(arc.astype("u2")[None])
    flags = ("--unit", "chi_deg", "--bins", 90, "--radial-range", 5, 10, "--no-solid-angle")
    job.run(*flags, "--roi", "arc", -100, 20)
    assert job["regions/arc/centroid"][0] == pytest.approx(-40, abs=0.5)
    assert job["regions/arc/area"][0] == pytest.approx(5000 * 12 * np.sqrt(2 * np.pi), rel=0.02)


@pytest.mark.parametrize(
    ("columns", "rows", "names"),
    [
        ("qip_A^-1", "qoop_A^-1", [("q out of plane", "1/angstrom"), ("q in plane", "1/angstrom")]),
        ("qtot_nm^-1", "chigi_deg", [("chi from the surface normal", "degrees"), ("q", "1/nm")]),
    ],
)
def test_a_map_is_that_of_pyfais_fiber_integrator(job, columns, rows, names):
    assert not remarks(job.run(*FILM, "--unit", columns, "--bins", 12, "--azimuth-bins", 10))
    theirs = fiber(job).integrate2d_fiber(
        job.frame, 12, columns, None, 10, rows, method=UNSPLIT, **ANGLES
    )
    np.testing.assert_allclose(job["data/I"][0], theirs.intensity, 1e-6)
    np.testing.assert_allclose(job["data/radial_axis"], theirs.inplane, 1e-6)
    np.testing.assert_allclose(job["data/azimuthal_axis"], theirs.outofplane, 1e-6)
    assert axes_of(job) == names
    assert (job["reduction/input/split"], job["reduction/input/tilt_angle"]) == (b"no", -2)


def test_a_cut_is_text_under_its_own_unit_and_is_never_converted(job, powder):
    job.run(*FILM, "--unit", "qoop_A^-1", "--bins", 10)
    theirs = fiber(job).integrate_fiber(
        job.frame, 12, "qip_A^-1", None, 10, "qoop_A^-1", method=UNSPLIT, **ANGLES
    )
    cut = job.folder / "cut.dat"
    powder("export", job.out, "-o", cut)
    assert "# qoop_A^-1 I\n" in cut.read_text()
    np.testing.assert_allclose(np.loadtxt(cut).T, [theirs.integrated, theirs.intensity], 1e-6)
    for name, *flags in [("p.xy",), ("p.cansas.h5",), ("p.csv", "--unit", "qip_A^-1")]:
        done = powder("export", job.out, "-o", job.folder / name, *flags, check=1)
        assert "cannot be converted" in done.stderr
    assert "name a .dat" in write(job, "p.qye", "--unit", "qoop_A^-1", check=2).stderr


def test_a_missing_incident_angle_is_said_and_a_split_can_be_asked_for(job):
    assert "--incident-angle" in remarks(job.run("--unit", "qip_A^-1", "--split", "bbox"))
    assert job["reduction/input/split"] == b"bbox"


def test_a_unit_without_a_dimension(job):
    job.run("--unit", "arcsinh(q.nm)_None", "--bins", 20, "--sums")
    job.assert_matches(0, job.pyfai(job.frame, 20, unit="arcsinh(q.nm)_None"))
    assert axes_of(job) == [("arcsinh(q.nm)", "")]


@pytest.mark.parametrize("in_file", [False, True])
def test_the_polarizations_offset(job, in_file):
    theirs = job.pyfai(job.frame, 10, 8, unit="r_mm", polarization_factor=[0.9, np.radians(-30)])
    flags = ("--polarization", 0.9, "--polarization-offset", -30)
    if in_file:
        config = {"version": 5, "poni": pyFAI.load(str(job.poni)).get_config()}
        config["polarization_description"], flags = [0.9, np.radians(-30)], ()
        job.poni.write_text(json.dumps(config))
    job.run(*flags, "--bins", 10, "--azimuth-bins", 8, "--unit", "r_mm", "--sums")
    job.assert_matches(0, theirs)


@pytest.mark.parametrize("vertical", [None, False, True])
def test_a_fiber_workers_json_gives_its_map_or_cut(job, vertical):
    ai = fiber(job)
    ai.detector.max_shape = ai.detector.shape = SHAPE
    worker = WorkerFiber(
        ai, npt_ip=12, npt_oop=10, ip_range=(-40, 30), oop_range=(-30, 40), **ANGLES
    )
    worker.get_worker_config().save(job.poni)
    config = json.loads(job.poni.read_text())
    config |= {"integration_1d": vertical is not None, "vertical_integration": bool(vertical)}
    job.poni.write_text(json.dumps(config))
    worker.set_config(config)
    worker.output = "raw"
    assert not remarks(job.run())
    np.testing.assert_allclose(job["data/I"][0], worker.process(job.frame).intensity, 1e-6)
    assert "give --radial-range" in job.refusal("--unit", "q_A^-1")


def test_a_workers_pair_of_units(job):
    ai, units = pyFAI.load(str(job.poni)), ("qx_nm^-1", "qy_nm^-1")
    config = {"version": 5, "poni": ai.get_config(), "nbpt_rad": 12, "nbpt_azim": 10}
    job.poni.write_text(json.dumps(config | {"unit": units, "method": UNSPLIT}))
    job.run()
    theirs = ai.integrate2d(job.frame, 12, 10, unit=units, method=UNSPLIT)
    np.testing.assert_allclose(job["data/I"][0], theirs.intensity, 1e-6)


@pytest.mark.parametrize(
    "flags",
    [
        "--unit chi_deg --azimuth-bins 4",
        "--unit chi_deg --sectors 4",
        "--unit chi_deg --spacing log",
        "--unit chi_deg --median",
        "--unit qip_A^-1 --incident-angle=1 --sigma-clip 3",
        "--unit=chi_deg --radial-unit chi_rad",
        "--radial-unit 2th_deg",
        "--unit q_A^-1 --azimuth-unit q_nm^-1",
        "--azimuth-unit furlongs",
        "--incident-angle 0.2",
        "--polarization-offset 5",
        "--spacing log --radial-range 0 2",
        "--edges absent.txt --bins 5",
        "--sectors 4 --azimuth-bins 4",
        "--sectors 4 --median",
        "--sectors 0:10 --azimuth-range 0 90",
        "--sectors 0:10 --centered-sectors",
        "--sectors=4 --centered-sectors --azimuth-range 0 90",
        "--sectors 4 --unit=qip_A^-1",
        "--sectors 0:10,20",
        "--sectors 5:5",
        "--sectors 3601",
        "--sensor-thickness 0",
    ],
)
def test_what_makes_no_sense_is_refused_by_its_flags(job, flags):
    """Those with an equals sign need not be named."""
    message = job.refusal(*flags.split(), check=2)
    for word in flags.split():
        assert not word.startswith("--") or "=" in word or word in message
