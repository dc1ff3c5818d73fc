import contextlib

import numpy as np
import pytest

from support import reduce_call, rpc
from support.chunks import encode


@pytest.fixture
def registered():
    """`registered(client, poni, **options)` is a geometry that is deleted after the test."""
    with contextlib.ExitStack() as cleanup:
        names = set()

        def register(client, poni, **options):
            geometry = client.register(poni, **options)
            if (client, geometry.name) not in names:
                names.add((client, geometry.name))
                cleanup.callback(client.delete_geometry, geometry)
            return geometry

        yield register


@pytest.fixture
def reduce(daemon, cpu_daemon):
    """`reduce(setup, frames, *reductions, **options)` is a Reduced, or a list for several.

    A GPU must give the CPU's bits for integer frames.
    """

    def ask(daemon, setup, reductions, chunks, dtype, options):
        with rpc.connect(daemon) as channel, rpc.registered(channel, setup.requests()) as geometry:
            geometries = [geometry] * len(reductions)
            return reduce_call.reduce(channel, geometries, reductions, chunks, dtype, **options)

    def run(setup, frames, *reductions, chunks=None, **options):
        frames = np.asarray(frames)
        arguments = setup, reductions or [{}], chunks or encode(frames), frames.dtype, options
        results = ask(daemon, *arguments)
        if daemon is not cpu_daemon and frames.dtype.kind != "f":
            for result, on_cpu in zip(results, ask(cpu_daemon, *arguments), strict=True):
                result.assert_same_bits(on_cpu)
        return results if len(results) > 1 else results[0]

    return run
