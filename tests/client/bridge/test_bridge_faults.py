"""What reaches the bridge is not lost to a busy daemon, a full disk, little memory or a stop."""

import ctypes
import os
import re
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from bridge_frames import SHAPE, images, random_frames, send_until_held_up, totals, whole
from numpy.testing import assert_array_equal

import powderd
from support.bridge import ANY_PORT, REPORT, THROUGH_PIPES, Bridge, Detector
from support.dectris import Version1, Version2
from support.rpc import all_streams_taken

FRAMES = random_frames(8)


def assert_whole(report, count):
    assert report.counts == (count, count, 0, 0, 0)
    assert_array_equal(report.totals(), totals(FRAMES)[np.arange(count) % 8])
    assert not report.read("frames/status").any()


def series_of(series, count):
    return [series.start(count), *images(series, FRAMES, range(count)), series.end()]


def test_frames_wait_for_a_busy_daemon(start_bridge, detector, start_daemon):
    daemon = start_daemon("cpu", "--max-streams", 2)
    bridge = start_bridge("--series", 1, server=daemon.address)
    with all_streams_taken(daemon):
        detector.send(*series_of(Version2(), 8))
        bridge.says("waiting for the daemon: ")
        time.sleep(3)
        assert bridge.reports() == []
    assert bridge.wait() == 0
    assert_whole(bridge.reports()[0], 8)


def test_frames_wait_for_geometry_memory_that_is_in_use(start_bridge, detector, start_daemon, poni):
    with powderd.Client(start_daemon("cpu").address) as client:
        client.register(poni, shape=SHAPE, bins=20, split="no")
        size = client.info().devices[0].geometry_bytes
    daemon = start_daemon("cpu", "--max-geometry-memory", 3 * size)
    bridge = start_bridge("--series", 1, server=daemon.address)
    with all_streams_taken(daemon, most=1, poni=poni, shape=SHAPE, bins=21, split="no"):
        detector.send(*series_of(Version2(), 8))
        bridge.says("waiting for the daemon: ")
    assert bridge.wait() == 0
    assert_whole(bridge.reports()[0], 8)


def test_what_can_never_fit_the_daemon_holds_up_no_other_series(
    start_bridge, detector, start_daemon
):
    bridge = start_bridge(server=start_daemon("cpu", "--max-pixels", 2000).address)
    detector.send(*whole(Version2(1), random_frames(2, shape=(50, 50))), *series_of(Version2(2), 8))
    refused, good = bridge.reports(2)
    assert "the limit is 2000" in refused.file
    assert_whole(good, 8)
    bridge.stop()
    (saved,) = bridge.output.glob("*.stream")
    again = start_bridge(source=saved)
    assert again.wait() == 0
    assert again.reports()[0].counts == (2, 2, 0, 0, 0)


def test_frames_wait_for_a_named_geometry(bin_dir, tmp_path, stack, detector, start_daemon, poni):
    daemon = start_daemon("cpu")
    client = stack.enter_context(powderd.Client(daemon.address))
    name = client.register(poni, shape=SHAPE, bins=20, split="no").name
    client.delete_geometry(name)
    flags = ["--server", daemon.address, "--geometry", name, "--sums"]
    bridge = Bridge(bin_dir / "powder", tmp_path, detector.endpoint, *flags)
    stack.callback(bridge.kill)
    detector.send(*series_of(Version2(), 8))
    bridge.says("waiting for the daemon: ")
    client.register(poni, shape=SHAPE, bins=20, split="no")
    assert_whole(bridge.reports(1)[0], 8)


