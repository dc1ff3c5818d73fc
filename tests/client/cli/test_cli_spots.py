"""Azimuthal errors, clipping and medians against pyFAI, and what does not go with them."""

import h5py
import numpy as np
import pyFAI
import pytest
from nexusformat.nexus.validate import validate_application
from numpy.testing import assert_allclose, assert_array_equal
from silx.io import nxdata
from spotty_scans import spotty_frames

from support.chunks import write_scan

BINS = ["--bins", 20]
FRAMES = spotty_frames(4)[0]


@pytest.fixture
def job(job):
    job.write(FRAMES)
    return job


def clip(job, frame, model="poisson", **options):
    # pyFAI's compiled engines only approximate the azimuthal variance.
    method = ("no", "csr", "python" if model == "azimuthal" else "cython")
    return pyFAI.load(str(job.poni)).sigma_clip(
        frame, 20, error_model=model, method=method, **options
    )


def median(job, frame, split="bbox", **options):
    method = (split, "csr", "cython")
    return pyFAI.load(str(job.poni)).medfilt1d_ng(frame, 20, method=method, **options)


def test_azimuthal_errors_come_with_the_spread(device_job):
    job = device_job
    job.write(FRAMES)
    job.run(*BINS, "--split", "no", "--error-model", "azimuthal", "--sums")
    expected = pyFAI.load(str(job.poni)).integrate1d(
        FRAMES[1], 20, error_model="azimuthal", method=("no", "csr", "python")
    )
    assert_allclose(job["data/I_errors"][1], expected.sem, 5e-6)
    assert_allclose(job["data/std"][1], expected.std, 5e-6)
    assert_allclose(job["sums/normalization2"][1], expected.sum_normalization2, 5e-6)


def test_the_spread_of_another_model_is_stored_if_asked(job):
    job.run(*BINS, "--error-model", "poisson", "--std")
    assert_allclose(job["data/std"][0], job.pyfai(FRAMES[0], 20, error_model="poisson").std, 1e-6)


@pytest.mark.parametrize("model", ["poisson", "azimuthal"])
def test_clipping_gives_pyfais_pattern_beside_the_plain_one(device_job, model):
    job = device_job
    job.write(FRAMES)
    flags = ["--sigma-clip", 4, "--clip-rounds", 2, "--error-model", model, "--with-pattern"]
    job.run(*BINS, *flags, "--monitor", job.save("i0.h5", [1, 2, 3, 4]))
    for row, frame in enumerate(FRAMES):
        expected = clip(job, frame, model, thres=4, max_iter=2, normalization_factor=row + 1)
        plain = job.pyfai(frame, 20, split="no", normalization_factor=row + 1)
        assert_allclose(job["data/I"][row], expected.intensity, 5e-6)
        assert_allclose(job["data/I_errors"][row], expected.sem, 5e-6)
        assert_array_equal(job["data/clipped"][row], plain.count - expected.count)
        assert_allclose(job["azint1d_2/data/I"][row], plain.intensity, 1e-6)
    assert job["data/clipped"].sum() > 0
    averages = [job[f"{entry}/reduction/average"] for entry in ("azint1d", "azint1d_2")]
    assert averages == [b"clipped mean", b"mean"]


@pytest.mark.parametrize("merging", [["--merge", 2], ["--group-by", "pair.h5"]])
def test_merged_frames_are_clipped_one_by_one(job, merging):
    job.save("pair.h5", [0, 0, 1, 1])
    job.run(*BINS, "--sigma-clip", 5, "--error-model", "poisson", "--std", *merging)
    parts = [clip(job, frame) for frame in FRAMES[2:]]
    signal, normalization, variance, squares = (
        sum(getattr(part, f"sum_{name}") for part in parts)
        for name in ("signal", "normalization", "variance", "normalization2")
    )
    kept = sum(part.count for part in parts)
    assert_allclose(job["data/I"][1], signal / normalization, 5e-6)
    assert_allclose(job["data/std"][1], np.sqrt(variance / squares), 5e-6)
    assert job["data/clipped"][1].sum() == FRAMES[2:].size - kept.sum()


@pytest.mark.parametrize(
    ("flags", "percentile"), [(["--median"], 50), (["--quantiles", 0.25, 0.75], (25, 75))]
)
def test_medians_and_quantiles_are_pyfais(device_job, flags, percentile):
    job = device_job
    # pyFAI orders equal values arbitrarily.
    frames = job.write((FRAMES + np.random.default_rng(0).random(FRAMES.shape)).astype("f4"))
    job.run(*BINS, *flags)
    for row, frame in enumerate(frames):
        expected = median(job, frame, percentile=percentile)
        assert_allclose(job["data/I"][row], expected.intensity, 5e-6)


