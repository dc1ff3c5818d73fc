"""The how-tos of whole experiments give pyFAI's numbers, on simulated frames and on real ones."""

import csv
import gzip
import shutil
from pathlib import Path

import fabio
import h5py
import hdf5plugin  # noqa: F401
import numpy as np
import pyFAI
import pytest
from manual import GIWAXS, HEATING, MESH, SAXS
from pyFAI.integrator.azimuthal import AzimuthalIntegrator
from pyFAI.integrator.fiber import FiberIntegrator
from sasdata.dataloader.loader import Loader

import powderd
from support.images import cbf
from support.scans import write_data

NUMBERS = np.arange(1, 13)
KELVIN = 275 + 25 * NUMBERS
UNSPLIT = ("no", "csc", "cython")
MAP_FIELDS = ("radial_axis", "azimuthal_axis", "I")


def simulate(distance, ring):
    """A frame with a ring at so many degrees, for the folder's mask."""
    shape = fabio.open("mask.edf").shape
    detector = pyFAI.detectors.Detector(1e-4, 1e-4, max_shape=shape)
    ai = AzimuthalIntegrator(distance, 0.006, 0.004, detector=detector, wavelength=1e-10)
    Path("calib.poni").unlink()
    ai.save("calib.poni")
    degrees = ai.center_array(shape, unit="2th_deg")
    mean = 50 + 1000 * np.exp(-0.5 * ((degrees - ring) / (0.006 * ring)) ** 2)
    return np.random.default_rng(0).poisson(mean).astype(np.int32)


def take(request, sample):
    folder = request.getfixturevalue("data_dir") / "powder" / sample
    shutil.copy(folder / "geometry.poni", "calib.poni")
    shutil.copy(folder / "mask.edf", "mask.edf")
    with h5py.File(folder / "repacked_bslz4.h5") as file:
        return file["entry/data/data"][0]


@pytest.fixture(params=[False, True], ids=["simulated", "real"])
def real(request):
    return request.param


@pytest.fixture
def powder_frame(real, request, scratch):
    return take(request, "lab6_pilatus100k") if real else simulate(0.01, 20.25)


def by_pyfai(frame, bins=1000, unit="2th_deg", split="bbox", **options):
    mask = (fabio.open("mask.edf").data != 0) | (frame < 0)
    return pyFAI.load("calib.poni").integrate1d(
        frame,
        bins,
        unit=unit,
        mask=mask,
        method=(split, "csc", "cython"),
        variance=frame,
        **options,
    )


def test_a_heating_run(real, powder_frame, run_page):
    for n, kelvin in zip(NUMBERS, KELVIN, strict=True):
        image = (n * powder_frame).astype(np.int32)
        Path(f"heat_{n}.cbf").write_bytes(cbf(image, f"# Monitor {n}\n# Temperature {kelvin} K"))
    lines = [f"heat_{n}.cbf,{kelvin},{n}\n" for n, kelvin in zip(NUMBERS, KELVIN, strict=True)]
    Path("log.csv").write_text("file,T (K),i0\n" + "".join(lines))
    run_page(HEATING)

    theirs = by_pyfai(powder_frame)
    filled = theirs.count > 0
    for name, degree in ("patterns/heat_{}.xye", 1), ("heat_{}.xye", 1), ("gsas/heat_{}.fxye", 100):
        for n, kelvin in zip(NUMBERS, KELVIN, strict=True):
            text = Path(name.format(n)).read_text()
            assert f"# Temperature = {kelvin}" in text
            rows = [line.split() for line in text.splitlines() if line.lstrip()[:1].isdigit()]
            angle, intensity, sigma = np.array(rows, float).T
            np.testing.assert_allclose(angle / degree, theirs.radial[filled], rtol=1e-6)
            np.testing.assert_allclose(intensity, theirs.intensity[filled], rtol=1e-6)
            np.testing.assert_allclose(sigma, theirs.sigma[filled] / np.sqrt(n), rtol=1e-6)
            if real:
                top = intensity.argmax()
                assert f"{angle[top] / degree:.3f} {intensity[top]:.2f}" == "20.236 1355.27"
                assert n not in (1, 12) or f"{sigma[top]:.3f}" == {1: "2.982", 12: "0.861"}[n]
    with Path("patterns/heat_rows.csv").open() as table:
        listed = [(row["result_file"], row["Temperature (K)"]) for row in csv.DictReader(table)]
    assert listed == [(f"heat_{n}.xye", str(t)) for n, t in zip(NUMBERS, KELVIN, strict=True)]


