"""Many clients, geometries and queues in one daemon."""

import itertools
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest

import powderd
from support import rpc
from support.chunks import encode
from support.daemon import wait_for
from support.reference import INTEGER_TYPES, Scan, random_matrix, varied_frames

SCAN = Scan.make()


def test_many_clients_each_get_their_own_answers(device, shared_daemon):
    address, clients = shared_daemon(f"{device},{device}").address, 8
    all_open = threading.Barrier(clients, timeout=120)

    def work(scan):
        def chunks():
            yield from scan.chunks
            all_open.wait()
            yield from scan.chunks * 19

        with powderd.Client(address) as client:
            result = scan.register(client).integrate(chunks(), dtype="uint16")
        scan.check(result.sum_signal, np.arange(20 * len(scan.chunks)) % len(scan.chunks))

    scans = [Scan.make(seed, 11, (60 + seed, 101), 10 + seed) for seed in range(clients)]
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(work, scans))


def test_two_equal_queues_share_the_frames(device, shared_daemon):
    daemon = shared_daemon(f"{device},{device}")
    before = daemon.metric("powderd_frames_total")
    with powderd.Client(daemon.address) as client, rpc.connect(daemon) as channel:
        requests = [rpc.opening(SCAN.register(client)), *[rpc.batch(SCAN.chunks[:6])] * 400]
        answers = rpc.integrate(channel, requests)
    SCAN.check(answers.sums, np.arange(2400) % 6)

    after = daemon.metric("powderd_frames_total")
    assert set(after) == {f'device="{device}"', f'device="{device}#2"'}
    frames = [after[queue] - before[queue] for queue in after]
    assert sum(frames) == 2400
    assert all(0.45 <= count / 2400 <= 0.55 for count in frames), frames


@pytest.mark.parametrize("dtype", INTEGER_TYPES)
def test_the_same_bits_on_any_queues_and_in_any_batches(device, shared_daemon, dtype):
    rng, shape = np.random.default_rng(1), (90, 211)
    frames = varied_frames(rng, shape, dtype)
    chunks = encode(frames) * 3
    all_markers = [frame.min() == frame.max() != 0 for frame in frames] * 3
    matrix = random_matrix(rng, shape, 25)
    matrix.data[::50] *= 1e-7  # These need a second limb.
    dark, flat = rng.uniform(0.1, 2, (2, *shape))
    fields = {
        "pixel_type": f"PIXEL_TYPE_{dtype.upper()}",
        "outputs": range(1, 7),
        "error_model": "ERROR_MODEL_POISSON",
    }
    runs = []
    for devices in dict.fromkeys(["cpu", device, f"{device},{device}", f"{device},cpu"]):
        daemon = shared_daemon(devices)
        with powderd.Client(daemon.address) as client, rpc.connect(daemon) as channel:
            geometry = client.register_matrix(
                matrix, shape=shape, dark=dark, flat=flat, dummy=-2, delta_dummy=1.5
            )
            for size in (1, 2, 5, len(chunks)):
                batches = [rpc.batch(chunks[i : i + size]) for i in range(0, len(chunks), size)]
                answers = rpc.integrate(channel, [rpc.opening(geometry, **fields), *batches])
                assert [i in answers.errors for i in range(len(answers.ids))] == all_markers
                runs.append((devices, size, geometry.name, answers.outputs))
    assert [run[:2] for run in runs if run[2:] != runs[0][2:]] == []


def test_geometries_come_and_go_while_a_stream_runs(device, shared_daemon):
    with powderd.Client(shared_daemon(f"{device},{device}").address) as client:
        done = threading.Event()
        chunks = itertools.takewhile(lambda _: not done.is_set(), itertools.cycle(SCAN.chunks))
        stream = SCAN.register(client).stream(chunks, dtype="uint16")
        batches = [next(stream)]
        scans = [Scan.make(100 + seed, 4, (30, 31 + seed)) for seed in range(12)]
        geometries = [scan.register(client) for scan in scans]
        for scan, geometry in zip(scans, geometries, strict=True):
            for _ in range(2):  # Once on each queue.
                scan.check(geometry.integrate(scan.chunks, dtype="uint16").sum_signal)
            client.delete_geometry(geometry)
        done.set()
        batches += stream
    sums = np.concatenate([batch.sum_signal for batch in batches])
    SCAN.check(sums[:24])
    np.testing.assert_array_equal(sums, sums[np.arange(len(sums)) % 24])


def resident_bytes(daemon):
    status = Path(f"/proc/{daemon.pid}/status").read_text()
    return int(re.search(r"VmRSS:\s+(\d+) kB", status)[1]) << 10


def test_a_client_that_never_reads_is_held_back_and_harms_nobody(device, start_daemon):
    daemon = start_daemon(device)
    scan = Scan.make(count=3, bins=50_000)
    offered, sent = 20_000, []  # 24 GB of answers.

    with powderd.Client(daemon.address) as client, rpc.connect(daemon) as channel:
        geometry = scan.register(client)
        geometry.integrate(scan.chunks, dtype="uint16")
        request = rpc.batch(scan.chunks).SerializeToString()
        memory = resident_bytes(daemon)

        def requests():
            yield rpc.opening(geometry)
            for _ in range(offered):
                sent.append(None)
                yield request

        call = rpc.start(channel, requests())
        history = []

        def has_stalled():
            assert resident_bytes(daemon) - memory < 1 << 30
            history.append((len(sent), daemon.metric("powderd_frames_total")))
            return len(history) > 25 and history[-1] == history[-25] != history[0]

        history.append(None)
        wait_for(lambda: sent and has_stalled(), "the daemon to stop reading")
        assert len(sent) < offered / 4

        SCAN.check(SCAN.register(client).integrate(SCAN.chunks, dtype="uint16").sum_signal)

        # Reading lets it go on, and nothing was dropped meanwhile.
        stalled_at, ids = sum(history[-1][1].values()), []
        while len(ids) < stalled_at + 30:
            ids += next(call).results.frame_ids
        assert ids == [i % 3 for i in range(len(ids))]
        call.cancel()
        wait_for(lambda: client.info().open_streams == 0, "the stream to be freed")


def test_cancelled_streams_are_freed(daemon, client):
    geometry = SCAN.register(client)
    with rpc.connect(daemon) as channel:
        for trial in range(40):
            with rpc.LiveCall(channel, rpc.opening(geometry)) as live:
                for _ in range(trial % 4):
                    live.send(rpc.batch(SCAN.chunks))
                if trial % 4 > 1:
                    next(live.call)
    wait_for(lambda: client.info().open_streams == 0, "the streams to be freed")
    SCAN.check(geometry.integrate(SCAN.chunks, dtype="uint16").sum_signal)


def test_streams_past_the_limit_are_refused_and_the_others_finish(cpu_daemon, cpu_client):
    wait_for(lambda: cpu_client.info().open_streams == 0, "earlier streams to be freed")
    opening, calls = rpc.opening(SCAN.register(cpu_client)), []
    with rpc.connect(cpu_daemon) as channel:
        try:
            for _ in range(cpu_client.info().limits.max_streams):
                calls.append(rpc.LiveCall(channel, opening).__enter__())
            assert rpc.integrate(channel, [opening]).code == grpc.StatusCode.RESOURCE_EXHAUSTED
            calls[0].send(rpc.batch(SCAN.chunks))
            SCAN.check(calls[0].finish().sums)
        finally:
            for call in calls:
                call.__exit__()
    wait_for(lambda: cpu_client.info().open_streams == 0, "the streams to be freed")
