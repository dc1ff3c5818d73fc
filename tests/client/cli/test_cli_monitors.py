"""What --monitor takes, and which value goes to which frame."""

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from small_scans import SHAPE, draw
from value_scans import DATA, kept, write, write_bliss

I0 = np.array([2.0, 3, 5, 7])


def monitors(job, *words, flags=(), **options):
    job.run("--bins", 5, *flags, *(f"--monitor={word}" for word in words), **options)
    return job["monitor/data"]


def test_monitors_multiply_and_divide_the_patterns_as_in_pyfai(job):
    frames = write(job.scan, 4, {"entry/i0": I0, "entry/sample/transmission": 0.4})
    job.run("--sums", "--monitor", "i0", "--monitor", "transmission", "--monitor", "0.1/0.001")
    for row, frame in enumerate(frames):
        job.assert_matches(row, job.pyfai(frame, normalization_factor=I0[row] * 40))
    assert job["reduction/input/monitor"].tolist() == [b"i0", b"transmission", b"0.1/0.001"]


def test_every_way_to_name_a_dataset(job):
    write(job.scan, 4, {"entry/instrument/ion/data": I0, "entry/Count time": I0[:, None] * 2})
    job.save("i0.h5", I0)
    path = "/entry/instrument/ion/data"
    for word in ["ion", path, path[1:], path[7:], f"scan.h5::{path}", f"scan.h5?{path}", "i0.h5"]:
        assert_array_equal(monitors(job, word), I0, word)
    assert job["reduction/input/monitor"].decode() == str(job.folder / "i0.h5")
    assert_array_equal(monitors(job, "Count time"), 2 * I0)
    assert_array_equal(monitors(job, "{Count time}*{i0.h5::data}/{" + path + "}"), 2 * I0)
    assert_array_equal(monitors(job, 2), [2] * 4)


def test_a_monitor_in_the_shape_of_the_mesh_or_for_each_image(job):
    mesh = np.arange(1.0, 7).reshape(2, 3)
    values = {"entry/i0": mesh, "entry/turned": mesh.T, "entry/lines": [3.0, 4]}
    write(job.scan, draw(6).reshape(2, 3, *SHAPE), values)
    whole = ("--channel", "all", "--map", 2, 3)
    assert_array_equal(monitors(job, "i0", flags=whole), mesh.ravel())
    assert_array_equal(monitors(job, "lines", flags=whole), [3, 3, 3, 4, 4, 4])
    assert "3 x 2 for 6 frames in a mesh of 2 x 3" in job.refusal(*whole, "--monitor", "turned")
    assert_array_equal(monitors(job, "i0", flags=("--channel", 1)), mesh[:, 1])
    assert_array_equal(monitors(job, "lines", flags=("--channel", 1)), [3, 4])


def test_a_monitor_in_each_file(job):
    for n, count in (1, 4), (2, 3), (10, 2):
        values = {"entry/i0": I0[:count] * n, "entry/t": n / 10, "entry/short": I0[:2] + n}
        write(job.folder / f"run_{n}.h5", draw(count, seed=n), values | {f"entry/only_{n}": 4})
    scan = {"scan": "run_1.h5", "flags": ["run_10.h5", "run_2.h5"]}
    for word in "i0", "/entry/i0":
        assert_array_equal(monitors(job, word, **scan), [2, 3, 5, 7, 4, 6, 10, 20, 30])
    assert_array_equal(monitors(job, "t", **scan), np.repeat([0.1, 0.2, 1], [4, 3, 2]))
    job.save("files.h5", [1, 2, 3])
    assert_array_equal(monitors(job, "files.h5::data", **scan), np.repeat([1, 2, 3], [4, 3, 2]))
    monitors(job, "/entry/only_2", **scan, check=3)
    assert job["frames/status"].tolist() == [3] * 4 + [0] * 3 + [3] * 2

    def refusal(*flags):
        return job.refusal(*scan["flags"], *flags, scan="run_1.h5")

    assert "there is no /entry/none" in refusal("--monitor", "/entry/none")
    assert "short has 2 values for 4 frames in run_1.h5" in refusal("--monitor", "short")
    assert "of the files or of the first" in refusal("--monitor=files.h5::data", "--frames=:2")
    scan["flags"] += ["--frames", "1::4"]
    assert_array_equal(monitors(job, "short", **scan), [4, 5])


