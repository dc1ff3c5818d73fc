"""The files of a scan: several of them, oddly named, or still open."""

import h5py
import pytest
from small_scans import draw

from support.scans import DATA, create, store, write_data, write_master


def test_several_files_in_natural_order_with_few_descriptors(pixel_job):
    job, frames = pixel_job, draw(150)
    names = [write_data(job.folder / f"s_{n}.h5", frames[n : n + 1]).name for n in range(150)]
    first, *others = sorted(names, reverse=True)
    job.expect(frames, *others, scan=first, prefix=["prlimit", "--nofile=100"])
    assert [name.decode().rsplit("/", 4)[1] for name in job["reduction/input/scans"].ravel()] == [
        f"{name}::" for name in names
    ]


def test_files_that_do_not_go_together(job):
    write_data(job.scan, draw(1))
    write_data(job.folder / "shape.h5", draw(1, shape=(23, 19)))
    write_data(job.folder / "type.h5", draw(1, "u4"))
    assert "1 x 23 x 19, but the frames of" in job.refusal("shape.h5")
    assert "type.h5 holds uint32 but" in job.refusal("type.h5")
    assert "absent.h5: No such file" in job.refusal("absent.h5")


def test_odd_names_in_a_read_only_folder(pixel_job):
    job, frames = pixel_job, draw(4)
    master = job.folder / "Gérard's 试样 1" / "run #2 å_master.h5"
    files = [master, *write_master(master, frames, [2, 2])]
    for path in [*files, master.parent]:
        path.chmod(0o555)
    try:
        job.expect(frames, scan=master)
        assert sorted(master.parent.iterdir()) == sorted(files)
    finally:
        master.parent.chmod(0o755)


@pytest.mark.parametrize("mode", ["earliest", "v110", "swmr"])
def test_files_that_their_writer_holds_open(pixel_job, mode):
    job, frames = pixel_job, draw(6)
    libver = "earliest" if mode == "earliest" else "v110"
    with create(job.scan, libver) as master, create(job.folder / "data.h5", libver) as file:
        master["entry/data/data_000001"] = h5py.ExternalLink("data.h5", DATA)
        master.flush()
        dataset = store(file, frames[:2], unlimited=1)
        if mode == "swmr":
            file.swmr_mode = True
        dataset.resize(6, 0)
        dataset[2:5] = frames[2:5]
        (dataset if mode == "swmr" else file).flush()
        job.expect(frames, missing=[5])
