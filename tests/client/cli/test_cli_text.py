"""Patterns as text, one file a frame."""

import numpy as np
import pyFAI
import pytest
from cli_job import SHAPE, random_frames
from sasdata.dataloader.loader import Loader

# The last bins lie beyond the detector's corner.
RANGE = ["--bins", 40, "--radial-range", 0, 40]
INPUTS = ["calib.poni", "scan.h5"]


def write(job, name, *flags, **options):
    words = [job.scan, "--poni", job.poni, "--server", job.address, "-o", name, *flags]
    return job.bare(*words, **options)


def columns(job, name):
    return np.loadtxt(job.folder / name, unpack=True)


@pytest.mark.parametrize(
    ("ending", "unit", "flags"),
    [
        ("xy", "2th_deg", []),
        ("xye", "2th_deg", []),
        ("qye", "q_A^-1", []),
        ("DAT", "r_mm", ["--unit", "r_mm"]),
    ],
)
def test_each_form_holds_the_numbers_of_pyfai_in_the_bins_with_pixels(job, ending, unit, flags):
    frames = job.write(random_frames())
    top = 40 if unit == "2th_deg" else 6
    done = write(job, f"p.{ending}", "--bins", 40, "--radial-range", 0, top, *flags)
    assert f"p_00000.{ending} to p_00002.{ending}" in done.stdout
    names = [f"p_{frame:05}.{ending}" for frame in range(3)]
    assert job.files() == sorted(INPUTS + names)
    for name, frame in zip(names, frames, strict=True):
        pattern = job.pyfai(frame, 40, unit=unit, radial_range=(0, top), variance=frame)
        expected = np.array([pattern.radial, pattern.intensity, pattern.sigma])
        assert 0 < np.count_nonzero(pattern.count) < 40
        expected = expected[: 2 if ending == "xy" else 3, pattern.count > 0]
        np.testing.assert_allclose(columns(job, name), expected, rtol=1e-6)
        assert ("#" in (job.folder / name).read_text()) == (ending in ("qye", "DAT"))


def test_a_qye_file_starts_with_the_wavelength_in_angstrom(job):
    job.poni.write_text(job.poni.read_text().replace("1e-10", "0.71e-10"))
    job.write(random_frames(1))
    write(job, "p.qye")
    lines = (job.folder / "p.qye").read_text().splitlines()
    # Where newer and older releases of GSAS-II look for it.
    assert next(line for line in lines if "wavelength" in line).split()[2] == "0.71"
    assert next(line for line in lines if "q" in line).split()[1] == "0.71"


@pytest.mark.parametrize("name", ["p.dat", "p.qye"])
def test_sasview_reads_q_intensity_and_sigma(job, name):
    frame = job.write(random_frames(1))[0]
    write(job, name, "--unit", "q_A^-1", "--bins", 30)
    (found,) = Loader().load(str(job.folder / name))
    pattern = job.pyfai(frame, 30, unit="q_A^-1", variance=frame)
    assert found.x_unit == "A^{-1}"
    expected = [pattern.radial, pattern.intensity, pattern.sigma]
    np.testing.assert_allclose([found.x, found.y, found.dy], expected, rtol=1e-6)


@pytest.mark.parametrize("name", ["p.xye", "p.qye", "p.dat"])
def test_chi_squared_is_near_1_at_a_twentieth_of_a_count_a_pixel(job, name):
    job.poni.write_text(job.poni.read_text().replace("1e-4", "4e-6"))
    job.write(np.random.default_rng(0).poisson(0.05, (1, 900, 1200)).astype("u2"))
    flags = ["--bins", 400, "--no-solid-angle", "--force"]
    flags += ["--unit", "q_A^-1"] * (name == "p.dat")

    def chi_squared(*more):
        write(job, name, *flags, *more)
        _, intensity, sigma = columns(job, name)
        return np.mean(((intensity - 0.05) / sigma) ** 2)

    assert chi_squared() == pytest.approx(1, abs=0.3)
    assert chi_squared("--error-model", "poisson") < 0.1


