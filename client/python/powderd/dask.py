"""Turns many scan files into lazy Dask arrays of patterns. It needs the extra `dask`.

patterns = powderd.dask.integrate(files, "calib.poni", mask=bad, outputs=["intensity"])
mean = dask.array.nanmean(patterns.intensity, axis=0).compute()
"""

from __future__ import annotations

import math
import operator
import os
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

try:
    import dask.array as da
    from dask.base import compute
    from dask.delayed import delayed
    from dask.highlevelgraph import HighLevelGraph

    from . import _tasks
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError(
        f"{missing}; run `pip install 'dask[array,distributed]'`", name=missing.name
    ) from None

from . import _core, _keywords
from ._addresses import Addresses, split_addresses
from ._checks import byte_count, positive, same_shape, seconds
from ._chunks import warn_of_remarks
from ._credentials import Credentials
from ._errors import GeometryWarning, InvalidInputError, warn
from ._geometry import Geometry
from ._options import Settings, StreamOptions, settings
from ._poni import read_poni

__all__ = ["Lists", "Patterns", "integrate"]

_TASK_FRAMES = 1000
_TASK_BYTES = 32 << 20
_RING_BYTES = 64 << 20  # The workers of a node share its daemon's ring memory.
_GEOMETRY_OPTIONS = _keywords.GEOMETRY | {"add_detector_mask"}
_COUNTS = {"status": np.uint8, "good_frames": np.int64, "invalid_pixels": np.int64}


@dataclass(frozen=True, eq=False)
class Lists:
    """A `powderd.Lists` that is lazy: `patterns.peaks[7].compute()` is a record array."""

    rows: da.Array
    """Of objects: a record array for each row."""
    counts: da.Array
    found: da.Array

    @property
    def overflowed(self) -> da.Array:
        """True for each list that was cut. The warning of that is in the worker's log."""
        return cast(da.Array, self.found > self.counts)

    def __getitem__(self, rows: Any) -> da.Array:
        return cast(da.Array, self.rows[rows])

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True, eq=False, repr=False)
class Patterns:
    """A `powderd.Result` whose rows are lazy: those of each file in turn.

    Compute all that you need in one `dask.compute`, or the frames are integrated for each.
    """

    radial: NDArray[np.float64]
    """Bin centres, in `unit`. This and the next five are as in a Result."""
    unit: str
    edges: NDArray[np.float64] | None
    azimuthal: NDArray[np.float64] | None
    azimuthal_unit: str
    sectors: NDArray[np.float64] | None
    offsets: NDArray[np.int64]
    """File i has the rows from offsets[i] up to offsets[i + 1]."""
    absent_files: tuple[str, ...]
    """Those that the files refer to, and that could not be opened. Their frames are missing."""
    status: da.Array
    """Each row's FrameStatus. A failed row is NaN."""
    good_frames: da.Array
    invalid_pixels: da.Array
    outputs: dict[str, da.Array]
    """The arrays that were asked for, by name."""
    lists: dict[str, Lists]
    """Those of `pixels` and `peaks` that were asked for, by name."""
    others: tuple[Patterns, ...]
    """With `with_pattern`, the plain patterns."""

    @property
    def intensity(self) -> da.Array:
        return self._output("intensity")

    @property
    def sigma(self) -> da.Array:
        return self._output("sigma")

    @property
    def std(self) -> da.Array:
        return self._output("std")

    @property
    def clipped(self) -> da.Array:
        return self._output("clipped")

    @property
    def pixels(self) -> Lists:
        return self._list("pixels")

    @property
    def peaks(self) -> Lists:
        return self._list("peaks")

    def __len__(self) -> int:
        return int(self.offsets[-1])

    def __repr__(self) -> str:
        return f"<powderd.dask.Patterns: {len(self)} rows of {', '.join(self.outputs)}>"

    def _output(self, name: str) -> da.Array:
        if name not in self.outputs:
            raise AttributeError(f"the patterns have no {name}, only {', '.join(self.outputs)}")
        return self.outputs[name]

    def _list(self, name: str) -> Lists:
        if name not in self.lists:
            raise AttributeError(f"the patterns have no {name}, which were not asked for")
        return self.lists[name]


