"""What `powder` writes opens in HDF5 1.10, and needs no more of a file system than NFS has."""

import ctypes.util
import errno
import platform
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
from cli_job import random_frames

from support import ROOT

RICH = ["--bins", 20, "--azimuth-bins", 3, "--with-pattern", "--sums", "--map", 2, 2]
SMALL = ["--scan", "sparse", "--frames", 1]

# Prints the bytes of the datasets that it is given, as HDF5 1.10 reads them.
OLD_READER = """if True:
    import ctypes, sys
    hdf5, hid = ctypes.CDLL(sys.argv[1]), ctypes.c_int64
    def call(name, *arguments):
        getattr(hdf5, name).restype = hid
        return hid(getattr(hdf5, name)(*arguments))
    file = call("H5Fopen", sys.argv[2].encode(), 0, hid())
    for name in sys.argv[3:]:
        dataset = call("H5Dopen2", file, name.encode(), hid())
        kind = call("H5Dget_type", dataset)
        count = call("H5Sget_simple_extent_npoints", call("H5Dget_space", dataset)).value
        values = ctypes.create_string_buffer(count * call("H5Tget_size", kind).value)
        assert hdf5.H5Dread(dataset, kind, hid(), hid(), hid(), values) == 0, name
        sys.stdout.buffer.write(values.raw)"""


def numbers_in(path):
    found = {}

    def note(name, item):
        if isinstance(item, h5py.Dataset) and item.dtype.kind in "biuf":
            found[name] = item[()].tobytes()

    with h5py.File(path) as file:
        file.visititems(note)
    return found


def test_results_and_simulated_scans_have_the_earliest_format(job, powder):
    job.write(random_frames(4))
    job.run(*RICH)
    powder("simulate", "-o", job.folder / "simulated", *SMALL)
    written = [job.out, *(job.folder / "simulated").glob("*.h5")]
    assert len(written) > 1
    for path in written:
        content = path.read_bytes()
        assert content[8] == 0, "the superblock's version"
        assert b"OHDR" not in content, "an object header of version 2"


def test_hdf5_1_10_reads_a_result(job):
    library = ctypes.util.find_library("hdf5_serial")
    if not library or not library.endswith(".103"):
        pytest.skip("needs Debian's or Ubuntu's HDF5 1.10")
    job.write(random_frames(4))
    job.run(*RICH)
    expected = numbers_in(job.out)
    command = [sys.executable, "-c", OLD_READER, library, job.out, *expected]
    assert subprocess.check_output(command) == b"".join(expected.values())


@pytest.mark.parametrize("error", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, 524])
def test_a_file_system_without_locks(job, powder, python_powderd, error):
    if platform.machine() != "x86_64":
        pytest.skip("knows only the system calls of x86-64")
    prefix = [sys.executable, "-I", ROOT / "tests/support/without_locks.py", str(error)]
    options = {"prefix": prefix}
    probe = [sys.executable, "-c", "import fcntl; fcntl.flock(open('calib.poni'), fcntl.LOCK_SH)"]
    done = subprocess.run([*prefix, *probe], cwd=job.folder, capture_output=True, check=False)
    assert f"Errno {error}".encode() in done.stderr

    job.write(random_frames(4))
    job.run("--bins", 20)
    expected = numbers_in(job.out)
    job.run("--bins", 20, **options)
    assert numbers_in(job.out) == expected

    # What a run leaves that is killed after two rows.
    partial = job.out.with_name("out.h5.partial")
    shutil.move(job.out, partial)
    with h5py.File(partial, "r+") as file:
        file["entry/frames/status"][2:], file["entry/data/I"][2:] = 255, np.nan
    job.run("--bins", 20, "--resume", **options)
    assert numbers_in(job.out) == expected
    assert not partial.exists()

    python_powderd("plot", job.out, "-o", job.folder / "out.png", **options)

    job.out = job.folder / "lab6.xye"
    job.run(**options)
    assert len(list(job.folder.glob("lab6_*.xye"))) == 4
    powder("simulate", "-o", job.folder / "simulated", *SMALL, **options)
