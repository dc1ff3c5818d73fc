"""Clipping, medians and lists by each of Python's ways in, and in files, tables and plots."""

import pickle

import h5py
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread
from nexus_content import content
from spotty_frames import BINS, MASK, PONI, SHAPE, clip, pyfai, spotty

import powderd
from powderd import InvalidInputError, _load
from powderd._cli.main import main
from powderd._plot import Request, plot
from support.scans import write_data

FRAMES, SPOTS = zip(
    *(spotty(seed, count) for seed, count in enumerate([8, 0, 3, 5, 1, 6])), strict=True
)
FRAMES = np.array(FRAMES)
FRAMES[0, 5, 1], FRAMES[0, 5, 7] = 999, 65535  # One is masked, and the other invalid.
MISSING, CUT = 3, 100
LISTS = {"pixels_above": CUT, "peaks": True, "peak_snr": 6}

pytestmark = pytest.mark.filterwarnings("ignore:of .* frames, 0 failed")


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.poni").write_text(PONI)
    np.save("mask.npy", MASK)
    write_data(tmp_path / "a.h5", FRAMES, unwritten=[MISSING])


@pytest.fixture
def integrate(cpu_client):
    usual = {"poni": "a.poni", "bins": BINS, "mask": "mask.npy", "server": cpu_client}
    return lambda scan="a.h5", **options: powderd.integrate(scan, **usual | options)


@pytest.fixture
def unsplit(routed_client):
    return routed_client.register("a.poni", shape=SHAPE, bins=BINS, mask=MASK, split="no")


def bright(frame):
    rows, columns = np.nonzero((frame > CUT) & (frame != 65535) & (MASK == 0))
    return list(zip(rows, columns, frame[rows, columns], strict=True))


def check_lists(pixels, peaks, numbers=range(6)):
    assert len(pixels) == len(peaks) == len(numbers)
    for number, own_pixels, own_peaks in zip(numbers, pixels, peaks, strict=True):
        is_stored = int(number) != MISSING
        assert own_pixels.tolist() == bright(FRAMES[number]) * is_stored
        places = np.column_stack([own_peaks.row, own_peaks.col])
        np.testing.assert_allclose(places, SPOTS[number][: None if is_stored else 0], 0, 0.1)
        assert (own_peaks.intensity > 20 * own_peaks.sigma).all()


def assert_same(found, expected):
    for ours, theirs in zip((found, *found.others), (expected, *expected.others), strict=True):
        assert (ours.outputs.keys(), ours.lists.keys()) == (
            theirs.outputs.keys(),
            theirs.lists.keys(),
        )
        for name, values in theirs.outputs.items():
            np.testing.assert_array_equal(getattr(ours, name), values, name, strict=True)
        for name, lists in theirs.lists.items():
            own = ours.lists[name]
            assert own.frame_shape == SHAPE
            np.testing.assert_array_equal([own.counts, own.found], [lists.counts, lists.found])
            np.testing.assert_array_equal(own.joined(), lists.joined(), name, strict=True)


def test_a_scan_gives_its_clipped_pattern_with_the_plain_one_and_its_lists(integrate):
    result = integrate(**LISTS, with_pattern=True, error_model="poisson", std=True)
    check_lists(result.pixels, result.peaks)
    assert result.pixels[0].intensity.dtype == np.uint16
    assert result.peaks.found.tolist() == [8, 0, 3, 0, 1, 6]
    options = {"mask": MASK, "error_model": "poisson", "method": ("no", "csr", "cython")}
    clipped, plain = (
        each(FRAMES[2], BINS, **options) for each in (pyfai().sigma_clip, pyfai().integrate1d)
    )
    for found, expected in [(result, clipped), (result.others[0], plain)]:
        for name in ("intensity", "sigma", "std"):
            np.testing.assert_allclose(getattr(found, name)[2], getattr(expected, name), 5e-6)
    np.testing.assert_array_equal(result.clipped[2], plain.count - clipped.count)
    with pytest.raises(AttributeError, match="has no peaks; see the option `peaks`"):
        _ = result.others[0].peaks


