"""Several detectors, a moving arm and an energy scan, against pyFAI."""

import contextlib
import json
import subprocess

import h5py
import numpy as np
import pyFAI
import pytest
from cli_job import SHAPE, random_frames
from pyFAI.goniometer import Goniometer
from pyFAI.multi_geometry import MultiGeometry
from valve import Valve

import powderd
from support import several
from support.daemon import wait_for
from support.pyfai_memory import new_memory_holding
from support.scans import DATA, write_data

HC = 12.398419843320026e-10
SUMS = {"data/I": "intensity", "sums/signal": "sum_signal", "sums/count": "count"}
SUMS |= {"sums/normalization": "sum_normalization"}
MISSING, BAD_CHUNK, BAD_MONITOR = 2, 1, 3


def run(job, *flags, **options):
    job.out.unlink(missing_ok=True)
    return job.bare("--server", job.address, "-o", job.out, *flags, **options)


def write(job, name, frames, options=None, **values):
    write_data(job.folder / name, frames, **(options or {}))
    with h5py.File(job.folder / name, "a") as file:
        for key, value in values.items():
            file[f"entry/{key}"] = value
    return frames


def by_multigeometry(ais, frames, bins, rows=None, split="bbox", **options):
    multi = MultiGeometry(ais, unit="q_nm^-1", threadpoolsize=0)
    options["method"] = (split, "csc", "cython")
    with new_memory_holding(0):
        if rows:
            return multi.integrate2d(list(frames), bins, rows, **options)
        multi.azimuth_range = (-180, 180)  # Rounding can put a pixel outside pyFAI's guess.
        return multi.integrate1d(list(frames), bins, **options)


def assert_row(job, row, theirs):
    for path, name in SUMS.items():
        expected = getattr(theirs, name)
        np.testing.assert_allclose(job[path][row], expected, 1e-6, 1e-6 * np.median(expected))
    np.testing.assert_allclose(job["data/radial_axis"], theirs.radial, 1e-6)


class Pair:
    """Two detectors of different shapes, types, pixels and distances."""

    flags = ("--detector", "a.h5", "a.poni", "--detector", "b.h5", "b.poni")

    def __init__(self, job, count=3):
        self.monitors = 1 + np.random.default_rng(1).random((2, count))
        self.frames = [random_frames(count), random_frames(count, np.int32, (20, 30), seed=1)]
        texts = (
            several.poni_text(max_shape=SHAPE),
            several.poni_text(0.015, 0.25, 2e-4, max_shape=(20, 30)),
        )
        self.ais = []
        for name, frames, text, i0 in zip("ab", self.frames, texts, self.monitors, strict=True):
            write(job, f"{name}.h5", frames, i0=i0)
            (job.folder / f"{name}.poni").write_text(text)
            self.ais.append(pyFAI.load(str(job.folder / f"{name}.poni")))

    def point(self, number):
        return [frames[number] for frames in self.frames]


@pytest.mark.parametrize(("split", "rows"), [("bbox", None), ("no", None), ("full", 8), ("no", 8)])
def test_detectors_equal_multigeometry(device_job, split, rows):
    job, pair, rng = device_job, Pair(device_job), np.random.default_rng(2)
    mask, flat = rng.random(SHAPE) < 0.2, 1 + rng.random((20, 30), np.float32)
    mask[-5:] = True  # Masked pixels still count for the range.
    done = run(
        job,
        *("--bins", 30, "--sums", "--split", split, "--monitor", "i0", "--polarization", 0.9),
        *(["--azimuth-bins", rows] if rows else []),
        *(*pair.flags[:3], "--mask", job.save("mask.h5", mask.astype("u1"))),
        *(*pair.flags[3:], "--flat", job.save("flat.h5", flat), "--monitor", 2),
        *("--error-model", "poisson"),
    )
    for point in range(3):
        theirs = by_multigeometry(
            *(pair.ais, pair.point(point), 30, rows, split),
            normalization_factor=list(pair.monitors[:, point] * [1, 2]),
            lst_mask=[mask, None],
            lst_flat=[None, flat],
            polarization_factor=0.9,
            error_model="poisson",
        )
        assert_row(job, point, theirs)
        np.testing.assert_allclose(job["data/I_errors"][point], theirs.sigma, 1e-6)
    assert "per steradian" in done.stderr and job["reduction/input/per_steradian"]
    assert job["reduction/input/detector_2_flat"].decode() == str(job.folder / "flat.h5")
    if rows:
        unreached = np.flatnonzero(theirs.count == 0)
        np.testing.assert_array_equal(job["reduction/unreached_bins"], unreached)


