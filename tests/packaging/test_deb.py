"""The .deb, unpacked into a scratch root. Nothing is installed on this machine."""

import re
import shlex
import shutil
import stat

import pytest

from support.daemon import Daemon
from support.installs import run


@pytest.fixture(scope="module")
def deb(make):
    if not shutil.which("dpkg-deb"):
        pytest.skip("there is no dpkg to read the .deb with")
    [package] = make("deb")
    return package


@pytest.fixture(scope="module")
def root(deb, scratch):
    run("dpkg-deb", "--raw-extract", deb, scratch / "root")
    return scratch / "root"


def test_integrates_a_scan(root, job, tmp_path):
    job.check_powder(root / "usr/bin/powder", tmp_path)


def test_the_units_command_starts_the_daemon(root, tmp_path):
    unit = (root / "usr/lib/systemd/system/powderd.service").read_text()
    [command] = re.findall(r"^ExecStart=(.*)", unit, re.MULTILINE)
    program, *flags = (f"{root}{word}" if word[0] == "/" else word for word in shlex.split(command))
    daemon = Daemon(program, tmp_path, "cpu", *flags)
    try:
        assert "cpu" in run(root / "usr/bin/powder", "status", "--server", daemon.address)
    finally:
        daemon.stop()


def test_control_data(deb, root, version):
    assert run("dpkg-deb", "--show", deb) == f"powderd\t{version}\n"
    configuration = {f"/{path.relative_to(root)}" for path in (root / "etc").rglob("*.*")}
    assert set((root / "DEBIAN/conffiles").read_text().split()) == configuration
    assert configuration == {"/etc/powderd/powderd.toml"}
    run("md5sum", "--check", "--strict", "--quiet", "DEBIAN/md5sums", cwd=root)
    assert "MIT License" in (root / "usr/share/doc/powderd/copyright").read_text()
    for line in run("dpkg-deb", "--contents", deb).splitlines():
        mode, owner = line.split()[:2]
        assert owner == "root/root", line
        assert mode in ("drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--"), line


def test_needs_only_glibc_2_28(deb):
    assert run("dpkg-deb", "--field", deb, "Depends") == "libc6 (>= 2.28)\n"


@pytest.fixture
def scripts(root, tmp_path):
    """Runs maintainer scripts with `tmp_path` as the root, and a systemctl that only records."""
    tools, calls = tmp_path / "tools", tmp_path / "calls"
    tools.mkdir()
    (tools / "rm").symlink_to(shutil.which("rm"))
    systemctl = tools / "systemctl"
    systemctl.write_text('#!/bin/sh\n[ "$1" != is-active ] || exit "$IDLE"\necho "$*" >>"$CALLS"\n')
    systemctl.chmod(stat.S_IRWXU)

    def run_scripts(*steps, systemd=True, running=False):
        if systemd:
            (tmp_path / "run/systemd/system").mkdir(parents=True, exist_ok=True)
        calls.write_text("")
        env = {
            "PATH": tools,
            "DPKG_ROOT": tmp_path,
            "CALLS": calls,
            "IDLE": "0" if running else "3",
        }
        commands = (step.split() for step in steps)
        printed = [run(root / "DEBIAN" / name, *words, env=env) for name, *words in commands]
        return calls.read_text().splitlines(), "".join(printed)

    return run_scripts


def test_installing_starts_nothing(scripts):
    calls, printed = scripts("postinst configure")
    assert calls == ["daemon-reload"]
    assert "systemctl enable --now powderd" in printed


def test_upgrading_leaves_a_running_daemon_alone(scripts):
    steps = "prerm upgrade 9", "postrm upgrade 9", "postinst configure 0.0.1"
    calls, printed = scripts(*steps, running=True)
    assert calls == ["daemon-reload"]
    assert "systemctl restart powderd" in printed


def test_removing_stops_the_daemon_and_purging_drops_its_cache(scripts, tmp_path):
    cache, other = (tmp_path / "var/cache/private" / name for name in ("powderd", "other"))
    for folder in cache, other:
        folder.mkdir(parents=True)
    calls, _ = scripts("prerm remove", "postrm remove", running=True)
    assert calls == ["disable --now powderd.service", "daemon-reload"]
    assert cache.exists()
    scripts("postrm purge")
    assert list(cache.parent.iterdir()) == [other]


def test_scripts_need_no_systemd(scripts):
    steps = "postinst configure", "prerm remove", "postrm remove", "postrm purge"
    assert scripts(*steps, systemd=False) == ([], "")
