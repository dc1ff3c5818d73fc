"""Where a result's bins lie in a plot, and what their axes are called."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from numpy.typing import NDArray

from ._drawing import are_even, edges, mark_lone, plain
from ._result import Result
from ._units import is_grazing, is_periodic

_MOST_TICKS = 12
_NAMES = {
    "q": "$q$",
    "2th": r"$2\theta$",
    "r": "$r$",
    "d": "$d$",
    "d*2": "$d^{*2}$",
    "log10(q.m)": r"$\log_{10}(q \cdot \mathrm{m})$",
    "log(q.nm)": r"$\ln(q \cdot \mathrm{nm})$",
    "log(1+q.nm)": r"$\ln(1 + q \cdot \mathrm{nm})$",
    "log(1+q.A)": r"$\ln(1 + q \cdot \mathrm{\AA})$",
    "arcsinh(q.nm)": r"$\mathrm{arcsinh}(q \cdot \mathrm{nm})$",
    "arcsinh(q.A)": r"$\mathrm{arcsinh}(q \cdot \mathrm{\AA})$",
    "qx": "$q_x$",
    "qy": "$q_y$",
    "chi": r"Azimuth $\chi$",
    "qip": r"In-plane $q_\mathrm{ip}$",
    "qoop": r"Out-of-plane $q_\mathrm{oop}$",
    "qxgi": "$q_x$ of the sample",
    "qygi": "$q_y$ of the sample",
    "qzgi": "$q_z$ of the sample",
    "qtot": "$q$",
    "chigi": r"Angle $\chi$ from the normal",
    "exit_angle_horz": "Horizontal exit angle",
    "exit_angle_vert": "Vertical exit angle",
    "scattering_angle_horz": "Horizontal scattering angle",
    "scattering_angle_vert": "Vertical scattering angle",
}
_MEASURES = {
    "deg": "°",
    "A": "Å",
    "nm^-1": "nm$^{-1}$",
    "A^-1": "Å$^{-1}$",
    "nm^-2": "nm$^{-2}$",
    "A^-2": "Å$^{-2}$",
}


def axis_label(unit: str) -> str:
    """For pyFAI's name of a unit."""
    name, _, measure = unit.rpartition("_")
    if name not in _NAMES:
        return plain(unit) or "Bin"
    return _NAMES[name] + f" ({_MEASURES.get(measure, plain(measure))})" * (measure != "None")


def column_edges(result: Result, bins: slice) -> NDArray[np.float64]:
    """Of the chosen bins of a pattern."""
    start, stop, _ = bins.indices(len(result.radial))
    found = result.edges
    if found is None:
        recorded = "azimuth_range" if is_periodic(result.unit) else "radial_range"
        found = _even_edges(result.radial, result.unit, result.settings.get(recorded))
    return found[start : stop + 1]


def row_edges(result: Result) -> NDArray[np.float64]:
    """Of a cake. Sectors may overlap or lie apart, so they go by their numbers."""
    assert result.azimuthal is not None
    if result.sectors is not None:
        return edges(np.arange(len(result.sectors)))
    ends = result.settings.get("azimuth_range")
    return _even_edges(result.azimuthal, result.azimuthal_unit, ends)


def _even_edges(
    centres: NDArray[np.float64], unit: str, ends: list[float] | None
) -> NDArray[np.float64]:
    """A lone bin spans the `ends` that a file records, or else a sliver."""
    if ends is None or not np.isfinite(span := ends[1] - ends[0]):
        return edges(centres, abs(centres[0]) / 1000 or 1e-3)
    width = span % 360 or 360 if is_periodic(unit) else abs(span)
    return edges(centres, np.radians(width) if is_periodic(unit) and "_rad" in unit else width)


def _is_logarithmic(ends: NDArray[np.float64]) -> bool:
    """Also edges that were rounded for a file, or that only in part have one ratio."""
    if ends[0] <= 0 or are_even(ends, 1e-3):
        return False
    steps, ratios = np.diff(ends), np.diff(np.log(ends))
    return bool((ratios.max() / ratios.min()) ** 2 < steps.max() / steps.min())


def _mark(axis: Axis, unit: str, centres: NDArray[np.float64]) -> None:
    axis.set_label_text(axis_label(unit))
    if is_periodic(unit) and unit.endswith("_deg"):
        axis.set_major_locator(MaxNLocator("auto", steps=[1, 1.5, 3, 4.5, 6, 9, 10]))
    mark_lone(axis, centres)


def mark_columns(ax: Axes, result: Result) -> None:
    if (ends := result.edges) is not None and _is_logarithmic(ends):
        ax.set_xscale("log")
        if ends[-1] < 300 * ends[0]:  # matplotlib would label one decade, or crowd the rest in.
            ax.xaxis.set_major_locator(LogLocator(subs=[1, 2, 5]))
            ax.xaxis.set_major_formatter("{x:g}")
            ax.xaxis.set_minor_formatter(NullFormatter())
    _mark(ax.xaxis, result.unit, result.radial)


def mark_rows(ax: Axes, result: Result) -> None:
    """Those of a cake, once it is drawn."""
    assert result.azimuthal is not None
    if result.sectors is not None:
        title, names = sector_names(result)
        rows = range(0, len(names), -(-len(names) // _MOST_TICKS))
        ax.set_yticks(rows, [names[row] for row in rows])
        ax.set_ylabel(title)
        return
    _mark(ax.yaxis, result.azimuthal_unit, result.azimuthal)
    units = result.unit, result.azimuthal_unit
    is_map = all(is_grazing(u) or u.startswith(("qx_", "qy_")) for u in units)
    is_map &= not any(map(is_periodic, units)) and len({u.rpartition("_")[2] for u in units}) == 1
    sides = abs(np.diff([ax.get_xlim(), ax.get_ylim()]))
    # A narrow strip would vanish.
    if is_map and ax.get_xscale() == "linear" and sides.max() <= 10 * sides.min():
        ax.set_aspect("equal")


def sector_names(result: Result) -> tuple[str, list[str]]:
    """What they divide, and the range of each as the user gave it."""
    assert result.sectors is not None
    unit = result.azimuthal_unit
    sign, unit = ("°", unit.replace("_rad", "_deg")) if is_periodic(unit) else ("", unit)
    ends = result.sectors.tolist()
    if result.settings.get("centered_sectors"):
        names = [f"{(a + b) / 2:g}{sign} ± {(b - a) / 2:g}{sign}" for a, b in ends]
    else:
        names = [f"{low:g}{sign} to {high:g}{sign}" for low, high in ends]
    return axis_label(unit), [name.replace("-", "\N{MINUS SIGN}") for name in names]
