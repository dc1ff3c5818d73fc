"""A pattern of each sector, in NeXus and as columns of text."""

import h5py
import numpy as np
import pytest
from axis_job import histogram, in_sector
from cli_job import random_frames
from test_cli_nexus import findings
from text_job import contents, table, write

EDGES = np.linspace(1, 19, 10)
BINS = ("--unit", "2th_deg", "--bins", 9, "--radial-range", 1, 19, "--split", "no")
LIST = [(-10, 10.5), (0, 100), (150, -170)]
LISTED = ("--sectors", "-10:10.5,0:100,150:-170")


@pytest.fixture
def job(job):
    job.frames = job.write(random_frames(2))
    return job


def expected(job, frame, sectors):
    """The intensities and the sigmas."""
    each = [histogram(job, frame, "2th_deg", EDGES, in_sector(job, *ends)) for ends in sectors]
    return np.moveaxis(each, 0, 1)


@pytest.mark.parametrize(
    ("flags", "sectors", "whole"),
    [
        (LISTED, LIST, (0, 360)),
        (("--sectors", 2), [(-180, 0), (0, 180)], (0, 360)),
        (("--sectors", 2, "--azimuth-range", 120, -120), [(120, 180), (180, 240)], (120, 240)),
        (("--sectors", 3, "--centered-sectors"), [(-60, 60), (60, 180), (180, 300)], (0, 360)),
    ],
)
def test_each_sector_is_a_row_with_its_range(job, flags, sectors, whole):
    job.run(*BINS, *flags, "--with-pattern", "--empty", "nan")
    rows = expected(job, job.frames[1], [*sectors, whole])[0]
    np.testing.assert_allclose(job["azint2d/data/I"][1], rows[:-1], 1e-6)
    np.testing.assert_allclose(job["azint1d/data/I"][1], rows[-1], 1e-6)
    np.testing.assert_array_equal(job["azint2d/data/sector_ranges"], sectors)
    middles = [low + (high - low) % 360 / 2 for low, high in sectors]
    np.testing.assert_allclose(job["azint2d/data/azimuthal_axis"], middles, atol=1e-9)
    assert findings(job.out, "/entry/azint2d") == (0, 0)


def test_sectors_are_merged_mapped_and_lose_their_background(job):
    frames = job.write(random_frames(4))
    flags = ("--background", job.scan, "--background-frames", ":1", "--background-scale", 0.5)
    job.run(*BINS, *LISTED, *flags, "--merge", 2, "--map", 2, 1, "--empty", "nan")
    net = expected(job, frames[2:].mean(0), LIST)[0] - expected(job, frames[0], LIST)[0] / 2
    np.testing.assert_allclose(job["map/data/I"][1, 0], net, 1e-6)


@pytest.mark.parametrize("ending", [".csv", ".dat", ".xye", ".xy"])
def test_text_has_columns_for_each_and_export_gives_the_same(job, powder, ending):
    for folder in "ab":
        (job.folder / folder).mkdir()
    write(job, f"a/p{ending}", *BINS, *LISTED)
    path = job.folder / f"a/p_00001{ending}"
    names = ["I"] if ending == ".xy" else ["I", "sigma"]
    headings = ["2th_deg", *(f"{n}({low}:{high})" for low, high in LIST for n in names)]
    if ending == ".csv":
        assert list(table(path)[0]) == headings
        found = np.genfromtxt(path, delimiter=",", skip_header=1)
    else:
        assert f"# {' '.join(headings)}\n" in path.read_text()
        found = np.loadtxt(path)
    columns = np.moveaxis(expected(job, job.frames[1], LIST)[: len(names)], 0, 1).reshape(-1, 9)
    reached = np.isfinite(columns).any(0)
    assert np.isnan(columns[:, reached]).any()
    np.testing.assert_allclose(found, np.vstack([EDGES[1:] - 1, columns]).T[reached], 1e-6)

    job.run(*BINS, *LISTED, "--error-model", "poisson-counts", "--sums")
    powder("export", job.out, "-o", job.folder / f"b/p{ending}")
    assert contents(job.folder / "b") == contents(job.folder / "a")
    # A shorter run removes what would pass for its own.
    write(job, f"a/p{ending}", *BINS, *LISTED, "--frames", ":1", "--force")
    assert not path.exists()


def test_centred_sectors_are_headed_by_their_middles(job, powder):
    job.run(*BINS, "--sectors", 4, "--centered-sectors", "--frames", ":1")
    powder("export", job.out, "-o", job.folder / "p.csv")
    assert ",".join(table(job.folder / "p.csv")[0]) == "2th_deg,I(0),I(90),I(180),I(270)"


def test_formats_of_one_pattern_name_those_that_take_sectors(job, powder):
    for name in ("p.fxye", "p.cansas.h5"):
        assert "--sectors: " in write(job, name, "--sectors", 2, check=2).stderr
    job.run(*BINS, "--sectors", 2)
    assert "name a .dat" in powder("export", job.out, "-o", job.folder / "p.chi", check=1).stderr
    with h5py.File(job.out, "a") as file:
        del file["entry/data/sector_ranges"]
        file["entry/data/sector_ranges"] = [1.0, 2.0]
    assert "damaged" in powder("export", job.out, "-o", job.folder / "p.csv", check=1).stderr
