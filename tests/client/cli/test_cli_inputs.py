"""Scans and masks as h5py and fabio write them, and files that are wrong."""

import ctypes
import os
import zlib

import fabio
import h5py
import hdf5plugin
import numpy as np
import pytest
from cli_job import SHAPE, random_frames

from support.chunks import encode, write_scan

BSLZ4 = dict(hdf5plugin.Bitshuffle(cname="lz4"))
FRAME = (1, *SHAPE)
# With no splitting every sum is exact, and depends on where each pixel lies.
EXACT = ["--sums", "--split", "no", "--bins", 300]


def assert_pixels(job, frames, rows=None):
    signal = job["sums/signal"]
    assert len(signal) == len(frames)
    for row in range(len(frames)) if rows is None else rows:
        expected = job.pyfai(frames[row].astype(np.float32), 300, split="no").sum_signal
        np.testing.assert_array_equal(signal[row], expected)


@pytest.mark.parametrize(
    ("dtype", "options", "decoded"),
    [
        *[
            (t, {"chunks": FRAME, **BSLZ4}, False)
            for t in ("u1", "i1", "u2", "i2", "u4", "i4", "f4")
        ],
        ("u2", {}, True),
        ("u2", {"chunks": FRAME}, False),
        ("i4", {"chunks": (2, 16, 16)}, True),
        (">u2", {"chunks": FRAME, **BSLZ4}, True),
        (">i4", {}, True),
        ("u2", {"chunks": (2, *SHAPE), **BSLZ4}, False),
        ("u4", {"chunks": (2, 16, 20), **BSLZ4}, True),
        ("u2", {"chunks": FRAME, "fletcher32": True, "shuffle": True, **BSLZ4}, True),
        ("u2", {"chunks": (2, 20, 20), "compression": "gzip", "shuffle": True}, True),
        ("i8", {"chunks": FRAME, **BSLZ4}, True),
        ("f8", {}, True),
    ],
)
def test_layouts_give_h5pys_pixels(job, dtype, options, decoded):
    frames = (random_frames(3, int) - (0 if "u" in dtype else 4)).astype(dtype)
    done = job.run(*EXACT, scan=job.save("scan.h5", frames, **options))
    assert ("decoded here" in done.stderr) == decoded
    assert_pixels(job, frames)


@pytest.mark.parametrize("options", [{}, {"chunks": SHAPE, **BSLZ4}, {"chunks": (8, 8), **BSLZ4}])
def test_a_single_image(job, options):
    frames = random_frames(1)
    job.run(*EXACT, scan=job.save("scan.h5", frames[0], **options))
    assert_pixels(job, frames)


def test_raw_damaged_and_unwritten_chunks_affect_only_their_frames(device_job):
    job, frames = device_job, random_frames(7)
    chunks = encode(frames)
    with h5py.File(job.scan, "w") as file:
        data = file.create_dataset("data", frames.shape, frames.dtype, chunks=FRAME, **BSLZ4)
        data.id.write_direct_chunk((0, 0, 0), chunks[0])
        data.id.write_direct_chunk((1, 0, 0), frames[1].tobytes(), filter_mask=1)
        data.id.write_direct_chunk((2, 0, 0), chunks[2][:-20])
        data.id.write_direct_chunk((4, 0, 0), frames[4].tobytes()[:-2], filter_mask=1)
        data.id.write_direct_chunk((5, 0, 0), chunks[5])
    done = job.run(*EXACT, check=3)
    assert "3 of 7 frames (2 failed, 2 missing)" in done.stdout
    assert f"frame 3 is missing: {job.scan}" in done.stderr
    assert "frame 2" in done.stderr
    assert list(job["frames/index"]) == list(range(7))
    assert list(job["frames/status"]) == [0, 0, 1, 2, 1, 0, 2]
    assert_pixels(job, frames, [0, 1, 5])
    for path in ["data/I", "sums/signal", "sums/normalization", "sums/count"]:
        assert np.isnan(job[path][[2, 3, 4, 6]]).all()


@pytest.mark.parametrize("libver", ["earliest", "v110"])
@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}, BSLZ4])
def test_a_frame_with_an_unwritten_tile_is_missing(job, options, libver):
    frames = random_frames(5)
    with h5py.File(job.scan, "w", libver=(libver, "v110")) as file:
        data = file.create_dataset("data", frames.shape, "u2", chunks=(2, 20, 30), **options)
        data[:2], data[4] = frames[:2], frames[4]
        data[2:4, :20], data[2:4, 20:, :30] = frames[2:4, :20], frames[2:4, 20:, :30]
    job.run(*EXACT, check=3)
    assert list(job["frames/status"]) == [0, 0, 2, 2, 0]
    assert_pixels(job, frames, [0, 1, 4])


@pytest.mark.parametrize("options", [{}, {"chunks": FRAME, **BSLZ4}])
def test_a_scan_that_was_never_written(job, options):
    job.save("scan.h5", None, shape=(30, *SHAPE), dtype="u2", **options)
    assert job.run(check=3).stderr.count("powder: frame") <= 10
    assert list(job["frames/status"]) == [2] * 30


