"""Every flag that changes the numbers, against pyFAI."""

import h5py
import numpy as np
import pytest
from cli_job import PLACEMENT, SHAPE, random_frames

PILATUS = "Detector: Pilatus200k\nDetector_config: {}\n" + PLACEMENT.replace("0.01", "0.1")
PILATUS_SHAPE = (407, 487)

FLAGS = {
    "": {},
    "--bins 33 --unit 2th_deg": {"bins": 33, "unit": "2th_deg"},
    "--split no --unit d*2_A^-2": {"split": "no", "unit": "d*2_A^-2"},
    "--split full --unit r_mm --bins 40": {"split": "full", "unit": "r_mm", "bins": 40},
    "--radial-range 5 15.5": {"radial_range": (5, 15.5)},
    "--azimuth-range -120 -.5": {"azimuth_range": (-120, -0.5)},
    "--bins 20 --azimuth-bins 8": {"bins": 20, "azimuth_bins": 8},
    "--no-solid-angle": {"correctSolidAngle": False},
    "--polarization -0.9": {"polarization_factor": -0.9},
    "--polarization 0": {"polarization_factor": 0},
    "--dummy 6": {"dummy": 6},
    "--delta-dummy 1.5 --dummy 5": {"dummy": 5, "delta_dummy": 1.5},
    "--radial-range 0 90 --empty -1e3": {"radial_range": (0, 90), "empty": -1e3},
    "--radial-range 0 90 --empty nan": {"radial_range": (0, 90), "empty": np.nan},
}


@pytest.mark.parametrize("flags", FLAGS)
def test_flags(device_job, flags):
    job = device_job
    frames = job.write(random_frames(2))
    job.run("--sums", *flags.split())
    expected = job.pyfai(frames[1], **FLAGS[flags])
    job.assert_matches(1, expected)
    if "azimuth-bins" in flags:
        np.testing.assert_allclose(job["data/azimuthal_axis"], expected.azimuthal, rtol=1e-6)


def test_corrections(device_job):
    job = device_job
    frames = job.write(random_frames(1) + 3)  # Above the dark, so that no sum cancels.
    names = ["dark", "flat", "absorption"]
    maps = dict(zip(names, np.random.default_rng(1).uniform(0.5, 2, (3, *SHAPE)), strict=True))
    job.run("--sums", *(f"--{name}={job.save(name, image)}" for name, image in maps.items()))
    job.assert_matches(0, job.pyfai(frames[0], **maps))


