"""powderd.dask, on Dask's threads and on a real cluster of worker processes."""

import contextlib
import logging
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
from pyFAI.detectors import Detector
from pyFAI.integrator.azimuthal import AzimuthalIntegrator

import powderd
from support import ROOT
from support.chunks import write_scan
from support.daemon import PATIENCE, wait_for
from support.fake_daemon import FakeDaemon, answer
from support.proto import message
from support.reference import Scan
from support.scans import DATA, create, write_master, write_virtual

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
from powderd import _tasks  # noqa: E402
from powderd.dask import integrate  # noqa: E402

SCAN = Scan.make()
PONI = """PixelSize1: 1e-4
PixelSize2: 1e-4
Distance: 0.1
Poni1: 0.003
Poni2: 0.005
Rot1: 0
Rot2: 0
Rot3: 0
Wavelength: 1e-10
"""
GOOD, BAD_CHUNK, MISSING, BAD_MONITOR = range(4)


def write(path, frames=SCAN.frames, **others):
    with h5py.File(path, "w") as file:
        write_scan(file, "entry/data", frames)
        file.update(others)
    return path


def assert_same(patterns, results):
    """The lazy rows are those of the results, bit for bit."""
    names = ("status", "good_frames", "invalid_pixels")
    lazy = {**patterns.outputs, **{name: getattr(patterns, name) for name in names}}
    assert patterns.outputs.keys() == results[0].outputs.keys()
    assert patterns.offsets.tolist() == [0, *np.cumsum([len(each) for each in results])]
    for name, found in dask.compute(lazy)[0].items():
        expected = np.concatenate([getattr(each, name) for each in results])
        assert (lazy[name].shape, lazy[name].dtype) == (expected.shape, expected.dtype), name
        assert found.tobytes() == expected.tobytes(), name
    np.testing.assert_array_equal(patterns.radial, results[0].radial)
    np.testing.assert_array_equal(patterns.azimuthal, results[0].azimuthal)
    assert patterns.unit == results[0].unit


@pytest.mark.parametrize("monitor", ["i0", "values", 2.5])
def test_files_become_the_rows_that_a_client_gives(daemon, client, tmp_path, monitor):
    stacks, values = np.split(SCAN.frames, [17]), np.split(np.linspace(1, 2, 24), [17])
    files = [write(tmp_path / f"{i}.h5", stacks[i], i0=values[i]) for i in (0, 1)]
    building = {"bins": 30, "azimuth_bins": 4, "unit": "2th_deg", "mask": SCAN.frames[1] > 2}
    options = {"error_model": "poisson", "merge": 3, "dummy": 1, "float_type": "float32"}
    (tmp_path / "a.poni").write_text(PONI)
    patterns = integrate(
        files,
        tmp_path / "a.poni",
        server=daemon.address,
        frames_per_task=7,
        monitor=np.concatenate(values) if monitor == "values" else monitor,
        **building,
        **options,
    )
    assert patterns.intensity.chunks == ((2, 2, 2, 2, 1), (4,), (30,))
    geometry = client.register(PONI, **building)
    monitors = [2.5, 2.5] if monitor == 2.5 else values
    pairs = zip(stacks, monitors, strict=True)
    assert_same(patterns, [geometry.integrate(s, monitor=m, **options) for s, m in pairs])


def test_nothing_is_integrated_until_asked_and_then_undecoded(start_daemon, tmp_path):
    daemon = start_daemon("cpu")
    with dask.config.set({"powderd.server": daemon.address}):
        patterns = integrate(write(tmp_path / "a.h5"), PONI, frames_per_task=5)
        assert daemon.frames() == 0
        patterns.intensity[5:8].compute()
    assert daemon.frames() == 5
    assert sum(daemon.metric("powderd_input_bytes_total").values()) == sum(
        map(len, SCAN.chunks[5:10])
    )
    assert sum(daemon.address in key[1] for key in _tasks._connections) == 1


def test_a_worker_waits_for_its_daemon_to_start_and_to_restart(start_daemon, tmp_path_factory):
    folder = tmp_path_factory.mktemp("s")
    address = f"unix:{folder}/socket"
    options = {"server": address, "outage_timeout": PATIENCE}
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(integrate, write(folder / "a.h5"), PONI, **options)
        wait_for(lambda: any(address in key[1] for key in list(_tasks._connections)), "a first try")
        daemon = start_daemon("cpu", listen=[address])
        intensity = waiting.result(PATIENCE).intensity
        expected = intensity.compute()
        daemon.kill()
        waiting = pool.submit(intensity.compute)
        daemon = start_daemon("cpu", listen=[address])
        assert waiting.result(PATIENCE).tobytes() == expected.tobytes()
    assert daemon.frames() == 24


