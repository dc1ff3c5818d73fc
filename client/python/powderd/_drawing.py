"""The labels, axes and images that the plots share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import MaxNLocator, NullFormatter
from numpy.typing import NDArray

from ._checks import printable
from ._errors import InvalidInputError
from ._result import Result

_SHARP_CELLS = 600  # About the pixels of a picture's side.
_MOST_CELLS = 1 << 22
_MOST_TICKS = 12
_LONGEST_TEXT = 40


def plain(text: str) -> str:
    """A name from a file, which matplotlib must not take for a formula."""
    if len(text := printable(text)) > _LONGEST_TEXT:
        text = f"{text[: _LONGEST_TEXT // 2]}…{text[-_LONGEST_TEXT // 2 :]}"
    return text.replace("$", r"\$")


def with_units(name: str, units: str) -> str:
    return plain(name) + f" ({plain(units)})" * bool(units)


def whole_numbers() -> MaxNLocator:
    return MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)


def edges(centres: NDArray[Any], lone_width: float = 1) -> NDArray[np.float64]:
    if len(centres) == 1:
        return np.array([centres[0] - lone_width / 2, centres[0] + lone_width / 2])
    middles = (centres[1:] + centres[:-1]) / 2
    return np.concatenate([[2 * centres[0] - middles[0]], middles, [2 * centres[-1] - middles[-1]]])


def mark_lone(axis: Axis, centres: NDArray[Any]) -> None:
    """The only tick on an axis of one cell is its centre, since its width may not be known."""
    if len(centres) == 1:
        axis.set_ticks(centres, [f"{centres[0]:.4g}"])


def are_even(places: NDArray[Any], tolerance: float) -> bool:
    return len(places) < 3 or np.allclose(np.diff(places), places[1] - places[0], tolerance, 0)


def texts_of(values: NDArray[Any], rows: Sequence[int]) -> list[str]:
    """With the digits that tell the values apart."""
    if values.dtype.kind not in "fiu":
        return [plain(str(values[row])) or "?" for row in rows]
    known, digits = values[np.isfinite(values)], 4
    if len(known) and (span := np.ptp(known)):
        digits += max(0, math.ceil(math.log10(np.abs(known).max() / span)))
    else:
        digits = 10
    return [f"{values[row]:.{digits}g}" if np.isfinite(values[row]) else "?" for row in rows]


def kept(result: Result, axis: str | None) -> list[tuple[str, NDArray[Any]]]:
    """The label and values of `axis`, or else of all that the result is grouped by."""
    if axis is not None and axis not in result.metadata:
        has = ", ".join(result.metadata) or "nothing"
        raise InvalidInputError(f"the result has no value {axis!r}; it has kept {has}")
    found = []
    for name in [axis] if axis is not None else result.settings.get("group_by", ()):
        values, units = np.asarray(result.metadata[name]), result.metadata_units.get(name, "")
        if name == "time" and values.dtype.kind == "f" and (values > 1e8).any():  # Since 1970.
            found.append((with_units("time from the start", units), values - np.nanmin(values)))
        else:
            found.append((with_units(name, units), values))
    return found


@dataclass(frozen=True)
class RowAxis:
    """Where the rows lie along an axis."""

    places: NDArray[Any]
    label: str
    names: Sequence[NDArray[Any]] = ()
    """If there are any, the rows lie in their order, and ticks give these values of theirs."""

    @classmethod
    def of(cls, result: Result, axis: str | None, *, as_cells: bool) -> "RowAxis":
        """Cells of an image lie at their values only if all then show, and none hides another."""
        rows = np.arange(len(result))
        if not (found := kept(result, axis)):
            in_order = bool(np.all(np.diff(result.index) > 0))  # Those of a snake are not.
            return cls(result.index, "Frame") if in_order else cls(rows, "Row")
        label, values = found[0]
        if len(found) == 1 and values.dtype.kind in "fiu" and np.isfinite(values).any():
            values = values.astype(np.float64)
            if not as_cells or (len(values) > 1 and np.isfinite(values).all() and _show(values)):
                return cls(values, label)
        labels, names = zip(*found, strict=True)
        return cls(rows, ", ".join(labels) + ", row by row", names)

    def mark(self, axis: Axis) -> None:
        axis.set_label_text(self.label)
        if self.names:
            rows = self._ticks()
            texts = zip(*(texts_of(each, rows) for each in self.names), strict=True)
            axis.set_ticks(rows, list(map(", ".join, texts)))
        elif self.places.dtype.kind != "f":
            axis.set_major_locator(whole_numbers())
        elif len(self.places) <= 100 and not are_even(self.places, 0.1):
            axis.set_ticks(self.places[np.isfinite(self.places)], minor=True)
            axis.set_minor_formatter(NullFormatter())
            axis.set_tick_params(which="minor", direction="in", length=6, color="tab:red")

    def _ticks(self) -> list[int]:
        """Evenly spread rows, and those where the value is highest and lowest."""
        step = math.ceil(len(self.places) / _MOST_TICKS)
        values, turns = self.names[0], []
        if values.dtype.kind in "fiu" and np.isfinite(values).any():
            turns = [int(np.nanargmax(values)), int(np.nanargmin(values))]
        rows: list[int] = []
        for row in (*turns, *range(0, len(values), step)):
            if all(abs(row - other) > step / 2 for other in rows):
                rows.append(row)
        return sorted(rows)


def _show(values: NDArray[np.float64]) -> bool:
    """Whether they go one way, with no step too small to be seen."""
    steps = np.diff(values) * np.sign(values[-1] - values[0])
    return bool(steps.min() > abs(values[-1] - values[0]) / max(_SHARP_CELLS / 3, 10 * len(steps)))


def image(
    ax: Axes, across: NDArray[Any], up: NDArray[Any], values: NDArray[Any], log: bool, label: str
) -> None:
    """Between edges. Failed rows and empty bins are grey. A few hot bins do not set the colours."""
    shown = values[np.isfinite(values)]
    log = log and bool((shown > 0).any())
    shown = shown[shown > 0] if log else shown
    low, high = np.percentile(shown, [0.5, 99.9]) if len(shown) else (0, 1)
    if low == high and len(shown):
        low, high = shown.min(), shown.max()
    if log:
        values = np.maximum(values, low)  # A measured 0 is dark, not grey.
    style: dict[str, Any] = {
        "cmap": matplotlib.colormaps["viridis"].with_extremes(bad="0.85"),
        "norm": (LogNorm if log else Normalize)(low, high),
    }
    drawn: Any
    if are_even(across, 1e-3) and are_even(up, 1e-3):
        # To shrink one direction without losing a narrow peak, matplotlib smooths both.
        shrinks = max(values.shape) > _SHARP_CELLS / 2
        for axis in (0, 1) if shrinks else ():
            times = min(math.ceil(_SHARP_CELLS / values.shape[axis]), _MOST_CELLS // values.size)
            values = values.repeat(max(times, 1), axis)
        style["interpolation"] = "antialiased" if shrinks else "nearest"
        extent = (across[0], across[-1], up[0], up[-1])
        drawn = ax.imshow(values, origin="lower", aspect="auto", extent=extent, **style)
    else:
        drawn = ax.pcolormesh(across, up, values, rasterized=True, **style)
    ax.figure.colorbar(drawn, ax=ax, label=label, pad=0.02)
