"""Peaks, against NumPy, and NumPy's against pyFAI's OpenCL peak finder."""

import numpy as np
import pytest
import spotty

from support.reduce_call import PEAK
from support.reductions import Background, assert_peaks

RATES = (0.005, 0.5, 50)


def check(reduce, setup, frames, model=None, clip=None, monitors=None, mask=None, **search):
    reduction = {"sigma_clip": clip or {}, "peaks": search}
    result = reduce(setup, frames, reduction, model=model, monitors=monitors, mask=mask)
    expected = [
        setup.peaks(frame, model, clip, False if mask is None else mask, monitor=monitor, **search)
        for frame, monitor in zip(frames, monitors or [1.0] * len(frames), strict=True)
    ]
    assert not result.errors
    assert result.peaks.found == [len(entries) for entries in result.peaks.entries]
    assert_peaks(result.peaks.entries, expected)
    assert sum(result.peaks.found) > 20
    return result


@pytest.mark.parametrize("maps", [(), ("dark", "flat")], ids=["plain", "corrected"])
@pytest.mark.parametrize("model", [None, "poisson_counts", "poisson", "azimuthal", "hybrid"])
def test_every_model(reduce, model, maps):
    setup = spotty.simulated(*maps)
    check(reduce, setup, spotty.frames(setup, RATES), model)


@pytest.mark.parametrize("model", [None, "poisson_counts"])
def test_an_offset_that_the_dark_removes_hides_no_spot(reduce, model):
    plain = spotty.simulated()
    dark = np.full(plain.shape, 1000, np.float32)
    offset = spotty.Setup.build(plain.poni, plain.shape, mask=plain.masked, dark=dark)
    frames = spotty.frames(plain, [20], invalid=False)
    expected = check(reduce, plain, frames, model)
    result = check(reduce, offset, frames + 1000, model)
    np.testing.assert_array_equal(result["clipped"], expected["clipped"])
    np.testing.assert_array_equal(*(r.peaks.entries[0]["index"] for r in (result, expected)))


def test_a_flat_field_in_raw_counts_hides_no_peak(reduce):
    plain = spotty.simulated(solid_angle=False)
    flat = np.full(plain.shape, 128, np.float32)
    raw = spotty.Setup.build(
        plain.poni, plain.shape, mask=plain.masked, flat=flat, solid_angle=False
    )
    frames = spotty.frames(plain, [20])
    (expected,) = check(reduce, plain, frames).peaks.entries
    (found,) = reduce(raw, frames, {"sigma_clip": {}, "peaks": {}}).peaks.entries
    np.testing.assert_array_equal(found["index"], expected["index"])
    np.testing.assert_array_equal(128 * found["intensity"], expected["intensity"])


@pytest.mark.parametrize(
    "search",
    [
        {"patch": 5, "connected": 4},
        {"patch": 15},
        {"connected": 1},
        {"connected": 9, "snr": 1},
        {"snr": 8.5},
        {"snr": 0.5, "noise": 0.25},
        {"noise": 0},
        {"noise": 6},
        {"clip": {"threshold": 0, "rounds": 2}},
    ],
    ids=str,
)
def test_every_setting(reduce, search):
    setup = spotty.simulated("flat")
    check(reduce, setup, spotty.frames(setup, RATES), **search)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "uint32", "int32", "float32"])
def test_every_pixel_type(reduce, dtype):
    setup = spotty.simulated("flat")
    check(reduce, setup, spotty.frames(setup, [0.02, 20], dtype))


def test_monitors_and_a_streams_mask(reduce):
    setup = spotty.simulated("flat")
    frames = spotty.frames(setup, RATES)
    check(reduce, setup, frames, monitors=[0.37, 1.0, 2.5e5], mask=spotty.stream_mask(setup))


def test_pixels_outside_the_range_count_as_masked(reduce):
    setup = spotty.simulated().within(5, 17)
    check(reduce, setup, spotty.frames(setup, RATES))


