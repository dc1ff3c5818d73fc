"""powderd.Integrator takes pyFAI's calls, and gives pyFAI's numbers."""

import inspect
import pickle
from concurrent.futures import ThreadPoolExecutor

import fabio
import h5py
import numpy as np
import pyFAI
import pytest
from pyFAI.containers import ErrorModel
from pyFAI.integrator.azimuthal import AzimuthalIntegrator
from pyFAI.method_registry import IntegrationMethod

import powderd
from powderd import _integrator_cache
from support.pyfai_ranges import inside_ranges

SHAPE = (48, 60)
PLACEMENT = (0.02, 0.0021, 0.0033, 0.05, -0.03, 0.2)
GRID = {"pixel1": 1e-4, "pixel2": 1.2e-4, "wavelength": 1e-10}
FRAME = np.random.default_rng(0).poisson(30, SHAPE).astype(np.uint16)
SUMS = ("intensity", "sigma", "sum_signal", "sum_normalization", "sum_variance", "count")


@pytest.fixture
def pair(cpu_daemon):
    """`ours, theirs = pair(**keywords)`"""

    def make(**keywords):
        keywords = keywords or GRID
        ours = powderd.Integrator(*PLACEMENT, **keywords, server=cpu_daemon.address)
        return ours, AzimuthalIntegrator(*PLACEMENT, **keywords)

    return make


def assert_same(found, expected, names=SUMS):
    np.testing.assert_allclose(found.radial, expected.radial, rtol=1e-12)
    for name in names:
        if expected.sigma is not None or name not in ("sigma", "sum_variance"):
            np.testing.assert_allclose(
                getattr(found, name), getattr(expected, name), rtol=1e-6, err_msg=name
            )


@pytest.mark.parametrize("seed", range(40))
def test_any_arguments_give_pyfais_numbers(daemon, seed):
    rng = np.random.default_rng(seed)

    def any_of(*choices):
        return choices[rng.integers(len(choices))]

    placement = np.multiply(PLACEMENT, rng.uniform(0.7, 1.3, 6))
    dtype = any_of("u1", "u2", ">u2", "i2", "u4", "i4", "i8", "u8", "f4", "f8", ">f8")
    frame = np.asarray(rng.poisson(30, SHAPE), dtype, order=any_of("C", "F"))
    is_cake = any_of(False, True)
    split = any_of("no", "bbox", "bbox" if is_cake else "full")  # pyFAI spoils such a cake.
    options = {
        "correctSolidAngle": any_of(True, False),
        "error_model": any_of(None, "poisson", ErrorModel.POISSON),
        "mask": any_of(None, (rng.random(SHAPE) < 0.2).astype(any_of(bool, "i1", "u2", "f8"))),
        "polarization_factor": any_of(None, 0, 0.99, -0.5),
        "dark": any_of(None, rng.uniform(0, 3, SHAPE)),
        "flat": any_of(None, rng.uniform(0.5, 2, SHAPE).astype("f4")),
        "method": (split, any_of("csr", "csc", "lut"), "cython"),
        "unit": any_of("q_nm^-1", pyFAI.units.Q_A, "2th_deg", pyFAI.units.R_MM),
        "normalization_factor": any_of(1.0, 250),
        **any_of({}, {"dummy": 30}, {"dummy": 25, "delta_dummy": 2}),
    }
    if not is_cake:
        options["absorption"] = any_of(None, rng.uniform(0.5, 1, SHAPE))
    elif options["dark"] is not None:  # Three of pyFAI's other engines add it to the variance.
        options["method"] = (split, "csc", "cython")
    ours = powderd.Integrator(*placement, **GRID, server=daemon.address)
    theirs = AzimuthalIntegrator(*placement, **GRID)
    ours.empty = theirs.empty = any_of(0, -5, np.nan)
    call, bins = ("integrate2d", (12, 8)) if is_cake else ("integrate1d", (rng.integers(5, 60),))
    found, expected = (getattr(ai, call)(frame, *bins, **options) for ai in (ours, theirs))
    assert_same(found, expected)
    assert len(found) == len(expected)
    for part, expected_part in zip(found, expected, strict=True):
        np.testing.assert_allclose(part, expected_part, rtol=1e-6)


