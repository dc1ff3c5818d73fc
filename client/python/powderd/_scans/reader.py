"""Reads the frames of a layout: as places in files where it can, and else through HDF5."""

import contextlib
import itertools
import math
import os
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from .._cargo import Extents, StoredFile
from .._chunk import Stored, Unreadable
from .._result import FrameStatus
from .._wire import RAW, Form, Ints
from .layout import Absent, Layout, Leaf, Mosaic, Source, selector
from .links import Files, damaged, missing
from .storage import ChunkIndex, Storage, chunk_excess, lacks_header

# So many frames are located at a time, in so many datasets at most.
_STEP_FRAMES, _STEP_LEAVES = 4096, 64
_OPEN_DATASETS = 16
_SLAB_BYTES = 128 << 20
_FAILURES = (OSError, RuntimeError, ValueError, KeyError)

# Each Dask task reads a part of a file, and must not list all of its chunks again.
_recent: dict[object, ChunkIndex] = {}
_recent_lock = threading.Lock()
_RECENT_INDEXES = 8
_SETTLED_SECONDS = 2.0  # A younger file could change without a change in its times.


@dataclass(eq=False)
class _Open:
    """A dataset, with the last cell that was read of it."""

    dataset: Any
    storage: Storage
    cell: object = None
    content: Any = None


