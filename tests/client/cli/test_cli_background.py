"""`--background` against pyFAI and NumPy."""

import os

import fabio
import h5py
import numpy as np
import pyFAI
import pytest
from cli_job import SHAPE, random_frames, remarks

from support.scans import create, store

BINS = ["--bins", 30]
SAMPLE = random_frames(3, seed=1) + 10
BUFFER = random_frames(3, seed=2) + 1
I0, BUFFER_I0 = np.array([1.0, 2, 4]), np.array([3.0, 5, 7])
ADVICE = "--background-monitor"


def write(path, frames, entry="entry", mode="w", **fields):
    """`fields` are by their paths in the entry, with __ for a slash."""
    with h5py.File(path, mode) as file:
        store(file, frames, f"{entry}/data/data")
        for name, kind in [("", "NXentry"), ("/instrument/detector", "NXdetector")]:
            file.require_group(entry + name).attrs["NX_class"] = kind
        file.require_group(f"{entry}/instrument").attrs["NX_class"] = "NXinstrument"
        file[f"{entry}/instrument/detector/data"] = file[f"{entry}/data/data"]
        for name, value in fields.items():
            file[f"{entry}/{name.replace('__', '/')}"] = value
    return path


def detector(**fields):
    return {f"instrument__detector__{name}": value for name, value in fields.items()}


@pytest.fixture
def buffer(job):
    """The flags for a background beside the sample. Each has a monitor i0."""
    write(job.scan, SAMPLE, i0=I0)
    return [*BINS, "--background", write(job.folder / "buffer.h5", BUFFER, i0=BUFFER_I0)]


def mean(job, frames, monitors=None, **options):
    """The intensity and its variance. No pixel is 0, so the two Poisson models agree."""
    monitors = np.ones(len(frames)) if monitors is None else monitors
    results = [
        job.pyfai(frame, 30, error_model="poisson", normalization_factor=monitor, **options)
        for frame, monitor in zip(frames, monitors, strict=True)
    ]
    signal, variance, normalization = (
        sum(np.asarray(getattr(each, f"sum_{name}"), float) for each in results)
        for name in ("signal", "variance", "normalization")
    )
    with np.errstate(invalid="ignore"):
        return signal / normalization, variance / normalization**2


def assert_subtracted(job, sample, background, scale=1, row=0, entry="."):
    """Bins that no pixel reaches are NaN in `sample`, and 0 in the result."""
    for path, values in [
        ("data/I", sample[0] - scale * background[0]),
        ("data/I_errors", np.sqrt(sample[1] + scale**2 * background[1])),
        ("background/I", background[0]),
        ("background/I_errors", np.sqrt(background[1])),
    ]:
        found = job[f"{entry}/{path}"]
        found = found[row] if path.startswith("data") else found
        np.testing.assert_allclose(found, np.where(np.isnan(sample[0]), 0, values), 1e-5, 1e-5)


def setting(job, name):
    return [text.decode() for text in np.ravel(job[f"azint1d/reduction/input/{name}"])]


def test_solution_scattering_on_an_absolute_scale(job, data_dir):
    folder = data_dir / "powder/agbh_pilatus1m"
    with h5py.File(folder / "repacked_bslz4.h5") as file:
        image = file["entry/data/data"][0].astype("i8")
    valid = (image >= 0) & (image < 2**31 - 1)
    for name, frame, transmission in ("scan.h5", image + 20, 0.4), ("buffer.h5", 40, 0.8):
        frames = np.where(valid, frame, -1).astype("i4")[None]
        write(job.folder / name, frames, sample__transmission=transmission)
    job.poni = folder / "geometry.poni"
    low, high = np.geomspace(0.005, 0.2, 101)[83:85]
    assert (round(low, 4), round(high, 4)) == (0.1068, 0.1108)
    job.run(
        *("--mask", folder / "mask.edf", "--unit", "q_A^-1", "--split", "no", "--bins", 3),
        *("--radial-range", 2 * low - high, 2 * high - low, "--background", "buffer.h5"),
        *("--monitor", "transmission", "--monitor", "0.1/0.001"),
    )
    assert job["data/I"][0, 1] == pytest.approx(16.03, abs=0.005)
    assert job["data/I_errors"][0, 1] == pytest.approx(0.0046, abs=0.00005)


