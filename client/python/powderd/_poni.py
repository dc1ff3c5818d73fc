"""Geometries that the daemon builds from PONI text."""

import os
from dataclasses import dataclass
from pathlib import Path

from ._errors import InvalidInputError
from ._proto import Message, message
from ._upload import Arrays, Upload

SPLITS = ("no", "bbox", "full")
_LARGEST_PONI = 1 << 20


@dataclass(frozen=True)
class Recipe:
    """The checked arguments of `Client.register`."""

    shape: tuple[int, int] | None
    bins: int
    unit: str
    split: str
    radial_range: tuple[float, float] | None
    azimuth_range: tuple[float, float] | None
    azimuth_bins: int | None
    solid_angle: bool
    polarization: float | None
    mask_only: bool
    maps: Arrays


def read_poni(poni: str | bytes | os.PathLike[str]) -> bytes:
    """The text of a PONI, given that or its path."""
    if isinstance(poni, bytes):
        return poni
    if isinstance(poni, str) and ("\n" in poni or (poni.startswith("{") and poni.endswith("}"))):
        return poni.encode()
    path = Path(poni)
    if path.exists() and not (path.is_file() and path.stat().st_size <= _LARGEST_PONI):
        raise InvalidInputError(f"{path} is no PONI file: not a regular file, or far too large")
    return path.read_bytes()


def _range(ends: tuple[float, float] | None) -> Message:
    return ends and message("Range", low=ends[0], high=ends[1])


def poni_upload(text: bytes, recipe: Recipe) -> Upload:
    source = message(
        "PoniSource",
        text=text,
        bins=recipe.bins,
        unit=recipe.unit,
        split=f"SPLIT_{recipe.split.upper()}",
        radial_range=_range(recipe.radial_range),
        azimuth_range=_range(recipe.azimuth_range),
        azimuth_bins=recipe.azimuth_bins,
        solid_angle=recipe.solid_angle,
        polarization_factor=recipe.polarization,
        mask_only=recipe.mask_only,
    )
    return Upload({"poni": source}, recipe.shape, recipe.maps)