def test_tasks_are_of_bounded_size(cpu_daemon, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("data", (2500, *SCAN.shape), "u2", chunks=(1, *SCAN.shape))
    narrow, wide = (
        integrate(tmp_path / "a.h5", PONI, server=cpu_daemon.address, bins=bins)
        for bins in (10, 100_000)
    )
    assert narrow.status.chunks == ((1000, 1000, 500),)
    assert 16 << 20 < sum(array.blocks[0].nbytes for array in wide.outputs.values()) <= 32 << 20


@pytest.mark.filterwarnings("ignore::powderd.SlowLayoutWarning")
@pytest.mark.parametrize(
    "layout",
    [
        {
            "dtype": "<u2",
            "chunks": (1, *SCAN.shape),
            "compression": 32008,
            "compression_opts": (0, 2),
        },
        {"dtype": ">i4", "chunks": (2, 40, 50), "compression": "gzip"},
        {"dtype": "<i8", "chunks": (1, *SCAN.shape), "compression": "gzip"},
    ],
    ids=["direct", "tiles", "wide"],
)
def test_missing_and_bad_frames_are_nan_with_a_status(cpu_client, cpu_daemon, tmp_path, layout):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        data = file.create_dataset("data", (10, *SCAN.shape), **layout)
        data[:2], data[4:] = SCAN.frames[:2], SCAN.frames[4:10]
        file.create_dataset("i0", (10,), "f8", chunks=(1,), fillvalue=1)[:9] = 1
    with h5py.File(tmp_path / "a.h5", "a") as file:
        for index in range(4, 6, layout["chunks"][0]):
            file["data"].id.write_direct_chunk((index, 0, 0), b"damaged")
    geometry = SCAN.register(cpu_client)
    patterns = integrate(tmp_path / "a.h5", geometry, server=cpu_daemon.address, monitor="i0")
    outputs, status = dask.compute(patterns.outputs, patterns.status)
    assert status.tolist() == [GOOD] * 2 + [MISSING] * 2 + [BAD_CHUNK] * 2 + [GOOD] * 3 + [
        BAD_MONITOR
    ]
    assert all(np.isnan(array[status != 0]).all() for array in outputs.values())
    SCAN.check(outputs["sum_signal"][status == 0], np.flatnonzero(status == 0))


def test_masters_and_virtual_datasets_keep_their_missing_rows(cpu_client, cpu_daemon, tmp_path):
    data = write_master(tmp_path / "a_master.h5", SCAN.frames, [10, 10, 4])
    with create(tmp_path / "virtual.h5") as file:
        parts = [(np.s_[i::2, 1], data[i].name, DATA, (10, *SCAN.shape)) for i in (0, 1)]
        write_virtual(file, (20, 2, *SCAN.shape), "i8", parts)
    data[1].unlink()
    geometry, options = (
        SCAN.register(cpu_client),
        {"server": cpu_daemon.address, "frames_per_task": 7},
    )
    for name, channel, rows in [
        ("a_master.h5", None, [*range(10), *[None] * 10, *range(20, 24)]),
        ("virtual.h5", 1, [row for i in range(10) for row in (i, None)]),
    ]:
        patterns = integrate(tmp_path / name, geometry, channel=channel, **options)
        assert patterns.absent_files == (str(data[1]),)
        frames = [None if row is None else SCAN.frames[row] for row in rows]
        assert_same(patterns, [geometry.integrate(frames)])


def test_the_work_is_bulk_unless_it_says_otherwise(tmp_path):
    fake, seen = FakeDaemon(), []
    fake.respond = lambda opening, chunks, _: (
        seen.append(opening.priority) or [answer(opening, chunks)]
    )
    path = write(tmp_path / "a.h5", np.ones((1, 2, 3), "u2"))
    try:
        for options in ({}, {"priority": "live"}):
            integrate(
                path, PONI, dataset="entry/data", server=fake.address, **options
            ).status.compute()
    finally:
        fake.stop()
    assert [each == message("OpenStream", priority="PRIORITY_BULK").priority for each in seen] == [
        True,
        False,
    ]


def test_mistakes_are_named_before_anything_is_computed(cpu_client, cpu_daemon, tmp_path):
    def refusal(files, geometry=PONI, failure=powderd.InvalidInputError, **options):
        with pytest.raises(failure) as caught:
            integrate(files, geometry, **{"server": cpu_daemon.address, **options})
        return str(caught.value)

    good = write(tmp_path / "good.h5")
    master = write(tmp_path / "master.h5", more=h5py.ExternalLink("gone.h5", "data"))

    assert "no files" in refusal([])
    assert "gone.h5: No such file" in refusal([good, tmp_path / "gone.h5"])
    assert "/more is a dangling link" in refusal(master)
    assert len(integrate(master, PONI, dataset="entry/data", server=cpu_daemon.address)) == 24
    assert "turned.h5::/entry/data is 131 x 75" in refusal(
        [good, write(tmp_path / "turned.h5", SCAN.frames.swapaxes(1, 2))]
    )
    assert "3 values for 24" in refusal(good, monitor=[1, 2, 3])
    assert "no value i0" in refusal(good, monitor="i0")
    assert "takes no bins" in refusal(good, SCAN.register(cpu_client), bins=5)
    assert "bin" in refusal(good, failure=TypeError, bin=5)
    nobody = {"server": f"unix:{tmp_path}/a", "fallback": f"unix:{tmp_path}/b", "outage_timeout": 0}
    assert re.search("(?s)/b.*/a", refusal(good, failure=powderd.UnavailableError, **nobody))


@contextlib.contextmanager
def cluster_of(daemons, folder):
    """A scheduler on loopback, and a worker process for each daemon."""
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": logging.ERROR,
    }
    with (
        distributed.LocalCluster(
            n_workers=0, scheduler_kwargs={"dashboard": False}, **options
        ) as cluster,
        contextlib.ExitStack() as stack,
    ):
        for daemon in daemons:
            command = [
                sys.executable,
                "-m",
                "distributed.cli.dask_worker",
                cluster.scheduler_address,
            ]
            command += ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard"]
            command += [
                "--no-nanny",
                "--nthreads=1",
                "--memory-limit=0",
                f"--name={daemon.address}",
            ]
            env = {
                **os.environ,
                "DASK_POWDERD__SERVER": daemon.address,
                "PYTHONPATH": os.pathsep.join(sys.path),
            }
            worker = subprocess.Popen([*command, f"--local-directory={folder}"], env=env)
            stack.callback(worker.wait)
            stack.callback(worker.kill)
        client = stack.enter_context(distributed.Client(cluster, timeout=PATIENCE))
        client.wait_for_workers(len(daemons), PATIENCE)
        assert len(client.nthreads()) == len(daemons)
        yield client


