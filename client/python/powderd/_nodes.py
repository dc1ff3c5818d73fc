"""The daemons of one client: which there are, and calls that go to all of them."""

import logging
import queue
import sys
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, TypeVar

from . import _addresses
from ._errors import (
    Error,
    HungUpError,
    NotFoundError,
    PermissionDeniedError,
    ProtocolError,
    UnavailableError,
)
from ._node import Node, Registration, Transport
from ._proto import Message

RESOLVE_SECONDS = 5.0
# How long a call that has succeeded elsewhere waits for a node that has never been heard from.
_STRAGGLER_SECONDS = 3.0
_POLL_SECONDS = 0.1

T = TypeVar("T")
log = logging.getLogger("powderd")


def describe(node: Node, failure: Exception) -> str:
    """The text of a failure, with the node's name in it."""
    return str(failure) if node.label in str(failure) else f"powderd at {node.label}: {failure}"


class Nodes:
    """Thread-safe. It has no thread of its own: names are looked up again when it is used."""

    def __init__(self, names: Sequence[str], transport: Transport, outage_timeout: float) -> None:
        self.timeout = transport.timeout
        self.outage_timeout = outage_timeout
        self.closed = False
        self.unresolved: dict[str, UnavailableError] = {}  # Names that have no address yet.
        self._names = names
        self._has_dns_names = any(map(_addresses.is_dns_name, names))
        self._transport = transport
        self._lock = threading.Lock()
        self._nodes: list[Node] = []  # Replaced, never changed.
        self._unlisted: list[Node] = []  # Open for one more period, to answer what they have.
        self._resolved: dict[str, list[str]] = {}
        self._resolving = threading.Lock()
        self._resolved_at = 0.0
        # A geometry's upload lives as long as a handle on it.
        self._registrations = weakref.WeakValueDictionary[str, Registration]()
        self._resolving.acquire()
        self._resolve()

    def close(self) -> None:
        if sys.is_finalizing():  # Threads that Python has halted may hold gRPC's locks.
            return
        with self._lock:
            self.closed = True
            nodes = self._nodes + self._unlisted
        for node in nodes:
            node.close()

    def check_open(self) -> None:
        if self.closed:
            raise Error("the client is closed")

    def current(self) -> list[Node]:
        """Never blocks: a look-up that is due shows in a later call."""
        if self._claim_lookup():
            threading.Thread(target=self._resolve, name="powderd resolver", daemon=True).start()
        return self._nodes

    def registration(self, name: str) -> Registration:
        """The one that all of this client's handles on a geometry share."""
        with self._lock:
            return self._registrations.setdefault(name, Registration(name))

    def ask(
        self, call: Callable[[Node], T], until: Literal["one", "live", "all"]
    ) -> tuple[dict[Node, T], dict[Node, Error]]:
        """Calls every node at once, and returns the replies and the failures in the nodes' order.

        It waits for all nodes, unless it has a reply: then `until` says which are still needed.
        """
        self.check_open()
        if self._claim_lookup():
            self._resolve()
        nodes = self._nodes
        replies: dict[Node, T] = {}
        failures: dict[Node, Exception] = {}
        finished: queue.SimpleQueue[Node] = queue.SimpleQueue()

        def work(node: Node) -> None:
            try:
                replies[node] = call(node)
            except Exception as failure:
                failures[node] = failure
            finished.put(node)

        pending = set(nodes)
        for node in nodes:
            if len(nodes) == 1:
                work(node)
            else:
                threading.Thread(
                    target=work, args=(node,), name="powderd call", daemon=True
                ).start()
        patience = time.monotonic() + _STRAGGLER_SECONDS
        while pending:
            try:
                pending.remove(finished.get(timeout=_POLL_SECONDS))
            except queue.Empty:
                is_early = time.monotonic() < patience
                needed = (n for n in pending if not n.is_down and (n.has_answered or is_early))
                if until == "live" and replies and not any(needed):
                    break
            if until == "one" and replies:
                break
        self.check_open()
        errors = {}
        for node in filter(failures.__contains__, nodes):
            if not isinstance(failure := failures[node], Error):
                raise failure
            errors[node] = failure
        return {node: replies[node] for node in nodes if node in replies}, errors

    def gather(self, call: Callable[[Node], T], until: Literal["one", "live"]) -> list[T]:
        """The replies to `ask`. Raises if there is none."""
        replies, failures = self.ask(call, until)
        if not replies:
            raise self.summary(failures)
        return list(replies.values())

    def register(self, requests: Sequence[bytes]) -> Message:
        """Registers on every node that answers. Streams make up for it on the others."""
        replies, failures = self.ask(lambda node: node.register(requests), "live")
        if not replies:
            raise self.summary(failures)
        names = {node.label: reply.geometry.name for node, reply in replies.items()}
        if len(set(names.values())) > 1:
            found = ", ".join(f"{name} at {label}" for label, name in names.items())
            raise ProtocolError(
                f"the nodes build different geometries: {found}; run the same release on all"
            )
        # A name such as localhost may well have an address on which nothing ever listens.
        served = {node.name for node in replies}
        missed = [str(failure) for failure in self.unresolved.values()]
        for node in self._nodes:
            if node not in replies and (node.has_answered or node.name not in served):
                missed.append(describe(node, failures.get(node, Error("no answer"))))
        for cause in missed:
            log.warning("the geometry is not registered on every node: %s", cause)
        return next(iter(replies.values()))

    def delete(self, name: str) -> None:
        registration = self.registration(name)
        is_own, registration.requests = bool(registration.requests), ()
        replies, failures = self.ask(lambda node: node.query("DeleteGeometry", name=name), "live")
        # The caller cannot know that a geometry of its own was evicted, and who has it since.
        lacking = NotFoundError | PermissionDeniedError
        harmless = lacking | UnavailableError
        is_gone = replies or (is_own and any(isinstance(e, lacking) for e in failures.values()))
        if not is_gone or not all(isinstance(each, harmless) for each in failures.values()):
            raise self.summary(failures)

    def summary(self, failures: Mapping[Node, Error]) -> Error:
        """One error for all. What a daemon said counts for more than that another is away."""
        said = [each for each in failures.values() if not isinstance(each, UnavailableError)]
        if said and len({str(each) for each in failures.values()}) == 1:
            return said[0]
        hung_up = any(isinstance(each, HungUpError) for each in failures.values())
        kind = type(said[0]) if said else HungUpError if hung_up else UnavailableError
        return kind(self.causes(failures))

    def causes(self, failures: Mapping[Node, Error]) -> str:
        """Of each node, and of each name that has no address."""
        causes = [describe(node, failure) for node, failure in failures.items()]
        return "; ".join([*causes, *map(str, self.unresolved.values())])

    def _claim_lookup(self) -> bool:
        is_due = self._has_dns_names and time.monotonic() > self._resolved_at + RESOLVE_SECONDS
        return is_due and self._resolving.acquire(blocking=False)

    def _resolve(self) -> None:
        """Releases `_resolving`. A name keeps its addresses while its look-ups fail."""
        try:
            unresolved = {}
            for name in self._names:
                try:
                    self._resolved[name] = _addresses.resolve(name)
                except UnavailableError as failure:
                    if name not in self._resolved:
                        unresolved[name] = failure
            self.unresolved = unresolved
            self._adopt({each: name for name, found in self._resolved.items() for each in found})
        finally:
            self._resolved_at = time.monotonic()
            self._resolving.release()

    def _adopt(self, names: Mapping[str, str]) -> None:
        with self._lock:
            if self.closed:
                return
            known = {node.address: node for node in self._nodes}
            self._nodes = [
                known.pop(address) if address in known else Node(name, address, self._transport)
                for address, name in names.items()
            ]
            expired, self._unlisted = self._unlisted, list(known.values())
        for node in expired:
            node.close()
