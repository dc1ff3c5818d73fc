"""`python -m powderd verify`."""

import contextlib
import sys
from argparse import Namespace
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyFAI
from numpy.typing import NDArray
from pyFAI.containers import ErrorModel
from pyFAI.ext.preproc import preproc

from .._chunk import Unreadable
from .._chunks import Chunks, resolve
from .._client import Client
from .._credentials import Credentials
from .._errors import Error, InvalidInputError
from .._hdf5 import read_monitor
from .._matrix import Matrix, from_engine
from .._pyfai_matrix import as_sparse, build_matrix
from .._result import FrameStatus, Result
from .connect import connect
from .private_daemon import private_daemon
from .register import geometry_options, load_integrator, register
from .say import say

# The extremes of the 32-bit and 64-bit types, as float32 holds them.
_FLOAT_MARKERS = [2.0**31, -(2.0**31), 2.0**32, 2.0**63, -(2.0**63), 2.0**64]


def _without_markers(correction: NDArray[Any] | None, lowest: float) -> NDArray[Any] | None:
    """A dark or a flat with NaN where it masks its pixel."""
    if correction is None:
        return None
    marked = np.isin(correction, [32767, -32768, 65535]) | (np.abs(correction) >= 2.0**31)
    return np.where(marked | (correction < lowest), np.nan, correction)


def _is_marker(pixels: NDArray[Any]) -> Any:
    """The values that are invalid whatever the detector."""
    if pixels.dtype.kind not in "iu" or pixels.dtype.itemsize > 4:
        return np.isin(pixels.astype(np.float32), _FLOAT_MARKERS)
    limits = np.iinfo(pixels.dtype)
    return np.isin(pixels, [limits.max, limits.min or 2**32 - 2])


