"""The filters that `powder` decodes itself, and the newer file formats. No plugin is loaded."""

import os

import h5py
import hdf5plugin
import numpy as np
import pytest
from small_scans import DECODED, draw

from support.scans import DATA, write_virtual

NO_PLUGINS = {**os.environ, "HDF5_PLUGIN_PRELOAD": "::"}
SHAPE = (41, 53)
FILTERS = {
    "blosc": hdf5plugin.Blosc(),
    "blosc2": hdf5plugin.Blosc2(),
    "zstd": hdf5plugin.Zstd(),
    "lzf": {"compression": "lzf"},
    "bzip2": hdf5plugin.BZip2(),
    "gzip": {"compression": "gzip"},
}
VARIANTS = {
    **{
        f"blosc-{name}-{shuffle}": hdf5plugin.Blosc(name, shuffle=shuffle)
        for name, shuffle in [("blosclz", 1), ("lz4hc", 2), ("snappy", 1), ("zlib", 0), ("zstd", 2)]
    },
    **{
        f"blosc2-{name}-{shuffle}": hdf5plugin.Blosc2(name, filters=shuffle)
        for name, shuffle in [("lz4", 2), ("lz4hc", 1), ("zlib", 0), ("zstd", 3)]
    },
    "blosc-level-0": hdf5plugin.Blosc(clevel=0),
    "blosc2-level-0": hdf5plugin.Blosc2(clevel=0),
    "shuffle-zstd-checksum": {"shuffle": True, "fletcher32": True, **hdf5plugin.Zstd()},
    "shuffle-lzf": {"shuffle": True, "compression": "lzf"},
    "checksum": {"fletcher32": True},
    "scaleoffset-lzf": {"scaleoffset": 0, "compression": "lzf"},
}


@pytest.fixture(scope="module", autouse=True)
def pinned_libraries(bin_dir):
    if b"libhdf5_serial.so.103" in (bin_dir / "powder").read_bytes():
        pytest.skip("needs HDF5 2 and Blosc2, and this build has the distribution's HDF5 1.10")


def write(job, frames, options, chunks=None, libver="earliest"):
    with h5py.File(job.scan, "w", libver=libver) as file:
        file.create_dataset(DATA, data=frames, chunks=chunks or (1, *frames.shape[1:]), **options)
    return frames


def stored(path, start, name=DATA):
    with h5py.File(path) as file:
        skipped, chunk = file[name].id.read_direct_chunk(start)
    assert skipped == 0
    return chunk


def replace(job, chunks):
    with h5py.File(job.scan, "r+") as file:
        for frame, chunk in chunks.items():
            file[DATA].id.write_direct_chunk((frame, 0, 0), chunk)


