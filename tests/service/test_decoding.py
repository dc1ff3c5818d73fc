"""Chunks that hdf5plugin wrote give the pixels that went in; bad ones fail alone."""

import struct

import h5py
import numpy as np
import pytest
import scipy.sparse

from powderd import Chunk, FrameStatus
from support.chunks import encode
from support.reference import INTEGER_TYPES, Scan, assert_sums, random_matrix, varied_frames


def one_bin_a_pixel(client, shape):
    """A geometry whose sums are the pixels themselves."""
    return client.register_matrix(scipy.sparse.identity(shape[0] * shape[1]), shape=shape)


def named(chunks):
    """So that they reach the daemon, whatever block size their headers give."""
    return [Chunk(chunk, "bitshuffle-lz4") for chunk in chunks]


def assert_decodes(geometry, frames, chunks):
    result = geometry.integrate(chunks, dtype=frames.dtype, dummy=False, outputs=["sum_signal"])
    assert result.errors == ()
    np.testing.assert_array_equal(result.sum_signal, frames.reshape(len(frames), -1))


@pytest.mark.parametrize("dtype", INTEGER_TYPES)
def test_short_blocks_and_raw_tails(client, dtype):
    rng = np.random.default_rng(1)
    block = 8192 // np.dtype(dtype).itemsize
    for pixels in (1, 7, 8, 9, block - 1, block, block + 1, block + 8, 2 * block + 77):
        frames = varied_frames(rng, (1, pixels), dtype)
        assert_decodes(one_bin_a_pixel(client, (1, pixels)), frames, encode(frames))


@pytest.mark.parametrize("dtype", INTEGER_TYPES)
def test_any_block_size_and_plain_pixels(client, dtype):
    shape = (131, 301)
    frames = varied_frames(np.random.default_rng(2), shape, dtype)
    geometry = one_bin_a_pixel(client, shape)
    for block in (8, 24, 1000, 2048, 16384, 1 << 18):
        assert_decodes(geometry, frames, named(encode(frames, block)))
    assert_decodes(
        geometry, frames, [chunk[:8] + bytes(4) + chunk[12:] for chunk in encode(frames)]
    )
    assert_decodes(geometry, frames, frames)


@pytest.mark.parametrize("dtype", INTEGER_TYPES)
def test_weighted_sums_of_mixed_encodings(client, dtype):
    rng = np.random.default_rng(3)
    shape = (97, 211)
    matrix, frames = random_matrix(rng, shape, 33), varied_frames(rng, shape, dtype)
    ways = [encode(frames), named(encode(frames, 64)), named(encode(frames, 1 << 16)), frames]
    mixed = [way[i] for i in range(len(frames)) for way in ways]
    result = client.register_matrix(matrix, shape=shape).integrate(mixed, dtype=dtype, dummy=False)
    assert_sums(result.sum_signal, matrix, frames.repeat(len(ways), axis=0))


def test_a_bin_of_saturated_pixels_does_not_overflow(client):
    shape = (512, 512)
    geometry = client.register_matrix(scipy.sparse.csc_matrix(np.ones((1, 512**2))), shape=shape)
    for dtype, value in [("uint32", 2**32 - 1), ("int32", -(2**31)), ("uint16", 65535)]:
        result = geometry.integrate(
            encode([np.full(shape, value, dtype)]), dtype=dtype, dummy=False
        )
        assert result.sum_signal.item() == value * 512**2
        assert result.intensity.item() == value


def with_first_block(chunk, block):
    (length,) = struct.unpack_from(">I", chunk, 12)
    return chunk[:12] + struct.pack(">I", len(block)) + block + chunk[16 + length :]


def filler(length, offset):
    """An LZ4 block of `length` bytes: a literal, a long match at `offset`, and 12 literals."""
    full, rest = divmod(length - 1 - 12 - 19, 255)
    return b"\x1f\x00" + struct.pack("<H", offset) + b"\xff" * full + bytes([rest, 0xC0, *[0] * 12])


