"""Which values are markers, with no flag to say so."""

import h5py
import numpy as np
import pytest
from nexus_scans import PLAIN, SHAPE, assert_counted, counts, write, write_poni

import powderd

PILATUS = (195, 487)
FLAT = np.random.default_rng(0).normal(1, 0.02, SHAPE)


def pilatus(count, mean=20, gaps=True, shape=SHAPE, seed=1):
    frames = counts(count, "i4", mean, shape, seed)
    frames[:, np.random.default_rng(seed).random(shape) < 0.003] = -2
    if gaps:
        frames[:, 30:34] = frames[:, :, 50:52] = -1
    return frames


def noise(count, sigma, mean=0, shape=SHAPE, seed=1):
    return np.random.default_rng(seed).normal(mean, sigma, (count, *shape))


def with_patch(frames):
    frames[:, 10:16, 10:19] = -1
    return frames


def photons(count, **options):
    return np.maximum(noise(count, 0.4, **options).round(), -1).astype("i2")


MARKED = {
    "gaps and bad pixels": pilatus,
    "sparse": lambda n, **o: pilatus(n, 0.02, **o),
    "one module": lambda n, **o: pilatus(n, 0.02, gaps=False, **o),
    "a patch": lambda n, **o: with_patch(counts(n, "i4", 0.05, **o)),
    "sums of ten": lambda n, **o: (
        pilatus(10 * n, 0.3, **o).reshape(10, n, -1, o["shape"][1]).sum(0)
    ),
    "sums of any number": lambda n, **o: pilatus(n, **o).cumsum(0).astype("i4"),
    "as floats": lambda n, **o: pilatus(n, **o).astype("f4"),
    "scaled": lambda n, **o: pilatus(n, **o).astype("f4") / 8,
    "flat-corrected": lambda n, **o: (pilatus(n, **o) * FLAT).astype("f4"),
    "copies": lambda n, **o: pilatus(1, **o).repeat(n, 0),
}
MEASURED = {
    "float noise": lambda n, **o: noise(n, 2, **o).astype("f4"),
    "rounded noise": lambda n, **o: noise(n, 2, **o).round().astype("i4"),
    "photons": photons,
    "copies of photons": lambda n, **o: photons(1, **o).repeat(n, 0),
    "photons in keV": lambda n, **o: photons(n, **o).astype("f4") * 12.5,
    "few below zero": lambda n, **o: noise(n, 5, 15, **o).astype("f4"),
    "too much dark": lambda n, **o: counts(n, "i4", 1, **o) - 3,
    "a fixed dark": lambda n, **o: counts(n, "i4", 0.1, **o) - counts(1, "i4", 0.1, o["shape"], 99),
    "differences": lambda n, **o: np.diff(counts(n + 1, "i4", 0.05, **o), axis=0),
}


@pytest.mark.parametrize("count", [1, 5])
@pytest.mark.parametrize("kind", [*MARKED, *MEASURED])
def test_negative_values_are_markers_or_data_whatever_the_poni_says(job, kind, count):
    marked = kind in MARKED
    # Each kind with the name that suggests the other.
    write_poni(job, "Detector" if marked else "Pilatus100k")
    frames = (MARKED | MEASURED)[kind](count, shape=SHAPE if marked else PILATUS, seed=count)
    write(job.scan, frames)
    done = job.run(*PLAIN)
    assert_counted(job, frames, frames >= 0 if marked else True)
    assert powderd.load(job.out).settings["negative_values"] == ("markers" if marked else "data")
    (line,) = (line for line in done.stderr.splitlines() if "invalid pixels" in line)
    assert ("negative values are data" in line) != marked


def test_marked_gaps_among_noise_are_left_out_and_the_noise_counts(job):
    write_poni(job)
    frames = noise(3, 2).round().astype("i4")
    valid = np.ones(SHAPE, bool)
    frames[:, 30:34], valid[30:34] = -1, False
    write(job.scan, frames)
    job.run(*PLAIN)
    assert_counted(job, frames, valid)


@pytest.mark.parametrize(
    ("stored", "marker", "summed"),
    [("u4", 2**32 - 1, "u8"), ("u4", 2**32 - 2, "u4"), ("u2", 65535, "i4")],
)
def test_sums_of_markers_are_invalid(job, stored, marker, summed):
    write_poni(job)
    frames, valid = counts(20, stored), counts(1, seed=2)[0] < 32
    valid[30:34] = False
    frames[:, ~valid] = marker
    write(job.scan, sums := frames.reshape(10, 2, *SHAPE).sum(0, dtype=summed))
    job.run(*PLAIN)
    assert_counted(job, sums, valid)


@pytest.mark.parametrize(("stored", "count", "dead"), [("u2", 20, 3), ("u4", 20, 1), ("u4", 4, 3)])
def test_sums_of_dead_pixels_are_invalid_with_no_gap(job, stored, count, dead):
    write_poni(job)
    frames, valid = counts(count, stored), np.ones(SHAPE, bool)
    valid[40, :dead] = False
    frames[:, ~valid] = np.iinfo(stored).max
    write(job.scan, sums := frames.sum(0, keepdims=True))
    job.run(*PLAIN)
    assert_counted(job, sums, valid)


@pytest.mark.parametrize(("value", "pixels"), [(65535, 9), (2 * 65535, 1), (10**6, 9)])
def test_large_counts_are_not_taken_for_sums_of_markers(job, value, pixels):
    write_poni(job)
    frames = counts(2, "u4")
    frames[:, 40, :pixels] = value
    write(job.scan, frames)
    job.run(*PLAIN)
    assert_counted(job, frames, True)


