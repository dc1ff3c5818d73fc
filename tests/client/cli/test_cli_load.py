"""`powderd.load` and the plots, on files of `powder integrate` and on files of format version 1."""

import shutil

import h5py
import numpy as np
import pytest
from cli_job import GENERIC, SHAPE, random_frames
from matplotlib.figure import Figure
from matplotlib.image import imread

import powderd
from support.chunks import encode

OUTPUTS = ["intensity", "sigma", "sum_signal", "sum_normalization", "count", "sum_variance"]


def write_version_1(path, intensity, status, **options):
    """A bridge's file by the documented layout, with no code of ours. This must never change."""
    rows, bins = intensity.shape
    with h5py.File(path, "w") as file:
        file.attrs["powderd_format_version"] = 1
        entry = file.create_group("entry")
        entry["definition"] = "NXazint1d"
        entry.create_dataset("data/I", data=intensity, **options)
        entry["data/radial_axis"] = np.linspace(1.0, 9.0, bins)
        entry["data/radial_axis"].attrs["pyfai_unit"] = "2th_deg"
        entry["frames/index"] = 100 + np.arange(rows, dtype="i8")
        entry["frames/status"] = np.array(status, "u1")
        entry["frames/invalid_pixels"] = np.full(rows, 2, "u8")
        entry["frames/start_time"] = 0.5 * np.arange(rows)
        entry["frames/stop_time"] = 0.5 * np.arange(rows) + 0.25
        entry["frames/exposure_time"] = np.full(rows, 0.25)
        entry["instrument/monochromator/wavelength"] = 0.5
        entry["reduction/input/merge"] = 1
        entry["reduction/input/mask"] = ["detector"]
    return path


def draw(result, *kind, **options):
    ax = Figure().add_subplot()
    assert result.plot(*kind, ax=ax, **options) is ax
    ax.figure.draw_without_rendering()
    return ax


def test_a_file_of_format_version_1_opens_also_with_later_additions(tmp_path):
    intensity = np.arange(12, dtype="f4").reshape(4, 3)
    path = write_version_1(tmp_path / "a.h5", intensity, [0, 5, 2, 77], maxshape=(None, 3))
    with h5py.File(path, "r+") as file:
        file["entry/frames/later"] = file["entry/later/field"] = 1
    result = powderd.load(path)
    np.testing.assert_array_equal(result.intensity, intensity)
    assert (list(result.radial), result.unit, result.azimuthal) == ([1, 5, 9], "2th_deg", None)
    assert (list(result.index), list(result.status)) == ([100, 101, 102, 103], [0, 5, 2, 77])
    failures = [(error.index, error.message) for error in result.errors]
    assert failures == [(101, "dropped"), (102, "missing"), (103, "status 77")]
    times = result.start_time, result.stop_time, result.exposure_time
    assert [column[1] for column in times] == [0.5, 0.75, 0.25]
    assert (result.wavelength, result.settings["mask"]) == (0.5e-10, ["detector"])


def test_a_loaded_result_equals_a_live_one(job, cpu_client):
    frames, monitor = job.write(random_frames(7)), [1, 2, 0, 4, 0, 0, 7]
    flags = "--bins 9 --azimuth-bins 4 --with-pattern --sums --error-model poisson --merge 2"
    flags += " --float-type float64 --max-valid 11"
    job.run(*flags.split(), "--monitor", job.save("i0.h5", monitor), check=3)
    assert powderd.load(job.out).entry == "azint1d"
    for entry, azimuth_bins in [("azint1d", None), ("azint2d", 4)]:
        geometry = cpu_client.register(job.poni, shape=SHAPE, bins=9, azimuth_bins=azimuth_bins)
        options = {"error_model": "poisson", "merge": 2, "float_type": "float64", "max_valid": 11}
        live = geometry.integrate(
            encode(frames), dtype="u2", outputs=OUTPUTS, monitor=monitor, **options
        )
        loaded = powderd.load(job.out, entry)
        rest = ["radial", "azimuthal", "unit", "index", "status", "good_frames", "invalid_pixels"]
        for name in OUTPUTS + rest:
            np.testing.assert_array_equal(getattr(loaded, name), getattr(live, name), name)
        assert [(error.index, error.status) for error in loaded.errors] == [(2, 3), (4, 3), (5, 3)]
        np.testing.assert_array_equal(loaded.monitor, [3, 4, np.nan, 7])
        assert (loaded.settings["geometry"], loaded.settings["poni"]) == (geometry.name, GENERIC)
        assert loaded.entries == ("azint1d", "azint2d")
        assert draw(live).get_ylabel() == draw(loaded).get_ylabel()
    with pytest.raises(powderd.InvalidInputError, match="only azint1d, azint2d"):
        powderd.load(job.out, "cake")


