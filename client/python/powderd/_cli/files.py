"""Reads the images that the flags name."""

import math
import re
from collections.abc import Callable
from typing import Any, TypeAlias

import fabio
import h5py
import numpy as np
from numpy.typing import NDArray

from .._checks import shape_text
from .._errors import InvalidInputError
from .._hdf5 import locate, open_dataset
from .image_size import check_size

# Given the pixels of an image, returns what follows its shape in a refusal, or "" if it fits.
Limit: TypeAlias = Callable[[int], str]


def read_image(location: str, limit: Limit, role: str) -> NDArray[Any]:
    """One image from HDF5, or from any format that fabio reads."""

    def check(shape: tuple[int, ...]) -> None:
        if objection := limit(math.prod(shape)):
            raise InvalidInputError(f"{role} {location} is {shape_text(shape)}{objection}")

    path, name = locate(location)
    if name or h5py.is_hdf5(path):
        with open_dataset(location, (2, 3)) as dataset:
            if dataset.ndim == 3 and len(dataset) != 1:
                raise InvalidInputError(f"{location} is {shape_text(dataset.shape)}, not one image")
            check(dataset.shape[-2:])
            return np.asarray(dataset[0] if dataset.ndim == 3 else dataset[()])
    try:
        check_size(path, check)
        with fabio.open(path) as file:
            image = np.array(file.data)
    except InvalidInputError:
        raise
    except Exception as failure:
        raise InvalidInputError(f"cannot read {path} as an image: {failure}") from None
    if image.ndim != 2:
        raise InvalidInputError(f"{path} does not hold a 2-D image")
    return image


def read_mask(location: str, limit: Limit) -> NDArray[np.bool_]:
    """As `powder integrate` reads one: Dioptas's are upside down, and a pixel_mask has tags."""
    image = read_image(location, limit, "mask")
    if re.search(r"[:/]pixel_mask(_\d+)?$", location):
        image = np.fmod(image.astype(np.float64), 0x10000)
    masked = np.asarray(image != 0)
    return masked[::-1] if location.lower().endswith((".mask", ".mask.gz")) else masked