def test_a_geometry_that_pyfai_builds_is_clipped_too(integrate):
    unit = "log(1+q.nm)_None"
    result = integrate(
        poni=pyfai(), unit=unit, sigma_clip=5, error_model="poisson", with_pattern=True
    )
    options = {
        "mask": MASK,
        "unit": unit,
        "error_model": "poisson",
        "method": ("no", "csr", "cython"),
    }
    for found, call in [(result, pyfai().sigma_clip), (result.others[0], pyfai().integrate1d)]:
        np.testing.assert_allclose(found.intensity[2], call(FRAMES[2], BINS, **options)[1], 5e-6)


def test_lists_are_picked_as_the_rows_of_an_array_are(integrate):
    result = pickle.loads(pickle.dumps(integrate(**LISTS)))
    numbers = np.arange(6)
    for rows in (slice(1, 5), slice(None, None, -2), [5, 0, 0], [], result.peaks.found > 2):
        pixels, peaks = result.pixels[rows], result.peaks[rows]
        check_lists(pixels, peaks, numbers[rows])
        assert pixels.joined().tolist() == [entry for own in pixels for entry in own.tolist()]
    assert result.pixels[np.int64(-1)].tolist() == bright(FRAMES[5])
    with pytest.raises(IndexError):
        result.peaks[6]
    with pytest.raises(TypeError, match="picked by their rows"):
        result.peaks["row"]


def test_a_stream_gives_lists_in_batches_and_whole(unsplit):
    frames = [None if number == MISSING else frame for number, frame in enumerate(FRAMES)]
    batches = list(unsplit.stream(iter(frames), **LISTS))
    check_lists(
        *([own for each in batches for own in each.lists[name]] for name in ("pixels", "peaks"))
    )
    whole = unsplit.integrate(powderd.chunks("a.h5"), **LISTS, with_pattern=True)
    np.testing.assert_array_equal(whole.others[0].intensity, unsplit.integrate(frames).intensity)
    check_lists(whole.pixels, whole.peaks)
    assert whole.pixels[0].intensity.dtype == np.uint16
    bins = list(clip(FRAMES[2], ["poisson", "azimuthal"]))
    np.testing.assert_allclose(whole.intensity[2], [s.sum() / n.sum() for s, n, _ in bins], 5e-6)
    assert whole.clipped[2].sum() == (MASK == 0).sum() - sum(len(s) for s, _, _ in bins)
    nothing = unsplit.integrate([], dtype="u2", **LISTS)
    assert len(nothing.peaks) == len(nothing.pixels.joined()) == 0


@pytest.mark.parametrize(("dtype", "factor"), [("i1", 0.06), ("i4", 2**19 + 1), ("f4", 1.1)])
def test_listed_pixels_keep_their_type_and_value(unsplit, dtype, factor):
    frame = np.minimum(FRAMES[2] * float(factor), 2000 * factor).astype(dtype)
    unsplit.integrate([None, frame], pixels_above=CUT).save("out.h5")
    pixels = powderd.load("out.h5").pixels[1]
    assert pixels.intensity.dtype == dtype and len(pixels) and pixels.tolist() == bright(frame)


def test_a_stream_of_two_pixel_types_lists_the_values_of_both(unsplit):
    halves = FRAMES[2] + np.float32(0.5)
    pixels = unsplit.integrate([halves, powderd.chunks("a.h5")[2:3]], pixels_above=CUT).pixels
    assert [own.tolist() for own in pixels] == [bright(halves), bright(FRAMES[2])]


