"""Has pyFAI build a matrix, and steers round the faults that the daemon's builder lacks."""

import math
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from pyFAI.ext.splitPixelFullCSC import FullSplitCSC_1d, FullSplitCSC_2d
from scipy.sparse import csc_matrix

from ._errors import InvalidInputError
from ._matrix import Matrix, from_engine

_STRETCH = 1 + 2**-23  # By which pyFAI moves the upper end of a range, so as to hold it.
_MAX_MARGIN = 1000

Interval = tuple[float, float]


class Binning(Protocol):
    """The options that shape a matrix."""

    @property
    def bins(self) -> int: ...
    @property
    def azimuth_bins(self) -> int | None: ...
    @property
    def split(self) -> str: ...
    @property
    def radial_range(self) -> Interval | None: ...
    @property
    def azimuth_range(self) -> Interval | None: ...


@dataclass(frozen=True)
class _Axis:
    """Bins in pyFAI's internal unit. Its end bins take in what lies beyond them, so it is given
    `margin` more at each end, which are cut off again."""

    bins: int
    ends: Interval | None = None
    margin: int = 0

    @property
    def width(self) -> float:
        assert self.ends
        low, high = self.ends
        return ((high * _STRETCH if high > 0 else high / _STRETCH) - low) / self.bins

    def padded(self, shift: float = 0) -> Interval | None:
        """The range that gives pyFAI these bins, moved by `shift`, and the margins."""
        if self.ends is None or not (self.margin or shift):
            return self.ends
        low = self.ends[0] + shift
        end = low + (self.bins + self.margin) * self.width
        return low - self.margin * self.width, end / _STRETCH if end > 0 else end * _STRETCH

    def holding(self, extents: NDArray[Any]) -> "_Axis":
        """With margins for pixels this wide, since `full` counts all of one that is cut."""
        if not self.margin:
            return self
        widest = float(extents[np.isfinite(extents)].max(initial=0)) / self.width
        return replace(self, margin=math.ceil(min(max(widest, self.margin), _MAX_MARGIN)))


def _checked(name: str, ends: Interval | None) -> Interval | None:
    """None if both ends are automatic."""
    if ends is None:
        return None
    low, high = ends
    if math.isnan(low) or math.isnan(high) or low == high:
        raise InvalidInputError(f"the {name} range {low:g} to {high:g} is empty")
    if name == "azimuth" and 360 + 1e-9 < abs(high - low) < math.inf:
        raise InvalidInputError(
            f"the azimuth range {low:g} to {high:g} is more than a turn; "
            "the whole turn is -180 to 180"
        )
    return None if math.isinf(low) and math.isinf(high) else ends


def _sector(degrees: Interval) -> Interval:
    """In radians. The upper end passes pi if the range crosses the cut."""
    low, high = ((end + 180) % 360 - 180 for end in degrees)
    if math.isclose(abs(degrees[1] - degrees[0]), 360, rel_tol=1e-12):
        high = low
    return math.radians(low), math.radians(high if high > low else high + 360)


def build_matrix(ai: Any, recipe: Binning, unit: Any, mask: NDArray[np.bool_]) -> Matrix:
    """The matrix of what lies within the recipe's ranges, which must hold an unmasked pixel."""
    return _Builder(ai, recipe, unit, mask).build()


