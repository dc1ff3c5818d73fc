"""Only frames of one point are added, and at an angle only those of one wavelength."""

import h5py
import numpy as np
import pyFAI
import pytest
from cli_job import SHAPE, random_frames
from pyFAI.multi_geometry import MultiGeometry

import powderd
from support import several
from support.images import edf
from support.pyfai_memory import new_memory_holding
from support.scans import write_data
from support.several import DETECTOR, assemble, module_frames, write_modules

HC = 12.398419843320026e-10
MISSING = 2
FRAMES = {"a": random_frames(7), "b": random_frames(7, seed=1)}
IDS = "NDAttributes/NDArrayUniqueId"


def run(job, *flags, **options):
    job.out.unlink(missing_ok=True)
    return job.bare("--server", job.address, "-o", job.out, "--bins", 9, *flags, **options)


def write(path, frames, **values):
    write_data(path, frames)
    with h5py.File(path, "a") as file:
        for key, value in values.items():
            file[f"entry/{key}"] = value


def detectors(job, kind, a, b, wavelength=1e-10):
    """The frame with the number n is FRAMES[name][n % 7]."""
    flags = []
    for name, numbers, beam in ("a", a, 1e-10), ("b", b, wavelength):
        (job.folder / name).mkdir(exist_ok=True)
        frames = FRAMES[name][np.array(numbers) % 7]
        if kind == "ids":
            write(job.folder / name / f"{name}.h5", frames, **{IDS: numbers})
        for number, frame in zip(numbers, frames, strict=True):
            path = job.folder / name / f"{name}_{number:04}.{kind}"
            if kind == "edf":
                path.write_bytes(edf(frame))
            elif kind == "h5":
                write(path, frame[None])
        text = several.poni_text(rot1=0.1 * len(flags), max_shape=SHAPE, wavelength=beam)
        (job.folder / f"{name}.poni").write_text(text)
        flags += ["--detector", name, f"{name}.poni"]
    return flags


def assert_point(job, row, a, b, **options):
    ais = [pyFAI.load(str(job.folder / f"{name}.poni")) for name in "ab"]
    multi = MultiGeometry(ais, "q_nm^-1", azimuth_range=(-180, 180), threadpoolsize=0)
    with new_memory_holding(0):
        theirs = multi.integrate1d(
            [FRAMES["a"][a % 7], FRAMES["b"][b % 7]], 9, method=("bbox", "csc", "cython"), **options
        )
    np.testing.assert_allclose(job["data/I"][row], theirs.intensity, 1e-6)


@pytest.mark.parametrize("kind", ["edf", "ids"])
def test_frames_are_paired_by_their_numbers(job, kind):
    done = run(job, *detectors(job, kind, [1, 2, 4, 5], [1, 3, 4, 5]), check=3)
    assert list(job["frames/status"]) == [0, MISSING, MISSING, 0, 0]
    assert_point(job, 3, 4, 4)
    assert kind == "ids" or ("b_0002.edf" in done.stderr and "gets no row" not in done.stderr)


@pytest.mark.parametrize(
    ("kind", "a", "b"),
    [
        ("edf", [0, 1, 2], [1, 2, 3]),
        ("edf", [1, 2, 4], [11, 12, 14]),
        ("edf", [1, 3, 5], [2, 4, 6]),
        ("ids", [57, 58, 59], [1002, 1004, 1006]),
    ],
)
def test_each_detector_may_count_in_its_own_way(job, kind, a, b):
    run(job, *detectors(job, kind, a, b))
    assert_point(job, 2, a[2], b[2])


