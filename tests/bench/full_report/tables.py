"""The parts of results.json as Markdown. Rates are in frames a second."""

from collections.abc import Callable, Iterable, Sequence

from full_report.bench import SCANS, Json

Rates = dict[str, float | None]  # By scan.
PEER_NAMES = {
    "powderd-cuda": "powderd from Python, GPU",
    "bslz4-cuda": "bslz4_to_sparse, GPU",
    "pyfai-opencl": "pyFAI and silx, GPU",
    "powderd-cpu": "powderd from Python",
    "powderd-engine": "powderd's engine",
    "bslz4-cpu": "bslz4_to_sparse",
    "pyfai-cpu": "h5py and pyFAI",
    "pyfai-opencl-spots": "pyFAI and silx, GPU",
    "bslz4-cuda-pixels": "bslz4_to_sparse, GPU",
    "bslz4-cpu-pixels": "bslz4_to_sparse",
    "pyfai-cpu-spots": "h5py and pyFAI",
}
TASK_NAMES = {
    "sum": "Plain sum",
    "azimuthal": "Azimuthal errors",
    "pixels": "Pixels above a cut",
    "clip": "Clipping",
    "peaks": "Peaks",
    "median": "Median",
}


def rate(value: float | None) -> str:
    """To three digits, which is more than runs agree to."""
    if value is None:
        return "-"
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def _of(value: float | None, ceiling: float | None) -> str:
    return rate(value) + (f" ({100 * value / ceiling:.0f} %)" if value and ceiling else "")


def times(value: float | None, peer: float | None) -> str:
    return rate(value) + (f" ({value / peer:.1f}x)" if value and peer else "")


def _rate(part: str, whole: str = "") -> Callable[[Json], str]:
    """With its share of `whole`, where that was measured."""
    return lambda row: _of(*(row.get(f"{name}_frames_per_second") for name in (part, whole)))


def _kilobytes(row: Json) -> str:
    return rate(row["bytes_per_frame"] / 1e3)


def _gigabytes(name: str) -> Callable[[Json], str]:
    return lambda row: rate((row[f"{name}_bytes_per_second"] or 0) / 1e9 or None)


def _table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (f"| {' | '.join(line)} |\n".replace("|  |", "| |") for line in (header, *rows))
    return f"## {title}\n\n{next(lines)}{'|---' * len(header)}|\n{''.join(lines)}"


def _by_scan(title: str, rows: list[Json], lines: dict[str, Callable[[Json], str]]) -> str:
    header = ["", *(f"`{row['scan']}`" for row in rows)]
    return _table(title, header, ([name, *map(cell, rows)] for name, cell in lines.items()))


def _by_case(title: str, rows: list[Json], columns: dict[str, Callable[[Json], str]]) -> str:
    lines = ([row["case"], *(cell(row) for cell in columns.values())] for row in rows)
    return _table(title, ["", *columns], lines)


def cold(rows: list[Json]) -> str:
    lines: dict[str, Callable[[Json], str]] = {
        "Frames": lambda row: f"{row['frames']:,}",
        "Seconds, median": lambda row: f"{row['seconds']:.2f}",
        "Seconds, slowest": lambda row: f"{max(row['runs']):.2f}",
    }
    return _by_scan("The whole command, with the start of its daemon", rows, lines)


def standard(report: Json) -> str:
    lines = {
        "kB a frame": _kilobytes,
        "Link, GB/s": _gigabytes("link"),
        "Link": _rate("link"),
        "Engine (share of link)": _rate("engine", "link"),
        "C++, chunks in the ring (share of link)": _rate("ring", "link"),
        "C++, chunks in ordinary memory (share of link)": _rate("ring_copy", "link"),
        "gRPC alone": _rate("grpc"),
        "C++, TCP (share of gRPC)": _rate("client", "grpc"),
    }
    devices = ", ".join(device["description"] for device in report["devices"])
    return _by_scan(f"The standard scans on {devices}", report["results"], lines)


def python(rows: list[Json]) -> str:
    def call(case: str, outputs: str, ring: bool = True) -> Callable[[Json], str]:
        def cell(row: Json) -> str:
            for each in row["calls"]:
                if (each["case"], each["outputs"], each["ring"]) == (case, outputs, ring):
                    link = (row["link_bytes_per_second"] or 0) / each["bytes_per_frame"]
                    ceiling = link if ring else row["grpc_frames_per_second"]
                    return _of(each["frames_per_second"], ceiling)
            return "-"

        return cell

    lines = {
        "A list of `bytes` (share of link)": call("list", "intensity"),
        "The same, into all four sums in float64": call("list", "default"),
        "A list of `bytes`, TCP (share of gRPC)": call("list", "intensity", ring=False),
        "A NumPy stack (share of link)": call("stack", "intensity"),
        "The same, by `Integrator`": call("integrator", "default"),
    }
    return _by_scan("Python", rows, lines)


def files(rows: list[Json]) -> str:
    lines: dict[str, Callable[[Json], str]] = {
        "A long scan: frames": lambda row: f"{row['long_frames']:,}",
        "`powder integrate` (share of link)": _rate("long_command", "link"),
        "`powderd.integrate` (share of link)": _rate("long_python", "link"),
        "One of its files: frames": lambda row: f"{row['short_frames']:,}",
        "`powder integrate`": _rate("short_command"),
        "`powderd.integrate`": _rate("short_python"),
    }
    return _by_scan("Cached files to NeXus", rows, lines)


