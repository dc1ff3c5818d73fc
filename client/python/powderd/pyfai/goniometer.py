"""Stands in for pyFAI.goniometer."""

from .._integrator_goniometer import Goniometer

__all__ = ["Goniometer"]
