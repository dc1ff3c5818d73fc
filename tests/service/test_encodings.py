"""Every encoding, as hdf5plugin writes it, gives the pixels that went in."""

import io
import struct

import h5py
import hdf5plugin
import numpy as np
import pytest
import scipy.sparse

from support import rpc
from support.proto import message
from support.reference import INTEGER_TYPES, varied_frames

BAD_CHUNK = 1


def stored(frames, **compression):
    """The one chunk that holds all of `frames`."""
    with h5py.File(io.BytesIO(), "w") as file:
        dataset = file.create_dataset("data", data=frames, chunks=frames.shape, **compression)
        file.flush()
        filter_mask, chunk = dataset.id.read_direct_chunk((0, 0, 0))
    assert filter_mask == 0
    return chunk


def encodings(frames, block):
    """The fields of a Chunk for each way to store `frames`, with blocks of `block` pixels."""
    block_bytes = block * frames.itemsize

    def shuffled(codec):
        return stored(frames, **hdf5plugin.Bitshuffle(nelems=block, cname=codec))

    ways = {
        "RAW": {"data": frames.tobytes()},
        "BITSHUFFLE_LZ4": {"data": shuffled("lz4")},
        "BITSHUFFLE_ZSTD": {"data": shuffled("zstd")},
        "BITSHUFFLE": {"data": shuffled("none"), "block_bytes": block_bytes},
        "BITSHUFFLE_LZ4_HEADERLESS": {"data": shuffled("lz4")[12:], "block_bytes": block_bytes},
        # Its blocks need not hold whole pixels.
        "LZ4": {"data": stored(frames, **hdf5plugin.LZ4(nbytes=block and block_bytes + 1))},
    }
    one_block = stored(frames, **hdf5plugin.LZ4())[16:]
    if len(one_block) < frames.nbytes:  # Otherwise the filter has stored it uncompressed.
        ways["LZ4_BLOCK"] = {"data": one_block}
    return [{"encoding": f"ENCODING_{name}", **fields} for name, fields in ways.items()]


@pytest.fixture
def pixels_of(client, daemon):
    """Integrates the fields of some Chunks with one bin a pixel."""

    def integrate(shape, dtype, chunks):
        geometry = client.register_matrix(scipy.sparse.identity(np.prod(shape)), shape=shape)
        pixel_type = f"PIXEL_TYPE_{np.dtype(dtype).name.upper()}"
        opening = rpc.opening(geometry, pixel_type=pixel_type, no_dummy=True)
        entries = [message("Chunk", frame_id=i, **fields) for i, fields in enumerate(chunks)]
        batch = message("IntegrateRequest", batch=message("ChunkBatch", chunks=entries))
        answers = rpc.integrate(channel, [opening, batch])
        assert answers.ids == list(range(len(chunks))), answers.details
        return answers

    with rpc.connect(daemon) as channel:
        yield integrate


def some_frames(rng, shape, dtype):
    if dtype == "float32":
        return (rng.poisson(0.3, (3, *shape)) * 0.25).astype(dtype)
    return varied_frames(rng, shape, dtype)


@pytest.mark.parametrize("dtype", [*INTEGER_TYPES, "float32"])
@pytest.mark.parametrize("shape", [(1, 5), (3, 11), (8, 13), (96, 128), (75, 131), (88, 201)])
def test_each_encoding_at_any_block_size(pixels_of, shape, dtype):
    frames = some_frames(np.random.default_rng(5), shape, dtype)
    chunks, expected = [], []
    for block in (0, 8, 1000, 1 << 17):
        for frame in frames:
            ways = encodings(frame[None], block)
            chunks += ways
            expected += [frame.ravel()] * len(ways)
    answers = pixels_of(shape, dtype, chunks)
    assert answers.errors == {}
    np.testing.assert_array_equal(answers.sums, expected)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint32", "float32"])
@pytest.mark.parametrize("shape", [(1, 2), (3, 11), (8, 13), (96, 128), (75, 131), (88, 201)])
def test_chunks_of_several_frames(pixels_of, shape, dtype):
    rng = np.random.default_rng(6)
    frames = some_frames(rng, shape, dtype)
    chunks, expected = [], []
    for block in (0, 24, 1 << 17):
        for way in encodings(frames, block):
            way["frames_in_chunk"] = len(frames)
            for index in rng.permutation(len(frames)):
                chunks.append({**way, "index_in_chunk": index})
                expected.append(frames[index].ravel())
                way.pop("data", None)
                way["same_as_previous"] = True
    answers = pixels_of(shape, dtype, chunks)
    assert answers.errors == {}
    np.testing.assert_array_equal(answers.sums, expected)


