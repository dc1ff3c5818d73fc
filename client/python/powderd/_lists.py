"""The pixels or the peaks of each frame, whose number varies."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, SupportsIndex, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

from ._errors import warn

Entries: TypeAlias = np.recarray[Any, Any]

# By the name of each list.
FIELDS = {"pixels": ("row", "col", "intensity"), "peaks": ("row", "col", "intensity", "sigma")}


@dataclass(frozen=True, eq=False, repr=False)
class Lists:
    """The pixels or the peaks of each row of a Result, in the order of the frame's pixels.

        spots = result.peaks[7]  # A NumPy record array.
        pyplot.scatter(spots.col, spots.row, c=spots.intensity)
        hits = result.peaks[result.peaks.found >= 10]  # Lists again, as a slice gives.

    A pixel has its `row` and `col`, and its stored value as `intensity`. A peak has those of its
    centre of mass, its corrected `intensity` over the background, and the `sigma` of that. The
    list of a failed row is empty.
    """

    counts: NDArray[np.int64]
    """The length of each list."""
    found: NDArray[np.int64]
    """How many each frame had. Its list has only the first `max_pixels` or `max_peaks` of them."""
    frame_shape: tuple[int, int]
    _starts: NDArray[np.int64]  # Of each list in the columns.
    _columns: Mapping[str, Any]  # Arrays, or datasets that are read as they are used.

    @classmethod
    def _of(
        cls,
        columns: Mapping[str, Any],
        counts: Any,
        found: Any,
        frame_shape: Sequence[int],
        starts: Any = None,
    ) -> "Lists":
        """Without `starts`, the columns have the lists in turn."""
        counts, (rows, width) = np.array(counts, np.int64), map(int, frame_shape)
        starts = np.cumsum(counts) - counts if starts is None else np.array(starts, np.int64)
        return cls(counts, np.array(found, np.int64), (rows, width), starts, columns)

    @property
    def overflowed(self) -> NDArray[np.bool_]:
        """True for each list that was cut."""
        return self.found > self.counts

    def joined(self) -> Entries:
        """All lists in turn. `np.repeat(result.index, counts)` gives each entry's frame."""
        starts, ends = self._starts, self._starts + self.counts
        apart = np.flatnonzero(starts[1:] != ends[:-1])
        firsts, lasts = np.r_[0, apart + 1], np.r_[apart, -1]
        return self._read([*zip(starts[firsts], ends[lasts], strict=True)] if len(self) else [])

    @overload
    def __getitem__(self, rows: slice | Sequence[int] | NDArray[Any]) -> "Lists": ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, rows: SupportsIndex) -> Entries: ...
    def __getitem__(self, rows: Any) -> "Entries | Lists":
        if isinstance(rows, slice) or np.ndim(rows) == 1:
            counts, found, starts = self.counts[rows], self.found[rows], self._starts[rows]
            return replace(self, counts=counts, found=found, _starts=starts)
        if not hasattr(rows, "__index__"):
            raise TypeError(
                f"lists are picked by their rows, not by {rows!r}; a list has the fields, as in "
                "result.peaks[0].intensity"
            )
        start = self._starts[row := operator.index(rows)]
        return self._read([(start, start + self.counts[row])])

    def __iter__(self) -> Iterator[Entries]:
        return (self[row] for row in range(len(self)))

    def __len__(self) -> int:
        return len(self.counts)

    def __repr__(self) -> str:
        return (
            f"<powderd.Lists: {len(self)} rows with {self.counts.sum()} entries of "
            f"{', '.join(self._columns)}; {self.overflowed.sum()} were cut>"
        )

    def _read(self, spans: Sequence[tuple[int, int]]) -> Entries:
        types = [(name, column.dtype) for name, column in self._columns.items()]
        entries: Entries = np.recarray(sum(end - start for start, end in spans), types)
        done = 0
        for start, end in spans:
            for name, column in self._columns.items():
                entries[name][done : done + end - start] = column[start:end]
            done += end - start
        return entries


def warn_if_cut(name: str, lists: Lists, index: NDArray[np.int64]) -> bool:
    """Returns whether a list was. `index` has the rows' frames."""
    cut = np.flatnonzero(lists.overflowed)
    if len(cut):
        row = cut[0]
        warn(
            f"frame {index[row]} has {lists.found[row]} {name}, and max_{name} has cut its list to "
            f"{lists.counts[row]}; `{name}.overflowed` marks every such row"
        )
    return bool(len(cut))


def pixel_columns(
    index: NDArray[np.uint32], bits: NDArray[np.uint32], dtype: str, frame_shape: tuple[int, int]
) -> dict[str, NDArray[Any]]:
    """From the entries as they travel, and in the types that a file has."""
    place = np.uint16 if max(frame_shape) < 1 << 16 else np.uint32
    row, col = (each.astype(place) for each in np.divmod(index, frame_shape[1]))
    values = bits.view(dtype) if dtype == "float32" else bits.astype(dtype)
    return {"row": row, "col": col, "intensity": values}


def joined_columns(parts: Sequence[Mapping[str, Any]]) -> dict[str, NDArray[Any]]:
    """A part with no entry has no say in the type of the values."""
    filled = [part for part in parts if len(part["row"])] or parts[-1:]
    return {name: np.concatenate([part[name] for part in filled]) for name in filled[0]}


def concatenate(parts: Sequence[Lists]) -> Lists:
    """The rows of lists in memory, in turn."""
    sizes = [len(part._columns["row"]) for part in parts]
    offsets = np.cumsum(sizes) - sizes
    return replace(
        parts[0],
        counts=np.concatenate([part.counts for part in parts]),
        found=np.concatenate([part.found for part in parts]),
        _starts=np.concatenate([p._starts + at for p, at in zip(parts, offsets, strict=True)]),
        _columns=joined_columns([part._columns for part in parts]),
    )
