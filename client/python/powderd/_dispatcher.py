"""Shares a stream's parcels among the nodes, and decides when the stream has failed."""

import time
from collections.abc import Callable, Sequence

from ._backlog import Backlog, Parcel
from ._decoder import Decoder
from ._errors import Error, InvalidInputError, ProtocolError, UnavailableError
from ._lane import Lane
from ._node import Registration
from ._nodes import Nodes, describe, log
from ._pace import takers

TICK_SECONDS = 0.2
# A frame may be what kills the nodes, and must not get to kill them all.
MAX_TRIES = 5
# How long the end of a stream waits for a node that owes nothing but its status.
_FAREWELL_SECONDS = 1.0


class Dispatcher:
    """Used under the backlog's lock."""

    def __init__(
        self,
        nodes: Nodes,
        registrations: Sequence[Registration],
        open_request: Callable[[bytes | None], bytes],
        decoder: Decoder,
    ) -> None:
        self.registrations = registrations
        self.open_request = open_request
        self.decoder = decoder
        self.backlog = Backlog(decoder.bytes_per_frame)
        self.failure: Exception | None = None
        self._nodes = nodes
        self._lanes: list[Lane] = []
        self._last_to_answer: Lane | None = None
        self._ticked_at = 0.0
        self._outage = 0.0  # Seconds for which no node has been usable.

    # For the pipeline.

    def start(self) -> None:
        self._ticked_at = time.monotonic()
        self._follow_nodes()

    def stop(self, failure: Exception | None = None) -> None:
        """Sends no more. What is in flight may still be answered."""
        if not self.backlog.stopped:
            self.backlog.stopped = True
            self.failure = failure
        self.wake_everyone()

    def cancel(self) -> None:
        self.stop()
        self.backlog.uncollected.clear()
        self.backlog.unsent.clear()
        self.backlog.growing = None
        for call in [call for lane in self._lanes for call in lane.calls]:
            call.rpc.cancel()

    def wake_everyone(self) -> None:
        self.backlog.wake_feeder.notify()
        self.backlog.wake_caller.notify()
        for lane in self._lanes:
            lane.wake()

    def offer(self) -> None:
        """Wakes the nodes that may take the next parcel."""
        if self.backlog.unsent and not self.backlog.stopped:
            for lane in self._takers():
                lane.offer()

    def tick(self) -> None:
        """Looks after the deadlines, if that is due."""
        now = time.monotonic()
        if not self._lanes or now < self._ticked_at + TICK_SECONDS:
            return
        # Time in which this process did not run, or did not look, is not held against a node.
        seconds, self._ticked_at = min(now - self._ticked_at, 2 * TICK_SECONDS), now
        for lane in self._lanes:
            lane.watch(seconds, self._nodes.timeout)
        if not self.backlog.stopped:
            self._follow_nodes()
            if not any(lane.ready for lane in self._lanes):
                self._outage += seconds
            self._judge()
            self.offer()

    def calls_are_over(self) -> bool:
        return all(
            not call.opened
            or (call.silence > _FAREWELL_SECONDS and lane is not self._last_to_answer)
            for lane in self._lanes
            for call in lane.calls
        )

    # For the lanes.

    def opened(self, largest_message: int) -> None:
        rings = (lane.ring for lane in self._lanes if lane.ready)
        self.backlog.adapt(largest_message, min(ring.size if ring else 0 for ring in rings))
        self.backlog.wake_feeder.notify()
        self._outage = 0.0

    def take(self, lane: Lane) -> Parcel | None:
        """The oldest parcel, if it is this node's turn."""
        parcel = None
        if len(self._lanes) == 1 or lane in self._takers():
            parcel = self.backlog.take()
            lane.pace.sent(len(parcel.due), time.monotonic())
            if self.backlog.fed and len(self.backlog.unsent) <= 1:
                self.wake_everyone()
        self.offer()
        return parcel

    def answered(self, lane: Lane) -> None:
        self._last_to_answer = lane
        self._outage = 0.0
        if len(self._lanes) > 1:
            self.offer()

    def failed(self, lane: Lane, failure: Exception, parcels: Sequence[Parcel]) -> None:
        """Takes back the parcels of a call that has ended."""
        self.backlog.take_back(parcels)
        if self._nodes.closed:
            self.stop(Error("the client is closed"))
        elif not isinstance(failure, Error) or isinstance(
            failure, InvalidInputError | ProtocolError
        ):
            self.stop(failure)  # No other node would do better, or answers cannot be trusted.
        elif not self.backlog.stopped:
            lane.failure, lane.is_suspect = failure, True
            cause = describe(lane.node, failure)
            for parcel in parcels:
                parcel.losses.append(cause)
            self._judge()
            if spent := [parcel for parcel in parcels if len(parcel.losses) >= MAX_TRIES]:
                self.stop(_given_up(spent[0]))
            if lane.node.has_answered and not lane.node.is_reported and self._has_work():
                lane.node.is_reported = True
                log.warning("a node is out of use: %s", cause)
            if parcels:
                self.wake_everyone()
            self.offer()

    def _has_work(self) -> bool:
        backlog = self.backlog
        return not backlog.stopped and (not backlog.fed or backlog.unanswered > 0)

    def _takers(self) -> list[Lane]:
        ready = [lane for lane in self._lanes if lane.ready]
        if len(self._lanes) == 1:
            return ready
        # A node that keeps failing must not use up a parcel's tries while a sound one is busy.
        if self.backlog.unsent[0].losses and any(
            lane.has_opened and not (lane.is_suspect or lane.retired) for lane in self._lanes
        ):
            ready = [lane for lane in ready if not lane.is_suspect]
        frames, now = len(self.backlog.unsent[0].due), time.monotonic()
        chosen = takers([lane.pace for lane in ready], frames, self.backlog.unanswered, now)
        return [lane for lane in ready if lane.pace in chosen]

    def _follow_nodes(self) -> None:
        nodes = self._nodes.current()
        for lane in self._lanes:
            if not lane.retired and lane.node not in nodes:
                lane.retire()
        self._lanes = [lane for lane in self._lanes if lane.calls or not lane.retired]
        known = {lane.node for lane in self._lanes}
        for node in nodes:
            if node not in known:
                self._lanes.append(Lane(node, self))
                self._lanes[-1].start()

    def _judge(self) -> None:
        """Ends the stream if no node is usable, and waiting has not helped or will not."""
        lanes = [lane for lane in self._lanes if not lane.retired]
        failures = {lane.node: lane.failure for lane in lanes if lane.failure is not None}
        if len(failures) < len(lanes) or not self._has_work():
            return
        away = [node for node, each in failures.items() if isinstance(each, UnavailableError)]
        if len(away) < len(failures) and not any(node.has_answered for node in away):
            self.stop(self._nodes.summary(failures))
        elif self._outage >= (limit := self._nodes.outage_timeout):
            lead = f"no node has been usable for {limit:g} s: " if limit else ""
            self.stop(UnavailableError(lead + self._nodes.causes(failures)))


def _given_up(parcel: Parcel) -> Error:
    first, last = parcel.due[0], parcel.due[-1]
    frames = f"frame {first}" if first == last else f"frames {first} to {last}"
    causes = "; ".join(parcel.losses)
    return UnavailableError(
        f"gave up on {frames} after {len(parcel.losses)} tries, in each of which the node failed; "
        f"a frame from there on may be the cause: {causes}"
    )
