"""Virtual datasets: channels, BLISS files, modules, and sources that are absent or grow."""

import os

import h5py
import hdf5plugin
import numpy as np
import pytest
from small_scans import DECODED, SHAPE, draw

from support import scans
from support.scans import DATA, create, write_data, write_virtual


def test_channels(pixel_job):
    job, frames = pixel_job, draw(12).reshape(6, 2, *SHAPE)
    write_data(job.folder / "a.h5", frames[:4], chunks=(1, 1, *SHAPE))
    write_data(job.folder / "b.h5", frames[4:, 0])
    with create(job.scan) as file:
        parts = [
            (np.s_[:4], "a.h5", DATA, (4, 2, *SHAPE)),
            (np.s_[4:, 0], "b.h5", DATA, (2, *SHAPE)),
            (np.s_[4:, 1], "c.h5", DATA, (2, *SHAPE)),
        ]
        write_virtual(file, frames.shape, "u2", parts)
        file["entry/data/channel"] = ["threshold_1", "threshold_2"]
    assert "give --channel threshold_1, threshold_2, a number from 0 to 1" in job.refusal()
    assert "no channel 2" in job.refusal("--channel", "2")
    assert job.expect(frames[:, 0], "--channel", "0") == ""
    assert "c.h5" in job.expect(frames[:, 1], "--channel", "threshold_2", missing=[4, 5])
    job.expect(frames.reshape(12, *SHAPE), "--channel", "all", missing=[9, 11])
    with h5py.File(job.scan, "a") as file:
        file["entry/detector/data"] = h5py.SoftLink("/entry/data/data")
    job.expect(frames[:, 0], "--channel", "threshold_1", "--dataset", "entry/detector/data")
    assert "no channels" in job.refusal("--channel", "1", scan="b.h5")

    for options in [{"chunks": 4}, {"chunks": (4, 1, *SHAPE), "codec": "gzip"}]:
        write_data(job.scan, frames, **options)
        job.expect(frames[:, 1], "--channel", "1")
    write_data(job.scan, frames[:, 1:])
    job.expect(frames[:, 1])


def test_a_bliss_dataset(pixel_job):
    job, frames = pixel_job, draw(5)
    lima = "/entry_0000/ESRF-ID11/eiger/data"
    with create(job.folder / "sample/sample_0001.h5") as file:
        for scan in (1, 2):
            parts = []
            for number, where in enumerate([np.s_[:3], np.s_[3:]]):
                path = f"scan000{scan}/eiger_000{number}.h5"
                write_data(job.folder / "sample" / path, frames[where] + scan, lima)
                parts.append((where, path, lima, frames[where].shape))
            name = f"/{scan}.1/instrument/eiger/data"
            write_virtual(file, frames.shape, "u2", parts, name)
            file[f"{scan}.1/measurement/eiger"] = h5py.SoftLink(name)
            file[f"{scan}.1/measurement/motor"] = h5py.SoftLink("/nowhere")
            file[f"{scan}.1/measurement/mca"] = np.ones((5, 64))
    with create(job.scan) as file:
        for scan in (1, 2):
            file[f"sample_{scan}.1"] = h5py.ExternalLink("sample/sample_0001.h5", f"/{scan}.1")
    message = job.refusal()
    assert "/sample_1.1/instrument/eiger/data (5 x 19 x 23)" in message
    assert "/sample_2.1/instrument/eiger/data (5 x 19 x 23)" in message
    assert job.expect(frames + 2, scan="scan.h5::/sample_2.1") == ""
    job.expect(frames + 1, scan="scan.h5::/sample_1.1/measurement/eiger")


def write_alternating(job, sources, declared):
    """A virtual dataset that takes its frames from two sources in turn."""
    with create(job.scan) as file:
        parts = []
        for number, frames in enumerate(sources):
            write_data(job.folder / f"{number}.h5", frames)
            link = f"/entry/data/data_00000{number + 1}"
            file[link] = h5py.ExternalLink(f"{number}.h5", DATA)
            parts.append((np.s_[number::2], ".", link, frames.shape))
        write_virtual(file, (2 * len(frames), *SHAPE), declared, parts)