def latency(rows: list[Json]) -> str:
    lines = (
        [f"`{row['scan']}`", bulk]
        + [f"{1e3 * row[f'{key}_{which}_seconds']:.2f}" for which in ("median", "p99")]
        for row in rows
        for key, bulk in (("latency", "none"), ("under_load", rate(row["bulk_frames_per_second"])))
        if row[f"{key}_median_seconds"] is not None
    )
    header = ["Scan", "A bulk stream beside it, by ring", "Median, ms", "99th percentile, ms"]
    return _table("Latency", header, lines)


def memory(report: Json) -> str:
    line = [", ".join(report["after"]), f"{report['peak_bytes'] / (1 << 30):.2f}"]
    return _table("The daemon's memory", ["After the sections", "Peak, GiB"], [line])


def cakes(rows: list[Json]) -> str:
    columns = {
        "Download link, GB/s": _gigabytes("download"),
        "Download link": _rate("download"),
        "Engine (share of it)": _rate("engine", "download"),
        "C++, ring (share of it)": _rate("ring", "download"),
    }
    return _by_case("Cakes", rows, columns)


CASE_COLUMNS: dict[str, Callable[[Json], str]] = {
    "kB a frame": _kilobytes,
    "Engine (share of link)": _rate("engine", "link"),
    "C++, ring": _rate("ring"),
}


def cases(title: str) -> Callable[[list[Json]], str]:
    return lambda rows: _by_case(title, rows, CASE_COLUMNS)


def codecs(rows: list[Json]) -> str:
    decoded = {"Frames that the host decoded": lambda row: f"{row['host_decoded_frames']:,}"}
    return _by_case("Other codecs", rows, CASE_COLUMNS | decoded)


def peer_rates(report: Json) -> dict[tuple[str, int], Rates]:
    """By peer and number of cores, which is 0 on a GPU. The GPU comes first, and one core last."""
    rates: dict[tuple[str, int], Rates] = {}
    for peer in report["peers"]:
        for row in peer["results"]:
            key = peer["name"], row["cores"] or 0
            rates.setdefault(key, {})[row["scan"]] = row["frames_per_second"]
    order = sorted(rates, key=lambda key: (key[1] > 0, -key[1], list(PEER_NAMES).index(key[0])))
    return {key: rates[key] for key in order}


def peer_title(name: str, cores: int) -> str:
    return PEER_NAMES[name] + (f", {cores} core{'s' * (cores > 1)}" if cores else "")


def rival(rates: dict[tuple[str, int], Rates], name: str, cores: int) -> Rates:
    """For powderd, bslz4_to_sparse on the same hardware."""
    key = "bslz4-cpu" if cores else "bslz4-cuda", cores
    return rates.get(key, {}) if name.startswith("powderd") else {}


def peers(report: Json) -> str:
    rates = peer_rates(report)
    lines = (
        [peer_title(*key), *(times(each.get(scan), rival(rates, *key).get(scan)) for scan in SCANS)]
        for key, each in rates.items()
    )
    table = _table("Peers", ["", *(f"`{scan}`" for scan in SCANS)], lines)
    return table + _peer_notes(report, "Ratios are to bslz4_to_sparse on the same hardware.")


def _peer_notes(report: Json, lead: str) -> str:
    versions = dict.fromkeys(peer["version"] for peer in report["peers"] if "version" in peer)
    notes = [f"{lead} {'; '.join(versions)}."]
    for peer in report["peers"]:
        reasons = [f"{row['scan']}: {row['reason']}" for row in peer["results"] if "reason" in row]
        reasons += [peer["failure"]] if "failure" in peer else []
        notes += [f"{PEER_NAMES[peer['name']]} did not run: {reason}" for reason in reasons]
    return "".join(f"\n{note}\n" for note in notes)


def _by_label(title: str, cells: Iterable[tuple[str, str, str]]) -> str:
    """Each cell comes after its line's label and its scan."""
    lines: dict[str, dict[str, str]] = {}
    for label, scan, cell in cells:
        lines.setdefault(label, {})[scan] = cell
    scans = [scan for scan in SCANS if any(scan in line for line in lines.values())]
    rows = ([label, *(line.get(scan, "-") for scan in scans)] for label, line in lines.items())
    return _table(title, ["", *(f"`{scan}`" for scan in scans)], rows)


def spots(rows: list[Json]) -> str:
    cells = [(TASK_NAMES[row["task"]], row["scan"], _rate("engine", "link")(row)) for row in rows]
    for row in rows:
        if row["task"] in ("pixels", "peaks"):
            found = rate(row[f"{row['task']}_per_frame"])
            cells.append((f"{TASK_NAMES[row['task']]} in a frame", row["scan"], found))
    return _by_label("Scans with spots, in the engine (share of link)", cells)


def spot_peers(report: Json) -> str:
    def engine(row: Json) -> float | None:
        rows = (
            report["cpu"]
            if row["cores"] == report["cores"]
            else []
            if row["cores"]
            else report["engine"]
        )
        same = (each for each in rows if (each["task"], each["scan"]) == (row["task"], row["scan"]))
        return next((each["engine_frames_per_second"] for each in same), None)

    cells = []
    for peer in report["peers"]:
        for row in peer["results"]:
            label = f"{TASK_NAMES[row['task']]}: {peer_title(peer['name'], row['cores'])}"
            theirs, ours = row["frames_per_second"], engine(row)
            ratio = f" ({ours / theirs:.1f}x)" if ours and theirs else ""
            cells.append((label, row["scan"], rate(theirs) + ratio))
    for row in report["cpu"]:
        label = f"{TASK_NAMES[row['task']]}: powderd's engine, CPU"
        cells.append((label, row["scan"], rate(row["engine_frames_per_second"])))
    lead = "In brackets, how many times faster powderd's engine is on the same hardware."
    return _by_label("Peers, on scans with spots", cells) + _peer_notes(report, lead)
