"""Stands in for pyFAI.integrator.fiber."""

from ..._integrator_fiber import FiberIntegrator

__all__ = ["FiberIntegrator"]
