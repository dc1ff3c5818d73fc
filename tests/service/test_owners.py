"""What callers see of each other's streams and geometries, and what they can delete."""

import contextlib
import hashlib
import queue
import re
import ssl
import tempfile
from pathlib import Path

import pytest

import powderd
from support import users
from support.certificates import Secrets
from support.daemon import PATIENCE, wait_for
from support.reference import Scan

SCAN, OTHER = Scan.make(count=3), Scan.make(seed=1, count=3, bins=7)
ROOT, ALICE, BOB, CAROL = 0, 41001, 41002, 41003


@pytest.fixture
def stack():
    users.require_users()
    with contextlib.ExitStack() as entered:
        yield entered


@pytest.fixture
def connect(stack):
    def client(uid, address, machine=(), **options):
        near = users.relay(stack, uid, address, machine)
        return stack.enter_context(powderd.Client(near, **options))

    return client


@pytest.fixture
def unix(stack):
    """An address in a folder that all users can enter."""
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    folder.chmod(0o755)
    return f"unix:{folder}/socket"


@pytest.fixture(params=["tcp", "unix"])
def node(request, start_daemon, unix):
    listen = [unix] if request.param == "unix" else ["127.0.0.1:0"]
    return start_daemon("cpu", "--socket-group", 0, listen=listen)


@pytest.fixture
def open_stream(stack):
    """Opens a stream with one frame, and returns a function that integrates one more."""

    def start(client, scan=SCAN, **options):
        frames = queue.SimpleQueue()
        results = scan.register(client).stream(iter(frames.get, None), dtype="u2", **options)
        stack.callback(results.close)
        stack.callback(frames.put, None)

        def send():
            frames.put(scan.chunks[1])
            scan.check(next(results).sum_signal, [1])

        send()
        return send

    return start


def streams(client):
    return [(stream.name, stream.owner) for stream in client.info().streams]


def geometries(client):
    return {geometry.name for geometry in client.list_geometries()}


def wait_for_viewers(daemon, count):
    wait_for(lambda: daemon.metrics()["powderd_viewers"] == count, f"{count} viewers")


def test_a_stream_is_listed_for_its_user_and_root_unless_shared(node, connect, open_stream, powder):
    alice, bob, root = (connect(uid, node.address) for uid in (ALICE, BOB, ROOT))
    open_stream(alice, name="sample")
    assert (streams(bob), geometries(bob), bob.info().open_streams) == ([], set(), 1)
    assert streams(connect(ALICE, node.address)) == streams(root) == [("sample", f"uid:{ALICE}")]
    open_stream(alice, name="for all", shared=True)
    assert [(each.name, each.shared) for each in bob.info().streams] == [("for all", True)]
    shown = powder("status", "--server", node.address).stdout
    assert re.search(rf"uid:{ALICE} +yes +for all\n.*uid:{ALICE} +no +sample\n", shown)
    assert not [key for key in node.metrics() if "sample" in key or "uid:" in key]


def test_users_with_one_stream_name_see_only_their_own(node, connect, open_stream):
    alice, bob, root = (connect(uid, node.address) for uid in (ALICE, BOB, ROOT))
    of_alice, of_bob = alice.watch("bridge", rate=1000), bob.watch("bridge", rate=1000)
    prying = bob.watch("bridge", rate=1000, owner=f"uid:{ALICE}")
    of_root = root.watch("bridge", rate=1000, owner=f"uid:{ALICE}")
    wait_for_viewers(node, 4)
    send_as_alice = open_stream(alice, name="bridge")
    SCAN.check(of_alice.poll(PATIENCE).sum_signal, [1])
    open_stream(bob, OTHER, name="bridge", shared=True)
    OTHER.check(of_bob.poll(PATIENCE).sum_signal, [1])
    SCAN.check(of_root.poll(PATIENCE).sum_signal, [1])
    send_as_alice()
    SCAN.check(of_alice.poll(PATIENCE).sum_signal, [1])
    SCAN.check(of_root.poll(PATIENCE).sum_signal, [1])
    assert (of_bob.poll(), prying.poll()) == (None, None)


def test_anyone_can_watch_a_shared_stream(node, connect, open_stream):
    watch = connect(CAROL, node.address).watch("eiger", rate=1000)
    wait_for_viewers(node, 1)
    open_stream(connect(ALICE, node.address), name="eiger")
    open_stream(connect(BOB, node.address), OTHER, name="eiger", shared=True)
    OTHER.check(watch.poll(PATIENCE).sum_signal, [1])


def test_a_delete_takes_nothing_from_other_users(node, connect):
    alice, bob, carol, root = (connect(uid, node.address) for uid in (ALICE, BOB, CAROL, ROOT))
    (name,) = {SCAN.register(client).name for client in (alice, bob, root)}
    with pytest.raises(powderd.PermissionDeniedError, match=f"uid:{CAROL}, has not registered"):
        carol.delete_geometry(name)
    SCAN.check(carol.get_geometry(name).integrate(SCAN.frames).sum_signal)
    alice.delete_geometry(name)
    root.delete_geometry(name)
    with pytest.raises(powderd.PermissionDeniedError):
        alice.delete_geometry(name)
    assert [geometries(each) for each in (alice, bob, carol, root)] == [set(), {name}] * 2
    bob.delete_geometry(name)
    assert geometries(root) == set()

    SCAN.register(alice)
    root.delete_geometry(name)
    assert geometries(alice) == set()
    SCAN.register(bob)
    alice.delete_geometry(name)  # Her client cannot know that she has lost it.
    assert geometries(bob) == {name}
    deleters = re.findall(rf"geometry {name} deleted by uid:(\d+) at ", node.log())
    assert list(map(int, deleters)) == [ALICE, ROOT, BOB, ROOT]
    assert f"geometry {name} may not be deleted by uid:{CAROL}" in node.log()


