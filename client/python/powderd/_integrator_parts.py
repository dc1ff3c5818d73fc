"""Adds up the sums of several integrators."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ._errors import InvalidInputError, UnsupportedError
from ._integrator import Integrator
from ._integrator_arguments import Axis, binning, first_and_stack
from ._integrator_result import IntegrateResult, packed
from ._poni import Spans
from ._units import is_periodic, with_angles

_SUMS = ("sum_signal", "sum_normalization", "count", "sum_variance", "sum_normalization2")
_FLAGS = ("has_mask_applied", "has_dark_correction", "has_flat_correction")
# What each part has one of, by the name that an Integrator has for it.
_LISTS = {
    "data": "lst_data",
    "mask": "lst_mask",
    "flat": "lst_flat",
    "variance": "lst_variance",
    "normalization_factor": "normalization_factor",
}


class Parts:
    """What MultiGeometry and MultiGeometryFiber share."""

    def __init__(self, kind: type[Integrator], sources: Iterable[Any], given: dict[str, Any]):
        """`given` are the arguments of theirs."""
        daemon = {name: given[name] for name in ("server", "devices")}
        self._parts = [s if isinstance(s, Integrator) else kind.sload(s, **daemon) for s in sources]
        if not self._parts:
            raise InvalidInputError("give one geometry or more")
        if given["chi_disc"] not in (0, 180):
            raise InvalidInputError(f"chi_disc must be 0 or 180, not {given['chi_disc']!r}")
        self._cuts_at_0 = given["chi_disc"] == 0
        self._known_spans: tuple[object, object, Spans] = None, None, (None, None)
        self._wavelength: float | None = None
        self.empty = given["empty"]
        if given["wavelength"]:
            self.set_wavelength(given["wavelength"])

    @property
    def wavelength(self) -> float | None:
        """In metres. Assigning it sets that of each geometry."""
        return self._wavelength

    @wavelength.setter
    def wavelength(self, value: float) -> None:
        self.set_wavelength(value)

    def set_wavelength(self, value: float) -> None:
        self._wavelength = float(value)
        for part in self._parts:
            part.wavelength = self._wavelength

    def reset(self, collect_garbage: bool = True) -> None:
        """Has nothing to do: every call notices what has changed."""

    def _add_up(self, given: dict[str, Any], along: Axis, across: Axis) -> IntegrateResult:
        for axis in (along, across) if self._cuts_at_0 else ():
            if is_periodic(axis.unit) and axis.bins is not None and axis.ends is None:
                raise UnsupportedError("for a cut at 0 degrees, give a range such as (0, 360)")
        calls = self._calls(given)
        spans = self._spans(
            [first_and_stack(call["data"])[0].shape for call in calls], along, across
        )
        total: dict[str, Any] = {}
        for place, (part, call) in enumerate(zip(self._parts, calls, strict=True)):
            try:
                made = part._integrate(call | _monitor(part, call), along, across, spans)
            except InvalidInputError as failure:
                raise InvalidInputError(f"geometry {place}: {failure}") from None
            total = _joined(total, vars(made)) if total else vars(made)
        if not total["count"].any():
            raise InvalidInputError("no valid pixel of any geometry lies within the ranges")
        facts = {"poni": [part.get_config() for part in self._parts], "dummy": self.empty}
        facts["normalization_factor"] = given["normalization_factor"]
        return packed(total | _means(total, float(self.empty or 0)) | facts)

    def _calls(self, given: dict[str, Any]) -> list[dict[str, Any]]:
        """The arguments for each part. All get a number or an image that stands for a list."""
        calls = [dict(given) for _ in self._parts]
        for name, key in _LISTS.items():
            value = given[key]
            if name == "normalization_factor":
                is_one = not np.iterable(value)
            else:
                is_one = name != "data" and (value is None or getattr(value, "ndim", 0) == 2)
            values = [value] * len(calls) if is_one else list(value)
            if len(values) != len(calls):
                raise InvalidInputError(
                    f"{key} has {len(values)} items, but needs one for each of the "
                    f"{len(calls)} geometries"
                )
            for call, each in zip(calls, values, strict=True):
                call[name] = each
        return calls

    def _spans(self, shapes: Sequence[tuple[int, ...]], along: Axis, across: Axis) -> Spans:
        """What all pixel centres cover, which takes the place of a range that is not given."""
        ranges = [axis.range() for axis in (along, across) if axis.bins is not None]
        if all(ends is not None and np.isfinite(ends).all() for ends in ranges):
            return None, None
        whole = (Axis(axis.unit, axis.bins and 1, None) for axis in (along, across))
        options = dict(with_angles(binning(*whole)))
        pairs = list(zip(self._parts, shapes, strict=True))
        identities = [part._identity(shape, options) for part, shape in pairs]
        key = [(text, [*map(id, owners)]) for text, owners in identities]
        known, _, spans = self._known_spans
        if key != known:
            spans = None, None
            for part, shape in pairs:
                spans = part._widened(spans, shape, options)
            self._known_spans = key, identities, spans  # No other object can then get those ids.
        return spans


def _monitor(part: Integrator, call: dict[str, Any]) -> dict[str, Any]:
    monitor = 1.0 if call["normalization_factor"] is None else call["normalization_factor"]
    if call["correctSolidAngle"]:  # Per steradian.
        monitor = np.multiply(monitor, part.pixel1 * part.pixel2 / part.dist**2)
    return {"normalization_factor": monitor}


def _ratio(above: Any, below: Any, empty: float) -> Any:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(below == 0, empty, above / below)


def _means(sums: dict[str, Any], empty: float) -> dict[str, Any]:
    means = {"intensity": _ratio(sums["sum_signal"], sums["sum_normalization"], empty)}
    if (variance := sums["sum_variance"]) is not None:
        means["sigma"] = _ratio(np.sqrt(variance), sums["sum_normalization"], empty)
        means["std"] = _ratio(np.sqrt(variance), np.sqrt(sums["sum_normalization2"]), empty)
    return means


def _joined(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """The attributes of two results, with their sums added."""
    if first["count"].shape != second["count"].shape:
        raise InvalidInputError("give each geometry one frame, or stacks of the same length")
    both = first | {name: first[name] or second[name] for name in _FLAGS}
    both |= {name: first[name] + second[name] for name in _SUMS if first[name] is not None}
    if both["error_model"] == "azimuthal":  # Each has the scatter about its own mean.
        mean = _ratio(both["sum_signal"], both["sum_normalization"], 0)
        for each in (first, second):
            own = _ratio(each["sum_signal"], each["sum_normalization"], 0)
            slope = 2 * each["sum_product"] - (own + mean) * each["sum_normalization2"]
            both["sum_variance"] += (own - mean) * slope
        both["sum_variance"] = np.maximum(both["sum_variance"], 0)
        both["sum_product"] = first["sum_product"] + second["sum_product"]
    return both
