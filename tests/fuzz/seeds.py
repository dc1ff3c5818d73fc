"""The first inputs of each fuzzer. A function named after it yields them, given a generator."""

import bz2
import gzip
import io
import json
import struct
import tempfile
from pathlib import Path

import fabio.edfimage
import fabio.fit2dmaskimage
import h5py
import hdf5plugin
import numpy as np
import PIL.Image
import tifffile
from encodings_by_hdf5 import ENCODINGS, PIXEL_TYPES, some_frames, store

from support.dectris import Version1, Version2
from support.images import PILATUS, cbf, edf, marccd
from support.proto import message
from support.reference import random_matrix
from support.scans import write_virtual
from support.splines import spline_text


def lz4(rng):
    for dtype in PIXEL_TYPES[::2]:
        for pixels in (8, 40, 512):
            for frame in some_frames(rng, pixels, dtype):
                yield b"\0" + store([frame], "BITSHUFFLE_LZ4").data[16:]
                yield b"\0" + store([frame], "LZ4_BLOCK").data


def unpack(rng):
    for dtype in PIXEL_TYPES[::2]:
        for pixels in (40, 512, 4096, 65536):
            for frame in some_frames(rng, pixels, dtype)[: 3 if pixels > 4096 else None]:
                size = frame.nbytes.to_bytes(3, "little")
                yield b"\0" + size + store([frame], "LZ4_BLOCK").data
                yield b"\1" + size + store([frame], "BITSHUFFLE_ZSTD", frame.nbytes).data[16:]


def _poni_texts():
    place = {"Distance": 0.1, "Poni1": 0.002, "Poni2": 0.003, "Rot1": 0.1, "Rot2": -0.2, "Rot3": 1}
    place["Wavelength"] = 1e-10
    small = {"pixel1": 1e-3, "pixel2": 2e-3, "max_shape": [6, 9]}
    sensor = {"sensor": {"material": "Si", "thickness": 4.5e-4}}
    heads = [
        {"PixelSize1": 1e-3, "PixelSize2": 1e-3, "SplineFile": None},
        {"poni_version": 2, "Detector": "Detector", "Detector_config": small},
        {
            "poni_version": 2.1,
            "Detector": "Detector",
            "Detector_config": small | {"orientation": 2},
        },
        {"poni_version": 3, "Detector": "Detector", "Detector_config": small | sensor}
        | {"Parallax": False},
        {"poni_version": 2, "Detector": "FReLoN", "Detector_config": {"splineFile": "a.spline"}},
        {"poni_version": 2, "Detector": "Eiger2_4M", "Detector_config": {}},
        {"poni_version": 2, "Detector": "Pilatus100k", "Detector_config": small},
        {
            "poni_version": 2,
            "Detector": "Perkin",
            "Detector_config": {"pixel1": 0.0256} | {"pixel2": 0.0256},
        },
        {"Detector": "Detector", "Detector_config": small | sensor, "Parallax": True},
        {"Detector": "NexusDetector", "Detector_config": {"filename": "detector.h5"}},
        {"Detector": "Pixirad1", "Detector_config": {"pitch": 1e-3, "max_shape": [6, 9]}},
        {"Detector": "Rapid", "Detector_config": {"radius": 0.1, "binning": [426, 500]}},
        *(
            {"Detector": name, "Detector_config": {"max_shape": [6, 9], "module_size": [2, 3]}}
            for name in ("Jungfrau8M", "Jungfrau_16M_cor", "ImXPadS70", "Xpad_flat", "Cirpad")
        ),
    ]
    for head in heads:
        fields = head | place
        lines = [
            f"{key}: {json.dumps(value) if isinstance(value, dict) else value}"
            for key, value in fields.items()
        ]
        yield "# Calibration\n" + "\n".join(lines) + "\n"
        yield "\ufeff" + "\r\n".join(lines * 2)
        yield json.dumps({key.lower().replace("distance", "dist"): fields[key] for key in fields})


def poni(rng):
    for text in _poni_texts():
        for options in (64, rng.integers(0, 64), rng.integers(64, 128)):
            yield struct.pack("B", options) + text.encode()


def spline(rng):
    for seed, knots in enumerate([(0, 0), (1, 2), (3, 0)]):
        text = spline_text((20, 24), knots, seed, shift=10**seed)
        for saved in (text, "\ufeff# Taper\n" + text.lower().replace("\n", "\r\n")):
            for options in rng.integers(0, 256, 4):
                yield struct.pack("B", options) + saved.encode()


