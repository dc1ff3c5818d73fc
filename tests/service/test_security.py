"""Who gets in: TLS, tokens and the modes of Unix sockets. The callers are plain gRPC."""

import grp
import json
import os
import re
import stat
import subprocess

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

import powderd
from support import rpc
from support.certificates import Secrets
from support.daemon import PATIENCE
from support.reference import Scan

OPTIONS = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
Code = grpc.StatusCode


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    return Secrets(tmp_path_factory.mktemp("ours"))


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    return Secrets(tmp_path_factory.mktemp("theirs"))


@pytest.fixture
def socket(tmp_path_factory):
    return tmp_path_factory.mktemp("s") / "socket"


@pytest.fixture
def check(bin_dir):
    """Checks options without listening anywhere."""

    def run(*flags):
        command = [bin_dir / "powderd", "--print-config", *flags]
        return subprocess.run(
            command, capture_output=True, text=True, timeout=PATIENCE, check=False
        )

    return run


def connect(address, trusted=None, identity=None):
    if trusted is None:
        return grpc.insecure_channel(address, OPTIONS)
    files = [trusted.ca, *([identity.client_key, identity.client_cert] if identity else [])]
    credentials = grpc.ssl_channel_credentials(*(path.read_bytes() for path in files))
    return grpc.secure_channel(address, credentials, OPTIONS)


def outcome(channel, header=None, method=rpc.SERVICE + "GetServerInfo", requests=(b"",)):
    """The status of a call of any kind."""
    metadata = [("authorization", header)] if header else []
    call = channel.stream_stream(method)(iter(requests), timeout=PATIENCE, metadata=metadata)
    return rpc.status_of(call)


def test_tls_admits_only_callers_that_use_it(start_daemon, ours, theirs):
    address = start_daemon("cpu", *ours.daemon_flags()).address
    assert outcome(connect(address, ours)) == Code.OK
    assert outcome(connect(address)) == Code.UNAVAILABLE
    assert outcome(connect(address, theirs)) == Code.UNAVAILABLE


def test_failed_handshakes_cannot_fill_the_log(start_daemon, ours):
    daemon = start_daemon("cpu", *ours.daemon_flags())
    for _ in range(40):
        with connect(daemon.address) as channel:
            assert outcome(channel) == Code.UNAVAILABLE
    daemon.stop()
    assert 0 < daemon.log().count("Handshake failed") <= 20  # Ten in each minute.
    assert "are left out" in daemon.log()


def test_mutual_tls_admits_only_certificates_of_its_authority(start_daemon, ours, theirs):
    address = start_daemon("cpu", *ours.daemon_flags(mutual=True)).address
    assert outcome(connect(address, ours, ours)) == Code.OK
    assert outcome(connect(address, ours)) == Code.UNAVAILABLE
    assert outcome(connect(address, ours, theirs)) == Code.UNAVAILABLE


@pytest.mark.parametrize("tls", [False, True], ids=["plain", "tls"])
def test_only_a_listed_token_is_admitted_and_none_is_logged(start_daemon, ours, tmp_path, tls):
    first, second, wrong = "first-s3cret", "c2Vjb25k+/==", "wrong-s3cret"
    path = tmp_path / "tokens"
    path.write_bytes(f"\ufeff{first}\r\n\r\n# {wrong}\r\n\t{second} ".encode())
    flags = [*ours.daemon_flags(tls), "--token-file", path, "--log-level=debug"]
    daemon = start_daemon("cpu", *flags)
    with connect(daemon.address, ours if tls else None) as channel:
        for header in (f"Bearer {first}", f"bearer {second}"):
            assert outcome(channel, header) == Code.OK
        near = [wrong, f"# {wrong}", first[:-1], first + "x", first.upper()]
        for header in (None, first, f"Basic {first}", "Bearer", *(f"Bearer {t}" for t in near)):
            assert outcome(channel, header) == Code.UNAUTHENTICATED, header
    daemon.stop()
    assert daemon.log().count("for want of a valid token") == 4  # At 1, 2, 4 and 8 of the 9.
    assert not [token for token in (first, second, wrong) if token in daemon.log()]


def test_every_method_but_health_needs_the_token(start_daemon, ours, socket):
    from google.protobuf import descriptor_pool

    listen = ["127.0.0.1:0", f"unix:{socket}"]
    daemon = start_daemon("cpu", "--token-file", ours.token_file, listen=listen)
    with connect(listen[1]) as local, connect(daemon.address) as channel:
        database = ProtoReflectionDescriptorDatabase(local)
        pool = descriptor_pool.DescriptorPool(database)
        services = set(database.get_services()) - {"grpc.health.v1.Health"}
        methods = [
            f"/{service}/{method.name}"
            for service in services
            for method in pool.FindServiceByName(service).methods
        ]
        assert {rpc.SERVICE + "Integrate", "/powderd.v1.WatchService/Watch"} <= set(methods)
        for method in [*methods, "/powderd.v1.LaterService/Call"]:
            assert outcome(channel, method=method) == Code.UNAUTHENTICATED, method

        health = health_pb2_grpc.HealthStub(channel)
        request, serving = health_pb2.HealthCheckRequest(), health_pb2.HealthCheckResponse.SERVING
        assert health.Check(request, PATIENCE).status == serving
        assert next(health.Watch(request, PATIENCE)).status == serving