def integrate(
    files: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    geometry: str | bytes | os.PathLike[str] | Geometry | Any,
    *,
    dataset: str | None = None,
    channel: int | str | None = None,
    server: Addresses | None = None,
    fallback: Addresses | None = None,
    frames_per_task: int | None = None,
    timeout: float = 30.0,
    outage_timeout: float = 60.0,
    ring_bytes: int = _RING_BYTES,
    credentials: Credentials | None = None,
    **options: Any,
) -> Patterns:
    """Has the workers look at `files` and build the geometry now, and integrate when asked.

    Each file is a scan, which is read as by `powderd.chunks`, with `channel`: FILE, FILE::DATASET,
    or a folder or pattern of images. `dataset` names the frames in all that name none.
    `geometry` is what `Client.register` takes, or a Geometry. `options` are those of
    `Client.register` and `Geometry.stream`, but for `shape` and `dtype`, which the files give.
    `monitor` and `table` are as for `powderd.integrate`: names, datasets and arithmetic are looked
    up in each file, while an array has a value for each frame of all files.
    Groups of `merge` frames start afresh in each file. The default `priority` is bulk, and with
    clipping the default `split` is "no".

    A worker uses the daemon at `server`: by default the `powderd.server` of that worker's Dask
    configuration, or else 127.0.0.1:50051. If that fails, it uses those at `fallback`. Without
    `credentials`, it takes its own POWDER_* variables. `timeout`, `outage_timeout` and `ring_bytes`
    are those of each worker process's Client. A task has `frames_per_task` frames: by default 1000,
    or as many as give 32 MiB of results.
    """
    building = {name: options.pop(name) for name in options.keys() & _GEOMETRY_OPTIONS}
    if "mask_only" in building:  # It leaves out the files' masks, as the command's flag does.
        options["mask_only"] = building.pop("mask_only")
        if not isinstance(geometry, Geometry):
            building["mask_only"] = options["mask_only"]
    if isinstance(geometry, Geometry) and "orientation" in building:
        options["orientation"] = building.pop("orientation")
    given, table = options.pop("monitor", None), options.pop("table", None)
    factors = [] if given is None else _keywords.factors(given)
    values = {"monitor": [each for each in factors if _keywords.is_path(each)] or None}
    if table is not None:
        tables = table if isinstance(table, list | tuple) else [table]
        values["table"] = [os.path.abspath(each) for each in tables]
    if "dtype" in options:
        raise TypeError("unexpected keyword argument 'dtype': the files give the pixel type")
    options["priority"] = options.get("priority") or "bulk"
    chosen = settings(cast(StreamOptions, options))
    if frames_per_task is not None:
        frames_per_task = positive("frames_per_task", frames_per_task)
    daemons = _tasks.Daemons(
        () if server is None else split_addresses(server),
        split_addresses(fallback) if fallback else (),
        seconds("timeout", timeout, 0.001, 1e6),
        seconds("outage_timeout", outage_timeout, 0, math.inf),
        byte_count("ring_bytes", ring_bytes),
        credentials,
    )
    if isinstance(geometry, Geometry) and building:
        raise InvalidInputError(f"a Geometry is already built, and takes no {min(building)}")
    if chosen.clips and building.get("split") is None:
        building["split"] = "no"
    if isinstance(geometry, str | bytes | os.PathLike):
        geometry = read_poni(geometry)

    found = _inspect(files, dataset, channel, values)
    shapes = {file.scan.name: file.scan.shape[1:] for file in found}
    plan = _plan(daemons, geometry, {**building, "shape": found[0].scan.shape[1:]})
    for path, shape in shapes.items():
        same_shape(f"a frame of {path}", shape, plan.shape)
    for file in found:
        warn_of_remarks(file.scan)
    monitor = _monitor(factors, found)

    step = _frames_per_task(frames_per_task, plan, chosen)
    name = f"powderd-{uuid.uuid4().hex}"  # Not a digest: the files may change.
    # One copy of the geometry serves all tasks.
    graph: dict[Any, Any] = {f"geometry-{name}": plan}
    rows: list[int] = []
    offsets, before = [0], 0
    for file in found:
        frames = len(file.scan)
        scan = replace(file.scan, absent_files=(), gaps=None, _remarks=())  # For each task.
        for start in range(0, frames, step):
            part = range(start, min(start + step, frames))
            own = None if monitor is None else monitor[before + part.start : before + part.stop]
            task = _Bound(_tasks.integrate, daemons, scan[part.start : part.stop], own, options)
            graph[name, len(rows)] = (task, f"geometry-{name}")
            rows.append(math.ceil(len(part) / chosen.merge))
        offsets.append(offsets[-1] + math.ceil(frames / chosen.merge))
        before += frames
    absent = tuple(dict.fromkeys(path for file in found for path in file.scan.absent_files))
    return _patterns(graph, name, rows, offsets, absent, plan, chosen)


