"""Small files that ask for much memory or time, under a cap on both."""

import json

import h5py
import numpy as np
import pytest
from cli_job import GENERIC, SHAPE, random_frames
from small_scans import draw

from support import oversized
from support.oversized import CAP, HUGE
from support.scans import DATA, create, write_interleaved, write_virtual

DETECTOR = "entry/instrument/detector"


@pytest.fixture
def job(job):
    job.write(random_frames(1))
    return job


@pytest.mark.parametrize("role", ["mask", "dark", "flat", "absorption"])
def test_an_images_declared_shape_is_checked_first(job, role):
    for path in oversized.write_images(job.folder):
        said = job.refusal(f"--{role}", path, prefix=CAP)
        assert said == f"powder: {role} {path} is 11000 x 12000 but frames are 37 x 51\n"


def test_an_image_of_the_right_shape_cannot_take_much_more(job):
    path = job.folder / "mask"
    for content, cause in [
        (oversized.tiff(SHAPE, tile=(11_008, 12_000)), "but its tiles are 11008 x 12000"),
        (oversized.gzipped(oversized.npy_head(SHAPE)), "too many for one image"),
        (oversized.gzipped(oversized.edf_head(SHAPE)), "too many for one image"),
        (oversized.gzipped(oversized.tiff(SHAPE)), "too many for one image"),
    ]:
        path.write_bytes(content)
        assert cause in job.refusal("--mask", path, prefix=CAP)
    with path.open("wb") as file:
        file.write(oversized.npy_head(SHAPE))
        file.truncate(1 << 30)
    assert "too many for one image" in job.refusal("--mask", path, prefix=CAP)


@pytest.mark.parametrize(
    ("name", "shape", "flag"),
    [("dark", SHAPE, "--dark"), ("i0", (1,), "--monitor"), (f"{DETECTOR}/pixel_mask", SHAPE, None)],
)
def test_a_chunk_that_dwarfs_its_dataset_is_refused(job, name, shape, flag):
    with h5py.File(job.scan, "a") as file:
        oversized.add_with_huge_chunk(file, name, shape)
    said = job.refusal(*([flag, f"{job.scan}::{name}"] if flag else []), prefix=CAP)
    assert f"{name}: a chunk of {1 << 30} bytes would be decoded for {np.prod(shape)} of" in said


def test_a_chunk_that_dwarfs_its_frame_fails_it(job):
    with create(job.scan) as file:
        oversized.add_with_huge_chunk(file, DATA, (1, *SHAPE))
    assert "store it in smaller chunks" in job.run(check=3, prefix=CAP).stderr


def test_a_virtual_mask_cannot_span_a_huge_source(job):
    with create(job.folder / "mask.h5") as file:
        file.create_dataset("source", HUGE, "f8", chunks=(100, 100))
        parts = [(np.s_[:], ".", "source", HUGE, np.s_[:11_000:300, :11_700:230])]
        write_virtual(file, SHAPE, "f8", parts, "mask")
    said = job.refusal("--mask", "mask.h5::mask", prefix=CAP)
    assert "takes 1887 values that lie all over 10801 x 11501 of it" in said


def test_a_scans_own_flat_is_not_read_if_it_is_huge(job):
    with h5py.File(job.scan, "a") as file:
        file.create_dataset(f"{DETECTOR}/flatfield", HUGE, "f8", chunks=(100, 100))
        file[f"{DETECTOR}/flatfield_applied"] = False
    job.run("--sums", prefix=CAP)
    job.assert_matches(0, job.pyfai(random_frames(1)[0]))


def test_huge_frames_are_refused_before_their_mask_is_read(job):
    with create(job.scan) as file:
        file.create_dataset(DATA, (1, *HUGE), "u2", chunks=(1, 100, 100))
        file.create_dataset(f"{DETECTOR}/pixel_mask", HUGE, "u4", chunks=(100, 100))
    assert "has 132000000 pixels but the limit is 67108864" in job.refusal(prefix=CAP)
    job.poni.write_text(GENERIC.replace("}", f', "max_shape": {list(SHAPE)}}}'))
    said = job.refusal(prefix=CAP)
    assert "11000 x 12000" in said and "37 x 51" in said


def test_deep_or_vast_json_gets_a_short_refusal(job):
    deep = "[" * 200_000 + "]" * 200_000
    poni = {"dist": 0.1, "poni1": 0, "poni2": 0, "pixelsize1": 1e-4, "pixelsize2": 1e-4}
    worker = json.dumps({"application": "worker", "version": 5, "poni": poni, "unit": "@"})
    for text, cause in [
        (GENERIC.replace("}", f', "sensor": {deep}}}'), "more than 500 arrays and objects"),
        (worker.replace('"@"', deep), "more than 500 arrays and objects"),
        (worker.replace('"@"', str([1] * 200_000)), "..., which cannot be applied; give --unit"),
    ]:
        job.poni.write_text(text)
        said = job.refusal(prefix=CAP)
        assert cause in said and len(said) < 2000


