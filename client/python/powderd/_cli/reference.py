"""pyFAI's results for a job, and how far others are from them."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import pyFAI
from numpy.typing import NDArray
from pyFAI.containers import ErrorModel
from pyFAI.ext.preproc import preproc

from .. import _core
from .._errors import Error
from .._matrix import Matrix, as_built
from .._pyfai_matrix import as_sparse, build_matrix
from .._result import Result


def _without_markers(correction: NDArray[Any] | None, lowest: float) -> NDArray[Any] | None:
    """A dark or a flat with NaN where it masks its pixel."""
    if correction is None:
        return None
    marked = np.isin(correction, [32767, -32768, 65535]) | (np.abs(correction) >= 2.0**31)
    return np.where(marked | (correction < lowest), np.nan, correction)


class Reference:
    """The results are those of pyFAI's own integrate1d or integrate2d.

    As these count pixels from outside a range, and split some wrongly in d, they are then those of
    its matrix with more bins, cut off again. Frames have NaN, which pyFAI drops, where invalid.
    pyFAI only approximates azimuthal errors, so those too come from its matrix, by their formula.
    """

    def __init__(
        self, ai: Any, inputs: _core.GeometryInputs, shape: tuple[int, int], error_model: str
    ) -> None:
        self._ai, self._inputs, self._model = ai, inputs, error_model
        if ai.detector.shape is None:  # pyFAI would have nothing to mirror an orientation about.
            ai.detector.shape = ai.detector.max_shape = shape
        if inputs.wavelength is not None:
            ai.wavelength = inputs.wavelength
        self._dark = _without_markers(inputs.dark(), -np.inf)
        self._mask = np.zeros(shape, bool)
        for mask in (inputs.mask(), None if inputs.mask_only else ai.detector.mask):
            if mask is not None:
                self._mask |= mask != 0
        # integrate2d takes no absorption, which works as a flat does.
        both = (_without_markers(inputs.flat(), 0), inputs.absorption())
        factors = [factor for factor in both if factor is not None]
        self._flat = np.prod(factors, axis=0, dtype=np.float64) if factors else None
        self._matrix: Matrix | None = None
        unit, split = pyFAI.units.to_unit(inputs.unit), inputs.split.name
        ranges = {"radial_range": inputs.radial_range, "azimuth_range": inputs.azimuth_range}
        if (
            any(ranges.values())
            or (split, unit.space) == ("full", "d")
            or error_model == "azimuthal"
        ):
            bins = {"bins": inputs.bins, "azimuth_bins": inputs.azimuth_bins}
            binning = SimpleNamespace(split=split, **bins, **ranges)
            self._matrix = build_matrix(ai, binning, unit, self._mask)

    def has_valid_pixel(self, values: NDArray[Any]) -> bool:
        return bool(self._integrate(values, 1, dark=self._dark).count.any())

    def differences(self, values: NDArray[Any], monitor: float, ours: Result) -> Any:
        """The relative difference in each bin of the first row, by output."""
        model, empty = self._model, ours.settings["empty"]
        extra: dict[str, Any] = {"dark": self._dark}
        if model in ("poisson", "hybrid"):
            extra["error_model"] = ErrorModel.POISSON
        elif model == "poisson-counts":
            extra |= {"error_model": ErrorModel.VARIANCE, "variance": np.maximum(values, 0)}
        theirs = self._integrate(values, monitor, **extra)

        # Terms of both signs can cancel, so the yardstick is the sum of their magnitudes.
        terms = np.abs(values if self._dark is None else values - self._dark)
        scale = self._integrate(terms, monitor).intensity

        filled = theirs.count != 0
        intensity = np.where(filled, theirs.intensity, empty)
        found = {
            "radial axis": _relative(ours.radial, theirs.radial, np.abs(theirs.radial).max()),
            "intensity": _relative(ours.intensity[0], intensity, scale),
        }
        if model == "azimuthal":  # Its terms cancel too.
            sigma = np.where(filled, theirs.scatter, empty)
            found["sigma"] = _relative(ours.sigma[0], sigma, theirs.scatter_about_0)
        elif model != "none":
            sigma = np.where(filled, theirs.sigma, empty)
            found["sigma"] = _relative(ours.sigma[0], sigma, sigma)
        if self._inputs.azimuth_bins and self._inputs.split.name == "full" and self._matrix is None:
            spoiled = self._spoiled_bins(theirs)
            for name in found.keys() - {"radial axis"}:
                found[name].flat[spoiled] = 0
        return found

    def _spoiled_bins(self, result: Any) -> NDArray[Any]:
        """Where pyFAI's fully split cake has its first pixel, which is unreliable, or NaN."""
        matrix = as_built(self._ai.engines[result.method].engine)
        first = matrix.indptr[matrix.indptr > 0][:1].sum()
        return np.union1d(matrix.indices[:first], matrix.indices[~np.isfinite(matrix.data)])

    def _integrate(self, values: NDArray[Any], monitor: float, **extra: Any) -> Any:
        ai, inputs = self._ai, self._inputs
        # No pixel equals this dummy, which replaces the detector's.
        extra |= {"flat": self._flat, "normalization_factor": monitor, "dummy": np.nan}
        if self._matrix:
            if inputs.solid_angle:
                extra["solidangle"] = ai.solidAngleArray(values.shape)
            if inputs.polarization is not None:
                extra["polarization"] = ai.polarization(values.shape, inputs.polarization)
            return _multiply(self._matrix, preproc(values, split_result=4, **extra))
        extra |= {
            "method": (inputs.split.name, "csc", "cython"),
            "unit": inputs.unit,
            "mask": self._mask.view(np.int8),
            "correctSolidAngle": inputs.solid_angle,
            "polarization_factor": inputs.polarization,
        }
        try:
            if inputs.azimuth_bins:
                return ai.integrate2d(values, inputs.bins, inputs.azimuth_bins, **extra)
            return ai.integrate1d(values, inputs.bins, **extra)
        except Exception as failure:
            raise Error(f"pyFAI cannot integrate the frame: {failure}") from None


def _multiply(matrix: Matrix, pixels: NDArray[Any]) -> Any:
    """The result for pyFAI's signal, variance, normalization and count of each pixel."""
    weights, terms = as_sparse(matrix).astype(np.float64), pixels.reshape(-1, 4)
    shape = (matrix.azimuth_bins, -1) if matrix.azimuth_bins else (-1,)
    signal, _, normalization, count = (sums.reshape(shape) for sums in (weights @ terms).T)
    squares, (s, v, n, _) = weights.power(2), terms.astype(np.float64).T
    variance, ss, sn, nn = ((squares @ each).reshape(shape) for each in (v, s * s, s * n, n * n))
    with np.errstate(all="ignore"):
        mean = signal / normalization
        return SimpleNamespace(
            radial=matrix.axis,
            intensity=mean,
            count=count,
            sigma=np.sqrt(variance) / normalization,
            scatter=np.sqrt(np.maximum(ss - 2 * mean * sn + mean**2 * nn, 0)) / normalization,
            scatter_about_0=np.sqrt(ss) / normalization,
        )


def _relative(ours: NDArray[Any], theirs: NDArray[Any], scale: Any) -> NDArray[np.float64]:
    """Infinite where only one side is NaN, or where the two differ in a bin of scale 0."""
    with np.errstate(all="ignore"):
        difference = np.abs(ours - theirs) / np.abs(scale)
    same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    return np.where(same, 0.0, np.where(np.isnan(difference), np.inf, difference))
