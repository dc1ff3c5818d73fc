"""`powder` as a process: usage errors, the private daemon, signals, the terminal and `status`."""

import contextlib
import json
import os
import pty
import re
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cli_job import SHAPE, random_frames, remarks

from support.daemon import PATIENCE, wait_for

BASE = "scan.h5 --poni calib.poni -o out.h5"
REGISTERED = "scan.h5 --geometry name --server unix:absent -o out.h5"
BUILD_FLAGS = """--poni p, --mask m, --bins 5, --unit r_mm, --split no, --radial-range 1 2,
    --azimuth-range 1 2, --azimuth-bins 5, --no-solid-angle, --polarization 1, --dark d, --flat f,
    --absorption a"""


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("scan.h5 -o out.h5", "--poni"),
        ("scan.h5 --poni calib.poni", "--output"),
        ("--poni calib.poni -o out.h5", "scan"),
        ("scan.h5 --geometry name -o out.h5", "--server"),
        (f"{BASE} --bins 5 --bins 6", "--bins"),
        *[(f"{BASE} --bins {bins}", "--bins") for bins in (0, -1, 2.5, 2**32, "0100")],
        (f"{BASE} --merge 0", "--merge"),
        (f"{BASE} --merge 010", "leading zeros"),
        *[(f"{BASE} --map {size}", "--map") for size in ("2", "0 2", "2 -1", "2 x")],
        (f"{BASE} --snake", "--map"),
        (f"{BASE} --priority urgent", "--priority"),
        (f"{BASE} --name \udcff", "UTF-8"),
        (f"{BASE} --split half", "--split"),
        (f"{BASE} --polarization 1.5", "--polarization"),
        (f"{BASE} --radial-range 1", "--radial-range"),
        (f"{BASE} --delta-dummy 1", "--dummy"),
        (f"{BASE} --dummy 1 --no-dummy", "--dummy"),
        (f"{BASE} --devices cpu --server unix:absent", "--devices"),
        ("scan.h5::/a --dataset /b --poni calib.poni -o out.h5", "--dataset"),
        *[(f"{REGISTERED} {flag}", flag.split()[0]) for flag in BUILD_FLAGS.split(",")],
    ],
)
def test_usage_errors(powder, tmp_path, words, named):
    assert named in powder("integrate", *words.split(), cwd=tmp_path, check=2).stderr


@pytest.mark.parametrize("flag", ["--server", "--mask", "--dark", "--dummy", "--monitor"])
def test_an_unset_shell_variable_is_a_usage_error(powder, tmp_path, flag):
    assert flag in powder("integrate", *BASE.split(), flag, "", cwd=tmp_path, check=2).stderr


def test_no_command_reads_a_number_as_octal(powder, tmp_path):
    for words in (["simulate", "-o", tmp_path, "--frames"], ["bench", "--bins"]):
        assert "leading zeros" in powder(*words, "010", check=2).stderr


def test_help_and_version(powder):
    powder(check=2)
    assert "--poni" in powder("integrate", "--help").stdout
    assert re.fullmatch(r"powder \d+\.\d+\.\d+\n", powder("--version").stdout)


