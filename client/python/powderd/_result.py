"""What comes back."""

import enum
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _lists
from ._errors import InvalidInputError
from ._lists import Lists

if TYPE_CHECKING:
    import xarray
    from matplotlib.axes import Axes

Floats: TypeAlias = NDArray[np.floating[Any]]
PlotKind: TypeAlias = Literal["pattern", "waterfall", "cake", "map", "region", "peaks", "pixels"]


class FrameStatus(enum.IntEnum):
    """The values of `Result.status`. Result files use the same numbers."""

    GOOD = 0
    BAD_CHUNK = 1
    MISSING = 2
    BAD_MONITOR = 3
    UNSUPPORTED = 4
    DROPPED = 5


@dataclass(frozen=True)
class FrameError:
    """Why a frame has no part in the results. `index` is as in its Result."""

    index: int
    status: FrameStatus
    message: str


@dataclass(frozen=True, eq=False)
class Region:
    """The peak between `low` and `high`, in `unit`, over a straight baseline: a value a row."""

    area: NDArray[np.float64]
    area_errors: NDArray[np.float64]
    centroid: NDArray[np.float64]
    width: NDArray[np.float64]
    low: float
    high: float
    unit: str


QUANTITIES = ("area", "area_errors", "centroid", "width")


@dataclass(frozen=True, eq=False)
class Background:
    """The pattern of which `scale` times was taken off each row."""

    intensity: NDArray[np.float64]
    sigma: NDArray[np.float64] | None
    """None without an error model."""
    scale: float


