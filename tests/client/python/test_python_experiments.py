"""Values, groups, backgrounds, stacks and regions from Python: as arrays, and in results."""

import gc
import io
import pickle
import weakref
from pathlib import Path

import fabio
import h5py
import numpy as np
import pyFAI
import pytest
from nexus_content import content

import powderd
from powderd import InvalidInputError
from powderd._cli.main import main
from support.scans import DATA, store, write_data

SHAPE = (37, 51)
RNG = np.random.default_rng(0)
RING = 200 * np.exp(-(((np.hypot(*np.indices(SHAPE)) - 30) / 2) ** 2))
FRAMES = RNG.poisson(6 + RING * np.arange(1, 13)[:, None, None]).astype(np.uint16)
BUFFER = RNG.poisson(4, (3, *SHAPE)).astype(np.uint16)
I0 = np.linspace(1, 2, 12)
DELAY = np.array([5, -1, 2] * 4, float)
LASER = np.array(["on", "off"] * 6)
Y = 0.2 * (np.arange(12) // 4)
X = 0.1 * np.array([0, 1, 2, 3, 3, 2, 1, 0, 0, 1, 2, 3])
PONI = """Detector: Detector
Detector_config: {"pixel1": 1e-4, "pixel2": 1e-4}
Distance: 0.01
Poni1: 0
Poni2: 0
Rot1: 0
Rot2: 0
Rot3: 0
Wavelength: 1e-10
"""
SPAN = (2.4, 3.6)

pytestmark = pytest.mark.filterwarnings(
    "ignore:of .* frames", "ignore:.* bins are left out", "ignore:.* (groups|not known)"
)


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.poni").write_text(PONI)
    write_data(tmp_path / "buffer.h5", BUFFER)
    with h5py.File(write_data(tmp_path / "a.h5", FRAMES, unwritten=[4]), "a") as file:
        file.update({"i0": I0, "delay": DELAY, "laser": LASER.astype("S"), "y": Y, "x": X})
        file["mesh"] = I0.reshape(3, 4)
        for name, units in {"delay": "ps", "x": "mm", "y": "mm"}.items():
            file[name].attrs["units"] = units


@pytest.fixture
def images():
    Path("heat").mkdir()
    for number, frame in enumerate(FRAMES[:11], 1):
        header = {"Monitor": str(I0[number - 1]), "T": f"{275 + 25 * number} K"}
        fabio.edfimage.EdfImage(frame, header).write(f"heat/h_{number}.edf")
    return "heat"


@pytest.fixture
def integrate(cpu_client):
    usual = {"poni": "a.poni", "server": cpu_client, "bins": 40, "unit": "r_mm"}
    return lambda scan="a.h5", **options: powderd.integrate(scan, **usual | options)


@pytest.fixture
def command(powder, cpu_daemon):
    def run(flags, scan="a.h5"):
        words = [scan, "--poni", "a.poni", "--server", cpu_daemon.address, "--bins", 40]
        assert powder("integrate", *words, *flags.split(), check=None).returncode in (0, 3)

    return run


def pyfai(frame, **options):
    method = ("bbox", "csc", "cython")
    return pyFAI.load("a.poni").integrate1d(frame, 40, unit="r_mm", method=method, **options)


def extras(result):
    regions = {name: vars(each) for name, each in result.regions.items()}
    axes = list(map(vars, result.map_axes or ()))
    background = result.background and vars(result.background)
    return result.metadata, result.metadata_units, regions, axes, background, result.outputs


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (
            "--keep L=/laser --keep /delay --keep c=2 --monitor /i0 --monitor 0.5 --merge 5",
            {"keep": [{"L": "/laser"}, "/delay", "c=2"], "monitor": ["/i0", 0.5], "merge": 5},
        ),
        (
            "--group-by /delay --group-by /laser --frames 1: --sums",
            {"group_by": ["/delay", "/laser"], "frames": slice(1, None), "sums": True},
        ),
        (
            "--map /y /x --roi ring 2.4 3.6 --roi flat 1 2 --azimuth-bins 3 --with-pattern "
            "--background buffer.h5 --background-frames 1: --background-scale 0.5",
            {"map": ("/y", "/x"), "roi": {"ring": SPAN, "flat": (1, 2)}, "azimuth_bins": 3}
            | {"with_pattern": True, "background": "buffer.h5", "background_scale": 0.5}
            | {"background_frames": slice(1, None)},
        ),
        (
            "--group-by /laser --group-by /delay --map 2 3 --roi ring 2.4 3.6",
            {"group_by": ("/laser", "/delay"), "map": (2, 3)} | {"roi": [("ring", *SPAN)]},
        ),
    ],
    ids=["values", "groups", "map", "map of groups"],
)
def test_every_way_to_a_file_has_all_that_the_commands_has(integrate, command, flags, options):
    command(f"{flags} --unit r_mm -o command.h5")
    result, stored = integrate(**options), powderd.load("command.h5")
    for ours, theirs in zip((result, *result.others), (stored, *stored.others), strict=True):
        np.testing.assert_equal(extras(ours), extras(theirs))
    pickle.loads(pickle.dumps(result)).save("saved.h5")
    stored.save("again.h5")
    for name in ("saved.h5", "again.h5"):
        assert content(name) == content("command.h5"), name


