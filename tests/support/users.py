"""Other users, machines and kernels, for a test that runs as root."""

import os
import platform
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def require_users():
    if os.geteuid() != 0:
        pytest.skip("only root can call as other users")
    try:
        socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, 4).close()
    except OSError:
        pytest.skip("this kernel has no sock_diag")


def _start(stack, command, **options):
    process = stack.enter_context(subprocess.Popen(command, **options))
    stack.callback(process.kill)
    return process


def relay(stack, uid, address, machine=()):
    """An address on loopback, whose callers reach `address` as `uid` from `machine`."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        program = [sys.executable, "-I", HERE / "relay.py", str(listener.fileno()), str(uid)]
        _start(stack, [*machine, *program, address], pass_fds=[listener.fileno()])
        return f"127.0.0.1:{listener.getsockname()[1]}"


def two_machines(stack):
    """Two command prefixes, for network namespaces that are joined to each other and nothing else.

    Their interface `wire` has 192.0.2.N, fd00::N and fe80::N, where N is 1 or 2.
    """
    if not shutil.which("ip"):
        pytest.skip("there is no ip on PATH")
    hold = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
    holders = [_start(stack, hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(2)]
    if not all(holder.stdout.readline() for holder in holders):
        pytest.skip("this machine makes no network namespaces")
    machines = [["nsenter", f"--net=/proc/{holder.pid}/ns/net"] for holder in holders]
    join = f"ip link add wire type veth peer name wire netns {holders[1].pid}"
    if subprocess.run([*machines[0], *join.split()], check=False).returncode != 0:
        pytest.skip("this kernel has no veth")
    for number, machine in enumerate(machines, 1):
        steps = [
            "link set lo up",
            "link set wire addrgenmode none",
            "link set wire up",
            f"address add 192.0.2.{number}/24 dev wire",
            *(f"address add {net}::{number}/64 dev wire nodad" for net in ("fd00", "fe80")),
        ]
        subprocess.run([*machine, "ip", "-batch", "-"], input="\n".join(steps).encode(), check=True)
    return machines


def without_netlink():
    """A command prefix, under which the kernel seems to have no sock_diag."""
    socket_call = {"x86_64": 41, "aarch64": 198}[platform.machine()]
    program = f"""
import ctypes, errno, os, socket, struct, sys
LOAD, JUMP_IF, RETURN, FAIL, ALLOW = 0x20, 0x15, 0x06, 0x50000, 0x7FFF0000
steps = [
    (LOAD, 0, 0, 0), (JUMP_IF, 0, 3, {socket_call}),
    (LOAD, 0, 0, 16), (JUMP_IF, 0, 1, socket.AF_NETLINK),
    (RETURN, 0, 0, FAIL | errno.EAFNOSUPPORT), (RETURN, 0, 0, ALLOW),
]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
PR_SET_SECCOMP, FILTER = 22, 2
described = struct.pack("HP", len(steps), ctypes.addressof(code))
assert ctypes.CDLL(None).prctl(PR_SET_SECCOMP, FILTER, described) == 0
os.execvp(sys.argv[1], sys.argv[1:])
"""
    return [sys.executable, "-c", program]


def run_daemons_under(monkeypatch, prefix):
    earlier = os.environ.get("POWDERD_DAEMON_PREFIX", "")
    monkeypatch.setenv("POWDERD_DAEMON_PREFIX", f"{shlex.join(prefix)} {earlier}")
