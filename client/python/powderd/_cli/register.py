"""`python -m powderd register`."""

import functools
import math
import sys
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import numpy as np
from pyFAI.integrator.azimuthal import AzimuthalIntegrator

from .._checks import shape_text
from .._client import Client
from .._errors import InvalidInputError, UnsupportedError
from .._geometry import Geometry
from .._poni import read_poni
from .connect import connect
from .files import read_image, read_mask
from .image_size import LARGEST_USUAL_DETECTOR
from .say import say


def load_integrator(path: str) -> Any:
    read_poni(path)  # Refuses a missing file or a FIFO, in our words.
    try:
        return AzimuthalIntegrator.sload(path)
    except Exception as failure:
        reason = str(failure).partition("\n")[0].partition(" ! ")[0]  # Less a list of detectors.
        raise InvalidInputError(f"pyFAI cannot load {path}: {reason}") from None


def _objection(poni: str, frames: Sequence[int] | None, pixels: int) -> str:
    if frames:
        return f" but frames are {shape_text(frames)}" if pixels > math.prod(frames) else ""
    if pixels <= LARGEST_USUAL_DETECTOR:
        return ""
    if pixels <= math.prod(load_integrator(poni).detector.max_shape or ()):
        return ""
    return ", larger than the PONI's detector or any usual one; if the frames are too, give --shape"


def geometry_options(flags: Namespace, frames: Sequence[int] | None) -> dict[str, Any]:
    """The keyword arguments of `Client.register`, but for the shape."""
    limit = functools.partial(_objection, flags.poni, frames)
    masks = {path: read_mask(path, limit) for path in flags.mask if path != "detector"}
    if len({mask.shape for mask in masks.values()}) > 1:
        shapes = (f"{path} is {shape_text(mask.shape)}" for path, mask in masks.items())
        raise InvalidInputError(f"the masks differ in shape: {', '.join(shapes)}")
    plain = ("bins", "unit", "split", "radial_range", "azimuth_range", "azimuth_bins")
    files = {name: getattr(flags, name) for name in ("dark", "flat", "absorption")}
    return {
        **{name: getattr(flags, name) for name in plain},
        **{
            name: None if path is None else read_image(path, limit, name)
            for name, path in files.items()
        },
        "mask": np.logical_or.reduce(list(masks.values())) if masks else None,
        "mask_only": flags.mask_only and "detector" not in flags.mask,
        "solid_angle": not flags.no_solid_angle,
        "polarization": flags.polarization,
    }


def register(client: Client, poni: str, options: dict[str, Any]) -> Geometry:
    """Has the daemon build the PONI as for `powder integrate`, or else has pyFAI build it."""
    try:
        geometry = client.register(poni, **options)
    except UnsupportedError:
        geometry = client.register(load_integrator(poni), **options)
    for warning in geometry.warnings:
        say(f"warning: {warning}")
    return geometry


def run(flags: Namespace) -> int:
    options = geometry_options(flags, flags.shape)
    with connect(flags) as client:
        say(register(client, flags.poni, {**options, "shape": flags.shape}).name, sys.stdout)
    return 0
