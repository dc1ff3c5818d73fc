"""The size that an image file declares, which fabio looks at only once it has all the pixels."""

import bz2
import contextlib
import gzip
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fabio
import numpy as np
from PIL import TiffImagePlugin as tiff

from .._checks import shape_text
from .._errors import InvalidInputError

LARGEST_USUAL_DETECTOR = 20_000_000  # An Eiger 16M has 18 million pixels.
_UNPACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open}
_SPARE_BYTES = 32 << 20
_USUAL_TILE = 2048 * 2048


def _tiff_shape(file: Any, path: str) -> tuple[int, ...]:
    head = file.read(8)
    tags = tiff.ImageFileDirectory_v2(head + file.read(8) if b"+" in head[:4] else head)
    file.seek(tags.next)
    tags.load(file)
    shape = tags[tiff.IMAGELENGTH], tags[tiff.IMAGEWIDTH]
    tile = tags.get(tiff.TILELENGTH, 1), tags.get(tiff.TILEWIDTH, 1)
    if math.prod(tile) > max(4 * math.prod(shape), _USUAL_TILE):
        raise InvalidInputError(
            f"{path} is {shape_text(shape)} but its tiles are {shape_text(tile)}; "
            "save it without tiles"
        )
    samples = tags.get(tiff.SAMPLESPERPIXEL, 1)
    return shape if samples == 1 else (*shape, samples)


def _npy_shape(file: Any) -> tuple[int, ...]:
    is_first = np.lib.format.read_magic(file) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0
    return tuple(read(file)[0])


def check_size(path: str, check: Callable[[tuple[int, ...]], None]) -> None:
    """Has `check` judge the declared shape, and refuses a file that unpacks to far more."""
    unpack = _UNPACKERS.get(Path(path).suffix)
    with (unpack or open)(path, "rb") as file:
        head = file.read(8)
        shape: tuple[int, ...] = ()
        file.seek(0)
        if head.startswith(b"\x93NUMPY"):
            shape = _npy_shape(file)
        elif head.startswith(tuple(tiff.PREFIXES)):
            shape = _tiff_shape(file, path)
        else:
            with contextlib.suppress(Exception):  # For some rare formats fabio cannot tell.
                shape = tuple(map(int, fabio.openheader(path).shape))
        check(shape)
        most = 16 * (math.prod(shape) if shape else LARGEST_USUAL_DETECTOR) + _SPARE_BYTES
        if unpack and file.seek(most + 1) > most:
            raise InvalidInputError(f"{path} unpacks to over {most} bytes, too many for its image")
