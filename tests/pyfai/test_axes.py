"""The daemon's axes, through plain gRPC: units, log bins, edges, chi, sectors and parts."""

import functools
import itertools
import re
from types import SimpleNamespace

import grpc
import numpy as np
import pyFAI
import pyfai_oracle as oracle
import pytest
from pyFAI.multi_geometry import MultiGeometry

from support import reduce_call, rpc
from support.chunks import encode

SHAPE = (64, 80)
PONI = oracle.grid_poni(SHAPE, distance=0.01, poni1=0.00313, poni2=0.00436)
FRAME = oracle.counts(SHAPE)
OUTPUTS = ("intensity", "sum_variance", *oracle.SUMS)
GRAZING = [name for name in pyFAI.units.ANY_FIBER_UNITS if not name.startswith("chigi")]
RADIAL = [name for name in pyFAI.units.RADIAL_UNITS if name.startswith(("log", "arcsinh"))]
each_split = pytest.mark.parametrize("split", ["no", "bbox", "full"])


def as_range(ends):
    return None if ends is None else {"low": ends[0], "high": ends[1]}


def integrate(daemon, frame=FRAME, text=PONI, mask=None, edges=None, monitor=None, **source):
    for name in ("radial_range", "azimuth_range"):
        source[name] = as_range(source.get(name))
    source["sectors"] = [as_range(sector) for sector in source.get("sectors", [])]
    for name in {"split", "spacing"} & set(source):
        source[name] = f"{name}_{source[name]}".upper()
    requests = rpc.upload({"poni": {"text": text.encode(), **source}}, mask=mask, bin_edges=edges)
    with rpc.connect(daemon) as channel, rpc.registered(channel, requests) as geometry:
        (sums,) = reduce_call.reduce(
            channel,
            [geometry],
            [{}],
            encode(frame[None]),
            frame.dtype,
            model="poisson",
            outputs=OUTPUTS,
            monitors=monitor and [monitor],
        )
    assert not sums.errors
    rows = (geometry.azimuthal.bins,) if geometry.HasField("azimuthal") else ()
    return SimpleNamespace(
        **{name: sums[name].reshape(1, *rows, -1) for name in OUTPUTS},
        radial=np.frombuffer(geometry.radial.centers),
        azimuthal=np.frombuffer(geometry.azimuthal.centers) if rows else None,
        edges=np.frombuffer(geometry.radial.edges),
        geometry=geometry,
    )


@pytest.fixture
def ours(cpu_daemon):
    return functools.partial(integrate, cpu_daemon)


def centres(unit, text=PONI):
    return oracle.load(text).center_array(SHAPE, unit)


def primed(second="chi_rad"):
    """Once pyFAI has made its float32 corners, it takes any further centres from those."""
    ai = oracle.load(PONI)
    ai.center_array(SHAPE, second)
    return ai


def fiber_unit(name, incident_angle=0, tilt_angle=0, sample_orientation=1):
    angles = np.radians([incident_angle, tilt_angle])
    return pyFAI.units.get_unit_fiber(name, *angles, sample_orientation)


@each_split
@pytest.mark.parametrize("azimuth_bins", [None, 5])
@pytest.mark.parametrize("unit", RADIAL)
def test_functions_of_q(ours, unit, split, azimuth_bins):
    options = {"unit": unit, "split": split, "bins": 30, "azimuth_bins": azimuth_bins}
    oracle.assert_matches(ours(**options), oracle.integrate(primed(), FRAME, **options))


@each_split
def test_a_map_of_qx_and_qy(ours, split):
    options = {"split": split, "bins": 12, "azimuth_bins": 9}
    theirs = oracle.integrate(primed("qy_nm^-1"), FRAME, unit=("qx_nm^-1", "qy_nm^-1"), **options)
    result = ours(unit="qx_nm^-1", azimuth_unit="qy_nm^-1", **options)
    assert result.radial[0] < 0
    oracle.assert_matches(result, theirs)


@each_split
def test_log_bins_are_those_of_the_log_unit(ours, split):
    result = ours(unit="q_A^-1", spacing="log", bins=20, radial_range=(0.5, 2), split=split)
    theirs = oracle.integrate_inside(
        oracle.load(PONI),
        FRAME,
        unit="log(q.nm)_None",
        bins=20,
        radial_range=np.log([5, 20]).tolist(),
        split=split,
        margin=4,
    )
    theirs.radial = np.exp(theirs.radial) / 10
    oracle.assert_matches(result, theirs)
    np.testing.assert_allclose(result.edges, np.geomspace(0.5, 2, 21), rtol=1e-6)
    np.testing.assert_allclose(result.radial**2, result.edges[1:] * result.edges[:-1], rtol=1e-12)


