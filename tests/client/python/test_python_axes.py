"""Results along any axis: from a geometry, in files, in xarray and Dask, and in plots."""

import h5py
import numpy as np
import pyFAI
import pytest
from matplotlib.figure import Figure
from nexus_content import content
from test_result_plots import draw, shown_at, ticks

import powderd
from powderd._cli.main import main
from powderd._live_view import LiveView
from powderd._plot_bins import axis_label

SHAPE = (48, 60)
PONI = """Detector: Detector
Detector_config: {"pixel1": 1e-4, "pixel2": 1e-4, "max_shape": [48, 60], "orientation": 3}
Distance: 0.005
Poni1: 0.00052
Poni2: 0.00303
Rot1: 0
Rot2: 0
Rot3: 0
Wavelength: 1e-10
"""
FRAMES = np.random.default_rng(0).poisson(30, (3, *SHAPE)).astype(np.uint16)
EDGES = [5, 6, 9, 10, 20.0]
SECTORS = [[-10, 10], [80, 100], [0, 90]]
AXES = {
    "log": {"spacing": "log", "bins": 12, "radial_range": (2, 40)},
    "edges": {"edges": np.array(EDGES)},
    "chi": {"unit": "chi_deg", "bins": 18, "radial_range": (1, 2), "radial_unit": "q_A^-1"},
    "sectors": {"sectors": SECTORS, "bins": 9},
    "centred": {"sectors": 4, "centered_sectors": True, "bins": 9},
    "map": {"unit": "qip_A^-1", "bins": 40, "azimuth_bins": 20, "incident_angle": 0.5},
    "polar": {"unit": "qtot_A^-1", "bins": 9, "azimuth_bins": 8, "sample_orientation": 2},
}
each_kind = pytest.mark.parametrize("kind", AXES)


@pytest.fixture
def run(cpu_client, tmp_path):
    np.save(scan := tmp_path / "a.npy", FRAMES)

    def integrate(kind, **options):
        options |= AXES[kind] | {"error_model": "poisson"}
        return powderd.integrate(scan, poni=PONI, server=cpu_client, **options)

    return integrate


def assert_same_axes(found, expected):
    for name in ("radial", "unit", "edges", "azimuthal", "azimuthal_unit", "sectors"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name), name)


def test_a_geometry_tells_its_axes(cpu_client, tmp_path):
    made = {kind: cpu_client.register(PONI, **options) for kind, options in AXES.items()}
    np.testing.assert_allclose(made["log"].edges, np.geomspace(2, 40, 13), 1e-6)
    assert made["edges"].edges.tolist() == EDGES and made["chi"].edges is None
    assert (made["chi"].unit, made["chi"].azimuthal) == ("chi_deg", None)
    assert made["sectors"].sectors.tolist() == SECTORS and made["map"].sectors is None
    assert made["centred"].azimuthal.tolist() == [0, 90, 180, 270]
    assert (made["map"].azimuthal_unit, made["polar"].azimuthal_unit) == ("qoop_A^-1", "chigi_deg")
    assert_same_axes(cpu_client.get_geometry(made["sectors"].name), made["sectors"])

    (tmp_path / "a.poni").write_text(PONI)
    q = pyFAI.load(str(tmp_path / "a.poni")).center_array(unit="q_nm^-1")
    result = cpu_client.register(PONI, edges=EDGES, split="no").integrate(FRAMES[0])
    np.testing.assert_array_equal(result.count[0], np.histogram(q, EDGES)[0])


@each_kind
def test_the_axes_survive_a_file(run, cpu_client, tmp_path, kind):
    result, geometry = run(kind), cpu_client.register(PONI, **AXES[kind])
    assert_same_axes(result, geometry)
    assert_same_axes(run(kind, output=tmp_path / "direct.h5"), result)
    result.save(tmp_path / "saved.h5")
    assert content(tmp_path / "saved.h5") == content(tmp_path / "direct.h5")
    geometry.integrate(FRAMES).save(tmp_path / "streamed.h5")
    assert_same_axes(powderd.load(tmp_path / "streamed.h5"), result)


def test_sectors_are_columns_of_text(run, tmp_path):
    result = run("sectors", frames=slice(0, 1))
    result.save(tmp_path / "a.dat")
    (path,) = tmp_path.glob("*.dat")
    columns = np.loadtxt(path).T
    for first, values in ((1, result.intensity[0]), (2, result.sigma[0])):
        expected = np.where(result.unreached, np.nan, values)
        np.testing.assert_allclose(columns[first::2], expected, 1e-6)


def test_xarray_has_the_units_and_the_ends(run):
    pytest.importorskip("xarray")
    unequal, sectors, film = (run(kind).to_xarray() for kind in ("edges", "sectors", "map"))
    assert [*unequal.radial_low.values, unequal.radial_high.values[-1]] == EDGES
    assert np.transpose([sectors.azimuthal_low, sectors.azimuthal_high]).tolist() == SECTORS
    assert (film.radial.units, film.azimuthal.units) == ("qip_A^-1", "qoop_A^-1")
    assert film.intensity.dims == ("frame", "azimuthal", "radial")


