"""Finds datasets in HDF5 files, and reads monitors. It needs h5py."""

import contextlib
import itertools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from ._checks import shape_text
from ._chunk import Unreadable
from ._errors import InvalidInputError
from ._scans.links import Files
from ._scans.storage import chunk_excess

# A detector's own images, which some files give a third axis.
_NOT_FRAMES = ("/pixel_mask", "/mask", "/flatfield", "/trimbit")


def locate(location: str) -> tuple[str, str]:
    """Splits FILE::DATASET, unless a file has that very name."""
    file, _, dataset = (location, "", "") if Path(location).exists() else location.partition("::")
    if not Path(file).is_file():
        problem = "is not a regular file" if Path(file).exists() else "does not exist"
        raise InvalidInputError(f"{file} {problem}")
    return file, dataset


def _datasets(
    files: Files, group: Any, prefix: str, seen: set[Any], is_scan: Callable[[Any], bool]
) -> Iterator[tuple[str, Any]]:
    """Each numeric dataset once, each group that `is_scan`, and an Unreadable for each lost link.

    Unlike h5py's walk, it follows links into other files.
    """
    for name in group:
        try:
            child = files.follow(group, os.fsdecode(name))
        except Unreadable as failure:
            yield f"{prefix}/{name}", failure
            continue
        if child.id in seen:
            continue
        seen.add(child.id)
        is_group = isinstance(child, h5py.Group)
        if is_group and not is_scan(child):
            yield from _datasets(files, child, f"{prefix}/{name}", seen, is_scan)
        elif is_group or (isinstance(child, h5py.Dataset) and child.dtype.kind in "biuf"):
            yield f"{prefix}/{name}", child


def _kind(ranks: Sequence[int]) -> str:
    return " or ".join(f"{rank}-D" for rank in ranks)


def _may_be_frames(name: str, node: Any) -> bool:
    """Spectra and tables of one line are not."""
    sides = (getattr(node, "shape", None) or ())[-2:]
    return not name.endswith(_NOT_FRAMES) and all(side > 1 for side in sides)


def _is_beside(link: str, stack: str) -> bool:
    """Such a link leads to a detector's tables or to a motor, and not to other frames."""
    entry, inside, _ = stack[1:].partition("/")
    is_data = link.rpartition("/")[2].startswith("data")
    return bool(inside) and link.startswith(f"/{entry}/") and not is_data


def only_dataset(
    files: Files,
    group: Any,
    ranks: Sequence[Sequence[int]],
    is_scan: Callable[[Any], bool] = lambda _: False,
) -> Any:
    """The only one below `group` of the first set of `ranks` that occurs.

    A group that `is_scan` counts as a 3-D dataset.
    """
    everything = dict(_datasets(files, group, group.name.rstrip("/"), {group.id}, is_scan))
    lost = {name: each for name, each in everything.items() if isinstance(each, Unreadable)}
    rank = {name: getattr(each, "ndim", 3) for name, each in everything.items() if name not in lost}
    if 3 in ranks[0]:
        rank = {name: rank[name] for name in rank if _may_be_frames(name, everything[name])}
    found = ([name for name in rank if rank[name] in some] for some in ranks)
    fitting = next(filter(None, found), [])
    for link, failure in lost.items():  # The data may be behind it.
        if not (len(fitting) == 1 and rank[fitting[0]] > 2 and _is_beside(link, fitting[0])):
            raise InvalidInputError(
                f"{group.file.filename} has a dangling link, {link}: {failure.cause}; "
                "name the dataset"
            )
    if len(fitting) != 1:
        kind = _kind([*itertools.chain(*ranks)])
        choices = f"; name one of {', '.join(fitting)}" if fitting else ""
        raise InvalidInputError(
            f"{group.file.filename} has {len(fitting)} {kind} datasets{choices}"
        )
    return everything[fitting[0]]


@contextlib.contextmanager
def open_dataset(location: str, ranks: Sequence[int]) -> Iterator[Any]:
    """The dataset that is named, or else the only one of the first of `ranks` that occurs."""
    path, name = locate(location)
    with Files() as files:
        try:
            file = files.open(path)
        except Unreadable as failure:
            raise InvalidInputError(failure.cause) from None
        problem = f"{path} has no {_kind(ranks)} dataset {name}"
        try:
            found = files.follow(file, name) if name else only_dataset(files, file, [*zip(ranks)])
        except Unreadable as failure:
            cause = f": {failure.cause}" if files.absent else ""
            raise InvalidInputError(problem + cause) from None
        if not isinstance(found, h5py.Dataset) or found.ndim not in ranks:
            raise InvalidInputError(problem)
        if excess := chunk_excess(found, math.prod(found.chunks or ()), found.size or 0):
            raise InvalidInputError(excess)
        yield found


def _is_stored(dataset: Any, row: int) -> bool:
    """For a value that equals the fill value. Behind a virtual one there may be nothing."""
    if (chunks := dataset.chunks) is None:
        return not dataset.is_virtual and bool(dataset.id.get_storage_size())
    return bool(dataset.id.get_chunk_info_by_coord((row - row % chunks[0], 0)[: dataset.ndim]).size)


def read_monitor(location: str, frames: int, part: range | None = None) -> NDArray[np.float64]:
    """The values of `part` of the frames, or of all. One that was never stored is NaN."""
    part = range(frames) if part is None else part
    with open_dataset(location, (1, 2, 0)) as dataset:
        if (dataset.shape or (1,)) not in ((frames,), (frames, 1)):
            raise InvalidInputError(
                f"{location} is {shape_text(dataset.shape)}, but the scan has {frames} frames"
            )
        stored = dataset[part.start : part.stop] if dataset.ndim else dataset[()]
        values = np.array(stored, np.float64).ravel()[: len(part)]
        for row in np.flatnonzero(values == dataset.fillvalue).tolist():
            if not _is_stored(dataset, part[row]):
                values[row] = np.nan
        return values
