"""The bridge's other axes and detectors give what `powder integrate` gives."""

import h5py
import numpy as np
import pyFAI
import pytest
from bridge_frames import SHAPE, random_frames, whole
from pyFAI.goniometer import GeometryTransformation, Goniometer

from support.dectris import Version2
from support.scans import write_data


@pytest.mark.parametrize(
    "flags",
    [
        "--spacing log --radial-range 1 9 --sectors -10:40,80:200",
        "--unit chi_deg --radial-range 2 4 --radial-unit 2th_deg",
        "--unit qip_A^-1 --azimuth-bins 6 --incident-angle 1 --tilt-angle -2",
    ],
)
def test_each_axis_is_that_of_a_scan(start_bridge, detector, poni, powder, cpu_daemon, flags):
    bridge, frames = start_bridge("--series", 1, *flags.split()), random_frames(2)
    detector.send(*whole(Version2(1), frames))
    assert bridge.wait() == 0
    scan, out = poni.with_name("scan.h5"), poni.with_name("out.h5")
    write_data(scan, frames)
    same = ["--poni", poni, "--bins", 20, "--split", "no", "--server", cpu_daemon.address]
    powder("integrate", scan, *same, *flags.split(), "-o", out)
    with h5py.File(out) as theirs, h5py.File(bridge.reports()[0].file) as ours:
        assert list(ours["entry/data"]) == list(theirs["entry/data"])
        for name, field in theirs["entry/data"].items():
            np.testing.assert_array_equal(ours["entry/data"][name], field)


def test_a_detector_file_that_changes_applies_from_the_next_series(start_bridge, detector, poni):
    file, frames = poni.with_name("detector.h5"), random_frames(1)

    def bend(stretch):
        """Saves a NeXus detector, and returns pyFAI's pattern with it."""
        model = pyFAI.detectors.Detector(1e-4, 1e-4, max_shape=SHAPE)
        corners = model.get_pixel_corners().copy()
        corners[..., 1] += stretch * corners[..., 2]
        model.set_pixel_corners(corners)
        file.unlink(missing_ok=True)
        model.save(str(file))
        return pyFAI.load(str(poni)).integrate1d(frames[0], 20, method=("no", "csc", "cython"))

    placement = [line for line in poni.read_text().splitlines() if "PixelSize" not in line]
    config = f'Detector: NexusDetector\nDetector_config: {{"filename": "{file}"}}'
    poni.write_text("\n".join(["poni_version: 2", config, *placement]))
    expected = [bend(0.1)]
    bridge = start_bridge()
    for number in (1, 2):
        detector.send(*whole(Version2(number), frames))
        bridge.reports(number)
    expected += [expected[0], bend(0.3)]
    detector.send(*whole(Version2(3), frames))
    for report, theirs in zip(bridge.reports(3), expected, strict=True):
        np.testing.assert_allclose(report.read("data/I")[0], theirs.intensity, 1e-6)


def test_a_goniometer_stands_at_its_position(start_bridge, detector, poni):
    move = GeometryTransformation(
        dist_expr="d", poni1_expr="0.002", poni2_expr="0.001", rot1_expr="0", rot2_expr="tth / 50",
        rot3_expr="0", param_names=["d"], pos_names=["tth"],
    )  # fmt: skip
    arm = Goniometer([0.01], move, pyFAI.detectors.Detector(1e-4, 1e-4, max_shape=SHAPE), 1e-10)
    arm.save(str(poni))
    bridge, frames = start_bridge("--series", 1, "--position", "tth=-12.5"), random_frames(1)
    detector.send(*whole(Version2(1), frames))
    theirs = arm.get_ai(-12.5).integrate1d(frames[0], 20, method=("no", "csc", "cython"))
    np.testing.assert_allclose(bridge.reports(1)[0].read("data/I")[0], theirs.intensity, 1e-6)


def test_several_detectors_are_refused(powder, detector, poni, tmp_path):
    flags = ["--from", detector.endpoint, "-o", tmp_path, "--detector", "a.h5", poni]
    assert "--detector: a bridge reads one" in powder("bridge", *flags, check=2).stderr
