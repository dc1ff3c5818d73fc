"""`--roi`, and maps by motors, against pyFAI and NumPy."""

import fabio
import h5py
import numpy as np
import pyFAI
import pytest
import scipy.sparse
from cli_job import SHAPE, random_frames, remarks
from scipy.signal import peak_widths

from support.scans import create, store, write_data

DEGREES = ["--unit", "2th_deg"]
ROI = [*DEGREES, "--roi", "peak", 6, 16]
FIELDS = ("area", "area_errors", "centroid", "width")


def ring(job, height, centre=11, fwhm=2.0, floor=50):
    """The expected counts of a Gaussian ring."""
    angles = pyFAI.load(str(job.poni)).center_array(SHAPE, "2th_deg")
    return floor + height * np.exp(-4 * np.log(2) * ((angles - centre) / fwhm) ** 2)


def peaks(job, name="peak"):
    return [job[f"regions/{name}/{field}"] for field in FIELDS]


def area_and_centroid(x, y, low, high):
    inside = np.flatnonzero((x >= low) & (x <= high))
    x, y = (np.asarray(each, float)[inside[np.argsort(x[inside])]] for each in (x, y))
    net = y - np.interp(x, x[[0, -1]], y[[0, -1]])
    return np.trapezoid(net, x), np.trapezoid(net * x, x) / np.trapezoid(net, x)


def write_mesh(job, frames, columns=5):
    """A snake scan. `frames` is called with each point's row and column."""
    row, column = np.divmod(np.arange(4 * columns), columns)
    column = np.where(row % 2, columns - 1 - column, column)
    with create(job.scan) as file:
        store(file, np.array([frames(*point) for point in zip(row, column, strict=True)]))
        file["entry"].attrs["NX_class"] = "NXentry"
        for name, values in ("x", 0.1 * column), ("y", 0.2 * row):
            motor = file.create_group(f"entry/instrument/{name}")
            motor.attrs["NX_class"] = "NXpositioner"
            motor["value"] = values
            motor["value"].attrs["units"] = "mm"


def test_the_map_of_a_real_peak(job, data_dir):
    folder = data_dir / "powder/lab6_pilatus100k"
    image = fabio.open(folder / "image.cbf").data
    write_mesh(job, lambda row, column: np.where(image < 0, image, image * (1 + column + 5 * row)))
    job.poni = folder / "geometry.poni"
    job.run("--mask", folder / "mask.edf", *DEGREES, "--roi", "peak", 19.9, 20.6, "--map", "y", "x")
    area, _, centroid, _ = peaks(job)
    np.testing.assert_allclose(area / np.arange(1, 21), 101.0, atol=0.05)
    np.testing.assert_allclose(centroid, 20.24, atol=0.01)
    np.testing.assert_allclose(job["map/data/row_axis"], 0.2 * np.arange(4))
    np.testing.assert_allclose(job["map/data/column_axis"], 0.1 * np.arange(5))


def test_counts_are_held_to_the_motors(job):
    write_mesh(job, lambda row, column: np.full(SHAPE, 1 + column + 5 * row, "u2"))
    flags = ["--bins", 5, "--no-solid-angle"]
    assert "give --map 4 5 --snake" in job.refusal(*flags, "--map", 5, 4, check=2)
    assert "give --frames 0:15" in job.refusal("--map", "x", "y", "--frames", ":18", check=2)
    assert "so --snake applies" in remarks(job.run(*flags, "--map", 4, 5))
    np.testing.assert_allclose(job["map/data/I"][..., 2].ravel(), np.arange(1, 21), 1e-6)
    assert remarks(job.run(*flags)).count("--map y x") == 1


def test_regions_equal_numpy_on_pyfais_patterns(job):
    rng = np.random.default_rng(1)
    frames = job.write(rng.poisson([ring(job, 900 * n, 9 + n) for n in (1, 2, 3)]).astype("u2"))
    job.run("--bins", 60, *ROI, "--roi", "flank", 9, 14.5, "--azimuth-bins", 4, "--with-pattern")
    for name, limits in ("peak", (6, 16)), ("flank", (9, 14.5)):
        area, _, centroid, _ = peaks(job, name)
        patterns = [job.pyfai(frame, 60, unit="2th_deg") for frame in frames]
        expected = np.array([area_and_centroid(*pattern, *limits) for pattern in patterns])
        np.testing.assert_allclose(area, expected[:, 0], 1e-4)
        np.testing.assert_allclose(centroid[1:], expected[1:, 1], 1e-5)


