"""Each deliberate difference that docs/pyfai.md lists, with the right value beside pyFAI's."""

import os

import numpy as np
import pyfai_oracle as oracle
import pytest

import powderd

SHAPE = (64, 80)
PONI = oracle.grid_poni(SHAPE)
FRAME = oracle.counts(SHAPE)
each_split = pytest.mark.parametrize("split", ["no", "bbox", "full"])


def pyfai(frame=FRAME, text=PONI, **options):
    return oracle.integrate_inside(oracle.load(text), frame, **{"bins": 40} | options)


@pytest.fixture
def ours(client, registered):
    def integrate(frame=FRAME, text=PONI, stream=None, **recipe):
        return registered(client, text, **{"bins": 40} | recipe).integrate(frame, **stream or {})

    return integrate


@each_split
@pytest.mark.parametrize("sector", [(150, -140), (150, 220), (-210, -140)])
def test_a_sector_across_the_cut_wraps(ours, split, sector):
    # The mask keeps out the beam, whose pixel has no one azimuth.
    mask = oracle.load(PONI).center_array(SHAPE, "r_mm") < 0.3
    options = {"split": split, "radial_range": (0.5, 3), "bins": 5, "mask": mask}

    result = ours(azimuth_range=sector, **options)

    turned = oracle.grid_poni(SHAPE, rot3=0.1 + np.pi)
    theirs = pyfai(text=turned, azimuth_range=(-30, 40), **options)
    # Corners round to other floats once they are turned.
    np.testing.assert_allclose(result.count[0], theirs.count, rtol=1e-4)
    np.testing.assert_allclose(result.sum_signal[0], theirs.sum_signal, rtol=1e-4)
    plain = oracle.integrate(oracle.load(PONI), FRAME, azimuth_range=sector, **options)
    assert plain.count.sum() < 0.6 * result.count.sum()


def test_a_reversed_radial_range_is_sorted(ours):
    oracle.assert_matches(ours(radial_range=(5, 0.5)), pyfai(radial_range=(0.5, 5)))


@each_split
@pytest.mark.parametrize("sector", [(0, 360), (0.1, 360.1), (-90, 270)])
def test_a_whole_turn_keeps_every_pixel(ours, split, sector):
    oracle.assert_matches(ours(split=split, azimuth_range=sector), pyfai(split=split))


@each_split
@pytest.mark.parametrize(("low", "high"), [(150, 220), (0, 360)])
def test_a_cake_across_the_cut_is_that_of_a_turned_detector(ours, split, low, high):
    # The mask keeps out the beam, whose pixel has no one azimuth.
    mask = oracle.load(PONI).center_array(SHAPE, "r_mm") < 0.3
    options = {"split": split, "bins": 5, "azimuth_bins": 6, "mask": mask}
    result = ours(azimuth_range=(low, high), **options)

    turned = oracle.grid_poni(SHAPE, rot3=0.1 + np.pi)
    theirs = ours(text=turned, azimuth_range=(low - 180, high - 180), **options)

    np.testing.assert_allclose(result.azimuthal, theirs.azimuthal + 180, atol=1e-4)
    # Corners round to other floats once they are turned.
    np.testing.assert_allclose(result.count, theirs.count, rtol=1e-4, atol=1e-3)
    np.testing.assert_allclose(result.sum_signal, theirs.sum_signal, rtol=1e-4, atol=0.2)


def test_zeros_on_a_lambda_are_counts(ours):
    text, frame = oracle.poni_text("Lambda60k"), oracle.counts((256, 256)) % 3
    oracle.assert_matches(ours(frame, text), pyfai(frame, text, dummy=-1))
    assert pyfai(frame, text).count.sum() == pytest.approx(np.count_nonzero(frame))


@pytest.mark.parametrize("value", [256, 2**31, 0.5, -1])
def test_any_non_zero_value_masks(ours, value):
    masked = FRAME > 150
    oracle.assert_matches(ours(mask=masked * value), pyfai(mask=masked))