def test_bins_without_counts_or_below_the_dark_stay_in_all_but_the_forms_for_refinement(job):
    frames = job.write(np.random.default_rng(0).poisson(0.05, (1, *SHAPE)).astype("u2"))
    dark = np.full(SHAPE, 0.05, "f4")
    job.save("dark.h5", dark)
    flags = ["--bins", 50, "--unit", "2th_deg", "--split", "no", "--no-solid-angle", "--force"]
    options = {"unit": "2th_deg", "split": "no", "correctSolidAngle": False, "variance": frames[0]}
    for more, darks in ([], None), (["--dark", "dark.h5"], dark):
        pattern = job.pyfai(frames[0], 50, dark=darks, **options)
        assert np.all(pattern.count > 0)
        assert 5 < np.count_nonzero(pattern.intensity <= 0) < 45
        for name in "p.xy", "p.xye", "p.dat":
            write(job, name, *flags, *more)
        for name in "p.xy", "p.dat":
            np.testing.assert_allclose(columns(job, name)[1], pattern.intensity, 1e-6, 1e-7)
        sigma = np.where(pattern.sigma > 0, pattern.sigma, 1 / pattern.count)
        np.testing.assert_allclose(columns(job, "p.dat")[2], sigma, 1e-6)
        whole = columns(job, "p.dat")
        np.testing.assert_array_equal(columns(job, "p.xye"), whole[:, whole[1] > 0])


@pytest.mark.parametrize("float_type", ["float32", "float64"])
def test_text_has_the_bits_of_the_nexus_file(job, float_type):
    job.write(random_frames(9))
    flags = ["--float-type", float_type, "--unit", "2th_deg", "--frames", "1::2", "--merge", 3]
    job.run(*flags)
    write(job, "p.xy", *flags)
    for row, number in enumerate([1, 7]):
        axis, intensity = np.loadtxt(job.folder / f"p_{number:05}.xy", unpack=True)
        np.testing.assert_array_equal(axis, job["data/radial_axis"])
        np.testing.assert_array_equal(intensity.astype(float_type), job["data/I"][row])


@pytest.mark.parametrize("empty", [None, 0, -1])
def test_bins_without_a_valid_pixel_are_left_out_unless_empty_is_given(job, empty):
    frames = random_frames(1)
    ring = np.abs(np.degrees(pyFAI.load(str(job.poni)).center_array(SHAPE, "2th_rad")) - 10) < 2
    frames[0, ring] = 999
    job.write(frames)
    write(job, "p.xy", *RANGE, "--dummy", 999, *([] if empty is None else ["--empty", empty]))
    pattern = job.pyfai(frames[0], 40, unit="2th_deg", radial_range=(0, 40), mask=ring)
    valid = pattern.count > 0
    assert not valid[[10, 39]].any()
    expected = pattern.intensity[valid]
    if empty is not None:
        expected = np.where(valid, pattern.intensity, empty)
    np.testing.assert_allclose(columns(job, "p.xy")[1], expected, rtol=1e-6)


def test_a_dat_file_needs_a_unit_and_names_it(job):
    job.write(random_frames(1))
    assert "needs --unit" in write(job, "p.dat", check=2).stderr
    assert job.files() == INPUTS
    write(job, "p.dat", "--unit", "d_A", "--error-model", "none")
    assert "# d_A I\n" in (job.folder / "p.dat").read_text()


@pytest.mark.parametrize("registered", [False, True])
@pytest.mark.parametrize(
    ("name", "unit", "fit"),
    [("p.xy", "q_A^-1", ".qye"), ("p.xye", "2th_rad", ".dat"), ("p.qye", "2th_deg", ".xye")],
)
def test_an_ending_never_gets_another_unit_than_its_own(
    job, cpu_client, registered, name, unit, fit
):
    job.write(random_frames(1))
    source = ["--poni", job.poni, "--unit", unit]
    if registered:
        source = ["--geometry", cpu_client.register(job.poni, shape=SHAPE, unit=unit).name]
    words = [job.scan, *source, "--server", job.address, "-o"]
    assert f"name a {fit} file" in job.bare(*words, name, check=2).stderr
    assert job.files() == INPUTS
    job.bare(*words, "p" + fit)
    assert len(columns(job, "p" + fit)) == 3


@pytest.mark.parametrize("name", ["p.txt", "p.xye.gz", "p.h5.bak"])
def test_an_unknown_ending_is_refused_with_the_known_ones(job, name):
    job.write(random_frames(1))
    assert {".h5", ".nxs", ".xye", ".qye", ".dat"} < set(write(job, name, check=2).stderr.split())
    assert job.files() == INPUTS


