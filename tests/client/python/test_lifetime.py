"""The package within its process: the private daemon, fork, Ctrl-C, exit and memory."""

import contextlib
import io
import os
import subprocess
import sys
import tarfile
import textwrap
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

from support import ROOT
from support.checkout import PACKAGE
from support.daemon import PATIENCE, wait_for
from support.reference import Scan
from support.scans import write_data

RELEASE = "4b35d1f"
PRELUDE = '''
import itertools, multiprocessing, os, queue, signal, socket, struct, sys, threading, time
import numpy as np
import powderd

PONI = """PixelSize1: 1e-4
PixelSize2: 1e-4
Distance: 0.1
Poni1: 0
Poni2: 0
Rot1: 0
Rot2: 0
Rot3: 0
Wavelength: 1e-10
"""
FRAME = np.full((40, 50), 3, np.uint16)
OPTIONS = {"bins": 5, "solid_angle": False}

def private(scan=FRAME):
    return powderd.integrate(scan, poni=PONI, devices="cpu", **OPTIONS).intensity.mean()

def connect(**options):
    client = powderd.Client(sys.argv[1], **options)
    return client, client.register(PONI, shape=FRAME.shape, **OPTIONS)

def pid_at(folder):
    with socket.socket(socket.AF_UNIX) as peer:
        peer.connect(f"{os.environ['TMPDIR']}/{folder}/socket")
        return struct.unpack("3i", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
'''


@pytest.fixture
def sockets(tmp_path_factory):
    """Where private daemons have their folders."""
    return tmp_path_factory.mktemp("s")


@pytest.fixture
def python(cpu_daemon, tmp_path, sockets):
    """Starts a script, with the address of a daemon as its argument."""
    with contextlib.ExitStack() as stack:

        def start(script, address=cpu_daemon.address, package=PACKAGE, **variables):
            path = os.pathsep.join(filter(None, [str(package), os.environ.get("PYTHONPATH")]))
            env = {**os.environ, "PYTHONPATH": path, "TMPDIR": str(sockets), **variables}
            command = [sys.executable, "-W", "ignore::DeprecationWarning", "-u", "-c"]
            command += [PRELUDE + textwrap.dedent(script), address]
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            process = subprocess.Popen(command, cwd=tmp_path, env=env, text=True, **pipes)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


def finish(process):
    """What it printed, once it has ended well and without a word on stderr."""
    output, errors = process.communicate(timeout=PATIENCE)
    assert (process.returncode, errors) == (0, "")
    return output.split()


