"""pyFAI's worker JSON as --poni, with pyFAI's Worker for the oracle."""

import json
import re
import shlex
import subprocess
import sys

import h5py
import numpy as np
import pyFAI
import pytest
from cli_job import SHAPE, random_frames
from pyFAI.io.integration_config import WorkerConfig
from pyFAI.worker import Worker

import powderd

BBOX = ["bbox", "csc", "cython"]


@pytest.fixture
def job(job, monkeypatch):
    """Its JSON and images are in a folder of their own, from which pyFAI runs."""
    job.frame = job.write(random_frames(1))[0]
    job.geometry = pyFAI.load(str(job.poni)).get_config()
    job.poni = job.folder / "setup" / "azimint.json"
    job.poni.parent.mkdir()
    monkeypatch.chdir(job.poni.parent)
    random = np.random.default_rng(1).random
    np.save("mask.npy", (random(SHAPE) < 0.2).astype("u1"))
    np.save("dark.npy", random(SHAPE, "f4"))
    np.save("flat.npy", 1 + random(SHAPE, "f4"))
    return job


def save(job, version=5, **settings):
    """Writes the keys as they are, with the geometry where that version has it."""
    geometry = {"poni": job.geometry} if version > 3 else dict(job.geometry)
    head = {"application": "pyfai-integrate", "version": version}
    config = {**head, **geometry, "nbpt_rad": 30, "method": BBOX, **settings}
    job.poni.write_text(json.dumps(config))


def assert_as_in_pyfai(job, **changes):
    worker = Worker()
    worker.set_config({**json.loads(job.poni.read_text()), **changes})
    worker.output = "raw"
    expected = worker.process(job.frame)
    found = powderd.load(job.out)
    assert found.unit == str(worker.unit)
    np.testing.assert_allclose(found.radial, expected.radial, 1e-6)
    assert found.intensity[0].shape == expected.intensity.shape
    filled = expected.count > 1e-3
    if worker.radial_range:
        filled[..., [0, -1]] = False  # pyFAI adds what lies beyond the range to these.
    np.testing.assert_allclose(found.intensity[0][filled], expected.intensity[filled], 1e-4)
    assert hasattr(found, "sigma") == (expected.sigma is not None)
    if expected.sigma is not None:
        np.testing.assert_allclose(found.sigma[0][filled], expected.sigma[filled], 1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"unit": "q_A^-1", "radial_range": [0, 2], "correct_solid_angle": False},
        {"nbpt_azim": 8, "unit": "r_mm"},
        {"nbpt_azim": 1, "chi_discontinuity_at_0": True, "method": ["no", "csr", "cython"]},
        {"method": ["full", "csr", "cython"], "polarization_description": [0.9, 0]},
        {"method": ["pseudo", "histogram", "cython"], "polarization_description": [0, 0]},
        {"val_dummy": 8, "delta_dummy": 1.5, "error_model": "poisson"},
        {"mask_file": "mask.npy", "dark_current": ["dark.npy"], "flat_field": "flat.npy"},
        {"error_model": "azimuthal", "method": ["no", "csr", "python"]},
        {"error_model": "hybrid", "method": ["no", "csr", "cython"]},
        {
            "integrator_method": "sigma_clip_ng",
            "method": ["no", "csr", "cython"],
            "extra_options": {"thres": 0, "max_iter": 1, "error_model": "poisson"},
        },
        {
            "integrator_method": "medfilt1d_ng",
            "method": ["full", "csr", "cython"],
            "extra_options": {"percentile": [10, 80]},
            "dark_current": ["dark.npy"],  # pyFAI orders equal values arbitrarily.
        },
    ],
    ids="+".join,
)
@pytest.mark.parametrize("saver", ["WorkerConfig", "Worker"])
def test_what_pyfai_saves_gives_the_numbers_of_its_worker(job, settings, saver):
    save(job, **settings)
    config = WorkerConfig.from_file(job.poni)
    if saver == "Worker":
        worker = Worker()
        worker.set_config(config)
        config = worker.get_worker_config()
    config.save(job.poni)
    job.run()
    assert_as_in_pyfai(job)


@pytest.mark.parametrize("on", [True, False])
@pytest.mark.parametrize("version", [2, 3, 4])
def test_the_switches_of_older_versions(job, version, on):
    switches = ["mask", "dark", "flat", "dummy", "polarization", "radial_range", "poisson"]
    settings = {"mask_file": "mask.npy", "dark_current": "dark.npy", "flat_field": ["flat.npy"]}
    settings |= {"val_dummy": 7, "delta_dummy": None, "polarization_factor": 0.5, "do_2D": False}
    settings |= {"radial_range_min": 0, "radial_range_max": 15, "method": "nosplit_csr"}
    save(job, version, **settings, **{f"do_{name}": on for name in switches})
    job.run()
    assert_as_in_pyfai(job)


