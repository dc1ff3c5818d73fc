"""Stacks as darks and flats, and the dark's exposure time."""

import bz2

import fabio
import h5py
import numpy as np
import pytest
import tifffile
from cli_job import SHAPE, Job, random_frames, remarks

import powderd
from powderd._cli.main import main
from support.scans import create, store, write_master

DETECTOR = "entry/instrument/detector"
GEOMETRY = {"bins": 40, "split": "no"}
FLAGS = ("--bins", 40, "--split", "no")


@pytest.fixture
def job(job, cpu_client, monkeypatch):
    monkeypatch.setattr(Job, "has_twin", True)
    job.client = cpu_client
    job.write(random_frames(2) + 20)
    return job


def expect(job, role, name, image, *flags, **options):
    """The name stands for `image`, by the name of the geometry: that is a digest of its pixels."""
    done = job.run(f"--{role}", name, *FLAGS, *flags, **options)
    expected = job.client.register(job.poni, **GEOMETRY, **{role: np.float32(image)})
    assert job["reduction/input/geometry"].decode() == expected.name, done.stderr
    return remarks(done)


def mean_of(stack, invalid=False):
    return np.ma.masked_array(np.float64(stack), invalid).mean(axis=0).filled(np.nan)


def write(path, **datasets):
    with create(path) as file:
        for name, values in datasets.items():
            file[name] = values
    return path


def test_patterns_are_pyfais_with_the_means(job):
    frames, darks, flats = (random_frames(n, seed=n) + 10 * n for n in (9, 3, 4))
    with create(job.scan) as file:
        for name, stack in {"data": frames, "data_dark": darks, "data_white": flats}.items():
            store(file, stack, f"exchange/{name}")
    corrections = {"dark": darks.mean(axis=0), "flat": flats.mean(axis=0)}
    for dark, flat in [
        ("scan.h5::/exchange/data_dark", "scan.h5?/exchange/data_white"),
        ("scan.h5", "scan.h5"),
    ]:
        said = remarks(job.run("--dark", dark, "--flat", flat, "--sums", *FLAGS))
        job.assert_matches(8, job.pyfai(frames[8], **GEOMETRY, **corrections))
        assert "the dark is the mean of 3 frames of scan.h5::/exchange/data_dark" in said


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "u4", "i4", "f4", "f8"])
def test_the_mean_is_over_valid_values(job, dtype):
    rng = np.random.default_rng(list(dtype.encode()))
    stack = random_frames(rng.integers(2, 9), dtype, seed=1)
    markers = [np.nan, np.inf, 65535] if dtype[0] == "f" else [np.iinfo(dtype).max]
    invalid = rng.random(stack.shape) < 0.2
    invalid[:, 5, 6] = True
    stack[invalid] = rng.choice(markers, invalid.sum())
    job.save("stack.h5", stack, chunks=(2, *SHAPE), compression=rng.choice(["gzip", "lzf"]))
    said = expect(job, "dark", "stack.h5", mean_of(stack, invalid))
    assert f"no valid value: {invalid.all(axis=0).sum()}" in said


def test_a_long_stack_is_summed_in_float64(job):
    stack = random_frames(1500, "f4") + np.float32(1e6 + 0.25)
    np.testing.assert_raises(
        AssertionError, np.testing.assert_array_equal, stack.mean(0), np.float32(mean_of(stack))
    )
    expect(job, "flat", job.save("stack.h5", stack, chunks=(1, *SHAPE)), mean_of(stack))


@pytest.mark.parametrize("count", [1, 4])
def test_negative_values_are_markers_or_data(job, count):
    marked = random_frames(count, "i4")
    marked[:, 10:12], marked[:, 20, 20] = -1, -2
    expect(job, "dark", job.save("a.h5", marked), mean_of(marked, marked < 0))
    expect(job, "dark", "a.h5", mean_of(marked), "--min-valid=-inf")
    noise = random_frames(count, "i4") - 6
    expect(job, "dark", job.save("a.h5", noise), mean_of(noise))


def test_a_master_has_limits_masks_and_missing_frames(job):
    stack, mask = random_frames(7), np.zeros(SHAPE, "u4")
    mask[3, 4:9] = 2
    files = write_master(job.folder / "run_master.h5", stack, [3, 3, 1])
    with h5py.File(job.folder / "run_master.h5", "a") as file:
        file[f"{DETECTOR}/saturation_value"] = 9
        file[f"{DETECTOR}/detectorSpecific/pixel_mask"] = mask

    expect(job, "dark", "run_master.h5", mean_of(stack, (stack > 9) | (mask != 0)))
    with h5py.File(job.folder / "run_master.h5", "a") as file:
        file[f"{DETECTOR}/detectorSpecific/flatfield"] = np.full(SHAPE, 2, "f4")
    files[1].unlink()
    rest = stack[[0, 1, 2, 6]]
    said = expect(job, "flat", "run_master.h5", mean_of(rest, (rest > 9) | (mask != 0)))
    assert "warning: the flat run_master.h5 lacks 3 of its 7 frames" in said
    assert files[1].name in said
    files[0].unlink(), files[2].unlink()
    assert "has no good frame" in job.refusal("--dark", "run_master.h5")


