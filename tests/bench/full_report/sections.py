"""The measurements. Each takes the Bench, and returns its part of results.json."""

import itertools
import json
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from full_report import tables
from full_report.bench import Bench, Json
from full_report.files import cold, files
from full_report.other_scans import REAL, REAL_LZ4, Case, codec_cases, detector_cases, real_cases
from full_report.spots import spot_peers, spots

LATENCY_RUNS = 5  # A percentile needs more frames than a rate.


def standard(bench: Bench) -> Json:
    report = bench.measure_standard(bench.options.scans, "engine,ring,ring-copy,client,grpc")
    bench.streamed.append("standard")
    return report


def python(bench: Bench) -> list[Json]:
    options, rows = bench.options, []
    flags = ("--poni", bench.poni, "--seconds", options.seconds, "--repeats", options.repeats)
    flags += ("--list-bytes", options.bytes // 4, "--stack-bytes", options.bytes, "--json")
    for name in options.scans:
        rows.append({**bench.ceilings(name), "calls": []})
        for way in (
            ("--server", bench.daemon.ring, "--cases", "list", "stack", "integrator"),
            ("--server", bench.daemon.tcp, "--cases", "list", "--outputs", "intensity"),
        ):
            with bench.row(f"python, {name}, {way[1]}"):
                scan = ("--scan", bench.scans / f"{name}.h5")
                printed = bench.script("python_client.py", *scan, *way, *flags)
                rows[-1]["calls"] += json.loads(printed)["results"]
    bench.streamed.append("python")
    return rows


def latency(bench: Bench) -> list[Json]:
    rows = []
    length = {"seconds": LATENCY_RUNS * bench.options.seconds, "repeats": 1}
    for name, only in ("sparse", "latency,under-load"), ("dense", "under-load"):
        with bench.row(f"latency, {name}"):
            chosen = ("--scan", name, "--only", only, "--distinct", min(bench.options.distinct, 8))
            rows += bench.measure(*chosen, **length)["results"]
    bench.streamed.append("latency")
    return rows


def memory(bench: Bench) -> Json:
    """It follows the sections with standard scans, and comes before those with more geometries."""
    peak = bench.daemon.peak_bytes()
    if "standard" not in bench.streamed:
        standard(bench)
        peak = bench.daemon.peak_bytes()
    return {"peak_bytes": peak, "after": list(bench.streamed)}


def _cases(bench: Bench, cases: Iterable[Case]) -> list[Json]:
    """One run each, since there are many."""
    rows = []
    for name, arguments in cases:
        with bench.row(name):
            before = bench.daemon.host_decoded_frames()
            found = bench.measure(*arguments, "--only", "engine,ring", repeats=1)["results"]
            decoded = bench.daemon.host_decoded_frames() - before
            for row in found:
                case = f"{name}, `{row['scan']}`" if len(found) > 1 else name
                rows.append({"case": case, **row, "host_decoded_frames": decoded})
    return rows


def _variants(bench: Bench, variants: dict[str, tuple[object, ...]]) -> list[Json]:
    scans = ("--scan", "sparse,medium", "--distinct", min(bench.options.distinct, 4))
    return _cases(bench, ((name, [*scans, *flags]) for name, flags in variants.items()))


def cakes(bench: Bench) -> list[Json]:
    return _variants(bench, {"1000 x 360": ("--azimuth-bins", 360)})


def geometries(bench: Bench) -> list[Json]:
    return _variants(bench, {"Eight at once": ("--geometries", 8)})


def options(bench: Bench) -> list[Json]:
    variants = {"Error bars": ("--error-model", "poisson"), "5000 bins": ("--bins", 5000)}
    return _variants(bench, variants)


def codecs(bench: Bench) -> list[Json]:
    from_a_detector = real_cases(bench.options.data, bench.folder, REAL_LZ4)
    return _cases(bench, itertools.chain(codec_cases(bench.scans, bench.folder), from_a_detector))


def detectors(bench: Bench) -> list[Json]:
    return _cases(bench, detector_cases(bench.scans, bench.folder))


def real(bench: Bench) -> list[Json]:
    return _cases(bench, real_cases(bench.options.data, bench.folder, REAL))


def peers(bench: Bench) -> Json:
    results = bench.folder / "peers.json"
    bench.peers(bench.scans, results)
    report: Json = json.loads(results.read_text())
    return report


class Section(NamedTuple):
    measure: Callable[[Bench], Any]
    format: Callable[[Any], str]


# In the order in which they run.
SECTIONS = {
    measure.__name__: Section(measure, format)
    for measure, format in (
        (cold, tables.cold),
        (standard, tables.standard),
        (python, tables.python),
        (files, tables.files),
        (latency, tables.latency),
        (memory, tables.memory),
        (peers, tables.peers),
        (spots, tables.spots),
        (spot_peers, tables.spot_peers),
        (cakes, tables.cakes),
        (geometries, tables.cases("Several geometries")),
        (codecs, tables.codecs),
        (options, tables.cases("Options")),
        (detectors, tables.cases("Other detectors")),
        (real, tables.cases("Real frames")),
    )
}
