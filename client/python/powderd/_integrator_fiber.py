"""pyFAI's FiberIntegrator, with a daemon behind it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from ._checks import one_of
from ._errors import InvalidInputError
from ._integrator import Integrator
from ._integrator_arguments import Axis
from ._integrator_result import IntegrateResult
from ._units import Unit, get_unit_fiber, is_grazing

_ANGLES = ("incident_angle", "tilt_angle", "sample_orientation", "angle_unit")


def fiber_units(unit_ip: Any, unit_oop: Any, given: dict[str, Any]) -> tuple[Unit, Unit]:
    """Both have the angles that are `given`, or else those that the first one holds."""
    angles = {name: given[name] for name in given.keys() & _ANGLES}
    first = get_unit_fiber(unit_ip or "qip_nm^-1", **angles)
    second = Unit(unit_oop or "qoop_nm^-1")
    vars(second).update(vars(first))
    for unit in (first, second):
        if not is_grazing(unit):
            raise InvalidInputError(f"{unit} is no unit of grazing incidence, such as qip_nm^-1")
    return first, second


def cut_of(ip: Axis, oop: Axis, vertical: bool) -> tuple[Axis, Axis]:
    """A vertical cut runs out of the plane."""
    along, across = (oop, ip) if vertical else (ip, oop)
    if along.bins is None:
        raise InvalidInputError(f"give {'npt_oop' if vertical else 'npt_ip'}, the bins of this cut")
    return along, across._replace(bins=None)


def as_cut(made: IntegrateResult, vertical: bool) -> IntegrateResult:
    vars(made).update(integrated=made.radial, vertical_integration=vertical)
    return made


def as_map(made: IntegrateResult) -> IntegrateResult:
    vars(made).update(inplane=made.radial, outofplane=made.azimuthal)
    vars(made).update(ip_unit=made.radial_unit, oop_unit=made.azimuthal_unit)
    return made


def _polar(degrees: bool, radial_unit: str) -> list[str]:
    one_of("radial_unit", radial_unit, ("nm^-1", "A^-1"))
    return [f"qtot_{radial_unit}", "chigi_deg" if degrees else "chigi_rad"]


def _exit_angles(degrees: bool) -> dict[str, Any]:
    measure = "deg" if degrees else "rad"
    return {"unit_ip": f"exit_angle_horz_{measure}", "unit_oop": f"exit_angle_vert_{measure}"}


def _of_last_call(name: str) -> Any:
    return property(lambda self: getattr(self._last_unit, name))


class FiberIntegrator(Integrator):
    """An Integrator with the calls of pyFAI's FiberIntegrator, for grazing incidence.

        fi = powderd.FiberIntegrator("calib.poni")
        I, qip, qoop = fi.integrate2d_grazing_incidence(frame, incident_angle=0.2, angle_unit="deg")

    Each call takes the angles anew. The attributes of those names tell what the last one had.
    """

    __slots__ = ("_last_unit",)

    incident_angle = _of_last_call("incident_angle")
    tilt_angle = _of_last_call("tilt_angle")
    sample_orientation = _of_last_call("sample_orientation")

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._last_unit = Unit("qip_nm^-1")

    def integrate2d_fiber(
        self,
        data: Any,
        npt_ip: int = 1000,
        unit_ip: Any = None,
        ip_range: Sequence[float] | None = None,
        npt_oop: int = 1000,
        unit_oop: Any = None,
        oop_range: Sequence[float] | None = None,
        sample_orientation: int | None = None,
        filename: str | os.PathLike[str] | None = None,
        correctSolidAngle: bool = True,
        mask: ArrayLike | None = None,
        dummy: float | None = None,
        delta_dummy: float | None = None,
        polarization_factor: Any = None,
        dark: ArrayLike | None = None,
        flat: ArrayLike | None = None,
        method: Any = ("no", "histogram", "cython"),
        normalization_factor: Any = 1.0,
        angle_unit: str = "rad",
        *,
        incident_angle: float | None = None,
        tilt_angle: float | None = None,
        error_model: Any = None,
        use_missing_wedge: bool = False,
    ) -> IntegrateResult:
        """Returns (intensity, inplane, outofplane), and otherwise is as `integrate2d`.

        The units are by default qip_nm^-1 and qoop_nm^-1, and the angles are in `angle_unit`, "rad"
        or "deg". The missing wedge stays empty, whatever `method` and `use_missing_wedge` say.
        """
        given = locals()
        if npt_oop is None:
            raise InvalidInputError("npt_oop must be a whole number, not None")
        return as_map(self._integrate(given, *self._axes(given)))

    def integrate_fiber(
        self,
        data: Any,
        npt_ip: int | None = None,
        unit_ip: Any = None,
        ip_range: Sequence[float] | None = None,
        npt_oop: int | None = None,
        unit_oop: Any = None,
        oop_range: Sequence[float] | None = None,
        vertical_integration: bool = True,
        sample_orientation: int | None = None,
        filename: str | os.PathLike[str] | None = None,
        correctSolidAngle: bool = True,
        mask: ArrayLike | None = None,
        dummy: float | None = None,
        delta_dummy: float | None = None,
        polarization_factor: Any = None,
        dark: ArrayLike | None = None,
        flat: ArrayLike | None = None,
        method: Any = ("no", "histogram", "cython"),
        normalization_factor: Any = 1.0,
        angle_unit: str = "rad",
        *,
        incident_angle: float | None = None,
        tilt_angle: float | None = None,
        error_model: Any = None,
        use_missing_wedge: bool = False,
    ) -> IntegrateResult:
        """Returns (integrated, intensity): the map of `integrate2d_fiber`, summed along one axis.

        With `vertical_integration` it has `npt_oop` bins of the pixels within `ip_range`, and
        otherwise `npt_ip` bins of those within `oop_range`.
        """
        given = locals()
        axes = cut_of(*self._axes(given), vertical_integration)
        return as_cut(self._integrate(given, *axes), vertical_integration)

    def integrate2d_polar(
        self,
        polar_degrees: bool = True,
        radial_unit: str = "nm^-1",
        rotate: bool = False,
        **keywords: Any,
    ) -> IntegrateResult:
        """`integrate2d_fiber` with columns of q and rows of the angle from the normal.

        `rotate` swaps them. `radial_unit` is "nm^-1" or "A^-1".
        """
        first, second = _polar(polar_degrees, radial_unit)[:: -1 if rotate else 1]
        return self.integrate2d_fiber(unit_ip=first, unit_oop=second, **keywords)

    def integrate1d_polar(
        self,
        polar_degrees: bool = True,
        radial_unit: str = "nm^-1",
        radial_integration: bool = False,
        **keywords: Any,
    ) -> IntegrateResult:
        """A cut of that: `npt_ip` bins of q or, with `radial_integration`, `npt_oop` of chi."""
        first, second = _polar(polar_degrees, radial_unit)
        return self.integrate_fiber(
            unit_ip=first, unit_oop=second, vertical_integration=radial_integration, **keywords
        )

    def integrate2d_exitangles(
        self, angle_degrees: bool = True, **keywords: Any
    ) -> IntegrateResult:
        """`integrate2d_fiber` in exit angles: columns of the horizontal, rows of the vertical."""
        return self.integrate2d_fiber(**keywords | _exit_angles(angle_degrees))

    def integrate1d_exitangles(
        self, angle_degrees: bool = True, vertical_integration: bool = True, **keywords: Any
    ) -> IntegrateResult:
        """A cut of that, as by `integrate_fiber`."""
        keywords |= _exit_angles(angle_degrees)
        return self.integrate_fiber(vertical_integration=vertical_integration, **keywords)

    integrate2d_grazing_incidence = integrate2d_fiber
    integrate1d_fiber = integrate1d_grazing_incidence = integrate_fiber
    integrate_grazing_incidence = integrate_fiber

    def _axes(self, given: dict[str, Any]) -> tuple[Axis, Axis]:
        first, second = fiber_units(given["unit_ip"], given["unit_oop"], given)
        self._last_unit = first
        return (
            Axis.of(first, given["npt_ip"], given["ip_range"]),
            Axis.of(second, given["npt_oop"], given["oop_range"]),
        )