@pytest.mark.parametrize("name", ["p.HDF5", "p.nxs", "p.xy.h5", "p"])
def test_the_names_of_nexus_files(job, name):
    job.write(random_frames(1))
    job.out = job.folder / name
    job.run()
    assert job["definition"] == b"NXazint1d"


@pytest.mark.parametrize(
    ("frames", "new"), [("1:3", ["p_00001.xy", "p_00002.xy"]), ("2", ["p.xy"])]
)
def test_force_removes_the_files_of_an_earlier_run_and_no_others(job, frames, new):
    job.write(random_frames(5))
    write(job, "p.xy", "--frames", "3:")
    (job.folder / "p_123456.xy").write_text("1.5 2\n")  # Of a long scan.
    others = ["p_300.xy", "p_00001.xye", "p_00001.XY", "p_00001.xy.bak", "p_0000a.xy", "p_.xy"]
    others += ["pp_00001.xy", "p_2_00001.xy"]
    for name in others:
        (job.folder / name).write_text("precious")
    (job.folder / "p_00008.xy").mkdir()
    job.poni = job.poni.rename(job.folder / "p_00009.xy")
    before = job.files()
    refusal = write(job, "p.xy", "--frames", frames, check=1).stderr
    assert "p_00003.xy exists" in refusal
    assert "--force removes it and 2 more" in refusal
    write(job, "p.xy", "--frames", frames, "--force", "--radial-range", 1, 1, check=1)
    assert job.files() == before
    write(job, job.folder / "p.xy", "--frames", frames, "--force")
    assert job.files() == sorted([*others, *new, "p_00008.xy", "p_00009.xy", "scan.h5"])


def test_numbered_files_do_not_join_a_lone_one_without_force(job):
    job.write(random_frames())
    write(job, "p.xy", "--frames", 0)
    assert "p.xy exists" in write(job, "p.xy", check=1).stderr
    assert job.files() == sorted([*INPUTS, "p.xy"])
    write(job, "p.xy", "--force")
    assert len(job.files()) == 6


def test_no_file_is_replaced_without_force_and_a_failed_frame_has_none(job):
    job.write(random_frames())
    job.save("i0.h5", [1, 0, 1])
    (old := job.folder / "p_00001.xy").write_text("precious")
    assert "p_00001.xy exists; --force" in write(job, "p.xy", check=1).stderr
    write(job, "p.xy", "--force", "--unit", "furlongs", check=1)
    assert (old.read_text(), len(job.files())) == ("precious", 4)
    assert "frame 1" in write(job, "p.xy", "--force", "--monitor", "i0.h5", check=3).stderr
    assert job.files() == sorted([*INPUTS, "i0.h5", "p_00000.xy", "p_00002.xy"])


def test_an_input_is_never_replaced_by_text(job):
    job.write(random_frames())
    job.poni = job.poni.rename(job.folder / "p_00002.dat")
    assert "is the input" in write(job, "p.dat", "--unit", "r_mm", "--force", check=1).stderr
    assert job.files() == ["p_00002.dat", "scan.h5"]


@pytest.mark.parametrize("flags", ["--azimuth-bins 4", "--sums", "--map 1 3", "--error-model none"])
def test_what_text_cannot_hold_is_refused(job, flags):
    assert flags.split()[0] in write(job, "p.xye", *flags.split(), check=2).stderr


def test_a_registered_cake_is_refused(job, cpu_client):
    job.write(random_frames())
    name = cpu_client.register(job.poni, shape=SHAPE, bins=5, azimuth_bins=3).name
    done = job.bare(job.scan, "--geometry", name, "--server", job.address, "-o", "p.xy", check=1)
    assert "name a .h5 file for cakes" in done.stderr
    assert job.files() == INPUTS


def test_bins_that_a_format_cannot_hold_are_counted(job):
    job.write(random_frames(1))
    np.save(job.folder / "dark.npy", np.full(SHAPE, 1e6))
    flags = ["--dark", "dark.npy", "--bins", 5, "--frames", 0, "--unit", "2th_deg"]
    assert "5 bins are left out" in write(job, "a.xye", *flags).stderr
    assert "left out" not in write(job, "a.dat", *flags).stderr
    assert (columns(job, "a.dat")[1] < 0).sum() == 5
