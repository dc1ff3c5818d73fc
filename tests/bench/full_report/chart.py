"""results.json as a picture: what a user gets from files and from Python, beside the peers."""

from pathlib import Path

from full_report.bench import SCANS, Json
from full_report.tables import Rates, peer_rates, peer_title, rate, rival, times

OURS, THEIRS = "#1f6fb2", "#a0a4a8"


def _bars(results: Json) -> dict[str, tuple[Rates, Rates]]:
    """Each bar's rates, and those to compare them with."""
    bars: dict[str, tuple[Rates, Rates]] = {}
    if "files" in results:
        key = "long_command_frames_per_second"
        from_files = {row["scan"]: row.get(key) for row in results["files"]}
        bars["powderd from files to NeXus"] = from_files, {}
    rates = peer_rates(results["peers"]) if "peers" in results else {}
    for (name, cores), each in rates.items():
        if cores != 1 and name != "powderd-engine":
            bars[peer_title(name, cores)] = each, rival(rates, name, cores)
    return bars


def draw_chart(results: Json, path: Path) -> None:
    """Draws nothing without the standard scans, which give the link, and something to show."""
    bars = _bars(results)
    if "standard" not in results or not bars:
        return
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    rows = sorted(results["standard"]["results"], key=lambda row: SCANS.index(row["scan"]))
    colours = [OURS if name.startswith("powderd") else THEIRS for name in bars]
    figure = Figure(figsize=(12, 1.4 + 0.36 * len(bars)), dpi=110, layout="constrained")
    panels = figure.subplots(1, len(rows), sharey=True, squeeze=False)[0]
    for panel, row in zip(panels, rows, strict=True):
        pairs = [(own.get(row["scan"]), peer.get(row["scan"])) for own, peer in bars.values()]
        lengths = [own or 0 for own, _ in pairs]
        link = row["link_frames_per_second"] or 0
        width = 1.08 * max(link, *lengths)
        panel.barh(list(bars), lengths, color=colours, height=0.7)
        for place, (length, pair) in enumerate(zip(lengths, pairs, strict=True)):
            inside = length > width / 2
            panel.text(
                length + (-0.02 if inside else 0.02) * width,
                place,
                times(*pair),
                ha="right" if inside else "left",
                va="center",
                color="white" if inside else "black",
                fontsize=8.5,
            )
        if link:
            panel.axvline(link, color="black", linewidth=0.8, linestyle=":")
            panel.text(link, len(bars) - 0.6, "PCIe link ", ha="right", va="bottom", fontsize=8.5)
        panel.set_xlim(0, width)
        panel.set_title(f"{row['scan']}, {rate(row['bytes_per_frame'] / 1e3)} kB", fontsize=10)
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=9, left=False)
    panels[0].invert_yaxis()
    device = results["standard"]["devices"][0]["description"]
    figure.supxlabel(
        f"Eiger2 4M frames a second into 1000 bins, on one {device}. "
        "Ratios are to bslz4_to_sparse, from the same chunks in memory.",
        fontsize=10,
    )
    figure.savefig(path)