def test_patterns_and_cakes(job, buffer):
    job.run(*buffer, "--monitor", "i0", "--background-scale", 0.7, "--azimuth-bins", 8)
    cakes = (
        mean(job, SAMPLE[2:], I0[2:], azimuth_bins=8),
        mean(job, BUFFER, BUFFER_I0, azimuth_bins=8),
    )
    assert np.isnan(cakes[0][0]).any()
    assert_subtracted(job, *cakes, 0.7, row=2)
    job.run(*buffer, "--monitor", "i0", "--azimuth-bins", 8, "--with-pattern", "--sums")
    assert_subtracted(job, *cakes, row=2, entry="azint2d")
    patterns = mean(job, SAMPLE[:1], I0[:1]), mean(job, BUFFER, BUFFER_I0)
    assert_subtracted(job, *patterns, entry="azint1d")
    np.testing.assert_allclose(
        job["azint1d/sums/signal"][0], job.pyfai(SAMPLE[0], 30).sum_signal, 1e-6
    )
    assert setting(job, "background") == [f"{job.folder}/buffer.h5::/entry/data/data"]
    assert setting(job, "background_frames") == ["0:3:1"]
    assert setting(job, "background_monitor") == ["i0"]


def test_the_samples_rows_do_not_shape_the_background(job, buffer):
    background = mean(job, BUFFER)
    with h5py.File(job.scan, "a") as file:
        file["entry/state"] = [1, 0, 1]
    job.run(*buffer, "--frames", ":2", "--merge", 2, "--map", 1, 1, "--keep", "state")
    assert_subtracted(job, mean(job, SAMPLE[:2]), background)
    job.run(*buffer, "--group-by", "state")
    assert_subtracted(job, mean(job, SAMPLE[::2]), background, row=1)


@pytest.mark.parametrize(
    ("monitor", "factor"),
    [
        ("/entry/i0", 1),
        ("scan.h5::/entry/i0", 1),
        ("./scan.h5::/entry/i0[::1]", 1),
        ("silx:scan.h5?path=/entry/i0", 1),
        ("2*{scan.h5::/entry/i0}", 2),
    ],
)
def test_a_monitor_is_looked_up_in_the_background(job, buffer, monitor, factor):
    job.run(*buffer, "--monitor", monitor, "--monitor", 5)
    monitors = 5 * factor * I0[:1], 5 * factor * BUFFER_I0
    assert_subtracted(job, mean(job, SAMPLE[:1], monitors[0]), mean(job, BUFFER, monitors[1]))


def test_the_samples_values_never_pass_for_the_backgrounds(job, buffer):
    job.save("log.h5", I0)
    (job.folder / "log.csv").write_text("flux,other\n1,0\n2,0\n4,0\n")
    with h5py.File(job.scan, "a") as file:
        file["entry/diode"] = I0
    for flags in [
        ["--monitor", "log.h5::/data"],
        ["--monitor", "log.h5"],
        ["--monitor", "2*{log.h5::/data}"],
        ["--monitor", "diode"],
        ["--monitor", "flux", "--table", "log.csv"],
    ]:
        assert ADVICE in job.refusal(*buffer, *flags)
        job.run(*buffer, *flags, ADVICE, "i0", ADVICE, 2)
        np.testing.assert_allclose(job["background/I"], mean(job, BUFFER, 2 * BUFFER_I0)[0], 1e-5)


def test_another_group_of_the_samples_file(job):
    write(job.scan, SAMPLE, "1.1", i0=I0)
    write(job.scan, BUFFER, "2.1", "a", i0=BUFFER_I0)
    flags = [*BINS, "--dataset", "/1.1/data/data", "--background", f"{job.scan}::/2.1"]
    job.run(*flags, "--monitor", "i0")
    assert_subtracted(job, mean(job, SAMPLE[:1], I0[:1]), mean(job, BUFFER, BUFFER_I0))
    for monitor in "/1.1/i0", "scan.h5::/1.1/i0":
        assert ADVICE in job.refusal(*flags, "--monitor", monitor)
    with h5py.File(job.scan, "a") as file:
        store(file, BUFFER, "1.1/empty/data")
    flags[-1] = f"{job.scan}::/1.1/empty"
    assert ADVICE in job.refusal(*flags, "--monitor", "i0")


def test_other_frames_of_the_same_scan(job):
    job.write(SAMPLE)
    job.save("log.h5", I0)
    job.run(
        *(*BINS, "--frames", "2:", "--monitor", "log.h5::/data"),
        *("--background", "scan.h5", "--background-frames", ":2"),
    )
    assert_subtracted(job, mean(job, SAMPLE[2:], I0[2:]), mean(job, SAMPLE[:2], I0[:2]))


def write_images(folder, stem, frames, first=0):
    folder.mkdir(exist_ok=True)
    for number, frame in enumerate(frames, first):
        fabio.edfimage.EdfImage(frame).write(str(folder / f"{stem}_{number}.edf"))
    return f"{folder}/{stem}_*.edf"


