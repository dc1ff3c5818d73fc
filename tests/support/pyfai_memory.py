"""pyFAI adds the first pixel of a fully split cake to floats that it has not cleared."""

from unittest import mock

import numpy as np


def new_memory_holding(value):
    """Within this context, `numpy.empty` gives floats of that value. With 0, pyFAI is right."""
    empty = np.empty

    def filled(*arguments, **options):
        array = empty(*arguments, **options)
        if array.dtype.kind == "f":
            array.fill(value)
        return array

    return mock.patch("numpy.empty", filled)
