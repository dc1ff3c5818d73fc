"""--group-by, and the metadata of merged rows, against sums of pyFAI's."""

import contextlib
import subprocess

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from small_scans import draw
from value_scans import kept, write
from valve import Valve

from support.daemon import wait_for

DELAY = np.array([5, -1, 5, 0, -1, 0, 5, 0, -1, 5, 0, -1.0])
LASER = np.array(["on10", "on2"] * 6)
I0 = np.array([1, 2, 0, 4, 5, 6, 7, 8, 9, 10, 11, 12.0])  # Frame 2 fails.
TEMP = 300 + np.arange(12.0) ** 2
FLAGS = ("--bins", 20, "--monitor", "i0", "--error-model", "poisson")


@pytest.fixture
def job(job):
    job.has_twin = True
    values = {"delay": DELAY, "laser": LASER.astype("S"), "i0": I0, "temp": TEMP}
    job.frames = write(job.scan, 12, {f"entry/{name}": value for name, value in values.items()})
    return job


def assert_rows(job, groups):
    found = kept(job)
    assert len(job["data/I"]) == len(groups)
    for row, group in enumerate(groups):
        good = [n for n in group if I0[n] > 0]
        assert job["frames/merged"][row] == len(good)
        assert_allclose(found["temp"][row], TEMP[good or group].mean(), 1e-15)
        assert found["laser"][row] == LASER[(good or group)[0]]
        assert job["input_frames/index"][job["input_frames/row"] == row].tolist() == list(group)
        if not good:
            assert np.isnan(job["data/I"][row]).all()
            continue
        parts = [
            job.pyfai(job.frames[n], 20, normalization_factor=I0[n], error_model="poisson")
            for n in good
        ]
        signal, norm, variance = (
            sum(getattr(part, name) for part in parts)
            for name in ("sum_signal", "sum_normalization", "sum_variance")
        )
        assert_allclose(job["data/I"][row], signal / norm, 1e-6)
        assert_allclose(job["data/I_errors"][row], np.sqrt(variance) / norm, 1e-6)


def test_merged_rows_average_the_values_of_their_good_frames(job):
    job.run(*FLAGS, "--merge", 5, check=3)
    assert_rows(job, [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9], [10, 11]])
    job.run(*FLAGS, "--merge", 2, "--frames", "2::3", check=3)
    assert_rows(job, [[2, 5], [8, 11]])


def test_frames_that_share_a_value_are_merged(job):
    job.run(*FLAGS, "--group-by", "delay", check=3)
    assert_rows(job, [np.flatnonzero(delay == DELAY).tolist() for delay in (-1, 0, 5)])
    assert kept(job)["delay"] == [-1, 0, 5]


def test_two_keys_and_texts_in_natural_order(job):
    job.run(*FLAGS, "--group-by", "laser", "--group-by", "delay", check=3)
    assert_rows(job, [[1, 11], [3, 5, 7], [9], [4, 8], [10], [0, 2, 6]])
    assert job["reduction/input/group_by"].tolist() == [b"laser", b"delay"]


def test_a_selection_with_a_step_and_a_group_that_failed(job):
    job.run(*FLAGS, "--keep", "late=delay>2", "--group-by", "late", "--frames", "2::3", check=3)
    assert_rows(job, [[5, 8, 11], [2]])
    assert job["frames/status"].tolist() == [0, 3]


def test_frames_without_a_value_and_readings_that_jitter(job):
    with h5py.File(job.scan, "a") as file:
        file["entry/x"] = np.where(np.arange(12) == 4, np.nan, DELAY + np.arange(12) / 1e3)
    assert "round a reading that jitters" in job.run("--group-by", "x").stderr
    done = job.run(*FLAGS, "--group-by", "step=rint(x / 0.5) * 0.5", check=3)
    assert "step is not known for 1 of the frames" in done.stderr
    assert_rows(job, [[1, 8, 11], [3, 5, 7, 10], [0, 2, 6, 9], [4]])
    assert_array_equal(kept(job)["step"], [-1, 0, 5, np.nan])


def test_groups_are_resumed_to_the_same_bits(job, bin_dir):
    count = 120
    # Neighbouring groups are interleaved, and the last one spans the scan.
    key = np.where(np.arange(count) % 7 == 0, 999, np.arange(count) // 8 * 2 + np.arange(count) % 2)
    values = {"entry/key": key, "entry/i0": np.abs(np.arange(count) - 9), "entry/t": np.sin(key)}
    values["entry/label"] = [f"n{n}" for n in range(count)]
    write(job.scan, draw(count, shape=(256, 256)), values)
    words = ["scan.h5", "--poni", job.poni, *FLAGS, "--group-by", "key", "-o", job.out]
    paths = ("data/I", "data/I_errors", "frames/merged", "input_frames/status", "monitor/data")
    job.bare(*words, "--server", job.address, check=3)
    expected = [job[path].tobytes() for path in paths], kept(job)
    job.out.unlink()

    def has_rows():
        partial = f"{job.out}.partial"
        with contextlib.suppress(OSError, KeyError), h5py.File(partial, locking=False) as file:
            return (file["entry/frames/status"][()] == 0).any()

    with contextlib.closing(Valve(job.address, job.scan.stat().st_size * 2 // 3)) as valve:
        command = [bin_dir / "powder", "integrate", *words, "--server", valve.address]
        with subprocess.Popen(map(str, command), cwd=job.folder) as process:
            try:
                wait_for(has_rows, "the first rows")
            finally:
                process.kill()
    done = job.bare(*words, "--server", job.address, "--resume", check=3)
    assert "an earlier run did" in done.stderr
    assert ([job[path].tobytes() for path in paths], kept(job)) == expected
