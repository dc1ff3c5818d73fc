"""Arrays that go with a list of files, and the units in their names."""

from pathlib import Path

import fabio
import numpy as np
import pytest

import powderd
from powderd import InvalidInputError
from support.bridge import GENERIC_PONI

NUMBERS = np.array([1, 2, 10, 11])
FILES = [f"a_{n}.edf" for n in NUMBERS]


@pytest.fixture
def run(tmp_path, monkeypatch, cpu_daemon):
    monkeypatch.chdir(tmp_path)
    for n, name in zip(NUMBERS, FILES, strict=True):
        fabio.edfimage.EdfImage(np.full((20, 30), n, "u2"), {"n": n}).write(name)
    fixed = {"poni": GENERIC_PONI, "bins": 3, "solid_angle": False, "server": cpu_daemon.address}
    return lambda scan, **options: powderd.integrate(scan, **fixed, **options)


@pytest.mark.filterwarnings("ignore:.*number")
def test_the_key_gives_the_order_of_the_scan(run):
    files = sorted(map(Path, sorted(FILES)), key=powderd.natural_order)
    result = run(files, monitor=NUMBERS, keep={"given": NUMBERS})
    np.testing.assert_allclose(result.intensity, 1, rtol=1e-6)
    assert list(result.metadata["file"]) == [each.name for each in files] == FILES
    np.testing.assert_allclose(run(sorted(FILES), monitor="n").intensity, 1, rtol=1e-6)


@pytest.mark.parametrize("scan", [sorted(FILES), ["a_*1.edf", "a_*[02].edf"]])
@pytest.mark.parametrize(
    "options",
    [
        {"monitor": ["n", NUMBERS]},
        {"monitor": [1, 10, 11, 2]},
        {"keep": {"T": NUMBERS}},
        {"group_by": NUMBERS},
        {"map": (NUMBERS // 10, NUMBERS % 2)},
    ],
)
def test_an_array_is_refused_with_a_list_in_another_order(run, scan, options):
    with pytest.raises(InvalidInputError, match=r"key=powderd\.natural_order"):
        run(scan, **options)


def test_so_is_that_of_a_background(run):
    with pytest.raises(InvalidInputError, match="the background takes its files"):
        run(FILES, monitor="n", background=sorted(FILES), background_monitor=NUMBERS)


@pytest.mark.filterwarnings("ignore:.*number")
def test_a_key_may_name_units(run):
    keep = {"T (degC)": NUMBERS, "rate (K/min)": "n"}
    result = run(FILES, keep=keep, unit="2th_deg", error_model="poisson")
    assert result.metadata_units.items() >= {"T": "degC", "rate": "K/min"}.items()
    result.save("p.xye")
    assert "# Temperature = 283.15\n" in Path("p_a_10.xye").read_text()


def test_a_cansas_file_is_not_loaded_but_named(run, powder):
    run(FILES[0], output="p.cansas.h5")
    with pytest.raises(InvalidInputError, match=r"NXcanSAS.*NeXus result"):
        powderd.load("p.cansas.h5")
    assert "NXcanSAS" in powder("export", "p.cansas.h5", "-o", "p.xy", check=1).stderr
