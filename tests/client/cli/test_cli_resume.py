"""Interrupted runs: what they leave, and how --resume finishes them."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import time

import h5py
import numpy as np
import pytest
from cli_job import GENERIC, Job
from google.protobuf.json_format import MessageToDict
from valve import Valve

import powderd
from support import rpc
from support.chunks import encode, write_scan
from support.daemon import PATIENCE, wait_for
from support.proto import message_class

FRAMES, SHAPE = 240, (128, 256)
PENDING = 255
PLAIN = ["--bins", 50, "--sums", "--monitor", "i0.h5", "--mask", "mask.h5"]
SNAKE = [*PLAIN, "--merge", 2, "--frames", "2:", "--map", 7, 17, "--snake"]
CAKE = [*PLAIN, "--azimuth-bins", 3, "--with-pattern", "--error-model", "poisson"]
LISTS = [*PLAIN, "--pixels-above", 55000, "--peaks", "--peak-snr", 1.2]
SNAKE_LISTS = [*LISTS, "--map", 8, 30, "--snake"]
TEXT = ["--bins", 50, "--monitor", "i0.h5"]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """16 MB of frames, of which number 3 is damaged and number 200 has a bad monitor."""
    folder = tmp_path_factory.mktemp("inputs")
    frames = np.random.default_rng(0).integers(0, 60000, (FRAMES, *SHAPE), np.uint16)
    with h5py.File(folder / "scan.h5", "w") as file:
        scan = write_scan(file, "entry/data/data", frames)
        scan.id.write_direct_chunk((3, 0, 0), encode(frames[:1])[0][:100])
    return folder


class Run(Job):
    def __init__(self, powder, address, folder, inputs, bin_dir):
        super().__init__(powder, address, folder)
        self.binary = bin_dir / "powder"
        shutil.copy(inputs / "scan.h5", self.scan)
        self.save("i0.h5", np.abs(np.arange(FRAMES) - 200))
        self.save("mask.h5", np.zeros(SHAPE, "u1"))

    @property
    def partial(self):
        return self.out.with_name(self.out.name + ".partial")

    def words(self, flags, address=None):
        server = address or self.address
        return ["scan.h5", "--poni", "calib.poni", "--server", server, "-o", self.out.name, *flags]

    def finish(self, flags, check=3):
        return self.bare(*self.words(flags), check=check)

    @contextlib.contextmanager
    def started(self, flags, address=None, prefix=()):
        # A shell's background job would inherit some signals as ignored.
        command = [*prefix, "env", "--default-signal", self.binary, "integrate"]
        words = [str(word) for word in command + self.words(flags, address)]
        with subprocess.Popen(words, cwd=self.folder, stderr=subprocess.PIPE, text=True) as process:
            try:
                yield process
            finally:
                process.kill()

    @contextlib.contextmanager
    def halfway(self, flags):
        """A process that has stored some rows, and can get no further."""
        valve = Valve(self.address, self.scan.stat().st_size // 2)
        flags = [*flags, "--outage-timeout", 0]
        with contextlib.closing(valve), self.started(flags, valve.address) as process:
            wait_for(lambda: process.poll() is not None or self.rows_done(), "the first rows")
            assert process.poll() is None, process.stderr.read()
            yield process, valve

    def interrupt(self, flags):
        with self.halfway(flags):
            pass

    def rows_done(self):
        if self.partial.is_dir():
            return len(list(self.partial.glob("[0-9]*"))) > 5
        if not self.partial.exists() or self.partial.stat().st_size == 0:
            return False
        return self.marked().any()

    def marked(self):
        with h5py.File(self.partial, locking=False) as file:
            return file["entry/frames/status"][()] != PENDING

    def undisturbed(self, flags):
        self.finish(flags)
        expected = content(self.out)
        self.out.unlink()
        return expected

    def assert_marked_rows_are_right(self, expected):
        assert not self.out.exists()
        if self.rows_done():
            found, done = content(self.partial), self.marked()
            for path, values in expected.items():
                if re.search(r"/(frames/.*|sums/.*|monitor/data|(?<!map/)data/I.*)$", path):
                    assert found[path][done].tobytes() == values[done].tobytes(), path
            for row in np.flatnonzero(done) if "entry/pixels/nnz" in expected else ():
                assert lists_of(found, row) == lists_of(expected, row)

    def assert_finished(self, expected):
        found = content(self.out)
        assert found.keys() == expected.keys()
        for path, values in expected.items():
            assert found[path].tobytes() == values.tobytes(), path
        assert self.files() == ["calib.poni", "i0.h5", "mask.h5", "out.h5", "scan.h5"]


def lists_of(fields, row):
    lists = []
    for group in ("entry/pixels", "entry/peaks"):
        start, count = (int(fields[f"{group}/{name}"][row]) for name in ("start", "nnz"))
        for name in ("row", "col", "intensity"):
            lists.append(fields[f"{group}/{name}"][start : start + count].tobytes())
    return lists


def content(path):
    """Every field but the date."""
    found = {}

    def add(name, item):
        if isinstance(item, h5py.Dataset) and not name.endswith("/date"):
            found[name] = np.array(item[()], "S" if item.dtype == object else item.dtype)

    with h5py.File(path, locking=False) as file:
        file.visititems(add)
    return found


@pytest.fixture
def run(powder, cpu_daemon, tmp_path, inputs, bin_dir):
    yield Run(powder, cpu_daemon.address, tmp_path, inputs, bin_dir)
    (tmp_path / "scan.h5").unlink()


@pytest.mark.parametrize(
    ("end", "flags"),
    [
        *[("SIGKILL", flags) for flags in (PLAIN, SNAKE, LISTS)],
        *[("SIGINT", CAKE), ("SIGTERM", SNAKE), ("SIGTERM", SNAKE_LISTS), ("lost", PLAIN)],
    ],
)
def test_a_resumed_run_gives_the_bits_of_an_undisturbed_one(run, end, flags):
    expected = run.undisturbed(flags)
    with run.halfway(flags) as (process, valve):
        valve.close() if end == "lost" else process.send_signal(getattr(signal, end))
        assert process.wait(PATIENCE) == (1 if end == "lost" else -getattr(signal, end))
        assert ("--resume finishes it" in process.stderr.read()) == (end != "SIGKILL")
    run.assert_marked_rows_are_right(expected)
    with pytest.raises(powderd.InvalidInputError, match="unfinished"):
        powderd.load(run.partial)
    assert "--resume finishes it" in run.finish(flags, check=1).stderr
    done = run.finish([*flags, "--resume"])
    earlier, frames = map(
        int, re.search(r"earlier run did (\d+) of the (\d+)", done.stderr).groups()
    )
    assert 0 < earlier < frames
    assert f"{frames - 2} of {frames} frames (2 failed" in done.stdout
    run.assert_finished(expected)


def test_resuming_leaves_the_rows_that_are_done_alone(run):
    run.interrupt(PLAIN)
    with h5py.File(run.partial, "r+") as file:
        file["entry/data/I"][0] = -1
    run.finish([*PLAIN, "--resume"])
    assert (run["data/I"][0] == -1).all()


@pytest.mark.parametrize(("seed", "flags"), [(0, PLAIN), (1, SNAKE), (2, CAKE), (3, SNAKE_LISTS)])
def test_kills_at_any_moment(run, seed, flags):
    start = time.monotonic()
    expected = run.undisturbed(flags)
    seconds = time.monotonic() - start
    for delay in np.sort(np.random.default_rng(seed).uniform(0, seconds, 8)):
        with run.started([*flags, "--resume"]):
            time.sleep(delay)
        if not run.out.exists():
            run.assert_marked_rows_are_right(expected)
    run.finish([*flags, "--resume"])
    run.assert_finished(expected)


@pytest.mark.parametrize("flags", [PLAIN, SNAKE])
def test_a_disk_that_fills_in_mid_run(run, flags):
    expected = run.undisturbed(flags)
    run.interrupt(flags)
    with h5py.File(run.partial) as file:
        last = file["entry/sums/count"].id
        start, size = last.get_offset(), last.get_storage_size()
    # Nothing can be written beyond the limit, though the file has its full length.
    for limit in [0, start // 2, start + 1, start + size * 3 // 4 + 3, start + size - 1]:
        with run.started([*flags, "--resume"], prefix=["prlimit", f"--fsize={limit}"]) as process:
            assert process.wait(PATIENCE) == 1
            errors = process.stderr.read()
        assert "cannot write out.h5: File too large" in errors
        assert "--resume finishes it" in errors
        run.assert_marked_rows_are_right(expected)
    run.finish([*flags, "--resume"])
    run.assert_finished(expected)


def test_other_settings_or_inputs_are_refused_by_name(run):
    run.interrupt(PLAIN)
    kept = run.partial.read_bytes()

    def refusal(flags=PLAIN):
        message = run.finish([*flags, "--resume"], check=1).stderr
        assert (run.partial.read_bytes(), run.out.exists()) == (kept, False)
        return message

    assert "bins was 50 and is now 51" in refusal(["--bins", 51, *PLAIN[2:]])
    assert "monitor was /" in refusal(["--bins", 50, "--sums", "--mask", "mask.h5"])
    assert "what is stored" in refusal([word for word in PLAIN if word != "--sums"])
    for flags, named in [
        ("--unit 2th_deg", "unit was q_nm^-1 and is now 2th_deg"),
        ("--polarization 0.5", "polarization was not given and is now 0.5"),
        ("--dummy 7", "dummy was"),
        ("--no-dummy", "no_dummy was"),
        ("--max-valid 9", "max_valid was"),
        ("--empty 1e-30", "empty was not given and is now 1e-30"),
        ("--float-type float64", "float_type was"),
        ("--error-model poisson", "error_model was"),
        ("--frames 1:", "frames was"),
        ("--merge 2", "merge was"),
        ("--map 12 20", "map was"),
    ]:
        assert named in refusal([*PLAIN, *flags.split()])
    for name, changed, named in [
        ("mask.h5", np.eye(*SHAPE), "a mask, dark, flat"),
        ("i0.h5", np.ones(FRAMES), "monitor"),
    ]:
        original = (run.folder / name).read_bytes()
        run.save(name, changed)
        assert named in refusal()
        (run.folder / name).write_bytes(original)
    run.poni.write_text(GENERIC.replace("0.01", "0.02"))
    assert "poni differs" in refusal()
    run.poni.write_text(GENERIC)
    before = run.scan.stat()
    os.utime(run.scan, ns=(0, before.st_mtime_ns + 10**9))
    assert f"the file {run.scan} was" in refusal()
    os.utime(run.scan, ns=(0, before.st_mtime_ns))
    # These decide nothing in the result.
    run.finish([*PLAIN, "--resume", "--priority", "live", "--name", "other"])


def test_force_starts_again_but_never_under_a_running_process(run):
    with run.halfway(PLAIN):
        for flag in ("--force", "--resume"):
            assert "another process" in run.finish([*PLAIN, flag], check=1).stderr
    assert "earlier run" not in run.finish(["--bins", 7, "--force"]).stderr
    assert (run["data/I"].shape, run.partial.exists()) == ((FRAMES, 7), False)


@pytest.mark.parametrize(("name", "flags"), [("out.h5", PLAIN), ("out.xye", TEXT)])
def test_what_replaces_a_result_is_private_until_it_does(run, name, flags):
    run.out = run.folder / name
    run.finish(flags)
    with run.halfway([*flags, "--force"]):
        assert run.partial.stat().st_mode & 0o077 == 0


def test_only_a_runs_own_files_are_removed_from_its_folder(run):
    run.out = run.folder / "out.xye"
    run.interrupt(TEXT)
    (run.partial / "2024").write_text("precious")
    run.finish([*TEXT, "--force", "--frames", ":4"])
    assert os.listdir(run.partial) == ["2024"]


def test_resume_starts_a_new_result_and_leaves_a_finished_one(run):
    run.finish([*SNAKE, "--resume"])
    finished = run.out.read_bytes()
    assert "236 of 238 frames" in run.finish([*SNAKE, "--resume"]).stdout
    assert "snake was true" in run.finish([*SNAKE[:-1], "--resume"], check=1).stderr
    assert run.out.read_bytes() == finished
    run.interrupt([*PLAIN, "--force"])
    assert "--force replaces it" in run.finish([*PLAIN, "--resume"], check=1).stderr
    assert run.out.read_bytes() == finished
    assert "earlier run" in run.finish([*PLAIN, "--resume", "--force"]).stderr


@pytest.mark.parametrize("name", ["out.h5", "out.h5.partial"])
def test_a_strange_file_is_not_resumed(run, name):
    for strange in (b"precious", (run.folder / "mask.h5").read_bytes()):
        (run.folder / name).write_bytes(strange)
        assert f"cannot resume {name}" in run.finish(["--resume"], check=1).stderr
        assert (run.folder / name).read_bytes() == strange


def test_text_files_appear_only_when_all_are_done(run):
    def take():
        paths = sorted(run.folder.glob("out_*"))
        return {path.name: (path.read_text(), path.unlink())[0] for path in paths}

    run.out = run.folder / "out.xye"
    run.finish(TEXT)
    expected = take()
    assert len(expected) == FRAMES - 2
    (older := run.folder / "out_00999.xye").write_text("1 2 3")
    run.interrupt([*TEXT, "--force"])
    assert take() == {older.name: "1 2 3"}
    assert "--resume finishes it" in run.finish(TEXT, check=1).stderr
    assert "bins was 50" in run.finish(["--bins", 9, *TEXT[2:], "--resume"], check=1).stderr
    (run.partial / "4").write_text("1.0")  # As after a crash of the machine.
    with run.started([*TEXT, "--resume"], prefix=["prlimit", "--fsize=2500"]) as process:
        assert process.wait(PATIENCE) == 1
        assert re.search("(?s)did 4 of.*too large", process.stderr.read())
    assert take() == {}
    assert "238 of 240 frames" in run.finish([*TEXT, "--resume"]).stdout
    assert (take(), run.partial.exists()) == (expected, False)


def test_the_stream_is_bulk_private_and_named_for_the_scan_unless_told(run, cpu_daemon):
    def streams():
        with rpc.connect(cpu_daemon) as channel:
            answer = channel.unary_unary(rpc.SERVICE + "GetServerInfo")(b"", timeout=PATIENCE)
        info = MessageToDict(message_class("GetServerInfoResponse").FromString(answer))
        return [(each["name"], each["priority"], "shared" in each) for each in info["streams"]]

    for flags, stream in [
        ([], ("scan.h5", "PRIORITY_BULK", False)),
        (["--name", "Tiegel ü", "--priority", "live"], ("Tiegel ü", "PRIORITY_LIVE", False)),
        (["--shared"], ("scan.h5", "PRIORITY_BULK", True)),
    ]:
        with run.halfway(flags):
            assert stream in streams()
        run.partial.unlink()
