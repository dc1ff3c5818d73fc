"""Values that could be read in two ways, and those of which only a few are bad."""

import fabio
import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from small_scans import draw
from value_scans import kept, units, write

import powderd

X, Y = np.tile(np.arange(4.0), 3), np.repeat(np.arange(3.0), 4)


def write_images(job, headers):
    """`headers` go by the numbers of their files."""
    for frame, (n, header) in zip(draw(len(headers)), headers.items(), strict=True):
        fabio.edfimage.EdfImage(frame, header=header).write(str(job.folder / f"s_{n}.edf"))
    job.scan = "s_*.edf"


def test_flags_that_do_not_go_together(job):
    write(job.scan, 12, {"entry/x": X, "entry/y": Y})
    groups = ("--group-by", "y", "--group-by", "x")
    assert "--snake excludes --group-by" in job.refusal("--map", 3, 4, "--snake", *groups, check=2)
    flags = ("--background", job.scan, "--monitor", 2, "--monitor", 5, "--background-monitor", 4)
    assert "each of the 2 --monitor" in job.refusal(*flags, check=2)
    (job.folder / "log.csv").write_text("T\n1\n")
    assert "give --table log.csv" in job.refusal("--keep", "log.csv::T")


def test_a_region_says_its_unit(job):
    write(job.scan, 1)
    job.run("--bins", 20)
    roi = ("--bins", 20, "--roi", "p", *job["data/radial_axis"][[2, 9]])
    assert "the unit is q_nm^-1, and so is that of --roi" in job.run(*roi).stderr
    assert "that of --roi" not in job.run(*roi, "--unit", "q_nm^-1").stderr


def test_a_column_called_frame(job):
    write_images(job, {n: {} for n in range(1, 5)})
    table, flags = job.folder / "t.csv", ("--table", "t.csv", "--keep", "T")
    rows = [f"{n},{10 + n}\n" for n in range(5)]
    table.write_text("frame,T\n" + "".join(rows))
    assert "just the rows 0 to 3, and for the latter call it file" in job.refusal(*flags)
    for text, first in ((["frame,T\n", *rows[:4]], 10), (["file,T\n", *rows], 11)):
        table.write_text("".join(text))
        job.run(*flags)
        assert kept(job)["T"] == list(range(first, first + 4))


def test_names_serve_everywhere(job):
    write(job.scan, 2, {"entry/i0": [1.0, 2.0], "entry/TEMP": ([300.0, 310.0], "K")})
    write(job.folder / "b.h5", 1, {"entry/i0": [8.0]})
    flags = ["--keep", "flux=i0+1", "--keep", "twice=2*flux", "--keep", "T (degC)=TEMP-273"]
    job.run(*flags, "--keep", "dT=T-T[0]", "--monitor", "twice")
    assert job["monitor/data"].tolist() == [4, 6]
    assert kept(job).items() >= {"twice": [4, 6], "T": [27, 37], "dT": [0, 10]}.items()
    assert units(job, "T") == "degC"
    job.run("--background", "b.h5", "--background-monitor", 9)
    expected = job["background/I"]
    for own in ([], ["--background-monitor", "flux"]):
        job.run(*flags, "--monitor", "flux", "--background", "b.h5", *own)
        assert_array_equal(job["background/I"], expected)
    assert "i0 may mean" in job.refusal("--keep", "i0=i0*2", "--monitor", "i0", check=2)
    assert "defined by itself" in job.refusal("--keep", "a=b+1", "--keep", "b=a+1", check=2)
    assert "the value is in K" in job.refusal("--keep", "T (degC)=TEMP", check=2)
    job.run("--keep", "i0=i0*2")
    assert kept(job)["i0"] == [2, 4]


@pytest.mark.parametrize("word", ["overflow", "1.#INF"])
def test_a_word_among_numbers_fails_one_row(job, word):
    write_images(job, {1: {"Mon": "1"}, 2: {"Mon": word}, 3: {"Mon": "3"}})
    assert "header of s_2.edf" in job.run("--monitor", "Mon", check=3).stderr
    assert job["frames/status"].tolist() == [0, 3, 0]
    job.run("--keep", "Mon")
    assert_array_equal(kept(job)["Mon"], [1, np.nan, 3])
    assert f"such as '{word}'" in job.refusal("--monitor", "Mon", "--frames", ":2")


def test_a_damaged_sidecar_fails_one_row(job):
    write_images(job, {1: {}, 2: {}})
    (job.folder / "s_1.edf.metadata").write_text("[metadata]\ni0=5\n")
    (job.folder / "s_2.edf.metadata").write_bytes(bytes(100))
    assert "s_2.edf.metadata" in job.run("--monitor", "i0", check=3).stderr
    assert job["frames/status"].tolist() == [0, 3]
    (job.folder / "s_1.edf.metadata").write_bytes(bytes(100))
    assert "no sidecar can be read" in job.refusal("--monitor", "i0")


