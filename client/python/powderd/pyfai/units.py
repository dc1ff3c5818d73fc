"""Stands in for pyFAI.units, whose other units go by their names."""

from .._units import get_unit_fiber

__all__ = ["get_unit_fiber"]
