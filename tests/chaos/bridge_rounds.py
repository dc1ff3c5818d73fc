"""Chaos for `powder bridge`. In each round a series meets a fault, and its files are checked."""

import collections
import contextlib
import random
import signal
import time

import zmq

from support.bridge import (
    ANY_PORT,
    GENERIC_PONI,
    THROUGH_PIPES,
    Bridge,
    Detector,
    Process,
    open_socket,
)
from support.daemon import Daemon
from support.dectris import Version1, Version2
from support.rpc import all_streams_taken

from . import bridge_ledger as ledger
from .rounds import deal

FAULTS = [
    "daemon killed",
    "daemon stopped",
    "daemon busy",
    "buffer full",
    "disk full",
    "detector restarted",
    "detector dropped frames",
    "stopped with no daemon",
]
MEMORY_LIMIT = 400 << 20


class BridgeChaos:
    """A detector, a bridge that forwards and has little memory, its reader, and a daemon."""

    def __init__(self, bin_dir, folder, devices, seed):
        self._bin_dir, self._folder, self._devices = bin_dir, folder, devices
        self._rng = random.Random(seed)
        self._faults = deal(self._rng, FAULTS)
        self._address = f"unix:{folder}/socket"
        self._job = ["--server", self._address, "--poni", folder / "calib.poni", "--bins", 20]
        self._job += ["--split", "no", "--sums"]
        self._runs = 0
        self.frames = self.messages = 0
        self.faults, self.violations = collections.Counter(), []

    def __enter__(self):
        (self._folder / "calib.poni").write_text(GENERIC_PONI)
        with contextlib.ExitStack() as stack:
            self._detector = Detector()
            stack.callback(lambda: self._detector.socket.close())  # noqa: PLW0108, as it is replaced.
            self._start_daemon()
            stack.callback(lambda: self._daemon.kill())  # noqa: PLW0108
            self._start_bridge()
            stack.callback(lambda: (self._bridge.kill(), self._reader.close()))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception):
        return self._stack.__exit__(*exception)

    def _start_daemon(self):
        program, flags = self._bin_dir / "powderd", ["--max-streams", 16]
        self._daemon = Daemon(program, self._folder, self._devices, *flags, listen=[self._address])

    def _start_bridge(self):
        flags = ["--forward", ANY_PORT, "--on-overload", "block", "--buffer", "1MiB"]
        self._bridge = Bridge(
            self._bin_dir / "powder",
            self._folder,
            self._detector.endpoint,
            *self._job,
            *flags,
            "--drain-timeout=0.2",
            prefix=[*THROUGH_PIPES, "prlimit", f"--as={MEMORY_LIMIT}"],
        )
        self._reader = open_socket(zmq.PULL)
        self._reader.connect(self._bridge.address("forwarding"))
        self._unread = collections.deque()

    def _send(self, *messages):
        self._detector.send(*messages)
        self._unread.extend(messages)

    def _send_frames(self, series, numbers):
        self._send(*(series.image(n, ledger.pixels(self._runs, n), "none") for n in numbers))
        self._sent.update((self._runs, number) for number in numbers)

    def _read_forwarded(self):
        """Afterwards, all that was sent has reached the bridge."""
        while self._unread:
            self.messages += 1
            if self._reader.recv_multipart() != self._unread.popleft():
                self.violations.append(f"run {self._runs}: another message was forwarded")

    def _pause(self, most):
        time.sleep(most * self._rng.random())

    def _replay_saved(self):
        for path in self._bridge.output.glob("*.stream"):
            command = [self._bin_dir / "powder", "bridge", "--from", path, "-o", path.parent]
            Process([*command, *self._job], self._folder).wait()
            path.unlink()

    def _stop_with_no_daemon(self, series, numbers):
        self._daemon.kill()
        self._send_frames(series, numbers)
        self._pause(0.3)
        self._bridge.process.send_signal(signal.SIGTERM)
        self._read_forwarded()
        if (code := self._bridge.wait()) != 3:
            self.violations.append(f"run {self._runs}: the bridge exited with {code}")
        self._reader.close()
        self._start_daemon()
        self._replay_saved()
        self._start_bridge()

    def _play(self, fault):
        rng = self._rng
        version = Version1 if fault == "detector restarted" else rng.choice([Version1, Version2])
        series, count = version(self._runs), rng.randrange(2, 1500)
        cut = rng.randrange(count)
        early, late = range(cut), range(cut, count)
        if fault == "daemon busy":
            with all_streams_taken(self._daemon):
                self._send(series.start(count))
                self._send_frames(series, range(count))
                self._pause(3)
            return self._send(series.end())
        self._send(series.start(count))
        self._send_frames(series, early)
        self._pause(0.1)
        if fault == "stopped with no daemon":
            return self._stop_with_no_daemon(series, late)
        if fault == "disk full":
            with self._bridge.files_limited_to(rng.choice([0, rng.randrange(1_500_000)])):
                self._send_frames(series, late)
                self._send(series.end())
                return self._pause(1)
        if fault == "detector restarted":
            self._read_forwarded()
            self._detector = self._detector.restarted()
            self._runs += 1
            self._send_frames(series, range(rng.choice([0, rng.randrange(count)]), count))
        elif fault == "detector dropped frames":
            self._send_frames(series, sorted(rng.sample(late, len(late) // 2)))
        elif fault == "buffer full":
            with self._daemon.frozen():
                self._send_frames(series, late)
                self._pause(1)
        else:
            self._send_frames(series, late)
            self._pause(0.02)
            (self._daemon.kill if fault == "daemon killed" else self._daemon.stop)()
            self._start_daemon()
        return self._send(series.end())

    def _await_files(self):
        """A series of one frame closes the last one. Its report is the last but for a full disk."""
        self._runs += 1
        series = Version2(self._runs)
        self._send(series.start(1))
        self._send_frames(series, [0])
        self._send(series.end())
        self._read_forwarded()
        bridge = self._bridge
        bridge.until(lambda: f"series {self._runs}: expected" in bridge.stdout(), "the last report")
        bridge.until(
            lambda: not bridge.metric("waiting_files") and not [*bridge.output.glob("*.partial")],
            "the files to be finished",
        )

    def round(self):
        fault, self._sent = next(self._faults), set()
        self._runs += 1
        self.faults[fault] += 1
        self._play(fault)
        self._await_files()
        paths = sorted(self._bridge.output.iterdir())
        wrong = ledger.violations(self._sent, {p.name: ledger.read_rows(p) for p in paths})
        self.violations += [f"{fault}: {each}" for each in wrong[:10]]
        self.frames += len(self._sent)
        for path in [] if wrong else paths:
            path.unlink()
