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
_SPREAD_OUTPUTS = ("std", "sum_normalization2")
_FROM_TABLE = (_keywords.names("pixels", "results", "spots") - {"sums"}) | {
    *("with_pattern", "as_stored", "wavelength", "orientation", "name", "priority", "shared")
}


class StreamOptions(TypedDict, total=False):
    """The keyword arguments of `Geometry.integrate` and `stream`. None means the default."""

    dtype: DTypeLike | None
    """The pixel type: 8, 16 or 32-bit integers, or float32. Required for chunks in memory."""
    outputs: Sequence[str] | None
    """The arrays of the Result. Default: intensity, sum_signal, sum_normalization and count, and
    with an error model also sigma and sum_variance. `std` adds std and sum_normalization2, and
    clipping adds clipped."""
    float_type: DTypeLike | None
    """Their type: float64, the default, or float32."""
    error_model: Literal["none", "poisson", "poisson-counts", "azimuthal", "hybrid"] | None
    """A pixel's variance: max(pixel, 1) as in pyFAI, max(pixel, 0), or from the scatter along the
    ring. "hybrid" is "poisson", but clips by the scatter. Default: none."""
    std: bool | None
    """Also gives the spread of one pixel, as "azimuthal" and "hybrid" do unasked."""
    sigma_clip: float | None
    """Leaves out the pixels that are over so many sigmas from their bin's mean. The geometry must
    be registered with split="no"."""
    clip_rounds: int | None
    """Clips at most so often. Default: 5."""
    median: bool | None
    """Takes each bin's median in place of its mean."""
    quantiles: Sequence[float] | None
    """Takes the mean between these two, each from 0 to 1."""
    with_pattern: bool | None
    """Beside a clipped or median pattern, makes the plain one, as the result's `others[0]`."""
    pixels_above: float | None
    """Lists each frame's pixels above this value, as the result's `pixels`."""
    max_pixels: int | None
    """At most so many for a frame. Default: 100,000."""
    peaks: bool | None
    """Lists each frame's spots, as the result's `peaks`. It implies sigma_clip=5."""
    peak_snr: float | None
    """A pixel so many sigmas above the background is strong. Default: 3."""
    peak_noise: float | None
    """Adds to the background's sigma, in quadrature. Default: 1."""
    peak_patch: int | None
    """A peak is the highest pixel of a square with this side. Default: 3."""
    peak_connected: int | None
    """The strong pixels that its square must have. Default: 2."""
    max_peaks: int | None
    """At most so many for a frame. Default: 10,000."""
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
    clips: bool
    with_pattern: bool
    lists: tuple[str, ...]


def _pixel_type(value: DTypeLike | None) -> np.dtype[Any] | None:
    if value is None:
        return None
    dtype = np.dtype(value)
    one_of("dtype", dtype.name, PIXEL_TYPES)
    if dtype != dtype.newbyteorder("<"):
        raise InvalidInputError("chunks must be little-endian; send arrays, and give no dtype")
    return dtype


def _outputs(asked: Sequence[str] | None, words: _keywords.Words) -> tuple[str, ...]:
    (model,) = words.get("error_model", ["none"])
    has_errors, wants_std = model != "none", words.get("std") == ["true"]
    if asked is None:
        return (
            _PLAIN_OUTPUTS
            + _ERROR_OUTPUTS * has_errors
            + _SPREAD_OUTPUTS * (wants_std or model in ("azimuthal", "hybrid"))
            + ("clipped",) * _keywords.clips(words)
        )
    outputs = (asked,) if isinstance(asked, str) else tuple(dict.fromkeys(asked))
    if not outputs:
        raise InvalidInputError("outputs is empty")
    for name in outputs:
        one_of("an output", name, _core.output_names())
        if name in (*_ERROR_OUTPUTS, "std") and not has_errors:
            raise InvalidInputError(f"the output {name} needs an error_model")
    return outputs + ("std",) * (wants_std and "std" not in outputs)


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
    if words.get("wavelength", ["poni"]) not in (["poni"], ["file"]):
        raise InvalidInputError(
            "a stream keeps its geometry's wavelength; powderd.integrate takes another"
        )
    native = _keywords.options(words, connected=True)
    native.check_reductions()
    outputs = _outputs(asked, words)
    native.set_outputs(outputs)
    return Settings(
        native,
        _pixel_type(dtype),
        monitor,
        markers=words.get("no_dummy") != ["true"],
        merge=int(rest.get("merge") or 1),
        outputs=outputs,
        float_type=float_type,
        clips=_keywords.clips(words),
        with_pattern=bool(rest.get("with_pattern")),
        lists=("pixels",) * ("pixels_above" in words) + ("peaks",) * bool(rest.get("peaks")),
    )