@pytest.mark.parametrize("azimuth_bins", [None, 6])
def test_ranges_hold_what_is_inside_them(pair, azimuth_bins):
    ours, theirs = pair()

    def integrate(ai, bins, azimuth_bins, **options):
        if azimuth_bins:
            return ai.integrate2d(FRAME, bins, azimuth_bins, **options)
        return ai.integrate1d(FRAME, bins, **options)

    options = {"bins": 9, "azimuth_bins": azimuth_bins, "radial_range": [2, 8]}
    options["azimuth_range"] = (-100, 40)
    expected = inside_ranges(lambda **padded: integrate(theirs, **padded), **options)
    options["radial_range"] = np.array([2, 8])
    assert_same(integrate(ours, **options), expected)


def test_the_arguments_are_pyfais_in_its_order(pair):
    for name in ("integrate1d", "integrate2d", "setFit2D", "__init__"):
        found, expected = (
            [
                (p.name, str(p.default))
                for p in inspect.signature(getattr(t, name)).parameters.values()
            ]
            for t in (powderd.Integrator, AzimuthalIntegrator)
        )
        assert found[: len(expected)] == expected
    ours, theirs = pair()
    found = ours.integrate1d(FRAME, 20, None, False, None, "poisson")
    assert_same(
        found, theirs.integrate1d(FRAME, 20, correctSolidAngle=False, error_model="poisson")
    )


def test_each_method_splits_as_in_pyfai(pair):
    ours, theirs = pair()
    splits = {
        split: theirs.integrate1d(FRAME, 30, method=(split, "csc", "cython"))
        for split in ("no", "bbox", "full")
    }
    names = "numpy python cython bbox BBox splitbbox splitpixel splitPixel lut LUT csr CSR csc full"
    names += " nosplit_csr nosplit_lut full_csr full_lut bbox_csr lut_ocl full_csr_ocl ocl"
    engines = IntegrationMethod.select_method(1)
    triples = [("full", "histogram", "cython"), ["no", "csr", "cython"], "bbox, csr, cython"]
    for method in [*names.split(), None, *triples, *engines, *(each.method for each in engines)]:
        split = theirs._normalize_method(method, 1, theirs.DEFAULT_METHOD_1D).split
        assert_same(ours.integrate1d(FRAME, 30, method=method), splits[split])
    # As where pyFAI has OpenCL.
    for method in ("csr_ocl", "ocl_csr_gpu", "csr_ocl_0,1", ("bbox", "csr", "opencl", (0, 0))):
        assert_same(ours.integrate1d(FRAME, 30, method=method), splits["bbox"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variance": FRAME}, "no variance array"),
        ({"error_model": ErrorModel.VARIANCE}, "no error_model 'variance'"),
        ({"method": "fastest"}, "no method 'fastest'"),
        ({"method": ("pseudo", "histogram", "cython")}, "no method"),
        ({"method": IntegrationMethod.select_method(1)[0].unweighted}, "unweighted"),
        ({"correctSolidAngle": 2}, "True or False"),
        ({"polarization_factor": True}, "polarization"),
        ({"delta_dummy": 1}, "delta_dummy"),
        ({"normalization_factor": 0}, "monitor"),
        ({"unit": "2theta"}, "2theta"),
        ({"mask": np.zeros(60)}, r"mask must be .* \(48, 60\), not float64 in the shape \(60,\)"),
        ({"flat": "flat.edf"}, "flat must be numbers"),
        ({"filename": "a.nxs"}, "not the format of a.nxs"),
        ({"data": FRAME[0]}, "2-D frame"),
        ({"data": "frame.tif"}, "2-D frame"),
        ({"data": []}, "2-D frame"),
        ({"data": [FRAME] * 2, "filename": "a.dat"}, "one frame"),
        ({"unit": ("chi_deg", "chi_rad"), "npt_rad": 9}, "both go round"),
    ],
)
def test_what_cannot_be_honoured_is_refused(pair, options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ours, _ = pair()
    ours.integrate1d(FRAME, 9, polarization_factor=1)  # The cache must not answer for True.
    call, bins = (ours.integrate2d, {}) if "npt_rad" in options else (ours.integrate1d, {"npt": 9})
    with pytest.raises(powderd.Error, match=message):
        call(**{"data": FRAME} | bins | options)
    assert not list(tmp_path.iterdir())


def test_a_stack_gives_a_row_for_each_frame(pair, tmp_path):
    ours, theirs = pair()
    stack = np.random.default_rng(1).poisson(9, (3, *SHAPE))
    monitors = [1, 2, 4]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        stored = file.create_dataset("a", data=stack, dtype="u2", chunks=(1, *SHAPE))
        for data in (stack, stack.astype("f4"), list(stack), stored):
            radial, rows = ours.integrate1d(data, 20, normalization_factor=monitors)
            cakes = ours.integrate2d(data, 10, 4)[0]
            for frame, monitor, row, cake in zip(stack, monitors, rows, cakes, strict=True):
                expected = theirs.integrate1d(frame, 20, normalization_factor=monitor)
                np.testing.assert_allclose([radial, row], expected, rtol=1e-6)
                np.testing.assert_allclose(cake, theirs.integrate2d(frame, 10, 4)[0], rtol=1e-6)
    with pytest.warns(RuntimeWarning, match="^NaN in 1 of 3 rows; frame 1: (?!frame)"):
        _, rows = ours.integrate1d(stack, 20, normalization_factor=[1, 0, 1])
    assert np.isnan(rows).all(axis=1).tolist() == [False, True, False]


def test_results_are_the_callers_own(pair):
    ours, theirs = pair()
    first = ours.integrate2d(fabio.edfimage.EdfImage(FRAME), 10, 4, error_model="poisson")
    expected = theirs.integrate2d(FRAME, 10, 4, error_model="poisson")
    assert_same(pickle.loads(pickle.dumps(first)), expected, (*SUMS, "sem", "azimuthal"))
    assert first.unit == tuple(map(str, expected.unit))
    for part in first:
        part[:] = 0
    assert_same(ours.integrate2d(FRAME, 10, 4), expected, ("intensity", "azimuthal"))
    with pytest.raises(AttributeError, match=r"has no shadow, only .*intensity"):
        _ = first.shadow


def test_arrays_changed_in_place_are_noticed(pair, monkeypatch):
    ours, _ = pair()
    registered, register = [], powderd.Client._register
    monkeypatch.setattr(
        powderd.Client, "_register", lambda *a, **k: registered.append(1) or register(*a, **k)
    )
    arrays = {name: np.ones(SHAPE) for name in ("dark", "flat", "absorption")}
    arrays["mask"] = np.zeros(SHAPE, bool)
    for number, array in enumerate(arrays.values(), 1):
        array[-1, -1] = 2
        for _ in range(2):
            found = ours.integrate1d(FRAME, 21, safe=False, **arrays)
            assert_same(found, pair()[1].integrate1d(FRAME, 21, **arrays))
        assert len(registered) == number


def test_old_geometries_leave_the_daemon(start_daemon, monkeypatch):
    monkeypatch.setattr(_integrator_cache, "_MOST_BYTES", 0)
    address = start_daemon("cpu").address
    ours = powderd.Integrator(*PLACEMENT, **GRID, server=address)
    theirs = AzimuthalIntegrator(*PLACEMENT, **GRID)
    for bins in [*range(10, 20), 10]:
        assert_same(ours.integrate1d(FRAME, bins), theirs.integrate1d(FRAME, bins))
    with powderd.Client(address) as client:
        assert sorted(len(each.radial) for each in client.list_geometries()) == [10, 17, 18, 19]
    # No thread loses the geometry that it is about to use.
    many = [*range(10, 20)] * 5
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda bins: len(ours.integrate1d(FRAME, bins)[1]), many)) == many