@pytest.mark.parametrize(("dtype", "count"), [("f4", 1), ("i4", 6)])
def test_markers_that_a_subtraction_spared_are_left_out_and_the_noise_counts(job, dtype, count):
    write_poni(job)
    raw = pilatus(count)
    write(job.scan, frames := np.where(raw < 0, raw, noise(count, 5)).astype(dtype))
    job.run(*PLAIN)
    assert_counted(job, frames, raw >= 0)


@pytest.mark.parametrize("mean", [0.05, 50])
def test_a_few_of_both_markers_in_a_lone_frame(job, mean):
    write_poni(job)
    frames = counts(1, "i4", mean)
    frames.flat[:1200:100] = [-1, -2] * 6
    write(job.scan, frames)
    job.run(*PLAIN)
    assert_counted(job, frames, frames >= 0)


def test_noise_that_goes_below_zero_only_late_is_data(job):
    write_poni(job, "Pilatus100k")
    frames = noise(13, 5, shape=PILATUS).round().astype("i4")
    frames[:10] += 200
    write(job.scan, frames)
    job.run(*PLAIN)
    assert_counted(job, frames, True)


def test_infinite_pixels_are_invalid(job):
    write_poni(job)
    frames = noise(2, 5).astype("f4")
    frames[0, 40, 40], frames[1, 9, 9] = np.inf, -np.inf
    write(job.scan, frames)
    job.run(*PLAIN)
    assert_counted(job, frames, np.isfinite(frames))


@pytest.mark.parametrize("role", ["dark", "flat"])
@pytest.mark.parametrize("dtype", ["u2", "u4"])
def test_a_marker_in_a_correction_masks_its_pixel(job, role, dtype):
    write_poni(job)
    write(job.scan, frames := counts())
    image = np.ones(SHAPE, dtype)
    image[40, 40] = np.iinfo(dtype).max
    job.run(*PLAIN, f"--{role}", job.save("image.h5", image))
    assert_counted(job, frames - (1.0 if role == "dark" else 0), image == 1)


def test_the_first_frames_decide_whatever_is_selected(job):
    write_poni(job)
    frames = np.concatenate([photons(8), with_patch(counts(2, "i2"))])
    write(job.scan, frames)
    job.run(*PLAIN, "--frames", "8:")
    assert_counted(job, frames[8:], True)


def test_flags_overrule_the_judgement(job):
    write_poni(job)
    write(job.scan, frames := pilatus(2))
    for flags in (["--no-dummy"], ["--min-valid=-inf"]):
        job.run(*PLAIN, *flags)
        assert_counted(job, frames, True)
    job.run(*PLAIN, "--dummy", 20)
    assert_counted(job, frames, (frames >= 0) & (frames != 20))
    write(job.scan, frames := photons(2))
    job.run(*PLAIN, "--min-valid", 0)
    assert_counted(job, frames, frames >= 0)


@pytest.mark.parametrize(
    ("dtype", "marker"),
    [
        ("u1", 255),
        ("u2", 65535),
        ("u4", 2**32 - 1),
        ("u4", 2**32 - 2),
        ("i2", -(2**15)),
        ("i4", 2**31 - 1),
        ("i8", 2**32 - 1),
        ("i8", -(2**63)),
        ("u8", 2**64 - 1),
        ("f4", 2**32 - 1),
        ("f8", 2**32 - 2),
        ("f8", -(2**31)),
    ],
)
def test_a_types_markers_are_invalid_with_a_plain_poni(device_job, dtype, marker):
    write_poni(device_job)
    frames, valid = counts(dtype=dtype), counts(seed=2) < 28
    frames[~valid] = marker
    write(device_job.scan, frames)
    device_job.run(*PLAIN)
    assert_counted(device_job, frames, valid)


@pytest.mark.parametrize("merge", [1, 2])
def test_a_saturated_ring_is_nan_and_a_saturated_frame_fails(job, merge):
    write_poni(job)
    frames = counts(4)
    rows, columns = np.indices(SHAPE) + 0.5
    frames[:2, np.abs(np.hypot(rows - 20, columns - 36) - 15) < 3] = frames[2:] = 65535
    write(job.scan, frames)
    flags = [*PLAIN, "--unit", "r_mm", "--radial-range", 0, 6, "--merge", merge]
    assert "no valid pixel" in job.run(*flags, check=3).stderr
    result = powderd.load(job.out)
    assert (result.status[0], result.status[-1]) == (0, 1)
    radius, pattern = result.radial / 0.075, result.intensity[0]
    beyond = radius - 100 / 75 > np.hypot(43.5, 43.5)
    assert np.isnan(pattern[np.abs(radius - 15) < 1.5]).tolist() == [True]
    assert beyond.any()
    assert not pattern[beyond].any()
    np.testing.assert_array_equal(result.unreached, beyond)
    job.run(*flags, "--empty", 0, check=3)
    np.testing.assert_array_equal(job["data/I"][0], np.nan_to_num(pattern))


def test_a_real_eiger_scan_with_a_plain_poni(job, data_dir):
    scan = data_dir / "frames/eiger4m_u32_protein_dense.h5"
    write_poni(job, centre=(1000, 1000))
    job.run(*PLAIN, scan=scan)
    with h5py.File(scan) as file:
        frames = file["entry/data/data"][()]
    assert_counted(job, frames, frames < 2**32 - 2)
