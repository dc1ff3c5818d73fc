"""What pyFAI's arguments mean to the daemon."""

import math
import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._errors import InvalidInputError, UnsupportedError
from ._units import is_grazing, is_periodic

_METHOD_WORDS = "no|split|pixel|bbox|full|histogram|lut|csr|csc|numpy|python|cython|ocl|opencl"
_ERROR_MODELS = ("no", "poisson", "poisson-counts", "azimuthal", "hybrid")


class Axis(NamedTuple):
    """One of a pixel's two coordinates. With no `bins`, it only selects pixels."""

    unit: Any
    bins: int | None
    ends: Sequence[float | None] | None
    """In the unit, but in degrees for an angle round the ring. None is an automatic end."""

    @classmethod
    def of(cls, unit: Any, bins: int | None, ends: Sequence[float | None] | None) -> "Axis":
        """For `ends` in the unit, whatever that is."""
        if ends is not None and is_periodic(unit) and str(unit).endswith("_rad"):
            ends = [None if end is None else math.degrees(end) for end in ends]
        return cls(unit, bins, ends)

    def range(self) -> list[float] | None:
        if self.ends is None:
            return None
        return [
            (math.inf if place else -math.inf) if end is None else float(end)
            for place, end in enumerate(self.ends)
        ]


def unit_pair(unit: Any, second: Any = "chi_deg") -> tuple[Any, Any]:
    if not isinstance(unit, tuple | list):
        return unit, second
    if len(unit) != 2:
        raise InvalidInputError(f"unit must be one unit or a pair of them, not {unit!r}")
    return unit[0], unit[1]


def binning(along: Axis, across: Axis) -> dict[str, Any]:
    """The options of a geometry. An angle round the ring is always its azimuth."""
    if along.bins is None:
        raise InvalidInputError(f"give the number of bins along {along.unit}")
    if is_periodic(along.unit) and is_periodic(across.unit):
        raise InvalidInputError(f"{along.unit} and {across.unit} both go round the ring")
    if is_periodic(along.unit) and across.bins is not None:
        along, across = across, along
    options = {"unit": along.unit, "bins": along.bins}
    if is_periodic(along.unit):
        ranges = {"radial_range": across.range(), "azimuth_range": along.range()}
        return options | ranges | {"radial_unit": across.unit}
    is_usual = str(across.unit) == "chi_deg" and not is_grazing(along.unit)
    if not is_usual and (across.bins is not None or across.ends is not None):
        options["azimuth_unit"] = across.unit
    ranges = {"radial_range": along.range(), "azimuth_range": across.range()}
    return options | ranges | {"azimuth_bins": across.bins}


def polarization_of(factor: Any) -> dict[str, Any]:
    """The options for a factor, or for that and the offset of its axis in radians."""
    factor = np.asarray(factor).tolist()
    factor, offset = factor if np.shape(factor) == (2,) else (factor, 0)
    return {"polarization": factor, "polarization_offset": math.degrees(offset) or None}


def split_of(method: Any) -> Any:
    """The pixel splitting of a method. The rest of it only tells pyFAI how to get its sums."""
    if not getattr(method, "weighted_average", True):
        raise UnsupportedError("powderd has no unweighted average")
    if isinstance(method, str) and method.count(",") > 1:
        method = method.split(",")
    if method is None or method == "splitpixel":
        return "full"
    if isinstance(method, str):
        name = method.lower()
        if re.fullmatch(f"({_METHOD_WORDS}|[cg]pu|[_,0-9])+", name):
            is_boxed = method == "csr" or "lut" in name or ("csr" in name and "ocl" in name)
            stated = (split for split in ("bbox", "full", "no") if split in name)
            return next(stated, "bbox" if is_boxed else "no")
    elif hasattr(method, "split") or (isinstance(method, tuple | list) and len(method) > 2):
        split = method.split if hasattr(method, "split") else method[len(method) == 5]
        if (split := str(split).strip().lower().removesuffix("split")) in ("no", "bbox", "full"):
            return split
    raise InvalidInputError(
        f"powderd has no method {method!r}; give one that splits by no, bbox or full, such as "
        "'full_csr' or ('bbox', 'csr', 'cython')"
    )


