"""powderd.integrate, and what a Result is saved as. ../cli runs the command's scans through it."""

import dataclasses
import io
import os
import pickle

import h5py
import numpy as np
import pyFAI
import pytest
from nexus_content import content

import powderd
from powderd import InvalidInputError
from support.scans import DATA, store, write_data

SHAPE = (37, 51)
PONI = """Detector: Detector
Detector_config: {"pixel1": 1e-4, "pixel2": 1e-4}
Distance: 0.01
Poni1: 0.0021
Poni2: 0.0017
Rot1: 0.1
Rot2: -0.05
Rot3: 0.2
Wavelength: 1e-10
"""
RNG = np.random.default_rng(0)
FRAMES = RNG.poisson(6, (12, *SHAPE)).astype(np.uint16)
MASK = RNG.random(SHAPE) < 0.1
MONITOR = np.linspace(1, 2, 12)

pytestmark = pytest.mark.filterwarnings("ignore:of .* frames")


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.poni").write_text(PONI)
    with h5py.File(write_data(tmp_path / "a.h5", FRAMES, unwritten=[4]), "a") as file:
        file["i0"], file["entry/instrument/name"] = MONITOR, "ID0"


@pytest.fixture
def integrate(cpu_client):
    return lambda scan="a.h5", **options: powderd.integrate(
        scan, **{"poni": "a.poni", "server": cpu_client, **options}
    )


@pytest.fixture
def command(powder, cpu_daemon):
    def run(flags, scan="a.h5"):
        words = [scan, "--poni", "a.poni", "--server", cpu_daemon.address, *flags.split()]
        assert powder("integrate", *words, check=None).returncode in (0, 3)

    return run


def same_rows(found, expected):
    for name in ("index", "status", "invalid_pixels", *expected.outputs):
        np.testing.assert_array_equal(
            getattr(found, name), getattr(expected, name), name, strict=True
        )


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--frames 1:11:2 --merge 8", {"frames": slice(1, 11, 2), "merge": 8}),
        (
            "--merge 5 --sums --monitor a.h5::i0 --dummy 3 --error-model poisson",
            {"merge": 5, "sums": True, "monitor": "a.h5::i0", "dummy": 3, "error_model": "poisson"},
        ),
        (
            "--bins 30 --azimuth-bins 8 --with-pattern --map 3 4 --snake --float-type float64",
            {"bins": 30, "azimuth_bins": 8, "with_pattern": True, "map": (3, 4), "snake": True}
            | {"float_type": np.float64},
        ),
    ],
    ids=["plain", "one row", "merged", "map"],
)
def test_every_way_to_a_file_gives_the_commands(integrate, command, flags, options):
    command(f"{flags} -o command.h5")
    result = integrate(**options)
    pickle.loads(pickle.dumps(result)).save("saved.h5")
    stored = integrate(output="streamed.h5", **options)
    stored.save("again.h5")
    for name in ("saved.h5", "streamed.h5", "again.h5"):
        assert content(name) == content("command.h5"), name
    assert stored.path == "streamed.h5" and len(stored.others) == len(result.others)
    same_rows(result, stored)
    assert result.map_shape == stored.map_shape == options.get("map")


