"""The connections to one daemon, and the calls on them."""

import contextlib
import re
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import grpc

from . import _errors
from ._credentials import Access
from ._proto import Message, message, message_class
from ._ring import Ring, socket_path

_SERVICE = "/powderd.v1.PowderService/"
_OPEN_RING = "/powderd.v1.RingService/OpenRing"

_OPTIONS = (
    # Channels with equal options would otherwise share one TCP connection.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.max_receive_message_length", -1),
    # A site's web proxy is not the way to a daemon.
    ("grpc.enable_http_proxy", 0),
    # Retries would keep a copy of what was sent.
    ("grpc.enable_retries", 0),
    # A window that sizes itself costs pings, and starts with small frames.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 8 << 20),
    ("grpc.http2.max_frame_size", 4 << 20),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # Drops the connection to a host that has vanished, so that a new one is made when it is back.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.http2.max_pings_without_data", 0),
)

_ERRORS: dict[grpc.StatusCode, type[_errors.Error]] = {
    grpc.StatusCode.INVALID_ARGUMENT: _errors.InvalidInputError,
    grpc.StatusCode.NOT_FOUND: _errors.NotFoundError,
    grpc.StatusCode.UNIMPLEMENTED: _errors.UnsupportedError,
    grpc.StatusCode.RESOURCE_EXHAUSTED: _errors.LimitError,
    grpc.StatusCode.UNAUTHENTICATED: _errors.AuthenticationError,
    grpc.StatusCode.PERMISSION_DENIED: _errors.PermissionDeniedError,
}
# gRPC's releases differ in which of these a broken connection gives.
_OUTAGES = (
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.CANCELLED,
    grpc.StatusCode.UNKNOWN,
)
# gRPC tells of a failed handshake only in words. A connection that merely breaks is an outage.
_TLS_REFUSAL = re.compile(
    r"certificate|peer name|hostname verification|wrong.version.number|_alert_|unknown.ca", re.I
)
_HUNG_UP = re.compile(r"socket closed|reset by peer|broken pipe|end of tcp|handshake", re.I)
_PROBE_SECONDS = 1.0
_SMALLEST_RING = 16 << 20
# Before asking again for a ring that was refused.
_RING_PAUSE_SECONDS = 10.0


@dataclass(frozen=True)
class Transport:
    """How a client talks to each of its nodes."""

    connections: int | None
    timeout: float
    ring_bytes: int
    access: Access


@dataclass(eq=False)
class Registration:
    """What it takes to register a geometry again. No `requests` if it was made elsewhere."""

    name: str
    requests: Sequence[bytes] = field(default=(), repr=False)


