"""Merges every N frames into one pattern: summed signal over summed normalization."""

from dataclasses import replace

import numpy as np

from ._options import Settings
from ._result import Floats, FrameError, FrameStatus, Result, concatenate


class _Group:
    """The float64 sums of some frames, added in frame order so that batching cannot change them."""

    def __init__(self, first: Result, row: int) -> None:
        self.first = first
        self.index = int(first.index[row])
        self.frames = 0
        self.invalid_pixels = 0
        self.errors: list[FrameError] = []
        self.sums = {name: np.zeros(array.shape[1:]) for name, array in first.outputs.items()}

    def add(self, batch: Result, row: int, error: FrameError | None) -> None:
        self.frames += 1
        if error is not None:
            self.errors.append(error)
            return
        self.invalid_pixels += int(batch.invalid_pixels[row])
        for name, array in batch.outputs.items():
            self.sums[name] += array[row]

    def output(self, name: str, empty: float | None) -> Floats:
        if name in self.sums:
            return self.sums[name]
        above = (
            self.sums["sum_signal"] if name == "intensity" else np.sqrt(self.sums["sum_variance"])
        )
        below = self.sums["sum_normalization"]
        if empty is not None:
            return np.where(below == 0, empty, above / below)
        unreached = False if self.first.unreached is None else self.first.unreached
        return np.where(below == 0, np.where(unreached, 0, np.nan), above / below)

    def row(self, settings: Settings) -> Result:
        good = self.frames - len(self.errors)
        outputs = {}
        for name in settings.outputs:
            values = self.output(name, settings.empty)
            values = values if good else np.full_like(values, np.nan)
            outputs[name] = values.astype(settings.float_type)[np.newaxis]
        return replace(
            self.first,
            index=np.array([self.index], np.int64),
            status=np.array([FrameStatus.GOOD if good else self.errors[0].status], np.uint8),
            good_frames=np.array([good], np.int64),
            invalid_pixels=np.array([self.invalid_pixels], np.int64),
            errors=tuple(self.errors),
            outputs=outputs,
        )


class Merger:
    """Merges the results of one geometry."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._group: _Group | None = None

    def add(self, batch: Result) -> Result | None:
        """Takes the next frames, and returns the groups that they complete."""
        errors = {error.index: error for error in batch.errors}
        rows = []
        with np.errstate(all="ignore"):  # Empty bins and infinite pixels are no mistake.
            for row, index in enumerate(batch.index.tolist()):
                self._group = self._group or _Group(batch, row)
                self._group.add(batch, row, errors.get(index))
                if self._group.frames == self._settings.merge:
                    rows.append(self._group.row(self._settings))
                    self._group = None
        return concatenate(rows) if rows else None

    def finish(self) -> Result | None:
        """The last group, if it is short."""
        with np.errstate(all="ignore"):
            return self._group.row(self._settings) if self._group else None