def test_each_entry_of_a_file_has_its_own_monitor(job):
    expected = [write_bliss(job.scan, f"{n}.1", 3, shift=10 * n) for n in (1, 2)]
    scan = {"scan": "scan.h5::1.1", "flags": ["scan.h5::2.1"]}
    for word in "i0", "measurement/i0":
        assert_array_equal(monitors(job, word, **scan), np.ravel(expected))
    assert kept(job)["samy"] == [13] * 3 + [23] * 3
    said = job.refusal("scan.h5::2.1", "--monitor", "/1.1/measurement/i0", scan="scan.h5::1.1")
    assert "has 3 values for 6 frames" in said


def test_another_length_is_refused_with_a_way_that_works(job):
    long, columns = np.arange(1.0, 9), np.arange(1.0, 13).reshape(4, 3)
    write(job.scan, 4, {"entry/long": long, "entry/short": I0[:3], "entry/scaler": columns})
    said = job.refusal("--monitor", "long")
    assert "long has 8 values for 4 frames" in said
    for way, expected in ("[:4]", long[:4]), ("[4:]", long[4:]), ("[::2]", long[::2]):
        assert f"long{way}" in said
        assert_array_equal(monitors(job, f"long{way}"), expected)
    assert "8 values for 4 frames" in job.refusal("--monitor", "long", "--frames", ":2")
    assert "--frames :3" in job.refusal("--monitor", "short")
    assert_array_equal(monitors(job, "short", flags=("--frames", "1:3")), I0[1:3])
    assert "scaler[:, 0]" in job.refusal("--monitor", "scaler")
    assert_array_equal(monitors(job, "scaler[:, 2]*long[-1]"), columns[:, 2] * 8)
    assert_array_equal(monitors(job, "scan.h5::entry/long[-4:99]"), long[4:])
    with h5py.File(job.scan, "a") as file:
        file.create_dataset("entry/aborted", data=[2.0], maxshape=(None,))
    assert "1 value for 4 frames" in job.refusal("--monitor", "aborted")


def test_slices_and_selections_are_numpys(job):
    random = np.random.default_rng(5)
    write(job.scan, 12)
    for _ in range(4):
        flags, expected = [], {}
        frames = slice(
            *map(int, (random.integers(4), random.integers(6, 13), random.integers(1, 4)))
        )
        with h5py.File(job.folder / "lists.h5", "w") as file:
            for n in range(12):
                start, step = random.integers(50), random.choice([1, 2, 300])
                values = random.random((start + 12 * step, 3)[: random.integers(1, 3)])
                chunks = (random.choice([1, 7, 12]), 2)[: values.ndim] if n % 3 else None
                filters = "gzip" if n % 3 == 2 else None
                file.create_dataset(f"v{n}", data=values, chunks=chunks, compression=filters)
                column = ", -1" * (values.ndim - 1)
                flags.append(f"--keep=lists.h5::v{n}[{start}::{step}{column}]")
                expected[f"v{n}"] = values.reshape(len(values), -1)[start::step, -1][
                    frames
                ].tolist()
        job.run("--bins", 5, *flags, "--frames", f"{frames.start}:{frames.stop}:{frames.step}")
        assert kept(job).items() >= expected.items()


