"""One client of several real daemons, which die, freeze and come back."""

import contextlib
import os
import queue
import socket
import threading
import time

import numpy as np
import pytest

import powderd
from powderd import _nodes
from powderd._cli.main import main
from support.daemon import PATIENCE, wait_for
from support.reference import Scan

SCAN = Scan.make()
OPTIONS = {"dtype": "uint16", "outputs": ["sum_signal"]}


class Flow:
    """A stream of the scan's frames, over and over, whose every answer is checked."""

    def __init__(self, geometry):
        self._expected = geometry.integrate(SCAN.chunks, **OPTIONS).sum_signal
        SCAN.check(self._expected)
        self._source = queue.SimpleQueue()
        self._stream = geometry.stream(iter(self._source.get, None), **OPTIONS)
        self.sent = self.received = 0

    def send(self, frames):
        for index in range(self.sent, self.sent + frames):
            self._source.put(SCAN.chunks[index % 24])
        self.sent += frames

    def receive(self, until=None):
        while self.received < (until or self.sent):
            batch = next(self._stream)
            index = np.arange(self.received, self.received + len(batch))
            np.testing.assert_array_equal(batch.index, index)
            np.testing.assert_array_equal(batch.sum_signal, self._expected[index % 24])
            self.received += len(batch)

    def until_used(self, *daemons):
        def is_used():
            self.send(50)
            self.receive()
            return all(each.frames() > count for each, count in zip(daemons, before, strict=True))

        before = [each.frames() for each in daemons]
        wait_for(is_used, "every daemon to get frames")

    def finish(self):
        self._source.put(None)
        self.receive()
        assert list(self._stream) == []
        assert self.received == self.sent


@pytest.fixture
def sockets(tmp_path_factory):
    """Addresses that a daemon can have again after a restart."""
    folder = tmp_path_factory.mktemp("s")
    return [f"unix:{folder}/{name}" for name in "ab"]


@pytest.fixture
def pair(start_daemon, sockets):
    return [start_daemon("cpu", listen=[address]) for address in sockets]


def test_one_two_and_three_daemons_give_the_same_bits(device, start_daemon):
    daemons = [start_daemon(each) for each in (device, "cpu", f"{device},cpu")]
    frames = [*SCAN.chunks, None, b"bad"] * 20
    monitor = np.linspace(1, 2, len(frames))
    options = {"dtype": "uint16", "error_model": "poisson", "monitor": monitor}

    def results(client, used):
        geometry = SCAN.register(client, normalization=np.full(SCAN.shape, 0.3))

        def is_spread():
            before = [each.frames() for each in used]
            found = [geometry.integrate(frames, merge=merge, **options) for merge in (1, 7)]
            return all(a.frames() > b for a, b in zip(used, before, strict=True)) and found

        return wait_for(is_spread, "a run that uses every daemon")

    runs = []
    for count in (1, 2, 3):
        with powderd.Client([each.address for each in daemons[:count]]) as client:
            runs.append(results(client, daemons[:count]))
    SCAN.check(runs[0][0].sum_signal[:24])
    for run in runs[1:]:
        for found, expected in zip(run, runs[0], strict=True):
            assert found.errors == expected.errors
            assert found.index.tolist() == expected.index.tolist()
            for name, array in expected.outputs.items():
                assert found.outputs[name].tobytes() == array.tobytes(), name


@pytest.mark.parametrize("how", ["kill", "terminate"])
def test_a_node_dies_in_mid_stream_and_returns(pair, sockets, start_daemon, caplog, how):
    with powderd.Client(",".join(sockets)) as client:
        flow = Flow(SCAN.register(client))
        for index, victim in enumerate(pair):
            flow.until_used(*pair)
            flow.send(2000)
            flow.receive(flow.sent - 1900)
            getattr(victim, how)()
            flow.send(100)
            flow.receive()
            victim.stop()
            pair[index] = start_daemon("cpu", listen=[sockets[index]])
        flow.until_used(*pair)
        flow.finish()
    assert all(address in caplog.text for address in sockets)


