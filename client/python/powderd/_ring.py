"""Memory that a daemon on this machine lends, so that offsets travel in place of chunks."""

import array
import bisect
import itertools
import mmap
import os
import socket
import threading
import weakref
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import unquote

from ._errors import ProtocolError
from ._proto import Message

DEFAULT_RING_BYTES = 512 << 20
_ALIGNMENT = 64


def socket_path(address: str) -> str | None:
    """Where the daemon at `address` would hand out rings."""
    if not address.startswith("unix:") or not hasattr(socket, "SCM_RIGHTS"):
        return None
    return unquote(address.removeprefix("unix:").removeprefix("//")) + ".ring"


class Room(NamedTuple):
    """The part of a ring that the daemon writes one parcel's results to."""

    span: range
    memory: memoryview

    def part(self, offset: int, size: int) -> memoryview:
        """`offset` counts from the start of the ring."""
        if not 0 <= (start := offset - self.span.start) <= len(self.memory) - size:
            raise ProtocolError("the daemon put results outside their part of the ring")
        return self.memory[start : start + size]


class Ring:
    """Thread-safe. The memory stays mapped for as long as anything refers to `memory`."""

    def __init__(
        self, path: str, ask: Callable[[], Message], timeout: float, populate: bool
    ) -> None:
        """Redeems the OpenRingResponse that `ask` gets, or raises OSError.

        `populate` maps all pages at once, which is quicker if the daemon has made them already.
        """
        self.frames = 0  # That have gone through it.
        self.is_worn = False  # So little of it is usable that new streams should borrow another.
        self._forfeited: list[tuple[int, int]] = []  # Sorted.
        self._socket = socket.socket(socket.AF_UNIX)
        weakref.finalize(self, self._socket.close)  # A worn ring is left to its last stream.
        try:
            self._socket.settimeout(timeout)
            self._socket.connect(path)
            grant = ask()  # Only now, or a ring that cannot be fetched would be reserved.
            self.key: bytes = grant.key
            self.size: int = grant.bytes
            self._socket.sendall(grant.token, getattr(socket, "MSG_NOSIGNAL", 0))
            self.memory = memoryview(self._map(populate))
            self._socket.setblocking(False)
        except BaseException:
            self._socket.close()
            raise
        self._freed = threading.Condition(threading.RLock())
        self._free = [(0, self.size)]  # Sorted, and none touches another.
        _RINGS.add(self)

    def _map(self, populate: bool) -> mmap.mmap:
        # socket.recv_fds drops its flags, so a child process would inherit the descriptor.
        descriptors = array.array("i")
        room, flags = socket.CMSG_LEN(descriptors.itemsize), getattr(socket, "MSG_CMSG_CLOEXEC", 0)
        for level, kind, data in self._socket.recvmsg(1, room, flags)[1]:
            if (level, kind) == (socket.SOL_SOCKET, socket.SCM_RIGHTS):
                descriptors.frombytes(data)
        try:
            if not descriptors or not 0 < self.size <= os.fstat(descriptors[0]).st_size:
                raise OSError("the daemon did not hand over the ring")
            eager = getattr(mmap, "MAP_POPULATE", 0) if populate else 0
            return mmap.mmap(descriptors[0], self.size, mmap.MAP_SHARED | eager)
        finally:
            for descriptor in descriptors:
                os.close(descriptor)

    def close(self) -> None:
        """The daemon takes the ring back once the calls that use it have ended."""
        self._socket.close()
        self.memory = memoryview(b"")  # Whatever still refers to the ring must not keep it mapped.

    def is_lent(self) -> bool:
        """False once either side has closed, as a daemon does by dying."""
        try:
            return bool(self._socket.recv(1))
        except OSError as failure:
            return isinstance(failure, BlockingIOError)

    def reserve(self, size: int, patience: float, at_end: bool = False) -> range | None:
        """Some bytes until `release`, or None if there is no room for `patience` seconds.

        What may be forfeited belongs `at_end`, where it does not cut the rest to pieces.
        """
        size = (size // _ALIGNMENT + 1) * _ALIGNMENT
        if size > self.size:
            return None
        with self._freed:
            return self._freed.wait_for(lambda: self._take(size, at_end), patience)

    def release(self, span: range) -> None:
        start, stop = span.start, span.stop
        with self._freed:
            place = bisect.bisect(self._free, (start, stop))
            if place < len(self._free) and self._free[place][0] == stop:
                stop = self._free.pop(place)[1]
            if place and self._free[place - 1][1] == start:
                place -= 1
                start = self._free.pop(place)[0]
            self._free.insert(place, (start, stop))
            self._freed.notify_all()

    def forfeit(self, span: range) -> None:
        """In place of `release`, for bytes that the daemon may yet write to."""
        with self._freed:
            bisect.insort(self._forfeited, (span.start, span.stop))
            pairs = itertools.pairwise([(0, 0), *self._forfeited, (self.size, self.size)])
            stretches = [after[0] - before[1] for before, after in pairs]
            quarter = self.size // 4
            self.is_worn = sum(each for each in stretches if each >= quarter) < 3 * quarter

    def _take(self, size: int, at_end: bool) -> range | None:
        """Streams end their use in any order. The two ends are most likely to be cached."""
        for place in range(len(self._free))[:: -1 if at_end else 1]:
            start, stop = self._free[place]
            if stop - start >= size:
                first = stop - size if at_end else start
                rest = (start, first) if at_end else (first + size, stop)
                self._free[place : place + 1] = [rest] * (stop - start > size)
                return range(first, first + size)
        return None


_RINGS: weakref.WeakSet[Ring] = weakref.WeakSet()


def _leave_to_parent() -> None:
    """A child shares the memory but not the list of what is free, and would overwrite chunks."""
    for ring in _RINGS:
        ring.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