class _Reference:
    """pyFAI's results, set up from the flags alone.

    They are those of its own integrate1d or integrate2d. As these count pixels from outside a
    range, and split some wrongly in d, it is then its matrix with more bins, cut off again.
    """

    def __init__(self, flags: Namespace, options: dict[str, Any], shape: tuple[int, int]) -> None:
        self._flags = flags
        self._ai = ai = load_integrator(flags.poni)
        self._has_shape = ai.detector.shape is not None
        self._marks_by_sign = type(ai.detector).__name__.startswith(("Pilatus", "Eiger"))
        self._dark = _without_markers(options["dark"], -np.inf)
        self._mask = np.zeros(shape, bool)
        for mask in (options["mask"], None if options.get("mask_only") else ai.detector.mask):
            if mask is not None:
                self._mask |= mask != 0
        flat = _without_markers(options["flat"], 0)
        # integrate2d takes no absorption, which works as a flat does.
        factors = [factor for factor in (flat, options["absorption"]) if factor is not None]
        self._flat = np.prod(factors, axis=0, dtype=np.float64) if factors else None
        self._matrix: Matrix | None = None
        unit = pyFAI.units.to_unit(flags.unit)
        if flags.radial_range or flags.azimuth_range or (flags.split, unit.space) == ("full", "d"):
            self._build(unit, shape)

    def _build(self, unit: Any, shape: tuple[int, int]) -> None:
        flags, ai = self._flags, self._ai
        if not self._has_shape:
            ai.detector.shape = ai.detector.max_shape = shape
        self._corrections = {
            "solidangle": None if flags.no_solid_angle else ai.solidAngleArray(shape),
            "polarization": None
            if flags.polarization is None
            else ai.polarization(shape, flags.polarization),
        }
        self._matrix = build_matrix(ai, flags, unit, self._mask)

    def _valid_values(self, pixels: NDArray[Any]) -> NDArray[np.float32]:
        """With NaN, which pyFAI drops, for the pixels that the daemon takes for invalid."""
        flags, values = self._flags, pixels.astype(np.float32)
        invalid = ~np.isfinite(values)
        if not flags.no_dummy:
            invalid |= _is_marker(pixels)
            if self._marks_by_sign:
                invalid |= (values < 0) & (values == np.floor(values))
        if flags.dummy is not None:
            invalid |= np.abs(values - np.float32(flags.dummy)) <= (flags.delta_dummy or 0)
        if flags.max_valid is not None:
            invalid |= pixels.astype(np.float64) > flags.max_valid
        values[invalid] = np.nan
        return values

    def has_valid_pixel(self, pixels: NDArray[Any]) -> bool:
        return bool(self._integrate(self._valid_values(pixels), 1, dark=self._dark).count.any())

    def differences(self, pixels: NDArray[Any], monitor: float, ours: Result, row: int) -> Any:
        """The relative difference in each bin, by output."""
        flags, values = self._flags, self._valid_values(pixels)
        extra: dict[str, Any] = {"dark": self._dark}
        if flags.error_model == "poisson":
            extra["error_model"] = ErrorModel.POISSON
        elif flags.error_model == "poisson-counts":
            extra |= {"error_model": ErrorModel.VARIANCE, "variance": np.maximum(values, 0)}
        theirs = self._integrate(values, monitor, **extra)

        # Terms of both signs can cancel, so the yardstick is the sum of their magnitudes.
        terms = np.abs(values if self._dark is None else values - self._dark)
        scale = self._integrate(terms, monitor).intensity

        filled = theirs.count != 0
        intensity = np.where(filled, theirs.intensity, flags.empty)
        found = {
            "radial axis": _relative(ours.radial, theirs.radial, np.abs(theirs.radial).max()),
            "intensity": _relative(ours.intensity[row], intensity, scale),
        }
        if flags.error_model:
            sigma = np.where(filled, theirs.sigma, flags.empty)
            found["sigma"] = _relative(ours.sigma[row], sigma, sigma)
        if flags.azimuth_bins and flags.split == "full" and self._matrix is None:
            spoiled = self._spoiled_bins(theirs)
            for name in found.keys() - {"radial axis"}:
                found[name].flat[spoiled] = 0
        return found

    def _spoiled_bins(self, result: Any) -> NDArray[Any]:
        """Where pyFAI's fully split cake has its first pixel, which is unreliable, or NaN."""
        matrix = from_engine(self._ai.engines[result.method].engine)
        first = matrix.indptr[matrix.indptr > 0][:1].sum()
        return np.union1d(matrix.indices[:first], matrix.indices[~np.isfinite(matrix.data)])

    def known_differences(self) -> list[str]:
        """The faults of pyFAI that these flags meet."""
        if self._matrix or self._has_shape or self._ai.detector.orientation not in (1, 2, 4):
            return []
        return ["pyFAI cannot flip a detector with no shape; give the PONI a max_shape"]

    def _integrate(self, values: NDArray[Any], monitor: float, **extra: Any) -> Any:
        flags = self._flags
        # No pixel equals this dummy, which replaces the detector's.
        extra |= {"flat": self._flat, "normalization_factor": monitor, "dummy": np.nan}
        if self._matrix:
            return _multiply(
                self._matrix, preproc(values, split_result=4, **self._corrections, **extra)
            )
        extra |= {
            "method": (flags.split, "csc", "cython"),
            "unit": flags.unit,
            "mask": self._mask.view(np.int8),
            "correctSolidAngle": not flags.no_solid_angle,
            "polarization_factor": flags.polarization,
        }
        try:
            if flags.azimuth_bins:
                return self._ai.integrate2d(values, flags.bins, flags.azimuth_bins, **extra)
            return self._ai.integrate1d(values, flags.bins, **extra)
        except Exception as failure:
            raise Error(f"pyFAI cannot integrate the frame: {failure}") from None


def _multiply(matrix: Matrix, pixels: NDArray[Any]) -> Any:
    """The result for pyFAI's signal, variance, normalization and count of each pixel."""
    weights, terms = as_sparse(matrix).astype(np.float64), pixels.reshape(-1, 4)
    shape = (matrix.azimuth_bins, -1) if matrix.azimuth_bins else (-1,)
    signal, _, normalization, count = (sums.reshape(shape) for sums in (weights @ terms).T)
    variance = (weights.power(2) @ terms[:, 1]).reshape(shape)
    with np.errstate(all="ignore"):
        intensity, sigma = signal / normalization, np.sqrt(variance) / normalization
    return SimpleNamespace(radial=matrix.axis, intensity=intensity, sigma=sigma, count=count)