def daemons_in(sockets):
    """The live processes that listen in `sockets`."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if f"unix:{sockets}/".encode() in (entry / "cmdline").read_bytes():
                found.append(int(entry.name))
    return found


def test_the_private_daemon_gives_the_same_bits_and_is_gone_afterwards(job, device, sockets):
    job.write(random_frames())
    job.run("--sums")
    expected = job["sums/signal"]
    flags = ["--sums", "--force", "--devices", f"{device},{device}"]
    done = job.bare(*BASE.split(), *flags, env={**os.environ, "TMPDIR": str(sockets)})
    np.testing.assert_array_equal(job["sums/signal"], expected)
    line = rf"Integrated 3 frames in [\d.]+ s, \d+ frames/s, on {device} \(.+\): out.h5\n"
    assert re.fullmatch(line, done.stdout)
    assert (daemons_in(sockets), list(sockets.iterdir())) == ([], [])


def test_a_temporary_folder_too_long_for_a_socket_does_no_harm(job):
    job.write(random_frames())
    (folder := job.folder / ("long" * 30)).mkdir()
    job.bare(*BASE.split(), env={**os.environ, "TMPDIR": str(folder)})
    assert list(job["frames/status"]) == [0, 0, 0]


def test_the_private_daemon_ignores_what_is_meant_for_a_service(job):
    job.write(random_frames())
    absent = str(job.folder / "absent")
    meant = {"POWDERD_CONFIG": absent, "POWDERD_LOG_FORMAT": "xml", "NOTIFY_SOCKET": absent}
    done = job.bare(*BASE.split(), "--devices", "cpu", env={**os.environ, **meant})
    assert (list(job["frames/status"]), remarks(done)) == ([0, 0, 0], "")


def test_a_daemon_that_cannot_start_or_be_reached(job, sockets):
    job.write(random_frames())
    environment = {**os.environ, "TMPDIR": str(sockets)}
    done = job.bare(*BASE.split(), "--devices", "cuda:99", env=environment, check=1)
    assert "cuda:99" in done.stderr
    assert "before it was ready" in done.stderr
    assert "gpu" in job.bare(*BASE.split(), "--devices", "gpu", env=environment, check=2).stderr
    job.address = f"unix:{sockets}/absent"
    assert f"the daemon at {job.address} is unavailable" in job.refusal()
    assert (job.files(), list(sockets.iterdir())) == (["calib.poni", "scan.h5"], [])


def test_bad_input_does_not_wait_for_a_daemon_that_is_starting(job, bin_dir, sockets):
    command = [shutil.copy(bin_dir / "powder", job.folder), "integrate", *BASE.split()]
    os.mkfifo(job.folder / "never")
    (job.folder / "powderd").write_text("#!/bin/sh\nread -r _ < never\n")
    (job.folder / "powderd").chmod(0o755)
    os.utime(sockets, (0, 0))
    done = subprocess.run(
        [*command, "--devices", "cuda"],
        cwd=job.folder,
        env={**os.environ, "TMPDIR": str(sockets)},
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
    )
    assert (done.returncode, "scan.h5" in done.stderr) == (1, True), done.stderr
    assert sockets.stat().st_mtime > 0, "no daemon was started"
    assert (daemons_in(sockets), list(sockets.iterdir())) == ([], [])


def test_the_daemon_is_looked_for_on_the_path(job, bin_dir):
    job.write(random_frames())
    command = [shutil.copy(bin_dir / "powder", job.folder), "integrate", *BASE.split()]
    for path, code, text in [(job.folder, 1, "nor on PATH"), (bin_dir, 0, "")]:
        environment = {**os.environ, "PATH": str(path)}
        done = subprocess.run(
            command, cwd=job.folder, env=environment, capture_output=True, text=True, check=False
        )
        assert (done.returncode, text in done.stderr) == (code, True), done.stderr


@contextlib.contextmanager
def endless_run(job, bin_dir, sockets):
    """A run that is under way, with far more missing frames to go than it can get through."""
    job.save("scan.h5", None, shape=(10**7, *SHAPE), dtype="u2", chunks=(1, *SHAPE))
    flags = ["--frames", f":{10**7}", "--bins", "1", "--devices", "cpu"]
    # A shell's background job would inherit some signals as ignored.
    command = ["env", "--default-signal", bin_dir / "powder"]
    with subprocess.Popen(
        [*command, "integrate", *BASE.split(), *flags],
        cwd=job.folder,
        env={**os.environ, "TMPDIR": str(sockets)},
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert any("frame 0 is missing" in line for line in process.stderr)
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt_leaves_only_the_unfinished_result(job, bin_dir, sockets, number):
    with endless_run(job, bin_dir, sockets) as process:
        (folder,) = sockets.iterdir()
        assert folder.stat().st_mode & 0o077 == 0
        process.send_signal(number)
        assert process.wait(PATIENCE) == -number
    assert set(job.files()) <= {"calib.poni", "scan.h5", "out.h5.partial"}
    assert (daemons_in(sockets), list(sockets.iterdir())) == ([], [])


def test_the_daemon_dies_with_a_killed_parent(job, bin_dir, sockets):
    with endless_run(job, bin_dir, sockets):
        assert len(daemons_in(sockets)) == 1
    wait_for(lambda: not daemons_in(sockets), "the daemon to die")
    assert not job.out.exists()


def test_a_daemon_that_dies_fails_the_run(job, bin_dir, sockets):
    with endless_run(job, bin_dir, sockets) as process:
        (daemon,) = daemons_in(sockets)
        os.kill(daemon, signal.SIGKILL)
        assert process.wait(PATIENCE) == 1
        assert "is unavailable" in process.stderr.read()
    assert set(job.files()) <= {"calib.poni", "scan.h5", "out.h5.partial"}


def test_progress_shows_only_on_a_terminal(job, bin_dir):
    job.write(random_frames())
    command = [bin_dir / "powder", "integrate", *BASE.split(), "--server", job.address]
    ours, theirs = pty.openpty()
    subprocess.run(command, cwd=job.folder, stderr=theirs, timeout=PATIENCE, check=True)
    os.close(theirs)
    assert re.search(r"\r.*\d of 3 frames \(\d+ %\)", os.read(ours, 4096).decode())
    os.close(ours)
    assert remarks(job.run()) == ""


def test_status(job, powder, start_daemon):
    job.address = start_daemon("cpu,cpu").address
    assert "No geometries" in powder("status", "--server", job.address).stdout
    job.write(random_frames(5))
    job.run("--bins", 20, "--azimuth-bins", 8)
    name = job["reduction/input/geometry"].decode()

    status = json.loads(powder("status", "--server", job.address, "--json").stdout)
    assert [device["name"] for device in status["devices"]] == ["cpu", "cpu#2"]
    assert sum(device["frames"] for device in status["devices"]) == 5
    (geometry,) = status["geometries"]
    expected = {"name": name, "shape": list(SHAPE), "bins": 20, "azimuth_bins": 8}
    assert {key: geometry[key] for key in expected} == expected
    text = powder("status", "--server", job.address).stdout
    assert re.search(rf"^{name} +37 x 51 +8 x 20 +q_nm\^-1", text, re.MULTILINE)
    assert re.search(r"^cpu#2 +healthy", text, re.MULTILINE)
    powder("status", "--server", f"unix:{job.folder}/absent", check=1)