def _monitor(factors: Sequence[Any], files: Sequence[_tasks.File]) -> NDArray[np.float64] | None:
    """For each frame of all files."""
    total = sum(len(file.scan) for file in files)
    product = np.ones(total)
    if any(map(_keywords.is_path, factors)):
        product = np.concatenate([file.monitor for file in files])
    for each in factors:
        if not _keywords.is_path(each):
            is_lazy = isinstance(each, Iterable) and not hasattr(each, "ndim")
            array = np.array(list(each) if is_lazy else each, np.float64)
            if array.ndim and array.size != total:
                raise InvalidInputError(f"the monitor has {array.size} values for {total} frames")
            # Two that are negative must not make a good one.
            product *= np.where(array > 0, array, np.nan).ravel()
    return product if factors else None


class _Bound:
    """A call whose arguments Dask does not search for keys and collections."""

    def __init__(self, function: Any, *arguments: Any) -> None:
        self._function = function
        self._arguments = arguments

    def __call__(self, *more: Any) -> Any:
        return self._function(*self._arguments, *more)


def _now(name: str, calls: Iterable[_Bound]) -> tuple[Any, ...]:
    """Runs the calls on the workers."""
    tasks = [delayed(call, name=f"powderd-{name}-{uuid.uuid4().hex}")() for call in calls]
    return tuple(compute(*tasks))


def _inspect(
    files: Any, dataset: str | None, channel: int | str | None, values: dict[str, Any]
) -> tuple[_tasks.File, ...]:
    paths = [files] if isinstance(files, str | os.PathLike) else list(files)
    if not paths:
        raise InvalidInputError("there are no files")
    locations = []
    for path, inner in (_core.parse_location(os.fsdecode(path)) for path in paths):
        # The workers may have another working directory.
        whole = os.path.join(os.getcwd(), path)
        locations.append(f"{whole}::{inner or dataset}" if inner or dataset else whole)
    return _now("inspect", (_Bound(_tasks.inspect, each, channel, values) for each in locations))


def _plan(daemons: _tasks.Daemons, geometry: Any, options: dict[str, Any]) -> _tasks.Plan:
    if isinstance(geometry, Geometry):
        return _tasks.Plan.of(geometry)
    ((plan, texts),) = _now("register", [_Bound(_tasks.prepare, daemons, geometry, options)])
    for text in texts:
        warn(text, GeometryWarning)
    return cast(_tasks.Plan, plan)


def _frames_per_task(asked: int | None, plan: _tasks.Plan, chosen: Settings) -> int:
    """Whole groups of merged frames, and one at least."""
    row_bytes = math.prod(plan.axes.shape) * len(chosen.outputs) * chosen.float_type.itemsize
    row_bytes *= 2 if chosen.with_pattern else 1
    rows = (asked or _TASK_FRAMES) // chosen.merge
    return max(rows if asked else min(rows, _TASK_BYTES // row_bytes), 1) * chosen.merge


def _patterns(
    graph: dict[Any, Any],
    name: str,
    rows: list[int],
    offsets: list[int],
    absent_files: tuple[str, ...],
    plan: _tasks.Plan,
    chosen: Settings,
) -> Patterns:
    def array(key: str, dtype: Any, shape: tuple[int, ...]) -> da.Array:
        own = f"{key}-{name}"
        picks: dict[Any, Any] = {
            (own, task, *[0] * len(shape)): (operator.itemgetter(key), (name, task))
            for task in range(len(rows))
        }
        layers = HighLevelGraph({name: graph, own: picks}, {name: set(), own: {name}})
        chunks = (tuple(rows), *((length,) for length in shape))
        return da.Array(layers, own, chunks, meta=np.empty((0,) * len(chunks), dtype))

    def outputs(prefix: str) -> dict[str, da.Array]:
        return {
            key: array(prefix + key, chosen.float_type, plan.axes.shape) for key in chosen.outputs
        }

    counts: dict[str, Any] = {key: array(key, dtype, ()) for key, dtype in _COUNTS.items()}
    patterns = Patterns(
        **plan.axes.fields(),
        **counts,
        offsets=np.array(offsets, np.int64),
        absent_files=absent_files,
        outputs=outputs(""),
        others=(),
        lists={
            key: Lists(
                array(key, object, ()),
                *(array(f"{key}_{each}", np.int64, ()) for each in ("counts", "found")),
            )
            for key in chosen.lists
        },
    )
    if not chosen.with_pattern:
        return patterns
    return replace(patterns, others=(replace(patterns, outputs=outputs(_tasks.PLAIN), lists={}),))
