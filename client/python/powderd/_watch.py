"""Follows the latest pattern of another client's stream."""

from __future__ import annotations

import contextlib
import math
import threading
import time
import weakref
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import grpc
import numpy as np

from ._decoder import Axes, Decoder
from ._errors import Error, InvalidInputError, ProtocolError, UnavailableError
from ._geometry import from_message
from ._node import Node
from ._nodes import Nodes
from ._proto import Message, enum_name, message, message_class
from ._result import Result

if TYPE_CHECKING:
    from typing_extensions import Self

_METHOD = "/powderd.v1.WatchService/Watch"
_RETRY_SECONDS = 0.25


def _decode(response: Message, axes: list[Axes]) -> list[Result]:
    batch = response.results
    if len(batch.frame_ids) != 1 or not batch.patterns:
        raise ProtocolError("the daemon's answer to a viewer is not one frame")
    quantities = (enum_name("Quantity", array.quantity) for array in batch.patterns[0].arrays)
    outputs = [name.removeprefix("QUANTITY_").lower() for name in quantities]
    is_double = enum_name("FloatType", response.float_type) == "FLOAT_TYPE_FLOAT64"
    # An id is any 64 bits, where the decoder expects a position.
    index = np.array(batch.frame_ids, np.uint64).astype(np.int64)
    batch.frame_ids[0] = 0
    decoder = Decoder(axes, outputs, np.dtype("<f8" if is_double else "<f4"))
    return [replace(result, index=index) for result in decoder.decode(batch, range(1))]


class _Feed:
    """Reads every node all the time, so that no stale frame waits in a buffer. Thread-safe."""

    def __init__(self, nodes: Nodes, request: Message) -> None:
        self._nodes = nodes
        self._request = request
        self._changed = threading.Condition()
        self._calls: dict[Node, Any] = {}  # None until the call has started.
        self._failures: dict[Node, Error] = {}  # Of the last call, while there is no new one.
        self._latest: list[Result] | None = None
        self._error: Exception | None = None
        self.closed = False
        threading.Thread(target=self._supervise, name="powderd viewer", daemon=True).start()

    def close(self) -> None:
        with self._changed:
            self.closed = True
            calls = [call for call in self._calls.values() if call is not None]
            self._changed.notify_all()
        for call in calls:
            call.cancel()

    def take(self, not_before: float, deadline: float) -> list[Result] | None:
        with self._changed:
            while not self.closed:
                now = time.monotonic()
                if self._latest is not None and now >= not_before:
                    latest, self._latest = self._latest, None
                    return latest
                if self._latest is None and self._error is not None:
                    raise self._error
                if now >= deadline:
                    break
                until = deadline if self._latest is None else min(not_before, deadline)
                self._changed.wait(min(until - now, 60))
        return None

    def _supervise(self) -> None:
        """Keeps a call to each node, until all refuse or have been away for too long."""
        usable_at = time.monotonic()
        with self._changed:
            while not self.closed and self._error is None:
                nodes = self._nodes.current()
                self._failures = {n: self._failures[n] for n in nodes if n in self._failures}
                if len(self._failures) < len(nodes):
                    usable_at = time.monotonic()
                elif self._is_hopeless(time.monotonic() - usable_at):
                    self._error = self._nodes.summary(self._failures)
                    break
                if self._nodes.closed:
                    self._error = Error("the client is closed")
                    break
                for node in nodes:
                    if node not in self._calls:
                        self._calls[node] = None
                        threading.Thread(
                            target=self._follow, args=(node,), name="powderd viewer", daemon=True
                        ).start()
                self._changed.wait_for(lambda: self.closed, _RETRY_SECONDS)
            self._changed.notify_all()

    def _is_hopeless(self, outage: float) -> bool:
        may_return = any(isinstance(each, UnavailableError) for each in self._failures.values())
        return not may_return or outage >= self._nodes.outage_timeout

    def _follow(self, node: Node) -> None:
        failure: Exception
        try:
            self._read(node)
            failure = node.mark_down("the call has ended")
        except grpc.RpcError as ended:
            failure = node.explain(ended)
        except Exception as raised:
            failure = raised
        with self._changed:
            call = self._calls.pop(node)
            if isinstance(failure, Error):
                self._failures[node] = failure
            else:
                self._error = failure
        if call is not None:
            call.cancel()

    def _read(self, node: Node) -> None:
        call = node.subscribe(_METHOD, self._request)
        with self._changed:
            self._calls[node] = call
            if self.closed:
                return
        if any(key == "powderd-watching" for key, _ in call.initial_metadata() or ()):
            with self._changed:
                self._failures.pop(node, None)
        axes: list[Axes] = []
        for data in call:
            response = message_class("WatchResponse").FromString(data)
            if response.geometries:
                geometries = (from_message(self._nodes, each) for each in response.geometries)
                axes = [
                    Axes(each.radial, each.unit, each.azimuthal, each.unreached)
                    for each in geometries
                ]
            results = _decode(response, axes)
            with self._changed:
                self._latest = results
                self._changed.notify_all()


class Watch:
    """An iterator of one-row Results, each the latest good frame of a named stream.

    `Client.watch` makes it. It goes on from one stream of that name to the next, and through a
    daemon's restart. Leaving its `with` block, or dropping it, closes it.
    """

    def __init__(
        self, nodes: Nodes, name: str, rate: float, geometry: int, owner: str | None
    ) -> None:
        nodes.check_open()
        if not name:
            raise InvalidInputError("a stream needs a name to be watched")
        if not 0 < rate <= 1000:
            raise InvalidInputError(f"rate is {rate}, but must be above 0 and 1000 at most")
        self._geometry = geometry
        self._period = 1 / rate
        self._due = 0.0
        self._feed = _Feed(nodes, message("WatchRequest", stream=name, rate=rate, owner=owner))
        weakref.finalize(self, self._feed.close)

    def poll(self, timeout: float = 0.0) -> Result | None:
        """The latest frame, if one that is new comes within `timeout` seconds."""
        results = self._feed.take(self._due, time.monotonic() + timeout)
        if results is None:
            return None
        self._due = time.monotonic() + self._period
        with contextlib.suppress(IndexError):
            return results[self._geometry]
        raise InvalidInputError(
            f"the stream has no geometry number {self._geometry}, only {len(results)} from 0 on"
        )

    def close(self) -> None:
        """Ends the iteration, from any thread."""
        self._feed.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Result:
        if (result := self.poll(math.inf)) is None:
            raise StopIteration
        return result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
