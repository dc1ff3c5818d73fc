"""Runs `powder bridge` and `powder simulate --stream`, and plays a detector for the former."""

import contextlib
import re
import resource
import signal
import subprocess
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

import h5py
import zmq

from .daemon import PATIENCE, wait_for

ANY_PORT = "tcp://127.0.0.1:0"
PLACEMENT = "Distance: 0.01\nPoni1: 0.002\nPoni2: 0.0017\nRot1: 0.1\nRot2: 0\nRot3: 0.2\n"
# It names no shape, and no pixel value is invalid by it.
GENERIC_PONI = f"PixelSize1: 1e-4\nPixelSize2: 1e-4\n{PLACEMENT}Wavelength: 1e-10\n"
# A prefix. With it, a limit on the size of the command's files does not cut off what it prints.
THROUGH_PIPES = ["bash", "-c", 'exec "$@" > >(cat) 2> >(cat >&2)', "-"]
REPORT = re.compile(
    r"^series (\d+)(.*?): expected (\w+), done (\d+), failed (\d+), missing (\d+), dropped (\d+): "
    r"(.*)\n",
    re.MULTILINE,
)


def open_socket(kind, queued=0):
    socket = zmq.Context.instance().socket(kind)
    socket.linger, socket.hwm = 0, queued
    socket.sndtimeo = socket.rcvtimeo = int(1000 * PATIENCE)
    return socket


class Detector:
    """Pushes messages. Without a limit to those `queued`, sending waits only for a reader."""

    def __init__(self, queued=0, endpoint=ANY_PORT):
        self.socket = open_socket(zmq.PUSH, queued)

        def bind():
            with contextlib.suppress(zmq.ZMQError):
                return self.socket.bind(endpoint)

        wait_for(bind, "the port to be free")
        self.endpoint = self.socket.last_endpoint.decode()

    def restarted(self):
        """Another at the same address. What this one has yet to send is lost."""
        self.socket.close()
        return Detector(endpoint=self.endpoint)

    def send(self, *messages):
        for parts in messages:
            self.socket.send_multipart(parts)


@dataclass
class Report:
    series: int
    remarks: str
    expected: int | None
    done: int
    failed: int
    missing: int
    dropped: int
    file: str

    @property
    def counts(self):
        return self.expected, self.done, self.failed, self.missing, self.dropped

    def read(self, path):
        with h5py.File(self.file) as file:
            return file["entry"][path][()]

    def totals(self):
        """Of each row's valid pixels, given `--sums --split no`."""
        return self.read("sums/signal").sum(axis=1)


class Process:
    """A command in the background, with its output in files in `folder`."""

    def __init__(self, command, folder, **options):
        self._out, self._err = Path(folder) / "powder.out", Path(folder) / "powder.err"
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = subprocess.Popen(
                [str(word) for word in command], stdout=out, stderr=err, **options
            )

    def stdout(self):
        return self._out.read_text()

    def stderr(self):
        return self._err.read_text()

    def until(self, condition, what):
        """Fails at once if the process ends first."""

        def holds():
            running = self.process.poll() is None
            if not running:
                time.sleep(0.2)  # Its last words may be in a pipe.
            value = condition()
            assert value or running, f"it ended before {what}:\n{self.stdout()}{self.stderr()}"
            return value

        return wait_for(holds, what)

    def address(self, lead):
        return self.until(lambda: re.search(rf"^{lead} on (.+)\n", self.stdout(), re.M), lead)[1]

    def says(self, text):
        self.until(lambda: text in self.stderr(), repr(text))

    def wait(self):
        return self.process.wait(PATIENCE)

    def kill(self):
        self.process.kill()
        self.process.wait()


class Bridge(Process):
    """It is ready, and writes to `folder`/out."""

    def __init__(self, powder, folder, endpoint, *flags, prefix=(), **options):
        self.output = Path(folder) / "out"
        own = ["--from", endpoint, "-o", self.output, "--metrics-listen", "127.0.0.1:0"]
        super().__init__([*prefix, powder, "bridge", *own, *flags], folder, **options)
        try:
            self.until(lambda: "ready\n" in self.stdout(), "it was ready")
        except BaseException:
            self.kill()
            raise

    def reports(self, count=0):
        """All so far, once there are at least `count`."""
        self.until(lambda: len(REPORT.findall(self.stdout())) >= count, f"{count} reports")
        return [
            Report(int(id_), remarks.strip(), None if n == "unknown" else int(n), *map(int, c), f)
            for id_, remarks, n, *c, f in REPORT.findall(self.stdout())
        ]

    def metric(self, name, outcome=None):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{self.address('metrics')}/metrics", timeout=PATIENCE) as page:
            lines = page.read().decode().splitlines()
        key = f"powderd_bridge_{name}" + (f'{{outcome="{outcome}"}}' if outcome else "")
        (value,) = (line.split()[-1] for line in lines if line.startswith(key + " "))
        return float(value)

    def reaches(self, value, name, outcome=None):
        self.until(lambda: self.metric(name, outcome) >= value, f"{name} {outcome} was {value}")

    @contextlib.contextmanager
    def files_limited_to(self, size):
        """Stands for a full disk, and needs no root."""
        pid, unlimited = self.process.pid, resource.RLIM_INFINITY
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, unlimited))
        try:
            yield
        finally:
            if self.process.poll() is None:
                resource.prlimit(pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))

    def stop(self, number=signal.SIGTERM, code=0):
        self.process.send_signal(number)
        assert self.wait() == code, self.stderr()