def source(rng):
    for share in np.linspace(0.1, 1, 200):
        yield (rng.integers(0, 256, 80) * (rng.random(80) < share)).astype(np.uint8).tobytes()


def chunk(rng):
    for size, pixels in enumerate([7, 75, 256, 4104, 8269]):
        for type_number, dtype in enumerate(PIXEL_TYPES):
            frames = some_frames(rng, pixels, dtype)[: 3 if pixels > 256 else None]
            for number, encoding in enumerate(ENCODINGS):
                for count, block_bytes in [(1, 0), (rng.integers(1, 4), rng.choice([64, 12288]))]:
                    if block_bytes == 64 and pixels > 256:
                        continue
                    chosen = frames[rng.integers(len(frames), size=count)]
                    stored = store(chosen, encoding, block_bytes, rng.integers(count))
                    head = number, type_number, size, count, stored.index_in_chunk
                    arrival = rng.choice([0, 1, 200])
                    yield struct.pack("<6BH", *head, arrival, stored.block_bytes) + stored.data


def batch(rng):
    payloads = [
        {"data": rng.bytes(20)},
        {"same_as_previous": True, "frames_in_chunk": 3, "index_in_chunk": 2},
        {"ring": {"offset": 10, "size": 280}, "monitor": 0.5},
        {"ring": {"offset": 2**64 - 1, "size": 2}, "block_bytes": 4096},
    ]
    for slice_bytes, encoding in enumerate(ENCODINGS):
        chunks = [
            {"frame_id": 1000**which, "encoding": "ENCODING_" + encoding, **payloads[which]}
            for which in rng.integers(len(payloads), size=slice_bytes + 1).tolist()
        ]
        room = {"result_room": {"offset": 100, "size": 50 * slice_bytes}} if slice_bytes % 2 else {}
        request = message("IntegrateRequest", batch={"chunks": chunks, **room})
        yield bytes([slice_bytes]) + request.SerializeToString()
    yield b"\0" + message("IntegrateRequest", open={"name": "scan"}).SerializeToString()


