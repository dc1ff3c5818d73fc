"""Fit2D spline files."""

import numpy as np


def _lines(values):
    """Five to a line, 14 characters each, so that a minus sign touches the number before it."""
    texts = [f"{value:14.7E}" for value in values]
    return ["".join(texts[i : i + 5]) for i in range(0, len(texts), 5)]


def spline_text(shape, inner_knots=(2, 3), seed=0, shift=1.5):
    """Displaces pixels of about 0.1 mm by up to `shift` pixels."""
    rng = np.random.default_rng(seed)
    rows, columns = shape
    lines = ["SPATIAL DISTORTION SPLINE INTERPOLATION COEFFICIENTS", ""]
    lines += ["  VALID REGION", *_lines([0, 0, columns, rows]), ""]
    lines += ["  GRID SPACING, X-PIXEL SIZE, Y-PIXEL SIZE", *_lines([2500, 98.7654, 103.21]), ""]
    for name in "XY":
        x, y = (
            np.pad(np.linspace(0, length, inner + 2), 3, "edge")
            for length, inner in zip((columns, rows), inner_knots, strict=True)
        )
        coefficients = rng.uniform(-shift, shift, (len(x) - 4) * (len(y) - 4))
        lines += [f"  {name}-DISTORTION", f"{len(x):6}{len(y):6}"]
        lines += [*_lines(x), *_lines(y), *_lines(coefficients), ""]
    return "\n".join(lines)
