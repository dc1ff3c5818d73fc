"""Frames that are drawn in runs, and results that are copied out of the ring by several threads."""

import dataclasses
import functools
import gc
import multiprocessing
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import powderd
from support.daemon import PATIENCE
from support.reference import Scan, assert_sums, product, random_matrix

SCAN = Scan.make()
# A row has 160 kB, which no huge page holds a whole number of.
WIDE = dataclasses.replace(SCAN, matrix=random_matrix(np.random.default_rng(1), SCAN.shape, 20_011))
OPTIONS = {"dtype": "uint16", "outputs": ["sum_signal"]}
FORMS = [
    lambda i: SCAN.chunks[i],
    lambda i: (0, SCAN.chunks[i]),
    lambda i: (1, SCAN.frames[i].tobytes()),
    lambda i: (np.uint32(0), SCAN.chunks[i]),
    lambda i: (0, bytearray(SCAN.chunks[i])),
    lambda i: powderd.Chunk(SCAN.chunks[i]),
    lambda i: SCAN.frames[i],
    lambda i: None,
]


def shared_mappings():
    lines = map(str.split, Path("/proc/self/maps").read_text().splitlines())
    spans = (line[0].split("-") for line in lines if line[1] == "rw-s")
    return [range(int(start, 16), int(end, 16)) for start, end in spans]


@pytest.mark.parametrize("container", [list, tuple, iter])
@pytest.mark.parametrize("seed", range(3))
def test_runs_of_any_forms_keep_their_order_and_their_monitors(cpu_client, container, seed):
    rng = np.random.default_rng(seed)
    forms = np.repeat(rng.integers(len(FORMS), size=40), rng.choice([1, 2, 9], 40))
    forms = np.insert(forms, rng.integers(len(forms)), np.zeros(600, int))  # Several runs.
    order, monitor = rng.integers(24, size=len(forms)), rng.uniform(1, 2, len(forms))
    frames = container([FORMS[form](i) for form, i in zip(forms, order, strict=True)])
    result = SCAN.register(cpu_client).integrate(frames, monitor=container(monitor), **OPTIONS)
    there = forms != len(FORMS) - 1
    assert result.index.tolist() == list(range(len(forms)))
    np.testing.assert_array_equal(result.monitor, np.where(there, monitor, np.nan))
    SCAN.check(result.sum_signal[there], order[there])


@pytest.mark.parametrize(
    ("frames", "monitor", "failure", "words"),
    [
        (SCAN.chunks, [1] * 7 + [[]] * 17, powderd.InvalidInputError, "one number for each"),
        (SCAN.chunks, iter([1] * 7), powderd.InvalidInputError, "no value for frame 7"),
        ([*SCAN.chunks[:7], 3], None, TypeError, "frame 7 is of type int"),
    ],
)
def test_a_mistake_within_a_run_follows_the_rows_before(
    cpu_client, frames, monitor, failure, words
):
    indices = []
    with pytest.raises(failure, match=words):
        for batch in SCAN.register(cpu_client).stream(frames, monitor=monitor, **OPTIONS):
            indices += batch.index.tolist()
    assert indices == list(range(7))


def test_the_chunks_of_runs_are_let_go_of(cpu_client):
    chunk = bytes(bytearray(SCAN.chunks[0]))
    before = sys.getrefcount(chunk)
    for container in (list, iter):
        SCAN.register(cpu_client).integrate(container([chunk, (0, chunk)] * 300), **OPTIONS)
    gc.collect()
    assert sys.getrefcount(chunk) == before


@pytest.mark.parametrize("container", [list, iter])
@pytest.mark.parametrize("float_type", ["float32", "float64"])
def test_large_results_are_gathered_whole(routed_client, container, float_type):
    geometries = [WIDE.register(routed_client), SCAN.register(routed_client)]
    options = {"dtype": "uint16", "float_type": float_type, "outputs": ["sum_signal", "count"]}
    order = np.random.default_rng(2).integers(24, size=300)
    frames = container([SCAN.chunks[i] for i in order])
    results = routed_client.integrate(geometries, frames, **options)
    tolerance = 2 * np.finfo(float_type).eps + 1e-12
    for scan, result in zip((WIDE, SCAN), results, strict=True):
        expected = product(scan.matrix, scan.frames)[order]
        np.testing.assert_allclose(result.sum_signal, expected, tolerance)
        counts = product(scan.matrix, np.ones((1, *scan.shape)))
        np.testing.assert_allclose(result.count, counts.repeat(len(order), 0), tolerance)
        for array in result.outputs.values():
            assert array.dtype == float_type and array.flags.owndata and array.flags.writeable


@pytest.mark.parametrize("dtype", ["uint32", "float64"])
@pytest.mark.parametrize("count", [1, 3, 20])
def test_a_stack_of_large_frames(routed_client, dtype, count):
    shape = (700, 800)
    stack = np.random.default_rng(3).integers(100, size=(count, *shape)).astype(dtype)
    matrix = scipy.sparse.csc_matrix(np.linspace(1, 2, 560_000, dtype="f4")[None])
    geometry = routed_client.register_matrix(matrix, shape=shape)
    whole = functools.partial(powderd.integrate, geometry=geometry, sums=True)
    for integrate in (geometry.integrate, whole):
        assert_sums(integrate(stack).sum_signal, matrix, stack)
    image = np.empty(shape, dtype)
    refilled = (np.copyto(image, frame) or image for frame in stack)
    assert_sums(geometry.integrate(refilled).sum_signal, matrix, stack)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_no_result_lies_in_the_ring(start_daemon, socket_address):
    """There it would take up room, and change under a forked child."""
    start_daemon("cpu", listen=[socket_address])
    fork = multiprocessing.get_context("fork")
    before, overwritten = shared_mappings(), fork.Event()
    with powderd.Client(socket_address, ring_bytes=16 << 20) as client:
        geometry = WIDE.register(client)
        kept = [*geometry.stream(SCAN.chunks, **OPTIONS)]
        kept += [geometry.integrate(SCAN.chunks[:count], **OPTIONS) for count in (1, 24)]
        kept += [powderd.integrate(SCAN.frames, geometry=geometry, sums=True)]
        (ring,) = (
            each for each in shared_mappings() if len(each) >= 16 << 20 and each not in before
        )
        assert not any(array.ctypes.data in ring for each in kept for array in each._columns())

        def check():
            assert overwritten.wait(PATIENCE)
            for each in kept:
                WIDE.check(each.sum_signal, each.index)

        child = fork.Process(target=check)
        child.start()
        kept.clear()
        geometry.integrate(SCAN.chunks[::-1] * 10, **OPTIONS)
        overwritten.set()
        child.join(PATIENCE)
    assert child.exitcode == 0
