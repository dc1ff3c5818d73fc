"""Runs a page's examples in order, against daemons and a detector of the test's own."""

import contextlib
import itertools
import os
import re
import signal
import socket
import subprocess
import threading

import numpy as np
import zmq
from manual import examples

from support.bridge import Detector, Process, open_socket
from support.daemon import PATIENCE
from support.dectris import Version2

ADDRESS = re.compile(r"(?<![\w:.])(?:[A-Za-z][\w.-]*|\d+(?:\.\d+){3}|\*):\d{4,5}\b|unix:/\S*")
# Each of these would reach a default address.
UNADDRESSED = re.compile(
    r"powder (status|watch|register)\b(?!.*--server)|\bpowderd (?=-|$)(?!.*--(listen|print-config))"
    r"|powderd\.Client\((?!\[?\")|powderd\.dask\.integrate\((?!.*server=)",
    re.MULTILINE,
)


def readdress(code, addresses):
    """Points an example at the test's own daemons. It must name no other."""
    if found := UNADDRESSED.search(code.replace("\\\n", "")):
        raise ValueError(f"give {found[0]!r} an address")
    if unknown := set(ADDRESS.findall(code)) - set(addresses):
        raise ValueError(f"the test has nothing at {sorted(unknown)}")
    return ADDRESS.sub(lambda found: addresses[found[0]], code)


def reserve_port(stack):
    """No one else is given it, while a server that names it can listen there."""
    holder = stack.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return f"127.0.0.1:{holder.getsockname()[1]}"


@contextlib.contextmanager
def beamline(frame, forwarded):
    """Gives the address of a detector that keeps sending, to a file writer at `forwarded`."""
    detector, writer, stop = Detector(queued=4), open_socket(zmq.PULL), threading.Event()
    writer.connect(f"tcp://{forwarded}")

    def play():
        series = Version2()
        images = (series.image(number, frame, "none") for number in itertools.count())
        for message in itertools.chain([series.start(like=frame)], images):
            while not (stop.wait(0.05) or detector.socket.poll(0, zmq.POLLOUT)):
                pass
            if stop.is_set():
                return
            detector.send(message)

    thread = threading.Thread(target=play)
    thread.start()
    try:
        yield detector.endpoint.removeprefix("tcp://"), stop
    finally:
        stop.set()
        thread.join()
        detector.socket.close()
        writer.close()


@contextlib.contextmanager
def serving(code, ready, folder):
    folder.mkdir()
    server = Process(["bash", "-c", f"exec {code}"], folder)
    try:
        server.until(lambda: ready in server.stdout(), f"it printed {ready!r}")
        yield
        server.process.send_signal(signal.SIGTERM)
        assert server.wait() in (0, -signal.SIGTERM), server.stderr()
    finally:
        server.kill()


def run_shell(code):
    command = ["bash", "-euo", "pipefail", "-c", code]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True) as shell:
        try:
            assert shell.wait(PATIENCE) == 0, code
        except subprocess.TimeoutExpired:
            os.killpg(shell.pid, signal.SIGKILL)
            raise


def run_examples(scratch, shared_daemon, page):
    """Returns the variables of its Python."""
    blocks = [block for block in examples(page) if not block.excuse]
    text = "".join(block.code for block in blocks)
    with contextlib.ExitStack() as ports, contextlib.ExitStack() as servers:
        node = shared_daemon("cpu").address
        local = reserve_port(ports) if "powderd --listen" in text else node
        addresses = {
            "gpu1:50051": node,
            "gpu2:50051": shared_daemon("cpu,cpu").address,
            "127.0.0.1:50051": local,
            "0.0.0.0:50051": local,
            "gpu1.example.org:50051": local,
            "127.0.0.1:31001": reserve_port(ports),
            "*:9999": reserve_port(ports),
        }
        playing = beamline(np.load("frames.npy")[0], addresses["*:9999"])
        addresses["eiger:9999"], silence = ports.enter_context(playing)
        scope = {"__name__": "__main__"}
        for block in blocks:
            code = readdress(block.code, addresses)
            if block.language == "python":
                exec(compile("\n" * (block.line - 1) + code, page, "exec"), scope)
            elif block.ready:
                logs = scratch.with_name(f"line{block.line}")
                servers.enter_context(serving(code, block.ready, logs))
            else:
                run_shell(code)
        silence.set()  # A bridge stops only once its stream pauses.
    return scope
