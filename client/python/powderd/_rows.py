"""Turns what a job gives into Results."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._errors import with_keywords
from ._result import (
    Background,
    Floats,
    FrameError,
    FrameStatus,
    Groups,
    Region,
    Result,
    concatenate,
)

log = logging.getLogger("powderd")

# A wait in the compiled module does not see Ctrl-C.
WAIT_SECONDS = 0.05
_STATUSES = {int(status): status for status in FrameStatus}
_NOTES = ("daemon_version", "instrument_name", "source_name", "source_type", "source_probe")


def _frozen(array: NDArray[np.float64]) -> NDArray[np.float64]:
    array.flags.writeable = False
    return array


@dataclass(frozen=True, eq=False)
class Axes:
    """What all results of a geometry share."""

    radial: NDArray[np.float64]
    unit: str
    azimuthal: NDArray[np.float64] | None
    shape: tuple[int, ...]
    """Of a pattern or a cake."""
    unreached: NDArray[np.bool_] | None
    wavelength: float | None
    settings: dict[str, Any]
    notes: dict[str, Any]

    @classmethod
    def of(cls, geometry: _core.Geometry) -> "Axes":
        radial, across = _frozen(geometry.radial.centers()), geometry.azimuthal
        azimuthal = None if across is None else _frozen(across.centers())
        shape = radial.shape if azimuthal is None else azimuthal.shape + radial.shape
        unreached = np.array(geometry.unreached, bool)
        provenance = geometry.provenance
        settings = {"geometry": geometry.name, "masked_pixels": geometry.masked_pixels}
        facts = ("detector", "solid_angle_applied", "polarization_applied")
        return cls(
            radial,
            geometry.radial.unit,
            azimuthal,
            shape,
            unreached.reshape(shape) if unreached.any() else None,
            provenance.wavelength,
            settings | _dummy(geometry.dummy),
            {name: getattr(provenance, name) for name in facts},
        )


def _dummy(dummy: _core.Dummy | None) -> dict[str, float]:
    return {} if dummy is None else {"dummy": dummy.value, "delta_dummy": dummy.delta}


def _shared(description: _core.Description, axes: Axes) -> dict[str, Any]:
    """The fields of a Result that do not depend on its rows."""
    settings = axes.settings | _dummy(description.dummy) | dict(description.settings)
    if description.no_dummy:
        settings = {name: settings[name] for name in settings.keys() - {"dummy", "delta_dummy"}}
    if (mesh := description.map) is not None:
        settings |= {"map_rows": mesh.rows, "map_columns": mesh.columns, "snake": mesh.snake}
    return {
        "radial": axes.radial,
        "unit": axes.unit,
        "azimuthal": axes.azimuthal,
        "unreached": axes.unreached,
        "wavelength": axes.wavelength,
        "settings": settings,
        "_notes": axes.notes | {name: getattr(description, name) for name in _NOTES},
    }


class Extras:
    """Reads the metadata, regions, groups and background, which only `powderd.integrate` has."""

    def __init__(self, description: _core.Description, axes: Sequence[Axes]) -> None:
        self._fields = description.metadata
        # The last is for a row that has none.
        self._texts = [np.array([*each.texts, ""]) for each in self._fields]
        self._varying = [pair for pair in enumerate(self._fields) if pair[1].constant is None]
        self._regions = description.regions
        self._with_regions = next((i for i, each in enumerate(axes) if each.azimuthal is None), 0)
        self._unit = axes[self._with_regions].unit
        groups = description.groups()
        common = {
            "metadata_units": {each.name: each.units for each in self._fields},
            "_groups": groups and Groups(*(np.array(each, np.int64) for each in groups)),
        }
        self._shared: list[dict[str, Any]] = [dict(common) for _ in axes]
        for shared, own, taken in zip(self._shared, axes, description.background, strict=False):
            sigma = sigma.reshape(own.shape) if len(sigma := taken.sigma()) else None
            intensity = taken.intensity().reshape(own.shape)
            shared["background"] = Background(intensity, sigma, description.background_scale)

    def of(self, rows: _core.Rows, geometry: int) -> dict[str, Any]:
        metadata = {
            each.name: self._decoded(place, rows.metadata(place)) for place, each in self._varying
        }
        regions = {}
        for place, region in enumerate(self._regions if geometry == self._with_regions else ()):
            area, errors, centroid, width = rows.peaks(place).T.copy()
            regions[region.name] = Region(
                area, errors, centroid, width, region.low, region.high, self._unit
            )
        return self._shared[geometry] | {"metadata": metadata, "regions": regions}

    def with_constants(self, whole: Result) -> Result:
        """A scan may have hundreds, so they take no memory for each row."""
        metadata = {
            each.name: whole.metadata[each.name]
            if each.constant is None
            else np.broadcast_to(self._decoded(place, np.array([each.constant])), len(whole))
            for place, each in enumerate(self._fields)
        }
        return replace(whole, metadata=metadata)

    def _decoded(self, place: int, values: NDArray[np.float64]) -> NDArray[Any]:
        texts: NDArray[Any] = self._texts[place]
        return texts[np.nan_to_num(values, nan=-1).astype(int)] if len(texts) > 1 else values


def log_line(line: str) -> None:
    """`line` starts with "note: " or "warning: "."""
    kind, _, text = line.partition(": ")
    log.log(logging.WARNING if kind == "warning" else logging.INFO, "%s", with_keywords(text))


class Reader:
    """Reads a job's events. Each batch has a Result for each geometry. For one thread."""

    def __init__(
        self,
        job: _core.Job,
        axes: Sequence[Axes] = (),
        has_monitor: bool = False,
        say: Callable[[str], None] = log_line,
    ) -> None:
        """The geometries' `axes` save time, if they are at hand."""
        self._job, self._known, self._has_monitor, self._say = job, axes, has_monitor, say
        self.description = _core.Description()

    def take(self, seconds: float) -> list[list[Result]] | None:
        """The batches that there are within `seconds`. None at the end, unless that is raised."""
        events = self._job.take(min(seconds, WAIT_SECONDS))
        if events is None:
            return None
        batches = []
        for event in events:
            if isinstance(event, _core.Rows):
                batches.append(self._results(event))
            elif isinstance(event, str):
                self._say(event)
            else:
                self.description, self._names = event, event.outputs
                self._has_monitor |= event.monitor_applied
                self._axes = self._known or [Axes.of(each) for each in event.geometries]
                self._fields = [_shared(event, axes) for axes in self._axes]
                self.extras = Extras(event, self._axes)
        return batches

    def __iter__(self) -> Iterator[list[Result]]:
        while (batches := self.take(math.inf)) is not None:
            yield from batches

    def _results(self, rows: _core.Rows) -> list[Result]:
        errors = tuple(
            FrameError(index, _STATUSES.get(code, FrameStatus.UNSUPPORTED), message)
            for index, code, message in rows.errors()
        )
        results = []
        for number, (axes, fields) in enumerate(zip(self._axes, self._fields, strict=True)):
            outputs, status, monitor = rows.outputs(number), rows.status(), None
            if errors:  # A later daemon may have more kinds of failure.
                status[status > max(_STATUSES)] = FrameStatus.UNSUPPORTED
            if self._has_monitor:
                monitor = np.where(status == 0, rows.monitor(), np.nan)
            results.append(
                Result(
                    index=rows.index(),
                    status=status,
                    good_frames=rows.good_frames(),
                    invalid_pixels=rows.invalid_pixels(number),
                    errors=errors,
                    outputs={
                        name: outputs[name].reshape(-1, *axes.shape)
                        for name in self._names or outputs
                    },
                    monitor=monitor,
                    **self.extras.of(rows, number),
                    **fields,
                )
            )
        return results

    def empty(self) -> list[Result]:
        """Results with no rows."""
        counts, dtype = np.zeros(0, np.int64), self.description.float_type.name
        return [
            Result(
                index=counts,
                status=np.zeros(0, np.uint8),
                good_frames=counts,
                invalid_pixels=counts,
                errors=(),
                outputs={name: np.zeros((0, *axes.shape), dtype) for name in self._names},
                **fields,
            )
            for axes, fields in zip(self._axes, self._fields, strict=True)
        ]


