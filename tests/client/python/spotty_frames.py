"""Frames with rings and Bragg spots, and pyFAI's view of their geometry."""

import numpy as np
import scipy.sparse
from pyFAI.integrator.azimuthal import AzimuthalIntegrator

SHAPE, BINS = (96, 110), 24
PLACEMENT = (0.02, 0.0041, 0.0063, 0.05, -0.03, 0.2)
GRID = {"pixel1": 1e-4, "pixel2": 1.2e-4, "wavelength": 1e-10}
PONI = """Detector: Detector
Detector_config: {{"pixel1": 1e-4, "pixel2": 1.2e-4}}
Distance: {}
Poni1: {}
Poni2: {}
Rot1: {}
Rot2: {}
Rot3: {}
Wavelength: 1e-10
""".format(*PLACEMENT)
MASK = np.zeros(SHAPE, np.int8)
MASK[:, :3] = 1


def pyfai():
    return AzimuthalIntegrator(*PLACEMENT, **GRID)


def spotty(seed, spots=8, level=30):
    """A frame, and the row and column of each spot, in raster order. No two spots are close."""
    rng = np.random.default_rng(seed)
    cells = np.sort(rng.choice(8 * 9, spots, replace=False))
    centres = 10 + 10 * np.transpose(np.divmod(cells, 9))
    rows, columns = np.indices(SHAPE)
    mean = level * (1 + 0.1 * np.sin(pyfai().center_array(SHAPE, "q_nm^-1") / 3))
    for row, column in centres:
        mean += 2000 * np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / 0.6)
    return rng.poisson(mean).astype(np.uint16), centres


def matrix(split, mask=MASK):
    """pyFAI's weights, as bins x pixels."""
    ai = pyfai()
    method = ai.integrate1d(np.ones(SHAPE), BINS, mask=mask, method=(split, "csr", "cython")).method
    engine = ai.engines[method].engine
    parts = np.array(engine.data, np.float64), np.array(engine.indices), np.array(engine.indptr)
    return scipy.sparse.csr_array(parts, (BINS, mask.size))


def clip(frame, spreads, threshold=5, rounds=5):
    """In float64, by the largest of `spreads`. For each bin: the survivors' raw values, their
    normalization, and how close any pixel came to a limit."""
    weights, solid_angle = matrix("no"), pyfai().solidAngleArray(SHAPE).ravel()
    for pixels in np.split(weights.indices, weights.indptr[1:-1]):
        s, n, closest = frame.ravel()[pixels].astype(float), solid_angle[pixels], np.inf
        for _ in range(rounds):
            mean = s.sum() / n.sum()
            variances = {"poisson": np.maximum(s, 1), "azimuthal": (s - mean * n) ** 2}
            std = np.sqrt(max(variances[name].sum() for name in spreads) / (n**2).sum())
            chauvenet = np.sqrt(2 * np.log(max(len(s), 3) / np.sqrt(2 * np.pi)))
            distances = np.abs(s / n - mean) / (max(threshold, chauvenet) * std)
            closest = min(closest, np.abs(distances - 1).min())
            s, n = s[distances <= 1], n[distances <= 1]
        yield s, n, closest
