"""A stack of darks on a stream, whose frames say that they were exposed for 8 ms."""

import fabio
import h5py
import numpy as np
import pytest
from bridge_frames import SHAPE, random_frames, totals, whole
from numpy.testing import assert_array_equal

import powderd
from support.dectris import Version2


@pytest.mark.parametrize(("seconds", "scale"), [(0.008, None), (0.016, None), (0.016, 0.5)])
def test_a_dark_of_another_time_is_a_doubt(
    start_bridge, detector, version, tmp_path, seconds, scale
):
    frames, darks = random_frames(3), random_frames(2, seed=1)
    with h5py.File(tmp_path / "dark.h5", "w") as file:
        group = file.create_group("entry/instrument/detector")
        group["data"], group["count_time"] = darks, seconds
    flags = ["--dark-scale", scale] if scale else []
    bridge = start_bridge("--dark", tmp_path / "dark.h5", *flags)
    detector.send(*whole(version(), frames))
    (report,) = bridge.reports(1)
    assert_array_equal(report.totals(), totals(frames) - totals(darks).mean() * (scale or 1))
    doubt = powderd.load(report.file).settings.get("doubt", "")
    assert doubt.count("--dark-scale 0.5 ") == (seconds == 0.016 and not scale)


def test_a_dark_that_joins_the_folder_counts_from_the_next_series(start_bridge, detector, tmp_path):
    folder, frames = tmp_path / "darks", random_frames(1)
    folder.mkdir()

    def add(level):
        fabio.edfimage.EdfImage(np.full(SHAPE, level, "u2")).write(folder / f"{level}.edf")

    add(1)
    bridge = start_bridge("--dark", folder)
    for number, mean in enumerate([1, 1, 1, 2], 1):
        if mean == 2:
            add(3)
        detector.send(*whole(Version2(number), frames))
        assert_array_equal(bridge.reports(number)[-1].totals(), totals(frames - np.float64(mean)))
