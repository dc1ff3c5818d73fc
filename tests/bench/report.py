"""Measures what the tables of docs/performance.md show, and writes them and the chart.

The folder gets results.json, tables.md and chart.png. Sections that are not measured again keep
their results from the last run there. docs/benchmark.md describes the method.
"""

import argparse
import json
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path

from full_report.bench import Bench
from full_report.chart import draw_chart
from full_report.sections import SECTIONS
from full_report.tables import format_tables

ROOT = Path(__file__).resolve().parents[2]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("-o", "--output", type=Path, default=ROOT / "build" / "report", metavar="DIR")
    add("--only", nargs="*", choices=SECTIONS, default=list(SECTIONS), help="none: only draw")
    add("--devices", default="cuda:0", metavar="LIST")
    add("--seconds", type=float, default=0.5, help="the length of one run")
    add("--repeats", type=int, default=3, help="runs to take the median of")
    add("--distinct", type=int, default=32, metavar="N", help="frames of each standard scan")
    add("--file-frames", type=int, default=20_000, metavar="N", help="3 GB by default")
    add("--scratch", type=Path, metavar="DIR", help="for scans and results: 6 GB by default")
    add("--data", type=Path, default=os.environ.get("POWDERD_TEST_DATA"), help="real frames")
    add("--bin-dir", type=Path, default=os.environ.get("POWDERD_BIN_DIR") or ROOT / "build" / "bin")
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    options.output.mkdir(parents=True, exist_ok=True)
    saved = options.output / "results.json"
    results = json.loads(saved.read_text()) if saved.exists() else {}
    failed = []
    with (
        tempfile.TemporaryDirectory(dir=options.scratch) as folder,
        Bench(options, folder) as bench,
    ):
        for name in options.only:
            start = time.monotonic()
            results.pop(name, None)
            try:
                results[name] = SECTIONS[name](bench)
            except Exception:  # The other sections are worth having.
                traceback.print_exc()
                failed.append(name)
            saved.write_text(json.dumps(results, indent=1) + "\n")
            print(f"{name}: {time.monotonic() - start:.0f} s", file=sys.stderr, flush=True)

    tables = format_tables(results)
    (options.output / "tables.md").write_text(tables)
    print(tables)
    if "standard" in results:
        draw_chart(results, options.output / "chart.png")
    if failed:
        sys.exit(f"these sections failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
