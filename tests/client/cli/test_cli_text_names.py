"""Text results are named after their images."""

import gzip
import os
import random

import fabio
import numpy as np
import pytest
from cli_job import random_frames
from text_job import table, write, write_images

FLAGS = ["--bins", 5, "--no-solid-angle"]


@pytest.fixture
def out(job):
    (job.folder / "out").mkdir()
    return job.folder / "out"


def counts(folder):
    """By file name: the counts in each pixel of its image."""
    return {path.name: round(np.loadtxt(path)[0, 1]) for path in folder.glob("*.xye")}


@pytest.mark.parametrize(
    ("stem", "images", "names"),
    [
        ("p", ["a_2.edf", "a_10.edf"], ["p_a_2", "p_a_10"]),
        ("heat", ["heat_1.edf", "heat2.edf", "heater.edf"], ["heat_1", "heat2", "heat_heater"]),
        ("", ["a.1.edf", "b.002", ".c.edf"], ["a.1", "b.002", "_.c"]),
        ("p", ["a.edf"], ["p"]),
        ("", ["a.edf"], ["a"]),
        ("p", ["x.cbf", "x.edf", "y.edf"], ["p_x_00000", "p_x_00001", "p_y"]),
        ("p", ["a/x.edf", "b/X.edf"], ["p_x_00000", "p_X_00001"]),
        ("", ["a/x.edf", "b/x.edf", "c/x_00000.edf"], ["x_00000", "x_00001", "x_00000_00002"]),
        ("p", ["a\n.edf", os.fsdecode(b"caf\xe9.edf")], ["p_a_x0a", "p_caf_xe9"]),
        ("pq", ["Å" * 124 + f"{n}.edf" for n in "12"], [f"pq_{'Å' * 121}_0000{n}" for n in "01"]),
    ],
)
def test_each_pattern_has_the_name_of_its_image(job, out, stem, images, names):
    write(job, f"out/{stem}.xye", *FLAGS, scan=write_images(job.folder, images))
    assert counts(out) == {f"{name}.xye": number for number, name in enumerate(names, 1)}
    assert len(os.listdir(out)) == len(names)


def test_a_packed_file_loses_both_endings_and_one_of_several_frames_gets_numbers(job, out):
    (plain,) = write_images(job.folder, ["a.edf"])
    (job.folder / "a.edf.gz").write_bytes(gzip.compress(plain.read_bytes()))
    stack = fabio.edfimage.EdfImage(random_frames()[0])
    stack.append_frame(data=random_frames()[1])
    stack.write(str(job.folder / "b.edf"))
    write(job, "out/p.xye", *FLAGS, scan=["a.edf.gz", "b.edf"])
    assert sorted(os.listdir(out)) == ["p_a.xye", "p_b_00001.xye", "p_b_00002.xye"]


@pytest.mark.parametrize("seed", range(3))
def test_no_names_of_images_make_two_results_share_a_file(job, out, seed):
    choose = random.Random(seed).choice
    stems = ["rows", "p_rows", "p", "P", "x", "p_x", *(f"x_0000{n}" for n in range(6))]
    images = write_images(job.folder, [f"{n}/{choose(stems)}.edf" for n in range(12)])
    write(job, "out/p.csv", *FLAGS, "--keep", "Temperature", scan=images)
    assert len({name.lower() for name in os.listdir(out)}) == 13
    rows = table(out / "p_rows.csv")
    found = [round(float(table(out / row["result_file"])[0]["I"])) for row in rows]
    assert found == [int(row["Temperature"]) for row in rows] == list(range(1, 13))


def test_force_removes_only_the_files_of_this_runs_images(job, out):
    images = write_images(job.folder, [f"p_0000{n}.edf" for n in range(5)])
    write(job, "out/p.xye", *FLAGS, scan=images[:2])
    write(job, "out/p.xye", *FLAGS, scan=images[2:])
    (out / "p_by_hand.xye").write_text("1 9 1\n2 9 1\n")
    assert "p_00002.xye exists" in write(job, "out/p.xye", scan=images[2:], check=1).stderr
    images[4].write_bytes(images[4].read_bytes()[:1000])
    done = write(job, "out/p.xye", *FLAGS, "--monitor", 0.5, "--force", scan=images[2:], check=3)
    assert "has left out/p_00000.xye and 2 more" in done.stderr
    expected = {"00000": 1, "00001": 2, "00002": 6, "00003": 8, "by_hand": 9}
    assert counts(out) == {f"p_{name}.xye": count for name, count in expected.items()}


def test_frames_without_images_or_a_stem_are_named_by_number(job, out):
    job.write(random_frames(2))
    write(job, "out/.cansas.h5")
    assert sorted(os.listdir(out)) == ["00000.cansas.h5", "00001.cansas.h5"]
