"""What is Python's own in powderd.chunks and Chunk. The scans of ../cli go through it too."""

import io
import os
import pickle
import subprocess
import sys
import warnings

import h5py
import hdf5plugin
import numpy as np
import pytest
from chunk_checks import FRAMES, SCAN, SHAPE, check

import powderd
from powderd import FrameStatus, InvalidInputError
from support.reference import Scan, assert_sums
from support.scans import DATA, create, random_scan, store, write_data, write_master, write_virtual

pytestmark = pytest.mark.filterwarnings("error")
DETECTOR = "entry/instrument/detector"


def test_random_picks_of_random_layouts_give_the_bits_of_plain_frames(routed_client, tmp_path):
    warnings.simplefilter("ignore", UserWarning)
    geometry = SCAN.register(routed_client)
    for seed in range(12 * int(os.environ.get("POWDERD_TEST_ROUNDS", "1"))):
        rng = np.random.default_rng([seed, routed_client.uses_ring])
        frames = FRAMES[: rng.integers(2, 11)].astype(rng.choice(["u1", "u2", "i4", "u4"]))
        scan = random_scan(tmp_path / str(seed), frames, rng, damage=seed % 2)
        with h5py.File(scan.path) as file:
            found = powderd.chunks(file[scan.dataset])
        assert {os.path.basename(path) for path in found.absent_files} == scan.absent, scan.story
        assert found.shape == frames.shape
        assert found.dtype == frames.dtype or len(scan.missing) == len(frames)
        some = rng.integers(-len(frames), len(frames), 12)
        part = some if seed % 3 else slice(rng.integers(2), None, rng.choice([1, 2, -1]))
        numbers = np.arange(len(frames))[part]
        options = {"monitor": rng.uniform(1, 2, len(numbers)), "merge": rng.choice([1, 1, 3])}
        plain = [None if number in scan.missing else frames[number] for number in numbers]
        expected = geometry.integrate(plain, **options)
        result = geometry.integrate(pickle.loads(pickle.dumps(found[part])), **options)
        assert found[part].index.tolist() == numbers.tolist()
        assert result.index.tolist() == expected.index.tolist()
        assert [each.index for each in result.errors] == [each.index for each in expected.errors]
        assert all(".h5" in error.message for error in result.errors)
        for name, array in expected.outputs.items():
            np.testing.assert_array_equal(result.outputs[name], array, f"{seed}: {scan.story}")


def test_a_master_by_any_handle_keeps_the_rows_of_absent_files(geometry, tmp_path):
    files = write_master(path := tmp_path / "ä b_master.h5", FRAMES, [3, 3, 3, 1])
    files[1].unlink()
    with h5py.File(path) as master:
        for source in (master, master["entry"], master["entry/data"], path, f"{path}::entry"):
            with pytest.warns(UserWarning, match="3 frames from 3 on are missing") as caught:
                scan = powderd.chunks(source)
            assert caught[0].filename == __file__
            assert scan.absent_files == (str(files[1]),)
            check(geometry.integrate(scan), missing=[3, 4, 5], naming=files[1].name)
    assert not [fd for fd in os.scandir("/proc/self/fd") if str(tmp_path) in os.path.realpath(fd)]


def test_each_scan_of_a_stream_has_its_files_mask_and_limit(geometry, tmp_path):
    mask = np.random.default_rng(0).random(SHAPE) < 0.2
    limit = int(np.median(FRAMES[FRAMES > 0]))
    for name, fields in [("a", {"pixel_mask": mask * 1}), ("b", {"saturation_value": limit})]:
        with h5py.File(write_data(tmp_path / f"{name}.h5", FRAMES), "a") as file:
            file.create_group(DETECTOR).update(fields)
    masked, limited = (powderd.chunks(tmp_path / f"{name}.h5") for name in "ab")
    frames = [masked, FRAMES[0], limited, masked[:2], masked[2:4]]
    counted = [FRAMES * ~mask, FRAMES[:1], FRAMES * (limit >= FRAMES), FRAMES[:4] * ~mask]
    result = geometry.integrate(iter(frames))
    assert_sums(result.sum_signal, SCAN.matrix, np.concatenate(counted))
    assert result.invalid_pixels[:11].tolist() == [
        SCAN.matrix[:, mask.ravel()].getnnz(0).astype(bool).sum()
    ] * 10 + [0]
    # A group may span streams.
    merged = geometry.integrate(frames, merge=5)
    np.testing.assert_allclose(merged.sum_signal, result.sum_signal.reshape(5, 5, -1).sum(1), 1e-14)
    check(geometry.integrate(masked, mask_only=True))


