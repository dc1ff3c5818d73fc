"""Scans in the layouts that beamlines write, made by h5py and hdf5plugin alone.

    scan = random_scan(tmp_path, frames, np.random.default_rng(seed), damage=True)
    h5py.File(scan.path)[scan.dataset]   # frames; those in scan.missing have no stored data

`store` writes one dataset, `write_virtual` and `write_master` tie several together.
"""

import ctypes
import dataclasses
import itertools
import os
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np

DATA = "/entry/data/data"
# The daemon decodes these, if a chunk holds whole little-endian frames.
DAEMON_CODECS = {
    "bslz4": hdf5plugin.Bitshuffle(cname="lz4"),
    "bslz4-small-blocks": hdf5plugin.Bitshuffle(nelems=64, cname="lz4"),
    "bszstd": hdf5plugin.Bitshuffle(cname="zstd"),
    "bszstd-large-blocks": hdf5plugin.Bitshuffle(nelems=1 << 17, cname="zstd"),
    "bitshuffle": hdf5plugin.Bitshuffle(cname="none"),
    "bitshuffle-small-blocks": hdf5plugin.Bitshuffle(nelems=128, cname="none"),
    "lz4": hdf5plugin.LZ4(),
    "lz4-blocks": hdf5plugin.LZ4(nbytes=1000),
    "raw": {},
}
CODECS = {
    **DAEMON_CODECS,
    "gzip": {"compression": "gzip", "shuffle": True},
    "checksum": {"fletcher32": True, **hdf5plugin.Bitshuffle(cname="lz4")},
}


def create(path, libver="earliest", **options):
    """A new file that HDF5 1.10 can read. With libver="v110" it has the newer chunk indexes."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return h5py.File(path, "w", libver=(libver, "v110"), **options)


def _create_with_raw_edges(file, name, frames, chunks, compression=None, **options):
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_chunk(chunks)
    # h5py does not wrap this call, and create_dataset() would undo it.
    assert ctypes.CDLL(h5py.h5p.__file__).H5Pset_chunk_opts(ctypes.c_int64(creation.id), 2) == 0
    if compression == "gzip":
        creation.set_deflate(1)
    elif compression:
        creation.set_filter(compression, h5py.h5z.FLAG_OPTIONAL, options["compression_opts"])
    if options.get("fletcher32"):
        creation.set_fletcher32()
    largest = tuple(n or h5py.h5s.UNLIMITED for n in options.get("maxshape", frames.shape))
    space = h5py.h5s.create_simple(frames.shape, largest)
    created = h5py.h5d.create(file.id, None, h5py.h5t.py_create(frames.dtype), space, creation)
    file[name] = dataset = h5py.Dataset(created)
    return dataset


def store(
    file, frames, name=DATA, codec="bslz4", chunks=1, unlimited=0, raw_edges=False, unwritten=()
):
    """Writes [frames, ..., rows, columns].

    chunks:     the frames in a chunk, a whole chunk shape, or None for a contiguous dataset.
    unlimited:  how many axes can grow, which decides the kind of chunk index.
    raw_edges:  chunks that reach past the dataset skip their filters. Needs libver="v110".
    unwritten:  frames that are left out.
    """
    options = dict(CODECS[codec])
    if isinstance(chunks, int):
        chunks = (chunks, *frames.shape[1:])
    if chunks and (unlimited or chunks[0] > len(frames)):
        unlimited = max(unlimited, 1)
        options["maxshape"] = (None,) * unlimited + frames.shape[unlimited:]
    if raw_edges:
        dataset = _create_with_raw_edges(file, name, frames, chunks, **options)
    else:
        dataset = file.create_dataset(name, frames.shape, frames.dtype, chunks=chunks, **options)
    if len(unwritten) == 0:
        dataset[...] = frames
    else:
        for index in sorted(set(range(len(frames))) - set(unwritten)):
            dataset[index] = frames[index]
    return dataset


def write_data(path, frames, name=DATA, first=None, **options):
    """A data file. `first` is the number of its first frame from 0, for Dectris's attributes."""
    with create(path) as file:
        dataset = store(file, frames, name, **options)
        if first is not None:
            dataset.attrs["image_nr_low"] = first + 1
            dataset.attrs["image_nr_high"] = first + len(frames)
    return path


