"""What the headers of images say, and what follows from it."""

import datetime
import gzip
import json

import fabio
import numpy as np
import pytest
from cli_job import random_frames

from support.images import PILATUS, cbf, edf, marccd, tiff

FRAME = random_frames(1, np.int32)[0]


def seconds(date):
    return datetime.datetime.fromisoformat(date + "+00:00").timestamp()


def integrate(job, contents, *flags, **options):
    for number, content in enumerate(contents):
        (job.folder / f"a_{number}.img").write_bytes(content)
    return job.run(*flags, scan="a_*.img", **options).stderr


def assert_kept(job, expected, contents=(), scan=None):
    asked = [name for name in expected if name not in ("time", "exposure")]
    flags = [word for name in asked for word in ("--keep", f"kept{asked.index(name)}={{{name}}}")]
    job.run(*flags, scan=scan) if scan else integrate(job, contents, *flags)
    for name, value in expected.items():
        field = f"kept{asked.index(name)}" if name in asked else name
        found = job[f"metadata/{field}"]
        if isinstance(value, str):
            assert list(found) == [value.encode()], name
        else:
            np.testing.assert_allclose(found, value, rtol=1e-14, err_msg=name)


@pytest.mark.parametrize(
    "content", [cbf(FRAME, PILATUS), tiff(FRAME, description=PILATUS)], ids=len
)
def test_pilatus_lines(job, content):
    expected = {"time": seconds("2011-07-14T12:45:19.719"), "exposure": 0.5, "Tau": 125e-9}
    expected |= {"Ring current": 200, "Start_angle": 9.5, "Sensor_thickness": 0.00032}
    assert_kept(job, expected | {"Gain_setting": "low gain (vrf = -0.300)"}, [content])


def test_edf_keys_lists_and_the_general_header(job):
    general = b"{\nEDF_DataFormatVersion = 2.40 ;\ncount_time = 2 ;\nT = 300 ;\n}\n"
    lists = {"counter_mne": "mon x", "motor_mne": "x y", "motor_pos": "0.5 -7"}
    first = lists | {"counter_pos": "1e3 4", "time_of_day": 1700000000.25}
    second = lists | {"counter_pos": "2e3 5", "T": 310, "Time": "Mon Jun  7 21:22:16 2010"}
    expected = {"counter/mon": [1e3, 2e3], "counter/x": [4, 5], "motor/x": 0.5, "T": [300, 310]}
    expected |= {"exposure": 2, "time": [1700000000.25, seconds("2010-06-07T21:22:16")]}
    assert_kept(job, expected, [gzip.compress(general + edf(FRAME, first) + edf(FRAME, second))])


def test_tiff_descriptions_and_tags(job):
    tags = [(65000, "d", 1, 0.1), (65002, "I", 1, 10**9), (65003, "I", 1, 5 * 10**8)]
    tags += [(65010, "s", 0, "AcquireTime:0.25"), (65011, "s", 0, "I0:7"), (40000, "2I", 1, (1, 4))]
    content = tiff(FRAME, extratags=tags, description=json.dumps({"stage": {"x": 1.5}}))
    expected = {"tag_65000": 0.1, "tag_40000": 0.25, "I0": 7, "stage.x": 1.5, "exposure": 0.25}
    assert_kept(job, expected | {"time": seconds("1990-01-01T00:00") + 1e9 + 0.5}, [content])
    content = tiff(FRAME, description="T=300\nname: LaB6", datetime="2016:11:02 21:58:12")
    assert_kept(job, {"T": 300, "name": "LaB6", "time": seconds("2016-11-02T21:58:12")}, [content])
    assert_kept(job, {"exposure": 2.5, "time": seconds("2010-02-10T16:19:51")}, [marccd(FRAME)])


