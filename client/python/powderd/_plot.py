"""Draws results with matplotlib. Only as much of a large result is read as the picture needs."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._checks import one_of
from ._errors import InvalidInputError
from ._lists import FIELDS
from ._result import Result

try:
    from matplotlib import colormaps
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError(
        "plotting needs matplotlib; run `pip install matplotlib`", name=missing.name
    ) from None

from . import _drawing, _plot_lists
from ._drawing import RowAxis, edges, image, mark_lone, plain
from ._plot_bins import axis_label, column_edges, mark_columns, mark_rows, row_edges, sector_names

FIGURE_SIZE = (8.0, 4.8)
_MAX_WATERFALL_ROWS = 2000
_MOST_CURVES = 12
_BLOCK_VALUES = 1 << 22


@dataclass(frozen=True)
class Request:
    """The arguments of Result.plot."""

    kind: str | None = None
    row: int | None = None
    radial_range: tuple[float, float] | None = None
    axis: str | None = None
    roi: str | None = None
    quantity: str | None = None
    log: bool = False


def plot(result: Result, request: Request, on: Axes | Figure | None = None) -> Axes:
    """A figure gets a panel for each region or list that is shown. Returns the first."""
    kind, regions = _choose_kind(result, request)
    if not len(result):
        raise InvalidInputError("the result has no rows to draw")
    row = _choose_row(result, request.row) if kind in ("pattern", "cake", *FIELDS) else None
    bins, log = _choose_bins(result, request.radial_range), request.log
    kept = _drawing.kept(result, request.axis)
    beside = [] if request.kind or regions else list(result.lists)
    panels = [on] if isinstance(on, Axes) else _panels(on, len(regions) or 1, len(beside))
    ax = panels[0]
    for panel, name in zip(panels, regions, strict=False):
        _region(panel, result, name, replace(request, kind=kind))
    if row is not None:
        merged, first = result.good_frames[row], result.index[row]
        title = f"Frame {first}" if merged == 1 else f"{merged} frames merged, from frame {first}"
        values = (f"{label} = {_drawing.texts_of(each, [row])[0]}" for label, each in kept)
        ax.set_title("; ".join([title, *values]))
        if kind in FIELDS:
            _places(ax, result, kind, row, log, ax.get_title())
        else:
            (_pattern if kind == "pattern" else _cake)(ax, result, row, bins, log)
        for panel, name in zip(panels[1:], beside, strict=False):
            _places(panel, result, name, row, log, title)
    elif kind == "waterfall":
        along = RowAxis.of(result, request.axis, as_cells=True)
        _waterfall(ax, result, along, bins, log)
        for panel, name in zip(panels[1:], beside, strict=False):
            _plot_lists.counts(panel, _found(result, name), along, f"{name.capitalize()} found")
            panel.set_ylim(ax.get_ylim())
    elif not regions:
        _mean_map(ax, result, bins, log)
        for panel, name in zip(panels[1:], beside, strict=False):
            _map(panel, result, _found(result, name), False, f"{name.capitalize()} found")
    return ax


def _panels(figure: Figure | None, count: int, beside: int) -> list[Axes]:
    """`count` in a grid, or one with narrower ones `beside` it."""
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=FIGURE_SIZE, layout="compressed")
    if beside:
        figure.set_layout_engine("constrained")  # Or a square frame would narrow the others too.
        figure.set_size_inches(7 + 5 * beside, 4.4)
        return list(figure.subplots(1, 1 + beside, width_ratios=[1.6] + [1] * beside))
    columns = math.ceil(math.sqrt(count))
    lines = math.ceil(count / columns)
    if count > 1:
        figure.set_size_inches(5.5 * columns, 4 * lines)
    return [figure.add_subplot(lines, columns, place + 1) for place in range(count)]


def _choose_kind(result: Result, request: Request) -> tuple[str, list[str]]:
    """Also gives the regions to draw."""
    kind, row = request.kind, request.row
    of_region = request.roi is not None or request.quantity is not None or kind == "region"
    regions = _choose_regions(result, request) if of_region else []
    if of_region:
        possible = ["region"]
    elif result.sectors is not None:
        possible = ["pattern", "cake"][:: 1 if len(result.sectors) <= _MOST_CURVES else -1]
    elif result.azimuthal is not None:
        possible = ["cake"]
    elif row is not None:
        possible = ["pattern"]
    else:
        possible = ["waterfall", "pattern"] if len(result) > 1 else ["pattern", "waterfall"]
    if row is None and request.axis is None and result.map_shape:
        possible.insert(0, "map")
    if kind in FIELDS and kind not in result.lists:
        flag = "--peaks" if kind == "peaks" else "--pixels-above"
        raise InvalidInputError(f"the result has no {kind}; `powder integrate {flag}` lists them")
    if not of_region and request.radial_range is None:
        possible += result.lists
    if kind is not None and kind not in possible:
        what = "a region of " if of_region else "" if row is None else "one row of "
        what += "this result" + " against an axis" * (request.axis is not None)
        raise InvalidInputError(f"{what} can be drawn as {' or '.join(possible)}, not as {kind}")
    kind = kind or possible[0]
    if kind == "map" and request.radial_range is None:
        regions = regions or list(result.regions)
    return kind, regions


def _choose_regions(result: Result, request: Request) -> list[str]:
    if not result.regions:
        raise InvalidInputError("the result has no region; `powder integrate --roi` makes one")
    if request.row is not None or request.radial_range is not None:
        raise InvalidInputError("a region is drawn for all rows, and has its own radial range")
    one_of("quantity", request.quantity or "area", ("area", "centroid", "width"))
    if request.roi is None:
        return list(result.regions)
    return [one_of("roi", request.roi, result.regions)]


def _choose_row(result: Result, row: int | None) -> int:
    if row is None:
        row = int(np.argmax(result.status == 0))
        if result.status[row] != 0:
            raise InvalidInputError("every frame failed, so there is nothing to draw")
    if not -len(result) <= row < len(result):
        raise InvalidInputError(f"there is no row {row} among {len(result)}")
    if result.status[row] != 0:
        raise InvalidInputError(f"row {row} has no pattern: its status is {result.status[row]}")
    return row


def _choose_bins(result: Result, radial_range: tuple[float, float] | None) -> slice:
    if radial_range is None:
        return slice(None)
    low, high = sorted(radial_range)
    inside = np.flatnonzero((result.radial >= low) & (result.radial <= high))
    if not len(inside):
        raise InvalidInputError(
            f"no bin lies between {low:g} and {high:g}; the axis goes from "
            f"{result.radial.min():g} to {result.radial.max():g} {result.unit}"
        )
    return slice(inside[0], inside[-1] + 1)


def _values(result: Result, rows: int | slice, bins: slice) -> NDArray[np.float64]:
    """The intensity, with NaN where a bin is known to have no pixel."""
    values = np.array(result.intensity[rows, ..., bins], dtype=np.float64)
    if (unreached := result.unreached) is not None:
        values[..., unreached[..., bins]] = np.nan
    if "count" in result.outputs:
        values[result.count[rows, ..., bins] == 0] = np.nan
    return values


def _intensity(result: Result, name: str = "Intensity") -> str:
    return _drawing.with_units(name, result.settings.get("intensity_unit", ""))


def _found(result: Result, name: str) -> NDArray[np.float64]:
    return np.where(result.status == 0, result.lists[name].found, np.nan)


def _places(ax: Axes, result: Result, name: str, row: int, log: bool, title: str) -> None:
    label = _intensity(result) if name == "peaks" else "Pixel value"
    ax.set_title(f"{title}: {_plot_lists.places(ax, name, result.lists[name], row, log, label)}")


def _average(result: Result) -> str:
    """The name of what is not the plain mean."""
    if result.average == "trimmed mean" and "quantiles" in result.settings:
        low, high = result.settings["quantiles"]
        return f"Quantile {low:g}" if low == high else f"Quantiles {low:g} to {high:g}"
    return "" if result.average in ("mean", "unknown") else plain(result.average.capitalize())


def _line(ax: Axes, radial: NDArray[Any], values: NDArray[Any], log: bool, **style: Any) -> Line2D:
    if log:
        values[values <= 0] = np.nan
    # A line would not show a bin between two that are empty.
    filled = np.pad(np.isfinite(values), 1)
    if (lone := filled[1:-1] & ~filled[:-2] & ~filled[2:]).any():
        style |= {"marker": "o", "markevery": lone, "markersize": 6 if len(radial) == 1 else 2}
    return ax.plot(radial, values, linewidth=0.9, **style)[0]


def _band(
    ax: Axes, line: Line2D, sigma: NDArray[Any], ends: NDArray[Any], log: bool, **style: Any
) -> None:
    radial, values = map(np.asarray, line.get_data())
    low = values - sigma
    if log:
        low = np.maximum(low, values / 10)  # Or a band that reaches 0 would set the scale.
    style |= {"color": line.get_color(), "alpha": 0.3, "linewidth": 0}
    ax.fill_between(ends if len(radial) == 1 else radial, low, values + sigma, **style)


def _curve(ax: Axes, result: Result, row: int, bins: slice, log: bool) -> None:
    name, radial = _average(result), result.radial[bins]
    for other in result.others if name else ():
        is_twin = other.settings.get("geometry") == result.settings.get("geometry")
        if is_twin and other.average == "mean":
            _line(ax, radial, _values(other, row, bins), log, color="C1", label="Plain mean")
    line = _line(ax, radial, _values(result, row, bins), log, label=name or None)
    if "sigma" in result.outputs:
        ends = column_edges(result, bins)
        _band(ax, line, result.sigma[row, bins], ends, log, label=r"$\pm 1\,\sigma$")
    if name or "sigma" in result.outputs:
        ax.legend(frameon=False, loc="best" if name else "upper right")


def _sectors(ax: Axes, result: Result, row: int, bins: slice, log: bool) -> None:
    title, names = sector_names(result)
    for place, values in enumerate(_values(result, row, bins)):
        colour = f"C{place}" if len(names) <= 10 else colormaps["turbo"](place / (len(names) - 1))
        line = _line(ax, result.radial[bins], values, log, color=colour, label=names[place])
        if "sigma" in result.outputs:
            _band(ax, line, result.sigma[row, place, bins], column_edges(result, bins), log)
    shown = ax.lines[-len(names) :: math.ceil(len(names) / _MOST_CURVES)]
    ax.legend(handles=shown, title=title, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def _pattern(ax: Axes, result: Result, row: int, bins: slice, log: bool) -> None:
    (_curve if result.sectors is None else _sectors)(ax, result, row, bins, log)
    if log and (_values(result, row, bins) > 0).any():
        ax.set_yscale("log")
    ax.margins(x=0)
    mark_columns(ax, result)
    if len(ends := column_edges(result, bins)) == 2:
        ax.set_xlim(*ends)
    ax.grid(alpha=0.25)
    ax.set_ylabel(_intensity(result))


def _waterfall(ax: Axes, result: Result, along: RowAxis, bins: slice, log: bool) -> None:
    step = -(-len(result) // _MAX_WATERFALL_ROWS)
    rows = slice(None, None, step)
    up = edges(along.places[rows])
    image(ax, column_edges(result, bins), up, _values(result, rows, bins), log, _intensity(result))
    mark_columns(ax, result)
    # A long last step must not suggest values that were never reached.
    margin = np.abs(np.diff(up)).min() / 2
    limits = along.places[rows].min() - margin, along.places[rows].max() + margin
    ax.set_ylim(max(limits[0], up.min()), min(limits[1], up.max()))
    label = along.label + f" (one row in {step} is shown)" * (step > 1)
    replace(along, label=label).mark(ax.yaxis)


def _cake(ax: Axes, result: Result, row: int, bins: slice, log: bool) -> None:
    sides = column_edges(result, bins), row_edges(result)
    image(ax, *sides, _values(result, row, bins), log, _intensity(result))
    mark_columns(ax, result)
    mark_rows(ax, result)


def _mean_map(ax: Axes, result: Result, bins: slice, log: bool) -> None:
    means = np.empty(len(result))
    block = max(1, _BLOCK_VALUES // int(np.prod(result.intensity.shape[1:])))
    for first in range(0, len(result), block):
        values = _values(result, slice(first, first + block), bins)
        values = values.reshape(len(values), -1)
        with np.errstate(invalid="ignore"):
            means[first : first + block] = np.nansum(values, 1) / np.isfinite(values).sum(1)
    _map(ax, result, means, log, _intensity(result, "Mean intensity"))
    radial = result.radial[bins]
    where = (
        f"from {radial[0]:.4g} to {radial[-1]:.4g}" if len(radial) > 1 else f"at {radial[0]:.4g}"
    )
    ax.set_title(f"{axis_label(result.unit)} {where}")


def _map(ax: Axes, result: Result, values: NDArray[Any], log: bool, label: str) -> None:
    values = result.as_map(values)
    if result.map_axes is None:
        up, across = (edges(np.arange(count)) for count in values.shape)
        image(ax, across, up, values, log, label)
        ax.invert_yaxis()
        ax.set(xlabel="Column", ylabel="Row")
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_locator(_drawing.whole_numbers())
    else:
        orders = [np.argsort(motor.positions) for motor in result.map_axes]
        up, across = (edges(np.sort(motor.positions)) for motor in result.map_axes)
        image(ax, across, up, values[np.ix_(*orders)], log, label)
        for side, motor in zip((ax.yaxis, ax.xaxis), result.map_axes, strict=True):
            side.set_label_text(_drawing.with_units(motor.name, motor.units))
            mark_lone(side, motor.positions)
    alike = len({motor.units for motor in result.map_axes or ()}) < 2
    if alike and max(np.ptp(up), np.ptp(across)) <= 4 * min(np.ptp(up), np.ptp(across)):
        ax.set_aspect("equal")


def _region(ax: Axes, result: Result, name: str, request: Request) -> None:
    region, quantity = result.regions[name], request.quantity or "area"
    values, unit = getattr(region, quantity), axis_label(region.unit)
    label = "Area" if quantity == "area" else f"{quantity.capitalize()}, {unit}"
    ax.set_title(f"{plain(name)}: {unit} from {region.low:g} to {region.high:g}")
    if request.kind == "map":
        _map(ax, result, values, request.log, label)
        return
    along = RowAxis.of(result, request.axis, as_cells=False)
    errors = region.area_errors if quantity == "area" else None
    style: dict[str, Any] = {"markersize": 4 if len(values) < 200 else 1.5, "linewidth": 0.9}
    style |= {"linestyle": "none" if along.names else "-", "rasterized": len(values) > 5000}
    ax.errorbar(along.places, values, errors, marker="o", **style)
    steps = np.diff(along.places[np.isfinite(along.places)])
    if (steps > 0).any() and (steps < 0).any():  # The colours tell heating from cooling.
        size = (style["markersize"] + 1) ** 2
        rows = ax.scatter(along.places, values, size, np.arange(len(values)), zorder=3)
        ax.figure.colorbar(rows, ax=ax, label="Row", pad=0.02, ticks=_drawing.whole_numbers())
    if lacking := np.count_nonzero(~np.isfinite(along.places)):
        along = replace(along, label=f"{along.label}; not known for {lacking} of the rows")
    along.mark(ax.xaxis)
    if along.names:
        for text in ax.get_xticklabels():
            text.set(rotation=30, horizontalalignment="right")
    if request.log and (values > 0).any():
        ax.set_yscale("log")
    ax.grid(alpha=0.25)
    ax.set_ylabel(label)
