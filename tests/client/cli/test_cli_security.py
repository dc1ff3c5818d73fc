"""TLS, mutual TLS and tokens in `powder`, and so in the C++ library."""

import json
import os

import numpy as np
import pytest
from cli_job import Job, random_frames

from support.certificates import Secrets


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    """The daemon's certificate has a name, and no IP address."""
    return Secrets(tmp_path_factory.mktemp("ours"), names="DNS:localhost")


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    return Secrets(tmp_path_factory.mktemp("theirs"))


def by_name(daemon):
    return daemon.address.replace("127.0.0.1", "localhost")


@pytest.mark.parametrize(
    "kinds",
    [{}, {"mutual": True, "token": True}, {"tls": False, "token": True}],
    ids=["tls", "all", "token"],
)
def test_every_command_gets_in(powder, start_daemon, ours, tmp_path, kinds):
    daemon = start_daemon("cpu", *ours.daemon_flags(**kinds))
    flags = ours.client_flags(**kinds)
    job = Job(powder, by_name(daemon), tmp_path)
    frames = job.write(random_frames())
    job.run("--sums", *flags)
    job.assert_matches(2, job.pyfai(frames[2]))
    status = powder("status", "--json", "--server", job.address, *flags)
    assert len(json.loads(status.stdout)["geometries"]) == 1
    before = daemon.frames()
    quick = ["--only", "engine,client", "--seconds", "0.01", "--poni", job.poni]
    powder("bench", job.scan, *quick, "--server", job.address, *flags)
    assert daemon.frames() > before


def test_a_refusal_names_its_cause(powder, start_daemon, cpu_daemon, ours, theirs, tmp_path):
    daemon = start_daemon("cpu", *ours.daemon_flags(mutual=True, token=True))
    job = Job(powder, by_name(daemon), tmp_path)
    job.write(random_frames())
    trust, token = ours.client_flags(), ours.client_flags(tls=False, token=True)
    identity = ours.client_flags(tls=False, mutual=True)
    stranger = theirs.client_flags(tls=False, mutual=True)
    for flags, cause in [
        ([*trust, *identity], "needs a token"),
        ([*trust, *identity, "--token-file", theirs.token_file], "refused the token"),
        ([*trust, *token], "need a client certificate"),
        ([*trust, *token, *stranger], "trust the client's certificate"),
        ([*theirs.client_flags(), *identity, *token], "no trusted authority"),
        (["--tls", *identity, *token], "no trusted authority"),
        ([*trust, *identity, *token, "--tls-server-name", "other"], "for another name"),
        (token, "does it need TLS"),
        ([*trust, "--tls-cert", ours.client_cert, "--tls-key", theirs.client_key], "belong"),
    ]:
        # It would wait for ever if it took the refusal for an outage.
        said = job.refusal(*flags, "--outage-timeout", "1e6")
        assert cause in said, flags
        assert ours.token not in said and theirs.token not in said
    assert daemon.frames() == 0

    job.address = daemon.address
    assert "for another name" in job.refusal(*trust, *identity, *token)
    job.run(*trust, *identity, *token, "--tls-server-name", "localhost")
    job.address = cpu_daemon.address
    assert "use TLS" in job.refusal(*trust)


def test_the_environment_can_name_the_systems_authorities(powder, start_daemon, ours, theirs):
    daemon = start_daemon("cpu", *ours.daemon_flags())

    def status(file, *flags, check=0):
        words = ["status", "--server", by_name(daemon), "--tls", *flags]
        given = {"SSL_CERT_FILE": str(file), "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": ""}
        return powder(*words, check=check, env=os.environ | given).stderr

    assert status(ours.ca) == status(theirs.ca, "--tls-ca", ours.ca) == ""
    (line,) = status(theirs.ca, check=1).splitlines()  # And nothing from the libraries.
    assert "no trusted authority" in line
    assert "SSL_CERT_FILE is" in status(ours.token_file, check=1)


def test_variables_are_defaults_and_spare_a_private_daemon(
    powder, start_daemon, ours, theirs, tmp_path
):
    daemon = start_daemon("cpu", *ours.daemon_flags(mutual=True, token=True))
    notepad = tmp_path / "token"
    notepad.write_bytes(f"\ufeff# ours\r\n\r\n  {ours.token} \r\nsecond\r\n".encode())
    variables = {
        "POWDER_TLS_CA": ours.ca,
        "POWDER_TLS_CERT": ours.client_cert,
        "POWDER_TLS_KEY": ours.client_key,
        "POWDER_TLS_SERVER_NAME": "localhost",
        "POWDER_TOKEN_FILE": notepad,
    }
    status = ["status", "--server", daemon.address]
    powder(*status, env=os.environ | variables)
    powder(*status, "--token-file", theirs.token_file, env=os.environ | variables, check=1)
    assert "authority" in powder(*status, env=os.environ | {"POWDER_TLS": "1"}, check=1).stderr
    powder(*status, env=os.environ | {"POWDER_TLS": "perhaps"}, check=2)

    job = Job(powder, None, tmp_path)
    job.write(random_frames())
    broken = os.environ | variables | {"POWDER_TOKEN_FILE": tmp_path / "absent"}
    job.bare(job.scan, "--poni", job.poni, "--devices", "cpu", "-o", job.out, env=broken)
    assert not np.any(job["frames/status"])


def test_a_bad_file_is_named(powder, cpu_daemon, ours, tmp_path):
    def said(*flags, check=1):
        return powder("status", "--server", cpu_daemon.address, *flags, check=check).stderr

    file = tmp_path / "file"
    assert f"{file}: No such file" in said("--tls-ca", file)
    stream = ["--from", f"ipc://{tmp_path}/detector", "--geometry", "any", "-o", tmp_path]
    bridge = powder("bridge", *stream, "--server", cpu_daemon.address, "--tls-ca", file, check=1)
    assert f"{file}: No such file" in bridge.stderr
    assert "Is a directory" in said("--token-file", tmp_path)
    assert "go together" in said("--tls-cert", ours.client_cert, check=2)
    assert "key is not in PEM form" in said("--tls-cert", ours.client_cert, "--tls-key", ours.ca)
    for text, flag, cause in [
        ("", "--tls-ca", "is empty"),
        ("text", "--tls-ca", "not in PEM form"),
        ("# nothing\n", "--token-file", "holds no token"),
        ("s\u00e9same\n", "--token-file", "printable ASCII"),
    ]:
        file.write_text(text)
        assert cause in said(flag, file)