@pytest.mark.parametrize(
    ("ending", "unit"), [("xy", "2th_deg"), ("xye", "2th_deg"), ("qye", "q_A^-1"), ("dat", "r_mm")]
)
@pytest.mark.filterwarnings("ignore:.* bins are left out")
def test_text_files_are_the_commands(integrate, command, tmp_path, ending, unit):
    write_data(tmp_path / "a.h5", FRAMES // 12, unwritten=[4])  # With bins that have no count.
    flags = f"--unit {unit} --frames 3:6 --radial-range 0 50"  # And some that no pixel reaches.
    options = {"unit": unit, "frames": slice(3, 6), "radial_range": (0, 50)}
    command(f"{flags} -o command.{ending}")
    assert integrate(output=f"streamed.{ending}", **options) is None
    integrate(error_model="poisson-counts", sums=True, **options).save(f"saved.{ending}")
    assert len(list(tmp_path.glob(f"*.{ending}"))) == 6
    for name in (
        f"{way}_0000{frame}.{ending}" for way in ("saved", "streamed") for frame in (3, 5)
    ):
        expected = tmp_path / f"command_{name.partition('_')[2]}"
        assert (tmp_path / name).read_text() == expected.read_text() != "", name


def test_saving_refuses_what_would_be_wrong_or_lost(integrate, tmp_path):
    result = integrate()
    result.save("a.nxs")
    sparse = integrate(FRAMES // 12, error_model="poisson-counts")
    uneven = dataclasses.replace(result, index=result.index**2)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for what, path, force, failure, words in [
        (result, "a.nxs", False, FileExistsError, "force=True"),
        (result, "a.h5", True, InvalidInputError, "input"),
        (result, "b.xls", False, InvalidInputError, "unknown ending"),
        (integrate(unit="r_mm"), "b.xy", False, InvalidInputError, "r_mm"),
        (integrate(unit="2th_deg"), "b.xye", False, InvalidInputError, "needs an error model"),
        (integrate(bins=9, azimuth_bins=4), "b.dat", False, InvalidInputError, "1-D pattern"),
        (sparse, "b.dat", False, InvalidInputError, "sums=True"),
        (uneven, "b.h5", False, InvalidInputError, "even steps"),
    ]:
        with pytest.raises(failure, match=words):
            what.save(path, force=force)
    with pytest.raises(powderd.OutputExistsError):
        integrate(output="a.nxs")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    sparse.save("a.nxs", force=True)
    same_rows(powderd.load("a.nxs"), sparse)


def test_the_result_of_a_stream_can_be_saved(cpu_client):
    geometry = cpu_client.register(PONI, shape=SHAPE, bins=20)
    frames = [*FRAMES[:4], None, *FRAMES[5:]]
    result = geometry.integrate(frames, merge=5, monitor=MONITOR, max_valid=11)
    result.save("b.h5")
    stored = powderd.load("b.h5")
    same_rows(stored, result)
    np.testing.assert_array_equal(stored.monitor, result.monitor)
    assert [error.index for error in stored.errors] == [4]
    assert (stored.settings["geometry"], stored.settings["max_valid"]) == (geometry.name, 11)


@pytest.mark.filterwarnings("ignore::powderd.SlowLayoutWarning")
def test_every_form_of_scan(integrate, tmp_path):
    expected = integrate()
    halves = [
        write_data(tmp_path / f"{n}.h5", FRAMES[n : n + 6], unwritten=[4] * (n == 0))
        for n in (0, 6)
    ]
    frames = [*np.asfortranarray(FRAMES[:4]), None, *FRAMES[5:]]
    with h5py.File("a.h5") as file, h5py.File(io.BytesIO(), "w") as memory:
        in_memory = store(memory, FRAMES, unwritten=[4])
        for scan in (
            tmp_path / "a.h5",
            halves,
            file,
            file[DATA],
            powderd.chunks("a.h5"),
            frames,
            in_memory,
        ):
            same_rows(integrate(scan), expected)
    same_rows(integrate(powderd.chunks("a.h5")[3::2]), integrate(frames=slice(3, None, 2)))
    same_rows(integrate(frames, frames=slice(3, None, 2)), integrate(frames=slice(3, None, 2)))
    np.testing.assert_array_equal(integrate(FRAMES[7]).intensity[0], expected.intensity[7])


@pytest.mark.parametrize("dtype", ["i2", ">i4", "i8", "f4", "f8"])
def test_arrays_get_the_commands_pixel_rule(integrate, command, tmp_path, dtype):
    frames = FRAMES.astype(dtype)
    frames[:, 10:13], frames[:, 20, 20] = -1, -2
    write_data(tmp_path / "b.h5", frames, codec="raw")
    command("--sums -o command.h5", "b.h5")
    result = integrate(frames, sums=True)
    same_rows(result, powderd.load("command.h5"))
    assert result.settings["negative_values"] == "markers"


def test_arrays_and_text_stand_in_for_files(integrate, command):
    maps = {"dark": RNG.random(SHAPE), "flat": RNG.uniform(1, 2, SHAPE), "mask": MASK * 256}
    for role, image in {**maps, "more": MASK[::-1]}.items():
        np.save(f"{role}.npy", image)
    command(
        "--dark dark.npy --flat flat.npy --mask mask.npy --mask more.npy --monitor a.h5::i0 -o b.h5"
    )
    maps["mask"] = [maps["mask"], "more.npy"]
    result = integrate(poni=PONI, monitor=MONITOR.tolist(), **maps)
    same_rows(result, powderd.load("b.h5"))
    assert result.settings["mask"] == ["<mask 1>", os.path.abspath("more.npy"), "detector"]


@pytest.mark.parametrize("kind", ["plain", "own mask", "own dummy"])
def test_a_pyfai_integrator_gives_pyfais_pattern_with_the_files_mask(integrate, kind):
    with h5py.File("a.h5", "a") as file:
        file["entry/instrument/detector/pixel_mask"] = MASK * 1
    ai, mask, options = pyFAI.load("a.poni"), MASK, {}
    ai.detector.shape = ai.detector.max_shape = SHAPE
    if kind == "own mask":
        ai.detector.mask, mask = MASK[::-1], MASK | MASK[::-1]
    if kind == "own dummy":
        ai.detector.dummy = options["dummy"] = 5
    ranges = {"radial_range": (0, 30), "unit": "q_nm^-1"}
    result = integrate(poni=ai, bins=20, split="no", **ranges)
    assert ("poni" in result.settings) == (kind != "own dummy")
    method = ("no", "csc", "cython")
    expected = ai.integrate1d(FRAMES[0], 20, mask=mask, method=method, **ranges, **options)
    np.testing.assert_allclose(result.intensity[0], expected.intensity, 1e-6)


@pytest.mark.parametrize("dummy", [None, 5], ids=["as a PONI", "as a matrix"])
def test_a_pyfai_integrator_goes_with_devices(integrate, dummy):
    ai = pyFAI.load("a.poni")
    ai.detector.shape = ai.detector.max_shape = SHAPE
    if dummy:
        ai.detector.dummy = dummy
    same_rows(integrate(poni=ai, server=None, devices="cpu"), integrate(poni=ai))
    with pytest.raises(InvalidInputError, match="devices excludes server"):
        integrate(poni=ai, devices="cpu")


def test_a_geometry_brings_its_client(integrate, cpu_client):
    geometry = cpu_client.register(PONI, shape=SHAPE)
    same_rows(powderd.integrate("a.h5", geometry=geometry), integrate())


@pytest.mark.parametrize(
    ("scan", "options", "failure", "words"),
    [
        ("a.h5", {"poni": None}, InvalidInputError, "^poni or geometry is required"),
        ("a.h5", {"poni": 5}, TypeError, "int"),
        ("a.h5", {"bin": 5}, TypeError, "'bin'"),
        ("a.h5", {"snake": True}, InvalidInputError, "^snake=True requires map"),
        ("a.h5", {"monitor": [1, 2]}, InvalidInputError, "2 values for 12 frames"),
        ("a.h5", {"dark": MASK.T}, InvalidInputError, "transposed"),
        ("a.h5", {"devices": "cpu"}, InvalidInputError, "devices excludes server"),
        ("--bins.h5", {}, InvalidInputError, "--bins.h5"),
        ([], {}, InvalidInputError, "no f"),
        (FRAMES[0, 0], {}, InvalidInputError, "51 of uint16, not a 2-D image"),
        ([FRAMES[0], FRAMES[1].T], {}, InvalidInputError, "37 x 51 .* and 51 x 37"),
        (FRAMES, {"channel": 0}, InvalidInputError, "in files"),
        (iter(FRAMES), {}, TypeError, "Geometry.stream"),
        ([b"chunk"], {}, TypeError, "not bytes; see .*Geometry.integrate"),
        ([powderd.Chunk(b"chunk")], {}, TypeError, "not Chunk; see .*Geometry.integrate"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mistakes_are_named_by_their_keywords(integrate, scan, options, failure, words):
    with pytest.raises(failure, match=words):
        integrate(scan, **options)


def test_frames_may_differ_in_byte_order(integrate):
    same_rows(integrate([FRAMES[0].astype(">u2"), FRAMES[1]]), integrate(FRAMES[:2]))


def test_failed_frames_warn_and_progress_shows_only_where_it_should(integrate, capfd):
    with pytest.warns(UserWarning) as caught:
        integrate()
    assert [str(each.message) for each in caught] == ["of 12 frames, 0 failed and 1 are missing"]
    assert caught[0].filename == __file__
    assert capfd.readouterr() == ("", "")
    integrate(progress=True, output="b.h5")
    assert "12/12" in capfd.readouterr().err


def test_xarray(integrate):
    result = integrate(
        bins=9, azimuth_bins=4, error_model="poisson", frames=slice(2, 8), map=(2, 3)
    )
    data = result.to_xarray()
    assert dict(data.sigma.sizes) == {"frame": 6, "azimuthal": 4, "radial": 9}
    np.testing.assert_array_equal(data.intensity.sel(frame=5), result.intensity[3])
    assert (data.radial.units, data.wavelength, data.status.sel(frame=4)) == ("q_nm^-1", 1e-10, 2)
    cube = data.set_index(frame=["map_row", "map_column"]).unstack().intensity
    np.testing.assert_array_equal(cube.transpose("map_row", "map_column", ...), result.as_map())


def test_a_loaded_file_is_saved_with_all_its_results(integrate):
    made = integrate(azimuth_bins=4, with_pattern=True, output="both.h5")
    powderd.load("both.h5").save("again.h5")
    cake = powderd.load("again.h5", "azint2d")
    np.testing.assert_array_equal(cake.intensity, made.others[0].intensity)
    assert cake.others == ()


def test_a_keyword_of_pyfai_is_translated_in_the_refusal(integrate):
    with pytest.raises(TypeError, match="'npt'; did you mean 'bins'"):
        integrate(npt=5)
