"""pyFAI's NeXus detector files, pixel corners, and a Pilatus's offsets."""

import json

import fabio.edfimage
import h5py
import numpy as np
import pyFAI
import pyfai_oracle as oracle
import pytest
from detector_oracle import (
    assert_agrees,
    assert_mirrors,
    each_kind,
    each_mirror,
    each_split,
    ours,
    theirs,
    write_poni,
)
from pyFAI import detectors
from pyFAI.integrator.azimuthal import AzimuthalIntegrator

import powderd
from support.splines import spline_text

SHAPE = (48, 60)
FRAME = oracle.counts(SHAPE)


def plain():
    detector = detectors.Detector(1e-4, 1.3e-4, max_shape=SHAPE)
    detector.mask = np.random.default_rng(1).random(SHAPE) < 0.1
    return detector


def modules(tilt=0.0):
    """The right half is moved, and turned out of the plane."""
    detector = plain()
    corners = detector.get_pixel_corners().copy()
    right = corners[:, 30:]
    right[..., 0] = tilt * right[..., 2]
    right[..., 1] += 2.3e-4 + 0.01 * right[..., 2]
    right[..., 2] += 5.7e-4
    detector.set_pixel_corners(corners)
    return detector


def with_spline(folder):
    (folder / "taper.spline").write_text(spline_text(SHAPE))
    return detectors.FReLoN(str(folder / "taper.spline"))


def with_corrections():
    detector = plain()
    detector.flatfield = np.random.default_rng(2).uniform(0.5, 2, SHAPE).astype(np.float32)
    detector.darkcurrent = np.ones(SHAPE, np.float32)
    return detector


KINDS = {
    "plain": lambda folder: plain(),
    "modules": lambda folder: modules(),
    "tilted": lambda folder: modules(tilt=0.2),
    "spline": with_spline,
    "corrections": lambda folder: with_corrections(),
}


def saved(folder, detector, **config):
    detector.save(str(folder / "detector.h5"))
    return write_poni(folder, "NexusDetector", {"filename": str(folder / "detector.h5")} | config)


def group_of(file):
    return file["entry_0000/pyFAI/Detector"]


@each_split
@each_kind
@pytest.mark.parametrize("kind", KINDS)
def test_gives_pyfais_result(cpu_client, tmp_path, kind, split, azimuth_bins):
    path = saved(tmp_path, KINDS[kind](tmp_path))
    assert_agrees(cpu_client, path, split=split, azimuth_bins=azimuth_bins, polarization=0.9)


@pytest.mark.parametrize("form", ["saved", "name", "version 1", "json"])
def test_each_way_to_name_the_file(cpu_client, tmp_path, form):
    ai = pyFAI.load(str(saved(tmp_path, modules())))
    path = tmp_path / "other.poni"
    placement = oracle.poni_text().split("\n", 3)[3]
    if form == "saved":
        ai.save(str(path))
    else:
        texts = {
            "name": oracle.poni_text("D:\\calibration\\detector.h5"),
            "version 1": f"Detector: detector.h5\nPixelSize1: 1\nPixelSize2: 1\n{placement}",
            "json": json.dumps(ai.get_config()),
        }
        path.write_text(texts[form])
    assert_agrees(cpu_client, path, ai)


@each_mirror
@pytest.mark.parametrize("kind", ["plain", "tilted"])
def test_an_orientation_mirrors_the_frames(cpu_client, tmp_path, kind, orientation):
    path = saved(tmp_path, KINDS[kind](tmp_path))
    assert_mirrors(cpu_client, path, pyFAI.load(str(path)), orientation, azimuth_bins=12)


def test_the_files_own_orientation_and_sensor_count(cpu_client, tmp_path):
    sensor = {"material": "Si", "thickness": 1e-3}
    saved(tmp_path, detectors.Detector(1e-4, 1e-4, None, SHAPE, orientation=2, sensor=sensor))
    path = write_poni(tmp_path, str(tmp_path / "detector.h5"), more="Parallax: True\n")
    path.write_text(path.read_text().replace('{"orientation": 3}', "{}"))
    assert_agrees(cpu_client, path)


def test_the_latest_entry_counts(cpu_client, tmp_path):
    plain().save(str(tmp_path / "detector.h5"))
    path = saved(tmp_path, modules())
    ai = pyFAI.load(str(path))
    ai.detector = modules()
    assert_agrees(cpu_client, path, ai)