@pytest.mark.parametrize("way", ["integrate", "output", "stream", "load"])
def test_a_list_that_is_cut_says_so(integrate, cpu_client, powder, cpu_daemon, way):
    options = LISTS | {"max_peaks": 3, "max_pixels": 10}
    with pytest.warns(UserWarning, match="max_(peaks|pixels)") as caught:
        if way == "stream":
            geometry = cpu_client.register("a.poni", shape=SHAPE, bins=BINS, mask=MASK, split="no")
            result = geometry.integrate(powderd.chunks("a.h5"), **options)
        elif way == "load":
            powder(
                *f"integrate a.h5 --poni a.poni --bins {BINS} --mask mask.npy -o out.h5".split(),
                *f"--pixels-above {CUT} --max-pixels 10 --peaks --peak-snr 6 --max-peaks 3".split(),
                *("--server", cpu_daemon.address),
                check=None,
            )
            result = powderd.load("out.h5")
        else:
            result = integrate(**options, output="out.h5" if way == "output" else None)
    for name in ("max_peaks", "max_pixels"):
        assert sum(name in str(each.message) for each in caught) == 1
    assert result.peaks.found.tolist() == [8, 0, 3, 0, 1, 6]
    assert result.peaks.counts.tolist() == [3, 0, 3, 0, 1, 3]
    assert np.flatnonzero(result.peaks.overflowed).tolist() == [0, 5]
    assert result.pixels[0].tolist() == bright(FRAMES[0])[:10]
    assert result.pixels.found[0] == len(bright(FRAMES[0]))
    assert (
        result.plot("peaks", ax=Figure().add_subplot()).get_title()
        == "Frame 0: the first 3 of 8 peaks"
    )


@pytest.mark.filterwarnings("ignore:.*max_peaks")
@pytest.mark.parametrize(
    "options",
    [
        LISTS | {"with_pattern": True, "error_model": "hybrid", "sums": True, "max_peaks": 4},
        LISTS | {"map": (2, 3), "snake": True},
        {"pixels_above": CUT, "azimuth_bins": 4, "error_model": "azimuthal"},
        {"median": True, "with_pattern": True, "error_model": "poisson", "std": True},
        {"quantiles": (0.25, 0.75), "frames": slice(1, 6, 2)},
        {"sigma_clip": 4, "clip_rounds": 2, "merge": 4, "error_model": "azimuthal"},
    ],
)
def test_a_saved_result_is_the_commands_file_and_loads_whole(integrate, options, monkeypatch):
    result, written = integrate(**options), integrate(**options, output="job.h5")
    assert_same(written, result)
    if "snake" in options:
        check_lists(result.pixels, result.peaks, [0, 1, 2, 5, 4, 3])
    monkeypatch.setattr(_load, "_LARGEST_READ", 0)
    for number, source in enumerate((result, powderd.load("job.h5"))):
        source.save(f"{number}.h5")
        assert content(f"{number}.h5") == content("job.h5")


def test_text_takes_the_clipped_pattern_alone(integrate):
    result = integrate(FRAMES[2], **LISTS, with_pattern=True)
    result.save("out.dat")
    np.testing.assert_allclose(np.loadtxt("out.dat")[:, 1], result.intensity[0], 1e-6)


def test_the_lists_of_an_unfinished_file_end_with_its_rows(integrate):
    integrate(**LISTS, output="out.h5")
    with h5py.File("out.h5", "a") as file:
        file["entry/frames/status"][3:] = 255
    result = powderd.load("out.h5", partial=True)
    check_lists(result.pixels, result.peaks, range(3))


def test_xarray_has_the_lists_with_their_frames(integrate):
    data = integrate(**LISTS, frames=slice(2, 6), keep={"peak": 1}).to_xarray()
    assert (
        data["peaks_found"].values.tolist() == data["peaks_counts"].values.tolist() == [3, 0, 1, 6]
    )
    last = data.isel(pixel=data["pixels_frame"].values == 5)
    columns = (last[f"pixels_{name}"].values for name in ("row", "col", "intensity"))
    assert list(zip(*columns, strict=True)) == bright(FRAMES[5])
    assert data["clipped"].dims == ("frame", "radial") and "kept_peak" in data.coords


