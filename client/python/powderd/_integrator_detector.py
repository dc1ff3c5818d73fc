"""An Integrator's detector, and the PONI text through which the core learns of it."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import numpy as np

from . import _core
from ._errors import UnsupportedError


def import_pyfai(cause: object) -> ModuleType:
    """pyFAI, for what only it can do."""
    try:
        import pyFAI.integrator.azimuthal
    except ImportError:
        raise UnsupportedError(f"{cause}; that needs pyFAI: pip install pyFAI") from None
    module: ModuleType = pyFAI
    return module


def from_pyfai(refusal: UnsupportedError, make: Callable[[ModuleType], Any]) -> Any:
    """What pyFAI makes of a detector that the daemon does not know, if a script has defined it."""
    if sys.modules.get("pyFAI.detectors") is not None:
        with contextlib.suppress(Exception):
            return make(import_pyfai(refusal))
    raise refusal


def to_json(value: object, indent: int | None = None) -> str:
    def plain(other: object) -> object:
        return other.tolist() if isinstance(other, np.ndarray | np.generic) else str(other)

    return json.dumps(value, indent=indent, default=plain, ensure_ascii=False)


def _grid_property(name: str, key: str) -> Any:
    """What the core makes of the config. Assigning it sets the config's `key`."""

    def read(self: Detector) -> Any:
        has_size = self.splinefile or self._config.keys() >= {"pixel1", "pixel2"}
        if self.name == "Detector" and not has_size:
            return self._config.get(key)  # The core takes no detector without a pixel size.
        return _core.read_poni(self._poni(), "")[name]

    def assign(self: Detector, value: Any) -> None:
        before = self._config
        self._config = before | {key: value}
        try:
            if not np.array_equal(read(self), value):
                raise UnsupportedError(f"this {self.name} cannot take a {name} of {value}")
        except Exception:
            self._config = before
            raise

    return property(read, assign)


class Detector:
    """Where the pixels lie. `name` and `config` are a PONI's Detector and Detector_config."""

    __slots__ = ("_config", "_mask", "darkcurrent", "flatfield", "name")

    pixel1 = _grid_property("pixel1", "pixel1")
    pixel2 = _grid_property("pixel2", "pixel2")
    max_shape = _grid_property("max_shape", "max_shape")
    shape = _grid_property("shape", "max_shape")  # After any binning. None if the frames decide.

    def __init__(
        self,
        pixel1: float | None = None,
        pixel2: float | None = None,
        splinefile: str | os.PathLike[str] | None = None,
        *,
        name: str = "Detector",
        **config: Any,
    ) -> None:
        config |= {"pixel1": pixel1, "pixel2": pixel2}
        self.name = name
        self.darkcurrent = self.flatfield = None
        self._config = {key: value for key, value in config.items() if value is not None}
        self._mask: Any = False  # As in pyFAI: the model's own, which nobody has asked for yet.
        self.splinefile, self.sensor = splinefile or self.splinefile, self.sensor

    @property
    def splinefile(self) -> Any:
        """The path of a Fit2D spline, which then gives the shape and the size of the pixels."""
        return self._config.get("splineFile")

    @splinefile.setter
    def splinefile(self, path: Any) -> None:
        self._assign("splineFile", os.path.abspath(path) if path else None)

    @property
    def sensor(self) -> Any:
        """Such as {"material": "Si", "thickness": 450e-6}. It takes pyFAI's SensorConfig too."""
        return self._config.get("sensor")

    @sensor.setter
    def sensor(self, sensor: Any) -> None:
        self._assign("sensor", sensor.as_dict() if hasattr(sensor, "as_dict") else sensor)

    @property
    def mask(self) -> Any:
        """Non-zero is masked. It starts as the model's gaps, or None, and may be edited."""
        if self._mask is False:
            if self.shape is None or (gaps := _core.detector_mask(self._poni())) is None:
                return None
            self._mask = gaps.view(np.int8)
        return self._mask

    @mask.setter
    def mask(self, mask: Any) -> None:
        self._mask = None if mask is None else np.asanyarray(mask)

    def get_config(self) -> dict[str, Any]:
        return dict(self._config)

    def __repr__(self) -> str:
        return f"Detector {self.name}\t PixelSize= {self.pixel1} m, {self.pixel2} m"

    def _assign(self, key: str, value: object) -> None:
        """In a new dict, since copies share theirs."""
        self._config = {k: v for k, v in (self._config | {key: value}).items() if v is not None}

    def _poni(self) -> bytes:
        placement = dict.fromkeys(("dist", "poni1", "poni2", "rot1", "rot2", "rot3"), 1)
        return to_json(placement | describe(self)).encode()


def describe(detector: Any) -> dict[str, Any]:
    """A PONI's entries for a Detector, or for one of pyFAI's."""
    name = detector.name if isinstance(detector, Detector) else type(detector).__name__
    return {"detector": name, "detector_config": detector.get_config()}


def detector_factory(name: Any, config: Mapping[str, Any] | None = None) -> Any:
    """The detector that pyFAI knows by that name, or that of a NeXus file."""
    if not isinstance(name, str | os.PathLike):
        return name
    if os.path.isfile(name := os.fspath(name)):
        name, config = "NexusDetector", {"filename": os.path.abspath(name)}
    detector = Detector(name=name, **config or {})
    try:
        if name.lower() == "detector" and "pixel1" not in detector._config:
            detector.name = "Detector"
        else:
            detector.name = _core.read_poni(detector._poni(), "")["detector"]
    except UnsupportedError as error:
        return from_pyfai(error, lambda pyfai: pyfai.detector_factory(name, config))
    return detector
