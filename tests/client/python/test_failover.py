"""The rules of several nodes, on fake daemons and on a simulated clock."""

import contextlib
import gc
import heapq
import itertools
import queue
import threading
import weakref
from unittest import mock

import grpc
import pytest

import powderd
from powderd._addresses import is_dns_name, split_addresses
from powderd._backlog import Parcel
from powderd._dispatcher import MAX_TRIES
from powderd._lane import Lane
from powderd._pace import Pace, takers
from powderd._proto import message
from support.daemon import PATIENCE, wait_for
from support.fake_daemon import FakeDaemon, answer
from support.reference import Scan

OPTIONS = {"dtype": "uint16", "outputs": ["sum_signal"]}

pytestmark = pytest.mark.usefixtures("steady_messages")


@pytest.fixture
def fakes():
    with contextlib.ExitStack() as stack:
        daemons = [FakeDaemon(), FakeDaemon()]
        for daemon in daemons:
            stack.callback(daemon.stop)
        yield daemons


@pytest.fixture
def geometry(fakes):
    before = set(threading.enumerate())
    with powderd.Client([fake.address for fake in fakes], outage_timeout=PATIENCE) as client:
        yield client.get_geometry("fake")
        wait_for(
            lambda: (
                not any(t.name.startswith("powderd") for t in {*threading.enumerate()} - before)
            ),
            "the stream's threads to end",
        )


def test_only_the_unanswered_part_of_a_message_is_sent_again(fakes, geometry):
    def respond(opening, chunks, context):
        for chunk in chunks:
            if chunk.frame_id % 150 == 149 and chunk.frame_id not in deaths:
                deaths.add(chunk.frame_id)
                context.abort(grpc.StatusCode.UNAVAILABLE, "draining")
            yield answer(opening, [chunk])

    deaths = set()
    for fake in fakes:
        fake.respond = respond
    sizes = range(20_000, 20_450)
    result = geometry.integrate(map(bytes, sizes), **OPTIONS)
    assert result.sum_signal[:, 0].tolist() == list(sizes)
    assert len(deaths) == 3


def test_a_node_that_has_yet_to_answer_holds_only_one_message(fakes, geometry):
    slow, fast = fakes

    def once(condition):
        def respond(opening, chunks, context):
            wait_for(condition, "the other node to get its frames")
            return [answer(opening, chunks)]

        return respond

    fast.respond = once(lambda: slow.messages)
    slow.respond = once(lambda: len(fast.messages) == 29)
    assert len(geometry.integrate([bytes(1 << 20)] * 30, **OPTIONS)) == 30
    assert len(slow.messages) == 1


def test_a_frame_that_kills_every_node_is_given_up(fakes, geometry):
    tries = []

    def respond(opening, chunks, context):
        for chunk in chunks:
            if chunk.data == b"poison":
                tries.append(chunk.frame_id)
                context.abort(grpc.StatusCode.UNAVAILABLE, "the device failed")
            yield answer(opening, [chunk])

    for fake in fakes:
        fake.respond = respond
    source = queue.SimpleQueue()
    stream = geometry.stream(iter(source.get, None), **OPTIONS)
    for frame in (b"a", b"poison", None):
        source.put(frame)
        if frame == b"a":
            assert next(stream).index.tolist() == [0]
    with pytest.raises(powderd.UnavailableError, match=r"(?s)gave up on frame 1 .*device failed"):
        next(stream)
    assert tries == [1] * MAX_TRIES


def test_a_merged_row_that_dying_daemons_left_short_is_not_given(fakes, geometry):
    def respond(opening, chunks, context):
        for chunk in chunks:
            if chunk.frame_id == 6:
                context.abort(grpc.StatusCode.UNAVAILABLE, "the device failed")
            yield answer(opening, [chunk])

    for fake in fakes:
        fake.respond = respond
    rows = []
    with pytest.raises(powderd.UnavailableError):
        for batch in geometry.stream([b"a"] * 8, merge=4, **OPTIONS):
            rows += batch.sum_signal[:, 0].tolist()
    assert rows == [4]


def test_a_node_that_keeps_failing_does_not_use_up_the_tries_of_a_frame(fakes, geometry):
    busy, failing = fakes

    def fail(opening, chunks, context):
        wait_for(lambda: busy.messages, "the other node to get a frame")
        context.abort(grpc.StatusCode.UNAVAILABLE, "the device failed")

    def respond(opening, chunks, context):
        wait_for(lambda: failing.messages, "a first failure")
        # Time for the failing node to be called again. A slow machine only proves less.
        released.wait(0.6)
        released.set()
        return [answer(opening, chunks)]

    released = threading.Event()
    busy.respond, failing.respond = respond, fail
    assert len(geometry.integrate([bytes(1 << 20)] * 2, **OPTIONS)) == 2
    assert len(failing.messages) == 1


def test_a_node_is_called_again_after_only_a_further_call_broke(fakes):
    fake, contexts = fakes[0], []

    def respond(opening, chunks, context):
        wait_for(lambda: len({peer for peer, _ in list(fake.messages)}) == 2, "a further call")
        return [answer(opening, chunks)]

    fake.on_open, fake.respond = contexts.append, respond
    source = queue.SimpleQueue()
    with powderd.Client(fake.address, connections=2, timeout=PATIENCE) as client:
        stream = client.get_geometry("fake").stream(iter(source.get, None), **OPTIONS)
        for frame in [bytes(1 << 20)] * 60:
            source.put(frame)
        assert [len(batch) for batch in itertools.islice(stream, 60)] == [1] * 60
        contexts[1].cancel()
        wait_for(lambda: len(contexts) == 3, "a new call while the source pauses")
        source.put(b"a")
        source.put(None)
        assert [batch.index.tolist() for batch in stream] == [[60]]


