"""Puts what a caller hands in into the feed of a stream."""

import itertools
import math
import multiprocessing.queues
import queue
from collections.abc import Iterable, Iterator, Sized
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._checks import same_shape
from ._chunk import Buffer, Chunk
from ._chunks import Chunks, chunks, is_hdf5
from ._errors import InvalidInputError
from ._options import Settings
from ._stand_ins import PIXEL_TYPES

Frame: TypeAlias = Buffer | tuple[int, Buffer] | Chunk | Chunks | NDArray[Any] | None
Frames: TypeAlias = Iterable[Frame] | Buffer | tuple[int, Buffer] | Chunk | Chunks | NDArray[Any]

# The daemon has no wider types. pyFAI also rounds each pixel to float32.
_NARROWED = {"float16": "float32", "float64": "float32", "int64": "int32", "uint64": "uint32"}
_MARKERS_OF_32_BITS = (-(2**31), 2**31 - 1, 2**32 - 2, 2**32 - 1)
_SINGLE_FRAMES = {bytes, bytearray, memoryview, tuple, np.ndarray, type(None)}
_MANY_PIXELS = 1 << 18  # Fewer are rounded sooner than they are handed to other threads.
_QUEUES = (queue.Queue, queue.SimpleQueue, multiprocessing.queues.Queue)
_QUEUE_SECONDS = 0.02
_ITER_OF_A_CALL = type(iter(int, 0))


def _is_direct_chunk(value: object) -> bool:
    """Whether `value` looks like h5py's (filter_mask, bytes)."""
    return isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], int | np.integer)


def _is_one_item(frames: object) -> bool:
    if isinstance(frames, np.ndarray) and frames.ndim == 1:
        return bool(frames.dtype == np.uint8)
    return isinstance(frames, Buffer | Chunk | Chunks) or _is_direct_chunk(frames)


def _count(frames: Any) -> int | None:
    """How many frames there are, if that shows without drawing them."""
    if isinstance(frames, np.ndarray) and frames.dtype != object:
        return len(frames)
    if not isinstance(frames, list | tuple):
        return None
    if set(map(type, frames)) <= _SINGLE_FRAMES:
        return len(frames)
    if any(map(is_hdf5, frames)):
        return None
    return sum(len(each) if isinstance(each, Chunk | Chunks) else 1 for each in frames)


def _polled(frames: Iterable[Any], feed: _core.Feed) -> Iterable[Any]:
    """Nothing can interrupt a thread that waits in `iter(queue.get, end)`, so this one polls."""
    made_of: Any = frames.__reduce__()[1] if type(frames) is _ITER_OF_A_CALL else ()
    if len(made_of) == 2:
        get, end = made_of
        if isinstance(getattr(get, "__self__", None), _QUEUES) and get.__name__ == "get":
            return _from_queue(get, end, feed)
    return frames


def _from_queue(get: Any, end: object, feed: _core.Feed) -> Iterator[Any]:
    while feed.ready():
        try:
            frame = get(timeout=_QUEUE_SECONDS)
        except queue.Empty:
            continue
        if frame is end or (not isinstance(frame, np.ndarray) and frame == end):
            return
        yield frame


def _readings(monitor: Iterator[Any]) -> Iterator[float]:
    """One for each frame. It raises rather than ends."""
    count = 0
    for count, value in enumerate(monitor, 1):  # noqa: B007
        try:
            # An absent reading must fail its frame, not pass as a monitor of 1.
            reading = math.nan if value is None else float(value)
        except TypeError:
            raise InvalidInputError("the monitor must have one number for each frame") from None
        yield reading
    raise InvalidInputError(f"the monitor has no value for frame {count}")


