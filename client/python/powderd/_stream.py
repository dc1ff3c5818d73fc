"""Runs a stream: a thread draws the frames, and the caller's takes the results."""

import contextlib
import contextvars
import functools
import math
import threading
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from . import _core
from ._checks import shape_text
from ._errors import InvalidInputError
from ._frames import Frames, Sender
from ._lists import warn_if_cut
from ._options import StreamOptions, settings
from ._result import Result
from ._rows import Gatherer, Reader

if TYPE_CHECKING:
    from ._geometry import Geometry

Batches = Generator[list[Result], None, None]

# Lets an iterable finish a read before its owner closes the file. A blocked one is left behind.
_GRACE_SECONDS = 0.2


class Stream:
    """Checks its arguments at once, and draws nothing until the first batch is. Runs once."""

    def __init__(
        self,
        client: _core.Client,
        geometries: Sequence["Geometry"],
        frames: Frames,
        options: StreamOptions,
    ) -> None:
        client.check_open()
        self._client, self._geometries, self._chosen = client, geometries, settings(options)
        shapes = list(dict.fromkeys(geometry.shape for geometry in geometries))
        if len(shapes) != 1:
            found = " and ".join(map(shape_text, shapes)) or "none"
            raise InvalidInputError(
                f"a stream needs geometries of one frame shape, and has {found}"
            )
        self._sender = Sender(_core.Feed.of(client), frames, shapes[0], self._chosen)

    def batches(self, reader: Callable[..., Reader] = Reader) -> Batches:
        """On a failure, it yields the rows up to the gap and then raises."""
        sender, feeder = self._sender, None
        if sender.is_prompt:
            sender.send_the_only()
        else:
            run = contextvars.copy_context().run
            feeder = threading.Thread(
                target=run, args=(sender.send_all,), name="powderd feeder", daemon=True
            )
        geometries = [*self._geometries] * (2 if self._chosen.with_pattern else 1)
        natives = [geometry._native for geometry in geometries]
        job = _core.Job.stream(self._client, self._chosen.native, natives, sender.feed)
        try:
            axes = [geometry._axes for geometry in geometries]
            self._reader = reader(job, axes, self._chosen.monitor is not None)
            if feeder is not None:
                feeder.start()
            uncut = self._chosen.lists
            for batch in self._reader:
                # At once, since a live stream may never end. The log gets the totals.
                lists, index = batch[0].lists, batch[0].index
                uncut = tuple(name for name in uncut if not warn_if_cut(name, lists[name], index))
                yield self._paired(batch)
        finally:
            job.close()
            if (
                feeder is not None
                and feeder.is_alive()
                and feeder is not threading.current_thread()
            ):
                feeder.join(_GRACE_SECONDS)
        if sender.failure is not None:
            raise sender.failure

    def whole(self) -> list[Result]:
        rows = math.ceil((self._sender.count or 0) / self._chosen.merge)
        with contextlib.closing(
            self.batches(functools.partial(Gatherer, expected=rows))
        ) as batches:
            for _ in batches:
                pass
        assert isinstance(self._reader, Gatherer)
        return self._paired(self._reader.whole())

    def _paired(self, results: list[Result]) -> list[Result]:
        """With `with_pattern`, the second half are the plain patterns of the first."""
        if not self._chosen.with_pattern:
            return results
        plain = results[len(self._geometries) :]
        return [replace(own, others=(other,)) for own, other in zip(results, plain, strict=False)]
