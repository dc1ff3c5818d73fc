"""The shared-memory ring: when it is used, and that its bytes stay until they are answered."""

import contextlib
import dataclasses
import gc
import itertools
import os
import re
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import powderd
from powderd import _backlog, _call, _cargo
from powderd._ring import Ring, Room
from powderd._wire import BITSHUFFLE_LZ4
from support.daemon import PATIENCE, wait_for
from support.reference import Scan, random_matrix
from support.scans import write_data

SCAN = Scan.make()
WIDE_BINS = 20_480  # Even a lone frame's results come by ring.
WIDE = dataclasses.replace(
    SCAN, matrix=random_matrix(np.random.default_rng(1), SCAN.shape, WIDE_BINS)
)
OPTIONS = {"dtype": "uint16", "outputs": ["sum_signal"]}
SMALL = 1 << 20  # It goes round many times.


def ring_of(client):
    return client._nodes.current()[0]._ring


def lent(daemon):
    return daemon.metric("powderd_ring_bytes")[""]


def lost(ring):
    return ring.size - sum(stop - start for start, stop in ring._free)


def assert_all_free(ring):
    wait_for(lambda: ring._free == [(0, ring.size)], "every span to be released")


def assert_only_forfeits_are_lost(ring):
    def forfeited():
        return sum(stop - start for start, stop in ring._forfeited)

    wait_for(lambda: lost(ring) == forfeited(), "the calls to end")


def run(geometry, count, seed=0, path=None, events=()):
    """Streams random frames and checks each. `events` happen in turn as the answers come."""
    order = np.random.default_rng(seed).integers(24, size=count)
    frames = powderd.chunks(path)[order] if path else (SCAN.chunks[i] for i in order)
    expected, done = geometry.integrate(SCAN.chunks, **OPTIONS).sum_signal, 0
    SCAN.check(expected)
    pending = list(events)
    for batch in geometry.stream(frames, **OPTIONS):
        assert batch.index.tolist() == list(range(done, done + len(batch)))
        done += len(batch)
        np.testing.assert_array_equal(batch.sum_signal, expected[order[batch.index]])
        if pending and done > count * (len(events) - len(pending)) / (len(events) + 1):
            pending.pop(0)()
    assert done == count and not pending


@pytest.fixture(params=["memory", "file"])
def path(request, tmp_path):
    return write_data(tmp_path / "a.h5", SCAN.frames, chunks=2) if request.param == "file" else None


def test_one_ring_serves_all_streams_until_the_client_closes(start_daemon, socket_address, device):
    daemon = start_daemon(device, listen=[socket_address])
    with powderd.Client(socket_address, ring_bytes=8 * SMALL) as client:
        geometry = SCAN.register(client)
        assert not client.uses_ring and not lent(daemon)
        SCAN.check(geometry.integrate(SCAN.frames[3]).sum_signal, [3])
        ring = ring_of(client)
        assert client.uses_ring and ring.frames == 1 and lent(daemon) == ring.size
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda seed: run(geometry, 1000, seed), range(3)))
        assert ring_of(client) is ring and ring.frames > 1000
        assert_all_free(ring)
    wait_for(lambda: not lent(daemon), "the daemon to take the ring back")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_lets_go_of_its_parents_ring(start_daemon, socket_address):
    start_daemon("cpu", listen=[socket_address])
    with powderd.Client(socket_address, ring_bytes=SMALL) as client:
        geometry = SCAN.register(client)
        run(geometry, 10)
        ring = ring_of(client)
        if (child := os.fork()) == 0:
            os._exit(client.uses_ring or len(ring.memory) > 0)
        assert os.waitpid(child, 0)[1] == 0
        run(geometry, 10)
        assert client.uses_ring and ring_of(client) is ring


def test_a_small_ring_is_reused_and_what_does_not_fit_goes_beside_it(local_daemon, path):
    address = next(each for each in local_daemon.addresses if each.startswith("unix:"))
    with powderd.Client(address, ring_bytes=SMALL) as client:
        geometry = SCAN.register(client)
        run(geometry, 1500, path=path)
        ring = ring_of(client)
        assert ring.frames * np.mean(list(map(len, SCAN.chunks))) > 2 * ring.size
        assert_all_free(ring)
        ring.reserve(ring.size - 64, 0)
        before = ring.frames
        run(geometry, 30, path=path)
        assert ring.frames == before