def write_virtual(file, shape, dtype, parts, name=DATA, fill=0):
    """Each of `parts` is (where, source file, source dataset, source shape[, source selection])."""
    layout = h5py.VirtualLayout(shape, dtype)
    for where, path, dataset, source_shape, *selection in parts:
        source = h5py.VirtualSource(str(path), dataset, source_shape)
        layout[where] = source[selection[0]] if selection else source
    return file.create_virtual_dataset(name, layout, fillvalue=fill)


def write_interleaved(path, frames, libver="earliest"):
    """A virtual dataset of two modules, whose frames each go to four files in turn."""
    parts, rows = [], (frames.shape[1] + 1) // 2
    for turn, module in np.ndindex(4, 2):
        where = np.s_[turn::4, rows * module : rows * (module + 1)]
        name = f"{path.stem}_{turn}_{module}.h5"
        with create(path.with_name(name)) as file:
            file[DATA] = frames[where]
        parts.append((where, name, DATA, frames[where].shape))
    with create(path, libver) as file:
        write_virtual(file, frames.shape, frames.dtype, parts)


def write_growing(path, frames, fixed):
    """A virtual dataset of `fixed` frames that grows with a second source. Returns that."""
    shape, unlimited = frames.shape[1:], h5py.h5s.UNLIMITED
    head = write_data(path.with_name("head.h5"), frames[:fixed])
    tail = write_data(path.with_name("tail.h5"), frames[fixed:], unlimited=1)
    layout = h5py.VirtualLayout(frames.shape, frames.dtype, (None, *shape))
    layout[:fixed] = h5py.VirtualSource(head.name, DATA, (fixed, *shape))
    source = h5py.VirtualSource(tail.name, DATA, frames[fixed:].shape, maxshape=(None, *shape))
    layout[fixed:unlimited] = source[:unlimited]
    with create(path, "v110") as file:
        file.create_virtual_dataset(DATA, layout)
    return tail


def write_master(path, frames, counts, numbered=True, announced=True, digits=6):
    """A Dectris master with data files of `counts` frames beside it. Returns their paths."""
    files = []
    with create(path) as master:
        for number, (first, end) in enumerate(itertools.pairwise([0, *np.cumsum(counts)]), 1):
            link = f"data_{number:0{digits}}"
            files.append(path.with_name(f"{path.stem.removesuffix('_master')}_{link}.h5"))
            write_data(files[-1], frames[first:end], first=first if numbered else None)
            master[f"entry/data/{link}"] = h5py.ExternalLink(files[-1].name, DATA)
        if announced:
            specific = master.create_group("entry/instrument/detector/detectorSpecific")
            specific["nimages"], specific["ntrigger"] = len(frames), 1
            specific["y_pixels_in_detector"], specific["x_pixels_in_detector"] = frames.shape[-2:]
    return files


@dataclasses.dataclass
class Scan:
    path: Path
    dataset: str
    missing: set = dataclasses.field(default_factory=set)  # Frames with no stored data.
    lost: dict = dataclasses.field(default_factory=dict)  # The frames of each file that is absent.
    story: list = dataclasses.field(default_factory=list)  # What was drawn, for a failing test.

    @property
    def absent(self):
        """The names of the absent files, whether or not a frame of the scan is in them."""
        return set(self.lost)


def random_scan(folder, frames, rng, damage=False, depth=2, name="scan"):
    """Writes [frames, rows, columns] as one dataset, in a random mix of layouts.

    It is nested up to `depth` deep. With `damage`, some chunks and source files are left out.
    """
    return _RandomLayouts(Path(folder), rng, damage, name).write(frames, depth, top=True)


