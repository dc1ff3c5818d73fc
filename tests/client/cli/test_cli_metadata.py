"""What --keep stores, what is kept unasked, and what `powder inspect` says of both."""

import os
import re

import h5py
import numpy as np
import pytest
from cli_job import remarks
from numpy.testing import assert_allclose, assert_array_equal
from small_scans import draw
from value_scans import kept, units, write, write_bliss

from support import oversized

DETECTOR = "entry/instrument/detector"
CLASSES = {"entry/instrument": "NXinstrument", DETECTOR: "NXdetector"}


def inspect(powder, *words, **options):
    """The text, and the rest of each value's line by its name, with a * if that has one."""
    text = powder("inspect", *words, **options).stdout
    rows = [re.split("  +", line.strip()) for line in text.split("unasked.\n")[1].splitlines()]
    return text, {row[0]: row[1:] for row in rows}


def test_numbers_texts_booleans_and_enums(job):
    state = np.array([2, 0, 2], h5py.enum_dtype({"closed": 0, "open": 2}, "i1"))
    values = {"temp": ([20.0, 30, 40], "degC"), "laser": [True, False, True], "shutter": state}
    values |= {"name": ["é", "=1+1", "é"], "code": np.array([b"007", b"", b"b"]), "who": "me"}
    write(job.scan, 3, {f"entry/user/{name}": value for name, value in values.items()})
    job.run("--keep", "T=temp+273.15", "--keep", "temp/10", "--keep", "who", "--keep", "file")
    assert kept(job) == {
        "T": [293.15, 303.15, 313.15],
        "temp_10": [2, 3, 4],
        "temp": [20, 30, 40],
        "laser": [1, 0, 1],
        "shutter": ["open", "closed", "open"],
        "name": ["é", "=1+1", "é"],
        "code": ["007", "", "b"],
        "who": ["me"] * 3,
        "file": ["scan.h5"] * 3,
    }
    assert (units(job, "temp"), units(job, "T")) == ("degC", None)
    assert job["reduction/input/keep"].tolist() == [b"T", b"temp_10", b"who", b"file"]


def test_names_never_collide_silently(job):
    values = {"a/t": [1, 2], "b/t": [3, 4], "a/u": [5, 6], "b/u": [5, 6], "x": [7, 8]}
    write(job.scan, 2, {f"entry/{name}": value for name, value in values.items()})
    said = job.refusal("--keep", "t")
    assert said.endswith("give one of these:\n  a/t\n  b/t\n")
    for flags in ["a/t", "--keep", "b/t"], ["file=x"]:
        assert "another value has the name" in job.refusal("--keep", *flags, check=2)
    job.run("--keep", "u", "--keep", "x=b/t", "--keep", "..=/entry/x")
    found = kept(job)
    assert found.pop("file")
    assert found == {"a_t": [1, 2], "b_t": [3, 4], "u": [5, 6], "x": [3, 4]} | {
        key: [7, 8] for key in ["_..", "x_"]
    }


def test_units_that_differ_between_files_are_refused(job):
    write(job.scan, 1, {"entry/t": (300, "K")})
    write(job.folder / "scan2.h5", 1, {"entry/t": (27, "degC")})
    assert "'K' in one file, and in 'degC'" in job.refusal("scan2.h5", "--keep", "t")
    job.run("scan2.h5")
    assert kept(job) == {"file": ["scan.h5", "scan2.h5"]}


def test_a_bliss_scan_keeps_its_own_motors_and_counters(job):
    write_bliss(job.scan, "1.1", 3, shift=50)
    i0 = write_bliss(job.scan, "2.1", 3)
    assert not remarks(job.run(scan="scan.h5::2.1/measurement/eiger")).count("kept")
    epoch = [1.7e9, 1.7e9 + 1, 1.7e9 + 2]
    assert kept(job) == {
        "file": ["scan.h5"] * 3,
        "time": epoch,
        "epoch": epoch,
        "exposure": [0.25] * 3,
        "samx": [0, 0.5, 1],
        "samy": [3] * 3,
        "i0": list(i0),
    }
    assert [units(job, name) for name in ("samx", "time", "exposure")] == ["mm", "s", "s"]


