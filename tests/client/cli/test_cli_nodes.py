"""`powder` with several daemons."""

import contextlib
import json
import re
import socket
import subprocess
import threading

import numpy as np
import pytest
from cli_job import Job, random_frames, remarks

from support.daemon import PATIENCE

RESULTS = ["data/I", "data/I_errors", "sums/signal", "sums/normalization", "frames/status"]
FLAGS = ["--sums", "--error-model", "poisson", "--bins", "50"]


class Gate:
    """Passes a Unix socket on to another, but holds up a client that has sent `budget` bytes."""

    def __init__(self, path, target, budget):
        self.target, self.budget = str(target), budget
        self.address = f"unix:{path}"
        self.reached, self.opened = threading.Event(), threading.Event()
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(path))
        self._listener.listen()
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self.opened.set()
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with client, socket.socket(socket.AF_UNIX) as daemon, contextlib.suppress(OSError):
            daemon.connect(self.target)
            back = threading.Thread(target=self._copy, args=(daemon, client, float("inf")))
            back.start()
            self._copy(client, daemon, self.budget)
            back.join()

    def _copy(self, source, sink, budget):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                budget -= len(data)
                if budget < 0:
                    self.reached.set()
                    self.opened.wait()
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def pair(cpu_daemon, start_daemon):
    return [cpu_daemon.address, start_daemon("cpu").address]


def test_one_two_and_three_daemons_give_the_same_bits(powder, start_daemon, device, tmp_path):
    daemons = [start_daemon(device) for _ in range(3)]
    job = Job(powder, daemons[0].address, tmp_path)
    frames = job.write(random_frames(8000))  # About eight messages.

    def counts():
        return [sum(daemon.metric("powderd_frames_total").values()) for daemon in daemons]

    def bits(*flags, used):
        # A node that a loaded machine keeps waiting may miss so short a scan.
        for _ in range(20):
            before = counts()
            done = job.run(*FLAGS, "--merge", 7, *flags)
            shares = np.subtract(counts(), before)
            assert shares.sum() == len(frames)
            if np.count_nonzero(shares) == used:
                assert used == 1 or f"on {used} nodes" in done.stdout
                return [job[path].tobytes() for path in RESULTS]
        pytest.fail(f"the frames never reached {used} daemons")

    expected = bits(used=1)
    assert bits("--server", daemons[1].address, used=2) == expected
    assert bits("--server", f"{daemons[1].address},{daemons[2].address}", used=3) == expected


@pytest.mark.parametrize("returns", [True, False])
def test_a_daemon_is_killed_in_mid_scan(job, bin_dir, start_daemon, sockets, returns):
    job.write(random_frames(500))
    job.run(*FLAGS)
    expected = [job[path].tobytes() for path in RESULTS]
    job.out.unlink()
    first = start_daemon("cpu", listen=[f"unix:{sockets}/first"])
    gate = Gate(sockets / "gate", sockets / "first", budget=100_000)
    command = [bin_dir / "powder", "integrate", job.scan, "--poni", job.poni, "-o", job.out, *FLAGS]
    command += ["--server", gate.address, "--outage-timeout", str(PATIENCE if returns else 0.1)]
    with contextlib.closing(gate), subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        try:
            assert gate.reached.wait(PATIENCE)
            first.kill()
            gate.opened.set()
            if returns:
                start_daemon("cpu", listen=[f"unix:{sockets}/second"])
                gate.target = str(sockets / "second")
            errors = process.communicate(timeout=PATIENCE)[1].decode()
        finally:
            process.kill()
    assert f"lost a node: the daemon at {gate.address}" in errors
    if returns:
        assert process.returncode == 0, errors
        assert f"the node at {gate.address} is back" in errors
        assert [job[path].tobytes() for path in RESULTS] == expected
    else:
        assert process.returncode == 1
        assert "no daemon was usable for 0.1 s" in errors
        assert not job.out.exists()


@pytest.mark.parametrize("message", ["frames", "mask"])
def test_a_daemon_that_freezes_in_mid_message_is_given_up(
    job, bin_dir, start_daemon, sockets, message
):
    job.write(random_frames(2, shape=(1000, 1000)))
    mask = job.save("mask.h5", np.eye(1000, dtype=np.uint8))
    flags = ["--mask", mask] if message == "mask" else []
    daemon = start_daemon("cpu", listen=[f"unix:{sockets}/daemon"])
    gate = Gate(sockets / "gate", sockets / "daemon", budget=100_000)
    command = [bin_dir / "powder", "integrate", job.scan, "--poni", job.poni, "-o", job.out]
    command += ["--server", gate.address, "--outage-timeout", "0", *flags]
    with contextlib.closing(gate), subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        try:
            assert gate.reached.wait(PATIENCE)
            with daemon.frozen():
                errors = process.communicate(timeout=PATIENCE)[1].decode()
        finally:
            process.kill()
            daemon.kill()
    assert process.returncode == 1
    assert f"the daemon at {gate.address} did not answer" in errors


def test_a_named_geometry_uses_the_nodes_that_have_it(job, start_daemon):
    job.write(random_frames())
    job.run()
    name, expected = job["reduction/input/geometry"].decode(), job["data/I"]
    job.run("--geometry", name, "--server", start_daemon("cpu").address)
    np.testing.assert_array_equal(job["data/I"], expected)


def test_wrong_addresses(job, sockets):
    job.write(random_frames())
    job.run("--server", f"unix:{sockets}/absent")
    job.address = f"unix:{sockets}/a,unix:{sockets}/b"
    message = job.refusal()
    assert all(f"{address} is unavailable" in message for address in job.address.split(","))
    job.address = "localhost"
    assert "give HOST:PORT" in job.refusal()
    for seconds in ("-1", "nan"):
        assert "--outage-timeout" in job.refusal("--outage-timeout", seconds, check=2)


def test_status_shows_every_node(powder, pair, sockets):
    text = powder("status", "--server", pair[0], "--server", pair[1]).stdout
    assert re.findall(r"^powderd \S+ at (\S+):", text, re.MULTILINE) == pair
    servers = [f"unix:{sockets}/absent", *pair]
    done = powder("status", "--server", ",".join(servers), check=1)
    assert f"DOWN: the daemon at {servers[0]} is unavailable" in done.stdout
    assert "1 of 3 nodes is down" in done.stderr
    status = json.loads(powder("status", "--server", ",".join(servers), "--json", check=1).stdout)
    assert [node["server"] for node in status["nodes"]] == servers
    assert ["error" in node for node in status["nodes"]] == [True, False, False]
    assert status["server"] == pair[0]


def test_bench_measures_only_the_client_over_several_nodes(powder, job, pair):
    job.write(random_frames())
    words = ["bench", job.scan, "--poni", job.poni, "--server", ",".join(pair), "--seconds", 0.02]
    assert "--only client" in powder(*words, check=1).stderr
    report = json.loads(powder(*words, "--only", "client", "--json").stdout)
    assert [device["name"] for device in report["devices"]] == [f"cpu at {node}" for node in pair]
    assert report["results"][0]["client_frames_per_second"] > 0


def test_a_private_daemon_does_not_repeat_a_refusal(job):
    job.write(random_frames())
    words = [job.scan, "--poni", job.poni, "-o", job.out, "--devices", "cpu", "--unit", "furlong"]
    (line,) = remarks(job.bare(*words, check=1)).splitlines()
    assert "furlong" in line
