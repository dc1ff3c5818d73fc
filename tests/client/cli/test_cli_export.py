"""`powder export` makes the files of each pattern from a NeXus result."""

import os
import random

import h5py
import numpy as np
import pyFAI
import pytest
from cli_job import SHAPE, random_frames
from text_job import contents, table, write, write_images, write_values

ERRORS = ["--error-model", "poisson-counts"]
UNITS = {"xy": "2th_deg", "xye": "2th_deg", "qye": "q_A^-1", "dat": "d_A", "chi": "2th_deg"}
UNITS |= {"fxye": "2th_deg", "csv": "r_mm", "cansas.h5": "q_A^-1"}


@pytest.fixture
def export(job, powder):
    def run(name, *flags, result="out.h5", **options):
        (job.folder / "exported").mkdir(exist_ok=True)
        words = [result, "-o", f"exported/{name}", *flags]
        done = powder("export", *words, cwd=job.folder, **options)
        assert "HDF5-DIAG" not in done.stderr
        if done.returncode in (1, 2):
            assert not list(job.folder.glob("exported/*.partial"))
        return done

    return run


def assert_as_integrated(job, export, name, flags, *, stored=(), chosen=(), check=0, scan=None):
    """`stored` are flags for the NeXus result alone, and `chosen` those for the text alone."""
    (job.folder / "direct").mkdir()
    write(job, f"direct/{name}", *flags, *chosen, scan=scan, check=check)
    write(job, "out.h5", *flags, *stored, scan=scan, check=None)
    export(name, *chosen, check=check)
    expected = contents(job.folder / "direct")
    assert expected
    assert contents(job.folder / "exported") == expected


@pytest.mark.parametrize("ending", UNITS)
def test_the_files_are_those_of_integrate(job, export, ending):
    notes = ["=a", "", "Å\n" + "x" * 200]
    flags = write_values(job, 3, {"T": "K"}, z=notes, T=[300, 310, np.nan], i0=[1.0, 2, 0])
    job.save("buffer.h5", random_frames(1, seed=1))
    flags += ["--monitor", "/entry/v2", "--background", "buffer.h5", "--background-monitor", 4]
    flags += ["--background-scale", 0.5, "--intensity-unit", "1/cm", "--unit", UNITS[ending]]
    flags += ["--bins", 90, "--radial-range", 0.1, 30, "--roi", "z", 1, 3, "--roi", "a", 1.2, 3]
    assert_as_integrated(job, export, f"p.{ending}", flags, check=3)


@pytest.mark.parametrize(
    ("flags", "stored", "chosen"),
    [
        (["--float-type", "float64", "--frames", "1::2"], [], []),
        (["--merge", 5], [], []),
        (["--merge", 5], [], ["--frames", "5:12"]),
        (["--group-by", "/entry/v0"], [], []),
        ([], ["--map", 3, 4, "--snake"], []),
        (["--merge", 2], ["--map", 2, 3, "--snake"], []),
        ([], ["--map", 3, 4, "--snake"], ["--frames", "2:11:3"]),
        ([], [], ["--frames=-1"]),
        ([], ["--azimuth-bins", 4, "--with-pattern"], []),
        (["--empty", -1, "--radial-range", 0, 60], [], []),
    ],
)
def test_so_they_are_however_the_rows_were_made(job, export, flags, stored, chosen):
    keep = write_values(job, 12, delay=[3, 1, 2] * 4)
    flags = [*flags, *keep, "--unit", "2th_deg", "--bins", 30, *ERRORS]
    assert_as_integrated(job, export, "p.fxye", flags, stored=stored, chosen=chosen)


def test_so_they_are_for_images(job, export):
    images = write_images(job.folder, ["a/x.edf", "b/x.edf", os.fsdecode(b"c/\xe9\t\x01.edf")])
    flags = ["--keep", "Temperature", "--unit", "2th_deg", *ERRORS]
    assert_as_integrated(job, export, "p.xye", flags, scan=images)


