"""A run fills no disk, removes nothing but its own, and shows no one what was private."""

import os
import stat
import struct

import h5py
import numpy as np
import pytest
from cli_job import SHAPE, random_frames

from support.scans import DATA, create, write_data, write_master, write_virtual

ANNOUNCED = 100_000_000
NIMAGES = "entry/instrument/detector/detectorSpecific/nimages"
CAPS = ["prlimit", "--cpu=20", f"--fsize={64 << 20}", f"--data={2 << 30}"]
FRAMES = random_frames(5)


def write_aborted(job, layout, announced=ANNOUNCED):
    shape = (announced, *SHAPE)
    if layout in ("dangling link", "no data file"):
        first, second = write_master(job.scan, random_frames(6), [5, 1])
        second.unlink()
        write_data(first, FRAMES, first=0)
        if layout == "no data file":
            first.unlink()
        with h5py.File(job.scan, "a") as file:
            file[NIMAGES][()] = announced
    elif layout.startswith("room"):
        with create(job.scan, "v110" if "growing" in layout else "earliest") as file:
            options = {"chunks": (4 if "chunks" in layout else 1, *SHAPE), "compression": "gzip"}
            file.create_dataset(DATA, shape, "u2", maxshape=(None, *SHAPE), **options)[:5] = FRAMES
    else:
        rows = [np.s_[:20], np.s_[20:]] if layout == "modules" else [np.s_[:]]
        parts = []
        for number, part in enumerate(rows):
            frames = FRAMES[:, part]
            own = (announced, *frames.shape[1:])
            with create(job.folder / f"{number}.h5") as file:
                file.create_dataset(DATA, own, "u2", chunks=(1, *own[1:]))[:5] = frames
            parts.append((np.s_[:, part], f"{number}.h5", DATA, own))
        if layout == "absent source":
            write_data(job.folder / "0.h5", FRAMES)
            parts = [(np.s_[:5], "0.h5", DATA, FRAMES.shape)]
            parts.append((np.s_[5:], "absent.h5", DATA, (announced - 5, *SHAPE)))
        with create(job.scan) as file:
            write_virtual(file, shape, "u2", parts)


@pytest.mark.parametrize(
    "layout",
    [
        "dangling link",
        "room",
        "room in chunks",
        "room growing",
        "virtual",
        "absent source",
        "modules",
    ],
)
def test_a_long_missing_tail_is_a_count(job, layout):
    write_aborted(job, layout)
    done = job.run("--sums", "--split", "no", check=3, prefix=CAPS)
    assert f"5 of {ANNOUNCED} frames (0 failed, {ANNOUNCED - 5} missing)" in done.stdout
    assert f"the last {ANNOUNCED - 5} of the {ANNOUNCED} images" in done.stderr
    assert ("data_000002.h5" in done.stderr) == (layout == "dangling link")
    assert job["reduction/input/frames_expected"] == ANNOUNCED
    np.testing.assert_array_equal(job["sums/signal"].sum(1), FRAMES.sum((1, 2)))
    words = [job.scan, "--poni", job.poni, "--server", job.address, "-o", job.out]
    assert "missing)" in job.bare(*words, "--sums", "--split", "no", "--resume", check=3).stdout


def test_a_series_of_which_nothing_was_stored(job):
    write_aborted(job, "no data file")
    assert f"{ANNOUNCED} missing" in job.run(check=3, prefix=CAPS).stdout
    assert list(job["frames/status"]) == [2]


def test_frames_of_a_long_tail_get_rows_if_they_are_asked_for(job):
    write_aborted(job, "dangling link", 20_000)
    assert "5 frames" in job.run("--frames", ":5").stdout
    assert "5 of 7 frames" in job.run("--frames", ":7", check=3).stdout
    assert "2 of 10000 frames" in job.run("--frames", "1::2", check=3).stdout
    assert "3 of 10000 frames" in job.run("--frames", "::2", check=3).stdout
    assert "Integrated 3 frames" in job.run("--frames=-3:").stdout
    job.run("--map", 100, 200, "--bins", 2, check=3)
    assert list(np.bincount(job["frames/status"])) == [5, 0, 19_995]
    job.run("--monitor", job.save("i0.h5", np.arange(1, 20_001)), check=3)
    assert list(job["monitor/data"]) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("name", ["out.h5", "out.xye"])