@each_split
@pytest.mark.parametrize("offset", [0, 0.5e-4], ids=["corner", "centre"])
def test_a_pixel_on_the_beam_stretches_no_log_axis(ours, split, offset):
    text = oracle.grid_poni(SHAPE, poni1=30e-4 + offset, poni2=40e-4 + offset, rot1=0, rot2=0)
    frame = np.zeros(SHAPE, np.uint16)
    frame[30, 40] = 1000
    result = ours(frame, text, unit="r_mm", spacing="log", bins=40, split=split)
    assert 1e-3 < result.edges[0] < result.edges[-1] < np.hypot(3.4, 4.05) * 1.01
    assert result.sum_signal.sum() == pytest.approx(1000)
    assert not result.sum_signal[0, result.edges[:-1] > 0.51].any()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("unit", ["q_A^-1", "d_A", "qoop_nm^-1"])
def test_unsplit_edges_give_a_histogram(ours, unit, seed):
    values = centres(unit)
    edges = np.sort(np.random.default_rng(seed).uniform(*np.quantile(values, [0.1, 0.9]), 17))
    result = ours(unit=unit, edges=edges, split="no")
    np.testing.assert_array_equal(result.count[0], np.histogram(values, edges)[0])
    expected = np.histogram(values, edges, weights=FRAME.astype(float))[0]
    np.testing.assert_array_equal(result.sum_signal[0], expected)
    np.testing.assert_array_equal(result.edges, edges)
    np.testing.assert_allclose(result.radial, (edges[1:] + edges[:-1]) / 2, rtol=1e-15)


@each_split
@pytest.mark.parametrize("azimuth_bins", [None, 4])
def test_equal_edges_give_pyfais_bins(ours, split, azimuth_bins):
    options = {"split": split, "azimuth_bins": azimuth_bins}
    theirs = oracle.integrate_inside(
        oracle.load(PONI), FRAME, bins=10, radial_range=(5, 15), **options
    )
    oracle.assert_matches(ours(edges=np.linspace(5, 15 * (1 + 2**-23), 11), **options), theirs)


@pytest.mark.parametrize("split", ["bbox", "full"])
def test_narrow_bins_spread_no_pixel_over_wide_ones(ours, split):
    edges = np.concatenate([np.arange(5) * 0.5, 2.5 + np.arange(200) * 0.002])
    frame = (np.abs(centres("r_mm") - 2.5) < 0.1).astype(np.uint16)
    result = ours(frame, unit="r_mm", edges=edges, split=split)
    assert not result.sum_signal[0, :4].any()
    assert result.sum_signal.sum() == pytest.approx(frame.sum())


@pytest.mark.parametrize("split", ["no", "bbox"])
@pytest.mark.parametrize("unit", ["chi_deg", "chi_rad"])
def test_a_whole_ring_is_integrate_radial(ours, unit, split):
    ai = oracle.load(PONI)
    theirs = ai.integrate_radial(FRAME, 24, unit=unit, method=(split, "csc", "cython"))
    result = ours(unit=unit, bins=24, split=split)
    assert (result.geometry.radial.unit, result.azimuthal) == (unit, None)
    oracle.assert_matches(result, theirs)


@each_split
def test_a_band_is_a_cake_with_one_radial_bin(ours, split):
    options = {"split": split, "radial_range": (8, 11), "azimuth_range": (-100, 60)}
    theirs = oracle.integrate_inside(
        oracle.load(PONI),
        FRAME,
        unit="2th_deg",
        bins=1,
        azimuth_bins=16,
        error_model="poisson",
        **options,
    )
    result = ours(unit="chi_deg", radial_unit="2th_deg", bins=16, **options)
    np.testing.assert_allclose(result.radial, theirs.azimuthal, rtol=0, atol=1e-10)
    for name in OUTPUTS:
        np.testing.assert_allclose(getattr(result, name)[0], getattr(theirs, name)[:, 0], rtol=1e-6)