class Reader(Files):
    """Not thread-safe."""

    def __init__(self, layout: Layout, dtype: np.dtype[Any]) -> None:
        super().__init__()
        self._layout = layout
        self._dtype = dtype.newbyteorder("<")
        self._datasets: dict[Source, _Open] = {}
        self._indexes: dict[Source, ChunkIndex | None] = {}
        self._lost: dict[Source, tuple[FrameStatus, str]] = {}

    def __enter__(self) -> "Reader":
        return self

    def pixels(self, frame: int) -> NDArray[Any]:
        """As HDF5 decodes them, or raises Unreadable."""
        layout = self._layout
        return self._pixels(layout.leaves[layout.leaf[frame]], int(layout.image[frame]))

    def pieces(self, largest_chunk: int) -> Iterator[Extents | Stored]:
        """All frames in turn. A larger chunk is decoded here."""
        layout, start = self._layout, 0
        while start < len(layout):
            leaf = layout.leaf[start : start + _STEP_FRAMES]
            firsts = np.sort(np.unique(leaf, return_index=True)[1])
            leaf = leaf[: firsts[_STEP_LEAVES]] if len(firsts) > _STEP_LEAVES else leaf
            image = layout.image[start : start + len(leaf)]
            extents = self._extents(leaf, image, largest_chunk)
            is_located = extents.file >= 0
            changes = np.flatnonzero(is_located[1:] != is_located[:-1]) + 1
            for first, stop in itertools.pairwise([0, *changes.tolist(), len(leaf)]):
                if is_located[first]:
                    yield _simplified(extents.cut(slice(first, stop)))
                    continue
                for row in range(first, stop):
                    yield [self._single(layout.leaves[leaf[row]], int(image[row]), largest_chunk)]
            start += len(leaf)

    def _extents(self, leaf: Ints, image: Ints, largest_chunk: int) -> Extents:
        """Frames that cannot be sent from where they lie have the file -1."""
        files: list[StoredFile] = []
        file, offsets, sizes, *form = np.zeros((7, len(leaf)), np.int64)
        file[:] = -1
        for number in np.unique(leaf).tolist():
            source, index = self._layout.leaves[number], None
            if isinstance(source, Source) and self._is_direct(source):
                with contextlib.suppress(Unreadable):
                    index = self._index(source)
            if index is None or index.file is None:
                continue
            storage = index.storage
            rows = np.flatnonzero((leaf == number) & (image < math.prod(storage.shape[:-2])))
            if not len(rows):
                continue
            cells, within, is_edge = storage.place(image[rows])
            size, is_raw = index.sizes[cells], index.is_raw[cells]
            is_sent = index.is_whole[cells] & (size <= largest_chunk)
            is_sent &= is_raw | ~storage.may_be_unfiltered(size, is_edge)
            file[rows[is_sent]] = len(files)
            files.append(index.file)
            offsets[rows], sizes[rows] = index.offsets[cells], size
            found = storage.form(is_raw, within, index.lacks_headers)
            for column, values in zip(form, found, strict=True):
                column[rows] = values
        return Extents(files, file, offsets, sizes, Form(*form))

    def _is_direct(self, source: Source) -> bool:
        return not source.obstacle and source.dtype.name == self._dtype.name

    def _single(
        self, leaf: Leaf, image: int, largest_chunk: int
    ) -> tuple[Form, bytes | Unreadable]:
        try:
            if isinstance(leaf, Source) and self._is_direct(leaf):
                index = self._index(leaf)
                is_unlocated = index is None or index.file is None
                if is_unlocated and (chunk := self._chunk(leaf, image, largest_chunk)):
                    return chunk
            return RAW, _converted(self._pixels(leaf, image), self._dtype).tobytes()
        except Unreadable as failure:
            return RAW, failure.with_traceback(None)

    # One dataset.

    def _dataset(self, source: Source) -> _Open:
        if source in self._lost:
            raise Unreadable(*self._lost[source])
        if (found := self._datasets.pop(source, None)) is None:
            try:
                found = self._reopen(source)
            except Unreadable as failure:
                self._lost[source] = failure.status, failure.cause
                raise
        self._datasets[source] = found
        if len(self._datasets) > _OPEN_DATASETS:
            del self._datasets[next(iter(self._datasets))]
        return found

    def _reopen(self, source: Source) -> _Open:
        if (dataset := source.handle) is None:
            dataset = self.follow(self.open(source.path), source.name)
        if not dataset:
            raise damaged(f"{source.path} has been closed")
        if isinstance(dataset, h5py.Dataset) and not dataset.is_virtual and dataset.ndim >= 2:
            if dataset.file.mode != "r":
                dataset.file.flush()
            if _is_same(storage := Storage.of(dataset), source):
                return _Open(dataset, storage)
        raise damaged(f"{source} has changed its shape or type meanwhile")

    def _index(self, source: Source) -> ChunkIndex | None:
        if source not in self._indexes:
            key = _stamp(source)
            if (index := _recent.get(key)) is None or not _is_same(index.storage, source):
                found, path = self._dataset(source), None if source.handle else source.path
                try:
                    index = ChunkIndex.of(found.dataset, found.storage, path)
                except _FAILURES:
                    index = None  # Chunk by chunk, the damage costs only the frames that it hits.
                if key is not None and index is not None:
                    with _recent_lock:
                        _recent[key] = index
                        if len(_recent) > _RECENT_INDEXES:
                            del _recent[next(iter(_recent))]
            self._indexes[source] = index
        return self._indexes[source]

    def _cell(self, source: Source, image: int) -> tuple[Storage, list[int]]:
        """The image's indices. Raises if it is known that not all of it was written."""
        index = self._index(source)
        storage = self._dataset(source).storage if index is None else index.storage
        if image >= math.prod(storage.shape[:-2]):
            raise missing(f"{source} ends before it")
        if index is not None and not index.is_whole[storage.place(image)[0]]:
            raise _unwritten(source, image)
        return storage, [int(at) for at in np.unravel_index(image, storage.shape[:-2])]

    def _direct(self, source: Source, image: int, corner: list[int]) -> tuple[int, bytes]:
        dataset = self._dataset(source).dataset
        try:
            mask, data = dataset.id.read_direct_chunk(tuple(corner[-dataset.ndim :]))
        except (*_FAILURES, MemoryError):
            raise _unwritten(source, image) from None
        return mask, data

    def _chunk(self, source: Source, image: int, largest_chunk: int) -> tuple[Form, bytes] | None:
        """Undecoded, by way of HDF5."""
        storage, at = self._cell(source, image)
        found, (cell, within, is_edge) = self._dataset(source), storage.place(image)
        if found.cell != ("chunk", cell):
            corner = [i - i % n for i, n in zip([*at, 0, 0], storage.chunks or (), strict=True)]
            found.content, found.cell = self._direct(source, image, corner), ("chunk", cell)
        mask, data = found.content
        if len(data) > largest_chunk or (
            not mask & 1 and storage.may_be_unfiltered(len(data), is_edge)
        ):
            return None
        return storage.form(mask & 1, within, lacks_header(data)), data

    def _pixels(self, leaf: Leaf, image: int) -> NDArray[Any]:
        if isinstance(leaf, Absent):
            raise Unreadable(leaf.status, leaf.cause)
        if isinstance(leaf, Source):
            return self._decoded(leaf, image)
        return self._assembled(leaf)

    def _assembled(self, mosaic: Mosaic) -> NDArray[Any]:
        with np.errstate(all="ignore"):
            frame = np.full(mosaic.shape, np.array(mosaic.fill).astype(mosaic.dtype))
        for patch in mosaic.patches:
            values = self._pixels(patch.leaf, patch.image)[selector(patch.source)]
            shape = len(patch.target[0]), len(patch.target[1])
            frame[selector(patch.target)] = _converted(values, mosaic.dtype).reshape(shape)
        return frame

    def _decoded(self, source: Source, image: int) -> NDArray[Any]:
        storage, at = self._cell(source, image)
        found, chunks = self._dataset(source), storage.chunks
        # The frames of a cell are decoded together, and so only once.
        frame_bytes = math.prod(storage.shape[-2:]) * storage.dtype.itemsize
        is_small = chunks is not None and storage.chunk_frames * frame_bytes <= _SLAB_BYTES
        depths = chunks[:-2] if chunks and is_small else (1,) * len(at)
        box = tuple(slice(i - i % n, i - i % n + n) for i, n in zip(at, depths, strict=True))
        if found.cell != box:
            dataset = found.dataset
            if chunks is None and not dataset.id.get_storage_size():
                raise _unwritten(source, image)
            areas = (math.prod(each[-2:]) for each in (chunks or (), storage.shape))
            if excess := chunk_excess(dataset, *areas):
                raise damaged(excess)
            if chunks is not None and self._index(source) is None:
                corner = [i - i % n for i, n in zip(at, chunks, strict=False)]
                for tile in itertools.product(*map(range, (0, 0), storage.shape[-2:], chunks[-2:])):
                    self._direct(source, image, [*corner, *tile])
            try:
                slab = dataset[box] if dataset.ndim > 2 else dataset[()][np.newaxis]
            except _FAILURES as failure:
                raise damaged(f"cannot decode image {image} of {source}: {failure}") from None
            found.content, found.cell = slab.astype(source.dtype, copy=False), box
        return np.asarray(found.content[tuple(i % n for i, n in zip(at, depths, strict=True))])