def test_a_dummy_window_around_one_drops_only_its_pixels(ours):
    frame = FRAME % 7
    result = ours(frame, stream={"dummy": 1, "delta_dummy": 1})
    oracle.assert_matches(result, pyfai(np.where(frame <= 2, np.nan, frame)))
    assert pyfai(frame, dummy=1, delta_dummy=1).count.sum() == 0


@pytest.mark.parametrize("dtype", [np.int32, np.uint16])
def test_a_flat_with_the_detectors_marks_masks_those_pixels(ours, dtype):
    text = oracle.poni_text("Pilatus100k", {"max_shape": SHAPE})
    flat = np.select([FRAME > 190, FRAME > 180], [-2, -1], 1.1).astype(np.float32)
    result = ours(FRAME.astype(dtype), text, flat=flat)
    oracle.assert_matches(result, pyfai(FRAME.astype(np.int32), text, flat=flat))


def test_any_other_negative_flat_masks_too(ours):
    flat = np.ones(SHAPE, np.float32)
    flat[30, :3] = -2
    oracle.assert_matches(ours(flat=flat), pyfai(np.where(flat < 0, np.nan, FRAME)))


def test_an_empty_value_of_one_drops_nothing(ours):
    ai = oracle.load(PONI)
    options = {"bins": 40, "radial_range": (0, 20)}
    theirs = oracle.integrate_inside(ai, FRAME, **options)
    result = ours(stream={"empty": 1}, **options)
    assert (theirs.count == 0).any()
    oracle.assert_matches(result, theirs, outputs=oracle.SUMS)
    np.testing.assert_array_equal(result.intensity[0][theirs.count == 0], 1)


def test_large_counts_are_summed_exactly(ours):
    frame = np.full(SHAPE, 2**24 + 1, np.uint32)
    options = {"bins": 1, "split": "no"}
    assert ours(frame, **options).sum_signal[0, 0] == frame.size * (2**24 + 1)
    assert pyfai(frame, **options).sum_signal[0] == frame.size * 2**24


def test_a_dark_is_subtracted_exactly(ours):
    frame, dark = np.full(SHAPE, 2**23, np.uint32), np.full(SHAPE, 0.125, np.float32)
    options = {"bins": 1, "split": "no", "dark": dark}
    assert ours(frame, **options).sum_signal[0, 0] == frame.size * (2**23 - 0.125)
    assert pyfai(frame, **options).sum_signal[0] == frame.size * 2**23


def test_max_valid_is_compared_exactly(ours):
    frame = np.full(SHAPE, 2**24, np.uint32)
    frame[0] += 1
    assert ours(frame, stream={"max_valid": 2**24}).invalid_pixels[0] == SHAPE[1]


@pytest.mark.parametrize("name", ["dark", "flat", "absorption"])
def test_an_infinite_correction_masks_its_pixel(ours, name):
    bad = FRAME > 190
    result = ours(**{name: np.where(bad, np.inf, 1)})
    oracle.assert_matches(result, pyfai(**{name: np.where(bad, np.nan, 1).astype(np.float32)}))


@each_split
def test_a_pixel_on_the_beam_has_no_spacing(ours, split):
    # In binary fractions, so that the beam hits a centre or a corner exactly.
    offset = 0 if split == "full" else 0.5
    config = {"pixel1": 2**-13, "pixel2": 2**-13, "max_shape": SHAPE}
    beam = {"poni1": (30 + offset) * 2**-13, "poni2": (40 + offset) * 2**-13}
    text = oracle.poni_text(config=config, rot1=0, rot2=0, rot3=0, **beam)
    mask = np.zeros(SHAPE, bool)
    mask[29 if split == "full" else 30 : 31, 39 if split == "full" else 40 : 41] = True
    options = {"text": text, "unit": "d_A", "split": split}
    if split == "full":  # pyFAI takes the pixels at 0 and at 180 degrees to reach round the circle.
        options["mask"] = np.zeros(SHAPE, bool)
        options["mask"][29:31] = ~mask[29:31]
        mask |= options["mask"]
    oracle.assert_matches(ours(**options), pyfai(**options | {"mask": mask}))