def test_the_gaps_between_modules_are_left_out(geometry, tmp_path):
    write_data(tmp_path / "all.h5", FRAMES)
    parts = [(at, "all.h5", DATA, FRAMES.shape, at) for at in (np.s_[..., :25], np.s_[..., 31:])]
    with create(tmp_path / "a.h5") as file:
        write_virtual(file, FRAMES.shape, "u2", parts, fill=7)
    with pytest.warns(powderd.SlowLayoutWarning, match="not whole frames"):
        scan = powderd.chunks(tmp_path / "a.h5")
    assert np.flatnonzero(scan.gaps.all(axis=0)).tolist() == list(range(25, 31))
    check(geometry.integrate(scan), FRAMES * ~scan.gaps)


def test_what_the_first_frames_showed_is_forgotten_when_the_file_changes(geometry, tmp_path):
    noisy = FRAMES.astype("i2") - np.random.default_rng(0).integers(0, 9, FRAMES.shape, "i2")
    marked = FRAMES.astype("i2")
    marked[:, 5:9] = -1
    for when, frames, counted in [(1, noisy, noisy), (2, marked, marked.clip(0))]:
        os.utime(path := write_data(tmp_path / "a.h5", frames, codec="raw"), (when, when))
        for _ in range(2):
            check(geometry.integrate(powderd.chunks(path)), counted)
    check(geometry.integrate(powderd.chunks(path), min_valid=-np.inf), marked)


def test_channels_and_frames_are_selected(geometry, tmp_path):
    with create(path := tmp_path / "a.h5") as file:
        data = store(file, np.stack([FRAMES, FRAMES[::-1]], 1), chunks=(3, 2, *SHAPE))
        file["entry/data/channel"] = ["threshold_1", "threshold_2"]
        # While it is open for writing.
        check(geometry.integrate(powderd.chunks(data, channel=0)))
        check(geometry.integrate(powderd.chunks(data, channel="all")), data[()].reshape(-1, *SHAPE))
    scan = powderd.chunks(path, channel="threshold_2", frames=range(1, 10, 3))
    assert (scan.shape, scan.dtype, scan.index.tolist()) == ((3, *SHAPE), "u2", [1, 4, 7])
    result = geometry.integrate([scan, None, scan[:0], scan[[2, 2]]], monitor=[1] * 6)
    check(result, FRAMES[[8, 5, 2, 0, 2, 2]], [3])
    for frames in (np.s_[2:99], np.s_[-3:], np.s_[::-4], np.s_[5:5], np.s_[1:8:3]):
        assert powderd.chunks(path, channel=1, frames=frames).index.tolist() == [*range(10)][frames]


def test_a_slice_may_pass_over_the_darks_of_a_scan(geometry, tmp_path):
    with h5py.File(write_data(path := tmp_path / "a.h5", FRAMES), "a") as file:
        file[f"{DETECTOR}/image_key"] = [2, 2] + [0] * 8
    with pytest.raises(InvalidInputError, match="image_key"):
        powderd.chunks(path)
    check(geometry.integrate(powderd.chunks(path, frames=slice(2, None))), FRAMES[2:])


def test_a_chunk_that_decodes_too_short_fails_its_frame(geometry, tmp_path):
    with create(path := tmp_path / "a.h5") as file:
        dataset = store(file, FRAMES, codec="gzip")
        short = store(file, FRAMES[:, :20], "short", codec="gzip")
        dataset.id.write_direct_chunk((4, 0, 0), short.id.read_direct_chunk((4, 0, 0))[1])
    with pytest.warns(powderd.SlowLayoutWarning):
        scan = powderd.chunks(f"{path}::{DATA}")
    check(geometry.integrate(scan), missing=[4], naming="a.h5", status=FrameStatus.BAD_CHUNK)


@pytest.mark.parametrize("chunks", [2, (2, 20, 20), None])
def test_a_dataset_with_no_file_is_read_through_h5py_and_gives_no_zeros(geometry, chunks):
    missing = [2, 3] if chunks else range(10)
    with h5py.File(io.BytesIO(), "w") as file:
        dataset = store(file, FRAMES, codec="raw", chunks=chunks, unwritten=missing)
        if chunks == (2, 20, 20):
            dataset[2, :20, :20] = 1
        with pytest.warns(powderd.SlowLayoutWarning, match="h5py"):
            check(geometry.integrate(dataset), missing=missing)
            check(geometry.integrate(powderd.chunks(file)), missing=missing)
            both = store(file, np.stack([FRAMES, FRAMES[::-1]], 1), "both")
            check(geometry.integrate(powderd.chunks(both, channel=1)[::-1]))
        with pytest.raises(InvalidInputError, match="2 channels"):
            powderd.chunks(both)