def _unwritten(source: Source, image: int) -> Unreadable:
    return missing(f"image {image} of {source} was never written")


def _is_same(storage: Storage, source: Source) -> bool:
    """It may have grown or shrunk."""
    found = storage.shape[1:], storage.dtype.name, storage.obstacle
    return found == (source.shape[1:], source.dtype.name, source.obstacle)


def _stamp(source: Source) -> object:
    """Changes whenever the dataset may have. None if there is no telling."""
    if source.handle is not None:
        return None
    try:
        descriptor = os.open(source.path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0))
    except OSError:
        return None
    try:
        now = os.fstat(descriptor)  # Only opening makes NFS look again.
    finally:
        os.close(descriptor)
    if time.time() < max(now.st_mtime, now.st_ctime) + _SETTLED_SECONDS:
        return None
    return source.name, StoredFile.of(source.path, now), now.st_mtime_ns, now.st_ctime_ns


def _simplified(extents: Extents) -> Extents:
    """A column that is the same for all frames costs nothing to send as a number."""
    form = Form(*(int(each[0]) if (each == each[0]).all() else each for each in extents.form))
    return Extents(extents.files, extents.file, extents.offsets, extents.sizes, form)


def _converted(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """As HDF5 converts: what does not fit becomes the nearest value that does."""
    if dtype.kind in "iu" and not np.can_cast(values.dtype, dtype):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        if values.dtype.kind == "f":
            values = np.nan_to_num(values.astype(np.float64))
        else:
            low, high = max(low, np.iinfo(values.dtype).min), min(high, np.iinfo(values.dtype).max)
        values = values.clip(values.dtype.type(low), values.dtype.type(high))
    with np.errstate(all="ignore"):
        return values.astype(dtype, copy=False)
