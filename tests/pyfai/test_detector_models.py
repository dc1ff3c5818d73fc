"""The detectors that pyFAI names and whose pixels are no plain grid."""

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

import powderd

# Each is cut down, or binned, as far as pyFAI allows.
SMALL = {
    "Jungfrau": ({"max_shape": [48, 64], "module_size": [16, 16]}, {}),
    "ImXPadS10": ({}, {}),
    "ImXPadS140": ({"max_shape": [36, 50], "module_size": [12, 10]}, {}),
    "Xpad_flat": ({"max_shape": [36, 50], "module_size": [12, 10]}, {}),
    "Pixirad1": ({"max_shape": [70, 90]}, {}),
    "Aarhus": ({"binning": [25, 160]}, {"distance": 0.3, "poni1": 0.012}),
    "Rapid": ({"binning": [64, 47], "radius": 0.13}, {"distance": 0.128, "poni1": 0.12}),
}
NAMES = sorted(
    {
        cls.__name__
        for cls in detectors.ALL_DETECTORS.values()
        if not (cls.uniform_pixel and cls.IS_FLAT) or issubclass(cls, detectors.Jungfrau)
    }
)


def small(folder, name, **more):
    config, placement = SMALL[name]
    return write_poni(folder, name, config | more, **placement)


@each_split
@each_kind
@pytest.mark.parametrize("name", SMALL)
def test_gives_pyfais_result(cpu_client, tmp_path, name, split, azimuth_bins):
    path = small(tmp_path, name)
    if name == "Pixirad1" and split == "full":
        with pytest.raises(powderd.InvalidInputError, match="bbox"):
            cpu_client.register(path, split=split)
    else:
        assert_agrees(cpu_client, path, split=split, azimuth_bins=azimuth_bins, polarization=0.9)


@pytest.mark.parametrize("name", SMALL)
def test_in_a_unit_for_which_pyfai_rounds_the_corners(cpu_client, tmp_path, name):
    assert_agrees(cpu_client, small(tmp_path, name), unit="d*2_nm^-2")


def test_a_cirpad(cpu_client, tmp_path):
    """pyFAI cannot cut it down, so three modules are taken from a whole one."""
    placement = {"distance": 0.64, "poni1": 0.1}
    ai = pyFAI.load(str(write_poni(tmp_path, "Cirpad", **placement)))
    whole = ai.detector.get_pixel_corners()
    ai.detector.mask = None
    mask = detectors.Cirpad().mask[:1680].copy()
    mask[-1] = 1
    ai.detector._pixel_corners = whole[:1680]
    ai.detector.shape = ai.detector.max_shape = mask.shape
    path = write_poni(tmp_path, "Cirpad", {"max_shape": mask.shape}, **placement)
    frame = oracle.counts(mask.shape)
    for split in ("no", "bbox", "full"):
        expected = theirs(ai, frame, split=split, mask=mask)
        oracle.assert_matches(ours(cpu_client, path, frame, split=split), expected)


@pytest.mark.parametrize("name", NAMES)
def test_shape_and_mask_at_full_size(name):
    text = oracle.poni_text(name, rot1=0, rot2=0, rot3=0).encode()
    detector = detectors.detector_factory(name)
    values = powderd._core.read_poni(text, "")
    assert tuple(values["shape"]) == detector.shape
    assert (values["pixel1"], values["pixel2"]) == pytest.approx((detector.pixel1, detector.pixel2))
    mask = powderd._core.detector_mask(text)
    assert (mask is None) == (detector.mask is None)
    assert mask is None or np.array_equal(mask, detector.mask)


@pytest.mark.parametrize("name", ["Jungfrau8M", "Jungfrau_16M_cor", "ImXPadS70V", "Xpad_flat"])
def test_the_lines_at_full_length(cpu_client, tmp_path, name):
    rows, columns = getattr(detectors, name).MAX_SHAPE
    for shape in ([rows, 3], [3, columns]):
        path = write_poni(tmp_path, name, {"max_shape": shape}, distance=0.3)
        frame, mask = oracle.counts(shape), np.zeros(shape, np.int8)
        expected = theirs(pyFAI.load(str(path)), frame, mask=mask)
        oracle.assert_matches(ours(cpu_client, path, frame, mask_only=True), expected)


@each_mirror
@pytest.mark.parametrize("name", SMALL)
def test_an_orientation_mirrors_the_frames(cpu_client, tmp_path, name, orientation):
    path = small(tmp_path, name)
    assert_mirrors(cpu_client, path, pyFAI.load(str(path)), orientation, azimuth_bins=12)


@each_split
@each_mirror
def test_a_jungfrau_with_an_orientation(cpu_client, tmp_path, split, orientation):
    assert_agrees(cpu_client, small(tmp_path, "Jungfrau", orientation=orientation), split=split)


@pytest.mark.parametrize("name", ["ImXPadS140", "Xpad_flat"])
def test_an_xpad_was_calibrated_without_its_orientation(cpu_client, registered, tmp_path, name):
    path = small(tmp_path, name, orientation=1)
    ai = pyFAI.load(str(path))
    frame = oracle.counts(ai.detector.shape)
    with pytest.warns(powderd.GeometryWarning, match="no use of the PONI's orientation"):
        geometry = registered(cpu_client, path, bins=40)
    oracle.assert_matches(geometry.integrate(frame, empty=0), theirs(ai, frame))


@pytest.mark.parametrize("name", ["Jungfrau", "Xpad_flat"])
def test_a_binned_pixel_spans_those_that_it_joins(cpu_client, tmp_path, name):
    """pyFAI takes the centres of a binned detector from the pixels before the binning."""
    ai = pyFAI.load(str(small(tmp_path, name)))
    unbinned = ai.detector
    shape = (unbinned.shape[0] // 3, unbinned.shape[1] // 2)
    if name == "Jungfrau":
        edges = unbinned.calc_pixels_edges()
        unbinned._pixel_edges = edges[0][::3], edges[1][::2]
        unbinned.shape = unbinned.max_shape = shape
    else:
        mask = unbinned.mask.reshape(shape[0], 3, shape[1], 2).any(axis=(1, 3))
        unbinned.get_pixel_corners()
        unbinned.shape = unbinned.max_shape = shape
        unbinned._pixel_corners = unbinned.get_pixel_corners(correct_binning=True)
        unbinned.mask = mask
    assert_agrees(cpu_client, small(tmp_path, name, binning=[3, 2]), ai)


def test_hexagons_are_not_binned(cpu_client, tmp_path):
    with pytest.raises(powderd.InvalidInputError, match="cannot be binned"):
        cpu_client.register(small(tmp_path, "Pixirad1", binning=2))
