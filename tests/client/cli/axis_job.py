"""Unsplit patterns on any axis, from pyFAI's pixel centres and NumPy's histogram."""

import numpy as np
import pyFAI
from cli_job import SHAPE


def centers(job, unit):
    return pyFAI.load(str(job.poni)).center_array(SHAPE, unit=unit)


def in_sector(job, low, high):
    return (centers(job, "chi_deg") - low) % 360 < ((high - low) % 360 or 360)


def histogram(job, frame, unit, edges, where=True):
    """The intensity and its Poisson sigma, which are NaN in an empty bin."""
    where = np.broadcast_to(where, SHAPE)
    solid_angle = pyFAI.load(str(job.poni)).solidAngleArray(SHAPE)
    signal, norm = (
        np.histogram(centers(job, unit)[where], edges, weights=each[where].astype(float))[0]
        for each in (frame, solid_angle)
    )
    norm[norm == 0] = np.nan
    return signal / norm, np.sqrt(signal) / norm
