"""Frames that were announced, or taken, and are not there."""

import os

import h5py
import numpy as np
import pytest
from small_scans import SHAPE, draw

from support.scans import DATA, create, store, write_data, write_master, write_virtual

SEEDS = int(os.environ.get("POWDERD_SCAN_SEEDS", "24"))
SPECIFIC = "entry/instrument/detector/detectorSpecific"
IDS = "entry/instrument/NDAttributes/NDArrayUniqueId"
SHARED = [
    {"chunks": 4},
    {"chunks": 4, "codec": "lz4"},
    {"chunks": 4, "codec": "raw"},
    {"chunks": 4, "codec": "gzip"},
    {"chunks": None, "codec": "raw"},
]


def write_series(job, frames, length, start, taken, lost, stated=False):
    """A master that announces `frames`, of which `taken` were. Returns the missing ones."""
    firsts = range(0, len(frames), length)
    files = write_master(job.scan, frames, [len(frames[n : n + length]) for n in firsts])
    for number, (first, path) in enumerate(zip(firsts, files, strict=True)):
        path.unlink()
        if number not in lost and first < taken:
            write_data(path, frames[first : min(first + length, taken)], first=first + start - 1)
    if stated:
        with h5py.File(job.scan, "a") as file:
            file[f"{SPECIFIC}/image_nr_start"] = start
    return [n for n in range(len(frames)) if n >= taken or n // length in lost]


@pytest.mark.parametrize("start", [0, 1, 3, 1001])
def test_the_numbering_starts_anywhere(pixel_job, start):
    job, frames = pixel_job, draw(6)
    stderr = job.expect(frames, missing=write_series(job, frames, 3, start, 6, {0}))
    assert "assumed" not in stderr


@pytest.mark.parametrize("seed", range(SEEDS))
def test_each_frame_of_a_random_series_keeps_its_row(pixel_job, seed):
    job, rng = pixel_job, np.random.default_rng(seed)
    length, files = rng.integers(1, 6), rng.integers(2, 7)
    frames = draw(length * files - rng.integers(length), seed=seed)
    taken = len(frames) if rng.random() < 0.5 else rng.integers(1, len(frames) + 1)
    written = range(-(-taken // length))
    kept = {rng.choice(written), *(n for n in written if rng.random() < 0.5)}
    start = rng.choice([1, 0, rng.integers(100, 10**6)])
    # One file that may be short does not show how long those before it were.
    stated = rng.random() < 0.3 or (len(kept) == 1 and start != 1)
    lost = set(written) - kept
    print(length, files, len(frames), taken, start, lost, stated)
    job.expect(frames, missing=write_series(job, frames, length, start, taken, lost, stated))


@pytest.mark.parametrize("layout", ["links", "dataset", "virtual"])
@pytest.mark.parametrize(("announced", "rows"), [(4, 4), (7, 7), (2, 4), (500, 500)])
def test_announced_frames_that_never_came(pixel_job, layout, announced, rows):
    job, frames = pixel_job, draw(rows)
    source = write_data(job.folder / "data.h5", frames[:4], first=0)
    with create(job.scan) as file:
        file[f"{SPECIFIC}/nimages"] = announced
        if layout == "links":
            file["entry/data/data_000001"] = h5py.ExternalLink(source.name, DATA)
        elif layout == "dataset":
            store(file, frames[:4])
        else:
            write_virtual(file, (4, *SHAPE), "u2", [(np.s_[:], source.name, DATA, (4, *SHAPE))])
        store(file, frames[:1], "entry/sum/dark_subtracted")
    job.expect(frames, scan=f"{job.scan}::/entry/data", missing=range(4, rows))
    job.expect(frames[:1], "--dataset", "entry/sum/dark_subtracted")


@pytest.mark.parametrize("numbered", [True, False])
def test_a_data_file_that_a_wildcard_lacks(pixel_job, numbered):
    job, frames = pixel_job, draw(7)
    first, second, _, last = write_master(job.scan, frames, [2, 2, 2, 1], numbered=numbered)
    assert job.expect(frames[:4], second, scan=first) == ""
    assert last.name in job.expect(frames, second, last, scan=first, missing=[4, 5])
    other = write_data(job.folder / "t_data_000002.h5", frames[2:4], first=5)
    job.expect(frames[:4], other, scan=first)


@pytest.mark.parametrize("options", SHARED)
@pytest.mark.parametrize("written", [5, 9])
def test_the_unwritten_end_of_a_chunk(pixel_job, options, written):
    job, frames = pixel_job, draw(11)
    frames[2] = 0
    write_data(job.scan, frames, unwritten=range(written, 11), **options)
    job.expect(frames, missing=range(written, 11))


def test_the_unwritten_end_of_a_module_with_another_fill_value(pixel_job):
    job, frames = pixel_job, draw(4)
    write_data(job.folder / "top.h5", frames[:, :8])
    with create(job.folder / "bottom.h5") as file:
        file.create_dataset(DATA, (4, 11, 23), "u2", fillvalue=7)[:3] = frames[:3, 8:]
    with create(job.scan) as file:
        parts = [
            (np.s_[:, :8], "top.h5", DATA, (4, 8, 23)),
            (np.s_[:, 8:], "bottom.h5", DATA, (4, 11, 23)),
        ]
        write_virtual(file, frames.shape, "u2", parts)
    job.expect(frames, missing=[3])


@pytest.mark.parametrize("options", [SHARED[0], SHARED[-1]])
@pytest.mark.parametrize("counter", ["image_nr_high", "short ids", "zero-filled ids"])
@pytest.mark.parametrize("counted", [2, 6, 7])
def test_the_files_own_count_tells_blank_from_unwritten(pixel_job, options, counter, counted):
    job, frames = pixel_job, draw(7)
    frames[5:] = 0
    with create(job.scan) as file:
        dataset = store(file, frames, **options)
        if counter == "image_nr_high":
            dataset.attrs.update(image_nr_low=11, image_nr_high=10 + counted)
        else:
            zeros = [0] * (7 - counted) * (counter == "zero-filled ids")
            file[IDS] = [*range(11, 11 + counted), *zeros]
    job.expect(frames, missing=range(max(counted, 5), 7))


@pytest.mark.parametrize("kind", ["sparse", "own chunk", "whole chunk", "all", "channel"])
def test_blank_frames_that_were_measured(pixel_job, kind):
    job, frames = pixel_job, draw(8)
    if kind == "channel":
        frames[1::2] = 0
        write_data(job.scan, frames.reshape(4, 2, *SHAPE))
        job.expect(frames[1::2], "--channel", 1)
        return
    frames[{"whole chunk": 4, "all": 0}.get(kind, 7) :] = 0
    if kind == "sparse":
        frames[:, 1:] = frames[:, :, 3:] = 0
    write_data(job.scan, frames, chunks=1 if kind == "own chunk" else 4)
    job.expect(frames)


@pytest.mark.parametrize(
    ("ids", "missing"),
    [
        ([1, 2, 3, 5, 6, 7, 8], [3]),
        ([0, 3, 4, 6], [1, 2, 5]),
        ([10, 20, 30, 40], []),
        ([10, 20, 40, 50], [2]),
        ([3, 6, 10, 13, 16, 20], []),
        ([10, 20, 30, 31, 41], []),
        ([1, 2, 4, 3, 5], []),
        ([2, 3, 1, 4, 5], []),
        ([1, 3, 2, 4, 6], [4]),
        ([5, 6, 7, 1, 2, 3], []),
        ([1, 2, 3, 1, 3, 4], [4]),
        ([1, 2, 3, 5001, 5002, 5004], [5]),
        ([2**31 - 2, 2**31 - 1, -(2**31), 1 - 2**31], []),
        ([7, 7, 7], []),
        ([0, 0, 0], []),
    ],
)
def test_gaps_in_areadetectors_ids(pixel_job, ids, missing):
    job, frames = pixel_job, draw(len(ids) + len(missing))
    with create(job.scan) as file:
        store(file, np.delete(frames, missing, 0))
        file[IDS] = np.array(ids, "i4")
    job.expect(frames, missing=missing)


@pytest.mark.parametrize(
    ("files", "missing"),
    [
        ([[1], [2], [4], [5]], [2]),
        ([[1, 2, 3], [4, 5, 7], [10, 11, 12]], [5, 7, 8]),
        ([[1], [3], [5]], []),
        ([[1, 2], [4, 5], [7, 8]], []),
        ([[1, 2], [3, 4], [1, 2]], []),
    ],
    ids=str,
)
def test_gaps_between_files_count_if_their_ids_run_on(pixel_job, files, missing):
    job, frames = pixel_job, draw(sum(map(len, files)) + len(missing))
    stored, names = np.delete(frames, missing, 0), []
    for ids in files:
        names.append(f"part_{len(names)}.h5")
        with create(job.folder / names[-1]) as file:
            store(file, stored[: len(ids)])
            file[IDS] = ids
        stored = stored[len(ids) :]
    job.expect(frames, *names[1:], scan=names[0], missing=missing)


def test_a_frame_without_an_id_and_ids_of_separate_files(pixel_job):
    job, frames = pixel_job, draw(8)
    for name, part, ids in ("a.h5", frames[:4], [1, 2, 0, 4]), ("b.h5", frames[4:], [7, 8, 9, 10]):
        with create(job.folder / name) as file:
            store(file, part, chunks=4, unwritten=[2] * (0 in ids))
            file[IDS] = ids
    job.expect(frames, "b.h5", scan="a.h5", missing=[2])