def test_files_that_another_process_holds_and_a_changed_directory(geometry, tmp_path, monkeypatch):
    (data,) = write_master(tmp_path / "a_master.h5", FRAMES, [10])
    script = "import h5py, sys; file = h5py.File(sys.argv[1], 'r+'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    monkeypatch.chdir(tmp_path)
    with subprocess.Popen([sys.executable, "-c", script, data], **pipes) as writer:
        writer.stdout.readline()
        with h5py.File("a_master.h5") as master:
            by_path = powderd.chunks("a_master.h5")
            monkeypatch.chdir("/")
            check(geometry.integrate(powderd.chunks(master)))
            check(geometry.integrate(by_path))
        writer.communicate(b"\n")


def test_mistakes_are_named(geometry, tmp_path):
    path = write_data(tmp_path / "a.h5", FRAMES)
    with h5py.File(path, "a") as file:
        store(file, FRAMES.swapaxes(1, 2), "turned")
        store(file, np.stack([FRAMES] * 2, 1), "both")
    for location, choice, options, words in [
        (path, {}, {}, r"(?s)name one.*/entry/data/data.*/turned"),
        (f"{path}::both", {}, {}, "give channel a number"),
        (f"{path}::entry", {"frames": range(11)}, {}, "10 frames, and no frame 10"),
        (f"{path}::turned", {}, {}, "61 x 37 but .* 37 x 61"),
        (f"{path}::entry", {}, {"dtype": "uint32"}, "uint16 but the stream is uint32"),
        (f"{path}::entry", {}, {"monitor": [1, 2]}, "2 values for 10"),
        (f"{path}::entry", {}, {"monitor": iter([1, 2])}, "no value for frame 2"),
        (tmp_path / "absent.h5", {}, {}, "absent.h5"),
        (__file__, {}, {}, "not an HDF5 file"),
    ]:
        with pytest.raises(InvalidInputError, match=words):
            geometry.integrate(powderd.chunks(location, **choice), **options)
    with pytest.raises(InvalidInputError, match="closed"):
        powderd.chunks(file)
    with pytest.raises(TypeError, match="ndarray"):
        powderd.chunks(FRAMES)
    scan = powderd.chunks(f"{path}::entry")
    write_data(path, FRAMES.swapaxes(1, 2))
    stream = geometry.stream([FRAMES[0], scan])
    check(next(stream), FRAMES[:1])
    with pytest.raises(InvalidInputError, match="37 x 61 but frames are 61 x 37"):
        next(stream)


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


@pytest.mark.parametrize("form", [bytes, bytearray, lambda data: (0, data), powderd.Chunk])
@pytest.mark.parametrize("block_bytes", [1024, 4096, 64 * 80 * 2])
def test_filter_32004_is_not_taken_for_bitshuffle(cpu_client, form, block_bytes):
    scan = Scan.make(count=1, shape=(64, 80))  # Whole groups of 8 pixels, so it would decode.

    def stored(codec):
        with h5py.File(io.BytesIO(), "w") as file:
            dataset = file.create_dataset("a", data=scan.frames[0], chunks=scan.shape, **codec)
            file.flush()
            return dataset.id.read_direct_chunk((0, 0))[1]

    plain = stored(hdf5plugin.LZ4(block_bytes))
    shuffled, usual = (stored(hdf5plugin.Bitshuffle(n)) for n in (block_bytes // 2, 0))
    assert plain[:12] == shuffled[:12]
    named = [powderd.Chunk(plain, "lz4"), powderd.Chunk(shuffled, "bitshuffle-lz4")]
    chunks = [form(usual), form(plain), *named]
    result = scan.register(cpu_client).integrate(chunks, dtype=scan.frames.dtype)
    assert result.status.tolist() == [0, FrameStatus.BAD_CHUNK, 0, 0]
    assert 'Chunk(data, "lz4")' in result.errors[0].message
    assert np.isnan(result.sum_signal[1]).all()
    assert_sums(result.sum_signal[[0, 2, 3]], scan.matrix, scan.frames[[0] * 3])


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
