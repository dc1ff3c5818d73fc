"""The frames of a stream, from when they are drawn until their answers are collected."""

import math
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ._cargo import Cargo, Extents, Held, cuts
from ._result import FrameError, Result
from ._wire import HEADER_BYTES, Form

# gRPC and Python spend about a millisecond on each message, so messages grow with the rate.
MESSAGE_BYTES = 2 << 20
LARGE_MESSAGE_BYTES = 8 << 20
WINDOW_COST = 128 << 20
# A ring holds so many parcels: one for each call to fill, and a few for the devices. The
# room of one more is left for their results.
RING_PARCELS = 10
# A parcel is answered as a whole, so it is large only if it is this little work.
_PARCEL_SECONDS = 0.02
# A frame's cost is the size of its chunk and of its results, which count for at least this much.
_LEAST_RESULT_COST = 16 << 10
_PARCEL_RESULT_COST = 8 << 20


@dataclass(eq=False)
class Parcel:
    """Consecutive frames that one call carries, or else that fail without being sent."""

    due: range  # Not yet answered.
    cargo: Cargo | None = None  # Ends with those frames.
    errors: list[FrameError] = field(default_factory=list)
    size: int = 0  # As a message, at most.
    cost: int = 0
    in_flight: bool = False
    losses: list[str] = field(default_factory=list)  # Why each call that had it failed.
    answers: deque[list[Result]] = field(default_factory=deque)