@pytest.mark.parametrize(("chunks", "kind"), [(None, np.memmap), ((64, 1000), h5py.Dataset)])
def test_a_huge_file_is_read_only_as_it_is_used(tmp_path, chunks, kind):
    rows = 100_000
    path = write_version_1(tmp_path / "a.h5", np.zeros((1, 1000)), np.zeros(rows))
    with h5py.File(path, "r+") as file:
        for name, shape, options in [
            ("data/I", (rows, 1000), {"dtype": "f4", "chunks": chunks}),
            ("frames/invalid_pixels", (rows,), {"dtype": "u8"}),
        ]:
            del file["entry"][name]
            file["entry"].create_dataset(name, shape, **options)
        file["entry/data/I"][rows - 50] = 3
        del file["entry/frames/index"]
        file["entry/frames/index"] = np.arange(rows)
    result = powderd.load(path)
    assert (type(result.intensity), result.intensity.shape) == (kind, (rows, 1000))
    assert list(result.intensity[-51:-48, 7]) == [0, 3, 0]
    ax = draw(result, radial_range=(1, 1.1))
    assert (ax.images[0].get_array()[-1, 0], "one row in 50 " in ax.get_ylabel()) == (3, True)
    path.unlink()


def test_what_is_no_finished_result_is_refused(job):
    job.write(random_frames(4))
    job.run("--map", 2, 2)
    whole = job["data/I"]

    def altered(change):
        with h5py.File(shutil.copy(job.out, job.folder / "x.h5.partial"), "r+") as file:
            change(file)
        return job.folder / "x.h5.partial"

    path = altered(lambda file: file.attrs.modify("powderd_format_version", 2))
    with pytest.raises(powderd.UnsupportedError, match=r"format version 2.*upgrade"):
        powderd.load(path)
    path = altered(lambda file: file["entry/frames/status"].__setitem__(3, 255))
    with pytest.raises(powderd.InvalidInputError, match=r"unfinished.*--resume"):
        powderd.load(path)
    np.testing.assert_array_equal(powderd.load(path, partial=True).intensity, whole[:3])

    def as_a_killed_bridge_leaves_it(file):
        file.attrs["powderd_unfinished"] = True
        file["entry/frames/index"][:] = [10, 0, 0, 13]

    path = altered(as_a_killed_bridge_leaves_it)
    with pytest.raises(powderd.InvalidInputError, match="unfinished"):
        powderd.load(path)
    assert list(powderd.load(path, partial=True).index) == [10, 11, 12, 13]
    with pytest.raises(FileNotFoundError, match=r"x\.h5\.partial is there"):
        powderd.load(job.folder / "x.h5")
    (job.folder / "cut.h5").write_bytes(job.out.read_bytes()[:5000])
    for path, cause in [
        (job.scan, "not a result file"),
        (job.poni, "not an HDF5"),
        (job.folder, "not an HDF5"),
        (job.folder / "cut.h5", "truncated"),
    ]:
        with pytest.raises(powderd.InvalidInputError, match=cause):
            powderd.load(path)


def test_a_pattern_has_its_error_band_and_a_waterfall_shows_failed_frames(job):
    job.write(random_frames(4))
    job.save("i0.h5", [0, 1, 1, 1])
    job.run("--bins", 20, "--error-model", "poisson", "--monitor", "i0.h5", check=3)
    result = powderd.load(job.out)
    ax = draw(result, "pattern")
    assert (ax.get_title(), ax.get_xlabel()) == ("Frame 1", "$q$ (nm$^{-1}$)")
    np.testing.assert_array_equal(ax.lines[0].get_xydata().T, [result.radial, result.intensity[1]])
    band = ax.collections[0].get_paths()[0].vertices
    edges = band[band[:, 0] == result.radial[5], 1]
    spread = [result.intensity[1, 5] + sign * result.sigma[1, 5] for sign in (-1, 1)]
    np.testing.assert_allclose(np.sort(edges), spread, rtol=1e-6)
    assert draw(result, row=-1, log=True).get_yscale() == "log"
    image = draw(result).images[0]
    np.testing.assert_array_equal(image.get_array().filled(np.nan), result.intensity)
    assert image.get_extent()[2:] == [-0.5, 3.5]
    for kind, options, cause in [
        ("cake", {}, "waterfall or pattern"),
        (None, {"row": 0}, "status is 3"),
        (None, {"row": 4}, "no row 4"),
        (None, {"radial_range": (-2, -1)}, "no bin lies"),
    ]:
        with pytest.raises(powderd.InvalidInputError, match=cause):
            draw(result, kind, **options)


