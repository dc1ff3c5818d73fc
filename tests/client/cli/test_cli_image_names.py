"""Which files a folder, a pattern or a list makes the frames of a scan."""

import gzip
import os

import numpy as np
import pytest
from cli_job import random_frames

from support.images import cbf, edf, tiff
from support.scans import write_data, write_master

FRAMES = random_frames(12)


@pytest.fixture
def run(pixel_job):
    folder = pixel_job.folder / "run"
    folder.mkdir()
    for number, frame in enumerate(FRAMES, 1):
        (folder / f"heat_{number}.tif").write_bytes(tiff(frame))
    return folder


def test_a_folder_a_pattern_and_a_list_are_in_natural_order(pixel_job, run):
    pixel_job.run(scan="run")
    pixel_job.out.rename(run / "heat_result.h5")
    for name in ("heat_1.tif.metadata", "heat_1.tif.pdi", "heat_1.xye", "notes", "a.poni"):
        (run / name).write_text("{ a = 1 }" if "." in name else "notes")
    for name in (".heat_0.tif", "heat_13.tif.part", "more/heat_14.tif"):
        (run / name).parent.mkdir(exist_ok=True)
        (run / name).write_bytes(tiff(FRAMES[0]))
    os.mkfifo(run / "pipe")
    for scan in ("run", "run/", "run/heat_*", "r?n/*.tif", "ru[n]"):
        assert pixel_job.expect(FRAMES, scan=scan) == ""
    assert pixel_job["reduction/input/image_files"]
    first, *rest = sorted(run.glob("*.tif*"), reverse=True)
    rest = [path for path in rest if not path.name.startswith(".")]
    assert "being no image" in pixel_job.expect(FRAMES, *rest, scan=first)


def test_a_name_that_exists_is_no_pattern(pixel_job, run):
    (run / "heat_[12].tif").write_bytes(tiff(FRAMES[5]))
    pixel_job.expect(FRAMES[5:6], scan="run/heat_[12].tif")


def test_masks_and_darks_are_no_frames(pixel_job, run):
    for name in ("mask.edf", "dark_1.tif", "dark_2.tif", "FlatField.edf.gz"):
        (run / name).write_bytes(edf(FRAMES[0]))
    said = pixel_job.expect(FRAMES, scan="run")
    assert "run/FlatField.edf.gz, run/dark_1.tif, run/dark_2.tif, run/mask.edf" in said
    pixel_job.expect(FRAMES[[0, 0]], scan="run/dark*")
    (run / "zz_dark_subtracted.tif").write_bytes(tiff(FRAMES[3]))
    assert "several series" in pixel_job.expect(FRAMES[[*range(12), 3]], scan="run")


def test_files_that_the_options_name_are_no_frames(pixel_job, run):
    (run / "beamstop.edf").write_bytes(edf(np.eye(*FRAMES[0].shape, dtype="u1")))
    said = pixel_job.run("--mask", run / "beamstop.edf", "--dark", "run/heat_1.tif", scan="run")
    assert "another input: run/beamstop.edf, run/heat_1.tif" in said.stderr
    assert len(pixel_job["frames/index"]) == 11


def test_an_image_counts_once(pixel_job, run):
    (run / "heat_2.tif.gz").write_bytes(gzip.compress(tiff(FRAMES[1])))
    (run / "latest.tif").symlink_to("heat_12.tif")
    assert "run/heat_2.tif.gz, run/latest.tif" in pixel_job.expect(FRAMES, scan="run")
    (run / "heat_2.cbf").write_bytes(cbf(FRAMES[1]))
    assert "one image in two formats" in pixel_job.refusal(scan="run")
    pixel_job.expect(FRAMES, scan="run/*.tif*")


def test_gaps_in_the_numbering_are_told(pixel_job, run):
    assert pixel_job.expect(FRAMES[1:6:2], scan="run/heat_[246].tif") == ""
    (run / "heat_9.tif").unlink()
    said = pixel_job.expect(np.delete(FRAMES, 8, 0), scan="run")
    assert "has a gap" in said and said.endswith("run/heat_10.tif\n")


def test_folders_and_patterns_of_hdf5_files(pixel_job):
    folder = pixel_job.folder / "run"
    folder.mkdir()
    assert "run is a directory with no" in pixel_job.refusal(scan="run")
    assert "none matches" in pixel_job.refusal(scan="run/*.h5")
    write_data(folder / "a_9.h5", FRAMES[:5])
    write_data(folder / "a_10.h5", FRAMES[5:])
    (folder / "mask.edf").write_bytes(edf(FRAMES[0]))
    pixel_job.expect(FRAMES, scan="run/*.h5::/entry/data/data")
    pixel_job.out.rename(folder / "result.h5")
    pixel_job.expect(FRAMES, scan="run")
    (folder / "preview.tif").write_bytes(tiff(FRAMES[0]))
    assert "do not make one scan" in pixel_job.refusal(scan="run")
    assert "do not make one scan" in pixel_job.refusal("run/a_9.h5", scan="run/preview.tif")
    assert "has no dataset" in pixel_job.refusal(scan="run/preview.tif::/data")
    (pixel_job.folder / "series").mkdir()
    write_master(pixel_job.folder / "series/b_master.h5", FRAMES, [5, 7])
    pixel_job.expect(FRAMES, scan="series")


def test_a_changed_image_cannot_be_resumed(pixel_job, run):
    words = ["run", "--poni", pixel_job.poni, "--server", pixel_job.address, "-o", "out.h5"]
    pixel_job.bare(*words)
    pixel_job.bare(*words, "--resume")
    os.utime(run / "heat_7.tif", (0, 0))
    assert "names, sizes and times" in pixel_job.bare(*words, "--resume", check=1).stderr
