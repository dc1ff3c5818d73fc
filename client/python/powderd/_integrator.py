"""pyFAI's AzimuthalIntegrator, with a daemon behind it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from ._errors import InvalidInputError, UnsupportedError
from ._integrator_arguments import (
    Axis,
    as_image,
    error_model_of,
    first_and_stack,
    quantiles_of,
    split_of,
    unit_pair,
)
from ._integrator_calibration import shallow_copy
from ._integrator_engine import Engine
from ._integrator_result import IntegrateResult, separated
from ._units import is_periodic


class Integrator(Engine):
    """Integrates frames in memory, with the calls of pyFAI's AzimuthalIntegrator.

        ai = powderd.Integrator("calib.poni")
        q, I, sigma = ai.integrate1d(frame, 1000, error_model="poisson")

    It takes pyFAI's arguments, in metres and radians, or else one: the path of a PONI file, or a
    pyFAI integrator, which is copied. All of them can be assigned later. Without a `server`, it
    uses this process's private daemon, on `devices`.
    """

    __slots__ = ()

    def integrate1d(
        self,
        data: Any,
        npt: int,
        filename: str | os.PathLike[str] | None = None,
        correctSolidAngle: bool = True,
        variance: None = None,
        error_model: Any = None,
        radial_range: Sequence[float] | None = None,
        azimuth_range: Sequence[float] | None = None,
        mask: ArrayLike | None = None,
        dummy: float | None = None,
        delta_dummy: float | None = None,
        polarization_factor: Any = None,
        dark: ArrayLike | None = None,
        flat: ArrayLike | None = None,
        absorption: ArrayLike | None = None,
        method: Any = ("bbox", "csr", "cython"),
        unit: Any = "q_nm^-1",
        safe: bool = True,
        normalization_factor: Any = 1.0,
        metadata: Any = None,
    ) -> IntegrateResult:
        """Returns (radial, intensity), and sigma with an `error_model`, as pyFAI does.

        `data` is a frame or a stack of them; `normalization_factor` may then have a value for each.
        `mask` adds to `self.mask`. Markers and infinities are always left out, and a bin without a
        valid pixel is `self.empty`. Changed arrays are noticed whatever `safe` says.
        `polarization_factor` may be [factor, offset of its axis in radians].
        """
        return self._integrate(locals(), *_axes_of_pattern(locals()))

    def integrate2d(
        self,
        data: Any,
        npt_rad: int,
        npt_azim: int = 360,
        filename: str | os.PathLike[str] | None = None,
        correctSolidAngle: bool = True,
        variance: None = None,
        error_model: Any = None,
        radial_range: Sequence[float] | None = None,
        azimuth_range: Sequence[float] | None = None,
        mask: ArrayLike | None = None,
        dummy: float | None = None,
        delta_dummy: float | None = None,
        polarization_factor: Any = None,
        dark: ArrayLike | None = None,
        flat: ArrayLike | None = None,
        method: Any = ("bbox", "csr", "cython"),
        unit: Any = "q_nm^-1",
        safe: bool = True,
        normalization_factor: Any = 1.0,
        metadata: Any = None,
    ) -> IntegrateResult:
        """Returns a cake as (intensity, radial, azimuthal), and otherwise is as `integrate1d`.

        `unit` may be a pair, whose second is that of the rows and of `azimuth_range`.
        """
        if npt_azim is None:
            raise InvalidInputError("npt_azim must be a whole number, not None")
        first, second = unit_pair(unit)
        axes = Axis.of(first, npt_rad, radial_range), Axis.of(second, npt_azim, azimuth_range)
        return self._integrate(locals(), *axes)

    def integrate_radial(
        self,
        data: Any,
        npt: int,
        npt_rad: int = 100,
        *,
        correctSolidAngle: bool = True,
        radial_range: Sequence[float] | None = None,
        azimuth_range: Sequence[float] | None = None,
        mask: ArrayLike | None = None,
        dummy: float | None = None,
        delta_dummy: float | None = None,
        polarization_factor: Any = None,
        dark: ArrayLike | None = None,
        flat: ArrayLike | None = None,
        method: Any = ("bbox", "csr", "cython"),
        unit: Any = "chi_deg",
        radial_unit: Any = "q_nm^-1",
        normalization_factor: Any = 1.0,
        error_model: Any = None,
    ) -> IntegrateResult:
        """Returns (chi, intensity) in `npt` bins round the ring, and otherwise is as `integrate1d`.

        `radial_range` is in `radial_unit`, and `azimuth_range` in degrees. `npt_rad` has no effect.
        """
        if not is_periodic(unit):
            raise InvalidInputError(f"integrate_radial needs a unit such as chi_deg, not {unit}")
        axes = Axis(unit, npt, azimuth_range), Axis(radial_unit, None, radial_range)
        made = self._integrate(locals(), *axes)
        vars(made).update(method_called="integrate_radial")
        return made

    def sigma_clip(
        self,
        data: Any,
        npt: int = 1024,
        *,
        correctSolidAngle: bool = True,
        polarization_factor: Any = None,
        variance: None = None,
        error_model: Any = None,
        radial_range: Sequence[float] | None = None,
        azimuth_range: Sequence[float] | None = None,
        dark: ArrayLike | None = None,
        flat: ArrayLike | None = None,
        absorption: ArrayLike | None = None,
        method: Any = ("no", "csr", "cython"),
        unit: Any = "q_nm^-1",
        thres: float = 5.0,
        max_iter: int = 5,
        dummy: float | None = None,
        delta_dummy: float | None = None,
        mask: ArrayLike | None = None,
        normalization_factor: Any = 1.0,
        metadata: Any = None,
        safe: bool = True,
    ) -> IntegrateResult:
        """Returns (radial, intensity, sigma) without outliers, and otherwise is as `integrate1d`.

        Up to `max_iter` times, it drops the pixels that are over `thres` times `std` from their
        bin's mean. `clipped` counts them. With no `error_model`, the larger of the azimuthal and
        the Poisson `std` decides, and the errors are those of "poisson-counts".
        """
        if (split := split_of(method)) != "no":
            raise InvalidInputError(
                f"sigma_clip cannot split pixels, but the method {method!r} splits by {split}; "
                "leave `method` out"
            )
        error_model = error_model_of(error_model, variance) or "poisson-counts"
        clip: dict[str, Any] = {"sigma_clip": thres, "clip_rounds": max_iter}
        clip = clip if max_iter else dict.fromkeys(clip)
        made = self._integrate(locals(), *_axes_of_pattern(locals()), **clip)
        vars(made).update(method_called="sigma_clip_ng", percentile=thres)
        return made

    def medfilt1d_ng(
        self,
        data: Any,
        npt: int = 1024,
        *,
        correctSolidAngle: bool = True,
        polarization_factor: Any = None,
        variance: None = None,
        error_model: Any = None,
        radial_range: Sequence[float] | None = None,
        azimuth_range: Sequence[float] | None = None,
        dark: ArrayLike | None = None,
        flat: ArrayLike | None = None,
        absorption: ArrayLike | None = None,
        method: Any = ("full", "csr", "cython"),
        unit: Any = "q_nm^-1",
        percentile: float | Sequence[float] = 50,
        dummy: float | None = None,
        delta_dummy: float | None = None,
        mask: ArrayLike | None = None,
        normalization_factor: Any = 1.0,
        metadata: Any = None,
        safe: bool = True,
    ) -> IntegrateResult:
        """As `integrate1d`, with each bin's median in place of its mean.

        `percentile` is another one, from 0 to 100, or a pair, between which the mean is taken.
        """
        quantiles = quantiles_of(percentile)
        made = self._integrate(locals(), *_axes_of_pattern(locals()), quantiles=quantiles)
        vars(made).update(method_called="medfilt1d_ng", percentile=percentile)
        return made

    def separate(
        self,
        data: Any,
        npt: int = 1024,
        *,
        unit: Any = "2th_deg",
        method: Any = ("full", "csr", "cython"),
        polarization_factor: Any = None,
        percentile: float | Sequence[float] = 50,
        mask: ArrayLike | None = None,
        restore_mask: bool = True,
    ) -> IntegrateResult:
        """Returns (bragg, amorphous): one frame less the image of its median, and that image.

        With `restore_mask`, both have the frame's values where it is masked. The result also has
        the attributes of `medfilt1d_ng`'s.
        """
        frame, stack = first_and_stack(data)
        if stack is not None:
            raise InvalidInputError("separate takes one frame")
        median = self.medfilt1d_ng(
            frame,
            npt,
            unit=unit,
            method=method,
            polarization_factor=polarization_factor,
            percentile=percentile,
            mask=mask,
        )
        amorphous = self._image_of(median, frame.shape, unit, polarization_factor)
        bragg = frame - amorphous
        for each in (mask, shallow_copy(self.detector).mask) if restore_mask else ():
            if (image := as_image("mask", each, frame.shape)) is not None:
                masked = image != 0
                bragg[masked] = amorphous[masked] = frame[masked]
        return separated(bragg, amorphous, median)

    def promote(self, type_: Any = "AzimuthalIntegrator") -> Any:
        """A copy as a "FiberIntegrator" or an "AzimuthalIntegrator", by that name or the class."""
        from ._integrator_fiber import FiberIntegrator

        classes: dict[str, type[Integrator]] = {"FiberIntegrator": FiberIntegrator}
        classes |= dict.fromkeys(("AzimuthalIntegrator", "Integrator"), Integrator)
        name = str(getattr(type_, "__name__", type_)).rpartition(".")[2]
        if name not in classes:
            raise UnsupportedError(f"powderd has no {name}; call promote on ai.to_pyfai()")
        return classes[name].sload(self, server=self._daemon[0], devices=self._daemon[1])

    integrate1d_ng = integrate1d
    integrate2d_ng = integrate2d
    sigma_clip_ng = sigma_clip


def _axes_of_pattern(given: dict[str, Any]) -> tuple[Axis, Axis]:
    along = Axis.of(given["unit"], given["npt"], given["radial_range"])
    chi = Axis("chi_deg", None, given["azimuth_range"])
    if not is_periodic(along.unit):
        return along, chi
    if chi.ends is not None:
        raise InvalidInputError(
            f"along {along.unit}, radial_range selects the angles; for an azimuth_range too, "
            "call integrate_radial"
        )
    return along, Axis("2th_rad", None, None)