def test_python_gives_the_commands_bits(job):
    pair, mask = Pair(job, 40), np.eye(*SHAPE)
    flags = [*pair.flags[:3], "--mask", job.save("mask.h5", mask), *pair.flags[3:]]
    run(job, "--monitor", "i0", "--merge", 3, "--sectors", "0:90,45:200", "--bins", 20, *flags)
    first = {"scan": pair.frames[0], "poni": pair.ais[0], "mask": mask, "monitor": pair.monitors[0]}
    second = {"scan": job.folder / "b.h5", "poni": job.folder / "b.poni", "monitor": "i0"}
    result = powderd.integrate(
        detectors=[first, second],
        merge=3,
        sectors=[(0, 90), (45, 200)],
        bins=20,
        server=job.address,
    )
    np.testing.assert_array_equal(result.intensity, job["data/I"])
    assert result.intensity.shape == (14, 2, 20)
    with pytest.raises(powderd.InvalidInputError, match="bins is for all detectors"):
        powderd.integrate(detectors=[second | {"bins": 5}], server=job.address)


def scatter(ais, frames, monitors, edges):
    """The azimuthal variance of all pixels together, unsplit."""
    pixels = []
    for ai, frame, monitor in zip(ais, frames, monitors, strict=True):
        norm = ai.solidAngleArray(frame.shape, absolute=True) * monitor
        pixels.append(np.reshape([ai.center_array(frame.shape, "q_nm^-1"), frame, norm], (3, -1)))
    q, signal, norm = np.hstack(pixels)
    bins = np.digitize(q, edges) - 1
    inside = (bins >= 0) & (bins < len(edges) - 1)
    bins, signal, norm = bins[inside], signal[inside], norm[inside]
    mean = np.bincount(bins, signal) / np.bincount(bins, norm)
    return np.bincount(bins, (signal - mean[bins] * norm) ** 2), np.bincount(bins, norm)


def test_the_azimuthal_variance_is_about_the_mean_of_all_parts(job):
    pair, edges = Pair(job), np.linspace(3, 21, 10)
    np.savetxt(job.folder / "edges.txt", edges)
    flags = ["--edges", "edges.txt", "--split", "no", "--error-model", "azimuthal"]
    run(job, *flags, "--monitor", "i0", "--merge", 2, *pair.flags)
    points = [scatter(pair.ais, pair.point(i), pair.monitors[:, i], edges) for i in range(2)]
    variance, norm = np.sum(points, axis=0)
    np.testing.assert_allclose(job["data/I_errors"][0], np.sqrt(variance) / norm, 1e-6)

    arm = Arm(job, [0, 3, 3, 7])
    run(job, *flags, *arm.flags)
    variance, norm = scatter(arm.ais(range(4)), arm.frames, [1] * 4, edges)
    np.testing.assert_allclose(job["data/I_errors"][0], np.sqrt(variance) / norm, 1e-6)


def test_a_point_that_lacks_one_detector_is_not_good(job):
    pair = Pair(job, 5)
    run(job, "--monitor", "i0", "--bins", 9, *pair.flags)
    whole = job["data/I"]
    monitor = pair.monitors[1] * [1, 1, 1, 0, 1]
    write(job, "b.h5", pair.frames[1], {"unwritten": [1]}, i0=monitor)
    with h5py.File(job.folder / "a.h5", "a") as file:
        file[DATA].id.write_direct_chunk((2, 0, 0), b"\0" * 20)
    done = run(job, "--monitor", "i0", "--bins", 9, *pair.flags, check=3)
    assert list(job["frames/status"]) == [0, MISSING, BAD_CHUNK, BAD_MONITOR, 0]
    assert np.isnan(job["data/I"][1:4]).all()
    np.testing.assert_array_equal(job["data/I"][::4], whole[::4])
    assert "detector 2: frame 1" in done.stderr and "detector 1: frame 2" in done.stderr


def test_a_detectors_own_pixel_rule(job):
    pair = Pair(job, 1)
    run(job, "--sums", "--split", "no", *pair.flags, "--dummy", 6)
    kept = pair.frames[0].size + np.count_nonzero(pair.frames[1] != 6)
    assert job["sums/count"].sum() == kept
    assert job["reduction/input/detector_2_dummy"] == 6