@pytest.mark.parametrize(("points", "i0"), [(2, [1, 2, np.nan, np.nan]), (5, [1, 2, 3, 4])])
def test_an_aborted_scan_keeps_its_counters_as_far_as_they_go(job, points, i0):
    write_bliss(job.scan, "1.1", points, frames=4)
    assert re.search("note: .* as far as they go: .*i0", job.run().stderr)
    assert_array_equal(kept(job)["i0"], i0)
    assert f"i0 has {points} values for 4 frames" in job.refusal("--keep", "i0")


def test_area_detectors_attributes_skip_a_dropped_frame(job):
    values = {"NDArrayUniqueId": [1, 2, 4, 5], "AcquireTime": [0.5] * 4, "ring": [9, 8, 7, 6]}
    values |= {"NDArrayEpicsTSSec": [10**9] * 4, "NDArrayEpicsTSnSec": np.arange(4) * 250_000_000}
    write(job.scan, 4, {f"entry/instrument/NDAttributes/{k}": v for k, v in values.items()})
    job.run(check=3)
    found = kept(job)
    start = (np.datetime64("1990-01-01", "s") + 10**9).astype(int)
    assert_array_equal(found["time"], start + np.array([0, 0.25, np.nan, 0.5, 0.75]))
    assert_array_equal(found["ring"], [9, 8, np.nan, 7, 6])
    assert_array_equal(found["exposure"], [0.5, 0.5, np.nan, 0.5, 0.5])


def test_files_of_one_frame_have_their_own_times_and_exposures(job):
    for n, exposure in (1, (100, "ms")), (2, (0.2, "seconds")):
        values = {f"{DETECTOR}/count_time": exposure, "entry/data/x": n / 10}
        values["entry/start_time"] = f"2021-01-29T11:00:0{n}+01:00"
        write(job.folder / f"run_{n}.h5", 1, values, CLASSES)
    job.run("run_2.h5", scan="run_1.h5")
    start = np.datetime64("2021-01-29T10:00:00").astype(int)
    assert kept(job) == {
        "file": ["run_1.h5", "run_2.h5"],
        "time": [start + 1, start + 2],
        "exposure": [0.1, 0.2],
        "x": [0.1, 0.2],
    }


@pytest.mark.parametrize("triggers", [1, 3])
def test_a_dectris_series_has_times_if_it_was_triggered_once(job, triggers):
    own = {"ntrigger": triggers, "data_collection_date": "2024-09-11T03:33:13.500+00:00"}
    values = {f"{DETECTOR}/detectorSpecific/{name}": value for name, value in own.items()}
    write(job.scan, 3, values | {f"{DETECTOR}/frame_time": (0.25, "s")}, CLASSES)
    job.run("--frames", "1:")
    start = np.datetime64("2024-09-11T03:33:13").astype(int)
    assert kept(job).get("time") == ([start + 0.75, start + 1] if triggers == 1 else None)


def test_what_belongs_to_other_frames_is_not_kept(job):
    with h5py.File(job.scan, "w") as file:
        for n in 1, 2:
            file[f"scan{n}/frames"], file[f"scan{n}/x{n}"] = draw(3, seed=n), [n, 5, 6]
        file["scan1/detector/translation/distance"], file["scan1/start_time"] = [1, 2, 3], "2021"
    job.run(scan="scan.h5::scan1/frames")
    assert kept(job).keys() == {"file", "x1"}


