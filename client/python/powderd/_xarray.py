"""A result as an xarray Dataset."""

from typing import Any

import numpy as np

from ._lists import FIELDS
from ._result import QUANTITIES, Result

try:
    import xarray
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError(f"{missing}; run `pip install xarray`", name=missing.name) from None


def _units(units: str) -> dict[str, Any]:
    return {"units": units} if units else {}


def to_xarray(result: Result) -> xarray.Dataset:
    axes: dict[str, Any] = {"frame": result.index}
    if result.azimuthal is not None:
        axes["azimuthal"] = "azimuthal", result.azimuthal, {"units": "degrees"}
    axes["radial"] = "radial", result.radial, {"units": result.unit}
    arrays: dict[str, Any] = {
        name: (tuple(axes), np.asarray(each)) for name, each in result.outputs.items()
    }
    if (taken := result.background) is not None:
        for name, pattern in (("background", taken.intensity), ("background_sigma", taken.sigma)):
            if pattern is not None:
                arrays[name] = tuple(axes)[1:], pattern, {"scale": taken.scale}
    for name in ("status", "good_frames", "invalid_pixels", "monitor"):
        if (column := getattr(result, name)) is not None:
            arrays[name] = ("frame",), column
    if result.map_shape is not None:
        rows, columns = np.divmod(np.arange(len(result)), result.map_shape[1])
        axes |= {"map_row": ("frame", rows), "map_column": ("frame", columns)}
        for name, axis, places in zip(
            ("row_axis", "column_axis"), result.map_axes or (), (rows, columns), strict=False
        ):
            axes[name] = (
                "frame",
                axis.positions[places],
                {"long_name": axis.name} | _units(axis.units),
            )
    dimensions = {name: name.removesuffix("s") for name in result.lists}
    for name, lists in result.lists.items():
        entries = lists.joined()
        axes[f"{name}_frame"] = dimensions[name], np.repeat(result.index, lists.counts)
        arrays |= {f"{name}_{each}": (dimensions[name], entries[each]) for each in FIELDS[name]}
        arrays[f"{name}_counts"] = "frame", lists.counts
        arrays[f"{name}_found"] = "frame", lists.found

    def free(name: str) -> str:
        is_taken = name in axes or name in arrays or name in dimensions.values()
        return free(f"kept_{name}") if is_taken else name

    for name, region in result.regions.items():
        for quantity in QUANTITIES:
            span = {"low": region.low, "high": region.high}
            span |= _units("" if quantity.startswith("area") else region.unit)
            arrays[free(f"{name}_{quantity}")] = "frame", getattr(region, quantity), span
    for name, values in result.metadata.items():
        axes[free(name)] = "frame", values, _units(result.metadata_units.get(name, ""))
    about = {} if result.wavelength is None else {"wavelength": result.wavelength}
    return xarray.Dataset(arrays, axes, about)
