"""What the sections of the report share: a daemon, the simulated scans, and the programs."""

import argparse
import contextlib
import functools
import json
import re
import subprocess
import sys
import traceback
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

Json = dict[str, Any]
SCRIPTS = Path(__file__).resolve().parents[1]
SCANS = ("sparse", "sparse_gaps", "medium", "dense")
DATASET = "entry/data/data"


class Daemon:
    """A powderd, at the addresses `tcp` and `ring`."""

    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.ring = f"unix:{folder}/socket"
        command = [options.bin_dir / "powderd", "--devices", options.devices]
        command += ["--listen", "127.0.0.1:0", "--listen", self.ring]
        command += ["--metrics-listen", "127.0.0.1:0", "--log-level", "warning"]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert self.process.stdout is not None
        for line in self.process.stdout:
            if line.startswith("listening on 127."):
                self.tcp = line.split()[-1]
            if line.startswith("metrics on "):
                self._metrics = f"http://{line.split()[-1]}/metrics"
            if line == "ready\n":
                return
        raise RuntimeError(f"powderd exited with {self.process.wait()}")

    def stop(self) -> None:
        with self.process:
            self.process.kill()

    def host_decoded_frames(self) -> int:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(self._metrics, timeout=10) as response:
            page = response.read().decode()
        counts = re.findall(r"^powderd_host_decoded_frames_total\S* (\S+)$", page, re.MULTILINE)
        if not counts:
            raise RuntimeError("the daemon has no count of the frames that the host decoded")
        return round(sum(map(float, counts)))

    def peak_bytes(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) << 10


class Bench:
    """Starts the daemon and simulates the scans when they are first needed."""

    def __init__(self, options: argparse.Namespace, folder: str) -> None:
        self.options = options
        self.folder = Path(folder)
        self.failures: list[str] = []
        self.streamed: list[str] = []  # The sections that have put standard scans through `daemon`.
        self.spot_rows: list[Json] = []
        self._daemon: Daemon | None = None
        self._ceilings: dict[str, Json] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._daemon:
            self._daemon.stop()

    @property
    def daemon(self) -> Daemon:
        """A new one if the last has died."""
        if self._daemon is None or self._daemon.process.poll() is not None:
            self.streamed.clear()
            self._daemon = Daemon(self.options, self.folder)
        return self._daemon

    @contextlib.contextmanager
    def row(self, name: str) -> Iterator[None]:
        """Notes a failure within, so that the rest of a table is still measured."""
        try:
            yield
        except Exception:
            traceback.print_exc()
            self.failures.append(name)

    @functools.cached_property
    def scans(self) -> Path:
        """The folder of the standard scans, in which no frame repeats."""
        self.powder("simulate", "--frames", self.options.distinct, "-o", self.folder / "scans")
        return self.folder / "scans"

    @property
    def poni(self) -> Path:
        return self.scans / "calib.poni"

    def run(self, *command: object) -> str:
        return subprocess.run(
            list(map(str, command)),
            stdout=subprocess.PIPE,
            text=True,
            check=True,
            timeout=self.options.timeout,
        ).stdout

    def powder(self, *arguments: object) -> str:
        return self.run(self.options.bin_dir / "powder", *arguments)

    def script(self, name: str, *arguments: object) -> str:
        return self.run(sys.executable, SCRIPTS / name, *arguments)

    def peers(self, scans: Path, results: Path, *flags: object) -> None:
        """Runs peers.py, whose lines go to stderr as they come."""
        command = [
            sys.executable,
            SCRIPTS / "peers.py",
            "--scans",
            scans,
            "--json",
            results,
            *flags,
        ]
        for name in ("seconds", "bin_dir", "repeats", "timeout"):
            command += [f"--{name.replace('_', '-')}", getattr(self.options, name)]
        subprocess.run(list(map(str, command)), stdout=sys.stderr, check=True)

    def measure(
        self, *arguments: object, seconds: float = 0, repeats: int = 0, devices: str | None = None
    ) -> Json:
        """Runs `powder bench`; with `devices`, on a daemon of its own."""
        server = (
            ("--devices", devices)
            if devices
            else ("--server", f"{self.daemon.ring},{self.daemon.tcp}")
        )
        length = ("--seconds", seconds or self.options.seconds)
        length += ("--repeats", repeats or self.options.repeats)
        report: Json = json.loads(self.powder("bench", *arguments, *server, *length, "--json"))
        return report

    def measure_standard(self, scans: list[str], only: str, **length: Any) -> Json:
        """Also keeps the ceilings, so `only` must have the engine and gRPC alone."""
        distinct = min(self.options.distinct, 32)
        chosen = ("--scan", ",".join(scans), "--only", only, "--distinct", distinct)
        report = self.measure(*chosen, **length)
        for row in report["results"]:
            keys = (f"{name}_frames_per_second" for name in ("link", "engine", "grpc"))
            self._ceilings[row["scan"]] = {
                key: row[key] for key in ("scan", "bytes_per_frame", "link_bytes_per_second", *keys)
            }
        return report

    def ceilings(self, scan: str) -> Json:
        """The rates of the link, the engine and gRPC alone, from this run."""
        if scan not in self._ceilings:
            self.measure_standard([scan], "engine,grpc", repeats=1)
        return self._ceilings[scan]
