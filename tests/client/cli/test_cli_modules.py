"""The modules of a Lambda, each in files of its own, give what the assembled frames give."""

import fabio
import h5py
import numpy as np
import pytest

import powderd
from support import several
from support.scans import write_data
from support.several import ASSEMBLED, DETECTOR, MODULE, assemble, module_frames, write_modules

FIELDS = ("data/I", "data/I_errors", "data/radial_axis", "sums/signal", "sums/normalization")


@pytest.fixture
def modules(job):
    """Five frames in two parts, and the same as one assembled scan."""
    frames = module_frames(5)
    (job.folder / "lambda").mkdir()
    for part, own in enumerate((frames[:, :3], frames[:, 3:])):
        write_modules(job.folder / "lambda", own, part=part)
    write_data(job.scan, assemble(frames), f"{DETECTOR}/data")
    with h5py.File(job.scan, "a") as file:
        file[f"{DETECTOR}/pixel_mask"] = several.assembled_mask().astype("u4")
        file["entry/i0"] = [1, 1.1, 1.2, 2, 2.1]
    job.poni.write_text(several.poni_text(orientation=3))
    return frames


def assert_as_assembled(job, *flags, scan="lambda", errors="poisson"):
    flags = [*flags, "--sums", "--error-model", errors, "--bins", 12]
    job.run(*flags)
    expected = [job[field] for field in FIELDS]
    job.run(*flags, scan=scan)
    for field, values in zip(FIELDS, expected, strict=True):
        atol = 1e-6 * np.nanmedian(abs(values))
        np.testing.assert_allclose(job[field], values, 1e-6, atol, err_msg=field)


@pytest.mark.parametrize("orientation", [1, 2, 3, 4])
def test_modules_in_any_orientation(job, modules, orientation):
    rng = np.random.default_rng(0)
    images = {"mask": rng.random(ASSEMBLED) < 0.1, "dark": rng.random(ASSEMBLED)}
    images |= {"flat": 1 + rng.random(ASSEMBLED)}
    flags = [
        word
        for name, image in images.items()
        for word in (f"--{name}", job.save(f"{name}.h5", image.astype("f4")))
    ]
    assert_as_assembled(job, *flags, "--orientation", orientation, "--monitor", "i0")
    method = ("bbox", "csc", "cython")
    job.poni.write_text(several.poni_text(orientation=orientation, max_shape=ASSEMBLED))
    images["mask"] |= several.assembled_mask()
    theirs = job.pyfai(assemble(modules)[4], 12, **images, normalization_factor=2.1, method=method)
    job.assert_matches(4, theirs)


@pytest.mark.parametrize(
    "flags",
    [
        ["--azimuth-bins", 5, "--split", "full", "--polarization", 0.9],
        ["--sectors", 3, "--spacing", "log", "--radial-range", 8, 17, "--merge", 2],
        ["--unit", "qip_A^-1", "--azimuth-bins", 4, "--incident-angle", 0.2],
        ["--unit", "chi_deg", "--frames", "1::2"],
        ["--group-by", "i0 > 1.15", "--roi", "peak", 5, 15],
        ["--sigma-clip", 2],
        ["--efficiency"],
    ],
    ids=lambda flags: " ".join(map(str, flags[:2])),
)
def test_modules_with_any_option(job, modules, flags):
    if "--efficiency" in flags:
        sensor = {"material": "Si", "thickness": 3e-4}
        job.poni.write_text(several.poni_text(sensor=sensor, orientation=3) + "Parallax: True\n")
    assert_as_assembled(job, *flags, scan="lambda/scan_m*.nxs")


def test_the_scatter_is_that_of_the_assembled_frame(job, modules):
    assert_as_assembled(job, "--polarization", 0.9, "--merge", 2, errors="azimuthal")


def test_each_modules_chunks_are_sent_as_they_are(job, modules, cpu_daemon):
    before = cpu_daemon.frames()
    job.run(scan="lambda")
    assert cpu_daemon.frames() - before == 15