@pytest.mark.parametrize(
    ("stored", "declared", "decoded"),
    [(["u2", "u2"], "i8", False), (["u4", "u4"], "u1", False), (["u2", "i4"], "f8", True)],
)
def test_a_virtual_dataset_of_another_type_gives_its_sources(pixel_job, stored, declared, decoded):
    job, frames = pixel_job, draw(4, int) * 7
    write_alternating(job, [frames[n::2].astype(t) for n, t in enumerate(stored)], declared)
    assert (DECODED in job.expect(frames)) == decoded


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(("narrow", "wide"), [("u2", "u4"), ("u1", "u2"), ("i1", "u2")])
def test_markers_stay_markers_in_a_wider_type(job, narrow, wide, nested):
    frames = draw(1, narrow)
    marked = np.zeros(SHAPE, bool)
    marked[3, 4:6] = True
    frames[0, 3, 4:6] = np.iinfo(narrow).max, np.iinfo(narrow).min or np.iinfo(narrow).max
    write_alternating(job, [frames, draw(1, wide)], "i8")
    if nested:
        inner = job.scan.rename(job.folder / "inner.h5")
        with create(job.scan) as file:
            halves = np.s_[:, :8], np.s_[:, 8:]
            parts = [(half, inner.name, DATA, (2, *SHAPE), half) for half in halves]
            write_virtual(file, (2, *SHAPE), "i8", parts)
    job.run("--sums", "--max-valid", 1000)
    job.assert_matches(0, job.pyfai(frames[0], mask=marked))


def test_virtual_frames_with_no_source_are_missing(pixel_job):
    job, frames = pixel_job, draw(10)
    write_data(job.folder / "100%.h5", frames[:2])
    write_data(job.folder / "short.h5", frames[3:4])
    write_data(job.folder / "other.h5", frames[9:])
    with create(job.scan) as file:
        parts = [
            (np.s_[:2], "100%%.h5", DATA, (2, *SHAPE)),
            (np.s_[3:6], "short.h5", DATA, (3, *SHAPE)),
            (np.s_[6:8], "other.h5", "/absent", (2, *SHAPE)),
            (np.s_[8:], "absent.h5", DATA, (2, *SHAPE)),
            (np.s_[9:], "other.h5", DATA, (1, *SHAPE)),
        ]
        write_virtual(file, frames.shape, "u2", parts)
    stderr = job.expect(frames, missing=[2, 4, 5, 6, 7, 8])
    for cause in ["no source is mapped", "short.h5", "there is no /absent", "absent.h5"]:
        assert cause in stderr


def test_modules_and_the_gap_between_them(job):
    frames = draw(5)
    write_data(job.folder / "top.h5", frames[:, :8], unwritten=[1])
    write_data(job.folder / "bottom.h5", frames[:3, 10:], codec="gzip")
    with create(job.scan) as file:
        parts = [
            (np.s_[:, :8], "top.h5", DATA, (5, 8, 23)),
            (np.s_[:4, 10:], "bottom.h5", DATA, (4, 9, 23)),
        ]
        write_virtual(file, frames.shape, "u2", parts)
    stderr = job.run("--sums", check=3).stderr
    assert "masks: 46 pixels to which the virtual dataset maps no source" in stderr
    assert list(job["frames/status"]) == [0, 2, 0, 2, 2]
    gap = np.zeros(SHAPE, bool)
    gap[8:10] = True
    job.assert_matches(2, job.pyfai(frames[2], mask=gap))


