"""`pip install` of the wheel and the sdist into empty environments. This needs a package index."""

import json
import os
import pickle
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import tomllib
from packaging.requirements import Requirement
from packaging.version import Version

from support import ROOT
from support.certificates import Secrets
from support.chunks import encode
from support.daemon import Daemon
from support.installs import BINS, run

PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
MAIN_JOB = """
import importlib.metadata, json, pathlib, pickle, sys
import numpy, powderd

address, poni, chunks, bins = sys.argv[1:]
with powderd.Client(address) as client:
    geometry = client.register(poni, bins=int(bins))
    result = geometry.integrate(pickle.loads(pathlib.Path(chunks).read_bytes()), dtype=numpy.uint16)
versions = [importlib.metadata.version("powderd"), powderd.__version__]
print(json.dumps([powderd.__file__, versions, result.intensity.tolist()]))
"""


@pytest.fixture(scope="module")
def distributions(make, version):
    files = {path.name: path for path in make("python")}
    wheel = f"powderd-{version}-py3-none-manylinux_2_28_x86_64.whl"
    names = {"wheel": wheel, "sdist": f"powderd-{version}.tar.gz"}
    assert set(files) == set(names.values())
    return {kind: files[name] for kind, name in names.items()}


def install(venv, *requirements):
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    wheels_only = ["--only-binary", "grpcio,grpcio-tools,numpy,protobuf"]
    python = venv / "bin/python"
    run(*PIP, "--python", python, "install", "--no-compile", *wheels_only, *requirements)
    return venv


@pytest.fixture
def check_client(job, version, tmp_path):
    """Integrates the job with the Python client of an environment."""

    def check(venv, address):
        python = venv / "bin/python"
        (tmp_path / "chunks").write_bytes(pickle.dumps(encode(job.frames)))
        arguments = address, job.poni, tmp_path / "chunks", BINS
        location, versions, intensity = json.loads(run(python, "-I", "-c", MAIN_JOB, *arguments))
        assert location.startswith(f"{venv}/")
        assert versions == [version, version]
        job.check(intensity)
        assert "register" in run(python, "-I", "-m", "powderd", "--help")

    return check


def oldest_wheel(dependency):
    """A pin of the oldest release that `dependency` allows and that has a wheel for this Python."""
    wanted = Requirement(dependency)
    # `pip index` lists releases without wheels too. The answer to an impossible request does not.
    request = [*PIP, "install", "--dry-run", "--only-binary", ":all:", f"{wanted.name}<0"]
    answer = subprocess.run(request, capture_output=True, text=True, check=False).stderr
    listing = re.search(r"from versions: (\d.*)\)", answer)
    assert listing, answer
    versions = listing[1].split(", ")
    return f"{wanted.name}=={min(wanted.specifier.filter(versions), key=Version)}"


@pytest.fixture(scope="module")
def venv(distributions, scratch):
    """The wheel, with the oldest dependencies that it allows."""
    project = tomllib.loads((ROOT / "client/python/pyproject.toml").read_text())["project"]
    oldest = map(oldest_wheel, project["dependencies"])
    return install(scratch / "wheel venv", distributions["wheel"], *oldest)


@pytest.fixture(scope="module")
def on_glibc_2_28(venv, scratch, tools, build_dir):
    """The folder of the wheel's programs, changed to start with the loader of RHEL 8."""
    [loader] = build_dir.glob("toolchain/build/*/sysroot/lib64/ld-2.28.so")
    prefix = scratch / "glibc"
    shutil.copytree(venv / "libexec/powderd", prefix / "libexec/powderd")
    for library in loader.parent.glob("lib*.so.*"):
        (prefix / "libexec/powderd" / library.name).symlink_to(library)
    (prefix / "bin").mkdir()
    for name in "powder", "powderd":
        shutil.copy(venv / "bin" / name, prefix / "bin")
        run(tools("patchelf"), "--set-interpreter", loader, prefix / "bin" / name)
    return prefix / "bin"


def test_the_wheel_puts_both_programs_on_the_path(venv, job, tmp_path):
    job.check_powder("powder", tmp_path, PATH=str(venv / "bin"))


