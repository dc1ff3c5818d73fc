"""The formats for other programs, and the values that go with their patterns."""

import csv

import h5py
import numpy as np
import pytest
from cli_job import SHAPE, random_frames
from diffpy.utils.parsers import load_data
from nexusformat.nexus.validate import validate_application
from sasdata.dataloader.loader import Loader
from text_job import table, write, write_values

from support.hostile_text import HOSTILE, SHOWN

# The last bins lie beyond the detector's corner.
RANGE = ["--bins", 40, "--radial-range", 0, 40]


def expected_columns(job, frame):
    pattern = job.pyfai(frame, 40, unit="2th_deg", radial_range=(0, 40), variance=frame)
    return np.array([pattern.radial, pattern.intensity, pattern.sigma])[:, pattern.count > 0]


def comments(path):
    return [line.rstrip() for line in path.read_text().splitlines() if line.startswith("#")]


@pytest.mark.parametrize(
    ("name", "factors"), [("p.chi", [1, 1]), ("p.xye", [1, 1, 1]), ("p.fxye", [100, 1, 1])]
)
def test_diffpy_reads_the_numbers_of_pyfai_below_a_header_with_values(job, name, factors):
    write(job, name, *RANGE, *write_values(job, 1, T=[300.0], note=["1 2 3"]))
    expected = expected_columns(job, random_frames(1)[0])[: len(factors)].T * factors
    np.testing.assert_allclose(load_data(job.folder / name), expected, rtol=1e-6)


def test_a_chi_file_has_the_four_lines_of_fit2d(job):
    write(job, "p.chi", *RANGE, *write_values(job, 1, {"T": "K"}, T=[300.5]))
    title, axis, signal, count, *points = (job.folder / "p.chi").read_text().splitlines()
    assert title == "2-Theta pattern of frame 0; T: 300.5 K; file: scan.h5"
    assert (axis, signal) == ("2-Theta Angle (Degrees)", "Intensity")
    assert int(count) == len(points) < 40


def test_an_fxye_file_has_a_bank_and_records_of_80_bytes(job):
    long = "Å" * 100
    write(job, "p.fxye", *RANGE, "--float-type", "float64", *write_values(job, 1, note=[long]))
    *records, end = (job.folder / "p.fxye").read_bytes().split(b"\r\n")
    assert ({len(record) for record in records}, end) == ({80}, b"")
    lines = [record.decode().rstrip() for record in records]
    (bank,) = (number for number, line in enumerate(lines) if line.startswith("BANK"))
    words, angles = lines[bank].split(), np.loadtxt(lines[bank + 1 :])[:, 0]
    assert " ".join(words[:5] + words[7:]) == f"BANK 1 {len(angles)} {len(angles)} CONS 0 0 FXYE"
    first, step = map(float, words[5:7])
    np.testing.assert_allclose(first + step * np.arange(len(angles)), angles, rtol=1e-6)
    assert all(line.startswith("#") for line in lines[1:bank])
    assert f"note: {long}" in "".join(line[1:] for line in lines[1:bank])


def test_a_csv_file_names_its_unit_which_is_2theta_unless_chosen(job):
    frame = job.write(random_frames(1))[0]
    write(job, "p.csv", *RANGE)
    with open(job.folder / "p.csv", newline="") as file:
        headings, *rows = csv.reader(file)
    assert headings == ["2th_deg", "I", "sigma"]
    np.testing.assert_allclose(np.array(rows, float).T, expected_columns(job, frame), rtol=1e-6)
    write(job, "d.csv", "--unit", "d_A", "--error-model", "none")
    assert list(table(job.folder / "d.csv")[0]) == ["d_A", "I"]
    assert job.files() == ["calib.poni", "d.csv", "p.csv", "scan.h5"]


@pytest.mark.parametrize("unit", [[], ["--unit", "q_nm^-1"]])
def test_sasview_reads_nxcansas_with_its_units_and_values(job, unit):
    keep = write_values(job, 2, {"T": "degC"}, T=[20.0, 30.0], title=["a", "b"])
    write(job, "p.cansas.h5", "--bins", 30, "--intensity-unit", "1/cm", *unit, *keep)
    (found,) = Loader().load(str(job.folder / "p_00001.cansas.h5"))
    frame = random_frames(2)[1]
    pattern = job.pyfai(frame, 30, unit="q_A^-1", variance=frame)
    expected = [pattern.radial, pattern.intensity, pattern.sigma]
    np.testing.assert_allclose([found.x, found.y, found.dy], expected, rtol=1e-6)
    assert (found.x_unit, found.y_unit, found.errors) == ("A^{-1}", "cm^{-1}", [])
    assert (found.source.wavelength, found.sample.temperature) == (1, 303.15)
    assert (found.meta_data["T"], found.meta_data["title_"]) == (30, "b")
    assert found.title == "scan.h5, frame 1"
    assert tuple(validate_application(str(job.folder / "p_00001.cansas.h5"))) == (0, 0)


