"""Which files are the sample, the background and the corrections, when they share a folder."""

import numpy as np
import pytest
from cli_job import random_frames
from fabio.dtrekimage import DtrekImage

import powderd
from support.images import edf
from support.scans import write_data

FRAMES = random_frames(6)


def write(job, names, values):
    """Each file has one value in all its pixels."""
    for name, value in zip(names.split(), values, strict=True):
        path = job.folder / name
        path.parent.mkdir(exist_ok=True)
        frame = np.full(FRAMES[0].shape, value, "i4")
        if path.suffix == ".h5":
            write_data(path, frame[None])
        else:
            path.write_bytes(edf(frame))


def levels(job, *flags, scan, **options):
    """The value of each row, and what the run said."""
    said = job.run("--no-solid-angle", "--bins", "1", *flags, scan=scan, **options).stderr
    return pytest.approx(job["data/I"][:, 0].tolist(), rel=1e-5, nan_ok=True), said


def test_a_folder_gives_the_files_that_are_named_for_the_correction(pixel_job):
    write(pixel_job, "s.edf c/dark_1.edf c/dark_2.edf c/LaB6.edf", [100, 3, 5, 1000])
    found, said = levels(pixel_job, "--dark", "c", scan="s.edf")
    assert found == [96] and "note: dark: passed over, not being named as a dark: c/LaB6" in said
    write(pixel_job, "c/flat_1.edf c/flat_2.edf c/flat_dark_1.edf", [1, 3, 7])
    found, said = levels(pixel_job, "--dark", "c", "--flat", "c", scan="s.edf")
    assert found == [48] and "another series (a pattern takes them): c/flat_dark_1.edf" in said
    assert levels(pixel_job, "--dark", "c/*", "--flat", "c/flat*", scan="s.edf")[0] == [47.5]
    assert levels(pixel_job, "--dark", "c/*", "--flat", "c", scan="c")[0] == [497.5]


def test_a_folder_of_unnamed_corrections_must_be_one_series(pixel_job):
    write(pixel_job, "s.edf c/off_1.edf c/off_2.edf c/off_4.edf c/mask.edf", [100, 2, 4, 6, 0])
    found, said = levels(pixel_job, "--dark", "c", scan="s.edf")
    assert found == [96] and "warning: dark: the numbering has a gap" in said
    write(pixel_job, "c/flat_1.edf", [1000])
    said = pixel_job.refusal("--dark", "c", scan="s.edf")
    assert "dark: c holds several series" in said and "flat_*.edf (1), off_*.edf (3)" in said


def test_one_folder_may_hold_the_sample_and_its_darks(pixel_job):
    write(pixel_job, "d/s_1.edf d/s_2.edf d/dark_10s_1.edf d/dark_10s_2.edf", [10, 20, 1, 3])
    assert levels(pixel_job, "--dark", "d", scan="d")[0] == [8, 18]


def test_only_plain_corrections_are_passed_over(pixel_job):
    kept = "d/dark_chocolate_2.edf d/darkfield_001.edf d/pp_2_light.edf"
    passed = "d/Dark_Current-3.edf d/pp_1_dark.edf"
    write(pixel_job, f"{kept} {passed}", [1, 2, 3, 4, 5])
    found, said = levels(pixel_job, scan="d/*")
    assert found == [1, 2, 3]
    assert f"(a list of files takes them): {passed.replace(' ', ', ')}\n" in said
    found, said = levels(pixel_job, *passed.split(), scan="d/pp_2_light.edf")
    assert found == [4, 5, 3] and "warning: taken as frames, though named like" in said
    assert levels(pixel_job, scan="d/pp_*_dark.edf")[0] == [5]


@pytest.mark.parametrize("ending", ["edf", "h5"])
def test_a_list_leaves_out_only_the_corrections_that_are_given(pixel_job, ending):
    names = f"dark_1.{ending} s_1.{ending} s_2.{ending}"
    write(pixel_job, names, [1, 10, 20])
    dark, *frames = names.split()
    assert levels(pixel_job, *frames, scan=dark)[0] == [1, 10, 20]
    assert levels(pixel_job, *frames, "--dark", dark, scan=dark)[0] == [9, 19]