@pytest.mark.parametrize("why", ["off", "none lent", "no door"])
def test_without_a_ring_all_is_the_same_and_quiet(start_daemon, socket_address, caplog, why):
    start_daemon("cpu", *["--max-ring-memory", 0] * (why == "none lent"), listen=[socket_address])
    if why == "no door":  # As when a container is given only the one socket.
        os.unlink(socket_address.removeprefix("unix:") + ".ring")
    with powderd.Client(socket_address, ring_bytes=0 if why == "off" else SMALL) as client:
        run(SCAN.register(client), 100)
        assert not client.uses_ring
    assert not caplog.text


@pytest.mark.parametrize("name", ["cpu", "cuda:0"], ids=["cpu", "gpu"])
def test_only_the_ring_of_a_gpu_is_mapped_at_once(start_daemon, socket_address, monkeypatch, name):
    start_daemon("cpu", listen=[socket_address])
    with powderd.Client(socket_address, ring_bytes=13 * SMALL) as client:
        node = client._nodes.current()[0]
        query, info = node.query, node.query("GetServerInfo")
        info.devices[0].name = name
        monkeypatch.setattr(
            node, "query", lambda name, **given: query(name, **given) if given else info
        )
        start = np.frombuffer(node.ring().memory, np.uint8).ctypes.data
        maps = Path("/proc/self/smaps").read_text()
        [kib] = re.findall(rf"^{start:x}-.*?^Rss: +(\d+)", maps, re.MULTILINE | re.DOTALL)
        assert int(kib) == (0 if name == "cpu" else 13 << 10)


def test_a_daemon_that_is_short_of_ring_memory_lends_less(start_daemon, socket_address):
    start_daemon("cpu", "--max-ring-memory", 40 << 20, listen=[socket_address])
    with powderd.Client(socket_address) as client:
        run(SCAN.register(client), 10)
        assert ring_of(client).size == 32 << 20


@pytest.mark.parametrize("is_noticed", [True, False])
def test_a_restart_brings_a_new_ring(start_daemon, socket_address, path, monkeypatch, is_noticed):
    daemons, rings = [start_daemon("cpu", listen=[socket_address])], []
    if not is_noticed:  # Then the daemon refuses the old key.
        monkeypatch.setattr(Ring, "is_lent", lambda ring: True)

    def restart():
        rings.append(ring_of(client))
        daemons[-1].kill()
        daemons.append(start_daemon("cpu", listen=[socket_address]))

    monkeypatch.setattr(_backlog, "WINDOW_COST", 4 * SMALL)
    with powderd.Client(socket_address, ring_bytes=SMALL, outage_timeout=PATIENCE) as client:
        run(SCAN.register(client), 1200, path=path, events=[restart])
        assert ring_of(client) is not rings[0] and ring_of(client).frames > 100
        assert_only_forfeits_are_lost(rings[0])


def test_frames_in_the_ring_of_a_dead_node_go_to_others(start_daemon, socket_address, path):
    victim = start_daemon("cpu", listen=[socket_address])
    others = [start_daemon("cpu", listen=[socket_address + "2"]), start_daemon("cpu")]
    addresses = [each.address for each in (victim, *others)]
    with powderd.Client(addresses, ring_bytes=4 * SMALL) as client:
        geometry = SCAN.register(client)
        wait_for(lambda: run(geometry, 100) or victim.frames(), "the victim to be used")
        ring = ring_of(client)
        assert_all_free(ring)

        def kill_while_it_holds_frames():
            wait_for(lambda: ring._free != [(0, ring.size)], "frames in the ring")
            with victim.frozen():
                held = ring._free != [(0, ring.size)]
                if held:
                    victim.kill()
            return held

        with ThreadPoolExecutor(1) as pool:
            killing = pool.submit(wait_for, kill_while_it_holds_frames, "the kill")
            while not killing.done():
                run(geometry, 600, path=path)
            killing.result()
        run(geometry, 100, path=path)
        assert_only_forfeits_are_lost(ring)


