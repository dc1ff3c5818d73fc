"""The masks, limits and scalings in a scan's own file."""

import re

import fabio
import h5py
import numpy as np
import pyFAI
import pytest
from nexus_scans import DETECTOR, PLAIN, SHAPE, assert_counted, counts, ring, write, write_poni
from numpy.testing import assert_allclose, assert_array_equal

import powderd
from support.scans import DATA, write_data, write_virtual

CUTOFF = "countrate_correction_count_cutoff"


@pytest.fixture(autouse=True)
def plain_poni(job):
    write_poni(job)


def random_mask(seed, layers=(), shape=SHAPE):
    return np.random.default_rng(seed).random((*layers, *shape)) < 0.1


def test_masks_add_up_unless_only_the_users_is_wanted(job):
    shape = (407, 487)
    write_poni(job, "Pilatus200k")
    gaps = pyFAI.load(str(job.poni)).detector.mask > 0
    own, numbered, users = (random_mask(seed, shape=shape) for seed in range(3))
    frames = counts(1, shape=shape)
    write(job.scan, frames, pixel_mask=own * np.uint32(8), pixel_mask_2=numbered * np.uint32(256))
    np.save(mask := job.folder / "mask.npy", users)
    for flags, masked in [
        ([], gaps | own | numbered),
        (["--mask", mask], gaps | own | numbered | users),
        (["--mask", mask, "--mask-only"], users),
        (["--mask", mask, "--mask-only", "--mask", "detector"], users | gaps),
        (["--mask-only", "--mask", "scan"], own | numbered),
        (["--mask-only"], np.zeros(shape, bool)),
    ]:
        job.run(*PLAIN, *flags)
        assert_counted(job, frames, ~masked)
        assert job["reduction/input/masked_pixels"] == masked.sum()


def test_the_files_mask_reaches_a_registered_geometry(device_job, client):
    job, frames, own, users = device_job, counts(), random_mask(1), random_mask(2)
    write(job.scan, frames, pixel_mask=own.astype("u4"))
    geometry = client.register(job.poni, mask=users, split="no")
    job.run("--geometry", geometry.name, "--sums")
    assert_counted(job, frames, ~(own | users))
    assert_array_equal(job["frames/invalid_pixels"], (own & ~users).sum())
    job.run("--geometry", geometry.name, "--sums", "--mask-only")
    assert_counted(job, frames, ~users)


@pytest.mark.parametrize("way", ["link", "virtual", "data file"])
def test_the_fields_follow_the_frames_into_another_file(job, way):
    frames, mask = counts(), random_mask(1)
    write(origin := job.folder / "run_master.h5", frames, pixel_mask=mask * 1, saturation_value=25)
    scan = job.scan
    if way == "data file":
        scan = write_data(job.folder / "run_data_000001.h5", frames)
        with h5py.File(origin, "a") as file:
            del file["entry/data/data"], file[DETECTOR]["data"]
            file["entry/data/data_000001"] = h5py.ExternalLink(scan.name, DATA)
    else:
        with h5py.File(scan, "w") as file:
            file.create_group("1.1/instrument/eiger").attrs["NX_class"] = "NXdetector"
            name = "1.1/instrument/eiger/data"
            if way == "link":
                file[name] = h5py.ExternalLink(origin.name, DATA)
            else:
                parts = [(np.s_[:], origin.name, DATA, frames.shape)]
                write_virtual(file, frames.shape, "u2", parts, name)
    job.run(*PLAIN, scan=scan)
    assert_counted(job, frames, ~mask & (frames <= 25))


def test_a_masters_mask_applies_after_an_empty_data_file(job):
    frames, own, shared = counts(), random_mask(1), random_mask(2)
    write(first := job.folder / "before.h5", frames[:2], pixel_mask=own * 1)
    write(master := job.folder / "run_master.h5", frames, pixel_mask=shared * 1)
    files = [job.folder / f"run_data_00000{number}.h5" for number in (1, 2)]
    with h5py.File(master, "a") as file:
        del file["entry/data/data"], file[DETECTOR]["data"]
        for path, part in zip(files, [frames[:0], frames[2:]], strict=True):
            with h5py.File(path, "w") as data:
                data[DATA] = part
            file["entry/data"][path.stem[4:]] = h5py.ExternalLink(path.name, DATA)
    job.run(*files, *PLAIN, scan=first)
    assert_counted(job, frames, ~own & ~shared)


