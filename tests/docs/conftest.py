"""A folder with the files that the manual's examples name, all of them tiny."""

import functools
import json
import os
import shutil
import sys
from pathlib import Path

import fabio
import h5py
import numpy as np
import pytest
from running import run_examples

from support import ROOT
from support.checkout import PACKAGE
from support.scans import write_data, write_master

SHAPE = (120, 80)  # That of the ImXPadS10.
PLACEMENT = "Distance: 0.02\nPoni1: 0.006\nPoni2: 0.004\nRot1: 0\nRot2: 0\nRot3: 0\n"


@pytest.fixture(scope="session")
def example_files(tmp_path_factory):
    import pyFAI

    folder = tmp_path_factory.mktemp("examples")
    grid = {"pixel1": 1e-4, "pixel2": 1e-4, "max_shape": SHAPE}
    for name, detector, config in [("calib", "Detector", grid), ("xpad", "ImXPadS10", {})]:
        head = f"poni_version: 2\nDetector: {detector}\nDetector_config: {json.dumps(config)}\n"
        (folder / f"{name}.poni").write_text(f"{head}{PLACEMENT}Wavelength: 1e-10\n")
    worker = {"version": 5, "poni": pyFAI.load(str(folder / "calib.poni")).get_config()}
    (folder / "azimint.json").write_text(json.dumps({**worker, "nbpt_rad": 50}))

    frames = np.random.default_rng(0).poisson(5, (20, *SHAPE)).astype(np.uint16)
    np.save(folder / "frames.npy", frames)
    write_master(folder / "scan_master.h5", frames, [12, 8])
    for name in ("scan", "run_1", "run_2"):
        write_data(folder / f"{name}.h5", frames)
    with h5py.File(folder / "scan.h5", "a") as file:
        file["entry/i0"] = np.linspace(1, 2, len(frames))
    images = {"mask": np.eye(*SHAPE, dtype=np.uint8), "flat": np.full(SHAPE, 1.1, np.float32)}
    for name, image in {**images, "frame": frames[0]}.items():
        fabio.edfimage.EdfImage(image).write(folder / f"{name}.edf")
    for name in ("deploy", "proto"):
        (folder / name).symlink_to(ROOT / name)
    return folder


@pytest.fixture
def scratch(example_files, bin_dir, tmp_path, monkeypatch):
    """Makes a copy of those the working folder, with the programs at hand as if installed."""
    folder = shutil.copytree(example_files, tmp_path / "work", symlinks=True)
    monkeypatch.chdir(folder)
    for folder_of_programs in (Path(sys.executable).parent, bin_dir):
        monkeypatch.setenv("PATH", str(folder_of_programs), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(PACKAGE), prepend=os.pathsep)
    monkeypatch.setenv("POWDERD_METRICS_LISTEN", "off")
    monkeypatch.setenv("MPLBACKEND", "agg")
    return folder


@pytest.fixture
def run_page(scratch, shared_daemon):
    return functools.partial(run_examples, scratch, shared_daemon)