@pytest.mark.parametrize(
    ("kind", "a", "b", "flags", "files"),
    [
        ("edf", [1, 2, 4, 5], [11, 13, 14, 15], [], "a/a_0002.edf and in b/b_0013.edf"),
        ("edf", [1, 2, 4, 5], [0, 1, 2, 3], [], "a/a_0004.edf and in b/b_0002.edf"),
        ("edf", [1, 2, 3], [2, 3, 4], [], "a/a_0001.edf and in b/b_0002.edf"),
        ("edf", [1, 2], [1, 3], [], "a/a_0002.edf and in b/b_0003.edf"),
        ("h5", [1, 2, 4, 5], [1, 3, 4, 5], [], "a/a_0002.h5 and in b/b_0003.h5"),
        ("ids", [1, 2, 3, 4], [2, 3, 4], ["--frames", ":3"], "frame 0 is in a/a.h5 and in b/b.h5"),
        ("ids", [1, 2, 4, 5], [2, 3, 4, 5, 6], [], "frame 0 is in a/a.h5"),
        ("ids", [1, 2, 3, 4], [1, 2, 4, 3], [], "frame 2 is in a/a.h5"),
    ],
)
def test_scans_that_are_out_of_step_are_refused(job, kind, a, b, flags, files):
    flags = [*flags, *detectors(job, kind, a, b)]
    message = run(job, *flags, check=1).stderr
    assert files in message and not job.out.exists()
    if advice := message.partition("or give ")[2].split()[:2]:
        run(job, *advice, *flags)


def test_an_absent_file_of_several_frames_is_refused(job):
    flags = detectors(job, "edf", [1, 2, 4], [1, 2, 3, 4])
    (job.folder / "a/a_0002.edf").write_bytes(edf(FRAMES["a"][0]) * 2)
    assert "a/a_0003.edf is absent" in run(job, *flags, check=1).stderr


def test_detectors_of_two_wavelengths_are_added_only_in_q(job):
    flags = detectors(job, "ids", [1], [1], wavelength=0.7e-10)
    for unit in "2th_deg", "r_mm":
        assert "is from 0.7 to 1 angstrom" in run(job, "--unit", unit, *flags, check=1).stderr
    assert "give --unit q_A^-1" in job.bare("-o", "x.xye", *flags, check=1).stderr
    for ending in "qye", "dat", "csv":
        job.bare("--server", job.address, "-o", f"x.{ending}", "--unit", "q_A^-1", *flags)
    run(job, *flags)
    assert_point(job, 0, 1, 1)
    run(job, "--unit", "2th_deg", *detectors(job, "ids", [1], [1], wavelength=1.001e-10))


@pytest.mark.parametrize("group", ["monochromator", "positioners"])
def test_an_energy_scan_in_two_theta(job, group):
    energies = np.array([9.0, 9, 12, 12])
    write(job.scan, random_frames(4), **{f"instrument/{group}/energy": energies})
    with h5py.File(job.scan, "a") as file:
        file[f"entry/instrument/{group}/energy"].attrs["units"] = "keV"
        if group == "monochromator":
            file[f"entry/instrument/{group}"].attrs["NX_class"] = "NXmonochromator"
    flags = ["--unit", "2th_deg", "--bins", 9]
    given = ["--energy", f"/entry/instrument/{group}/energy"]
    for own in [], given:
        for rows in ["--merge", 4], ["--group-by", 1]:
            assert "smears the peaks in 2th_deg" in job.refusal(*flags, *own, *rows)
        job.run(*flags, *own, "--merge", 2)
        assert powderd.load(job.out).wavelength is None
    np.testing.assert_allclose(job["metadata/wavelength"], HC / energies[::2], 1e-6)
    job.run("--unit", "q_A^-1", *given, "--merge", 4)
    job.run(*flags, "--wavelength", "poni", "--merge", 4)
    assert powderd.load(job.out).wavelength == pytest.approx(1e-10, 1e-6, 0)


def test_an_arm_with_a_formula_for_the_wavelength(job):
    write(job.scan, random_frames(2), wavelength=[1.0, 0.8])
    several.write_goniometer(job.poni, wavelength_expr="pos * 1e-10")
    flags = ["--position", "wavelength", "--unit", "2th_deg"]
    assert "smears the peaks" in job.refusal(*flags)
    job.run(*flags, "--merge", 1)
    np.testing.assert_allclose(job["metadata/wavelength"], [1e-10, 0.8e-10], 1e-6)
    np.testing.assert_array_equal(job["metadata/scan_wavelength"], [1, 0.8])


