"""`powder register` and `verify`. Most run in this process, to load pyFAI only once."""

import bz2
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest

from powderd._cli.main import main
from support.chunks import write_scan
from support.daemon import wait_for
from support.scans import write_master

pytest.importorskip("pyFAI")
import fabio
import pyFAI

SHAPE = (195, 487)
PONI = """poni_version: 2
Detector: Pilatus100k
Detector_config: {}
Distance: 0.1
Poni1: 0.02
Poni2: 0.03
Rot1: 0.05
Rot2: 0
Rot3: 0
Wavelength: 1e-10
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.poni").write_text(PONI)
    frames = rng.poisson(3, (5, *SHAPE)).astype(np.uint16)
    frames[rng.random(frames.shape) < 0.01] = 65535
    with h5py.File("scan.h5", "w") as file:
        write_scan(file, "entry/data/data", frames)
        file["entry/monitor"] = [1.5, 2, 3, 4, 5e4]
    with h5py.File("maps.h5", "w") as file:
        file["dark"], file["flat"] = rng.uniform(2, 4, (2, *SHAPE))
        file["mask"] = 256 * (rng.random(SHAPE) < 0.1)
    fabio.edfimage.EdfImage(np.eye(*SHAPE, dtype=np.uint8)).write("mask.edf")


@pytest.fixture
def run(cpu_daemon, capsys):
    def run_command(line, code=0):
        found = main([*line.split(), "--server", cpu_daemon.address])
        printed = capsys.readouterr()
        assert found == code, printed
        return printed

    return run_command


def largest(printed):
    return float(re.search(r"largest relative difference: (\S+)", printed)[1])


def test_register_prints_only_a_name(run, cpu_client):
    flags = "--bins 30 --unit 2th_deg --split full --radial-range 1 20 --azimuth-range -90 45"
    flags += " --azimuth-bins 4 --no-solid-angle --polarization -0.5 --dark maps.h5::dark"
    flags += " --flat maps.h5::flat --mask maps.h5::mask --mask mask.edf --mask detector"
    printed = run(f"register --poni a.poni {flags}")
    with h5py.File("maps.h5") as file:
        expected = cpu_client.register(
            "a.poni",
            bins=30,
            unit="2th_deg",
            split="full",
            radial_range=(1, 20),
            azimuth_range=(-90, 45),
            azimuth_bins=4,
            solid_angle=False,
            polarization=-0.5,
            dark=file["dark"],
            flat=file["flat"],
            mask=file["mask"][()] + np.eye(*SHAPE),
        )
    assert printed.out == expected.name + "\n"


def test_a_registered_geometry_serves_powder_integrate(run, powder, cpu_daemon, tmp_path):
    (tmp_path / "b.poni").write_text(PONI.replace("Pilatus100k", "ImXPadS10"))
    ai = pyFAI.load("b.poni")
    frame = np.random.default_rng(0).poisson(9, ai.detector.shape).astype(np.uint16)
    with h5py.File("b.h5", "w") as file:
        write_scan(file, "data", [frame])
    integrate = ["integrate", "b.h5", "--server", cpu_daemon.address, "-o", "out.h5"]
    powder(*integrate, "--geometry", run("register --poni b.poni --bins 20").out.strip())
    reference = ai.integrate1d(frame, 20, method=("bbox", "csc", "cython"))
    with h5py.File("out.h5") as file:
        np.testing.assert_allclose(file["entry/data/I"][0], reference.intensity, 1e-6)


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--no-dummy",
        "--azimuth-bins 36 --split full --radial-range 5 20 --error-model poisson",
        "--split full --mask mask.edf --mask detector --polarization 0.9 --error-model poisson",
        "--dark maps.h5::dark --flat maps.h5::flat --absorption maps.h5::dark --unit r_mm",
        "--dummy 4 --delta-dummy 1 --max-valid 8 --monitor scan.h5::entry/monitor",
        "--azimuth-bins 6 --split no --radial-range 0 90 --empty -1 --error-model poisson-counts",
        "--azimuth-range 150 -150 --radial-range 5 inf --dark maps.h5::dark --polarization 0.9",
        "--azimuth-range -20 30 --split full --flat maps.h5::flat --monitor scan.h5::entry/monitor",
        "--azimuth-range 0 360 --azimuth-bins 8 --error-model poisson",
        "--unit d_A --split full --azimuth-bins 8 --radial-range 3 9",
    ],
)
def test_verify_agrees(run, flags):
    printed = run(f"verify scan.h5 --poni a.poni --bins 50 {flags}").out
    assert re.findall(r"^frame (\d)", printed, re.MULTILINE) == ["0", "2", "4"]
    assert ("sigma" in printed) == ("error-model" in flags)
    assert 0 < largest(printed) < 1e-6


def test_verify_masks_the_markers_of_a_dark_and_a_flat(run):
    with h5py.File("maps.h5", "a") as file:
        file["dark"][50, :9], file["flat"][60, :3] = 65535, [-0.5, 65535, 2.0**32]
    line = "verify scan.h5 --poni a.poni --bins 50 --dark maps.h5::dark --flat maps.h5::flat"
    assert 0 < largest(run(line).out) < 1e-6


def test_verify_fails_above_the_tolerance(run):
    assert "above 1e-12" in run("verify scan.h5 --poni a.poni --tolerance 1e-12", code=1).out


def test_register_takes_every_unit_of_pyfais(run):
    Path("b.poni").write_text(PONI.replace("{}", '{"max_shape": [20, 30]}'))
    for unit in pyFAI.units.ANY_UNITS:
        run(f"register --poni b.poni --bins 9 --unit {unit}")
    for unit in ("qz", "log(q)"):
        assert "is unknown" in run(f"register --poni b.poni --unit {unit}", code=1).err


@pytest.mark.parametrize(
    ("module", "line"),
    [("matplotlib", "plot a.h5"), ("h5py", "plot a.h5"), ("pyFAI", "register --poni a.poni")],
)
def test_a_missing_package_is_named_as_pip_knows_it(python_powderd, tmp_path, module, line):
    # The working directory comes first on the path.
    (tmp_path / f"{module}.py").write_text(f"raise ModuleNotFoundError(name={module!r})")
    refusal = python_powderd(*line.split(), check=1).stderr
    assert module in re.search("`pip install (.*)`", refusal)[1].split()
    assert "powderd[" not in refusal


def test_verify_takes_the_pixels_and_monitors_that_powder_does(run):
    with h5py.File("wide.h5", "w") as file:
        file["data"] = np.random.default_rng(0).integers(0, 2**34, (2, *SHAPE))
        file["column"], file["number"] = [[2], [3]], 4.0
    line = "verify wide.h5 --poni a.poni --bins 20 --monitor wide.h5::"
    assert 0 < largest(run(line + "column").out) < 1e-6
    assert 0 < largest(run(line + "number").out) < 1e-6


@pytest.mark.parametrize("flags", ["", "--orientation 4"])
def test_verify_flips_a_detector_with_no_shape(run, tmp_path, flags):
    config = '{"pixel1": 1e-4, "pixel2": 1e-4, "orientation": 2}'
    (tmp_path / "b.poni").write_text(PONI.replace("Pilatus100k", "Detector").replace("{}", config))
    assert 0 < largest(run(f"verify scan.h5 --poni b.poni --bins 20 {flags}").out) < 1e-6


def test_verify_checks_the_job_that_integrate_would_run(run, powder, cpu_daemon):
    with h5py.File("scan.h5", "a") as file:
        detector = file.create_group("entry/instrument/detector")
        detector.attrs["NX_class"] = "NXdetector"
        detector["pixel_mask"] = np.tri(*SHAPE, dtype=np.uint32)
        detector["saturation_value"] = 6
    settings = {"nbpt_rad": 17, "error_model": "poisson", "mask_file": "mask.edf"}
    Path("a.json").write_text(json.dumps({"poni": pyFAI.load("a.poni").get_config(), **settings}))
    job = "scan.h5::entry/data/data --poni a.json --frames 1:4 --min-valid -inf"
    printed = run(f"verify {job}")
    done = powder("integrate", *job.split(), "--server", cpu_daemon.address, "-o", "out.h5")
    assert printed.err == done.stderr.replace("powder: ", "")
    assert re.search("above 6; masks: .*mask.edf, .*pixel_mask", printed.err)
    assert re.findall(r"^frame (\d).*sigma", printed.out, re.MULTILINE) == ["1", "2", "3"]
    assert 0 < largest(printed.out) < 1e-6


def test_images_may_be_in_any_format_of_fabios(run):
    fabio.cbfimage.CbfImage(np.eye(*SHAPE, dtype=np.int32)).write("mask.cbf")
    fabio.dtrekimage.DtrekImage(np.eye(*SHAPE, dtype=np.uint16)).write("mask.img")
    for name in ("mask.edf", "mask.cbf", "mask.img"):
        Path(f"{name}.bz2").write_bytes(bz2.compress(Path(name).read_bytes()))
    endings = ("edf", "cbf", "img", "edf.bz2", "cbf.bz2", "img.bz2")
    names = {run(f"register --poni a.poni --mask mask.{ending}").out for ending in endings}
    assert len(names) == 1 and names != {run("register --poni a.poni").out}


def test_verify_takes_other_layouts_and_passes_over_missing_frames(run):
    with h5py.File("scan.h5") as source, h5py.File("other.h5", "w") as file:
        frames = source["entry/data/data"][()]
        file.create_dataset("gzip", data=frames.astype(">u2"), compression="gzip")
        file.create_dataset("gaps", frames.shape, "u2", chunks=(1, *SHAPE))[1] = frames[1]
        file["one"] = frames[0].astype(float)
        file["link"] = h5py.ExternalLink("scan.h5", "entry/data/data")
    assert "\n  /gzip (5 x" in run("verify other.h5 --poni a.poni", code=1).err
    for name, indices in [("gzip", "024"), ("gaps", "1"), ("one", "0"), ("link", "024")]:
        printed = run(f"verify other.h5 --dataset {name} --poni a.poni --bins 20").out
        assert re.findall(r"^frame (\d)", printed, re.MULTILINE) == list(indices)


def test_verify_takes_a_master_and_names_its_absent_files(run, tmp_path):
    with h5py.File("scan.h5") as file:
        frames = file["entry/data/data"][()]
    files = write_master(tmp_path / "a_master.h5", np.stack([frames * 0, frames], 1), [2, 1, 2])
    files[1].unlink()
    line = "verify a_master.h5 --poni a.poni --bins 20 --channel 1"
    printed = run(line)
    assert re.findall(r"^frame (\d)", printed.out, re.MULTILINE) == ["0", "3", "4"]
    assert files[1].name in printed.err and largest(printed.out) > 0


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("register --poni absent.poni", "absent.poni"),
        ("register --poni a.poni --mask absent.edf", "absent.edf: No such file"),
        ("register --poni a.poni --mask a.poni", "a.poni"),
        ("register --poni a.poni --mask maps.h5", "several datasets could be the image"),
        ("register --poni a.poni --mask scan.h5", "no dataset has the shape of the image"),
        ("verify a.poni --poni a.poni", "not an HDF5 file"),
        ("verify scan.h5::nothing --poni a.poni", "there is no /nothing"),
    ],
)
def test_mistakes_are_named(run, line, words):
    printed = run(line, code=1)
    assert words in printed.err
    assert not printed.out


def test_usage_errors_exit_with_2(python_powderd):
    assert "--bins" in python_powderd("register", "--poni", "a.poni", "--bins", "0", check=2).stderr


def test_verify_starts_a_daemon_of_its_own(monkeypatch, capfd):
    monkeypatch.setenv("POWDERD_CONFIG", "absent.toml")  # Meant for a service, and so ignored.
    line = ["verify", "scan.h5", "--poni", "a.poni", "--samples", "1", "--devices"]
    assert main([*line, "cpu"]) == 0
    assert main([*line, "abacus"]) == 1
    assert "abacus" in capfd.readouterr().err


def test_a_verify_that_is_killed_leaves_no_daemon(bin_dir):
    line = "verify scan.h5 --poni a.poni --bins 100000 --split full --samples 5 --devices cpu"
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    with subprocess.Popen([bin_dir / "powder", *line.split()], env=env) as command:

        def daemons():
            assert command.poll() is None
            return [
                one for one in psutil.Process(command.pid).children() if one.name() == "powderd"
            ]

        (daemon,) = wait_for(daemons, "the daemon")
        command.kill()
    wait_for(lambda: not daemon.is_running() or daemon.status() == "zombie", "the daemon's end")


def test_verify_on_a_real_pattern(python_powderd, cpu_daemon, data_dir):
    folder = data_dir / "powder" / "lab6_pilatus100k"
    flags = ["--poni", folder / "geometry.poni", "--mask", folder / "mask.edf"]
    done = python_powderd(
        "verify", folder / "repacked_bslz4.h5", *flags, "--server", cpu_daemon.address
    )
    assert largest(done.stdout) < 1e-6