@pytest.mark.parametrize("orientation", [1, 2, 4])
def test_an_orientation_needs_no_shape_in_the_poni(ours, orientation):
    config = {"pixel1": 1e-4, "pixel2": 1e-4, "orientation": orientation}
    result = ours(text=oracle.poni_text(config=config), shape=SHAPE)
    oracle.assert_matches(
        result, pyfai(text=oracle.poni_text(config=config | {"max_shape": SHAPE}))
    )


def test_a_pixel_that_only_touches_a_full_cake_spoils_no_bin(ours):
    # The beam is on a corner, so the ends of the sector run through the corners of pixels.
    text = oracle.grid_poni(SHAPE, rot1=0, rot2=0, rot3=0, poni1=32 * 1e-4, poni2=40 * 1e-4)
    options = {"text": text, "split": "full", "azimuth_bins": 9, "azimuth_range": (-45, 45)}
    result, theirs = ours(**options), pyfai(margin=20, **options)
    plain = oracle.integrate(oracle.load(options.pop("text")), FRAME, bins=40, **options)
    assert np.isnan(plain.sum_signal).any()
    np.testing.assert_allclose(result.sum_signal[0], theirs.sum_signal, oracle.RTOL)


def test_a_mar345_takes_its_smaller_scans(cpu_client, registered):
    text = oracle.poni_text("Mar345", {"pixel1": 150e-6, "pixel2": 150e-6})
    detector = oracle.load(text).detector
    assert detector.guess_binning((1200, 1200))
    geometry = registered(cpu_client, text, shape=(1200, 1200), split="no")
    assert geometry.masked_pixels == np.count_nonzero(detector.mask)


def test_frames_of_another_detector_are_refused(cpu_client):
    message = "2167 x 2070 .* 2162 x 2068; is the PONI's detector Eiger4M rather than Eiger2_4M"
    with pytest.raises(powderd.InvalidInputError, match=message):
        cpu_client.register(oracle.poni_text("Eiger2_4M"), shape=(2167, 2070))


@pytest.mark.parametrize(
    ("switch", "has_sensor"), [("False", True), ("False", False), ("True", False)]
)
@pytest.mark.filterwarnings("ignore::powderd.GeometryWarning")
def test_parallax_is_off_where_it_is_in_pyfai(ours, switch, has_sensor):
    sensor = {"sensor": {"material": "Si", "thickness": 450e-6}} if has_sensor else {}
    text = oracle.poni_text("Pilatus100k", {"max_shape": SHAPE} | sensor, parallax=switch)
    oracle.assert_matches(ours(text=text), pyfai(text=text))


def test_a_parallax_that_pyfai_takes_for_off_is_refused(cpu_client):
    with pytest.raises(powderd.InvalidInputError, match=r"Parallax.*yes"):
        cpu_client.register(oracle.poni_text("Pilatus100k", parallax="yes"))


def test_the_number_of_cores_changes_nothing(cpu_client, registered, start_daemon):
    cores = os.sched_getaffinity(0)
    if len(cores) < 2:
        pytest.skip("there is only one core")
    os.sched_setaffinity(0, {min(cores)})
    try:
        lone = start_daemon("cpu")
    finally:
        os.sched_setaffinity(0, cores)
    text = oracle.poni_text("Pilatus300k")
    with powderd.Client(lone.address) as other:
        for options in ({"polarization": 0.9}, {"split": "full", "azimuth_bins": 36}):
            name = registered(cpu_client, text, **options).name
            assert other.register(text, **options).name == name
