"""powderd.chunks and powderd.Chunk on every codec and layout, and on random mixes of them."""

import io
import os
import pickle

import h5py
import hdf5plugin
import numpy as np
import pytest
from chunk_checks import FRAMES, SCAN, SHAPE, check, counting, may_be_slow

import powderd
from powderd import InvalidInputError
from powderd._scans import storage
from support.scans import (
    DAEMON_CODECS,
    DATA,
    create,
    random_scan,
    store,
    write_data,
    write_virtual,
)

pytestmark = pytest.mark.usefixtures("slowness")


@may_be_slow
@pytest.mark.parametrize("seeds", [range(8), range(8, 16)], ids=str)
def test_random_layouts_give_the_bits_of_plain_frames(routed_client, tmp_path, seeds):
    geometry = SCAN.register(routed_client)
    more = int(os.environ.get("POWDERD_TEST_ROUNDS", "1"))
    for seed in [seed + 16 * extra for extra in range(more) for seed in seeds]:
        rng = np.random.default_rng([seed, routed_client.uses_ring])
        frames = FRAMES[: rng.integers(1, 11)].astype(rng.choice(["u1", "u2", "i4", "u4", "f4"]))
        scan = random_scan(tmp_path / str(seed), frames, rng, damage=seed % 2)
        with h5py.File(scan.path) as file:
            found = powderd.chunks(file[scan.dataset])
        assert {os.path.basename(path) for path in found.absent_files} == scan.absent, scan.story
        assert found.shape == frames.shape
        assert found.dtype == frames.dtype or len(scan.missing) == len(frames)
        part = slice(rng.integers(2), None, rng.choice([1, 1, 2, -1]))
        monitor = rng.uniform(1, 2, len(frames))[part]
        plain = [None if i in scan.missing else frame for i, frame in enumerate(frames)][part]
        expected = geometry.integrate(plain, monitor=monitor)
        result = geometry.integrate(pickle.loads(pickle.dumps(found[part])), monitor=monitor)
        assert result.status.tolist() == expected.status.tolist(), (result.errors, scan.story)
        assert all(".h5" in error.message for error in result.errors)
        for name, array in expected.outputs.items():
            tolerance = 1e-12 * (frames.dtype.kind == "f")
            np.testing.assert_allclose(result.outputs[name], array, tolerance, 0, True, str(seed))


@pytest.mark.parametrize("codec", DAEMON_CODECS)
def test_every_codec_travels_undecoded(routed_client, tmp_path, codec):
    geometry = SCAN.register(routed_client)
    for depth in (1, 4):
        path = write_data(tmp_path / f"{depth}.h5", FRAMES, codec=codec, chunks=depth)
        with counting(h5py.Dataset, "__getitem__") as decoded:
            # The padded last chunk of a filter that does not compress might have skipped it.
            check(geometry.integrate(powderd.chunks(path, frames=slice(8))), FRAMES[:8])
        assert not decoded
        check(geometry.integrate(powderd.chunks(path)))


def test_every_encoding_can_be_sent_by_hand(routed_client):
    geometry = SCAN.register(routed_client)

    def stored(codec, depth=1):
        with h5py.File(io.BytesIO(), "w") as file:
            dataset = store(file, FRAMES, codec=codec, chunks=depth)
            file.flush()
            return dataset.id.read_direct_chunk((depth, 0, 0))[1]

    chunks = [
        powderd.Chunk(stored("bslz4")),
        powderd.Chunk(bytearray(FRAMES[1].tobytes()), "raw"),
        powderd.Chunk(stored("bszstd"), "bitshuffle-zstd"),
        powderd.Chunk(stored("bitshuffle"), "bitshuffle"),
        powderd.Chunk(stored("bitshuffle-small-blocks"), "bitshuffle", block_bytes=256),
        powderd.Chunk(stored("bslz4")[12:], "bitshuffle-lz4-headerless"),
        powderd.Chunk(stored("lz4-blocks"), "lz4"),
        powderd.Chunk(stored("lz4")[16:], "lz4-block"),
        powderd.Chunk(stored("bslz4", 3), frames=3),
        powderd.Chunk(stored("bszstd", 4), "bitshuffle-zstd", frames=4, wanted=[3, 0]),
    ]
    result = geometry.integrate(chunks, dtype="uint16", monitor=np.arange(1, 14))
    check(result, FRAMES[[1] * 8 + [3, 4, 5, 7, 4]])
    ratios = result.sum_normalization[:, 0] / result.sum_normalization[0, 0]
    np.testing.assert_allclose(ratios, np.arange(1, 14))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"encoding": "gzip"}, "lz4-block"),
        ({"frames": 0}, "frames"),
        ({"wanted": [1]}, "no frame 1"),
    ],
)
def test_a_wrong_chunk_is_refused(options, words):
    with pytest.raises(InvalidInputError, match=words):
        powderd.Chunk(b"", **options)