@pytest.mark.parametrize("dtype", ["u4", "i4", "i8"])
def test_the_upper_bits_of_a_pixel_mask_are_tags(job, dtype):
    frames, bad, tagged = counts(), random_mask(1), random_mask(2)
    bits = (bad * 2**15 + tagged * 2**31).astype(dtype)
    write(job.scan, frames, pixel_mask=bits[None])
    job.run(*PLAIN)
    assert_counted(job, frames, ~bad)
    job.run(*PLAIN, "--mask-only", "--mask", f"{job.scan}::{DETECTOR}/pixel_mask")
    assert_counted(job, frames, ~bad)


def test_a_mask_with_a_layer_for_each_frame(device_job):
    frames, layers, steady = counts(6), random_mask(1, (6,)), random_mask(2)
    write(device_job.scan, frames, pixel_mask=layers * 256, pixel_mask_1=steady * 1)
    for flags, chosen in [([], np.s_[:]), (["--frames", "1::2"], np.s_[1::2])]:
        device_job.run(*PLAIN, *flags)
        assert_counted(device_job, frames[chosen], ~(layers | steady)[chosen])


@pytest.mark.parametrize("layout", ["groups", "layers"])
def test_each_channel_has_its_own_mask_and_limit(job, layout):
    frames, masks, limits = counts(6).reshape(3, 2, *SHAPE), random_mask(1, (2,)), [24, 28]
    names = ["threshold_1", "threshold_2"]
    fields = {"pixel_mask": masks * 1, "saturation_value": np.array(limits)}
    if layout == "groups":
        fields = {
            f"{name}_channel/{key}": value[number]
            for key, value in fields.items()
            for number, name in enumerate(names)
        }
    write(job.scan, frames, {"data/channel": names}, **fields)
    valid = ~masks & (frames <= np.reshape(limits, (2, 1, 1)))
    job.run(*PLAIN, "--channel", "all")
    assert_counted(job, frames.reshape(6, *SHAPE), valid.reshape(6, *SHAPE))
    job.run(*PLAIN, "--channel", "threshold_2")
    assert_counted(job, frames[:, 1], valid[:, 1])


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (np.zeros((80, 64)), "it is 80 x 64"),
        (random_mask(1, (3,)) * 1, "it is 3 x 64 x 80, but the file has 4 frames"),
        (np.ones(SHAPE), "it masks every pixel"),
        (h5py.ExternalLink("absent.h5", "/mask"), "absent.h5"),
    ],
)
def test_a_mask_that_cannot_be_used_stops_the_run(job, mask, cause):
    write(job.scan, frames := counts(), pixel_mask=mask)
    message = job.refusal()
    assert cause in message
    assert "--mask-only" in message
    job.run(*PLAIN, "--mask-only", "--mask", "detector")
    assert_counted(job, frames, True)


def test_a_mask_from_dioptas_is_turned_over(job):
    frames, mask = counts(), random_mask(1)
    write(job.scan, frames)
    for name, stored in [("beamstop.mask", mask[::-1]), ("beamstop.tif", mask)]:
        fabio.tifimage.TifImage(data=stored.astype("i4")).write(str(job.folder / name))
        job.run(*PLAIN, "--mask", name)
        assert_counted(job, frames, ~mask)