@pytest.mark.parametrize("where", ["file", "poni"])
def test_corners_and_mask_are_binned(cpu_client, tmp_path, where):
    """pyFAI takes the centres of a binned detector from the pixels before the binning."""
    path = saved(tmp_path, modules(), **({"binning": [2, 3]} if where == "poni" else {}))
    if where == "file":
        with h5py.File(tmp_path / "detector.h5", "r+") as file:
            group = group_of(file)
            group["binning"][:], group["shape"][:] = (2, 3), (24, 20)
            group["pixel_size"][:] = 2e-4, 3.9e-4
    unbinned = modules()
    binned = detectors.Detector(2e-4, 3.9e-4, max_shape=(24, 20))
    binned.mask = unbinned.mask.reshape(24, 2, 20, 3).any(axis=(1, 3))
    unbinned.binning = (2, 3)
    binned.set_pixel_corners(unbinned.get_pixel_corners(correct_binning=True))
    ai = oracle.load(oracle.grid_poni(SHAPE))
    ai.detector = binned
    assert_agrees(cpu_client, path, ai)


def test_a_pixel_without_a_place_is_always_masked(cpu_client, tmp_path):
    detector = modules()
    ai = AzimuthalIntegrator.sload(str(saved(tmp_path, detector)))
    with h5py.File(tmp_path / "detector.h5", "r+") as file:
        group_of(file)["pixel_corners"][:5, 7, 2, 1] = np.nan
    mask = np.zeros(SHAPE, np.int8)
    mask[:5, 7] = 1
    oracle.assert_matches(
        ours(cpu_client, tmp_path / "geometry.poni", FRAME, mask_only=True),
        theirs(ai, FRAME, mask=mask),
    )


def test_a_users_mask_joins_the_files(cpu_client, tmp_path):
    path = saved(tmp_path, plain())
    mask = np.tri(*SHAPE, dtype=np.int8)
    expected = theirs(pyFAI.load(str(path)), FRAME, mask=mask | plain().mask)
    oracle.assert_matches(ours(cpu_client, path, FRAME, mask=mask), expected)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("pixel_size", None, "no NXdetector with a pixel_size"),
        ("pixel_size", [100.0, 100.0], "in metres"),
        ("shape", [0, 5], "shape must be"),
        ("shape", [2**20, 2**20], "shape must be"),
        ("orientation", 7, "orientation must be"),
        ("mask", np.zeros((47, 60)), "mask does not fit"),
        ("mask", np.zeros((480, 600)), "larger than the detector"),
        ("pixel_corners", np.zeros((*SHAPE, 6, 3)), "name a Pixirad"),
        ("pixel_corners", np.zeros((60, 48, 4, 3)), "pixel_corners does not fit"),
        ("pixel_corners", np.full((*SHAPE, 4, 3), 1e3), "must be in metres"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(cpu_client, tmp_path, name, value, cause):
    path = saved(tmp_path, modules())
    with h5py.File(tmp_path / "detector.h5", "r+") as file:
        del group_of(file)[name]
        if value is not None:
            group_of(file)[name] = value
    with pytest.raises(powderd.InvalidInputError, match=cause):
        cpu_client.register(path)


def test_frames_of_another_shape_are_refused(cpu_client, tmp_path):
    with pytest.raises(powderd.InvalidInputError, match="is 48 x 60 but frames are 96 x 120"):
        cpu_client.register(saved(tmp_path, plain()), shape=(96, 120))


def test_a_real_file(cpu_client, data_dir, tmp_path):
    assert_agrees(cpu_client, write_poni(tmp_path, str(data_dir / "poni/pyfai_nexus_detector.h5")))


@each_split
def test_a_pilatus_moves_each_pixel_by_its_offsets(cpu_client, tmp_path, split):
    """The centres are pyFAI's. It gives each pixel's offset to one corner, in whole hundredths."""
    offsets = np.random.default_rng(3).uniform(-40, 40, (2, *SHAPE)).astype(np.float32)
    config = {"max_shape": SHAPE, "module_size": [20, 40]}
    for axis, image in zip("yx", offsets, strict=True):
        fabio.edfimage.EdfImage(image).write(tmp_path / f"{axis}.edf")
        config[f"{axis}_offset_file"] = str(tmp_path / f"{axis}.edf")
    path = write_poni(tmp_path, "Pilatus100k", config)
    ai = pyFAI.load(str(path))
    y, x, _ = ai.detector.calc_cartesian_positions(*np.indices(SHAPE, float))
    corners = np.zeros((*SHAPE, 4, 3))
    corners[..., 1] = 172e-6 * (np.indices(SHAPE)[0] - offsets[0] / np.float64(100))[..., None]
    corners[..., 2] = 172e-6 * (np.indices(SHAPE)[1] - offsets[1] / np.float64(100))[..., None]
    corners[..., 1:] += 172e-6 * np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    np.testing.assert_allclose(corners.mean(axis=2)[..., 1:], np.stack([y, x], -1), rtol=1e-6)
    moved = detectors.Detector(172e-6, 172e-6, max_shape=SHAPE)
    moved.set_pixel_corners(corners)
    moved.mask = ai.detector.mask
    ai.detector = moved
    assert_agrees(cpu_client, path, ai, split=split)
