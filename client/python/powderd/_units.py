"""The units of the axes, which have pyFAI's names, and may come as its objects."""

import math
import sys
from collections.abc import Mapping
from typing import Any

from . import _core
from ._errors import InvalidInputError
from ._integrator_detector import import_pyfai

_NO_ANGLES = {"incident_angle": 0, "tilt_angle": 0, "sample_orientation": 1}


class Unit(str):
    """A unit's name. pyFAI, where it is installed, adds the rest, such as the `label` of a plot."""

    # For a unit of grazing incidence. The angles are in radians.
    incident_angle: float = 0.0
    tilt_angle: float = 0.0
    sample_orientation: int = 1

    @property
    def name(self) -> str:
        return str(self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        units = import_pyfai(f"a unit's {name} was asked for").units
        return getattr(units.to_unit(str(self)), name)


def get_unit_fiber(
    name: Any,
    incident_angle: float | None = None,
    tilt_angle: float | None = None,
    sample_orientation: int | None = None,
    angle_unit: str = "rad",
) -> Unit:
    """A unit with the angles of the sample. If `name` is a unit, it gives those that are None."""
    if angle_unit not in ("rad", "deg"):
        raise InvalidInputError(f"angle_unit must be 'rad' or 'deg', not {angle_unit!r}")
    unit = Unit(name)
    vars(unit).update({key: getattr(name, key, none) for key, none in _NO_ANGLES.items()})
    for key, angle in (("incident_angle", incident_angle), ("tilt_angle", tilt_angle)):
        if angle is not None:
            setattr(unit, key, math.radians(angle) if angle_unit == "deg" else float(angle))
    if sample_orientation is not None:
        unit.sample_orientation = sample_orientation
    return unit


def is_periodic(unit: object) -> bool:
    """Whether it is an angle round the ring."""
    return (known := _core.find_unit(str(unit))) is not None and known.periodic


def is_grazing(unit: object) -> bool:
    return (known := _core.find_unit(str(unit))) is not None and known.grazing


def is_custom(unit: Any) -> bool:
    """Whether the user has defined it in pyFAI, which alone can then bin in it."""
    if (known := _core.find_unit(str(unit))) is not None:
        return not (isinstance(unit, str) or math.isclose(unit.scale, known.scale))
    registered = getattr(sys.modules.get("pyFAI.units"), "ANY_UNITS", ())
    return unit in registered if isinstance(unit, str) else hasattr(unit, "equation")


def _angles_of(unit: Any) -> dict[str, Any]:
    """As keywords, without those that have their defaults."""
    angles = {
        name: math.degrees(math.remainder(getattr(unit, name), math.tau))
        for name in ("incident_angle", "tilt_angle")
    }
    angles["sample_orientation"] = unit.sample_orientation
    return {name: value for name, value in angles.items() if value != _NO_ANGLES[name]}


def with_angles(keywords: Mapping[str, Any]) -> Mapping[str, Any]:
    """Adds the angles that a unit of grazing incidence holds, and that its name does not tell."""
    units = (keywords.get(name) for name in ("unit", "radial_unit", "azimuth_unit"))
    held = [_angles_of(each) for each in units if is_grazing(each) and hasattr(each, "tilt_angle")]
    if not held:
        return keywords
    if any(each != held[0] for each in held):
        raise InvalidInputError(
            "the two units hold different angles or sample orientations; give both the same"
        )
    return {**keywords, **{name: v for name, v in held[0].items() if keywords.get(name) is None}}