def test_so_they_are_for_more_rows_than_are_read_at_once(job, export):
    job.write(random_frames(1100, shape=(4, 4)))
    flags = ["--unit", "2th_deg", "--bins", 3, "--keep", "file"]
    assert_as_integrated(job, export, "p.xy", flags, stored=["--map", 22, 50, "--snake"])


@pytest.mark.parametrize("seed", range(6))
def test_an_axis_is_converted_as_pyfai_relates_its_units(job, export, seed):
    units = ["q_nm^-1", "q_A^-1", "2th_deg", "2th_rad", "d_A", "d_nm", "d*2_A^-2"]
    source, *targets = random.Random(seed).sample(units, 4)
    job.poni.write_text(job.poni.read_text().replace("1e-10", "0.71e-10"))
    job.write(random_frames(1))
    job.run("--unit", source, "--bins", 20, "--empty", 0)
    integrator = pyFAI.load(str(job.poni))

    def of_angle(unit, angle):
        unit = pyFAI.units.to_unit(unit)
        return unit.scale * unit.equation(np.sin(angle), 0, np.cos(angle), integrator.wavelength)

    for target in targets:
        export("p.csv", "--unit", target, "--force")
        axis, intensity = np.loadtxt(job.folder / "exported/p.csv", delimiter=",", skiprows=1).T
        angles = np.geomspace(1e-4, 1, 200_000)
        order = np.argsort(known := of_angle(source, angles))
        angle = np.interp(job["data/radial_axis"], known[order], angles[order])
        rising = np.argsort(expected := of_angle(target, angle))
        np.testing.assert_allclose(axis, expected[rising], rtol=1e-8)
        np.testing.assert_array_equal(intensity.astype("f4"), job["data/I"][0, rising])


def test_the_default_result_gives_each_format_its_own_unit(job, export):
    job.write(random_frames(1))
    job.run(*ERRORS, "--bins", 20, "--radial-range", 0, 200, "--empty", 1)
    q = job["data/radial_axis"]
    angles = 2 * np.degrees(np.arcsin(q[q < 40 * np.pi] / (40 * np.pi)))
    for name, axis, options in [
        ("p.xye", angles, {}),
        ("p.qye", q / 10, {}),
        ("p.csv", angles, {"delimiter": ",", "skiprows": 1}),
    ]:
        export(name)
        found = np.loadtxt(job.folder / "exported" / name, **options)[:, 0]
        np.testing.assert_allclose(found, axis, rtol=1e-14)
    assert "needs --unit" in export("p.dat", check=2).stderr
    assert "name a .qye file" in export("p.xy", "--unit", "q_A^-1", check=2).stderr


def test_what_a_result_lacks_is_named_with_the_way_on(job, export):
    job.write(np.zeros((2, *SHAPE), "u2"))
    job.run()
    assert "--error-model poisson-counts" in export("p.xye", check=1).stderr
    assert "there is no sigma" in export("p.cansas.h5").stderr
    assert "NeXus result again" in export("p.h5", check=2).stderr
    assert "unknown ending" in export("p.txt", check=2).stderr
    assert "--frames" in export("p.xy", "--frames", "a", check=2).stderr
    assert "no row of out.h5" in export("p.xy", "--frames", "2:4", check=1).stderr
    assert "it has one result" in export("p.xy", "--entry", "azint1d", check=1).stderr
    assert "`powder integrate` makes one" in export("p.xy", result="scan.h5", check=1).stderr
    assert "not an HDF5 file" in export("p.xy", result="calib.poni", check=1).stderr
    job.run(*ERRORS, "--unit", "q_A^-1")
    assert "integrate with --sums" in export("p.dat", check=1).stderr
    job.run(*ERRORS, "--unit", "q_A^-1", "--sums")
    export("p.dat")
    job.run("--unit", "r_mm")
    assert "integrate with --unit 2th_deg" in export("p.xy", check=1).stderr
    job.run("--azimuth-bins", 3)
    assert "--with-pattern" in export("p.xy", check=1).stderr
    job.run("--azimuth-bins", 3, "--with-pattern")
    assert "azint2d holds cakes" in export("p.xy", "--entry", "azint2d", check=1).stderr
    assert "it has azint1d, azint2d" in export("p.xy", "--entry", "x", check=1).stderr
    job.poni.write_text(job.poni.read_text().replace("Wavelength: 1e-10\n", ""))
    job.run("--unit", "2th_deg")
    assert "needs a wavelength" in export("a.cansas.h5", check=1).stderr


