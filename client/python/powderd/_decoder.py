"""Makes Results of the daemon's answers, and checks that they are the ones that are due."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import ProtocolError
from ._proto import Message, enum_name
from ._result import Floats, FrameError, FrameStatus, Result
from ._ring import Room


@dataclass(frozen=True)
class Axes:
    """The axes of a geometry's patterns."""

    radial: NDArray[np.float64]
    unit: str
    azimuthal: NDArray[np.float64] | None
    unreached: NDArray[np.bool_] | None

    @property
    def shape(self) -> tuple[int, ...]:
        bins = len(self.radial)
        return (bins,) if self.azimuthal is None else (len(self.azimuthal), bins)


def _failure(number: int) -> FrameStatus:
    """A failure of a kind that came after this release must not pass for a good frame."""
    return FrameStatus(number) if 0 < number <= max(FrameStatus) else FrameStatus.UNSUPPORTED


def _copy(
    array: Message, lifted: Sequence[memoryview] | None, room: Room | None
) -> NDArray[np.uint8]:
    """A ResultArray's bytes, writable and aligned. NumPy copies them without the GIL."""
    if room is not None and array.HasField("ring"):
        data = room.part(array.ring.offset, array.ring.size)
    elif (data := array.data) and lifted:
        data = lifted[int(data)]
    return np.frombuffer(data, np.uint8).copy()


class Decoder:
    """Each method returns one Result for each geometry. Immutable."""

    def __init__(self, axes: Sequence[Axes], outputs: Sequence[str], dtype: np.dtype[Any]) -> None:
        self._axes = axes
        self._outputs = outputs
        self._dtype = dtype
        self._quantities = [f"QUANTITY_{name.upper()}" for name in outputs]
        self.bytes_per_frame = sum(math.prod(a.shape) for a in axes) * len(outputs) * dtype.itemsize

    def decode(
        self,
        batch: Message,
        due: range,
        lifted: Sequence[memoryview] | None = None,
        room: Room | None = None,
    ) -> list[Result]:
        """Decodes a ResultBatch, which must answer the first of the frames `due`.

        `lifted` has the arrays' data, if that was taken out of it, and `room` if it came by ring.
        """
        ids = list(batch.frame_ids)
        frames = due[: len(ids)]
        if ids != list(frames):
            raise ProtocolError(
                f"the daemon answered {len(ids)} frames from {ids[0]} to {ids[-1]}, "
                f"where up to {len(due)} from {due.start} were due"
            )
        if len(batch.patterns) != len(self._axes) or any(e.index >= len(ids) for e in batch.errors):
            raise ProtocolError(f"the answer to frame {due.start} is malformed")
        errors = [FrameError(frames[e.index], _failure(e.status), e.message) for e in batch.errors]
        results = []
        for axes, one in zip(self._axes, batch.patterns, strict=True):
            arrays = self._arrays(axes, frames, one, [_copy(a, lifted, room) for a in one.arrays])
            results.append(self._result(axes, frames, errors, arrays, one.invalid_pixels))
        return results

    def failed(self, errors: Sequence[FrameError]) -> list[Result]:
        """Rows for consecutive frames that were never sent; there may be none."""
        frames = range(errors[0].index, errors[-1].index + 1) if errors else range(0)
        results = []
        for axes in self._axes:
            shape = (len(frames), *axes.shape)
            arrays = {name: np.full(shape, np.nan, self._dtype) for name in self._outputs}
            results.append(self._result(axes, frames, errors, arrays, [0] * len(frames)))
        return results

    def _arrays(
        self, axes: Axes, frames: range, patterns: Message, buffers: Sequence[NDArray[np.uint8]]
    ) -> dict[str, Floats]:
        shape = (len(frames), *axes.shape)
        if (
            [enum_name("Quantity", array.quantity) for array in patterns.arrays] != self._quantities
            or any(len(buffer) != math.prod(shape) * self._dtype.itemsize for buffer in buffers)
            or len(patterns.invalid_pixels) != len(frames)
        ):
            raise ProtocolError(f"the answer to frame {frames.start} has the wrong arrays")
        return {
            name: np.ndarray(shape, self._dtype, buffer)
            for name, buffer in zip(self._outputs, buffers, strict=True)
        }

    @staticmethod
    def _result(
        axes: Axes,
        frames: range,
        errors: Sequence[FrameError],
        outputs: dict[str, Floats],
        invalid_pixels: Sequence[int],
    ) -> Result:
        status = np.zeros(len(frames), np.uint8)
        for error in errors:
            status[error.index - frames.start] = error.status
        return Result(
            radial=axes.radial,
            unit=axes.unit,
            azimuthal=axes.azimuthal,
            unreached=axes.unreached,
            index=np.arange(frames.start, frames.stop, dtype=np.int64),
            status=status,
            good_frames=(status == 0).astype(np.int64),
            invalid_pixels=np.array(invalid_pixels[:], np.int64),
            errors=tuple(errors),
            outputs=outputs,
        )
