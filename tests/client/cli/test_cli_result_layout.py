"""Metadata, regions, backgrounds and groups in a result file, as others' tools read them."""

import shutil

import h5py
import numpy as np
import pytest
import silx.io
from cli_job import random_frames
from nexusformat.nexus import nxload
from silx.io import nxdata
from test_cli_nexus import findings
from test_cli_resume import FRAMES, Run, content, inputs  # noqa: F401

LINES, COLUMNS = 2, 3
SNAKE = [0, 1, 2, 5, 4, 3]
SAMPLES = ["Ångström", "a b", "", "=1+1", "Ångström", "LaB6"]
NOTES = ["é" * 5000, "short", "é" * 5000, "", "short", "short"]
REGIONS = {"50% Cu": (5.0, 15.0), "data": (10.0, 20.0), "Si 1.1.1 ß": (3.0, 9.0)}
KEPT = {"data": "sample", "I": "note", "T 1.0 °C": "heat"}


@pytest.fixture
def mesh(job):
    """The flags for a snake map that has all there is, under names that resemble our own."""
    job.write(random_frames(LINES * COLUMNS))
    with h5py.File(job.scan, "r+") as file:
        file["values/sample"], file["values/note"] = SAMPLES, NOTES
        file["values/heat"] = np.arange(6.0) + 20
        file["values/y"] = [1.0, 1, 1, 2, 2, 2]
        file["values/x"] = [0.5, 0.75, 1, 1, 0.75, 0.5]
        file["values/heat"].attrs["units"] = "°C"
        file["values/x"].attrs["units"] = "mm"
    flags = ["--bins", 40, "--error-model", "poisson", "--map", "/values/y", "/values/x"]
    flags += ["--background", "scan.h5", "--background-frames", ":2", "--background-scale", 0.5]
    for name, dataset in KEPT.items():
        flags += ["--keep", f"{name}=/values/{dataset}"]
    for name, bounds in REGIONS.items():
        flags += ["--roi", name, *bounds]
    return flags


def last_of_class(group, nexus_class):
    """What GSAS-II takes: it walks the whole entry in h5py's order."""
    last = group.name if group.attrs.get("NX_class") == nexus_class else None
    for member in group.values():
        if isinstance(member, h5py.Group):
            last = last_of_class(member, nexus_class) or last
    return last


def check_images(entry):
    assert list(entry["map/regions"]) == list(REGIONS)
    for name, bounds in REGIONS.items():
        rows, images = entry["regions"][name], entry["map/regions"][name]
        assert (rows.attrs["low"], rows.attrs["high"], rows.attrs["units"]) == (*bounds, "1/nm")
        assert len(set(rows["area"][()])) == LINES * COLUMNS
        for part in ("area", "area_errors", "centroid", "width"):
            assert images[part].is_virtual
            np.testing.assert_array_equal(images[part], rows[part][()].reshape(LINES, COLUMNS))
        plot = nxdata.NXdata(images)
        assert (plot.is_valid, plot.is_image) == (True, True), plot.issues
        assert plot.auxiliary_signals_dataset_names == ["centroid", "width"]
        assert plot.errors == images["area_errors"]
        assert plot.axes_names == ["y", "x"]


@pytest.mark.parametrize(
    ("flags", "entries"),
    [
        ([], ["/entry"]),
        (["--azimuth-bins", 3, "--with-pattern"], ["/entry/azint1d", "/entry/azint2d"]),
    ],
)
def test_each_entry_of_a_map_is_whole_and_valid(job, mesh, flags, entries):
    job.run(*mesh, *flags)
    assert {findings(job.out, entry) for entry in entries} == {(0, 0)}
    with h5py.File(job.out.rename(job.folder / "moved.h5")) as file:
        assert nxdata.get_default(file).signal.name == f"{entries[0]}/data/I"
        for entry in map(file.get, entries):
            assert last_of_class(entry, "NXdata") == f"{entry.name}/data"
            assert last_of_class(entry, "NXparameters") == f"{entry.name}/reduction/input"
            assert entry["data"].attrs["axes"][0] == "."
            assert entry["metadata"] == file["entry/metadata"]
            assert entry["background/I"].shape == entry["data/I"].shape[1:]
            assert entry["background/I_errors"].shape == entry["data/I"].shape[1:]
            assert entry["background/scale"][()] == 0.5
            cube = nxdata.NXdata(entry["map/data"])
            assert cube.is_valid, cube.issues
            assert [list(axis) for axis in cube.axes[:2]] == [[1, 2], [0.5, 0.75, 1]]
            assert cube.axes[1].attrs["units"] == "mm"
            check_images(entry)