@pytest.mark.parametrize(
    ("fields", "valid"),
    [
        ({"underload_value": 15}, lambda x: x >= 15),
        ({"saturation_value": 25}, lambda x: x <= 25),
        ({f"detectorSpecific/{CUTOFF}": 25}, lambda x: x <= 25),
        ({f"detectorSpecific/detectorModule_000/{CUTOFF}": 25}, lambda x: x <= 25),
        ({"error_value": 21}, lambda x: x != 21),
        ({"bit_depth_image": 8}, lambda x: x != 255),
        ({"bit_depth_readout": 8, "saturation_value": 0}, lambda x: x >= 0),
    ],
)
def test_the_detectors_limits_and_markers(job, fields, valid):
    frames = counts()
    frames[:, 5, :2] = 255, 256
    write(job.scan, frames, **fields)
    job.run(*PLAIN)
    assert_counted(job, frames, valid(frames))


def test_each_module_has_its_own_cutoff(job):
    frames, limits = counts(), np.full(SHAPE, 28)
    limits[32:, 10:50] = 22
    fields = {}
    for number, (cutoff, origin, size) in enumerate(
        [(28, [0, 0], [80, 32]), (22, [10, 32], [40, 32])]
    ):
        module = f"detectorSpecific/detectorModule_{number:03}/"
        fields[module + CUTOFF] = cutoff
        fields |= {module + "data_origin": origin, module + "data_size": size}
    write(job.scan, frames, **fields)
    job.run(*PLAIN)
    assert_counted(job, frames, frames <= limits)
    write(job.scan, frames, **{name: value for name, value in fields.items() if CUTOFF in name})
    assert "--max-valid 22" in job.refusal()
    job.run(*PLAIN, "--max-valid", 22)
    assert_counted(job, frames, frames <= 22)


def test_a_limit_that_is_stored_as_text(job):
    write(job.scan, frames := counts(), saturation_value="25")
    job.run(*PLAIN)
    assert_counted(job, frames, frames <= 25)


def test_each_file_has_its_own_saturation_value(job):
    frames = counts()
    write(job.scan, frames[:2], saturation_value=22)
    write(second := job.folder / "scan2.h5", frames[2:], saturation_value=28)
    job.run(second, *PLAIN)
    assert_counted(job, frames, frames <= np.reshape([22, 22, 28, 28], (4, 1, 1)))


@pytest.mark.parametrize("prefix", ["data_", ""])
@pytest.mark.parametrize("shape", [(), (4,), (4, 1), SHAPE, (4, *SHAPE)])
def test_a_stored_offset_and_scale(job, shape, prefix):
    rng, true = np.random.default_rng(1), counts()
    offset, gain = rng.integers(100, 1000, shape), 2.0 ** rng.integers(0, 4, shape)
    spread = (4, 1, 1) if shape in [(4,), (4, 1)] else shape
    stored = (true * gain.reshape(spread) + offset.reshape(spread)).astype("u2")
    stored[:, 7, 7] = 65535
    fields = {f"data/{prefix}offset": -offset, f"data/{prefix}scaling_factor": 1 / gain}
    write(job.scan, stored, fields)
    job.run(*PLAIN, "--error-model", "poisson-counts")
    assert_counted(job, true, stored != 65535)
    assert_array_equal(job["sums/variance"], job["sums/signal"])
    assert len(powderd.load(job.out).settings["scaling"]) == 2
    job.run(*PLAIN, "--as-stored")
    assert_counted(job, stored, stored != 65535)


@pytest.mark.parametrize(
    ("others", "named"),
    [
        ({"data/data_offset": np.zeros(7)}, "data_offset"),
        ({"instrument/detector/NDAttributes/ColorMode": [2] * 4}, "RGB1"),
        (
            {
                "instrument/detector/countrate_correction_lookup_table": np.arange(99) * 2,
                "instrument/detector/countrate_correction_applied": False,
            },
            "countrate_correction_lookup_table",
        ),
        (
            {
                "instrument/detector/flatfield": ring(),
                "instrument/detector/flatfield_applied": False,
            },
            f"--flat .*scan.h5::/{DETECTOR}/flatfield",
        ),
        ({"instrument/detector/distance": ([50.0, 50, 60, 60], "mm")}, "from 0.05 to 0.06 m"),
    ],
)
def test_what_cannot_be_applied_is_refused_by_name(job, others, named):
    write(job.scan, frames := counts(), others)
    message = job.refusal()
    assert re.search(named, message)
    assert "--as-stored" in message
    job.run(*PLAIN, "--as-stored")
    assert_counted(job, frames, True)


