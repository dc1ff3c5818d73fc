"""What a text result does with the files that are in its folder already."""

import os
import shutil

import h5py
import numpy as np
import pytest
from cli_job import random_frames
from text_job import table, write, write_images, write_values

KEEP = ["--bins", 5, "--keep", "Temperature"]


@pytest.fixture
def out(job):
    (job.folder / "out").mkdir()
    return job.folder / "out"


def listed(path):
    return [(row["result_file"], row["file"]) for row in table(path)]


@pytest.mark.parametrize("ending", ["xy", "xye", "qye", "dat", "chi", "fxye", "csv", "cansas.h5"])
def test_force_removes_only_what_has_the_name_and_the_start_of_a_result(job, out, ending):
    flags = ["--bins", 5, *["--unit", "q_A^-1"] * (ending == "dat")]
    job.write(random_frames(3))
    write(job, f"out/p.{ending}", *flags)
    ours = out / f"p_00002.{ending}"
    shutil.copy(ours, out / f"p_100000.{ending}")
    shutil.copy(ours, out / f"p_20260501.{ending}")
    (out / f"p_00300.{ending}").write_text("my log\n")
    np.savetxt(out / f"p_260501.{ending}", np.ones((2, 2 + (ending != "xy"))))
    with h5py.File(out / f"p_00301.{ending}", "w") as file:
        file["sasentry/definition"] = "NXcanSAS"
    write(job, f"out/p.{ending}", *flags, "--frames", ":2", "--force")
    numbers = ["00000", "00001", "00300", "00301", "20260501", "260501"]
    assert sorted(os.listdir(out)) == [f"p_{number}.{ending}" for number in numbers]


def test_export_replaces_no_input_that_the_result_records(job, powder):
    job.write(random_frames(3))
    (log := job.folder / "p_rows.csv").write_text("frame,x\n0,1\n1,2\n2,3\n")
    job.run("--bins", 5, "--table", log, "--keep", "x")
    words = ["export", job.out, "-o", job.folder / "p.xy", "--force"]
    assert "is the input" in powder(*words, check=1).stderr
    with h5py.File(job.out, "a") as file:
        del file["entry/reduction/input/table"]
        file["entry/reduction/input/table"] = [[*(f"/{n}" for n in range(999)), f"{log}::x"]]
    assert "is the input" in powder(*words, check=1).stderr
    assert log.read_text().startswith("frame,x")


def test_batches_share_a_table(job, out):
    images = write_images(job.folder, ["a,1.edf", *(f"b{n}.edf" for n in range(2, 7))])
    whole = images[1].read_bytes()
    images[1].write_bytes(whole[:1000])
    write(job, "out/.xye", *KEEP, scan=images[:3], check=3)
    write(job, "out/.xye", *KEEP, scan=images[3:])
    lines = [(f"{image.stem}.xye", image.name) for image in images]
    assert listed(out / "rows.csv") == [lines[0], ("", "b2.edf"), *lines[2:]]

    images[1].write_bytes(whole)
    (out / "b3.xye").unlink()
    write(job, "out/.xye", *KEEP, scan=images[1:2])
    assert listed(out / "rows.csv") == [lines[0], *lines[3:], lines[1]]

    images[4].write_bytes(whole[:1000])
    write(job, "out/.xye", *KEEP, "--force", scan=images[3:5], check=3)
    assert listed(out / "rows.csv") == [lines[0], lines[5], lines[1], lines[3], ("", "b5.edf")]

    write(job, "out/.xye", "--bins", 5, "--force", scan=images[3:], check=3)
    assert listed(out / "rows.csv") == lines[:2]


def test_endings_share_a_table_unless_its_columns_differ(job, out):
    keep = write_values(job, 3, x=[1, 2, 3], i0=[1, 0, 1])
    for name, force in ("p.xye", []), ("p.fxye", []), ("p.xye", ["--force"]):
        write(job, f"out/{name}", *keep, "--monitor", "/entry/v1", *force, check=3)
    names = ["p_00000.fxye", "p_00002.fxye", "p_00000.xye", "", "p_00002.xye"]
    assert [name for name, _ in listed(out / "p_rows.csv")] == names
    assert "p_rows.csv exists; --force" in write(job, "out/p.chi", *keep[:2], check=1).stderr


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("absent/p.xye", "folder absent does not exist"),
        ("out/", "out/.xye"),
        ("out", "out/.xye"),
    ],
)
def test_an_output_without_a_folder_or_a_name_is_explained(job, out, name, words):
    job.write(random_frames(1))
    assert words in write(job, name, check=1).stderr
