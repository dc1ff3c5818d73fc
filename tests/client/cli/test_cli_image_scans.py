"""Scans of TIFF, CBF, EDF and NumPy files: their pixels, and the files that are bad."""

import bz2
import gzip
import io
import os

import fabio
import numpy as np
import pytest
from cli_job import GENERIC, SHAPE, random_frames
from PIL import Image

import powderd
from powderd import _core, _keywords
from support import oversized
from support.images import PACKERS, cbf, edf, marccd, tiff

REAL = [
    "images/agbh_marccd.tif.gz",
    "images/eiger16m_mini.cbf.gz",
    "images/pilatus300k.cbf.gz",
    "masks/dioptas_lambda.mask",
    "masks/fit2d_pilatus300k.msk",
    "masks/numpy_bool_pilatus1m.npy",
    "masks/tiff_u16_inverted.tif",
    "powder/agbh_pilatus1m/mask.edf",
    "powder/alloy_pixium_u16/mask.mask",
    "powder/fe_spotty_dioptas/image.tif.gz",
    "powder/fe_spotty_dioptas/mask.mask",
    "powder/giwaxs_film/image.tiff.gz",
    "powder/lab6_arm/lab6_0023.tif.gz",
    "powder/lab6_arm/lab6_0032.tif.gz",
    "powder/lab6_arm/lab6_0043.tif.gz",
    "powder/lab6_pilatus100k/image.cbf",
    "powder/lab6_pilatus100k/mask.edf",
    "powder/lab6_pilatus300kw/image.tif",
]
AS_STORED = ["--no-dummy", "--max-valid", "inf"]


def write(job, contents, ending=".img"):
    """The files of the folder `run`, numbered from 1."""
    (job.folder / "run").mkdir(exist_ok=True)
    paths = [job.folder / f"run/a_{n}{ending}" for n in range(1, len(contents) + 1)]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    return paths


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def by_pillow(frames, **options):
    """libtiff puts each directory after its pixels."""
    first, *rest = map(Image.fromarray, frames)
    first.save(file := io.BytesIO(), "TIFF", save_all=True, append_images=rest, **options)
    return file.getvalue()


def by_fabio(kind, frames, path):
    image = kind(data=frames[0])
    for frame in frames[1:]:
        image.append_frame(data=frame)
    image.write(str(path))
    return path.read_bytes()


def open_scan(job, path, **options):
    """As `integrate` opens it."""
    words = _keywords.words({"scan": str(path), "poni": str(job.poni), **options})
    return _core.Scan(_keywords.options(words))


@pytest.mark.parametrize("name", REAL)
def test_real_images_have_fabios_pixels(job, data_dir, name):
    job.poni.write_text(GENERIC.replace("1e-4}", '1e-4, "orientation": 3}'))
    scan = open_scan(job, data_dir / name, no_dummy=True, max_valid=np.inf)
    assert np.array_equal(scan.values(0), fabio.open(data_dir / name).data)


def draw(rng, dtype, count):
    """Steps of every width, from pixel to pixel."""
    shape, dtype = (count, *SHAPE), np.dtype(dtype)
    bits = rng.choice([3, 3, 3, 7, 8, 15, 16, 8 * dtype.itemsize - 1], shape)
    values = rng.integers(-(2**63), 2**63, shape) >> (63 - bits)
    return (values % 2**20 if dtype.kind == "f" else values).astype(dtype)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "i8", "u8", "f4", "f8"])
