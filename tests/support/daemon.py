"""Runs the real daemon as a child process."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest

# Long enough for a loaded machine or a sanitizer. Nothing that works waits this long.
PATIENCE = 120.0


def wait_for(condition, what, seconds=PATIENCE):
    """Polls `condition` until it returns something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


class StartFailure(Exception):
    """The daemon exited before it was ready."""

    def __init__(self, code, log):
        super().__init__(f"powderd exited with {code} before it was ready:\n{log}")
        self.code = code
        self.log = log


class Daemon:
    """A daemon that is ready, on ports of its own choice unless `listen` says otherwise.

    `address` is its first gRPC address, and `pid` its process, also under a prefix command.
    """

    def __init__(self, binary, folder, devices, *flags, listen=("127.0.0.1:0",), env=None):
        self._binary = str(binary)
        self._stdout = Path(folder) / "stdout"
        self._stderr = Path(folder) / "stderr"
        self._checked = False
        self._terminated = False
        prefix = shlex.split(os.environ.get("POWDERD_DAEMON_PREFIX", ""))
        command = [*prefix, self._binary, "--metrics-listen", "127.0.0.1:0", "--devices", devices]
        for address in listen:
            command += ["--listen", address]
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            self._process = subprocess.Popen(
                [*command, *map(str, flags)],
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                env={**os.environ, **(env or {})},
                start_new_session=True,
            )
        try:
            wait_for(self._is_ready, "the daemon to start")
        except BaseException:
            self.kill()
            raise
        banner = self._stdout.read_text()
        self.addresses = re.findall(r"^listening on (.+)$", banner, re.MULTILINE)
        self.address = self.addresses[0]
        self.metrics_address = re.findall(r"^metrics on (.+)$", banner, re.MULTILINE)[0]
        self.pid = self._pid_under_prefix() if prefix else self._process.pid

    def _is_ready(self):
        if self._process.poll() is not None:
            raise StartFailure(self._process.returncode, self.log())
        return "ready" in self._stdout.read_text().splitlines()

    def _pid_under_prefix(self):
        """A wrapper such as compute-sanitizer does not pass signals on to its child."""
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                pid = int(entry.name)
                if os.getsid(pid) == self._process.pid and (entry / "exe").samefile(self._binary):
                    return pid
        return self._process.pid

    def log(self):
        """All that the daemon has printed."""
        return self._stdout.read_text(errors="replace") + self._stderr.read_text(errors="replace")

    def metrics(self):
        """Every sample, keyed as printed: 'powderd_frames_total{device="cpu"}'."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{self.metrics_address}/metrics", timeout=PATIENCE) as page:
            lines = page.read().decode().splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if line and not line.startswith("#"))
        return {key: float(value) for key, value in samples}

    def metric(self, name):
        """The samples of one metric, keyed by their labels: {'device="cpu"': 12.0}."""
        found = ((key.partition("{"), value) for key, value in self.metrics().items())
        return {labels.rstrip("}"): value for (key, _, labels), value in found if key == name}

    @contextlib.contextmanager
    def frozen(self):
        """Suspends the process: its connections stay up, and it answers nothing."""
        os.kill(self.pid, signal.SIGSTOP)
        try:
            status = Path(f"/proc/{self.pid}/status")
            wait_for(lambda: re.search(r"State:\s*T", status.read_text()), "the daemon to stop")
            yield
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGCONT)

    def frames(self):
        """How many it has integrated."""
        return int(sum(self.metric("powderd_frames_total").values()))

    def memory(self, kind="VmRSS"):
        """Bytes, as /proc counts them: by default those that are resident."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return 1024 * max(map(int, re.findall(rf"^(?:{kind}):\s*(\d+)", status, re.MULTILINE)))

    def peak_memory(self):
        """The most bytes that have been resident; where the kernel keeps no record, those now."""
        return self.memory("VmHWM|VmRSS")

    def threads(self):
        return len(os.listdir(f"/proc/{self.pid}/task"))

    def wait_until_idle(self):
        """Until it uses next to no processor time."""

        def ticks():
            return sum(map(int, Path(f"/proc/{self.pid}/stat").read_text().split()[13:15]))

        def is_idle():
            before = ticks()
            time.sleep(0.2)
            return ticks() - before < 3

        wait_for(is_idle, "the daemon to rest")

    def require_early_refusal(self):
        """Skips the test if the daemon's gRPC is too old to refuse a message from its length."""
        if found := re.search(r"gRPC \S+ may receive an oversized message", self.log()):
            pytest.skip(found[0])

    def exit_code(self):
        """Waits for the daemon to exit, with whatever code."""
        code = self._process.wait(PATIENCE)
        self._checked = True
        return code

    def terminate(self):
        """Sends SIGTERM and returns at once."""
        if self._process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGTERM)
            self._terminated = True

    def stop(self):
        """Ends the daemon with SIGTERM, and fails unless it exits with 0."""
        if self._checked:
            return
        if not self._terminated:
            self.terminate()
        try:
            code = self._process.wait(PATIENCE)
        finally:
            self.kill()
        assert code == 0, f"powderd exited with {code}:\n{self.log()[-8000:]}"

    def kill(self):
        """Ends the daemon with SIGKILL. Its exit code is then not checked."""
        self._checked = True
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
