"""The benchmarks of the kinds of geometry and of an arm run, and notice lost counts."""

import runpy
import sys

from support import ROOT


def test_it_checks_every_kind(cpu_daemon, monkeypatch, capsys):
    flags = [cpu_daemon.address, "--frames", "2", "--side", "64"]
    monkeypatch.setattr(sys, "argv", ["geometry_kinds.py", *flags])
    script = runpy.run_path(str(ROOT / "tests" / "bench" / "geometry_kinds.py"))
    script["KINDS"]["half"] = ({"azimuth_range": (-90, 0)}, {})
    assert script["main"]() == 1
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == len(script["KINDS"])
    assert [line.split()[0] for line in lines if "WRONG" in line] == ["half"]


def test_the_arm_is_measured(bin_dir, monkeypatch, capsys):
    flags = ["--programs", str(bin_dir), "--positions", "3"]
    monkeypatch.setattr(sys, "argv", ["moving_arm.py", *flags])
    assert runpy.run_path(str(ROOT / "tests" / "bench" / "moving_arm.py"))["main"]() == 0
    assert "3 positions" in capsys.readouterr().out
