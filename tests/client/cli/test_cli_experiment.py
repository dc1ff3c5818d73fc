"""Images, monitors, groups, a background and a region together, on each back end."""

import numpy as np
from cli_job import random_frames

from support.images import cbf

BINS = 30


def test_a_delay_scan_against_its_background(device_job):
    job = device_job
    frames = random_frames(15, np.int32) + 1
    monitors = 1.0 + np.arange(15)
    delays = np.array([2, 0, 1] * 4 + [0] * 3)
    for n, frame in enumerate(frames):
        name = f"run_{n}.cbf" if n < 12 else f"empty_{n}.cbf"
        (job.folder / name).write_bytes(cbf(frame, f"# Mon {monitors[n]}\n# Delay {delays[n]} ps"))
    flags = ["--bins", BINS, "--monitor", "Mon", "--group-by", "Delay", "--roi", "all", 3, 12]
    job.run(*flags, "--background", "empty_*", "--background-scale", 0.5, scan="run_*")

    def merged(numbers):
        results = [
            job.pyfai(frames[n], BINS, error_model="poisson", normalization_factor=monitors[n])
            for n in numbers
        ]
        total = sum(each.sum_normalization for each in results)
        signal = sum(each.sum_signal for each in results)
        return signal / total, sum(each.sum_variance for each in results) / total**2

    background, scatter = merged(range(12, 15))
    q = job["data/radial_axis"]
    inside = (q >= 3) & (q <= 12)
    assert job["metadata/Delay"].tolist() == [0, 1, 2]
    for delay in range(3):
        intensity, variance = merged(np.flatnonzero(delays[:12] == delay))
        net = intensity - 0.5 * background
        np.testing.assert_allclose(job["data/I"][delay], net, 1e-6)
        sigma = np.sqrt(variance + 0.25 * scatter)
        np.testing.assert_allclose(job["data/I_errors"][delay], sigma, 1e-6)
        x, y = q[inside], net[inside]
        area = np.trapezoid(y - np.interp(x, x[[0, -1]], y[[0, -1]]), x)
        np.testing.assert_allclose(job["regions/all/area"][delay], area, atol=1e-6 * y.sum())
