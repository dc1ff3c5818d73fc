"""Streams against a fake daemon, which can be slow or wrong in ways that the real one is not."""

import gc
import itertools
import os
import queue
import subprocess
import sys
import threading
import time
from dataclasses import replace
from unittest import mock

import grpc
import numpy as np
import pytest

import powderd
from powderd import _backlog, _wire
from powderd._proto import message
from support.daemon import PATIENCE, wait_for
from support.fake_daemon import FakeDaemon, answer
from support.scans import write_data

OPTIONS = {"dtype": "uint16", "outputs": ["sum_signal"]}

pytestmark = pytest.mark.usefixtures("steady_messages")


def stream_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("powderd")]


@pytest.fixture
def fake():
    daemon = FakeDaemon()
    yield daemon
    daemon.stop()


@pytest.fixture
def geometry(fake):
    with powderd.Client(fake.address, outage_timeout=0) as client:
        yield client.get_geometry("fake")
        # However a stream ends, it leaves nothing behind, though the client stays open.
        wait_for(lambda: not stream_threads() and not fake.calls, "the stream to clean up")


def collect(stream, failure, match=None):
    """The indices that `stream` yields before it raises."""
    indices = []
    with pytest.raises(failure, match=match):
        for batch in stream:
            indices += batch.index.tolist()
    return indices


def test_a_backlog_travels_in_large_messages_on_several_connections(fake, geometry):
    sizes = [150_000 + i for i in range(500)]
    all_drawn = threading.Event()

    def chunks():
        yield from map(bytes, sizes)
        all_drawn.set()

    def respond(opening, chunks, context):
        if chunks[0].frame_id == 0:  # Holds the first call up, so later frames are answered first.
            assert all_drawn.wait(PATIENCE)
            wait_for(lambda: len({peer for peer, _ in fake.messages}) > 1, "a second connection")
        return [answer(opening, chunks[:1]), answer(opening, chunks[1:])]

    fake.respond = respond
    result = geometry.integrate(chunks(), **OPTIONS)

    assert result.index.tolist() == list(range(500))
    assert result.sum_signal[:, 0].tolist() == sizes
    assert 1 < len({peer for peer, _ in fake.messages}) <= 4
    counts = [len(chunks) for _, chunks in fake.messages]
    assert max(counts) == 13  # As many as fit in 2 MiB.
    assert counts.count(13) * 13 > 250


def test_a_refused_further_connection_does_no_harm(fake, geometry):
    opened, refused = itertools.count(), threading.Event()

    def on_open(context):
        if next(opened):
            refused.set()
            context.abort(grpc.StatusCode.NOT_FOUND, "deleted meanwhile")

    def respond(opening, chunks, context):
        assert refused.wait(PATIENCE)
        return [answer(opening, chunks)]

    fake.on_open, fake.respond = on_open, respond
    assert len(geometry.integrate([bytes(1 << 20)] * 60, **OPTIONS)) == 60


def test_a_live_source_gets_each_answer_before_its_next_frame(geometry):
    source = queue.SimpleQueue()
    stream = geometry.stream(iter(source.get, "end"), **OPTIONS)
    for index, frame in enumerate([b"a", None, b"abc"]):
        source.put(frame)
        assert next(stream).index.tolist() == [index]
    source.put("end")
    assert list(stream) == []


@pytest.mark.parametrize("frame", [bytes(1 << 20), b"x", None], ids=["large", "tiny", "missing"])
def test_a_slow_consumer_holds_the_source_back(geometry, monkeypatch, frame):
    monkeypatch.setattr(_backlog, "WINDOW_COST", 4 << 20)
    drawn, seen = [], []
    stream = geometry.stream((drawn.append(1) or frame for _ in itertools.count()), **OPTIONS)
    collected = len(next(stream))
    wait_for(lambda: seen.append(len(drawn)) or seen[-10:] == [len(drawn)] * 10, "a standstill")
    assert len(drawn) - collected <= (4 if frame and len(frame) > 1 else 256)
    while collected <= seen[-1]:
        collected += len(next(stream))
    stream.close()


