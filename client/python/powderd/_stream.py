"""Joins the parts of a stream: options, frames, pipeline and merging."""

import contextlib
from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING

from ._checks import shape_text
from ._decoder import Axes, Decoder
from ._dispatcher import Dispatcher
from ._errors import InvalidInputError
from ._frames import Frames, FrameSource
from ._merge import Merger
from ._nodes import Nodes
from ._options import Settings, StreamOptions, settings
from ._pipeline import Pipeline
from ._result import Result, concatenate

if TYPE_CHECKING:
    from ._geometry import Geometry

Batches = Generator[list[Result], None, None]


def _merged(batches: Batches, chosen: Settings, geometries: int, dispatcher: Dispatcher) -> Batches:
    mergers = [Merger(chosen) for _ in range(geometries)]

    def short_group() -> Batches:
        if short := [group for merger in mergers if (group := merger.finish()) is not None]:
            yield short

    with contextlib.closing(batches):
        while True:
            try:
                batch = next(batches, None)
            except Exception:
                # If the daemons failed, the last group may lack frames that were sent.
                if dispatcher.failure is None:
                    yield from short_group()
                raise
            if batch is None:
                break
            groups = [merger.add(one) for merger, one in zip(mergers, batch, strict=True)]
            if complete := [group for group in groups if group is not None]:
                yield complete
    yield from short_group()


def _axes(geometries: Sequence["Geometry"]) -> list[Axes]:
    return [Axes(each.radial, each.unit, each.azimuthal, each.unreached) for each in geometries]


def stream(
    nodes: Nodes, geometries: Sequence["Geometry"], frames: Frames, options: StreamOptions
) -> Batches:
    """Checks the arguments at once. Nothing is drawn from `frames` until the first batch is."""
    nodes.check_open()
    chosen = settings(options)
    shapes = list(dict.fromkeys(geometry.shape for geometry in geometries))
    if len(shapes) != 1:
        found = " and ".join(map(shape_text, shapes)) or "none"
        raise InvalidInputError(f"a stream needs geometries of one frame shape, and has {found}")
    source = FrameSource(frames, chosen.monitor, shapes[0], chosen.pixel_type, chosen.markers)
    names = [geometry.name for geometry in geometries]

    def open_request(ring: bytes | None) -> bytes:
        assert source.pixel_type is not None
        return chosen.open_request(names, source.pixel_type, ring)

    decoder = Decoder(_axes(geometries), chosen.wire_outputs, chosen.wire_type)
    registrations = [geometry._registration for geometry in geometries]
    dispatcher = Dispatcher(nodes, registrations, open_request, decoder)
    batches = Pipeline(source, dispatcher).run()
    return batches if chosen.merge == 1 else _merged(batches, chosen, len(geometries), dispatcher)


def integrate(
    nodes: Nodes, geometries: Sequence["Geometry"], frames: Frames, options: StreamOptions
) -> list[Result]:
    if batches := list(stream(nodes, geometries, frames, options)):
        return [concatenate(parts) for parts in zip(*batches, strict=True)]
    chosen = settings(options)
    return Decoder(_axes(geometries), chosen.outputs, chosen.float_type).failed([])
