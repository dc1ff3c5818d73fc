"""The pixels above a cut, against NumPy."""

import numpy as np
import pytest
import spotty

from support.reference import INTEGER_TYPES, varied_frames


def assert_lists(result, frames, valid, cut, limit=100_000):
    assert not result.errors
    for row, frame in enumerate(frames):
        expected = np.flatnonzero(valid[row] & (frame.astype(np.float64) > cut))
        assert result.pixels.found[row] == len(expected), f"frame {row}"
        entries = result.pixels.entries[row]
        np.testing.assert_array_equal(entries["index"], expected[:limit])
        np.testing.assert_array_equal(entries["value"], frame.flat[expected[:limit]])


def check(reduce, setup, frames, mask=None, **pixels):
    result = reduce(setup, frames, {"pixels": pixels}, mask=mask)
    valid = [setup.valid(frame, False if mask is None else mask) for frame in frames]
    assert_lists(result, frames, valid, **pixels)
    return result


@pytest.mark.parametrize("cut", [0, 1, 2.5, 63, 100])
@pytest.mark.parametrize("dtype", [*INTEGER_TYPES, "float32"])
def test_every_pixel_type(reduce, dtype, cut):
    setup = spotty.simulated(split="bbox")
    check(reduce, setup, spotty.frames(setup, [0.005, 0.5, 50], dtype), cut=cut)


@pytest.mark.parametrize("dtype", INTEGER_TYPES)
def test_cuts_up_to_the_top_of_the_type_and_beyond(reduce, dtype):
    setup, top = spotty.simulated(), np.iinfo(dtype).max
    frames = varied_frames(np.random.default_rng(0), setup.shape, dtype)
    cuts = [0, top // 3, top - 1, top - 0.5, top, top + 1, 1e30]
    results = reduce(setup, frames, *({"pixels": {"cut": cut}} for cut in cuts), no_dummy=True)
    for cut, result in zip(cuts, results, strict=True):
        assert_lists(result, frames, [~setup.masked] * len(frames), cut)


def test_a_cut_between_two_floats(reduce):
    setup = spotty.simulated()
    frame = np.full(setup.shape, 0.1, np.float32)
    assert check(reduce, setup, [frame], cut=0.1).pixels.found[0] > 0
    assert check(reduce, setup, [frame], cut=float(frame[0, 0])).pixels.found == [0]


def test_a_list_at_its_limit_is_whole_and_a_longer_one_says_so(reduce):
    setup = spotty.simulated()
    frames = spotty.frames(setup, [0.005, 0.5, 50, 0.005])
    found = check(reduce, setup, frames, cut=2).pixels.found
    for limit in (1, found[1] - 1, found[1], found[1] + 1):
        check(reduce, setup, frames, cut=2, limit=limit)


def test_the_default_limit(reduce):
    shape = (300, 400)
    setup = spotty.Setup.build(spotty.oracle.grid_poni(shape), shape)
    assert check(reduce, setup, [np.ones(shape, np.uint8)], cut=0).pixels.found == [120_000]


@pytest.mark.parametrize("kind", ["corrected", "cake", "range", "matrix"])
def test_only_masks_and_invalid_pixels_change_the_list(reduce, kind):
    setup = {
        "corrected": lambda: spotty.simulated("dark", "flat", split="full"),
        "cake": lambda: spotty.simulated(split="bbox", azimuth_bins=12),
        "range": lambda: spotty.simulated().within(5, 17),
        "matrix": lambda: spotty.simulated(split="bbox").as_matrix(),
    }[kind]()
    frames, mask = spotty.frames(setup, [0.005, 0.5, 50]), spotty.stream_mask(setup)
    options = {"mask": mask, "monitors": [0.5, 2, 9], "max_valid": 90, "invalid_values": [4]}
    options["model"] = "azimuthal"
    result = reduce(setup, frames, {"pixels": {"cut": 1}}, **options)
    valid = [setup.valid(frame, mask) & (frame <= 90) & (frame != 4) for frame in frames]
    assert_lists(result, frames, valid, cut=1)
    for name, array in reduce(setup, frames, **options).outputs.items():
        np.testing.assert_array_equal(result[name], array, err_msg=name)


def test_a_real_frame(data_dir, reduce):
    frame, setup = spotty.iron(data_dir)
    assert 1000 < check(reduce, setup, [frame], cut=100).pixels.found[0] < 100_000