class _Builder:
    def __init__(self, ai: Any, recipe: Binning, unit: Any, mask: NDArray[np.bool_]) -> None:
        self._ai, self._recipe, self._unit, self._mask = ai, recipe, unit, mask
        self._radial_range = _checked("radial", recipe.radial_range)
        self._degrees = _checked("azimuth", recipe.azimuth_range)
        if self._degrees or recipe.azimuth_bins:
            # Or pyFAI would derive chi from the rounded corners that the units of d leave behind.
            ai.center_array(mask.shape, "chi_rad")

    def build(self) -> Matrix:
        radial, azimuthal = self._radial_axis(), self._azimuthal_axis()
        if self._recipe.split == "full" and (radial.margin or (azimuthal and azimuthal.margin)):
            radial, azimuthal = self._with_room_for_outlines(radial, azimuthal)
        parts = [self._part(radial, azimuthal, *turn) for turn in self._turns(azimuthal)]
        matrix = parts[0] if len(parts) == 1 else _sum(parts)
        if not matrix.data.any():
            raise self._no_pixel()
        if self._recipe.azimuth_bins is None:
            return replace(matrix, azimuth_bins=None, azimuth_axis=None)
        return matrix

    def _radial_axis(self) -> _Axis:
        if self._radial_range is None:
            return _Axis(self._recipe.bins)
        low, high = sorted(end / self._unit.scale for end in self._radial_range)
        if math.isinf(high - low):
            covered = self._covered()[0]
            low, high = (
                covered[0] if math.isinf(low) else low,
                covered[1] if math.isinf(high) else high,
            )
            if not low < high:
                raise self._no_pixel()
        return _Axis(self._recipe.bins, (low, high), margin=2)

    def _azimuthal_axis(self) -> _Axis | None:
        """A sector's pattern is a cake with one bin. A whole turn leaves nothing out."""
        bins = self._recipe.azimuth_bins
        if self._degrees is None:
            return _Axis(bins) if bins else None
        low, high = self._degrees
        if math.isinf(high - low):
            covered = self._covered()[1]
            low = max(covered[0], high - 360) if math.isinf(low) else low
            high = min(covered[1], low + 360) if math.isinf(high) else high
            if not low < high:
                raise self._no_pixel()
        axis = _Axis(bins or 1, _sector((low, high)))
        if axis.bins * axis.width < math.tau - 1e-12:
            return replace(axis, margin=2)
        return axis if bins else None

    def _with_room_for_outlines(
        self, radial: _Axis, azimuthal: _Axis | None
    ) -> tuple[_Axis, _Axis | None]:
        corners = self._corners()[~self._mask]
        if radial.ends:
            low, high = corners[..., 0].min(-1), corners[..., 0].max(-1)
            first, last = radial.ends
            is_cut = ((low < first) & (high > first)) | ((low < last) & (high > last))
            radial = radial.holding(high[is_cut] - low[is_cut])
            corners = corners[(high >= first) & (low <= last)]
        chi = corners[..., 1]
        extents = np.minimum(np.ptp(chi, -1), np.ptp(chi % math.tau, -1))
        return radial, azimuthal and azimuthal.holding(extents)

    def _turns(self, azimuthal: _Axis | None) -> list[tuple[float, NDArray[np.bool_]]]:
        """pyFAI sees nothing across the cut, so the axis is moved there by whole turns. Returns
        each shift, with the mask to use for it."""
        mask = self._mask
        if azimuthal is None or azimuthal.ends is None:
            return [(0, mask)]
        low, high = azimuthal.ends
        if azimuthal.margin:
            turns = (0,) if -math.pi < low and high < math.pi else (0, -1, 1, -2)
            return [
                (n * math.tau, mask)
                for n in turns
                if low < (1 - n) * math.tau and high > -(1 + n) * math.tau
            ]
        if low == -math.pi:
            return [(0, mask)]
        # On a whole turn, each pixel is on the side where its middle is.
        middle = self._ai.center_array(mask.shape, "chi_rad")
        if self._recipe.split == "full":
            chi = self._corners()[..., 1].astype(np.float64)
            middle = np.where(np.ptp(chi, -1) < math.pi, chi.mean(-1), middle)
        return [(0, mask | (middle < low)), (-math.tau, mask | (middle >= low))]

    def _part(
        self, radial: _Axis, azimuthal: _Axis | None, shift: float, mask: NDArray[np.bool_]
    ) -> Matrix:
        bins = radial.bins + 2 * radial.margin
        if azimuthal is None:
            return _cropped(
                from_engine(self._engine(bins, mask, radial.padded())), radial.margin, 0
            )
        if radial.ends is None and mask is not self._mask:
            radial = replace(radial, ends=self._covered()[0])
        shape = bins, azimuthal.bins + 2 * azimuthal.margin
        engine = self._engine(shape, mask, radial.padded(), azimuthal.padded(shift))
        return _cropped(from_engine(engine), radial.margin, azimuthal.margin)

    def _engine(
        self,
        bins: int | tuple[int, int],
        mask: NDArray[np.bool_],
        radial: Interval | None = None,
        sector: Interval | None = None,
    ) -> Any:
        ai, unit, split = self._ai, self._unit, self._recipe.split
        shared = {
            "mask": mask.view(np.int8),
            "pos0_range": radial,
            "pos1_range": sector,
            "unit": unit,
        }
        if split != "full" or (sector is None and unit.space != "d"):
            return ai.setup_sparse_integrator(
                mask.shape, bins, split=split, algo="CSC", scale=False, **shared
            )
        # That method would move a corner across the cut by 360 radians. Nor does it know that d
        # falls outwards, which reverses each outline as a mirror does.
        is_reversed = (ai.detector.orientation in (2, 4)) != (unit.space == "d")
        return (FullSplitCSC_1d if isinstance(bins, int) else FullSplitCSC_2d)(
            self._corners(),
            bins=bins,
            allow_pos0_neg=not unit.positive,
            orientation=2 if is_reversed else 3,
            **shared,
        )

    def _corners(self) -> Any:
        """[rows, columns, 4, 2], with the radial coordinate first and chi second."""
        return self._ai.array_from_unit(self._mask.shape, "corner", self._unit, scale=False)

    def _covered(self) -> tuple[Interval, Interval]:
        """pyFAI's automatic ranges: the radial one in its internal unit, and chi in degrees."""
        engine = self._engine((1, 1), self._mask)
        low, high = math.degrees(engine.pos1_min), math.degrees(engine.pos1_maxin)
        return (engine.pos0_min, engine.pos0_maxin), (max(low, -180), min(high, 180))

    def _fan(self) -> Interval:
        """All of chi but its widest gap, in degrees. It may end past 180."""
        chi = np.unique(np.degrees(self._corners()[..., 1][self._mask == 0]))
        if chi.size < 2:
            return -180, 180
        gaps = np.diff(chi, append=chi[0] + 360)
        last = int(gaps.argmax())
        if last == chi.size - 1:
            return float(chi[0]), float(chi[last])
        # Corners lie apart even where the pixels close the ring.
        is_gap = gaps[last] > 5
        return (float(chi[last + 1]), float(chi[last]) + 360) if is_gap else (-180, 180)

    def _no_pixel(self) -> InvalidInputError:
        (low, high), chi = self._covered()[0], self._fan()
        ranges = {"radial": self._radial_range, "azimuth": self._degrees}
        asked = [f"the {name} range {r[0]:g} to {r[1]:g}" for name, r in ranges.items() if r]
        scale = self._unit.scale
        return InvalidInputError(
            f"no pixel lies in {' and '.join(asked) or 'any bin'}: the unmasked pixels cover "
            f"{low * scale:g} to {high * scale:g} {self._unit.name}"
            + (f" and {chi[0]:g} to {chi[1]:g} degrees" if self._degrees else "")
        )


