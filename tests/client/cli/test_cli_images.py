"""Masks and corrections in every format, and what a scan's own file says about its detector."""

import gzip
import shutil

import fabio
import h5py
import hdf5plugin
import numpy as np
import pyFAI
import pytest
import tifffile
from cli_job import PLACEMENT, SHAPE, random_frames
from PIL import Image

from support.scans import DATA, create, store, write_data, write_master, write_virtual

DETECTOR = "entry/instrument/detector"


def draw_image(dtype):
    values = np.random.default_rng(5).uniform(-100 * (np.dtype(dtype).kind != "u"), 120, SHAPE)
    return values.astype(dtype)


def draw_mask(seed=0, shape=SHAPE):
    return np.random.default_rng(seed).random(shape) < 0.2


def save_npy(path, image, version=None):
    with open(path, "wb") as file:
        np.lib.format.write_array(file, image, version)


def save_edf_gz(path, image):
    fabio.edfimage.EdfImage(data=image).write(path)
    path.write_bytes(gzip.compress(path.read_bytes()))


def save_virtual(path, image):
    write_data(path.with_name("source.h5"), image[None], codec="bszstd")
    with create(path) as file:
        write_virtual(file, SHAPE, "f8", [(np.s_[:], "source.h5", DATA, (1, *SHAPE))])


def tiff(**options):
    return lambda path, image: tifffile.imwrite(path, image, **options)


@pytest.mark.parametrize(
    ("dtype", "save"),
    [
        ("u1", save_npy),
        (">i4", save_npy),
        ("f2", save_npy),
        (">f2", lambda path, image: save_npy(path, np.asfortranarray(image))),
        ("f8", lambda path, image: save_npy(path, np.asfortranarray(image), (2, 0))),
        ("i8", lambda path, image: save_npy(path, image[None], (3, 0))),
        ("i2", save_edf_gz),
        ("u2", save_virtual),
        ("f4", lambda path, image: fabio.tifimage.TifImage(data=image).write(path)),
        (
            "i4",
            lambda path, image: Image.fromarray(image).save(path, "tiff", compression="tiff_lzw"),
        ),
        ("u2", tiff(byteorder=">", rowsperstrip=5, compression="zlib", predictor=True)),
        ("i1", tiff(tile=(16, 32))),
        ("f8", tiff(bigtiff=True)),
    ],
)
def test_formats_are_known_by_content(pixel_job, dtype, save):
    image, path = draw_image(dtype), pixel_job.folder / "därk image.h5"
    save(pixel_job.folder / "saved", image)
    shutil.move(pixel_job.folder / "saved", path)
    pixel_job.expect_image(path, image)


def test_float16_is_read_over_its_whole_range(pixel_job):
    image = np.random.default_rng(0).integers(0, 2**16, SHAPE, np.uint16).view(np.float16)
    image[0, :5] = [0, 6e-8, 65504, -np.inf, np.nan]
    save_npy(pixel_job.folder / "dark.npy", image)
    pixel_job.expect_image(pixel_job.folder / "dark.npy", image)


@pytest.mark.parametrize(
    "save",
    [
        save_npy,
        lambda path, mask: fabio.fit2dmaskimage.Fit2dMaskImage(data=mask.astype("u1")).write(path),
        lambda path, mask: Image.fromarray(mask).save(path, "tiff"),
        # As Dioptas does.
        lambda path, mask: Image.fromarray(mask.astype("i4")).save(
            path, "tiff", compression="tiff_deflate"
        ),
    ],
)
def test_masks(pixel_job, save):
    path = pixel_job.folder / "mask.any"
    save(path, draw_mask())
    pixel_job.expect_image(path, draw_mask(), as_mask=True)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 9 // 10 - 30])
    assert "truncated" in pixel_job.refusal("--mask", path)


def test_a_geometrys_name_shows_any_pixel_that_moves(pixel_job):
    image, path = draw_image("u1"), pixel_job.folder / "dark.npy"
    save_npy(path, image)
    image[20, [7, 8]] = image[20, [8, 7]]
    with pytest.raises(AssertionError, match="other pixels"):
        pixel_job.expect_image(path, image)


def test_files_that_are_not_one_image(job):
    job.write(random_frames(1))
    path, image = job.folder / "image", draw_image("u1")
    for save, content, cause in [
        (save_npy, np.stack([image] * 2), "is a stack of 2 images"),
        (save_npy, image.astype("c8"), "type '<c8' is not supported"),
        (tiff(photometric="rgb"), np.stack([image] * 3, -1), "save it as greyscale"),
        (tiff(photometric="minisblack"), np.stack([image] * 2), "is a stack of 2 images"),
    ]:
        save(path, content)
        assert cause in job.refusal("--absorption", path)
    save_virtual(path, image)
    (job.folder / "source.h5").unlink()
    assert "source.h5: No such file" in job.refusal("--mask", path)


