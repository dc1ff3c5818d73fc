"""The bytes of image files in forms that fabio and tifffile do not write."""

import base64
import bz2
import gzip
import hashlib
import io
import struct
import zlib

import numpy as np
import tifffile

PILATUS = """# Detector: PILATUS 100K, S/N 1-0001
# 2011-07-14T12:45:19.719
# Silicon sensor, thickness 0.000320 m
# Exposure_time 0.5000000 s
# Tau = 125.0e-09 s
# Gain_setting: low gain (vrf = -0.300)
# Ring current: 200 mA
# Start_angle 9.5000 deg."""
PACKERS = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress}


def byte_offsets(image):
    stored, last = bytearray(), 0
    for value in image.ravel().tolist():
        step, last = (value - last + 2**63) % 2**64 - 2**63, value
        for size in (1, 2, 4, 8):
            least = -(2 ** (8 * size - 1))
            fits = size == 8 or least < step < -least
            stored += (step if fits else least).to_bytes(size, "little", signed=True)
            if fits:
                break
    return bytes(stored)


def cbf(image, lines="", compression="x-CBF_BYTE_OFFSET", md5=True):
    stored = byte_offsets(image) if compression else image.tobytes()
    sign = "unsigned" if image.dtype.kind == "u" else "signed"
    kind = "real IEEE" if image.dtype.kind == "f" else "integer"
    order = "BIG" if image.dtype.byteorder == ">" else "LITTLE"
    mime = [
        "Content-Type: application/octet-stream"
        + (f';\n     conversions="{compression}"' if compression else ""),
        "Content-Transfer-Encoding: BINARY",
        f"X-Binary-Size: {len(stored)}",
        f'X-Binary-Element-Type: "{sign} {8 * image.itemsize}-bit {kind}"',
        f"X-Binary-Element-Byte-Order: {order}_ENDIAN",
        *[f"Content-MD5: {base64.b64encode(hashlib.md5(stored).digest()).decode()}"] * md5,
        f"X-Binary-Size-Fastest-Dimension: {image.shape[1]}",
        f"X-Binary-Size-Second-Dimension: {image.shape[0]}",
    ]
    section = "--CIF-BINARY-FORMAT-SECTION--"
    text = f"###CBF: VERSION 1.5\n\ndata_image\n\n_array_data.header_contents\n;\n{lines}\n;\n\n"
    text += f"_array_data.data\n;\n{section}\n" + "\n".join(mime) + "\n\n"
    head = text.replace("\n", "\r\n").encode()
    return head + b"\x0c\x1a\x04\xd5" + stored + f"\r\n{section}--\r\n;\r\n".encode()


def edf(image, keys=None, compression=None):
    """One block, of an image or a stack. Blocks can be joined."""
    pack = {None: bytes, "Z": zlib.compress, "Gzip": gzip.compress, "BZ2": bz2.compress}
    stored = pack[compression](image.tobytes())
    kind = {"u": "Unsigned", "i": "Signed", "f": "FloatIEEE"}[image.dtype.kind]
    keys = {
        "ByteOrder": "HighByteFirst" if image.dtype.byteorder == ">" else "LowByteFirst",
        "DataType": f"{kind}{8 * image.itemsize}",
        **{f"Dim_{axis}": length for axis, length in enumerate(image.shape[::-1], 1)},
        "Size": len(stored),
        "Compression": compression,
        **(keys or {}),
    }
    text = "{\n" + "".join(f"{name} = {value} ;\n" for name, value in keys.items())
    return text.ljust((len(text) + 513) // 512 * 512 - 2).encode() + b"}\n" + stored


def tiff(image, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, image, **{"photometric": "minisblack", "metadata": None} | options)
    return file.getvalue()


def marccd(image):
    """Exposed for 2.5 s, at 16:19:51 on 10 February 2010."""
    rows, columns = image.shape
    tags = {256: columns, 257: rows, 258: 16, 262: 1, 273: 4096, 279: 2 * image.size, 34710: 1024}
    head = bytearray(b"II*\0" + struct.pack("<IH", 8, len(tags)))
    head += b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    head += bytes(4096 - len(head))
    struct.pack_into("<I24sI", head, 1024, 2, b"MMX", 1234)
    struct.pack_into("<i", head, 1024 + 656, 2500)
    struct.pack_into("15s", head, 1024 + 1344, b"021016192010.51")
    return bytes(head) + np.asarray(image, "<u2").tobytes()
