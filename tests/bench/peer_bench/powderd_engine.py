"""powderd's CPU back end without a client, on the same cores as the peers."""

import json
import subprocess
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import h5py

from peer_bench.powderd_daemon import start_daemon, version
from peer_bench.timing import CORE_SETS, Contender, Row
from peer_bench.work import BINS, CHECKED_FRAMES, UNIT, Scan, Work


def powder(work: Work, verb: str, scan: Scan, address: str, *flags: object) -> str:
    command: list[object] = [work.bin_dir / "powder", verb, scan.path, "--server", address, *flags]
    command += ["--poni", work.poni, "--mask", work.mask_file, "--bins", BINS, "--unit", UNIT]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"powder {verb} exited with {done.returncode}: {done.stderr.strip()}")
    return done.stdout


def prepare(work: Work) -> Contender:
    def start_and_check(cores: Sequence[int]) -> tuple[str, dict[str, float]]:
        address = start_daemon(work, "cpu", cores)
        errors = {}
        for scan in work.scans:
            output = work.folder / f"powderd-{len(cores)}-{scan.name}.h5"
            powder(
                work,
                "integrate",
                scan,
                address,
                "--frames",
                f":{CHECKED_FRAMES}",
                "--sums",
                "-o",
                output,
            )
            with h5py.File(output) as file:
                errors[scan.name] = work.check(scan, file["entry/sums/signal"][...])
        return address, errors

    with ThreadPoolExecutor() as pool:
        daemons = list(pool.map(start_and_check, CORE_SETS))

    def measure(seconds: float) -> Iterator[Row]:
        flags = ("--only", "engine", "--seconds", seconds, "--distinct", 16, "--json")
        for scan in work.scans:
            for cores, (address, errors) in zip(CORE_SETS, daemons, strict=True):
                (result,) = json.loads(powder(work, "bench", scan, address, *flags))["results"]
                yield {
                    "scan": scan.name,
                    "cores": len(cores),
                    "task": "sum",
                    "frames_per_second": result["engine_frames_per_second"],
                    "settings": "default",
                    "largest_relative_error": errors[scan.name],
                }

    return Contender(version(work), "cpu", measure)