def test_a_chunk_that_decodes_short_fails_its_frames(job):
    frames = random_frames(4)
    job.save("scan.h5", frames, chunks=(2, *SHAPE), **BSLZ4)
    with h5py.File(job.scan, "a") as file:
        file["data"].id.write_direct_chunk((0, 0, 0), encode(frames[:1])[0])
    job.run(*EXACT, check=3)
    assert list(job["frames/status"]) == [1, 1, 0, 0]
    assert_pixels(job, frames, [2, 3])


@pytest.mark.parametrize("share", [0.05, 40])
@pytest.mark.parametrize(
    ("dtype", "options", "compress", "skipped"),
    [
        ("<u2", {}, bytes, 0),
        (">u2", {}, bytes, 0),
        (">u2", BSLZ4, bytes, 1),
        ("<u2", {"compression": "gzip"}, bytes, 1),
        ("<u2", {"compression": "gzip"}, zlib.compress, 0),
        ("<u2", {"compression": "gzip", "shuffle": True}, zlib.compress, 0),
    ],
)
def test_a_chunk_of_the_wrong_size_fails_its_frame(job, dtype, options, compress, skipped, share):
    frames = random_frames(3, dtype)
    wrong = compress(b"\1" * int(share * frames[1].nbytes))
    with h5py.File(job.scan, "w") as file:
        data = file.create_dataset("data", (4, *SHAPE), dtype, chunks=FRAME, **options)
        data[0], data[2] = frames[0], frames[2]
        data.id.write_direct_chunk((1, 0, 0), wrong, filter_mask=skipped)
    done = job.run(*EXACT, check=3)
    if compress is zlib.compress and share > 1:  # It is not inflated any further.
        assert f"more than {frames[1].nbytes} bytes" in done.stderr
    else:
        assert f" {int(share * frames[1].nbytes)} bytes" in done.stderr
    assert list(job["frames/status"]) == [0, 1, 0, 2]
    assert_pixels(job, frames[[0, 1, 2, 2]], [0, 2])


def test_edge_chunks_that_skip_their_filters(job):
    frames = random_frames(3)
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_chunk((2, 20, 20))
    creation.set_deflate(1)
    # h5py does not wrap this call.
    assert ctypes.CDLL(h5py.h5p.__file__).H5Pset_chunk_opts(ctypes.c_int64(creation.id), 2) == 0
    with h5py.File(job.scan, "w", libver=("v110", "v110")) as file:
        space = h5py.h5s.create_simple(frames.shape)
        h5py.h5d.create(file.id, b"data", h5py.h5t.STD_U16LE, space, creation)
        file["data"][...] = frames
    job.run(*EXACT)
    assert_pixels(job, frames)


def test_finding_the_scan(job):
    frames = job.write(random_frames(2))
    with h5py.File(job.scan, "a") as file:
        file["mask"], file["times"], file["title"] = np.zeros(SHAPE), [0.1, 0.2], "text"
        file["hard"], file["soft"] = file["entry/data/data"], h5py.SoftLink("/entry/data")
        file["entry/loop"] = file["entry"]
        file["outside"] = h5py.ExternalLink("scan.h5", "/")
    job.run(*EXACT)
    assert_pixels(job, frames)

    with h5py.File(job.scan, "a") as file:
        write_scan(file, "other", frames[:1] + 1)
    message = job.refusal()
    assert "/entry/data/data (2 x 37 x 51)" in message
    assert "/other (1 x 37 x 51)" in message
    job.run(*EXACT, "--dataset", "other")
    assert_pixels(job, frames[:1] + 1)
    job.run(*EXACT, scan=f"{job.scan}::/soft/data")
    assert_pixels(job, frames)
    assert "there is no /entry/absent" in job.refusal("--dataset", "/entry/absent/data")
    job.run(*EXACT, "--dataset", "/entry/data")
    assert_pixels(job, frames)
    assert "not a number" in job.refusal("--dataset", "/title")
    assert "frames have 2 dimensions" in job.refusal("--dataset", "/times")


def test_a_dangling_link_may_hide_the_scan(job):
    job.write(random_frames(2))
    master = job.folder / "master.h5"
    with h5py.File(master, "w") as file:
        file["first"] = h5py.ExternalLink("scan.h5", "/entry/data/data")
        file["second"] = h5py.ExternalLink("absent.h5", "/entry/data/data")
    assert "/second is a dangling link to absent.h5" in job.refusal(scan=master)
    assert "dangling link to absent.h5" in job.refusal(scan=f"{master}::/second")
    (job.folder / "absent.h5").write_bytes(job.scan.read_bytes()[:-100])
    assert "truncated" in job.refusal(scan=master)


@pytest.mark.parametrize("folder", ["", "/absent/"])
def test_a_link_never_leads_to_a_namesake_in_the_working_directory(job, folder):
    frames = job.write(random_frames(2))
    (job.folder / "other").mkdir()
    with h5py.File(job.folder / "other/master.h5", "w") as file:
        file["data"] = h5py.ExternalLink(f"{folder}scan.h5", "/entry/data/data")
    for scan in ("other/master.h5", "other/master.h5::/data"):
        assert f"dangling link to {folder}scan.h5" in job.refusal(scan=scan)
    with h5py.File(job.folder / "other/scan.h5", "w") as file:
        write_scan(file, "entry/data/data", frames + 1)
    job.run(*EXACT, scan="other/master.h5")
    assert_pixels(job, frames + 1)


