"""Logarithmic bins, and those of --edges."""

import h5py
import numpy as np
import pytest
from axis_job import centers, histogram
from cli_job import SHAPE, random_frames, remarks
from test_cli_nexus import findings
from text_job import write

import powderd

EDGES = [0.5, 1.0, 2.25, 7.0, 12.5]
FLAGS = ("--edges", "edges.txt", "--unit", "q_nm^-1", "--split", "no")


@pytest.fixture
def job(job):
    job.frames = job.write(random_frames(2))
    job.edges = job.folder / "edges.txt"
    np.savetxt(job.edges, EDGES)
    return job


@pytest.mark.parametrize("is_log", [False, True])
def test_unequal_bins_are_a_histogram_and_keep_their_edges(job, is_log):
    edges = np.geomspace(2, 20, 9) if is_log else np.array(EDGES)
    flags = ("--spacing", "log", "--bins", 8, "--radial-range", 2, 20) if is_log else FLAGS[:2]
    done = job.run(*flags, "--split", "no", "--error-model", "poisson-counts", "--empty", "nan")
    assert ("the unit is q_nm^-1, and so is that of --edges" in done.stderr) != is_log
    intensity, sigma = histogram(job, job.frames[1], "q_nm^-1", edges)
    np.testing.assert_allclose(job["data/I"][1], intensity, 1e-6)
    np.testing.assert_allclose(job["data/I_errors"][1], sigma, 1e-6)
    np.testing.assert_allclose(job["data/radial_axis_edges"], edges, 1e-6)
    middles = np.sqrt(edges[1:] * edges[:-1]) if is_log else (edges[1:] + edges[:-1]) / 2
    np.testing.assert_allclose(job["data/radial_axis"], middles, 1e-6)
    assert job["reduction/input/bins"] == len(middles)
    assert findings(job.out) == (0, 0)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffq (1/nm)\r\n0.5\r\n1\r\n\r\n2.25 # ring\r\n7\r\n1.25D+01",
        '# From run 12\nBins of 2026\n"q_nm^-1",\n"12.5",\n7,\n2.25,\n1,\n.5,\n',
        "0.5,1,2.25,7,12.5",
        "0,5;1;2,25;7;12,5\n",
        "q\n0,5\n1\n2,25\n7\n12,5\n",
        "[ 0.5   1.    2.25\n  7.   12.5 ]",
        np.array(EDGES),
        np.array(EDGES[::-1], ">f4")[:, None],
    ],
    ids=range(8),
)
def test_edges_are_read_as_people_save_them(job, content):
    with job.edges.open("wb") as file:
        file.write(content.encode()) if isinstance(content, str) else np.save(file, content)
    assert not remarks(job.run(*FLAGS))
    assert list(job["data/radial_axis_edges"]) == EDGES


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("# q\n1\n3\n2\n4\n", 'line 4 has "2", after 3'),
        ("1\n2\n2\n", 'line 3 has "2", after 2'),
        ("1\n2.o\n3\n", 'line 2 has "2.o", which is not a number'),
        ("O.5\n2\n3\n", 'line 1 has "O.5", which is not a number'),
        ("q\nabout 0.5\n2\n3\n", 'line 2 has "about"'),
        ("q\n#REF!\n2\n3\n", 'line 2 has "#REF!"'),
        ("nan\n2\n3\n", 'line 1 has "nan"'),
        ("1\n2\n#N/A\n", 'line 3 has "#N/A"'),
        ("1 2 inf", "not finite"),
        ("0 1.5\n1 2.5\n", "second column"),
        ("1,2\n2,4\n", "one number or two"),
        ("q\n1\n", "two edges"),
        (np.ones((2, 3)), "2 x 3"),
    ],
    ids=range(13),
)
def test_bad_edges_are_refused_with_their_line(job, content, cause):
    with job.edges.open("wb") as file:
        file.write(content.encode()) if isinstance(content, str) else np.save(file, content)
    message = job.refusal(*FLAGS)
    assert "--edges: edges.txt: " in message
    assert cause in message


