"""Reads the result files of `powder integrate` and `powder bridge`."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidInputError, UnsupportedError
from ._lists import FIELDS, Lists, warn_if_cut
from ._result import (
    QUANTITIES,
    Background,
    FrameError,
    FrameStatus,
    Groups,
    MapAxis,
    Region,
    Result,
)

FORMAT_VERSION = 1
_PENDING = 255  # The status of a row that is not written yet.
_LARGEST_READ = 64 << 20  # Bytes. A larger array stays in the file.
_OUTPUTS = {
    "intensity": "data/I",
    "sigma": "data/I_errors",
    "sum_signal": "sums/signal",
    "sum_normalization": "sums/normalization",
    "count": "sums/count",
    "sum_variance": "sums/variance",
    "std": "data/std",
    "sum_normalization2": "sums/normalization2",
    "clipped": "data/clipped",
    "sum_product": "sums/product",
}
_NOTES = {
    "detector": "instrument/detector/description",
    "solid_angle_applied": "solid_angle_applied",
    "polarization_applied": "polarization_applied",
    "daemon_version": "reduction/version",
    "instrument_name": "instrument/name",
    "source_name": "instrument/source/name",
    "source_type": "instrument/source/type",
    "source_probe": "instrument/source/probe",
}


@dataclass(frozen=True, eq=False, repr=False)
class StoredResult(Result):
    """A result from a file. Here `index` has the frames' numbers in the scan or series.

    An output above 64 MiB stays in the file and is read as it is used: it is a read-only
    numpy.memmap or, where the file is chunked as the bridge's are, an h5py.Dataset. Long lists
    stay there too.
    """

    path: str
    entry: str | None
    """Which of `entries` this is."""
    entries: tuple[str, ...]
    """The names of the file's results, if it has several."""
    start_time: NDArray[np.float64] | None
    """From the bridge, like the next two: seconds for each row, by the detector's clock."""
    stop_time: NDArray[np.float64] | None
    exposure_time: NDArray[np.float64] | None


def import_h5py() -> Any:
    try:
        import h5py
    except ModuleNotFoundError as missing:
        raise ModuleNotFoundError(
            "powderd.load needs h5py; run `pip install h5py hdf5plugin`", name=missing.name
        ) from None
    return h5py


def load(
    path: str | os.PathLike[str], entry: str | None = None, *, partial: bool = False
) -> StoredResult:
    """Reads a NeXus result file. Needs h5py.

    `entry` picks one of several results, such as "azint2d". The default is the first, with the rest
    as its `others`. A file that is not finished is refused unless `partial` is true, which gives
    the rows that are done. A list that was cut gives a warning.
    """
    result = read_file(path, entry, partial=partial)
    for name, lists in result.lists.items():
        warn_if_cut(name, lists, result.index)
    return result


def read_file(
    path: str | os.PathLike[str], entry: str | None = None, *, partial: bool = False
) -> StoredResult:
    """As `load`, with no warning."""
    h5py = import_h5py()
    path = os.fspath(path)
    if not os.path.exists(path):
        hint = f", but the unfinished {path}.partial is there"
        raise FileNotFoundError(f"{path} does not exist{hint * os.path.exists(path + '.partial')}")
    if os.path.isfile(path):
        open(path, "rb").close()  # Says so if it may not be read.
    if not os.path.isfile(path) or not h5py.is_hdf5(path):
        raise InvalidInputError(f"{path} is not an HDF5 file; powderd.pyfai.load reads a PONI")
    try:
        try:
            file = h5py.File(path, "r")
        except OSError as failure:
            if isinstance(failure, BlockingIOError) or "lock" not in str(failure):
                raise
            file = h5py.File(path, "r", locking=False)  # Not every file system has locks.
        # It closes once no dataset of it is in use.
        first = _read(file, path, entry, partial)
        rest = [name for name in first.entries if entry is None and name != first.entry]
        return replace(first, others=tuple(_read(file, path, name, partial) for name in rest))
    except (KeyError, OSError) as failure:
        raise InvalidInputError(f"cannot read the result {path}: {failure}") from failure


