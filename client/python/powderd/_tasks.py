"""What `powderd.dask` runs on the workers."""

import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import dask.config
import numpy as np
from numpy.typing import NDArray

from ._addresses import DEFAULT_ADDRESS, split_addresses
from ._chunks import Chunks, resolve
from ._client import Client
from ._credentials import Credentials
from ._errors import NotFoundError, ProtocolError, UnavailableError
from ._geometry import Geometry, Upload
from ._options import StreamOptions
from ._rows import Axes, log

T = TypeVar("T")
PLAIN = "plain_"

# How long a worker leaves its own daemon alone after a failure, at least, if it has others.
_SHUN_SECONDS = 10.0
_RETRY_SECONDS = 0.25
_MOST_HANG_UPS = 6  # In a row. A daemon that is dying may do it too.
_CACHED_GEOMETRIES = 4


@dataclass(frozen=True)
class Daemons:
    """Where a worker sends its frames. No `own` means the worker's configuration."""

    own: tuple[str, ...]
    fallback: tuple[str, ...]
    timeout: float
    outage_timeout: float
    ring_bytes: int
    credentials: Credentials | None  # None means the worker's variables.


@dataclass(frozen=True)
class File:
    """A scan, as a worker found it."""

    scan: Chunks
    monitor: NDArray[np.float64]  # Empty unless the file is to give it.


@dataclass(frozen=True)
class Plan:
    """A geometry that any worker can register."""

    name: str
    upload: Upload | None  # None if it was registered elsewhere.
    shape: tuple[int, int]
    axes: Axes

    @classmethod
    def of(cls, geometry: Geometry) -> "Plan":
        return cls(geometry.name, geometry._upload, geometry.shape, geometry._axes)


class _Connection:
    """The client of some addresses, which all tasks of a process share."""

    def __init__(self, addresses: tuple[str, ...], daemons: Daemons) -> None:
        self.shunned_until = 0.0
        self._connect = lambda: Client(
            addresses,
            timeout=daemons.timeout,
            outage_timeout=daemons.outage_timeout,
            ring_bytes=daemons.ring_bytes,
            credentials=daemons.credentials,
        )
        self._outage_timeout = daemons.outage_timeout
        self._client: Client | None = None
        self._geometries: OrderedDict[str, Geometry] = OrderedDict()
        self._lock = threading.Lock()

    def client(self) -> Client:
        if self._client is None:
            client = self.patiently(self._connect)  # Threads do not queue for a frozen daemon.
            with self._lock:
                self._client = self._client or client
            if client is not self._client:
                client.close()
        return self._client

    def patiently(self, call: Callable[[], T]) -> T:
        """Waits for a daemon that is still starting, as a stream waits for one that restarts."""
        deadline, hang_ups = time.monotonic() + self._outage_timeout, 0
        while True:
            try:
                return call()
            except UnavailableError as failure:
                # The library asks about TLS when a daemon hangs up.
                hang_ups = hang_ups + 1 if "TLS" in str(failure) else 0
                if time.monotonic() >= deadline or hang_ups >= _MOST_HANG_UPS:
                    raise
            time.sleep(_RETRY_SECONDS)

    def geometry(self, plan: Plan) -> Geometry:
        client, upload = self.client(), plan.upload
        if (geometry := self._geometries.get(plan.name)) is None or (
            upload and not geometry._upload
        ):
            geometry = self.patiently(
                lambda: client._register(upload) if upload else client.get_geometry(plan.name)
            )
        if geometry.name != plan.name:
            raise ProtocolError(
                f"the nodes build different geometries: {plan.name} and {geometry.name}; "
                "run the same release on all"
            )
        with self._lock:
            self._geometries[plan.name] = geometry
            self._geometries.move_to_end(plan.name)
            if len(self._geometries) > _CACHED_GEOMETRIES:
                self._geometries.popitem(last=False)
        return geometry


_connections: dict[tuple[object, ...], _Connection] = {}


def _connection(addresses: tuple[str, ...], daemons: Daemons) -> _Connection:
    key = os.getpid(), addresses, replace(daemons, own=(), fallback=())
    return _connections.setdefault(key, _Connection(addresses, daemons))


def _on_a_daemon(daemons: Daemons, work: Callable[[_Connection], T]) -> T:
    """Runs `work` on this node's daemon or, if that fails, from the start on all that are named."""
    own = daemons.own or split_addresses(dask.config.get("powderd.server", DEFAULT_ADDRESS))
    if not daemons.fallback:
        return work(_connection(own, daemons))
    first = _connection(own, replace(daemons, outage_timeout=0))
    if (start := time.monotonic()) >= first.shunned_until:
        try:
            return work(first)
        except (UnavailableError, NotFoundError) as failure:
            # Finding out that a daemon is frozen takes long, and must not take most of the time.
            now = time.monotonic()
            first.shunned_until = now + max(_SHUN_SECONDS, 10 * (now - start))
            log.warning("falling back on %s: %s", ", ".join(daemons.fallback), failure)
    everyone = split_addresses([*daemons.fallback, *own])
    return work(_connection(everyone, daemons))


def inspect(location: str, channel: int | str | None, values: dict[str, Any]) -> File:
    return File(*resolve(location, channel, None, **values))


def prepare(daemons: Daemons, poni: Any, options: dict[str, Any]) -> tuple[Plan, tuple[str, ...]]:
    """Registers a geometry, and returns it with its warnings."""

    def register(connection: _Connection) -> Geometry:
        client = connection.client()
        return connection.patiently(lambda: client.register(poni, **options))

    geometry = _on_a_daemon(daemons, register)
    return Plan.of(geometry), geometry.warnings


def integrate(
    daemons: Daemons,
    frames: Chunks,
    monitor: float | NDArray[np.float64] | None,
    options: StreamOptions,
    plan: Plan,
) -> dict[str, NDArray[Any]]:
    """The rows of some frames, by the name of each array; with PLAIN before it for `others`."""
    chosen: StreamOptions = {**options, "monitor": monitor}
    result = _on_a_daemon(daemons, lambda on: on.geometry(plan).integrate(frames, **chosen))
    if errors := result.errors:  # The arrays have no room for the causes.
        first, cause = frames.index[errors[0].index], errors[0].message.partition(": ")[2]
        log.warning("%s: %d frames failed; frame %d: %s", frames.name, len(errors), first, cause)
    lists: dict[str, NDArray[Any]] = {}
    for name, each in result.lists.items():
        lists |= {f"{name}_found": each.found, f"{name}_counts": each.counts}
        lists[name] = np.fromiter(each, object, len(each))
    return {
        **result.outputs,
        **{PLAIN + name: rows for each in result.others for name, rows in each.outputs.items()},
        **lists,
        "status": result.status,
        "good_frames": result.good_frames,
        "invalid_pixels": result.invalid_pixels,
    }
