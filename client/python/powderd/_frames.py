"""Turns what a caller hands in into chunks that the stream owns."""

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._cargo import Extents
from ._checks import same_shape
from ._chunk import Buffer, Chunk, Stored, Unreadable
from ._chunks import Chunks, chunks
from ._errors import InvalidInputError
from ._options import PIXEL_TYPES
from ._result import FrameStatus
from ._wire import BITSHUFFLE_LZ4, RAW, Form

Frame: TypeAlias = Buffer | tuple[int, Buffer] | Chunk | Chunks | NDArray[Any] | None
Frames: TypeAlias = Iterable[Frame] | Buffer | tuple[int, Buffer] | Chunk | Chunks | NDArray[Any]

# Frames that lie in files, or else the frames of one chunk, each with its monitor.
Item: TypeAlias = Extents | Sequence[tuple[Form, bytes | Unreadable, float | None]]

# The daemon has no wider types. pyFAI also rounds each pixel to float32.
_NARROWED = {"float16": "float32", "float64": "float32", "int64": "int32", "uint64": "uint32"}
_MARKERS_OF_32_BITS = (-(2**31), 2**31 - 1, 2**32 - 2, 2**32 - 1)
_MISSING = Unreadable(FrameStatus.MISSING, "missing")


def _is_direct_chunk(value: object) -> bool:
    """Whether `value` looks like h5py's (filter_mask, bytes)."""
    return isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], int | np.integer)


def _is_one_item(frames: object) -> bool:
    if isinstance(frames, np.ndarray) and frames.ndim == 1:
        return bool(frames.dtype == np.uint8)
    return isinstance(frames, Buffer | Chunk | Chunks) or _is_direct_chunk(frames)


def _is_hdf5(value: object) -> bool:
    """Read as an array, a dataset would give its fill value for frames that were never stored."""
    h5py = sys.modules.get("h5py")
    return h5py is not None and isinstance(value, h5py.Dataset | h5py.Group)


def _count(frames: Any) -> int | None:
    """How many frames there are, if that shows without drawing them."""
    if isinstance(frames, np.ndarray) and frames.dtype != object:
        return len(frames)
    if not isinstance(frames, list | tuple) or any(map(_is_hdf5, frames)):
        return None
    return sum(len(each) if isinstance(each, Chunk | Chunks) else 1 for each in frames)