def test_stacks_of_images(job):
    stack = np.maximum(random_frames(3, "i4", seed=2) - 6, 0)
    (job.folder / "darks").mkdir()
    for number, frame in enumerate(stack):
        fabio.cbfimage.CbfImage(data=frame).write(job.folder / f"darks/d_{number}.cbf")
    tifffile.imwrite(job.folder / "pages.tif", stack, photometric="minisblack")
    np.save(job.folder / "stack.npy", stack)
    edf = fabio.edfimage.EdfImage(data=stack[0])
    for frame in stack[1:]:
        edf.append_frame(data=frame)
    edf.write(job.folder / "frames.edf")
    for name in "darks", "darks/d_?.cbf", "pages.tif", "stack.npy", "frames.edf":
        expect(job, "dark", name, mean_of(stack))
        assert "is a stack of 3 images" in job.refusal("--mask", name)
    expect(job, "flat", "darks/d_[12].cbf", mean_of(stack[1:]))
    expect(job, "dark", "pages.tif::[::2]", mean_of(stack[::2]))
    expect(job, "mask", "fabio:frames.edf?slice=1", stack[1])
    expect(job, "absorption", "pages.tif::[-1]", stack[2])

    last = job.folder / "darks/d_2.cbf"
    (job.folder / "one.cbf.bz2").write_bytes(bz2.compress(last.read_bytes()))
    for role in "mask", "dark", "flat", "absorption":
        assert "the mean" not in expect(job, role, "one.cbf.bz2", stack[2])
    last.write_bytes(last.read_bytes()[:1500])
    assert "lacks 1 of its 3 frames" in expect(job, "dark", "darks", mean_of(stack[:2]))
    (job.folder / "notes").write_text("no image")
    assert all(name in job.refusal("--dark", "notes") for name in ("HDF5", "CBF", "EDF", "TIFF"))


def test_an_array_of_darks_is_averaged_and_scaled(job):
    stack = random_frames(4)
    stack[1, 2, 3] = 65535
    mean = np.float32(mean_of(stack, stack == 65535))
    names = {
        job.client.register(job.poni, **GEOMETRY, **keywords).name
        for keywords in (
            {"dark": stack, "dark_scale": 2},
            {"dark": mean, "dark_scale": 2},
            {"dark": 2 * mean},
        )
    }
    assert len(names) == 1


def test_which_dataset_is_taken(job):
    stack, other = random_frames(3, seed=3), random_frames(3, seed=4)
    path = job.folder / "a.h5"
    for datasets in [
        {"darks": stack},
        {"data": stack},
        {"background": stack},
        {"data": stack, "pixel_mask": other[0], "dark_sigma": other},
        {"data": stack, "orientation": np.eye(3)},
        {"data": other, "eiger_dark": stack, "flats": other},
        {"data": other[:1], "dark/data": stack},
    ]:
        expect(job, "dark", write(path, **datasets), mean_of(stack))
    expect(job, "dark", write(path, data=stack, mean=other[0]), other[0])
    said = job.refusal("--dark", write(path, dark_before=stack, dark_after=other))
    assert "/dark_before" in said and "/dark_after" in said
    assert "is 51 x 37 but frames" in job.refusal("--dark", write(path, data=stack.mT))
    assert "a.h5::/data[0]" in job.refusal("--mask", f"{write(path, data=stack)}::/data")


@pytest.mark.parametrize("count", [1, 5])
def test_the_scans_own_frames_are_taken_only_by_name(job, count):
    frames = job.write(random_frames(count))
    (job.folder / "link.h5").symlink_to(job.scan)
    for flag, name in ("--dark", "scan.h5"), ("--flat", "link.h5"), ("--dark", "scan.h5::/entry"):
        assert "would take the scan's own frames" in job.refusal(flag, name)
    expect(job, "dark", "scan.h5::/entry/data/data", mean_of(frames))
    expect(job, "dark", "scan.h5::/entry/data/data[-1]", frames[-1])


def test_nxtomos_image_key_tells_darks_from_flats(job):
    frames, keys = random_frames(9) + 1, np.array([2, 2, 1, 0, 0, 0, 1, 1, 2])
    write(job.scan, **{f"{DETECTOR}/data": frames, f"{DETECTOR}/image_key": keys})
    expect(job, "dark", "scan.h5", mean_of(frames[keys == 2]), "--frames", "3:6")
    expect(job, "flat", "scan.h5", mean_of(frames[keys == 1]), "--frames", "3:6")
    write(job.scan, **{f"{DETECTOR}/data": frames, f"{DETECTOR}/image_key": keys % 2})
    assert "marks no frame as a dark" in job.refusal("--dark", "scan.h5", "--frames", "3:6")