class _Growing:
    """The rows of one geometry so far. Each is copied once, while the next are on their way."""

    def __init__(self, first: Result, rows: int, types: dict[str, Any]) -> None:
        self._parts: list[Result] = []
        self._rows = 0
        self._outputs: dict[str, Floats] = {
            name: np.empty((rows, *array.shape[1:]), types.get(name, array.dtype))
            for name, array in first.outputs.items()
        }

    def add(self, part: Result) -> None:
        start, self._rows = self._rows, self._rows + len(part)
        for name, array in self._outputs.items():
            if len(array) < self._rows:
                array.resize((self._rows * 9 // 8, *array.shape[1:]), refcheck=False)
            array[start : self._rows] = part.outputs.pop(name)
        self._parts.append(part)

    def finish(self) -> Result:
        for array in self._outputs.values():
            array.resize((self._rows, *array.shape[1:]), refcheck=False)
        whole = concatenate(self._parts)
        return replace(whole, outputs=self._outputs)


def collect(
    batches: Iterable[list[Result]], plan: Callable[[], tuple[int, dict[str, Any]]]
) -> list[Result]:
    """All rows of each geometry, if there are any.

    At the first batch, `plan` gives a guess of the rows, and the types to convert outputs to.
    """
    wholes: list[_Growing] = []
    for batch in batches:
        wholes = wholes or [_Growing(first, *plan()) for first in batch]
        for whole, part in zip(wholes, batch, strict=True):
            whole.add(part)
    return [whole.finish() for whole in wholes]
