"""Runs the standard scans through powderd and its peers, each from the same chunks in memory.

All peers set up at once, each in its own process, and are then measured one after another. The
JSON file is rewritten after each measurement. docs/benchmark.md describes it and the method.
"""

import argparse
import contextlib
import json
import operator
import os
import queue
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from peer_bench.timing import CORES, Row
from peer_bench.work import Work

HERE = Path(__file__).resolve().parent
NO_OPENCL = {"PYFAI_OPENCL": "0"}
# The name of each peer, which is also that of its module, and its environment.
PEERS = {
    "powderd-cuda": {},
    "bslz4-cuda": {},
    "powderd-cpu": {},
    "bslz4-cpu": {},
    "powderd-engine": {},
    "pyfai-cpu": NO_OPENCL,
    "pyfai-opencl": {},
}
# These reduce scans with spots, and run only if they are named.
SPOT_PEERS = {
    "pyfai-opencl-spots": {},
    "bslz4-cuda-pixels": {},
    "bslz4-cpu-pixels": {},
    "pyfai-cpu-spots": NO_OPENCL,
}
ENVIRONMENTS = PEERS | SPOT_PEERS
# The ratio of these two is small, and a core's speed changes from one second to the next.
REPEATED = ("powderd-cpu", "bslz4-cpu")
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class PeerProcess:
    """Runs peer_bench.child. `report` is its entry in the JSON file."""

    def __init__(self, name: str, work: Work) -> None:
        self.report: dict[str, Any] = {"name": name, "results": []}
        module = name.replace("-", "_")
        path = os.pathsep.join(
            str(Path(entry).resolve()) for entry in [HERE, *sys.path, HERE.parent]
        )
        self._process = subprocess.Popen(
            [sys.executable, "-m", "peer_bench.child", module, work.folder, work.bin_dir],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**ENVIRONMENTS[name], **os.environ, **ONE_THREAD, "PYTHONPATH": path},
            start_new_session=True,
        )
        self._lines: queue.Queue[str] = queue.Queue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        assert self._process.stdout is not None
        for line in self._process.stdout:
            self._lines.put(line)
        self._lines.put("")

    def _next(self, deadline: float, stage: str) -> Row | None:
        """Its next message, which is empty at the end of a turn. None after a failure."""
        try:
            line = self._lines.get(timeout=max(0, deadline - time.monotonic()))
            if line:
                message: Row = json.loads(line)
            else:
                code = self._process.wait(max(1, deadline - time.monotonic()))
                message = {"failure": f"it exited with {code} while {stage}"}
        except (queue.Empty, subprocess.TimeoutExpired):
            message = {"failure": f"it ran out of time while {stage}"}
        if "failure" not in message:
            return message
        self.report.update(message)
        self.stop()
        return None

    def await_ready(self, deadline: float) -> None:
        self.report.update(self._next(deadline, "setting up") or {})

    def measure(self, seconds: float, deadline: float) -> Iterator[Row]:
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            print(seconds, file=self._process.stdin, flush=True)
        while row := self._next(deadline, "measuring"):
            self._keep(row)
            yield row

    def _keep(self, row: Row) -> None:
        """A measurement's rate is the median of its turns. One that failed in any has none."""
        key = operator.itemgetter("scan", "cores", "task")
        kept = next((each for each in self.report["results"] if key(each) == key(row)), None)
        if kept is None:
            self.report["results"].append(kept := {"runs": []})
        runs = [*kept["runs"], row["frames_per_second"]]
        rate = None if None in runs else statistics.median(runs)
        kept.update(row, runs=runs, frames_per_second=rate)

    def stop(self) -> None:
        """Ends the process and all that it started."""
        if self._process.returncode is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--scans", type=Path, required=True, metavar="DIR", help="written by `powder simulate`")
    add("--only", nargs="+", choices=ENVIRONMENTS, default=list(PEERS), help="the peers to run")
    add("--seconds", type=float, default=0.3, help="the length of one measurement")
    add("--repeats", type=int, default=3, help=f"the turns of {' and '.join(REPEATED)}")
    add("--json", type=Path, required=True, metavar="FILE", help="receives the results")
    add("--timeout", type=float, default=120, help="seconds for the set-up, and for a peer's turn")
    add(
        "--bin-dir",
        type=Path,
        default=os.environ.get("POWDERD_BIN_DIR") or HERE.parents[1] / "build" / "bin",
        help="holds powder and powderd",
    )
    return parser.parse_args()


def show(name: str, row: Row) -> None:
    rate = row["frames_per_second"]
    outcome = f"{rate:10,.1f} frames/s  {row['settings']}" if rate else row["reason"]
    cores = f"{row['cores']} cores" if row["cores"] else ""
    print(f"{name:18} {row['task']:9} {row['scan']:12} {cores:>9} {outcome}", flush=True)


def main() -> None:
    arguments = parse_arguments()
    start = time.monotonic()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="peers-")))
        work = Work(folder, arguments.bin_dir.resolve())
        try:
            work.fill(arguments.scans)
        except OSError as error:
            sys.exit(f"cannot read the output of `powder simulate`: {error}")
        if not work.scans:
            sys.exit(f"{arguments.scans} holds no standard scan; run `powder simulate`")

        peers = []
        for name in dict.fromkeys(arguments.only):
            peers.append(PeerProcess(name, work))
            stack.callback(peers[-1].stop)
        os.environ.update(NO_OPENCL)
        work.publish_reference()
        for peer in peers:
            peer.await_ready(start + arguments.timeout)
        report = {
            "cores": len(CORES),
            "seconds": arguments.seconds,
            "distinct_frames": {scan.name: scan.distinct for scan in work.scans},
            "setup_seconds": time.monotonic() - start,
            "peers": [peer.report for peer in peers],
        }

        def save() -> None:
            report["total_seconds"] = time.monotonic() - start
            partial = arguments.json.with_name(arguments.json.name + ".partial")
            partial.write_text(json.dumps(report, indent=2) + "\n")
            partial.replace(arguments.json)

        again = [peer for peer in peers if peer.report["name"] in REPEATED]
        for peer in peers + again * (arguments.repeats - 1):
            if "failure" in peer.report:
                continue
            for row in peer.measure(arguments.seconds, time.monotonic() + arguments.timeout):
                show(peer.report["name"], row)
                save()
        save()
        for peer in peers:
            if "failure" in peer.report:
                print(f"{peer.report['name']:18} failed: {peer.report['failure']}", flush=True)


if __name__ == "__main__":
    main()