class Node:
    """Thread-safe. A channel connects when it is first used.

    `name` is what the user gave, and `address` one of those that it stands for.
    """

    def __init__(self, name: str, address: str, transport: Transport) -> None:
        self.name = name
        self.address = address
        self.label = name if name == address else f"{name} ({address})"
        # gRPC copies a request with the GIL held, so more senders help only to fill a ring.
        self.connections = transport.connections or (8 if socket_path(address) else 4)
        self.has_answered = False
        self.is_down = False  # As of the last call.
        self.is_reported = False  # The log has told of its trouble, and it has not served since.
        self._timeout = transport.timeout
        self._access = access = transport.access
        options = (*_OPTIONS, ("grpc.keepalive_timeout_ms", int(max(self._timeout, 30) * 1000)))
        self._channels = [access.channel(name, address, options) for _ in range(self.connections)]
        self._ring_bytes = transport.ring_bytes
        self._ring: Ring | None = None
        self._worn_rings: weakref.WeakSet[Ring] = weakref.WeakSet()  # Which streams still use.
        self._ring_due = 0.0
        self._borrowing = threading.Lock()
        self._closed = False
        self._restoring = threading.Lock()

    def close(self) -> None:
        """Cancels every call."""
        self._closed = True
        for channel in self._channels:
            channel.close()
        for ring in (self._ring, *self._worn_rings):
            self.drop_ring(ring)

    def query(self, method: str, **fields: object) -> Message:
        """Makes a unary call."""
        request = message(f"{method}Request", **fields).SerializeToString()
        with self._channel(0) as channel:
            call = channel.unary_unary(_OPEN_RING if method == "OpenRing" else _SERVICE + method)
            reply = call(request, timeout=self._timeout, metadata=self._access.metadata)
        self.mark_up()
        return message_class(f"{method}Response").FromString(reply)

    def register(self, requests: Sequence[bytes]) -> Message:
        """Waits however long the geometry takes to build, as long as the daemon answers queries."""
        with self._channel(0) as channel:
            method = channel.stream_unary(_SERVICE + "RegisterGeometry")
            call = method.future(iter(requests), metadata=self._access.metadata)
            try:
                while True:
                    with contextlib.suppress(grpc.FutureTimeoutError):
                        reply = call.result(_PROBE_SECONDS)
                        break
                    self.query("GetServerInfo")
            finally:
                call.cancel()
        self.mark_up()
        return message_class("RegisterGeometryResponse").FromString(reply)

    def restore(self, registration: Registration) -> Message:
        """Describes a geometry, after registering it if the daemon lacks it."""
        with contextlib.suppress(_errors.NotFoundError):  # Without queueing behind an upload.
            return self.query("GetGeometry", name=registration.name).geometry
        with self._restoring:  # One upload serves all streams.
            try:
                return self.query("GetGeometry", name=registration.name).geometry
            except _errors.NotFoundError:
                if not (requests := registration.requests):
                    raise
            geometry = self.register(requests).geometry
        if geometry.name != registration.name:
            raise _errors.Error(
                f"powderd at {self.label} builds the geometry {registration.name} as "
                f"{geometry.name}; run the same release on every node"
            )
        return geometry

    def integrate(self, index: int, requests: Iterator[bytes]) -> Any:
        """Starts a call, which yields serialized responses and can be cancelled."""
        with self._channel(index) as channel:
            method = channel.stream_stream(_SERVICE + "Integrate")
            return method(requests, metadata=self._access.metadata)

    def subscribe(self, path: str, request: Message) -> Any:
        """Starts a call of one request, which yields serialized responses and can be cancelled."""
        with self._channel(0) as channel:
            method = channel.unary_stream(path)
            return method(request.SerializeToString(), metadata=self._access.metadata)

    def ring(self) -> Ring | None:
        """The ring that all streams share, or None if the daemon lends none. It may block."""
        if not self._ring_bytes or (path := socket_path(self.address)) is None:
            return None
        with self._borrowing:
            if self._ring is not None and not self._ring.is_lent():
                self.drop_ring(self._ring)
            elif self._ring is not None and self._ring.is_worn:
                self._worn_rings.add(self._ring)
                self._ring = None
            if self._ring is None and time.monotonic() >= self._ring_due:
                info = self.query("GetServerInfo")  # A daemon that is away has not refused.
                has_gpu = any(device.name.startswith("cuda") for device in info.devices)
                try:
                    self._ring = Ring(path, self._ring_grant, self._timeout, populate=has_gpu)
                except _errors.UnavailableError:
                    raise
                except _errors.Error:
                    self._ring_due = time.monotonic() + _RING_PAUSE_SECONDS
                except OSError:
                    pass
            if self._closed:
                self.drop_ring(self._ring)
            return self._ring

    @property
    def has_ring(self) -> bool:
        return (ring := self._ring) is not None and ring.is_lent()

    def drop_ring(self, ring: Ring | None) -> None:
        if ring is not None:
            ring.close()
            if ring is self._ring:
                self._ring = None

    def _ring_grant(self) -> Message:
        size = self._ring_bytes
        while size >= 2 * _SMALLEST_RING:
            with contextlib.suppress(_errors.LimitError):
                return self.query("OpenRing", bytes=size)
            size //= 2
        return self.query("OpenRing", bytes=size)

    def mark_up(self) -> None:
        self.has_answered, self.is_down = True, False

    def mark_down(self, cause: str) -> _errors.UnavailableError:
        """Returns the exception to raise."""
        self.is_down = True
        return _errors.UnavailableError(f"no service from powderd at {self.label}: {cause}")

    def explain(self, failure: Any) -> _errors.Error:
        """The exception to raise for a grpc.RpcError."""
        code, details = failure.code(), self._access.redact(failure.details() or "")
        if code in _OUTAGES or (code == grpc.StatusCode.INTERNAL and "RST_STREAM" in details):
            return self._explain_outage(details)
        self.mark_up()
        if _ERRORS.get(code) is _errors.AuthenticationError:
            token = "the token" if self._access.metadata else "a client without a token"
            details = f"powderd at {self.label} refuses {token}: {details}"
        if code in _ERRORS:
            return _ERRORS[code](details)
        return _errors.Error(f"powderd at {self.label} gave {code.name}: {details}")

    def _explain_outage(self, details: str) -> _errors.Error:
        access, is_tcp = self._access, not self.address.startswith("unix")
        if is_tcp and access.has_tls and _TLS_REFUSAL.search(details):
            self.is_down = True
            return _errors.AuthenticationError(f"TLS with powderd at {self.label} fails: {details}")
        # A daemon that refuses a handshake hangs up without a word, as one does that dies.
        if not is_tcp or self.has_answered or not _HUNG_UP.search(details):
            return self.mark_down(details)
        if not access.has_tls:
            hint = "need TLS"
        elif access.has_certificate:
            hint = "use TLS, and trust this client's certificate"
        else:
            hint = "use TLS, and need a client certificate"
        return _errors.HungUpError(f"{self.mark_down(details)}; does it {hint}?")

    @contextlib.contextmanager
    def _channel(self, index: int) -> Iterator[Any]:
        try:
            yield self._channels[index]
        except grpc.RpcError as failure:
            raise self.explain(failure) from None
        except (ValueError, grpc.FutureCancelledError):
            if self._closed:
                raise self.mark_down("the connection is closed") from None
            raise
