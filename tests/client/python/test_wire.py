"""Requests that are written by hand, and answers that are taken apart, against protobuf itself."""

import os

import numpy as np
import pytest

import powderd
from powderd import _cargo, _gather, _wire
from powderd._cargo import Extents, Held, StoredFile, cuts
from powderd._proto import message, message_class
from powderd._wire import Form

SIZES = [0, 1, 60, 127, 128, 16383, 16384, 40_000]


def random_cargo(rng, kind, path):
    """A cargo, and for each frame its bytes and the other fields of its Chunk."""
    data, forms, offsets, stored = [], [], [], b""
    is_uniform = rng.random() < 0.3
    for _ in range(rng.integers(1, 30)):
        chunk = rng.bytes(rng.choice(SIZES[kind == "file" :]))
        frames = 1 if is_uniform else int(rng.choice([1, 1, 3, 2**32 - 1]))
        form = (
            (3, 0, 0) if is_uniform else (rng.integers(1, 8), rng.choice([0, 8192, 2**31]), frames)
        )
        stored += rng.bytes(rng.choice([0, 0, 0, 5, 30_000]))
        for index in rng.integers(frames, size=min(frames, 3)):
            data.append(chunk)
            forms.append(Form(*map(int, form), int(index)))
            offsets.append(len(stored))
        stored += chunk
    monitors = rng.random(len(data)) if rng.random() < 0.5 else [None] * len(data)
    if kind == "memory":
        cargo = Held(data, forms, list(monitors))
    else:
        for name in "ab":
            (path / name).write_bytes(stored)
        files = [StoredFile.of(str(path / name), os.stat(path / name)) for name in "ab"]
        offsets, sizes = np.array(offsets), np.array(list(map(len, data)))
        form = forms[0] if is_uniform else Form(*np.array(forms).T)
        values = None if monitors[0] is None else monitors
        cargo = Extents(files, offsets // 50_000 % 2, offsets, sizes, form, values)
    start = int(rng.integers(len(data)))
    return cargo.cut(slice(start, None)), list(zip(data, forms, monitors, strict=True))[start:]


@pytest.mark.parametrize("route", ["request", "ring"])
@pytest.mark.parametrize("kind", ["memory", "file"])
def test_protobuf_reads_what_was_packed(kind, route, tmp_path, monkeypatch):
    rng, repeats = np.random.default_rng(0), 0
    monkeypatch.setattr(_cargo, "JOIN_BYTES", 30_000)
    monkeypatch.setattr(_cargo, "_MOST_BUFFERS", 3)
    for _ in range(60):
        cargo, expected = random_cargo(rng, kind, tmp_path)
        first, columns = int(rng.choice([0, 120, 2**28 - 3, 2**55])), cargo.columns()
        ends = columns.own_sizes.cumsum()
        ring = bytearray(int(ends[-1]))
        if route == "ring":
            faults = cargo.copy_to(memoryview(ring), columns)
            headers = _wire.headers(first, columns, ends - columns.sizes + 2**40)
            request = _wire.batch_prefix(headers.size) + headers.tobytes()
        else:
            request, faults = cargo.request(columns, headers := _wire.headers(first, columns))
        assert not faults and headers.shape[1] <= _wire.HEADER_BYTES
        chunks = message_class("IntegrateRequest").FromString(request).batch.chunks
        assert [chunk.frame_id for chunk in chunks] == list(range(first, first + len(expected)))
        found = None
        for chunk, (data, form, monitor) in zip(chunks, expected, strict=True):
            if chunk.HasField("ring"):
                found = ring[chunk.ring.offset - 2**40 :][: chunk.ring.size]
            elif not chunk.same_as_previous:
                found = chunk.data
            repeats += chunk.same_as_previous
            assert found == data
            assert Form(*(getattr(chunk, name) for name in Form._fields)) == form
            assert (chunk.monitor if chunk.HasField("monitor") else None) == monitor
    assert repeats > 100


@pytest.mark.parametrize("system", ["gathers", "lacks the call", "forbids it"])
def test_many_small_chunks_fill_just_their_span(system, monkeypatch):
    rng = np.random.default_rng(2)
    chunks = [rng.bytes(size) for size in rng.integers(1, 900, 2500)]
    chunks[7], size = b"", sum(map(len, chunks)) - len(chunks[7])
    if system != "gathers":
        call = (lambda *_: -1) if system == "forbids it" else None
        monkeypatch.setattr(_gather, "_system_call", lambda: call)
    assert _gather.gather(chunks, np.empty(size, np.uint8)) == (system == "gathers")
    cargo = Held(chunks, [_wire.BITSHUFFLE_LZ4] * len(chunks), [None] * len(chunks))
    ring = bytearray(size + 2)
    assert not cargo.copy_to(memoryview(ring)[1:-1], cargo.columns())
    assert ring == b"".join([b"\0", *chunks, b"\0"])


def test_cuts_cover_every_frame_and_keep_to_the_limits(tmp_path):
    rng = np.random.default_rng(1)
    for _ in range(100):
        cargo, _ = random_cargo(rng, "memory", tmp_path)
        aim, limit, most = rng.integers(1, 40_064), 40_064 + rng.integers(200), rng.integers(1, 9)
        parts = list(cuts(cargo.columns(), lambda aim=aim: aim, limit, most))
        assert [i for part, _ in parts for i in range(part.start, part.stop)] == [
            *range(len(cargo))
        ]
        for part, size in parts:
            piece = cargo.cut(part)
            request, _ = piece.request(piece.columns(), _wire.headers(0, piece.columns()))
            assert len(request) - _wire.ENVELOPE_BYTES <= size <= limit
            assert len(piece) <= most
            assert size <= aim or len(set(map(id, piece.chunks))) == 1


def test_arrays_are_lifted_out_of_a_response_and_all_else_stays():
    rng = np.random.default_rng(2)
    arrays = [rng.bytes(size) for size in (8, 200, 70_000, 16)]

    def response(data):
        patterns = [
            {"arrays": [{"quantity": 1, "data": each} for each in pair], "invalid_pixels": [0, 999]}
            for pair in (data[:2], data[2:])
        ]
        errors = [{"index": 1, "status": 1, "message": "bad"}]
        results = {"frame_ids": [5, 2**40], "errors": errors, "patterns": patterns}
        return message("IntegrateResponse", results=results)

    whole = response(arrays).SerializeToString()
    rest, lifted = _wire.lift_arrays(whole)
    assert lifted == arrays
    assert response([b"0", b"1", b"2", b"3"]) == message_class("IntegrateResponse").FromString(rest)
    for size in (1, 3, 100, len(whole) - 1):
        with pytest.raises(powderd.ProtocolError):
            _wire.lift_arrays(whole[:size])