def test_chunks_without_a_header(geometry, tmp_path):
    with create(tmp_path / "a.h5") as file:
        dataset = store(file, FRAMES, unwritten=range(10))
        for index, chunk in enumerate(SCAN.chunks):
            dataset.id.write_direct_chunk((index, 0, 0), chunk[12:])
        check(geometry.integrate(dataset))  # While it is open for writing.


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"codec": "gzip", "chunks": 2}, "filters shuffle, deflate"),
        ({"chunks": (2, 20, 20)}, "not whole frames"),
        ({"codec": "raw", "chunks": None}, "not stored in chunks"),
    ],
)
@pytest.mark.parametrize("can_list", [True, False])
def test_other_layouts_warn_and_never_give_zeros(
    geometry, tmp_path, monkeypatch, options, words, can_list
):
    if not can_list:  # As with an old HDF5.
        monkeypatch.setattr(storage.ChunkIndex, "of", lambda *_: None)
    missing = [2, 3] if options["chunks"] else range(10)
    with create(tmp_path / "a.h5") as file:
        dataset = store(file, FRAMES, unwritten=missing, **options)
        if options["chunks"] == (2, 20, 20):
            dataset[2, :20, :20] = 1
    with h5py.File(tmp_path / "a.h5") as file, pytest.warns(powderd.SlowLayoutWarning, match=words):
        check(geometry.integrate(file[DATA]), missing=missing, naming="a.h5")


def test_a_chunk_above_the_message_limit_is_decoded_here(start_daemon, tmp_path):
    frames = np.resize(FRAMES, (1000, *SHAPE))
    path = write_data(tmp_path / "a.h5", frames, codec="raw", chunks=1000)
    with powderd.Client(start_daemon("cpu", "--max-message-size", 4 << 20).address) as client:
        check(SCAN.register(client).integrate(powderd.chunks(path)), frames)


@may_be_slow
@pytest.mark.parametrize("chunks", [(1, *SHAPE), (3, 20, 32)])
@pytest.mark.parametrize(
    "options",
    [
        hdf5plugin.Bitshuffle(),
        hdf5plugin.Blosc(),
        hdf5plugin.Blosc2(),
        hdf5plugin.Zstd(),
        hdf5plugin.BZip2(),
        {"compression": "lzf", "shuffle": True},
    ],
)
def test_the_newest_format_with_each_filter(cpu_client, tmp_path, options, chunks):
    with h5py.File(tmp_path / "data.h5", "w", libver="latest") as file:
        file.create_dataset(DATA, data=FRAMES, chunks=chunks, **options)
    parts = [(np.s_[k::2], "data.h5", DATA, FRAMES.shape, np.s_[k::2]) for k in (0, 1)]
    with h5py.File(tmp_path / "scan.h5", "w", libver="latest") as file:
        write_virtual(file, FRAMES.shape, FRAMES.dtype, parts)
    check(SCAN.register(cpu_client).integrate(powderd.chunks(tmp_path / "scan.h5")))
