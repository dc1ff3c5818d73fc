"""Makes plots.png, spots.png and axes.png from simulations. Its argument is `powder`'s path."""

import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pyFAI
from matplotlib.figure import Figure
from PIL import Image

import powderd

PONI = """Detector: Pilatus300k
Detector_config: {}
Distance: 0.09
Poni1: 0.046
Poni2: 0.04
Rot1: 0
Rot2: 0
Rot3: 0
Wavelength: 4e-11
"""
FRAMES = 120
# Sums of squared Miller indices, with the heights of their peaks.
BCC = {2: 1, 4: 0.2, 6: 0.4, 8: 0.12, 10: 0.15}
FCC = {3: 1, 4: 0.5, 8: 0.3, 11: 0.33, 12: 0.1, 16: 0.05}


def simulate(folder):
    """Textured iron that expands, and turns from body-centred to face-centred cubic."""
    geometry = pyFAI.load(str(folder / "a.poni"))
    q, chi = (geometry.center_array(unit=unit) for unit in ("q_A^-1", "chi_rad"))
    rng = np.random.default_rng(0)
    with h5py.File(folder / "scan.h5", "w") as file:
        layout = {"chunks": (1, *q.shape), **hdf5plugin.Bitshuffle()}
        scan = file.create_dataset("data", (FRAMES, *q.shape), "i4", **layout)
        for frame in range(FRAMES):
            turned = 1 / (1 + np.exp((60 - frame) / 6))
            counts = 0.4 * np.exp(-q / 5)
            for cell, peaks, share in [(2.87, BCC, 1 - turned), (3.62, FCC, turned)]:
                for square, height in peaks.items():
                    centre = 2 * np.pi * np.sqrt(square) / (cell * (1 + 2e-4 * frame))
                    texture = 1 + 0.6 * np.cos(4 * chi + square)
                    counts += 5 * share * height * texture * np.exp(-(((q - centre) / 0.04) ** 2))
            scan[frame] = rng.poisson(counts * geometry.solidAngleArray())


def draw_spots(folder):
    """A fine powder, with a few coarse grains of the other phase."""
    geometry = pyFAI.load(str(folder / "a.poni"))
    q, rng = geometry.center_array(unit="q_A^-1"), np.random.default_rng(1)
    counts, (rows, columns) = 12 * np.exp(-q / 5), np.indices(q.shape)
    for square, height in BCC.items():
        counts += 25 * height * np.exp(-(((q - 2 * np.pi * np.sqrt(square) / 2.87) / 0.05) ** 2))
    for square, height in FCC.items():
        ring = np.argwhere(np.abs(q - 2 * np.pi * np.sqrt(square) / 3.62) < 0.02)
        for row, column in rng.choice(ring, 14):
            spot = np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / 0.8)
            counts += 2000 * np.sqrt(height) * rng.exponential() * spot
    frame = rng.poisson(counts * geometry.solidAngleArray()).astype(np.int32)
    options = {"unit": "q_A^-1", "radial_range": (2, 7.5), "bins": 250, "with_pattern": True}
    result = powderd.integrate(frame, poni=folder / "a.poni", peaks=True, peak_snr=5, **options)
    figure = Figure(figsize=(10, 3.8), dpi=100, layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[2, 1])
    result.plot(ax=left)
    result.plot("peaks", log=True, ax=right)
    save(figure, "spots.png")


def draw_axes(folder):
    """Spheres, a strained powder, and a textured film."""
    geometry = pyFAI.load(str(folder / "a.poni"))
    q, chi = (geometry.center_array(unit=unit) for unit in ("q_A^-1", "chi_rad"))
    normal = geometry.center_array(unit=pyFAI.units.get_unit_fiber("chigi_rad", np.radians(0.2)))
    rng = np.random.default_rng(2)

    def integrate(counts, **options):
        frame = rng.poisson(counts * geometry.solidAngleArray()).astype(np.int32)
        return powderd.integrate(frame, poni=folder / "a.poni", **{"unit": "q_A^-1"} | options)

    spheres = 1e5 * (3 * (np.sin(4 * q) - 4 * q * np.cos(4 * q)) / (4 * q) ** 3) ** 2 + 0.3
    strained = 5 + 100 * np.exp(-(((q - 3.1 - 0.04 * np.cos(2 * chi)) / 0.04) ** 2))
    film = 20 * np.exp(-q / 2)
    for order in range(1, 5):
        texture = np.exp(4 * np.cos((order + 2) * normal) ** 2)
        film += 4 / order * texture * np.exp(-(((q - 1.4 * order) / 0.08) ** 2))
    figure = Figure(figsize=(13, 3.6), dpi=100, layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    integrate(spheres, spacing="log", bins=120, radial_range=(0.1, 6)).plot(log=True, ax=left)
    sectors = [(-10, 10), (20, 40), (50, 70), (80, 100)]
    integrate(strained, sectors=sectors, bins=40, radial_range=(2.9, 3.3)).plot(ax=middle)
    ranges = {"radial_range": (-6, 6), "azimuth_range": (0, 7.5), "incident_angle": 0.2}
    integrate(film, unit="qip_A^-1", bins=200, azimuth_bins=125, **ranges).plot(log=True, ax=right)
    save(figure, "axes.png")


def save(figure, name):
    picture = Path(__file__).with_name(name)
    figure.savefig(picture)
    Image.open(picture).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
        picture, optimize=True
    )


def main(powder):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "a.poni").write_text(PONI)
        draw_spots(folder)
        draw_axes(folder)
        simulate(folder)
        words = "integrate scan.h5 --poni a.poni --unit q_A^-1 --radial-range 2 7.5 --bins 350"
        words += " --error-model poisson --azimuth-bins 72 --with-pattern --sums -o out.h5"
        subprocess.run([Path(powder).resolve(), *words.split()], cwd=folder, check=True)
        patterns, cakes = (powderd.load(folder / "out.h5", name) for name in ("azint1d", "azint2d"))
    figure = Figure(figsize=(12, 3.4), dpi=100, layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    patterns.plot(row=60, log=True, ax=left)
    patterns.plot(log=True, ax=middle).set_title("All frames")
    cakes.plot(row=110, ax=right)
    save(figure, "plots.png")


if __name__ == "__main__":
    main(sys.argv[1])
