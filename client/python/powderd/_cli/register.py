"""`python -m powderd register`."""

import sys
from argparse import Namespace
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


def load_integrator(path: str) -> Any:
    read_poni(path)  # Refuses a missing file or a FIFO, in our words.
    try:
        return AzimuthalIntegrator.sload(path)
    except Exception as failure:
        reason = str(failure).partition("\n")[0].partition(" ! ")[0]  # Less a list of detectors.
        raise InvalidInputError(f"pyFAI cannot load {path}: {reason}") from None


def geometry_options(flags: Namespace) -> dict[str, Any]:
    """The keyword arguments of `Client.register`, but for the shape."""
    masks = {path: read_mask(path) for path in flags.mask if path != "detector"}
    if len({mask.shape for mask in masks.values()}) > 1:
        shapes = (f"{path} is {shape_text(mask.shape)}" for path, mask in masks.items())
        raise InvalidInputError(f"the masks differ in shape: {', '.join(shapes)}")
    plain = ("bins", "unit", "split", "radial_range", "azimuth_range", "azimuth_bins")
    files = {name: getattr(flags, name) for name in ("dark", "flat", "absorption")}
    return {
        **{name: getattr(flags, name) for name in plain},
        **{name: None if path is None else read_image(path) for name, path in files.items()},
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
        print(f"warning: {warning}", file=sys.stderr)
    return geometry


def run(flags: Namespace) -> int:
    options = geometry_options(flags)
    with connect(flags) as client:
        print(register(client, flags.poni, {**options, "shape": flags.shape}).name)
    return 0
