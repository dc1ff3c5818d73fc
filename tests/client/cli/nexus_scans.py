"""Small scans with an NXdetector, whose patterns are near 20 where all is well."""

import json

import h5py
import numpy as np

from support.chunks import write_scan

SHAPE = (64, 80)
PIXEL = 75e-6
DETECTOR = "entry/instrument/detector"
# With these, a bin is the plain mean of its valid pixels.
PLAIN = ("--bins", 30, "--split", "no", "--no-solid-angle", "--sums")


def write_poni(job, detector="Detector", centre=(20, 36), **config):
    if detector == "Detector":
        config = {"pixel1": PIXEL, "pixel2": PIXEL, **config}
    job.poni.write_text(
        f"Detector: {detector}\nDetector_config: {json.dumps(config)}\nDistance: 0.05\n"
        f"Poni1: {centre[0] * PIXEL}\nPoni2: {centre[1] * PIXEL}\n"
        "Rot1: 0\nRot2: 0\nRot3: 0\nWavelength: 1e-10\n"
    )


def counts(count=4, dtype="u2", mean=20, shape=SHAPE, seed=1):
    return np.random.default_rng(seed).poisson(mean, (count, *shape)).astype(dtype)


def ring(radius=15):
    rows, columns = np.indices(SHAPE) + 0.5
    return 20 + 1000 * np.exp(-0.5 * (np.hypot(rows - 20, columns - 36) - radius) ** 2)


def write(path, frames, others=(), **fields):
    """`fields` are the detector's, and `others` are by their paths in the entry.

    A value may be (value, units).
    """
    with h5py.File(path, "w") as file:
        for group, kind in [
            ("entry", "NXentry"),
            ("entry/data", "NXdata"),
            ("entry/instrument", "NXinstrument"),
            (DETECTOR, "NXdetector"),
        ]:
            file.create_group(group).attrs["NX_class"] = kind
        if frames.ndim == 3:
            write_scan(file, "entry/data/data", frames)
        else:
            file.create_dataset("entry/data/data", data=frames, chunks=(1, 1, *frames.shape[2:]))
        file[DETECTOR]["data"] = file["entry/data/data"]
        named = {f"instrument/detector/{name}": value for name, value in fields.items()}
        for name, value in (named | dict(others)).items():
            file["entry"][name] = value[0] if isinstance(value, tuple) else value
            if isinstance(value, tuple):
                file["entry"][name].attrs["units"] = value[1]


def assert_counted(job, values, valid):
    """Each row of a run with PLAIN has summed just the `valid` pixels."""
    valid = np.broadcast_to(valid, np.shape(values))
    np.testing.assert_array_equal(job["sums/count"].sum(axis=1), valid.sum(axis=(1, 2)))
    terms = np.where(valid, values, 0).astype(np.float64)
    error = np.abs(job["sums/signal"].sum(axis=1) - terms.sum(axis=(1, 2)))
    assert (error <= 1e-7 * np.abs(terms).sum(axis=(1, 2))).all()
