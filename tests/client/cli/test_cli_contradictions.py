"""Scans that contradict their PONI: its orientation, its wavelength, or its pixels."""

import fabio
import h5py
import numpy as np
import pytest
from nexus_scans import PIXEL, SHAPE, counts, ring, write, write_poni
from numpy.testing import assert_allclose

import powderd

UPSIDE_DOWN = (SHAPE[0] - 20, 36)
MONOCHROMATOR = "instrument/monochromator/"


def noisy_ring(count=2, scale=1):
    return np.random.default_rng(1).poisson(scale * ring(), (count, *SHAPE)).astype("u2")


def peak(job):
    return job["data/radial_axis"][np.argmax(job["data/I"], axis=1)]


@pytest.mark.parametrize("scale", [1, 0.005])
def test_frames_that_fit_only_upside_down_are_refused(job, scale):
    write(job.scan, frames := noisy_ring(scale=scale))
    write_poni(job, centre=UPSIDE_DOWN)
    message = job.refusal("--frames", 1)
    assert "--orientation 2" in message
    assert "--orientation 3" in message
    for orientation, fitting in [(2, frames[0, ::-1].copy()), (3, frames[0])]:
        job.run("--orientation", orientation, "--bins", 50)
        assert_allclose(job["data/I"][0], job.pyfai(fitting, 50).intensity, 1e-5)
        assert job["reduction/input/orientation"] == orientation


def test_a_registered_geometry_is_held_to_the_orientation_too(job, cpu_client):
    write_poni(job, centre=UPSIDE_DOWN)
    flags = ["--geometry", cpu_client.register(job.poni, shape=SHAPE, bins=47).name]
    frames = noisy_ring()
    write(job.scan, frames[:, ::-1].copy())
    job.run(*flags)
    write(job.scan, frames)
    assert "--poni with --orientation 2" in job.refusal(*flags)
    assert "give --poni" in job.refusal(*flags, "--orientation", 2, check=2)
    job.run(*flags, "--orientation", 3)
    assert_allclose(job["data/I"][0], job.pyfai(frames[0], 47).intensity, 1e-5)


def test_a_shutter_that_opens_late_hides_no_orientation(job):
    write(job.scan, np.concatenate([counts(12, mean=0.01), noisy_ring()]))
    write_poni(job, centre=UPSIDE_DOWN)
    assert "--orientation 2" in job.refusal()


def test_neither_a_subtraction_nor_a_hot_pixel_hides_an_orientation(job):
    write_poni(job, centre=UPSIDE_DOWN)
    hot = noisy_ring().astype("u4")
    hot[:, 5, 5] = 10**7
    for frames in (hot, noisy_ring().astype("f4") - 200):
        write(job.scan, frames)
        assert "--orientation 2" in job.refusal()


def test_readings_may_waver_and_a_table_that_is_not_by_frame_cannot_be_cut(job):
    write_poni(job)
    write(job.scan, counts(), {MONOCHROMATOR + "energy": ([12.398, 12.41, 12.39, 12.4], "keV")})
    job.run()
    write(job.scan, counts(), {MONOCHROMATOR + "energy": ([12, 13, 14], "keV")})
    message = job.refusal()
    assert "--unit 2th_deg" in message and "--frames" not in message


def test_files_of_different_wavelengths_are_refused_unless_those_are_settings(job):
    write_poni(job)
    files = [job.scan, job.folder / "scan2.h5"]
    for fields, check in [({}, 1), ({"detectorSpecific/ntrigger": 1}, 0)]:
        for path, wavelength in zip(files, [1, 1.3], strict=True):
            beam = {"instrument/beam/incident_wavelength": (wavelength, "angstrom")}
            write(path, noisy_ring(), beam, **fields)
        assert ("from 1 to 1.3" in job.run(files[1], check=check).stderr) == bool(check)


def test_a_stated_orientation_is_believed_and_the_flag_overrides_it(job):
    write(job.scan, noisy_ring())
    write_poni(job, centre=UPSIDE_DOWN, orientation=3)
    job.run("--bins", 50)
    assert job["data/I"].max() < 400
    job.run("--bins", 50, "--orientation", 2)
    assert job["data/I"].max() > 700


@pytest.mark.parametrize("seed", range(12))
def test_frames_with_no_ring_are_not_doubted(job, seed):
    rng = np.random.default_rng(seed)
    frames = counts(1, "u4", rng.choice([0.002, 0.05, 1, 300]), seed=seed)
    # A hot pixel beside where the beam would be upside down.
    frames[0, SHAPE[0] - 20 + rng.integers(-2, 3), 36] += np.uint32(seed % 2 * 10**6)
    write(job.scan, frames)
    write_poni(job)
    assert "orientation" not in job.run().stderr


def test_real_calibrations_from_dioptas(job, data_dir):
    folder = data_dir / "powder/fe_spotty_dioptas"
    write(job.scan, fabio.open(folder / "image.tif.gz").data[None])
    job.poni.write_bytes((folder / "geometry.poni").read_bytes())
    flags = ["--mask", folder / "mask.mask", "--bins", 2000, "--unit", "2th_deg"]
    assert "--orientation 2" in job.refusal(*flags)
    job.run(*flags, "--orientation", 2)
    iron = np.abs(job["data/radial_axis"] - 11.543) < 0.1
    assert job["data/I"][0, iron].max() == pytest.approx(108.5, abs=0.05)

    folder = data_dir / "powder/alloy_pixium_u16"
    job.poni.write_bytes((folder / "geometry_dioptas_flipped.poni").read_bytes())
    assert "--orientation 2" in job.refusal(scan=folder / "repacked_bslz4.h5")