def test_nothing_takes_modules_for_frames(job, modules, powder, cpu_client):
    folder = job.folder / "lambda"
    assert "Frames: 5 of 43 x 43 pixels" in powder("inspect", folder).stdout
    other = module_frames(2, seed=1)
    (job.folder / "other").mkdir()
    write_modules(job.folder / "other", other)
    mask, frame = several.assembled_mask(), assemble(modules)[0]
    job.run("--dark", "other/*.nxs", "--sums", "--bins", 12, scan="lambda")
    signal = job.pyfai(frame, 12, mask=mask, dark=assemble(other).mean(axis=0)).sum_signal
    np.testing.assert_allclose(job["sums/signal"][0], signal, atol=1e-6 * frame.sum() / 12)
    job.run("--background", "other", "--bins", 12, scan="lambda")
    sample, *rest = (job.pyfai(x, 12, mask=mask).intensity for x in (frame, *assemble(other)))
    np.testing.assert_allclose(job["data/I"][0], sample - np.mean(rest, axis=0), atol=2e-5)
    with pytest.warns(powderd.SlowLayoutWarning, match="3 modules"):
        scan = powderd.chunks(folder)
    assert scan.shape == (5, *ASSEMBLED)
    geometry = cpu_client.register(job.poni, shape=ASSEMBLED, bins=12, mask=mask)
    np.testing.assert_allclose(geometry.integrate(scan).intensity[0], sample, 1e-6)


def test_one_module_alone(job, modules):
    job.run("--sums", "--bins", 12, scan="lambda/scan_m2_*.nxs")
    job.assert_matches(4, job.pyfai(modules[1, 4], 12, mask=several.module_mask(1) % 2**31 != 0))


@pytest.mark.parametrize("flags", [[], ["--median"]])
def test_a_frame_that_lacks_a_module_is_not_good(job, modules, flags):
    with h5py.File(job.folder / "lambda/scan_m3_part00001.nxs", "a") as file:
        file[f"{DETECTOR}/data"].id.write_direct_chunk((0, 0, 0), b"\0" * 20)
    assert "module 3: frame 3" in job.run(*flags, scan="lambda", check=3).stderr
    assert list(job["frames/status"]) == [0, 0, 0, 1, 0]


def test_modules_that_do_not_belong_together_are_refused(job, modules):
    folder = job.folder / "lambda"
    for pattern, absent in ("m[23]", "m1"), ("m[12]", "m3"):
        assert f"scan_{absent}_part00000.nxs is not" in job.refusal(scan=f"lambda/*_{pattern}_*")
    (folder / "scan_m2_part00001.nxs").unlink()
    assert "scan_m2_part00001.nxs is not among them" in job.refusal(scan="lambda")
    write_modules(folder, [np.zeros((count, *MODULE), "i2") for count in (2, 2, 1)], part=1)
    assert "have 5 and 4 frames" in job.refusal(scan="lambda")
    for part in 0, 1:
        write_modules(folder, modules, part=part, translations=[(0, 0), (0, 5), (0, 40)])
    assert "overlap by their translation" in job.refusal(scan="lambda")
    for number, path in enumerate(write_modules(folder, modules)):
        with h5py.File(path, "a") as file:
            file[f"{DETECTOR}/sequence_number"] = np.arange(5) + 1 + number // 2
    assert "different values of sequence_number" in job.refusal(scan="lambda/*00000.nxs")


def test_the_real_modules_lie_as_dioptas_has_them(job, data_dir):
    """Its mask, stored upside down, covers more of the files' bad pixels so than otherwise."""
    job.poni.write_text(several.poni_text(0.3, pixel=55e-6, orientation=3))
    folder, mask = data_dir / "frames/lambda_3_modules", data_dir / "masks/dioptas_lambda.mask"
    expected = np.ones((1833, 1556), bool)
    for path, (row, column) in zip(
        sorted(folder.iterdir()), [(0, 2), (660, 0), (1317, 0)], strict=True
    ):
        with h5py.File(path) as file:
            expected[row:, column:][:516, :1554] = file[DETECTOR]["pixel_mask"][0] % 2**31 != 0
    job.run("--frames", ":1", "--mask", mask, scan=folder)
    expected |= fabio.open(mask).data[::-1] != 0
    assert job["reduction/input/masked_pixels"] == expected.sum()