def test_a_masters_mask_joins_the_gaps(job):
    job.poni.write_text("Detector: Pilatus200k\nDetector_config: {}\n" + PLACEMENT)
    gaps = pyFAI.detector_factory("Pilatus200k").mask != 0
    own = draw_mask(1, gaps.shape) & ~gaps
    (frame,) = frames = random_frames(1, shape=gaps.shape)
    write_master(job.scan, frames, [1])
    assert "has no pixel_mask" in job.refusal("--mask", "scan")
    with h5py.File(job.scan, "a") as file:
        bits = np.random.default_rng(3).choice([1, 2, 16, 256, 2**31 + 4], own.shape)
        file.create_dataset(
            f"{DETECTOR}/detectorSpecific/pixel_mask",
            data=(own * bits).astype("u4"),
            **hdf5plugin.Bitshuffle(),
        )
    flags = ["--sums", "--split", "no"]
    job.run(*flags)
    job.assert_matches(0, job.pyfai(frame, split="no", mask=own | gaps))
    assert list(job["reduction/input/mask"].ravel().astype(str)) == [
        f"{job.scan}::/{DETECTOR}/detectorSpecific/pixel_mask",
        "detector",
    ]


def test_each_detector_channel_and_file_has_its_own_mask(job):
    frames, masks = random_frames(2), [draw_mask(seed) for seed in range(3)]
    with create(job.scan) as file:
        for name, mask in [("detector", masks[0]), ("lambda", masks[1][None])]:
            store(file, frames, f"entry/instrument/{name}/data")
            file[f"entry/instrument/{name}/pixel_mask"] = mask.astype("u4") << 15
            file[f"entry/instrument/{name}"].attrs["NX_class"] = "NXdetector"
        file["entry/measurement/waxs"] = h5py.SoftLink("/entry/instrument/lambda/data")
    job.run("--dataset", "entry/measurement/waxs")
    assert job["reduction/input/masked_pixels"] == masks[1].sum()

    with create(job.folder / "two.h5") as file:
        store(file, np.stack([frames] * 2, 1))
        file["entry/data/channel"] = np.array([b"threshold_1", b"threshold_2"])
        for number in (1, 2):
            file[f"{DETECTOR}/threshold_{number}_channel/pixel_mask"] = masks[number]
    job.run("--channel", "1", scan="two.h5")
    assert job["reduction/input/masked_pixels"] == masks[2].sum()

    job.run("scan.h5::/entry/instrument/lambda", scan="scan.h5::/entry/instrument/detector")
    assert job["reduction/input/masked_pixels"] == (masks[0] | masks[1]).sum()


def test_the_count_cutoff_stands_in_for_the_saturation_value(job):
    (frame,) = job.write(random_frames(1))
    for field, limit in [
        ("detectorSpecific/countrate_correction_count_cutoff", 8),
        ("saturation_value", 9),
    ]:
        with h5py.File(job.scan, "a") as file:
            file[f"{DETECTOR}/{field}"] = limit
        job.run()
        assert job["frames/invalid_pixels"][0] == (frame > limit).sum() > 0


def test_the_saturation_value_and_the_names(job):
    (frame,) = job.write(random_frames(1))
    with h5py.File(job.scan, "a") as file:
        file[f"{DETECTOR}/saturation_value"] = np.array([9], "u4")
        file["entry/instrument/name"] = "Strålrör 1"
        file["entry/instrument/ring/name"] = np.bytes_("MAX IV  ")
        file["entry/instrument/ring/type"] = ["Synchrotron X-ray Source"]
        file["entry/instrument/ring"].attrs["NX_class"] = np.bytes_("NXsource")
    assert "values above 9;" in job.run().stderr
    assert job["frames/invalid_pixels"][0] == (frame > 9).sum() > 0
    assert job["instrument/name"].decode() == "Strålrör 1"
    assert job["instrument/source/name"] == b"MAX IV"
    assert job["instrument/source/type"] == b"Synchrotron X-ray Source"
    for limit in (12, np.inf):
        assert "values above 9;" not in job.run("--max-valid", limit).stderr
        assert job["frames/invalid_pixels"][0] == (frame > limit).sum()
