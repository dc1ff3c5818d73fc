"""Draws the pixels or the peaks of a frame, and how many each frame has."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize

from ._drawing import RowAxis, whole_numbers
from ._lists import Lists

_MOST_MARKERS = 5000  # In a picture of vectors.


def places(ax: Axes, name: str, lists: Lists, row: int, log: bool, label: str) -> str:
    """Where they lie in the frame, with the brightest on top. Returns how many, in words."""
    entries, (rows, columns) = np.sort(lists[row], order="intensity"), lists.frame_shape
    values = entries["intensity"]
    if len(entries):
        size = np.clip(8000 / len(entries), 2, 24 if name == "peaks" else 6)
        style: dict[str, Any] = {"marker": "o" if name == "peaks" else "s", "linewidths": 0}
        style["norm"] = LogNorm() if log and values[0] > 0 else Normalize()
        style["rasterized"] = len(entries) > _MOST_MARKERS
        drawn = ax.scatter(entries["col"], entries["row"], size, values, **style)
        ax.figure.colorbar(drawn, ax=ax, label=label, pad=0.02)
    ax.set(xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5), xlabel="Column", ylabel="Row")
    if max(rows, columns) <= 4 * min(rows, columns):
        ax.set_aspect("equal")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(whole_numbers())
    found = lists.found[row]
    text = f"{found:,} {name.removesuffix('s') if found == 1 else name}"
    return f"the first {len(entries):,} of {text}" if lists.overflowed[row] else text


def counts(ax: Axes, found: Any, along: RowAxis, label: str) -> None:
    """With the rows upwards, as a waterfall has them."""
    ax.plot(found, along.places, ".", markersize=5 if len(found) < 200 else 1.5, clip_on=False)
    ax.lines[-1].set_rasterized(len(found) > _MOST_MARKERS)
    ax.set_xlim(0, max(1.05 * np.max(found, initial=0, where=np.isfinite(found)), 1))
    ax.set_xlabel(label)
    ax.xaxis.set_major_locator(whole_numbers())
    along.mark(ax.yaxis)
    ax.grid(alpha=0.25)