def replace(file, path, **dataset):
    del file[path]
    file.create_dataset(path, **dataset)


def claim_rows(file):
    for name in "index", "status":
        replace(file, f"entry/frames/{name}", shape=(1 << 50,), dtype="u1", chunks=(9,))


DAMAGE = {
    "is unfinished; `powder": lambda file: file["entry/frames/status"].__setitem__(2, 255),
    "is unfinished; wait": lambda file: file.attrs.create("powderd_unfinished", True),
    "upgrade powderd": lambda file: file.attrs.modify("powderd_format_version", 2),
    "lacks data/I": lambda file: file.pop("entry/data/I"),
    "has the shape 3 x 7": lambda file: replace(file, "entry/data/I", data=np.ones((3, 7))),
    "out of order": lambda file: replace(file, "entry/frames/index", data=[0, 1, 5]),
    "row 0 is of no frame": lambda file: replace(file, "entry/frames/index", data=[-1, 0, 1]),
    "row 1 is of no frame": claim_rows,
    "values elsewhere": lambda file: replace(
        file, "entry/data/I", shape=(3, 5), dtype="u1", external=[("calib.poni", 0, 15)]
    ),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_an_unfinished_or_damaged_result_is_refused(job, export, cause):
    job.write(random_frames())
    job.run("--bins", 5)
    with h5py.File(job.out, "a") as file:
        DAMAGE[cause](file)
    assert cause in export("p.xy", check=1).stderr
    assert os.listdir(job.folder / "exported") == []


def test_names_in_a_result_lead_nowhere_else(job, export):
    write(job, "out.h5", scan=write_images(job.folder, ["a.edf", "b.edf", "c.edf"]))
    with h5py.File(job.out, "a") as file:
        replace(file, "entry/metadata/file", data=["../up.edf", f"{job.folder}/root.edf", ".."])
        file["entry/metadata/=A\n("] = ["\t=1", "\r=1", " =1"]
        file["entry/reduction/input/keep"] = ["=A\n("]
    before = job.files()
    export(".xy")
    assert job.files() == sorted([*before, "exported"])
    rows = table(job.folder / "exported/rows.csv")
    assert {row["result_file"] for row in rows} < set(os.listdir(job.folder / "exported"))
    assert [row[r"'=A\x0a("] for row in rows] == [r"\x09=1", r"\x0d=1", " '=1"]


def test_files_are_replaced_only_with_force_and_the_result_never(job, export):
    job.write(random_frames(1))
    job.run()
    export("p.xy")
    assert "p.xy exists; --force" in export("p.xy", check=1).stderr
    export("p.xy", "--force")
    result = job.out.rename(job.folder / "exported/p.cansas.h5")
    assert "is the input" in export("p.cansas.h5", "--force", result=result, check=1).stderr


@pytest.mark.parametrize(("name", "entry"), [("both.h5", "entry/azint1d"), ("map.h5", "entry")])
def test_the_results_of_the_first_release_are_read(job, export, data_dir, name, entry):
    result = data_dir.parent / "released" / name
    if not result.exists():
        pytest.skip(f"{result} does not exist")
    export("p.csv", "--unit", "q_nm^-1", result=result, check=None)
    with h5py.File(result) as file:
        good = np.flatnonzero(file[entry]["frames/status"][()] == 0)
        assert len(os.listdir(job.folder / "exported")) == len(good) > 1
        for row in good:
            rows = table(job.folder / f"exported/p_{file[entry]['frames/index'][row]:05}.csv")
            stored = file[entry]["data/I"][row]
            np.testing.assert_array_equal([np.float32(each["I"]) for each in rows], stored)
