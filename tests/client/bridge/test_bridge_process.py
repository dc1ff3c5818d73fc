"""Forwarding, overload, outages, signals, and running for a long time."""

import contextlib
import os
import re
import signal
import socket
from pathlib import Path

import numpy as np
import pytest
from bridge_frames import SHAPE, images, random_frames, send_until_held_up, totals, whole
from numpy.testing import assert_allclose, assert_array_equal

import powderd
from support.bridge import ANY_PORT, GENERIC_PONI, Detector
from support.daemon import PATIENCE, wait_for
from support.dectris import Version1, Version2

FRAMES = random_frames(8)
SMALL_BUFFER = ["--buffer", "64KiB"]


def assert_good_rows(report):
    good = np.flatnonzero(report.read("frames/status") == 0)
    assert len(good) == report.done
    assert_array_equal(report.totals()[good], totals(FRAMES)[good % len(FRAMES)])


def receive(reader, count):
    return [reader.recv_multipart() for _ in range(count)]


def kilobytes(bridge):
    status = Path(f"/proc/{bridge.process.pid}/status").read_text()
    return int(re.search(r"RssAnon:\s*(\d+)", status)[1])


def thread_names(bridge):
    for task in Path(f"/proc/{bridge.process.pid}/task").iterdir():
        with contextlib.suppress(OSError):
            yield (task / "comm").read_text().strip()


def test_the_help_warns_of_a_second_reader(powder):
    assert "a second reader takes half" in powder("bridge", "--help").stdout


@pytest.mark.parametrize(
    ("flags", "code", "text"),
    [
        (["--forward", "host:9999"], 2, "tcp://HOST:PORT"),
        (["--on-overload", "wait"], 2, "block"),
        (["--buffer", "5"], 2, "--buffer"),
        (["--metrics-listen", "0"], 2, "HOST:PORT"),
        (["--drain-timeout", "nan"], 2, "0 or more"),
        (["--mask", "absent.npy"], 1, "absent.npy"),
        (["--unit", "q_nm"], 1, "q_nm"),
        (["--forward", "TAKEN"], 1, "cannot listen on"),
    ],
)
def test_what_is_wrong_shows_at_the_start(
    powder, detector, poni, tmp_path, address, stack, flags, code, text
):
    taken = Detector()
    stack.enter_context(taken.socket)
    flags = [taken.endpoint if flag == "TAKEN" else flag for flag in flags]
    common = ["--from", detector.endpoint, "--poni", poni, "-o", tmp_path, "--server", address]
    assert text in powder("bridge", *common, *flags, check=code).stderr


def test_forwarding_needs_no_daemon_poni_or_sense(start_bridge, detector, connect, poni, address):
    bridge = start_bridge(
        "--forward", ANY_PORT, "--drain-timeout", 0, *SMALL_BUFFER, server=address
    )
    junk = [[b""], [b"", b"\xff", b""], [b"x"] * 300, [os.urandom(10**6)]]
    sent = [*whole(Version1(), random_frames(400)), *junk, *whole(Version2(2), FRAMES)]
    detector.send(*sent)
    bridge.says("held up until a reader takes it")
    reader = connect(bridge.address("forwarding"))
    assert receive(reader, len(sent)) == sent
    bridge.says("waiting for the daemon")
    poni.unlink()
    detector.send(*sent)
    assert receive(reader, len(sent)) == sent
    bridge.reaches(2 * len(sent), "forwarded_messages_total")
    assert bridge.metric("unreadable_messages_total") == 2 * len(junk)
    assert bridge.metric("forward_wait_seconds_total") > 0
    bridge.stop(code=3)
    assert [report.dropped + report.failed for report in bridge.reports()] == [400, 8] * 2


def test_stopping_loses_nothing_that_is_to_be_forwarded(start_bridge, detector, connect):
    bridge, series = start_bridge("--forward", ANY_PORT), Version2()
    reader = connect(bridge.address("forwarding"), queued=1)
    # Far more than the sockets between here and the reader hold.
    sent = [series.start(), *images(series, FRAMES), *([b"%d" % n * 30000] for n in range(900))]
    detector.send(*sent)
    bridge.reaches(8, "frames_total", "done")
    bridge.process.terminate()
    assert bridge.reports(1)[0].done == 8
    bridge.says("forwarding goes on")
    assert receive(reader, len(sent)) == sent
    assert bridge.wait() == 0


def test_readers_that_share_or_leave_the_stream_are_reported(start_bridge, connect):
    bridge = start_bridge("--forward", ANY_PORT)
    endpoint = bridge.address("forwarding")
    host, port = endpoint.removeprefix("tcp://").split(":")
    # A connection that never greets is no reader.
    with socket.create_connection((host, int(port)), PATIENCE) as probe:
        assert probe.recv(1)
        connect(endpoint)
        bridge.says("has a reader")
    second = connect(endpoint)
    bridge.says("has 2 readers, and each gets only a part")
    bridge.reaches(2, "forward_readers")
    assert "has left" not in bridge.stderr()
    second.close()
    bridge.says("a reader has left")
    wait_for(lambda: bridge.metric("forward_readers") == 1, "one reader")
    bridge.stop()


