"""Arrays in place of what the command reads from files: values for each frame, and scans."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._checks import shape_text
from ._errors import InvalidInputError

PIXEL_TYPES = tuple(_core.PixelType.__members__)


def _text(value: object) -> str:
    text = value.decode(errors="surrogateescape") if isinstance(value, bytes) else value
    if not isinstance(text, str) or "\0" in text:
        raise ValueError(f"{value!r} is no text")
    return str(text)


@dataclass(frozen=True, eq=False)
class Values:
    """One for each frame or row: a number, or else a place in `texts`. NaN where there is none."""

    numbers: NDArray[np.float64]
    texts: tuple[str, ...] = ()
    units: str = ""
    name: str = ""

    @classmethod
    def of(cls, role: str, given: Any, name: str = "") -> "Values":
        """A copy of numbers, texts or dates. An h5py dataset or an xarray brings its units."""
        try:
            units = np.ravel(getattr(given, "attrs", {}).get("units", ""))
            unit = units[0] if len(units) == 1 and isinstance(units[0], str | bytes) else ""
            array, absent = np.asarray(given), np.ma.getmask(given)
            if array.dtype.kind == "M":
                array, unit = (array - np.datetime64(0, "s")) / np.timedelta64(1, "s"), "s"
            elif array.dtype.kind == "m":
                array, unit = array / np.timedelta64(1, "s"), "s"
            places: dict[str, int] = {}
            if array.dtype.kind in "OSTU" and any(isinstance(v, str | bytes) for v in array.flat):
                found = (_text("" if v is None or v != v else v) for v in array.flat)
                flat = [places.setdefault(text, len(places)) if text else np.nan for text in found]
                array = np.reshape(flat, array.shape)
            elif array.dtype.kind == "c":
                raise ValueError("they are complex")
            numbers = np.where(absent, np.nan, array.astype(np.float64))
        except (TypeError, ValueError) as failure:
            raise InvalidInputError(f"{role} must be numbers or texts: {failure}") from None
        return cls(numbers, tuple(places), _text(unit), name)

    def field(self) -> _core.Field:
        field = _core.Field()
        field.name, field.units, field.texts = self.name, self.units, self.texts
        return field


@dataclass(frozen=True, eq=False)
class Stack:
    """Frames in C order, and of a type that the compiled module takes. None is a missing one."""

    frames: list[NDArray[Any] | None]

    @classmethod
    def of(cls, role: str, given: Iterable[Any]) -> "Stack":
        """Frames that are fit as they are are not copied."""
        frames = [None if each is None else np.asanyarray(each) for each in given]
        present = [each for each in frames if each is not None]
        if not present:
            raise InvalidInputError(f"the {role} has no frame")
        shape, dtype = present[0].shape, present[0].dtype
        whose = "" if role == "scan" else f" of the {role}"
        if len(shape) != 2 or not all(shape) or dtype.kind not in "iuf":
            raise InvalidInputError(
                f"a frame{whose} is {shape_text(shape)} of {dtype}, not a 2-D image"
            )
        for each in present:
            if (each.shape, each.dtype.name) != (shape, dtype.name):
                raise InvalidInputError(
                    f"the frames{whose} are {shape_text(shape)} of {dtype} and "
                    f"{shape_text(each.shape)} of {each.dtype}"
                    + "; integrate them separately"
                    * (role == "scan")
                )
            if np.ma.is_masked(each):
                raise InvalidInputError(
                    f"a frame{whose} is a masked array: fill it with NaN or a dummy"
                )
        sent = dtype.name if dtype.name in (*PIXEL_TYPES, "float64") else "float32"
        return cls(
            [None if each is None else np.require(each, sent, ("C", "A", "E")) for each in frames]
        )