def test_version_1_with_a_named_detector(job):
    job.frame = job.write(random_frames(1, "i4", (195, 487)))[0]
    config = {key: job.geometry[key] for key in ["poni1", "poni2", "rot1", "rot2", "rot3"]}
    config |= {"dist": 0.1, "wavelength": 1e-10, "detector": "pilatus100k", "poni": ""}
    config |= {"pixel1": 172e-6, "pixel2": 172e-6, "splineFile": "", "do_OpenCL": False}
    job.poni.write_text(json.dumps({**config, "nbpt_rad": 20, "unit": "r_mm", "mask_file": ""}))
    job.run()
    assert_as_in_pyfai(job)


@pytest.mark.parametrize("form", ["pixels", "file"])
def test_the_command_for_other_geometries_of_version_1_works(job, form):
    config = {"poni": str(job.folder / "calib.poni")}
    if form == "pixels":
        config = {key: job.geometry[key] for key in ["dist", "poni1", "poni2", "wavelength"]}
        config |= {"detector": "Detector", "pixel1": 1e-4, "pixel2": 1e-4}
    job.poni = job.poni.with_name("OLD.json")
    job.poni.write_text(json.dumps({**config, "nbpt_rad": 20}))
    command = re.search("python (-c .*)", job.refusal())[1]
    subprocess.run([sys.executable, *shlex.split(command)], check=True)
    job.poni = job.poni.with_name("NEW.json")
    job.run()
    assert_as_in_pyfai(job)


@pytest.mark.parametrize(
    ("settings", "flags"),
    [
        ({"version": 4, "do_2D": False, "nbpt_azim": 36}, ""),
        ({"version": 4, "do_solid_angle": False}, "--no-solid-angle"),
        ({"version": 3, "azimuth_range_min": 0, "azimuth_range_max": 90}, "--azimuth-range 0 90"),
        ({"azimuth_range": [-90, 9], "nbpt_azim": 3}, "--azimuth-range -90 9 --azimuth-bins 3"),
        ({"method": None}, ""),
        ({"method": "splitpixel"}, "--split full"),
        ({"method": [1, "no", "csr", "opencl", [0, 0]]}, "--split no"),
        ({"error_model": 2}, "--error-model poisson"),
    ],
)
def test_a_setting_is_the_same_as_its_flag(job, settings, flags):
    save(job, **settings)
    job.run()
    found = powderd.load(job.out)
    job.poni = job.folder / "calib.poni"
    job.run("--bins", 30, "--unit", "2th_deg", *flags.split())
    expected = powderd.load(job.out)
    for key in "geometry", "error_model":
        assert found.settings[key] == expected.settings[key]


def test_flags_win_even_with_their_default_values_and_masks_add_up(job):
    settings = {"unit": "r_mm", "method": "full_csr", "error_model": "poisson", "val_dummy": 6}
    save(job, **settings, mask_file="mask.npy", dark_current="absent.npy", radial_range=[1, 2])
    np.save("stop.npy", np.eye(*SHAPE, dtype="u1"))
    np.save("both.npy", np.load("mask.npy") | np.load("stop.npy"))
    flags = "--bins 1000 --unit q_nm^-1 --split bbox --error-model none --no-dummy"
    flags += " --radial-range 0 20 --mask setup/stop.npy --dark setup/dark.npy"
    job.run(*flags.split())
    changes = {"nbpt_rad": 1000, "unit": "q_nm^-1", "method": BBOX, "error_model": "no"}
    changes |= {"val_dummy": None, "radial_range": [0, 20]}
    assert_as_in_pyfai(job, **changes, mask_file="both.npy", dark_current="dark.npy")


def test_the_range_keeps_its_meaning_under_another_unit(job):
    save(job, unit="q_nm^-1", radial_range=[0, 20])
    job.run("--unit", "q_A^-1")
    assert_as_in_pyfai(job, unit="q_A^-1", radial_range=[0, 2])
    assert "give --radial-range" in job.refusal("--unit", "2th_deg")


