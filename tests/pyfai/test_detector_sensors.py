"""Parallax, the sensor's efficiency, and the polarization's offset."""

import numpy as np
import pyFAI
import pyfai_oracle as oracle
import pytest
from detector_oracle import (
    assert_agrees,
    each_kind,
    each_mirror,
    each_split,
    ours,
    theirs,
    write_poni,
)
from pyFAI.detectors.sensors import ALL_MATERIALS
from pyFAI.parallax import Parallax, ThinSensor

import powderd
from support.splines import spline_text

SHAPE = (48, 60)
FRAME = oracle.counts(SHAPE)
GRID = {"pixel1": 1e-4, "pixel2": 1.2e-4, "max_shape": SHAPE}
SILICON = {"material": "Si", "thickness": 450e-6}
PARALLAX = "Parallax: True\n"


def poni(folder, sensor=SILICON, name="Detector", config=GRID, more=PARALLAX, **placement):
    placement = {"distance": 0.004} | placement
    return write_poni(folder, name, config | {"sensor": sensor}, more, **placement)


@each_split
@each_kind
@pytest.mark.parametrize("sensor", [SILICON, {"material": "Si"}], ids=["thin", "thick"])
def test_parallax(cpu_client, tmp_path, sensor, split, azimuth_bins):
    path = poni(tmp_path, sensor)
    assert pyFAI.load(str(path)).parallax
    assert_agrees(cpu_client, path, split=split, azimuth_bins=azimuth_bins, polarization=0.9)


@each_split
@each_mirror
def test_parallax_with_an_orientation_and_a_binning(cpu_client, tmp_path, split, orientation):
    config = {"max_shape": [96, 120], "binning": 2, "orientation": orientation}
    path = poni(tmp_path, name="Eiger2_1M", config=config)
    assert_agrees(cpu_client, path, split=split, azimuth_bins=12)


@each_split
@pytest.mark.parametrize("name", ["Jungfrau", "Xpad_flat", "Detector"])
def test_parallax_on_other_than_a_grid(cpu_client, tmp_path, name, split):
    config = {"max_shape": [36, 40], "module_size": [12, 10]}
    if name == "Detector":
        (tmp_path / "taper.spline").write_text(spline_text((30, 40)))
        config = {"splineFile": str(tmp_path / "taper.spline")}
    assert_agrees(cpu_client, poni(tmp_path, name=name, config=config), split=split)


@pytest.mark.parametrize("name", ALL_MATERIALS)
def test_the_attenuation_is_pyfais_between_any_two_energies_of_its_table(name):
    """In a thick sensor, a ray is displaced in inverse proportion to it."""
    material = ALL_MATERIALS[name]
    table = np.unique(np.vstack(list(material._data.values()))[:, 0])
    table = table[(table >= 2) & (table <= 300)]
    for energy in 0.3 * table[:-1] + 0.7 * table[1:]:
        mu = material.mu(energy, "m")
        config = {"pixel1": 10 / mu, "pixel2": 10 / mu, "sensor": {"material": name}}
        place = dict.fromkeys(["poni1", "poni2", "rot1", "rot2", "rot3"], 0)
        place |= {"distance": 10 / mu, "wavelength": 1e-10 * pyFAI.units.hc / energy}
        text = oracle.poni_text(config=config, **place) + PARALLAX
        radii, _ = powderd._core.place_pixels(text.encode(), (1, 1), "r_m", None, None)
        entered = radii[0, 0] * mu
        recorded = entered + entered / np.hypot(entered, 10)
        assert recorded == pytest.approx(np.hypot(5, 5), rel=2e-7), energy


def test_the_options_take_the_place_of_the_ponis_sensor(cpu_client, tmp_path):
    ai = pyFAI.load(str(poni(tmp_path, {"material": "GaAs", "thickness": 1e-4}, wavelength=3e-11)))
    path = poni(tmp_path, wavelength=3e-11)
    result = ours(cpu_client, path, FRAME, sensor="GaAs", sensor_thickness=1e-4)
    oracle.assert_matches(result, theirs(ai, FRAME))

    ai = pyFAI.load(str(path))
    ai.parallax = Parallax(ThinSensor(450e-6, mu=4200))
    oracle.assert_matches(ours(cpu_client, path, FRAME, attenuation=4200), theirs(ai, FRAME))


@pytest.mark.parametrize("attenuation", [None, 900])
@pytest.mark.parametrize("curved", [False, True])
def test_efficiency(cpu_client, tmp_path, attenuation, curved):
    where = {"name": "Rapid", "config": {"binning": [64, 47]}, "distance": 0.127} if curved else {}
    path = poni(tmp_path, more="", **where)
    ai = pyFAI.load(str(path))
    frame = oracle.counts(ai.detector.shape)
    # NIST's values for silicon at 10 and 15 keV, joined by a power law.
    mass = np.exp(np.interp(np.log(ai.energy), np.log([10, 15]), np.log([33.89, 10.34])))
    depth = (attenuation or mass * 232.9) * 450e-6
    cosine = ai.cos_incidence(*np.indices(frame.shape, float))
    efficiency = np.expm1(-depth / cosine) / np.expm1(-depth)
    assert efficiency.max() > 1.05
    oracle.assert_matches(
        ours(cpu_client, path, frame, efficiency=True, attenuation=attenuation),
        theirs(ai, frame, absorption=efficiency),
    )


@pytest.mark.parametrize("degrees", [90, -33.3])
def test_the_polarizations_offset(cpu_client, tmp_path, degrees):
    path = poni(tmp_path, more="")
    oracle.assert_matches(
        ours(
            cpu_client, path, FRAME, azimuth_bins=12, polarization=0.9, polarization_offset=degrees
        ),
        theirs(
            pyFAI.load(str(path)), FRAME, azimuth_bins=12, polarization=[0.9, np.radians(degrees)]
        ),
    )


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ({"sensor": None, "more": ""}, {"efficiency": True}, "needs a sensor"),
        ({"sensor": {"material": "Si"}}, {"efficiency": True}, "give sensor_thickness"),
        ({"sensor": {"material": "Diamond"}}, {}, '"Diamond"; give its attenuation, or one of Si'),
        ({"sensor": SILICON | {"thickness": 450}}, {}, "must be in metres"),
        ({"sensor": "Si,450um"}, {}, "sensor: broken JSON"),
        ({"wavelength": 1e-9}, {}, "known from 2 to 300 keV"),
        ({"wavelength": 0}, {"unit": "2th_deg"}, "needs a Wavelength"),
        ({"name": "Rapid", "config": {"binning": 20}}, {}, "flat detector"),
    ],
)
def test_refusals(cpu_client, tmp_path, arguments, options, cause):
    with pytest.raises(powderd.InvalidInputError, match=cause):
        cpu_client.register(poni(tmp_path, **arguments), **options)
