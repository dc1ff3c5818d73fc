"""Turns Python's keywords into the words of the table of options, which the command shares."""

import difflib
import numbers
import operator
import os
import re
from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._checks import check_name, image, number, shape_text
from ._errors import InvalidInputError
from ._order import is_in_order
from ._stand_ins import Stack, Values
from ._units import with_angles


@dataclass(frozen=True, eq=False)
class Detector:
    """One of `detectors`, with its scan, its PONI and its own options."""

    words: "Words"


# All but a text stand in for a file. Those of a geometry can be pickled, and own their arrays.
Word: TypeAlias = str | bytes | NDArray[Any] | Values | Stack | Detector
Words: TypeAlias = dict[str, list[Word]]  # By option.

TABLE = {option.name: option for option in _core.option_table()}
_MONITORS = ("monitor", "background_monitor")
_NAMED = ("keep", "group_by", "map")
_BEAM = ("wavelength", "energy")
_NEVER_IN_NAMES = "=<>!?:{[(/"  # With one of these, NAME=VALUE is taken for arithmetic.
_UNITS = re.compile(r"(?<=\S)\s*\([^()=]+\)\Z")  # As in "T (K)".
_BY_FRAME = {
    "scan": ("monitor", "position", *_NAMED, *_BEAM),
    "background": ("background_monitor",),
}
_OF_PYFAI = {
    "npt": "bins",
    "npt_azim": "azimuth_bins",
    "method": "split",
    "normalization_factor": "monitor",
}


def names(*groups: str) -> frozenset[str]:
    return frozenset(name for name, option in TABLE.items() if option.group in groups)


GEOMETRY = (names("geometry") | {"mask_only"}) - {"poni", "with_pattern"}


def clips(given: Words) -> bool:
    """Such a job splits no pixel."""
    return "sigma_clip" in given or given.get("peaks") == ["true"]


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _word(option: _core.Option, value: Any) -> Word:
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
    if not option.placeholder.startswith("FILE"):
        return str(value)
    if isinstance(value, Stack) or (isinstance(value, bytes) and name == "poni"):
        return value
    several = isinstance(value, list | tuple)
    is_scan = hasattr(value, "absent_files") or (several and any(map(is_path, value)))
    if option.group != "geometry" or is_scan:
        wanted = "a file" if option.group != "geometry" else "a file, a folder or a pattern"
        raise InvalidInputError(f"{name} must be the name of {wanted}, not {value!r}")
    first = next((each for each in value if each is not None), 0) if several else 0
    if name in ("dark", "flat") and (getattr(value, "ndim", 0) > 2 or np.ndim(first) > 1):
        from ._scans import correction

        return correction(name, value)
    return image(name, value)


def _is_number(value: Any) -> bool:
    return value is None or isinstance(value, numbers.Number) or getattr(value, "ndim", None) == 0


def factors(monitor: Any) -> Sequence[Any]:
    """The monitors that are to be multiplied. A list of numbers is one, with a value a frame."""
    several = isinstance(monitor, list | tuple) and not all(map(_is_number, monitor))
    return monitor if several else [monitor]


def _value(role: str, value: Any, name: str = "") -> str | Values:
    """What the table calls a VALUE."""
    if is_path(value):
        text = os.fsdecode(value)
    elif not _is_number(value):
        found = Values.of(role, value, name)
        if found.texts and role in _MONITORS:
            raise InvalidInputError(f"{role} must be numbers, not texts")
        return found
    elif role == "map" and isinstance(value, numbers.Integral):
        text = str(value)
    else:
        text = repr(number(role, value[()] if hasattr(value, "attrs") else value))
    return f"{name}={text}" if name else text


def _named_values(role: str, given: Any) -> list[Word]:
    """An array that is not in a dict has the name of its dataset, or else of the option."""
    pairs: list[tuple[Any, Any]] = []
    is_split = isinstance(given, Set) or (role == "map" and np.iterable(given))
    several = list(given) if is_split else factors(given)
    for each in [given] if isinstance(given, Mapping | str) else several:
        if isinstance(each, Mapping):
            pairs += each.items()
        elif is_path(each) or _is_number(each):
            pairs.append((None, each))
        elif isinstance(own := getattr(each, "name", None), str):
            pairs.append((own.rpartition("/")[2], each))
        elif role == "keep" and len(each):
            raise InvalidInputError("an array to keep needs a name: keep={'name': array}")
        elif len(each):
            pairs.append((f"{role}_{len(pairs) + 1}", each))
    if role == "map" and len(pairs) != 2:
        raise InvalidInputError(f"map must be (ROWS, COLUMNS) or two motors, not {given!r}")
    for name, _ in pairs:
        if name is not None:
            check_name(role, name, never="")
            check_name(role, _UNITS.sub("", name), _NEVER_IN_NAMES)
    return [_value(role, each, name or "") for name, each in pairs]


def _moving_values(role: str, given: Any) -> list[Word]:
    """Positions, wavelengths or energies. Only a dict names them."""
    if isinstance(given, Mapping):
        return _named_values(role, given)
    return [_value(role, each) for each in factors(given)]


def _sectors(given: Any) -> str:
    try:
        if isinstance(given, str):
            return given
        if not np.iterable(given):
            return str(operator.index(given))
        return ",".join(f"{float(low)!r}:{float(high)!r}" for low, high in given)
    except (TypeError, ValueError):
        raise InvalidInputError(
            f"sectors must be a count or a list of (low, high), not {given!r}"
        ) from None


