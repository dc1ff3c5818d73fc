"""A daemon for the measurements of powderd among its peers."""

import atexit
import subprocess
import tempfile
from collections.abc import Sequence

from peer_bench.timing import CORES, Unavailable
from peer_bench.work import Work


def start_daemon(work: Work, devices: str, cores: Sequence[int] = CORES) -> str:
    """Returns its address. It ends with this process."""
    if not (work.bin_dir / "powderd").exists():
        raise Unavailable(f"{work.bin_dir} has no powderd; build it, or give --bin-dir")
    address = f"unix:{tempfile.mkdtemp(dir=work.folder)}/s"
    command = ["taskset", "--cpu-list", ",".join(map(str, cores)), str(work.bin_dir / "powderd")]
    command += ["--devices", devices, "--listen", address, "--metrics-listen", "off"]
    command += ["--log-level", "error"]
    daemon = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
    atexit.register(daemon.terminate)
    assert daemon.stdout is not None
    if "ready\n" not in daemon.stdout:
        raise Unavailable(f"powderd --devices {devices} exited with {daemon.wait()}")
    return address


def version(work: Work) -> str:
    return subprocess.check_output([work.bin_dir / "powderd", "--version"], text=True).strip()
