"""`powder inspect`, as a function."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

from . import _core, _keywords
from ._poni import is_text
from ._scans import name_scans

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._core import InspectOptions

_OPTIONS = _keywords.names("scan", "pixels") | {"table", "poni", "mask", "orientation"}


@dataclass(frozen=True)
class OfferedValue:
    """What `keep`, `monitor`, `group_by` and `map` can name."""

    source: str
    """A dataset's path, "header", "sidecar" or a table."""
    units: str
    low: float
    """With `high`, the range of numbers. NaN for texts."""
    high: float
    texts: list[str]
    """The first few of the `text_count` that differ."""
    text_count: int
    unknown: int
    """The frames without a value."""
    kept_as: str
    """Its name in a result, if it is kept unasked."""
    problem: str
    """Why it gives no value for each frame. Empty if it does."""


@dataclass(frozen=True, repr=False)
class Inspection:
    """What a scan offers. It prints as `powder inspect` does."""

    scans: list[str]
    files: int
    total_frames: int
    frames: int
    """Those that are selected."""
    shape: tuple[int, int]
    type: str
    mesh: list[int]
    """The axes of a recorded mesh, slowest first."""
    value_step: int
    """The ranges of the values are those of every so many frames."""
    masks: list[str]
    pixel_rule: str
    remarks: list[str]
    values: dict[str, OfferedValue] = field(kw_only=True)
    _text: str = field(kw_only=True)

    def __repr__(self) -> str:
        return self._text.removesuffix("\n")


def _fields(kind: Any, native: object) -> list[Any]:
    return [getattr(native, each.name) for each in fields(kind) if not each.kw_only]


def inspect(scan: Any, **options: Unpack[InspectOptions]) -> Inspection:
    """Lists the values that a scan offers, and which masks and markers would apply.

    `scan` and the `options` are as for `powderd.integrate`. It needs no daemon and no PONI.
    """
    keywords = name_scans({**options, "scan": scan})
    if is_text(keywords.get("poni")):
        keywords["poni"] = os.fsencode(keywords["poni"])
    parsed = _keywords.options(_keywords.words(keywords, _OPTIONS))
    try:
        found = _core.inspect(parsed)
    finally:
        parsed.drop_contents()
    values = {each.name: OfferedValue(*_fields(OfferedValue, each)) for each in found.values}
    return Inspection(*_fields(Inspection, found), values=values, _text=found.text())
