"""The how-to of several detectors gives pyFAI's numbers, on simulated frames and on real ones."""

import csv
import gzip
import shutil
from pathlib import Path

import fabio
import h5py
import numpy as np
import pyFAI
import pytest
from manual import SEVERAL
from pyFAI.goniometer import Goniometer
from pyFAI.multi_geometry import MultiGeometry

from support import several
from support.pyfai_threads import without_threads
from support.scans import write_data

METHOD = ("bbox", "csc", "cython")
ROWS = (23, 32, 43)


def simulate():
    rng = np.random.default_rng(0)
    several.write_goniometer("goniometer.json", distance=0.03)
    lines = [f"{row}, {5 + 0.7 * row}, {1 + row / 100}\n" for row in range(50)]
    Path("angles.csv").write_text("#, tth, Monitor\n" + "".join(lines))
    for row in ROWS:
        fabio.tifimage.TifImage(rng.poisson(9, several.SHAPE).astype(np.int32)).write("frame.tif")
        Path(f"lab6_{row:04}.tif.gz").write_bytes(gzip.compress(Path("frame.tif").read_bytes()))
    Path("lambda").mkdir()
    several.write_modules(Path("lambda"), several.module_frames(10))


def copy_real(data):
    shutil.copytree(data / "powder/lab6_arm", ".", dirs_exist_ok=True, copy_function=shutil.copy)
    Path().chmod(0o700)
    Path("lambda").symlink_to(data / "frames/lambda_3_modules")


@pytest.mark.parametrize("real", [False, True], ids=["simulated", "real"])
def test_several_positions_or_modules(real, request, scratch, run_page):
    copy_real(request.getfixturevalue("data_dir")) if real else simulate()
    Path("lambda.poni").write_text(several.poni_text(pixel=55e-6, distance=0.3))
    frames, i0 = np.load("frames.npy")[:3], np.array([1, 1.5, 2])
    for name, rot1 in ("left", 0.1), ("right", -0.3), ("edge", 0):
        Path(f"{name}.poni").write_text(several.poni_text(rot1=rot1, max_shape=frames.shape[1:]))
        write_data(f"{name}.h5", frames)
        with h5py.File(f"{name}.h5", "a") as file:
            file["entry/i0"], file["entry/mono_energy"] = i0, [8.9, 9, 9.1]
    variables = run_page(SEVERAL)

    with Path("angles.csv").open() as file:
        rows = list(csv.DictReader(file, skipinitialspace=True))
    table = {name: [float(rows[row][name]) for row in ROWS] for name in ("tth", "Monitor")}
    images = [fabio.open(f"lab6_{row:04}.tif.gz").data for row in ROWS]
    arm = Goniometer.sload("goniometer.json")
    gaps = False if arm.detector.mask is None else arm.detector.mask != 0
    with without_threads():
        positions = arm.get_mg(table["tth"], radial_range=(19, 37))
    theirs = positions.integrate1d(
        images,
        1800,
        normalization_factor=table["Monitor"],
        lst_mask=[gaps | (image < 0) for image in images],
        method=METHOD,
    )
    angle, intensity, _ = np.loadtxt("lab6.xye").T
    filled = theirs.count > 0
    np.testing.assert_allclose(angle, theirs.radial[filled], rtol=1e-6)
    # pyFAI's end bins also take pixels that lie outside the range.
    np.testing.assert_allclose(intensity[1:-1], theirs.intensity[filled][1:-1], rtol=1e-6)

    both = MultiGeometry(
        [pyFAI.load(f"{name}.poni") for name in ("left", "right")], threadpoolsize=0
    )
    both.azimuth_range = (-180, 180)
    theirs = both.integrate1d(
        [frames[2]] * 2,
        1000,
        polarization_factor=0.99,
        normalization_factor=[2, 2 * 0.97],
        lst_mask=[fabio.open("mask.edf").data, None],
        method=METHOD,
    )
    with h5py.File("both.h5") as file:
        np.testing.assert_allclose(file["entry/data/I"][2], theirs.intensity, rtol=1e-6)
        np.testing.assert_array_equal(file["entry/data/I"], variables["both"].intensity)
    with h5py.File("lambda.h5") as file:
        signal, count = (file["entry/sums"][name][()] for name in ("signal", "count"))
        masked = file["entry/reduction/input/masked_pixels"][()]
    assert len(signal) == 10
    if not real:
        return
    tops = [np.where(abs(angle - at) < 0.2, intensity, 0).argmax() for at in (21.3, 27.6, 35.1)]
    assert [f"{angle[top]:.3f}" for top in tops] == ["21.265", "27.555", "35.065"]
    assert [f"{intensity[top] / intensity[tops[0]]:.2f}" for top in tops] == [
        "1.00",
        "1.02",
        "0.13",
    ]
    assert 1833 * 1556 - masked == round(count[0].sum()) == 2_372_417
    assert round(signal[0].sum()) == 158_372
