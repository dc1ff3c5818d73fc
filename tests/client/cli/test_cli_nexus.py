"""Result files as others' tools see them: nexusformat's validator, and silx."""

import shutil

import h5py
import numpy as np
import pytest
from cli_job import SHAPE, random_frames
from nexusformat.nexus.validate import validate_application
from silx.io import nxdata

import powderd
from support.chunks import write_scan

REQUIRED = """definition solid_angle_applied polarization_applied normalization_applied instrument
    instrument/name instrument/monochromator/wavelength instrument/monochromator/energy
    instrument/source/name instrument/source/type instrument/source/probe reduction/program
    reduction/version reduction/date reduction/reference reduction/input monitor/data data/I
    data/radial_axis"""


def findings(path, entry="/entry", definition=None):
    """The numbers of warnings and of errors."""
    return tuple(validate_application(str(path), entry, definition))


@pytest.mark.parametrize(
    ("flags", "entries"),
    [
        ("", [""]),
        ("--unit 2th_deg --error-model poisson --sums --monitor i0.h5 --merge 2", [""]),
        ("--azimuth-bins 4 --error-model poisson --float-type float64", [""]),
        ("--azimuth-bins 4 --with-pattern --monitor i0.h5", ["/azint1d", "/azint2d"]),
        ("--map 2 3 --snake --error-model poisson", [""]),
    ],
)
def test_files_are_valid_and_open_on_their_plot(job, flags, entries):
    job.write(random_frames(6))
    job.save("i0.h5", np.arange(1, 7))
    job.run("--bins", 10, *flags.split())
    for entry in entries:
        assert findings(job.out, f"/entry{entry}") == (0, 0)
    with h5py.File(job.out) as file:
        plot = nxdata.get_default(file)
        assert plot.is_valid, plot.issues
        assert plot.signal.name == f"/entry{entries[0]}/data/I"
        assert plot.axes[-1].name == f"/entry{entries[0]}/data/radial_axis"
        cake = plot.signal.ndim == 3
        assert (plot.is_curve, plot.is_image) == (not cake, cake)
        assert (plot.errors is not None) == ("--error-model" in flags)


@pytest.mark.parametrize("flags", [[], ["--azimuth-bins", 4]])
def test_the_validator_misses_each_required_field(job, flags):
    job.write(random_frames())
    job.run("--bins", 10, "--monitor", job.save("i0.h5", [1, 2, 3]), *flags)
    definition = job["definition"].decode()
    for path in REQUIRED.split():
        with h5py.File(shutil.copy(job.out, job.folder / "cut.h5"), "r+") as file:
            del file["entry"][path]
        assert findings(job.folder / "cut.h5", definition=definition)[1] > 0, path


def test_the_names_of_the_beamline_are_passed_on(job):
    names = {"name": "ID99", "source/name": "Røntgen ring", "source/type": "Free-Electron Laser"}
    with h5py.File(job.scan, "w") as file:
        write_scan(file, "entry/data/data", random_frames())
        for path, name in names.items():
            file[f"entry/instrument/{path}"] = name
        for path in ["entry", "entry/instrument", "entry/instrument/source"]:
            file[path].attrs["NX_class"] = "NX" + path.split("/")[-1]
    job.run()
    assert {path: job[f"instrument/{path}"].decode() for path in names} == names


@pytest.mark.parametrize("seed", range(6))
def test_a_map_has_each_frame_at_its_point(job, seed):
    rng = np.random.default_rng(seed)
    lines, columns = rng.integers(1, 6, 2)
    snake, merge, step = seed % 3 > 0, rng.integers(1, 4), rng.integers(1, 3)
    job.write(random_frames(2 + lines * columns * merge * step, seed=seed))
    flags = ["--bins", 7, "--merge", merge, "--frames", f"2::{step}", "--error-model", "poisson"]
    flags += ["--azimuth-bins", 3] * (seed % 2)
    job.run(*flags)
    plain = {path: job[path] for path in ("data/I", "data/I_errors", "frames/index")}
    job.run(*flags, "--map", lines, columns, *["--snake"] * snake)
    order = np.arange(lines * columns).reshape(lines, columns)
    if snake:
        order[1::2] = order[1::2, ::-1].copy()
    for path, values in plain.items():
        np.testing.assert_array_equal(job[path], values[order.ravel()])
    np.testing.assert_array_equal(job["frames/index"], 2 + order.ravel() * merge * step)
    with h5py.File(job.out.rename(job.folder / "moved.h5")) as file:
        cube = nxdata.NXdata(file["entry/map/data"])
        assert cube.is_valid, cube.issues
        np.testing.assert_array_equal(cube.signal, plain["data/I"][order])
        np.testing.assert_array_equal(cube.errors[..., 3], plain["data/I_errors"][order][..., 3])


def test_a_map_of_another_size_is_refused(job):
    job.write(random_frames(7))
    assert "6 points, but the scan has 7 frames" in job.refusal("--map", 2, 3, check=2)


@pytest.mark.parametrize("frames", [1, 2, 3])
def test_no_list_of_texts_passes_for_a_value_of_each_row(job, frames):
    job.write(random_frames(frames))
    masks = [str(job.save(name, np.zeros(SHAPE))) for name in ("a.h5", "b.h5")]
    job.run("--mask", masks[0], "--mask", masks[1])
    with h5py.File(job.out) as file:
        fields = file["entry/reduction/input"].values()
        assert (frames,) not in [field.shape for field in fields if field.dtype == object]
    settings = powderd.load(job.out).settings
    assert settings["scan_files"] == [str(job.scan)]
    assert [name for name in settings["mask"] if name != "detector"] == masks


@pytest.mark.parametrize("flags", [[], ["--azimuth-bins", 2, "--with-pattern"]])
def test_the_last_nxdata_of_a_map_has_one_axis_of_frames(job, flags):
    """It is the one that GSAS-II takes."""
    job.write(random_frames(4))
    job.run("--map", 2, 2, *flags)
    with h5py.File(job.out) as file:
        for entry in ["entry/azint1d", "entry/azint2d"] if flags else ["entry"]:
            assert [name for name in file[entry] if name in ("data", "map")] == ["map", "data"]


def test_a_registered_geometry_has_its_unit_and_sectors_among_the_settings(job, cpu_client):
    job.write(random_frames())
    geometry = cpu_client.register(job.poni, shape=SHAPE, unit="2th_deg", azimuth_bins=3)
    job.run("--geometry", geometry.name)
    settings = powderd.load(job.out).settings
    assert (settings["unit"], settings["azimuth_bins"]) == ("2th_deg", 3)
