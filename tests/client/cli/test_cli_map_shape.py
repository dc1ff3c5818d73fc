"""`--map` against the shape that the files give the scan."""

import numpy as np
import pytest
from small_scans import SHAPE, draw

from support.scans import create, store, write_data, write_master


def accepts(job, rows, columns, *flags, **options):
    job.run("--bins", 5, "--map", rows, columns, *flags, **options)
    return job["map/data/I"].shape == (rows, columns, 5)


def refusal(job, rows, columns, *flags, **options):
    return job.refusal("--map", rows, columns, *flags, check=2, **options)


@pytest.mark.parametrize("recorded", [False, True])
def test_a_mesh_keeps_its_shape(job, recorded):
    flags = [] if recorded else ["--channel", "all"]
    with create(job.scan) as file:
        store(file, draw(12) if recorded else draw(12).reshape(3, 4, *SHAPE))
        if recorded:
            file["entry/scan_shape"] = [3, 4]
    for shape in (4, 3), (2, 6), (6, 2), (1, 12):
        assert "holds 3 rows of 4 points; give --map 3 4" in refusal(job, *shape, *flags)
    assert accepts(job, 3, 4, *flags)
    assert accepts(job, 2, 4, *flags, "--frames", "4:")
    assert accepts(job, 1, 3, *flags, "--frames", "5:8")
    for thinning in ["--merge", 2], ["--frames", "::2"]:
        assert "give --map 3 2" in refusal(job, 2, 3, *flags, *thinning)
        assert accepts(job, 3, 2, *flags, *thinning)
    assert "leave out --map" in refusal(job, 2, 4, *flags, "--frames", "1:9")


def test_repeats_at_each_point_that_are_merged(job):
    write_data(job.scan, draw(12).reshape(6, 2, *SHAPE))
    assert accepts(job, 2, 3, "--channel", "all", "--merge", 2)
    assert accepts(job, 2, 3, "--channel", 1)


def test_an_aborted_mesh(job):
    with create(job.scan) as file:
        store(file, draw(10))
        file["entry/diamond_scan/scan_shape"] = [3, 4]
    assert "give --map 2 4" in refusal(job, 4, 2, "--frames", ":8")
    assert accepts(job, 2, 4, "--frames", ":8")


@pytest.mark.parametrize(
    ("counts", "shape", "flags", "message"),
    [
        ([5, 4, 3], (3, 4), [], "3 files, one for each row, hold 5, 4 and 3 frames; leave out"),
        ([4, 4, 4], (4, 3), [], "hold 4 frames each; give --map 3 4"),
        ([4, 4, 4], (2, 3), ["--merge", 2], "give --map 3 2"),
        ([5, 5, 5], (3, 4), ["--frames", ":12"], "hold 5, 5 and 2 frames"),
        ([4, 4, 4], (3, 4), [], None),
        ([5, 4, 4], (3, 4), ["--frames", "1:"], None),
        ([5, 5, 2], (3, 4), [], None),
        ([4, 4, 4], (2, 6), [], None),
        ([1, 1, 1], (1, 3), [], None),
    ],
)
def test_a_file_for_each_row(job, counts, shape, flags, message):
    first, *others = [write_data(job.folder / f"row_{n}.h5", draw(c)) for n, c in enumerate(counts)]
    words = [first, *others, "--poni", job.poni, "--server", job.address, "-o", job.out]
    done = job.bare(*words, "--map", *shape, *flags, check=2 if message else 0)
    assert message in done.stderr if message else job["map/data/I"].shape[:2] == shape


def test_dectris_data_files_are_cut_anywhere(job):
    files = write_master(job.scan, draw(12), [4, 4, 4])
    assert accepts(job, 4, 3)
    cube = job["map/data/I"]
    words = [*files, "--poni", job.poni, "--server", job.address, "-o", job.out, "--force"]
    job.bare(*words, "--bins", 5, "--map", 4, 3)
    np.testing.assert_array_equal(job["map/data/I"], cube)