class _RandomLayouts:
    def __init__(self, folder, rng, damage, name):
        self.folder, self.rng, self.damage, self.name = folder, rng, damage, name
        self.numbers = itertools.count()

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability):
        return self.rng.random() < probability

    def write(self, frames, depth, top=False):
        subfolder = "" if top else self.pick("", "raw dätä", "a/b")
        path = self.folder / subfolder / f"{self.name}_{next(self.numbers)}.h5"
        scan = Scan(path, self.pick(DATA, "/data", "/1.1/instrument/eiger/data"))
        options = {"libver": self.pick("earliest", "v110"), "userblock_size": self.pick(0, 0, 1024)}
        with create(path, **options) as file:
            if depth == 0 or self.chance(0.15):
                self.stored(file, scan, frames, options["libver"])
            else:
                self.virtual(file, scan, frames, depth)
        if not top and self.damage and self.chance(0.12):
            path.unlink()
            numbers = set(range(len(frames)))
            return Scan(path, scan.dataset, numbers, {path.name: numbers}, ["absent"])
        return scan

    def stored(self, file, scan, frames, libver):
        rows, columns = frames.shape[1:]
        tiles = (self.pick(1, 2), (rows + 1) // 2, (columns + 2) // 3)
        chunks = self.pick(1, 1, 1, 1, 2, 3, 3, tiles, None)
        codec = self.pick(*CODECS) if chunks else "raw"
        per_chunk = chunks if isinstance(chunks, int) else chunks and chunks[0]
        if chunks and self.damage and self.chance(0.3):
            first = self.rng.integers(len(frames)) // per_chunk * per_chunk
            scan.missing = set(range(first, min(first + per_chunk, len(frames))))
        if self.chance(0.1):
            frames = frames.astype(frames.dtype.newbyteorder(">"))
        options = {"codec": codec, "chunks": chunks, "unlimited": self.pick(0, 1, 2)}
        options["raw_edges"] = bool(chunks) and libver == "v110" and self.chance(0.4)
        dataset = store(file, frames, scan.dataset, unwritten=scan.missing, **options)
        if chunks == 1 and codec in DAEMON_CODECS and codec != "raw" and self.chance(0.4):
            # A chunk that skipped its filter. It may not be rewritten at the same size.
            index = self.rng.integers(len(frames))
            if index in scan.missing or self.stored_size(dataset, index) != frames[index].nbytes:
                dataset.id.write_direct_chunk((index, 0, 0), frames[index].tobytes(), 1)
                scan.missing.discard(index)
        scan.story.append((scan.path.name, len(frames), frames.dtype.str, libver, options))

    @staticmethod
    def stored_size(dataset, index):
        return dataset.id.get_chunk_info_by_coord((index, 0, 0)).size

    def split(self, shape):
        """The selections that together cover `shape`."""
        count, rows, columns = shape
        how = self.pick("blocks", "blocks", "blocks", "interleaved", "scattered", "modules")
        if how == "modules" and min(rows, columns) >= 4:
            halves = [np.s_[:, : rows // 2], np.s_[:, rows // 2 :]]
            return self.pick(halves, [np.s_[:, :, : columns // 3], np.s_[:, :, columns // 3 :]])
        ways = min(count, self.pick(1, 2, 3))
        if how == "interleaved":
            return [np.s_[way::ways] for way in range(ways)]
        if how == "scattered":
            return [sorted(some) for some in np.array_split(self.rng.permutation(count), ways)]
        cuts = sorted(self.rng.choice(np.arange(1, count), ways - 1, replace=False))
        return [np.s_[first:end] for first, end in itertools.pairwise([0, *cuts, count])]

    def virtual(self, file, scan, frames, depth):
        parts = []
        for number, where in enumerate(self.split(frames.shape)):
            wanted = frames[where]
            # The source may hold other frames too, before and between those that are wanted.
            skip, step = self.pick((0, 1), (0, 1), (0, 1), (2, 1), (1, 2))
            held = np.full((skip + step * len(wanted), *wanted.shape[1:]), 77, frames.dtype)
            held[skip::step] = wanted
            source = self.write(held, depth - 1)
            path = self.pick(source.path, *[os.path.relpath(source.path, scan.path.parent)] * 3)
            dataset = source.dataset
            if self.chance(0.25):
                link = f"{os.path.dirname(scan.dataset).rstrip('/')}/data_{number + 1:06}"
                file[link] = h5py.ExternalLink(str(path), dataset.lstrip(self.pick("/", "")))
                path, dataset = ".", link
            selection = [] if len(held) == len(wanted) else [np.s_[skip::step]]
            parts.append((where, path, dataset, held.shape, *selection))
            numbers = np.arange(len(frames))[where[0] if isinstance(where, tuple) else where]
            scan.missing |= {n for i, n in enumerate(numbers) if skip + i * step in source.missing}
            for name, lost in source.lost.items():
                scan.lost[name] = {n for i, n in enumerate(numbers) if skip + i * step in lost}
            scan.story.append((scan.path.name, where, selection, source.story))
        wider = np.float64 if frames.dtype.kind == "f" else np.int64
        write_virtual(file, frames.shape, self.pick(frames.dtype, wider), parts, scan.dataset)
