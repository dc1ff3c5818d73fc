"""The messages of Dectris streams, by json, cbor2 and hdf5plugin. A message is a list of parts."""

import io
import json

import cbor2
import h5py
import hdf5plugin
import numpy as np

from .chunks import encode

TAGS = {"uint8": 64, "uint16": 69, "uint32": 70, "int16": 77, "int32": 78, "float32": 85}
ZSTD, SHUFFLED = hdf5plugin.Bitshuffle(cname="zstd"), hdf5plugin.Bitshuffle(cname="none")
TICKS = 50_000_000


def stored(frame, codec):
    """As an HDF5 filter stores it."""
    with h5py.File(io.BytesIO(), "w") as file:
        dataset = file.create_dataset("data", data=frame, chunks=frame.shape, **codec)
        file.flush()
        return dataset.id.read_direct_chunk((0, 0))[1]


def decode(blob, shape, dtype, algorithm="bslz4"):
    """The pixels, as hdf5plugin decodes them."""
    codec = hdf5plugin.Bitshuffle(cname="lz4") if algorithm == "bslz4" else hdf5plugin.LZ4()
    store = io.BytesIO()
    with h5py.File(store, "w") as file:
        dataset = file.create_dataset("data", tuple(shape), dtype, chunks=tuple(shape), **codec)
        dataset.id.write_direct_chunk((0, 0), blob)
    with h5py.File(store) as file:
        return file["data"][()]


def pixels_of(array):
    """Decodes an array of version 2, as cbor2 gives it."""
    assert array.tag == 40
    shape, typed = array.value
    (dtype,) = (name for name, tag in TAGS.items() if tag == typed.tag)
    if isinstance(typed.value, bytes):
        return np.frombuffer(typed.value, dtype).reshape(shape)
    assert typed.value.tag == 56500
    algorithm, _, blob = typed.value.value
    return decode(blob, shape, dtype, algorithm)


class Version1:
    """One series. Frame n starts at n / 100 s, and is exposed for 8 ms."""

    def __init__(self, series=1):
        self.series = series

    def _json(self, **fields):
        return json.dumps(fields).encode()

    def start(self, frames=None, mask=None, saturation=None, like=None, **more):
        config = {"nimages": frames, "ntrigger": 1, "countrate_correction_count_cutoff": saturation}
        if like is not None:
            config["y_pixels_in_detector"], config["x_pixels_in_detector"] = like.shape
            config["bit_depth_image"] = 8 * like.itemsize
        detail = "basic" if mask is None else "all"
        parts = [self._json(htype="dheader-1.0", series=self.series, header_detail=detail)]
        parts.append(self._json(**config, **more))
        if mask is not None:
            for name, array in (("dflatfield", np.ones(mask.shape, "f4")), ("dpixelmask", mask)):
                shape, kind = array.shape[::-1], array.dtype.name
                parts += [self._json(htype=f"{name}-1.0", shape=shape, type=kind), array.tobytes()]
        return parts

    def image(self, number, frame, compression="bslz4", blob=None):
        encoding, make = {
            "bslz4": (f"bs{8 * frame.itemsize}-lz4<", lambda: encode([frame])[0]),
            "lz4": ("lz4<", lambda: stored(frame, hdf5plugin.LZ4())[16:]),
            "bszstd": (f"bs{8 * frame.itemsize}-zstd<", lambda: stored(frame, ZSTD)),
            "shuffled": (f"bs{8 * frame.itemsize}<", lambda: stored(frame, SHUFFLED)),
            "none": ("<", frame.tobytes),
        }[compression]
        blob = make() if blob is None else blob
        header = {"shape": frame.shape[::-1], "type": frame.dtype.name, "size": len(blob)}
        start = number % 2**32 * 10**7
        times = {"start_time": start, "stop_time": start + 9 * 10**6, "real_time": 8 * 10**6}
        return [
            self._json(htype="dimage-1.0", series=self.series, frame=number, hash=""),
            self._json(htype="dimage_d-1.0", encoding=encoding, **header),
            blob,
            self._json(htype="dconfig-1.0", **times),
        ]

    def end(self):
        return [self._json(htype="dseries_end-1.0", series=self.series)]


class Version2:
    """The same series in version 2."""

    def __init__(self, series=1, unique="U"):
        self.series, self.unique = series, unique

    def message(self, kind, **fields):
        fields = {"type": kind, "series_id": self.series, "series_unique_id": self.unique} | fields
        sent = {key: value for key, value in fields.items() if value is not None}
        return [cbor2.dumps(cbor2.CBORTag(55799, sent))]

    @staticmethod
    def array(frame, compression="bslz4", blob=None):
        if compression == "bslz4":
            blob = encode([frame])[0] if blob is None else blob
            content = cbor2.CBORTag(56500, ["bslz4", frame.itemsize, blob])
        elif compression == "lz4":
            content = cbor2.CBORTag(56500, ["lz4", 0, stored(frame, hdf5plugin.LZ4())])
        elif compression == "bszstd":
            content = cbor2.CBORTag(56500, ["bszstd", frame.itemsize, stored(frame, ZSTD)])
        else:
            content = frame.tobytes()
        return cbor2.CBORTag(40, [frame.shape, cbor2.CBORTag(TAGS[frame.dtype.name], content)])

    def start(self, frames=None, mask=None, saturation=None, like=None, compression="none", **more):
        fields = {"number_of_images": frames, "saturation_value": saturation}
        if like is not None:
            fields["image_size_y"], fields["image_size_x"] = like.shape
            fields["image_dtype"] = like.dtype.name
        if mask is not None:
            fields["pixel_mask"] = {"threshold_1": self.array(mask, compression)}
        return self.message("start", channels=["threshold_1"], **fields | more)

    def image(self, number, frame, compression="bslz4", blob=None, **more):
        start = number % 2**32 * TICKS // 100
        return self.message(
            "image",
            image_id=number,
            real_time=[TICKS * 8 // 1000, TICKS],
            start_time=[start, TICKS],
            stop_time=[start + TICKS * 9 // 1000, TICKS],
            data={"threshold_1": self.array(frame, compression, blob)},
            **more,
        )

    def end(self):
        return self.message("end")