def _registration(rng, number):
    shape = 3, 4
    images = {"MASK": (rng.random(shape) < 0.2).astype("u1")}
    images |= {role: rng.random(shape, "f4") for role in ("DARK", "FLAT", "ABSORPTION")}
    arrays = {role: image for role, image in images.items() if rng.random() < 0.4}
    if number % 2:
        matrix = random_matrix(rng, shape, 6)
        arrays["COLUMN_STARTS"], arrays["BIN_INDICES"] = matrix.indptr, matrix.indices
        arrays["WEIGHTS"], arrays["RADIAL_AXIS"] = matrix.data, np.arange(3.0)
        spec = {"matrix": {"bins": 3, "azimuth_bins": 2, "dummy": {"value": -2, "delta": 1.5}}}
    else:
        poni = {"text": next(_poni_texts()).encode(), "bins": 5, "split": number // 2 % 4}
        poni |= {"radial_range": {"low": 0.5, "high": 30}, "polarization_factor": 0.5}
        if number % 3 == 0:
            poni |= {"azimuth_range": {"low": 90, "high": -20}, "azimuth_bins": 3}
        spec = {"poni": poni}
    arrays = {"ARRAY_ROLE_" + role: array for role, array in arrays.items()}
    spec["shape"] = {"rows": shape[0], "columns": shape[1]}
    spec["arrays"] = [{"role": role, "dimensions": array.shape} for role, array in arrays.items()]
    yield message("RegisterGeometryRequest", spec=spec)
    for role, array in arrays.items():
        yield message("RegisterGeometryRequest", array_part={"role": role, "data": array.tobytes()})


def session(rng):
    for number in range(28):
        settings = {"geometries": ["g"], "pixel_type": number % 7 + 1, "error_model": number % 3}
        if number % 4 == 1:
            settings |= {"dummy": {"value": 255, "delta": 1}, "max_valid": 1e4, "outputs": [3, 5]}
        messages = [message("OpenStream", **settings), *_registration(rng, number)]
        serialized = [each.SerializeToString() for each in messages]
        yield b"".join(struct.pack("<H", len(each)) + each for each in serialized)


def _image_files(pixels, path):
    for array in (pixels, np.asfortranarray(pixels), pixels.astype(pixels.dtype.newbyteorder())):
        file = io.BytesIO()
        np.save(file, array)
        yield file.getvalue()
    if pixels.dtype != bool:
        fabio.edfimage.EdfImage(pixels).write(str(path))
        yield path.read_bytes()
    if pixels.dtype == np.uint8:
        fabio.fit2dmaskimage.Fit2dMaskImage(pixels).write(str(path))
        yield path.read_bytes()
    if pixels.itemsize <= 4:
        for compression in ("raw", "tiff_lzw", "tiff_adobe_deflate", "packbits"):
            PIL.Image.fromarray(pixels).save(path, "TIFF", compression=compression, strip_size=64)
            yield path.read_bytes()


def _tiled_tiff():
    """Big-endian, 9 x 12 pixels in one tile of 16 x 16."""
    tags = {256: 12, 257: 9, 258: 8, 259: 1, 262: 1, 322: 16, 323: 16, 324: 8, 325: 256}
    entries = b"".join(struct.pack(">HHII", tag, 4, 1, value) for tag, value in tags.items())
    head = b"MM" + struct.pack(">HI", 42, 264)
    return head + bytes(range(256)) + struct.pack(">H", len(tags)) + entries + bytes(4)


def _stacks(rng):
    frames = rng.poisson(60, (3, 4, 9)).astype("i4") ** 3
    for dtype in ("u1", "i2", "i8"):
        yield cbf(frames[0].astype(dtype), PILATUS, md5=dtype == "u1")
    yield cbf(frames[0], PILATUS, compression=None, md5=False)
    keys = {"counter_mne": "i0 sec", "counter_pos": "5 0.1", "Dummy": -1}
    for compression in (None, "Z", "Gzip", "BZ2"):
        yield b"".join(edf(frame, keys, compression) for frame in frames)
    yield b"{\nEDF_DataFormatVersion = 2.40 ;\nTitle = all ;\n}\n" + edf(frames.astype(">u2"))
    yield marccd(frames[0].astype("u2"))
    tags = [
        (65001, "I", 1, 7),
        (65000, "d", 1, 0.5),
        (65010, "s", 0, "I0:3"),
        (40000, "2I", 1, (1, 3)),
    ]
    for options in (
        {"extratags": tags, "description": PILATUS},
        {"bigtiff": True, "byteorder": ">", "compression": "zlib"},
        {"imagej": True, "truncate": True},
    ):
        file = io.BytesIO()
        tifffile.imwrite(file, frames.astype("u2"), photometric="minisblack", **options)
        yield file.getvalue()
    file = io.BytesIO()
    np.save(file, (frames % 7).astype("f2"))
    yield file.getvalue()


def header(rng):
    cif = "data_a\n_a.b 'c d'\nloop_ _diffrn_x.axis_id _diffrn_x.angle\nPHI 1.5 CHI ? # no\n"
    yield PILATUS.encode()
    yield f"{cif}_array_data.header_contents\n;\n{PILATUS}\n;\n".encode()
    yield b"Dummy=-1\nDDummy=0.5\nWaveLength=1e-10"
    yield b"Time=Mon Jun 28 21:22:16 2010\ncount_time=2 ms"
    yield json.dumps({"a": {"b": [1, 2.5], "c": None}, "tag_65002": 5, "tag_65003": "6"}).encode()


def values(rng):
    texts = [
        "file,T (K),sample\nheat_1.cbf,300.5,LaB6\n"
        'C:\\a\\heat_2.cbf,n/a,"Si, fine"\nTotal,300.5,\n',
        "Heating\n\nnumber;T;load\n;K;kN\n1;300,5;1,250\n2;325;1.234,5\n",
        "#S 1\n#L Two Theta  Monitor\n5 1.5D+03\n6 2 # weak\n",
        "# frame\tT [K]\n0\t300K\n1\t325 K\n",
        "scan,point,x\n1,1,0.5\n1,0,0.25\n2,0,1\n2,1,2\n",
        "# Motors\n# Theta = 2.84; 2Theta = 5.68\n# All Counters\ni0=100\n#\n1706000000.5",
        '[metadata]\ntitle="a, b"\nin\\1\\in=-4.5\nwhen=@Variant(\\0)\n[center]\nx=1\n',
    ]
    for text in texts:
        for scan in (0, 1, 4, 5, 17):
            yield bytes([scan]) + text.encode()


def edges(rng):
    yield b'Edges\n"q (1/A)"\n0.1\n# narrow\n2.5D-1\n1e0 # last\n'
    yield from (b"0,1;0,25;1\r\n", b"[3, 2,\n -1]", b"1,5\n1,75\n", b"0.1,1\n0.2,2\n")
    for dtype in ("<f8", ">f4", "f2", "i8"):
        file = io.BytesIO()
        np.save(file, rng.integers(1, 9, 5).cumsum().astype(dtype))
        yield file.getvalue()


def goniometer(rng):
    formulas = {
        "dist_expr": "d + hypot(tth, -2)**-2 % 1",
        "poni1_expr": "where((tth > 1) & (z <= 2), .5e-2, z // 3)",
        "poni2_expr": "k",
        "rot1_expr": "--tth * pi / 180",
        "rot2_expr": "arctan2(z, d)",
        "rot3_expr": "0",
    }
    function = {"param_names": ["d"], "pos_names": ["tth", "z"], "constants": {"k": 0.1}}
    versions = {
        "v1.1": {"pixel1": 1e-4, "pixel2": 1e-4, "wavelength": 1e-10},
        "v2": {"detector_config": {"pixel1": 1e-4, "pixel2": 1e-4, "max_shape": [4, 5]}},
    }
    extended = {"content": "ExtendedTransformation", "wavelength_expr": "hc / (9 + z) * 1e-10"}
    for version, keys in versions.items():
        for kind in ({}, extended):
            head = {"content": f"Goniometer calibration {version}", "detector": "Detector"}
            rest = {"param": [0.2], "trans_function": function | formulas | kind}
            yield json.dumps(head | keys | rest).encode()


def image(rng):
    yield _tiled_tiff()
    for number, content in enumerate(_stacks(rng)):
        yield content
        if number % 4 == 0:
            yield bz2.compress(content, 1)
            yield gzip.compress(content[:99], mtime=0) + gzip.compress(content[99:], mtime=0)
    with tempfile.TemporaryDirectory() as folder:
        for dtype in ("bool", "uint8", "uint16", "int32", "float32", "float64"):
            pixels = rng.poisson(0.5, (5, 35)).astype(dtype)
            for content in _image_files(pixels, Path(folder) / "image"):
                yield content
                if dtype == "uint8":
                    yield gzip.compress(content, mtime=0)


def heap(rng):
    for where in (np.s_[1::2], np.s_[::4, ::2], np.s_[::3, 1:, 1::2], np.s_[[0, 1, 5]], np.s_[:]):
        content, shape = io.BytesIO(), (int(rng.integers(140, 160)), 4, 4)
        with h5py.File(content, "w") as file:
            file.attrs["text"] = "in the same heap"
            write_virtual(file, shape, "u2", [(where, "a.h5", "data", shape, where)])
        rest = content.getvalue()[content.getvalue().rindex(b"GCOL") :]
        yield rest[: int.from_bytes(rest[8:16], "little")]


def filters(rng):
    codecs = [hdf5plugin.Blosc(), hdf5plugin.Blosc2(), hdf5plugin.Zstd(), hdf5plugin.BZip2()]
    codecs += [{"compression": name, "shuffle": True} for name in ("lzf", "gzip")]
    for options in [*codecs, {"fletcher32": True}]:
        for shape in ((300,), (1, 15, 20)):
            values = rng.poisson(0.1, shape).astype("u2")
            with h5py.File(io.BytesIO(), "w") as file:
                dataset = file.create_dataset("data", data=values, chunks=shape, **options).id
                creation = dataset.get_create_plist()
                ids = [creation.get_filter(i)[0] for i in range(creation.get_nfilters())]
                head = struct.pack(f"<HB{len(ids)}H", values.nbytes, len(ids), *ids)
                yield head + dataset.read_direct_chunk((0,) * len(shape))[1]


def _dectris_messages(series, rng):
    for dtype, compression in (("uint8", "none"), ("uint16", "lz4"), ("uint32", "bslz4")):
        frame = rng.poisson(0.02, (7, 9)).astype(dtype)
        yield series.start(10, mask=frame.astype(np.uint32), saturation=200, like=frame)
        yield series.image(int(rng.integers(1000)), frame, compression)
    yield series.start()
    yield series.end()


def dectris1(rng):
    for parts in _dectris_messages(Version1(), rng):
        yield b"\x1e".join(parts)


def dectris2(rng):
    series = Version2()
    array = series.array(np.ones((2, 8), np.uint8))
    odd = {"user_data": [1.5, None, -1, {"a": [b"b"]}], "data": {"a": array, "difference": array}}
    for (whole,) in [*_dectris_messages(series, rng), series.message("image", image_id=1, **odd)]:
        yield b"\0" + whole
        yield b"\1" + whole
