"""The frames that a bridge was sent, and the rules that its files must keep."""

import collections

import h5py
import numpy as np

SHAPE = (32, 32)
MOST_FRAMES = 10_000  # Of a run.


def pixels(run, number):
    """Their sum tells the run and the frame."""
    frame = np.zeros(SHAPE, np.uint32)
    frame[3, 5], frame[20, 9] = run * MOST_FRAMES, number + 1
    return frame


def read_rows(path):
    """The number, the status and the sum of pixels of each row, given `--sums --split no`."""
    with h5py.File(path) as file:
        index, status = (file[f"entry/frames/{name}"][()] for name in ("index", "status"))
        totals = file["entry/sums/signal"][()].sum(axis=1)
    return list(zip(index.tolist(), status.tolist(), totals.tolist(), strict=True))


def violations(sent, files):
    """`sent` has (run, number) of each frame, and `files` the rows of each file by its name."""
    found, wrong = collections.Counter(), []
    for name, rows in files.items():
        runs = set()
        for index, status, total in rows:
            if status != 0:
                if not np.isnan(total):
                    wrong.append(f"{name}: row {index} has status {status}, but values")
                continue
            frame = divmod(total - 1, MOST_FRAMES)
            if frame not in sent or frame[1] != index:
                wrong.append(f"{name}: row {index} is invented")
                continue
            found[frame] += 1
            runs.add(frame[0])
        if len(runs) > 1:
            wrong.append(f"{name} merges {len(runs)} runs")
    for run, number in sorted(sent):
        if (count := found[run, number]) != 1:
            wrong.append(f"frame {number} of run {run} is {'doubled' if count else 'lost'}")
    return wrong