def test_callers_who_cannot_be_told_apart_compute_and_own_nothing(node, connect, open_stream):
    overflow = int(Path("/proc/sys/kernel/overflowuid").read_text())
    stranger, root = connect(overflow, node.address), connect(ROOT, node.address)
    open_stream(stranger, name="lost")
    assert (streams(stranger), geometries(stranger)) == ([], set())
    assert streams(root) == [("lost", "unknown")]


@pytest.fixture
def machines(stack, monkeypatch):
    """Daemons start on the first."""
    pair = users.two_machines(stack)
    users.run_daemons_under(monkeypatch, pair[0])
    return pair


def test_a_user_is_known_at_every_local_address(machines, start_daemon, connect, open_stream):
    here, there = machines
    daemon = start_daemon("cpu", "--allow-insecure", listen=["[::]:1"])
    open_stream(connect(ALICE, "127.0.0.1:1", here), name="local")
    open_stream(connect(ROOT, "192.0.2.1:1", there), name="remote")
    outer = ["192.0.2.1", "[::ffff:192.0.2.1]", "[fd00::1]", "[fe80::1%wire]"]
    for host in ["127.0.0.1", "127.8.9.10", "[::1]", "[::ffff:127.0.0.1]", *outer]:
        assert streams(connect(ALICE, f"{host}:1", here)) == [("local", f"uid:{ALICE}")], host
        assert streams(connect(BOB, f"{host}:1", here)) == [], host
    for host in outer:
        assert streams(connect(ALICE, f"{host}:1", there)) == [("remote", "anonymous")], host
    assert "does not tell" not in daemon.log()


@pytest.fixture
def tokens(tmp_path):
    path = tmp_path / "tokens"
    path.write_text("# Alice\nfirst\n# Bob\nsecond\n")
    return ["--token-file", path]


def test_a_token_stands_for_a_caller_from_elsewhere(
    machines, start_daemon, connect, open_stream, tokens
):
    here, there = machines
    start_daemon("cpu", *tokens, listen=["192.0.2.1:1"])

    def holder(token, uid=ROOT, machine=there):
        return connect(uid, "192.0.2.1:1", machine, credentials=powderd.Credentials(token=token))

    open_stream(holder("first"), name="remote")
    open_stream(holder("first", ALICE, here), name="local")
    assert streams(holder("first")) == [("remote", "token:2")]
    assert streams(holder("second")) == streams(holder("first", BOB, here)) == []
    (name,) = geometries(holder("first"))
    with pytest.raises(powderd.PermissionDeniedError):
        holder("second").delete_geometry(name)


@pytest.mark.parametrize("token", [None, "first"])
def test_so_does_a_certificate(
    machines, start_daemon, connect, open_stream, tmp_path, tokens, token
):
    ours, theirs = Secrets(tmp_path / "ours"), Secrets(tmp_path / "theirs")  # With equal subjects.
    both = tmp_path / "both.pem"
    both.write_text(ours.ca.read_text() + theirs.ca.read_text())
    flags = [*ours.daemon_flags(), "--tls-client-ca", both, *(tokens if token else [])]
    start_daemon("cpu", *flags, listen=["192.0.2.1:1"])

    def holder(secrets, token=token):
        shown = powderd.Credentials(
            tls_ca=ours.ca, tls_cert=secrets.client_cert, tls_key=secrets.client_key, token=token
        )
        return connect(ROOT, "192.0.2.1:1", machines[1], credentials=shown)

    open_stream(holder(ours), name="scan")
    digest = hashlib.sha256(ssl.PEM_cert_to_DER_cert(ours.client_cert.read_text())).hexdigest()
    owner = f"certificate:{digest[:32]}" + ("+token:2" if token else "")
    assert streams(holder(ours)) == [("scan", owner)]
    assert streams(holder(theirs)) == []
    assert not token or streams(holder(ours, "second")) == []


def test_where_the_kernel_does_not_tell_tokens_do_and_no_one_is_root(
    monkeypatch, start_daemon, connect, open_stream, tokens, unix
):
    users.run_daemons_under(monkeypatch, users.without_netlink())
    daemon = start_daemon("cpu", *tokens, "--socket-group", 0, listen=["127.0.0.1:0", unix])
    assert "warning: the kernel does not tell which user calls over TCP" in daemon.log()
    first, second = (
        connect(ROOT, daemon.address, credentials=powderd.Credentials(token=token))
        for token in ("first", "second")
    )
    open_stream(first, name="by tcp")
    open_stream(connect(ALICE, unix), OTHER, name="by socket")
    assert (streams(first), streams(second)) == ([("by tcp", "token:2")], [])
    assert streams(connect(ALICE, unix)) == [("by socket", f"uid:{ALICE}")]
    (name,) = geometries(first)
    first.delete_geometry(name)
    assert geometries(first) == set()
