"""Writes a result through the command's writers."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._checks import check_name
from ._errors import InvalidInputError, warn
from ._lists import FIELDS, Lists
from ._result import QUANTITIES, Region, Result
from ._stand_ins import PIXEL_TYPES, Values

_PIECE_VALUES = 1 << 20
# The writer makes these settings of the geometry and the map.
_DERIVED = {"geometry", "masked_pixels", "dummy", "delta_dummy", "map_rows", "map_columns", "snake"}
_GEOMETRY_NOTES = {"detector", "solid_angle_applied", "polarization_applied"}


def _geometry(result: Result) -> _core.Geometry:
    geometry, provenance, settings = _core.Geometry(), _core.Provenance(), result.settings
    for name in result._notes.keys() & _GEOMETRY_NOTES:
        setattr(provenance, name, result._notes[name])
    provenance.wavelength = result.wavelength
    geometry.provenance = provenance
    geometry.name = settings.get("geometry", "")
    geometry.masked_pixels = settings.get("masked_pixels", 0)
    edges = [] if result.edges is None else result.edges.tolist()
    geometry.radial = _core.Axis(result.unit, result.radial.tolist(), edges, [])
    if result.azimuthal is not None:
        rows = result.azimuthal.tolist()
        sectors = [] if result.sectors is None else result.sectors.tolist()
        geometry.azimuthal = _core.Axis(result.azimuthal_unit, rows, [], sectors)
    if "dummy" in settings:
        geometry.dummy = _core.Dummy(settings["dummy"], settings["delta_dummy"])
    for lists in result.lists.values():
        geometry.shape = lists.frame_shape
    if result.unreached is not None:
        geometry.unreached = result.unreached.ravel().tolist()
    return geometry


def _order(result: Result) -> NDArray[np.intp]:
    """The rows as the job made them, which those of a snake are not."""
    order = np.argsort(result.index, kind="stable")
    if (groups := result._groups) is None:
        return order
    firsts = groups.frames[groups.starts]
    if not np.array_equal(np.sort(firsts), result.index[order]):
        raise InvalidInputError("the rows of this result are no longer its groups")
    return order[np.argsort(np.argsort(firsts))]


def _number_frames(result: Result, description: _core.Description) -> None:
    settings, groups = result.settings, result._groups
    merge = description.merge = settings.get("merge", 1)
    index = np.sort(result.index if groups is None else groups.frames)
    step = int(index[1] - index[0]) // merge if len(index) > 1 else 1
    if len(index) == 1 and "frames" in settings:
        step = int(settings["frames"].rpartition(":")[2])
    if index[0] < 0 or step < 1 or (np.diff(index) != step * merge).any():
        raise InvalidInputError(
            "a file numbers its frames in even steps, unlike this result's index"
        )
    description.first_frame, description.frame_step = int(index[0]), step
    description.frames = int(result.good_frames.sum()) + len(result.errors)
    if groups is not None:
        description.frames = len(index)
        description.set_groups((groups.frames.tolist(), groups.starts.tolist()))


def _kept(result: Result) -> list[Values]:
    """A constant has one value. The user may have added some."""
    kept = []
    for name, given in result.metadata.items():
        check_name("metadata", name)
        if np.shape(given) != (len(result),):
            raise InvalidInputError(f"{name} has {np.size(given)} values for {len(result)} rows")
        is_constant = getattr(given, "strides", None) == (0,)
        values = Values.of(name, given[:1] if is_constant else given, name)
        kept.append(replace(values, units=result.metadata_units.get(name, "")))
    return kept


def _regions(result: Result) -> dict[str, Region]:
    return next((each.regions for each in (result, *result.others) if each.azimuthal is None), {})


def _describe_extras(
    result: Result, kept: list[Values], order: NDArray[np.intp], description: _core.Description
) -> None:
    fields = [each.field() for each in kept]
    for field, each in zip(fields, kept, strict=True):
        field.asked = each.name in result.settings.get("keep", ())
        if len(each.numbers) == 1:
            field.constant = each.numbers[0]
        is_known = each.texts and not np.isnan(each.numbers).any()
        if each.name == "file" and result.settings.get("image_files") and is_known:
            description.row_images = np.resize(each.numbers, len(order))[order].astype(int).tolist()
    description.metadata = fields
    description.regions = [
        _core.Region(name, each.low, each.high) for name, each in _regions(result).items()
    ]
    taken = [each.background for each in (result, *result.others) if each.background]
    if taken:
        description.background_scale = taken[0].scale
        description.background = [
            _core.Background(
                each.intensity.ravel().tolist(),
                [] if each.sigma is None else each.sigma.ravel().tolist(),
            )
            for each in taken
        ]


def _pixel_type(pixels: Lists) -> str:
    """Frames of several types have given values of 64 bits."""
    dtype = pixels[:0].joined()["intensity"].dtype
    if dtype.name in PIXEL_TYPES:
        return str(dtype.name)
    return "float32" if dtype.kind == "f" else "uint32"


def _describe_reduction(result: Result, description: _core.Description) -> None:
    averages = [each.average for each in (result, *result.others)]
    # Those of the plain pattern are the settings of the whole job.
    has_other = result.settings.keys() & {"sigma_clip", "quantiles"} or result.settings.get(
        "median"
    )
    if has_other or set(averages) != {"mean"}:
        description.averages = averages
    for name, lists in result.lists.items():
        if len(lists) != len(result):
            raise InvalidInputError(f"{name} has {len(lists)} lists for {len(result)} rows")
    description.peaks = "peaks" in result.lists
    if "pixels" in result.lists:
        description.pixels = _core.PixelType[_pixel_type(result.pixels)]


def _describe(result: Result, is_text: bool) -> _core.Description:
    settings, description = result.settings, _core.Description()
    _number_frames(result, description)
    _describe_reduction(result, description)
    description.geometries = [_geometry(each) for each in (result, *result.others)]
    description.float_type = _core.FloatType[result.intensity.dtype.name]
    description.monitor_applied = result.monitor is not None
    if result.map_shape is not None and not is_text:
        mesh = _core.MapShape(*result.map_shape, settings.get("snake", False))
        mesh.axes = [
            _core.MapAxis(each.name, each.units, each.positions.tolist())
            for each in result.map_axes or ()
        ]
        description.map = mesh
    own = _DERIVED if "poni" in settings else _DERIVED | {"unit", "azimuth_bins"}
    description.settings = [each for each in settings.items() if each[0] not in own]
    for name in result._notes.keys() - _GEOMETRY_NOTES:
        setattr(description, name, result._notes[name])
    return description


def _inputs(settings: dict[str, Any]) -> list[str]:
    """Every setting that names a file does so by its absolute path."""
    listed = (each if isinstance(each, list) else [each] for each in settings.values())
    texts = (each for several in listed for each in several if isinstance(each, str))
    return [each.partition("::")[0] for each in texts if each.startswith("/")]


def _patterns(result: Result, rows: NDArray[np.intp]) -> dict[str, NDArray[np.float64]]:
    first, end = rows.min(), rows.max() + 1
    return {
        name: np.asarray(values[first:end], np.float64)[rows - first]
        for name, values in result.outputs.items()
    }


def _lists(result: Result, name: str, rows: NDArray[np.intp]) -> Any:
    """As the writer takes them."""
    if name not in result.lists:
        return None
    lists = result.lists[name][rows]
    entries = lists.joined()
    columns = [entries[each] for each in FIELDS[name]]
    if name == "pixels":
        row, col, values = columns
        is_float = values.dtype.kind == "f"
        bits = values.astype(np.float32).view(np.uint32) if is_float else values.astype(np.uint32)
        columns = [row.astype(np.uint32) * lists.frame_shape[1] + col, bits]
    return lists.counts.tolist(), lists.found.tolist(), np.stack(columns, 1)


def _places(result: Result, order: NDArray[np.intp], frames: NDArray[np.int64]) -> NDArray[np.intp]:
    """The place in `order` of the row that has each of the frames."""
    if (groups := result._groups) is None:
        return np.searchsorted(result.index[order], frames, side="right") - 1
    by_number = np.argsort(groups.frames)
    members = by_number[np.searchsorted(groups.frames, frames, sorter=by_number)]
    return np.searchsorted(groups.starts, members, side="right") - 1


def _append(
    writer: _core.Writer, result: Result, kept: list[Values], order: NDArray[np.intp]
) -> None:
    frames = np.array([error.index for error in result.errors], np.int64)
    places = _places(result, order, frames)
    monitor = np.ones(len(result)) if result.monitor is None else result.monitor
    regions = [
        np.stack([getattr(each, name) for name in QUANTITIES], 1)
        for each in _regions(result).values()
    ]
    longest = sum(int(each.counts.max()) for each in result.lists.values())
    piece = max(1, _PIECE_VALUES // (math.prod(result.intensity.shape[1:]) + longest))
    for start in range(0, len(order), piece):
        rows = order[start : start + piece]
        columns = (result.index, result.status, result.good_frames, monitor)
        failed = np.flatnonzero((places >= start) & (places < start + piece))
        writer.append(
            list(zip(*(column[rows].tolist() for column in columns), strict=True)),
            sorted(
                (int(places[i]) - start, int(frames[i]), result.errors[i].status) for i in failed
            ),
            [
                (each.invalid_pixels[rows].tolist(), _patterns(each, rows))
                for each in (result, *result.others)
            ],
            [each.numbers[rows].tolist() if len(each.numbers) > 1 else [] for each in kept],
            [each[rows].tolist() for each in regions],
            _lists(result, "pixels", rows),
            _lists(result, "peaks", rows),
        )


def save(result: Result, path: str, force: bool, unit: str) -> None:
    if not len(result) or "intensity" not in result.outputs:
        raise InvalidInputError("a file needs at least one row, and the output intensity")
    if unit and not _core.is_text(path):
        raise InvalidInputError("a NeXus result keeps its own unit")
    if _core.is_text(path):
        alike = tuple(each for each in result.others if each.average == result.average)
        result = replace(result, lists={}, others=alike)
    order, kept = _order(result), _kept(result)
    description = _describe(result, _core.is_text(path))
    _describe_extras(result, kept, order, description)
    inputs = _inputs(result.settings)
    writer = _core.Writer(path, force, unit, inputs, description, list(result.outputs))
    try:
        _append(writer, result, kept, order)
        if warning := writer.commit():
            warn(warning)
    finally:
        writer.suspend()