@pytest.mark.parametrize(
    ("heading", "used", "meant"),
    [
        ("q (1/A)", "2th_deg", "q_A^-1"),
        ("\ufeff# Q [Å⁻¹]\r\n\r\nedges", "q_nm^-1", "q_A^-1"),
        ("# edges in inverse Angstroms", "qip_nm^-1", "qip_A^-1"),
        ("q\uff08nm^-1\uff09", "q_A^-1", "q_nm^-1"),
        ("q", "2th_deg", "q_A^-1 or --unit q_nm^-1"),
        ('"2th_deg",', "q_nm^-1", "2th_deg"),
        ("# q (1/nm) before\n2θ (°)", "q_nm^-1", "2th_deg"),
        ("# 2-Theta [rad]", "2th_deg", "2th_rad"),
        ("d-spacing (Å)", "q_A^-1", "d_A"),
        ("qoop_A^-1", "qip_A^-1", "qoop_A^-1"),
        ("# made from 2theta\nq (nm-1)", "q_nm^-1", None),
        ("# 2theta = 20 deg, d = 200 mm, wavelength (A) 0.7, for sample A", "q_nm^-1", None),
        ("# q in a few steps", "q_nm^-1", None),
        ("q / Å", "q_A^-1", None),
        ("q (1/nm)", "qip_nm^-1", None),
        ("ln q", "log(q.nm)_None", None),
    ],
    ids=range(16),
)
def test_a_heading_must_not_contradict_the_unit(job, heading, used, meant):
    job.edges.write_text(heading + "\n0.5\n1\n2\n", encoding="utf-8")
    flags = ("--edges", "edges.txt", "--unit", used)
    if meant is None:
        job.run(*flags)
    else:
        assert f"in use is {used}; give --unit {meant}, or" in job.refusal(*flags)


def test_a_heading_counts_against_a_default_unit_and_in_python(job):
    job.edges.write_text("q (1/A)\n0.5\n1\n")
    assert 'line 1 says "q (1/A)"' in write(job, "p.csv", "--edges", job.edges, check=1).stderr
    with pytest.raises(powderd.InvalidInputError, match=r"q_A\^-1"):
        powderd.integrate(job.scan, poni=job.poni, edges=job.edges, server=job.address)


def test_the_file_is_recorded_and_never_replaced(job, powder):
    job.edges = job.edges.rename(job.folder / "edges.csv")
    flags = ("--edges", job.edges, "--unit", "q_nm^-1", "--frames", ":1")
    assert "input" in write(job, "edges.csv", *flags, "--force", check=1).stderr
    job.run(*flags)
    assert job["reduction/input/edges"].decode() == str(job.edges)
    export = ("export", job.out, "-o", job.edges, "--unit", "q_nm^-1", "--force")
    assert "input" in powder(*export, check=1).stderr
    assert list(np.loadtxt(job.edges)) == EDGES


def test_other_edges_cannot_be_resumed(job):
    job.run(*FLAGS)
    partial = job.out.rename(f"{job.out}.partial")
    np.savetxt(job.edges, np.add(EDGES, 0.125))
    assert "the checksum of the edges" in job.refusal(*FLAGS, "--resume")
    np.savetxt(job.edges, EDGES)
    job.run(*FLAGS, "--resume")
    assert not partial.exists()


def test_unequal_bins_go_into_xye_but_not_under_the_one_step_of_fxye(job, powder):
    write(job, "p.xye", "--edges", job.edges, "--frames", ":1")
    assert list(np.loadtxt(job.folder / "p.xye")[:, 0]) == [0.75, 1.625, 4.625, 9.75]
    for flags in ("--edges", job.edges), ("--spacing", "log"):
        assert "name a .xye file" in write(job, "p.fxye", *flags, check=2).stderr
    job.run("--spacing", "log", "--unit", "2th_deg", "--error-model", "poisson")
    export = ("export", job.out, "--frames", ":1", "-o", job.folder / "p.fxye")
    assert "the bins are unequal" in powder(*export, check=1).stderr
    job.run("--error-model", "poisson")
    assert "their steps vary" in powder(*export).stderr
    assert "their steps vary" in (job.folder / "p.fxye").read_text()


def test_a_region_of_unequal_bins_has_its_area_and_its_true_error(job):
    edges = np.r_[5:9:1.0, 9:11:0.125, 11:15.5:1.0]
    np.savetxt(job.edges, edges)
    mean = 20 + 500 * np.exp(-0.5 * (centers(job, "q_nm^-1") - 10) ** 2)
    job.write(np.random.default_rng(0).poisson(mean, (1500, *SHAPE)).astype("u2"))
    job.run(*FLAGS[:4], "--roi", "peak", 5, 15)
    x, y = job["data/radial_axis"], job["data/I"][0].astype(float)
    with h5py.File(job.out) as file:
        area, error = (file["entry/regions/peak"][name][()] for name in ("area", "area_errors"))
    assert area[0] == pytest.approx(np.trapezoid(y - np.interp(x, x[[0, -1]], y[[0, -1]]), x), 1e-6)
    assert error.mean() / area.std() == pytest.approx(1, abs=0.1)