def test_the_frames_of_a_frozen_node_go_to_the_other(pair, sockets, caplog):
    with powderd.Client(sockets) as client:
        flow = Flow(SCAN.register(client))
        flow.until_used(*pair)
        client._nodes.timeout = 2  # Only now, or a busy machine could fail the queries.
        with pair[0].frozen():

            def is_noticed():
                flow.send(1000)
                flow.receive()
                return f"{sockets[0]}: no answer for 2 s" in caplog.text

            wait_for(is_noticed, "the frozen daemon to be given up")
            # Nor does it hold up a query or a new stream.
            client._nodes.timeout = 10 * PATIENCE
            assert client.info().version
            Flow(client.get_geometry(SCAN.register(client).name)).finish()
        flow.until_used(*pair)  # Its late answers are not taken for new ones.
        flow.finish()


def test_a_node_that_starts_later_is_used(start_daemon, sockets, caplog):
    start_daemon("cpu", listen=sockets[:1])
    with powderd.Client(sockets) as client:
        matrix = SCAN.matrix.copy()
        geometry = client.register_matrix(matrix, shape=SCAN.shape)
        matrix.data[:] = 0
        assert sockets[1] in caplog.text
        up, down = client.nodes()
        assert (up.address, up.info.version, up.error) == (sockets[0], powderd.__version__, None)
        assert (down.address, down.info, type(down.error)) == (
            sockets[1],
            None,
            powderd.UnavailableError,
        )
        flow = Flow(geometry)
        flow.until_used()
        flow.until_used(start_daemon("cpu", listen=sockets[1:]))
        flow.finish()


def test_a_stream_outlasts_the_restart_of_its_only_daemon(start_daemon, sockets):
    daemon = start_daemon("cpu", listen=sockets[:1])
    with powderd.Client(sockets[0], outage_timeout=PATIENCE) as client:
        flow = Flow(SCAN.register(client))
        flow.send(1000)
        flow.receive(1)
        daemon.kill()
        flow.send(100)
        start_daemon("cpu", listen=sockets[:1])
        flow.finish()


def test_when_all_are_dead_the_error_follows_the_answers_and_names_each(pair, sockets):
    with powderd.Client(sockets, outage_timeout=0.5) as client:
        geometry = SCAN.register(client)
        flow = Flow(geometry)
        flow.until_used(*pair)
        answered = flow.sent
        pair[0].kill()
        pair[1].stop()
        flow.send(10)
        start = time.monotonic()
        with pytest.raises(powderd.UnavailableError, match=r"usable for 0\.5 s") as caught:
            flow.receive()
        assert time.monotonic() - start > 0.1
        assert flow.received == answered
        assert all(address in str(caught.value) for address in sockets)
        flow._source.put(None)
    with pytest.raises(powderd.UnavailableError, match=f"(?s){sockets[0]}.*{sockets[1]}"):
        powderd.Client(sockets, timeout=10 * PATIENCE, outage_timeout=10 * PATIENCE)


@contextlib.contextmanager
def slow_link(daemon, path):
    """A relay to a daemon's Unix socket that passes on 100 kB of requests a second, at most."""

    def copy(source, sink, pace):
        with contextlib.suppress(OSError), source:
            while data := source.recv(1 << 16):
                time.sleep(len(data) * pace)
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def serve():
        with contextlib.suppress(OSError):
            while True:
                near, far = listener.accept()[0], socket.socket(socket.AF_UNIX)
                far.connect(daemon.address.removeprefix("unix:"))
                for ends in ((near, far, 1 / 1e5), (far, near, 0)):
                    threading.Thread(target=copy, args=ends, daemon=True).start()

    with socket.create_server(os.fspath(path), family=socket.AF_UNIX) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"unix:{path}"
        listener.shutdown(socket.SHUT_RDWR)


def test_a_slow_node_gets_fewer_frames(pair, tmp_path_factory):
    slow, fast = pair
    for daemon in pair:  # Not through the link, which a busy machine must still be able to outrun.
        with powderd.Client(daemon.address) as direct:
            name = SCAN.register(direct).name
    with (
        slow_link(slow, tmp_path_factory.mktemp("s") / "link") as address,
        powderd.Client([address, fast.address], connections=1) as client,
    ):
        flow = Flow(client.get_geometry(name))
        flow.until_used(*pair)
        before = slow.frames()
        flow.send(5000)
        flow.finish()
    assert slow.frames() - before < 2000


