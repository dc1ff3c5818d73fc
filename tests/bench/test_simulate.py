"""`powder simulate`, judged by h5py, hdf5plugin and pyFAI."""

import signal
import subprocess

import h5py
import numpy as np
import pytest
import scipy.ndimage

from support.daemon import wait_for

# Pixel type, counts a pixel, value of masked pixels, kB a frame, LZ4 sequences a block. The last
# two are those of frames drawn by NumPy and compressed by hdf5plugin.
EXPECTED = {
    "sparse": (np.uint16, 0.005, 0, 149, 26),
    "sparse_gaps": (np.uint16, 0.005, 65535, 224, 44),
    "medium": (np.uint16, 0.5, 65535, 1225, 85),
    "dense": (np.uint32, 50, 2**32 - 1, 3951, 47),
}


def count_sequences(block):
    def length(nibble, at):
        more = 255 if nibble == 15 else 0
        while more == 255:
            more = block[at]
            nibble, at = nibble + more, at + 1
        return nibble, at

    at = sequences = 0
    while at < len(block):
        token = block[at]
        literals, at = length(token >> 4, at + 1)
        at += literals
        if at < len(block):
            _, at = length(token & 15, at + 2)
        sequences += 1
    return sequences


def blocks_of(chunk):
    at = 12
    while at < len(chunk):
        size = int.from_bytes(chunk[at : at + 4], "big")
        yield chunk[at + 4 : at + 4 + size]
        at += 4 + size


def stored_chunks(path):
    with h5py.File(path) as file:
        data = file["entry/data/data"]
        return [data.id.read_direct_chunk((i, 0, 0))[1] for i in range(len(data))]


def test_chunks_are_as_hard_to_move_and_decode_as_the_standard_says(standard_scan):
    *_, kilobytes, sequences = EXPECTED[standard_scan.name]
    for chunk in standard_scan.chunks:
        assert len(chunk) == pytest.approx(1000 * kilobytes, rel=0.03)
    chunk = standard_scan.chunks[0]
    assert int.from_bytes(chunk[8:12], "big") == 8192
    counted = [count_sequences(block) for block in blocks_of(chunk)]
    assert np.mean(counted) == pytest.approx(sequences, rel=0.05)


def test_pixels_are_poisson_counts(standard_scan, standard_mask):
    dtype, mean, masked_value, *_ = EXPECTED[standard_scan.name]
    frames = standard_scan.frames
    assert (frames.dtype, frames.shape) == (dtype, (2, 2162, 2068))
    assert (frames[:, standard_mask] == masked_value).all()
    first, second = frames[:, ~standard_mask].astype(np.int64)
    assert first.mean() == pytest.approx(mean, rel=0.03)
    # Independent Poisson counts of one mean differ with a variance of twice that mean.
    assert ((first - second) ** 2).sum() == pytest.approx((first + second).sum(), rel=0.01)


def test_mask_is_the_detectors(standard_ai, standard_mask):
    assert standard_ai.detector.name == "Eiger2 CdTe 4M"
    np.testing.assert_array_equal(standard_mask, standard_ai.detector.mask != 0)


@pytest.mark.parametrize("hkl", [(1, 1, 1), (2, 0, 0), (2, 2, 0), (4, 2, 2)])
def test_poni_puts_the_rings_where_ceria_has_them(read_standard_scan, pyfai_pattern, hkl):
    pattern = pyfai_pattern(read_standard_scan("dense").frames[0])
    ring = 2 * np.pi * np.linalg.norm(hkl) / 0.541165
    near = np.abs(pattern.radial - ring) < 1.5
    peak = pattern.radial[near][pattern.intensity[near].argmax()]
    assert abs(peak - ring) < pattern.radial[1] - pattern.radial[0]
    assert pattern.intensity[near].max() > 2 * np.median(pattern.intensity[near])


def test_frames_follow_from_the_seed_and_repeats_are_announced(
    powder, read_standard_scan, tmp_path
):
    first, second = read_standard_scan("sparse").chunks
    arguments = ("simulate", "--scan", "sparse", "-o")
    done = powder(*arguments, tmp_path / "same", "--frames", 5, "--distinct", 2)
    assert stored_chunks(tmp_path / "same/sparse.h5") == [first, second, first, second, first]
    assert "2 distinct" in done.stdout

    done = powder(*arguments, tmp_path / "other", "--frames", 2, "--seed", 1)
    assert len({first, second, *stored_chunks(tmp_path / "other/sparse.h5")}) == 4
    assert "distinct" not in done.stdout


@pytest.mark.parametrize("name", ["sparse.h5", "calib.poni", "mask.h5"])
def test_only_force_replaces_a_file(powder, tmp_path, name):
    (tmp_path / name).write_text("precious")
    arguments = ("simulate", "--scan", "medium,sparse", "--frames", 1, "-o", tmp_path)
    refusal = powder(*arguments, check=1).stderr
    assert name in refusal
    assert "--force" in refusal
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "precious")]

    powder(*arguments, "--force")
    assert (tmp_path / name).read_bytes() != b"precious"


def test_another_scan_can_join_a_folder(powder, tmp_path):
    for name in ("sparse", "sparse_gaps"):
        powder("simulate", "--scan", name, "--frames", 1, "-o", tmp_path)
    names = {path.name for path in tmp_path.iterdir()}
    assert names == {"calib.poni", "mask.h5", "sparse.h5", "sparse_gaps.h5"}


def test_a_failed_write_leaves_no_scan(powder, tmp_path):
    arguments = ("simulate", "--scan", "sparse", "--frames", 50, "--distinct", 1, "-o", tmp_path)
    assert "sparse.h5" in powder(*arguments, check=1, prefix=["prlimit", "--fsize=2000000"]).stderr
    assert not [path for path in tmp_path.iterdir() if "sparse" in path.name]


@pytest.mark.parametrize(
    "flag", ["--frames=0", "--frames=-1", "--distinct=0", "--seed=-1", "--scan=bright"]
)
def test_bad_flags_are_usage_errors(powder, tmp_path, flag):
    assert flag.split("=")[0] in powder("simulate", flag, "-o", tmp_path, check=2).stderr
    assert not list(tmp_path.iterdir())


def test_an_interrupt_leaves_no_scan(bin_dir, tmp_path):
    def scans():
        return list(tmp_path.glob("sparse*"))

    many = ("--frames", "100000", "--distinct", "100000")
    command = [bin_dir / "powder", "simulate", "--scan", "sparse", *many, "-o", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: any(path.stat().st_size for path in scans()), "the first bytes")
        finally:
            process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert not scans()


def test_spots_lie_on_the_rings_and_change_nothing_else(
    powder, read_standard_scan, standard_mask, tmp_path
):
    powder("simulate", "--scan", "dense", "--frames", 2, "--spots", 200, "-o", tmp_path)
    plain = read_standard_scan("dense").frames
    with h5py.File(tmp_path / "dense.h5") as file:
        added = file["entry/data/data"][...].astype(np.int64) - plain
    assert added.min() == 0
    assert not added[:, standard_mask].any()
    for frame, spots in zip(plain, added, strict=True):
        labels, count = scipy.ndimage.label(spots > 10)
        assert 180 < count <= 200  # A few touch.
        tops = scipy.ndimage.maximum_position(spots, labels, range(1, count + 1))
        assert np.median([frame[top] for top in tops]) > 2 * 50
    assert np.count_nonzero(added.all(axis=0)) < 0.05 * np.count_nonzero(added[0])
