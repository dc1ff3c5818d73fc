"""The options of a stream."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.typing import DTypeLike

from ._checks import number, one_of, positive
from ._errors import InvalidInputError
from ._proto import Message, message

PIXEL_TYPES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "float32")
PRIORITIES = ("live", "bulk")
ERROR_MODELS = ("poisson", "poisson-counts")
_PLAIN_OUTPUTS = ("intensity", "sum_signal", "sum_normalization", "count")
_ERROR_OUTPUTS = ("sigma", "sum_variance")


class StreamOptions(TypedDict, total=False):
    """The keyword arguments of `integrate` and `stream`. None means the default."""

    dtype: DTypeLike | None
    """The pixel type. Required for chunks; arrays bring their own."""
    outputs: Sequence[str] | None
    """The arrays of the Result. Default: intensity, sum_signal, sum_normalization and count, and
    with an error model also sigma and sum_variance."""
    float_type: DTypeLike | None
    """Their type: float64, the default, or float32."""
    error_model: Literal["poisson", "poisson-counts"] | None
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


@dataclass(frozen=True)
class Settings:
    """StreamOptions, checked, with the defaults filled in."""

    pixel_type: np.dtype[Any] | None
    monitor: float | Iterable[float] | None
    merge: int
    empty: float | None
    markers: bool
    # What the caller gets.
    outputs: tuple[str, ...]
    float_type: np.dtype[Any]
    # What the daemon sends. A merge needs the sums, unrounded.
    wire_outputs: tuple[str, ...]
    wire_type: np.dtype[Any]
    _open: Message

    def open_request(
        self, geometries: Sequence[str], pixel_type: np.dtype[Any], ring: bytes | None
    ) -> bytes:
        """The first message of each call."""
        type_name = f"PIXEL_TYPE_{pixel_type.name.upper()}"
        opening = message("OpenStream", geometries=geometries, pixel_type=type_name, ring=ring)
        opening.MergeFrom(self._open)
        return bytes(message("IntegrateRequest", open=opening).SerializeToString())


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
        one_of("an output", name, _PLAIN_OUTPUTS + _ERROR_OUTPUTS)
        if name in _ERROR_OUTPUTS and not has_errors:
            raise InvalidInputError(f"the output {name} needs an error_model")
    return outputs


def _sums_behind(outputs: Sequence[str]) -> tuple[str, ...]:
    parts = {
        "intensity": ("sum_signal", "sum_normalization"),
        "sigma": ("sum_variance", "sum_normalization"),
    }
    return tuple(dict.fromkeys(part for name in outputs for part in parts.get(name, (name,))))


def _invalid_pixels(options: StreamOptions) -> dict[str, object]:
    dummy, delta = options.get("dummy"), options.get("delta_dummy")
    if dummy is not None and not any(dummy is no for no in (False, np.False_)):
        return {"dummy": message("Dummy", value=number("dummy", dummy), delta=float(delta or 0))}
    if delta is not None:
        raise InvalidInputError("delta_dummy needs a dummy")
    return {} if dummy is None else {"no_dummy": True}


def _is_shared(value: object) -> bool:
    """A text such as "no" must not show the stream to everyone."""
    if value is not None and not isinstance(value, bool | np.bool_):
        raise InvalidInputError(f"shared is {value!r}, but must be True or False")
    return bool(value)


def settings(options: StreamOptions) -> Settings:
    if unknown := sorted(options.keys() - StreamOptions.__optional_keys__):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    model = options.get("error_model")
    model_name = None
    if model is not None:
        model_name = "ERROR_MODEL_" + one_of("error_model", model, ERROR_MODELS).upper()
        model_name = model_name.replace("-", "_")
    asked_type, asked_merge = options.get("float_type"), options.get("merge")
    float_name = "float64" if asked_type is None else np.dtype(asked_type).name
    float_type = np.dtype(one_of("float_type", float_name, ("float32", "float64")))
    merge = 1 if asked_merge is None else positive("merge", asked_merge)
    outputs = _outputs(options.get("outputs"), model is not None)
    wire_outputs = outputs if merge == 1 else _sums_behind(outputs)
    wire_type = (float_type if merge == 1 else np.dtype(np.float64)).newbyteorder("<")
    empty, min_valid, max_valid = (
        None if value is None else float(value)
        for value in (options.get("empty"), options.get("min_valid"), options.get("max_valid"))
    )
    invalid = _invalid_pixels(options)
    priority = one_of("priority", options.get("priority") or "live", PRIORITIES)
    opening = message(
        "OpenStream",
        priority="PRIORITY_BULK" if priority == "bulk" else None,
        outputs=[f"QUANTITY_{name.upper()}" for name in wire_outputs],
        float_type=f"FLOAT_TYPE_{wire_type.name.upper()}",
        error_model=model_name,
        min_valid=min_valid,
        max_valid=max_valid,
        empty=empty,
        name=options.get("name"),
        shared=_is_shared(options.get("shared")),
        required_features=["pixel_rule"],  # An older daemon would give other numbers.
        **invalid,
    )
    return Settings(
        pixel_type=_pixel_type(options.get("dtype")),
        monitor=options.get("monitor"),
        merge=merge,
        empty=empty,
        markers="no_dummy" not in invalid,
        outputs=outputs,
        float_type=float_type,
        wire_outputs=wire_outputs,
        wire_type=wire_type,
        _open=opening,
    )
