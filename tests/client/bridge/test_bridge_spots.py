"""Clipping, medians and lists in a live series."""

import numpy as np
import pyFAI
import pytest
from bridge_frames import SHAPE, images, random_frames, totals, whole
from nexusformat.nexus.validate import validate_application
from numpy.testing import assert_allclose, assert_array_equal

import powderd
from support.bridge import Bridge
from support.dectris import Version2


def spotty(count):
    """Frame n has n spots of two pixels."""
    frames = random_frames(count)
    for number, frame in enumerate(frames):
        frame[5 : 5 + 5 * number : 5, 20:22] = [60, 90]
    return frames


def test_lists_are_in_the_order_of_the_frames_however_they_come(start_bridge, detector):
    flags = ["--pixels-above", 40, "--max-pixels", 10, "--peaks", "--peak-snr", 5]
    bridge = start_bridge("--series", 1, *flags)
    frames, series = spotty(7), Version2(1)
    detector.send(series.start(8, like=frames[0]), *images(series, frames, [0, 1, 3, 6]))
    bridge.reaches(4, "frames_total", "done")
    detector.send(*images(series, frames, [2, 5]), series.end())
    bridge.wait()
    (report,) = bridge.reports()
    assert list(report.read("pixels/found")) == [0, 2, 4, 6, 0, 10, 12, 0]
    assert list(report.read("pixels/nnz")) == [0, 2, 4, 6, 0, 10, 10, 0]
    frames[4] = frames[6, 30] = 0
    _, rows, columns = np.nonzero(frames > 40)
    assert_array_equal(report.read("pixels/row"), rows)
    assert_array_equal(report.read("pixels/col"), columns)
    assert_array_equal(report.read("pixels/intensity"), frames[frames > 40], strict=True)
    assert list(report.read("peaks/found")) == [0, 1, 2, 3, 0, 5, 6, 0]
    assert list(np.rint(report.read("peaks/row")[:6])) == [5, 5, 10, 5, 10, 15]
    assert "1 frame has more pixels" in bridge.stderr() and "--max-pixels 12" in bridge.stderr()
    assert tuple(validate_application(report.file)) == (0, 0)


def test_a_frame_of_another_type_is_not_listed_as_the_series_type(start_bridge, detector):
    bridge = start_bridge("--series", 1, "--pixels-above", 40)
    frame, series = spotty(2)[1], Version2(1)
    detector.send(*whole(series, [frame, frame.astype("u4") << 16, frame], like=frame))
    bridge.wait()
    (report,) = bridge.reports()
    assert list(report.read("frames/status")) == [0, 4, 0]
    assert list(report.read("pixels/intensity")) == [60, 90, 60, 90]


def test_merged_frames_are_clipped_beside_the_plain_pattern(start_bridge, detector, poni):
    flags = ["--sigma-clip", 5, "--error-model", "poisson", "--merge", 2, "--with-pattern"]
    bridge = start_bridge("--series", 1, *flags)
    frames = spotty(4)
    detector.send(*whole(Version2(1), frames, like=frames[0]))
    bridge.wait()
    (report,) = bridge.reports()
    a, b = (pyFAI.load(str(poni)).sigma_clip(f, 20, error_model="poisson") for f in frames[2:])
    mean = (a.sum_signal + b.sum_signal) / (a.sum_normalization + b.sum_normalization)
    assert_allclose(report.read("data/I")[1], mean, 5e-6)
    assert report.read("data/clipped")[1].sum() == frames[2:].size - (a.count + b.count).sum() > 0
    assert report.read("azint1d_2/sums/signal")[1].sum() == frames[2:].sum()


def test_the_median_is_pyfais(start_bridge, detector, poni):
    bridge = start_bridge("--series", 1, "--median", split="full")
    frames = spotty(3)
    detector.send(*whole(Version2(1), frames, like=frames[0]))
    bridge.wait()
    expected = pyFAI.load(str(poni)).medfilt1d_ng(frames[2], 20).intensity
    assert_allclose(bridge.reports()[0].read("data/I")[2], expected, 5e-6)


@pytest.mark.parametrize(
    ("geometry", "flags", "code", "reason"),
    [
        ({"bins": 20}, "--sigma-clip 5", 1, "register it with the split 'no'"),
        ({"bins": 20}, "--peaks --with-pattern", 1, "register it with the split 'no'"),
        ({"bins": 20, "azimuth_bins": 4}, "--median", 2, "is a cake"),
        ({"bins": 100001, "split": "no"}, "--median", 2, "has 100001; register one with fewer"),
        (None, "--sigma-clip 5 --bins 100001", 2, "give fewer --bins"),
    ],
)
def test_what_the_daemon_would_refuse_is_refused_before_it_is_ready(
    powder, cpu_daemon, cpu_client, detector, poni, tmp_path, geometry, flags, code, reason
):
    words = ["--from", detector.endpoint, "--server", cpu_daemon.address, "-o", tmp_path / "out"]
    if geometry is None:
        words += ["--poni", poni]
    else:
        words += ["--geometry", cpu_client.register(poni, shape=SHAPE, **geometry).name]
    refused = powder("bridge", *words, *flags.split(), check=code)
    assert reason in refused.stderr and "ready" not in refused.stdout


def test_the_frames_of_a_refused_stream_are_saved(
    bin_dir, tmp_path, stack, detector, start_daemon, start_bridge, poni
):
    daemon = start_daemon("cpu")
    client = stack.enter_context(powderd.Client(daemon.address))
    name = client.register(poni, shape=SHAPE, bins=20).name
    client.delete_geometry(name)  # So that the refusal cannot be foreseen.
    flags = ["--server", daemon.address, "--geometry", name, "--sigma-clip", 5, "--series", 1]
    bridge = Bridge(bin_dir / "powder", tmp_path, detector.endpoint, *flags)
    stack.callback(bridge.kill)
    client.register(poni, shape=SHAPE, bins=20)
    frames = spotty(3)
    detector.send(*whole(Version2(1), frames, like=frames[0]))
    assert bridge.wait() == 3
    assert bridge.reports()[0].counts == (3, 0, 0, 0, 3)
    assert "the split 'no'" in bridge.stderr() and "lost a daemon" not in bridge.stderr()
    (saved,) = bridge.output.glob("*.stream")
    again = start_bridge(source=saved)
    assert again.wait() == 0
    assert_array_equal(again.reports()[0].totals(), totals(frames))
