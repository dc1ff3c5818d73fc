"""Installs a part of the toolchain from conda-forge, with no root and no conda.

    from_conda_forge.py LIST PREFIX CACHE

The script `install` calls this with the user's own Python, which may be as old as 3.8.
"""

from __future__ import annotations

import asyncio
import datetime
import os
import sys
from pathlib import Path

import rattler
from rattler.exceptions import GatewayError, InstallerError, SolverError
from rattler.install.installer import InstallerReporter

# Pins what the listed packages depend on: nothing that was published later is taken.
PUBLISHED_BY = datetime.datetime(2026, 12, 30, tzinfo=datetime.timezone.utc)
# The oldest host that the programs run on. Solving for it gives the same packages everywhere.
HOST = {"__glibc": "2.28", "__linux": "4.18", "__unix": "0"}


class Progress(InstallerReporter):
    """Prints a line for each package that has arrived."""

    def __init__(self, records: list[rattler.RepoDataRecord]) -> None:
        self._records = {record.name.normalized: record for record in records}
        self._names: dict[int, str] = {}
        self._done = 0

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        self._names[operation] = package_name
        return operation

    def on_populate_cache_complete(self, cache_entry: int) -> None:
        self._done += 1
        record = self._records[self._names[cache_entry]]
        counter = f"[{self._done}/{len(self._records)}]"
        sys.stderr.write(f"{counter} {record.name.normalized} {record.version}\n")


async def install(channel: str, specs: list[str], prefix: Path, cache: Path) -> None:
    host = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), "0")
        for name, version in HOST.items()
    ]
    records = await rattler.solve(
        [channel],
        specs,
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        platforms=["linux-64", "noarch"],
        virtual_packages=host,
        exclude_newer=PUBLISHED_BY,
    )
    megabytes = sum(record.size or 0 for record in records) / 1e6
    print(f"{len(records)} packages, {megabytes:.0f} MB to download at most", file=sys.stderr)
    progress = Progress(records)  # type: ignore[abstract]  # The other methods do nothing.
    await rattler.install(records, prefix, cache, show_progress=False, reporter=progress)


def main() -> int:
    listing, prefix, cache = map(Path, sys.argv[1:])
    specs = [line for line in listing.read_text().splitlines() if line and line[0] != "#"]
    channel = os.environ.get("CONDA_FORGE_MIRROR") or "conda-forge"
    try:
        asyncio.run(install(channel, specs, prefix, cache))
    except (GatewayError, InstallerError, SolverError) as error:
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    os._exit(main())  # rattler's threads outlive the call, and can abort a Python that shuts down.
