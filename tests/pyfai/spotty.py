"""Frames with spots on their rings, and their geometry as pyFAI builds it."""

import functools
from dataclasses import dataclass, replace

import fabio
import numpy as np
import pyfai_oracle as oracle
import scipy.sparse

from support import rpc
from support.reductions import Background, Entries, find_peaks

SHAPE = (251, 307)  # Its last block is short, and one pixel follows that.
PONI = oracle.grid_poni(SHAPE, poni1=0.0113, poni2=0.0171)
UNIT = "q_nm^-1"


@dataclass(frozen=True)
class Setup:
    """A geometry, to upload by its PONI, or else by its matrix, which fixes every weight's bits."""

    poni: str
    shape: tuple
    options: dict  # As for pyfai_oracle.integrate.
    matrix: scipy.sparse.csc_matrix
    normalization: np.ndarray
    radius: np.ndarray
    centers: np.ndarray
    by_poni: bool = True

    @classmethod
    def build(cls, poni, shape, *, bins=80, split="no", solid_angle=True, **options):
        ai = oracle.load(poni)
        options |= {"bins": bins, "split": split, "solid_angle": solid_angle, "unit": UNIT}
        result = oracle.integrate(ai, np.ones(shape, np.float32), **options)
        engine = oracle.engine_of(ai, result)
        matrix = scipy.sparse.csc_matrix(
            (np.nan_to_num(engine.data), engine.indices, engine.indptr),
            (engine.output_size, engine.input_size),
        )
        normalization = np.ones(shape, np.float32)
        for factor in (options.get("flat"), ai.solidAngleArray(shape) if solid_angle else None):
            if factor is not None:
                normalization *= factor.astype(np.float32)
        radius = ai.center_array(shape, UNIT)
        return cls(poni, shape, options, matrix, normalization, radius, result.radial)

    def as_matrix(self):
        return replace(self, by_poni=False)

    def within(self, low, high):
        """With no pixel outside that radial range. pyFAI's own first bin takes in more."""
        mask = self.masked | (self.radius < low) | (self.radius >= high)
        options = self.options | {"radial_range": (low, high)}
        return replace(
            self.build(self.poni, self.shape, **options | {"mask": mask}), options=options
        )

    @property
    def masked(self):
        return self.options.get("mask", np.zeros(self.shape, bool))

    @property
    def dark(self):
        return self.options.get("dark", 0.0)

    def requests(self):
        options = self.options
        if not self.by_poni:
            arrays = {"dark": options.get("dark"), "normalization": self.normalization}
            return rpc.matrix_upload(self, options.get("azimuth_bins"), **arrays)
        source = {
            name: options.get(name) for name in ("bins", "azimuth_bins", "solid_angle", "unit")
        }
        source |= {"text": self.poni.encode(), "split": f"SPLIT_{options['split'].upper()}"}
        if "radial_range" in options:
            source["radial_range"] = dict(
                zip(("low", "high"), options["radial_range"], strict=True)
            )
        spec = {"poni": source, "shape": {"rows": self.shape[0], "columns": self.shape[1]}}
        return rpc.upload(spec, **{name: options.get(name) for name in ("mask", "dark", "flat")})

    def valid(self, frame, mask=False):
        """`mask` is the stream's."""
        return ~(self.masked | mask | oracle.markers(frame) | np.isnan(frame))

    def entries(self, frame, mask=False):
        return Entries(self.matrix, frame, self.valid(frame, mask), self.normalization, self.dark)

    def peaks(self, frame, model=None, clip=None, mask=False, background=None, **search):
        if background is None:
            background = Background.of(self.entries(frame, mask), self.centers, model, **clip or {})
        in_range = np.diff(self.matrix.indptr).reshape(self.shape) > 0
        x = (frame.astype(np.float64) - self.dark) / self.normalization
        return find_peaks(x, self.valid(frame, mask) & in_range, self.radius, background, **search)

    def ask_pyfai(self, method, frame, engine="cython", **options):
        """`method` is the name of one of the integrator's. No pixel of `frame` may be invalid."""
        maps = {name: self.options.get(name) for name in ("mask", "dark", "flat")}
        wanted = (self.options["split"], "csr", engine)
        result = getattr(self._integrator, method)(
            frame.astype(np.float32),
            self.options["bins"],
            method=wanted,
            unit=UNIT,
            correctSolidAngle=self.options["solid_angle"],
            **maps | options,
        )
        assert result.method.method[1:4] == wanted, "pyFAI fell back to another method"
        return result

    @functools.cached_property
    def _integrator(self):
        return oracle.load(self.poni)


@functools.cache
def simulated(*maps, **options):
    """Always with a mask. `maps` are "dark" and "flat"."""
    rng = np.random.default_rng(0)
    mask = rng.random(SHAPE) < 0.01
    mask[60:64] = mask[:, 200:202] = True
    # The dark has few bits, so that subtracting it rounds nothing.
    choices = {"dark": rng.integers(-8, 40, SHAPE) / 64, "flat": rng.uniform(0.9, 1.1, SHAPE)}
    arrays = {name: choices[name].astype(np.float32) for name in maps}
    return Setup.build(PONI, SHAPE, mask=mask, **arrays, **options)


@functools.cache
def iron(data_dir, split="no"):
    """A real frame of grainy iron, and its Setup. Dioptas had turned the frame upside down."""
    folder = data_dir / "powder/fe_spotty_dioptas"
    frame = np.ascontiguousarray(fabio.open(folder / "image.tif.gz").data[::-1])
    poni = (folder / "geometry.poni").read_text()
    return frame, Setup.build(poni, frame.shape, bins=1000, split=split, mask=frame < 0)


def frames(setup, rates, dtype="uint16", invalid=True, seed=0, spots=120):
    """For each mean count a frame, with spots, some dead and hot pixels, and invalid ones."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    rings = 1 + 0.5 * np.cos(setup.radius / 1.3) ** 8
    top = 2**24 if dtype.kind == "f" else np.iinfo(dtype).max - 3
    down, across = np.indices((5, 5)) - 2
    made = []
    for rate in rates:
        expected = np.pad(rate * rings / rings.max() * setup.normalization, 2)
        for row, column in rng.uniform(0, setup.shape, (spots, 2)):
            distance = np.hypot(down + 0.5 - row % 1, across + 0.5 - column % 1)
            height = np.exp(rng.uniform(1, 5)) * np.sqrt(rate + 1)
            expected[int(row) :, int(column) :][:5, :5] += height * np.exp(-(distance**2))
        frame = rng.poisson(expected[2:-2, 2:-2]).astype(np.float64)
        frame.flat[rng.integers(frame.size, size=6)] = [0, 0, 0, 0, 40 * rate + 50, 9 * rate + 9]
        if dtype.kind == "f":
            frame += rng.normal(0, 0.3, frame.shape)
        elif dtype.kind == "i":
            frame -= 3 * (rng.random(frame.shape) < 0.01)
        frame = np.minimum(frame, top).astype(dtype)
        if invalid:
            marker = np.nan if dtype.kind == "f" else np.iinfo(dtype).max
            frame[rng.random(frame.shape) < 0.005] = marker
            frame[rng.integers(setup.shape[0] - 2) :][:2] = marker
        made.append(frame)
    return np.array(made)


def stream_mask(setup):
    """It leaves a few bins with no valid pixel."""
    mask = np.random.default_rng(1).random(setup.shape) < 0.03
    return mask | (np.abs(setup.radius - np.median(setup.radius)) < 0.8)