@pytest.mark.parametrize(
    ("settings", "flags"),
    [
        ({"error_model": "variance"}, "--error-model poisson"),
        ({"unit": "furlongs"}, "--unit 2th_deg"),
        ({"method": ["pseudo", "histogram", "cython"], "nbpt_azim": 4}, "--split full"),
        ({"chi_discontinuity_at_0": True, "nbpt_azim": 4}, "--azimuth-range 0 360"),
        ({"mask_file": ["dark.npy", "flat.npy"]}, ""),
        ({"radial_range": [1, None]}, "--radial-range 1 9"),
        ({"monitor_name": 5}, "--monitor i0.h5"),
        ({"method": BBOX, "integrator_method": "sigma_clip_ng"}, "--split no"),
        ({"integrator_name": "medfilt1d", "version": 4}, ""),
        ({"extra_options": {"thres": 3}, "integrator_method": "medfilt1d_ng"}, ""),
        ({"extra_options": {"percentile": 101}, "integrator_method": "medfilt1d_ng"}, ""),
        ({"integrator_class": "MultiGeometry"}, ""),
        ({"extra_options": {"absorption": 2}}, ""),
        ({"normalization_factor": -2}, ""),
        ({"mask_file": 7}, ""),
        ({"do_mask": False, "mask_file": "mask.npy"}, ""),
        ({"nbpt_rad": 2.5}, ""),
        ({"npt": 100}, ""),
        ({"version": 6}, ""),
    ],
    ids=str,
)
def test_what_cannot_be_applied_is_refused_by_name(job, settings, flags):
    job.save("i0.h5", [2])
    save(job, **settings)
    message = job.refusal()
    assert re.search(rf"azimint.json: .*{next(iter(settings))} is", message)
    if flags:
        assert flags.split()[0] in message
        job.run(*flags.split())


def test_the_factor_multiplies_the_monitor_and_a_flag_replaces_that(job):
    with h5py.File(job.scan, "a") as file:
        file["entry/i0"] = [4.0]
    job.save("setup/mask.h5", np.load("mask.npy"))
    save(job, normalization_factor=2.5, monitor_name="entry/i0", mask_file="silx:mask.h5?/data")
    job.run()
    assert_as_in_pyfai(job, normalization_factor=10, mask_file="mask.npy")
    job.run("--monitor", 3)
    assert_as_in_pyfai(job, normalization_factor=7.5, mask_file="mask.npy")


@pytest.mark.parametrize(
    "settings",
    [
        {"dark_current": ["dark.npy", "flat.npy"]},
        {"flat_field": "dark.npy, flat.npy", "version": 1},
    ],
)
def test_several_darks_or_flats_are_averaged(job, settings):
    save(job, **settings)
    job.run()
    save(job, **{next(iter(settings)): ["dark.npy", "flat.npy"]})
    assert_as_in_pyfai(job)


def test_an_open_range_as_pyfai_saves_it_is_refused(job):
    save(job, radial_range=[1, np.inf])
    assert "two finite ends" in job.refusal()


def test_broken_json_is_named_before_the_unit_that_it_would_have_given(job):
    job.poni.write_text('{"unit": "r_mm",}')
    job.out = job.folder / "p.dat"
    assert "broken JSON" in job.refusal()


def test_a_poni_in_json_has_no_settings(job):
    job.poni.write_text(json.dumps({**job.geometry, "operator": "Ada"}))
    job.run()
    found = powderd.load(job.out)
    assert (found.unit, len(found.radial)) == ("q_nm^-1", 1000)


def test_a_file_from_windows_keeps_its_settings(job):
    save(job, unit="r_mm")
    text = json.dumps(json.loads(job.poni.read_text()), indent=1)
    job.poni.write_text(text, encoding="utf-8-sig", newline="\r\n")
    job.run()
    assert powderd.load(job.out).unit == "r_mm"
    job.poni.write_text(text, encoding="utf-16")
    assert "UTF-8" in job.refusal()


def test_text_takes_its_unit_from_the_file_but_never_a_wrong_one(job):
    def write(name, *flags, **options):
        job.out = job.folder / name
        return job.run(*flags, **options).stderr

    save(job, unit="q_A^-1", error_model="no")
    assert "name a .qye file, or give --unit 2th_deg" in write("p.xye", check=2)
    write("p.xye", "--unit", "2th_deg")
    write("p.qye")
    write("p.dat")
    assert "# q_A^-1 I sigma" in job.out.read_text()
    save(job)
    assert "needs --unit" in write("p.dat", check=2)
    save(job, nbpt_azim=4)
    assert "nbpt_azim" in write("p.xy", check=2)
