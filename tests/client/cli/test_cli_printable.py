"""Text from files and daemons stays text, in results and on the terminal."""

import json
import os

import numpy as np
import pytest
import scipy.sparse
from cli_job import SHAPE, random_frames

from support.hostile_text import HOSTILE, SHOWN, assert_harmless
from support.scans import DATA, create, write_virtual


@pytest.fixture
def geometry(cpu_client):
    matrix = scipy.sparse.csc_matrix(np.ones((3, np.prod(SHAPE))))
    return cpu_client.register_matrix(matrix, shape=SHAPE, unit=HOSTILE)


def test_a_unit_adds_no_rows_to_a_text_file(job, geometry):
    (frame,) = job.write(random_frames(1))
    job.bare(job.scan, "--geometry", geometry.name, "--server", job.address, "-o", "out.dat")
    (path,) = job.folder.glob("out*.dat")
    assert_harmless(path.read_text())
    np.testing.assert_allclose(np.loadtxt(path, encoding="utf-8")[:, 1], [frame.mean()] * 3, 1e-6)


def test_the_status_shows_a_unit_as_text(powder, job, geometry):
    assert_harmless(powder("status", "--server", job.address).stdout)
    printed = powder("status", "--server", job.address, "--json").stdout
    assert printed.replace("\n", "").isprintable()
    assert HOSTILE in [each["unit"] for each in json.loads(printed)["geometries"]]


def test_the_names_in_a_list_of_datasets_get_one_line_each(job):
    with create(job.scan) as file:
        file[HOSTILE] = file["plain"] = random_frames(2)
    assert job.refusal().splitlines()[1:] == [
        "  /plain (2 x 37 x 51)",
        f"  /{SHOWN} (2 x 37 x 51)",
    ]


def test_the_name_of_an_absent_source(job):
    with create(job.scan) as file:
        file["source"] = random_frames(1)
        parts = [(0, ".", "source", (1, *SHAPE)), (1, HOSTILE, DATA, (1, *SHAPE))]
        write_virtual(file, (2, *SHAPE), "u2", parts)
    assert_harmless(job.run("--dataset", DATA, check=3).stderr)


def test_the_names_of_files_and_arguments(job):
    job.write(random_frames(1))
    words = [job.scan, "--poni", job.poni, "--server", job.address]
    assert_harmless(job.bare(*words, "-o", HOSTILE + ".h5").stdout)
    assert_harmless(job.refusal("--mask", HOSTILE))
    assert_harmless(job.refusal("--bins", HOSTILE, check=2))


@pytest.mark.parametrize(
    "name", [b"\x9b2J", b"\xc0\x9b", b"\xe0\x80\x9b", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xc3"]
)
def test_bytes_that_are_not_utf8(job, name):
    job.write(random_frames(1))
    name = "日本😀".encode() + name
    assert name.decode(errors="backslashreplace") in job.refusal("--mask", os.fsdecode(name))
