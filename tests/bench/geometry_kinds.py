"""Times the building of each kind of 4M geometry, and a stream through it.

    python tests/bench/geometry_kinds.py ADDRESS [--frames 4000]

A build is one `register` of a geometry that the daemon has not seen, with the upload to its
devices: the median of three. The stream is one `integrate` of a list of chunks with 0.5 counts a
pixel. The exit code is 1 unless every frame's bins hold all of its counts.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import powderd
from support.chunks import encode
from support.splines import spline_text

GRAZING = {"incident_angle": 0.15}
SENSOR = {"sensor": {"material": "Si", "thickness": 450e-6}}
# The options, and what the PONI has beside a plain grid.
KINDS = {
    "plain": ({}, {}),
    "full splitting": ({"split": "full"}, {}),
    "log bins": ({"spacing": "log"}, {}),
    "edges": ({"edges": 100 * np.linspace(0, 1, 1001) ** 1.5}, {}),
    "chi": ({"unit": "chi_deg", "bins": 360}, {}),
    "8 sectors": ({"sectors": 8}, {}),
    "36 sectors, full": ({"sectors": 36, "split": "full"}, {}),
    "qoop cut": ({"unit": "qoop_A^-1"} | GRAZING, {}),
    "qip map": ({"unit": "qip_A^-1", "bins": 500, "azimuth_bins": 500} | GRAZING, {}),
    "spline": ({}, {"splineFile": "warp.spline"}),
    "parallax": ({"efficiency": True}, SENSOR),
}


def write_poni(folder, shape, config, distance):
    grid = {"pixel1": 1e-4, "pixel2": 1e-4, "max_shape": shape}
    config = {"orientation": 3} | ({} if "splineFile" in config else grid) | config
    path = folder / "geometry.poni"
    path.write_text(
        f"poni_version: 3\nDetector: Detector\nDetector_config: {json.dumps(config)}\n"
        f"Distance: {distance!r}\nPoni1: {shape[0] * 0.43e-4}\nPoni2: {shape[1] * 0.52e-4}\n"
        f"Rot1: 0.01\nRot2: 0.02\nRot3: 0\nWavelength: 1e-10\nParallax: {'sensor' in config}\n"
    )
    return path


def measure(client, folder, frame, chunks, options, config):
    """The seconds of a build, the frames a second, and whether the sums are right."""
    seconds = []
    for _ in range(3):
        poni = write_poni(folder, frame.shape, config, 0.2 + time.time() % 1e-3)
        start = time.perf_counter()
        geometry = client.register(poni, **options)
        seconds.append(time.perf_counter() - start)
        if len(seconds) < 3:
            client.delete_geometry(geometry)
    stream = {"dtype": frame.dtype, "outputs": ["sum_signal"], "float_type": np.float32}
    chunks = chunks[: max(2**28 // (options.get("azimuth_bins", 1) * 1000), 1)]
    geometry.integrate(chunks, **stream)
    start = time.perf_counter()
    sums = geometry.integrate(chunks, **stream).sum_signal
    rate = len(chunks) / (time.perf_counter() - start)
    client.delete_geometry(geometry)
    totals = sums.reshape(len(chunks), -1).sum(axis=1, dtype=float)
    return statistics.median(seconds), rate, np.allclose(totals, frame.sum(), rtol=1e-6)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("address")
    parser.add_argument("--frames", type=int, default=4000)
    parser.add_argument("--side", type=int, default=2048, help="of the frames, in pixels")
    arguments = parser.parse_args()
    frame = np.random.default_rng(0).poisson(0.5, (arguments.side,) * 2).astype(np.uint16)
    chunks = list(encode(frame[None])) * arguments.frames
    all_right = True
    with powderd.Client(arguments.address) as client, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "warp.spline").write_text(spline_text(frame.shape))
        for kind, (options, config) in KINDS.items():
            seconds, rate, right = measure(client, folder, frame, chunks, options, config)
            print(f"{kind:18}{seconds:6.2f} s {rate:10,.0f} frames/s", "" if right else "WRONG")
            all_right &= right
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