def exposed(path, frames, seconds):
    write(path, **{f"{DETECTOR}/data": frames, f"{DETECTOR}/count_time": seconds})


@pytest.mark.parametrize("count", [1, 3])
def test_a_dark_of_another_time_must_be_scaled(job, count):
    darks = random_frames(count, seed=5)
    darks[:, 4, 4] = 65535
    mean = mean_of(darks, darks == 65535)
    exposed(job.scan, random_frames(2), 0.5)
    exposed(job.folder / "dark.h5", darks, 2.0)
    said = job.refusal("--dark", "dark.h5")
    for words in "for 2 s", "frames for 0.5 s", "--dark-scale 0.25 ", "offset does not scale":
        assert words in said
    expect(job, "dark", "dark.h5", mean / 4, "--dark-scale", 0.25)
    assert powderd.load(job.out).settings["dark_scale"] == 0.25
    expect(job, "dark", "dark.h5", mean, "--dark-scale", 1)
    assert "requires --dark" in job.refusal("--dark-scale", 1, check=2)
    for seconds in 0.497, 0.0, np.nan:
        exposed(job.folder / "dark.h5", darks, seconds)
        expect(job, "dark", "dark.h5", mean)


def test_frames_or_darks_of_several_times(job):
    darks = random_frames(3, seed=5)
    exposed(job.scan, random_frames(3), [1.0, 1.0, 5.0])
    exposed(job.folder / "dark.h5", darks, [1.0, 1.0, 5.0])
    assert "darks in dark.h5 were exposed for 1 to 5 s" in job.refusal("--dark", "dark.h5")
    assert "the frames for 1 to 5 s" in job.refusal("--dark", "dark.h5::[:2]")
    expect(job, "dark", "dark.h5::[:2]", mean_of(darks[:2]), "--frames", ":2")
    expect(job, "dark", "dark.h5::[2]", darks[2], "--frames", 2)


def test_headers_of_images_give_the_times(job):
    for name, seconds in {"frame.edf": 0.1, "dark.edf": 1}.items():
        image = fabio.edfimage.EdfImage(random_frames(1)[0], {"ExposureTime": seconds})
        image.write(job.folder / name)
    assert "--dark-scale 0.1 " in job.refusal("--dark", "dark.edf", scan="frame.edf")


def test_a_pattern_that_the_shell_expanded_is_refused(job):
    for name in "run_8.h5", "run_9.h5", "run_10.h5":
        job.save(name, random_frames(1))
    rest = ("--poni", job.poni, "--server", job.address, "-o", job.out, "--force")
    for flag in "--dark", "--flat", "--mask", "--absorption", "--table":
        for words in (
            ["scan.h5", flag, "run_10.h5", "run_9.h5"],
            ["--sums", "--mask", "m.edf", flag, "run_10.h5", "run_9.h5", "run_8.h5", "scan.h5"],
        ):
            said = job.bare(*words, *rest, check=2).stderr
            assert f"{flag}: it takes only run_10.h5, and run_9.h5 would join the scan" in said
            assert ("quote the pattern" in said) == (flag in ("--dark", "--flat"))
    for words, frames in [
        (["--dark", "run_8.h5", "run_9.h5", "run_10.h5"], 2),
        (["--dark", "run_8.h5", "scan.h5", "run_9.h5"], 3),
        (["scan.h5", "run_9.h5", "--dark", "run_8.h5"], 3),
    ]:
        job.bare(*words, *rest)
        assert len(job["frames/index"]) == frames


def test_flags_of_several_words_leave_the_scan_alone(job):
    job.save("buffer.h5", random_frames(1))
    rest = ("--poni", job.poni, "--server", job.address, "-o", job.out)
    regions = ("--roi", "a", 5, 10, "--roi", "b", 10, 15)
    job.bare("--background", "buffer.h5", "scan.h5", *regions, "scan.h5", *rest)
    assert job["regions/a/area"].shape == job["regions/b/area"].shape == (2,)
    said = job.refusal(*regions, "--roi", "c", "-1e1", "-.5", check=2)
    assert "--roi c -10 -0.5 is not within" in said


def test_verify_takes_a_stack_too(job, capsys):
    job.save("darks.h5", random_frames(3))
    words = ["verify", job.scan, "--poni", job.poni, "--server", job.address, *FLAGS]
    assert main([*map(str, words), "--dark", f"{job.folder}/darks.h5", "--dark-scale", "2"]) == 0
    assert "the dark is the mean of 3 frames" in capsys.readouterr().err


def test_expanded_darks_that_differ_in_letters_are_refused(job):
    said = job.refusal("--dark", "dark_a.tif", "dark_b.tif", check=2)
    assert "dark_b.tif would join the scan" in said