@pytest.mark.filterwarnings("ignore:the angles are converted")
@pytest.mark.parametrize("ending", ["fxye", "csv", "dat"])
def test_saved_text_is_that_of_export(integrate, powder, images, ending):
    options = {"keep": "T", "monitor": "Monitor", "frames": slice(8, None)}
    options |= {"unit": "q_nm^-1", "roi": ("ring", 14, 22), "background": BUFFER}
    options |= {"background_monitor": 2}
    unit = "q_A^-1" if ending == "dat" else None
    integrate(images, output="r.h5", **options)
    for folder in ("export", "loaded", "memory"):
        Path(folder).mkdir()
    powder("export", "r.h5", "-o", f"export/p.{ending}", *(["--unit", unit] if unit else []))
    powderd.load("r.h5").save(f"loaded/p.{ending}", unit=unit)
    integrate(images, **options).save(f"memory/p.{ending}", unit=unit)
    expected, loaded, memory = (
        {path.name: path.read_text() for path in Path(folder).iterdir()}
        for folder in ("export", "loaded", "memory")
    )
    assert any("h_10" in name for name in expected)
    assert loaded == expected and memory == expected


def test_a_scan_of_images_in_every_form(integrate, images, cpu_client, cpu_daemon, capsys):
    expected = integrate(FRAMES[:11], monitor=I0[:11])
    files = sorted(Path(images).iterdir())
    for scan in (images, "heat/h_*.edf", files, powderd.chunks(images)):
        result = integrate(scan, monitor="Monitor", keep="T")
        np.testing.assert_array_equal(result.intensity, expected.intensity)
        assert result.metadata["file"].tolist() == [f"h_{n}.edf" for n in range(1, 12)]
        assert (result.metadata["T"][10], result.metadata_units["T"]) == (550, "K")
    geometry = cpu_client.register(PONI, shape=SHAPE, bins=40, unit="r_mm")
    streamed = geometry.integrate(powderd.chunks(images)[[9, 1]], monitor=I0[[9, 1]])
    np.testing.assert_allclose(streamed.intensity, expected.intensity[[9, 1]], 1e-6)
    words = (
        f"verify heat --poni a.poni --monitor Monitor/T --monitor 2 --server {cpu_daemon.address}"
    )
    assert main(words.split()) == 0 and "frame 10: " in capsys.readouterr().out


def test_dask_takes_images_and_values(integrate, images, cpu_daemon):
    dask = pytest.importorskip("powderd.dask")
    options = {"bins": 40, "unit": "r_mm", "server": cpu_daemon.address, "frames_per_task": 4}
    own = np.arange(1, 14)
    found = dask.integrate([images, "heat/h_1?.edf"], PONI, monitor=["Monitor", own, 2], **options)
    frames = [*range(11), 9, 10]
    expected = integrate(FRAMES[frames], monitor=2 * own * I0[frames])
    np.testing.assert_allclose(found.intensity.compute(), expected.intensity, 1e-6)
    with pytest.raises(TypeError, match=r"'keep'; powderd\.integrate takes it"):
        dask.integrate(images, PONI, keep="T", **options)


def test_every_form_of_monitor(integrate):
    plain = pyfai(FRAMES[7]).intensity
    with h5py.File("a.h5") as file:
        for monitor, product in [
            (0.25, 0.25),
            (np.float32(4), 4),
            ("{/i0} * 2", 2 * I0[7]),
            (I0.tolist(), I0[7]),
            (range(1, 13), 8),
            (I0.reshape(3, 4), I0[7]),
            (file["mesh"], I0[7]),
            ([I0, "/i0", 3, file["i0"]], 3 * I0[7] ** 3),
        ]:
            found = integrate(monitor=monitor).intensity[7]
            np.testing.assert_allclose(found * product, plain, 1e-6, err_msg=str(monitor))