def test_a_table_counts_only_with_rows_of_the_backgrounds_own(job):
    sample = write_images(job.folder / "run", "a", SAMPLE, 11)
    table = job.folder / "log.csv"
    flags = [*BINS, "--table", table, "--monitor", "flux", "--background"]
    expected = mean(job, SAMPLE[:1], I0[:1]), mean(job, BUFFER[:1], [9])

    table.write_text("number,flux\n11,1\n12,2\n13,4\n")
    other = write_images(job.folder / "run", "b", BUFFER[:1], 11)
    assert ADVICE in job.refusal(*flags, other, scan=sample)
    table.write_text("file,flux\na_11.edf,1\na_12.edf,2\na_13.edf,4\nb_11.edf,9\n")
    job.run(*flags, other, scan=sample)
    assert_subtracted(job, *expected)
    namesake = write_images(job.folder / "empty", "a", BUFFER[:1], 11)
    assert ADVICE in job.refusal(*flags, namesake, scan=sample)

    table.write_text("number,flux\n11,1\n12,2\n13,4\n20,9\n")
    write_images(job.folder / "run", "a", BUFFER[:1], 20)
    job.run(*flags, "run/a_20.edf", scan="run/a_1*.edf")
    assert_subtracted(job, *expected)


def test_the_dataset_and_channel_apply_where_they_can(job):
    for name, frames in ("scan.h5", SAMPLE), ("buffer.h5", BUFFER):
        with create(job.folder / name) as file:
            store(file, frames + 50, "entry/a/data")
            store(file, np.stack([frames + 9, frames], 1), "entry/b/data")
    flags = [*BINS, "--dataset", "/entry/b/data", "--channel", 1, "--background"]
    for background in "buffer.h5", write_images(job.folder / "images", "b", BUFFER):
        job.run(*flags, background)
        assert_subtracted(job, mean(job, SAMPLE[:1]), mean(job, BUFFER))
    write(job.folder / "other.h5", BUFFER)
    assert "background" in job.refusal(*flags, "other.h5")
    job.run(*flags, "other.h5::/entry/data/data")
    assert_subtracted(job, mean(job, SAMPLE[:1]), mean(job, BUFFER))


def test_its_own_mask_and_markers_and_the_samples_corrections(job, buffer):
    rng = np.random.default_rng(4)
    mask, marked, flat = rng.random((3, *SHAPE))
    mask, marked, flat = mask < 0.1, marked < 0.1, (0.5 + flat).astype("f4")
    frames = np.where(marked, -(2**31), np.where(mask, 9999, BUFFER.astype("i4"))).astype("i4")
    write(job.folder / "buffer.h5", frames, **detector(pixel_mask=mask.astype("u4")))
    job.run(*buffer, "--flat", job.save("flat.h5", flat), "--radial-range", 3, 20)
    options = {"flat": flat, "radial_range": (3, 20)}
    background = mean(job, BUFFER, mask=mask | marked, **options)
    assert_subtracted(job, mean(job, SAMPLE[:1], **options), background)


def test_a_registered_geometry_takes_the_masks_of_both(job, buffer, cpu_client):
    masks = np.random.default_rng(5).random((2, *SHAPE)) < 0.05
    write(job.scan, SAMPLE, **detector(pixel_mask=masks[0].astype("u4")))
    write(job.folder / "buffer.h5", BUFFER, **detector(pixel_mask=masks[1].astype("u4")))
    geometry = cpu_client.register(job.poni, shape=SHAPE, bins=30)
    job.run("--geometry", geometry.name, *buffer[2:])
    sample, background = (
        mean(job, np.where(mask, -1, frames.astype("i4")), dummy=-1, delta_dummy=0.1)
        for frames, mask in [(SAMPLE[:1], masks[0]), (BUFFER, masks.any(0))]
    )
    assert_subtracted(job, sample, background)


def test_a_dat_file_keeps_the_sigma_of_a_sample_without_counts(job, buffer):
    write(job.scan, 0 * SAMPLE[:1])
    job.out = job.folder / "out.dat"
    job.run(*buffer, "--unit", "q_nm^-1")
    _, intensity, sigma = np.loadtxt(job.out).T
    background, one_count = mean(job, BUFFER), 1 / job.pyfai(SAMPLE[0], 30).sum_normalization
    np.testing.assert_allclose(intensity, -background[0], 1e-5)
    np.testing.assert_allclose(sigma**2, background[1] + one_count**2, 1e-5)


