"""The order in which a scan takes its files."""

import functools
import glob
import os
from collections.abc import Sequence
from typing import Any

from . import _core


def _compare(one: tuple[str, str], other: tuple[str, str]) -> int:
    for a, b in zip(one, other, strict=True):
        if a != b:
            return -1 if _core.naturally_before(a, b) else 1
    return 0


_Key = functools.cmp_to_key(_compare)


def natural_order(path: str | os.PathLike[str]) -> Any:
    """A sort key that puts files in the order of a scan, with a_2.cbf before a_10.cbf.

    files = sorted(glob.glob("heat_*.cbf"), key=powderd.natural_order)
    """
    file, dataset = _core.parse_location(os.fsdecode(path))
    return _Key((os.path.join(file, "") if os.path.isdir(file) else file, dataset))


def is_in_order(paths: Sequence[str]) -> bool:
    """Whether the frames come as listed. Those of two patterns may mingle."""
    keys = []
    for path in paths:
        matches = [] if os.path.lexists(path) else glob.glob(path)
        keys += sorted(map(natural_order, matches or [path]))
    return keys == sorted(keys)