def assert_assembled(job, row, frames):
    job.assert_matches(row, job.pyfai(assemble(frames), 9, mask=several.assembled_mask()))


@pytest.mark.parametrize("short", [0, 1])
def test_frames_cuts_modules_to_the_shortest(job, short):
    frames = module_frames(4)
    write_modules(job.folder, [own[: 4 - (i == short)] for i, own in enumerate(frames)])
    assert "give --frames :3" in job.refusal(scan="*.nxs")
    job.run("--frames", ":3", "--bins", 9, "--sums", "--keep", "i0", scan="*.nxs")
    assert_assembled(job, 2, frames[:, 2])


@pytest.mark.parametrize("flags", [[], ["--median"]])
@pytest.mark.parametrize("skipper", [0, 1])
@pytest.mark.parametrize(
    "parts", [[[1, 2, 4, 5, 6]], [[1, 2, 4, 5, 6, 7]], [[1, 2], [4, 5, 6]]], ids=str
)
def test_a_number_that_one_module_skips_is_one_bad_row(job, parts, skipper, flags):
    frames = module_frames(8)
    for part, (own, usual) in enumerate(
        zip(parts, np.split(np.arange(1, 7), len(parts)), strict=True)
    ):
        numbers = [own if module == skipper else usual for module in range(3)]
        paths = write_modules(
            job.folder, [x[n] for x, n in zip(frames, numbers, strict=True)], part=part
        )
        for path, ids in zip(paths, numbers, strict=True):
            with h5py.File(path, "a") as file:
                file[f"{DETECTOR}/sequence_number"] = ids
    job.run("--bins", 9, *(flags or ["--sums"]), scan="*.nxs", check=3)
    assert list(job["frames/status"]) == [0, 0, MISSING, 0, 0, 0]
    if not flags:
        assert_assembled(job, 5, frames[:, 6])


def test_a_detectors_own_polarization(job):
    both = detectors(job, "ids", [1], [1])
    own = {"a": (0.9, 0), "b": (0.8, 90)}
    flags = ["--polarization", 0.9, *both, "--polarization", 0.8, "--polarization-offset", 90]
    run(job, "--sums", "--split", "no", *flags)
    expected = 0
    for name, (factor, offset) in own.items():
        ai = pyFAI.load(str(job.folder / f"{name}.poni"))
        weights = ai.polarization(SHAPE, factor, np.radians(offset)).astype(float)
        expected += np.sum(weights * ai.solidAngleArray(SHAPE, absolute=True))
    np.testing.assert_allclose(job["sums/normalization"].sum(), expected, 1e-6)
    assert job["reduction/input/detector_2_polarization_offset"] == 90
    for flag, cause in ("--polarization", "only 1 of the 2"), ("--polarization-offset", "requires"):
        assert cause in run(job, *both, flag, 1, check=2).stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (
            ["--sectors", "0:9"] * 2,
            "--sectors may be given only once; list the sectors with commas",
        ),
        (["--poni", "b.poni"], "--poni may be given only once; for several detectors, give --det"),
        (["--radial-range", 1, 2] * 2, "--radial-range may be given only once\n"),
    ],
)
def test_a_repeated_flag_is_refused_in_words(job, flags, message):
    assert message in job.refusal(*flags, check=2)


@pytest.mark.parametrize("name", ["a", "b"])
def test_any_detectors_file_tells_of_a_changing_energy(job, name):
    flags = detectors(job, "ids", [1, 2], [1, 2])
    path = job.folder / name / f"{name}.h5"
    with h5py.File(path, "a") as file:
        file["entry/instrument/positioners/energy"] = [9.0, 12.0]
    assert "energy changes" in run(job, *flags, check=1).stderr
    angles = ["--unit", "2th_deg", *flags]
    assert "smears the peaks" in run(job, "--merge", 2, *angles, check=1).stderr
    run(job, *angles)
    assert powderd.load(job.out).wavelength is None
    run(job, "--force", "--energy", f"{path}::/entry/instrument/positioners/energy", *flags)
    np.testing.assert_allclose(job["metadata/wavelength"], HC / np.array([9, 12]), 1e-6)