def test_every_writer_and_packing_gives_the_pixels(pixel_job, dtype):
    rng, path = np.random.default_rng(list(dtype.encode())), pixel_job.folder / "written"

    def swapped(frames):
        return frames.astype(frames.dtype.newbyteorder(">"))

    singles = [
        lambda f: cbf(f[0], compression=None),
        lambda f: cbf(swapped(f[0]), compression=None),
        lambda f: npy(np.asfortranarray(f[0])),
    ]
    if dtype[0] != "f":
        singles.append(lambda f: cbf(f[0], md5=False))
    if dtype in ("u2", "i2", "i4"):
        singles.append(lambda f: by_fabio(fabio.cbfimage.CbfImage, f, path))
    if dtype in ("u2", "i4", "f4"):
        singles.append(lambda f: by_fabio(fabio.tifimage.TifImage, f, path))
    stacks = [
        lambda f: by_fabio(fabio.edfimage.EdfImage, f, path),
        lambda f: b"".join(edf(swapped(e), {}, rng.choice(["Z", "Gzip", "BZ2"])) for e in f),
        lambda f: edf(swapped(f)),
        lambda f: npy(swapped(f)),
        lambda f: tiff(f, byteorder=">", rowsperstrip=rng.integers(1, 40)),
        lambda f: tiff(f, bigtiff=True, tile=(16, 32), compression="zlib"),
    ]
    if dtype in ("u1", "u2", "f4"):
        stacks.append(lambda f: tiff(f, imagej=True, truncate=True, metadata={}))
        stacks.append(lambda f: by_pillow(f, compression="tiff_lzw"))
    if dtype == "u2":
        singles.append(lambda f: marccd(f[0]))
    packers = [*PACKERS.values()]
    packers += [lambda c, p=p: p(c[:700]) + p(c[700:]) for p in (gzip.compress, bz2.compress)]
    parts, contents = [], []
    for writer in singles + stacks:
        for pack in packers:
            parts.append(draw(rng, dtype, 1 if writer in singles else rng.integers(1, 4)))
            if dtype[1] == "8":  # Whatever float32 holds is summed exactly, pixel by pixel.
                parts[-1] = parts[-1] // 2**40 * 2**20 if dtype[0] != "f" else parts[-1]
            contents.append(pack(writer(parts[-1])))
    # So that files of several frames are among the first, as well as after them.
    order = rng.permutation(len(parts))
    write(pixel_job, [contents[i] for i in order])
    frames = np.concatenate([parts[i] for i in order])
    pixel_job.expect(frames, *AS_STORED, scan="run")
    numbers = range(3, len(frames), 4)
    pixel_job.expect(frames, *AS_STORED, "--frames", "3::4", numbers=numbers, scan="run")


def test_mixed_types_keep_their_values_and_markers(pixel_job):
    frames = random_frames(3, np.int32)
    frames[0, 0, 0], frames[1, 0, 0], frames[2, 0, 1] = 255, 65535, 70000
    write(pixel_job, [tiff(f.astype(t)) for f, t in zip(frames, ["u1", "u2", "i4"], strict=True)])
    frames[:2, 0, 0] = 0
    assert "all taken as int32" in pixel_job.expect(frames, scan="run")
    assert list(pixel_job["frames/invalid_pixels"]) == [1, 1, 0]


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


