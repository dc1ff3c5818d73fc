"""Values from a --table, and from the .pdi and .metadata files beside images."""

import configparser
import csv
import gzip
import os
import random

import fabio.edfimage
import h5py
import numpy as np
import pytest
from cli_job import random_frames

OLD_PDI = """# Diffractometer Motor Positions for image
# Theta = {0}; 2Theta = {1}; Chi = 90 ; Gamma = 1.5e-09
# Initial Calibration Parameters:
PD_X_CALIB = ; PD_Y_CALIB =
"""
NEW_PDI = "# All Counters\ni0={0}\n\n# All Motors\n2Theta={1}\n#\n170000000{0}.5"


def write_images(job, names):
    folder = job.folder / "images"
    folder.mkdir()
    for name in names:
        fabio.edfimage.EdfImage(data=random_frames(1)[0]).write(str(folder / name))
    return folder


def keep(*names):
    return [word for name in names for word in ("--keep", name)]


def kept(job, name):
    values = job[f"metadata/{name}"]
    return [each.decode() for each in values] if values.dtype.kind in "OS" else values.tolist()


def test_the_arm_scan_takes_its_rows_by_number(job, data_dir):
    folder = data_dir / "powder/lab6_arm"
    with open(folder / "angles.csv", newline="") as file:
        rows = {row["#"]: row for row in csv.DictReader(file, skipinitialspace=True)}
    names = ("tth", "Monitor", "pd1", "CTEMPB")
    job.run("--table", folder / "angles.csv", *keep(*names), scan=folder)
    for name in names:
        assert kept(job, name) == [float(rows[number][name]) for number in ("23", "32", "43")]


@pytest.mark.parametrize("seed", range(12))
def test_any_table_gives_each_image_its_own_row(job, seed):
    rng = random.Random(seed)
    numbers = rng.sample(range(2, 300), 30)
    chosen = sorted(rng.sample(numbers, 6))
    images = write_images(job, [f"lab6_{number}.edf" for number in chosen])
    key, spelling = [("file", "D:\\run 1\\lab6_{}.edf"), ("Image no.", "{:04}"), ("x", "lab6_{}")][
        seed % 3
    ]
    columns = rng.sample([key, "T (K)", "note"], 3)
    dialect = {
        "delimiter": ",;\t "[seed % 4],
        "lineterminator": rng.choice(["\n", "\r\n"]),
        "quoting": rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    }
    table = job.folder / "log.csv"
    with open(table, "w", newline="", encoding=rng.choice(["utf-8", "utf-8-sig"])) as file:
        writer = csv.DictWriter(file, columns, **dialect)
        writer.writeheader()
        for number in numbers:
            value = rng.gauss(0, 1) * 10 ** rng.randint(-9, 9)
            note = "a" + "".join(rng.choices('b ,;"#é=', k=8)) + "z"
            writer.writerow({key: spelling.format(number), "T (K)": value, "note": note})
    with open(table, newline="", encoding="utf-8-sig") as file:
        rows = {row[key]: row for row in csv.DictReader(file, **dialect)}
    start, step = rng.randrange(3), rng.randint(1, 2)
    expected = [rows[spelling.format(number)] for number in chosen[start::step]]

    job.run("--table", table, *keep("T", "note"), "--frames", f"{start}::{step}", scan=images)
    assert kept(job, "T") == [float(row["T (K)"]) for row in expected]
    assert kept(job, "note") == [row["note"] for row in expected]
    with h5py.File(job.out) as file:
        assert file["entry/metadata/T"].attrs["units"] == "K"


def test_a_file_without_a_row_is_named(job):
    images = write_images(job, ["a.edf", "b.edf"])
    (job.folder / "log.csv").write_text("file,T\na.edf,300\n")
    done = job.run("--table", "log.csv", "--keep", "T", scan=images)
    assert "log.csv has no row for 1 of 2 frames, first for frame 1 in b.edf" in done.stderr
    np.testing.assert_array_equal(kept(job, "T"), [300, np.nan])


