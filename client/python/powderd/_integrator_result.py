"""Results that unpack, and are written to files, as pyFAI's are."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import UnsupportedError
from ._integrator_detector import import_pyfai, to_json
from ._result import Result


class Unit(str):
    """A unit's name. pyFAI, where it is installed, adds the rest, such as the `label` of a plot."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        units = import_pyfai(f"a unit's {name} was asked for").units
        return getattr(units.to_unit(str(self)), name)


class IntegrateResult(tuple[Any, ...]):
    """(radial, intensity) of a pattern, or (intensity, radial, azimuthal) of a cake; then sigma if
    there is an error model. For a stack, all but the axes have a row for each frame."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"powderd's result has no {name}, only {', '.join(vars(self))}")


def as_pyfai(result: Result, is_stack: bool, **facts: object) -> IntegrateResult:
    unit, chi = Unit(result.unit), Unit("chi_deg")
    found: dict[str, Any] = dict.fromkeys(("sigma", "sum_variance", "std", "sum_normalization2"))
    found |= {name: rows if is_stack else rows[0] for name, rows in result.outputs.items()}
    # Scripts scale the axes in place, and these are the geometry's.
    found |= {"radial": result.radial.copy(), "unit": unit, "sem": found["sigma"]}
    order = ["radial", "intensity"]
    if result.azimuthal is not None:
        order = ["intensity", "radial", "azimuthal"]
        found |= {"azimuthal": result.azimuthal.copy(), "unit": (unit, chi)}
        found |= {"radial_unit": unit, "azimuthal_unit": chi}
    made = IntegrateResult(found[name] for name in (*order, "sigma") if found[name] is not None)
    vars(made).update(found, **facts)
    return made


def separated(
    bragg: NDArray[Any], amorphous: NDArray[Any], median: IntegrateResult
) -> IntegrateResult:
    made = IntegrateResult((bragg, amorphous))
    vars(made).update(vars(median), bragg=bragg, amorphous=amorphous)
    return made


def save(result: IntegrateResult, filename: str | os.PathLike[str]) -> None:
    """A pattern as columns of text, and a cake as EDF, whatever the file is called."""
    path = os.fspath(filename)
    if path.endswith((".nxs", ".xrdml")):
        raise UnsupportedError(f"filename= writes text or EDF, not the format of {path}")
    notes = {
        "Mask applied": "has_mask_applied",
        "Dark current applied": "has_dark_correction",
        "Flat field applied": "has_flat_correction",
        "Polarization factor": "polarization_factor",
        "Normalization factor": "normalization_factor",
    }
    if result.intensity.ndim == 1:
        lines = [to_json(result.poni, indent=4)]
        lines += [f"{title}: {getattr(result, name)}" for title, name in notes.items()]
        if result.metadata is not None:
            lines += ["", "Headers of the input frame:", to_json(result.metadata, indent=0)]
        lines += [f"--> {path!r}", "  ".join([result.unit, "I", "sigma"][: len(result)])]
        header = "\n".join(lines)
        np.savetxt(path, np.transpose(result), "%14.6e", "  ", header=header, encoding="utf-8")
        return
    try:
        from fabio.edfimage import EdfImage
    except ImportError:
        raise UnsupportedError("a cake's filename= needs fabio: pip install fabio") from None
    keys = {**(result.metadata or {}), **result.poni}
    keys["detector_config"] = " ".join(f"{k}={v}" for k, v in keys["detector_config"].items())
    keys |= {name: getattr(result, name) for name in notes.values()}
    for unit, axis in zip(result.unit, (result.radial, result.azimuthal), strict=True):
        keys |= {f"{unit}_min": axis.min(), f"{unit}_max": axis.max()}
    image = EdfImage(result.intensity.astype(np.float32), {k: str(v) for k, v in keys.items()})
    if result.sigma is not None:
        errors = {"EDF_DataBlockID": "1.Image.Error"}
        image.append_frame(data=result.sigma.astype(np.float32), header=errors)
    image.write(path)
