"""The result file: its layout, which must never change, and the care taken in writing it."""

import datetime
import subprocess
import sys

import h5py
import numpy as np
import pytest
from cli_job import GENERIC, SHAPE, random_frames

from support.daemon import PATIENCE


def describe(group):
    """Every path below `group`, with a group's class or a field's type and shape."""
    found = {}
    for name, item in group.items():
        if isinstance(item, h5py.Group):
            found[name] = item.attrs["NX_class"]
            found |= {f"{name}/{path}": what for path, what in describe(item).items()}
        else:
            found[name] = ("text" if item.dtype == object else item.dtype.name, *item.shape)
    return found


def test_the_layout_of_format_version_1(job):
    job.write(random_frames(5))
    job.save("ones.h5", np.ones(SHAPE))
    job.save("i0.h5", np.arange(1, 6))
    flags = """--bins 10 --azimuth-bins 4 --sums --error-model poisson --merge 2 --monitor i0.h5
        --unit 2th_deg --radial-range 1 20 --azimuth-range -90 90 --polarization 0.9 --dummy 3
        --max-valid 50 --dark ones.h5 --flat ones.h5 --absorption ones.h5 --no-solid-angle
        --map 1 3"""
    job.run(*flags.split())
    text, number, flag, cakes = ("text",), ("float64",), ("bool",), (3, 4, 10)
    with h5py.File(job.out) as file:
        assert file.attrs["powderd_format_version"] == 1
        entry = file[file.attrs["default"]]
        layout = {k: v for k, v in describe(entry).items() if not k.startswith("reduction/input/")}
        assert layout == {
            "definition": text,
            "monitor_applied": flag,
            "normalization_applied": flag,
            "polarization_applied": flag,
            "solid_angle_applied": flag,
            "data": "NXdata",
            "data/I": ("float32", *cakes),
            "data/I_errors": ("float32", *cakes),
            "data/radial_axis": ("float64", 10),
            "data/azimuthal_axis": ("float64", 4),
            "reduction/unreached_bins": ("int64", (job["sums/count"][0] == 0).sum()),
            "sums": "NXcollection",
            "sums/signal": ("float64", *cakes),
            "sums/normalization": ("float64", *cakes),
            "sums/count": ("float64", *cakes),
            "sums/variance": ("float64", *cakes),
            "map": "NXprocess",
            "map/data": "NXdata",
            "map/data/I": ("float32", 1, *cakes),
            "map/data/I_errors": ("float32", 1, *cakes),
            "map/data/radial_axis": ("float64", 10),
            "map/data/azimuthal_axis": ("float64", 4),
            "frames": "NXcollection",
            "frames/index": ("int64", 3),
            "frames/status": ("uint8", 3),
            "frames/invalid_pixels": ("uint64", 3),
            "frames/merged": ("uint32", 3),
            "input_frames": "NXcollection",
            "input_frames/index": ("int64", 5),
            "input_frames/row": ("int64", 5),
            "input_frames/status": ("uint8", 5),
            "metadata": "NXcollection",
            "metadata/file": ("bytes56", 3),
            "monitor": "NXmonitor",
            "monitor/data": ("float64", 3),
            "instrument": "NXinstrument",
            "instrument/name": text,
            "instrument/detector": "NXdetector",
            "instrument/detector/description": text,
            "instrument/monochromator": "NXmonochromator",
            "instrument/monochromator/wavelength": number,
            "instrument/monochromator/energy": number,
            "instrument/source": "NXsource",
            "instrument/source/name": text,
            "instrument/source/type": text,
            "instrument/source/probe": text,
            "reduction": "NXprocess",
            "reduction/program": text,
            "reduction/version": text,
            "reduction/date": text,
            "reduction/reference": text,
            "reduction/input": "NXparameters",
        }
        data = entry[entry.attrs["default"]]
        assert (data.attrs["signal"], data.attrs["interpretation"]) == ("I", "image")
        assert list(data.attrs["axes"]) == [".", "azimuthal_axis", "radial_axis"]
        assert dict(data["I"].attrs) == {"long_name": "intensity", "units": "arbitrary units"}
        axis = {"long_name": "2theta", "units": "degrees", "pyfai_unit": "2th_deg"}
        assert dict(data["radial_axis"].attrs) == axis
        axis = {"long_name": "azimuthal bin center", "units": "degrees", "pyfai_unit": "chi_deg"}
        assert dict(data["azimuthal_axis"].attrs) == axis
        settings = {
            name: np.asarray((item.asstr() if item.dtype == object else item)[()]).tolist()
            for name, item in entry["reduction/input"].items()
        }
    assert len(settings.pop("geometry")) >= 16
    assert settings == {
        "scans": [f"{job.scan}::/entry/data/data"],
        "scan_files": [str(job.scan)],
        "frames": "0:5:1",
        "map_rows": 1,
        "map_columns": 3,
        "snake": False,
        "poni_file": str(job.poni),
        "poni": GENERIC,
        "masked_pixels": 0,
        "bins": 10,
        "azimuth_bins": 4,
        "unit": "2th_deg",
        "split": "bbox",
        "radial_range": [1, 20],
        "azimuth_range": [-90, 90],
        "solid_angle": False,
        "polarization": 0.9,
        "mask": ["detector"],
        **dict.fromkeys(["dark", "flat", "absorption"], str(job.folder / "ones.h5")),
        "dummy": 3,
        "delta_dummy": 0,
        "max_valid": 50,
        "markers": [65535],
        "error_model": "poisson",
        "merge": 2,
        "monitor": str(job.folder / "i0.h5"),
    }
    assert job["definition"] == b"NXazint2d"
    assert (job["solid_angle_applied"], job["polarization_applied"]) == (False, True)
    assert job["instrument/monochromator/wavelength"] == pytest.approx(1)
    assert job["instrument/monochromator/energy"] == pytest.approx(12.39842)
    assert datetime.datetime.fromisoformat(job["reduction/date"].decode()).tzinfo is not None