def test_geometries_are_looked_after_on_every_node(pair, sockets):
    with contextlib.ExitStack() as stack:
        both, *singles = (stack.enter_context(powderd.Client(a)) for a in (sockets, *sockets))
        assert all(node.info for node in both.nodes())
        shared, own = SCAN.register(both), SCAN.register(singles[1], dummy=7000)
        assert [each.name for each in singles[0].list_geometries()] == [shared.name]
        assert {each.name for each in both.list_geometries()} == {shared.name, own.name}
        Flow(both.get_geometry(own.name)).finish()  # On the one node that has it.

        singles[0].delete_geometry(shared.name)
        both.delete_geometry(shared)
        assert [each.name for each in both.list_geometries()] == [own.name]
        with pytest.raises(powderd.NotFoundError, match=shared.name):
            shared.integrate(SCAN.frames)
        with pytest.raises(powderd.InvalidInputError, match="mask"):
            SCAN.register(both, mask=np.ones(SCAN.shape))


@pytest.fixture
def dns(monkeypatch):
    """`dns[host]` lists the addresses of a name. No other name is known."""
    records = {}

    def getaddrinfo(host, port, *arguments, **options):
        if host.startswith("127."):
            return real(host, port, *arguments, **options)
        if host not in records:
            raise socket.gaierror(socket.EAI_NONAME, "no such name")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (ip, 0)) for ip in records[host]]

    real = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    monkeypatch.setattr(_nodes, "RESOLVE_SECONDS", 0.1)
    return records


def test_a_name_is_followed_as_its_addresses_change(start_daemon, dns):
    first = start_daemon("cpu")
    port = first.address.rpartition(":")[2]
    second = start_daemon("cpu", listen=[f"127.0.0.2:{port}"])
    dns["nodes.test"] = ["127.0.0.1"]
    with powderd.Client(f"nodes.test:{port}") as client:
        flow = Flow(SCAN.register(client))
        flow.until_used(first)
        dns["nodes.test"] = ["127.0.0.1", "127.0.0.2"]
        flow.until_used(first, second)

        dns["nodes.test"] = ["127.0.0.2"]
        wait_for(
            lambda: flow.until_used(second) or not first.metric("powderd_open_streams")[""],
            "the first to be left",
        )
        del dns["nodes.test"]  # A failing look-up takes no node away.
        time.sleep(2 * _nodes.RESOLVE_SECONDS)
        assert [node.address for node in client.nodes()] == [second.address]
        flow.until_used(second)
        flow.finish()
    with pytest.raises(powderd.UnavailableError, match=r"cannot resolve nodes\.test"):
        powderd.Client(f"nodes.test:{port}")


def test_a_name_may_give_one_daemon_twice_and_an_address_that_refuses(start_daemon, dns, caplog):
    with socket.socket() as refuser:
        refuser.bind(("127.0.0.1", 0))
        port = refuser.getsockname()[1]
        start_daemon("cpu", listen=[f"127.0.0.2:{port}", f"127.0.0.3:{port}"])
        dns["node.test"] = ["127.0.0.1", "127.0.0.2", "127.0.0.3"]
        with powderd.Client(f"node.test:{port}", outage_timeout=10 * PATIENCE) as client:
            geometry = SCAN.register(client)
            flow = Flow(geometry)
            flow.send(1000)
            flow.finish()
            assert not caplog.text
            assert len(client.list_geometries()) == 1
            client.delete_geometry(geometry)
            with pytest.raises(powderd.NotFoundError):
                geometry.integrate(SCAN.frames)


def test_a_daemon_with_two_addresses_is_listed_once(start_daemon, sockets):
    start_daemon("cpu", listen=sockets)
    with powderd.Client(sockets) as client:
        assert [node.address for node in client.nodes()] == sockets[:1]


def test_localhost(cpu_daemon):
    with powderd.Client(cpu_daemon.address.replace("127.0.0.1", "localhost")) as client:
        Flow(SCAN.register(client)).finish()


def test_the_register_command_takes_several_servers(pair, sockets, cpu_daemon, tmp_path, capsys):
    poni = tmp_path / "a.poni"
    poni.write_text("PixelSize1: 1e-4\nPixelSize2: 1e-4\nDistance: 0.1\nPoni1: 0\nPoni2: 0\n")
    flags = ["register", "--poni", str(poni), "--shape", "20", "30", "--unit", "r_mm"]
    assert main([*flags, "--server", ",".join(sockets), "--server", cpu_daemon.address]) == 0
    name = capsys.readouterr().out.strip()
    for address in (*sockets, cpu_daemon.address):
        with powderd.Client(address) as client:
            client.delete_geometry(name)
    with pytest.raises(SystemExit, match="2"):
        main([*flags, "--server", sockets[0] + ","])