DAMAGE = {
    "empty": lambda c: b"",
    "header cut": lambda c: c[:11],
    "only a header": lambda c: c[:12],
    "cut in a block": lambda c: c[: len(c) // 2],
    "cut in the tail": lambda c: c[:-1],
    "a byte too many": lambda c: c + b"\0",
    "size 0": lambda c: bytes(8) + c[8:],
    "size 2**63": lambda c: struct.pack(">Q", 2**63) + c[8:],
    "size of another type": lambda c: struct.pack(">Q", 75 * 131 * 4) + c[8:],
    "block size no multiple of 8": lambda c: c[:8] + struct.pack(">I", 8190) + c[12:],
    "block length 0": lambda c: with_first_block(c, b""),
    "block length 2**32 - 1": lambda c: c[:12] + b"\xff" * 4 + c[16:],
    "offset 0": lambda c: with_first_block(c, filler(8192, 0)),
    "offset before the block": lambda c: with_first_block(c, filler(8192, 2)),
    "decodes short": lambda c: with_first_block(c, filler(8191, 1)),
    "decodes long": lambda c: with_first_block(c, filler(8193, 1)),
    "endless length": lambda c: with_first_block(c, b"\xff" * 3000),
    "ends on a match": lambda c: with_first_block(c, filler(8204, 1)[:-13]),
}


def test_the_block_that_is_damaged_below_is_sound(client):
    scan = Scan.make(count=3)
    chunk = with_first_block(scan.chunks[2], filler(8192, 1))
    scan.frames[2].flat[:4096] = 0
    scan.check(scan.register(client).integrate(chunk, dtype="uint16").sum_signal, [2])


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_bad_chunk_fails_only_its_frame(client, damage):
    scan = Scan.make(count=9)
    bad = [0, 4, 8]  # One of each density, at either end and in the middle.
    chunks = [DAMAGE[damage](c) if i in bad else c for i, c in enumerate(scan.chunks)]
    result = scan.register(client).integrate(named(chunks), dtype="uint16", error_model="poisson")

    assert [(e.index, e.status) for e in result.errors] == [(i, FrameStatus.BAD_CHUNK) for i in bad]
    assert all(error.message.startswith(f"frame {error.index}: ") for error in result.errors)
    assert all(np.isnan(array[bad]).all() for array in result.outputs.values())
    good = result.status == 0
    scan.check(result.sum_signal[good], good)


def test_a_chunk_cut_at_any_length_fails(client):
    scan = Scan.make(count=1)
    chunk = scan.chunks[0]
    cuts = [chunk[:length] for length in range(len(chunk) + 1)]
    result = scan.register(client).integrate(cuts, dtype="uint16")
    assert result.status.tolist() == [FrameStatus.BAD_CHUNK] * len(chunk) + [0]
    scan.check(result.sum_signal[-1:])


def test_plain_pixels_of_the_wrong_size_fail(client):
    scan = Scan.make(count=1)
    plain = scan.frames[0].tobytes()
    chunks = [(1, plain[:-2]), (1, plain), (1, plain + bytes(2)), (1, b"")]
    result = scan.register(client).integrate(chunks, dtype="uint16")
    assert result.status.tolist() == [1, 0, 1, 1]
    scan.check(result.sum_signal[1:2])


def test_flipped_bits_get_the_same_verdict_on_every_device(client, cpu_client):
    rng, scan = np.random.default_rng(4), Scan.make(count=3)
    chunks = []
    for trial in range(600):
        chunk = bytearray(scan.chunks[trial % 3])
        chunk[rng.integers(len(chunk))] ^= 1 << int(rng.integers(8))
        chunks += named([chunk, scan.chunks[trial % 3]])
    here, there = (scan.register(c).integrate(chunks, dtype="uint16") for c in (client, cpu_client))

    assert 0 < len(here.errors) < 600
    np.testing.assert_array_equal(here.status, there.status)
    np.testing.assert_array_equal(here.sum_signal, there.sum_signal)
    scan.check(here.sum_signal[1::2], np.arange(600) % 3)


@pytest.mark.parametrize(
    "name",
    [
        "eiger4m_u32_protein_dense.h5",
        "eiger2_1m_u32_dark_20frames.h5",
        "dectris_eiger1_1m_u16_testmode_bslz4.h5",
        "dectris_eiger2_500k_u16_simread_bslz4.h5",
        "dectris_eiger2_500k_u32_simread_bslz4.h5",
    ],
)
def test_real_frames_give_the_sums_of_their_pixels(client, data_dir, name):
    with h5py.File(data_dir / "frames" / name) as file:
        dataset = file["entry/data/data"]
        frames = dataset[:2]
        chunks = [dataset.id.read_direct_chunk((i, 0, 0)) for i in range(len(frames))]
    top, pixels = np.iinfo(frames.dtype).max, frames[0].size
    columns = np.ones(pixels, np.float32), np.arange(pixels) % 997, np.arange(pixels + 1)
    matrix = scipy.sparse.csc_matrix(columns, shape=(997, pixels))
    geometry = client.register_matrix(matrix, shape=frames.shape[1:])
    result = geometry.integrate(chunks, dtype=frames.dtype)
    client.delete_geometry(geometry)

    assert_sums(result.sum_signal, matrix, np.where(frames == top, 0, frames), tolerance=0)
    np.testing.assert_array_equal(result.invalid_pixels, (frames == top).sum(axis=(1, 2)))
