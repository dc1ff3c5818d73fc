"""The chunks of consecutive frames, in memory or still in their files, and how they are packed.

Several threads pack at once, so the bytes move in few and large calls that release the GIL.
"""

from __future__ import annotations

import contextlib
import io
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _wire
from ._gather import gather
from ._wire import Columns, Form, Ints

# Why some frames could not be read, by their place in the cargo.
Faults: TypeAlias = dict[int, str]

# Taking the GIL back after each small chunk would cost more than copying it twice. So where they
# cannot be gathered they are joined first, which lets go of the GIL from 1 MiB on.
JOIN_BYTES = 4 << 20
LARGE_CHUNK_BYTES = 512 << 10
# HDF5's index lies between the chunks. A read runs on over so many bytes that are not wanted.
_GAP_BYTES = 16 << 10
_WASTE = memoryview(bytearray(_GAP_BYTES))
_MOST_BUFFERS = 1024


@dataclass(eq=False)
class Held:
    """Chunks in memory. It grows until it is first packed."""

    chunks: list[bytes] = field(default_factory=list)
    forms: list[Form] = field(default_factory=list)
    monitors: list[float | None] = field(default_factory=list)  # All None, or none.

    def __len__(self) -> int:
        return len(self.chunks)

    def cut(self, part: slice) -> Held:
        return Held(self.chunks[part], self.forms[part], self.monitors[part])

    def columns(self) -> Columns:
        chunks, form, repeats = self.chunks, self.forms[0], None
        if self.forms.count(form) < len(chunks):
            form = Form(*np.array(self.forms, np.int64).T)
        if form is not _wire.BITSHUFFLE_LZ4 and np.max(form.frames_in_chunk) > 1:
            repeats = np.array([False, *(a is b for a, b in itertools.pairwise(chunks))])
        monitors = None if self.monitors[0] is None else np.array(self.monitors, np.float64)
        sizes = np.fromiter(map(len, chunks), np.int64, len(chunks))
        return Columns(form, sizes, repeats, monitors)

    def request(self, columns: Columns, headers: _wire.Headers) -> tuple[bytes, Faults]:
        pieces = [_wire.batch_prefix(headers.size + int(columns.own_sizes.sum()))]
        pieces *= 2 * len(self) + 1
        pieces[1::2] = headers.view(f"V{headers.shape[1]}").ravel().tolist()
        pieces[2::2] = self._own(columns)
        return b"".join(pieces), {}

    def copy_to(self, span: memoryview, columns: Columns) -> Faults:
        """Packs the chunks with no gaps, and a repeat not at all. They fill `span`."""
        chunks, size, at = self._own(columns), len(span), 0
        target = np.frombuffer(span, np.uint8)  # Unlike a memoryview, it copies without the GIL.
        are_large = size >= len(chunks) * LARGE_CHUNK_BYTES
        if not are_large and size >= LARGE_CHUNK_BYTES and gather(chunks, target):
            return {}
        joins = len(chunks) if are_large else size // JOIN_BYTES
        step = -(-len(chunks) // max(joins, 1))
        for start in range(0, len(chunks), step):
            joined = b"".join(chunks[start : start + step])
            target[at : at + len(joined)] = np.frombuffer(joined, np.uint8)
            at += len(joined)
            del joined  # The next one then gets the same memory, which is in the cache.
        return {}

    def _own(self, columns: Columns) -> list[bytes]:
        if columns.repeats is None:
            return self.chunks
        return [b"" if r else c for c, r in zip(self.chunks, columns.repeats.tolist(), strict=True)]


@dataclass(frozen=True)
class StoredFile:
    """A file as it was when its chunks were listed. It may grow."""

    path: str
    identity: tuple[int, int]
    size: int

    @classmethod
    def of(cls, path: str, status: os.stat_result) -> StoredFile:
        return cls(path, (status.st_dev, status.st_ino), status.st_size)


@dataclass
class _Read:
    """One system call, for the frames from `start` up to `stop`."""

    start: int
    stop: int = 0
    buffers: list[memoryview] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Extents:
    """Chunks that are read only as they are sent, and again if they are sent again."""

    files: Sequence[StoredFile]
    file: Ints
    offsets: Ints
    sizes: Ints
    form: Form
    monitors: NDArray[np.float64] | None = None

    def __len__(self) -> int:
        return len(self.sizes)

    def cut(self, part: slice) -> Extents:
        form = Form(*(each if type(each) is int else each[part] for each in self.form))
        monitors = None if self.monitors is None else self.monitors[part]
        file, offsets, sizes = self.file[part], self.offsets[part], self.sizes[part]
        return Extents(self.files, file, offsets, sizes, form, monitors)

    def with_monitors(self, monitors: NDArray[np.float64]) -> Extents:
        return replace(self, monitors=monitors)

    def columns(self) -> Columns:
        repeats = None
        if type(frames := self.form.frames_in_chunk) is not int or frames > 1:
            same = (self.offsets[1:] == self.offsets[:-1]) & (self.file[1:] == self.file[:-1])
            repeats = np.concatenate([[False], same])
        return Columns(self.form, self.sizes, repeats, self.monitors)

    def request(self, columns: Columns, headers: _wire.Headers) -> tuple[bytes, Faults]:
        sizes, width = columns.own_sizes, headers.shape[1]
        prefix = _wire.batch_prefix(headers.size + int(sizes.sum()))
        ends = np.cumsum(sizes + width) + len(prefix)
        starts = ends - sizes
        # gRPC takes only bytes. A BytesIO lets us fill some in place, and gives them up uncopied.
        request = io.BytesIO(bytes(int(ends[-1])))
        with request.getbuffer() as view:
            faults = self._read(self._reads(view, sizes, starts))
            _wire.spoil(headers, list(faults))
            view[: len(prefix)] = prefix
            rows = headers.view(f"V{width}").ravel().tolist()
            for start, row in zip(starts.tolist(), rows, strict=True):
                view[start - width : start] = row
        return request.getvalue(), faults

    def copy_to(self, span: memoryview, columns: Columns) -> Faults:
        sizes = columns.own_sizes
        return self._read(self._reads(span, sizes, np.cumsum(sizes) - sizes))

    def _reads(self, target: memoryview, sizes: Ints, places: Ints) -> list[_Read]:
        """Few reads that put `sizes` bytes of each chunk at its place. A repeat has none."""
        gaps = self.offsets[1:] - self.offsets[:-1] - self.sizes[:-1]
        is_far = (gaps < 0) | (gaps > _GAP_BYTES) | (self.file[1:] != self.file[:-1])
        is_apart = is_far | (gaps != 0) | (places[1:] != places[:-1] + sizes[:-1])
        is_own = sizes[1:] > 0
        # Chunks that adjoin both in the file and in the target share a buffer.
        firsts = np.concatenate([[0], (is_apart & is_own).nonzero()[0] + 1])
        bounds = [*firsts.tolist(), len(self)]
        starts, lengths = places[firsts].tolist(), np.add.reduceat(sizes, firsts).tolist()
        skips = [-1, *np.where(is_far, -1, gaps)[firsts[1:] - 1].tolist()]
        reads: list[_Read] = []
        for i, (start, length, skip) in enumerate(zip(starts, lengths, skips, strict=True)):
            if skip < 0:
                reads.append(_Read(bounds[i]))
            elif skip:
                reads[-1].buffers.append(_WASTE[:skip])
            reads[-1].buffers.append(target[start : start + length])
            reads[-1].stop = bounds[i + 1]
        return reads

    def _read(self, reads: list[_Read]) -> Faults:
        """A file that fails any read fails all."""
        by_file: dict[int, list[_Read]] = {}
        for read in reads:
            by_file.setdefault(int(self.file[read.start]), []).append(read)
        faults = {}
        for number, own in by_file.items():
            file = self.files[number]
            try:
                with _unchanged(file) as descriptor:
                    for read in own:
                        _read_fully(descriptor, read.buffers, int(self.offsets[read.start]))
            except OSError as failure:
                cause = f"cannot read {file.path}: {failure.strerror or failure}"
                faults.update({i: cause for read in own for i in range(read.start, read.stop)})
        return faults


Cargo: TypeAlias = Held | Extents


@contextlib.contextmanager
def _unchanged(file: StoredFile) -> Iterator[int]:
    descriptor = os.open(file.path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        yield descriptor
        now = StoredFile.of(file.path, os.fstat(descriptor))
        if now.identity != file.identity or now.size < file.size:
            raise OSError("it was replaced or cut short meanwhile")
    finally:
        os.close(descriptor)


def _read_fully(descriptor: int, buffers: list[memoryview], offset: int) -> None:
    buffers = list(filter(len, buffers))
    while buffers:
        if not (count := os.preadv(descriptor, buffers[:_MOST_BUFFERS], offset)):
            raise OSError("it ends before its chunks do")
        offset += count
        if count == sum(map(len, buffers)):
            break
        while count >= len(buffers[0]):
            count -= len(buffers.pop(0))
        buffers[0] = buffers[0][count:]


def cuts(
    columns: Columns, aim: Callable[[], int], limit: int, most_frames: int
) -> Iterator[tuple[slice, int]]:
    """Parts of about `aim()` bytes, with their sizes. One chunk's frames part only at `limit`."""
    count, own = len(columns.sizes), columns.own_sizes
    ends = np.cumsum(own + _wire.HEADER_BYTES)
    start = 0
    while start < count:
        # The first frame brings its bytes in any case.
        base = int(ends[start] - columns.sizes[start]) - _wire.HEADER_BYTES
        stop, last = np.searchsorted(ends, [base + aim(), base + limit], "right").tolist()
        stop = max(stop, start + 1)
        last = max(min(last, start + most_frames), start + 1)
        while columns.repeats is not None and stop < last and columns.repeats[stop]:
            stop += 1
        stop = min(stop, last)
        yield slice(start, stop), int(ends[stop - 1]) - base
        start = stop
