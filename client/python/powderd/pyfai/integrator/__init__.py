"""Stands in for pyFAI.integrator."""

from . import azimuthal, fiber

__all__ = ["azimuthal", "fiber"]
