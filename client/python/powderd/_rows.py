"""Turns what a job gives into Results."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._errors import with_keywords
from ._lists import FIELDS, Lists, joined_columns, pixel_columns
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
# Rows that are gathered are not worth a wake-up until there are this many bytes of them.
_BYTES_TO_GATHER = 4 << 20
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
    edges: NDArray[np.float64] | None
    azimuthal: NDArray[np.float64] | None
    azimuthal_unit: str
    sectors: NDArray[np.float64] | None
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
        edges, sectors = geometry.radial.edges(), [] if across is None else across.sectors()
        unreached = np.array(geometry.unreached, bool)
        provenance = geometry.provenance
        settings = {"geometry": geometry.name, "masked_pixels": geometry.masked_pixels}
        facts = ("detector", "solid_angle_applied", "polarization_applied")
        return cls(
            radial,
            geometry.radial.unit,
            _frozen(edges) if len(edges) else None,
            azimuthal,
            "chi_deg" if across is None else across.unit,
            _frozen(np.array(sectors)) if sectors else None,
            shape,
            unreached.reshape(shape) if unreached.any() else None,
            provenance.wavelength,
            settings | _dummy(geometry.dummy),
            {name: getattr(provenance, name) for name in facts},
        )

    def fields(self) -> dict[str, Any]:
        """Those that a Result, a Geometry and Dask's Patterns all have."""
        names = ("radial", "unit", "edges", "azimuthal", "azimuthal_unit", "sectors")
        return {name: getattr(self, name) for name in names}


def _dummy(dummy: _core.Dummy | None) -> dict[str, float]:
    return {} if dummy is None else {"dummy": dummy.value, "delta_dummy": dummy.delta}


def _shared(description: _core.Description, geometry: int, axes: Axes) -> dict[str, Any]:
    """The fields of a Result that do not depend on its rows."""
    settings = axes.settings | _dummy(description.dummy) | dict(description.settings)
    if description.no_dummy:
        settings = {name: settings[name] for name in settings.keys() - {"dummy", "delta_dummy"}}
    if (mesh := description.map) is not None:
        settings |= {"map_rows": mesh.rows, "map_columns": mesh.columns, "snake": mesh.snake}
    return {
        **axes.fields(),
        "average": description.averages[geometry] if description.averages else "mean",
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
            area, errors, centroid, width = rows.regions(place).T.copy()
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


class ListReader:
    """Reads the pixels and the peaks, which the first geometry has."""

    def __init__(self, description: _core.Description) -> None:
        self._pixel_type, self._has_peaks = description.pixels, description.peaks
        has_any = self._pixel_type is not None or self._has_peaks
        self._shape = description.geometries[0].shape if has_any else (0, 0)

    def of(self, rows: _core.Rows | None) -> dict[str, Lists]:
        """None stands for no rows."""
        lists = {}
        none: Any = np.zeros(0, np.uint32)
        if self._pixel_type is not None:
            no_rows = (none, none), [(self._pixel_type, none, none)]
            (counts, found), parts = rows.pixels() if rows else no_rows
            columns = [pixel_columns(at, bits, of.name, self._shape) for of, at, bits in parts]
            lists["pixels"] = Lists._of(joined_columns(columns), counts, found, self._shape)
        if self._has_peaks:
            (counts, found), peaks = rows.peaks() if rows else ((none, none), np.zeros((0, 4), "f"))
            named = dict(zip(FIELDS["peaks"], peaks.T, strict=True))
            lists["peaks"] = Lists._of(named, counts, found, self._shape)
        return lists


def log_line(line: str) -> None:
    """`line` starts with "note: " or "warning: "."""
    kind, _, text = line.partition(": ")
    log.log(logging.WARNING if kind == "warning" else logging.INFO, "%s", with_keywords(text))


class Reader:
    """Reads a job's events. Each batch has a Result for each geometry. For one thread."""

    _awaited_bytes = 0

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
        self._axes: Sequence[Axes] = ()
        self._fields: list[dict[str, Any]] = []

    def take(self, seconds: float) -> list[list[Result]] | None:
        """The batches that there are within `seconds`. None at the end, unless that is raised."""
        events = self._job.take(min(seconds, WAIT_SECONDS), self._awaited_bytes)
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
                self._fields = [_shared(event, *each) for each in enumerate(self._axes)]
                self._lists = ListReader(event)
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
            status, monitor, types = rows.status(), None, rows.types(number)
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
                        name: self._room(number, name, (len(status), *axes.shape), types[name])
                        for name in self._names or types
                    },
                    lists={} if number else self._lists.of(rows),
                    monitor=monitor,
                    **self.extras.of(rows, number),
                    **fields,
                )
            )
        rows.move_into([each.outputs for each in results])
        return results

    def _room(self, geometry: int, name: str, shape: tuple[int, ...], dtype: str) -> Floats:
        """For the next rows of an output."""
        return np.empty(shape, dtype)


class Gatherer(Reader):
    """Has the rows copied straight into the arrays of the whole, while the next are on their way.

    Its batches have no outputs. `expected` is a guess of the rows, unless the job knows them.
    """

    _awaited_bytes = _BYTES_TO_GATHER

    def __init__(self, *arguments: Any, expected: int = 0, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._expected, self._rows = expected, 0
        self._batches: list[list[Result]] = []
        self._outputs: dict[int, dict[str, Floats]] = {}

    def whole(self) -> list[Result]:
        """All rows of each geometry, once the job has ended."""
        for outputs in self._outputs.values():
            for array in outputs.values():
                _resize(array, self._rows)
        return [
            replace(concatenate(parts), outputs=self._outputs[number])
            for number, parts in enumerate(zip(*self._batches, strict=True))
        ] or self._empty()

    def _results(self, rows: _core.Rows) -> list[Result]:
        batch = super()._results(rows)
        for part in batch:
            part.outputs.clear()  # No view may outlive a change of size.
        self._rows += len(batch[0])
        self._batches.append(batch)
        return batch

    def _room(self, geometry: int, name: str, shape: tuple[int, ...], dtype: str) -> Floats:
        outputs, end = self._outputs.setdefault(geometry, {}), self._rows + shape[0]
        if name not in outputs:
            if name in (
                "intensity",
                "sigma",
                "std",
                "clipped",
            ):  # With the sums, all outputs come in float64.
                dtype = self.description.float_type.name
            rows = max(self._expected, self.description.rows(), end)
            outputs[name] = np.empty((rows, *shape[1:]), dtype)
        if len(outputs[name]) < end:
            _resize(outputs[name], end * 3 // 2)
        return outputs[name][self._rows : end]

    def _empty(self) -> list[Result]:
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
                lists={} if number else self._lists.of(None),
                **fields,
            )
            for number, (axes, fields) in enumerate(zip(self._axes, self._fields, strict=True))
        ]


def _resize(array: Floats, rows: int) -> None:
    array.flags.writeable = False  # Or NumPy would touch all new memory, to clear it.
    array.resize((rows, *array.shape[1:]), refcheck=False)
    array.flags.writeable = True