def test_what_a_mesh_never_stored_fails_its_frames_alone(job):
    write(job.scan, 6)
    with h5py.File(job.scan, "a") as file:
        i0 = file.create_dataset("entry/i0", (2, 3), "f8", chunks=(1, 1), fillvalue=1)
        i0[0], i0[1, 0] = [2, 3, 4], 5
    assert_array_equal(monitors(job, "i0", check=3), [2, 3, 4, 5, np.nan, np.nan])


def test_arithmetic_is_numpys(job):
    a, b = np.random.default_rng(2).uniform(0.5, 9, (2, 8))
    a[:2], b[-1] = (0.5, 2.5), np.nan
    write(job.scan, 8, {"entry/a": a, "entry/b": b})
    cases = {
        "a + b*2 - 1e-3/a": a + b * 2 - 1e-3 / a,
        "-a**2 + b^.5": -(a**2) + b**0.5,
        "rint(a) + floor(b) - ceil (a)": np.rint(a) + np.floor(b) - np.ceil(a),
        "exp(-a) * log(b) / log10(a + 1)": np.exp(-a) * np.log(b) / np.log10(a + 1),
        "max(a, b) + min(a, 3) + mod(-a, 2)": np.maximum(a, b) + np.minimum(a, 3) + -a % 2,
        "abs(cos(a * _pi / 180)) * sqrt(a)": np.abs(np.cos(a * np.pi / 180)) * np.sqrt(a),
        "b >= 4 && a != 1 ? a : 0": np.where(np.isnan(b), np.nan, np.where(b >= 4, a, 0)),
    }
    job.run("--bins", 5, *(f"--keep=k{n}={text}" for n, text in enumerate(cases)))
    for n, (text, expected) in enumerate(cases.items()):
        assert_allclose(kept(job)[f"k{n}"], expected, 1e-14, err_msg=text)


@pytest.mark.parametrize(
    ("word", "cause", "code"),
    [
        ("i0*(i0=2)", "nothing can be assigned", 1),
        ("i0, 2", "it is a list", 1),
        ("system(1)", "no function system", 1),
        ('"a"', "has no meaning", 1),
        ("i0 i0", "Unexpected variable i0", 1),
        ("{i0", "} is missing", 1),
        pytest.param("(" * 99 + "1" + ")" * 99, "nested too deeply", 1, id="deep"),
        pytest.param("1+" * 2000 + "1", "over 2000 characters", 1, id="long"),
        ("2*io", "did you mean i0? `powder inspect`", 1),
        ("name", "is text, such as 'quartz'", 1),
        ("2*name", "name is text", 1),
        ("i0[9:]", "[9:] takes nothing", 1),
        ("i0[::-1]", "STEP must be 1 or more", 1),
        ("entry/data", "no value entry", 1),
        ("/entry/data", "no dataset of numbers", 1),
        *((word, "positive and finite", 2) for word in ("0", "-1", "1/0", "nan", "zero")),
    ],
)
def test_what_is_no_monitor_is_refused(job, word, cause, code):
    write(job.scan, 4, {"entry/i0": I0, "entry/name": "quartz", "entry/zero": 0})
    assert cause in job.refusal(f"--monitor={word}", check=code)


def test_two_negative_factors_make_no_good_monitor(job):
    write(job.scan, 2, {"entry/a": [-1, 2], "entry/b": [-1, 2]})
    assert_array_equal(monitors(job, "a", "b", check=3), [np.nan, 4])


def test_a_small_selection_of_a_huge_list_reads_little(job):
    with h5py.File(job.scan, "w") as file:
        file.create_dataset(DATA, (10**7, *SHAPE), "u2", chunks=(1, *SHAPE))[-2:] = draw(2)
        for n in range(40):
            file.create_dataset(f"entry/c{n}", (10**7,), "f8", chunks=(1,))[-2:] = [n + 1, 2]
    job.run("--bins", 5, "--frames=-2:", "--monitor", "c3", prefix=["prlimit", f"--data={1 << 30}"])
    assert job["monitor/data"].tolist() == [4, 2]
    assert kept(job)["c39"] == [40, 2]