@dataclass(frozen=True, eq=False)
class MapAxis:
    """Where the motor `name` stood for each line or each column of a map."""

    name: str
    units: str
    positions: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Groups:
    """The frames of each row, by `group_by`. Rows are in the order of their values."""

    frames: NDArray[np.int64]
    starts: NDArray[np.int64]  # Each row's place in `frames`.


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The patterns of some frames: one row a frame, or a group of merged frames.

    Each output is [rows, bins], or [rows, azimuth_bins, bins] for a cake. A failed row is NaN.
    Reading an output or a list that was not asked for raises AttributeError.
    """

    radial: NDArray[np.float64]
    """Bin centres, in `unit`: those of a pattern, even round the ring, or of a cake's columns."""
    unit: str
    azimuthal: NDArray[np.float64] | None
    """The centres of a cake's rows, in `azimuthal_unit`."""
    index: NDArray[np.int64]
    """Each row's first frame: its position in a stream, and otherwise its number in the scan."""
    status: NDArray[np.uint8]
    """Each row's FrameStatus. A group is good if any frame is, or else fails as its first did."""
    good_frames: NDArray[np.int64]
    """How many frames went into each row."""
    invalid_pixels: NDArray[np.int64]
    """How many unmasked pixels of those frames were invalid."""
    errors: tuple[FrameError, ...]
    """Every failed frame, those in good groups too."""
    outputs: dict[str, Floats]
    """The arrays that were asked for, by name."""
    edges: NDArray[np.float64] | None = field(default=None, kw_only=True)
    """One more than `radial`, if the bins are logarithmic or were given by their edges."""
    azimuthal_unit: str = field(default="chi_deg", kw_only=True)
    sectors: NDArray[np.float64] | None = field(default=None, kw_only=True)
    """If a cake's rows are sectors: the low and the high end of each, as they were given."""
    average: str = field(default="mean", kw_only=True)
    """Of a bin's pixels: "mean", "clipped mean", "median" or "trimmed mean". A Watch cannot tell,
    and says "unknown"."""
    lists: dict[str, Lists] = field(default_factory=dict, kw_only=True)
    """Those of `pixels` and `peaks` that were asked for. Of several results, the first has them."""
    unreached: NDArray[np.bool_] | None = field(default=None, kw_only=True)
    """True for each bin of a pattern that no unmasked pixel reaches. None if there is none."""
    settings: dict[str, Any] = field(default_factory=dict, kw_only=True)
    """What decided the numbers, as in a file's `reduction/input`: "poni", "scans" and so on."""
    wavelength: float | None = field(default=None, kw_only=True)
    """In metres."""
    monitor: NDArray[np.float64] | None = field(default=None, kw_only=True)
    """Each row's monitor, summed over its good frames."""
    map_shape: tuple[int, int] | None = field(default=None, kw_only=True)
    """The rows and columns of a mesh scan. Its points are in lines, each from left to right."""
    map_axes: tuple[MapAxis, MapAxis] | None = field(default=None, kw_only=True)
    """Those of the rows and of the columns, where the map's motors are known."""
    metadata: dict[str, NDArray[Any]] = field(default_factory=dict, kw_only=True)
    """The kept values, one a row: numbers, or texts. One that is not known is NaN or empty. The
    array of a value that was stored once for all frames is read-only."""
    metadata_units: dict[str, str] = field(default_factory=dict, kw_only=True)
    """For each of those. Empty where they are not known."""
    regions: dict[str, Region] = field(default_factory=dict, kw_only=True)
    """By the names of the option `roi`. Of several results, only the first 1-D one has them."""
    background: Background | None = field(default=None, kw_only=True)
    """It is off `intensity` and in `sigma` already, while the sums are those of the sample."""
    others: tuple["Result", ...] = field(default=(), kw_only=True)
    """From `powderd.integrate`: those of further geometries, such as `with_pattern`'s cake.

    With clipping or quantiles, `with_pattern` puts the plain pattern here."""
    _groups: Groups | None = field(default=None, kw_only=True)
    _notes: dict[str, Any] = field(default_factory=dict, kw_only=True)  # What else a file records.

    @property
    def intensity(self) -> Floats:
        """sum_signal / sum_normalization."""
        return self._output("intensity")

    @property
    def sigma(self) -> Floats:
        """sqrt(sum_variance) / sum_normalization."""
        return self._output("sigma")

    @property
    def sum_signal(self) -> Floats:
        """The sum of weight * (pixel - dark)."""
        return self._output("sum_signal")

    @property
    def sum_normalization(self) -> Floats:
        """The sum of weight * normalization * monitor."""
        return self._output("sum_normalization")

    @property
    def count(self) -> Floats:
        """The sum of the weights. With quantiles, the number of pixels."""
        return self._output("count")

    @property
    def sum_variance(self) -> Floats:
        """The sum of weight**2 * variance."""
        return self._output("sum_variance")

    @property
    def std(self) -> Floats:
        """sqrt(sum_variance / sum_normalization2): the spread of one pixel."""
        return self._output("std")

    @property
    def sum_normalization2(self) -> Floats:
        """The sum of (weight * normalization * monitor)**2."""
        return self._output("sum_normalization2")

    @property
    def clipped(self) -> Floats:
        """How many pixels `sigma_clip` has dropped."""
        return self._output("clipped")

    @property
    def pixels(self) -> Lists:
        """Each frame's unmasked, valid pixels above the cut `pixels_above`."""
        return self._list("pixels", "pixels_above")

    @property
    def peaks(self) -> Lists:
        """Each frame's spots over the clipped background. `peaks.found` tells hits from misses."""
        return self._list("peaks", "peaks")

    def as_map(self, values: ArrayLike | None = None) -> NDArray[Any]:
        """The intensity, or any `values` with one entry a row, as [map rows, map columns, ...]."""
        if self.map_shape is None:
            raise InvalidInputError("this result is no map; `powder integrate --map` makes one")
        array = np.asarray(self.intensity if values is None else values)
        if array.shape[:1] != (len(self),):
            raise InvalidInputError(f"the map has {len(self)} points, the values {array.shape}")
        return array.reshape(self.map_shape + array.shape[1:])

    def unsubtracted(self) -> "Result":
        """The sample's patterns, with the background put back, and without the regions.

        A bin that was empty in the background stays empty.
        """
        if (taken := self.background) is None:
            raise InvalidInputError("this result has no background; see the option `background`")
        stored = {"intensity": np.asarray(self.intensity)}
        outputs = {"intensity": stored["intensity"] + taken.scale * taken.intensity}
        if taken.sigma is not None:
            stored["sigma"] = np.asarray(self.sigma)
            variance = np.square(self.sigma, dtype=np.float64) - (taken.scale * taken.sigma) ** 2
            outputs["sigma"] = np.sqrt(np.maximum(variance, 0))
        empty = self.intensity.dtype.type(self.settings.get("empty", np.nan))
        untouched = np.all([each == empty for each in stored.values()], 0) | (taken.scale == 0)
        for name, values in stored.items():
            outputs[name] = np.where(untouched, values, outputs[name]).astype(values.dtype)
        return replace(
            self,
            outputs=self.outputs | outputs,
            background=None,
            regions={},
            settings={k: v for k, v in self.settings.items() if not k.startswith("background")},
            others=tuple(each.unsubtracted() for each in self.others),
        )

    def save(
        self, path: str | os.PathLike[str], *, force: bool = False, unit: str | None = None
    ) -> None:
        """Writes NeXus (.h5, .nxs), or a file of each row, as `powder export` would.

        The endings are those of the option `output`. The axis is converted to the unit that an
        ending stands for, and in .dat and .csv to `unit`. Most formats need an error model. Only
        `force` replaces a result, and nothing replaces an input. The times in a bridge's result are
        not written, and only NeXus holds the lists, or a plain pattern beside a clipped one.
        """
        from ._save import save

        save(self, os.fsdecode(path), force, unit or "")

    def to_xarray(self) -> "xarray.Dataset":
        """The outputs by frame, azimuthal and radial, with the rows' status. Needs xarray.

        Unequal bins have the coordinates "radial_low" and "radial_high", and sectors
        "azimuthal_low" and "azimuthal_high".

        Kept values are coordinates, with "kept_" before a name that is taken. A region "peak" gives
        "peak_area" and so on. The lists are joined along the dimensions "pixel" and "peak", as
        "peaks_row" and so on, with the coordinate "peaks_frame".
        """
        from ._xarray import to_xarray

        return to_xarray(self)

    def plot(
        self,
        kind: PlotKind | None = None,
        *,
        row: int | None = None,
        radial_range: tuple[float, float] | None = None,
        axis: str | None = None,
        roi: str | None = None,
        quantity: Literal["area", "centroid", "width"] | None = None,
        log: bool = False,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draws on `ax`, or on a new pyplot figure, and returns the axes. Needs the extra `plot`.

        A pattern, with its error band, and a cake show one `row`: by default the first good one.
        A waterfall shows all rows, and a map each point's mean intensity within `radial_range`.
        The default `kind` is the one that suits the result. `log` scales the intensity.

        Sectors are a pattern with a curve for each, or a cake if there are over 12. Logarithmic
        bins get a logarithmic axis, and a map of grazing incidence one scale for both of its axes.

        A clipped or median pattern is drawn over the plain one, if `with_pattern` has made that.
        "peaks" and "pixels" show where those of one `row` lie in the frame. With no `kind`, a new
        figure has them beside a pattern or a cake, and their numbers beside a waterfall or a map.

        `axis` names a kept value, which takes the place of the frame's number: by default the one
        that the result is grouped by. `roi` draws the `quantity` of a region, as a map or against
        that axis. A map shows its regions by default: all in a new figure, or the first on `ax`.
        """
        from ._plot import Request, plot

        return plot(self, Request(kind, row, radial_range, axis, roi, quantity, log), ax)

    def __len__(self) -> int:
        return len(self.index)

    def __repr__(self) -> str:
        outputs = ", ".join([*self.outputs, *self.lists])
        return f"<powderd.Result: {len(self)} rows of {outputs}; {len(self.errors)} frames failed>"

    def _columns(self) -> list[NDArray[Any]]:
        """Every array that has an entry for each row."""
        peaks = [getattr(each, name) for each in self.regions.values() for name in QUANTITIES]
        own: list[Any] = [self.index, self.status, self.good_frames, self.invalid_pixels]
        own += [] if self.monitor is None else [self.monitor]
        for each in self.lists.values():
            own += [each.counts, each.found, each._starts]
        return [*own, *self.outputs.values(), *self.metadata.values(), *peaks]

    def _output(self, name: str) -> Floats:
        if name not in self.outputs:
            option = {"std": "std", "clipped": "sigma_clip"}.get(name, "error_model")
            raise AttributeError(
                f"the result has no {name}, only {', '.join(self.outputs)}; "
                f"see the options `outputs` and `{option}`"
            )
        return self.outputs[name]

    def _list(self, name: str, option: str) -> Lists:
        if name not in self.lists:
            raise AttributeError(f"the result has no {name}; see the option `{option}`")
        return self.lists[name]


def concatenate(parts: Sequence[Result]) -> Result:
    """The rows of one or more results of a geometry, in turn."""
    if len(parts) == 1:
        return parts[0]
    first = parts[0]

    def joined(names: Iterable[str], holders: Sequence[Any], get: Any = getattr) -> dict[str, Any]:
        return {name: np.concatenate([get(each, name) for each in holders]) for name in names}

    names = ["index", "status", "good_frames", "invalid_pixels"]
    names += ["monitor"] * all(part.monitor is not None for part in parts)
    return replace(
        first,
        errors=tuple(error for part in parts for error in part.errors),
        outputs=joined(first.outputs, [part.outputs for part in parts], dict.get),
        lists={
            name: _lists.concatenate([part.lists[name] for part in parts]) for name in first.lists
        },
        metadata=joined(first.metadata, [part.metadata for part in parts], dict.get),
        regions={
            name: replace(region, **joined(QUANTITIES, [part.regions[name] for part in parts]))
            for name, region in first.regions.items()
        },
        **joined(names, parts),
    )