def _edges(given: Any) -> Word:
    if is_path(given):
        return os.fsdecode(given)
    edges = given if isinstance(given, Values) else Values.of("edges", given)
    if edges.texts or edges.numbers.ndim != 1:
        raise InvalidInputError("edges must be a file, or a 1-D array of numbers")
    return edges


def _regions(given: Any) -> list[Word]:
    try:
        if isinstance(given, Mapping):
            given = [(name, *span) for name, span in given.items()]
        elif len(given) and isinstance(given[0], str):
            given = [given]
        return [
            word
            for name, low, high in given
            for word in (str(name), repr(float(low)), repr(float(high)))
        ]
    except (TypeError, ValueError):
        raise InvalidInputError(
            f"roi must be {{name: (low, high)}} or a list of (name, low, high), not {given!r}"
        ) from None


def _words_of(option: _core.Option, value: Any) -> list[Word]:
    name, several = option.name, [value]
    if name in _MONITORS:
        return [_value(name, each) for each in factors(value)]
    if name in _NAMED:
        return _named_values(name, value)
    if name in ("position", *_BEAM):
        return _moving_values(name, value)
    if name == "roi":
        return _regions(value)
    if name == "detectors":
        return list(value)
    if name in ("sectors", "edges"):
        return [_sectors(value) if name == "sectors" else _edges(value)]
    if option.words > 1:
        if np.ndim(value) != 1 or len(value) != option.words:
            wanted = option.placeholder.replace(" ", ", ")
            raise InvalidInputError(f"{name} must be ({wanted}), not {value!r}")
        several = list(value)
    elif option.repeats and isinstance(value, list | tuple):
        is_image = any(np.ndim(each) == 1 for each in value)  # As a list of rows.
        several = [value] if is_image else list(value)
    return [_word(option, each) for each in several]


def words(keywords: Mapping[str, Any], allowed: Collection[str] = TABLE) -> Words:
    """None is an option that is not given, and `dummy=False` is `no_dummy`."""
    found: Words = {}
    for name, value in with_angles(keywords).items():
        if name not in allowed:
            near = difflib.get_close_matches(_OF_PYFAI.get(name, name), allowed, 1)
            hint = f"; did you mean {near[0]!r}?" if near else ""
            if name in names("values", "several", "analysis") | {"map"}:
                hint = "; powderd.integrate takes it"
            raise TypeError(f"unexpected keyword argument {name!r}{hint}")
        if name == "dummy" and (value is False or value is np.False_):
            found["no_dummy"] = ["true"]
        elif value is not None and (values := _words_of(TABLE[name], value)):
            found[name] = values
    _check_mesh(found)
    _check_order(found)
    return found


def _check_order(given: Words) -> None:
    """The files of a list are sorted, and an array that goes with them would not be."""
    for scan, roles in _BY_FRAME.items():
        paths = [each for each in given.get(scan, ()) if isinstance(each, str)]
        arrays = [
            role for role in roles for each in given.get(role, ()) if isinstance(each, Values)
        ]
        if arrays and len(paths) > 1 and not is_in_order(paths):
            raise InvalidInputError(
                f"the {scan} takes its files in natural order, with a_2 before a_10, and the list "
                f"has another, so the array of {arrays[0]} would go to the wrong frames; give both "
                "in the order of sorted(files, key=powderd.natural_order)"
            )


def _check_mesh(given: Words) -> None:
    """Values in a mesh's shape are taken line by line, which would mix those of its transpose."""
    counts = [each for each in given.get("map", ()) if isinstance(each, str) and each.isdecimal()]
    mesh = tuple(map(int, counts))
    for role in ("monitor", "keep"):
        for each in given.get(role, ()):
            if isinstance(each, Values) and mesh != each.numbers.shape == mesh[::-1]:
                raise InvalidInputError(
                    f"{role} is {shape_text(mesh[::-1])} but the map is {shape_text(mesh)}"
                )


def _texts(given: Words, whose: str, contents: dict[str, Word]) -> dict[str, list[str]]:
    """What is no text gets a label, under which it is added to `contents`."""
    texts: dict[str, list[str]] = {}
    for name, values in given.items():
        for place, value in enumerate(values, 1):
            label = f"<{name} {place}{whose}>" if len(values) > 1 else f"<{name}{whose}>"
            name_of = f"{value.name}=" if isinstance(value, Values) and value.name else ""
            texts.setdefault(name, []).append(value if isinstance(value, str) else name_of + label)
            if not isinstance(value, str):
                contents[label] = value
    return texts


def frame_shape(given: Words) -> tuple[int, int]:
    """Of the scan that the words name."""
    scan = {name: given[name] for name in given.keys() & names("scan")}
    rows, columns = _core.survey(options(scan)).shape
    return int(rows), int(columns)


def options(given: Words, *, connected: bool = False) -> _core.Options:
    """With `connected`, the caller has a client, which stands for the option `server`."""
    contents: dict[str, Word] = {}
    common = {name: values for name, values in given.items() if name != "detectors"}
    detectors = [
        _texts(each.words, f" of detector {place}", contents)
        for place, each in enumerate(given.get("detectors", ()), 1)
        if isinstance(each, Detector)
    ]
    parsed = _core.Options.parse(_texts(common, "", contents), connected, detectors)
    for label, content in contents.items():
        if isinstance(content, bytes):
            parsed.add_text(label, content)
        elif isinstance(content, Values):
            is_grid = np.squeeze(content.numbers).ndim > 1
            parsed.add_field(label, content.field(), content.numbers.ravel(), is_grid)
        elif isinstance(content, Stack):
            parsed.add_frames(label, content.frames)
        elif isinstance(content, np.ndarray):
            parsed.add_image(label, np.ascontiguousarray(content, np.float32))
    return parsed