def test_a_map_with_regions_of_several_detectors(job):
    pair = Pair(job, 6)
    flags = ["--bins", 40, "--map", 2, 3, "--snake", "--roi", "all", 5, 25, "--keep", "i0"]
    run(job, *flags, *pair.flags)
    order = [0, 1, 2, 5, 4, 3]
    for row, point in enumerate(order):
        theirs = by_multigeometry(pair.ais, pair.point(point), 40)
        inside = (theirs.radial >= 5) & (theirs.radial <= 25)
        x, y = theirs.radial[inside], theirs.intensity[inside].astype(float)
        area = np.trapezoid(y - np.interp(x, x[[0, -1]], y[[0, -1]]), x)
        np.testing.assert_allclose(job["regions/all/area"][row], area, atol=1e-6 * y.sum())
    np.testing.assert_array_equal(job["metadata/i0"], pair.monitors[0, order])


@pytest.mark.parametrize(
    ("flags", "code", "cause"),
    [
        (["--median"], 2, "--median needs the pixels of one geometry"),
        (["--sigma-clip", 3], 2, "excludes --detector"),
        (["--pixels-above", 3], 2, "excludes --detector"),
        (["--background", "a.h5"], 2, "--background has one geometry"),
        (["--monitor", "i0"], 2, "only 1 of the 2 detectors have a --monitor"),
        (["--poni", "a.poni"], 2, "--detector excludes --poni"),
        (["--bins", 5, "a.h5"], 2, "a.h5 is left over"),
        (["--position", 3], 2, "b.poni is none"),
        (["--delta-dummy", 1], 2, "detector 2: --delta-dummy requires --dummy"),
        (["--dark", "a.h5", "--dark", "a.h5"], 2, "detector 2: --dark: give one value"),
        (["--detector", "long.h5", "a.poni"], 1, "detector 3: its scan has 4 frames"),
        (["--radial-range", 900, 999], 1, "no unmasked pixel of any detector"),
        (["-o", "b.h5", "--force"], 1, "b.h5"),
    ],
)
def test_what_detectors_cannot_do_is_refused(job, flags, code, cause):
    pair = Pair(job)
    write(job, "long.h5", random_frames(4))
    output = [] if "-o" in flags else ["-o", job.out]
    assert (
        cause in job.bare("--server", job.address, *output, *pair.flags, *flags, check=code).stderr
    )
    assert not job.out.exists()


class Arm:
    flags = ("arm.h5", "--poni", "arm.json", "--position", "tth")

    def __init__(self, job, angles, **function):
        self.angles = np.array(angles, float)
        self.frames = write(job, "arm.h5", random_frames(len(angles)), tth=self.angles)
        self.path = several.write_goniometer(job.folder / "arm.json", **function)

    def ais(self, frames):
        return [Goniometer.sload(self.path).get_ai(self.angles[i]) for i in frames]

    def expected(self, frames, *bins):
        return by_multigeometry(self.ais(frames), self.frames[list(frames)], *bins)


