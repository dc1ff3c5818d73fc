"""Draws a stream's latest pattern above a waterfall of those before it."""

from collections import deque
from dataclasses import replace

import numpy as np

from ._plot import Request, plot  # Before matplotlib, whose absence it explains.
from ._result import Floats, Result, concatenate
from ._units import is_periodic

# isort: split
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

FIGURE_SIZE = (9.0, 7.0)


def _shown(result: Result) -> tuple[Floats, str]:
    """The intensity, or the nearest thing to it that the stream's owner has asked for."""
    outputs = result.outputs
    if "intensity" in outputs:
        return result.intensity, "Intensity"
    if {"sum_signal", "sum_normalization"} <= outputs.keys():
        with np.errstate(divide="ignore", invalid="ignore"):
            return result.sum_signal / result.sum_normalization, "Intensity"
    name = "sum_signal" if "sum_signal" in outputs else next(iter(outputs))
    return outputs[name], name


def _flattened(result: Result) -> Result:
    """Of a cake, the mean over its rows of the bins that are not known to be empty."""
    if result.azimuthal is None:
        return replace(result, outputs={"intensity": result.intensity})
    values = result.intensity
    known = np.isfinite(values) & (result.outputs.get("count", 1) != 0)
    if result.unreached is not None:
        known &= ~result.unreached
    with np.errstate(invalid="ignore"):
        mean = np.where(known, values, 0).sum(1) / known.sum(1)
    return replace(
        result, azimuthal=None, sectors=None, unreached=None, outputs={"intensity": mean}
    )


class LiveView:
    """The waterfall keeps `rows` patterns, and starts again with another axis or quantity."""

    def __init__(self, figure: Figure, name: str, rows: int, log: bool) -> None:
        self._figure = figure
        self._name = name.replace("$", r"\$")
        self._log = log
        self._label = ""
        self._full_range: tuple[float, float] | None = None
        self._latest: Result | None = None
        self._history: deque[Result] = deque(maxlen=rows)

    def add(self, result: Result) -> None:
        values, label = _shown(result)
        before, self._latest = (
            self._latest,
            replace(result, outputs={**result.outputs, "intensity": values}),
        )
        if before is not None and not (
            (self._label, before.unit) == (label, result.unit)
            and before.azimuthal_unit == result.azimuthal_unit
            and np.array_equal(before.radial, result.radial)
        ):
            self._history.clear()
            self._full_range = None
        self._label = label
        self._history.append(_flattened(self._latest))

    def draw(self) -> None:
        figure, latest = self._figure, self._latest
        # A range that the user has zoomed to stays.
        zoom = figure.axes[0].get_xlim() if figure.axes and self._full_range else None
        zoom = None if zoom == self._full_range else zoom
        figure.clear()
        if latest is None:
            figure.text(0.5, 0.5, f"Waiting for frames of “{self._name}”", ha="center")
            return
        top, bottom = figure.subplots(2, sharex=True, height_ratios=[2, 3])
        plot(latest, Request(row=0, log=self._log), top)
        top.set(title=f"{self._name}: frame {latest.index[0]}", xlabel="", aspect="auto")

        # Frames come unevenly, and their numbers start again with each series.
        rows = concatenate(list(self._history))
        plot(replace(rows, index=np.arange(len(rows))), Request("waterfall", log=self._log), bottom)
        self._full_range = top.get_xlim()
        if zoom is not None:
            top.set_xlim(zoom)
        numbers = dict(enumerate(map(str, rows.index)))
        bottom.yaxis.set_major_formatter(FuncFormatter(lambda row, _: numbers.get(row, "")))
        for axes in figure.axes:
            if axes.get_ylabel() == "Intensity":
                is_mean = latest.azimuthal is not None and axes is figure.axes[-1]
                over = "azimuth" if is_periodic(latest.azimuthal_unit) else "the rows"
                over = over if latest.sectors is None else "the sectors"
                axes.set_ylabel(self._label + f", mean over {over}" * is_mean)