@pytest.mark.parametrize("room", [0, 5_000, 200_000, 1_000_000])
def test_rows_wait_for_the_disk(start_bridge, detector, connect, room):
    bridge = start_bridge("--forward", ANY_PORT, prefix=THROUGH_PIPES)
    reader = connect(bridge.address("forwarding"))
    sent = [*series_of(Version2(1), 2000), *series_of(Version2(2), 2100)]
    with bridge.files_limited_to(room):
        detector.send(*sent)
        assert [reader.recv_multipart() for _ in sent] == sent
        bridge.reaches(2, "waiting_files")
        bridge.says("File too large")
        assert (bridge.reports(), [*bridge.output.glob("*.h5")]) == ([], [])
        stored = 0
        for path in bridge.output.glob("*.partial") if room >= 200_000 else []:
            partial = powderd.load(path, partial=True)
            good = np.flatnonzero(partial.status == 0)
            assert_array_equal(partial.sum_signal[good].sum(1), totals(FRAMES)[good % 8])
            stored += len(good)
        assert bridge.metric("frames_total", "done") == stored
    for report in bridge.reports(2):
        assert_whole(report, 1900 + 100 * report.series)
    assert bridge.metric("frames_total", "done") == 4100
    assert bridge.metric("waiting_files") == bridge.metric("unwritten_bytes") == 0
    bridge.stop()
    assert len(os.listdir(bridge.output)) == 2


def test_a_real_disk_that_is_full_in_mid_series(start_bridge, detector, tmp_path, small_disk):
    with small_disk(tmp_path / "out", 8 << 20) as fill:
        bridge, series = start_bridge("--series", 1), Version1()
        detector.send(series.start(3000), *images(series, FRAMES, range(100)))
        bridge.reaches(100, "frames_total", "done")
        filler = fill()
        detector.send(*images(series, FRAMES, range(100, 3000)), series.end())
        bridge.says("No space left on device")
        time.sleep(1)
        assert bridge.metric("frames_total", "done") <= 1024
        filler.unlink()
        assert bridge.wait() == 0
        assert_whole(bridge.reports()[0], 3000)


@pytest.mark.parametrize("event", ["folder moved", "file removed", "name taken"])
def test_a_file_is_finished_whatever_happens_to_its_name(start_bridge, detector, tmp_path, event):
    bridge, series = start_bridge("--series", 1), Version1()
    detector.send(series.start(8), *images(series, FRAMES, range(3)))
    bridge.reaches(3, "frames_total", "done")
    (partial,) = bridge.output.iterdir()
    if event == "folder moved":
        bridge.output.rename(tmp_path / "old")
    elif event == "file removed":
        partial.unlink()
    else:
        partial.with_suffix("").write_text("mine")
    detector.send(*images(series, FRAMES, range(3, 8)), series.end())
    assert bridge.wait() == 0
    assert_whole(bridge.reports()[0], 8)
    others = set(bridge.output.iterdir()) - {Path(bridge.reports()[0].file)}
    assert [path.read_text() for path in others] == ["mine"] * (event == "name taken")


def test_a_stop_while_the_disk_is_full_is_a_failure(start_bridge, detector):
    bridge, series = start_bridge("--drain-timeout", 0.1, prefix=THROUGH_PIPES), Version2()
    detector.send(series.start(8), *images(series, FRAMES, range(3)))
    bridge.reaches(3, "frames_total", "done")
    with bridge.files_limited_to(0):
        detector.send(*images(series, FRAMES, range(3, 8)))
        bridge.reaches(1, "waiting_files")
        bridge.stop(code=1)
    (report,) = bridge.reports(1)
    assert report.counts == (8, 3, 5, 0, 0)
    partial = powderd.load(report.file.split("; see ")[1], partial=True)
    assert_array_equal(partial.sum_signal.sum(1), totals(FRAMES)[:3])


@pytest.mark.parametrize("limit", ["--as", "--data"])
@pytest.mark.parametrize("flags", [[], ["--buffer", "4GiB"]])
def test_the_buffer_fits_the_memory_limit(
    start_bridge, start_daemon, connect, stack, address, limit, flags
):
    detector, series = Detector(queued=4), Version1()
    stack.enter_context(detector.socket)
    options = {"server": address, "source": detector.endpoint}
    bridge = start_bridge(
        "--forward", ANY_PORT, *flags, prefix=["prlimit", f"{limit}={512 << 20}"], **options
    )
    reader = connect(bridge.address("forwarding"))
    assert "MiB, to stay within this process's memory" in bridge.stderr()
    appendix = bytes(4 << 20)
    for number in range(250):
        message = [*images(series, FRAMES, [number])[0], appendix]
        detector.send(message)
        assert reader.recv_multipart() == message
    detector.send(series.end())
    start_daemon("cpu", listen=[address])
    (report,) = bridge.reports(1)
    assert report.done + report.dropped == 250
    assert report.done >= 10
    bridge.stop()