def test_an_arm_makes_one_pattern_or_one_for_each_group(job):
    arm = Arm(job, [0, 10, 20] * 7, dist_expr="dist + pos / 1e4")
    run(job, *arm.flags, "--bins", 50, "--sums")
    assert job["data/I"].shape == (1, 50)
    assert_row(job, 0, arm.expected(range(21), 50))
    run(job, *arm.flags, "--bins", 20, "--azimuth-bins", 6, "--sums", "--merge", 3)
    assert_row(job, 6, arm.expected(range(18, 21), 20, 6))
    result = powderd.integrate(
        arm.frames,
        poni=arm.path,
        position={"pos": arm.angles},
        group_by={"sweep": np.arange(21) // 3},
        bins=20,
        azimuth_bins=6,
        server=job.address,
    )
    np.testing.assert_array_equal(result.intensity, job["data/I"])


def test_a_frame_with_no_place_is_not_good(job):
    arm = Arm(job, [4, np.nan, -9, 16], rot1_expr="sqrt(pos) / 100")
    done = run(job, *arm.flags, "--bins", 50, "--sums", check=3)
    assert_row(job, 0, arm.expected([0, 3], 50))
    assert "frame 1: the motor pos has no position" in done.stderr
    assert "frame 2: rot1_expr gives" in done.stderr
    run(job, *arm.flags, "--merge", 1, check=3)
    assert list(job["frames/status"]) == [0, BAD_MONITOR, BAD_MONITOR, 0]
    assert "no frame has a geometry" in run(job, *arm.flags[:4], -1, check=1).stderr


def test_an_arms_geometries_do_not_stay(job, cpu_client):
    arm = Arm(job, np.arange(300) / 10)
    before = {each.name for each in cpu_client.list_geometries()}
    run(job, *arm.flags, "--bins", 50, "--radial-range", 0, 100, "--split", "no", "--sums")
    assert {each.name for each in cpu_client.list_geometries()} <= before
    assert round(job["sums/signal"].sum()) == arm.frames.sum()


def test_a_resumed_job_of_an_arm_and_a_fixed_detector(job, bin_dir):
    arm, rng = Arm(job, [0, 5, 10] * 100), np.random.default_rng(0)
    write(job, "scan.h5", rng.integers(0, 60000, (300, *SHAPE), np.uint16))
    flags = ["--merge", 3, "--bins", 30, "--sums", "--detector", "scan.h5", "calib.poni"]
    flags += ["--detector", "arm.h5", "arm.json", "--position", "tth"]
    run(job, *flags)
    expected, partial = job["sums/signal"], job.folder / "out.h5.partial"
    job.out.unlink()

    def has_rows():
        with contextlib.suppress(OSError), h5py.File(partial, locking=False) as file:
            return (file["entry/frames/status"][()] == 0).any()

    with contextlib.closing(Valve(job.address, job.scan.stat().st_size // 2)) as valve:
        words = [bin_dir / "powder", "integrate", "--server", valve.address, "-o", job.out, *flags]
        with subprocess.Popen(list(map(str, words)), cwd=job.folder) as process:
            try:
                wait_for(has_rows, "the first rows")
            finally:
                process.kill()
    several.write_goniometer(arm.path, distance=0.02)
    assert "detector_2_" in run(job, "--resume", *flags, check=1).stderr
    several.write_goniometer(arm.path)
    assert "an earlier run did" in run(job, "--resume", *flags).stderr
    np.testing.assert_array_equal(job["sums/signal"], expected)


def test_two_motors_and_a_wavelength(job):
    function = {
        "content": "ExtendedTransformation",
        "pos_names": ["nrj", "pos"],
        "wavelength_expr": "hc / nrj * 1e-10",
        "rot3_expr": None,
    }
    arm, energies = Arm(job, [0, 5, 9], **function), np.array([12, 12.5, 13])
    job.save("nrj.h5", energies)
    ais = [Goniometer.sload(arm.path).get_ai(at) for at in zip(energies, arm.angles, strict=True)]
    for words in (["nrj.h5", "tth"], ["pos=tth", "nrj.h5"]):
        flags = [flag for word in words for flag in ("--position", word)]
        run(job, *arm.flags[:3], *flags, "--bins", 40, "--sums")
        assert_row(job, 0, by_multigeometry(ais, arm.frames, 40))
    assert "for each motor: nrj, pos" in run(job, *arm.flags, check=2).stderr


@pytest.mark.parametrize(
    "formula",
    [
        "-pos**2 / 10 + 2**-1 * 3 - 2**3**0.5",
        "+-pos % 0.7 - - 1 + pos // 4 * .5e-1 + fmod(-pos, 2)",
        "where((pos > 1) & (pos <= 3) | (pos == 7), arctan2(pos, 2), 1)",
        "arcsin(0.1) * log(pos) + abs(-sinh(1/4)) - expm1(1e-1) * sqrt(scale)",
    ],
)
def test_formulas_mean_what_they_do_in_pyfai(job, formula):
    arm = Arm(job, [2.5], rot3_expr=formula)
    run(job, *arm.flags, "--bins", 5)
    rot3 = job["reduction/input/poni"].decode().partition("Rot3: ")[2].split()[0]
    assert float(rot3) == pytest.approx(arm.ais([0])[0].rot3, rel=1e-14)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"rot1_expr": "__import__('os').system('id')"}, "rot1_expr: there is no function __imp"),
        ({"rot1_expr": "tth * 2"}, "tth is no parameter, motor or constant"),
        ({"rot1_expr": "pos ^ 2"}, "a power is written **"),
        ({"rot1_expr": "pos = 2"}, "= has no meaning"),
        ({"rot1_expr": "(pos"}, "it is no arithmetic"),
        ({"rot1_expr": "1, 2"}, "it is a list"),
        ({"rot1_expr": "(" * 99 + "1" + ")" * 99}, "nested too deeply"),
        ({"rot1_expr": None}, "rot1_expr is missing"),
        ({"param_names": ["dist"]}, "param has 3 values for the 1 param_names"),
        ({"pos_names": ["dist"]}, "dist is defined twice"),
        ({"content": "Other"}, "GeometryTransformation or ExtendedTransformation"),
        ({"constants": {"k": [[[[[[[[[[1]]]]]]]]]]}}, "nested too deeply"),
    ],
)
def test_a_bad_goniometer_is_refused_with_its_cause(job, change, cause):
    assert cause in run(job, *Arm(job, [1], **change).flags, check=1).stderr