def _read(file: Any, path: str, entry: str | None, partial: bool) -> StoredResult:
    version = file.attrs.get("powderd_format_version")
    if version is None:
        if "sasentry" in file:
            raise InvalidInputError(
                f"{path} is an NXcanSAS file, for SasView; plot or load a NeXus result, which an "
                "output that ends only in .h5 gives"
            )
        raise InvalidInputError(f"{path} is not a result file of powderd")
    if version > FORMAT_VERSION:
        raise UnsupportedError(
            f"{path} has format version {version}, and this release reads only up to "
            f"{FORMAT_VERSION}; upgrade the package powderd"
        )
    top = file["entry"]
    group, entry, entries = _choose(top, path, entry)
    kept, regions = top.get("metadata", {}), top.get("regions", {})
    status = group["frames/status"][()]
    pending = np.flatnonzero(status == _PENDING)
    growing = "powderd_unfinished" in file.attrs
    if (len(pending) or growing) and not partial:
        cure = "" if growing else "`powder integrate --resume` finishes it, and "
        raise InvalidInputError(
            f"{path} is unfinished; {cure}load(..., partial=True) reads the rows that are done"
        )
    rows = int(pending[0]) if len(pending) else len(status)
    status = status[:rows]

    def column(name: str) -> Any:
        return group[name][:rows] if name in group else None

    settings = {name: _value(field) for name, field in group["reduction/input"].items()}
    merge = settings.get("merge", 1)
    index = _numbered(column("frames/index"), merge) if growing else column("frames/index")
    frames, verdicts, good_frames = index, status, status == 0
    groups = None
    if "input_frames" in group:
        inputs, done = group["input_frames"], slice(rows * merge)
        if "group_by" in settings:
            done = inputs["row"][()] < rows
            starts = np.flatnonzero(np.diff(inputs["row"][()][done].astype(np.int64), prepend=-1))
            groups = Groups(inputs["index"][()][done], starts)
        frames, verdicts = inputs["index"][()][done], inputs["status"][()][done]
        frames = _numbered(frames, 1) if growing else frames
        good_frames = column("frames/merged")
    data = group["data"]
    across = data.get("azimuthal_axis")
    angstrom = float(group["instrument/monochromator/wavelength"][()])
    is_map = "map_rows" in settings and not len(pending)
    unreached = None
    if "reduction/unreached_bins" in group:
        unreached = np.zeros(data["I"].shape[1:], bool)
        unreached.flat[group["reduction/unreached_bins"][()]] = True
    return StoredResult(
        unreached=unreached,
        radial=data["radial_axis"][()],
        unit=data["radial_axis"].attrs["pyfai_unit"],
        edges=data["radial_axis_edges"][()] if "radial_axis_edges" in data else None,
        azimuthal=None if across is None else across[()],
        azimuthal_unit=getattr(across, "attrs", {}).get("pyfai_unit", "chi_deg"),
        sectors=data["sector_ranges"][()] if "sector_ranges" in data else None,
        index=index,
        status=status,
        good_frames=good_frames.astype(np.int64),
        invalid_pixels=column("frames/invalid_pixels").astype(np.int64),
        errors=_errors(frames, verdicts),
        outputs={name: _array(group[at], rows) for name, at in _OUTPUTS.items() if at in group},
        average=_value(group["reduction/average"]) if "reduction/average" in group else "mean",
        lists={
            name: _lists(top[name], FIELDS[name], status)
            for name in FIELDS
            if name in top and (entry is None or entry == top.attrs["default"])
        },
        path=path,
        entry=entry,
        entries=entries,
        settings=settings,
        wavelength=angstrom / 1e10 if np.isfinite(angstrom) else None,
        monitor=column("monitor/data"),
        start_time=column("frames/start_time"),
        stop_time=column("frames/stop_time"),
        exposure_time=column("frames/exposure_time"),
        map_shape=(settings["map_rows"], settings["map_columns"]) if is_map else None,
        map_axes=_map_axes(group) if is_map else None,
        metadata={name: _kept(each, rows) for name, each in kept.items()},
        metadata_units={name: each.attrs.get("units", "") for name, each in kept.items()},
        regions={
            name: _region(regions[name], rows) for name in regions if entry in (None, "azint1d")
        },
        background=_background(group["background"]) if "background" in group else None,
        _groups=groups,
        _notes={name: _value(group[at]) for name, at in _NOTES.items() if at in group},
    )


