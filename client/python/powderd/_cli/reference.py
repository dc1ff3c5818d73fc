"""pyFAI's results for a job, and how far others are from them."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyFAI.containers import ErrorModel
from pyFAI.ext.preproc import preproc

from .. import _core
from .._errors import Error, UnsupportedError
from .._matrix import Matrix, as_built
from .._pyfai import polarization_of, pyfai_unit, rows_unit, split_of
from .._pyfai_matrix import as_sparse, build_matrix
from .._result import Result
from .._units import is_grazing, is_periodic


def _without_markers(correction: NDArray[Any] | None, lowest: float) -> NDArray[Any] | None:
    """A dark or a flat with NaN where it masks its pixel."""
    if correction is None:
        return None
    marked = np.isin(correction, [32767, -32768, 65535]) | (np.abs(correction) >= 2.0**31)
    return np.where(marked | (correction < lowest), np.nan, correction)


def _units(inputs: _core.GeometryInputs) -> tuple[str, str]:
    """Those of a pixel's radial and azimuthal coordinates."""
    if is_periodic(inputs.unit):
        return inputs.radial_unit or "q_nm^-1", inputs.unit
    return inputs.unit, rows_unit(inputs)


def _has_azimuth(inputs: _core.GeometryInputs) -> bool:
    return bool(inputs.azimuth_bins or inputs.azimuth_range or is_periodic(inputs.unit))


def _needs_matrix(inputs: _core.GeometryInputs, error_model: str) -> bool:
    return bool(
        inputs.radial_range
        or inputs.azimuth_range
        or is_periodic(inputs.unit)
        or (split_of(inputs) == "full" and inputs.unit.startswith("d_"))
        or error_model == "azimuthal"
    )


def check_comparable(inputs: _core.GeometryInputs, error_model: str | None) -> None:
    """Refuses a geometry that pyFAI lacks, or builds in another way."""
    radial, azimuthal = _units(inputs)
    is_odd = _has_azimuth(inputs) and azimuthal not in ("chi_deg", "chi_rad")
    splits = split_of(inputs) != "no"
    refusals = {
        "--spacing log or --edges": inputs.has_edges,
        "--sectors": inputs.has_sectors,
        "--efficiency, --sensor, --sensor-thickness or --attenuation": inputs.has_sensor,
        f"a --split in {radial}": splits and is_grazing(radial),
        f"a --split in {azimuthal}": splits and is_odd,
        f"a range, azimuthal errors or a pattern round the ring with {azimuthal}": (
            is_odd and _needs_matrix(inputs, error_model or "none")
        ),
    }
    for what in filter(refusals.get, refusals):
        raise UnsupportedError(
            f"verify cannot check {what}, for which pyFAI has no equal; leave that out to check "
            "the geometry and the corrections, which are the same"
        )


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
            if ai.parallax is not None:  # It would keep the attenuation at the old wavelength.
                ai.enable_parallax()
        self._dark = _without_markers(inputs.dark(), -np.inf)
        self._mask = np.zeros(shape, bool)
        for mask in (inputs.mask(), None if inputs.mask_only else ai.detector.mask):
            if mask is not None:
                self._mask |= mask != 0
        # integrate2d takes no absorption, which works as a flat does.
        both = (_without_markers(inputs.flat(), 0), inputs.absorption())
        factors = [factor for factor in both if factor is not None]
        self._flat = np.prod(factors, axis=0, dtype=np.float64) if factors else None
        self._units = [pyfai_unit(each, inputs) for each in _units(inputs)]
        self._split = split_of(inputs)
        if _has_azimuth(inputs):  # Later, pyFAI would derive these from its rounded corners.
            ai.center_array(shape, self._units[1])
        self._matrix = self._build() if _needs_matrix(inputs, error_model) else None

    def _build(self) -> Matrix:
        """A pattern round the ring is a cake with one column."""
        inputs, is_round = self._inputs, is_periodic(self._inputs.unit)
        binning = SimpleNamespace(
            split=self._split,
            bins=1 if is_round else inputs.bins,
            azimuth_bins=inputs.bins if is_round else inputs.azimuth_bins,
            radial_range=inputs.radial_range,
            azimuth_range=inputs.azimuth_range,
        )
        matrix = build_matrix(self._ai, binning, self._units[0], self._mask)
        if not is_round:
            return matrix
        assert matrix.azimuth_axis is not None
        axis = np.radians(matrix.azimuth_axis) * self._units[1].scale
        return replace(matrix, bins=inputs.bins, azimuth_bins=None, axis=axis)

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
        if self._inputs.azimuth_bins and self._split == "full" and self._matrix is None:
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
                extra["polarization"] = ai.polarization(values.shape, polarization_of(inputs))
            return _multiply(self._matrix, preproc(values, split_result=4, **extra))
        extra |= {
            "method": (self._split, "csc", "cython"),
            "unit": tuple(self._units) if inputs.azimuth_bins else self._units[0],
            "mask": self._mask.view(np.int8),
            "correctSolidAngle": inputs.solid_angle,
            "polarization_factor": polarization_of(inputs),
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
