"""Lists of pixels against NumPy, and of peaks against the spots that were put there."""

import h5py
import nexus_scans
import numpy as np
import pytest
from cli_job import remarks
from numpy.testing import assert_allclose, assert_array_equal
from spotty_scans import SPOT, assert_pixels, spotty_frames

BINS = ["--bins", 20]


@pytest.mark.parametrize("dtype", ["u1", "i2", "u4", "f4"])
def test_valid_unmasked_pixels_are_listed_in_their_type(device_job, dtype):
    job, frames = device_job, spotty_frames(5, dtype)[0]
    frames[:, 5, 5] = np.inf if dtype == "f4" else np.iinfo(dtype).max
    mask = np.random.default_rng(1).random(frames.shape[1:]) < 0.3
    job.write(frames)
    flags = [
        "--mask",
        job.save("mask.h5", mask * 1),
        "--monitor",
        job.save("i0.h5", [1, 2, 0, 4, 5]),
    ]
    job.run(*BINS, "--pixels-above", 30, *flags, "--azimuth-bins", 3, check=3)
    listed = (frames > 30) & ~mask
    listed[:, 5, 5] = listed[2] = False
    assert_pixels(job.out, frames, listed)
    assert_array_equal(job["pixels/found"], job["pixels/nnz"])


def test_frames_that_the_client_converts_are_listed_as_float32(job):
    frames = spotty_frames(3)[0]
    nexus_scans.write(job.scan, frames, {"data/data_offset": -4.0, "data/data_scaling_factor": 0.5})
    job.run(*BINS, "--pixels-above", 13)
    assert_pixels(job.out, (frames.astype("f4") - 4) / 2, frames > 30)
    job.write(frames.astype("i8"))
    job.run(*BINS, "--pixels-above", 30)
    assert_pixels(job.out, frames.astype("f4"), frames > 30)


def test_lists_are_in_the_order_of_a_map_and_in_the_frames_own_orientation(job):
    frames = job.write(spotty_frames(8)[0])
    flags = ["--frames", "2:", "--map", 2, 3, "--snake", "--orientation", 2]
    job.run(*BINS, "--pixels-above", 30, "--peaks", *flags)
    order = [2, 3, 4, 7, 6, 5]
    assert_pixels(job.out, frames[order], frames[order] > 30)
    assert_array_equal(job["frames/index"], order)


def test_peaks_are_where_the_spots_are(device_job):
    job, (frames, centres) = device_job, spotty_frames(8)
    job.write(frames)
    flags = [*BINS, "--peaks", "--no-solid-angle", "--peak-snr", 6]
    job.run(*flags, "--monitor", 2)
    assert list(job["peaks/nnz"]) == list(job["peaks/found"]) == [len(each) for each in centres]
    found = np.c_[job["peaks/row"], job["peaks/col"]]
    assert_allclose(found, np.concatenate(centres), atol=0.1)
    assert_allclose(job["peaks/intensity"], SPOT.sum() / 2, 0.06)
    assert_allclose(job["peaks/sigma"], np.sqrt(7 * 21) / 2, 0.25)
    for stricter in (["--peak-connected", 6], ["--peak-noise", 50]):
        job.run(*flags, *stricter)
        assert job["peaks/found"].sum() == len(job["peaks/row"]) == 0


def test_lists_that_are_cut_say_so_also_when_the_run_is_resumed(job):
    frames = job.write(spotty_frames(7)[0])
    flags = [*BINS, "--pixels-above", 80, "--max-pixels", 12, "--peaks", "--peak-snr", 6]
    flags += ["--max-peaks", 5]
    said = remarks(job.run(*flags))
    assert "4 frames have more pixels above the cut" in said and "--max-pixels 30 keeps" in said
    assert "1 frame has more peaks" in said and "--max-peaks 6 keeps" in said
    bright = frames > 80
    assert_pixels(
        job.out, frames, bright & (bright.reshape(7, -1).cumsum(1) <= 12).reshape(bright.shape)
    )
    assert_array_equal(job["pixels/found"], bright.sum((1, 2)))
    assert (job["peaks/found"][6], job["peaks/nnz"][6]) == (6, 5)

    with h5py.File(job.out, "r+") as file:
        file["entry/frames/status"][4] = 255
    job.out.rename(f"{job.out}.partial")
    words = [job.scan, "--poni", job.poni, "--server", job.address, "-o", job.out, "--resume"]
    refusal = job.bare(*words, *flags[:-1], 6, check=1).stderr
    assert "max_peaks was 5 and is now 6" in refusal
    assert said in job.bare(*words, *flags).stderr
    assert_array_equal(job["pixels/nnz"], np.minimum(bright.sum((1, 2)), 12))


def test_imaged11_reads_the_pixels(job):
    sparse = pytest.importorskip("ImageD11.sparseframe", reason="ImageD11 is not installed")
    frames = job.write(spotty_frames(7)[0])
    job.run(*BINS, "--pixels-above", 80)
    scan = sparse.SparseScan(job.out, "entry/pixels")
    assert_array_equal(scan.to_dense(), np.where(frames > 80, frames, 0), strict=True)
    scan.cplabel()
    assert list(scan.nlabels) == list(range(7))
