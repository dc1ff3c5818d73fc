"""Scans that differ from the standard ones: in size, pixel type or codec, or by being real."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin
import numpy as np
import numpy.typing as npt

from full_report.bench import DATASET

# A name, and the arguments of `powder bench`.
Case = tuple[str, list[object]]
REAL = {
    "Pilatus 100k, LaB6": "powder/lab6_pilatus100k/repacked_bslz4.h5",
    "Pilatus 1M, silver behenate": "powder/agbh_pilatus1m/repacked_bslz4.h5",
    "Pilatus 2M, ceria": "powder/ceo2_pilatus2m_no_poni/repacked_bslz4.h5",
    "Pixium, alloy": "powder/alloy_pixium_u16/repacked_bslz4.h5",
    "Eiger 4M, protein crystal": "frames/eiger4m_u32_protein_dense.h5",
    "Eiger2 1M, dark": "frames/eiger2_1m_u32_dark_20frames.h5",
    "Eiger 1M, test pattern": "frames/dectris_eiger1_1m_u16_testmode_bslz4.h5",
}
REAL_LZ4 = {"Filter 32004, Eiger 1M, test pattern": "frames/dectris_eiger1_1m_u16_testmode_lz4.h5"}


def read(path: Path, frames: int = 4) -> npt.NDArray[Any]:
    with h5py.File(path) as file:
        return np.asarray(file[DATASET][:frames])


def write(path: Path, frames: npt.NDArray[Any], codec: Any = None, in_chunk: int = 1) -> Path:
    with h5py.File(path, "w") as file:
        layout = {"chunks": (in_chunk, *frames.shape[1:]), **(codec or hdf5plugin.Bitshuffle())}
        file.create_dataset(DATASET, data=frames, **layout)
    return path


def centred(folder: Path, frame: npt.NDArray[Any]) -> list[object]:
    """A geometry with the beam in the middle, which masks what the detector has marked."""
    rows, columns = frame.shape
    poni, mask = folder / "centred.poni", folder / "centred.npy"
    poni.write_text(
        "poni_version: 2\nDetector: Detector\n"
        'Detector_config: {"pixel1": 75e-6, "pixel2": 75e-6}\n'
        f"Distance: {rows * 65e-6}\nPoni1: {rows * 37e-6}\nPoni2: {columns * 37e-6}\n"
        "Rot1: 0\nRot2: 0\nRot3: 0\nWavelength: 3e-11\n"
    )
    np.save(mask, (frame < 0) | (frame == np.iinfo(frame.dtype).max))
    return ["--poni", poni, "--mask", mask]


# In each of these, a case's files last until the next is asked for.


def codec_cases(scans: Path, folder: Path) -> Iterator[Case]:
    path, poni = folder / "case.h5", scans / "calib.poni"
    dim, bright = ((name, read(scans / f"{name}.h5")) for name in ("sparse_gaps", "medium"))
    for name, frames in dim, bright:
        zstd = hdf5plugin.Bitshuffle(cname="zstd", nelems=(256 << 10) // frames.itemsize)
        yield f"zstd, 256 kB blocks, `{name}`", [write(path, frames, zstd), "--poni", poni]
    for name, frames in dim, bright, ("dense", read(scans / "dense.h5")):
        yield f"Filter 32004, `{name}`", [write(path, frames, hdf5plugin.LZ4()), "--poni", poni]
    for name, frames in dim, bright:
        write(path, frames, in_chunk=len(frames))
        yield f"{len(frames)} frames a chunk, `{name}`", [path, "--poni", poni]


def detector_cases(scans: Path, folder: Path) -> Iterator[Case]:
    path = folder / "case.h5"
    for name in ("sparse_gaps", "medium"):
        frames = read(scans / f"{name}.h5")
        large = np.tile(frames[:2], (1, 2, 2))
        yield f"16M pixels, `{name}`", [write(path, large), *centred(folder, large[0])]
        narrow = write(path, frames.clip(max=255).astype(np.uint8))
        yield f"8-bit pixels, `{name}`", [narrow, "--poni", scans / "calib.poni"]


def real_cases(data: Path | None, folder: Path, places: dict[str, str]) -> Iterator[Case]:
    if data is None:
        return
    for name, place in places.items():
        yield name, [data / place, *centred(folder, read(data / place, 1)[0])]
