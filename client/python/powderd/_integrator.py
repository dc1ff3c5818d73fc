"""pyFAI's AzimuthalIntegrator, with a daemon behind it."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _private
from ._errors import InvalidInputError, UnsupportedError
from ._geometry import Geometry
from ._integrator_arguments import (
    as_image,
    error_model_of,
    first_and_stack,
    outputs_for,
    quantiles_of,
    split_of,
    valid_range,
)
from ._integrator_cache import GeometryCache
from ._integrator_calibration import Calibration, shallow_copy
from ._integrator_detector import Detector
from ._integrator_result import IntegrateResult, as_pyfai, save, separated

_CACHE = GeometryCache()


class Integrator(Calibration):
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
        polarization_factor: float | None = None,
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
        """
        return self._integrate(locals(), npt)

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
        polarization_factor: float | None = None,
        dark: ArrayLike | None = None,
        flat: ArrayLike | None = None,
        method: Any = ("bbox", "csr", "cython"),
        unit: Any = "q_nm^-1",
        safe: bool = True,
        normalization_factor: Any = 1.0,
        metadata: Any = None,
    ) -> IntegrateResult:
        """Returns a cake as (intensity, radial, azimuthal), and otherwise is as `integrate1d`."""
        if isinstance(unit, tuple | list):
            unit, azimuthal = unit
            if str(azimuthal) != "chi_deg":
                raise UnsupportedError(f"a cake's second unit is chi_deg, not {azimuthal}")
        if npt_azim is None:
            raise InvalidInputError("npt_azim must be a whole number, not None")
        return self._integrate(locals(), npt_rad, npt_azim)

    def sigma_clip(
        self,
        data: Any,
        npt: int = 1024,
        *,
        correctSolidAngle: bool = True,
        polarization_factor: float | None = None,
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
        clip = {"sigma_clip": thres if max_iter else None, "clip_rounds": max_iter or None}
        made = self._integrate(locals(), npt, None, **clip)
        vars(made).update(method_called="sigma_clip_ng", percentile=thres)
        return made

    def medfilt1d_ng(
        self,
        data: Any,
        npt: int = 1024,
        *,
        correctSolidAngle: bool = True,
        polarization_factor: float | None = None,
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
        made = self._integrate(locals(), npt, quantiles=quantiles_of(percentile))
        vars(made).update(method_called="medfilt1d_ng", percentile=percentile)
        return made

    def separate(
        self,
        data: Any,
        npt: int = 1024,
        *,
        unit: Any = "2th_deg",
        method: Any = ("full", "csr", "cython"),
        polarization_factor: float | None = None,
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

    integrate1d_ng = integrate1d
    integrate2d_ng = integrate2d
    sigma_clip_ng = sigma_clip

    def _integrate(
        self, given: dict[str, Any], bins: int, azimuth_bins: int | None = None, **reduction: Any
    ) -> IntegrateResult:
        """`given` are the arguments that the calls share, and `reduction` options of a stream."""
        detector, solid_angle = self.detector, given["correctSolidAngle"]
        filename = given.get("filename")
        frame, stack = first_and_stack(given["data"])
        if stack is not None and filename is not None:
            raise InvalidInputError("filename= takes one frame; powderd.integrate saves a stack")
        if not isinstance(solid_angle, bool | np.bool_) and solid_angle not in (None, 0, 3):
            raise UnsupportedError(  # pyFAI takes a number for the order.
                f"correctSolidAngle must be True or False, not {solid_angle!r}"
            )
        error_model = error_model_of(given["error_model"], given["variance"])
        images = {
            "mask": given["mask"],
            "the detector's mask": None if detector._mask is False else detector._mask,
            "dark": detector.darkcurrent if given["dark"] is None else given["dark"],
            "flat": detector.flatfield if given["flat"] is None else given["flat"],
            "absorption": given.get("absorption"),
        }
        arrays = {name: as_image(name, image, frame.shape) for name, image in images.items()}
        options = {
            "shape": frame.shape,
            "bins": bins,
            "azimuth_bins": azimuth_bins,
            "unit": given["unit"],
            "split": split_of(given["method"]),
            "solid_angle": bool(solid_angle),
            "polarization": np.asarray(given["polarization_factor"]).tolist(),
            "mask_only": detector._mask is not False,
        }
        for name in ("radial_range", "azimuth_range"):
            options[name] = None if given[name] is None else [*map(float, given[name])]

        with self._geometry(options, arrays) as geometry:
            result = geometry.integrate(
                frame if stack is None else stack,
                error_model=error_model,
                outputs=outputs_for(error_model, reduction),
                dummy=None if given["dummy"] is None else float(given["dummy"]),
                delta_dummy=given["delta_dummy"] or None,
                empty=float(self.empty or 0),
                monitor=given["normalization_factor"],
                **valid_range(frame, arrays["mask"], geometry.negative_markers),
                **reduction,
            )
        if result.errors:
            first = result.errors[0]
            if len(result.errors) == len(result):
                raise InvalidInputError(first.message)
            text = f"NaN in {len(result.errors)} of {len(result)} rows; {first.message}"
            warnings.warn(text, RuntimeWarning, stacklevel=3)
        facts = ("method", "polarization_factor", "normalization_factor", "metadata")
        made = as_pyfai(
            result,
            stack is not None,
            **{name: given[name] for name in facts},
            error_model=error_model,
            poni=self.get_config(),
            dummy=self.empty,
            has_mask_applied=geometry.masked_pixels > 0,
            has_dark_correction=arrays["dark"] is not None,
            has_flat_correction=arrays["flat"] is not None,
            has_solidangle_correction=bool(solid_angle),
        )
        if filename is not None:
            save(made, filename)
        return made

    def _geometry(
        self, options: dict[str, Any], arrays: dict[str, NDArray[Any] | None]
    ) -> AbstractContextManager[Geometry]:
        client, poni, detector = _private.client(*self._daemon), self._poni(), self.detector

        def register() -> Geometry:
            mask, own, dark, flat, absorption = arrays.values()
            if own is not None:
                mask = own if mask is None else np.logical_or(mask, own)
            maps: dict[str, Any] = {"mask": mask, "dark": dark, "flat": flat}
            maps |= {"absorption": absorption, **options}
            cause: object = "this detector"
            if isinstance(detector, Detector) and not self._pyfai_settings:
                unit = getattr(options["unit"], "name", options["unit"])
                try:
                    return client.register(poni.encode(), **maps | {"unit": unit})
                except UnsupportedError as error:
                    cause = error
            return client.register(self._bare_pyfai(cause), **maps)

        # What a PONI and the name of a unit do not say of pyFAI's objects.
        more = [getattr(options["unit"], "__dict__", None)]
        owners = [*self._pyfai_settings.values()]
        if not isinstance(detector, Detector):
            more += [detector.shape, detector.dummy, detector.delta_dummy]
            owners += [detector, detector.spline, detector._pixel_corners]
        settings = repr((poni, options, more))
        return _CACHE.use(client, settings, owners, [*arrays.values()], register)
