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


def _ends(result: Result) -> dict[str, Any]:
    """The coordinates that say where unequal bins and sectors begin and end."""
    edges = result.edges
    ends = {
        "radial": None if edges is None else (edges[:-1], edges[1:]),
        "azimuthal": None if result.sectors is None else result.sectors.T,
    }
    return {
        f"{axis}_{name}": (axis, values, _units(_unit_of(result, axis)))
        for axis, both in ends.items()
        if both is not None
        for name, values in zip(("low", "high"), both, strict=True)
    }


def _unit_of(result: Result, axis: str) -> str:
    if axis == "radial":
        return result.unit
    return "degrees" if result.azimuthal_unit == "chi_deg" else result.azimuthal_unit


def to_xarray(result: Result) -> xarray.Dataset:
    axes: dict[str, Any] = {"frame": result.index}
    for name in ("azimuthal", "radial"):
        if (centres := getattr(result, name)) is not None:
            axes[name] = name, centres, {"units": _unit_of(result, name)}
    arrays: dict[str, Any] = {
        name: (tuple(axes), np.asarray(each)) for name, each in result.outputs.items()
    }
    if (taken := result.background) is not None:
        for name, pattern in (("background", taken.intensity), ("background_sigma", taken.sigma)):
            if pattern is not None:
                arrays[name] = tuple(axes)[1:], pattern, {"scale": taken.scale}
    axes |= _ends(result)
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