def test_error_models(device_job):
    job = device_job
    frames = job.write(random_frames(1) // 7)
    job.run("--error-model", "poisson", "--bins", 30)
    expected = job.pyfai(frames[0], 30, error_model="poisson")
    np.testing.assert_allclose(job["data/I_errors"][0], expected.sigma, rtol=1e-6)
    np.testing.assert_allclose(job["sums/variance"][0], expected.sum_variance, rtol=1e-6)
    job.run("--error-model", "poisson-counts", "--bins", 30)
    expected = job.pyfai(frames[0], 30, variance=frames[0])
    np.testing.assert_allclose(job["data/I_errors"][0], expected.sigma, rtol=1e-6)


def test_invalid_pixels_move_from_frame_to_frame(device_job):
    job = device_job
    job.poni.write_text(PILATUS)
    frames = random_frames(2, np.int32, PILATUS_SHAPE)
    frames[0, 3, :7] = -1
    frames[1, 9, :4] = -2
    frames[1, 200, :9] = -1  # In the gap, so masked rather than invalid.
    frames[1, 11, :2] = [1000, 1001]
    job.write(frames)
    job.run("--sums", "--bins", 50)
    job.assert_matches(1, job.pyfai(frames[1], 50))
    assert list(job["frames/invalid_pixels"]) == [7, 4]
    assert job["reduction/input/negative_values"] == b"markers"

    job.run("--sums", "--bins", 50, "--dummy", 1000, "--max-valid", 1000, "--min-valid=-1")
    invalid = (frames[1] >= 1000) | (frames[1] < -1)
    job.assert_matches(1, job.pyfai(np.where(invalid, -5, frames[1]), 50, dummy=-5))
    assert list(job["frames/invalid_pixels"]) == [0, 6]

    job.run("--sums", "--bins", 50, "--no-dummy")
    job.assert_matches(0, job.pyfai(frames[0], 50, dummy=12345))


def test_masks_add_to_each_other_and_to_the_detectors(job):
    job.poni.write_text(PILATUS)
    (frame,) = job.write(random_frames(1, shape=PILATUS_SHAPE))
    first, second, gap = np.zeros((3, *PILATUS_SHAPE), bool)
    first[:50], second[:, :80], gap[195:212] = True, True, True
    flags = ["--sums", "--bins", 50, "--mask", job.save("1.h5", first)]
    job.run(*flags, "--mask-only")
    job.assert_matches(0, job.pyfai(frame, 50, mask=first))
    job.run(*flags, "--mask", job.save("2.h5", second))
    job.assert_matches(0, job.pyfai(frame, 50, mask=first | second | gap))


def test_masks_that_look_wrong(job):
    job.write(random_frames(1))
    mask = np.ones(SHAPE, np.uint8)
    assert "masked" in job.refusal("--mask", job.save("mask.h5", mask))
    mask[0] = 0
    assert "inverted" in job.run("--mask", job.save("mask.h5", mask)).stderr


def test_a_monitor_divides_its_frame_or_fails_it(device_job):
    job = device_job
    frames = job.write(random_frames(6))
    with h5py.File(job.scan, "a") as file:
        monitor = file.create_dataset("i0", (6,), "f8", chunks=(1,), fillvalue=1)
        monitor[:5] = [0, 2.5, -1, np.nan, np.inf]
    done = job.run("--sums", "--monitor", f"{job.scan}::/i0", check=3)
    assert "1 of 6 frames (5 failed, 0 missing)" in done.stdout
    job.assert_matches(1, job.pyfai(frames[1], normalization_factor=2.5))
    assert list(job["frames/status"]) == [3, 0, 3, 3, 3, 3]
    np.testing.assert_array_equal(job["monitor/data"], [np.nan, 2.5, *[np.nan] * 4])
    assert job["monitor_applied"]


def test_merging(device_job):
    job = device_job
    frames = job.write(random_frames(8))
    monitor = np.array([1, 0, 3, 0, 0, 0, 2, 0.5])
    flags = ["--merge", 3, "--monitor", job.save("i0.h5", monitor), "--dummy", 7, "--bins", 30]
    job.run(*flags, "--sums", "--error-model", "poisson", check=3)
    for row, members in [(0, [0, 2]), (2, [6, 7])]:
        each = [
            job.pyfai(
                frames[i], 30, dummy=7, error_model="poisson", normalization_factor=monitor[i]
            )
            for i in members
        ]
        normalization = sum(one.sum_normalization for one in each)
        signal = sum(one.sum_signal for one in each)
        variance = sum(one.sum_variance for one in each)
        np.testing.assert_allclose(job["data/I"][row], signal / normalization, rtol=1e-6)
        np.testing.assert_allclose(job["data/I_errors"][row], variance**0.5 / normalization, 1e-6)
        np.testing.assert_allclose(job["sums/count"][row], sum(one.count for one in each), 1e-6)
        assert job["frames/invalid_pixels"][row] == (frames[members] == 7).sum()
    assert np.isnan(job["data/I"][1]).all()
    assert list(job["frames/index"]) == [0, 3, 6]
    assert list(job["frames/status"]) == [0, 3, 0]
    assert list(job["frames/merged"]) == [2, 0, 2]
    assert list(job["input_frames/index"]) == list(range(8))
    assert list(job["input_frames/status"]) == [0, 3, 0, 3, 3, 3, 0, 0]
    np.testing.assert_array_equal(job["monitor/data"], [4, np.nan, 2.5])


def test_float32_is_float64_rounded_with_or_without_sums(job):
    job.write(random_frames())
    job.run("--float-type", "float64", "--sums", "--bins", 30)
    exact = job["data/I"]
    np.testing.assert_array_equal(
        exact, job["sums/signal"] / job["sums/normalization"], strict=True
    )
    for flags in [[], ["--sums"]]:
        job.run(*flags, "--bins", 30)
        np.testing.assert_array_equal(job["data/I"], exact.astype(np.float32), strict=True)


def test_a_pattern_and_a_cake_from_one_pass(device_job):
    job = device_job
    frames = job.write(random_frames(2))
    job.run("--sums", "--bins", 20, "--azimuth-bins", 8, "--with-pattern")
    job.assert_matches(1, job.pyfai(frames[1], 20), "azint1d")
    job.assert_matches(1, job.pyfai(frames[1], 20, 8), "azint2d")


def test_registered_geometries(job, cpu_client):
    frames = job.write(random_frames(1))
    names = [cpu_client.register(job.poni, shape=SHAPE, bins=bins).name for bins in (10, 25)]
    job.run("--sums", "--geometry", names[0])
    job.assert_matches(0, job.pyfai(frames[0], 10))
    job.run("--sums", "--geometry", names[0], "--geometry", names[1])
    job.assert_matches(0, job.pyfai(frames[0], 25), "azint1d_2")
    assert job["azint1d_2/reduction/input/geometry"].decode() == names[1]

    assert "unknown" in job.refusal("--geometry", "unknown")
    job.write(frames.transpose(0, 2, 1))
    assert "37 x 51 but frames are 51 x 37" in job.refusal("--geometry", names[0])