class Backlog:
    """Used under `lock`, which guards all the state of a stream."""

    def __init__(self, result_bytes: int) -> None:
        # Reentrant, as the garbage collector may close an abandoned stream from any of its threads.
        self.lock = threading.RLock()
        self.wake_feeder = threading.Condition(self.lock)
        self.wake_caller = threading.Condition(self.lock)
        self.uncollected: deque[Parcel] = deque()
        self.unsent: deque[Parcel] = deque()
        self.growing: Parcel | None = None  # The newest, while more frames may join it.
        self.unanswered = 0  # Frames, sent or not.
        self.cost = 0
        self.window = WINDOW_COST  # The feeder waits once `cost` is this high.
        self.largest_message = 0  # Less its envelope. Known once a daemon has accepted the stream.
        self.fed = False
        self.stopped = False  # Nothing more is drawn or sent.
        self._parcel_bytes = self._smallest_parcel = self._largest_parcel = 0
        self._recent_bytes = self._answered_at = 0.0
        self._result_cost = max(result_bytes, _LEAST_RESULT_COST)
        self._parcel_frames = max(_PARCEL_RESULT_COST // self._result_cost, 1)

    def adapt(self, largest_message: int, ring_bytes: int) -> None:
        """`ring_bytes` is the smallest ring of the nodes, and 0 if one has none."""
        self.largest_message = min(self.largest_message or largest_message, largest_message)
        message = min(LARGE_MESSAGE_BYTES, self.largest_message)
        self._largest_parcel = ring_bytes // (RING_PARCELS + 1) or message
        self._smallest_parcel = min(MESSAGE_BYTES, self._largest_parcel)
        self._parcel_frames = min(self._parcel_frames, self.largest_message // HEADER_BYTES)
        self._resize(0)

    def _resize(self, answered_bytes: int) -> None:
        now = time.monotonic()
        kept = math.exp((self._answered_at - now) / _PARCEL_SECONDS)
        self._recent_bytes, self._answered_at = self._recent_bytes * kept + answered_bytes, now
        # Less this answer: a slow daemon's rare large ones must not pass for speed.
        aim = int(self._recent_bytes) - answered_bytes
        self._parcel_bytes = min(max(aim, self._smallest_parcel), self._largest_parcel)
        growth = self._parcel_bytes - self._smallest_parcel
        self.window = WINDOW_COST + growth * RING_PARCELS

    def has_room(self) -> bool:
        """Whether a waiting feeder can add a whole parcel: crumbs would be sent as they are."""
        return self.cost < self.window - min(self._parcel_bytes, self.window // 4)

    def add_failed(self, error: FrameError) -> None:
        parcel = self.growing
        if parcel is None or not 0 < len(parcel.errors) < self._parcel_frames:
            parcel = self.growing = Parcel(range(error.index, error.index))
            self.uncollected.append(parcel)
        parcel.errors.append(error)
        parcel.cost += self._result_cost
        self.cost += self._result_cost
        self.wake_caller.notify()

    def add_chunk(self, index: int, form: Form, data: bytes, monitor: float | None) -> bool:
        """Says whether the frame starts a parcel. This is all the work that is done by frame."""
        size, parcel, is_new = len(data) + HEADER_BYTES, self.growing, False
        held = None if parcel is None else parcel.cargo
        if parcel is None or type(held) is not Held or len(held.chunks) >= self._parcel_frames:
            is_new = True
        elif form.frames_in_chunk > 1 and held.chunks[-1] is data:
            is_new = parcel.size + HEADER_BYTES > self.largest_message
            size = size if is_new else HEADER_BYTES
        elif parcel.size + size > self._parcel_bytes:
            is_new = True
        if is_new:
            parcel = self.growing = self._queue(Parcel(range(index, index + 1), held := Held()))
        assert parcel is not None and type(held) is Held
        held.chunks.append(data)
        held.forms.append(form)
        held.monitors.append(monitor)
        parcel.due = range(parcel.due.start, index + 1)
        parcel.size += size
        parcel.cost += (cost := size + self._result_cost)
        self.cost += cost
        self.unanswered += 1
        return is_new

    def parcels_of(self, index: int, extents: Extents) -> Iterator[Parcel]:
        """For `add_parcel`. It needs no lock."""
        columns, limit = extents.columns(), max(self._largest_parcel, self.largest_message)
        for part, size in cuts(columns, lambda: self._parcel_bytes, limit, self._parcel_frames):
            due = range(index + part.start, index + part.stop)
            yield Parcel(
                due, extents.cut(part), size=size, cost=size + len(due) * self._result_cost
            )

    def add_parcel(self, parcel: Parcel) -> None:
        self.growing = None
        self._queue(parcel)
        self.cost += parcel.cost
        self.unanswered += len(parcel.due)

    def finished_parcels(self) -> int:
        """How many of the unsent ones have stopped growing."""
        return len(self.unsent) - (bool(self.unsent) and self.unsent[-1] is self.growing)

    def take(self) -> Parcel:
        parcel = self.unsent.popleft()
        if parcel is self.growing:
            self.growing = None
        parcel.in_flight = True
        return parcel

    def answer(self, parcel: Parcel, results: list[Result]) -> None:
        """Takes the results of the parcel's next frames."""
        frames = len(results[0])
        parcel.answers.append(results)
        parcel.due = parcel.due[frames:]
        if not parcel.due:
            parcel.cargo = None
            self._resize(parcel.size)
        self.unanswered -= frames
        if self.uncollected and parcel is self.uncollected[0]:
            self.wake_caller.notify()

    def take_back(self, parcels: Iterable[Parcel]) -> None:
        """Queues what is unanswered of parcels whose call has ended, ahead of later frames."""
        for parcel in parcels:
            assert parcel.cargo is not None
            parcel.in_flight = False
            parcel.cargo = parcel.cargo.cut(slice(-len(parcel.due), None))
            self.unsent.append(parcel)
        self.unsent = deque(sorted(self.unsent, key=lambda parcel: parcel.due.start))

    def release_oldest(self) -> None:
        parcel = self.uncollected.popleft()
        if parcel is self.growing:
            self.growing = None
        self.cost -= parcel.cost
        if self.has_room():
            self.wake_feeder.notify()

    def _queue(self, parcel: Parcel) -> Parcel:
        self.uncollected.append(parcel)
        self.unsent.append(parcel)
        return parcel