def test_a_call_that_is_reset_counts_as_an_outage(fakes):
    def respond(opening, chunks, context):
        if len(fakes[0].messages) == 1:
            context.abort(grpc.StatusCode.INTERNAL, "Received RST_STREAM with error code 2")
        return [answer(opening, chunks)]

    fakes[0].respond = respond
    with powderd.Client(fakes[0].address) as client:
        assert len(client.get_geometry("fake").integrate([b"a"], **OPTIONS)) == 1


def test_a_node_is_not_silent_while_it_answers_on_another_call():
    lock = threading.RLock()
    lane = Lane(mock.Mock(), mock.MagicMock(backlog=mock.MagicMock(lock=lock)))
    waiting, served = lane._start_call(), lane._start_call()
    for call in lane.calls:
        call.opened = True
        call.parcels.append(Parcel(range(100)))
    for _ in range(10):
        lane.watch(1, timeout=2.5)
        lane._receive(served, message("IntegrateResponse", results={"frame_ids": [0]}))
    assert waiting.verdict is None
    served.parcels.clear()
    with lock:
        lane.watch(3, timeout=2.5)
    assert waiting.verdict is not None


def test_a_full_node_is_passed_over_and_all_full_is_an_error(fakes, geometry):
    def refuse(context):
        context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "too many streams")

    fakes[0].on_open = refuse
    assert len(geometry.integrate([b"a"] * 9, **OPTIONS)) == 9
    fakes[1].on_open = refuse
    with pytest.raises(powderd.LimitError, match="too many streams"):
        geometry.integrate(b"a", **OPTIONS)


def test_nodes_must_agree_on_a_geometry(fakes, cpu_daemon):
    with powderd.Client([cpu_daemon.address, fakes[0].address]) as client:
        assert all(node.info for node in client.nodes())
        with pytest.raises(powderd.ProtocolError, match=f"fake at {fakes[0].address}"):
            Scan.make(count=1).register(client)


def test_a_node_that_comes_back_as_another_release_is_not_used(cpu_client):
    geometry = Scan.make(count=1).register(cpu_client)
    geometry._registration.name = "other"
    try:
        with pytest.raises(powderd.Error, match=f"builds the geometry other as {geometry.name}"):
            cpu_client._nodes.current()[0].restore(geometry._registration)
    finally:
        geometry._registration.name = geometry.name


def test_an_upload_is_kept_only_as_long_as_its_geometry(cpu_client):
    geometry = Scan.make(count=1).register(cpu_client, dummy=4321)
    kept = weakref.ref(cpu_client.get_geometry(geometry.name)._registration)
    assert kept().requests
    del geometry
    gc.collect()
    assert kept() is None


@pytest.mark.parametrize("rates", [(1000, 1000), (4000, 1000), (9000, 3000, 500), (50_000, 100)])
def test_frames_are_shared_by_rate_and_no_node_holds_the_others_up(rates):
    """Messages of 10 frames, of which a window of 200 may be uncollected."""
    paces = {Pace(): rate for rate in rates}
    free_at, counts = dict.fromkeys(paces, 0.0), dict.fromkeys(paces, 0)
    now, sent, collected, total, done, due = 0.0, 0, 0, 10_000, set(), []
    while collected < total:
        drawn = min(collected + 200, total)
        while sent < drawn and (chosen := takers(list(paces), 10, 10 * (drawn - len(done)), now)):
            pace = chosen[-1]
            pace.sent(10, now)
            free_at[pace] = max(free_at[pace], now) + 10 / paces[pace]
            heapq.heappush(due, (free_at[pace], sent, pace))
            sent += 1
        now, index, pace = heapq.heappop(due)
        pace.answered(10, now)
        counts[pace] += 1
        done.add(index)
        collected = next(i for i in itertools.count(collected) if i not in done)
    assert now < 1.1 * 10 * total / sum(rates)
    for pace, rate in paces.items():
        assert counts[pace] / total == pytest.approx(rate / sum(rates), abs=0.02)


def test_lone_frames_go_to_the_fastest_and_a_node_that_has_recovered_is_found():
    slow, fast, picks = Pace(), Pace(), []
    for step in range(200):
        now = step / 10
        pace = takers([slow, fast], 1, 1, now)[0]
        pace.sent(1, now)
        pace.answered(1, now + (0.01 if pace is fast else 0.05 if step < 100 else 0.001))
        picks.append(pace is slow)
    assert sum(picks[:100]) <= 2
    assert sum(picks[-50:]) >= 48


def test_addresses():
    assert split_addresses(["a:1, b:2", "unix:/c", "a:1"]) == ("a:1", "b:2", "unix:/c")
    others = ["10.0.0.1:1", "[::1]:1", "unix:/a:1", "unix:1", "dns:///a:1", "a"]
    assert is_dns_name("gpu-1.site:50051") and not any(map(is_dns_name, others))
    for empty in ("", [], "a:1,,b:2"):
        with pytest.raises(powderd.InvalidInputError, match="empty"):
            powderd.Client(empty)
    with pytest.raises(TypeError, match="text"):
        powderd.Client(("a", 1))


@pytest.mark.parametrize("option", ["timeout", "outage_timeout"])
@pytest.mark.parametrize("value", [-1, float("nan"), "3"])
def test_a_wrong_time_is_refused(fakes, option, value):
    with pytest.raises(powderd.InvalidInputError, match=option):
        powderd.Client(fakes[0].address, **{option: value})