def test_nxcansas_claims_no_scale_that_it_was_not_given(job):
    job.write(random_frames(1))
    write(job, "p.cansas.h5")
    with h5py.File(job.folder / "p.cansas.h5") as file:
        assert file["sasentry/sasdata/I"].attrs["units"] == "arbitrary"
        assert file["sasentry"].attrs["version"] == "1.1"
    assert "--unit q_A^-1" in write(job, "a.cansas.h5", "--unit", "r_mm", check=2).stderr


def test_sasview_finds_silver_behenate_in_a_sample_less_its_buffer(job, data_dir):
    folder = data_dir / "powder" / "agbh_pilatus1m"
    with h5py.File(folder / "repacked_bslz4.h5") as file:
        frame = file["entry/data/data"][0]
    valid = (frame >= 0) & (frame < np.iinfo(frame.dtype).max)
    job.write(np.where(valid, frame + 20, frame)[None])
    job.save("buffer.h5", np.where(valid, 40, frame)[None].astype(frame.dtype))
    job.poni = folder / "geometry.poni"
    flags = ["--mask", folder / "mask.edf", "--split", "no", "--intensity-unit", "1/cm"]
    flags += ["--bins", 1, "--radial-range", *np.geomspace(0.005, 0.2, 101)[83:85]]
    flags += ["--monitor", 40, "--background", "buffer.h5", "--background-monitor", 80]
    write(job, "bin.cansas.h5", *flags)
    (found,) = Loader().load(str(job.folder / "bin.cansas.h5"))
    assert found.y[0] == pytest.approx(16.03, abs=0.005)
    assert found.dy[0] == pytest.approx(0.0046, abs=0.00005)
    assert "Background: subtracted" in found.process[0].description
    write(job, "all.cansas.h5", *flags[:6], "--bins", 200, "--radial-range", 0.05, 0.2, *flags[11:])
    (found,) = Loader().load(str(job.folder / "all.cansas.h5"))
    assert 0.1068 < found.x[found.y.argmax()] < 0.1108


@pytest.mark.parametrize(
    ("name", "keeps", "says"),
    [
        *((name, False, True) for name in ["p.chi", "p.qye"]),
        *((name, True, True) for name in ["p.fxye", "p.dat"]),
        ("p.xy", True, False),
        ("p.xye", False, False),
    ],
)
def test_bins_below_a_background_stay_where_no_reader_stops_at_them(job, name, keeps, says):
    job.write(random_frames(1))
    job.save("buffer.h5", random_frames(1, seed=1))
    flags = ["--bins", 50, "--background", "buffer.h5", *["--unit", "d_A"] * (name == "p.dat")]
    warned = "are left out" in write(job, name, *flags).stderr
    intensity = load_data(job.folder / name)[:, 1]
    assert (len(intensity) == 50, intensity.min() < 0, not warned) == (keeps,) * 3
    assert ("subtracted" in (job.folder / name).read_text()) == says


def test_a_bin_without_a_count_has_the_sigma_of_one_beside_that_of_the_background(job):
    job.write(np.zeros((1, *SHAPE), "u2"))
    job.save("buffer.h5", np.full((1, *SHAPE), 3, "u2"))
    flags = ["--bins", 9, "--unit", "q_A^-1", "--split", "no", "--no-solid-angle"]
    write(job, "p.dat", *flags, "--background", "buffer.h5")
    count = job.pyfai(np.ones(SHAPE), 9, split="no").count
    sigma = np.hypot(1 / count, np.sqrt(3 / count))
    np.testing.assert_allclose(np.loadtxt(job.folder / "p.dat")[:, 2], sigma, rtol=1e-6)


@pytest.mark.parametrize("ending", ["xye", "fxye"])
@pytest.mark.parametrize(
    ("name", "units", "value", "kelvin"),
    [
        ("Temperature", "K", 575, "575"),
        ("T", "K", 4.2, "4.2"),
        ("T", "", 25, None),
        ("cryo_temp", "°C", -100, "173.15"),
        ("temp", "", -100, None),
        ("temp_ramp", "K/min", 5, None),
        ("attempt", "", 5, None),
        ("Chi", "deg", 5, None),
    ],
)
def test_gsas_ii_is_given_a_temperature_in_kelvin_and_no_other_setting(
    job, ending, name, units, value, kelvin
):
    keep = write_values(job, 1, {name: units}, **{name: [value], "note": ["Temp=9"]})
    said = write(job, f"p.{ending}", "--bins", 5, *keep).stderr
    assert ("--keep 'T (K)=NAME'" in said) == (not units and name != "attempt")
    lines = comments(job.folder / f"p.{ending}")
    assert f"# {name}: {value} {units}".rstrip() in lines
    assert [line for line in lines if "=" in line] == [f"# Temperature = {kelvin}"] * bool(kelvin)