@pytest.mark.parametrize(
    ("dtype", "markers"),
    [
        ("u2", [65535]),
        ("u4", [2**32 - 1]),
        ("i8", [2**32 - 1, 2**63 - 1]),
        ("f4", [np.inf, -np.inf, np.nan]),
        ("f8", [np.inf, -np.inf, 2**32 - 1]),
    ],
)
@pytest.mark.parametrize("detector", ["Detector", "Pilatus100k"])
def test_markers_and_infinities_are_left_out(pair, detector, dtype, markers):
    ours, theirs = pair(detector=detector, pixel1=172e-6, pixel2=172e-6, wavelength=1e-10)
    frame = np.random.default_rng(2).poisson(9, (195, 487)).astype(dtype)
    bad = np.zeros(frame.shape, bool)
    bad[100, 200 : 200 + len(markers)] = True
    expected = theirs.integrate1d(frame, 50, mask=bad)
    frame[bad] = markers
    assert_same(ours.integrate1d(frame, 50), expected)


@pytest.mark.parametrize("dtype", ["i4", "f4"])
@pytest.mark.parametrize("detector", ["Detector", "Pilatus300k"])
def test_negative_gaps_are_markers_and_negative_noise_is_data(pair, detector, dtype):
    grid = {"pixel1": 172e-6, "pixel2": 172e-6, "wavelength": 1e-10}
    ours, theirs = pair(detector=detector, **grid)[0], pair(**grid)[1]
    gaps = pyFAI.detector_factory("Pilatus300k").mask != 0
    frame, other = np.random.default_rng(3).poisson(9, (2, *gaps.shape)).astype(dtype)
    expected = theirs.integrate1d(frame, 50, mask=gaps)
    assert_same(ours.integrate1d(np.where(gaps, -1, frame), 50), expected)
    difference = frame - other + 3
    expected = theirs.integrate1d(difference, 5, mask=gaps)
    assert_same(ours.integrate1d(difference, 5, mask=gaps), expected)