def test_a_call_without_a_token_is_refused_before_its_message_is_read(start_daemon, ours):
    daemon = start_daemon("cpu", "--token-file", ours.token_file)
    before = daemon.peak_memory()
    with connect(daemon.address) as channel:
        assert outcome(channel, requests=[bytes(100 << 20)]) == Code.UNAUTHENTICATED
    assert daemon.peak_memory() - before < 50 << 20


def test_a_unix_socket_is_private_and_needs_nothing_else(start_daemon, ours, socket):
    old = os.umask(0)
    try:
        start_daemon("cpu", *ours.daemon_flags(mutual=True, token=True), listen=[f"unix:{socket}"])
    finally:
        os.umask(old)
    assert {stat.S_IMODE(path.stat().st_mode) for path in socket.parent.iterdir()} == {0o600}
    assert outcome(connect(f"unix:{socket}")) == Code.OK


@pytest.mark.parametrize("by_name", [True, False], ids=["name", "number"])
def test_a_group_can_be_let_in(start_daemon, socket, by_name):
    allowed = [g for g in grp.getgrall() if os.getuid() == 0 or g.gr_gid in os.getgroups()]
    if not allowed:
        pytest.skip("this user is in no named group")
    group = max(allowed, key=lambda group: group.gr_gid != os.getgid())
    name = group.gr_name if by_name else group.gr_gid
    start_daemon("cpu", "--socket-group", name, listen=[f"unix:{socket}"])
    files = [path.stat() for path in socket.parent.iterdir()]
    assert {(stat.S_IMODE(file.st_mode), file.st_gid) for file in files} == {(0o660, group.gr_gid)}


@pytest.mark.parametrize("address", ["0.0.0.0:1", "[::]:1", "192.0.2.1:1"])
def test_listening_widely_takes_tokens_or_client_certificates_or_a_word(check, ours, address):
    listen = ["--listen", "127.0.0.1:2", "--listen", address]
    for flags in ([], ["--token-file", ""], ours.daemon_flags(), ["--published-on", "::"]):
        refused = check(*listen, *flags)
        assert refused.returncode == 2, flags
        assert re.findall(r"--(?:t|allow)[a-z-]+", refused.stderr) == [
            "--token-file",
            "--tls-client-ca",
            "--allow-insecure",
        ]
    for flags in (
        ours.daemon_flags(mutual=True),
        ours.daemon_flags(False, token=True),
        [*ours.daemon_flags(), "--allow-insecure"],
        ["--allow-insecure"],
        ["--published-on", "::1"],
    ):
        assert check(*listen, *flags).returncode == 0, flags
    assert "is no IP address" in check(*listen, "--published-on", "127.0.0.1:1").stderr


def test_a_wrong_file_stops_the_start_and_is_not_quoted(check, ours, theirs, tmp_path):
    def file(content):
        path = tmp_path / f"file{len(list(tmp_path.iterdir()))}"
        path.write_bytes(content)
        return path

    cert, key = ["--tls-cert", ours.server_cert], ["--tls-key", ours.server_key]
    lock = ["openssl", "pkey", "-in", ours.server_key, "-aes128", "-passout", "pass:s3cret"]
    pem = ours.server_cert.read_bytes()
    for flags, words in [
        (cert, "give --tls-key too"),
        (key, "give --tls-cert too"),
        (["--tls-client-ca", ours.ca], "give --tls-cert and --tls-key too"),
        ([*cert, "--tls-key", theirs.server_key], "not that of the first certificate"),
        ([*cert, "--tls-key", ours.server_cert], "no PEM private key"),
        ([*cert, "--tls-key", file(subprocess.check_output(lock))], "without a passphrase"),
        ([*key, "--tls-cert", ours.server_key], "no PEM certificate"),
        ([*key, "--tls-cert", file(pem + pem[:200])], "damaged"),
        ([*cert, *key, "--tls-client-ca", file(b"")], "no PEM certificate"),
        (["--token-file", tmp_path / "absent"], "No such file"),
        (["--token-file", file(b"\n# s3cret\n")], "holds no token"),
        (["--token-file", file(b"good\nmy s3cret\n")], "line 2 is no token"),
        (["--token-file", file("s3cret\n".encode("utf-16"))], "UTF-8"),
        (["--socket-group", "no such group"], "is no group"),
    ]:
        done = check(*flags)
        assert (done.returncode, words in done.stderr) == (2, True), (flags, done.stderr)
        assert "s3cret" not in done.stderr
    assert ours.token not in check("--token-file", ours.token_file).stdout


def test_a_clients_text_stays_text_and_is_no_label(start_daemon, powder):
    daemon, scan = start_daemon("cpu", "--log-format=json", "--log-level=debug"), Scan.make()
    name = 'mark"}\n{"level":"error"\x1b[2J%s{}x' + "é" * 200
    with powderd.Client(daemon.address) as client, rpc.connect(daemon) as channel:
        opening = rpc.opening(scan.register(client, unit="\x1b[2J\x9b"), name=name)
        with rpc.LiveCall(channel, opening) as live:
            assert not [key for key in daemon.metrics() if "mark" in key]
            shown = powder("status", "--server", daemon.address).stdout
            assert "mark" in shown
            assert shown.replace("\n", "").isprintable()
            assert live.finish().code == Code.OK
    daemon.stop()
    lines = [line for line in daemon.log().splitlines() if "mark" in line]
    assert {json.loads(line)["level"] for line in lines} == {"debug", "info"}
    assert all(line.isascii() and line.isprintable() for line in lines)
