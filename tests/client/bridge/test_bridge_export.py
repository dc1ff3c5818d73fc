"""`powder export` reads the bridge's files, which are chunked and lack the rows that never came."""

import numpy as np

import powderd
from support.dectris import Version2


def test_the_frames_that_came_are_exported(start_bridge, detector, powder, tmp_path):
    bridge = start_bridge("--series", 1)
    frame, series = np.ones((37, 51), np.uint16), Version2(1)
    detector.send(series.start(4000, like=frame))
    detector.send(*(series.image(number, frame * (number + 1)) for number in (0, 1, 3999)))
    detector.send(series.end())
    bridge.wait()
    (report,) = bridge.reports()
    done = powder("export", report.file, "-o", tmp_path / "p.xy", check=3)
    assert "3 of 4000 rows" in done.stdout
    result = powderd.load(report.file)
    for number in 0, 1, 3999:
        intensity = np.loadtxt(tmp_path / f"p_{number:05}.xy", np.float32)[:, 1]
        np.testing.assert_array_equal(intensity, result.intensity[number])