def _relative(ours: NDArray[Any], theirs: NDArray[Any], scale: Any) -> NDArray[np.float64]:
    """Infinite where only one side is NaN, or where the two differ in a bin of scale 0."""
    with np.errstate(all="ignore"):
        difference = np.abs(ours - theirs) / np.abs(scale)
    same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    return np.where(same, 0.0, np.where(np.isnan(difference), np.inf, difference))


def _samples(scan: Chunks, count: int) -> dict[int, NDArray[Any]]:
    """Frames spread evenly over the scan. Each missing one gives way to the next that is stored."""
    starts = np.unique(np.linspace(0, len(scan) - 1, min(count, len(scan))).round()).astype(int)
    chosen, cause = {}, "it is empty"
    with scan._reader() as reader:
        for span in map(range, starts, [*starts[1:], len(scan)]):
            for index in span:
                try:
                    chosen[index] = reader.pixels(index)
                    break
                except Unreadable as failure:
                    if failure.status != FrameStatus.MISSING:
                        raise Error(f"frame {index}: {failure.cause}") from None
                    cause = failure.cause
    if not chosen:
        raise InvalidInputError(f"the scan has no stored frame: {cause}")
    return chosen


def run(flags: Namespace) -> int:
    with contextlib.ExitStack() as stack:
        location = f"{flags.scan}::{flags.dataset}" if flags.dataset else flags.scan
        scan = resolve(location, flags.channel)
        for path in scan.absent_files:
            say(f"warning: the frames of {path} are missing")
        options = geometry_options(flags, scan.shape[1:])
        monitors = read_monitor(flags.monitor, len(scan)) if flags.monitor else None
        if flags.server:
            client = stack.enter_context(connect(flags))
        else:
            address = stack.enter_context(private_daemon(flags.devices))
            client = stack.enter_context(Client(address, ring_bytes=0, credentials=Credentials()))
        geometry = register(client, flags.poni, {**options, "shape": scan.shape[1:]})
        samples = _samples(scan, flags.samples)  # Now that their size has been accepted.
        indices = list(samples)
        ours = geometry.integrate(
            scan[indices],
            error_model=flags.error_model,
            dummy=False if flags.no_dummy else flags.dummy,
            delta_dummy=flags.delta_dummy,
            max_valid=flags.max_valid,
            empty=flags.empty,
            monitor=None if monitors is None else monitors[indices],
            name="verify",
        )
        reference = _Reference(flags, options, (scan.shape[1], scan.shape[2]))
        for error in ours.errors:
            index = indices[error.index]
            if len(ours.errors) == len(indices) or reference.has_valid_pixel(samples[index]):
                raise Error(f"frame {index}: {error.message.partition(': ')[2]}")
        info = client.info()
        devices = ", ".join(device.name for device in info.devices)
        say(f"powderd {info.version} on {devices} against pyFAI {pyFAI.version}", sys.stdout)

        largest = 0.0
        for row, index in enumerate(indices):
            if ours.status[row] != FrameStatus.GOOD:
                print(f"frame {index}: no valid pixel")
                continue
            monitor = 1.0 if monitors is None else float(monitors[index])
            found = reference.differences(samples[index], monitor, ours, row)
            print(f"frame {index}: " + ", ".join(f"{k} {v.max():.2g}" for k, v in found.items()))
            largest = max(largest, *(float(values.max()) for values in found.values()))

    agrees = largest <= flags.tolerance
    verdict = "within" if agrees else "above"
    print(f"largest relative difference: {largest:.2g} ({verdict} {flags.tolerance:g})")
    for note in [] if agrees else reference.known_differences():
        say(f"note: {note}")
    return 0 if agrees else 1