def test_a_mask_adds_to_the_detectors_unless_it_is_assigned(pair):
    ours, theirs = pair(detector="Pilatus300k", wavelength=1e-10)
    frame = np.random.default_rng(4).poisson(9, theirs.mask.shape)
    mask = np.zeros(frame.shape, bool)
    mask[:50] = True
    both = theirs.integrate1d(frame, 50, mask=mask | theirs.mask)
    assert_same(ours.integrate1d(frame, 50, mask=mask), both)
    np.testing.assert_array_equal(ours.detector.mask, theirs.mask)
    assert_same(ours.integrate1d(frame, 50, mask=mask), both)
    ours.mask[:50] = 1
    assert_same(ours.integrate1d(frame, 50), both)
    for ours.mask in (mask, None):
        theirs.mask = ours.mask
        assert_same(ours.integrate1d(frame, 50), theirs.integrate1d(frame, 50))


def test_files_are_as_pyfai_writes_them(pair, tmp_path):
    ours, theirs = pair()
    header = fabio.edfimage.EdfImage(FRAME).header | {"Dim_1": "60", "sample": "LaB₆\nhot"}
    for model in (None, "poisson"):
        for name, ai in (("ours", ours), ("theirs", theirs)):
            options = {"error_model": model, "metadata": header}
            ai.integrate1d(FRAME, 20, filename=f"{tmp_path}/{name}.xy", **options)
            options["metadata"] = header | {"sample": "LaB6"}
            ai.integrate2d(FRAME, 10, 4, filename=f"{tmp_path}/{name}.edf", **options)
        columns = [np.loadtxt(tmp_path / f"{name}.xy") for name in ("ours", "theirs")]
        np.testing.assert_allclose(*columns, rtol=2e-6)  # They have seven digits.
        found, expected = (fabio.open(tmp_path / f"{name}.edf") for name in ("ours", "theirs"))
        np.testing.assert_allclose(
            *([frame.data for frame in image.frames()] for image in (found, expected)), rtol=1e-6
        )
        assert found.header["sample"] == "LaB6"
        for key in ("q_nm^-1_min", "q_nm^-1_max"):
            assert float(found.header[key]) == pytest.approx(float(expected.header[key]))


@pytest.mark.parametrize("edited", [False, True])
def test_an_integrator_serves_pyfai_and_whole_scans(pair, cpu_client, edited):
    ours, theirs = pair()
    if edited:
        for ai in (ours, theirs):
            ai.mask = np.tri(*SHAPE, dtype=np.int8)
            ai.flatfield = np.linspace(1, 2, FRAME.size, dtype=np.float32).reshape(SHAPE)
    expected = theirs.integrate1d(FRAME, 20, method="csr").intensity
    found = [
        ours.to_pyfai().integrate1d(FRAME, 20, method="csr").intensity,
        powderd.integrate(FRAME, poni=ours, bins=20, server=cpu_client).intensity[0],
        cpu_client.register(ours, shape=SHAPE, bins=20).integrate(FRAME).intensity[0],
    ]
    np.testing.assert_allclose(found, [expected] * 3, rtol=1e-6)


def test_pyfai_plots_the_results(pair):
    from matplotlib.figure import Figure
    from pyFAI.gui import jupyter

    ours, _ = pair()
    pattern = pickle.loads(pickle.dumps(ours.integrate1d(FRAME, 20, unit="2th_deg")))
    for plot, result in [
        (jupyter.plot1d, pattern),
        (jupyter.plot2d, ours.integrate2d(FRAME, 20, 8, unit="2th_deg")),
    ]:
        assert plot(result, ax=Figure().add_subplot()).get_xlabel() == pyFAI.units.TTH_DEG.label
