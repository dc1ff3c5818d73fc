"""Makes the programs in PREFIX/bin independent of the toolchain that built them.

    bundle.py TOOLCHAIN PREFIX [CUDA_VERSION]

Their libraries go to PREFIX/libexec/powderd, and the licences to
PREFIX/share/doc/powderd/third-party.
"""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

PROGRAMS = ("powder", "powderd")
# No shared library leads to these, as they are compiled into the programs.
COMPILED_IN = ("cli11", "cppzmq", "libhwy", "nlohmann_json", "spdlog", "tomlplusplus")
COMPILED_IN_FOR_CUDA = ("cuda-cccl_linux-64", "cuda-cudart-static_linux-64")


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    licence: str
    files: frozenset[str]
    notices: tuple[Path, ...]


def read_packages(part: Path) -> dict[str, Package]:
    """What is installed in one part of the toolchain."""
    packages = {}
    for path in (part / "conda-meta").glob("*.json"):
        record = json.loads(path.read_text())
        unpacked = Path(record["extracted_package_dir"])
        folders = (unpacked / "info/licenses", unpacked / "share/licenses")
        packages[record["name"]] = Package(
            name=record["name"],
            version=f"{record['version']} ({record['build']})",
            licence=record["license"],
            files=frozenset(record["files"]),
            notices=tuple(folder for folder in folders if folder.is_dir()),
        )
    return packages


def patchelf(part: Path, *arguments: str | Path) -> str:
    return subprocess.check_output([part / "bin/patchelf", *arguments], text=True)


def needed_libraries(part: Path, programs: list[Path]) -> list[Path]:
    """All that the toolchain has. The rest is glibc, which must be the host's."""
    found: set[Path] = set()
    waiting = list(programs)
    while waiting:
        for name in patchelf(part, "--print-needed", waiting.pop()).split():
            library = part / "lib" / name
            if library.exists() and library not in found:
                found.add(library)
                waiting.append(library)
    return sorted(found)


def without_toolchain(content: bytes, part: Path) -> bytes:
    """Libraries such as OpenSSL and HDF5 load plugins and settings from where they were installed.

    On another machine anyone might create that folder. No one can create one under /dev/null.
    """
    return re.sub(re.escape(bytes(part)), b"/dev/null".ljust(len(bytes(part)), b"/"), content)


def replace(path: Path, content: bytes, mode: int) -> None:
    path.unlink(missing_ok=True)  # A daemon that is running keeps the old file.
    path.write_bytes(content)
    path.chmod(mode)


def write_notices(folder: Path, packages: list[Package], gpl: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    for package in packages:
        if not package.notices:
            sys.exit(f"{package.name} comes with no licence, so it cannot be shipped")
        for notices in package.notices:
            shutil.copytree(notices, folder / package.name, dirs_exist_ok=True)
    shutil.copy(gpl, folder / "GPL-3.0")
    (folder / "README").write_text(
        "These programs hold code from the conda-forge packages below. Each has its notices in a\n"
        "folder of its name, and its recipe on conda-forge says where the source is. The only\n"
        "change to the libraries is that the folder they were installed in reads /dev/null.\n\n"
        + "".join(f"{one.name} {one.version}: {one.licence}\n" for one in packages)
    )
    for path in [folder, *folder.rglob("*")]:
        path.chmod(0o755 if path.is_dir() else 0o644)


def bundle(toolchain: Path, prefix: Path, with_cuda: bool) -> None:
    part = toolchain / "build"
    programs = [prefix / "bin" / name for name in PROGRAMS]
    libraries = needed_libraries(part, programs)
    folder = prefix / "libexec/powderd"  # `pip install --target` would drop a folder named lib.
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for library in libraries:
        replace(folder / library.name, without_toolchain(library.read_bytes(), part), 0o644)
    for program in programs:
        replace(program, without_toolchain(program.read_bytes(), part), 0o755)
        # RPATH, unlike RUNPATH, also serves the libraries' needs, and comes before LD_LIBRARY_PATH.
        patchelf(part, "--force-rpath", "--set-rpath", "$ORIGIN/../libexec/powderd", program)

    installed = read_packages(part)
    files = {str(library.resolve().relative_to(part.resolve())) for library in libraries}
    shipped = [one for one in installed.values() if one.files & files or one.name in COMPILED_IN]
    if with_cuda:
        shipped += [read_packages(toolchain / "cuda")[name] for name in COMPILED_IN_FOR_CUDA]
    write_notices(
        prefix / "share/doc/powderd/third-party",
        sorted(shipped, key=lambda package: package.name),
        # GCC's libraries bring only their exception to this licence.
        gpl=installed["binutils_impl_linux-64"].notices[0] / "COPYING3",
    )


if __name__ == "__main__":
    bundle(Path(sys.argv[1]), Path(sys.argv[2]), with_cuda=len(sys.argv) > 3)
