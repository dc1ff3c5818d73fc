"""Checks of the arguments that are not in the table of options."""

import numbers
import operator
import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import InvalidInputError

# Controls, line separators, what reorders a line, and stand-ins for bytes that are not UTF-8.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def _escape(found: re.Match[str]) -> str:
    code = ord(found[0])
    return f"\\x{code & 0xFF:02x}" if code < 0x100 or 0xDC80 <= code <= 0xDCFF else f"\\u{code:04x}"


def printable(text: str) -> str:
    """As `powder` shows it."""
    return _UNPRINTABLE.sub(_escape, text)


def positive(name: str, value: Any) -> int:
    """A count that fits the API's 32 bits."""
    try:
        count = operator.index(value)
    except TypeError:
        raise InvalidInputError(f"{name} must be a whole number, not {value!r}") from None
    if not 0 < count < 2**32:
        raise InvalidInputError(f"{name} must be from 1 to {2**32 - 1}, not {count}")
    return count


def byte_count(name: str, value: Any) -> int:
    if value is True or not isinstance(value, numbers.Integral) or not 0 <= int(value) < 2**63:
        raise InvalidInputError(f"{name} must be a number of bytes, not {value!r}")
    return int(value)


def number(name: str, value: Any) -> float:
    """Refuses True and False, which would pass for 1 and 0 where "on" and "off" were meant."""
    if not isinstance(value, bool | np.bool_):
        try:
            return float(value)
        except (TypeError, ValueError):
            pass
    wanted = "a number, such as math.inf" if value is None else "a number or None"
    raise InvalidInputError(f"{name} must be {wanted}, not {value!r}")


def seconds(name: str, value: Any, least: float, most: float) -> float:
    if not isinstance(value, numbers.Real) or not least <= float(value) <= most:
        raise InvalidInputError(f"{name} must be from {least:g} to {most:g} seconds, not {value!r}")
    return float(value)


def one_of(name: str, value: str, choices: Collection[str]) -> str:
    if value not in choices:
        raise InvalidInputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return value


def check_name(role: str, name: object, never: str = "/") -> None:
    """Of a kept value, which becomes a name in an HDF5 group."""
    if not isinstance(name, str) or name in ("", ".") or printable(name) != name:
        raise InvalidInputError(f"{role}: {name!r} cannot be a name; give printable text")
    if set(name) & set(never):
        raise InvalidInputError(f"{role}: the name {name!r} must have none of {' '.join(never)}")


def frame_shape(shape: Sequence[int]) -> tuple[int, int]:
    if len(shape) != 2:
        raise InvalidInputError(f"shape must be (rows, columns), not {tuple(shape)}")
    return positive("rows", shape[0]), positive("columns", shape[1])


def shape_text(shape: Sequence[int]) -> str:
    """Such as "2162 x 2068"."""
    return " x ".join(map(str, shape)) or "a scalar"


def same_shape(name: str, shape: Sequence[int], frames: tuple[int, int]) -> None:
    if tuple(shape) != frames:
        raise InvalidInputError(
            f"{name} is {shape_text(shape)} but the geometry's frames are {shape_text(frames)}"
        )


def image(role: str, value: ArrayLike) -> NDArray[Any]:
    """A copy of a mask as booleans, or of a correction as float32."""
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise InvalidInputError(f"{role} must be an array of numbers, not of {array.dtype}")
    if array.ndim != 2:
        raise InvalidInputError(f"{role} must be 2-D, but is {shape_text(array.shape)}")
    if np.ma.is_masked(value):  # NaN masks a pixel, in a mask and in a correction alike.
        array = np.where(np.ma.getmaskarray(np.asanyarray(value)), np.nan, array)
    # A cast would unmask values such as 256 and 0.5.
    return np.ascontiguousarray(array != 0) if role == "mask" else array.astype("f4", order="C")