class Sender:
    """Sends frames once. The first that is in memory settles the pixel type of all such."""

    def __init__(
        self, feed: _core.Feed, frames: Any, shape: tuple[int, int], chosen: Settings
    ) -> None:
        self.feed = feed
        self.failure: BaseException | None = None
        self._shape, self._chosen = shape, chosen
        self._pixel_type: np.dtype[Any] | None = None
        if is_hdf5(frames):
            frames = chunks(frames)
        if isinstance(frames, Chunks):
            self._check(frames)
        if _is_one_item(frames):
            frames = [frames]
        elif getattr(frames, "ndim", None) == 2:
            frames = [np.asanyarray(frames)]
        elif isinstance(frames, str) or not isinstance(frames, Iterable):
            raise TypeError(f"frames must be chunks or arrays, not {type(frames).__name__}")
        self._frames = frames
        self.count = _count(frames)
        # Only code that runs between frames can fill a buffer again.
        self._lent = type(frames) not in (list, tuple, np.ndarray, np.memmap)
        self._drawn = 0
        monitor: Any = chosen.monitor
        self._monitors: Iterator[float | None]
        self._has_readings = isinstance(monitor, Iterable) and getattr(monitor, "ndim", None) != 0
        if self._has_readings:
            self._check_monitor_count(self.count)
            self._monitors = _readings(iter(monitor))
        else:
            self._monitors = itertools.repeat(None if monitor is None else float(monitor))
        # Whether all frames are there already, and no monitor keeps them waiting.
        self._at_hand = not self._lent and (not self._has_readings or isinstance(monitor, Sized))
        # Whether it needs no thread, since nothing can keep it waiting.
        self.is_prompt = (
            type(frames) is list
            and len(frames) == 1
            and not is_hdf5(frames[0])
            and not (isinstance(frames[0], Chunks) and frames[0]._dataset is not None)
            and self._at_hand
        )

    def send_the_only(self) -> None:
        self._send(self._frames[0])
        self.feed.end()

    def send_all(self) -> None:
        """Keeps what the frames raise, which comes out after the rows before it."""
        feed = self.feed
        try:
            if (dtype := self._chosen.pixel_type) is not None:
                self._settle("", dtype, dtype.name)
            frames = iter(_polled(self._frames, feed))
            while feed.ready():
                if (others := self._draw(frames)) is None:
                    self._check_monitor_count(self._drawn)
                    return
                for frame in others:
                    self._send(frame, self._at_hand)
        except BaseException as failure:
            self.failure = failure
        finally:
            feed.end()

    def _draw(self, frames: Iterator[Any]) -> list[Any] | None:
        """Sends a run of plain chunks, and gives the other frame that ends it. None at the end."""
        if self._chosen.pixel_type is None:
            return list(itertools.islice(frames, 1)) or None
        count, others = self.feed.draw(frames, self._monitors, self._at_hand)
        self._drawn += count
        return others

    def _send(self, frame: Any, at_hand: bool = False) -> None:
        if frame is None:
            self._next_monitors(1)
            self.feed.put_missing()
        elif isinstance(frame, np.ndarray) and not _is_one_item(frame):
            pixels = self._pixels(frame)
            same = np.may_share_memory(pixels, frame)
            (monitor,) = self._next_monitors(1)
            self.feed.put_pixels(pixels, monitor, same and self._lent, same and at_hand)
        elif isinstance(frame, Chunks) or is_hdf5(frame):
            # Read as an array, a dataset would give its fill value for frames never stored.
            self._send_scan(frame if isinstance(frame, Chunks) else chunks(frame))
        else:
            self._send_chunk(frame)

    def _check(self, scan: Chunks) -> None:
        same_shape(f"a frame of {scan.name}", scan.shape[1:], self._shape)
        given = self._chosen.pixel_type
        if given is not None and given != scan.dtype and not scan.absent_files:
            raise InvalidInputError(f"{scan.name} is {scan.dtype} but the stream is {given}")

    def _send_scan(self, scan: Chunks) -> None:
        self._check(scan)
        if scan._dataset is not None:
            for frame in scan._arrays():
                self._send(frame)
                if not self.feed.ready():
                    return
        elif len(scan):
            monitors = self._next_monitors(len(scan))
            values = np.array([] if self._chosen.monitor is None else monitors, np.float64)
            self.feed.put_scan(*scan._request(), values)

    def _send_chunk(self, frame: Any) -> None:
        block_bytes, count, wanted = 0, 1, [0]
        if type(frame) is Chunk:
            data, name = frame.data, frame.encoding
            block_bytes, count = frame.block_bytes or 0, frame.frames
            wanted = list(range(count) if frame.wanted is None else frame.wanted)
        else:
            filter_mask, data = frame if _is_direct_chunk(frame) else (0, frame)
            name = "raw" if filter_mask & 1 else None
        encoding = None if name is None else _core.Encoding[name.replace("-", "_")]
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
        if (dtype := self._chosen.pixel_type) is None:
            raise InvalidInputError("chunks do not tell their pixel type: give dtype=")
        if self._pixel_type is None:
            self._settle("", dtype, dtype.name)
        picks = list(zip(wanted, self._next_monitors(len(wanted)), strict=True))
        self.feed.put_chunk(data, encoding, block_bytes, count, picks)

    def _settle(self, what: str, dtype: np.dtype[Any], name: str) -> np.dtype[Any]:
        if self._pixel_type is None:
            given = self._chosen.pixel_type
            self._pixel_type = np.dtype(name) if given is None else given
            self.feed.open(_core.PixelType[self._pixel_type.name])
        if self._pixel_type != name:
            # Even a lossless cast would turn invalid pixels, such as 65535, into counts.
            raise InvalidInputError(f"{what} is {dtype.name} but the stream is {self._pixel_type}")
        return self._pixel_type

    def _next_monitors(self, frames: int) -> list[float | None]:
        self._drawn += frames
        return list(itertools.islice(self._monitors, frames))

    def _check_monitor_count(self, frames: int | None) -> None:
        monitor: object = self._chosen.monitor
        if frames is None or not self._has_readings:
            return
        if isinstance(monitor, Sized) and len(monitor) != frames:
            raise InvalidInputError(f"the monitor has {len(monitor)} values for {frames} frames")

    def _pixels(self, frame: NDArray[Any]) -> NDArray[Any]:
        """In C order, and of the stream's type, or float64 for the module to round."""
        is_plain = frame.shape == self._shape and not isinstance(frame, np.ma.MaskedArray)
        if is_plain and self._pixel_type is not None and frame.dtype == self._pixel_type:
            return np.ascontiguousarray(frame)
        what = f"frame {self._drawn}"
        same_shape(what, frame.shape, self._shape)
        if np.ma.is_masked(frame):
            raise InvalidInputError(f"{what} is a masked array: fill it with NaN or a dummy")
        name = _NARROWED.get(frame.dtype.name, frame.dtype.name)
        if name not in PIXEL_TYPES:
            raise InvalidInputError(f"{what} has pixels of type {frame.dtype}")
        sent = self._settle(what, frame.dtype, name)
        if frame.dtype == np.float64 and frame.size >= _MANY_PIXELS:
            return np.require(frame, None, ("C", "A", "E"))
        pixels = np.ascontiguousarray(frame, sent)
        if frame.dtype.name not in ("int64", "uint64"):
            return pixels
        changed = pixels != frame
        if self._chosen.markers:
            wide = np.iinfo(frame.dtype)
            marked = np.zeros(frame.shape, bool)
            for marker in (*_MARKERS_OF_32_BITS, wide.max, *[wide.min] * (wide.min < 0)):
                marked |= frame == marker
            pixels[marked] = np.iinfo(pixels.dtype).max
            changed &= ~marked
        if changed.any():
            raise InvalidInputError(f"{what} has values that do not fit {name}")
        return pixels
