"""Measures what the tables of docs/performance.md show, and writes them and the chart.

Each table is printed when its section ends. The folder gets results.json, tables.md and chart.png.
Sections that are not measured again keep their results from the last run there. docs/benchmark.md
describes the method.
"""

import argparse
import json
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path

from full_report.bench import SCANS, Bench
from full_report.chart import draw_chart
from full_report.sections import SECTIONS
from full_report.spots import FLAGS
from peers import SPOT_PEERS

ROOT = Path(__file__).resolve().parents[2]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("-o", "--output", type=Path, default=ROOT / "build" / "report", metavar="DIR")
    add("--only", nargs="*", choices=SECTIONS, default=list(SECTIONS), help="none: only draw")
    add("--scans", nargs="+", choices=SCANS, default=SCANS, help="for sections that take all four")
    add("--tasks", nargs="*", choices=FLAGS, default=list(FLAGS), help="for the engine, on spots")
    add("--spot-peers", nargs="+", choices=SPOT_PEERS, default=list(SPOT_PEERS))
    add("--devices", default="cuda:0", metavar="LIST")
    add("--seconds", type=float, default=0.3, help="the length of one run")
    add("--repeats", type=int, default=3, help="runs to take the median of")
    add("--distinct", type=int, default=64, metavar="N", help="frames of each standard scan")
    add("--bytes", type=int, default=2 << 30, metavar="N", help="of a file, and of a NumPy stack")
    add("--long-seconds", type=float, default=3, help="what the link needs for a long scan")
    add("--cold-frames", type=int, default=1000, metavar="N", help="of a command's cold start")
    add("--timeout", type=float, default=120, help="seconds for any one program")
    add("--scratch", type=Path, metavar="DIR", help="for scans and results: 8 GB by default")
    add("--data", type=Path, default=os.environ.get("POWDERD_TEST_DATA"), help="real frames")
    add("--bin-dir", type=Path, default=os.environ.get("POWDERD_BIN_DIR") or ROOT / "build" / "bin")
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    options.output.mkdir(parents=True, exist_ok=True)
    saved = options.output / "results.json"
    results = json.loads(saved.read_text()) if saved.exists() else {}

    def save() -> None:
        saved.write_text(json.dumps(results, indent=1) + "\n")
        tables = (each.format(results[name]) for name, each in SECTIONS.items() if name in results)
        (options.output / "tables.md").write_text("\n".join(tables))

    with (
        tempfile.TemporaryDirectory(dir=options.scratch) as folder,
        Bench(options, folder) as bench,
    ):
        for name, section in SECTIONS.items():
            if name not in options.only:
                continue
            start = time.monotonic()
            results.pop(name, None)
            try:
                measured = section.measure(bench)
                print(section.format(measured), flush=True)
                results[name] = measured
            except Exception:  # The other sections are worth having.
                traceback.print_exc()
                bench.failures.append(name)
            save()
            print(f"{name}: {time.monotonic() - start:.1f} s\n", file=sys.stderr, flush=True)

    save()
    draw_chart(results, options.output / "chart.png")
    if bench.failures:
        sys.exit(f"these failed: {'; '.join(bench.failures)}")


if __name__ == "__main__":
    main()
