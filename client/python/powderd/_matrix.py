"""Geometries whose matrix comes from pyFAI or SciPy."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._checks import shape_text
from ._errors import InvalidInputError


@dataclass(frozen=True)
class Matrix:
    """Bins x pixels, compressed by column. A cake's bin is azimuthal * bins + radial."""

    indptr: NDArray[Any]
    indices: NDArray[Any]
    data: NDArray[Any]
    bins: int
    azimuth_bins: int | None = None
    unit: str = ""
    axis: NDArray[Any] | None = None
    azimuth_axis: NDArray[Any] | None = None


def read_matrix(source: Any, azimuth_bins: int | None) -> Matrix:
    """Takes a pyFAI engine or a SciPy sparse matrix, without importing either library."""
    if not hasattr(source, "tocsc"):
        matrix = from_engine(getattr(source, "engine", source))
        if azimuth_bins not in (None, matrix.azimuth_bins):
            raise InvalidInputError(f"the engine does not have {azimuth_bins} azimuthal bins")
        return matrix
    csc = _without_duplicates(source.tocsc())
    bins, rest = divmod(csc.shape[0], azimuth_bins or 1)
    if rest:
        raise InvalidInputError(f"{azimuth_bins} azimuth_bins do not divide {csc.shape[0]} rows")
    return Matrix(csc.indptr, csc.indices[: csc.nnz], csc.data[: csc.nnz], bins, azimuth_bins)


def _without_duplicates(csc: Any) -> Any:
    """To SciPy, entries in one place are one weight. Apart, their squares give another variance."""
    starts, entries = csc.indptr, min(len(csc.indices), len(csc.data))
    is_sound = len(starts) == csc.shape[1] + 1 and starts[0] == 0 and starts[-1] <= entries
    # SciPy would read out of bounds in a malformed matrix, which the daemon refuses.
    if is_sound and np.all(np.diff(starts) >= 0) and not csc.has_canonical_format:
        csc = csc.copy()
        csc.sum_duplicates()
    return csc


def _kinds(engine: Any) -> set[str]:
    return {kind.__name__ for kind in type(engine).__mro__}


def _columns(engine: Any) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    kinds = _kinds(engine)
    if not kinds & {"CscIntegrator", "CsrIntegrator"} or not hasattr(engine, "output_size"):
        raise TypeError(
            "the matrix must be a SciPy sparse matrix, or the engine of a pyFAI method such as "
            f"('bbox', 'csc', 'cython'), not {type(engine).__name__}"
        )
    if "CsrIntegrator" in kinds:
        from scipy.sparse import csr_matrix  # pyFAI depends on it.

        rows = tuple(np.asarray(part) for part in (engine.data, engine.indices, engine.indptr))
        engine = csr_matrix(rows, shape=(engine.output_size, engine.input_size)).tocsc()
    return np.asarray(engine.indptr), np.asarray(engine.indices), np.asarray(engine.data)


def as_built(engine: Any) -> Matrix:
    """The weights that pyFAI itself uses, faults included."""
    indptr, indices, data = _columns(engine)
    unit, across = engine.unit if isinstance(engine.unit, tuple | list) else (engine.unit, None)
    # Engines keep their axes in pyFAI's internal units.
    name, scale = getattr(unit, "name", ""), getattr(unit, "scale", 1.0)
    if np.ndim(engine.bins) == 0:
        return Matrix(
            indptr, indices, data, int(engine.bins), None, name, engine.bin_centers * scale
        )
    if getattr(across, "space", "chi") != "chi":
        raise InvalidInputError(f"the second axis of a cake must be chi, not {across}")
    bins, azimuth_bins = map(int, engine.bins)
    radial, azimuthal = np.divmod(indices, azimuth_bins)
    axes = engine.bin_centers0 * scale, np.degrees(engine.bin_centers1)
    return Matrix(indptr, azimuthal * bins + radial, data, bins, azimuth_bins, name, *axes)


def from_engine(engine: Any) -> Matrix:
    """An engine's matrix, without the faults of a fully split cake."""
    matrix = as_built(engine)
    if matrix.azimuth_bins and len(matrix.data) and "FullSplitIntegrator" in _kinds(engine):
        return _without_nan(_with_first_pixel_mended(matrix, engine))
    return matrix