def test_what_is_no_reader_takes_no_message(start_bridge, detector, connect):
    bridge = start_bridge("--forward", ANY_PORT)
    endpoint = bridge.address("forwarding")
    host, port = endpoint.removeprefix("tcp://").split(":")
    with socket.create_connection((host, int(port)), PATIENCE) as browser:
        browser.sendall(b"GET /metrics HTTP/1.1\r\n\r\n")
        sent = whole(Version2(), FRAMES)
        detector.send(*sent)
        bridge.says("held up until a reader takes it")
        assert receive(connect(endpoint), len(sent)) == sent


def test_small_frames_take_no_more_than_the_buffer(start_bridge, detector, connect, address):
    bridge = start_bridge("--forward", ANY_PORT, "--buffer", "8MiB", server=address)
    reader, series = connect(bridge.address("forwarding")), Version1()
    frames = random_frames(1, shape=(8, 8))

    def use_after(numbers):
        # One at a time, so that each has a receive buffer to itself.
        for message in images(series, frames, numbers):
            detector.send(message)
            receive(reader, 1)
        return kilobytes(bridge)

    early = use_after(range(100))
    assert use_after(range(100, 2600)) - early < 8 * 1024


def test_a_series_that_waits_keeps_the_files_that_it_was_armed_with(
    start_bridge, detector, start_daemon, poni, tmp_path
):
    daemon, mask = start_daemon("cpu"), tmp_path / "mask.npy"
    masks = [FRAMES[n] > 8 for n in range(3)]
    np.save(mask, masks[0])
    bridge = start_bridge("--mask", mask, server=daemon.address)
    detector.send(*whole(Version2(0), FRAMES))
    bridge.reports(1)
    with daemon.frozen():
        for number, new_mask in enumerate([None, None, masks[1], masks[2]], 1):
            poni.write_text(GENERIC_PONI.replace("1e-10", f"{number}e-10"))
            if new_mask is not None:
                np.save(mask, new_mask)
                os.utime(mask, (number, number))
            detector.send(*whole(Version2(number), FRAMES))
            bridge.reaches(10 * (number + 1), "messages_total")
            wait_for(lambda: "snapshot" not in thread_names(bridge), "the files to be read")
    reports = bridge.reports(5)[1:]
    assert [each.read("instrument/monochromator/wavelength") for each in reports] == [1, 2, 3, 4]
    for report, used in zip(reports[1:], masks, strict=True):
        assert_array_equal(report.totals(), totals(FRAMES * ~used))


def test_dropped_frames_are_counted_and_marked(start_bridge, detector, start_daemon, connect):
    daemon, series = start_daemon("cpu"), Version2()
    bridge = start_bridge("--forward", ANY_PORT, *SMALL_BUFFER, server=daemon.address)
    reader = connect(bridge.address("forwarding"))
    detector.send(series.start(301), *images(series, FRAMES, [0]))
    bridge.reaches(1, "frames_total", "done")
    with daemon.frozen():
        sent = images(series, FRAMES, range(1, 300))
        detector.send(*sent)
        assert receive(reader, 301)[2:] == sent
        bridge.says("frames are dropped")
        assert 0 < bridge.metric("buffered_bytes") <= bridge.metric("buffer_limit_bytes") < 65536
    wait_for(lambda: bridge.metric("buffered_bytes") == 0, "room")
    detector.send(*images(series, FRAMES, [300]), series.end())
    (report,) = bridge.reports(1)
    assert report.counts == (301, 301 - report.dropped, 0, 0, report.dropped)
    assert 280 < report.dropped == bridge.metric("frames_total", "dropped")
    status = report.read("frames/status")
    assert np.count_nonzero(status == 5) == report.dropped
    assert status[300] == 0
    assert np.isnan(report.read("data/I")[status == 5]).all()
    assert_allclose(report.read("frames/start_time"), np.arange(301) / 100)
    assert_good_rows(report)


def test_blocking_holds_the_detector_back(start_bridge, start_daemon, stack):
    daemon, detector, series = start_daemon("cpu"), Detector(queued=1), Version1()
    stack.enter_context(detector.socket)
    bridge = start_bridge(*SMALL_BUFFER, server=daemon.address, source=detector.endpoint)
    detector.send(series.start(), *images(series, FRAMES, [0]))
    bridge.reaches(1, "frames_total", "done")
    with daemon.frozen():
        count = send_until_held_up(detector, series, FRAMES)
    detector.send(series.end())
    (report,) = bridge.reports(1)
    assert report.counts == (None, count, 0, 0, 0)
    assert_good_rows(report)


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_a_restarted_daemon_loses_nothing(
    start_bridge, detector, start_daemon, device, address, ending
):
    bridge, series = start_bridge(*SMALL_BUFFER, server=address), Version2()
    bridge.says("no daemon yet")
    detector.send(series.start(600), *images(series, FRAMES, range(200)))
    bridge.says("waiting for the daemon")
    daemon = start_daemon(device, listen=[address])
    bridge.reaches(200, "frames_total", "done")
    with daemon.frozen():
        detector.send(*images(series, FRAMES, range(200, 600)), series.end())
        bridge.reaches(1, "buffered_bytes")
        (daemon.kill if ending == "kill" else daemon.terminate)()
    daemon.stop()
    daemon = start_daemon(device, listen=[address])
    (report,) = bridge.reports(1)
    assert report.counts == (600, 600, 0, 0, 0)
    assert_good_rows(report)

    daemon.kill()
    detector.send(*whole(Version2(2), FRAMES))
    start_daemon(device, listen=[address])
    assert bridge.reports(2)[1].counts == (8, 8, 0, 0, 0)


