"""Stands in for pyFAI.integrator.azimuthal."""

from ..._integrator import Integrator as AzimuthalIntegrator

__all__ = ["AzimuthalIntegrator"]
