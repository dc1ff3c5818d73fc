"""Real captures, replayed through a socket, give the sums of their valid pixels."""

import datetime
import gzip
import json

import cbor2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support.dectris import Version1, Version2, decode, pixels_of


def read(path):
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def multipart(folder):
    names = sorted({path.name[:5] for path in folder.iterdir()})
    return [[read(path) for path in sorted(folder.glob(name + "*"))] for name in names]


def valid_sum(pixels, mask=0, saturation=np.inf):
    valid = (pixels < np.iinfo(pixels.dtype).max) & (pixels <= saturation) & (mask == 0)
    return pixels[valid].sum(dtype=np.float64)


def test_a_series_of_version_2(data_dir, start_bridge, detector, daemon):
    messages = [read(path) for path in sorted(data_dir.glob("stream/stream2_eiger1m_series/*"))]
    bridge = start_bridge("--series", 1, server=daemon.address)
    detector.send(*([message] for message in messages))
    assert bridge.wait() == 0
    (report,) = bridge.reports()
    assert report.counts == (10, 10, 0, 0, 0)
    assert report.file == str(bridge.output / "series_000016_01HRCJF83SA63WH8M5X1VBKFJM.h5")

    start, *frames, _ = map(cbor2.loads, messages)
    mask = pixels_of(start["pixel_mask"]["threshold_1"])
    pixels = [pixels_of(frame["data"]["threshold_1"]) for frame in frames]
    expected = [valid_sum(each, mask, start["saturation_value"]) for each in pixels]
    assert_array_equal(report.totals(), expected)
    assert report.read("reduction/input/masked_pixels") == np.count_nonzero(mask)
    assert report.read("reduction/input/max_valid") == 2943293
    for name, message in (("arm_date", start), ("series_date", frames[0])):
        date = report.read(f"reduction/input/{name}").decode()
        assert datetime.datetime.fromisoformat(date) == message[name]
    for ours, theirs in (("start", "start"), ("stop", "stop"), ("exposure", "real")):
        seconds = [np.divide(*frame[theirs + "_time"]) for frame in frames]
        assert_array_equal(report.read(f"frames/{ours}_time"), seconds)


def test_a_series_of_version_1_that_never_ends(data_dir, start_bridge, detector, daemon):
    start, *frames = messages = multipart(data_dir / "stream/v1_eiger1m_series")
    bridge = start_bridge(server=daemon.address)
    detector.send(*messages)
    bridge.reaches(2, "frames_total", "done")
    bridge.stop()
    (report,) = bridge.reports()
    assert (report.remarks, report.counts) == ("(never ended)", (100000, 2, 0, 99998, 0))

    mask = np.frombuffer(start[5], "u4").reshape(1065, 1030)
    expected = [valid_sum(decode(frame[2], mask.shape, "u4"), mask, 2943293) for frame in frames]
    assert_array_equal(report.totals(), expected)
    assert report.read("reduction/input/masked_pixels") == np.count_nonzero(mask)
    starts = [json.loads(frame[3])["start_time"] / 1e9 for frame in frames]
    assert_array_equal(report.read("frames/start_time"), starts)


@pytest.mark.parametrize("channel", [None, "threshold_2", "difference"])
def test_channels(data_dir, start_bridge, detector, daemon, channel):
    messages = [read(path) for path in sorted(data_dir.glob("stream/*_3channels_*"))]
    assert len(messages) == 3
    bridge = start_bridge(*(["--channel", channel] if channel else []), server=daemon.address)
    for count, message in enumerate(messages, 1):
        frame = cbor2.loads(message)
        detector.send([message], Version2(frame["series_id"], frame["series_unique_id"]).end())
        report = bridge.reports(count)[-1]
        assert report.totals() == [valid_sum(pixels_of(frame["data"][channel or "threshold_1"]))]


def test_a_16m_detector_in_both_versions(data_dir, start_bridge, detector, start_daemon, device):
    start, image = (
        read(data_dir / f"stream/stream2_eiger2_16m_{x}.cbor") for x in ("start", "image")
    )
    pixels = pixels_of(cbor2.loads(image)["data"]["threshold_1"])
    blob, old = read(data_dir / "stream/v1_eiger2_16m_u16_blob.bin"), Version1()
    bridge = start_bridge("--series", 2, server=start_daemon(device).address)
    detector.send([start], [image], old.start(1), old.image(0, pixels, blob=blob), old.end())
    assert bridge.wait() == 0
    first, second = bridge.reports()
    assert first.totals() == [valid_sum(pixels, saturation=21517)]
    assert second.totals() == [valid_sum(decode(blob, pixels.shape, "u2"))]
    assert "pixel mask: expected an array" in bridge.stderr()  # This capture has a stub.


def test_a_truncated_blob(data_dir, start_bridge, detector):
    bridge = start_bridge("--series", 1)
    detector.send(*multipart(data_dir / "stream/v1_eiger2_9m_truncated"))
    assert bridge.wait() == 1
    assert bridge.reports()[0].counts == (None, 0, 1, 0, 0)
    assert "frame 0: the blob has 20000 bytes, but its header says 755083" in bridge.stderr()
