"""A range counts only what lies in it, whether the daemon or pyFAI builds the matrix."""

import gzip
import io
import itertools
import re

import fabio
import numpy as np
import pyFAI
import pyfai_oracle as oracle
import pytest

import powderd

SHAPE = (64, 80)
PONI = oracle.grid_poni(SHAPE)
FRAME = oracle.counts(SHAPE)
each_split = pytest.mark.parametrize("split", ["no", "bbox", "full"])


@pytest.fixture(params=["daemon", "pyfai"])
def ours(request, cpu_client, registered):
    def integrate(frame=FRAME, text=PONI, **recipe):
        source = text
        if request.param == "pyfai":
            source = oracle.load(text)
            source.detector.dummy = -9  # No PONI can say so.
        return registered(cpu_client, source, **recipe).integrate(frame)

    return integrate


def centres(unit, text=PONI):
    return oracle.load(text).center_array(SHAPE, unit)


@each_split
@pytest.mark.parametrize(("bins", "azimuth_bins"), [(1, None), (7, None), (1, 5), (7, 1)])
@pytest.mark.parametrize(
    "ranges",
    [
        {"radial_range": (1.5, 3.5)},
        {"azimuth_range": (-20, 40)},
        {"radial_range": (1.5, 3.5), "azimuth_range": (-150, 100)},
    ],
    ids=str,
)
def test_it_is_pyfai_with_two_more_bins_at_each_end(ours, split, bins, azimuth_bins, ranges):
    # Without the pixels at the beam, which are wider than two bins.
    mask = centres("r_mm") < 0.5
    options = {"split": split, "bins": bins, "azimuth_bins": azimuth_bins, "mask": mask, **ranges}
    theirs = oracle.integrate_inside(oracle.load(PONI), FRAME, **options)
    oracle.assert_matches(ours(**options), theirs)


@pytest.mark.parametrize("sector", [(-20, 40), (150, -100), (-180, 0), (10, 5)], ids=str)
def test_without_splitting_the_centres_inside_count(ours, sector):
    q, past_start = centres("q_nm^-1"), (centres("chi_deg") - sector[0]) % 360
    inside = (q >= 2) & (q <= 3) & (past_start <= (sector[1] - sector[0]) % 360)
    result = ours(split="no", bins=1, radial_range=(2, 3), azimuth_range=sector)
    assert (result.count.sum(), result.sum_signal.sum()) == (inside.sum(), FRAME[inside].sum())


@each_split
@pytest.mark.parametrize("azimuth_bins", [None, 3])
@pytest.mark.parametrize("ends", [(-180, 0, 180), (170, 171, 170), (-90, 200, 270)], ids=str)
def test_sectors_that_make_a_turn_add_up_to_it(ours, split, azimuth_bins, ends):
    options = {"split": split, "bins": 6, "mask": centres("r_mm") < 0.3}
    parts = [
        ours(azimuth_range=sector, azimuth_bins=azimuth_bins, **options).sum_signal.reshape(-1, 6)
        for sector in itertools.pairwise(ends)
    ]
    whole = oracle.integrate(oracle.load(PONI), FRAME, **options)
    np.testing.assert_allclose(np.vstack(parts).sum(0), whole.sum_signal, rtol=1e-5)


@pytest.mark.parametrize("split", ["bbox", "full"])
@pytest.mark.parametrize("sector", [None, (30, 33)], ids=str)
def test_bins_far_narrower_than_a_pixel_add_up_to_a_wide_one(ours, split, sector):
    options = {"split": split, "radial_range": (2, 2.05)}
    if sector:
        options["azimuth_range"] = sector
    narrow = ours(bins=200, azimuth_bins=sector and 200, **options)
    theirs = oracle.integrate_inside(oracle.load(PONI), FRAME, bins=1, margin=9, **options)
    # A full cake flattens the edges of a pixel in each radial bin, so its shares depend on them.
    rtol = 0.03 if sector and split == "full" else 1e-4
    np.testing.assert_allclose(narrow.count.sum(), theirs.count.sum(), rtol=rtol)