def test_zeros_can_be_peaks_over_a_negative_background(reduce):
    dark = np.full(spotty.SHAPE, 20, np.float32)
    dark[10::20, 10::20], dark[10::20, 11::20] = 0, 3
    setup = spotty.Setup.build(spotty.PONI, spotty.SHAPE, dark=dark)
    check(reduce, setup, np.zeros((1, *setup.shape), np.uint16))


def test_equal_maxima_give_one_peak_and_the_edge_none(reduce):
    setup = spotty.Setup.build(spotty.PONI, spotty.SHAPE, solid_angle=False)
    frame = np.zeros(setup.shape, np.uint16)
    frame[100:102, 50:52] = frame[0, 150:152] = frame[120:122, -1] = 100
    frame[1, 170:172] = 300, 100
    result = reduce(setup, [frame], {"sigma_clip": {}, "peaks": {}})
    # The background is 0, its spread 1, and the noise 1.
    width = setup.shape[1]
    expected = [(width + 170, 1, 170.25, 400, 2), (100 * width + 50, 100.5, 50.5, 400, 8**0.5)]
    np.testing.assert_allclose(result.peaks.entries[0].tolist(), expected, rtol=1e-6)


def test_a_longer_list_than_the_limit_says_so(reduce):
    setup = spotty.simulated()
    frames = spotty.frames(setup, RATES)
    whole = reduce(setup, frames, {"sigma_clip": {}, "peaks": {}}).peaks
    for limit in (1, whole.found[1] - 1, whole.found[1]):
        cut = reduce(setup, frames, {"sigma_clip": {}, "peaks": {"limit": limit}}).peaks
        assert cut.bits() == ([entries[:limit].tobytes() for entries in whole.entries], whole.found)


@pytest.mark.parametrize("model", [None, "azimuthal"])
def test_a_real_frame(data_dir, reduce, model):
    frame, setup = spotty.iron(data_dir)
    check(reduce, setup, [frame], model)


def assert_reference_is_pyfais(setup, frames, searches):
    """Given pyFAI's own background, whose azimuthal variance is only near the true one."""
    pytest.importorskip("pyopencl", reason="pyFAI's peak finder needs pyopencl and a device")
    from pyFAI.opencl import ocl, peak_finder

    if ocl is None:
        pytest.skip("pyFAI's peak finder needs pyopencl and a device")
    matrix = setup.matrix.tocsr()
    finder = peak_finder.OCL_PeakFinder(
        (matrix.data, matrix.indices, matrix.indptr),
        frames[0].size,
        bin_centers=setup.centers,
        radius=np.where(setup.masked, np.nan, setup.radius),
        mask=setup.masked,
        block_size=64,
    )
    maps = {"flat": setup.normalization, "dark": setup.options.get("dark")}
    for model, search in searches:
        lists, expected = [], []
        for frame in frames.astype(np.float32):
            theirs = finder.sparsify(
                frame,
                error_model=model,
                cutoff_pick=0,
                cutoff_peak=search.get("snr", 3),
                noise=search.get("noise", 1),
                patch_size=search.get("patch", 3),
                connected=search.get("connected", 2),
                **maps,
            )
            peaks = np.sort(theirs.peaks, order="index")
            lists.append(peaks[["index", "pos0", "pos1", "intensity", "sigma"]].astype(PEAK))
            mean, spread = theirs.background_avg, theirs.background_std
            background = Background(setup.centers, mean, spread, np.zeros(len(mean), bool))
            expected.append(setup.peaks(frame, background=background, **search))
        assert_peaks(lists, expected)
        assert sum(map(len, lists)) > 20


def test_the_reference_is_pyfais_peak_finder():
    setup = spotty.simulated("dark", "flat")
    searches = [
        ("poisson", {}),
        ("azimuthal", {"patch": 5, "connected": 4}),
        ("hybrid", {"snr": 5, "connected": 1}),
        ("poisson", {"noise": 0.01}),  # With none, pyFAI rejects a patch with a masked pixel.
    ]
    assert_reference_is_pyfais(setup, spotty.frames(setup, RATES, invalid=False), searches)


def test_the_reference_is_pyfais_peak_finder_on_a_real_frame(data_dir):
    frame, setup = spotty.iron(data_dir)
    assert_reference_is_pyfais(setup, frame[None], [("azimuthal", {})])
