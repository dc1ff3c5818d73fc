"""Fit2D splines, and how the files that a PONI names are found."""

import json

import numpy as np
import pyFAI
import pyfai_oracle as oracle
import pytest
from detector_oracle import (
    assert_agrees,
    assert_mirrors,
    each_mirror,
    each_split,
    ours,
    write_poni,
)

import powderd
from support.scans import write_data
from support.splines import spline_text

SHAPE = (64, 80)
FRAME = oracle.counts(SHAPE)
SPLINE = spline_text(SHAPE)
PLACEMENT = (
    "Distance: 0.02\nPoni1: 0.003\nPoni2: 0.004\nRot1: 0.1\nRot2: 0\nRot3: 0\nWavelength: 1e-10\n"
)


@pytest.fixture
def spline(tmp_path):
    path = tmp_path / "taper.spline"
    path.write_text(SPLINE)
    return path


@pytest.fixture
def poni(tmp_path, spline):
    return write_poni(tmp_path, "FReLoN", {"splineFile": str(spline)})


@each_split
@pytest.mark.parametrize(
    ("azimuth_bins", "unit"), [(None, "q_A^-1"), (12, "2th_deg"), (None, "d*2_nm^-2")]
)
def test_a_spline_moves_weighs_and_masks_pixels(cpu_client, poni, split, azimuth_bins, unit):
    assert pyFAI.load(str(poni)).detector.mask.any()
    assert_agrees(
        cpu_client, poni, split=split, azimuth_bins=azimuth_bins, unit=unit, polarization=0.9
    )


@pytest.mark.parametrize("head", ["", "Detector: FReLoN\n", "Detector: Perkin\n"])
@pytest.mark.parametrize("sizes", ["", "PixelSize1: 2e-4\nPixelSize2: 3e-4\n"])
def test_version_1_takes_its_sizes_from_the_spline(cpu_client, tmp_path, spline, head, sizes):
    path = tmp_path / "old.poni"
    path.write_text(f"{head}{sizes}{PLACEMENT}SplineFile: {spline}\n")
    assert_agrees(cpu_client, path)


@each_split
@pytest.mark.parametrize("binning", [[2, 2], [3, 2]], ids=str)
def test_a_binning_scales_the_spline(cpu_client, tmp_path, spline, split, binning):
    path = write_poni(tmp_path, "FReLoN", {"splineFile": str(spline), "binning": binning})
    assert_agrees(cpu_client, path, split=split, azimuth_bins=12)


def test_a_binned_calibration_as_pyfai_saves_it(cpu_client, tmp_path, poni):
    ai = pyFAI.load(str(poni))
    ai.detector.binning = (2, 2)
    ai.save(str(tmp_path / "saved.poni"))
    assert_agrees(cpu_client, tmp_path / "saved.poni", ai)


@each_mirror
def test_an_orientation_mirrors_the_frames(cpu_client, poni, orientation):
    ai = pyFAI.load(str(poni))
    assert_mirrors(cpu_client, poni, ai, orientation, mask_follows=True, azimuth_bins=12)


@each_split
@each_mirror
def test_an_orientation_where_pyfai_is_right(cpu_client, tmp_path, spline, split, orientation):
    """That is with one patch, and without the area of the pixels."""
    spline.write_text(spline_text(SHAPE, inner_knots=(0, 0)))
    path = write_poni(tmp_path, config={"splineFile": str(spline), "orientation": orientation})
    assert_agrees(cpu_client, path, split=split, solid_angle=False)


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + SPLINE.replace("\n", "\r\n"),
        "# Grid of 2.5 mm, © 2009\n" + SPLINE.lower() + "\n\n# The end",
        SPLINE.replace("\n\n", "\n").replace("E+00-", "E+00\t-").rstrip(),
    ],
    ids=["windows", "comments", "spaces"],
)
def test_a_spline_as_people_save_it(cpu_client, poni, spline, saved):
    ai = pyFAI.load(str(poni))
    spline.write_bytes(saved.encode())
    assert_agrees(cpu_client, poni, ai)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no VALID REGION"),
        (SPLINE[: SPLINE.index("  Y-DIST")], "no Y-DISTORTION"),
        (SPLINE[:-15] + "\n", "has 62 numbers, but its 10 and 11 knots need 63; is the file cut"),
        (SPLINE[:-6], "middle of a number"),
        (SPLINE + SPLINE[SPLINE.index("  VALID") :], "begins a second VALID REGION"),
        (SPLINE.replace("9.8765400E+01", "9,8765400E+01"), "line 7"),
        (SPLINE.replace("9.8765400E+01", "          NaN"), "line 7"),
        (SPLINE.replace("9.8765400E+01", "9.8765400E-05"), "in micrometres"),
        (SPLINE.replace("2.6666667E+01", "7.6666667E+01"), "knots of X-DISTORTION do not rise"),
        (SPLINE.replace("    10    11", "     4    11"), "each 8 or more"),
        (SPLINE.replace("    10    11", "    10   1e9"), "too large"),
        ("\0" + SPLINE, "not text"),
        (SPLINE + " " * 2**20, "too many for a spline"),
    ],
    ids=lambda value: value if 0 < len(value) < 80 else "",
)
def test_a_bad_spline_is_refused_with_its_cause(cpu_client, poni, spline, text, cause):
    spline.write_text(text)
    with pytest.raises(powderd.InvalidInputError, match=f"taper.spline.*{cause}"):
        cpu_client.register(poni)