def test_an_outage_may_be_given_a_limit(start_bridge, detector, start_daemon, address):
    daemon, series = start_daemon("cpu", listen=[address]), Version2()
    bridge = start_bridge("--outage-timeout", 0.1, server=address)
    detector.send(series.start(8), *images(series, FRAMES, [0, 1]))
    bridge.reaches(2, "frames_total", "done")
    daemon.kill()
    detector.send(*images(series, FRAMES, range(2, 8)), series.end())
    assert_array_equal(bridge.reports(1)[0].read("frames/status"), [0, 0] + [5] * 6)


def test_a_private_daemon_that_dies_is_replaced(start_bridge, detector):
    bridge, series = start_bridge(server=None), Version1()
    detector.send(series.start(8), *images(series, FRAMES, range(3)))
    bridge.reaches(3, "frames_total", "done")
    lists = Path(f"/proc/{bridge.process.pid}/task").glob("*/children")
    (child,) = (pid for each in lists for pid in each.read_text().split())
    os.kill(int(child), signal.SIGKILL)
    detector.send(*images(series, FRAMES, range(3, 8)), series.end())
    (report,) = bridge.reports(1)
    assert report.counts == (8, 8, 0, 0, 0)
    assert_good_rows(report)
    bridge.stop()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_finishes_the_open_file(start_bridge, detector, number):
    bridge = start_bridge(server=None, prefix=["env", "--default-signal"])
    series = Version2()
    detector.send(series.start(10), *images(series, FRAMES))
    bridge.reaches(9, "messages_total")
    bridge.stop(number)
    (report,) = bridge.reports()
    assert (report.remarks, report.counts) == ("(never ended)", (10, 8, 0, 2, 0))
    assert_good_rows(report)
    assert os.listdir(bridge.output) == [Path(report.file).name]


def test_a_second_signal_ends_it_at_once(start_bridge, detector):
    bridge = start_bridge("--forward", ANY_PORT)
    detector.send([b"that no reader takes"])
    bridge.reaches(1, "messages_total")
    bridge.process.terminate()
    bridge.says("forwarding goes on")
    bridge.process.terminate()
    assert bridge.wait() == -signal.SIGTERM


@pytest.mark.parametrize("shared", [False, True], ids=["private", "shared"])
def test_its_stream_is_live_and_can_be_watched(start_bridge, detector, start_daemon, shared):
    daemon = start_daemon("cpu")
    bridge = start_bridge("--name", "eiger", *["--shared"] * shared, server=daemon.address)
    with powderd.Client(daemon.address) as client, client.watch("eiger") as watch:
        wait_for(lambda: daemon.metrics()["powderd_viewers"] == 1, "the viewer")
        for number in range(2):
            series = Version2(number)
            detector.send(series.start(), *images(series, FRAMES, [number]))
            seen = watch.poll(PATIENCE)
            (stream,) = client.info().streams
            assert (stream.name, stream.priority, stream.shared) == ("eiger", "live", shared)
            detector.send(series.end())
            row = bridge.reports(number + 1)[-1].read("data/I")[number]
            assert_allclose(seen.intensity[0], row, rtol=1e-7)


def test_series_after_series_take_no_more(start_bridge, detector, start_daemon, poni):
    daemon = start_daemon("cpu")
    with powderd.Client(daemon.address) as client:
        theirs = client.register(poni, shape=SHAPE, bins=20, split="no")
    bridge = start_bridge(server=daemon.address)
    process, frames = Path(f"/proc/{bridge.process.pid}"), random_frames(30)

    def use_after(numbers):
        for number in numbers:
            poni.write_text(GENERIC_PONI.replace("Rot2: 0", f"Rot2: {number / 1000}"))
            detector.send(*whole((Version1, Version2)[number % 2](number), frames))
            assert bridge.reports(number + 1)[-1].done == 30
        return [kilobytes(bridge), *(len(os.listdir(process / each)) for each in ("fd", "task"))]

    early, late = use_after(range(30)), use_after(range(30, 100))
    assert (np.subtract(late, early) <= [2000, 4, 4]).all()
    assert daemon.metric("powderd_geometries")[""] == 2
    with powderd.Client(daemon.address) as client:
        assert theirs.name in [geometry.name for geometry in client.list_geometries()]