def test_a_goniometer_of_version_1_as_windows_saves_it(job):
    arm = Arm(job, [1, 6])
    keys = several.goniometer() | {"content": "Goniometer calibration v1.1"}
    keys |= keys.pop("detector_config")
    theirs = arm.expected([0, 1], 30)
    arm.path.write_text(json.dumps(keys, indent=1), "utf-8-sig", newline="\r\n")
    run(job, *arm.flags, "--bins", 30, "--sums")
    assert_row(job, 0, theirs)
    arm.path.write_text(json.dumps(keys)[:-9])
    assert "it is no JSON" in run(job, *arm.flags, check=1).stderr


def test_an_energy_scan_has_a_row_for_each_frame_on_one_axis(job):
    energies = np.array([9000, 12000, 0, 15000.0])
    frames = write(job, "scan.h5", random_frames(4), nrj=energies)
    with h5py.File(job.scan, "a") as file:
        file["entry/instrument/monochromator/energy"] = energies
        file["entry/instrument/monochromator"].attrs["NX_class"] = "NXmonochromator"
    assert "the wavelength changes along the scan" in job.refusal()
    edges = np.linspace(1, 45, 23)
    np.savetxt(job.folder / "edges.txt", edges)
    job.run("--energy", "nrj", "--edges", "edges.txt", "--split", "no", check=3)
    assert list(job["frames/status"]) == [0, 0, BAD_MONITOR, 0]
    np.testing.assert_array_equal(job["metadata/nrj"], energies)
    ai, ours = pyFAI.load(str(job.poni)), job["data/I"]
    sums = []
    for row in 0, 1, 3:
        ai.wavelength = HC * 1000 / energies[row]
        q, norm = ai.center_array(SHAPE, "q_nm^-1"), ai.solidAngleArray(SHAPE)
        sums.append(
            [np.histogram(q, edges, weights=x.astype(float))[0] for x in (frames[row], norm)]
        )
    signal, norm = np.swapaxes(sums, 0, 1)
    with np.errstate(invalid="ignore"):
        expected = np.where(norm.any(axis=0), signal / norm, 0)
    assert np.isnan(expected).any() and not norm.any(axis=0).all()
    np.testing.assert_allclose(ours[[0, 1, 3]], expected, 1e-6)

    good = [0, 1, 3]
    wavelengths = {"lambda (A)": HC * 1e13 / energies[good]}
    options = {"poni": job.poni, "split": "no", "server": job.address}
    result = powderd.integrate(frames[good], wavelength=wavelengths, edges=edges, **options)
    np.testing.assert_allclose(result.intensity, expected, 1e-6)
    assert result.wavelength is None
    result = powderd.integrate(frames[good], energy=energies[good], sums=True, **options)
    assert list(result.count.sum(axis=1)) == [frames[0].size] * 3


def test_a_motor_that_scans_the_energy_is_not_overlooked(job):
    write(job, "scan.h5", random_frames(3), **{"instrument/positioners/energy": [9, 9.1, 9.2]})
    assert "give --energy energy for each frame's own" in job.refusal()
    assert "energy changes" in job.refusal("--unit", "chi_deg", "--radial-range", 5, 9)
    job.run("--unit", "2th_deg")
    job.run("--energy", "energy")


@pytest.mark.parametrize(
    "flags",
    [("--energy", "15.5keV"), ("--energy", 15500), ("--wavelength", f"{HC / 15.5e-10!r} A")],
)
def test_one_wavelength_takes_the_place_of_the_ponis(job, flags):
    frames = job.write(random_frames(1))
    job.run(*flags, "--sums", "--bins", 30)
    job.poni.write_text(job.poni.read_text() + f"Wavelength: {HC / 15.5}\n")
    job.assert_matches(0, job.pyfai(frames[0], 30))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--wavelength", 0.7), "state its unit, as in 0.7A"),
        (("--wavelength", "12keV"), "for an energy give --energy"),
        (("--energy", 285), "may be in eV or in keV"),
        (("--energy", 12, "--wavelength", "poni"), "--energy excludes --wavelength"),
    ],
)
def test_a_wavelength_in_doubt_is_refused(job, flags, cause):
    job.write(random_frames(1))
    assert cause in job.refusal(*flags, check=2)
