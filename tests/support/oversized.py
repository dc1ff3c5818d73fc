"""Small files that declare far more than they hold, or that unpack to far more."""

import functools
import gzip
import io
import struct
import zlib

import h5py
import numpy as np

from .scans import create

HUGE = (11_000, 12_000)  # A gibibyte as float64.
# For a process that is to refuse them. The stacks of its threads count as data.
CAP = ["prlimit", f"--data={800 << 20}", f"--stack={2 << 20}"]


@functools.cache
def _zeros():
    """16 MiB of them, deflated so that such pieces can be joined."""
    deflater = zlib.compressobj(wbits=-15)
    return deflater.compress(bytes(1 << 24)) + deflater.flush(zlib.Z_FULL_FLUSH)


def gzipped(head):
    """`head` and a gibibyte of zeros. Nobody should get to its end, so it has none."""
    deflater = zlib.compressobj(wbits=31)
    return deflater.compress(head) + deflater.flush(zlib.Z_FULL_FLUSH) + _zeros() * 64


def tiff(shape, tile=None):
    """Of float64 zeros, in strips of one row that are all the same bytes, or else in one tile."""
    data = zlib.compress(bytes(8 * shape[1]))
    tags = {256: [shape[1]], 257: [shape[0]], 258: [64], 259: [8], 262: [1], 339: [3]}
    if tile:
        tags |= {322: [tile[1]], 323: [tile[0]], 324: [8], 325: [len(data)]}
    else:
        tags |= {273: [8] * shape[0], 278: [1], 279: [len(data)] * shape[0]}
    entries = b""
    for tag, values in sorted(tags.items()):
        entries += struct.pack(
            "<HHII", tag, 4, len(values), 8 + len(data) if values[1:] else values[0]
        )
        data += np.array(values, "<u4").tobytes()
    return (
        b"II*\0"
        + struct.pack("<I", 8 + len(data))
        + data
        + struct.pack("<H", len(tags))
        + entries
        + bytes(4)
    )


def npy_head(shape):
    head = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        head, {"descr": "<f8", "fortran_order": False, "shape": shape}
    )
    return head.getvalue()


def edf_head(shape):
    keys = f"Dim_1 = {shape[1]} ;\nDim_2 = {shape[0]} ;\nSize = {8 * shape[0] * shape[1]} ;\n"
    keys += "DataType = DoubleValue ;\nByteOrder = LowByteFirst ;\n"
    return ("{\n" + keys).ljust(510).encode() + b"}\n"


def fit2d(shape):
    head = np.array([*b"MASK", shape[1], shape[0]], "<u4").tobytes().ljust(1024, b"\0")
    return head + bytes(shape[0] * ((shape[1] + 31) // 32) * 4)


def write_images(folder):
    """Files of every format that declare the shape HUGE."""
    contents = {
        "huge.tif": tiff(HUGE),
        "huge.tif.gz": gzip.compress(tiff(HUGE)),
        "huge.npy.gz": gzipped(npy_head(HUGE)),
        "huge.edf.gz": gzipped(edf_head(HUGE)),
        "huge.msk.gz": gzip.compress(fit2d(HUGE), 1),
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    with create(folder / "huge.h5") as file:
        file.create_dataset("data", HUGE, "f8", chunks=(100, 100))
    with create(folder / "virtual.h5") as file:
        layout = h5py.VirtualLayout(HUGE, "f8")
        layout[1:] = h5py.VirtualSource("huge.h5", "data", HUGE)[1:]
        file.create_virtual_dataset("data", layout)
    return [folder / name for name in (*contents, "huge.h5", "virtual.h5")]


def add_with_huge_chunk(file, name, shape):
    """A dataset of zeros whose one chunk unpacks to a gibibyte."""
    chunks = (*shape[:-2], 1 << 15, 1 << 15) if shape[1:] else (1 << 30,)
    dataset = file.create_dataset(
        name, shape, "u1", maxshape=(None,) * len(shape), chunks=chunks, compression="gzip"
    )
    adler = struct.pack(">HH", (1 << 30) % 65521, 1)
    dataset.id.write_direct_chunk((0,) * len(shape), b"x\x9c" + _zeros() * 64 + b"\3\0" + adler)