def test_a_bad_file_is_one_failed_row(pixel_job):
    frame = random_frames(1, np.int32)[0]
    whole = [cbf(frame), edf(frame), tiff(frame), by_pillow([frame]), npy(frame)]
    whole += [pack(content) for content in whole[:3] for pack in (gzip.compress, bz2.compress)]
    bad = [content[:end] for content in whole for end in (3, 40, len(content) // 2, -45)]
    bad += [content[:-2] for content in whole[5:]]
    bad += [flipped(content, len(content) // 2) for content in (whole[0], *whole[5:])]
    bad += [
        b"",
        b"some text",
        *(oversized.gzipped(oversized.edf_head(s)) for s in (SHAPE, oversized.HUGE)),
    ]
    contents = [content for each in bad for content in (each, whole[0])]
    write(pixel_job, contents, ".tif")
    failed = range(0, len(contents), 2)
    said = pixel_job.expect(np.stack([frame] * len(contents)), failed=failed, scan="run")
    assert "run/a_1.tif" in said


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda f: cbf(f, compression="x-CBF_PACKED"), "compression x-CBF_PACKED"),
        (lambda f: cbf(f).replace(b": BINARY", b": BASE64")[:380], "encoding BASE64"),
        (lambda f: flipped(cbf(f), -99), "Content-MD5"),
        (lambda f: cbf(f) + cbf(f)[20:], "more than one image"),
        (lambda f: cbf(f, md5=False).replace(b": 37", b": 36"), "36 x 51, but the scan's frames"),
        (lambda f: edf(f, {"DataType": "Signed16"}), "is its DataType right?"),
        (lambda f: edf(f, {"Compression": "RunLength"}), "compression 'runlength'"),
        (lambda f: tiff(f.T), "a_1.tif: it is 51 x 37, but the scan's frames are 37 x 51"),
        (lambda f: b"", "a_1.tif: it is empty"),
    ],
)
def test_a_bad_first_file_is_named_with_its_cause(job, content, cause):
    frames = random_frames(3, np.int32)
    write(job, [content(frames[0]), *map(tiff, frames[1:])], ".tif")
    assert cause in job.run(scan="run", check=3).stderr
    assert list(job["frames/status"]) == [1, 0, 0]


def test_the_geometrys_shape_goes_before_the_most_common(pixel_job):
    frames = random_frames(3)
    write(pixel_job, [edf(frames[0].T), edf(frames[1].T), edf(frames[2])])
    pixel_job.expect(frames, failed=[0, 1], scan="run")


def test_a_scan_with_no_readable_image_is_refused(job):
    write(job, [b"", b"II*\0"], ".tif")
    assert "none of the images can be read: run/a_1.tif: it is empty" in job.refusal(scan="run")


@pytest.mark.parametrize(
    "stack", [lambda f: b"".join(map(edf, f)), edf, npy, by_pillow], ids=["edf", "3d", "npy", "tif"]
)
def test_a_cut_stack_keeps_its_whole_frames(pixel_job, stack):
    frames = random_frames(5)
    content = stack(frames)
    stored = gzip.compress(content, 0)
    write(pixel_job, [content[: len(content) // 2], stored[: len(stored) // 2], edf(frames[4])])
    pixel_job.expect(frames[[0, 1, 2, 0, 1, 2, 4]], failed=[2, 5], scan="run")


def test_a_stack_among_many_packed_images_is_never_cut_short_silently(pixel_job):
    frames, blank = random_frames(22), np.zeros(SHAPE, "u2")
    stack = edf(frames[20]) + edf(frames[21])
    singles = [edf(frame) for frame in frames[:20]]
    paths = write(pixel_job, [*map(bz2.compress, [*singles, stack])])
    pixel_job.expect(frames, scan="run")
    paths[-1].write_bytes(bz2.compress(edf(frames[20]) + edf(blank)))
    assert "holds several images" in pixel_job.expect(frames[:21], failed=[20], scan="run")
    write(pixel_job, [*map(gzip.compress, singles), gzip.compress(edf(blank)) * 2])
    pixel_job.expect(np.stack([*frames[:20], blank, blank]), scan="run")


def test_a_huge_stack_is_not_read_whole(job):
    frame = random_frames(1)[0]
    count = (10 << 30) // frame.nbytes
    (path,) = write(job, [edf(frame, {"Dim_3": count})])
    with path.open("r+b") as file:
        file.seek((count - 2) * frame.nbytes, os.SEEK_END)
        file.write(frame.tobytes())
    job.run("--frames=-1:", "--sums", scan="run", prefix=oversized.CAP)
    assert list(job["frames/index"]) == [count - 1]
    job.assert_matches(0, job.pyfai(frame))


def test_a_file_that_changes_or_vanishes_fails(pixel_job):
    frames = random_frames(3)
    paths = write(pixel_job, [*map(edf, frames)])
    scan = open_scan(pixel_job, pixel_job.folder / "run")
    paths[0].write_bytes(edf(frames[2]) + b" ")
    paths[1].unlink()
    for number, cause in enumerate(["has changed", "No such file"]):
        with pytest.raises(powderd.Error, match=cause):
            scan.values(number)
    np.testing.assert_array_equal(scan.values(2), frames[2])


@pytest.mark.parametrize("ending", PACKERS)
def test_masks_come_in_the_same_formats(pixel_job, ending):
    mask = (random_frames(1)[0] > 7).astype("i4")
    for content in (cbf(mask), edf(mask, {}, "Z"), marccd(mask)):
        (pixel_job.folder / "m").write_bytes(PACKERS[ending](content))
        pixel_job.expect_image(pixel_job.folder / "m", mask, as_mask=True)
