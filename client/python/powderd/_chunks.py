"""A scan in files, as frames for `integrate` and `stream`."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _core, _keywords
from ._errors import InvalidInputError, SlowLayoutWarning, warn, with_keywords

if TYPE_CHECKING:
    from ._fileless import Fileless

Selection: TypeAlias = slice | Sequence[int] | NDArray[np.integer[Any]]


@dataclass(frozen=True, eq=False)
class Chunks:
    """Some frames of a scan. `powderd.chunks` makes it. Immutable and thread-safe.

    It holds no pixels and, for files on disk, no open file. It can be used again, and pickled.
    """

    name: str
    """FILE::DATASET, or the folder or pattern of a scan of images."""
    shape: tuple[int, int, int]
    """Frames, rows and columns."""
    dtype: np.dtype[Any]
    """The pixel type that is sent. 64-bit types go as float32."""
    index: NDArray[np.int64] = field(repr=False)
    """Each frame's number in the whole scan."""
    absent_files: tuple[str, ...]
    """Those that the whole scan refers to, and that are not there."""
    gaps: NDArray[np.bool_] | None = field(repr=False)
    """The pixels that a virtual dataset of modules takes from no source, which are left out."""
    _channel: int | str | None = field(repr=False)
    _remarks: tuple[str, ...] = field(repr=False)
    _dataset: Fileless | None = field(default=None, repr=False)
    _locations: tuple[str, ...] = field(default=(), repr=False)

    __iter__ = None  # Frames that went one by one would each open their file.

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, frames: Selection) -> Chunks:
        """Some frames: a slice, or their positions."""
        index = self.index[frames if isinstance(frames, slice) else self._positions(frames)].copy()
        return replace(self, shape=(len(index), *self.shape[1:]), index=index)

    def _positions(self, frames: Selection) -> NDArray[np.int64]:
        positions = np.asarray(frames)
        if positions.ndim != 1 or (positions.size and positions.dtype.kind not in "iu"):
            raise TypeError(f"frames must be a slice or a sequence of integers, not {frames!r}")
        if len(wrong := positions[(positions < -len(self)) | (positions >= len(self))]):
            raise InvalidInputError(f"{self.name} has {len(self)} frames, and no frame {wrong[0]}")
        return positions.astype(np.int64)

    def _range(self) -> range:
        """The shortest that has all of the frames, of which there is one at least."""
        first = int(self.index.min())
        step = int(np.gcd.reduce(self.index - first)) or 1
        return range(first, int(self.index.max()) + 1, step)

    def _request(self) -> tuple[_core.Options, NDArray[np.uint64]]:
        """The options that select `_range`, and the frames' places in that."""
        frames = self._range()
        words = _keywords.words(
            {"scan": self._locations, "channel": self._channel, "frames": frames}
        )
        places = (self.index - frames.start) // frames.step
        return _keywords.options(words), places.astype(np.uint64)

    def _arrays(self) -> Iterator[NDArray[Any] | None]:
        assert self._dataset is not None
        return map(self._dataset.read, self.index.tolist())


def chunks(
    source: str | os.PathLike[str] | Any,
    *,
    channel: int | str | None = None,
    frames: Selection | None = None,
) -> Chunks:
    """The frames of a scan, which a stream reads from their files and sends as they are stored.

    `source` is FILE, FILE::DATASET, a folder or pattern of images, or an h5py dataset, group or
    file with one scan. The scan is found, and its frames are numbered, as by `powder integrate`.
    `channel` is a name or a number from 0, for data of the shape [frame, channel, row, column], or
    "all" for every image as stored. `frames` is a slice, or frame numbers; `scan[frames]` does the
    same.

    In a stream, the file's mask and limits apply as with `powder integrate --geometry`. A frame
    whose file is absent or whose chunk was never written gets the status MISSING, with a message
    that names the file. What the daemon cannot decode gives a SlowLayoutWarning, and so does a
    dataset with no file on disk, which is read through h5py.
    """
    found = resolve(source, channel, frames)[0]
    warn_of_remarks(found)
    return found


def is_hdf5(value: object) -> bool:
    h5py = sys.modules.get("h5py")
    return h5py is not None and isinstance(value, h5py.Dataset | h5py.Group)


def locate(source: Any) -> str | None:
    """FILE::DATASET, unless h5py alone can read it."""
    if _keywords.is_path(source):
        return os.fsdecode(source)
    if not is_hdf5(source):
        raise TypeError(
            f"expected a path or an h5py object, not {type(source).__name__}"
            + "; give a folder or a pattern" * isinstance(source, list | tuple)
        )
    if not source.id.valid:
        raise InvalidInputError("the h5py file is closed")
    file = source.file
    if file.driver != "sec2" or source.name is None:
        return None
    # Its name may be relative to a folder that the process has left.
    path = os.readlink(opened := f"/proc/self/fd/{file.id.get_vfd_handle()}")
    if os.path.exists(file.filename) and os.path.samefile(file.filename, opened):
        path = file.filename  # Links are relative to this one.
    if not os.path.exists(path):
        return None
    if file.mode != "r":
        file.flush()
    return path if source.name == "/" else f"{path}::{os.fsdecode(source.name)}"


def resolve(
    source: Any, channel: int | str | None, frames: Selection | None, **values: Any
) -> tuple[Chunks, NDArray[np.float64]]:
    """Also gives the whole scan's monitor, by the `values`: the options `monitor` and `table`."""
    location = locate(source)
    if location is None:
        from ._fileless import Fileless

        scan, monitor = Fileless(source, channel).as_chunks(), np.zeros(0)
    else:
        asked = {"scan": location, "channel": channel, **values}
        # The scan is held only to what is selected, such as that it has no dark frames.
        if isinstance(frames, slice):
            with contextlib.suppress(InvalidInputError):  # Python's slices may pass the ends.
                return _survey({**asked, "frames": frames})
        scan, monitor = _survey(asked)
    return scan if frames is None else scan[frames], monitor


def _survey(keywords: dict[str, Any]) -> tuple[Chunks, NDArray[np.float64]]:
    survey = _core.survey(_keywords.options(_keywords.words(keywords)))
    (start, step, count), gaps, here = survey.selection, survey.gaps(), os.getcwd()
    locations = tuple(
        os.path.join(here, file) + f"::{dataset}" * bool(dataset)
        for file, dataset in survey.locations
    )
    files = dict.fromkeys(os.path.join(here, each) for each in survey.files)
    scan = Chunks(
        name=locations[0] if len(locations) == 1 else os.path.join(here, keywords["scan"]),
        shape=(count, *survey.shape),
        dtype=np.dtype(survey.type.name),
        index=start + step * np.arange(count, dtype=np.int64),
        absent_files=tuple(each for each in files if not os.path.exists(each)),
        gaps=None if gaps is None else gaps.astype(bool),
        _channel=keywords["channel"],
        _remarks=tuple(survey.remarks),
        _locations=locations,
    )
    return scan, survey.monitor()


def warn_of_remarks(scan: Chunks) -> None:
    for kind, _, text in (remark.partition(": ") for remark in scan._remarks):
        warn(with_keywords(text), SlowLayoutWarning if kind == "note" else UserWarning)
