"""Scans with values beside their frames, and what a result says of those."""

import h5py
import numpy as np
from small_scans import draw

DATA = "entry/data/data"


def write(path, frames=4, values=(), classes=(), at=DATA, mode="w"):
    """`values` go by their paths, and each may be (value, units). Returns the frames."""
    frames = draw(frames) if isinstance(frames, int) else frames
    with h5py.File(path, mode) as file:
        file.create_dataset(at, data=frames, chunks=(1,) * (frames.ndim - 2) + frames.shape[-2:])
        for name, value in dict(values).items():
            file[name] = value[0] if isinstance(value, tuple) else value
            if isinstance(value, tuple):
                file[name].attrs["units"] = value[1]
        for name, kind in {at.split("/")[0]: "NXentry", **dict(classes)}.items():
            file.require_group(name).attrs["NX_class"] = kind
    return frames


def write_bliss(path, entry, points, frames=None, shift=0):
    """An ascan of `samx`, laid out as BLISS does it."""
    i0, base = np.arange(1.0, points + 1) + shift, f"{entry}/instrument"
    values = {
        f"{base}/samx/value": (0.5 * np.arange(points), "mm"),
        f"{base}/epoch/value": (1.7e9 + np.arange(points), "s"),
        f"{base}/i0/data": i0,
        f"{base}/eiger/acq_parameters/acq_expo_time": 0.25,
        f"{base}/basler/acq_parameters/acq_expo_time": 7.0,
        f"{base}/positioners/samy": (3.0 + shift, "mm"),
        f"{base}/positioners_start/samx": -1.0,
        f"{base}/positioners_dial_start/samy": -2.0,
    }
    links = {"positioners/samx": "samx/value", "positioners/epoch": "epoch/value"}
    values |= {f"{base}/{name}": h5py.SoftLink(f"/{base}/{to}") for name, to in links.items()}
    for name in ("samx/value", "epoch/value", "i0/data", "eiger/data"):
        values[f"{entry}/measurement/{name.split('/')[0]}"] = h5py.SoftLink(f"/{base}/{name}")
    classes = {base: "NXinstrument"}
    classes |= {f"{base}/{name}": "NXpositioner" for name in ("samx", "epoch")}
    classes |= {f"{base}/{name}": "NXdetector" for name in ("i0", "eiger", "basler")}
    write(path, frames or points, values, classes, f"{base}/eiger/data", "a")
    return i0


def kept(job):
    """The result's metadata, as lists."""
    with h5py.File(job.out) as file:
        return {
            name: (field.asstr() if field.dtype.kind in "OS" else field)[()].tolist()
            for name, field in file["entry/metadata"].items()
        }


def units(job, name):
    with h5py.File(job.out) as file:
        return file["entry/metadata"][name].attrs.get("units")