def test_hdf5_files_take_a_row_for_each_file_or_frame(job):
    scans = [job.save(f"s_{number}.h5", random_frames(2)) for number in (7, 8)]
    (job.folder / "files.csv").write_text("scan,T\n8,325\n7,300\n6,275\n")
    (job.folder / "frames.txt").write_text("# load\n10\n20\n30\n40\n")
    tables = ["--table", "files.csv", "--table", "frames.txt"]
    job.run(*tables, *keep("T", "load"), "--frames", "1:", scan=scans[0].with_name("s_*.h5"))
    assert (kept(job, "T"), kept(job, "load")) == ([300, 325, 325], [20, 30, 40])


def test_a_table_that_counts_from_1_is_refused_for_files_from_0(job):
    images = write_images(job, ["s_0.edf", "s_1.edf"])
    (job.folder / "log.csv").write_text("#,T\n1,300\n2,325\n")
    message = job.refusal("--table", "log.csv", "--keep", "T", scan=images)
    assert "log.csv: the column # counts from 1" in message


def test_pdi_files_of_both_forms_are_found_under_each_name(job):
    images = write_images(job, [f"s_{number}.edf" for number in range(4)])
    plain = images / "s_2.edf"
    (images / "s_2.edf.gz").write_bytes(gzip.compress(plain.read_bytes()))
    plain.unlink()
    names = ["s_0.edf.pdi", "s_1.pdi", "s_2.edf.pdi", "s_3.raw.pdi"]
    for number, name in enumerate(names):
        (images / name).write_text(
            (NEW_PDI if number % 2 else OLD_PDI).format(number, number + 0.5)
        )
    job.run(*keep("2Theta", "i0", "epoch"), scan=images)
    assert kept(job, "2Theta") == [0.5, 1.5, 2.5, 3.5]
    np.testing.assert_array_equal(kept(job, "i0"), [np.nan, 1, np.nan, 3])
    assert kept(job, "epoch")[1::2] == [1700000001.5, 1700000003.5]


def test_qxrd_files_give_what_configparser_does(job):
    images = write_images(job, ["s-00000.edf", "s-00001.edf"])
    expected = []
    for number, image in enumerate(sorted(images.iterdir())):
        sidecar = image.with_name(image.name + ".metadata")
        sidecar.write_text(
            f"[metadata]\r\nsamh=-85.02{number}\r\nuserComment1=Si free = {number}\r\n"
            f"extraInputs\\1\\extraInputs={number}e-3\r\n\r\n[centerfinder]\r\nsamh=7{number}\r\n"
        )
        expected.append(configparser.ConfigParser())
        expected[-1].read(sidecar)
    job.run(*keep("samh", "userComment1", "extraInputs_1", "centerfinder.samh"), scan=images)
    assert kept(job, "userComment1") == [each["metadata"]["userComment1"] for each in expected]
    for name, place in [
        ("samh", ("metadata", "samh")),
        ("extraInputs_1", ("metadata", "extraInputs\\1\\extraInputs")),
        ("centerfinder.samh", ("centerfinder", "samh")),
    ]:
        assert kept(job, name) == [each.getfloat(*place) for each in expected]


def test_a_fifo_or_a_huge_file_is_refused(job):
    images = write_images(job, ["s_0.edf", "s_1.edf"])
    (images / "s_0.edf.pdi").write_text("i0=1\n")
    odd = images / "s_1.edf.pdi"
    os.mkfifo(odd)
    assert "not a regular file" in job.run("--keep", "i0", scan=images).stderr
    assert "not a regular file" in job.refusal("--table", odd, "--keep", "T", scan=images)
    odd.unlink()
    with open(odd, "wb") as file:
        file.truncate(1 << 33)
    assert "larger than 4 MiB" in job.run("--keep", "i0", scan=images).stderr
    assert "64 MiB" in job.refusal("--table", odd, "--keep", "T", scan=images)
