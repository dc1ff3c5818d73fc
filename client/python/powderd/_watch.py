"""Follows the latest pattern of another client's stream."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import time
import weakref
from typing import TYPE_CHECKING

from . import _core
from ._errors import Error, InvalidInputError
from ._result import Result
from ._rows import Reader

if TYPE_CHECKING:
    from typing_extensions import Self


class Watch:
    """An iterator of one-row Results, each the latest good frame of a named stream.

    `Client.watch` makes it. It goes on from one stream of that name to the next, and through a
    daemon's restart. A result's `index` is the frame's id. It has no lists, and its `average` is
    "unknown", since the stream may clip. Leaving its `with` block, or dropping it, closes it.
    """

    def __init__(
        self, client: _core.Client, name: str, rate: float, geometry: int, owner: str | None
    ) -> None:
        if not name:
            raise InvalidInputError("a stream needs a name to be watched")
        if not 0 < rate <= 1000:
            raise InvalidInputError(f"rate is {rate}, but must be above 0 and 1000 at most")
        job = _core.Job.watch(client, name, rate, owner or "")
        self._geometry = geometry
        self._reader = Reader(job)
        self._close = weakref.finalize(self, job.close)

    def poll(self, timeout: float = 0.0) -> Result | None:
        """The latest frame, if one that is new comes within `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while self._close.alive:
            try:
                batches = self._reader.take(deadline - time.monotonic())
            except Error:
                if self._close.peek() is None:  # Another thread has closed it.
                    break
                raise
            if batches:
                with contextlib.suppress(IndexError):
                    return dataclasses.replace(batches[-1][self._geometry], average="unknown")
                raise InvalidInputError(
                    f"the stream has no geometry number {self._geometry}, "
                    f"only {len(batches[-1])} from 0 on"
                )
            if time.monotonic() >= deadline:
                break
        return None

    def close(self) -> None:
        """Ends the iteration, from any thread."""
        self._close()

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