def counts(frames, dtype="u4", seed=0):
    return (draw(frames, shape=SHAPE, seed=seed) // 30 + 1).astype(dtype)


@pytest.mark.parametrize(
    ("chunks", "dtype"), [(None, "u2"), ((3, *SHAPE), "f8"), ((2, 16, 20), ">i4")]
)
@pytest.mark.parametrize("name", FILTERS)
def test_frames_and_tiles(pixel_job, name, chunks, dtype):
    frames = write(pixel_job, counts(7, dtype), FILTERS[name], chunks, libver="latest")
    remarks = pixel_job.expect(frames, env=NO_PLUGINS)
    assert DECODED in remarks
    assert "one core" not in remarks


@pytest.mark.parametrize("name", VARIANTS)
def test_codecs_and_chains(pixel_job, name):
    frames = write(pixel_job, counts(2), VARIANTS[name])
    remarks = pixel_job.expect(frames, env=NO_PLUGINS)
    assert ("one core" in remarks) == name.startswith("scaleoffset")


@pytest.mark.parametrize(
    "chain",
    [
        [(3, ()), (2, ()), (32015, ())],  # The checksum first, as netCDF has it.
        [(32008, (0, 0)), (32000, ())],
        [(32000, ()), (307, ())],
    ],
)
def test_chains_in_other_orders(pixel_job, chain):
    frames = counts(2, "u1")
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_chunk((1, *SHAPE))
    for number, values in chain:
        creation.set_filter(number, h5py.h5z.FLAG_OPTIONAL, values)
    with h5py.File(pixel_job.scan, "w") as file:
        space = h5py.h5s.create_simple(frames.shape)
        h5py.h5d.create(file.id, b"data", h5py.h5t.STD_U8LE, space, creation)
        file["data"][...] = frames
    pixel_job.expect(frames, env=NO_PLUGINS)


@pytest.mark.parametrize("name", ["blosc", "blosc2", "lzf"])
def test_frames_of_noise_and_of_zeros(pixel_job, name):
    frames = np.random.default_rng(0).integers(0, 255, (3, *SHAPE), "u1")
    frames[1] = 0
    pixel_job.expect(write(pixel_job, frames, {"shuffle": True, **FILTERS[name]}), env=NO_PLUGINS)


@pytest.mark.parametrize("name", FILTERS)
def test_a_chunk_of_another_size_or_a_cut_one_fails_alone(pixel_job, name):
    job, others = pixel_job, {}
    for frame, rows in [(1, 40), (2, 42), (3, 4100)]:
        write(job, np.ones((1, rows, SHAPE[1]), "u4"), FILTERS[name])
        others[frame] = stored(job.scan, (0, 0, 0))
    frames = write(job, counts(8), FILTERS[name])
    whole = stored(job.scan, (4, 0, 0))
    replace(job, {**others, 4: whole[: len(whole) // 2], 5: b"\xff" * 200, 6: whole[:1]})
    assert "scan.h5" in job.expect(frames, failed=range(1, 7), env=NO_PLUGINS)


@pytest.mark.parametrize("name", FILTERS)
def test_damaged_bytes_fail_a_frame_or_leave_the_run_alive(pixel_job, name):
    """Only a checksum finds all damage. Without one, it must be no more than that frame's."""
    job, rng = pixel_job, np.random.default_rng(1)
    for checksum in (True, False):
        frames = write(job, counts(1).repeat(300, 0), {"fletcher32": checksum, **FILTERS[name]})
        whole, damaged = stored(job.scan, (0, 0, 0)), {}
        for frame in range(1, 299):
            chunk = bytearray(whole)
            # Headers are at the start, and Blosc2's index is at the end.
            chunk[rng.integers(-90, 220)] ^= int(rng.integers(1, 256))
            damaged[frame] = bytes(chunk)
        replace(job, damaged)
        if checksum:
            job.expect(frames, failed=damaged, env=NO_PLUGINS)
        else:
            job.run(check=3, env=NO_PLUGINS)
            assert list(job["frames/status"][[0, -1]]) == [0, 0]


@pytest.mark.parametrize("together", [1, 3])
def test_blosc2_in_blocks_that_reach_past_the_frame(pixel_job, together):
    frames = draw(3, "u4", (531, 617))
    write(pixel_job, frames, FILTERS["blosc2"], (together, 531, 617))
    chunk = stored(pixel_job.scan, (0, 0, 0))
    assert int.from_bytes(chunk[30:38], "big") > frames[:together].nbytes, "the size with padding"
    pixel_job.expect(frames, env=NO_PLUGINS)


def test_a_blosc2_chunk_that_is_marked_as_never_written_fails(pixel_job):
    frames = write(pixel_job, counts(2), FILTERS["blosc2"])
    chunk = bytearray(stored(pixel_job.scan, (1, 0, 0)))
    index = int.from_bytes(chunk[11:15], "big") + int.from_bytes(chunk[39:47], "big")
    assert chunk[index + 32 : index + 40] == bytes(8), "the offset of the only piece"
    chunk[index + 39] = 0x84
    replace(pixel_job, {1: bytes(chunk)})
    pixel_job.expect(frames, failed=[1], env=NO_PLUGINS)


def test_blosc2_does_not_look_for_plugins_of_its_own(pixel_job):
    frames = write(pixel_job, counts(2), FILTERS["blosc2"])
    chunk = bytearray(stored(pixel_job.scan, (1, 0, 0)))
    piece = int.from_bytes(chunk[11:15], "big")
    chunk[piece + 2], chunk[piece + 22] = chunk[piece + 2] & 31 | 6 << 5, 37  # JPEG 2000.
    replace(pixel_job, {1: bytes(chunk)})
    assert "codec 37" in pixel_job.expect(frames, failed=[1], env=NO_PLUGINS)
    chunk = bytearray(stored(pixel_job.scan, (0, 0, 0)))
    chunk[piece + 16] = 35  # bytedelta.
    replace(pixel_job, {1: bytes(chunk)})
    assert "filter 35" in pixel_job.expect(frames, failed=[1], env=NO_PLUGINS)


@pytest.mark.parametrize("name", FILTERS)
def test_an_image(pixel_job, name):
    image = counts(1, "f4")[0]
    path = pixel_job.save("image.h5", image, chunks=(32, 32), **FILTERS[name])
    pixel_job.expect_image(path, image)


@pytest.mark.parametrize("name", [*FILTERS, "bitshuffle"])
def test_monitors_ids_and_names(pixel_job, name):
    job, options = pixel_job, FILTERS.get(name, hdf5plugin.Bitshuffle())
    frames, ids = counts(1).repeat(200, 0), np.delete(np.arange(1, 202), 50)
    with h5py.File(job.scan, "w") as file:
        file.create_dataset(DATA, data=frames, chunks=(1, *SHAPE), **options)
        instrument = file.create_group("entry/instrument")
        instrument.attrs["NX_class"] = "NXinstrument"
        instrument.create_dataset("name", data=np.array([b"ID11"], "S400"), **options)
        instrument.create_dataset("NDAttributes/NDArrayUniqueId", data=ids, **options)
    job.expect(counts(1).repeat(201, 0), missing=[50], env=NO_PLUGINS)
    assert job["instrument/name"] == b"ID11"

    write(job, frames, {})
    monitor = job.save("i0.h5", ids % 3 + 1.0, chunks=(64,), **options)
    job.run("--monitor", monitor, env=NO_PLUGINS)
    np.testing.assert_array_equal(job["monitor/data"], ids % 3 + 1.0)


def test_channels_that_share_their_chunks(pixel_job):
    frames = write(pixel_job, counts(12).reshape(4, 3, *SHAPE), FILTERS["zstd"], (3, 2, *SHAPE))
    pixel_job.expect(frames.reshape(12, *SHAPE), "--channel", "all", env=NO_PLUGINS)


def test_many_runs_of_frames_keep_their_order(pixel_job):
    frames = draw(90, "u4", (256, 300))
    pixel_job.expect(write(pixel_job, frames, FILTERS["blosc"], (7, 256, 300)), env=NO_PLUGINS)
    pixel_job.expect(frames, "--frames", "3::4", numbers=range(3, 90, 4), env=NO_PLUGINS)


@pytest.mark.parametrize("libver", ["v112", "v114", "latest"])
def test_virtual_datasets_in_newer_formats(pixel_job, libver):
    job, frames, parts = pixel_job, counts(150), []
    scattered = np.sort(np.random.default_rng(0).permutation(np.arange(100, 150))[:20])
    places = [np.s_[turn:100:2, rows] for turn in (0, 1) for rows in (np.s_[:20], np.s_[20:])]
    places += [list(scattered), list(np.setdiff1d(np.arange(100, 150), scattered))]
    # The newest format stores a name only once for the mappings that share it.
    for number, (where, options) in enumerate(zip(places, FILTERS.values(), strict=True)):
        source, name, held = f"part{number // 3}.h5", f"data{number % 3}", frames[where]
        with h5py.File(job.folder / source, "a", libver=libver) as file:
            file.create_dataset(name, data=held, chunks=(4, *held.shape[1:]), **options)
        parts.append((where, source, name, held.shape))
    with h5py.File(job.scan, "w", libver=libver) as file:
        write_virtual(file, frames.shape, frames.dtype, parts)
    job.expect(frames, env=NO_PLUGINS)
    (job.folder / "part1.h5").unlink()
    job.expect(frames, missing=[*range(1, 100, 2), *range(100, 150)], env=NO_PLUGINS)


@pytest.mark.parametrize("swmr", [False, True])
@pytest.mark.parametrize("options", [hdf5plugin.Bitshuffle(), FILTERS["blosc2"]])
def test_the_newest_format_while_it_is_written(pixel_job, options, swmr):
    frames = counts(6)
    with h5py.File(pixel_job.scan, "w", libver="latest") as file:
        layout = {"chunks": (1, *SHAPE), "maxshape": (None, *SHAPE)}
        dataset = file.create_dataset(DATA, data=frames[:2], **layout, **options)
        if swmr:
            file.swmr_mode = True
        dataset.resize(6, 0)
        dataset[2:5] = frames[2:5]
        file.flush()
        pixel_job.expect(frames, missing=[5], env=NO_PLUGINS)


def test_a_frame_past_the_end_that_its_writer_has_recorded_is_missing(pixel_job):
    """A writer without SWMR flushes the index before the superblock."""
    frames = write(pixel_job, counts(4), hdf5plugin.Bitshuffle())
    with h5py.File(pixel_job.scan) as file:
        last = file[DATA].id.get_chunk_info_by_coord((3, 0, 0))
    content = bytearray(pixel_job.scan.read_bytes())
    assert int.from_bytes(content[40:48], "little") == last.byte_offset + last.size
    content[40:48] = last.byte_offset.to_bytes(8, "little")
    pixel_job.scan.write_bytes(content)
    pixel_job.expect(frames, missing=[3])


@pytest.mark.parametrize("swmr", [False, True])
def test_a_cut_file_in_the_newest_format_gives_no_zeros(pixel_job, swmr):
    """HDF5 does not check the length of a file that an SWMR writer has left."""
    job, frames = pixel_job, counts(4)
    with h5py.File(job.folder / "live.h5", "w", libver="latest") as file:
        dataset = file.create_dataset(
            DATA, frames.shape, "u4", chunks=(1, *SHAPE), **FILTERS["lzf"]
        )
        if swmr:
            file.swmr_mode = True
        dataset[...] = frames
        file.flush()
        last = dataset.id.get_chunk_info_by_coord((3, 0, 0))
        job.scan.write_bytes((job.folder / "live.h5").read_bytes()[: last.byte_offset + 10])
    if swmr:
        job.expect(frames, failed=[3])
    else:
        assert "truncated" in job.refusal()


def test_a_format_from_the_future_is_named_as_the_cause(job):
    write(job, counts(1), {})
    content = bytearray(job.scan.read_bytes())
    content[8] = 9  # The superblock's version.
    job.scan.write_bytes(content)
    assert "newer than HDF5" in job.refusal()
