"""Every detector that pyFAI names.

At full size they have a billion pixels, so shapes are read from the refusal of a wrong one, and
masks are compared on strips that run the length of each side.
"""

import re

import numpy as np
import pyfai_oracle as oracle
import pytest
from pyFAI import detectors

import powderd

REGISTRY = {name: cls for name, cls in detectors.ALL_DETECTORS.items() if name != "detector"}
# Jungfrau8M inherits the wide border pixels of a Jungfrau, whatever its flag says.
GRIDS = sorted(
    (
        cls
        for cls in set(REGISTRY.values())
        if cls.uniform_pixel and cls.IS_FLAT and not issubclass(cls, detectors.Jungfrau)
    ),
    key=lambda cls: cls.__name__,
)
DISCS = (detectors.Mar345, detectors.Rayonix133, detectors.RayonixSx165)
each_grid = pytest.mark.parametrize("cls", GRIDS, ids=lambda cls: cls.__name__)


def name_and_shape(client, text):
    with pytest.raises(powderd.InvalidInputError) as refusal:
        client.register(text, shape=(1, 1))
    found = re.search(r"detector (\w+).* is (\d+) x (\d+)", str(refusal.value))
    return found[1], (int(found[2]), int(found[3]))


def assert_integrates_alike(client, registered, name, config):
    text = oracle.poni_text(name, config)
    ai = oracle.load(text)
    options = {"bins": 50, "split": "no", "unit": "r_mm"}
    geometry = registered(client, text, **options)
    if "max_shape" in config:
        assert geometry.shape == tuple(np.array(config["max_shape"]) // ai.detector.binning)
    mask = ai.detector.mask
    assert geometry.masked_pixels == (0 if mask is None else np.count_nonzero(mask))
    frame = oracle.counts(geometry.shape, dtype=np.int16)
    frame.flat[::7] = -1
    if "Jungfrau" in name:
        options["dummy"] = np.nan  # pyFAI drops its negative values, which are data.
    oracle.assert_matches(geometry.integrate(frame), oracle.integrate(ai, frame, **options))
    return geometry


def test_the_registry_is_the_one_expected():
    assert len(GRIDS) >= 94
    assert len(REGISTRY) >= 300


def test_every_name_gives_pyfais_class_and_shape(cpu_client):
    for name, cls in REGISTRY.items():
        for spelling in (name, name.upper().replace("_", " ")):
            text = oracle.poni_text(spelling)
            shape = cls().shape if cls in GRIDS else cls.MAX_SHAPE
            assert name_and_shape(cpu_client, text) == (cls.__name__, shape), spelling


@each_grid
def test_pixel_size_mask_and_markers(cpu_client, registered, cls):
    rows, columns = cls.MAX_SHAPE
    if cls is detectors.FReLoN:  # It takes no max_shape.
        configs = [{}]
    elif cls in DISCS:
        configs = [{"max_shape": [202, 202]}]
    else:
        configs = [{"max_shape": [rows, 4]}, {"max_shape": [2, columns]}]
    for config in configs:
        geometry = assert_integrates_alike(cpu_client, registered, cls.__name__, config)
    marks = cls.DUMMY == -2 and "Jungfrau" not in cls.__name__
    assert (geometry.dummy, geometry.negative_markers) == (None, marks)


@each_grid
def test_a_saved_binning_gives_its_shape(cpu_client, cls):
    if cls in (detectors.FReLoN, detectors.Mar345, detectors.Mythen):
        factors = [(1, 1)]
    else:
        factors = [(1, 1), (2, 2), (4, 2)]
    for binning in factors:
        detector = cls()
        detector.binning = binning
        text = oracle.poni_text(cls.__name__, detector.get_config())
        assert name_and_shape(cpu_client, text) == (cls.__name__, detector.shape), binning


@pytest.mark.parametrize(
    "cls", [cls for cls in GRIDS if hasattr(cls, "BINNED_PIXEL_SIZE")], ids=lambda cls: cls.__name__
)
def test_rayonix_binnings_have_their_own_pixel_sizes(cpu_client, registered, cls):
    for factor in cls.BINNED_PIXEL_SIZE:
        config = {"max_shape": [120, 120], "binning": [factor, factor]}
        assert_integrates_alike(cpu_client, registered, cls.__name__, config)


@pytest.mark.parametrize(
    ("name", "config"),
    [
        ("Eiger2CdTe_1M", {"pixel1": 150e-6, "pixel2": 300e-6}),
        ("Pilatus4_CdTe_260k", {"binning": [2, 3]}),
        ("Maxipix2x2", {"binning": 4, "orientation": 1}),
        ("Lambda250k", {"module_size": [100, 61]}),
        ("Pilatus300k", {"orientation": 2}),
        ("PilatusCdTe", {"max_shape": [230, 500]}),
        ("Eiger", {"max_shape": [600, 8]}),
        ("Detector", {"pixel1": 1e-4, "pixel2": 2e-4, "max_shape": [90, 90], "binning": [3, 2]}),
    ],
)
def test_keys_that_change_a_detector(cpu_client, registered, name, config):
    assert_integrates_alike(cpu_client, registered, name, config)
