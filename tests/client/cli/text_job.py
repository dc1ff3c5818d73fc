"""Scans with values, and readers for the files that a job makes of each pattern."""

import csv

import fabio
import h5py
import numpy as np
from cli_job import random_frames


def write(job, name, *flags, scan=None, **options):
    scans = [job.scan] if scan is None else scan
    words = [*scans, "--poni", job.poni, "--server", job.address, "-o", name, *flags]
    return job.bare(*words, **options)


def write_values(job, count=3, units=None, **values):
    """A scan with these datasets beside it. Returns the flags that keep them."""
    job.write(random_frames(count))
    flags = []
    with h5py.File(job.scan, "a") as file:
        for number, (name, array) in enumerate(values.items()):
            file[f"entry/v{number}"] = array
            if units and name in units:
                file[f"entry/v{number}"].attrs["units"] = units[name]
            flags += ["--keep", f"{name}=/entry/v{number}"]
    return flags


def write_images(folder, names):
    """EDF files, of which the nth has n + 1 counts in each pixel and that temperature."""
    paths = [folder / name for name in names]
    for number, path in enumerate(paths, 1):
        path.parent.mkdir(exist_ok=True)
        frame = np.full_like(random_frames(1)[0], number)
        fabio.edfimage.EdfImage(frame, {"Temperature": number}).write(str(folder / "new.edf"))
        (folder / "new.edf").rename(path)
    return paths


def table(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def contents(folder):
    """What each file holds. HDF5 stamps its objects with the time, so their bytes differ."""

    def content(path):
        if path.suffix != ".h5":
            return path.read_bytes()
        found = {}

        def add(name, item):
            values = np.asarray(item[()]).tolist() if isinstance(item, h5py.Dataset) else None
            found[name] = values, dict(item.attrs)

        with h5py.File(path) as file:
            file.visititems(add)
        return found

    return {path.name: content(path) for path in folder.iterdir()}