def test_arrays_are_kept_and_grouped_by(integrate):
    dates = np.datetime64("1970-01-02") + np.arange(12) * np.timedelta64(1500, "ms")
    names = [None, *"abcdefghij", "é $"]
    with h5py.File("a.h5") as file:
        given = {"date": dates, "name": names, "gap": np.ma.masked_less(DELAY, 0)}
        result = integrate(keep=[given, file["delay"], file["laser"], {"two": 2}])
    kept = result.metadata
    np.testing.assert_array_equal(kept["date"], 86400 + 1.5 * np.arange(12))
    np.testing.assert_array_equal(kept["gap"], np.where(DELAY < 0, np.nan, DELAY))
    assert (kept["name"].tolist(), kept["laser"].tolist()) == (["", *names[1:]], LASER.tolist())
    assert kept["two"].tolist() == [2] * 12 and kept["two"].strides == (0,)
    assert (result.metadata_units["delay"], result.metadata_units["date"]) == ("ps", "s")

    grouped = integrate(FRAMES, group_by={"laser": LASER}, keep={"i0": I0})
    assert grouped.metadata["laser"].tolist() == ["off", "on"]
    np.testing.assert_allclose(grouped.metadata["i0"], [I0[1::2].mean(), I0[::2].mean()])
    np.testing.assert_allclose(grouped.intensity[1], pyfai(FRAMES[::2].mean(0)).intensity, 1e-6)

    mesh = integrate(FRAMES, map={"y": Y, "x": X})
    assert mesh.as_map(mesh.index)[1].tolist() == [7, 6, 5, 4]
    np.testing.assert_allclose(mesh.map_axes[1].positions, X[:4])


@pytest.mark.filterwarnings("ignore::powderd.SlowLayoutWarning")
def test_every_form_of_background_is_subtracted_and_can_be_put_back(integrate):
    sample, taken = pyfai(FRAMES[2]).intensity / I0[2], pyfai(BUFFER.mean(0)).intensity / 4
    options = {"monitor": I0, "background_monitor": [4, 4, 4], "background_scale": 0.5}
    with h5py.File("buffer.h5") as file, h5py.File(io.BytesIO(), "w") as memory:
        forms = [BUFFER, list(BUFFER), file[DATA], store(memory, BUFFER)]
        for background in (*forms, Path("buffer.h5"), powderd.chunks("buffer.h5")):
            result = integrate(background=background, **options)
            np.testing.assert_allclose(result.background.intensity, taken, 1e-6)
            np.testing.assert_allclose(result.intensity[2], sample - 0.5 * taken, 1e-5)
    plain, undone = integrate(monitor=I0, error_model="poisson-counts"), result.unsubtracted()
    np.testing.assert_allclose(undone.intensity, plain.intensity, 1e-6)
    np.testing.assert_allclose(undone.sigma, plain.sigma, 1e-6)
    gappy = np.where(np.arange(SHAPE[1]) < 20, BUFFER, np.uint16(65535))
    emptied = integrate(background=gappy, empty=-1).unsubtracted().intensity[0]
    assert emptied[-1] == -1 and emptied[0] == pytest.approx(pyfai(FRAMES[0]).intensity[0])
    undone.save("undone.h5")
    assert powderd.load("undone.h5").background is None
    with pytest.raises(InvalidInputError, match="background_monitor"):
        integrate(monitor=I0, background=FRAMES)
    with pytest.raises(InvalidInputError, match=r"written as one: 0.4\*0.1"):
        integrate(monitor=[0.4, 0.1])


@pytest.mark.filterwarnings("ignore:.* lacks 1 of its 4 frames")
def test_stacks_of_darks_and_flats_are_averaged_over_their_valid_pixels(integrate, cpu_client):
    darks, flats = BUFFER.copy(), np.ma.array(RNG.uniform(1, 2, (2, *SHAPE)))
    darks[0, 5:20], flats[1, 10:30] = 65535, np.ma.masked
    dark = np.ma.masked_equal(darks, 65535).mean(0).data
    expected = pyfai(FRAMES[3], dark=0.5 * dark, flat=flats.mean(0).data).intensity
    options = {"dark_scale": 0.5, "flat": flats}
    with h5py.File(write_data(Path("darks.h5"), darks)) as file:
        for stack in (darks, [*darks, None], file[DATA]):
            found = integrate(dark=stack, **options).intensity[3]
            np.testing.assert_allclose(found, expected, 1e-5)
    for poni in (PONI, pyFAI.load("a.poni")):
        geometry = cpu_client.register(poni, bins=40, unit="r_mm", dark=darks, **options)
        np.testing.assert_allclose(geometry.integrate(FRAMES[3]).intensity[0], expected, 1e-5)


