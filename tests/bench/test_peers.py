"""peers.py on a small scan, with the peers that need no more packages."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest
from peer_bench.timing import CORE_SETS, Setting, measure_best
from peer_bench.work import DATASET, Work

SHAPE = (195, 487)


@pytest.fixture
def scans(small_scan, tmp_path):
    folder = tmp_path / "scans"
    folder.mkdir()
    shutil.copy(small_scan()[2], folder / "calib.poni")
    random = np.random.default_rng(3)
    with h5py.File(folder / "mask.h5", "w") as file:
        file["mask"] = (random.random(SHAPE) < 0.1).astype("u1")
    with h5py.File(folder / "medium.h5", "w") as file:
        frames = random.poisson(2, (3, *SHAPE)).astype("u2")
        compression = hdf5plugin.Bitshuffle(cname="lz4")
        file.create_dataset(DATASET, data=frames, chunks=(1, *SHAPE), **compression)
    return folder


def test_peers_are_measured_or_say_why_not(scans, bin_dir, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    names = ["powderd-cpu", "powderd-engine", "bslz4-cuda", "pyfai-cpu"]
    command = [sys.executable, Path(__file__).with_name("peers.py"), "--scans", scans]
    command += ["--seconds", "0.01", "--bin-dir", bin_dir, "--json", tmp_path / "out.json"]
    subprocess.run([*command, "--only", *names], check=True)

    python, engine, absent, pyfai = json.loads((tmp_path / "out.json").read_text())["peers"]
    assert absent["results"] == []
    assert "bslz4_to_sparse" in absent["failure"]
    for peer in (python, engine, pyfai):
        assert "failure" not in peer
        assert [row["cores"] for row in peer["results"]] == [len(cores) for cores in CORE_SETS]
        for row in peer["results"]:
            assert row["scan"] == "medium"
            assert len(row["runs"]) == (3 if peer is python else 1)
            assert row["frames_per_second"] == np.median(row["runs"]) > 0
            assert row["largest_relative_error"] < 1e-6


def test_pyfai_clips_and_filters_as_numpy_does(scans, tmp_path):
    command = [sys.executable, Path(__file__).with_name("peers.py"), "--scans", scans]
    command += ["--seconds", "0.01", "--json", tmp_path / "out.json", "--only", "pyfai-cpu-spots"]
    subprocess.run(command, check=True)
    (peer,) = json.loads((tmp_path / "out.json").read_text())["peers"]
    assert [row["task"] for row in peer["results"]] == ["clip", "median"]
    for row in peer["results"]:
        assert row["frames_per_second"] > 0
        assert row["largest_relative_error"] < 1e-6


def test_a_wrong_answer_gets_no_rate(scans, tmp_path):
    work = Work(scans, tmp_path)
    work.publish_reference()
    (scan,) = work.scans
    with h5py.File(scan.path) as file:
        sums = file[DATASET][...].reshape(3, -1).astype("f8") @ work.matrix().T

    def setting(name, factor):
        return Setting(name, scan, [lambda frames: sums[np.mod(frames, 3)] * factor])

    row = measure_best(work, [setting("off", 1.001), setting("right", 1)], 0.01)
    assert row["settings"] == "right"
    assert "differ from pyFAI's by 0.001" in row["tried"]["off"]
    row = measure_best(work, [setting("off", np.nan)], 0.01)
    assert row["frames_per_second"] is None
    assert "differ from pyFAI's" in row["reason"]
