"""The full report, cut down to a few frames on the CPU."""

import json
import re
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from full_report import tables
from full_report.files import check_patterns

from support.daemon import PATIENCE


def test_sections_add_up_to_tables_and_a_chart_though_one_fails(bin_dir, tmp_path):
    command = [sys.executable, Path(__file__).with_name("report.py"), "--bin-dir", bin_dir]
    command += ["--devices", "cpu", "--seconds", "0.01", "--repeats", "1", "--distinct", "2"]
    command += ["--scans", "sparse", "--bytes", "500000", "--long-seconds", "0", "-o", tmp_path]
    command += ["--data", tmp_path / "absent", "--only"]
    done = subprocess.run(
        [*command, "real", "standard", "python", "files", "memory"],
        capture_output=True,
        text=True,
        timeout=5 * PATIENCE,
        check=False,
    )
    assert done.returncode == 1
    assert done.stderr.endswith("these failed: real\n"), done.stderr
    (tmp_path / "chart.png").unlink()
    subprocess.run(command, check=True, timeout=PATIENCE)  # It keeps the results, and draws again.

    results = json.loads((tmp_path / "results.json").read_text())
    assert list(results) == ["standard", "python", "files", "memory"]
    (files,), (standard,) = results["files"], results["standard"]["results"]
    assert (files["short_frames"], files["long_frames"]) == (4, 8)
    text = (tmp_path / "tables.md").read_text()
    assert text.split() == done.stdout.split()
    cells = dict(re.findall(r"^\| (.+) \| (.+) \|$", text, re.MULTILINE))
    assert {name for name, cell in cells.items() if cell == "-"} == {"Link", "Link, GB/s"}
    engine = float(cells["Engine (share of link)"].replace(",", ""))
    assert engine == float(f"{standard['engine_frames_per_second']:.3g}")
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


def test_one_wrong_bit_or_a_lost_row_fails_a_file(tmp_path):
    expected = np.random.default_rng(0).random((3, 5), np.float32)
    patterns = np.resize(expected, (700, 5))

    def check(rows):
        with h5py.File(tmp_path / "out.h5", "w") as file:
            file["entry/data/I"] = rows
        check_patterns(tmp_path / "out.h5", expected, 700)

    check(patterns)
    with pytest.raises(RuntimeError, match="699 patterns of 700"):
        check(patterns[:-1])
    patterns.view("u4")[-1, -1] ^= 1
    with pytest.raises(RuntimeError, match="wrong pattern"):
        check(patterns)


def test_a_share_is_of_the_ceiling_of_its_own_path():
    def call(case, ring, size, rate):
        about = {"case": case, "outputs": "intensity", "ring": ring}
        return {**about, "bytes_per_frame": size, "frames_per_second": rate}

    calls = [call("list", True, 10, 80), call("list", False, 10, 15), call("stack", True, 100, 7)]
    ceilings = {"link_bytes_per_second": 1000, "grpc_frames_per_second": 30}
    text = tables.python([{"scan": "sparse", **ceilings, "calls": calls}])
    assert "| A list of `bytes` (share of link) | 80 (80 %) |" in text
    assert "| A list of `bytes`, TCP (share of gRPC) | 15 (50 %) |" in text
    assert "| A NumPy stack (share of link) | 7 (70 %) |" in text


def test_a_ratio_is_to_the_peer_on_the_same_hardware():
    def peer(name, rates):
        rows = [{"scan": "sparse", "cores": c, "frames_per_second": r} for c, r in rates.items()]
        return {"name": name, "results": rows}

    ours = [peer("powderd-cuda", {None: 900}), peer("powderd-cpu", {1: 6, 16: 80})]
    theirs = [peer("bslz4-cuda", {None: 100}), peer("bslz4-cpu", {1: 2, 16: 20})]
    text = tables.peers({"peers": ours + theirs})
    assert "| powderd from Python, GPU | 900 (9.0x) |" in text
    assert "| powderd from Python, 16 cores | 80 (4.0x) |" in text
    assert "| powderd from Python, 1 core | 6 (3.0x) |" in text


def test_a_ratio_on_spots_is_to_the_engine_on_the_same_hardware():
    def engine(rate):
        return [{"task": "clip", "scan": "dense", "engine_frames_per_second": rate}]

    def peer(name, cores, rate):
        row = {"task": "clip", "scan": "dense", "cores": cores, "frames_per_second": rate}
        return {"name": name, "results": [row]}

    peers = [peer("pyfai-opencl-spots", None, 100), peer("pyfai-cpu-spots", 16, 20)]
    report = {"cores": 16, "peers": peers, "engine": engine(9000), "cpu": engine(300)}
    text = tables.spot_peers(report)
    assert "| Clipping: pyFAI and silx, GPU | 100 (90.0x) |" in text
    assert "| Clipping: h5py and pyFAI, 16 cores | 20 (15.0x) |" in text