def test_dask_gives_lazy_lists(integrate, cpu_daemon):
    dask = pytest.importorskip("dask")
    from powderd.dask import integrate as lazily

    options = {"server": cpu_daemon.address, "frames_per_task": 4, "bins": BINS, "mask": MASK}
    patterns = lazily(
        ["a.h5"] * 2, "a.poni", **options, **LISTS, with_pattern=True, float_type="f4"
    )
    pixels, peaks, found, cut, intensity = dask.compute(
        *(patterns.pixels.rows, patterns.peaks[:], patterns.peaks.found),
        *(patterns.peaks.overflowed, patterns.intensity),
    )
    check_lists(pixels, peaks, [*range(6)] * 2)
    assert found.tolist() == [8, 0, 3, 0, 1, 6] * 2 and not cut.any()
    np.testing.assert_array_equal(intensity[6:], integrate(**LISTS).intensity)
    plain = integrate(split="no").intensity
    np.testing.assert_array_equal(patterns.others[0].intensity[:6].compute(), plain)
    assert patterns.pixels[8].compute().tolist() == bright(FRAMES[2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sigma_clip": 5}, "split"),
        ({"sigma_clip": 5, "median": True}, "sigma_clip.*median|median.*sigma_clip"),
        ({"quantiles": (25, 75)}, "0.25"),
        ({"median": True, "error_model": "azimuthal"}, "azimuthal"),
        ({"pixels_above": 1, "merge": 2}, "merge"),
        ({"std": True}, "error_model"),
        ({"outputs": ["std"]}, "needs an error_model"),
    ],
)
def test_a_stream_refuses_by_the_keywords_names(cpu_client, options, message):
    geometry = cpu_client.register("a.poni", shape=SHAPE, bins=BINS)
    with pytest.raises(InvalidInputError, match=message):
        geometry.integrate(FRAMES, **options)


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"sigma_clip": 5}, "Clipped mean"),
        ({"median": True}, "Median"),
        ({"quantiles": (0.1, 0.6)}, "Quantiles 0.1 to 0.6"),
    ],
)
def test_a_pattern_is_drawn_over_the_plain_one(integrate, options, name):
    for output in (None, "out.h5"):
        result = integrate(**options, with_pattern=True, output=output)
        ax = result.plot(row=2, ax=Figure().add_subplot())
        assert [text.get_text() for text in ax.get_legend().texts] == ["Plain mean", name]
        expected = [result.others[0].intensity[2], result.intensity[2]]
        np.testing.assert_array_equal([line.get_ydata() for line in ax.lines], expected)
        assert result.others[0].plot(row=2, ax=Figure().add_subplot()).get_legend() is None


def test_peaks_are_drawn_where_they_lie_and_counted_beside_a_waterfall(integrate, capsys):
    result = integrate(peaks=True, peak_snr=6, output="out.h5")
    plot(result, Request(row=2), figure := Figure())
    ax = next(each for each in figure.axes if each.get_title() == "Frame 2: 3 peaks")
    drawn = sorted(np.round(ax.collections[0].get_offsets()[:, ::-1]).tolist())
    assert drawn == SPOTS[2].tolist() and ax.yaxis_inverted()
    plot(result, Request(), figure := Figure())
    ax = next(each for each in figure.axes if each.get_xlabel() == "Peaks found")
    np.testing.assert_array_equal(ax.lines[0].get_xdata(), [8, 0, 3, np.nan, 1, 6])
    assert main(["plot", "out.h5", "--kind", "peaks", "--row", "1", "-o", "none.png"]) == 0
    assert imread("none.png").std() > 0
    assert main(["plot", "out.h5", "--kind", "pixels", "-o", "a.png"]) == 1
    assert "--pixels-above" in capsys.readouterr().err


@pytest.mark.parametrize(
    "flags",
    ["azimuthal", "azimuthal --split no --bins 2000", "azimuthal --azimuth-bins 4", "hybrid"],
)
def test_verify_checks_the_new_errors(cpu_daemon, capsys, flags):
    line = f"verify a.h5 --poni a.poni --server {cpu_daemon.address} --error-model {flags}"
    assert main(line.split()) == 0
    assert ", sigma " in capsys.readouterr().out


@pytest.mark.parametrize("flags", ["--sigma-clip 5", "--median", "--quantiles 0 1", "--peaks"])
def test_verify_refuses_what_is_no_plain_mean(capsys, flags):
    with pytest.raises(SystemExit, match="2"):
        main(["verify", "a.h5", "--poni", "a.poni", *flags.split()])
    assert f"{flags.split()[0]}: verify compares only plain means" in capsys.readouterr().err
