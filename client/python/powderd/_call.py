"""One `Integrate` call, and how its sending thread turns parcels into requests.

That thread does the copying and the reading, so a stream has as many at work as it has calls.
"""

import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from . import _backlog, _wire
from ._backlog import Parcel
from ._cargo import Cargo, Faults, cuts
from ._ring import Ring, Room

# Frames that find no room in the ring for this long travel in the request. A few do so at once.
_RING_PATIENCE_SECONDS = 0.1
# A parcel's results travel as well by gRPC if they are smaller.
_LEAST_ROOM_BYTES = 64 << 10
# A cancelled call forfeits its rooms. So a frame's smaller results get one only where speed calls
# for it: once parcels have grown large.
_LARGE_RESULT_BYTES = 16 << 10
_LARGE_PARCEL_BYTES = 8 << 20


@dataclass(eq=False)
class Call:
    """Used under the lock of `wake`, but for `requests`."""

    wake: threading.Condition
    is_first: bool
    result_bytes: int  # Of one frame.
    ring: Ring | None = None
    rpc: Any = None
    opened: bool = False
    closing: bool = False  # It takes no more parcels.
    idle: bool = False  # Its sending thread waits for a parcel.
    packing: bool = False  # Nothing of its newest parcel has been sent.
    ended: bool = False
    largest_message: int = 0
    silence: float = 0.0  # Seconds for which it has owed a message, and no call got an answer.
    verdict: Exception | None = None  # Why it was cancelled.
    parcels: deque[Parcel] = field(default_factory=deque)  # Taken, and not fully answered.
    faults: Faults = field(default_factory=dict)  # By frame: sent spoiled, as it cannot be read.
    rooms: dict[Parcel, Room] = field(default_factory=dict)  # For results that come by ring.
    _spans: dict[Parcel, range] = field(default_factory=dict)

    @property
    def owes(self) -> bool:
        """A slow disk is not the daemon's fault."""
        if self.packing:
            return len(self.parcels) > 1
        return bool(self.parcels) or self.closing or not self.opened

    def settle_oldest(self) -> None:
        """For when its every frame is answered."""
        parcel = self.parcels.popleft()
        if self.ring is not None and (span := self._spans.pop(parcel, None)) is not None:
            self.ring.release(span)
        if self.ring is not None and (room := self.rooms.pop(parcel, None)) is not None:
            self.ring.release(room.span)

    def end(self) -> None:
        """For when no answer will be read any more, so that the daemon may read what it likes."""
        self.ended = self.closing = True
        self.wake.notify()
        while self.ring is not None and self._spans:
            self.ring.release(self._spans.popitem()[1])
        while self.ring is not None and self.rooms:
            self.ring.forfeit(self.rooms.popitem()[1].span)
        self.ring = None  # Its memory must not wait for the garbage collector.

    def requests(self, parcel: Parcel, cargo: Cargo, first: int, size: int) -> Iterator[bytes]:
        """`cargo` has the parcel's frames from `first` on. The call may end at any moment."""
        columns = cargo.columns()
        if (ring := self.ring) and (request := self._by_ring(ring, parcel, cargo, columns, first)):
            yield request
            return
        aim = min(_backlog.LARGE_MESSAGE_BYTES, self.largest_message)
        if size <= aim:
            yield self._inline(cargo, columns, first)
            return
        for part, _ in cuts(columns, lambda: aim, self.largest_message, len(cargo)):
            piece = cargo.cut(part)
            yield self._inline(piece, piece.columns(), first + part.start)

    def _inline(self, cargo: Cargo, columns: _wire.Columns, first: int) -> bytes:
        request, faults = cargo.request(columns, _wire.headers(first, columns))
        self._packed(first, faults)
        return request

    def _by_ring(
        self, ring: Ring, parcel: Parcel, cargo: Cargo, columns: _wire.Columns, first: int
    ) -> bytes:
        """Empty if there is no room."""
        if not (memory := ring.memory):  # Another stream has closed the ring.
            return b""
        ends = columns.own_sizes.cumsum()
        size = int(ends[-1])
        is_few = size < ring.size // (4 * _backlog.RING_PARCELS)
        if (span := ring.reserve(size, 0 if is_few else _RING_PATIENCE_SECONDS)) is None:
            return b""
        is_kept, trailer = False, b""
        try:
            faults = cargo.copy_to(memory[span.start : span.start + size], columns)
            headers = _wire.headers(first, columns, ends - columns.sizes + span.start)
            if faults:
                _wire.spoil(headers, list(faults))
            # Only now may the call's end free the span: until here, this thread wrote to it.
            with self.wake:
                self._packed(first, faults)
                if is_kept := not self.ended:
                    self._spans[parcel] = span
                    ring.frames += len(cargo)
                    if self.result_bytes >= _LARGE_RESULT_BYTES or size >= _LARGE_PARCEL_BYTES:
                        trailer = self._find_room(ring, memory, parcel, len(cargo))
        finally:
            if not is_kept:
                ring.release(span)
        return _wire.batch_prefix(headers.size + len(trailer)) + headers.tobytes() + trailer

    def _find_room(self, ring: Ring, memory: memoryview, parcel: Parcel, frames: int) -> bytes:
        """What asks for the results by ring; empty if that does not pay, or there is no room."""
        size = frames * self.result_bytes
        if size < _LEAST_ROOM_BYTES or (span := ring.reserve(size, 0, at_end=True)) is None:
            return b""
        self.rooms[parcel] = Room(span, memory[span.start : span.start + size])
        return _wire.result_room(span.start, size)

    def _packed(self, first: int, faults: Faults) -> None:
        with self.wake:
            self.packing = False
            self.faults.update({first + place: cause for place, cause in faults.items()})
