"""pyFAI's MultiGeometry and MultiGeometryFiber, with a daemon behind them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from numpy.typing import ArrayLike

from ._errors import InvalidInputError
from ._integrator import Integrator
from ._integrator_arguments import Axis, unit_pair
from ._integrator_fiber import FiberIntegrator, as_cut, as_map, cut_of, fiber_units
from ._integrator_parts import Parts
from ._integrator_result import IntegrateResult


class MultiGeometry(Parts):
    """Makes one pattern or cake of the frames of several detectors, or of several positions of one.

        mg = powderd.MultiGeometry(["left.poni", "right.poni"], unit="2th_deg")
        angle, I = mg.integrate1d([left, right], 2000, normalization_factor=[i0, i0])

    `ais` are Integrators, or what `Integrator` takes, which then uses `server` or `devices`. A
    range that is None spans the centres of all pixels. `threadpoolsize` has no effect.
    """

    def __init__(
        self,
        ais: Iterable[Any],
        unit: Any = "2th_deg",
        radial_range: Sequence[float] | None = None,
        azimuth_range: Sequence[float] | None = None,
        wavelength: float | None = None,
        empty: float = 0.0,
        chi_disc: int = 180,
        threadpoolsize: int | None = None,
        *,
        server: Any = None,
        devices: str = "auto",
    ) -> None:
        super().__init__(Integrator, ais, locals())
        self.radial_unit, self.azimuth_unit = unit_pair(unit)
        self.radial_range, self.azimuth_range = radial_range, azimuth_range

    @property
    def ais(self) -> list[Integrator]:
        return self._parts

    @property
    def nb_geometry(self) -> int:
        return len(self._parts)

    @property
    def unit(self) -> tuple[Any, Any]:
        return self.radial_unit, self.azimuth_unit

    def integrate1d(
        self,
        lst_data: Sequence[Any],
        npt: int = 1800,
        correctSolidAngle: bool = True,
        lst_variance: None = None,
        error_model: Any = None,
        polarization_factor: Any = None,
        normalization_factor: Any = None,
        lst_mask: Any = None,
        lst_flat: Any = None,
        method: Any = ("full", "histogram", "cython"),
    ) -> IntegrateResult:
        """As `Integrator.integrate1d`, for a frame or a stack from each geometry.

        The monitors, masks and flats are one for all geometries, or a list with one for each. With
        `correctSolidAngle`, the intensity is per steradian.
        """
        return self._add_up(locals(), *self._axes(npt, None))

    def integrate2d(
        self,
        lst_data: Sequence[Any],
        npt_rad: int = 1800,
        npt_azim: int = 3600,
        correctSolidAngle: bool = True,
        lst_variance: None = None,
        error_model: Any = None,
        polarization_factor: Any = None,
        normalization_factor: Any = None,
        lst_mask: Any = None,
        lst_flat: Any = None,
        method: Any = ("full", "histogram", "cython"),
    ) -> IntegrateResult:
        """Returns a cake as (intensity, radial, azimuthal), and otherwise is as `integrate1d`."""
        if npt_azim is None:
            raise InvalidInputError("npt_azim must be a whole number, not None")
        return self._add_up(locals(), *self._axes(npt_rad, npt_azim))

    def __repr__(self) -> str:
        return f"<powderd.MultiGeometry of {self.nb_geometry} geometries, in {self.radial_unit}>"

    def _axes(self, bins: int, rows: int | None) -> tuple[Axis, Axis]:
        along = Axis.of(self.radial_unit, bins, self.radial_range)
        return along, Axis.of(self.azimuth_unit, rows, self.azimuth_range)


class MultiGeometryFiber(Parts):
    """As MultiGeometry, with the calls of FiberIntegrator. The angles are in radians."""

    def __init__(
        self,
        fis: Iterable[Any],
        unit: Any = ("qip_nm^-1", "qoop_nm^-1"),
        ip_range: Sequence[float] | None = None,
        oop_range: Sequence[float] | None = None,
        incident_angle: float | None = None,
        tilt_angle: float | None = None,
        sample_orientation: int | None = None,
        wavelength: float | None = None,
        empty: float = 0.0,
        chi_disc: int = 180,
        threadpoolsize: int | None = None,
        *,
        server: Any = None,
        devices: str = "auto",
    ) -> None:
        super().__init__(FiberIntegrator, fis, locals())
        self.ip_unit, self.oop_unit = fiber_units(*unit_pair(unit, None), locals())
        self.ip_range, self.oop_range = ip_range, oop_range

    @property
    def fis(self) -> list[Integrator]:
        return self._parts

    @property
    def unit(self) -> tuple[Any, Any]:
        return self.ip_unit, self.oop_unit

    def integrate_fiber(
        self,
        lst_data: Sequence[Any],
        npt_ip: int = 1000,
        npt_oop: int = 1000,
        correctSolidAngle: bool = True,
        vertical_integration: bool = True,
        lst_mask: Any = None,
        dummy: float | None = None,
        delta_dummy: float | None = None,
        lst_variance: None = None,
        polarization_factor: Any = None,
        dark: ArrayLike | None = None,
        lst_flat: Any = None,
        method: Any = ("no", "histogram", "cython"),
        normalization_factor: Any = 1.0,
        *,
        error_model: Any = None,
    ) -> IntegrateResult:
        """As `FiberIntegrator.integrate_fiber`, with the lists of `MultiGeometry.integrate1d`."""
        made = self._add_up(locals(), *cut_of(*self._axes(npt_ip, npt_oop), vertical_integration))
        return as_cut(made, vertical_integration)

    def integrate2d_fiber(
        self,
        lst_data: Sequence[Any],
        npt_ip: int = 1000,
        npt_oop: int = 1000,
        correctSolidAngle: bool = True,
        lst_mask: Any = None,
        dummy: float | None = None,
        delta_dummy: float | None = None,
        lst_variance: None = None,
        polarization_factor: Any = None,
        dark: ArrayLike | None = None,
        lst_flat: Any = None,
        method: Any = ("no", "histogram", "cython"),
        normalization_factor: Any = 1.0,
        *,
        error_model: Any = None,
    ) -> IntegrateResult:
        """Likewise for `FiberIntegrator.integrate2d_fiber`."""
        if npt_oop is None:
            raise InvalidInputError("npt_oop must be a whole number, not None")
        return as_map(self._add_up(locals(), *self._axes(npt_ip, npt_oop)))

    integrate1d = integrate1d_fiber = integrate_fiber
    integrate1d_grazing_incidence = integrate_grazing_incidence = integrate_fiber
    integrate2d = integrate2d_grazing_incidence = integrate2d_fiber

    def _axes(self, columns: int, rows: int) -> tuple[Axis, Axis]:
        along = Axis.of(self.ip_unit, columns, self.ip_range)
        return along, Axis.of(self.oop_unit, rows, self.oop_range)
