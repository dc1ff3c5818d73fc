"""The benchmark of image scans runs, and notices a wrong answer."""

import runpy
import sys

from support import ROOT

SMALL = "--detector Pilatus100k --different 2 --scale 0 --seconds 0"


def load(monkeypatch, bin_dir, flags):
    monkeypatch.setattr(sys, "argv", ["image_scans.py", "--programs", str(bin_dir), *flags.split()])
    monkeypatch.setattr(sys, "path", sys.path.copy())
    return runpy.run_path(str(ROOT / "tests" / "bench" / "image_scans.py"))["main"]


def test_it_compares_each_format(monkeypatch, bin_dir, capsys):
    assert load(monkeypatch, bin_dir, SMALL)() == 0
    assert capsys.readouterr().out.count(" | 2 | ") >= 5


def test_it_notices_a_wrong_answer(monkeypatch, bin_dir, capsys):
    main = load(monkeypatch, bin_dir, f"{SMALL} --formats edf")
    write = main.__globals__["write_frame"]
    main.__globals__["write_frame"] = lambda path, frame: write(path, frame + 1)
    assert main() == 1
    assert "wrong answer: edf" in capsys.readouterr().err


def test_it_shows_the_memory(monkeypatch, bin_dir, capsys):
    assert load(monkeypatch, bin_dir, "--memory 200")() == 0
    assert "| 200 | " in capsys.readouterr().out