def _cropped(matrix: Matrix, margin: int, azimuth_margin: int) -> Matrix:
    """Without that many bins at each end of its axes."""
    if not (margin or azimuth_margin):
        return matrix
    bins, rows = matrix.bins - 2 * margin, (matrix.azimuth_bins or 1) - 2 * azimuth_margin
    row, column = np.divmod(matrix.indices, matrix.bins)
    row, column = row - azimuth_margin, column - margin
    kept = np.flatnonzero((row >= 0) & (row < rows) & (column >= 0) & (column < bins))
    assert matrix.axis is not None
    chi = matrix.azimuth_axis
    return replace(
        matrix,
        indptr=np.searchsorted(kept, matrix.indptr),
        indices=row[kept] * bins + column[kept],
        data=matrix.data[kept],
        bins=bins,
        azimuth_bins=matrix.azimuth_bins and rows,
        axis=matrix.axis[margin:][:bins],
        azimuth_axis=None if chi is None else chi[azimuth_margin:][:rows],
    )


def as_sparse(matrix: Matrix) -> Any:
    shape = matrix.bins * (matrix.azimuth_bins or 1), len(matrix.indptr) - 1
    return csc_matrix((matrix.data, matrix.indices, matrix.indptr), shape)


def _sum(parts: list[Matrix]) -> Matrix:
    """With the axes of the first."""
    total = sum(map(as_sparse, parts[1:]), as_sparse(parts[0]))
    return replace(parts[0], indptr=total.indptr, indices=total.indices, data=total.data)
