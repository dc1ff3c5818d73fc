"""A handle on a registered geometry."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from . import _stream
from ._frames import Frames
from ._node import Registration
from ._nodes import Nodes
from ._options import StreamOptions
from ._proto import Message
from ._result import Result

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True, eq=False)
class Geometry:
    """How the pixels of a frame map to bins. A Client makes it. Immutable and thread-safe."""

    name: str
    """A digest, so the same geometry has the same name in every daemon."""
    shape: tuple[int, int]
    """The rows and columns of a frame."""
    unit: str
    radial: NDArray[np.float64] = field(repr=False)
    """Bin centres, in `unit`."""
    azimuthal: NDArray[np.float64] | None = field(repr=False)
    """Bin centres in degrees, for a cake."""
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
    _nodes: Nodes = field(repr=False)
    _registration: Registration = field(repr=False)

    def integrate(self, frames: Frames, **options: Unpack[StreamOptions]) -> Result:
        """Integrates all of `frames`, which are as for `stream`, and returns one row for each."""
        return _stream.integrate(self._nodes, [self], frames, options)[0]

    def stream(
        self, frames: Frames, **options: Unpack[StreamOptions]
    ) -> Generator[Result, None, None]:
        """Yields the rows of `frames` in order, in batches, as soon as they are answered.

        `frames` is one frame, a 3-D array, or any iterable of frames. A frame is a bitshuffle-LZ4
        chunk (a bytes-like, or h5py's `(filter_mask, bytes)`), a 2-D array, or None if missing.
        Another thread reads the iterable, a bounded way ahead. If it raises, the exception comes
        out here after the rows before it. Closing or dropping the generator cancels the stream.
        """
        return _first_of_each(_stream.stream(self._nodes, [self], frames, options))


def _first_of_each(batches: _stream.Batches) -> Generator[Result, None, None]:
    with contextlib.closing(batches):
        for batch in batches:
            yield batch[0]


def _unreached(source: Message) -> NDArray[np.bool_] | None:
    if not source.unreached_bins:
        return None
    shape = (source.azimuthal.bins,) * source.HasField("azimuthal") + (source.radial.bins,)
    bits = np.frombuffer(source.unreached_bins, np.uint8)
    return np.unpackbits(bits, count=math.prod(shape), bitorder="little").view(bool).reshape(shape)


def from_message(nodes: Nodes, source: Message, warnings: tuple[str, ...] = ()) -> Geometry:
    has_dummy, is_cake = source.HasField("dummy"), source.HasField("azimuthal")
    provenance = source.provenance
    return Geometry(
        name=source.name,
        shape=(source.shape.rows, source.shape.columns),
        unit=source.radial.unit,
        radial=np.frombuffer(source.radial.centers, "<f8"),
        azimuthal=np.frombuffer(source.azimuthal.centers, "<f8") if is_cake else None,
        unreached=_unreached(source),
        negative_markers=source.negative_markers,
        dummy=source.dummy.value if has_dummy else None,
        delta_dummy=source.dummy.delta if has_dummy else None,
        detector=provenance.detector,
        wavelength=provenance.wavelength if provenance.HasField("wavelength") else None,
        masked_pixels=source.masked_pixels,
        matrix_entries=source.matrix_entries,
        resident_bytes=source.resident_bytes,
        warnings=warnings,
        _nodes=nodes,
        _registration=nodes.registration(source.name),
    )