@pytest.mark.parametrize(
    "field",
    [
        {"wavelength": (1.2, "angstrom")},
        {"wavelength": ([0.12] * 2, "nm")},
        {"wavelength": 1.2e-10},
        {"energy": (12.3984198 / 1.2, "keV")},
        {"energy": (12398.4198 / 1.2, "eV")},
    ],
)
def test_a_poni_of_another_wavelength_is_refused_for_q(job, field):
    write_poni(job)
    write(job.scan, noisy_ring(), {MONOCHROMATOR + key: value for key, value in field.items()})
    for unit in ("q_nm^-1", "d_A"):
        message = job.refusal("--unit", unit)
        assert "wavelength is 1 angstrom, but the scan's is 1.2 " in message
        assert "--wavelength poni or --wavelength file" in message
    job.run("--unit", "2th_deg")
    job.run("--wavelength", "poni", "--bins", 50)
    by_poni = job["data/radial_axis"]
    job.run("--wavelength", "file", "--bins", 50)
    assert_allclose(job["data/radial_axis"], by_poni / 1.2, 1e-6)
    assert powderd.load(job.out).wavelength == pytest.approx(1.2e-10, 1e-6, 0)


def test_a_registered_geometry_is_held_to_the_wavelength_too(job, cpu_client):
    write_poni(job)
    write(job.scan, noisy_ring(), {MONOCHROMATOR + "wavelength": (1.2, "angstrom")})
    flags = ["--geometry", cpu_client.register(job.poni, shape=SHAPE).name]
    assert "--wavelength poni" in job.refusal(*flags)
    assert "needs --poni" in job.refusal(*flags, "--wavelength", "file", check=2)
    job.run(*flags, "--wavelength", "poni")


@pytest.mark.parametrize(
    "others",
    [
        {MONOCHROMATOR + "wavelength": ([1.019, 1.0191], "angstrom")},
        {MONOCHROMATOR + "wavelength": (0.0, "angstrom")},
        {"instrument/beam/incident_wavelength": (1.5, "angstrom")},
        {"instrument/detector/detectorSpecific/photon_energy": (8000, "eV")},
    ],
)
def test_a_near_wavelength_and_a_detectors_own_setting_pass(job, others):
    write_poni(job)
    write(job.scan, noisy_ring(), others)
    job.run()
    assert powderd.load(job.out).wavelength == pytest.approx(1e-10, 1e-12, 0)


@pytest.mark.parametrize(
    "field", [MONOCHROMATOR + "wavelength", "instrument/beam/incident_wavelength"]
)
def test_a_wavelength_that_changes_along_the_scan(job, field):
    write_poni(job)
    wavelengths = [1.0, 1.0, 1.3]
    frames = np.array([ring(15 * each) for each in wavelengths], "u2")
    write(job.scan, frames, {field: (wavelengths, "angstrom")})
    for flags in ([], ["--wavelength", "file"]):
        assert "from 1 to 1.3 angstrom" in job.refusal(*flags)
    job.run("--frames", ":2", "--bins", 100)
    assert_allclose(peak(job), 1.41, atol=0.04)
    job.run("--frames", 2, "--wavelength", "file", "--bins", 100)
    assert_allclose(peak(job), 1.41, atol=0.04)


@pytest.mark.parametrize(
    ("fields", "attributes", "named"),
    [
        ({"x_pixel_size": (150, "um"), "y_pixel_size": (150e-6, "m")}, {}, "150 x 150 um"),
        ({}, {"NDArrayDimBinning": [2, 2]}, "binned"),
        (
            dict.fromkeys(["x_pixel_size", "y_pixel_size"], (PIXEL, "m")),
            {"NDArrayDimBinning": [2, 2]},
            "binned",
        ),
        ({}, {"NDArrayDimOffset": [0, 16]}, "cropped"),
        ({"image_operation/binning/x": 2}, {}, "binned"),
    ],
)
def test_a_binned_or_cropped_readout_needs_a_poni_with_a_shape(job, fields, attributes, named):
    write_poni(job)
    write(job.scan, counts(), **fields)
    with h5py.File(job.scan, "a") as file:
        file["entry/data/data"].attrs.update(attributes)
    message = job.refusal()
    assert named in message
    with job.poni.open("a") as poni:
        poni.write(message.partition("\n")[2])
    job.run("--bins", 20)
    assert_allclose(job["data/I"][0], job.pyfai(counts()[0], 20).intensity, 1e-6)


def test_a_poni_of_the_sensors_pixels_times_the_binning_passes(job):
    write_poni(job)
    size = PIXEL / 2
    write(job.scan, counts(), x_pixel_size=(size, "m"), y_pixel_size=(1e3 * size, "mm"))
    with h5py.File(job.scan, "a") as file:
        file["entry/data/data"].attrs.update(NDArrayDimBinning=[2, 2], NDArrayDimOffset=[0, 0])
    job.run("--bins", 20)
    assert_allclose(job["data/I"][0], job.pyfai(counts()[0], 20).intensity, 1e-6)
