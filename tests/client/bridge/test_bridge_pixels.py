"""The pixel rule on a stream, and the doubts that do not cost a series."""

import numpy as np
import pytest
from bridge_frames import SHAPE, images, random_frames, totals, whole
from numpy.testing import assert_array_equal

import powderd
from support.bridge import Bridge
from support.dectris import Version1, Version2

MASK = (random_frames(1, seed=9)[0] > 8).astype(np.uint32)


def doubt(report):
    return powderd.load(report.file).settings.get("doubt")


def test_negative_markers_and_noise_are_told_apart_in_each_series(start_bridge, detector, version):
    marked = random_frames(3, np.int32)
    marked[:, 10:12], marked[:, 20, 20] = -1, -2
    noise = np.random.default_rng(1).normal(0, 0.4, (12, *SHAPE)).round().astype(np.int32)
    bridge = start_bridge()
    detector.send(*whole(version(1), marked), *whole(version(2), noise))
    first, second = bridge.reports(2)
    assert_array_equal(first.totals(), totals(np.maximum(marked, 0)))
    assert_array_equal(second.totals(), totals(noise))
    assert first.read("reduction/input/negative_values") == b"markers"
    assert second.read("reduction/input/negative_values") == b"data"
    assert bridge.stderr().count("invalid pixels: ") == 2


def test_markers_are_found_after_blank_frames(start_bridge, detector, version):
    frames = random_frames(12, np.int32)
    frames[:, 10:12] = -1
    frames[:10] = 0
    bridge = start_bridge()
    detector.send(*whole(version(), frames))
    assert_array_equal(bridge.reports(1)[0].totals(), totals(np.maximum(frames, 0)))


def test_a_slow_series_does_not_wait_for_more_frames_to_judge(start_bridge, detector, version):
    bridge = start_bridge()
    detector.send(version().start(9), *images(version(), random_frames(1, np.int16)))
    bridge.reaches(1, "frames_total", "done")


@pytest.mark.parametrize(("dtype", "error"), [(np.int16, -9999), (np.uint16, 7)])
def test_the_error_value_is_invalid_beside_a_dummy(start_bridge, detector, version, dtype, error):
    frames = random_frames(2, dtype)
    frames[0, 3, 3], frames[1, 4, 4] = error, np.iinfo(dtype).max
    bridge = start_bridge("--dummy", 5)
    detector.send(*whole(version(), frames, error_value=error))
    invalid = np.isin(frames, [error, 5, np.iinfo(dtype).max])
    assert_array_equal(bridge.reports(1)[0].totals(), totals(frames * ~invalid))


def test_the_streams_mask_reaches_a_registered_geometry(
    bin_dir, tmp_path, stack, detector, poni, version, cpu_daemon, cpu_client
):
    name = cpu_client.register(poni, shape=SHAPE, split="no", bins=20).name
    flags = ["--server", cpu_daemon.address, "--geometry", name, "--sums"]
    bridge = Bridge(bin_dir / "powder", tmp_path, detector.endpoint, *flags)
    stack.callback(bridge.kill)
    frames = random_frames(2)
    detector.send(*whole(version(), frames, mask=MASK | np.uint32(2**31)))
    assert_array_equal(bridge.reports(1)[0].totals(), totals(frames * (MASK == 0)))


def test_mask_only_leaves_the_streams_mask_out(start_bridge, detector, version):
    bridge, frames = start_bridge("--mask-only"), random_frames(2)
    detector.send(*whole(version(), frames, mask=MASK))
    assert_array_equal(bridge.reports(1)[0].totals(), totals(frames))


def test_a_difference_channel_takes_the_masks_of_the_others(start_bridge, detector):
    bridge, series, frame = start_bridge("--channel", "difference"), Version2(), random_frames(1)[0]
    masks = {"threshold_1": series.array(MASK), "threshold_2": series.array(MASK[::-1].copy())}
    image = series.message("image", image_id=0, data={"difference": series.array(frame)})
    detector.send(series.start(1, pixel_mask=masks), image, series.end())
    assert bridge.reports(1)[0].totals() == frame[(MASK | MASK[::-1]) == 0].sum()


@pytest.mark.parametrize("whose", ["stream", "user"])
@pytest.mark.parametrize("mask", [MASK.T.copy(), MASK + 1], ids=["transposed", "full"])
def test_a_mask_that_cannot_be_used_is_a_doubt(start_bridge, detector, tmp_path, whose, mask):
    np.save(tmp_path / "mask.npy", mask if whose == "user" else MASK)
    bridge, frames = start_bridge("--mask", tmp_path / "mask.npy"), random_frames(2)
    detector.send(*whole(Version2(), frames, mask=MASK if whose == "user" else mask))
    (report,) = bridge.reports(1)
    assert_array_equal(report.totals(), totals(frames * (MASK == 0)))
    assert "mask is not used" in doubt(report)
    assert doubt(report) in bridge.stderr()


@pytest.mark.parametrize("blank", [0, 10])
def test_frames_that_fit_upside_down_are_a_doubt(start_bridge, detector, poni, blank):
    poni.write_text(
        "PixelSize1: 1e-4\nPixelSize2: 1e-4\nDistance: 0.05\nPoni1: 0.0012\nPoni2: 0.0025\n"
        "Rot1: 0\nRot2: 0\nRot3: 0\nWavelength: 1e-10\n"
    )
    rows, columns = np.indices(SHAPE) + 0.5
    radius = np.hypot(rows - 12, columns - 25)
    frames = (20 + 1000 * np.exp(-0.5 * (radius - 9) ** 2)).astype(np.uint16)[None]
    frames = np.pad(frames, [(blank, 0), (0, 0), (0, 0)])
    bridge = start_bridge()
    detector.send(*whole(Version2(1), frames), *whole(Version2(2), frames[:, ::-1].copy()))
    fitting, flipped = bridge.reports(2)
    assert_array_equal(flipped.totals(), totals(frames))
    assert doubt(fitting) is None
    assert "--orientation 2" in doubt(flipped)
    assert doubt(flipped) in bridge.stderr()


def test_a_cropped_readout_is_a_doubt_if_the_poni_has_no_shape(start_bridge, detector):
    bridge, frames = start_bridge(), random_frames(2)
    detector.send(*whole(Version1(1), frames, roi_mode="disabled"))
    detector.send(*whole(Version1(2), frames, roi_mode="4M"))
    full, cropped = bridge.reports(2)
    assert doubt(full) is None
    assert "cropped region" in doubt(cropped)
    assert_array_equal(cropped.totals(), totals(frames))


@pytest.mark.parametrize("applied", [False, True])
def test_the_detectors_flat_multiplies_and_only_once(start_bridge, detector, tmp_path, applied):
    gain = (1 + MASK).astype(np.float32)
    np.save(tmp_path / "flat.npy", gain)
    bridge, series = start_bridge("--flat", tmp_path / "flat.npy", "--no-solid-angle"), Version2()
    frames = np.full((1, *SHAPE), 100, np.uint16) // (1 if applied else gain.astype(np.uint16))
    flat = {"threshold_1": series.array(gain, "none")}
    detector.send(*whole(series, frames, flatfield=flat, flatfield_enabled=applied))
    (report,) = bridge.reports(1)
    assert_array_equal(report.read("data/I"), 100)
    assert (doubt(report) is not None) == applied