@each_split
def test_each_sector_is_the_pattern_of_its_range(ours, split):
    sectors = [(-20, 40), (30, 31), (170, -170), (350, 10), (200, 260), (0, 360), (-180, -179.5)]
    result = ours(sectors=sectors, bins=9, split=split)
    assert result.azimuthal.tolist() == [10, 30.5, 180, 0, 230, 180, -179.75]
    assert [(s.low, s.high) for s in result.geometry.azimuthal.sectors] == sectors
    for row, sector in enumerate(sectors):
        alone = ours(azimuth_range=sector, azimuth_bins=1, bins=9, split=split)
        np.testing.assert_array_equal(result.sum_signal[0, row], alone.sum_signal[0, 0])
    theirs = oracle.integrate_inside(
        oracle.load(PONI), FRAME, azimuth_range=sectors[0], bins=9, split=split
    )
    np.testing.assert_allclose(result.intensity[0, 0], theirs.intensity, rtol=1e-6)


@pytest.mark.parametrize("count", [4, 8, 720])
def test_a_centre_between_two_sectors_counts_once(ours, count):
    config = {"pixel1": 2**-13, "pixel2": 2**-13, "max_shape": SHAPE}
    place = {"poni1": 30.5 * 2**-13, "poni2": 40.5 * 2**-13, "rot1": 0, "rot2": 0, "rot3": 0}
    ends = np.linspace(-180, 180, count + 1)
    sectors = list(itertools.pairwise(ends))
    result = ours(
        text=oracle.poni_text(config=config, **place), sectors=sectors, bins=3, split="no"
    )
    assert (result.count.sum(), result.sum_signal.sum()) == (FRAME.size, FRAME.sum())


@pytest.mark.parametrize("unit", GRAZING)
def test_units_of_grazing_incidence(ours, unit):
    for orientation in range(1, 9):
        sample = {"incident_angle": 2, "tilt_angle": -7, "sample_orientation": orientation}
        theirs = oracle.integrate(
            oracle.load(PONI), FRAME, unit=fiber_unit(unit, **sample), bins=20, split="no"
        )
        oracle.assert_matches(ours(unit=unit, bins=20, **sample), theirs)


@pytest.mark.parametrize(
    ("units", "split"),
    [
        (("qip_A^-1", "qoop_A^-1"), "no"),
        (("qoop_nm^-1", "qip_nm^-1"), "no"),
        (("qtot_A^-1", "chigi_deg"), "no"),
        *[(("exit_angle_horz_deg", "exit_angle_vert_deg"), s) for s in ("no", "bbox", "full")],
    ],
    ids=str,
)
def test_a_map_has_the_partner_unit(ours, units, split):
    sample = {"incident_angle": 0.3, "tilt_angle": 4, "sample_orientation": 6}
    options = {"bins": 14, "azimuth_bins": 11, "split": split}
    pair = tuple(fiber_unit(unit, **sample) for unit in units)
    result = ours(unit=units[0], **sample, **options)
    assert result.geometry.azimuthal.unit == units[1]
    oracle.assert_matches(result, oracle.integrate(primed(pair[1]), FRAME, unit=pair, **options))


def test_a_cut_holds_the_centres_in_its_band(ours):
    qip, qoop = (centres(fiber_unit(unit, 0.2)) for unit in ("qip_A^-1", "qoop_A^-1"))
    result = ours(
        unit="qoop_A^-1",
        incident_angle=0.2,
        bins=8,
        radial_range=(-1, 1),
        azimuth_range=(0.9, -0.4),
    )
    band = (qip >= -0.4) & (qip <= 0.9)
    expected = np.histogram(qoop[band], 8, (-1, 1), weights=FRAME[band].astype(float))[0]
    np.testing.assert_array_equal(result.sum_signal[0], expected)


@each_split
@pytest.mark.parametrize("unit", ["qip_A^-1", "qtot_A^-1"])
def test_the_missing_wedge_stays_empty(ours, unit, split):
    result = ours(unit=unit, incident_angle=0.2, bins=61, azimuth_bins=121, split=split)
    first, second = np.meshgrid(result.radial, result.azimuthal)
    if unit == "qip_A^-1":
        first, second = np.hypot(first, second), np.degrees(np.arctan2(first, second))
    # No ray reaches within theta of the normal. This leaves a margin for the size of the bins.
    wedge = (first > 1.3) & (np.abs(second) < 2)
    assert wedge.sum() > 5
    assert not result.count[0][wedge].any()
    assert result.count.sum() == pytest.approx(FRAME.size)