def test_solution_saxs(real, request, scratch, run_page):
    frame = take(request, "agbh_pilatus1m") if real else simulate(0.2, 1.0)
    scans = {"sample": (frame + 20, 0.4), "buffer": (np.full_like(frame, 40), 0.8)}
    scans = {name: (np.where(frame < 0, frame, x), t) for name, (x, t) in scans.items()}
    for name, (image, transmission) in scans.items():
        write_data(f"{name}.h5", image[None])
        with h5py.File(f"{name}.h5", "a") as file:
            file["entry/sample/transmission"] = transmission
    run_page(SAXS)

    # The upper end is stretched, as pyFAI does with ln(q) in 1/nm.
    ai, edges = pyFAI.load("calib.poni"), np.geomspace(0.05, 2 ** (1 + 2**-23), 101) / 10
    valid = (fabio.open("mask.edf").data == 0) & (frame >= 0)
    q = ai.center_array(frame.shape, unit="q_A^-1")[valid]

    def binned(image):
        return np.histogram(q, edges, weights=image[valid].astype(float))[0]

    solid_angle = binned(ai.solidAngleArray(frame.shape))
    filled = solid_angle > 0
    counts = np.array([binned(image)[filled] for image, _ in scans.values()])
    norms = np.outer([t * 0.1 / 0.001 for _, t in scans.values()], solid_angle[filled])
    for name in "sample.cansas.h5", "curve.cansas.h5":
        (curve,) = Loader().load(name)
        np.testing.assert_allclose(curve.x, np.sqrt(edges[1:] * edges[:-1])[filled], rtol=1e-6)
        np.testing.assert_allclose(curve.y, np.subtract(*counts / norms), rtol=1e-6)
        np.testing.assert_allclose(curve.dy, np.hypot(*np.sqrt(counts) / norms), rtol=1e-6)
        assert "cm" in curve.y_unit
        if real:
            top = np.where(curve.x > 0.05, curve.y, 0).argmax()
            assert 0.1068 < curve.x[top] < 0.1108
            assert f"{curve.y[top]:.2f} {curve.dy[top]:.4f}" == "16.03 0.0046"