def test_a_background_is_clipped_like_the_sample(job):
    buffer = spotty_frames(2, mean=5, seed=1)[0]
    with h5py.File(job.folder / "buffer.h5", "w") as file:
        write_scan(file, "entry/data/data", buffer)
    job.run(
        *BINS, "--peaks", "--error-model", "poisson", "--with-pattern", "--background", "buffer.h5"
    )
    for entry, reduce in [
        ("azint1d", lambda frame: clip(job, frame)),
        ("azint1d_2", lambda frame: job.pyfai(frame, 20, split="no")),
    ]:
        a, b = map(reduce, buffer)
        mean = (a.sum_signal + b.sum_signal) / (a.sum_normalization + b.sum_normalization)
        assert_allclose(job[f"{entry}/background/I"], mean, 5e-6)
        assert_allclose(job[f"{entry}/data/I"][0] + mean, reduce(FRAMES[0]).intensity, 5e-6)


def test_the_medians_of_a_background_weigh_as_much_as_their_monitors(job):
    buffer = spotty_frames(2, mean=5, seed=1)[0]
    with h5py.File(job.folder / "buffer.h5", "w") as file:
        write_scan(file, "entry/data/data", buffer)
    monitors = ["--monitor", 1, "--background-monitor", job.save("i0.h5", [1, 3])]
    job.run(*BINS, "--median", "--background", "buffer.h5", *monitors)
    mean = sum(median(job, frame).intensity for frame in buffer) / 4
    assert_allclose(job["background/I"], mean, 5e-6)
    assert_allclose(job["data/I"][0] + mean, median(job, FRAMES[0]).intensity, 5e-6)


def test_regions_are_measured_on_the_clipped_pattern(job):
    job.run(*BINS, "--sigma-clip", 5, "--with-pattern", "--roi", "all", 5, 40)
    q, pattern = job["data/radial_axis"], job["data/I"][0]
    q, pattern = (values[(q >= 5) & (q <= 40)] for values in (q, pattern))
    net = pattern - np.interp(q, q[[0, -1]], pattern[[0, -1]])
    assert job["regions/all/area"][0] == pytest.approx(np.trapezoid(net, q), abs=1e-3)


@pytest.mark.parametrize(
    ("flags", "words"), [("--sigma-clip 5", "clipped mean"), ("--median", "median")]
)
def test_text_files_say_their_average_and_are_exported_alike(job, powder, flags, words):
    flags = [*BINS, *flags.split(), "--unit", "2th_deg", "--frames", ":1"]
    job.run(*flags, "--error-model", "poisson-counts", "--sums")
    powder("export", job.out, "-o", job.folder / "exported.dat")
    expected, job.out = job["data/I"][0], job.folder / "direct.dat"
    job.run(*flags)
    assert f"# Average: {words}\n" in job.out.read_text()
    assert job.out.read_text() == (job.folder / "exported.dat").read_text()
    assert_array_equal(np.loadtxt(job.out, "f4")[:, 1], expected)


@pytest.mark.parametrize(
    ("flags", "entries"),
    [
        ("--peaks --pixels-above 99 --error-model hybrid --sums --map 2 2 --snake", [""]),
        ("--median --with-pattern --pixels-above 99", ["/azint1d", "/azint1d_2"]),
    ],
)
def test_files_are_valid_and_open_on_their_plot(job, flags, entries):
    job.run(*BINS, *flags.split())
    for entry in entries:
        assert tuple(validate_application(str(job.out), f"/entry{entry}")) == (0, 0)
    with h5py.File(job.out) as file:
        plot = nxdata.get_default(file)
        assert plot.is_valid, plot.issues
        assert plot.signal == file["entry/data/I"]


def test_registered_geometries_are_reduced_or_refused(job, cpu_client):
    def register(**options):
        geometry = cpu_client.register(job.poni, shape=FRAMES.shape[1:], bins=20, **options)
        return ["--geometry", geometry.name]

    job.run(*register(split="no"), "--peaks", "--error-model", "poisson", "--with-pattern")
    assert_allclose(job["data/I"][0], clip(job, FRAMES[0]).intensity, 5e-6)
    assert_allclose(job["azint1d_2/data/I"][0], job.pyfai(FRAMES[0], 20, split="no")[1], 1e-6)
    assert "is a cake" in job.refusal(*register(azimuth_bins=4), "--median", check=2)
    assert "split" in job.refusal(*register(), "--sigma-clip", 5)


