"""Messages say what is so, and what they advise works."""

import json
import re

import numpy as np
import pyFAI
import pytest
from axis_job import centers
from cli_job import SHAPE, random_frames, remarks
from text_job import write

import powderd


@pytest.mark.parametrize("flags", [(), ("--empty", -1), ("--sums",)])
def test_a_ring_of_invalid_pixels_is_told_with_its_range(job, flags):
    frames = random_frames(2)
    frames[:, abs(centers(job, "q_nm^-1") - 10) < 2] = 65535
    job.write(frames)
    ring = ("--unit", "chi_deg", "--bins", 8, *flags, "--radial-range")
    told = remarks(job.run(*ring, 9.5, 10.5))
    assert told.count("no valid pixel in any bin") == 1
    assert "--radial-range 9.5 to 10.5 q_nm^-1 (--radial-unit" in told
    assert "no valid pixel" not in job.run(*ring, 5, 10.5).stderr


def test_python_tells_of_a_frame_without_valid_pixels_but_not_of_a_dark_one(job):
    frames = np.zeros((2, *SHAPE), "u2")
    frames[1, centers(job, "q_nm^-1") < 9] = 65535
    job.write(frames)
    with pytest.warns(UserWarning, match="frame 1 has no valid pixel"):
        powderd.integrate(job.scan, poni=job.poni, radial_range=(2, 7), server=job.address)


@pytest.mark.parametrize("flags", ["--sectors -10:10", "--azimuth-range -10 10 --split full"])
def test_a_fan_across_the_cut_is_named_as_one(job, flags):
    job.write(random_frames(1))
    job.poni.write_text(job.poni.read_text().replace("Poni2: 0.0017", "Poni2: 0.01"))
    chi = np.degrees(pyFAI.load(str(job.poni)).corner_array(SHAPE, "2th_rad")[..., 1]) % 360
    ends = re.search(r"and (\S+) to (\S+) degrees", job.refusal(*flags.split())).groups()
    # A box reaches a little past its pixel's corners.
    assert [float(end) for end in ends] == pytest.approx([chi.min(), chi.max()], abs=0.1)


def test_the_fan_is_named_where_pyfai_builds_the_matrix(job, monkeypatch):
    job.poni.write_text(job.poni.read_text().replace("Poni2: 0.0017", "Poni2: 0.01"))
    monkeypatch.setattr("powderd._pyfai.Calibration.as_poni", lambda self: None)
    with (
        powderd.Client(job.address) as client,
        pytest.raises(powderd.InvalidInputError, match=r"139\.87\d* to 190\.65\d* degrees"),
    ):
        client.register(pyFAI.load(str(job.poni)), shape=SHAPE, azimuth_range=(-10, 10))


def test_a_cut_is_sent_only_to_formats_that_take_it(job, powder):
    job.write(random_frames(1))
    job.run("--unit", "qip_A^-1")
    told = powder("export", job.out, "-o", job.folder / "p.qye", check=1).stderr
    assert ".dat or .csv" in told and ".xy" not in told
    powder("export", job.out, "-o", job.folder / "p.dat")


def test_the_whole_ring_can_be_a_column_beside_sectors(job):
    job.write(random_frames(1))
    told = write(job, "p.csv", "--sectors", 4, "--with-pattern", check=2).stderr
    write(job, "p.csv", *told.split("as in ")[1].split()[:2], "--bins", 9)
    write(job, "ring.csv", "--bins", 9)
    columns, ring = (
        np.genfromtxt(job.folder / name, delimiter=",")[1:] for name in ("p.csv", "ring.csv")
    )
    np.testing.assert_allclose(columns[:, 3], ring[:, 1], 1e-6)


def test_the_efficiency_names_the_flags_of_the_sensor(job):
    job.write(random_frames(1))
    assert "give --sensor and --sensor-thickness" in job.refusal("--efficiency")


def test_other_files_of_pyfai_are_not_taken_for_broken_ponis(job):
    job.write(random_frames(1))
    job.poni = job.save("detector.h5", np.zeros(1 << 18))
    assert "Detector: FILE.h5" in job.refusal()
    arm = job.folder / "arm.json"
    arm.write_text(json.dumps({"content": "Goniometer calibration v2", "detector": "Pilatus100k"}))
    with powderd.Client(job.address) as client:
        for path, advice in (job.poni, r"Detector: FILE\.h5"), (arm, "goniometer.*position"):
            for take in powderd.Integrator, client.register:
                with pytest.raises(powderd.InvalidInputError, match=advice):
                    take(path)