class FrameSource:
    """Yields Items, once. The first frame that is not missing settles `pixel_type`."""

    def __init__(
        self,
        frames: Any,
        monitor: Any,
        shape: tuple[int, int],
        pixel_type: np.dtype[Any] | None,
        markers: bool,
    ) -> None:
        self._shape = shape
        self._markers = markers
        self._type_is_given = pixel_type is not None
        self.pixel_type = pixel_type
        if _is_hdf5(frames):
            frames = chunks(frames)
        if isinstance(frames, Chunks):
            self._adopt(frames)
        if _is_one_item(frames):
            frames = [frames]
        elif getattr(frames, "ndim", None) == 2:
            frames = [np.asanyarray(frames)]
        elif isinstance(frames, str) or not isinstance(frames, Iterable):
            raise TypeError(f"frames must be chunks or arrays, not {type(frames).__name__}")
        self._frames = frames
        self._drawn = 0
        self._monitor = monitor
        self._monitors: Iterator[Any] | None = None  # Unless all frames have the same.
        if not isinstance(monitor, Iterable) or getattr(monitor, "ndim", None) == 0:
            self._monitor = None if monitor is None else float(monitor)
        else:
            self._check_monitor_count(_count(frames))
            self._monitors = iter(monitor)

    def items(self, largest_chunk: Callable[[], int]) -> Iterator[Item]:
        """`largest_chunk` is called only once the pixel type is known."""
        is_plain, monitor = self._type_is_given and self._monitors is None, self._monitor
        for frame in self._frames:
            if is_plain and type(frame) is bytes:
                self._drawn += 1
                yield ((BITSHUFFLE_LZ4, frame, monitor),)
            elif isinstance(frame, bytes | tuple) or not (
                isinstance(frame, Chunks) or _is_hdf5(frame)
            ):
                yield from self._monitored(self._stored(frame))
            else:
                scan = frame if isinstance(frame, Chunks) else chunks(frame)
                for piece in scan._pieces(largest_chunk() if self._adopt(scan) else 0):
                    if isinstance(piece, Extents):
                        yield from self._monitored_extents(piece)
                    else:
                        yield from self._monitored(piece)
        self._check_monitor_count(self._drawn)

    def _adopt(self, scan: Chunks) -> bool:
        """Checks a scan against the stream, and says whether any of its data exists."""
        if all(scan.shape[1:]):
            same_shape(f"a frame of {scan.name}", scan.shape[1:], self._shape)
        if scan._has_data:
            self._settle(scan.name, scan.dtype, scan.dtype.name)
        return scan._has_data

    def _settle(self, what: str, dtype: np.dtype[Any], name: str) -> np.dtype[Any]:
        if self.pixel_type is None:
            self.pixel_type = np.dtype(name).newbyteorder("<")
        if self.pixel_type != name and self.pixel_type.name != name:
            # Even a lossless cast would turn invalid pixels, such as 65535, into counts.
            raise InvalidInputError(
                f"{what} is {dtype.name} but the stream is {self.pixel_type.name}"
            )
        return self.pixel_type

    def _monitored(self, frames: Stored) -> Iterator[Item]:
        if self._monitors is None:
            self._drawn += len(frames)
            yield [(form, data, self._monitor) for form, data in frames]
            return
        # An absent reading must fail its frame, not pass as a monitor of 1.
        found = [
            (form, data, np.nan if value is None or type(data) is not bytes else float(value))
            for (form, data), value in zip(frames, self._monitors, strict=False)
        ]
        yield found
        self._count_drawn(len(found), len(frames))

    def _monitored_extents(self, extents: Extents) -> Iterator[Item]:
        count = len(extents)
        if self._monitors is not None:
            values = np.array(list(itertools.islice(self._monitors, count)), np.float64)
            if values.size != len(values):
                raise InvalidInputError("the monitor must have one number for each frame")
            extents = extents.cut(slice(len(values))).with_monitors(values.ravel())
        elif self._monitor is not None:
            extents = extents.with_monitors(np.full(count, self._monitor))
        if extents:
            yield extents
        self._count_drawn(len(extents), count)

    def _count_drawn(self, monitors: int, frames: int) -> None:
        self._drawn += monitors
        if monitors < frames:
            raise InvalidInputError(f"the monitor has no value for frame {self._drawn}")

    def _check_monitor_count(self, frames: int | None) -> None:
        monitor = self._monitor
        if frames is not None and isinstance(monitor, Sized) and len(monitor) != frames:
            raise InvalidInputError(f"the monitor has {len(monitor)} values for {frames} frames")

    def _stored(self, frame: Any) -> Stored:
        if frame is None:
            return [(RAW, _MISSING)]
        if isinstance(frame, np.ndarray) and not _is_one_item(frame):
            return [(RAW, self._pixels(frame))]
        if type(frame) is Chunk:
            data, forms = frame.data, frame._forms()
        else:
            filter_mask, data = frame if _is_direct_chunk(frame) else (0, frame)
            forms = [RAW if filter_mask & 1 else BITSHUFFLE_LZ4]
        if type(data) is not bytes:
            try:
                if isinstance(data, np.generic):  # A number, though it has a buffer.
                    raise TypeError
                data = memoryview(data).tobytes()  # The caller may fill its buffer again.
            except TypeError:
                raise TypeError(
                    f"frame {self._drawn} is of type {type(data).__name__}; it must be bytes, "
                    "(filter_mask, bytes), a Chunk, a 2-D array or None"
                ) from None
        if not self._type_is_given:
            raise InvalidInputError("chunks do not tell their pixel type: give dtype=")
        return [(form, data) for form in forms]

    def _pixels(self, frame: NDArray[Any]) -> bytes:
        what = f"frame {self._drawn}"
        same_shape(what, frame.shape, self._shape)
        if np.ma.is_masked(frame):
            raise InvalidInputError(f"{what} is a masked array: fill it with NaN or a dummy")
        name = _NARROWED.get(frame.dtype.name, frame.dtype.name)
        if name not in PIXEL_TYPES:
            raise InvalidInputError(f"{what} has pixels of type {frame.dtype}")
        pixels = frame.astype(self._settle(what, frame.dtype, name), copy=False)
        if frame.dtype.name not in ("int64", "uint64"):
            return pixels.tobytes()
        changed = pixels != frame
        if self._markers and pixels.dtype.kind in "iu":
            wide = np.iinfo(frame.dtype)
            marked = np.zeros(frame.shape, bool)
            for marker in (*_MARKERS_OF_32_BITS, wide.max, *[wide.min] * (wide.min < 0)):
                marked |= frame == marker
            pixels[marked] = np.iinfo(pixels.dtype).max
            changed &= ~marked
        if changed.any():
            raise InvalidInputError(f"{what} has values that do not fit {name}")
        return pixels.tobytes()
