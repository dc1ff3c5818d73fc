"""The daemon's default rule for invalid pixels, and what it gives for bins and frames with none."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from powderd import FrameStatus
from support import rpc
from support.reference import Scan

NAN = np.nan
MARKERS = {
    "uint8": ([255], [253, 254]),
    "int8": ([-128, 127], [-127, -2, -1, 126]),
    "uint16": ([65535], [65533, 65534]),
    "int16": ([-32768, 32767], [-32767, -1, 32766]),
    "uint32": ([2**32 - 1, 2**32 - 2], [2**32 - 3, 2**31 - 1, 65535]),
    "int32": ([-(2**31), 2**31 - 1], [1 - 2**31, -1, 2**31 - 2]),
    "int64": ([2**32 - 1, 2**32 - 2, 2**31 - 1, -(2**31), 2**63 - 1, -(2**63)], [-1, 65535]),
    "uint64": ([2**32 - 1, 2**32 - 2, 2**64 - 1], [65535]),
    "float32": ([2**32 - 1, 2**31 - 1, -(2**31), 2.0**63, 2.0**64, NAN], [-1, 65535, 2.0**33]),
    "float64": ([2**32 - 1, 2**32 - 2, 2**31 - 1, -(2**31)], [-2, 0.5]),
}


def one_bin_each(client, pixels, **options):
    matrix = scipy.sparse.identity(pixels, format="csc")
    return client.register_matrix(matrix, shape=(1, pixels), **options)


def poni(detector):
    return (
        f"poni_version: 2\nDetector: {detector}\nDetector_config: {{}}\nDistance: 0.1\n"
        "Poni1: 0.01\nPoni2: 0.01\nRot1: 0\nRot2: 0\nRot3: 0\nWavelength: 1e-10\n"
    )


@pytest.mark.parametrize("dtype", MARKERS)
def test_the_markers_of_a_type_are_invalid_and_their_neighbours_count(client, dtype):
    markers, counts = MARKERS[dtype]
    frame = np.array([[*markers, *counts, 7]], dtype)
    geometry = one_bin_each(client, frame.size)
    result = geometry.integrate(frame)
    assert_array_equal(result.intensity, [[NAN] * len(markers) + [*counts, 7]])
    assert result.invalid_pixels == [len(markers)]
    added = geometry.integrate(frame, dummy=7)
    assert_array_equal(added.intensity, [[NAN] * len(markers) + [*counts, NAN]])


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint32", "int32"])
def test_no_dummy_counts_the_markers(client, dtype):
    frame = np.array([MARKERS[dtype][0]], dtype)
    result = one_bin_each(client, frame.size).integrate(frame, dummy=False)
    assert_array_equal(result.intensity, frame)


@pytest.mark.parametrize(
    ("detector", "dtype", "options", "counted"),
    [
        ("Pilatus100k", "int32", {}, []),
        ("Pilatus100k", "int32", {"dummy": 5}, []),
        ("Pilatus100k", "float32", {}, [-0.75]),
        ("Pilatus100k", "int32", {"min_valid": -np.inf}, [-1, -2, -20]),
        ("Pilatus100k", "int32", {"min_valid": -2}, [-1, -2]),
        ("Pilatus100k", "int32", {"dummy": False}, [-1, -2, -20]),
        ("Jungfrau1M", "float32", {}, [-1, -2, -20, -0.75]),
        ("Eiger2_250k", "uint8", {}, [254, 236]),
    ],
)
def test_a_named_detector_says_only_whether_negative_counts_are_markers(
    client, detector, dtype, options, counted
):
    geometry = client.register(poni(detector), bins=1, split="no")
    frame = np.zeros(geometry.shape, dtype)
    frame[3, :3] = np.array([-1, -2, -20]).astype(dtype)
    frame[3, 3] = -0.75 if dtype == "float32" else 0
    assert geometry.integrate(frame, **options).sum_signal[0, 0] == sum(counted)


@pytest.mark.parametrize("merge", [1, 2])
def test_an_emptied_bin_is_nan_and_one_that_nothing_reaches_is_zero(client, merge):
    geometry = one_bin_each(client, 3, mask=[[0, 0, 1]])
    frames = np.array([[[65535, 4, 9]]] * 2, np.uint16)
    options = {"merge": merge, "error_model": "poisson-counts"}
    result = geometry.integrate(frames, **options)
    assert_array_equal(result.intensity[0], [NAN, 4, 0])
    assert_array_equal(result.sigma[0], [NAN, np.sqrt(4 * merge) / merge, 0])
    assert_array_equal(result.unreached, [False, False, True])
    for empty in (0, -5):
        result = geometry.integrate(frames, empty=empty, **options)
        assert_array_equal(result.intensity[0], [empty, 4, empty])


def test_a_frame_with_no_valid_pixel_fails_alone(client):
    geometry = one_bin_each(client, 3, mask=[[0, 0, 1]])
    frames = np.array([[[1, 65535, 9]], [[65535, 65535, 9]], [[2, 3, 9]]], np.uint16)
    result = geometry.integrate(frames, empty=0)
    assert list(result.status) == [FrameStatus.GOOD, FrameStatus.BAD_CHUNK, FrameStatus.GOOD]
    assert "no valid pixel" in result.errors[0].message
    assert_array_equal(result.sum_signal, [[1, 0, 0], [NAN] * 3, [2, 3, 0]])
    assert list(result.invalid_pixels) == [1, 0, 0]


def test_a_streams_mask_acts_as_invalid_pixels(daemon, client):
    scan = Scan.make()
    geometry = scan.register(client)
    mask = np.random.default_rng(1).random(scan.shape) < 0.2
    bits = np.packbits(mask, bitorder="little").tobytes()
    with rpc.connect(daemon) as channel:
        requests = [rpc.opening(geometry, mask=bits), rpc.batch(scan.chunks)]
        found = rpc.integrate(channel, requests)
    marked = geometry.integrate(np.where(mask, 65535, scan.frames).astype(np.uint16))
    assert_array_equal(found.sums, marked.sum_signal)
