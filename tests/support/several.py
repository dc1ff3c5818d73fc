"""Goniometer files, and the files of a detector's modules."""

import json
from pathlib import Path

import numpy as np

from support.scans import create, store

SHAPE = (37, 51)
MODULE = (12, 40)
# x and y of each module, as a Lambda gives them, and the frame that they make.
TRANSLATIONS = [(0, 0), (-2, 15), (1, 31)]
ASSEMBLED = (43, 43)
DETECTOR = "entry/instrument/detector"


def poni_text(distance=0.01, rot1=0.1, pixel=1e-4, wavelength=1e-10, **config):
    config = json.dumps({"pixel1": pixel, "pixel2": pixel, **config})
    return (
        f"poni_version: 2.1\nDetector: Detector\nDetector_config: {config}\nDistance: {distance}\n"
        f"Poni1: 0.00213\nPoni2: 0.00171\nRot1: {rot1}\nRot2: -0.05\nRot3: 0.2\n"
        f"Wavelength: {wavelength}\n"
    )


def goniometer(distance=0.01, **function):
    """As pyFAI saves it. The one motor, `pos`, is in degrees."""
    return {
        "content": "Goniometer calibration v2",
        "detector": "Detector",
        "detector_config": {"pixel1": 1e-4, "pixel2": 1e-4, "max_shape": SHAPE, "orientation": 3},
        "wavelength": 1e-10,
        "param": [distance, 0.00213, 0.99],
        "trans_function": {
            "content": "GeometryTransformation",
            "param_names": ["dist", "poni1", "scale"],
            "pos_names": ["pos"],
            "dist_expr": "dist",
            "poni1_expr": "poni1",
            "poni2_expr": "0.00171",
            "rot1_expr": "0.01",
            "rot2_expr": "scale * pos * pi / 180",
            "rot3_expr": "0.0",
            "constants": {"pi": np.pi},
            **function,
        },
    }


def write_goniometer(path, **options):
    Path(path).write_text(json.dumps(goniometer(**options), indent=2))
    return path


def module_frames(count, seed=0):
    return np.random.default_rng(seed).poisson(20, (3, count, *MODULE)).astype(np.int16)


def module_mask(module):
    """Bit 31 only tags a pixel."""
    return np.random.default_rng(module).choice(
        np.array([0, 2**31, 4, 2**31 + 4], np.uint32), MODULE, p=[0.8, 0.1, 0.05, 0.05]
    )


def write_modules(folder, frames, name="scan", part=0, translations=TRANSLATIONS, **options):
    paths = [folder / f"{name}_m{number}_part{part:05}.nxs" for number in (1, 2, 3)]
    for module, (path, own) in enumerate(zip(paths, frames, strict=True)):
        with create(path) as file:
            store(file, own, f"{DETECTOR}/data", **options)
            detector = file[DETECTOR]
            detector["description"] = "Lambda"
            detector["pixel_mask"] = module_mask(module)[None]
            detector["translation/distance"] = np.float32([*translations[module], 0])
            detector["translation/distance"].attrs["units"] = "pixel"
            file["entry/i0"] = 1.0 + part + np.arange(len(own)) / 10
    return paths


def assemble(parts, fill=0):
    """Of something with a first axis of modules."""
    parts = np.asarray(parts)
    whole = np.full((*parts.shape[1:-2], *ASSEMBLED), fill, parts.dtype)
    for part, (x, y) in zip(parts, TRANSLATIONS, strict=True):
        whole[..., y : y + MODULE[0], x + 2 : x + 2 + MODULE[1]] = part
    return whole


def assembled_mask():
    return assemble([module_mask(module) % 2**31 != 0 for module in range(3)], True)
