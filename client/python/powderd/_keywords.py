"""Turns Python's keywords into the words of the table of options, which the command shares."""

import difflib
import operator
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._checks import image, number
from ._errors import InvalidInputError

# By option. Bytes and arrays stand in for files. Words can be pickled, and own their arrays.
Words: TypeAlias = dict[str, list[str | bytes | NDArray[Any]]]

TABLE = {option.name: option for option in _core.option_table()}
_OF_PYFAI = {
    "npt": "bins",
    "npt_azim": "azimuth_bins",
    "method": "split",
    "normalization_factor": "monitor",
}


def names(*groups: str) -> frozenset[str]:
    return frozenset(name for name, option in TABLE.items() if option.group in groups)


GEOMETRY = (names("geometry") | {"mask_only"}) - {"poni", "with_pattern"}


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _word(option: _core.Option, value: Any) -> str | bytes | NDArray[Any]:
    name, kind = option.name, option.type
    if kind == "bool":
        # A text such as "no" must not show a stream to everyone.
        if not isinstance(value, int | np.bool_) or value not in (False, True):
            raise InvalidInputError(f"{name} is {value!r}, but must be True or False")
        return "true" if value else "false"
    if kind == "int":
        try:
            return str(operator.index(value))
        except TypeError:
            raise InvalidInputError(f"{name} must be a whole number, not {value!r}") from None
    if kind == "float":
        return repr(number(name, value))
    if isinstance(value, slice | range):
        parts = (value.start, value.stop, value.step)
        return ":".join("" if part is None else str(operator.index(part)) for part in parts)
    if is_path(value):
        return os.fsdecode(value)
    if name == "float_type":
        return str(np.dtype(value).name)
    if name == "monitor" and np.ndim(value):
        return np.array(value, np.float64)
    if not option.placeholder.startswith("FILE"):
        return str(value)
    if isinstance(value, bytes) and name in ("poni", "scan"):
        return value
    if option.group != "geometry":
        raise InvalidInputError(f"{name} must be the name of a file, not {value!r}")
    return image(name, value)


def _values(option: _core.Option, value: Any) -> Sequence[Any]:
    if option.name == "monitor":
        several = isinstance(value, list | tuple) and any(isinstance(each, str) for each in value)
        return value if several else [value]
    if option.name == "roi":
        return [word for region in value for word in region]
    if option.words > 1:
        if np.ndim(value) != 1 or len(value) != option.words:
            wanted = option.placeholder.replace(" ", ", ")
            raise InvalidInputError(f"{option.name} must be ({wanted}), not {value!r}")
        return list(value)
    # A list of rows is one image.
    if option.repeats and isinstance(value, list | tuple):
        return value if all(np.ndim(each) != 1 for each in value) else [value]
    return [value]


def words(keywords: Mapping[str, Any], allowed: Collection[str] = TABLE) -> Words:
    """None is an option that is not given, and `dummy=False` is `no_dummy`."""
    found: Words = {}
    for name, value in keywords.items():
        if name not in allowed:
            near = difflib.get_close_matches(_OF_PYFAI.get(name, name), allowed, 1)
            hint = f"; did you mean {near[0]!r}?" if near else ""
            raise TypeError(f"unexpected keyword argument {name!r}{hint}")
        if name == "dummy" and (value is False or value is np.False_):
            found["no_dummy"] = ["true"]
        elif value is not None and (values := _values(TABLE[name], value)):
            found[name] = [_word(TABLE[name], each) for each in values]
    return found


def options(given: Words, *, connected: bool = False) -> _core.Options:
    """With `connected`, the caller has a client, which stands for the option `server`."""
    texts: dict[str, list[str]] = {}
    contents = {}
    for name, values in given.items():
        for place, value in enumerate(values, 1):
            label = f"<{name} {place}>" if len(values) > 1 else f"<{name}>"
            texts.setdefault(name, []).append(value if isinstance(value, str) else label)
            if not isinstance(value, str):
                contents[label] = value
    parsed = _core.Options.parse(texts, connected)
    for label, content in contents.items():
        if isinstance(content, bytes):
            parsed.add_text(label, content)
        elif content.ndim == 2 and label != "<monitor>":
            parsed.add_image(label, np.ascontiguousarray(content, np.float32))
        else:
            parsed.add_values(label, content.ravel())
    return parsed
