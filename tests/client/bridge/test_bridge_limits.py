"""Files and messages that ask the bridge for much memory, or that have hostile names."""

import numpy as np
from bridge_frames import SHAPE, whole

import powderd
from support import oversized
from support.dectris import Version2
from support.hostile_text import HOSTILE, assert_harmless


def test_a_huge_mask_stops_it_at_once(powder, detector, poni, tmp_path):
    words = ["--from", detector.endpoint, "--poni", poni, "-o", tmp_path / "out"]
    for path in oversized.write_images(tmp_path):
        done = powder("bridge", *words, "--mask", path, check=1, prefix=oversized.CAP)
        assert f"mask {path} is 11000 x 12000, larger than" in done.stderr


def test_a_mask_that_turns_huge_is_a_doubt_and_its_name_stays_text(
    start_bridge, detector, tmp_path
):
    mask = tmp_path / f"{HOSTILE}.npy"
    np.save(mask, np.eye(*SHAPE))
    bridge, frames = start_bridge("--mask", mask), np.ones((1, *SHAPE), "u2")
    detector.send(*whole(Version2(1), frames))
    bridge.reports(1)
    mask.write_bytes(oversized.tiff(oversized.HUGE))
    detector.send(*whole(Version2(2), frames))
    settings = powderd.load(bridge.reports(2)[1].file).settings
    assert settings["masked_pixels"] == min(SHAPE)
    assert "is 11000 x 12000, larger than" in settings["doubt"]
    assert_harmless(bridge.stderr())


def test_deeply_nested_messages_harm_no_series(start_bridge, detector, version):
    bridge, frames = start_bridge(), np.ones((2, *SHAPE), "u2")
    for depth in (60_000, 5_000_000):
        json = b'{"htype": ' + b"[" * depth + b"]" * depth + b"}"
        detector.send([json], [b"\xa1\x64type" + b"\x81" * depth + b"\0"])
    detector.send(*whole(version(1), frames))
    assert bridge.reports(1)[0].counts == (2, 2, 0, 0, 0)