@each_split
@pytest.mark.parametrize("azimuth_bins", [None, 7])
def test_parts_add_up_to_a_multi_geometry(ours, split, azimuth_bins):
    texts = [oracle.grid_poni(SHAPE, rot2=turn, poni2=-0.001) for turn in (0.1, 0.2, 0.45)]
    multi = MultiGeometry([oracle.load(text) for text in texts], threadpoolsize=0)
    if not azimuth_bins:  # Rounding can put a pixel outside the range that pyFAI would guess.
        multi.azimuth_range = (-180, 180)
    method = (split, "csc", "cython")
    with oracle.new_memory_holding(0):
        theirs = (
            multi.integrate2d([FRAME] * 3, 25, azimuth_bins, method=method)
            if azimuth_bins
            else multi.integrate1d([FRAME] * 3, 25, method=method)
        )
    spans = {"radial_span": multi.radial_range, "azimuth_span": multi.azimuth_range}
    options = {"unit": "2th_deg", "bins": 25, "azimuth_bins": azimuth_bins, "split": split}
    options |= {"part": {name: as_range(span) for name, span in spans.items()}}
    parts = [ours(text=text, monitor=(1e-4 / 0.05) ** 2, **options) for text in texts]
    for name in oracle.SUMS:
        setattr(parts[0], name, sum(getattr(part, name) for part in parts))
    oracle.assert_matches(parts[0], theirs, outputs=oracle.SUMS)


@pytest.mark.parametrize(
    "options",
    [
        {"unit": "2th_deg", "radial_range": (80, 85), "part": {}},
        {"unit": "qip_A^-1", "azimuth_bins": 40, "incident_angle": 1},
        {"sectors": [(0, 90), (45, 200), (-90, 270)], "spacing": "log"},
        {"unit": "chi_deg", "radial_range": (4, 9)},
    ],
    ids=["empty part", "map", "sectors", "ring"],
)
def test_every_device_gives_the_same_bits(daemon, ours, options):
    result, on_cpu = integrate(daemon, bins=30, **options), ours(bins=30, **options)
    assert result.count.any() != ("part" in options)
    for name in OUTPUTS:
        np.testing.assert_array_equal(getattr(result, name), getattr(on_cpu, name))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"unit": "qip"}, r"use one of qip_nm\^-1, qip_A\^-1$"),
        ({"edges": [1.0]}, "at least two"),
        ({"edges": [1, 3, 3]}, "edge 3 is 3 after 3"),
        ({"edges": [1, np.nan]}, "edge 2 is nan"),
        ({"edges": [-1e308, 1e308]}, "cannot be cut"),
        ({"edges": [100, 200]}, "no pixel lies in the radial range 100 to 200"),
        ({"edges": [1, 2], "spacing": "log"}, "one or the other"),
        ({"spacing": "log", "radial_range": (0, 2)}, "above 0"),
        ({"spacing": "log", "unit": "qip_A^-1"}, "passes through 0"),
        ({"unit": "chi_deg", "azimuth_bins": 3}, "round the ring already"),
        ({"unit": "chi_deg", "radial_unit": "chi_rad"}, "not radial"),
        ({"radial_unit": "2th_deg"}, "only for a pattern round the ring"),
        ({"azimuth_unit": "2th_deg", "azimuth_bins": 3}, "run the same way"),
        ({"sectors": [(0, 400)]}, "more than a turn"),
        ({"sectors": [(5, 5)]}, "is empty"),
        ({"sectors": [(5, np.inf)]}, "finite ends"),
        ({"sectors": [(0, 1)] * 3601}, "the limit is 3600"),
        ({"sectors": [(0, 9)], "azimuth_bins": 3}, "one or the other"),
        ({"unit": "chi_deg", "incident_angle": 0.1}, "no effect on chi_deg"),
        ({"unit": "qip_A^-1", "sample_orientation": 9}, "from 1 to 8"),
        ({"unit": "qip_A^-1", "tilt_angle": np.nan}, "finite"),
        ({"part": {"radial_span": as_range((2, 1))}}, "must be finite, and rise"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(ours, options, cause):
    with pytest.raises(grpc.RpcError) as refusal:
        ours(**options)
    assert re.search(cause, refusal.value.details())
