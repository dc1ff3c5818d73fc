"""Has fabio read the masks and corrections whose format the compiled module does not know."""

import bz2
import contextlib
import gzip
import math
import tempfile
from pathlib import Path
from typing import Any, BinaryIO

import fabio
import h5py
import numpy as np

from .. import _core
from .._checks import shape_text
from .._errors import InvalidInputError

_MOST_PIXELS = 20_000_000  # An Eiger 16M has 18 million.
_MOST_BYTES = 16 * _MOST_PIXELS
_HEAD_BYTES = 4096
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open}


def _by_fabio(head: bytes, rest: BinaryIO, name: str) -> Any:
    """Through a plain copy, since fabio would unpack a file of any size."""
    with tempfile.NamedTemporaryFile(suffix=name) as plain:
        plain.write(head)
        while piece := rest.read(1 << 20):
            plain.write(piece)
            if plain.tell() > _MOST_BYTES:
                raise ValueError(f"it has over {_MOST_BYTES} bytes, too many for an image")
        plain.flush()
        shape: tuple[int, ...] = ()
        with contextlib.suppress(Exception):  # For some rare formats fabio cannot tell.
            shape = fabio.openheader(plain.name).shape
        if math.prod(shape) > _MOST_PIXELS:
            raise ValueError(f"it is {shape_text(shape)}, larger than any usual detector")
        with fabio.open(plain.name) as file:
            return np.array(file.data)


def _readable(name: str) -> Any:
    """The name, if the compiled module reads the file, or else the pixels."""
    path = Path(name)
    try:
        if not path.is_file() or h5py.is_hdf5(path):
            return name
        with _OPENERS.get(path.suffix, open)(path, "rb") as file:
            head = file.read(_HEAD_BYTES)
            # The header of ADSC and d*TREK has the braces of an EDF's.
            if _core.looks_like_image(head) and not head.startswith(b"{\nHEADER_BYTES"):
                return name
            return _by_fabio(head, file, path.stem if path.suffix in _OPENERS else path.name)
    except Exception as failure:
        raise InvalidInputError(f"cannot read {name} as an image: {failure}") from None


def with_readable_images(options: dict[str, Any]) -> dict[str, Any]:
    names = options.keys() & {"dark", "flat", "absorption"}
    images = {name: _readable(options[name]) for name in names}
    return options | images | {"mask": list(map(_readable, options.get("mask", ())))}