def test_a_small_scan_needs_little_address_space(pixel_job):
    frames = draw(3)
    with h5py.File(pixel_job.scan, "w") as file:
        file["data"] = frames
    pixel_job.expect(frames, prefix=["prlimit", f"--as={400 << 20}"])


@pytest.mark.parametrize("libver", ["earliest", "v110"])
def test_interleaved_modules_take_time_in_step_with_their_frames(pixel_job, libver):
    frames = draw(100_002, shape=(2, 3))
    write_interleaved(pixel_job.scan, frames, libver)
    numbers = range(0, len(frames), 5)
    limit = ["prlimit", "--cpu=30"]
    pixel_job.expect(frames, "--frames", "::5", numbers=numbers, prefix=limit)


@pytest.mark.parametrize(
    "where",
    [
        np.s_[1::3],
        np.s_[::2, 1::2, ::3],
        np.s_[h5py.MultiBlockSlice(1, 4, 70, 3), :, h5py.MultiBlockSlice(1, 3, 2, 2)],
        np.s_[[*range(0, 200, 2), 201]],
        np.s_[[0, *range(3, 300, 2)], ::2],
    ],
    ids=["frames", "every axis", "blocks", "uneven end", "uneven start"],
)
def test_long_lists_of_blocks_give_the_pixels_that_h5py_does(pixel_job, where):
    shape = (300, 4, 7)
    with create(pixel_job.scan) as file:
        file["base"], file["other"] = draw(300, shape=shape[1:]), 100 + draw(300, shape=shape[1:])
        parts = [(np.s_[:], ".", "base", shape), (where, ".", "other", shape, where)]
        write_virtual(file, shape, "u2", parts)
        file["entry/instrument/name"] = "in the heap of the mappings"
    with h5py.File(pixel_job.scan) as file:
        frames = file[DATA][()]
    pixel_job.expect(frames, "--dataset", DATA)
    assert pixel_job["instrument/name"] == b"in the heap of the mappings"


def draw_selection(rng, shape, counts):
    """So many positions along each axis: in blocks that are evenly spaced, or else anywhere."""
    axes = []
    # The last position along each stays free.
    for length, count in zip(np.subtract(shape, 1), counts, strict=True):
        block = rng.choice([n for n in range(1, count + 1) if count % n == 0])
        stride = rng.integers(block, length // (count // block) + 1)
        regular = np.add.outer(np.arange(count // block) * stride, np.arange(block)).ravel()
        regular += rng.integers(length - regular[-1])
        axes.append(regular if rng.random() < 0.7 else np.sort(rng.permutation(length)[:count]))
    space = h5py.h5s.create_simple(shape)
    space.select_none()
    for point in np.stack(np.meshgrid(*axes), -1).reshape(-1, len(shape)).tolist():
        space.select_hyperslab(tuple(point), (1,) * len(shape), op=h5py.h5s.SELECT_OR)
    return space


@pytest.mark.parametrize("seed", range(12))
def test_any_mapping_gives_the_pixels_that_h5py_does(pixel_job, seed):
    rng = np.random.default_rng(seed)
    shape, other = (40, 12, 14), (33, 30, 31)
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    whole = h5py.h5s.create_simple(shape)
    creation.set_virtual(whole, b".", b"/base", whole)
    for _ in range(3):
        counts = [rng.integers(8, 16), rng.integers(2, 6), rng.integers(2, 7)]
        target = draw_selection(rng, shape, counts)
        # A union of two has frames that differ in their pixels.
        target.select_hyperslab((20, 3, 1), (2, 2, 3), op=h5py.h5s.SELECT_OR)
        source = draw_selection(rng, other, rng.permutation(counts))
        if spare := target.get_select_npoints() - source.get_select_npoints():
            source.select_hyperslab((32, 29, 0), (1, 1, spare), op=h5py.h5s.SELECT_OR)
        creation.set_virtual(target, b".", b"/other", source)
    with create(pixel_job.scan) as file:
        file["base"], file["other"] = draw(40, shape=shape[1:]), 100 + draw(33, shape=other[1:])
        h5py.h5d.create(file.id, b"frames", h5py.h5t.STD_U16LE, whole, dcpl=creation)
    with h5py.File(pixel_job.scan) as file:
        frames = file["frames"][()]
    pixel_job.expect(frames, "--dataset", "frames")
