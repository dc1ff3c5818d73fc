"""Stands in for pyFAI.multi_geometry."""

from .._integrator_multi import MultiGeometry, MultiGeometryFiber

__all__ = ["MultiGeometry", "MultiGeometryFiber"]
