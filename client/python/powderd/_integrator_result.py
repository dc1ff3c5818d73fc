"""Results that unpack, and are written to files, as pyFAI's are."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import UnsupportedError
from ._integrator_arguments import Axis
from ._integrator_detector import to_json
from ._result import Result
from ._units import get_unit_fiber, is_periodic


class IntegrateResult(tuple[Any, ...]):
    """(radial, intensity) of a pattern, or (intensity, radial, azimuthal) of a cake; then sigma if
    there is an error model. For a stack, all but the axes have a row for each frame."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"powderd's result has no {name}, only {', '.join(vars(self))}")


def packed(found: dict[str, Any]) -> IntegrateResult:
    """With these attributes."""
    order = (
        ("intensity", "radial", "azimuthal") if "azimuthal" in found else ("radial", "intensity")
    )
    made = IntegrateResult(found[name] for name in (*order, "sigma") if found[name] is not None)
    vars(made).update(found, sem=found["sigma"])
    return made


def as_pyfai(
    result: Result, is_stack: bool, along: Axis, across: Axis, **facts: object
) -> IntegrateResult:
    outputs = {name: rows if is_stack else rows[0] for name, rows in result.outputs.items()}
    # Scripts scale the axes in place, and these are the geometry's.
    found: dict[str, Any] = {"radial": result.radial.copy(), "unit": get_unit_fiber(along.unit)}
    if result.azimuthal is not None:
        units = found["unit"], get_unit_fiber(across.unit)
        found |= {"azimuthal": result.azimuthal.copy(), "unit": units}
        found |= {"radial_unit": units[0], "azimuthal_unit": units[1]}
        if is_periodic(along.unit):  # The daemon has it in the rows.
            found |= {"radial": found["azimuthal"], "azimuthal": found["radial"]}
            outputs = {name: cake.swapaxes(-1, -2) for name, cake in outputs.items()}
    absent = dict.fromkeys(("sigma", "sum_variance", "std", "sum_normalization2"))
    return packed(absent | outputs | found | facts)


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