def _choose(top: Any, path: str, entry: str | None) -> tuple[Any, str | None, tuple[str, ...]]:
    entries = tuple(name for name in top if top[name].attrs.get("NX_class") == "NXsubentry")
    if entry is None and entries:
        entry = top.attrs["default"]
    if entry is not None and entry not in entries:
        has = ", ".join(entries) or "one result, which has no name"
        raise InvalidInputError(f"{path} has no entry {entry!r}, only {has}")
    return top if entry is None else top[entry], entry, entries


def _value(field: Any) -> Any:
    if field.dtype.kind == "O":
        field = field.asstr(errors="surrogateescape")  # As Python has the names of files.
    value = np.asarray(field[()])
    return (value.ravel() if value.ndim else value).tolist()  # A list may be stored as 1 x N.


def _kept(field: Any, rows: int) -> NDArray[Any]:
    is_constant = field.id.get_storage_size() == 0  # It is the dataset's fill value.
    source = field if field.dtype.kind == "f" else field.asstr("utf-8", "surrogateescape")
    values = source[: min(rows, 1) if is_constant else rows]
    values = np.array(values.tolist(), str) if values.dtype == object else values
    return np.broadcast_to(values, rows) if is_constant else np.asarray(values)


def _region(group: Any, rows: int) -> Region:
    low, high = float(group.attrs["low"]), float(group.attrs["high"])
    columns = {name: group[name][:rows] for name in QUANTITIES}
    return Region(**columns, low=low, high=high, unit=group.attrs["pyfai_unit"])


def _lists(group: Any, fields: tuple[str, ...], status: NDArray[np.uint8]) -> Lists:
    counts, found, starts = (
        np.where(status == 0, group[name][: len(status)], 0) for name in ("nnz", "found", "start")
    )
    columns = {name: _array(group[name], len(group[name])) for name in fields}
    return Lists._of(columns, counts, found, (group.attrs["shape0"], group.attrs["shape1"]), starts)


def _background(group: Any) -> Background:
    sigma = group["I_errors"][()] if "I_errors" in group else None
    return Background(group["I"][()], sigma, float(group["scale"][()]))


def _map_axes(group: Any) -> tuple[MapAxis, MapAxis] | None:
    if "map/data/row_axis" not in group:
        return None
    rows, columns = (
        MapAxis(each.attrs["long_name"], each.attrs.get("units", ""), each[()])
        for each in (group["map/data/row_axis"], group["map/data/column_axis"])
    )
    return rows, columns


def _numbered(index: NDArray[np.int64], step: int) -> NDArray[np.int64]:
    """Until a growing file is finished, the rows that never came have no number. The last came."""
    return index[-1] - step * np.arange(len(index))[::-1] if len(index) else index


def _array(dataset: Any, rows: int) -> Any:
    if dataset.nbytes <= _LARGEST_READ:
        return dataset[:rows]
    offset = dataset.id.get_offset()
    if offset is None:
        return dataset if rows == len(dataset) else dataset[:rows]
    return np.memmap(dataset.file.filename, dataset.dtype, "r", offset, dataset.shape)[:rows]


def _errors(frames: NDArray[np.int64], status: NDArray[np.uint8]) -> tuple[FrameError, ...]:
    failed = np.flatnonzero((status != 0) & (status != _PENDING))
    known = {int(member): member for member in FrameStatus}
    # A later release may add statuses. The file keeps no messages.
    verdicts = {
        code: (known[code], known[code].name.lower().replace("_", " "))
        if code in known
        else (FrameStatus.UNSUPPORTED, f"status {code}")
        for code in np.unique(status[failed]).tolist()
    }
    pairs = zip(frames[failed].tolist(), status[failed].tolist(), strict=True)
    return tuple(FrameError(frame, *verdicts[code]) for frame, code in pairs)
