"""Which dataset is taken for the scan, and which files may not be joined."""

import h5py
import numpy as np
import pytest
from cli_job import GENERIC
from small_scans import SHAPE, draw

from support.scans import DATA, create, store, write_data, write_master, write_virtual


def plot(file, path, signal):
    """An NXdata whose signal is a link to the dataset at `signal`."""
    group = file.create_group(path)
    group.attrs.update(NX_class="NXdata", signal="y")
    group["y"] = h5py.SoftLink(signal)


def chosen(job):
    job.run("--bins", 10)
    (scan,) = job["reduction/input/scans"].ravel()
    with h5py.File(job.scan) as file:
        return file[scan.decode().split("::")[1]][()]


@pytest.mark.parametrize(
    "name",
    [
        "exchange/data_dark",
        "exchange/data_white",
        "entry/dark/data",
        "entry/flats_before/data",
        "entry/darkField/image",
        "entry/eiger_background",
        "entry/pedestals",
        "entry/detector/pixel_mask_2",
        "entry/detector/flatfield_errors",
        "entry/detector/x_pixel_offset",
        "entry/detector/detectorSpecific/anything",
    ],
)
def test_a_table_is_taken_only_by_name(pixel_job, name):
    job, frames, table = pixel_job, draw(1), draw(3, seed=1)
    with create(job.scan) as file:
        store(file, table, name)
        plot(file, "a_plot", f"/{name}")
    assert f"but only /{name}" in job.refusal()
    with h5py.File(job.scan, "a") as file:
        file["picture"] = frames[0]
    job.expect(frames)
    job.expect(table, "--dataset", name)


@pytest.mark.parametrize(
    "name",
    ["entry/dark_subtracted", "entry/flat_corrected/data", "flat_plate_sample/data", "masked"],
)
def test_names_that_only_mention_a_correction_are_scans(pixel_job, name):
    job, frames = pixel_job, draw(2)
    with create(job.scan) as file:
        store(file, frames, name)
        file["picture"] = draw(1, seed=1)[0]
    job.expect(frames)


def test_a_matrix_is_no_scan(pixel_job):
    job, frames = pixel_job, draw(1)
    with create(job.scan) as file:
        file["entry/sample/ub"] = np.eye(3)[None]
    assert "no scan, but only /entry/sample/ub" in job.refusal()
    with h5py.File(job.scan, "a") as file:
        file["entry/picture"] = frames[0]
    job.expect(frames)


@pytest.mark.parametrize("style", ["link", 1, "1"])
@pytest.mark.parametrize("image", [False, True])
def test_the_signal_is_the_scan(pixel_job, style, image):
    job, frames = pixel_job, draw(1 if image else 3)
    with create(job.scan) as file:
        store(file, draw(2, seed=1), "entry/a")
        file["entry/b"] = frames[0] if image else frames
        if style == "link":
            plot(file, "entry/plot", "/entry/b")
        else:
            file["entry/b"].attrs["signal"] = style
    job.expect(frames)


@pytest.mark.parametrize("shape", [(2, 3), (8, 9), (6, 4096), (6, 4, 4096)])
def test_a_map_or_spectra_as_the_signal_do_not_beat_the_frames(pixel_job, shape):
    job, frames = pixel_job, draw(6)
    with create(job.scan) as file:
        store(file, frames, "entry/frames")
        file["entry/counts"] = np.ones(shape)
        plot(file, "entry/plot", "/entry/counts")
    job.expect(frames)


def test_the_shape_of_the_poni_outranks_the_signal(job):
    saxs, waxs = draw(2, shape=(30, 40)), draw(1)[0]
    with create(job.scan) as file:
        store(file, saxs, "entry/saxs")
        file["entry/waxs"] = waxs
        plot(file, "entry/plot", "/entry/saxs")
    np.testing.assert_array_equal(chosen(job), saxs)
    job.poni.write_text(GENERIC.replace("}", f', "max_shape": {list(SHAPE)}}}'))
    np.testing.assert_array_equal(chosen(job), waxs)


def test_a_signal_does_not_choose_among_entries(job):
    with create(job.scan) as file:
        for entry in "1.1", "2.1":
            store(file, draw(2), f"{entry}/eiger")
            file[entry].attrs["NX_class"] = "NXentry"
        plot(file, "1.1/plot", "/1.1/eiger")
    message = job.refusal()
    assert "/1.1/eiger (2 x" in message
    assert "/2.1/eiger (2 x" in message


def test_darks_and_flats_among_the_frames_are_refused(pixel_job):
    job, frames = pixel_job, draw(8)
    with create(job.scan) as file:
        store(file, frames)
        file["entry/instrument/detector/image_key"] = [2, 1, 1, 0, 0, 0, 1, 0]
    message = job.refusal()
    assert "frame 0 is a dark" in message
    assert "--frames 3:6, and then with --frames 7:8" in message
    assert "frame 6 is a flat" in job.refusal("--frames", "3:")
    job.expect(frames, "--frames", "3:6", numbers=[3, 4, 5])
    job.expect(frames, "--frames", "3::2", numbers=[3, 5, 7])


@pytest.mark.parametrize("field", ["translation/distance", "module/data_origin"])
def test_modules_are_not_joined_in_time(pixel_job, field):
    job, frames = pixel_job, draw(6)
    for number, top in enumerate([0, 0, 34]):
        with create(job.folder / f"s_m{number}.nxs") as file:
            store(file, frames[2 * number :][:2])
            file[f"entry/instrument/detector/{field}"] = [0, top]
    job.expect(frames[:4], "s_m1.nxs", scan="s_m0.nxs")
    message = job.refusal("s_m1.nxs", "s_m2.nxs", scan="s_m0.nxs")
    assert "modules of one detector" in message
    assert "each module by itself" in message
    job.expect(frames[4:], scan="s_m2.nxs")


def test_the_modules_of_an_slsdetector(pixel_job):
    job, frames = pixel_job, draw(3)
    names = ["run_d0_f0_7.h5", "run_d0_f1_7.h5", "run_d1_f0_7.h5"]
    for name, frame in zip(names, frames, strict=True):
        write_data(job.folder / name, frame[None])
    job.expect(frames[:2], names[1], scan=names[0])
    assert "modules of one detector" in job.refusal(*names[1:], scan=names[0])


@pytest.mark.parametrize("name", ["s_m0{}_part0.nxs", "RAW-R0001-AGIPD0{}-S00000.h5"])
def test_modules_that_only_their_names_tell(pixel_job, name):
    for number in (1, 2):
        write_data(pixel_job.folder / name.format(number), draw(2, seed=number))
    assert "modules of one detector" in pixel_job.refusal(name.format(2), scan=name.format(1))


def test_a_stack_does_not_win_over_an_image_called_data_beside_it(pixel_job):
    with create(pixel_job.scan) as file:
        file["exchange/data"], file["exchange/ff"] = draw(1)[0], draw(3, seed=1)
    message = pixel_job.refusal()
    assert "/exchange/data" in message and "/exchange/ff" in message


def test_the_same_frames_under_two_names_are_refused(job):
    frames = draw(4)
    files = write_master(job.scan, frames, [4])
    (job.folder / "latest.h5").symlink_to(job.scan)
    with create(job.folder / "scan.nxs") as file:
        write_virtual(file, frames.shape, "u2", [(np.s_[:], files[0].name, DATA, frames.shape)])
    for name in "latest.h5", "scan.nxs":
        assert "count twice; name only one" in job.refusal(name)