def test_frames_of_another_shape_are_refused(cpu_client, poni):
    with pytest.raises(powderd.InvalidInputError, match=r"32 x 40 .* 64 x 80.*binning"):
        cpu_client.register(poni, shape=(32, 40))


@pytest.mark.parametrize(
    ("named", "lies"),
    [
        ("optics/taper.spline", "calibration/optics"),
        ("optics/taper.spline", "work/optics"),
        ("/data/visitor/gone/taper.spline", "calibration"),
        ("C:\\Users\\Zoë\\taper.spline", "calibration"),
    ],
)
def test_where_a_named_file_is_found(cpu_client, tmp_path, monkeypatch, poni, named, lies):
    expected = ours(cpu_client, poni, FRAME).intensity
    for folder in ("calibration/optics", "work/optics"):
        (tmp_path / folder).mkdir(parents=True)
    # Each place that is tried later holds another spline.
    order = ["calibration/optics", "work/optics", "calibration"]
    for folder in order[order.index(lies) :]:
        text = SPLINE if folder == lies else spline_text(SHAPE, seed=1)
        (tmp_path / folder / "taper.spline").write_text(text)
    monkeypatch.chdir(tmp_path / "work")
    path = write_poni(tmp_path / "calibration", "FReLoN", {"splineFile": named})
    np.testing.assert_array_equal(ours(cpu_client, path, FRAME).intensity, expected)


class TestCommand:
    @pytest.fixture
    def integrate(self, powder, cpu_daemon, tmp_path):
        scan = tmp_path / "scan.h5"
        write_data(scan, FRAME[None])
        return lambda poni, *flags, **options: powder(
            "integrate", scan, "--poni", poni, "--server", cpu_daemon.address, *flags, **options
        )

    def test_a_missing_file_is_refused_with_the_places_tried(self, integrate, tmp_path):
        path = write_poni(tmp_path, config={"splineFile": "/gone/a.spline"})
        refusal = integrate(path, "-o", tmp_path / "out.h5", check=None)
        assert refusal.returncode != 0
        assert f'not at "/gone/a.spline" or "{tmp_path}/a.spline"' in refusal.stderr

    def test_a_named_file_is_never_replaced(self, integrate, tmp_path):
        (tmp_path / "taper.xy").write_text(SPLINE)
        path = write_poni(tmp_path, config={"splineFile": "taper.xy"})
        refusal = integrate(path, "-o", tmp_path / "taper.xy", "--force", check=None)
        assert "input" in refusal.stderr
        assert (tmp_path / "taper.xy").read_text() == SPLINE

    @pytest.mark.parametrize("key", ["splineFile", "filename"])
    def test_a_worker_json_names_one_too(self, integrate, tmp_path, poni, key):
        ai = pyFAI.load(str(poni))
        if key == "filename":
            ai.detector.save(str(tmp_path / "taper.h5"))
            ai.detector = pyFAI.detector_factory(str(tmp_path / "taper.h5"))
        geometry = ai.get_config()
        config = geometry["detector_config"]
        config[key] = "/gone" + config[key]
        worker = {"version": 5, "application": "worker", "poni": geometry, "nbpt_rad": 30}
        (tmp_path / "worker.json").write_text(json.dumps(worker))
        integrate(tmp_path / "worker.json", "-o", tmp_path / "out.h5")
        theirs = oracle.integrate(ai, FRAME, bins=30, unit="2th_deg")
        ours = powderd.load(tmp_path / "out.h5")
        oracle.assert_matches(ours, theirs, outputs=["intensity"])

    def test_frames_that_are_upside_down_are_noticed(self, integrate, tmp_path, spline):
        spline.write_text(spline_text((200, 240), shift=8))
        path = tmp_path / "old.poni"
        path.write_text(f"{PLACEMENT}SplineFile: {spline}\n")
        angles = pyFAI.load(str(path)).center_array(unit="2th_deg")
        rings = np.random.default_rng(0).poisson(200 * np.sin(angles) ** 8).astype(np.uint16)
        write_data(tmp_path / "scan.h5", rings[None])
        integrate(path, "-o", tmp_path / "out.h5")
        write_data(tmp_path / "scan.h5", rings[None, ::-1])
        refusal = integrate(path, "-o", tmp_path / "flipped.h5", check=None)
        assert "--orientation 2" in refusal.stderr