@pytest.mark.parametrize("limit", [f"--as={400 << 20}", f"--data={200 << 20}"])
def test_a_private_daemon_shares_a_tight_limit(start_bridge, detector, limit):
    bridge = start_bridge("--series", 1, server=None, prefix=["prlimit", limit])
    detector.send(*series_of(Version2(), 8))
    assert bridge.wait() == 0
    assert_whole(bridge.reports()[0], 8)


def test_frames_too_large_for_the_memory_end_no_forwarding(start_bridge, detector, connect):
    bridge = start_bridge("--forward", ANY_PORT, prefix=["prlimit", f"--data={200 << 20}"])
    reader, series = connect(bridge.address("forwarding")), Version2()
    for number in range(4):
        message = series.image(number, np.zeros((4362, 4148), np.uint32), "none")
        detector.send(message)
        assert reader.recv_multipart() == message
    bridge.says("too large for this process's memory")
    # This one cannot even be received.
    detector.send([bytes(300 << 20)])
    bridge.says("found no room in memory")
    bridge.until(lambda: bridge.stderr().count("note: connected to") == 2, "a new connection")
    sent = series_of(Version2(2), 8)
    detector.send(*sent)
    assert [reader.recv_multipart() for _ in sent] == sent
    assert_whole(bridge.reports(2)[1], 8)


@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGABRT])
def test_forwarding_outlives_a_crash(start_bridge, detector, connect, number):
    bridge = start_bridge("--forward", ANY_PORT)
    reader, pid = connect(bridge.address("forwarding")), bridge.process.pid
    tasks = Path(f"/proc/{pid}/task").iterdir()
    thread = min(int(t.name) for t in tasks if (t / "comm").read_text() == "integrate\n")
    assert ctypes.CDLL(None).tgkill(pid, thread, number) == 0
    bridge.says("the integration has crashed")
    assert bridge.metric("crashed") == 1
    sent = series_of(Version2(), 100)
    detector.send(*sent)
    assert [reader.recv_multipart() for _ in sent] == sent
    bridge.stop(code=1)


def replay(powder, bridge, poni, server, check):
    (path,) = re.findall(r"--from (\S+)", bridge.stderr())
    job = ["--poni", poni, "--bins", 20, "--split", "no", "--sums", "--server", server]
    done = powder("bridge", "--from", path, "-o", bridge.output, *job, check=check)
    return Path(path), job, REPORT.search(done.stdout)[8]


def test_a_stop_with_no_daemon_saves_the_frames(
    start_bridge, detector, address, version, powder, poni, cpu_daemon
):
    mask, count = (FRAMES[7] > 8).astype(np.uint32), 300
    # Most frames are still in the sockets when the signal comes.
    bridge = start_bridge(
        "--drain-timeout", 0.1, "--buffer", "64KiB", "--series", 1, server=address
    )
    series = version()
    detector.send(series.start(count, mask), *images(series, FRAMES, range(count)), series.end())
    bridge.says("holds the detector up")
    bridge.stop(code=3)
    assert bridge.reports()[0].counts == (count, 0, 0, 0, count)
    path, job, result = replay(powder, bridge, poni, cpu_daemon.address, check=0)
    result = powderd.load(result)
    assert_array_equal(result.sum_signal.sum(1), totals(FRAMES * (mask == 0))[np.arange(count) % 8])
    assert_array_equal(result.start_time, np.arange(count) / 100)

    saved = path.read_bytes()
    for content, cause in [(saved[:-1], "is cut or damaged"), (b"x" * 99, "is not a stream")]:
        path.write_bytes(content)
        assert cause in powder("bridge", "--from", path, "-o", path.parent, *job, check=1).stderr


def test_a_stop_saves_the_frames_that_a_daemon_has_not_answered(
    start_bridge, detector, start_daemon, powder, poni
):
    daemon, series = start_daemon("cpu"), Version2()
    bridge = start_bridge("--drain-timeout", 0.1, server=daemon.address)
    detector.send(series.start(8), *images(series, FRAMES, [0, 1]))
    bridge.reaches(2, "frames_total", "done")
    with daemon.frozen():
        detector.send(*images(series, FRAMES, [2, 3, 4]))
        bridge.reaches(6, "messages_total")
        bridge.stop(code=3)
    assert_array_equal(bridge.reports()[0].read("frames/status"), [0, 0, 5, 5, 5, 2, 2, 2])
    result = powderd.load(replay(powder, bridge, poni, daemon.address, check=3)[2])
    assert_array_equal(result.status, [2, 2, 0, 0, 0, 2, 2, 2])
    assert_array_equal(result.sum_signal[2:5].sum(1), totals(FRAMES[2:5]))


