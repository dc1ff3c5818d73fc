"""A handle on a registered geometry."""

from __future__ import annotations

import contextlib
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._frames import Frames
from ._matrix import MatrixUpload
from ._options import StreamOptions
from ._poni import PoniUpload
from ._result import Result
from ._rows import Axes
from ._stream import Batches, Stream

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._client import Client

Upload = PoniUpload | MatrixUpload


@dataclass(frozen=True, eq=False)
class Geometry:
    """How the pixels of a frame map to bins. A Client makes it. Immutable and thread-safe."""

    name: str
    """A digest, so the same geometry has the same name in every daemon."""
    shape: tuple[int, int]
    """The rows and columns of a frame."""
    unit: str
    radial: NDArray[np.float64] = field(repr=False)
    """Bin centres, in `unit`. This and the next four are as in a Result."""
    edges: NDArray[np.float64] | None = field(repr=False)
    azimuthal: NDArray[np.float64] | None = field(repr=False)
    azimuthal_unit: str = field(repr=False)
    sectors: NDArray[np.float64] | None = field(repr=False)
    unreached: NDArray[np.bool_] | None = field(repr=False)
    """True for each bin of a pattern that no unmasked pixel reaches. None if there is none."""
    dummy: float | None
    """With `delta_dummy`, a matrix's own invalid values, unless a stream names others."""
    delta_dummy: float | None
    negative_markers: bool
    """Whether negative whole numbers are invalid, unless a stream has a `min_valid`."""
    detector: str
    wavelength: float | None
    """In metres."""
    masked_pixels: int
    matrix_entries: int
    resident_bytes: int
    """The memory that it took on all devices of one node, when this handle was made."""
    warnings: tuple[str, ...]
    """What registering it warned of."""
    _client: Client = field(repr=False)
    _native: _core.Geometry = field(repr=False)
    _axes: Axes = field(repr=False)
    _upload: Upload | None = field(repr=False)  # With which a Dask worker registers it.

    def integrate(self, frames: Frames, **options: Unpack[StreamOptions]) -> Result:
        """Integrates all of `frames`, which are as for `stream`, and returns one row for each."""
        return Stream(self._client._native, [self], frames, options).whole()[0]

    def stream(
        self, frames: Frames, **options: Unpack[StreamOptions]
    ) -> Generator[Result, None, None]:
        """Yields the rows of `frames` in order, in batches, as soon as they are answered.

        `frames` is a 3-D array, one of these, or any iterable of them:

        - `powderd.chunks(...)`, or an h5py dataset or group: the frames of a scan;
        - a 2-D array. float64 goes as float32; 64-bit integers go as 32-bit, and must fit;
        - one frame in bitshuffle-LZ4 with the usual blocks of 8192 bytes, as a bytes-like or as
          h5py's `(filter_mask, bytes)`, or a `Chunk` of one frame or several in any encoding.
          These need `dtype`;
        - None, for a missing frame, which keeps its place.

        `StreamOptions` describes the options. A damaged or missing frame raises nothing: its row is
        NaN. An array of the wrong shape or type raises, after the rows before it.

        Another thread reads the iterable, a bounded way ahead, and it may use a buffer again for
        its next frame. If it raises, the exception comes out here after the rows before it.
        Closing or dropping the generator cancels the stream, and no further frame is asked for.
        A wait in `iter(queue.get, end)` ends then; any other must end by itself.
        """
        return _first_of_each(Stream(self._client._native, [self], frames, options).batches())


def _first_of_each(batches: Batches) -> Generator[Result, None, None]:
    with contextlib.closing(batches):
        for batch in batches:
            yield batch[0]


def from_native(
    client: Client, source: _core.Geometry, upload: Upload | None, warnings: tuple[str, ...] = ()
) -> Geometry:
    axes, dummy = Axes.of(source), source.dummy
    return Geometry(
        name=source.name,
        shape=source.shape,
        **axes.fields(),
        unreached=axes.unreached,
        negative_markers=source.negative_markers,
        dummy=None if dummy is None else dummy.value,
        delta_dummy=None if dummy is None else dummy.delta,
        detector=source.provenance.detector,
        wavelength=axes.wavelength,
        masked_pixels=source.masked_pixels,
        matrix_entries=source.matrix_entries,
        resident_bytes=source.resident_bytes,
        warnings=warnings,
        _client=client,
        _native=source,
        _axes=axes,
        _upload=upload,
    )