@pytest.mark.parametrize("ending", ["edf", "h5"])
def test_a_background_of_the_same_series_keeps_the_numbers(pixel_job, ending):
    names = [f"d/s_{number}.{ending}" for number in range(1, 5)]
    write(pixel_job, " ".join(names), [10, 20, 30, 40])
    flags = ["--background", names[0], "--frames", "2:"]
    for scan, *more in (["d"], ["d/s_*"], names):
        assert levels(pixel_job, *more, *flags, scan=scan)[0] == [20, 30]
        assert pixel_job["frames/index"].tolist() == [2, 3]


@pytest.mark.parametrize("ending", ["edf", "h5"])
def test_a_background_of_another_series_is_not_the_sample(pixel_job, ending):
    names = "d/dark_roast_1.E d/dark_roast_2.E d/empty_1.E d/empty_2.E d/dark_1.E"
    write(pixel_job, names.replace("E", ending), [10, 20, 1, 3, 500])
    assert levels(pixel_job, "--background", "d/empty_*", scan="d")[0] == [8, 18]
    assert levels(pixel_job, "--background", "d", scan="d/dark_r*")[0] == [8, 18]
    flags = ["--background", "d", "--background-frames", "2:"]
    assert levels(pixel_job, *flags, scan="d")[0] == [8, 18, -1, 1]
    said = pixel_job.refusal("--background", "d/empty_*", scan="d/*[ky]_[12].*")
    assert "has only the background's files" in said and f"d/dark_1.{ending}" in said
    write(pixel_job, f"d/water_1.{ending}", [7])
    said = pixel_job.refusal("--background", "d", scan="d/dark_r*")
    assert "background: d holds several series" in said


def test_a_series_is_of_one_folder(pixel_job):
    write(pixel_job, "a/img_1.edf a/img_2.edf empty/img_1.edf", [10, 20, 1])
    assert levels(pixel_job, "--background", "empty", scan="*/img_*")[0] == [9, 19]


def test_what_a_shell_lists_beside_the_images_gets_no_row(pixel_job):
    write(pixel_job, "d/s.001 d/s.003 d/t.edf", [1, 3, 4])
    levels(pixel_job, scan="d/t.edf")
    pixel_job.out.rename(pixel_job.folder / "d/result.h5")
    for name in ("README", "a.png", "s_00000.qye", "s.002", "u.edf"):
        (pixel_job.folder / "d" / name).write_text("no image")
    first, *rest = sorted(f"d/{path.name}" for path in (pixel_job.folder / "d").iterdir())
    found, said = levels(pixel_job, *rest, scan=first, check=3)
    assert found == [1, np.nan, 3, 4, np.nan]
    assert "being no image: d/README, d/a.png, d/result.h5, d/s_00000.qye\n" in said


def test_a_refusal_shows_the_warnings_of_the_scan(pixel_job):
    write(pixel_job, "d/s_1.edf d/s_2.edf d/s_4.edf", [1, 2, 4])
    write_data(pixel_job.folder / "small.h5", FRAMES[:, :4, :4])
    gap = "warning: the numbering has a gap, which gets no row, before: .*d/s_4.edf"
    for flags in (["--keep", "absent"], ["--frames", "3:"], ["--background", "small.h5"]):
        assert "has a gap" in pixel_job.refusal(*flags, scan="d")
    with pytest.raises(powderd.InvalidInputError, match=gap):
        powderd.integrate(
            pixel_job.folder / "d",
            poni=pixel_job.poni,
            monitor=[1, 2, 3, 4],
            server=pixel_job.address,
        )


def test_an_smv_image_is_named_as_one(pixel_job):
    DtrekImage(data=FRAMES[0].astype("u2")).write(str(pixel_job.folder / "a.img"))
    assert "a.img: it is an ADSC or d*TREK (SMV) image" in pixel_job.refusal(scan="a.img")