def test_a_cluster_outlasts_one_of_its_two_daemons(device, start_daemon, cpu_client, tmp_path):
    daemons = victim, survivor = [start_daemon(device), start_daemon(device)]
    files = [write(tmp_path / f"{i}.h5", np.roll(SCAN.frames, i, 0)) for i in range(8)]
    # With a detector's mask, which has to reach the workers.
    detector = Detector(1e-4, 1e-4, max_shape=SCAN.shape)
    detector.mask = (SCAN.frames[1] > 1).astype(np.int8)
    ai = AzimuthalIntegrator(dist=0.1, wavelength=1e-10, detector=detector)
    geometry = cpu_client.register(ai, bins=50)
    assert geometry.masked_pixels == detector.mask.sum()
    expected = [geometry.integrate(np.roll(SCAN.frames, i, 0)) for i in range(8)]

    with cluster_of(daemons, tmp_path) as client:
        fallback = [each.address for each in daemons]
        patterns = integrate(files, ai, bins=50, fallback=fallback, frames_per_task=8)
        for count, daemon in enumerate(daemons):  # Each worker uses its own.
            rows = patterns.intensity[24 * count : 24 * count + 24]
            client.compute(rows, workers=daemon.address).result(PATIENCE)
            assert [each.frames() for each in daemons] == [24, 24 * count]

        # The victim's worker is in a task when its daemon dies, and has more to do.
        with victim.frozen():
            rows = client.compute(patterns.intensity[48:120], workers=victim.address)
            wait_for(
                lambda: any(
                    client.run(lambda dask_worker: dask_worker.state.executing_count).values()
                ),
                "a task to start",
            )
            victim.kill()
        found = rows.result(PATIENCE)
        assert found.tobytes() == np.concatenate([e.intensity for e in expected[2:5]]).tobytes()
        assert survivor.frames() == 24 + 72
        assert_same(patterns, expected)


def test_the_slurm_set_up_in_the_manual_makes_a_job_script():
    jobqueue = pytest.importorskip("dask_jobqueue.slurm")
    manual = (ROOT / "docs" / "cluster.md").read_text()
    (example,) = (b for b in re.findall(r"(?s)```python\n(.*?)```", manual) if "SLURMCluster(" in b)
    # Up to where it would submit jobs, and with a scheduler on loopback.
    setup = example[: example.index("cluster.scale")]
    local = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    scope = {"local": local}
    exec(setup.replace("SLURMCluster(", "SLURMCluster(scheduler_options=local,"), scope)
    with scope["cluster"] as cluster:
        assert isinstance(cluster, jobqueue.SLURMCluster)
        script = cluster.job_script()
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)
    order = r"(?s)#SBATCH --gpus=1\n.*export DASK_POWDERD__SERVER=.*\npowderd .*&\n.*dask_worker"
    assert re.search(order, script), script
