"""pyFAI's AzimuthalIntegrator, with a daemon behind it."""

from __future__ import annotations

import contextlib
import copy
import functools
import math
import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core, _private
from ._errors import GeometryWarning, InvalidInputError, UnsupportedError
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
from ._integrator_detector import Detector, describe, detector_factory, import_pyfai, to_json
from ._integrator_result import IntegrateResult, as_pyfai, save, separated
from ._poni import read_poni

if TYPE_CHECKING:
    from typing_extensions import Self

_PLACEMENT = ("dist", "poni1", "poni2", "rot1", "rot2", "rot3")
_NUMBERS = (*_PLACEMENT, "wavelength")
_KEV_METRES = 1.2398419843320026e-9  # h c
_CACHE = GeometryCache()


def _of_detector(name: str) -> Any:
    return property(
        lambda self: getattr(self.detector, name),
        lambda self, value: setattr(self.detector, name, value),
    )


class Fit2d(dict[str, Any]):
    """The arguments of `setFit2D`, by key or as attributes."""

    def __init__(self, **values: Any) -> None:
        super().__init__(values)
        self.__dict__ = self


class Integrator:
    """Integrates frames in memory, with the calls of pyFAI's AzimuthalIntegrator.

        ai = powderd.Integrator("calib.poni")
        q, I, sigma = ai.integrate1d(frame, 1000, error_model="poisson")

    It takes pyFAI's arguments, in metres and radians, or else one: the path of a PONI file, or a
    pyFAI integrator, which is copied. All of them can be assigned later. Without a `server`, it
    uses this process's private daemon, on `devices`.
    """

    # No others, so that setting one of pyFAI's that would have no effect here fails.
    __slots__ = (*_NUMBERS, "_daemon", "_pyfai_settings", "detector", "empty")

    pixel1 = _of_detector("pixel1")
    pixel2 = _of_detector("pixel2")
    mask = _of_detector("mask")
    darkcurrent = _of_detector("darkcurrent")
    flatfield = _of_detector("flatfield")

    def __init__(
        self,
        dist: Any = 1,
        poni1: float = 0,
        poni2: float = 0,
        rot1: float = 0,
        rot2: float = 0,
        rot3: float = 0,
        pixel1: float | None = None,
        pixel2: float | None = None,
        splinefile: str | None = None,
        detector: Any = None,
        wavelength: float | None = None,
        orientation: int = 0,
        *,
        splineFile: str | None = None,
        server: Any = None,
        devices: str = "auto",
    ) -> None:
        self._daemon = server, devices
        self._pyfai_settings: dict[str, Any] = {}
        self.dist, self.poni1, self.poni2 = dist, poni1, poni2
        self.rot1, self.rot2, self.rot3, self.wavelength = rot1, rot2, rot3, wavelength
        self.empty = 0.0
        self.detector: Any = Detector()
        spline = splinefile or splineFile
        others = poni1, poni2, rot1, rot2, rot3, pixel1, pixel2, spline, detector, wavelength
        if isinstance(dist, str | os.PathLike | Mapping) or hasattr(dist, "poni1"):
            if any(others) or orientation:
                raise TypeError("give a calibration alone, and then assign what is to differ")
            self.load(dist)
            return
        if detector is not None:
            self.detector = detector_factory(detector) if isinstance(detector, str) else detector
        if spline or not isinstance(self.detector, Detector):
            make = import_pyfai(
                "the detector has a spline"
            ).integrator.azimuthal.AzimuthalIntegrator
            arguments = 1, 0, 0, 0, 0, 0, pixel1, pixel2, spline, self._pyfai_detector()
            self.detector = make(*arguments, orientation=orientation).detector
            return
        for name, size in (("pixel1", pixel1), ("pixel2", pixel2)):
            if size:
                setattr(self, name, size)
        if orientation:
            self.detector._config["orientation"] = int(orientation)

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
        for each in (mask, _shallow_copy(self.detector).mask) if restore_mask else ():
            if (image := as_image("mask", each, frame.shape)) is not None:
                masked = image != 0
                bragg[masked] = amorphous[masked] = frame[masked]
        return separated(bragg, amorphous, median)

    integrate1d_ng = integrate1d
    integrate2d_ng = integrate2d
    sigma_clip_ng = sigma_clip

    @classmethod
    def sload(cls, filename: Any, *, server: Any = None, devices: str = "auto") -> Self:
        """A new integrator, as `load` sets it."""
        return cls(server=server, devices=devices).load(filename)

    def load(self, filename: Any) -> Self:
        """Takes the calibration of a PONI file, of `get_config`, or of another integrator."""
        source = filename
        if not hasattr(source, "poni1"):
            text = to_json(source).encode() if isinstance(source, Mapping) else read_poni(source)
            try:
                poni = _core.read_poni(text)
            except UnsupportedError as error:
                return self.load(import_pyfai(error).load(source))
            for warning in poni["warnings"]:
                warnings.warn(warning, GeometryWarning, stacklevel=2)
            self.detector = Detector(name=poni["detector"], **poni["detector_config"])
            self._pyfai_settings = {}
        else:
            poni = {name: getattr(source, name) for name in _NUMBERS}
            self.detector = _shallow_copy(source.detector)
            self.empty = float(getattr(source, "empty", 0))
            settings = ("parallax", "chiDiscAtPi", "correct_SA_spline")
            self._pyfai_settings = getattr(source, "_pyfai_settings", {}) | {
                name: getattr(source, name) for name in settings if hasattr(source, name)
            }
        for name in _PLACEMENT:
            setattr(self, name, poni[name])
        self.wavelength = poni["wavelength"] or self.wavelength
        return self

    set_config = load

    def get_config(self) -> dict[str, Any]:
        """The calibration, under the keys of a PONI in JSON."""
        config: dict[str, Any] = {"poni_version": 2.1}
        config |= {name: float(getattr(self, name)) for name in _PLACEMENT}
        config |= describe(self.detector)
        if self.wavelength:
            config["wavelength"] = float(self.wavelength)
        if self._pyfai_settings.get("parallax"):
            config |= {"poni_version": 3, "parallax": True}
        return config

    def to_pyfai(self) -> Any:
        """pyFAI's own integrator, with this one's calibration, mask, dark, flat and `empty`."""
        ai = self._bare_pyfai("to_pyfai() was called")
        ai.detector, ai.empty = _shallow_copy(ai.detector), self.empty
        if self.detector._mask is not False:
            ai.detector.mask = self.detector._mask
        ai.detector.darkcurrent, ai.detector.flatfield = self.darkcurrent, self.flatfield
        return ai

    def save(self, filename: str | os.PathLike[str]) -> None:
        """Adds the calibration to the end of a PONI file, as pyFAI does."""
        with open(filename, "a", encoding="utf-8") as file:
            file.write(self._poni())

    def setFit2D(
        self,
        directDist: float,
        centerX: float,
        centerY: float,
        tilt: float = 0.0,
        tiltPlanRotation: float = 0.0,
        pixelX: float | None = None,
        pixelY: float | None = None,
        splinefile: None = None,
        detector: Any = None,
        wavelength: float | None = None,
    ) -> Self:
        """Sets the geometry in Fit2D's millimetres, pixels, degrees, microns and angstroms."""
        if splinefile:
            raise UnsupportedError("give the spline to the constructor, as splinefile=")
        if detector is not None:
            self.detector = detector_factory(detector) if isinstance(detector, str) else detector
        for name, microns in (("pixel1", pixelY), ("pixel2", pixelX)):
            if microns and not math.isclose(getattr(self, name) or 0, microns * 1e-6):
                setattr(self, name, float(microns) * 1e-6)
        if not (self.pixel1 and self.pixel2):
            raise InvalidInputError("the detector has no pixel size: give pixelX and pixelY")
        slope, turn = math.radians(tilt), math.radians(tiltPlanRotation)
        # The direction of the beam, along the detector's columns, rows and normal.
        x, y = math.sin(slope) * math.cos(turn), math.sin(slope) * math.sin(turn)
        z, length = math.cos(slope), directDist * 1e-3
        self.dist = length * z
        self.poni1 = centerY * self.pixel1 - length * y
        self.poni2 = centerX * self.pixel2 - length * x
        self.rot1, self.rot2 = math.atan2(-x, z), math.asin(y)
        self.rot3 = math.asin((z - 1) * math.cos(turn) * math.sin(turn) / math.hypot(x, z))
        if wavelength:
            self.wavelength = wavelength * 1e-10
        return self

    def getFit2D(self) -> Fit2d:
        x, y = -math.sin(self.rot1) * math.cos(self.rot2), math.sin(self.rot2)
        z = math.cos(self.rot1) * math.cos(self.rot2)
        return Fit2d(
            directDist=1e3 * self.dist / z,
            centerX=(self.poni2 + self.dist * x / z) / self.pixel2,
            centerY=(self.poni1 + self.dist * y / z) / self.pixel1,
            tilt=math.degrees(math.atan2(math.hypot(x, y), z)),
            tiltPlanRotation=math.degrees(math.atan2(y, x)) if x or y else 0.0,
            pixelX=1e6 * self.pixel2,
            pixelY=1e6 * self.pixel1,
            wavelength=self.wavelength and 1e10 * self.wavelength,
        )

    @property
    def energy(self) -> float | None:
        """In keV."""
        return _KEV_METRES / self.wavelength if self.wavelength else None

    @energy.setter
    def energy(self, kev: float) -> None:
        self.wavelength = _KEV_METRES / kev

    def reset(self, collect_garbage: bool | None = None) -> None:
        """Has nothing to do: every call checks what it takes from the cache."""

    def __getattr__(self, name: str) -> Any:
        """pyFAI's older spellings: get_dist(), set_dist(value) and _dist."""
        verb, _, subject = name.partition("_")
        if verb in ("get", "set", "") and subject.isalnum() and hasattr(type(self), subject):
            if not verb:
                return getattr(self, subject)
            return functools.partial(getattr if verb == "get" else setattr, self, subject)
        raise AttributeError(
            f"powderd's Integrator has no {name}; if pyFAI has, call it on ai.to_pyfai()"
        )

    def __repr__(self) -> str:
        numbers = (f"{name}= {getattr(self, name)}" for name in _NUMBERS)
        return f"{self.detector!r}\n{'  '.join(numbers)}"

    def _poni(self) -> str:
        """In lines, which the daemon's errors can point to."""
        config = self.get_config()
        config["detector_config"] = to_json(config["detector_config"])
        keys = {"dist": "Distance", "poni_version": "poni_version"}
        return "".join(f"{keys.get(key, key.capitalize())}: {config[key]}\n" for key in config)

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

    def _image_of(
        self, pattern: IntegrateResult, shape: tuple[int, ...], unit: Any, polarization: Any
    ) -> NDArray[np.float64]:
        """The frame that has this pattern, and no texture."""
        found = None
        if isinstance(self.detector, Detector) and not self._pyfai_settings:
            with contextlib.suppress(UnsupportedError):
                found = _core.place_pixels(
                    self._poni().encode(), (shape[0], shape[1]), str(pattern.unit), polarization
                )
        if found is None:
            ai = self.to_pyfai()
            if (
                ai.detector.shape is None
            ):  # pyFAI would have nothing to mirror an orientation about.
                ai.detector.shape = ai.detector.max_shape = shape
            share = 1 if polarization is None else ai.polarization(shape, polarization)
            found = ai.center_array(shape, unit), ai.solidAngleArray(shape) * share
        (radii, normalization), filled = found, pattern.sum_normalization > 0
        if not filled.any():
            raise InvalidInputError("the frame has no valid pixel")
        image = np.interp(radii, pattern.radial[filled], pattern.intensity[filled]) * normalization
        if self.flatfield is not None:
            image *= self.flatfield
        if self.darkcurrent is not None:
            image += self.darkcurrent
        return np.asarray(image)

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

    def _as_calibration(self) -> Any:
        """For `integrate` and `register`: a PONI's text, unless that would leave something out."""
        detector = self.detector
        is_plain = isinstance(detector, Detector) and not self._pyfai_settings
        has_images = detector.darkcurrent is not None or detector.flatfield is not None
        if is_plain and detector._mask is False and not has_images:
            return self._poni().encode()
        return self.to_pyfai()

    def _bare_pyfai(self, cause: object) -> Any:
        ai = import_pyfai(cause).integrator.azimuthal.AzimuthalIntegrator(
            **{name: getattr(self, name) for name in _NUMBERS}, detector=self._pyfai_detector()
        )
        for name, value in self._pyfai_settings.items():
            setattr(ai, name, value)
        return ai

    def _pyfai_detector(self) -> Any:
        if not isinstance(self.detector, Detector):
            return self.detector
        make = import_pyfai("this detector").detector_factory
        return make(self.detector.name, self.detector.get_config())


def _shallow_copy(detector: Any) -> Any:
    if isinstance(detector, Detector):
        return copy.copy(detector)
    from ._pyfai import _twin

    return _twin(detector)
