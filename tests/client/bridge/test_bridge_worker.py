"""pyFAI's worker JSON as the bridge's --poni."""

import json

import numpy as np
import pyFAI
import pytest
from bridge_frames import SHAPE, whole

import powderd
from support.dectris import Version2


def save(poni, **settings):
    geometry = pyFAI.load(str(poni)).get_config()
    poni.write_text(
        json.dumps({"application": "worker", "version": 5, "poni": geometry} | settings)
    )


def test_the_settings_apply_and_flags_win(start_bridge, detector, poni, tmp_path):
    np.save(tmp_path / "mask.npy", np.eye(*SHAPE))
    save(poni, nbpt_rad=7, unit="r_mm", mask_file="mask.npy")
    bridge = start_bridge("--series", 1)
    frame, series = np.ones(SHAPE, "u2"), Version2(1)
    for message in series.start(1, like=frame), series.image(0, frame), series.end():
        detector.send(message)
    assert bridge.wait() == 0
    (path,) = bridge.output.iterdir()
    settings = powderd.load(path).settings
    assert (settings["bins"], settings["unit"]) == (20, "r_mm")
    assert settings["masked_pixels"] == min(SHAPE)
    assert str(tmp_path / "mask.npy") in settings["mask"]
    # GSAS-II fails on a 1-D list that is as long as the series.
    assert bridge.reports()[0].read("reduction/input/mask").ndim == 2


def test_settings_that_change_under_a_running_bridge_are_a_doubt(start_bridge, detector, poni):
    save(poni, unit="r_mm")
    bridge, frames = start_bridge(), np.ones((1, *SHAPE), "u2")
    detector.send(*whole(Version2(1), frames))
    bridge.reports(1)
    save(poni, unit="2th_deg")
    detector.send(*whole(Version2(2), frames))
    before, after = (powderd.load(report.file).settings for report in bridge.reports(2))
    assert "doubt" not in before
    assert after["unit"] == "r_mm" and "have changed" in after["doubt"]


@pytest.mark.parametrize(
    ("key", "value"),
    [("integrator_method", "medfilt1d"), ("normalization_factor", 2), ("monitor_name", "i0")],
)
def test_a_setting_that_cannot_be_applied_stops_it(powder, detector, poni, tmp_path, key, value):
    save(poni, **{key: value})
    done = powder("bridge", "--from", detector.endpoint, "--poni", poni, "-o", tmp_path, check=1)
    assert key in done.stderr
