"""powderd.chunks on virtual datasets and their channels."""

import h5py
import numpy as np
import pytest
from chunk_checks import FRAMES, SHAPE, check, may_be_slow
from h5py import h5s

import powderd
from powderd import InvalidInputError
from support.scans import (
    DATA,
    create,
    store,
    write_data,
    write_growing,
    write_interleaved,
    write_virtual,
)

pytestmark = pytest.mark.usefixtures("slowness")


def test_the_absent_end_of_a_virtual_dataset_that_grows(geometry, tmp_path):
    tail = write_growing(path := tmp_path / "a.h5", FRAMES, 3)
    check(geometry.integrate(powderd.chunks(path)))
    tail.unlink()
    check(geometry.integrate(powderd.chunks(path)), FRAMES[:4], [3], tail.name)


@may_be_slow
def test_interleaved_modules(geometry, tmp_path):
    write_interleaved(tmp_path / "a.h5", FRAMES)
    check(geometry.integrate(powderd.chunks(tmp_path / "a.h5")))


def test_channels_and_frames_are_selected(geometry, tmp_path):
    write_data(tmp_path / "low.h5", FRAMES)
    write_data(tmp_path / "high.h5", FRAMES[::-1, np.newaxis], chunks=2)
    with create(tmp_path / "a.h5") as file:
        parts = [
            (np.s_[:, 0], "low.h5", DATA, FRAMES.shape),
            (np.s_[:, 1], "high.h5", DATA, (10, 1, *SHAPE)),
        ]
        data = write_virtual(file, (10, 2, *SHAPE), "u4", parts)
        file["entry/data/channel"] = ["threshold_1", "threshold_2"]
        both = store(file, np.stack([FRAMES, FRAMES[::-1]], 1), "both", chunks=(3, 2, *SHAPE))
        check(geometry.integrate(powderd.chunks(data, channel=0)))
        check(geometry.integrate(powderd.chunks(both, channel=1)), FRAMES[::-1])
        check(geometry.integrate(powderd.chunks(both, channel="all")), both[()].reshape(-1, *SHAPE))
        scan = powderd.chunks(data, channel="threshold_2", frames=range(1, 10, 3))
        assert (scan.shape, scan.dtype, scan.index.tolist()) == ((3, *SHAPE), "u2", [1, 4, 7])
        result = geometry.integrate([scan, None, scan[[2, 2]]], monitor=[1] * 6)
        check(result, FRAMES[[8, 5, 2, 0, 2, 2]], [3])
        for options, words in [
            ({}, "needs a channel; it has threshold_1, threshold_2"),
            ({"channel": 2}, "no channel 2"),
            ({"channel": 0, "frames": range(11)}, "10 frames, and no frame 10"),
        ]:
            with pytest.raises(InvalidInputError, match=words):
                powderd.chunks(data, **options)


@may_be_slow
def test_virtual_datasets_that_change_the_pixels_give_those_of_h5py(geometry, tmp_path):
    large = np.random.default_rng(0).integers(-300, 300, (10, 80, 70), np.int32)
    write_data(tmp_path / "large.h5", large)
    whole, left, right = np.s_[:, 3:77:2, 9:], np.s_[:, :37, :25], np.s_[:8, 40:77, :30]
    with create(tmp_path / "a.h5") as file:
        source = "large.h5", DATA, large.shape
        write_virtual(file, FRAMES.shape, "u1", [(np.s_[:], *source, whole)], "clipped")
        modules = [(np.s_[:, :, :25], *source, left), (np.s_[:8, :, 31:], *source, right)]
        write_virtual(file, FRAMES.shape, "i8", modules, "modules", fill=-7)
        write_virtual(file, FRAMES.shape, "u2", [(np.s_[:], ".", "loop", FRAMES.shape)], "loop")
    with h5py.File(tmp_path / "a.h5") as file:
        check(geometry.integrate(file["clipped"], dummy=False), file["clipped"][()])
        with pytest.warns(powderd.GeometryWarning, match="222 pixels"):
            scan = powderd.chunks(file["modules"])
        assert np.flatnonzero(scan.gaps.all(axis=0)).tolist() == list(range(25, 31))
        check(geometry.integrate(scan), file["modules"][()], [8, 9], "a part")
        with pytest.raises(InvalidInputError, match="its own source"):
            powderd.chunks(file["loop"])


def test_a_source_that_ends_early_and_frames_with_none(geometry, tmp_path):
    write_data(tmp_path / "100%.h5", FRAMES[:5])
    with create(tmp_path / "a.h5") as file:
        write_virtual(file, FRAMES.shape, "u2", [(np.s_[:8], "/moved/100%%.h5", DATA, (8, *SHAPE))])
    result = geometry.integrate(powderd.chunks(tmp_path / "a.h5"))
    check(result, missing=range(5, 10))
    assert "100%.h5" in result.errors[0].message and "no source" in result.errors[-1].message


def test_a_virtual_dataset_that_grows_with_its_numbered_sources(geometry, tmp_path):
    for number in range(5):
        write_data(tmp_path / f"part{number}.h5", FRAMES[2 * number : 2 * number + 2])
    with create(tmp_path / "a.h5") as file:
        space = h5s.create_simple((0, *SHAPE), (h5s.UNLIMITED, *SHAPE))
        space.select_hyperslab((0, 0, 0), (h5s.UNLIMITED, 1, 1), (2, 1, 1), (2, *SHAPE))
        creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        creation.set_virtual(space, b"part%b.h5", DATA.encode(), h5s.create_simple((2, *SHAPE)))
        h5py.h5d.create(file.id, b"data", h5py.h5t.NATIVE_UINT16, space, creation)
    check(geometry.integrate(powderd.chunks(tmp_path / "a.h5")))