def test_a_span_is_kept_until_its_answer_or_the_end_of_its_call_and_of_the_copy(
    start_daemon, socket_address, monkeypatch
):
    daemon = start_daemon("cpu", listen=[socket_address])
    with powderd.Client(socket_address, ring_bytes=SMALL, timeout=PATIENCE) as client:
        geometry = SCAN.register(client)
        copying, may_finish, may_send = (threading.Event() for _ in range(3))
        real, calls = _cargo.Held.copy_to, []

        def copy_to(*arguments):
            copying.set()
            assert may_finish.wait(PATIENCE)
            return real(*arguments)

        def frames():
            yield SCAN.chunks[0]
            assert may_send.wait(PATIENCE)
            yield SCAN.chunks[1]

        end = _call.Call.end
        monkeypatch.setattr(_call.Call, "end", lambda call: (end(call), calls.append(call)))
        for is_copied in (True, False):
            may_send.clear()
            with contextlib.closing(geometry.stream(frames(), **OPTIONS)) as stream:
                next(stream)
                ring, whole = ring_of(client), [(0, ring_of(client).size)]
                assert ring._free == whole
                with daemon.frozen():
                    before, calls[:] = ring.frames, []
                    if not is_copied:
                        monkeypatch.setattr(_cargo.Held, "copy_to", copy_to)
                    may_send.set()
                    wait_for(lambda r=ring, b=before: copying.is_set() or r.frames > b, "a frame")
                    assert ring._free != whole
                    stream.close()
                    wait_for(lambda: calls, "the call to end")
                    assert (ring._free == whole) == is_copied
        may_finish.set()
        assert_all_free(ring)


@pytest.mark.parametrize("ring_bytes", [SMALL, 64 * SMALL])
def test_large_results_come_through_the_ring_or_beside_it(
    start_daemon, socket_address, device, monkeypatch, ring_bytes
):
    start_daemon(device, listen=[socket_address])
    part, sizes = Room.part, []
    monkeypatch.setattr(Room, "part", lambda *given: (sizes.append(given[2]), part(*given))[1])
    order = np.random.default_rng(1).integers(24, size=200)
    with powderd.Client(socket_address, ring_bytes=ring_bytes) as client:
        geometries = [SCAN.register(client), WIDE.register(client)]
        lone = client.integrate(geometries, SCAN.chunks[:1], **OPTIONS)
        assert sizes == [each.sum_signal.nbytes for each in lone]
        many = client.integrate(geometries, [SCAN.chunks[i] for i in order], **OPTIONS)
        assert len(sizes) > 2 or ring_bytes == SMALL
        assert_all_free(ring_of(client))
    for scan, first, second in zip((SCAN, WIDE), lone, many, strict=True):
        scan.check(first.sum_signal, [0])  # A copy, which later results have not touched.
        scan.check(second.sum_signal, order)


@pytest.mark.parametrize("is_large", [False, True])
def test_small_results_come_through_the_ring_only_for_large_parcels(
    start_daemon, socket_address, monkeypatch, is_large
):
    start_daemon("cpu", listen=[socket_address])
    monkeypatch.setattr(_call, "_LEAST_ROOM_BYTES", 1)
    if is_large:
        monkeypatch.setattr(_call, "_LARGE_PARCEL_BYTES", 1)
    part, sizes = Room.part, []
    monkeypatch.setattr(Room, "part", lambda *given: (sizes.append(given[2]), part(*given))[1])
    with powderd.Client(socket_address, ring_bytes=64 * SMALL) as client:
        sums = SCAN.register(client).integrate(SCAN.chunks, **OPTIONS).sum_signal
    SCAN.check(sums)
    assert sum(sizes) == is_large * sums.nbytes