@each_split
@pytest.mark.parametrize("sector", [(-180, 180), (0, 360), (100, -260)], ids=str)
def test_a_cake_of_a_whole_turn_holds_every_pixel_once(ours, split, sector):
    result = ours(split=split, bins=4, azimuth_bins=9, azimuth_range=sector)
    np.testing.assert_allclose(result.azimuthal, sector[0] + 20 + 40 * np.arange(9), atol=1e-4)
    np.testing.assert_allclose(result.sum_signal.sum(), FRAME.sum(), rtol=1e-6)


@each_split
def test_an_infinite_end_is_automatic(ours, split):
    text = oracle.grid_poni(SHAPE, poni1=-0.002)  # The beam is beside the detector.
    options = {"text": text, "split": split, "bins": 2, "azimuth_bins": 2}
    whole = ours(**options)
    for name, axis, along in [("radial_range", "radial", 1), ("azimuth_range", "azimuthal", 0)]:
        middle = getattr(whole, axis).mean()
        for half, ends in enumerate([(-np.inf, middle), (middle, np.inf)]):
            part = ours(**options, **{name: ends})
            assert getattr(part, axis).mean() == pytest.approx(getattr(whole, axis)[half], 1e-5)
            assert part.count.sum() == pytest.approx(whole.count[0].take(half, along).sum(), 1e-3)


@each_split
@pytest.mark.parametrize("azimuth_bins", [None, 4])
def test_a_range_with_no_pixel_is_refused(ours, split, azimuth_bins):
    q, chi = centres("q_nm^-1"), centres("chi_deg")
    options = {"split": split, "bins": 1, "azimuth_bins": azimuth_bins}
    options["mask"] = (q < 2) | (np.abs(chi) > 90)
    # The first two lie less than a bin from the pixels.
    for ends in [(0, 1.5), (q.max() + 0.5, 99), (99, np.inf)]:
        words = rf"no pixel lies in the radial range {ends[0]:g} to {ends[1]:g}: .* q_nm\^-1$"
        with pytest.raises(powderd.InvalidInputError, match=words) as refusal:
            ours(radial_range=ends, **options)
        covered = re.search(r"cover (\S+) to (\S+)", str(refusal.value)).groups()
        np.testing.assert_allclose(np.double(covered), [2, q[~options["mask"]].max()], atol=0.15)
    words = r"azimuth range 100 to -100: .* and -(79|8\d)\S* to (89|9\d)\S* degrees"
    with pytest.raises(powderd.InvalidInputError, match=words):
        ours(azimuth_range=(100, -100), **options)


def test_more_than_a_turn_is_refused(ours):
    with pytest.raises(powderd.InvalidInputError, match="-181 to 181 is more than a turn"):
        ours(azimuth_range=(-181, 181))


@pytest.mark.parametrize("orientation", [2, 3])
def test_full_splitting_in_d_keeps_each_pixel_at_its_azimuth(ours, orientation):
    config = {"pixel1": 1e-4, "pixel2": 1e-4, "max_shape": SHAPE, "orientation": orientation}
    text = oracle.poni_text(config=config)
    chi = np.abs(centres("chi_deg", text))
    spots = ((chi < 3) | (chi > 177)).astype(np.uint16)
    options = {"split": "full", "bins": 3, "azimuth_bins": 9, "mask": centres("r_mm", text) < 0.5}
    result = ours(spots, text, unit="d_A", **options)
    in_q = oracle.integrate(oracle.load(text), spots, **options)
    np.testing.assert_allclose(result.sum_signal[0].sum(1), in_q.sum_signal.sum(1), atol=1e-3)


def test_a_band_of_a_film_holds_its_own_pixels(data_dir, client, registered):
    folder = data_dir / "powder" / "giwaxs_film"
    image = fabio.open(io.BytesIO(gzip.decompress((folder / "image.tiff.gz").read_bytes()))).data
    ai = pyFAI.load(str(folder / "geometry.poni"))
    q = ai.center_array(image.shape, "q_A^-1")
    inside = (q >= 1.30) & (q <= 1.38) & (image >= 0) & (ai.detector.mask == 0)
    options = {"unit": "q_A^-1", "bins": 1, "split": "no", "radial_range": (1.30, 1.38)}

    result = registered(client, folder / "geometry.poni", **options).integrate(image)

    assert result.count[0, 0] == np.count_nonzero(inside) == 17_337
    assert result.sum_signal[0, 0] == image[inside].sum()
    assert round(result.intensity[0, 0]) == 184