def test_each_subentry_is_laid_out_as_a_lone_entry(job):
    job.write(random_frames())
    flags = ["--merge", 2, "--monitor", job.save("i0.h5", [1, 2, 3]), "--azimuth-bins", 4]
    job.run(*flags)
    with h5py.File(job.out) as file:
        lone = describe(file["entry"])
    job.run(*flags, "--with-pattern")
    with h5py.File(job.out) as file:
        assert describe(file["entry/azint2d"]) == lone
        pattern = file["entry"][file["entry"].attrs["default"]]
        assert (pattern.attrs["NX_class"], pattern["definition"][()]) == (
            "NXsubentry",
            b"NXazint1d",
        )
        assert list(pattern["data"].attrs["axes"]) == [".", "radial_axis"]
        assert pattern["data"].attrs["interpretation"] == "spectrum"
        assert pattern["data/radial_axis"].attrs["units"] == "1/nm"
        assert list(pattern["frames/index"]) == list(file["entry/frames/index"]) == [0, 2]


def test_an_output_is_replaced_only_with_force_and_only_by_a_complete_one(job):
    job.write(random_frames())
    job.out.write_text("precious")
    words = [job.scan, "--poni", job.poni, "--server", job.address, "-o", job.out]
    assert "--force" in job.bare(*words, check=1).stderr
    job.bare(*words, "--force", "--unit", "furlongs", check=1)
    assert job.out.read_text() == "precious"
    job.bare(*words, "--force")
    assert job["data/I"].shape == (3, 1000)
    assert job.files() == ["calib.poni", "out.h5", "scan.h5"]


