"""PONI files as beamlines saved them, at their detectors' full size."""

import functools
import os
from pathlib import Path

import numpy as np
import pyFAI
import pyfai_oracle as oracle
import pytest

import powderd
from support.scans import write_data

FOLDER = os.environ.get("POWDERD_TEST_DATA")
NAMES = sorted(path.name for path in Path(FOLDER, "poni").glob("*.poni")) if FOLDER else ["any"]

# What pyFAI cannot integrate either, and the cause that the refusal has to name.
REFUSED = {
    "odd_config_without_version.poni": '"hello" is unknown',
    "v1_no_pixel_size.poni": "PixelSize1 is missing",
    "v2_detector_unknown.poni": '"detector unknown" is unknown',
    "v2_frelon_spline_in_config.poni": "frelon36.spline.*beside the PONI",
    "v2_user_defined_detector_name.poni": '"Eiger_stitch" is unknown',
}
SHAPE_IF_NONE = (700, 900)


def make_frame(shape):
    frame = oracle.counts(shape)
    frame.flat[::1009] = 65535
    return frame


@functools.cache
def pyfai_answer(name):
    """Shared by the back ends, as it takes seconds. The working directory holds the splines."""
    ai = pyFAI.load(name)
    shape = ai.detector.shape or SHAPE_IF_NONE
    unit = "q_nm^-1" if ai.wavelength else "2th_deg"
    return (
        shape,
        unit,
        oracle.integrate(ai, make_frame(shape), unit=unit, dummy=65535, delta_dummy=0.5),
    )


@pytest.mark.parametrize("name", [name for name in NAMES if name not in REFUSED])
def test_gives_pyfais_result(data_dir, powder, daemon, tmp_path, monkeypatch, name):
    monkeypatch.chdir(data_dir / "poni")
    shape, unit, theirs = pyfai_answer(name)
    write_data(tmp_path / "scan.h5", make_frame(shape)[None])
    flags = "--unit", unit, "--sums", "--empty", 0, "--server", daemon.address, "-o", "out.h5"

    done = powder("integrate", "scan.h5", "--poni", data_dir / "poni" / name, *flags, cwd=tmp_path)

    assert "warning" not in done.stderr
    ours = powderd.load(tmp_path / "out.h5")
    assert np.count_nonzero(theirs.count) > 500
    oracle.assert_matches(ours, theirs)


@pytest.mark.parametrize(("name", "cause"), REFUSED.items())
def test_names_why_it_refuses(data_dir, cpu_client, monkeypatch, name, cause):
    monkeypatch.chdir(data_dir / "poni")
    with pytest.raises((RuntimeError, OSError, TypeError)):
        pyfai_answer(name)
    with pytest.raises((powderd.InvalidInputError, powderd.UnsupportedError), match=cause):
        cpu_client.register(name, shape=SHAPE_IF_NONE)
