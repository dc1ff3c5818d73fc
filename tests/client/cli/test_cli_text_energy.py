"""The files of an energy scan's rows have each row's own wavelength."""

import re

import h5py
import numpy as np
import pytest
from text_job import write, write_values

import powderd

ENERGIES = np.array([9000, 15000.0])
ANGSTROMS = 12398.419843320026 / ENERGIES
FLAGS = ("--energy", "/entry/v0", "--bins", 20)


@pytest.fixture
def job(job):
    write_values(job, 2, units={"energy": "eV"}, energy=ENERGIES)
    return job


def test_headers_state_the_rows_wavelength(job):
    for ending in "fxye", "qye", "cansas.h5":
        write(job, f"{ending[0]}.{ending}", *FLAGS)
    for row, expected in enumerate(ANGSTROMS):
        for name in f"f_{row:05}.fxye", f"q_{row:05}.qye":
            stated = re.search(r"avelength: (\S+) angstrom", (job.folder / name).read_text())
            assert float(stated[1]) == pytest.approx(expected, 1e-9)
        with h5py.File(job.folder / f"c_{row:05}.cansas.h5") as file:
            stated = file["sasentry/sasinstrument/sassource/incident_wavelength"][()]
        assert stated == pytest.approx(expected, 1e-9)


def test_export_converts_with_the_rows_wavelength(job, powder):
    job.run(*FLAGS, "--unit", "q_A^-1", "--radial-range", 0.3, 1, "--error-model", "poisson")
    powder("export", job.out, "-o", job.folder / "p.xye")
    powderd.load(job.out).save(job.folder / "python.xye")
    for row, wavelength in enumerate(ANGSTROMS):
        angles = 2 * np.degrees(np.arcsin(job["data/radial_axis"] * wavelength / (4 * np.pi)))
        found = np.loadtxt(job.folder / f"p_{row:05}.xye")[:, :2]
        np.testing.assert_allclose(found, np.c_[angles, job["data/I"][row]], 1e-6)
        np.testing.assert_array_equal(np.loadtxt(job.folder / f"python_{row:05}.xye")[:, :2], found)