def test_an_uneven_axis_that_falls(job, cpu_client):
    x = np.geomspace(20, 2, 51)
    y = 5 + x + 100 * np.exp(-((x - 9) ** 2))
    job.write(np.tile(y, (1, SHAPE[0], 1)).astype("f4"))
    pixels = np.arange(np.prod(SHAPE))
    matrix = scipy.sparse.csc_matrix((np.ones(len(pixels), "f4"), (pixels % 51, pixels)))
    geometry = cpu_client.register_matrix(matrix, shape=SHAPE, axis=x, unit="d_A")
    job.run("--geometry", geometry.name, "--roi", "peak", 5, 14)
    area, _, centroid, width = (field[0] for field in peaks(job))
    np.testing.assert_allclose([area, centroid], area_and_centroid(x, y, 5, 14), 1e-5)
    net = y - 5 - x
    upper, lower = np.interp(np.ravel(peak_widths(net, [net.argmax()])[2:]), np.arange(51), x)
    assert width == pytest.approx(upper - lower, 1e-4)


def test_the_width_is_that_at_half_maximum(job):
    job.write(np.array([ring(job, 1e4, centre) for centre in (10.5, 11, 11.3)], "f4"))
    job.run("--bins", 100, "--split", "no", "--no-solid-angle", *ROI)
    step = np.diff(job["data/radial_axis"])[0]
    expected = [step * peak_widths(y, [y.argmax()])[0][0] for y in job["data/I"]]
    np.testing.assert_allclose(peaks(job)[3], expected, 1e-3)
    np.testing.assert_allclose(peaks(job)[3], 2, 0.02)


@pytest.fixture(scope="module")
def noisy_scan(tmp_path_factory):
    """Frames in which the baseline's noise decides, and then as many in which the peak's does."""
    path = tmp_path_factory.mktemp("noisy") / "scan.h5"

    def write(job):
        if not path.exists():
            means = np.repeat([ring(job, 300), ring(job, 1000, floor=0.2)], 1500, 0)
            write_data(path, np.random.default_rng(2).poisson(means).astype("u2"))
        return path

    return write


@pytest.mark.parametrize(
    ("split", "bins"),
    [("no", 25), ("no", 100), *((split, n) for split in ("bbox", "full") for n in (25, 100, 600))],
)
def test_the_error_is_the_true_scatter(job, noisy_scan, split, bins):
    """The scatter of 1500 areas is itself known to 1.8 %."""
    job.run("--split", split, "--bins", bins, *ROI, "--roi", "tight", 9, 13, scan=noisy_scan(job))
    for name in "peak", "tight":
        area, error = (field.reshape(2, -1) for field in peaks(job, name)[:2])
        np.testing.assert_allclose(np.sqrt(np.mean(error**2, 1)), area.std(1), 0.1)


@pytest.mark.parametrize("floor", [0.01, 50])
def test_noise_is_no_peak(job, floor):
    job.write(np.random.default_rng(3).poisson(floor, (300, *SHAPE)).astype("u2"))
    job.run("--bins", 60, "--no-solid-angle", *ROI)
    area, _, centroid, width = peaks(job)
    assert np.isfinite(area).all()
    assert np.isfinite(centroid).sum() == np.isfinite(width).sum() <= 3


def test_without_an_error_model(job):
    job.write(np.array([ring(job, height) for height in (0, -20, 20)], "f4"))
    job.run("--bins", 60, "--no-solid-angle", "--error-model", "none", *ROI)
    area, error, centroid, _ = peaks(job)
    np.testing.assert_allclose(area, [0, -42.6, 42.6], atol=0.5)
    np.testing.assert_allclose(centroid, [np.nan, np.nan, 11], atol=0.02)
    assert np.isnan(error).all()


@pytest.mark.parametrize("empty", [[], ["--empty", 0]])
def test_an_emptied_bin_or_a_failed_frame_has_no_area(job, empty):
    frames = np.array([ring(job, 1000)] * 3, "u2")
    frames[1][frames[1] > 900] = frames[2] = 65535
    job.write(frames)
    flags = ["--bins", 60, "--split", "no", *ROI, *empty]
    job.run(*flags, check=3)
    np.testing.assert_array_equal(np.isnan(peaks(job)), [[False, True, True]] * 4)
    job.run(*flags, "--frames", ":1", "--background", job.scan, "--background-frames", "1:2")
    assert np.isnan(peaks(job)).all()


def test_regions_that_do_not_fit_are_refused(job):
    job.write(random_frames())
    message = job.refusal("--roi", "a", 19.9, 30, check=2)
    assert "--roi a 19.9 30 is not within the axis, which runs from 0" in message
    assert "q_nm^-1; give LO and HI in that unit" in message
    assert "holds only 2 of the 20 bins" in job.refusal(
        *DEGREES, "--bins", 20, "--radial-range", 0, 20, "--roi", "a", 5, 7, check=2
    )
    assert "give --with-pattern" in job.refusal(*ROI, "--azimuth-bins", 4, check=2)
    with h5py.File(job.folder / "mask.h5", "w") as file:
        file["data"] = (ring(job, 1000) > 500).astype("u1")
    assert "has a gap" in job.refusal(*ROI, "--mask", "mask.h5", check=2)