def test_lists_stop_at_a_gap_in_the_numbers(job):
    write_images(job, {n: {} for n in (1, 2, 4, 5, 6)})
    for count, frames in ((6, ":"), (4, ":4")):
        job.save("m.h5", np.arange(1.0, count + 1))
        (job.folder / "t.csv").write_text("i0\n" + "7\n" * count)
        for flags in (["m.h5::/data"], ["i0", "--table", "t.csv"]):
            assert "gap before s_4.edf" in job.refusal("--frames", frames, "--monitor", *flags)
    job.run("--frames", ":2", "--monitor", "m.h5::/data")
    assert job["monitor/data"].tolist() == [1, 2]
    assert "count from frame 0" in job.refusal("--frames", "1:", "--monitor", "m.h5::/data")


@pytest.mark.parametrize("source", ["header", "sidecar", "table"])
def test_counts_are_held_to_the_motors_of_images(job, source):
    places = [{"motor_mne": "a b", "motor_pos": f"{x / 2} {y}"} for x, y in zip(X, Y, strict=True)]
    write_images(job, {n: places[n] if source == "header" else {} for n in range(12)})
    for n in range(12 * (source == "sidecar")):
        (job.folder / f"s_{n}.edf.pdi").write_text(f"samx={X[n] / 2};samy={Y[n]}\n")
    np.savetxt(job.folder / "t.csv", np.c_[X, Y], "%d", ",", header="u,v", comments="")
    flags = ["--table", "t.csv", "--keep", "u", "--keep", "v"] * (source == "table")
    assert "give --map 3 4" in job.refusal(*flags, "--map", 4, 3, check=2)
    job.run(*flags, "--map", 3, 4)
    assert job["map/data/row_axis"].tolist() == [0, 1, 2]


@pytest.mark.parametrize("columns", [3, 2])
def test_the_axes_of_a_mesh_in_four_dimensions(job, columns):
    frames, x = draw(2 * columns), [0, 0.5, 1][:columns]
    axes = {"entry/data/x": x, "entry/data/y": [1.0, 3.0]}
    write(job.scan, frames.reshape(2, columns, *frames.shape[1:]), axes)
    if columns == 2:
        assert "several axes" in job.refusal("--channel", "all", "--map", "y", "x")
        with h5py.File(job.scan, "a") as file:
            file["entry/data"].attrs["axes"] = ["y", "x", ".", "."]
    for words in (("y", "x"), (2, columns)):
        job.run("--channel", "all", "--map", *words)
        assert job["map/data/row_axis"].tolist() == [1, 3]
        assert job["map/data/column_axis"].tolist() == x


def test_a_grid_of_values_in_a_snake(job):
    x, i0 = X.reshape(3, 4) / 2, np.arange(1.0, 13).reshape(3, 4)
    x[1] = x[1, ::-1].copy()
    write(job.scan, 12, {"entry/x": x, "entry/y": Y / 2, "entry/i0": i0})
    for flag in ("--monitor", "--keep"):
        for words in (("y", "x"), (3, 4, "--snake")):
            assert "i0 has rows and columns" in job.refusal(flag, "i0", "--map", *words, check=2)
    job.run("--map", "y", "x")
    assert "i0" not in kept(job)
    job.run("--map", "y", "x", "--keep", "i0[:]")
    assert kept(job)["i0"] == [1, 2, 3, 4, 8, 7, 6, 5, 9, 10, 11, 12]


def test_a_constant_column_of_a_result_is_a_value(job):
    write(job.scan, 3)
    job.run("--keep", "thickness=0.25")
    job.out.rename(job.folder / "first.h5")
    job.run("--monitor", "first.h5::/entry/metadata/thickness")
    assert job["monitor/data"].tolist() == [0.25] * 3


def test_an_array_with_rows_and_columns_in_a_snake(job):
    x, i0 = X.reshape(3, 4) / 2, np.arange(1.0, 13).reshape(3, 4)
    x[1] = x[1, ::-1].copy()
    write(job.scan, 12, {"entry/x": x.ravel(), "entry/y": Y / 2})
    options = {"poni": job.poni, "server": job.address, "map": ("y", "x")}
    with pytest.raises(powderd.InvalidInputError, match="has rows and columns"):
        powderd.integrate(job.scan, monitor=i0, **options)
    result = powderd.integrate(job.scan, monitor=i0.ravel(), **options)
    assert result.as_map(result.monitor)[1].tolist() == [8, 7, 6, 5]