def is_running(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


def test_one_private_daemon_serves_all_and_outlasts_its_thread_and_a_crash(python, sockets):
    script = """
        threads = [threading.Thread(target=private) for _ in range(3)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        powderd.Integrator(PONI, devices="cpu").integrate1d(FRAME, 5)
        (folder,) = os.listdir(os.environ["TMPDIR"])
        assert "GRPC_POLL_STRATEGY" not in os.popen("env").read()
        print(first := pid_at(folder))
        os.kill(first, 9)
        assert private() == 3
        print(pid_at(folder))
    """
    first, second = finish(python(script))
    assert first != second and not is_running(second)
    assert not list(sockets.iterdir())


def test_a_killed_process_leaves_no_daemon_and_no_folder(python, sockets):
    process = python("print(private()); input()")
    assert process.stdout.readline() == "3.0\n"
    (folder,) = sockets.iterdir()
    commands = {}
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            commands[path.parent.name] = path.read_bytes()
    pids = [pid for pid, command in commands.items() if bytes(folder) in command]
    assert pids
    process.kill()
    wait_for(lambda: not folder.exists() and not any(map(is_running, pids)), "all to be gone")


def test_children_make_clients_of_their_own_while_the_parent_works(python, tmp_path, sockets):
    write_data(tmp_path / "a.h5", np.full((3, 40, 50), 3, np.uint16))
    script = """
        client, geometry = connect()
        stream = geometry.stream(itertools.repeat(FRAME))
        next(stream)
        private()

        def work(number):
            for call in (client.info, lambda: geometry.integrate(FRAME), lambda: list(stream)):
                try:
                    call()
                    return "an inherited client was used"
                except powderd.Error as failure:
                    assert "forked" in str(failure)
            client.close()
            own = connect()[1].integrate(powderd.chunks("a.h5")).intensity.mean()
            return own, private("a.h5") if number % 4 == 0 else 3

        def read():
            while busy:
                powderd.chunks("a.h5")

        busy, reader = True, threading.Thread(target=read)
        reader.start()
        with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
            assert pool.map(work, range(8), 1) == [(3, 3)] * 8
        busy = False
        reader.join()
        assert next(stream).intensity.mean() == private() == 3
    """
    finish(python(script))
    wait_for(lambda: not list(sockets.iterdir()), "the children's folders to go")


def test_ctrl_c_interrupts_every_call(python, start_daemon, tmp_path):
    daemon = start_daemon("cpu")
    write_data(tmp_path / "a.h5", np.full((3, 40, 50), 3, np.uint16))
    script = """
        client, geometry = connect(timeout=1000)
        os.mkfifo("token")  # Opening it waits in the kernel, as on a file system that is away.
        print("ready")
        input()
        stuck = powderd.Credentials(token_file="token")
        calls = [
            lambda: powderd.Client(sys.argv[1], timeout=1000),
            lambda: powderd.Client(sys.argv[1], credentials=stuck),
            client.nodes,
            lambda: client.register(PONI, shape=(9, 9)),
            lambda: geometry.integrate(FRAME),
            lambda: list(geometry.stream(iter(queue.Queue().get, None))),
            lambda: powderd.integrate("a.h5", poni=PONI, server=client),
            lambda: next(client.watch("nobody")),
        ]
        for call in calls:
            threading.Timer(0.15, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                call()
            except KeyboardInterrupt:
                print("interrupted")
        open("token", "w").close()
        input()
        assert geometry.integrate(FRAME).intensity.mean() == 3
    """
    process = python(script, daemon.address)
    assert process.stdout.readline() == "ready\n"
    with daemon.frozen():
        print(file=process.stdin, flush=True)
        assert [process.stdout.readline() for _ in range(8)] == ["interrupted\n"] * 8
    print(file=process.stdin, flush=True)
    finish(process)


def test_an_interrupted_output_is_resumed(python):
    script = """
        import contextlib, tqdm

        frames, options = [FRAME] * 300_000, {"poni": PONI, "server": sys.argv[1], **OPTIONS}

        class Bar(contextlib.AbstractContextManager):
            # Interrupts at its second step, by when the rows of the first have been stored.
            n = 0

            def __init__(self, **_):
                pass

            def __exit__(self, *_):
                pass

            def update(self, frames):
                if self.n and frames:
                    signal.raise_signal(signal.SIGINT)
                self.n += frames

        tqdm.tqdm = Bar
        try:
            powderd.integrate(frames, output="a.h5", progress=True, **options)
        except KeyboardInterrupt:
            print(len(powderd.load("a.h5.partial", partial=True)))
        result = powderd.integrate(frames, output="a.h5", resume=True, **options)
        assert (result.intensity == 3).all()
    """
    (rows,) = finish(python(script))
    assert 0 < int(rows) < 300_000


@pytest.mark.parametrize("is_frozen", [False, True])
def test_python_ends_cleanly_whatever_its_threads_are_in(python, start_daemon, sockets, is_frozen):
    daemon = start_daemon("cpu")
    script = """
        client, geometry = connect(timeout=1000)
        streams = [geometry.stream(itertools.repeat(FRAME)) for _ in range(2)]
        [next(stream) for stream in streams]
        watch = client.watch("nobody")
        print("ready")
        input()

        def forever(call):
            while True:
                call()

        lone = lambda: geometry.integrate(FRAME)
        for call in (client.info, connect, private, streams[0].__next__, lone):
            threading.Thread(target=forever, args=(call,), daemon=True).start()
        time.sleep(0.3)
    """
    process = python(script, daemon.address)
    assert process.stdout.readline() == "ready\n"
    with daemon.frozen() if is_frozen else contextlib.nullcontext():
        print(file=process.stdin, flush=True)
        finish(process)
    assert not list(sockets.iterdir())


def test_the_libraries_say_nothing_of_a_failed_handshake(python):
    script = """
        try:
            powderd.Client(sys.argv[1], credentials=powderd.Credentials(tls=True))
        except powderd.Error as failure:
            print(failure)
    """
    assert "does not use TLS" in " ".join(finish(python(script)))


def test_ended_streams_leave_no_memory_and_no_threads_behind(python):
    script = """
        def resident():
            pages = int(open("/proc/self/statm").read().split()[1])
            return pages * os.sysconf("SC_PAGE_SIZE") >> 20

        geometry = powderd.Client(sys.argv[1]).register(PONI, shape=(500, 500), **OPTIONS)
        frame = np.ones((500, 500), np.uint16)
        geometry.integrate(frame)
        before = resident()
        for _ in range(3):
            geometry.integrate((frame for _ in range(600)))
        print(resident() - before, threading.active_count())
    """
    if "libasan" in os.environ.get("LD_PRELOAD", "") or "libtsan" in os.environ.get(
        "LD_PRELOAD", ""
    ):
        pytest.skip("a sanitizer keeps freed memory")
    mebibytes, threads = map(int, finish(python(script, MALLOC_ARENA_MAX="128")))
    assert mebibytes < 100 and threads == 1


def test_the_released_client_works_against_this_daemon(python, local_daemon, tmp_path):
    paths = [RELEASE, "client/python", "proto"]
    archive = subprocess.run(
        ["git", "-C", ROOT, "archive", *paths], capture_output=True, check=False
    )
    if archive.returncode != 0:
        pytest.skip(f"this checkout lacks the commit of release {RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path, filter="data")
    package = tmp_path / "client" / "python"
    subprocess.run([sys.executable, package / "generate.py"], check=True, capture_output=True)
    scan = Scan.make(count=5)
    write_data(tmp_path / "a.h5", scan.frames)
    scipy.sparse.save_npz(tmp_path / "matrix.npz", scan.matrix)
    script = """
        import scipy.sparse
        assert powderd.__file__.startswith(os.getcwd())
        scan, matrix = powderd.chunks("a.h5"), scipy.sparse.load_npz("matrix.npz")
        for number, address in enumerate(sys.argv[1].split(",")):
            with powderd.Client(address, ring_bytes=32 << 20) as client:
                geometry = client.register_matrix(matrix, shape=scan.shape[1:])
                np.save(f"{number}.npy", geometry.integrate(scan).sum_signal)
                assert client.uses_ring == address.startswith("unix:")
                geometry = client.register(PONI, shape=FRAME.shape, **OPTIONS)
                assert geometry.integrate(FRAME).intensity.mean() == 3
    """
    finish(python(script, ",".join(local_daemon.addresses), package=package))
    for number in range(2):
        scan.check(np.load(tmp_path / f"{number}.npy"))
