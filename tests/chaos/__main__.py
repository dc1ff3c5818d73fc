"""Disturbs four clients, a bridge and their daemons, and checks that each frame has one answer."""

import argparse
import random
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import ROOT

from .bridge_rounds import BridgeChaos
from .rounds import Chaos


def _listed(counts):
    return ", ".join(
        f"{count:,} {name}" for name, count in sorted(counts.items()) if name != "none"
    )


def _disturb_bridge(options, folder, end):
    folder.mkdir()
    with BridgeChaos(options.bin_dir.resolve(), folder, options.devices, options.seed) as chaos:
        while time.monotonic() < end and not chaos.violations:
            chaos.round()
    return chaos


def main():
    parser = argparse.ArgumentParser(prog="./run chaos", description=__doc__)
    parser.add_argument("--seconds", type=float, default=600, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="default: any")
    parser.add_argument("--devices", default="auto", help="the daemon's; default: %(default)s")
    parser.add_argument("--bin-dir", type=Path, default=ROOT / "build" / "bin")
    options = parser.parse_args()

    folder = Path(tempfile.mkdtemp(prefix="chaos-"))
    print(
        f"Seed {options.seed}. The history is in {folder}, and stays if the run fails.", flush=True
    )
    with (
        Chaos(options.bin_dir.resolve(), folder, options.devices, options.seed) as chaos,
        ThreadPoolExecutor() as beside,
    ):
        end = time.monotonic() + options.seconds
        bridging = beside.submit(_disturb_bridge, options, folder / "bridge", end)
        while time.monotonic() < end and not chaos.checker.violations:
            chaos.round()
        chaos.last_round()
        print("Now the daemon stays away, and the clients must give up after 60 s.", flush=True)
        waits = [job.ended - chaos.outages[-1].started for job in chaos.last_round("SIGKILL")]

    checker, bridge = chaos.checker, bridging.result()
    violations = checker.violations + bridge.violations
    print(f"Frames answered:  {checker.frames:,}")
    print(f"Faults injected:  {_listed(chaos.faults)}")
    print(f"Streams:          {_listed(checker.outcomes)}")
    print(f"Outlived daemons: {_listed(checker.survivals)}")
    print(f"Gave up after:    {min(waits):.1f} to {max(waits):.1f} s")
    print(f"Bridge:           {bridge.frames:,} frames, {bridge.messages:,} messages forwarded")
    print(f"Its faults:       {_listed(bridge.faults)}")
    print(f"Violations:       {len(violations)}", *violations, sep="\n  ")
    if violations:
        return 1
    shutil.rmtree(folder)
    return 0


sys.exit(main())
