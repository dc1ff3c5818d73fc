"""silx's URLs, wherever FILE::DATASET goes."""

import h5py
import numpy as np
import pytest
import silx.io
from cli_job import SHAPE, random_frames
from silx.io.url import DataUrl

import powderd

FILES = ["a.h5", "sub/b 1.nxs", "plain"]
DATASETS = ["/data", "/1.1/measurement/eiger", "/with space/ü"]
SLICES = [None, (3,), (-1,), (1, ...), (2, slice(None), slice(None))]
SLICES += [(slice(1, 4),), (slice(None, None, 2),), (slice(-2, None), ...)]


def draw_url(rng, folder):
    def pick(choices):
        return choices[rng.integers(len(choices))]

    scheme, file, cut = pick([None, "silx"]), pick(FILES), pick(SLICES)
    file = pick([file, f"./{file}", str(folder / file)])
    url = DataUrl(file_path=file, data_path=pick(DATASETS), data_slice=cut, scheme=scheme).path()
    for old, new in [("?/", "?path=/"), ("?/", "?"), ("?", "::"), ("silx://", "silx:")]:
        url = url.replace(old, new, rng.random() < 0.3)
    return url.replace("with space", pick(["with%20space", "with+space"]), "?" in url)


def test_a_url_names_what_it_does_for_silx(job, cpu_client, monkeypatch):
    monkeypatch.chdir(job.folder)
    (job.folder / "sub").mkdir()
    rng = np.random.default_rng(16)
    for name in FILES:
        with h5py.File(name, "w") as file:
            for dataset in DATASETS:
                file[dataset] = rng.poisson(6, (5, *SHAPE)).astype("u2")
    for _ in range(100):
        text = draw_url(rng, job.folder)
        url = DataUrl(text)
        with h5py.File(url.file_path()) as file:
            frames = file[url.data_path()][url.data_slice() or ()].reshape(-1, *SHAPE)
        darks = (text, np.float32(frames.mean(axis=0)))
        found, expected = (cpu_client.register(job.poni, bins=9, dark=dark) for dark in darks)
        assert found.name == expected.name, text


@pytest.mark.parametrize(
    "scan",
    [
        "scan.h5?/entry/data/data",
        "scan.h5://entry/data/data",
        "silx:scan.h5?path=/entry/data/data",
        "silx:scan.h5",
        "sca?.h5?/entry/data/data",
        "sca?.h5::/entry/data/data",
    ],
)
def test_a_scan_and_its_mask_by_url(job, scan):
    frames = job.write(random_frames(2))
    job.save("masks.h5", random_frames(3, seed=1) > 8)
    url = f"silx://{job.folder}/masks.h5?path=/data&slice=1"
    job.run("--mask", url, "--sums", "--bins", 30, "--split", "no", scan=scan)
    job.assert_matches(1, job.pyfai(frames[1], 30, split="no", mask=silx.io.get_data(url)))
    assert f"{job.folder}/masks.h5::/data[1]" in powderd.load(job.out).settings["mask"]


def test_names_that_only_look_like_urls(job):
    job.write(random_frames(1))
    job.save("run_1", random_frames(2))
    (job.folder / "T_1.55").mkdir()
    for name, scan in [
        ("scan.h5?path=data", None),
        ("silx:scan.h5", None),
        ("a.h5?b", "a.h5?b::/data"),
        ("run_12", "run_1?"),
        ("T_1.55/a.h5", "T_1.5?/a.h5"),
    ]:
        job.save(name, random_frames(3))
        job.run(scan=scan or name)
        assert len(job["frames/index"]) == 3, name
    with h5py.File(job.scan, "a") as file:
        file["dark[0]"], file["dark"] = np.ones(SHAPE), np.ones((2, 5, 5))
    job.run("--dark", "scan.h5::/dark[0]")


def test_a_slice_is_never_dropped(job):
    job.write(random_frames(4))
    url = "scan.h5?path=/entry/data/data&slice="
    said = job.refusal(scan=url + "1:3", check=2)
    assert "give scan.h5::/entry/data/data with --frames=1:3" in said
    assert "--background-frames=2" in job.refusal("--background", url + "2", check=2)
    for flag in "--mask", "--dark":
        assert "only pick whole frames" in job.refusal(flag, url + "0,5:9")
        assert "passes the end" in job.refusal(flag, url + "4")
        assert "whole numbers" in job.refusal(flag, url)
        assert "slices=1" in job.refusal(flag, "scan.h5?path=/entry/data/data&slices=1")
    assert "not one detector image" in job.refusal("--mask", url + ":2")
