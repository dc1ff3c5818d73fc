"""Stands in for pyFAI in a script that loads a calibration and integrates frames.

import powderd.pyfai as pyFAI

ai = pyFAI.load("calib.poni")
x, y = ai.integrate1d(frame, 1000, unit="2th_deg")
"""

import sys
from typing import Any

from .. import __version__
from .._integrator import Integrator as AzimuthalIntegrator
from .._integrator_detector import Detector, detector_factory
from . import goniometer, integrator, multi_geometry, units

__all__ = [
    "AzimuthalIntegrator",
    "Detector",
    "detector_factory",
    "goniometer",
    "integrator",
    "load",
    "multi_geometry",
    "units",
    "version",
]

version = f"powderd {__version__}"
# Scripts also reach the names above as pyFAI.detectors.Detector and so on.
azimuthalIntegrator = detectors = sys.modules[__name__]


def load(
    filename: Any, type_: Any = "AzimuthalIntegrator", *, server: Any = None, devices: str = "auto"
) -> Any:
    """An Integrator or, with `type_="FiberIntegrator"`, one of those."""
    return AzimuthalIntegrator.sload(filename, server=server, devices=devices).promote(type_)


def __getattr__(name: str) -> object:
    raise AttributeError(
        f"powderd.pyfai has no {name}, only {', '.join(__all__)}; take it from pyFAI itself"
    )
