"""The soak's parts. Its verdict on memory needs a longer run: `./run soak`."""

import contextlib
import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import powderd
from chaos import heap, workload
from chaos.clients import ClientProcess
from chaos.history import Job
from support import rpc
from support.daemon import wait_for
from support.reference import Scan

from . import levels
from .churn import SHAPE, Churn


def test_churn_evicts_geometries_and_leaves_no_descriptors(bin_dir, tmp_path_factory):
    with contextlib.closing(Churn(bin_dir, tmp_path_factory.mktemp("soak"), "cpu")) as churn:
        churn.round(most_frames=80)
        before = churn.measure()["daemon descriptors"]
        measured_with = churn.resident()
        # On a busy machine, more of the jobs end before they have registered anything.
        for rounds in range(1, 41):
            churn.round(most_frames=80)
            if rounds >= 10 and churn.resident().isdisjoint(measured_with):
                break
        assert 0 < len(churn.resident()) < churn.registered
        assert churn.resident().isdisjoint(measured_with)
        wait_for(lambda: churn.measure()["daemon descriptors"] <= before, "descriptors to close")
        assert churn.resident() == measured_with
        unjudged = {name for name in churn.measure() if not levels.Level(name, 1, 1).is_judged}
    assert unjudged == {
        f"{language} clients {name}"
        for language in ("c++", "python")
        for name in ("memory (MiB)", "threads")
    }
    assert churn.checker.violations == []
    assert {"done", "cancelled", "killed"} <= set(churn.checker.outcomes)


def test_a_thousand_abandoned_streams_leave_nothing(device, start_daemon):
    daemon, scan = start_daemon(device), Scan.make(count=12)
    batch = rpc.batch(scan.chunks).SerializeToString()
    endless = itertools.repeat(batch)

    def abandon(number):
        """By a deadline, a cancel before or after the first answer, or a broken connection."""
        with rpc.connect(daemon) if number % 20 == 1 else contextlib.nullcontext(shared) as channel:
            if number % 4 == 0:
                rpc.Answers(rpc.start(channel, itertools.chain([opening], endless), timeout=0.002))
                return
            with rpc.LiveCall(channel, opening) as live:
                live.send(batch)
                if number % 2:
                    next(live.call)
                    live.send(batch)
                if channel is not shared:
                    channel.close()

    def repeat(streams):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(abandon, range(streams)))
        wait_for(lambda: client.info().open_streams == 0, "the streams to be freed")

    def at_rest():
        now = levels.of_process(daemon.pid)
        # The bytes of one batch for each stream would be over twice this.
        room = {"memory (MiB)": 16, "threads": 4, "descriptors": 2}
        return all(now[name] <= before[name] + room[name] for name in now)

    with powderd.Client(daemon.address) as client, rpc.connect(daemon) as shared:
        geometry = scan.register(client)
        opening = rpc.opening(geometry)
        repeat(100)
        before = levels.of_process(daemon.pid)
        repeat(1000)
        assert 1000 * len(batch) > 32 << 20
        wait_for(at_rest, f"the daemon to come back to {before}")
        scan.check(geometry.integrate(scan.chunks, dtype="uint16").sum_signal)


@pytest.mark.parametrize(("language", "room"), [("c++", 32 << 10), ("python", 256 << 10)])
def test_streams_leave_nothing_on_a_clients_heap(bin_dir, start_daemon, tmp_path, language, room):
    daemon = start_daemon("cpu", listen=[f"unix:{tmp_path}/socket"])
    workload.write(tmp_path, (96, 128))
    with ClientProcess("client", language, bin_dir, daemon.address, tmp_path) as client:

        def run(count, **job):
            client.start(started := Job(client.name, 0, count, **job))
            client.wait()
            assert started.outcome in {"done", "cancelled"}, started.message

        def heap_after(streams):
            for number in range(streams):
                fault = "cancel" if number % 3 else "none"
                run(100, variant=number % 2, fault=fault, after=number % 50)
            run(1, reconnect=True)  # An open client keeps buffers, in varying numbers.
            return client.heap_in_use()

        before = heap_after(30)
        assert before > sum(map(len, workload.read_chunks(tmp_path)))
        heap_after(150)
        wait_for(lambda: heap_after(0) <= before + room, f"the heap to come back to {before}", 20)


def test_a_leak_of_each_kind_is_measured():
    def measure():
        return levels.of_process(os.getpid()) | {levels.HEAP: heap.in_use() / 2**20}

    before = measure()
    stop = threading.Event()
    with contextlib.ExitStack() as leaked:
        leaked.callback(stop.set)
        memory = b"x" * (64 << 20)
        for _ in range(50):
            leaked.enter_context(open(os.devnull))
            threading.Thread(target=stop.wait).start()
        after = measure()
        del memory
    assert all(after[name] > before[name] + 30 for name in before), (before, after)


@pytest.mark.parametrize(
    ("value", "leaks"),
    [
        (lambda gone: 100 + 10 * gone, True),
        (lambda gone: 100 if gone < 0.7 else 106, True),
        (lambda gone: 100 if gone < 0.7 else 104, False),
        (lambda gone: min(100, 10 + 500 * gone), False),  # It only warms up.
        (lambda gone: 300 if gone == 0.9 else 100, False),
    ],
)
def test_only_lasting_growth_is_a_leak(value, leaks):
    [level] = levels.compare([(step / 50, {"memory": value(step / 50)}) for step in range(50)])
    assert level.leaks == leaks


def test_a_cpp_client_that_goes_while_it_connects_leaves_no_connection(
    bin_dir, cpu_daemon, tmp_path
):
    workload.write(tmp_path, SHAPE)
    with ClientProcess("client", "c++", bin_dir, cpu_daemon.address, tmp_path) as client:

        def descriptors_after(**job):
            client.start(Job(client.name, 0, reconnect=True, **job))
            client.wait()
            return levels.of_process(client.pid)["descriptors"]

        before = descriptors_after(count=1)
        for number in range(100):  # A backlog makes a stream open its further connections.
            descriptors_after(count=400, fault="deadline", after=number % 25)
        wait_for(lambda: descriptors_after(count=1) <= before, "the connections to close", 30)