@pytest.fixture
def without_garbage_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("without_garbage_collector")
def test_the_room_of_a_cancelled_frame_is_not_used_again_and_a_worn_ring_is_replaced(
    start_daemon, socket_address
):
    daemon = start_daemon("cpu", listen=[socket_address])
    with powderd.Client(socket_address, ring_bytes=SMALL, timeout=PATIENCE) as client:
        geometry, may_send = WIDE.register(client), threading.Event()

        def frames():
            yield SCAN.chunks[0]
            assert may_send.wait(PATIENCE)
            yield SCAN.chunks[1]

        for cancelled, is_worn in [(1, False), (2, True)]:
            may_send.clear()
            with contextlib.closing(geometry.stream(frames(), **OPTIONS)) as stream:
                next(stream)
                with daemon.frozen():
                    may_send.set()
                    wait_for(lambda n=cancelled: ring_of(client).frames == 2 * n, "the frame")
                    stream.close()
            assert_only_forfeits_are_lost(ring_of(client))
            assert lost(ring_of(client)) // (8 * WIDE_BINS) == cancelled
            assert ring_of(client).is_worn == is_worn
        WIDE.check(geometry.integrate(SCAN.chunks[:2], **OPTIONS).sum_signal, [0, 1])
        assert lost(ring_of(client)) == 0 and ring_of(client).frames == 2
        wait_for(lambda: lent(daemon) == SMALL, "the worn ring to be given back")


def bare_ring():
    ring = Ring.__new__(Ring)
    ring.size, ring._free, ring._freed = 1 << 16, [(0, 1 << 16)], threading.Condition()
    ring._forfeited = []
    return ring


def test_small_forfeits_wear_a_ring_only_if_they_cut_it_to_pieces():
    ring = bare_ring()
    for _ in range(50):
        chunks = ring.reserve(9000, 0)
        ring.forfeit(ring.reserve(100, 0, at_end=True))
        ring.release(chunks)
    assert not ring.is_worn and ring._free == [(0, ring.size - 50 * 128)]
    for _ in range(3):
        ring.reserve(9000, 0)
        ring.forfeit(ring.reserve(100, 0))
    assert ring.is_worn


def test_spans_never_overlap_and_join_again():
    ring = bare_ring()
    rng, held, refusals = np.random.default_rng(0), [], 0
    for size in rng.integers(0, 9000, 2000).tolist():
        if (span := ring.reserve(size, 0, at_end=size % 2)) is None:
            refusals += 1
        else:
            assert len(span) >= size and 0 <= span.start < span.stop <= ring.size
            held.append(span)
        ordered = sorted(held, key=lambda span: span.start)
        assert all(a.stop <= b.start for a, b in itertools.pairwise(ordered))
        if span is None or rng.random() < 0.5:
            ring.release(held.pop(rng.integers(len(held))))
    for span in held:
        ring.release(span)
    assert refusals > 100 and ring._free == [(0, ring.size)]


@pytest.mark.parametrize(("ring_bytes", "most"), [(256 << 20, 162), (0, 55)])
def test_parcels_are_large_only_while_the_answers_come_fast(monkeypatch, ring_bytes, most):
    """A slow daemon would be silent for so long that it counted as dead."""
    clock = types.SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(_backlog, "time", clock)
    now, backlog, chunk, frames = 0.0, _backlog.Backlog(4000), bytes(150_000), itertools.count()
    backlog.adapt(128 << 20, ring_bytes)
    backlog.lock.acquire()
    for rate, expected in [(100, 13), (100_000, most), (100, 13)]:
        for _ in range(50):
            while not backlog.finished_parcels():
                backlog.add_chunk(next(frames), BITSHUFFLE_LZ4, chunk, None)
            count = len((parcel := backlog.take()).due)
            now += count / rate
            backlog.answer(parcel, [range(count)])
        assert count == expected


def test_a_stream_goes_on_when_its_ring_is_given_up(
    start_daemon, socket_address, path, monkeypatch
):
    """Another stream does that when it finds the loan over."""
    start_daemon("cpu", listen=[socket_address])
    monkeypatch.setattr(_backlog, "WINDOW_COST", 4 * SMALL)
    with powderd.Client(socket_address, ring_bytes=SMALL) as client:
        run(SCAN.register(client), 600, path=path, events=[lambda: ring_of(client).close()])


@pytest.mark.parametrize(("given", "by_tcp", "by_socket"), [(None, 4, 8), (6, 6, 6)])
def test_the_default_of_connections_is_higher_with_a_ring(local_daemon, given, by_tcp, by_socket):
    for address in local_daemon.addresses:
        with powderd.Client(address, connections=given) as client:
            channels = client._nodes.current()[0]._channels
            assert len(channels) == (by_socket if address.startswith("unix:") else by_tcp)