def test_a_dark_of_another_exposure_is_refused_with_any_integrator(integrate):
    for name, seconds in (("frame", "1"), ("dark", "2")):
        fabio.edfimage.EdfImage(BUFFER[0], {"count_time": seconds}).write(f"{name}.edf")
    ai = pyFAI.load("a.poni")
    ai.detector.dummy = 77  # No PONI can say so.
    with pytest.raises(InvalidInputError, match="dark_scale"):
        integrate("frame.edf", poni=ai, dark="dark.edf")
    assert integrate("frame.edf", poni=ai, dark="dark.edf", dark_scale=0.5).status == 0


def test_arrays_are_let_go_of_when_the_call_returns(integrate):
    frames, background = FRAMES.copy(), BUFFER.copy()
    held = [weakref.ref(frames), weakref.ref(background)]
    integrate(frames, background=background)
    del frames, background
    gc.collect()
    assert [each() for each in held] == [None, None]


def test_xarray_has_the_values_as_coordinates(integrate):
    options = {"roi": {"ring": SPAN}, "map": {"y": Y, "x": X}, "background": BUFFER}
    result = integrate(FRAMES, **options, keep={"status": LASER})
    data = result.to_xarray()
    assert data.kept_status.sel(frame=5) == "off" and data.status.dtype == np.uint8
    area = data.ring_area.set_index(frame=["row_axis", "column_axis"]).unstack()
    np.testing.assert_array_equal(area, result.as_map(result.regions["ring"].area))
    np.testing.assert_array_equal(data.background, result.background.intensity)
    assert integrate(keep="/delay").to_xarray().delay.units == "ps"


def test_inspect_prints_as_the_command_does(powder, images):
    found = powderd.inspect(images, frames=slice(1, None))
    assert f"{found}\n" == powder("inspect", images, "--frames", "1:").stdout
    assert (found.frames, found.total_frames, found.shape) == (10, 11, SHAPE)
    offered = found.values["T"]
    assert (offered.low, offered.high, offered.units) == (325, 550, "K")
    assert powderd.inspect(FRAMES).type == "uint16"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"monitor": True}, "monitor must be a number"),
        ({"monitor": LASER}, "numbers, not texts"),
        ({"monitor": I0.reshape(4, 3), "map": (3, 4)}, "is 4 x 3 but the map is 3 x 4"),
        ({"monitor": I0.reshape(3, 4), "map": (3, 4), "snake": True}, "ravel an array"),
        ({"keep": I0}, "needs a name"),
        ({"keep": {"a/b": I0}}, "'a/b'"),
        ({"keep": {"T (K": I0}}, "must have none of"),
        ({"keep": {"a": I0[:5]}}, "5 values for 12 frames"),
        ({"keep": {"a": [{}] * 12}}, "numbers or texts"),
        ({"map": "y"}, "two motors"),
        ({"roi": (1, 2)}, "roi must be"),
        ({"roi": {"a": (3, 2)}}, "LO below"),
        ({"dark": ["a.edf", "b.edf"]}, "a folder or a pattern"),
        ({"dark": [BUFFER[0], BUFFER[1].T]}, "frames of the dark are 37 x 51"),
        ({"background": []}, "background has no frame"),
        ({"background_scale": 2}, "requires background"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mistakes_are_named(integrate, options, words):
    with pytest.raises(InvalidInputError, match=words):
        integrate(**options)


def test_a_stream_refuses_what_only_a_scan_can_have(cpu_client):
    geometry = cpu_client.register(PONI, shape=SHAPE)
    for name in ("keep", "group_by", "table", "background", "roi", "map", "dark_scale"):
        with pytest.raises(TypeError, match=name):
            geometry.integrate(FRAMES, **{name: "x"})
    with pytest.raises(InvalidInputError, match=r"powderd\.integrate takes names"):
        geometry.integrate(FRAMES[:2], monitor="12")


def test_saving_takes_added_values_and_spares_every_input(integrate):
    result = integrate(background="buffer.h5")
    with pytest.raises(InvalidInputError, match="input"):
        result.save("buffer.h5", force=True)
    result.metadata["note"] = LASER[:3]
    with pytest.raises(InvalidInputError, match="note has 3 values for 12 rows"):
        result.save("b.h5")
    result.metadata["note"] = LASER
    result.save("b.h5")
    assert powderd.load("b.h5").metadata["note"].tolist() == LASER.tolist()
