"""pyFAI's result for what lies inside a range. Its own end bins take in more."""

from types import SimpleNamespace
from unittest import mock

import numpy as np
import pyFAI.units

_ARRAYS = ("intensity", "sigma", "sum_variance", "sum_signal", "sum_normalization", "count")


def _padded(ends, bins, margin):
    """The range with `margin` more bins at each end. pyFAI stretches the upper end of any range."""
    stretch, (low, high) = 1 + 2**-23, ends
    width = ((high * stretch if high > 0 else high / stretch) - low) / bins
    end = low + (bins + margin) * width
    return low - margin * width, end / stretch if end > 0 else end * stretch


def inside_ranges(integrate, *, bins=1000, azimuth_bins=None, margin=2, **options):
    """`integrate(bins=, azimuth_bins=, **options)` with `margin` more bins at each end, cut off.

    A sector's pattern is a cake with one bin. The sector must not reach the cut, unless it is the
    whole turn from -180 to 180.
    """
    radial, sector = options.get("radial_range"), options.get("azimuth_range")
    columns, rows = slice(None), (slice(None),) if azimuth_bins else ()
    if radial:
        options["radial_range"] = _padded(sorted(radial), bins, margin)
        bins, columns = bins + 2 * margin, slice(margin, -margin)
    is_sector = sector and tuple(sector) != (-180, 180)
    if is_sector:
        rows = (slice(margin, -margin) if azimuth_bins else margin,)
        options["azimuth_range"] = _padded(sector, azimuth_bins or 1, margin)
        azimuth_bins = (azimuth_bins or 1) + 2 * margin
        if (absorption := options.pop("absorption", None)) is not None:  # integrate2d takes none.
            flat = options.get("flat")
            options["flat"] = absorption if flat is None else absorption * flat
    elif not azimuth_bins:
        options["azimuth_range"] = None
    with (
        # Or the ends of the margins would wrap.
        mock.patch("pyFAI.integrator.azimuthal.deg2rad", lambda end, _: np.radians(end)),
        # pyFAI moves a corner across the cut by 360 radians, which only clamping at the cut hides.
        mock.patch.dict(vars(pyFAI.units.CHI_DEG), period=2 * np.pi if is_sector else 360),
    ):
        whole = integrate(bins=bins, azimuth_bins=azimuth_bins, **options)
    kept = (*rows, columns)
    arrays = {name: getattr(whole, name) for name in _ARRAYS}
    return SimpleNamespace(
        **{name: None if array is None else array[kept] for name, array in arrays.items()},
        radial=whole.radial[columns],
        azimuthal=whole.azimuthal[rows] if rows else None,
        method=whole.method,
        shape=whole.intensity.shape,
        kept=kept,
    )