def test_only_the_options_in_use_are_recorded(job):
    def recorded(*flags):
        job.run(*BINS, *flags)
        with h5py.File(job.out) as file:
            return {name: item[()] for name, item in file["entry/reduction/input"].items()}

    plain, found = recorded("--split", "no"), recorded("--peaks", "--peak-snr", 4)
    assert {name: found[name] for name in found.keys() - plain.keys()} == {
        "sigma_clip": 5,
        "clip_rounds": 5,
        "peaks": True,
        "peak_snr": 4,
        "peak_noise": 1,
        "peak_patch": 3,
        "peak_connected": 2,
        "max_peaks": 10000,
    }
    assert found["split"] == b"no" and "max_pixels" not in plain


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--sigma-clip -1", "--sigma-clip: -1 is not a finite number from 0 up"),
        ("--sigma-clip 3 --split bbox", "--sigma-clip keeps or drops whole pixels"),
        ("--sigma-clip 3 --median", "--median excludes --sigma-clip"),
        ("--sigma-clip 3 --azimuth-bins 4", "--sigma-clip works along whole rings"),
        ("--sigma-clip 3 --clip-rounds 101", "--clip-rounds: '101' is not a whole number"),
        ("--sigma-clip 3 --bins 100001", "--sigma-clip takes up to 100000 bins, not 100001"),
        ("--median --bins 100001", "--median takes up to 100000 bins"),
        ("--quantiles 0 1 --bins 100001", "--quantiles takes up to 100000 bins"),
        ("--peaks --bins 100001", "--peaks takes up to 100000 bins, not 100001; give fewer --bins"),
        ("--clip-rounds 3", "--clip-rounds requires --sigma-clip or --peaks"),
        ("--median --quantiles 0 1", "--median excludes --quantiles"),
        ("--median --error-model azimuthal", "--median excludes --error-model azimuthal"),
        ("--median --merge 2", "--median excludes --merge"),
        ("--quantiles 25 75", "25 % is 0.25"),
        ("--quantiles 0.6 0.4", "the lower one first"),
        ("--quantiles 0 1 --peaks", "--quantiles excludes --peaks"),
        ("--peaks --group-by x", "--peaks makes a list for each frame, so it excludes --group-by"),
        ("--peaks --peak-patch 4", "--peak-patch: '4' is not an odd number"),
        ("--peaks --peak-connected 10", "--peak-connected: a patch has only 9 pixels"),
        ("--peak-snr 4", "--peak-snr requires --peaks"),
        ("--pixels-above nan", "--pixels-above: nan is not a finite number"),
        ("--pixels-above 9 --merge 2", "--pixels-above makes a list for each frame"),
        ("--max-pixels 9", "--max-pixels requires --pixels-above"),
        ("--with-pattern", "--with-pattern requires --azimuth-bins, --sectors, --sigma-clip"),
        ("--std", "--std requires --error-model"),
        ("--peaks -o p.xye", "--peaks: a text file holds one 1-D pattern"),
        ("--pixels-above 9 -o p.xye", "--pixels-above: a text file holds one 1-D pattern"),
        ("--median --with-pattern -o p.xye", "--with-pattern: a text file holds one 1-D pattern"),
    ],
)
def test_what_cannot_combine_is_refused_before_a_file_is_read(powder, tmp_path, flags, message):
    (tmp_path / "calib.poni").write_text("Distance: 0.1\n")
    words = ["absent.h5", "--poni", "calib.poni", *flags.split()]
    words += [] if "-o" in words else ["-o", "out.h5"]
    assert message in powder("integrate", *words, cwd=tmp_path, check=2).stderr


def test_the_spot_on_a_real_ring_is_rejected(device_job, data_dir):
    job, folder = device_job, data_dir / "powder/fe_spotty_dioptas"
    job.poni = folder / "geometry.poni"
    common = ["--orientation", 2, "--min-valid", 0, "--unit", "2th_deg", "--bins", 2000]
    common += ["--radial-range", 5, 30]
    flags = ["--sigma-clip", 3, "--error-model", "azimuthal", "--with-pattern"]
    job.run(*common, *flags, scan=folder / "image.tif.gz")
    spot = np.abs(job["data/radial_axis"] - 18.57).argmin()
    assert job["azint1d_2/data/I"][0, spot] == pytest.approx(494.7, abs=0.05)
    assert job["data/I"][0, spot] == pytest.approx(6.0, abs=0.05)
    job.run(*common, "--median", "--split", "no", scan=folder / "image.tif.gz")
    assert job["data/I"][0, spot] == pytest.approx(5.9, abs=0.05)