def test_an_input_is_never_replaced_under_any_name(job):
    job.write(random_frames())
    job.save("mask.h5", np.zeros(SHAPE))
    job.save("i0.h5", [1, 2, 3])
    for master, target, path in [("m1.h5", "scan.h5", "entry"), ("m2.h5", "mask.h5", "data")]:
        with h5py.File(job.folder / master, "w") as file:
            file["link"] = h5py.ExternalLink(target, path)
    (job.folder / "soft").symlink_to("scan.h5")
    (job.folder / "hard").hardlink_to(job.scan)
    (job.folder / "poni.h5").hardlink_to(job.poni)
    before = {name: (job.folder / name).read_bytes() for name in job.files()}
    words = ["m1.h5", "--poni", job.poni, "--mask", "m2.h5", "--monitor", "i0.h5", "--force"]
    for name in before.keys() - {"calib.poni"}:
        assert "is the input" in job.bare(*words, "-o", f"./{name}", check=1).stderr
    assert {name: (job.folder / name).read_bytes() for name in job.files()} == before


def test_the_data_files_of_a_master_are_inputs_even_if_absent(job):
    with h5py.File(job.folder / "master.h5", "w") as master:
        for number, name in enumerate(["one.h5", "out.h5.partial", "absent.h5", "last.h5"], 1):
            master[f"entry/data/data_{number:06}"] = h5py.ExternalLink(name, "/data")
            if name != "absent.h5":
                low = {"image_nr_low": 3 * number - 2, "image_nr_high": 3 * number}
                with h5py.File(job.folder / name, "w") as file:
                    file.create_dataset("data", data=random_frames()).attrs.update(low)
    before = {name: (job.folder / name).read_bytes() for name in job.files()}
    words = ["master.h5", "--poni", job.poni, "--server", job.address, "--force"]
    for name in ["one.h5", "absent.h5", "last.h5", "out.h5"]:
        assert "is the input" in job.bare(*words, "-o", name, check=1).stderr
    assert {name: (job.folder / name).read_bytes() for name in job.files()} == before


def test_the_longest_name_of_a_file_will_do(job):
    job.write(random_frames())
    job.out = job.folder / ("é" * 126 + ".h5")
    job.run()
    assert job["data/I"].shape == (3, 1000)


def test_memory_stays_far_below_the_size_of_the_result(job, bin_dir):
    # Missing frames take the same way to the file, and spare the daemon.
    with h5py.File(job.scan, "w") as file:
        file.create_dataset("data", (140_000, 4, 4), "u1", chunks=(1000, 4, 4))[:20_000] = 1
    words = [job.scan, "--poni", job.poni, "--server", job.address, "--bins", 2000, "-o", job.out]
    # A child's peak starts from its parent's memory, so the parent has to be a small one.
    measure = """import resource, subprocess, sys
assert subprocess.run(sys.argv[1:]).returncode == 3
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
    command = [sys.executable, "-c", measure, bin_dir / "powder", "integrate", *map(str, words)]
    try:
        peak = int(subprocess.check_output(command, timeout=5 * PATIENCE).split()[-1]) << 10
        assert peak < 768 << 20 < 1 << 30 < job.out.stat().st_size
        assert list(np.bincount(job["frames/status"])) == [20_000, 0, 120_000]
    finally:
        job.out.unlink(missing_ok=True)


@pytest.mark.parametrize(
    ("output", "cause"),
    [(".", "not a regular file"), ("absent/out.h5", "folder absent does not exist")],
)
def test_an_output_that_cannot_be_made(job, output, cause):
    job.write(random_frames())
    assert cause in job.bare(job.scan, "--poni", job.poni, "--force", "-o", output, check=1).stderr


def test_a_file_that_cannot_get_its_size_is_refused_at_once(job, bin_dir):
    job.write(random_frames(20))
    job.run("--sums")
    size = job.out.stat().st_size
    job.out.unlink()
    words = [job.scan, "--poni", job.poni, "--server", job.address, "--sums", "-o", job.out]
    for limit in [0, 100, 3000, 12_000, 30_000, size // 2, size - 1]:
        command = ["prlimit", f"--fsize={limit}", bin_dir / "powder", "integrate", *words]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 1, limit
        assert f"cannot write {job.out}" in done.stderr
        assert "too large" in done.stderr
        assert job.files() == ["calib.poni", "scan.h5"]