@pytest.mark.parametrize("kind", ["edges", "sectors", "map"])
def test_dask_has_the_axes(run, cpu_daemon, tmp_path, kind):
    pytest.importorskip("distributed")
    from powderd.dask import integrate

    patterns = integrate(tmp_path / "a.npy", PONI, server=cpu_daemon.address, **AXES[kind])
    assert_same_axes(patterns, expected := run(kind))
    np.testing.assert_allclose(patterns.intensity.compute(), expected.intensity, 1e-6)


def test_every_unit_has_a_label_of_its_own():
    labels = {unit: axis_label(unit) for unit in pyFAI.units.ANY_UNITS if "qtot" not in unit}
    assert len(set(labels.values())) == len(labels) and not labels.keys() & labels.values()
    figure = Figure()
    figure.text(0, 0, "\n".join(labels.values()))
    figure.draw_without_rendering()


@pytest.mark.parametrize(("kind", "scale"), [("log", "log"), ("edges", "linear")])
def test_unequal_bins_are_drawn_on_their_edges(run, kind, scale):
    result = run(kind)
    result.intensity[:] = np.arange(len(result.radial))
    ax, low, high = draw(result), result.edges[:-1], result.edges[1:]
    assert ax.get_xscale() == draw(result, row=0).get_xscale() == scale
    assert ax.get_xlim() == pytest.approx((low[0], high[-1]))
    for places in (low + 0.15 * (high - low), low + 0.85 * (high - low)):
        assert [shown_at(ax, x, 1) for x in places] == list(range(len(low)))


def test_each_sector_is_a_curve_with_its_angles(run):
    result, names = run("sectors"), ["\N{MINUS SIGN}10° to 10°", "80° to 100°", "0° to 90°"]
    ax = draw(result, row=1)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == names
    expected = np.where(result.unreached, np.nan, result.intensity[1])
    np.testing.assert_array_equal([line.get_ydata() for line in ax.lines], expected)
    assert list(ticks(draw(result, "cake").yaxis).values()) == names
    assert draw(run("centred")).get_legend().get_texts()[1].get_text() == "90° ± 45°"


def test_a_map_has_one_scale_and_an_empty_wedge(run):
    result = run("map")
    ax = draw(result)
    assert ax.get_aspect() == 1 and draw(run("polar")).get_aspect() == "auto"
    assert "{ip}" in ax.get_xlabel() and "{oop}" in ax.get_ylabel() and "Å" in ax.get_ylabel()
    blank = np.ma.getmaskarray(ax.images[0].get_array())
    np.testing.assert_array_equal(blank, result.unreached)
    assert blank[-3, 17:23].all() and not blank[-3, [8, -8]].any()


@each_kind
def test_the_live_view_takes_any_axis(cpu_client, kind):
    geometry, figure = cpu_client.register(PONI, **AXES[kind]), Figure(layout="constrained")
    live = LiveView(figure, "name", rows=3, log=True)
    for frame in FRAMES:
        live.add(geometry.integrate(frame))
    live.draw()
    figure.draw_without_rendering()
    assert figure.axes[1].get_xlabel() == axis_label(geometry.unit)
    assert figure.axes[1].get_xscale() == ("log" if kind == "log" else "linear")


@pytest.mark.parametrize(
    ("flags", "refusal"),
    [
        ("--unit arcsinh(q.A)_None --polarization 0.9 --polarization-offset 30", ""),
        ("--unit chi_rad --radial-range 1 2 --radial-unit q_A^-1 --error-model poisson", ""),
        ("--unit chi_deg --azimuth-range 10 120 --split full", ""),
        ("--unit qip_A^-1 --azimuth-bins 9 --incident-angle 2 --sample-orientation 6", ""),
        ("--unit qoop_nm^-1 --tilt-angle -20 --radial-range 2 20", ""),
        ("--unit qtot_A^-1 --azimuth-bins 9 --incident-angle 2", ""),
        ("--azimuth-bins 9 --azimuth-unit chi_rad --azimuth-range -20 100", ""),
        ("--unit qx_nm^-1 --azimuth-bins 9 --azimuth-unit qy_nm^-1 --split no", ""),
        ("--spacing log", "--spacing log"),
        ("--sectors 4", "--sectors"),
        ("--efficiency", "--efficiency"),
        ("--unit qip_A^-1 --split bbox", "--split in qip"),
        ("--unit qip_A^-1 --azimuth-range 0 1", "a range"),
    ],
)
def test_verify_is_right_or_refuses(cpu_daemon, tmp_path, monkeypatch, capsys, flags, refusal):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.poni").write_text(PONI)
    np.save("a.npy", FRAMES[0])
    line = f"verify a.npy --poni a.poni --bins 12 --server {cpu_daemon.address} {flags}"
    code, printed = main(line.split()), capsys.readouterr()
    assert code == bool(refusal), printed
    assert ("cannot check" in printed.err) == bool(refusal) and refusal in printed.err


def test_verify_refuses_a_geometry_that_moves(cpu_daemon, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.poni").write_text(PONI)
    with h5py.File("a.h5", "w") as file:
        file["data"], file["wavelength"] = FRAMES, [1e-10, 0.9e-10, 0.8e-10]
    line = f"verify a.h5::data --bins 12 --server {cpu_daemon.address}".split()
    assert main([*line, "--poni", "a.poni", "--wavelength", "a.h5::wavelength"]) == 1
    assert "differs between the frames" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        main([*line, "--detector", "a.h5", "a.poni"])
    assert "--detector: verify takes one PONI" in capsys.readouterr().err
