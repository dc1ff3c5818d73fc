"""The options of a stream."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.typing import DTypeLike

from . import _core, _keywords
from ._checks import one_of
from ._errors import InvalidInputError
from ._stand_ins import PIXEL_TYPES

_PLAIN_OUTPUTS = ("intensity", "sum_signal", "sum_normalization", "count")
_ERROR_OUTPUTS = ("sigma", "sum_variance")
_FROM_TABLE = (_keywords.names("pixels", "results") - {"sums"}) | {
    *("as_stored", "wavelength", "orientation", "name", "priority", "shared")
}


class StreamOptions(TypedDict, total=False):
    """The keyword arguments of `Geometry.integrate` and `stream`. None means the default."""

    dtype: DTypeLike | None
    """The pixel type: 8, 16 or 32-bit integers, or float32. Required for chunks in memory."""
    outputs: Sequence[str] | None
    """The arrays of the Result. Default: intensity, sum_signal, sum_normalization and count, and
    with an error model also sigma and sum_variance."""
    float_type: DTypeLike | None
    """Their type: float64, the default, or float32."""
    error_model: Literal["none", "poisson", "poisson-counts"] | None
    """A pixel's variance: max(pixel, 1) as in pyFAI, or max(pixel, 0). Default: none."""
    dummy: float | Literal[False] | None
    """A value of invalid pixels, beside the markers of the pixel type and the detector. False turns
    those markers off."""
    delta_dummy: float | None
    """How far from `dummy` a pixel is still invalid. Default: 0."""
    min_valid: float | None
    """Pixels below this are invalid too. It alone then decides about negative values."""
    max_valid: float | None
    """Pixels above this are invalid too."""
    empty: float | None
    """The intensity and sigma of a bin with no valid pixel. Default: NaN where invalid pixels have
    emptied it, and 0 where no pixel reaches it."""
    monitor: float | Iterable[float] | None
    """Multiplies the normalization: one value, or one for each frame, missing ones included."""
    merge: int | None
    """Makes one row of every so many frames."""
    name: str | None
    """Names the job in the daemon's log, and to viewers."""
    priority: Literal["live", "bulk"] | None
    """A bulk stream takes what live ones leave of the devices. Default: live."""
    shared: bool | None
    """Lets other users list and watch the stream. Default: only this user and root can."""
    mask_only: bool | None
    """For scans in files, like the next three. Leaves the file's own mask out."""
    as_stored: bool | None
    """Applies no offset or scale of the file's, and overlooks what cannot be applied."""
    wavelength: Literal["poni"] | None
    """Insists on the geometry's wavelength, where the file has another."""
    orientation: Literal[3] | None
    """Insists on the frames as they are stored, where they fit the geometry only upside down."""


@dataclass(frozen=True)
class Settings:
    """StreamOptions, checked, with the defaults filled in."""

    native: _core.Options
    pixel_type: np.dtype[Any] | None
    monitor: float | Iterable[float] | None
    markers: bool
    merge: int
    outputs: tuple[str, ...]
    float_type: np.dtype[Any]


def _pixel_type(value: DTypeLike | None) -> np.dtype[Any] | None:
    if value is None:
        return None
    dtype = np.dtype(value)
    one_of("dtype", dtype.name, PIXEL_TYPES)
    if dtype != dtype.newbyteorder("<"):
        raise InvalidInputError("chunks must be little-endian; send arrays, and give no dtype")
    return dtype


def _outputs(asked: Sequence[str] | None, has_errors: bool) -> tuple[str, ...]:
    if asked is None:
        return _PLAIN_OUTPUTS + (_ERROR_OUTPUTS if has_errors else ())
    outputs = (asked,) if isinstance(asked, str) else tuple(dict.fromkeys(asked))
    if not outputs:
        raise InvalidInputError("outputs is empty")
    for name in outputs:
        one_of("an output", name, _core.output_names())
        if name in _ERROR_OUTPUTS and not has_errors:
            raise InvalidInputError(f"the output {name} needs an error_model")
    return outputs


def settings(options: StreamOptions) -> Settings:
    rest: dict[str, Any] = {**options, "name": options.get("name") or None}
    dtype, asked, monitor = (rest.pop(name, None) for name in ("dtype", "outputs", "monitor"))
    several = monitor if isinstance(monitor, list | tuple) else [monitor]
    if any(map(_keywords.is_path, several)):
        raise InvalidInputError(
            "a stream's monitor is one number, or one for each frame; powderd.integrate takes names"
        )
    float_type = np.dtype(np.float64 if (given := rest.get("float_type")) is None else given)
    rest |= {"float_type": float_type.name, "priority": rest.get("priority") or "live"}
    words = _keywords.words(rest, _FROM_TABLE)
    if words.get("orientation", ["3"]) != ["3"]:
        raise InvalidInputError(
            "a stream cannot turn its geometry; give `register` the orientation"
        )
    native = _keywords.options(words, connected=True)
    outputs = _outputs(asked, rest.get("error_model") not in (None, "none"))
    native.set_outputs(outputs)
    markers = words.get("no_dummy") != ["true"]
    merge = int(rest.get("merge") or 1)
    return Settings(native, _pixel_type(dtype), monitor, markers, merge, outputs, float_type)