def _with_first_pixel_mended(matrix: Matrix, engine: Any) -> Matrix:
    """pyFAI adds the first pixel to uninitialised memory. This redoes it in second place."""
    pixel = int(np.searchsorted(matrix.indptr, 0, side="right")) - 1
    corners = np.asarray(engine.pos)[[pixel, pixel]]
    again = type(engine)(
        corners,
        bins=engine.bins,
        pos0_range=(engine.pos0_min, engine.pos0_maxin),
        pos1_range=(engine.pos1_min, engine.pos1_maxin),
        allow_pos0_neg=engine.allow_pos0_neg,
        unit=engine.unit,
        chiDiscAtPi=engine.chiDiscAtPi,
        pos1_period=engine.pos1_period,
        orientation=engine.orientation,
    )
    redone = as_built(again)
    start, old = int(redone.indptr[1]), int(matrix.indptr[pixel + 1])
    indptr = matrix.indptr.astype(np.int64)
    indptr[pixel + 1 :] += len(redone.data) - start - old
    return replace(
        matrix,
        indptr=indptr,
        indices=np.concatenate([redone.indices[start:], matrix.indices[old:]]),
        data=np.concatenate([redone.data[start:], matrix.data[old:]]),
    )


def _without_nan(matrix: Matrix) -> Matrix:
    """A pixel that only touches a range has no area in it, and gets weights of 0 / 0."""
    return replace(matrix, data=np.where(np.isfinite(matrix.data), matrix.data, np.float32(0)))


def _uint32(name: str, values: NDArray[Any]) -> NDArray[Any]:
    if values.size and not 0 <= int(values.min()) <= int(values.max()) < 2**32:
        raise InvalidInputError(f"the matrix has a value out of range in its {name}")
    return values.astype("<u4")


@dataclass(frozen=True, eq=False)
class MatrixUpload:
    """All that it takes to register a matrix, in any process."""

    matrix: Matrix
    shape: tuple[int, int]
    maps: dict[str, NDArray[Any]]
    """The mask and the corrections, by role."""
    dummy: tuple[float, float] | None
    provenance: dict[str, Any] = field(default_factory=dict)
    negative_markers: bool = False
    warnings: tuple[str, ...] = ()

    def send(self, client: _core.Client) -> _core.Registration:
        matrix, source, provenance = self.matrix, _core.MatrixSource(), _core.Provenance()
        for name, value in self.provenance.items():
            setattr(provenance, name, value)
        source.shape, source.provenance = self.shape, provenance
        source.bins, source.azimuth_bins, source.unit = (
            matrix.bins,
            matrix.azimuth_bins,
            matrix.unit,
        )
        source.negative_markers = self.negative_markers
        if self.dummy is not None:
            source.dummy = _core.Dummy(*self.dummy)
        if matrix.axis is not None:
            source.radial_axis = matrix.axis.tolist()
        if matrix.azimuth_axis is not None:
            source.azimuthal_axis = matrix.azimuth_axis.tolist()
        source.set_columns(matrix.indptr, matrix.indices, matrix.data)
        images = dict(self.maps)
        mask = images.pop("mask", None)
        return client.register_matrix(source, images, None if mask is None else mask.view(np.uint8))


def _axis(name: str, values: NDArray[Any] | None) -> NDArray[np.float64] | None:
    if values is not None and (values.ndim != 1 or not values.size):
        raise InvalidInputError(f"{name} must be a list of numbers, not {shape_text(values.shape)}")
    return None if values is None else values.astype(np.float64)


def checked(matrix: Matrix, shape: tuple[int, int]) -> Matrix:
    """A copy in the API's types."""
    if len(matrix.indptr) - 1 != shape[0] * shape[1]:
        raise InvalidInputError(
            f"the matrix has {len(matrix.indptr) - 1} columns, but needs one for each of the "
            f"{shape[0] * shape[1]} pixels of frames that are {shape_text(shape)}"
        )
    if matrix.data.dtype.kind not in "biuf":
        raise InvalidInputError(f"the matrix must be real, not {matrix.data.dtype}")
    return replace(
        matrix,
        indptr=_uint32("indptr", matrix.indptr),
        indices=_uint32("indices", matrix.indices),
        data=matrix.data.astype(np.float32),
        axis=_axis("axis", matrix.axis),
        azimuth_axis=_axis("azimuth_axis", matrix.azimuth_axis),
    )