def test_buffers_may_be_reused(fake, geometry):
    buffer, image = bytearray(4), np.zeros((2, 3), np.uint16)

    def frames():
        for value in range(200):
            buffer[:], image[:] = [value] * 4, value
            yield from (buffer, memoryview(buffer), (0, buffer), np.frombuffer(buffer, "u1"), image)

    geometry.integrate(frames(), **OPTIONS)
    received = {chunk.frame_id: chunk.data[0] for _, chunks in fake.messages for chunk in chunks}
    assert received == {index: index // 5 for index in range(1000)}


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
@pytest.mark.parametrize("count", [0, 300])
def test_the_exception_of_a_source_follows_its_frames(geometry, failure, count):
    def frames():
        yield from [bytes(50_000)] * count
        raise failure("the disk is gone")

    assert collect(geometry.stream(frames(), **OPTIONS), failure, "disk") == list(range(count))


@pytest.mark.parametrize("how", ["close", "drop"])
@pytest.mark.parametrize("merge", [1, 2])
def test_an_abandoned_stream_stops(geometry, how, merge):
    stream = geometry.stream(itertools.repeat(bytes(100_000)), merge=merge, **OPTIONS)
    next(stream)
    assert stream_threads()
    if how == "close":
        stream.close()
    else:
        del stream
        gc.collect()
    wait_for(lambda: not stream_threads(), "the threads to end")


def test_closing_does_not_wait_for_a_blocked_source(fake, geometry):
    source = queue.SimpleQueue()
    source.put(b"a")
    stream = geometry.stream(iter(source.get, None), **OPTIONS)
    next(stream)
    stream.close()
    wait_for(lambda: not fake.calls, "the call to be cancelled")
    source.put(b"b")


def test_closing_the_client_ends_its_streams(fake):
    client = powderd.Client(fake.address)
    geometry = client.get_geometry("fake")
    stream = geometry.stream(itertools.repeat(b"a"), **OPTIONS)
    next(stream)
    client.close()
    collect(stream, powderd.Error, "closed")
    with pytest.raises(powderd.Error, match="closed"):
        geometry.integrate(b"a", **OPTIONS)


def test_python_exits_with_a_stream_open_whatever_its_threads_hold(fake):
    script = """if True:
        import gc, itertools, sys, threading, powderd
        geometry = powderd.Client(sys.argv[1]).get_geometry("fake")
        stream = geometry.stream(itertools.repeat(b"a"), dtype="uint16", outputs=["sum_signal"])
        next(stream)
        (backlog,) = (each for each in gc.get_objects() if type(each).__name__ == "Backlog")
        holder = threading.Thread(target=backlog.lock.acquire)
        holder.start()
        holder.join()
    """
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", script, fake.address]
    subprocess.run(command, env=env, timeout=PATIENCE, check=True)


def spoiled(change):
    def respond(opening, chunk):
        response = answer(opening, [chunk])
        change(response.results)
        return [response]

    return respond


WRONG_ANSWERS = {
    "none": lambda opening, chunk: [],
    "twice": lambda opening, chunk: [answer(opening, [chunk, chunk])],
    "another id": spoiled(lambda results: results.frame_ids.__setitem__(0, 77)),
    "no patterns": spoiled(lambda results: results.ClearField("patterns")),
    "short array": spoiled(lambda results: results.patterns[0].arrays[0].ClearField("data")),
    "other output": spoiled(lambda results: setattr(results.patterns[0].arrays[0], "quantity", 1)),
    "stray error": spoiled(lambda results: results.errors.add(index=1, status=1)),
}


@pytest.mark.parametrize("kind", WRONG_ANSWERS)
@pytest.mark.parametrize("frames", [6, 9])
def test_a_lost_or_invented_answer_is_an_error(fake, geometry, kind, frames):
    def respond(opening, chunks, context):
        for chunk in chunks:
            is_wrong = chunk.frame_id == 5
            yield from (
                WRONG_ANSWERS[kind](opening, chunk) if is_wrong else [answer(opening, [chunk])]
            )

    fake.respond = respond
    stream = geometry.stream([b"a"] * frames, **OPTIONS)
    assert collect(stream, powderd.ProtocolError) == list(range(5))


def test_an_answer_after_the_last_is_an_error(fake, geometry):
    fake.respond = lambda opening, chunks, context: [answer(opening, chunks)] * 2
    assert collect(geometry.stream([b"a"], **OPTIONS), powderd.ProtocolError) == [0]


@pytest.mark.parametrize(
    ("code", "failure"),
    [
        (None, powderd.ProtocolError),
        (grpc.StatusCode.UNAVAILABLE, powderd.UnavailableError),
        (grpc.StatusCode.RESOURCE_EXHAUSTED, powderd.LimitError),
        (grpc.StatusCode.INTERNAL, powderd.Error),
    ],
)
def test_an_early_end_is_raised_even_while_the_source_is_idle(fake, geometry, code, failure):
    source = queue.SimpleQueue()
    stream = geometry.stream(iter(source.get, None), **OPTIONS)
    source.put(b"a")
    next(stream)
    fake.respond = lambda opening, chunks, context: code and context.abort(code, "the reason")
    source.put(b"b")
    assert collect(stream, failure, "the reason" if code else "ended") == []
    source.put(None)


@pytest.mark.parametrize("status", [0, 99, 256])
def test_a_failure_of_an_unknown_kind_is_still_a_failure(fake, geometry, status):
    respond = spoiled(lambda results: results.errors.add(status=status, message="new"))
    fake.respond = lambda opening, chunks, context: respond(opening, chunks[0])
    assert geometry.integrate(b"a", **OPTIONS).status.tolist() == [powderd.FrameStatus.UNSUPPORTED]


def test_messages_keep_to_the_limit_and_a_chunk_above_it_fails_alone(fake, geometry):
    fake.max_message_bytes = 1000
    result = geometry.integrate([bytes(400)] * 9 + [bytes(1000), bytes(900)], **OPTIONS)
    assert result.status.tolist() == [0] * 9 + [powderd.FrameStatus.BAD_CHUNK, 0]
    requests = [message("IntegrateRequest", batch={"chunks": sent}) for _, sent in fake.messages]
    assert max(request.ByteSize() for request in requests) <= 1000


def test_the_frames_of_one_chunk_share_its_bytes(fake, geometry, tmp_path):
    path = write_data(tmp_path / "a.h5", np.ones((12, 2, 3), "u2"), codec="raw", chunks=4)
    chunk = powderd.Chunk(bytes(3 << 20), "raw", frames=4)
    for frames, size in [
        (powderd.chunks(path), 48),
        ([chunk, replace(chunk, data=bytes(3 << 20))], 3 << 20),
    ]:
        fake.messages.clear()
        rows = len(geometry.integrate(frames, **OPTIONS))
        sent = sorted((c for _, chunks in fake.messages for c in chunks), key=lambda c: c.frame_id)
        found = [(len(c.data), c.same_as_previous, c.index_in_chunk) for c in sent]
        assert found == [(size, False, 0), (0, True, 1), (0, True, 2), (0, True, 3)] * (rows // 4)


def test_a_slow_disk_is_not_held_against_the_daemon(fake, tmp_path, monkeypatch):
    real = os.preadv
    with powderd.Client(fake.address, outage_timeout=0) as client:
        geometry = client.get_geometry("fake")

        def preadv(*arguments):
            client._nodes.timeout = 0.1
            time.sleep(1)
            client._nodes.timeout = PATIENCE
            return real(*arguments)

        monkeypatch.setattr(os, "preadv", preadv)
        scan = powderd.chunks(write_data(tmp_path / "a.h5", np.ones((1, 2, 3), "u2")))
        assert geometry.integrate(scan, **OPTIONS).status.tolist() == [0]


def test_a_fault_in_packing_is_not_taken_for_an_outage(geometry, monkeypatch):
    monkeypatch.setattr(_wire, "headers", mock.Mock(side_effect=MemoryError("none left")))
    assert collect(geometry.stream([b"a"], **OPTIONS), MemoryError) == []


def test_a_dropped_frame_keeps_its_status(fake, geometry):
    respond = spoiled(lambda results: results.errors.add(status="FRAME_STATUS_DROPPED"))
    fake.respond = lambda opening, chunks, context: respond(opening, chunks[0])
    assert geometry.integrate(b"a", **OPTIONS).errors[0].status is powderd.FrameStatus.DROPPED