def test_real_headers(job, data_dir):
    for name, pixel, expected in [
        (
            "images/pilatus300k.cbf.gz",
            172,
            {"_diffrn_source.type": "Diamond Light Source Beamline I19", "Kappa": 30}
            | {"_diffrn_scan_frame_axis.displacement.DETECTOR_Z": 105, "exposure": 0.5},
        ),
        (
            "images/agbh_marccd.tif.gz",
            158,
            {"xtal_to_detector": 1864, "source_wavelength": 1.5, "exposure": 10},
        ),
        (
            "powder/giwaxs_film/image.tiff.gz",
            172,
            {"tag_65001": 1964, "exposure": 10, "time": 631152000 + 1074808497.683915717},
        ),
    ]:
        config = {"pixel1": pixel * 1e-6, "pixel2": pixel * 1e-6, "orientation": 3}
        job.poni.write_text(
            f"Detector: Detector\nDetector_config: {json.dumps(config)}\n"
            "Distance: 0.1\nPoni1: 0\nPoni2: 0\nWavelength: 1e-10\n"
        )
        assert_kept(job, expected, scan=data_dir / name)


def test_values_above_the_count_cutoff_are_invalid(job):
    for cutoffs in ([8, 8], [8, 10]):
        integrate(job, [cbf(FRAME, f"# Count_cutoff {cutoff} counts") for cutoff in cutoffs])
        assert list(job["frames/invalid_pixels"]) == [(each < FRAME).sum() for each in cutoffs]
    integrate(job, [tiff(FRAME.astype("f4"), description="# Count_cutoff 8 counts")] * 2)
    assert not job["frames/invalid_pixels"].any()


@pytest.mark.parametrize("dtype", ["u2", "f4"])
def test_edf_dummies_are_invalid(job, dtype):
    for keys in ([(5, 1.5), (5, 1.5)], [(5, 0), (9, 1.1)], [(0, 0.1), (-1, 0.1)]):
        integrate(job, [edf(FRAME.astype(dtype), {"Dummy": v, "DDummy": d}) for v, d in keys])
        expected = [(abs(FRAME - value) <= delta).sum() * (value != 0) for value, delta in keys]
        assert list(job["frames/invalid_pixels"]) == expected


def test_stale_settings_pass_and_changing_ones_do_not(job):
    stale = "# Wavelength 2.5 A\n# Detector_distance 0.0 m\n# Pixel_size 172e-6 m x 172e-6 m"
    other = cbf(FRAME.T, "# Wavelength 1 A")
    integrate(job, [cbf(FRAME, stale), cbf(FRAME, stale), other], check=3)
    for line, cause in [
        ("# Wavelength {} A", "the wavelength changes along the scan, from 1 to 3 angstrom"),
        ("# Detector_distance {} m", "the detector moves"),
        ("# Detector_2theta {} deg.", "the detector moves"),
        ("# Pixel_size 200e-6 m x 200e-6 m", "has a pixel size of 200 x 200 um"),
    ]:
        assert cause in integrate(job, [cbf(FRAME, line.format(n)) for n in (1, 2, 3)], check=1)


def test_a_heating_run_as_fabio_writes_it(job, data_dir):
    folder = data_dir / "powder/lab6_pilatus100k"
    image = fabio.open(folder / "image.cbf").data
    for n in range(1, 13):
        lines = {"_array_data.header_contents": f"# Monitor {n}\n# Temperature {275 + 25 * n} K"}
        fabio.cbfimage.CbfImage(n * image, lines).write(str(job.folder / f"heat_{n}.cbf"))
    job.poni = folder / "geometry.poni"
    flags = ["--mask", folder / "mask.edf", "--unit", "2th_deg", "--error-model", "poisson"]
    job.run(*flags, "--keep", "Temperature", "--monitor", "Monitor", scan="heat_*.cbf")
    assert list(job["metadata/Temperature"]) == list(range(300, 600, 25))
    (peak,) = set(job["data/I"].argmax(1))
    assert job["data/radial_axis"][peak] == pytest.approx(20.236, abs=5e-4)
    assert job["data/I"][:, peak] == pytest.approx(1355.27, abs=5e-3)
    assert job["data/I_errors"][[0, -1], peak] == pytest.approx([2.982, 0.861], abs=5e-4)