def test_a_result_that_cannot_fit_is_refused_before_it_starts(job, small_disk, name):
    job.write(random_frames(300))
    words = [job.scan, "--poni", job.poni, "--server", job.address, "-o", f"disk/{name}"]
    with small_disk(job.folder / "disk", 1 << 20):
        assert "MiB, but its disk has 1.0 MiB free" in job.bare(*words, check=1).stderr
        assert os.listdir(job.folder / "disk") == []
        job.bare(*words, "--frames", ":20")


def test_a_result_larger_than_any_disk_is_refused(job):
    write_aborted(job, "dangling link")
    flags = ["--frames", ":2000000", "--bins", 3000, "--azimuth-bins", 360, "--sums"]
    assert "but its disk has" in job.refusal(*flags, prefix=CAPS)


@pytest.mark.parametrize("flags", [[], ["--force"], ["--resume"]])
@pytest.mark.parametrize("kind", ["link", "folder", "folder with a journal"])
@pytest.mark.parametrize("name", ["out.xye", "out.h5"])
def test_what_only_has_the_name_of_a_partial_result_is_left_alone(job, name, kind, flags):
    job.write(FRAMES)
    partial = job.folder / f"{name}.partial"
    folder = job.folder / "theirs" if kind == "link" else partial
    folder.mkdir()
    if kind == "link":
        partial.symlink_to(folder)
    names = ["0", "1", "2024", *["journal"] * ("journal" in kind)]
    for each in names:
        (folder / each).write_text("precious\n\n1\n")
    words = [job.scan, "--poni", job.poni, "--server", job.address, "-o", name, *flags]
    assert f"{name}.partial" in job.bare(*words, check=1).stderr
    assert {p.name: p.read_text() for p in folder.iterdir()} == dict.fromkeys(
        names, "precious\n\n1\n"
    )


def test_a_file_with_the_name_of_a_draft_is_left_alone(job):
    job.write(FRAMES)
    (draft := job.folder / "out.h5.partial.new").write_text("precious")
    assert "is in the way" in job.refusal("--force")
    assert draft.read_text() == "precious"


def access(path):
    found = path.stat()
    return stat.S_IMODE(found.st_mode), found.st_uid, found.st_gid


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o444, 0o664])
@pytest.mark.parametrize(("name", "made"), [("a.h5", "a.h5"), ("a.xye", "a_*.xye")])
def test_force_keeps_who_may_read(job, name, made, mode):
    job.write(FRAMES)
    words = [job.scan, "--poni", job.poni, "--server", job.address, "-o", name, "--force"]
    job.bare(*words, "--frames", ":3", umask=0o027)
    for path in job.folder.glob(made):
        assert access(path)[0] == 0o640
        path.chmod(mode)
        if os.geteuid() == 0:
            os.chown(path, 1234, 5678)
        before = access(path)
    job.bare(*words, umask=0o022)
    assert {access(path) for path in job.folder.glob(made)} == {before}


def test_force_keeps_an_access_list(job):
    job.write(FRAMES)
    job.run()
    # Linux's form of user::rw-, user:1234:r--, group::---, mask::r--, other::---.
    entries = [(1, 6, -1), (2, 4, 1234), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    listed = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in entries)
    try:
        os.setxattr(job.out, "system.posix_acl_access", listed)
    except OSError as refusal:
        pytest.skip(f"this file system has no access lists: {refusal}")
    job.bare(job.scan, "--poni", job.poni, "--server", job.address, "-o", job.out, "--force")
    assert os.getxattr(job.out, "system.posix_acl_access") == listed
