"""Dectris master files and their data files."""

import os

import h5py
import numpy as np
import pytest
from small_scans import draw

from support.scans import DATA, create, write_data, write_master


def test_a_master_takes_its_links_in_numeric_order(pixel_job):
    job, frames = pixel_job, draw(23)
    master = job.folder / "lyso_master.h5"
    files = write_master(master, frames, [2] * 11 + [1], numbered=False, digits=1)
    assert job.expect(frames, scan=master) == ""
    job.expect(frames, scan=f"{master}::/entry/data")
    job.expect(frames[2:4], scan=f"{master}::/entry/data/data_2")
    assert "would count twice" in job.refusal(files[3], scan=master)
    done = job.bare(master, "--poni", job.poni, "-o", files[5], "--force", check=1)
    assert "input" in done.stderr


@pytest.mark.parametrize(
    ("counts", "absent", "options", "guess"),
    [
        ([3, 3, 3, 2], [2, 3], {}, False),
        ([3, 3, 3, 2], [0, 1, 2, 3], {}, False),
        ([2, 5, 1, 3], [0, 2], {"announced": False}, False),
        ([2, 5, 1, 3], [1], {"numbered": False}, False),
        ([3, 3, 3, 3], [1, 3], {"numbered": False, "announced": False}, True),
    ],
)
def test_dangling_links_keep_their_rows(pixel_job, counts, absent, options, guess):
    job, frames = pixel_job, draw(sum(counts))
    files = write_master(job.scan, frames, counts, **options)
    for number in absent:
        files[number].unlink()
    missing = np.flatnonzero(np.isin(np.repeat(range(len(counts)), counts), absent))
    stderr = job.expect(frames, missing=missing)
    assert [file.name in stderr for file in files] == [n in absent for n in range(len(files))]
    assert ("are assumed" in stderr) == guess


def test_data_files_that_are_short_cut_or_no_files(pixel_job):
    job, frames = pixel_job, draw(15)
    files = write_master(job.scan, frames, [3] * 5)
    write_data(files[0], frames[:2], first=0)
    files[1].write_bytes(files[1].read_bytes()[:-100])
    files[3].unlink()
    os.mkfifo(files[3])
    with h5py.File(files[0], "a") as file:
        file[DATA].attrs["image_nr_high"] = 3
    stderr = job.expect(frames, missing=[2], failed=[3, 4, 5, 9, 10, 11])
    for cause in ["holds only 2 of its frames", "truncated", "not a regular file"]:
        assert cause in stderr
    assert job.expect(frames, "--frames", "6:9", numbers=[6, 7, 8]) == ""


def test_an_aborted_series_keeps_its_rows(pixel_job):
    job, frames = pixel_job, draw(6)
    files = write_master(job.scan, frames, [3, 3])
    write_data(files[1], frames[3:4], first=3)
    assert "announces 6 frames, but holds 4" in job.expect(frames, missing=[4, 5])
    with h5py.File(files[1], "a") as file:
        file[DATA].attrs["image_nr_high"] = 6
    assert files[1].name in job.expect(frames, missing=[4, 5])


def test_a_master_that_links_to_one_file_many_times(pixel_job):
    job, frames = pixel_job, draw(3)
    write_data(job.folder / "data.h5", frames, first=0)
    with create(job.scan) as file:
        for number in range(1, 5):
            file[f"entry/data/data_{number:06}"] = h5py.ExternalLink("data.h5", DATA[1:])
    job.expect(np.tile(frames, (4, 1, 1)))


def test_a_master_with_nothing_but_dangling_links(job):
    for file in write_master(job.scan, draw(4), [2, 2], announced=False):
        file.unlink()
    assert "scan_data_000002.h5" in job.refusal()


@pytest.mark.parametrize("field", ["detector/saturation_value", "detector/pixel_mask", "name"])
def test_a_file_that_describes_the_scan_is_an_input(job, field):
    write_master(job.scan, draw(2), [2])
    content = (meta := job.save("meta.h5", 1000)).read_bytes()
    with h5py.File(job.scan, "a") as file:
        file[f"entry/instrument/{field}"] = h5py.ExternalLink(meta.name, "/data")
    flags = ["--poni", job.poni, "--mask-only", "--server", job.address, "--force"]
    assert "never replaced" in job.bare(job.scan, *flags, "-o", meta, check=1).stderr
    assert meta.read_bytes() == content
