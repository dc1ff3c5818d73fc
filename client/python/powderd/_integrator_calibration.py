"""The part of an Integrator that says where the detector is, in pyFAI's terms and files."""

from __future__ import annotations

import copy
import functools
import math
import os
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import _core
from ._errors import GeometryWarning, InvalidInputError, UnsupportedError
from ._integrator_detector import (
    Detector,
    describe,
    detector_factory,
    from_pyfai,
    import_pyfai,
    to_json,
)
from ._poni import read_poni

if TYPE_CHECKING:
    from typing_extensions import Self

_PLACEMENT = ("dist", "poni1", "poni2", "rot1", "rot2", "rot3")
_NUMBERS = (*_PLACEMENT, "wavelength")
_KEV_METRES = 1.2398419843320026e-9  # h c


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


class Calibration:
    """All of an Integrator but its calls that integrate."""

    # No others, so that setting one of pyFAI's that would have no effect here fails.
    __slots__ = (*_NUMBERS, "_daemon", "_parallax", "_pyfai_settings", "detector", "empty")

    pixel1 = _of_detector("pixel1")
    pixel2 = _of_detector("pixel2")
    mask = _of_detector("mask")
    darkcurrent = _of_detector("darkcurrent")
    flatfield = _of_detector("flatfield")
    splinefile = splineFile = _of_detector("splinefile")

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
        self._parallax = False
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
            self.detector = detector_factory(detector)
        if not isinstance(self.detector, Detector):
            make = import_pyfai("this detector").integrator.azimuthal.AzimuthalIntegrator
            arguments = 1, 0, 0, 0, 0, 0, pixel1, pixel2, spline, self.detector
            self.detector = make(*arguments, orientation=orientation).detector
            return
        if spline:
            self.splinefile = spline
        for name, size in (("pixel1", pixel1), ("pixel2", pixel2)):
            if size and not spline:
                setattr(self, name, size)
        if orientation:
            self.detector._config["orientation"] = int(orientation)

    @classmethod
    def sload(cls, filename: Any, *, server: Any = None, devices: str = "auto") -> Self:
        """A new integrator, as `load` sets it."""
        return cls(server=server, devices=devices).load(filename)

    def load(self, filename: Any) -> Self:
        """Takes the calibration of a PONI file, of `get_config`, or of another integrator."""
        source = filename
        if not hasattr(source, "poni1"):
            text = read_poni(to_json(source) if isinstance(source, Mapping) else source)
            try:
                poni = _core.read_poni(bytes(text), os.path.dirname(text.path))
            except UnsupportedError as error:
                return self.load(from_pyfai(error, lambda pyfai: pyfai.load(source)))
            for warning in poni["warnings"]:
                warnings.warn(warning, GeometryWarning, stacklevel=2)
            self.detector = Detector(name=poni["detector"], **poni["detector_config"])
            self._parallax, self._pyfai_settings = poni["parallax"], {}
        else:
            poni = {name: getattr(source, name) for name in _NUMBERS}
            self.detector = shallow_copy(source.detector)
            self.empty = float(getattr(source, "empty", 0))
            self._parallax = bool(getattr(source, "_parallax", False))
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
        if self._parallax:
            config |= {"poni_version": 3, "parallax": True}
        return config

    def enable_parallax(
        self,
        activate: bool = True,
        sensor_material: str | None = None,
        sensor_thickness: float | None = None,
    ) -> None:
        """Corrects for the depth at which the sensor absorbs: by default the detector's sensor.

        The thickness is in metres. The attenuation follows the wavelength.
        """
        if activate and sensor_material is not None:
            thickness = {"thickness": sensor_thickness} if sensor_thickness else {}
            self.detector.sensor = {"material": sensor_material, **thickness}
        elif activate and (sensor_thickness or not self.detector.sensor):
            raise InvalidInputError("give the sensor_material, such as 'Si', and its thickness")
        self._parallax = bool(activate)
        self._pyfai_settings.pop("parallax", None)

    def to_pyfai(self) -> Any:
        """pyFAI's own integrator, with this one's calibration, mask, dark, flat and `empty`."""
        ai = self._bare_pyfai("to_pyfai() was called")
        ai.detector, ai.empty = shallow_copy(ai.detector), self.empty
        if self.detector._mask is not False:
            ai.detector.mask = self.detector._mask
        for name in ("darkcurrent", "flatfield"):
            if (image := getattr(self, name)) is not None:  # Or else that of a NeXus file.
                setattr(ai.detector, name, image)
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
        splinefile: str | None = None,
        detector: Any = None,
        wavelength: float | None = None,
    ) -> Self:
        """Sets the geometry in Fit2D's millimetres, pixels, degrees, microns and angstroms."""
        if detector is not None:
            self.detector = detector_factory(detector)
        if splinefile:
            self.splinefile = splinefile
        for name, microns in () if splinefile else (("pixel1", pixelY), ("pixel2", pixelX)):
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

    def _is_plain(self) -> bool:
        """Whether it holds nothing of pyFAI's, so that its PONI says where the pixels lie."""
        return isinstance(self.detector, Detector) and not self._pyfai_settings

    def _as_calibration(self) -> Any:
        """For `integrate` and `register`: a PONI's text, unless that would leave something out."""
        detector = self.detector
        has_images = detector.darkcurrent is not None or detector.flatfield is not None
        if self._is_plain() and detector._mask is False and not has_images:
            return self._poni().encode()
        return self.to_pyfai()

    def _bare_pyfai(self, cause: object) -> Any:
        ai = import_pyfai(cause).integrator.azimuthal.AzimuthalIntegrator(
            **{name: getattr(self, name) for name in _NUMBERS}, detector=self._pyfai_detector()
        )
        for name, value in self._pyfai_settings.items():
            setattr(ai, name, value)
        if self._parallax and ai.parallax is None:
            ai.enable_parallax()
        return ai

    def _pyfai_detector(self) -> Any:
        if not isinstance(self.detector, Detector):
            return self.detector
        make = import_pyfai("this detector").detector_factory
        return make(self.detector.name, self.detector.get_config())


def shallow_copy(detector: Any) -> Any:
    if isinstance(detector, Detector):
        return copy.copy(detector)
    from ._pyfai import _twin

    return _twin(detector)