def test_nothing_unasked_fails_a_scan(job):
    os.mkfifo(job.folder / "fifo")
    odd = {
        "dangling": h5py.ExternalLink("absent.h5", "/x"),
        "pipe": h5py.ExternalLink("fifo", "/x"),
        "circle": h5py.SoftLink("/entry/measurement/circle"),
        "up": h5py.SoftLink("/entry"),
        "compound": np.zeros(2, "i4,f8"),
        "complex": [1j, 2j],
        "null": h5py.Empty("f8"),
        "epoch": ([1, 2], "furlongs"),
    }
    write(job.scan, 2, {f"entry/measurement/{name}": value for name, value in odd.items()})
    with h5py.File(job.scan, "a") as file:
        group = file["entry/measurement"]
        group.create_dataset("huge", (2**60,), "f8", chunks=(1,))
        group.create_dataset("unwritten", (2,), "f8", fillvalue=4)
        group.create_dataset("raw", (2,), "S4", external=[("fifo", 0, 8)])
        oversized.add_with_huge_chunk(group, "chunk", (2,))
    job.run()
    assert kept(job).keys() == {"file", "epoch"}


def test_the_number_of_unasked_values_is_bounded(job):
    values = {f"entry/instrument/positioners/m{n}": n for n in range(600)}
    write(job.scan, 2, values | {"entry/z/i0": [1, 2]})
    assert "kept only with --keep: m510, " in job.run("--keep", "m599").stderr
    found = kept(job)
    assert (len(found), found["i0"], found["m599"]) == (513, [1, 2], [599] * 2)


def test_a_results_own_values_can_be_named(job):
    write(job.scan, 2, {f"{DETECTOR}/count_time": 0.5}, CLASSES)
    job.run()
    job.out.rename(job.folder / "first.h5")
    job.run("--monitor", "first.h5::entry/metadata/exposure")
    assert job["monitor/data"].tolist() == [0.5, 0.5]


def test_inspect_lists_values_by_names_that_work(job, powder):
    mask = np.eye(19, 23, dtype="u4")
    values = {"entry/a/t": ([1.5, 2], "K"), "entry/b/t": [3, 4], "entry/long": [1, 2, 3]}
    values |= {"entry/say\x1b[2J": "hi\nthere", f"{DETECTOR}/pixel_mask": mask}
    write(job.scan, 2, values | {f"{DETECTOR}/saturation_value": 900}, CLASSES)
    text, rows = inspect(powder, "scan.h5", cwd=job.folder)
    assert "Frames: 2 of 19 x 23 pixels, uint16" in text
    assert re.search("65535.*values above 900.*pixel_mask", text)
    assert "\x1b" not in text
    assert rows["* a/t"] == ["1.5 to 2 K", "/entry/a/t, kept as a_t"]
    assert rows["say\\x1b[2J"][0] == "'hi\\x0athere'"
    assert "3 values for 2 frames" in rows["long"][0]
    job.run("--keep", "a/t", "--keep", "saturation_value")
    assert kept(job)["t"] == [1.5, 2]
    flags = ("--poni", job.poni, "--max-valid", 50)
    rule = job.run(*flags[2:]).stderr.split("note: ")[-1]
    assert rule in inspect(powder, job.scan, *flags)[0]


def test_real_files(powder, data_dir):
    frames = data_dir / "frames"
    top = frames / "layout_esrf_bliss/ma4500_demoh5.h5"
    text, rows = inspect(powder, f"{top}::demoh5_dataset_2.1")
    assert "5 frames from 0 on are missing" in text
    with h5py.File(top) as file:
        instrument = file["demoh5_dataset_2.1/instrument"]
        assert {f"* {name}" for name in instrument["positioners"]} <= rows.keys()
        assert_allclose(float(rows["* samtz"][0]), instrument["positioners/samtz"][()], 1e-6)
        assert_allclose(float(rows["* time"][0].split()[0]), instrument["epoch/value"][0], 1e-12)
    assert rows["* exposure"][0] == "0.1 s"
    rows = inspect(powder, frames / "lambda_3_modules/scan_00002_m1_part00000.nxs")[1]
    assert rows["* exposure"][0] == "0.1 s"
    rows = inspect(powder, frames / "layout_dls_nxmx_vds_dangling.nxs")[1]
    assert rows["* exposure"][0] == "0.008 s"
    assert re.fullmatch(r"\S+ to \S+ deg", rows["* omega"][0])