def test_no_comment_of_an_xye_file_makes_gsas_ii_take_the_axis_for_q(job):
    write(job, "p.xye", *write_values(job, 1, frequency=["quartz"]))
    assert r"# fre\x71uency: \x71uartz" in comments(job.folder / "p.xye")
    assert "q" not in (job.folder / "p.xye").read_text()


@pytest.mark.parametrize("name", ["p.xye", "p.qye", "p.chi", "p.fxye"])
def test_a_text_starts_no_line_of_a_header(job, name):
    write(job, name, "--bins", 20, *write_values(job, 1, {"note": HOSTILE}, note=[HOSTILE]))
    text = (job.folder / name).read_text()
    assert all(line.isprintable() for line in text.split("\n"))
    assert SHOWN in text
    assert len(load_data(job.folder / name)) == 20


def test_the_table_has_each_rows_values_and_peaks_also_if_it_failed(job):
    keep = write_values(job, 3, {"T": "K"}, T=[-1.5, 2, np.nan], i0=[1.0, 0, 2])
    flags = [*keep, "--monitor", "/entry/v1", "--roi", "ring", 5, 15, "--unit", "2th_deg"]
    assert "and p_rows.csv" in write(job, "p.xy", *flags, check=3).stdout
    rows = table(job.folder / "p_rows.csv")
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    assert columns.pop("result_file") == ["p_00000.xy", "", "p_00002.xy"]
    assert (columns.pop("frame"), columns.pop("status")) == (list("012"), list("030"))
    assert (columns.pop("T (K)"), columns.pop("i0")) == (["-1.5", "2", ""], list("102"))
    assert columns.pop("file") == ["scan.h5"] * 3
    job.run(*flags, check=3)
    parts = {"area": "area", "area_error": "area_errors"}
    parts |= {f"{part} (2th_deg)": part for part in ["centroid", "width"]}
    for heading, part in parts.items():
        found = [float(cell or "nan") for cell in columns[f"ring_{heading}"]]
        np.testing.assert_array_equal(found, job[f"regions/ring/{part}"])


def test_no_text_becomes_a_formula_in_the_table(job):
    texts = ["=1+1", "+1", "-1", "@A1", '"=1', "a\t=1", 'a,"b"', "a; =1", "a\n=1", "1-1"]
    write(job, "=p.xy", "--bins", 2, *write_values(job, len(texts), frame=texts))
    rows = table(job.folder / "=p_rows.csv")
    assert [row["frame_"] for row in rows] == [
        *["'=1+1", "'+1", "'-1", "'@A1", "\"'=1", r"a\x09=1", 'a,"b"', "a; '=1"],
        *[r"a\x0a=1", "1-1"],
    ]
    assert rows[0]["result_file"] == "'=p_00000.xy"


def test_the_table_is_replaced_only_with_force_and_never_if_it_is_an_input(job):
    keep = write_values(job, T=[1, 2, 3])
    (path := job.folder / "p_rows.csv").write_text("frame,x\n0,1\n1,2\n2,3\n")
    assert "p_rows.csv exists; --force" in write(job, "p.xy", *keep, check=1).stderr
    refusal = write(job, "p.xy", "--table", path, "--keep", "x", "--force", check=1).stderr
    assert "is the input" in refusal
    write(job, "p.xy", "--force")
    assert path.read_text().startswith("frame,x")
    path.chmod(0o600)
    write(job, "p.xy", *keep, "--force")
    assert ([row["T"] for row in table(path)], path.stat().st_mode & 0o777) == (list("123"), 0o600)


def test_a_table_does_not_outlive_the_files_that_it_lists(job):
    write(job, "p.xy", *write_values(job, T=[1, 2, 3]))
    write(job, "p.xye", "--force")
    assert "p_rows.csv" in job.files()
    write(job, "p.xy", "--force")
    assert "p_rows.csv" not in job.files()


def test_a_resumed_run_has_the_whole_table(job):
    flags = ["--bins", 2, *write_values(job, 60, note=[f"{row:0300}" for row in range(60)])]
    done = write(job, "p.xy", *flags, prefix=["prlimit", "--fsize=9000"], check=1)
    assert "--resume finishes it" in done.stderr
    assert "an earlier run did" in write(job, "p.xy", *flags, "--resume").stderr
    assert [int(row["note"]) for row in table(job.folder / "p_rows.csv")] == list(range(60))
    assert "p.xy.partial" not in job.files()


def test_groups_are_named_by_their_first_frames(job):
    write_values(job, 5, delay=[2, 1, 2, 1, 1])
    write(job, "p.dat", "--unit", "r_mm", "--group-by", "/entry/v0")
    found = [list(row.values())[:5] for row in table(job.folder / "p_rows.csv")]
    assert found == [["p_00001.dat", *"1031"], ["p_00000.dat", *"0022"]]
    assert "# Frames merged: 3" in comments(job.folder / "p_00001.dat")