def test_the_wheels_client_talks_to_its_daemon(venv, check_client, tmp_path):
    daemon = Daemon(venv / "bin/powderd", tmp_path, "cpu")
    try:
        check_client(venv, daemon.address)
    finally:
        daemon.stop()


def test_python_finds_the_wheels_daemon_without_the_path(venv, version):
    program = """
import powderd, powderd._cli.private_daemon as private
with private.private_daemon("cpu") as address, powderd.Client(address) as client:
    print(client.info().version)
"""
    assert run(venv / "bin/python", "-I", "-c", program, env={"PATH": "/nowhere"}) == f"{version}\n"


def test_a_scan_goes_to_nexus_on_glibc_2_28(on_glibc_2_28, job, tmp_path, device):
    output = tmp_path / "patterns.h5"
    run(on_glibc_2_28 / "powder", *job.flags(output), "--devices", device, env={})
    job.check_result(output)


@pytest.mark.parametrize("bundle", ["ssl/certs/ca-certificates.crt", "pki/tls/certs/ca-bundle.crt"])
def test_tls_trusts_the_systems_authorities_and_no_others(on_glibc_2_28, tmp_path, bundle):
    private_mounts = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*private_mounts, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("without user namespaces, a test cannot stand in for /etc")
    secrets, others = Secrets(tmp_path / "secrets"), Secrets(tmp_path / "others")
    (tmp_path / "etc" / bundle).parent.mkdir(parents=True)
    daemon = Daemon(on_glibc_2_28 / "powderd", tmp_path, "cpu", *secrets.daemon_flags())

    def status(authority):
        shutil.copy(authority, tmp_path / "etc" / bundle)
        with_etc = ["sh", "-c", 'mount --bind "$0" /etc && exec "$@"', tmp_path / "etc"]
        ask = [on_glibc_2_28 / "powder", "status", "--tls", "--server", daemon.address]
        command, env = [*private_mounts, *with_etc, *ask], {"PATH": os.environ["PATH"]}
        return subprocess.run(command, env=env, capture_output=True, text=True, check=False)

    try:
        assert "/libc-2.28.so" in Path(f"/proc/{daemon.pid}/maps").read_text()
        trusted, untrusted = status(secrets.ca), status(others.ca)
    finally:
        daemon.stop()
    assert (trusted.returncode, trusted.stderr) == (0, "")
    assert untrusted.returncode == 1
    assert "certificate" in untrusted.stderr


def test_the_programs_run_from_a_target_folder(distributions, scratch, job, tmp_path):
    run(*PIP, "install", "--no-deps", "--target", scratch / "target", distributions["wheel"])
    job.check_powder(scratch / "target/bin/powder", tmp_path)


def test_uninstalling_leaves_no_file(distributions, scratch):
    venv = install(scratch / "uninstalled", "--no-deps", distributions["wheel"])
    assert any(venv.glob("libexec/powderd/*"))
    run(*PIP, "--python", venv / "bin/python", "uninstall", "--yes", "powderd")
    assert not [path for path in venv.rglob("*") if path.is_file() and "powder" in path.parts[-1]]
    assert not any(venv.glob("libexec/powderd/*"))


def test_the_sdist_gives_the_client_alone(distributions, scratch, check_client, cpu_daemon):
    venv = install(scratch / "sdist", distributions["sdist"])  # With the newest dependencies.
    check_client(venv, cpu_daemon.address)
    assert not any(venv.glob("bin/powder*"))


def test_the_wheel_is_complete_and_small(distributions, version):
    assert distributions["wheel"].stat().st_size < 60e6
    with zipfile.ZipFile(distributions["wheel"]) as wheel:
        names = set(wheel.namelist())
        licence = wheel.read(f"powderd-{version}.dist-info/licenses/LICENSE")
    assert licence == (ROOT / "LICENSE").read_bytes()
    assert f"powderd-{version}.data/data/share/doc/powderd/third-party/libgrpc/LICENSE" in names
    source = ROOT / "client/python"
    modules = {str(path.relative_to(source)) for path in source.glob("powderd/**/*.py")}
    expected = modules | {"powderd/api.binpb", "powderd/py.typed"}
    assert {name for name in names if not name.startswith(f"powderd-{version}.")} == expected