def test_giwaxs_of_a_film(real, request, scratch, run_page):
    if real:
        folder = request.getfixturevalue("data_dir") / "powder" / "giwaxs_film"
        shutil.copy(folder / "geometry.poni", "calib.poni")
        Path("film.tif").write_bytes(gzip.decompress((folder / "image.tiff.gz").read_bytes()))
    else:
        fabio.tifimage.TifImage(simulate(0.015, 12.24)).write("film.tif")
    variables = run_page(GIWAXS)

    frame, ai = fabio.open("film.tif").data, pyFAI.load("calib.poni", type_=FiberIntegrator)
    film = {"incident_angle": np.radians(0.15), "sample_orientation": 4}
    gaps = np.zeros(frame.shape, bool) if ai.mask is None else ai.mask != 0
    theirs = ai.integrate2d_fiber(
        frame, 400, "qip_A^-1", None, 400, "qoop_A^-1", mask=gaps, method=UNSPLIT, **film
    )
    with h5py.File("map.h5") as file:
        qip, qoop, image = (file["entry/data"][name][()] for name in MAP_FIELDS)
    np.testing.assert_allclose(qip, theirs.inplane, atol=1e-6)
    np.testing.assert_allclose(qoop, theirs.outofplane, atol=1e-6)
    np.testing.assert_allclose(np.nan_to_num(image[0]), theirs.intensity, rtol=1e-6)
    np.testing.assert_array_equal(np.ravel(variables["space"].intensity), image.ravel())

    q = ai.center_array(frame.shape, unit="q_A^-1")
    band = (q >= 1.3) & (q <= 1.38) & ~gaps & (frame >= 0)
    chi = ai.center_array(frame.shape, unit=pyFAI.units.get_unit_fiber("chigi_deg", **film))[band]
    edges = np.arange(-90, 91, 2)
    signal, norm = (
        np.histogram(chi, edges, weights=each[band].astype(float))[0]
        for each in (frame, ai.solidAngleArray(frame.shape))
    )
    angle, intensity, _ = np.loadtxt("ring.csv", delimiter=",", skiprows=1).T
    filled = norm > 0
    np.testing.assert_allclose(angle, edges[:-1][filled] + 1, atol=1e-4)
    np.testing.assert_allclose(intensity, signal[filled] / norm[filled], rtol=1e-6)
    np.testing.assert_allclose(np.ravel(variables["ring"].intensity)[filled], intensity, 1e-6)
    assert np.abs(angle).min() > 4
    if not real:
        return
    seen = qoop[(image[0] > 0).any(axis=1)]
    np.testing.assert_allclose(seen[[0, -1]], [-1.18, 3.11], atol=qoop[1] - qoop[0])

    def integrate(**options):
        return powderd.integrate("film.tif", sums=True, **variables["film"], **options)

    ring = {"unit": "chigi_deg", "radial_range": (1.3, 1.38), "radial_unit": "q_A^-1"}
    fine = integrate(**ring, azimuth_range=(-180, 180), bins=3600)
    assert fine.count.sum() == 17337
    assert f"{np.abs(fine.radial[np.ravel(fine.count) > 0]).min() - 0.05:.1f}" == "5.3"
    coarse = np.ravel(integrate(**ring, azimuth_range=(0, 50), bins=5).intensity)
    assert f"{coarse[4] / coarse[0]:.2f}" == "1.69"
    pattern = integrate(unit="qtot_A^-1", split="bbox", mask=frame < 0)
    near = np.abs(pattern.radial - 1.34) < 0.1
    assert f"{pattern.radial[near][np.ravel(pattern.intensity)[near].argmax()]:.3f}" == "1.339"


def test_a_mesh_scan(real, powder_frame, run_page):
    row, column = np.indices((4, 5))
    factors = 1 + column + 5 * row
    column[1::2] = column[1::2, ::-1]
    write_data(
        "mesh.h5",
        np.outer(1 + column + 5 * row, powder_frame)
        .astype(np.int32)
        .reshape(20, *powder_frame.shape),
    )
    with h5py.File("mesh.h5", "a") as file:
        file["entry/sample/x"], file["entry/sample/y"] = 0.1 * column.ravel(), 0.2 * row.ravel()
    variables = run_page(MESH)

    theirs = by_pyfai(powder_frame)
    inside = (theirs.radial >= 19.9) & (theirs.radial <= 20.6)
    x, y = theirs.radial[inside], theirs.intensity[inside].astype(float)
    area = np.trapezoid(y - np.interp(x, x[[0, -1]], y[[0, -1]]), x)
    assert not real or f"{area:.1f}" == "101.0"
    np.testing.assert_allclose(variables["area"], area * factors, rtol=1e-5)
    with h5py.File("map.h5") as file:
        image = file["entry/map/regions/peak"]
        np.testing.assert_allclose(image["area"], area * factors, rtol=1e-5)
        np.testing.assert_allclose(image["row_axis"], 0.2 * np.arange(4))
        np.testing.assert_allclose(image["column_axis"], 0.1 * np.arange(5))
