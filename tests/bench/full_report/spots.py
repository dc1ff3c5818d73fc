"""The reductions, on standard scans with spots: in the engine, and by the peers."""

import json
import sys
from collections.abc import Iterable

from peer_bench import spots as tasks
from peer_bench.work import Work

from full_report.bench import Bench, Json

SPOTS = 300
DISTINCT_FRAMES = 16
FLAGS = {
    "sum": (),
    "azimuthal": ("--error-model", "azimuthal"),
    "pixels": (),  # They depend on the scan.
    "clip": ("--sigma-clip", 5),
    "peaks": ("--peaks",),
    "median": ("--median",),
}


def _names(bench: Bench) -> str:
    return ",".join(
        [name for name in bench.options.scans if name != "sparse_gaps"] or ["sparse_gaps"]
    )


def _distinct(bench: Bench) -> int:
    return int(min(bench.options.distinct, DISTINCT_FRAMES))


def _work(bench: Bench) -> Work:
    folder = bench.folder / "spots"
    if not folder.exists():
        flags = ("--scan", _names(bench), "--spots", SPOTS, "--frames", _distinct(bench))
        bench.powder("simulate", *flags, "-o", folder)
    return Work(folder, bench.options.bin_dir)


def _runs(bench: Bench, task: str) -> Iterable[tuple[object, ...]]:
    if task != "pixels":
        return [("--scan", _names(bench), *FLAGS[task])]
    work = _work(bench)
    limit = ("--max-pixels", tasks.most_pixels(work))
    return [
        ("--scan", scan.name, "--pixels-above", tasks.choose_cut(work, scan), *limit)
        for scan in work.scans
    ]


def _engine(bench: Bench, chosen: Iterable[str], devices: str | None = None) -> list[Json]:
    rows = []
    common = ("--spots", SPOTS, "--distinct", _distinct(bench), "--only", "engine")
    for task in (task for task in chosen if task in bench.options.tasks):
        with bench.row(f"spots, {task}"):
            for flags in _runs(bench, task):
                report = bench.measure(*flags, *common, devices=devices)
                for row in report["results"]:
                    rows.append({"task": task, "reduction": report["reduction"], **row})
                    print(task, row["scan"], row["engine_frames_per_second"], file=sys.stderr)
    return rows


def spots(bench: Bench) -> list[Json]:
    bench.spot_rows = _engine(bench, FLAGS)
    return bench.spot_rows


def spot_peers(bench: Bench) -> Json:
    """With the rows of `spots`, if that has run, and those of the engine on the CPU."""
    report: Json = {"peers": []}
    with bench.row("spot_peers"):
        results = bench.options.output / "spot_peers.json"
        results.unlink(missing_ok=True)
        bench.peers(_work(bench).folder, results, "--only", *bench.options.spot_peers)
        report = json.loads(results.read_text())
    return report | {"engine": bench.spot_rows, "cpu": _engine(bench, ["clip", "median"], "cpu")}
