"""What comes back."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Floats: TypeAlias = NDArray[np.floating[Any]]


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
    """Why a frame has no part in the results. `index` is its position in the stream."""

    index: int
    status: FrameStatus
    message: str


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The patterns of some frames: one row a frame, or a group of merged frames.

    Each output is [rows, bins], or [rows, azimuth_bins, bins] for a cake. A failed row is NaN.
    Reading an output that was not asked for raises AttributeError.
    """

    radial: NDArray[np.float64]
    """Bin centres, in `unit`."""
    unit: str
    azimuthal: NDArray[np.float64] | None
    """Bin centres in degrees, for a cake."""
    index: NDArray[np.int64]
    """The position in the stream of each row's first frame."""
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
    unreached: NDArray[np.bool_] | None = field(default=None, kw_only=True)
    """True for each bin of a pattern that no unmasked pixel reaches. None if there is none."""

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
        """The sum of the weights."""
        return self._output("count")

    @property
    def sum_variance(self) -> Floats:
        """The sum of weight**2 * variance."""
        return self._output("sum_variance")

    def plot(
        self,
        kind: Literal["pattern", "waterfall", "cake", "map"] | None = None,
        *,
        row: int | None = None,
        radial_range: tuple[float, float] | None = None,
        log: bool = False,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draws on `ax`, or on a new pyplot figure, and returns the axes. Needs the extra `plot`.

        A pattern, with its error band, and a cake show one `row`: by default the first good one.
        A waterfall shows all rows, and a map each point's mean intensity within `radial_range`.
        The default `kind` is the one that suits the result. `log` scales the intensity.
        """
        from ._plot import plot

        return plot(self, kind, row, radial_range, log, ax)

    def __len__(self) -> int:
        return len(self.index)

    def __repr__(self) -> str:
        outputs = ", ".join(self.outputs)
        return f"<powderd.Result: {len(self)} rows of {outputs}; {len(self.errors)} frames failed>"

    def _output(self, name: str) -> Floats:
        if name not in self.outputs:
            raise AttributeError(
                f"the result has no {name}, only {', '.join(self.outputs)}; "
                "see the options `outputs` and `error_model`"
            )
        return self.outputs[name]


def concatenate(parts: Sequence[Result]) -> Result:
    """The rows of one or more results of a geometry, in turn."""
    if len(parts) == 1:
        return parts[0]
    return replace(
        parts[0],
        index=np.concatenate([part.index for part in parts]),
        status=np.concatenate([part.status for part in parts]),
        good_frames=np.concatenate([part.good_frames for part in parts]),
        invalid_pixels=np.concatenate([part.invalid_pixels for part in parts]),
        errors=tuple(error for part in parts for error in part.errors),
        outputs={
            name: np.concatenate([part.outputs[name] for part in parts])
            for name in parts[0].outputs
        },
    )