def test_texts_and_constants_are_read_by_all_and_survive_a_copy(job, mesh):
    job.run(*mesh)
    notes = [note.replace("é" * 5000, "é" * 512 + "...") for note in NOTES]  # Cut at 1024 bytes.
    expected = {"data": SAMPLES, "I": notes, "file": ["scan.h5"] * 6}
    expected = {name: [texts[i] for i in SNAKE] for name, texts in expected.items()}
    with h5py.File(job.out) as file, h5py.File(job.folder / "copy.h5", "w") as copy:
        file.copy("entry", copy)
        heat = file["entry/metadata/T 1.0 °C"]
        assert (list(heat), heat.attrs["units"]) == ([20 + i for i in SNAKE], "°C")
        assert file["entry/metadata/file"].id.get_storage_size() == 0
    for path in (job.out, job.folder / "copy.h5"):
        with silx.io.open(str(path)) as file:
            for name, texts in expected.items():
                assert list(file["entry/metadata"][name].asstr()) == texts
    with nxload(str(job.out)) as root:
        for name, texts in expected.items():
            assert list(root["entry/metadata"][name].nxvalue) == texts


def test_a_file_whose_name_is_not_utf8_is_kept_as_text(job):
    job.write(random_frames(2))
    job.run(scan=job.scan.rename(job.folder / "caf\udce9.h5"))
    with h5py.File(job.out) as file:
        assert list(file["entry/metadata/file"].asstr()) == ["caf\\xe9.h5"] * 2


ALL = [
    *("--bins", 50, "--error-model", "poisson", "--monitor", "i0.h5::/data"),
    *("--keep", "i0.h5::/heat", "--keep", "i0.h5::/note", "--roi", "peak", 10, 20),
    *("--background", "scan.h5", "--background-frames", "4:8"),
]
GROUPS = [*ALL, "--group-by", "i0.h5::/delay", "--map", 6, 10]
CAKES = [*ALL, "--azimuth-bins", 3, "--with-pattern", "--map", "i0.h5::/y", "i0.h5::/x"]


@pytest.fixture
def run(powder, cpu_daemon, tmp_path, inputs, bin_dir):  # noqa: F811
    run = Run(powder, cpu_daemon.address, tmp_path, inputs, bin_dir)
    frame = np.arange(FRAMES)
    with h5py.File(tmp_path / "i0.h5", "r+") as file:
        file["heat"] = 300 + np.sqrt(frame)
        file["note"] = [f"{k // 7} " * 100 for k in frame]
        file["delay"] = frame // 8 * 2 + (frame % 8 % 3 == 0)  # Groups of 3 and 5 that interleave.
        file["y"], file["x"] = np.divmod(frame, 20)
    yield run
    run.scan.unlink()


@pytest.mark.parametrize("flags", [GROUPS, CAKES])
def test_a_killed_experiment_is_resumed_to_the_same_bits(run, flags):
    expected = run.undisturbed(flags)
    run.interrupt(flags)
    run.assert_marked_rows_are_right(expected)
    found, done = content(run.partial), run.marked()
    assert not done.all()
    for path in ("metadata/heat", "metadata/note", "regions/peak/area"):
        (name,) = (name for name in expected if name.endswith(path) and "/map/" not in name)
        np.testing.assert_array_equal(found[name][done], expected[name][done])
    assert "an earlier run did" in run.finish([*flags, "--resume"]).stderr
    run.assert_finished(expected)


def test_another_experiment_is_not_resumed(run):
    run.interrupt(GROUPS)
    kept = run.partial.read_bytes()

    def refusal(old=None, new=None):
        flags = [new if word == old else word for word in GROUPS]
        message = run.finish([*flags, "--resume"], check=1).stderr
        assert run.partial.read_bytes() == kept
        return message

    assert "regions was peak 10 20 and is now peak 10 21" in refusal(20, 21)
    assert "pattern of the background" in refusal("4:8", "4:9")
    assert "keep was heat, note" in refusal("i0.h5::/heat", "i0.h5::/x")
    values = run.folder / "i0.h5"
    original = shutil.copy(values, run.folder / "original.h5")
    for name, value, cause in [("heat", 0, "heat"), ("note", "x", "note"), ("delay", 0, "groups")]:
        with h5py.File(shutil.copy(original, values), "r+") as file:
            file[name][100] = value
        assert f" {cause} was" in refusal()
