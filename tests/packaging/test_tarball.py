"""The tarball, unpacked under another name. The .deb holds the same files."""

import json
import re
from pathlib import Path

import pytest

from support import ROOT
from support.installs import GLIBC, run


@pytest.fixture(scope="module")
def tree(make, scratch, version):
    [tarball] = make("tarball")
    assert tarball.name.startswith(f"powderd-{version}-linux-")
    run("tar", "--extract", "--file", tarball, cwd=scratch)
    return (scratch / tarball.name.removesuffix(".tar.gz")).rename(scratch / "moved elsewhere")


def test_integrates_a_scan_through_a_link(tree, job, tmp_path):
    (tmp_path / "powder").symlink_to(tree / "bin/powder")
    job.check_powder(tmp_path / "powder", tmp_path)


def binaries(tree):
    return [*tree.glob("bin/*"), *tree.glob("libexec/powderd/*")]


def test_takes_only_glibc_2_28_from_the_host(tree, tools):
    listing = run("ldd", tree / "bin/powderd", tree / "bin/powder")
    assert "not found" not in listing
    loaded = {Path(path).resolve() for path in re.findall(r"=> (.+) \(0x", listing)}
    bundled = set(tree.glob("libexec/powderd/*"))
    assert bundled <= loaded
    assert {re.split("[-.]", path.name)[0] for path in loaded - bundled} <= GLIBC
    assert not {path.name.split(".")[0] for path in bundled} & GLIBC
    versions = re.findall(r" GLIBC_2\.(\d+)", run(tools("objdump"), "-p", *binaries(tree)))
    assert max(map(int, versions)) <= 28


def test_library_path_does_not_override_the_bundled_libraries(tree, tmp_path, version):
    for library in tree.glob("libexec/powderd/*"):
        (tmp_path / library.name).write_text("another build")
    for name in "powderd", "powder":
        printed = run(tree / "bin" / name, "--version", env={"LD_LIBRARY_PATH": tmp_path})
        assert printed == f"{name} {version}\n"


def test_nothing_is_looked_for_where_it_was_built(tree, tools, build_dir):
    searched = re.findall(r"R(?:UN)?PATH +(.*)", run(tools("objdump"), "-p", *binaries(tree)))
    assert {folder.split("/")[0] for path in searched for folder in path.split(":")} == {"$ORIGIN"}
    [record] = build_dir.glob("toolchain/build/conda-meta/libgrpc-*.json")
    channel = json.loads(record.read_text())["url"].partition("/linux-64/")[0]
    places = [f"{build_dir}/", f"{ROOT}/client/", f"{ROOT}/kernels/", f"{ROOT}/server/", channel]
    for path in filter(Path.is_file, tree.rglob("*")):
        content = path.read_bytes()
        assert not [place for place in places if place.encode() in content], path


def test_each_library_has_its_licence(tree, build_dir):
    notices = tree / "share/doc/powderd/third-party"
    index = (notices / "README").read_text()
    covered = set()
    for path in build_dir.glob("toolchain/*/conda-meta/*.json"):
        record = json.loads(path.read_text())
        if any(notices.glob(f"{record['name']}/*")):
            assert f"\n{record['name']} " in index
            covered |= {Path(name).name for name in record["files"]}
    # A library's name may be a link that another package has made.
    libraries = (build_dir / "toolchain/build/lib" / p.name for p in tree.glob("libexec/powderd/*"))
    assert {path.resolve().name for path in libraries} <= covered
    assert {"CLI.hpp", "json.hpp", "zmq.hpp"} <= covered
    assert ("libcudart_static.a" in covered) == ("CUDA" in (tree / "README").read_text())
    assert "Version 3, 29 June 2007" in (notices / "GPL-3.0").read_text()


def test_holds_machine_code_from_the_v100_to_blackwell(tree, tools, build_dir):
    settings = (build_dir / "CMakeCache.txt").read_text()
    if re.search("^(CMAKE_CUDA_ARCHITECTURES:|POWDERD_CUDA:.*=OFF)", settings, re.MULTILINE):
        pytest.skip("this build has its own choice of GPUs")
    listing = run(tools("cuobjdump"), "--list-elf", tree / "bin/powderd")
    found = {int(number) for number in re.findall(r"\.sm_(\d+)\.cubin", listing)}
    assert found >= {70, 75, 80, 86, 89, 90, 100, 120}