def test_a_mask_does_not_pass_for_a_scan(job):
    frames = random_frames(1)
    with h5py.File(job.scan, "w") as file:
        file["detector/pixel_mask"] = frames[0]
        file.create_dataset("data", (0, 0, 0), "u2")
    assert "no scan, but only /detector/pixel_mask" in job.refusal()
    job.run(*EXACT, "--dataset", "detector/pixel_mask")
    assert_pixels(job, frames)


def test_raw_external_storage_is_refused(job):
    (job.folder / "raw").write_bytes(b"short")
    job.save("scan.h5", None, shape=FRAME, dtype="u2", external=[("raw", 0, 1 << 20)])
    assert "external storage" in job.refusal()


@pytest.mark.parametrize(
    ("array", "options", "cause"),
    [
        (random_frames(3, np.int32), hdf5plugin.Zfp(reversible=True), "filter 32013"),
        (random_frames(0), {}, "holds no frame"),
        (random_frames(1, np.complex64), {}, "no dataset has the shape of the scan"),
    ],
)
def test_unsupported_scans_name_the_cause(job, array, options, cause):
    job.save("scan.h5", array, **options)
    no_plugins = {**os.environ, "HDF5_PLUGIN_PRELOAD": "::"}
    assert cause in job.refusal(env=no_plugins)


@pytest.mark.parametrize("flag", ["scan", "--mask", "--monitor", "--poni"])
def test_paths_that_are_no_such_file(job, flag):
    job.write(random_frames())
    (job.folder / "folder").mkdir()
    os.mkfifo(job.folder / "fifo")
    (job.folder / "text").write_text("just some text")
    (job.folder / "cut").write_bytes(job.scan.read_bytes()[:-100])
    causes = {"absent": "No such file", "folder": "is a directory", "fifo": "not a regular file"}
    if flag != "--poni":
        causes |= {"text": "HDF5", "cut": "truncated"}
    for name, cause in causes.items():
        job.poni = name if flag == "--poni" else job.poni
        flags = [] if flag in ("scan", "--poni") else [flag, name]
        message = job.refusal(*flags, scan=name if flag == "scan" else None)
        assert name in message
        assert cause in message


@pytest.mark.parametrize(
    ("dtype", "value", "how"),
    [
        ("u4", 2**31, BSLZ4),
        ("u8", 2**40, BSLZ4),
        ("?", True, {"compression": "gzip"}),
        ("f8", 1e-300, {}),
        ("f4", np.nan, {}),
        (">i2", 256, {}),
        *[(dtype, 1, "edf") for dtype in ("u1", "i1", "i4", "u4", "i8", "f8")],
        ("u2", 256, "edf"),
        ("f4", 0.5, "edf"),
    ],
)
def test_any_value_but_zero_masks(job, dtype, value, how):
    (frame,) = job.write(random_frames(1))
    masked = np.random.default_rng(2).random(SHAPE) < 0.3
    mask = np.zeros(SHAPE, dtype)
    mask[masked] = value
    path = job.folder / "mask.tif"  # The name says nothing.
    if how == "edf":
        fabio.edfimage.EdfImage(data=mask).write(path)
    else:
        job.save(path.name, mask, **how)
    job.run(*EXACT, "--mask", path)
    job.assert_matches(0, job.pyfai(frame, 300, split="no", mask=masked))


def test_images_in_edf_and_beside_the_scan(job):
    (frame,) = job.write(random_frames(1) + 3)
    flat, dark = np.random.default_rng(3).uniform(0.5, 2, (2, *SHAPE)).astype(np.float32)
    fabio.edfimage.EdfImage(data=flat).write(job.folder / "flät field.edf")
    with h5py.File(job.scan, "a") as file:
        write_scan(file, "dark", dark[None])
    flags = ["--flat", "flät field.edf", "--dark", "scan.h5::/dark", "--dataset", "entry/data/data"]
    job.run(*EXACT, *flags)
    job.assert_matches(0, job.pyfai(frame, 300, split="no", flat=flat, dark=dark))


@pytest.mark.parametrize("flag", ["--mask", "--dark", "--flat", "--absorption"])
def test_a_transposed_image_is_refused_with_both_shapes(job, flag):
    job.write(random_frames(1))
    message = job.refusal(flag, job.save("image.h5", np.ones(SHAPE).T))
    assert "51 x 37 but frames are 37 x 51" in message


def test_images_and_monitors_that_do_not_fit(job):
    job.write(random_frames(3))
    assert "never stored" in job.refusal("--dark", job.save("a.h5", None, shape=SHAPE, dtype="f4"))
    assert "not one detector image" in job.refusal("--mask", "scan.h5::/entry/data/data")
    job.save("i0.h5", [1, 2, 3, 4])
    assert "has 4 values for 3 frames" in job.refusal("--monitor", "i0.h5::data")
