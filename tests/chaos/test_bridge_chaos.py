"""A short chaos run of the bridge, and its checker on files that are known to be bad."""

import math

import pytest

from .bridge_ledger import pixels, violations
from .bridge_rounds import FAULTS, BridgeChaos


def test_the_bridge_loses_doubles_and_invents_no_frame(bin_dir, tmp_path_factory):
    with BridgeChaos(bin_dir, tmp_path_factory.mktemp("chaos"), "cpu", seed=1) as chaos:
        for _ in range(2 * len(FAULTS)):
            chaos.round()
            assert chaos.violations == []
    assert set(chaos.faults) == set(FAULTS)


def row(run, number, index=None):
    return number if index is None else index, 0, float(pixels(run, number).sum())


GAP = (1, 2, math.nan)


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ([[row(1, 0), GAP], [row(2, 2)]], None),
        ([[row(1, 0)]], "frame 2 of run 2 is lost"),
        ([[row(1, 0)], [row(2, 2)], [row(2, 2)]], "doubled"),
        ([[row(1, 0), GAP, row(2, 2)]], "merges 2 runs"),
        ([[row(1, 0), row(1, 1)], [row(2, 2)]], "row 1 is invented"),
        ([[row(1, 0), (1, 0, math.nan)], [row(2, 2)]], "row 1 is invented"),
        ([[row(1, 0), row(1, 0, index=1)], [row(2, 2)]], "row 1 is invented"),
        ([[row(1, 0), (1, 2, 5.0)], [row(2, 2)]], "status 2, but values"),
    ],
)
def test_the_checker(files, complaint):
    found = violations({(1, 0), (2, 2)}, dict(enumerate(files)))
    assert [complaint in each for each in found] == [True] * (complaint is not None)
