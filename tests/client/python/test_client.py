"""Connecting, registering, and looking after geometries."""

import re

import numpy as np
import pytest
import scipy.sparse

import powderd
from powderd import InvalidInputError
from support import ROOT
from support.reference import Scan

SCAN = Scan.make(count=2)
PONI = """poni_version: 2
Detector: Pilatus200k
Detector_config: {}
Distance: 0.1
Poni1: 0.02
Poni2: 0.03
Rot1: 0
Rot2: 0
Rot3: 0
Wavelength: 1e-10
"""
SHAPE, GAP_PIXELS = (407, 487), 17 * 487


def test_the_package_has_the_version_of_the_project(cpu_client):
    version = re.search(r"project\(powderd VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert powderd.__version__ == version == cpu_client.info().version


def test_server_info(shared_daemon):
    with powderd.Client(shared_daemon("cpu,cpu").address) as client:
        info = client.info()
    assert [(d.name, d.healthy) for d in info.devices] == [("cpu", True), ("cpu#2", True)]
    assert info.limits.max_pixels >= 4371 * 4150
    assert all(vars(info.limits).values()) and info.limits.max_ring_bytes >= 256 << 20
    assert info.uptime_seconds > 0


def test_no_daemon(tmp_path):
    with pytest.raises(powderd.UnavailableError, match="nobody"):
        powderd.Client(f"unix:{tmp_path}/nobody")


def test_a_poni_by_path_or_by_content(cpu_client, tmp_path):
    path = tmp_path / "calib.poni"
    path.write_text(PONI)
    forms = [cpu_client.register(poni, bins=50) for poni in (path, str(path), PONI, PONI.encode())]
    assert len({geometry.name for geometry in forms}) == 1
    geometry = forms[0]
    assert (geometry.shape, geometry.unit, len(geometry.radial)) == (SHAPE, "q_nm^-1", 50)
    assert (geometry.detector, geometry.wavelength) == ("Pilatus200k", 1e-10)
    assert (geometry.dummy, geometry.delta_dummy) == (None, None)
    assert (geometry.masked_pixels, geometry.warnings) == (GAP_PIXELS, ())

    with pytest.raises(FileNotFoundError):
        cpu_client.register(tmp_path / "absent.poni")
    with pytest.raises(InvalidInputError, match="regular file"):
        cpu_client.register(tmp_path)


def test_any_value_but_zero_masks_beside_the_detectors_mask(cpu_client):
    mask = np.zeros(SHAPE)
    mask[0, :4] = 256, 0.5, -1, 2**31
    for options, masked in [
        ({}, 4 + GAP_PIXELS),
        ({"add_detector_mask": True}, 4 + GAP_PIXELS),
        ({"mask_only": True}, 4),
        ({"add_detector_mask": False}, 4),
    ]:
        assert cpu_client.register(PONI, mask=mask, bins=50, **options).masked_pixels == masked


def test_the_daemons_warnings_point_at_the_caller(cpu_client):
    with pytest.warns(powderd.GeometryWarning, match="no Rot3") as caught:
        geometry = cpu_client.register(PONI.replace("Rot3: 0\n", ""), bins=50)
    assert caught[0].filename == __file__
    assert geometry.warnings == (str(caught[0].message),)


@pytest.mark.parametrize(
    ("options", "failure", "words"),
    [
        ({"mask": np.zeros(SHAPE[::-1])}, InvalidInputError, "487 x 407.*407 x 487"),
        ({"mask": np.ones(SHAPE)}, InvalidInputError, "mask"),
        ({"mask": "absent.edf"}, InvalidInputError, "absent.edf"),
        ({"mask": {}}, InvalidInputError, "mask must be an array"),
        ({"dark": np.zeros(9)}, InvalidInputError, "dark must be 2-D"),
        ({"bins": -1}, InvalidInputError, "bins"),
        ({"bins": 2.5}, InvalidInputError, "bins"),
        ({"bins": 2**31}, powderd.LimitError, "bins"),
        ({"split": "pseudo"}, InvalidInputError, r"^split: .* no\|bbox\|full"),
        ({"radial_range": 3}, InvalidInputError, "radial_range"),
        ({"shape": (1, 2, 3)}, InvalidInputError, "rows, columns"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mistakes_with_a_poni_are_named(cpu_client, options, failure, words):
    with pytest.raises(failure, match=words):
        cpu_client.register(PONI, **options)


def test_a_spline_that_is_absent_is_named(cpu_client):
    with pytest.raises(powderd.InvalidInputError, match=r"a\.spline"):
        cpu_client.register(
            "PixelSize1: 1e-4\nPixelSize2: 1e-4\nSplineFile: a.spline\n"
            + PONI[PONI.index("Dist") :]
        )


@pytest.mark.parametrize("kind", ["csc_matrix", "csr_matrix", "coo_array", "csc_array"])
def test_scipy_matrices(cpu_client, kind):
    axis = np.linspace(1, 2, 40)
    matrix = getattr(scipy.sparse, kind)(SCAN.matrix.astype(np.float64))
    geometry = cpu_client.register_matrix(matrix, shape=SCAN.shape, axis=axis, unit="2th_deg")
    result = geometry.integrate(SCAN.frames)
    SCAN.check(result.sum_signal)
    assert (result.radial.tolist(), result.unit) == (axis.tolist(), "2th_deg")


def test_mistakes_with_a_matrix_are_named(cpu_client):
    def refusal(failure, matrix=SCAN.matrix, **options):
        with pytest.raises(failure) as caught:
            cpu_client.register_matrix(matrix, **{"shape": SCAN.shape, **options})
        return str(caught.value)

    assert "40 columns" in refusal(InvalidInputError, SCAN.matrix.T)
    assert "divide" in refusal(InvalidInputError, azimuth_bins=7)
    assert "39" in refusal(InvalidInputError, axis=np.arange(39))
    assert "real" in refusal(InvalidInputError, SCAN.matrix.astype(complex))
    assert "ndarray" in refusal(TypeError, np.ones((3, 3)))
    wide = SCAN.matrix.copy()
    wide.indices = wide.indices.astype(np.int64) + 2**32
    assert "out of range" in refusal(InvalidInputError, wide)


def test_get_list_and_delete(cpu_client):
    geometry = SCAN.register(cpu_client, azimuth_bins=2, azimuth_axis=[-90, 90])
    listed = {each.name: each for each in cpu_client.list_geometries()}
    for found in (cpu_client.get_geometry(geometry.name), listed[geometry.name]):
        assert found.azimuthal.tolist() == [-90, 90]
        SCAN.check(found.integrate(SCAN.frames).sum_signal.reshape(2, -1))

    cpu_client.delete_geometry(geometry.name)
    assert geometry.name not in {each.name for each in cpu_client.list_geometries()}
    for use in (cpu_client.get_geometry, cpu_client.delete_geometry):
        with pytest.raises(powderd.NotFoundError, match=geometry.name):
            use(geometry.name)
    with pytest.raises(powderd.NotFoundError):
        geometry.integrate(SCAN.frames)