def test_a_cake_and_a_map(job):
    job.write(random_frames(6))
    job.run("--bins", 20, "--azimuth-bins", 6, "--map", 2, 3, "--snake")
    result = powderd.load(job.out)
    np.testing.assert_array_equal(result.as_map(), job["map/data/I"])
    assert result.as_map(result.index).tolist() == [[0, 1, 2], [5, 4, 3]]
    cake = draw(result, row=3)
    np.testing.assert_array_equal(cake.images[0].get_array(), result.intensity[3])
    assert cake.get_title() == "Frame 5"
    means = draw(result, radial_range=result.radial[[4, 6]]).images[0].get_array()
    reached = np.where(result.unreached, np.nan, result.as_map())
    np.testing.assert_allclose(means, np.nanmean(reached[..., 4:7], (2, 3)), rtol=1e-6)


def test_a_plot_of_one_bin_spans_that_bin(job, cpu_client):
    frames = job.write(random_frames(2))
    job.run("--bins", 8, "--radial-range", 2, 4)
    for kind in ("pattern", "waterfall"):
        ax = draw(powderd.load(job.out), kind, radial_range=(2.3, 2.4))
        np.testing.assert_allclose(ax.get_xlim(), (2.25, 2.5), 1e-6)

    flags = "--force --bins 1 --radial-range 2 2.1 --azimuth-bins 1 --azimuth-range 150 -150"
    job.run(*flags.split())
    ax = draw(powderd.load(job.out))
    np.testing.assert_allclose([ax.get_xlim(), ax.get_ylim()], [(2, 2.1), (150, 210)], 1e-6)

    # A live result has only the centre.
    geometry = cpu_client.register(job.poni, shape=SHAPE, bins=1, radial_range=(2, 2.1))
    for kind in ("pattern", "waterfall"):
        ax = draw(geometry.integrate(frames), kind)
        assert [label.get_text() for label in ax.get_xticklabels()] == ["2.05"]
        assert 2 < min(ax.get_xlim()) < max(ax.get_xlim()) < 2.1


@pytest.mark.parametrize("cake", [[], ["--azimuth-bins", 3]])
def test_bins_that_no_pixel_reaches_are_blank(job, cake):
    job.write(random_frames(4))
    job.run("--bins", 9, "--radial-range", 0, 90, "--map", 2, 2, *cake)
    result = powderd.load(job.out)
    reference = job.pyfai(np.ones(SHAPE), 9, 3 if cake else None, radial_range=(0, 90))
    unreached = reference.count == 0
    assert 0 < unreached.sum() < unreached.size
    object.__setattr__(result, "unreached", unreached)

    means = result.as_map()[:, :, ~unreached].mean(-1)
    np.testing.assert_allclose(draw(result, "map").images[0].get_array(), means, rtol=1e-6)
    image = draw(result, "cake" if cake else "waterfall").images[0].get_array()
    assert (image.mask == unreached).all()
    if not cake:
        np.testing.assert_array_equal(np.isnan(draw(result, row=0).lines[0].get_ydata()), unreached)


@pytest.mark.parametrize("value", [0, 1, np.nan])
@pytest.mark.parametrize("shape", [(1, 1), (3, 1), (3, 4)])
def test_flat_and_tiny_results_are_drawn(tmp_path, value, shape):
    result = powderd.load(write_version_1(tmp_path / "a.h5", np.full(shape, value), [0] * shape[0]))
    assert draw(result, "waterfall", log=True).images[0].get_array().shape == shape
    assert len(draw(result, "pattern", log=True).lines[0].get_xdata()) == shape[1]


def test_the_command_writes_a_picture_and_replaces_nothing(job, python_powderd):
    job.write(random_frames())
    job.run("--bins", 20)
    picture = job.folder / "out.png"
    python_powderd("plot", job.out, "-o", picture)
    waterfall = imread(picture)
    assert len(np.unique(waterfall.reshape(-1, 4), axis=0)) > 50
    assert "--force" in python_powderd("plot", job.out, "-o", picture, check=1).stderr
    python_powderd("plot", job.out, "-o", picture, "--force", "--row", 1, "--log")
    assert imread(picture).mean() > waterfall.mean()
    assert "the input" in python_powderd("plot", job.out, "-o", job.out, "--force", check=1).stderr
