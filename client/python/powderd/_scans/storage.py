"""How a dataset stores its images, and at which bytes of its file."""

from __future__ import annotations

import itertools
import math
import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._cargo import StoredFile
from .._options import PIXEL_TYPES
from .._wire import BITSHUFFLE_LZ4, ENCODINGS, RAW, Form, Ints
from .links import label_of

_BITSHUFFLE, _LZ4 = 32008, 32004
_BITSHUFFLE_CODECS = {0: "bitshuffle", 2: "bitshuffle-lz4", 3: "bitshuffle-zstd"}
_LARGEST_BLOCK_BYTES = 256 << 20  # That the daemon decodes for several frames.
_HEADERLESS = ENCODINGS["bitshuffle-lz4-headerless"]
_SMALL_CHUNK_BYTES, _MOST_TIMES = 64 << 20, 32


def chunk_excess(dataset: Any, chunk_values: int, wanted_values: int) -> str:
    """HDF5 decodes a whole chunk for any part of it. Says so if that is out of all proportion."""
    chunk, wanted = (count * dataset.dtype.itemsize for count in (chunk_values, wanted_values))
    if chunk <= max(_SMALL_CHUNK_BYTES, _MOST_TIMES * wanted):
        return ""
    if not dataset.id.get_create_plist().get_nfilters():
        return ""
    return (
        f"{label_of(dataset)}: a chunk of {chunk} bytes would be decoded for {wanted} of them; "
        "store it in smaller chunks"
    )