def test_a_region_of_a_source_and_single_images(pixel_job):
    job, frames = pixel_job, draw(3, shape=(30, 50))
    region = np.s_[:, 5:24, 2:48:2]
    write_data(job.folder / "wide.h5", frames[:2])
    job.save("image.h5", frames[region][2], chunks=SHAPE, **hdf5plugin.Bitshuffle())
    with create(job.scan) as file:
        parts = [(np.s_[:2], "wide.h5", DATA, (2, 30, 50), region), (2, "image.h5", "data", SHAPE)]
        write_virtual(file, (3, *SHAPE), "u2", parts)
    job.expect(frames[region])


@pytest.mark.parametrize("numbered", [False, True])
def test_virtual_datasets_that_grow(pixel_job, numbered):
    job, frames = pixel_job, draw(8)
    unlimited = h5py.h5s.UNLIMITED

    def selection(start=0, stride=2, count=unlimited):
        space = h5py.h5s.create_simple((0, *SHAPE), (unlimited, *SHAPE))
        space.select_hyperslab((start, 0, 0), (count, 1, 1), (stride, 1, 1), (2, *SHAPE))
        return space

    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    if numbered:
        for number in (0, 2, 3):
            write_data(job.folder / f"p{number}.h5", frames[2 * number : 2 * number + 2])
        source = h5py.h5s.create_simple((2, *SHAPE))
        creation.set_virtual(selection(), b"p%b.h5", DATA.encode(), source)
    else:
        for way, held in enumerate([[0, 1], [2, 3, 6, 7]]):
            write_data(job.folder / f"p{way}.h5", frames[held], unlimited=1)
            name = f"p{way}.h5".encode()
            creation.set_virtual(selection(2 * way, 4), name, DATA.encode(), selection())
    with create(job.scan, "v110") as file:
        h5py.h5d.create(file.id, b"data", h5py.h5t.STD_U16LE, selection(), creation)
    stderr = job.expect(frames, missing=[2, 3] if numbered else [4, 5])
    assert ("p1.h5" if numbered else "p0.h5") in stderr
    assert DECODED not in stderr
    for path in job.folder.glob("p?.h5"):
        path.unlink()
    rows = 1 if numbered else 2
    assert "p0.h5" in job.expect(frames[:rows], missing=range(rows))


def test_the_absent_end_of_a_virtual_dataset_that_grows(pixel_job):
    job, frames = pixel_job, draw(5)
    scans.write_growing(job.scan, frames, 3).unlink()
    assert "frame 3 is missing: " in job.expect(frames[:4], missing=[3])


def test_circles_of_links_and_sources_are_refused(job):
    with create(job.scan) as file:
        write_virtual(file, (2, *SHAPE), "u2", [(np.s_[:], "other.h5", DATA, (2, *SHAPE))])
        file["a"], file["b"] = h5py.SoftLink("/b"), h5py.ExternalLink("scan.h5", "/a")
    with create(job.folder / "other.h5") as file:
        write_virtual(file, (2, *SHAPE), "u2", [(np.s_[:], "scan.h5", DATA, (2, *SHAPE))])
    assert "its own source" in job.refusal("--dataset", DATA)
    assert "in a circle" in job.refusal("--dataset", "a")


def test_sources_are_found_where_hdf5_looks_but_not_in_the_working_directory(pixel_job):
    job, frames = pixel_job, draw(2)
    scan = job.folder / "moved/scan.h5"
    with create(scan) as file:
        write_virtual(file, frames.shape, "u2", [(np.s_[:], "/gone/data.h5", DATA, frames.shape)])
    write_data(job.folder / "data.h5", frames + 1)
    assert "/gone/data.h5" in job.expect(frames, scan=scan, missing=[0, 1])
    write_data(job.folder / "raw/data.h5", frames + 2)
    job.expect(frames + 2, scan=scan, env={**os.environ, "HDF5_VDS_PREFIX": "${ORIGIN}/../raw"})
    write_data(job.folder / "moved/data.h5", frames)
    job.scan.symlink_to(scan)
    (job.folder / "data.h5").unlink()
    job.expect(frames)
