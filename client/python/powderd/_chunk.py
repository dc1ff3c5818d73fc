"""Stored bytes, in any encoding that the daemon decodes."""

import operator
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, TypeAlias, get_args

from ._checks import one_of, positive
from ._errors import InvalidInputError

Buffer: TypeAlias = bytes | bytearray | memoryview
Encoding: TypeAlias = Literal[
    "bitshuffle-lz4",
    "bitshuffle-zstd",
    "bitshuffle",
    "bitshuffle-lz4-headerless",
    "lz4",
    "lz4-block",
    "raw",
]


@dataclass(frozen=True, eq=False)
class Chunk:
    """The bytes of one frame or several. In a stream it stands for `len(chunk)` frames.

    `encoding` is one of:

    - "bitshuffle-lz4" and "bitshuffle-zstd": a chunk of HDF5 filter 32008;
    - "bitshuffle": the same filter without compression;
    - "bitshuffle-lz4-headerless": without the 12-byte header, as areaDetector sends it;
    - "lz4": a chunk of HDF5 filter 32004;
    - "lz4-block": one bare LZ4 block, which is `lz4<` in version 1 of the Dectris stream;
    - "raw": the plain pixels;
    - None: "bitshuffle-lz4", and its frames fail unless the blocks are of 8192 bytes.
    """

    data: Buffer = field(repr=False)
    encoding: Encoding | None = None
    _: KW_ONLY
    block_bytes: int | None = None
    """The decoded size of a block, for the bitshuffle encodings with no header. Default: 8192."""
    frames: int = 1
    """How many frames the bytes decode to, padding included."""
    wanted: Sequence[int] | None = None
    """Those of them to integrate, counted from 0. Default: all."""

    def __post_init__(self) -> None:
        if self.encoding is not None:
            one_of("encoding", self.encoding, get_args(Encoding))
        object.__setattr__(self, "frames", positive("frames", self.frames))
        if self.block_bytes is not None:
            object.__setattr__(self, "block_bytes", positive("block_bytes", self.block_bytes))
        if self.wanted is not None:
            object.__setattr__(self, "wanted", wanted := tuple(map(operator.index, self.wanted)))
            if wrong := [index for index in wanted if not 0 <= index < self.frames]:
                raise InvalidInputError(f"a chunk of {self.frames} frames has no frame {wrong[0]}")

    def __len__(self) -> int:
        return self.frames if self.wanted is None else len(self.wanted)