@pytest.mark.parametrize("given", ["field", "copy", "reciprocal"])
def test_a_dectris_flat_multiplies_and_only_once(job, given):
    gain = np.where(ring() > 100, 1.25, 1).astype("f4")
    flat = f"{job.scan}::{DETECTOR}/detectorSpecific/flatfield"
    if given != "field":
        np.save(flat := job.folder / "flat.npy", gain if given == "copy" else 1 / gain)
    frames = np.round(1000 / gain).astype("u2")[None]
    fields = {"detectorSpecific/flatfield": gain}
    write(job.scan, frames, flatfield_correction_applied=0, **fields)
    job.run(*PLAIN, "--flat", flat)
    assert_allclose(job["data/I"], 1000, 1e-6)

    write(job.scan, frames, flatfield_correction_applied=1, **fields)
    assert "has applied already; leave --flat out" in job.refusal("--flat", flat)
    np.save(other := job.folder / "other.npy", np.full(SHAPE, 2.0))
    job.run(*PLAIN, "--flat", other)
    assert_allclose(job["sums/normalization"], 2 * job["sums/count"])


def test_a_detector_on_a_moving_arm_is_refused(job):
    fields = {
        "depends_on": "axes/z",
        "axes/z": ([0.05], "m"),
        "axes/arm": ([0, 0, 0.1, 0.1], "rad"),
    }
    write(job.scan, counts(), **fields)
    with h5py.File(job.scan, "a") as file:
        file[DETECTOR]["axes/z"].attrs.update(transformation_type="translation", depends_on="arm")
        file[DETECTOR]["axes/arm"].attrs.update(transformation_type="rotation", depends_on=".")
    assert "from 0 to 5.72958 degrees" in job.refusal()
    job.run("--frames", "2:")


def test_a_scale_as_an_attribute_is_refused(job):
    write(job.scan, counts())
    with h5py.File(job.scan, "a") as file:
        file[DATA].attrs["scaling_factor"] = 0.2
    assert "@scaling_factor" in job.refusal()


@pytest.mark.parametrize(
    ("field", "ids", "status"),
    [
        ("sequence_number", [1, 2, 4, 5], [0, 0, 2, 0, 0]),
        ("NDAttributes/NDArrayUniqueId", [57, 1, 2, 3], [0, 0, 0, 0]),
    ],
)
def test_a_sequence_number_counts_frames_and_a_stale_first_id_does_not(job, field, ids, status):
    write(job.scan, counts(), **{field: ids})
    job.run(check=3 if any(status) else 0)
    assert list(job["frames/status"]) == status


def test_the_rule_is_recorded_and_summed_up_in_one_line(job):
    write(job.scan, counts(dtype="u4"), saturation_value=900, pixel_mask=random_mask(1) * 1)
    mask = f"{job.scan}::/{DETECTOR}/pixel_mask"
    assert job.run().stderr == (
        "powder: note: invalid pixels: 4294967294, 4294967295, values above 900; "
        f"masks: {mask}, detector\n"
    )
    settings = powderd.load(job.out).settings
    assert settings["markers"] == [2**32 - 2, 2**32 - 1]
    assert (settings["max_valid"], settings["mask"]) == (900, [mask, "detector"])


def test_masks_and_a_monitor_skip_the_frames_that_the_file_lacks(job):
    frames, layers, monitor = counts(), random_mask(1, (4,)), np.arange(1.0, 5)
    others = {"instrument/NDAttributes/NDArrayUniqueId": [1, 2, 4, 5], "i0": monitor}
    write(job.scan, frames, others, pixel_mask=layers * 1)
    job.run(*PLAIN, "--monitor", f"{job.scan}::entry/i0", check=3)
    assert_array_equal(job["monitor/data"], [1, 2, np.nan, 3, 4])
    assert_array_equal(job["sums/signal"].sum(1)[[0, 1, 3, 4]], (frames * ~layers).sum((1, 2)))