def test_a_bin_that_is_empty_in_either(job, buffer):
    angles = job.pyfai(SAMPLE[0]).radial
    centres = pyFAI.load(str(job.poni)).center_array(SHAPE, "q_nm^-1") / angles[-1]
    write(job.scan, np.where(abs(centres - 0.3) < 0.05, 65535, SAMPLE).astype("u2"))
    write(job.folder / "buffer.h5", np.where(abs(centres - 0.6) < 0.05, 65535, BUFFER).astype("u2"))
    flags = [*buffer, "--split", "no"]
    job.run(*flags, "--background-scale", 0)
    of_sample, of_buffer = np.isnan(job["data/I"][0]), np.isnan(job["background/I"])
    assert of_sample.any() and of_buffer.any() and not (of_sample & of_buffer).any()
    np.testing.assert_allclose(
        job["data/I"][0, 15:], mean(job, SAMPLE[:1], split="no")[0][15:], 1e-5
    )
    job.run(*flags)
    np.testing.assert_array_equal(np.isnan(job["data/I"][0]), of_sample | of_buffer)
    job.run(*flags, "--empty=-77")
    for path in "data/I", "data/I_errors":
        np.testing.assert_array_equal(job[path][0] == -77, of_sample | of_buffer)


def test_without_an_error_model(job, buffer):
    job.run(*buffer, "--error-model", "none")
    expected = mean(job, SAMPLE[:1])[0] - mean(job, BUFFER)[0]
    np.testing.assert_allclose(job["data/I"][0], expected, 1e-5)
    with h5py.File(job.out) as file:
        assert "I_errors" not in {*file["entry/data"], *file["entry/background"]}


def test_failed_frames(job, buffer):
    write(job.folder / "buffer.h5", BUFFER, i0=[3, 0, 7])
    flags = [*buffer, "--monitor", "i0"]
    assert "warning: background: 1 of its 3 frames failed" in remarks(job.run(*flags))
    assert_subtracted(job, mean(job, SAMPLE[:1]), mean(job, BUFFER[::2], [3, 7]))
    assert "background: none of its frames is good" in job.refusal(*flags, "--background-frames", 1)


def test_another_exposure_time(job, buffer):
    write(job.scan, SAMPLE, i0=I0 * 0 + 1, t=0.4, **detector(count_time=0.1))
    write(job.folder / "buffer.h5", BUFFER, i0=I0 * 0 + 9, t=0.39, **detector(count_time=1.0))
    for flags in [], ["--monitor", 0.1]:
        assert "--background-scale 0.1" in job.refusal(*buffer, *flags)
    for flags in ["--background-scale", 1], ["--monitor", "i0"], ["--monitor", "exposure"]:
        assert remarks(job.run(*buffer, *flags)) == ""
    assert_subtracted(job, mean(job, SAMPLE[:1], [0.1]), mean(job, BUFFER))
    assert "do not make up for" in job.refusal(*buffer, "--monitor", "t")
    job.run(*buffer, "--monitor", "t", "--monitor", "exposure")
    assert_subtracted(job, mean(job, SAMPLE[:1], [0.04]), mean(job, BUFFER, [0.39] * 3))
    dark = job.save("dark.h5", np.ones(SHAPE))
    assert "one dark" in job.refusal(*buffer, "--monitor", "i0", "--dark", dark)


def test_another_wavelength_or_distance(job, buffer):
    for name, wavelength, distance in ("scan.h5", 1.0, 0.1), ("buffer.h5", 1.01, 0.2):
        with h5py.File(job.folder / name, "a") as file:
            group = file.create_group("entry/instrument/monochromator")
            group.attrs["NX_class"] = "NXmonochromator"
            group["wavelength"] = wavelength
            group["wavelength"].attrs["units"] = "angstrom"
            file["entry/instrument/detector/distance"] = distance
            file["entry/instrument/detector/distance"].attrs["units"] = "m"
    for flags in [], ["--unit", "2th_deg"], ["--wavelength", "file"]:
        assert "its wavelength is 1.01 angstrom" in job.refusal(*buffer, *flags)
    assert "its detector stood at 0.2 m" in job.refusal(*buffer, "--wavelength", "poni")
    job.run(*buffer, "--wavelength", "poni", "--as-stored")
    assert_subtracted(job, mean(job, SAMPLE[:1]), mean(job, BUFFER))


def test_errors_say_that_they_are_the_backgrounds(job, buffer):
    write(job.folder / "small.h5", BUFFER[:, :20])
    assert "background: " in job.refusal("--background", "absent.h5")
    assert "background: " in job.refusal(*buffer, "--background-frames", "2:9")
    assert "20 x 51" in job.refusal("--background", "small.h5")


def test_it_is_an_input_and_part_of_the_job(job, buffer):
    path = job.folder / "buffer.h5"
    words = [job.scan, "--poni", job.poni, "--server", job.address, *buffer, "-o"]
    before = path.read_bytes()
    job.bare(*words, path, "--force", check=1)
    assert path.read_bytes() == before
    job.bare(*words, job.out)
    job.bare(*words, job.out, "--resume")
    other = job.bare(*words, job.out, "--resume", "--background-frames", "1:", check=1)
    assert "background_frames was 0:3:1" in other.stderr
    os.utime(path, (1, 1))
    assert "of the background" in job.bare(*words, job.out, "--resume", check=1).stderr
