"""The values of image files: in their headers, beside them and in tables."""

import fabio
import numpy as np
import pyFAI
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from small_scans import draw
from value_scans import kept, units


def write_edf(job, headers):
    frames = draw(len(headers))
    for n, header in enumerate(headers):
        fabio.edfimage.EdfImage(frames[n], header=header).write(str(job.folder / f"a_{n}.edf"))
    job.scan = "a_*.edf"
    return frames


def test_headers_by_name_slice_and_arithmetic(job):
    lists = {"counter_mne": "sec bmon", "motor_mne": "x sec"}
    headers = [
        lists | {"counter_pos": f"0.5 {n + 2}", "motor_pos": f"{n / 4} 9", "Sample name": f"s{n}"}
        for n in range(6)
    ]
    headers[5]["Late"] = "300 K"
    frames = write_edf(job, headers)
    flags = ["--keep", "x", "--keep", "Sample name", "--keep", "Late"]
    done = job.run("--sums", "--monitor", "bmon*{counter/sec}", *flags)
    for n, frame in enumerate(frames):
        job.assert_matches(n, job.pyfai(frame, normalization_factor=(n + 2) * 0.5))
    found = kept(job)
    assert found["x"] == [n / 4 for n in range(6)]
    assert found["Sample name"] == [f"s{n}" for n in range(6)]
    assert found["file"] == [f"a_{n}.edf" for n in range(6)]
    assert_array_equal(found["Late"], [np.nan] * 5 + [300])
    assert units(job, "Late") == "K"
    assert "Late is not known for 5 of the frames" in done.stderr
    assert job.refusal("--keep", "sec").endswith("  counter/sec\n  motor/sec\n")
    assert "5 values for 6 frames" in job.refusal("--monitor", "bmon[1:]")
    job.run("--monitor", "counter/bmon[1:]", "--monitor", "bmon[0]", "--frames", "1:5:2")
    assert job["monitor/data"].tolist() == [8, 12]
    job.run("--monitor", "Late", check=3)
    assert job["frames/status"].tolist() == [3] * 5 + [0]
    assert "no value Late" in job.refusal("--monitor", "Late", "--frames", ":5")


def test_sidecars_and_tables_beside_headers(job, powder):
    write_edf(job, [{"Monitor": "2", "T": "1"}, {"Monitor": "3", "T": "2"}])
    for n in range(2):
        (job.folder / f"a_{n}.edf.metadata").write_text(
            f"[metadata]\nexposureTime=0.5\nsummedExposures={n + 2}\ntimeStamp=17000000{n}0\n"
        )
    (job.folder / "log.csv").write_text("file,Monitor,T\na_1.edf,3,40\na_0.edf,2,30\n")
    table = ("--table", "log.csv")
    job.run(*table, "--monitor", "Monitor*exposure", "--keep", "table:T")
    assert job["monitor/data"].tolist() == [2, 4.5]
    assert kept(job).items() >= {"T": [30, 40], "time": [1.7e9, 1.7e9 + 10]}.items()
    assert job["reduction/input/table"].item().decode() == str(job.folder / "log.csv")
    assert job.refusal(*table, "--keep", "T").endswith("  header:T\n  table:T\n")
    assert "--table: name its columns" in job.refusal(*table, check=2)
    text = powder("inspect", job.scan, *table, cwd=job.folder).stdout
    rows = {line[2:].split()[0]: line for line in text.split("unasked.\n")[1].splitlines()}
    assert "30 to 40" in rows["table:T"]
    assert "2 to 3" in rows["summedExposures"]
    (job.folder / "a_0.edf.pdi").write_bytes(b"x" * (20 << 20))
    assert "a sidecar cannot be read" in job.refusal("--keep", "Theta")


@pytest.mark.parametrize("source", ["header", "table"])
def test_a_heating_run(job, data_dir, source):
    folder = data_dir / "powder/lab6_pilatus100k"
    image, steps = fabio.open(folder / "image.cbf").data, np.arange(1, 13)
    for n in steps:
        lines = f"# Monitor {n}\r\n# Temperature {275 + 25 * n} K" * (source == "header")
        header = {
            "_array_data.header_convention": "PILATUS_1.2",
            "_array_data.header_contents": f"# Detector: PILATUS 100K\r\n{lines}",
        }
        frame = fabio.cbfimage.CbfImage(data=image * np.int32(n), header=header)
        frame.write(str(job.folder / f"heat_{n}.cbf"))
    rows = "".join(f"{n}, {n}, {275 + 25 * n}\n" for n in steps)
    (job.folder / "log.csv").write_text("#, Monitor, Temperature\n" + rows)
    job.poni, job.scan = folder / "geometry.poni", "heat_*.cbf"
    flags = ["--mask", folder / "mask.edf", "--unit", "2th_deg", "--error-model", "poisson"]
    flags += ["--table", "log.csv"] * (source == "table")
    job.run(*flags, "--monitor", "Monitor", "--keep", "Temperature")
    assert kept(job)["Temperature"] == list(275 + 25 * steps)
    assert kept(job)["file"] == [f"heat_{n}.cbf" for n in steps]
    mask = fabio.open(folder / "mask.edf").data
    expected = pyFAI.load(str(job.poni)).integrate1d(
        image,
        1000,
        unit="2th_deg",
        mask=mask,
        method=("bbox", "csc", "cython"),
        error_model="poisson",
    )
    peak = expected.intensity.argmax()
    assert (job["data/I"].argmax(axis=1) == peak).all()
    assert_allclose(job["data/I"][:, peak], expected.intensity[peak], 1e-6)
    assert_allclose(job["data/I_errors"][:, peak], expected.sigma[peak] / np.sqrt(steps), 1e-5)


def test_a_real_table_goes_by_the_numbers_of_the_files(job, data_dir):
    folder = data_dir / "powder/lab6_arm"
    table = np.genfromtxt(folder / "angles.csv", delimiter=",", skip_header=1)[[23, 32, 43]]
    flags = ["--table", folder / "angles.csv", "--keep", "tth", "--monitor", "Monitor/Seconds"]
    job.run(*flags, "--orientation", 3, scan=folder)
    assert kept(job)["tth"] == table[:, 2].tolist()
    assert_array_equal(job["monitor/data"], table[:, 4] / table[:, 3])