def error_model_of(model: Any, variance: Any) -> Any:
    name = str(getattr(model, "name", model) or "no").lower()
    if variance is not None or name not in _ERROR_MODELS:
        asked = f"error_model {name!r}" if variance is None else "variance array"
        raise UnsupportedError(f"powderd has no {asked}; use error_model='poisson' or 'azimuthal'")
    return None if name == "no" else name


def outputs_for(error_model: str | None, reduction: Collection[str]) -> list[str]:
    """Those that a result of pyFAI's has."""
    outputs = ["intensity", "sum_signal", "sum_normalization", "count"]
    if error_model is not None:
        outputs += ["sigma", "sum_variance", "std"]
    if error_model is not None or reduction:
        outputs.append("sum_normalization2")
    return outputs + ["clipped"] * ("sigma_clip" in reduction)


def quantiles_of(percentile: Any) -> tuple[float, float]:
    ends = np.ravel(percentile)
    is_usable = ends.dtype.kind in "iuf" and len(ends) in (1, 2)
    if not (is_usable and ends.min() >= 0 and ends.max() <= 100):
        raise InvalidInputError(
            f"percentile must be a number from 0 to 100, or a pair of them, not {percentile!r}"
        )
    return float(ends.min()) / 100, float(ends.max()) / 100


def _as_frame(frame: Any) -> NDArray[Any]:
    """pyFAI rounds all pixels to float32, so those of 64 bits need not fit into 32."""
    pixels: NDArray[Any] = np.asanyarray(frame)
    is_wide = pixels.dtype.kind in "iu" and pixels.itemsize == 8
    return pixels.astype(np.float32) if is_wide or pixels.dtype == bool else pixels


def first_and_stack(data: Any) -> tuple[NDArray[Any], Any]:
    """The first frame, and all of them unless `data` is just that one."""
    if hasattr(data, "header"):  # An image of fabio's.
        data = data.data
    first = data[0] if hasattr(data, "__len__") and len(data) else 0
    if np.ndim(first) == 1:
        return _as_frame(data), None
    if np.ndim(first) != 2:
        raise InvalidInputError("data must be a 2-D frame, or a stack of one or more")
    frame = _as_frame(first)
    if frame is first or not isinstance(data, np.ndarray | Sequence):
        return frame, data
    return frame, map(_as_frame, data)


def as_image(name: str, value: Any, shape: tuple[int, ...]) -> NDArray[Any] | None:
    """A mask or a correction."""
    if value is None:
        return None
    image = np.asarray(value)
    if image.dtype.kind not in "biuf" or image.shape != shape:
        raise InvalidInputError(
            f"{name} must be numbers in the frames' shape {shape}, not {image.dtype} in the shape "
            f"{image.shape}"
        )
    return np.where(np.ma.getmask(value), np.nan, image) if np.ma.is_masked(value) else image


def valid_range(frame: NDArray[Any], mask: NDArray[Any] | None, is_marking: bool) -> dict[str, Any]:
    """The limit that leaves out negative values if those are markers.

    Where they are common, as in gaps or after a subtraction, some rows of `frame` decide by the
    rule of `powder`. Otherwise it goes by whether the detector `is_marking` with them.
    """
    if frame.dtype.kind not in "if":
        return {}
    rows = slice(None, None, max(1, frame.size >> 17))
    sample = np.array(frame[rows], np.float32, order="C")
    if mask is not None:
        sample[mask[rows] != 0] = np.nan
    least = None if is_marking else -np.inf
    if 1000 * np.count_nonzero(sample < 0) > sample.size:
        sample[sample <= -(2**31)] = np.nan
        least = 0 if _core.negatives_are_markers(sample) else -np.inf
    return {"min_valid": least}