def test_a_bad_block_fails_only_the_frames_that_it_holds(pixels_of):
    shape = (64, 96)  # A block and a half.
    frames = np.random.default_rng(7).poisson(0.1, (4, *shape)).astype("uint16")
    data = bytearray(stored(frames, **hdf5plugin.Bitshuffle(cname="zstd")))
    (length,) = struct.unpack_from(">I", data, 12)
    data[12 + 4 + length + 4] ^= 1  # The second block's magic number.
    way = {"encoding": "ENCODING_BITSHUFFLE_ZSTD", "data": bytes(data), "frames_in_chunk": 4}
    answers = pixels_of(shape, "uint16", [{**way, "index_in_chunk": i} for i in range(5)])
    assert {index: error.message for index, error in answers.errors.items()} == {
        0: "frame 0: block 1 is not one zstd frame",
        1: "frame 1: block 1 is not one zstd frame",
        4: "frame 4: index_in_chunk is 4, but frames_in_chunk is 4",
    }
    np.testing.assert_array_equal(answers.sums[2:4], frames[2:].reshape(2, -1))


def test_chunks_that_are_cut_or_mislabelled_fail_alone(pixels_of):
    shape = (75, 131)
    frame = np.random.default_rng(8).poisson(0.1, (1, *shape)).astype("uint16")
    chunks = []
    for way in encodings(frame, 0):
        data = way["data"]
        damaged = [{"data": data[:length]} for length in (0, 11, 12, len(data) // 2, len(data) - 1)]
        damaged += [{"data": data + b"\0"}, {"frames_in_chunk": 2}, {"frames_in_chunk": 2**32 - 1}]
        if "block_bytes" in way:
            damaged.append({"block_bytes": 8190})
        for change in damaged:
            chunks += [way | change, way]
    answers = pixels_of(shape, "uint16", chunks)
    assert {i: error.status for i, error in answers.errors.items()} == dict.fromkeys(
        range(0, len(chunks), 2), BAD_CHUNK
    )
    assert (answers.sums[1::2] == frame.ravel()).all()


def test_zstd_taken_for_lz4_points_to_the_encoding(pixels_of):
    frame = np.random.default_rng(9).poisson(0.1, (1, 75, 131)).astype("uint16")
    data = stored(frame, **hdf5plugin.Bitshuffle(cname="zstd"))
    chunk = {"data": data, "encoding": "ENCODING_BITSHUFFLE_LZ4"}
    assert "is the encoding right?" in pixels_of((75, 131), "uint16", [chunk]).errors[0].message


def test_a_small_chunk_cannot_claim_a_huge_block(pixels_of):
    header = struct.pack(">QII", 128 * 2**23, 2**30, 1)
    way = {"encoding": "ENCODING_BITSHUFFLE_ZSTD", "frames_in_chunk": 2**23, "data": header + b"0"}
    (error,) = pixels_of((8, 8), "uint16", [way]).errors.values()
    assert "a block holds 1073741824 bytes of several frames; the limit is" in error.message


def test_a_block_as_long_as_its_pixels_is_stored_raw_only_in_filter_32004(pixels_of):
    literals = bytes(range(1, 48))
    block = b"\xf1\x20" + literals + b"\x01\x00\xc0" + bytes(12)
    planes = np.frombuffer(literals + literals[-1:] * 5 + bytes(12), np.uint8)
    assert len(block) == len(planes) == 64
    bits = np.unpackbits(planes.reshape(8, 8), axis=1, bitorder="little")
    chunk = struct.pack(">QII", 64, 8192, 64) + block
    ways = [{"encoding": f"ENCODING_{name}", "data": chunk} for name in ("BITSHUFFLE_LZ4", "LZ4")]
    sums = pixels_of((8, 8), "uint8", ways).sums
    assert sums.tolist() == [(2 ** np.arange(8) @ bits).tolist(), list(block)]