@dataclass(frozen=True)
class Storage:
    """A lone image counts as a stack of one. A cell is the chunks that hold the same images."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunks: tuple[int, ...] | None
    filters: tuple[int, ...]
    encoding: int  # 0 if the daemon cannot decode it, and then `obstacle` says why.
    block_bytes: int
    obstacle: str

    @classmethod
    def of(cls, dataset: Any) -> Storage:
        dtype, lone = dataset.dtype, (1,) * (dataset.ndim == 2)
        shape, chunks = lone + dataset.shape, dataset.chunks and lone + dataset.chunks
        creation = dataset.id.get_create_plist()
        filters = [creation.get_filter(i) for i in range(creation.get_nfilters())]
        numbers = tuple(each[0] for each in filters)
        encoding, block_bytes, obstacle = None, 0, ""
        if not filters:
            encoding = "raw"
        elif numbers == (_LZ4,):
            encoding, block_bytes = "lz4", (*filters[0][2], 0)[0] or 1 << 30
        elif numbers == (_BITSHUFFLE,):
            element, block, codec = (*filters[0][2], 0, 0, 0, 0, 0)[2:5]
            encoding = _BITSHUFFLE_CODECS.get(codec) if element == dtype.itemsize else None
            block_bytes = block * element
        if chunks is None:
            obstacle = "is not stored in chunks"
        elif chunks[-2:] != shape[-2:]:
            obstacle = "has chunks that are not whole frames"
        elif dtype.name not in PIXEL_TYPES:
            obstacle = f"has pixels of type {dtype.name}"
        elif dtype != dtype.newbyteorder("<"):
            obstacle = "is big-endian"
        elif min(block_bytes, math.prod(chunks) * dtype.itemsize) > _LARGEST_BLOCK_BYTES:
            obstacle = "has blocks that are too large"
        elif encoding is None:
            names = (
                each[3].decode(errors="replace").partition(";")[0] or each[0] for each in filters
            )
            obstacle = f"has the filters {', '.join(map(str, names))}"
        number = 0 if obstacle or encoding is None else ENCODINGS[encoding]
        return cls(
            shape, dtype, chunks, numbers, number, min(block_bytes, _LARGEST_BLOCK_BYTES), obstacle
        )

    @property
    def grid(self) -> tuple[int, ...]:
        """The chunks along each axis."""
        return tuple(-(-n // c) for n, c in zip(self.shape, self.chunks or self.shape, strict=True))

    @property
    def chunk_frames(self) -> int:
        return math.prod((self.chunks or ())[:-2])

    def place(self, image: Any) -> tuple[Any, Any, Any]:
        """For one image or many: its cell, its place in that, and whether the cell is padded."""
        assert self.chunks is not None
        cell, within, is_edge, cells, frames = 0, 0, False, 1, 1
        for length, chunk in zip(self.shape[-3::-1], self.chunks[-3::-1], strict=True):
            image, at = divmod(image, length)
            row, rest = divmod(at, chunk)
            cell, within = cell + row * cells, within + rest * frames
            is_edge = is_edge | ((row + 1) * chunk > length)
            cells, frames = cells * -(-length // chunk), frames * chunk
        return cell, within, is_edge

    def may_be_unfiltered(self, size: Any, is_edge: Any) -> Any:
        """HDF5 can skip the filter for padded chunks without a word in their filter mask."""
        plain = math.prod(self.chunks or ()) * self.dtype.itemsize
        return is_edge & (size == plain) & bool(self.filters)

    def form(self, is_raw: Any, within: Any, lacks_header: bool) -> Form:
        """Of one frame or many."""
        encoding = self.encoding
        if lacks_header and encoding == BITSHUFFLE_LZ4.encoding:
            encoding = _HEADERLESS
        block_bytes = self.block_bytes if encoding in (_HEADERLESS, ENCODINGS["bitshuffle"]) else 0
        encoding += is_raw * (RAW.encoding - encoding)
        if self.chunk_frames == 1:
            return Form(encoding, block_bytes)
        return Form(encoding, block_bytes, self.chunk_frames, within)


def lacks_header(chunk: bytes) -> bool:
    """A header starts with a 64-bit size, which is below 4 GiB; a block, with its 32-bit length."""
    return any(chunk[:4])


@dataclass(frozen=True, eq=False)
class ChunkIndex:
    """The cells of a dataset, from one walk: HDF5 walks its whole index for each look-up."""

    storage: Storage
    file: StoredFile | None  # None if the offsets are of no use.
    is_whole: NDArray[np.bool_]
    offsets: Ints
    sizes: Ints
    is_raw: NDArray[np.bool_]
    lacks_headers: bool

    @classmethod
    def of(cls, dataset: Any, storage: Storage, path: str | None) -> ChunkIndex | None:
        """None if this HDF5 cannot list the chunks. Some releases garble a growing inner axis."""
        unlimited = [axis for axis, most in enumerate(dataset.maxshape) if most is None]
        is_garbled = len(unlimited) == 1 and unlimited != [0]
        if storage.chunks is None or is_garbled or not hasattr(dataset.id, "chunk_iter"):
            return None
        found: list[Any] = []
        dataset.id.chunk_iter(found.append)
        corners, masks, offsets, sizes = zip(*found, strict=True) if found else ((),) * 4
        at = np.zeros((len(found), len(storage.shape)), np.int64)
        flat = np.fromiter(itertools.chain.from_iterable(corners), np.int64)
        at[:, -dataset.ndim :] = flat.reshape(-1, dataset.ndim)
        inside = (at < storage.shape).all(axis=1)
        grid = storage.grid
        cells = np.ravel_multi_index(tuple((at[inside] // storage.chunks).T[:-2]), grid[:-2])
        count = math.prod(grid[:-2])
        is_whole = np.bincount(cells, minlength=count) == math.prod(grid[-2:])
        table = np.zeros((3, count), np.int64)
        table[:, cells] = np.array([offsets, sizes, masks], np.int64)[:, inside]
        is_raw = (table[2] & 1) != 0

        file, headerless = None, False
        # Releases of HDF5 differ in whether offsets count a user block.
        if path and storage.encoding and hasattr(os, "preadv") and not dataset.file.userblock_size:
            descriptor = dataset.file.id.get_vfd_handle()
            file = StoredFile.of(path, os.fstat(descriptor))
            filtered = table[0, is_whole & ~is_raw & ~storage.may_be_unfiltered(table[1], True)]
            samples = filtered[:: len(filtered) // 3 + 1].tolist()  # One may be damaged.
            headerless = bool(samples) and all(
                lacks_header(os.pread(descriptor, 4, offset)) for offset in samples
            )
        return cls(storage, file, is_whole, table[0], table[1], is_raw, headerless)
