"""Plots against kept values, of regions, and of maps with motors."""

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import imread

from powderd import InvalidInputError, MapAxis, Region, Result
from powderd._cli.main import main
from powderd._plot import Request, plot


def result_of(values, bins=8, **more):
    """Row i has the intensity i, the area 10 + i, and the i-th of the values as T."""
    rows = np.arange(len(values))
    peak = Region(10.0 + rows, 0.5 + 0 * rows, 2 + rows / 100, 0.1 + 0 * rows, 1, 3, "2th_deg")
    fields = {"metadata": {"T": np.array(values)}, "metadata_units": {"T": "K"}}
    return Result(
        np.linspace(1, 5, bins),
        "2th_deg",
        None,
        rows,
        np.zeros(len(rows), np.uint8),
        1 + 0 * rows,
        0 * rows,
        (),
        {"intensity": np.repeat(rows[:, None], bins, 1).astype("f4")},
        **fields | {"regions": {"peak": peak}} | more,
    )


def draw(result, *kind, **options):
    ax = result.plot(*kind, ax=Figure(layout="constrained").add_subplot(), **options)
    FigureCanvasAgg(ax.figure).draw()
    return ax


def shown_at(ax, x, y):
    """The value whose colour the picture has there."""
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())
    column, line = ax.transData.transform((x, y)).astype(int)
    drawn = (ax.images or ax.collections)[0]
    values = np.unique(drawn.get_array())
    colours = drawn.to_rgba(values, bytes=True).astype(int)
    distances = np.abs(colours - pixels[-1 - line, column]).max(1)
    assert distances.min() <= 2, "the colour is that of no cell"
    return values[distances.argmin()]


def ticks(axis):
    return {tick.get_loc(): tick.label1.get_text() for tick in axis.get_major_ticks()}


@pytest.mark.parametrize("values", [[300, 400, 500], [300, 310, 500], [500, 310, 300]])
def test_rows_that_go_one_way_lie_at_their_values(values):
    ax = draw(result_of(values), axis="T")
    assert ax.get_ylabel() == "T (K)" and not ax.yaxis_inverted()
    assert [shown_at(ax, 3, value) for value in values] == [0, 1, 2]


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([300, 500, 400], "300 500 400"),
        ([300, 300, 400], "300 300 400"),
        ([300, np.nan, 400], "300 ? 400"),
        ([0.001, 0.01, 1000], "0.001 0.01 1000"),
        ([8000.01, 8000.02, 8000.01], "8000.01 8000.02 8000.01"),
        (["on", "", "$x^$\udcff"], r"on ? \$x^\$\xff"),
    ],
)
def test_other_rows_lie_in_their_order_and_are_named(values, labels):
    ax = draw(result_of(values), axis="T")
    assert ticks(ax.yaxis) == dict(enumerate(labels.split()))
    assert ax.get_ylabel() == "T (K), row by row"
    assert [shown_at(ax, 3, row) for row in range(3)] == [0, 1, 2]


def test_the_turn_from_heating_to_cooling_has_a_tick():
    ax = draw(result_of(900 - 5 * np.abs(np.arange(200) - 77)), axis="T")
    assert ticks(ax.yaxis)[77] == "900" and len(ticks(ax.yaxis)) < 15


def test_groups_are_drawn_against_their_values():
    assert draw(result_of([1, 2], settings={"group_by": ["T"]})).get_ylabel() == "T (K)"
    kept = {"T": np.array([1, 1]), "laser": np.array(["off", "on"])}
    result = result_of([0, 0], metadata=kept, settings={"group_by": ["T", "laser"]})
    assert list(ticks(draw(result).yaxis).values()) == ["1, off", "1, on"]
    assert draw(result, row=1).get_title() == "Frame 1; T (K) = 1; laser = on"


def test_a_short_waterfall_has_sharp_rows_and_loses_no_narrow_peak():
    result = result_of(range(3), bins=2000)
    ax = draw(result)
    assert [shown_at(ax, 3, y) for y in (0.45, 0.55, 1.45, 1.55)] == [0, 1, 1, 2]
    result.intensity[:] = 0
    result.intensity[:, 50::100] = 1
    ax = draw(result)
    line = np.asarray(ax.figure.canvas.buffer_rgba())[200, :, 1].astype(int)
    columns = ax.transData.transform([(x, 0) for x in result.radial[50::100]])[:, 0].astype(int)
    assert all(line[at - 1 : at + 2].max() > line[at + 5] + 10 for at in columns)


def test_a_region_against_a_value_has_its_error_bars():
    result = result_of([300, 500, np.nan, 400])
    ax = draw(result, roi="peak", axis="T")
    line, _, (bars,) = ax.containers[0]
    np.testing.assert_array_equal(line.get_xydata().T, [[300, 500, np.nan, 400], [10, 11, 12, 13]])
    np.testing.assert_array_equal(bars.get_segments()[1], [[500, 10.5], [500, 11.5]])
    assert ax.get_xlabel() == "T (K); not known for 1 of the rows"
    ax = draw(result, quantity="centroid")
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), result.regions["peak"].centroid)
    assert ax.get_xlabel() == "Frame" and not ax.containers[0].has_yerr


def mesh(**more):
    axes = MapAxis("y $", "mm", np.array([0.4, 0.2])), MapAxis("x$^$", "µm", np.array([1, 2, 4.0]))
    return result_of(range(6), map_shape=(2, 3), map_axes=axes, **more)


def test_a_map_lies_at_its_motors_positions_and_shows_its_regions():
    ax = draw(mesh())
    assert (ax.get_xlabel(), ax.get_ylabel()) == (r"x\$^\$ (µm)", r"y \$ (mm)")
    np.testing.assert_allclose([ax.get_xlim(), ax.get_ylim()], [(0.5, 5), (0.1, 0.5)])
    assert [shown_at(ax, *at) for at in [(1, 0.4), (2.9, 0.4), (3.1, 0.2)]] == [10, 11, 15]
    assert shown_at(draw(mesh(), radial_range=(1, 3)), 4, 0.2) == 5
    assert draw(mesh(), "region").get_xlabel() == "Frame"

    peak, figure = mesh().regions["peak"], Figure()
    plot(mesh(regions={"a": peak, "b$": peak}), Request(), figure)
    assert [ax.get_title().partition(":")[0] for ax in figure.axes[:2]] == ["a", r"b\$"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"axis": "P"}, "no value 'P'; it has kept T"),
        ({"roi": "other"}, "one of peak"),
        ({"quantity": "height"}, "one of area"),
        ({"roi": "peak", "row": 0}, "all rows"),
        ({"kind": "map", "axis": "T"}, "against an axis"),
        ({"kind": "waterfall", "roi": "peak"}, "map or region"),
    ],
)
def test_what_cannot_be_drawn_is_refused(options, words):
    with pytest.raises(InvalidInputError, match=words):
        draw(mesh(), **options)


def test_the_command_draws_each_of_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mesh().save("a.h5")
    pictures = set()
    for flags in ("", "--roi peak --quantity centroid", "--axis T", "--axis T --roi peak"):
        assert main(f"plot a.h5 -o a.png --force {flags}".split()) == 0
        pictures.add(imread("a.png").tobytes())
    assert len(pictures) == 4


def test_the_intensity_has_its_unit():
    result = result_of([1, 2], settings={"intensity_unit": "1/cm"})
    assert draw(result, row=0).get_ylabel() == "Intensity (1/cm)"
    assert draw(result).images[0].colorbar.ax.get_ylabel() == "Intensity (1/cm)"