def test_a_frame_that_keeps_ending_the_daemon_is_saved_and_the_next_go_on(
    bin_dir, tmp_path, stack, detector, powder, poni, cpu_daemon
):
    programs, fault = tmp_path / "bin", tmp_path / "Run"
    programs.mkdir()
    shutil.copy(bin_dir / "powder", programs)
    (programs / "powderd").symlink_to(bin_dir.parent / "tests/bin/faulty_powderd")
    flags = ["--devices", "cpu", "--poni", poni, "--bins", 20, "--split", "no", "--sums"]
    env = {**os.environ, "FAULT_FOLDER": str(tmp_path)}
    bridge = Bridge(programs / "powder", tmp_path, detector.endpoint, *flags, env=env)
    stack.callback(bridge.kill)
    series = Version2()
    detector.send(series.start(3), *images(series, FRAMES, [0]))
    bridge.reaches(1, "frames_total", "done")
    for attempt in range(5):
        fault.write_text("lost")
        if attempt == 0:
            detector.send(*images(series, FRAMES, [1]))
        bridge.until(lambda: not fault.exists(), "the frame was sent")
    bridge.until(lambda: bridge.stderr().count("error: device cpu") == 5, "the daemon ended")
    status = ["status", "--json", "--server", re.search(r"unix:\S+", bridge.stderr())[0]]
    bridge.until(lambda: '"healthy": true' in powder(*status, check=None).stdout, "it was back")
    detector.send(*images(series, FRAMES, [2]), series.end())
    (report,) = bridge.reports(1)
    assert "gave up on frame 1 after 5 tries" in bridge.stderr()
    assert_array_equal(report.read("frames/status"), [0, 5, 0])
    result = powderd.load(replay(powder, bridge, poni, cpu_daemon.address, check=3)[2])
    assert_array_equal(result.sum_signal[1].sum(), totals(FRAMES)[1])


def test_frames_that_can_be_neither_integrated_nor_saved_are_a_failure(
    start_bridge, detector, address
):
    bridge = start_bridge("--drain-timeout", 0, server=address, prefix=THROUGH_PIPES)
    detector.send(*series_of(Version2(), 8))
    bridge.reaches(10, "messages_total")
    with bridge.files_limited_to(0):
        bridge.stop(code=1)
    bridge.says("8 frames that no daemon has integrated are lost")
    assert os.listdir(bridge.output) == []


def test_frames_that_a_detector_drops_while_held_up_are_counted(start_bridge, start_daemon, stack):
    daemon, detector, series = start_daemon("cpu"), Detector(queued=1), Version1()
    stack.enter_context(detector.socket)
    bridge = start_bridge("--buffer", "64KiB", server=daemon.address, source=detector.endpoint)
    # A gap with no hold-up is not the bridge's doing.
    detector.send(Version1(0).start(2), *images(Version1(0), FRAMES, [1]), Version1(0).end())
    detector.send(series.start(), *images(series, FRAMES, [0]))
    bridge.reaches(2, "frames_total", "done")
    with daemon.frozen():
        count = send_until_held_up(detector, series, FRAMES)
        bridge.says("holds the detector up")
    detector.send(*images(series, FRAMES, [count + 40]), series.end())
    bridge.reports(2)
    time.sleep(1)  # The stream pauses.
    detector.send(*series_of(Version1(4), 8))
    earlier, held, later = bridge.reports(3)
    assert (earlier.remarks, held.remarks, later.remarks) == ("", "(detector held up)", "")
    assert held.counts == (None, count + 1, 0, 40, 0)
    assert "series 1: 40 frames never came while the bridge held" in bridge.stderr()
    assert bridge.metric("detector_dropped_frames_total") == 40
    assert bridge.metric("detector_dropped_series_total") == 2
    assert bridge.metric("held_up_seconds_total") > 0
