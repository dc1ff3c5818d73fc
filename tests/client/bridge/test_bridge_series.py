"""Series as they should be, and as they sometimes are."""

import os
from pathlib import Path

import cbor2
import h5py
import numpy as np
import pyFAI
import pytest
from bridge_frames import SHAPE, images, random_frames, totals, whole
from numpy.testing import assert_allclose, assert_array_equal

from support.bridge import GENERIC_PONI
from support.dectris import Version1, Version2

FRAMES = random_frames(8)


def assert_rows(report, status, frames=FRAMES, first=0):
    numbers = first + np.arange(len(status))
    assert_array_equal(report.read("frames/index"), numbers)
    assert_array_equal(report.read("frames/status"), status)
    expected = np.where(np.equal(status, 0), totals(frames)[numbers % len(frames)], np.nan)
    assert_array_equal(report.totals(), expected)


def test_the_patterns_are_pyfais(start_bridge, detector, daemon, poni, version, tmp_path):
    rng = np.random.default_rng(1)
    sent, own = (rng.random((2, *SHAPE)) < 0.1).astype(np.uint32)
    np.save(tmp_path / "own.npy", own)
    frames = FRAMES[:3].copy()
    frames[:, 5, :20], frames[1, 9], frames[2, 11] = 900, 901, 65535
    flags = ["--mask", tmp_path / "own.npy", "--error-model", "poisson", "--polarization", 0.9]
    bridge = start_bridge(*flags, "--series", 1, server=daemon.address, split="bbox")
    series = version(7)
    detector.send(series.start(3, sent << 20, saturation=900, like=frames[0]))
    for number, compression in enumerate(["bslz4", "lz4", "none"]):
        detector.send(series.image(number, frames[number], compression))
    detector.send(series.end())
    assert bridge.wait() == 0
    (report,) = bridge.reports()
    assert (report.series, report.remarks, report.counts) == (7, "", (3, 3, 0, 0, 0))
    assert report.read("definition") == b"NXazint1d"
    assert report.read("reduction/input/frames_expected") == 3
    assert_allclose(report.read("frames/start_time"), [0, 0.01, 0.02])
    assert_allclose(report.read("frames/stop_time"), [0.009, 0.019, 0.029])
    assert_allclose(report.read("frames/exposure_time"), [0.008] * 3)
    for row, frame in enumerate(frames):
        expected = pyFAI.load(str(poni)).integrate1d(
            np.where(frame > 900, -1, frame.astype(np.int32)),
            20,
            mask=sent | own,
            dummy=-1,
            method=("bbox", "csc", "cython"),
            error_model="poisson",
            polarization_factor=0.9,
        )
        assert_allclose(report.read("data/I")[row], expected.intensity, rtol=1e-6)
        assert_allclose(report.read("data/I_errors")[row], expected.sigma, rtol=1e-6)


def test_types_shapes_and_versions_change(start_bridge, detector):
    bridge = start_bridge()
    kinds = [("uint8", SHAPE), ("uint32", SHAPE), ("uint16", SHAPE[::-1]), ("float32", (9, 200))]
    for number, (dtype, shape) in enumerate(kinds * 2):
        frames = random_frames(2, dtype, shape, seed=number)
        series = (Version1 if number % 3 else Version2)(number)
        marked = frames.copy()
        frames[:, 1, 1], marked[:, 1, 1] = 0, np.nan if dtype == "float32" else np.iinfo(dtype).max
        detector.send(*whole(series, marked))
        assert_rows(bridge.reports(number + 1)[-1], [0, 0], frames)

    # Also within a series, and against its start.
    series = Version2(99)
    detector.send(series.start(3, like=FRAMES[0].astype("uint8")))
    detector.send(*(series.image(n, FRAMES[n].astype(t)) for n, t in enumerate(["u2", "u4", "u2"])))
    assert_rows(bridge.reports(9)[-1], [0, 0, 0])


@pytest.mark.parametrize("compression", ["bslz4", "lz4"])
def test_a_compressed_mask_applies_to_its_series_only(start_bridge, detector, compression):
    mask = (FRAMES[7] > 8).astype(np.uint32)
    bridge = start_bridge()
    detector.send(*whole(Version2(1), FRAMES[:2], mask=mask, compression=compression))
    detector.send(*whole(Version2(2), FRAMES[:2]), *whole(Version2(3), FRAMES[:2], mask=mask.T))
    masked, plain, transposed = bridge.reports(3)
    assert_rows(masked, [0, 0], FRAMES * (mask == 0))
    assert_rows(plain, [0, 0])
    assert_rows(transposed, [0, 0])
    assert "mask is not used: it is 51 x 37 but frames are 37 x 51" in bridge.stderr()


def test_flags_override_the_saturation_value(start_bridge, detector, version):
    bridge = start_bridge("--max-valid", 9)
    detector.send(*whole(version(), FRAMES, saturation=5))
    assert_rows(bridge.reports(1)[0], [0] * 8, FRAMES * (FRAMES <= 9))


def test_an_absent_channel_is_named(start_bridge, detector):
    bridge = start_bridge("--channel", "difference", "--series", 1)
    detector.send(*whole(Version2(), FRAMES, like=FRAMES[0]))
    assert bridge.wait() == 3
    assert_rows(bridge.reports()[0], [1] * 8)
    assert "there is no channel 'difference', only threshold_1" in bridge.stderr()


def test_edits_apply_from_the_next_series(start_bridge, detector, poni, tmp_path):
    mask = tmp_path / "mask.npy"
    np.save(mask, np.zeros(SHAPE))
    bridge = start_bridge("--mask", mask)
    series = Version2(0)
    detector.send(series.start(2), *images(series, FRAMES, [0]))
    bridge.reaches(1, "frames_total", "done")
    poni.write_text(GENERIC_PONI.replace("1e-10", "2e-10"))
    np.save(mask, FRAMES[7] > 8)
    detector.send(*images(series, FRAMES, [1]), series.end(), *whole(Version2(1), FRAMES))
    before, after = bridge.reports(2)
    assert_rows(before, [0, 0])
    assert_rows(after, [0] * 8, FRAMES * (FRAMES[7] <= 8))
    wavelengths = [each.read("instrument/monochromator/wavelength") for each in (before, after)]
    assert wavelengths == [1, 2]

    good = {path: path.read_bytes() for path in (poni, mask)}
    for count, (path, content) in enumerate([(poni, b"Distance: -1"), (mask, b"\x93NUM")], 3):
        path.write_bytes(content)
        detector.send(*whole(Version2(count), FRAMES))
        assert_array_equal(bridge.reports(count)[-1].read("data/I"), after.read("data/I"))
        assert bridge.reports()[-1].read("reduction/input/poni") == good[poni]
        assert bridge.stderr().count("the PONI and masks that last worked") == count - 2
        assert bridge.metric("stale_calibration") == 1
        path.write_bytes(good[path])

    # A series that the mask does not fit goes without it, and costs no other.
    detector.send(*whole(Version2(5), random_frames(2, shape=(8, 8))), *whole(Version2(6), FRAMES))
    *_, misfit, mended = bridge.reports(6)
    assert misfit.counts == (2, 2, 0, 0, 0)
    assert b"is 37 x 51 but frames are 8 x 8" in misfit.read("reduction/input/doubt")
    assert mended.counts == (8, 8, 0, 0, 0)
    assert bridge.metric("stale_calibration") == 0


def test_frames_in_any_order_with_gaps_and_repeats(start_bridge, detector, version):
    bridge, rng = start_bridge(), np.random.default_rng(2)
    for number in range(6):
        series, sent = version(number), rng.integers(0, 30, 45).tolist()
        frames = images(series, FRAMES, sent)
        detector.send(
            series.start(32), *frames[:-3], series.end(), *frames[-3:], version(99).start()
        )
        report = bridge.reports(2 * number + 1)[2 * number]
        assert report.counts == (32, len(set(sent)), 0, 32 - len(set(sent)), 0)
        assert_rows(report, [0 if n in sent else 2 for n in range(32)])
        assert_allclose(report.read("frames/start_time")[sent], np.divide(sent, 100))
    assert "has come before" in bridge.stderr()


def test_merging_goes_by_frame_number(start_bridge, detector):
    bridge, series = start_bridge("--merge", 3), Version2()
    detector.send(series.start(11), *images(series, FRAMES, [4, 1, 10, 0, 2, 9]))
    detector.send(series.image(3, FRAMES[3], blob=b"bad"), series.end())
    (report,) = bridge.reports(1)
    assert report.counts == (11, 6, 1, 4, 0)
    each = totals(FRAMES)
    assert_array_equal(report.totals(), [each[:3].sum(), each[4], np.nan, each[1] + each[2]])
    assert_array_equal(report.read("frames/index"), [0, 3, 6, 9])
    assert_array_equal(report.read("frames/merged"), [3, 1, 0, 2])
    assert_array_equal(report.read("input_frames/status"), [0, 0, 0, 1, 0, 2, 2, 2, 2, 0, 0])
    assert_allclose(report.read("frames/exposure_time"), [0.024, 0.008, np.nan, 0.016])
    sums = report.read("sums/signal") / report.read("sums/normalization")
    assert_array_equal(report.read("data/I"), sums.astype(np.float32))


def test_joined_midway_and_never_ended(start_bridge, detector, version):
    bridge, late = start_bridge(), 10**12
    one, two, three, four = map(version, range(1, 5))
    detector.send(*images(one, FRAMES, [5, 4, 6]))
    detector.send(*images(two, FRAMES, [late, late - 1, late + 1]), two.end())
    detector.send(three.start(2**63), *images(three, FRAMES, [0, 1]))
    detector.send(*whole(four, FRAMES))
    reports = bridge.reports(4)
    assert [report.remarks for report in reports] == [
        "(joined midway) (never ended)",
        "(joined midway)",
        "(never ended)",
        "",
    ]
    assert reports[0].counts == (None, 3, 0, 4, 0)
    assert_rows(reports[0], [2, 2, 2, 2, 0, 0, 0])
    assert_rows(reports[1], [2] * 999 + [0] * 3, first=late - 1000)
    assert reports[2].counts == (2**63, 2, 0, 2**63 - 2, 0)
    assert_rows(reports[2], [0, 0])
    assert_rows(reports[3], [0] * 8)


@pytest.mark.parametrize("ended", [False, True])
@pytest.mark.parametrize("sent", [1, 3, 8])
def test_a_run_with_the_same_number_and_no_start_gets_its_own_file(
    start_bridge, detector, version, sent, ended
):
    bridge, series, others = start_bridge(), version(1), random_frames(8, seed=1)
    mask = (FRAMES[7] > 8).astype(np.uint32)
    detector.send(series.start(8, mask), *images(series, FRAMES[:sent]), *[series.end()] * ended)
    detector.send(*images(series, others), series.end())
    first, second = bridge.reports(2)
    assert_rows(first, [0] * sent + [2] * (8 - sent), FRAMES * (mask == 0))
    assert_rows(second, [0] * 8, others)
    assert b"start message was not seen" in second.read("reduction/input/doubt")


@pytest.mark.parametrize(("early", "late"), [([0, 1], [0, 1, 2]), ([3, 4], [0, 1]), ([0], [1, 2])])
def test_a_new_connection_ends_a_run_of_version_1(start_bridge, detector, stack, early, late):
    bridge, series, mask = start_bridge(), Version1(), (FRAMES[7] > 8).astype(np.uint32)
    detector.send(series.start(None, mask), *images(series, FRAMES, early))
    bridge.reaches(len(early), "frames_total", "done")
    again = detector.restarted()
    stack.enter_context(again.socket)
    again.send(*images(series, FRAMES, late), series.end())
    first, second = bridge.reports(2)
    assert_rows(first, [2] * early[0] + [0] * len(early), FRAMES * (mask == 0))
    goes_on = late[0] > early[-1]  # As it would after a fault of the network.
    assert_rows(second, [2] * late[0] + [0] * len(late), FRAMES * (mask * goes_on == 0))
    assert (b"connected anew" in second.read("reduction/input/doubt")) == goes_on


def test_a_run_of_version_2_outlasts_its_connection(start_bridge, detector, stack):
    bridge, series = start_bridge(), Version2()
    detector.send(series.start(8), *images(series, FRAMES, range(3)))
    bridge.reaches(3, "frames_total", "done")
    again = detector.restarted()
    stack.enter_context(again.socket)
    again.send(*images(series, FRAMES, range(3, 8)), series.end())
    assert_rows(bridge.reports(1)[0], [0] * 8)


def test_a_restart_may_bring_back_the_number_before_the_last(start_bridge, detector):
    bridge, one, two = start_bridge(), Version1(1), Version1(2)
    detector.send(*whole(one, FRAMES), two.start(8), *images(two, FRAMES, [0]))
    detector.send(*images(one, FRAMES[::-1]), one.end())
    assert_rows(bridge.reports(3)[2], [0] * 8, FRAMES[::-1])


@pytest.mark.parametrize(
    ("version", "compression"), [(Version1, "shuffled"), (Version1, "bszstd"), (Version2, "bszstd")]
)
def test_further_encodings(start_bridge, detector, daemon, version, compression):
    bridge = start_bridge(server=daemon.address)
    for number, dtype in enumerate(["u1", "u2", "u4"]):
        frames, series = random_frames(2, dtype, (131, 101)), version(number)
        sent = [series.image(n, frame, compression) for n, frame in enumerate(frames)]
        detector.send(series.start(2), *sent, series.end())
        assert_rows(bridge.reports(number + 1)[-1], [0, 0], frames)


def test_the_date_of_a_series_is_not_that_of_its_arming(start_bridge, detector):
    bridge, series = start_bridge(), Version2()
    armed, begun = "2024-03-07T14:43:31Z", "2024-03-07T14:50:00Z"
    detector.send(series.start(1, like=FRAMES[0], arm_date=cbor2.CBORTag(0, armed)))
    detector.send(series.image(0, FRAMES[0], series_date=cbor2.CBORTag(0, begun)), series.end())
    (report,) = bridge.reports(1)
    assert report.read("reduction/input/arm_date").decode() == armed
    assert report.read("reduction/input/series_date").decode() == begun


def test_wild_numbers_cost_no_other_frame(start_bridge, detector, version):
    bridge, series = start_bridge(), version(1)
    numbers = [0, 2**64 - 1, 1, 900_000, 2, 900_001, 3, 2**40]
    detector.send(series.start(6), *images(series, FRAMES, numbers))
    detector.send(*images(version(8), FRAMES, [4]), *images(series, FRAMES, [4, 5]), series.end())
    assert_rows(bridge.reports(1)[0], [0] * 6)

    # Two in a row are a break in the stream.
    series, far = version(2), 5 * 10**6
    detector.send(series.start(), *images(series, FRAMES, [0, 3000, 3001, far, far + 1]))
    detector.send(series.end())
    _, first, second = bridge.reports(3)
    assert_rows(first, [0] + [2] * 2999 + [0, 0])
    assert_rows(second, [2] * 1000 + [0, 0], first=far - 1000)
    assert bridge.metric("frames_total", "ignored") == 5


def test_damage_costs_only_its_frame(start_bridge, detector, version):
    bridge, series = start_bridge("--series", 1), version()
    messages = [series.image(number, frame) for number, frame in enumerate(FRAMES)]
    blob = 2 if version is Version1 else 0
    for number in (0, 3):
        messages[number][blob] = messages[number][blob][:-100]
    messages[4] = series.image(4, FRAMES[4], blob=b"\0" * 40)
    messages[6] = series.image(6, FRAMES[6].T)
    junk = [[b""], [b"{"], [b"\xff" * 9], [b"\x81" * 10**5], [b'{"a":' * 10**4], [b"a", b"b"]]
    detector.send(series.start(8), *messages[:5], *junk, *messages[5:], series.end())
    assert bridge.wait() == 3
    (report,) = bridge.reports()
    assert report.counts == (8, 4, 4, 0, 0)
    assert_rows(report, [1, 0, 0, 1, 1, 0, 1, 0])
    assert "frame 6: it is 51 x 37 but the series is 37 x 51" in bridge.stderr()


def test_cbor_may_be_spelt_in_other_ways(start_bridge, detector):
    bridge, series = start_bridge(), Version2()
    extra = {1: None, "user_data": {"type": "end", "data": [[[-1.5, b"", True]]]}}
    for number, (message,) in enumerate(images(series, FRAMES[:3])):
        pairs = [*(extra | dict(cbor2.loads(message))).items()][:: -1 if number else 1]
        content = b"".join(cbor2.dumps(key) + cbor2.dumps(value) for key, value in pairs)
        detector.send([b"\xbf" + content + b"\xff" if number % 2 else cbor2.dumps(dict(pairs))])
    detector.send(series.end())
    assert_rows(bridge.reports(1)[0], [0] * 3)


def test_files_stay_in_the_folder_and_replace_none(start_bridge, detector, tmp_path):
    bridge = start_bridge()
    (bridge.output / "series_000001_U.h5").write_text("mine")
    (bridge.output / "series_000001_U_2.h5").symlink_to(tmp_path / "elsewhere")
    (bridge.output / "series_000001_U_3.h5.partial").symlink_to(tmp_path / "elsewhere")
    before = set(os.listdir(tmp_path))
    names = ["U", "U", "../../x", str(tmp_path / "x"), "a\0b\n\x1b", "é" * 5000, "x.xy", ""]
    for name in names:
        detector.send(*whole(Version2(1, name), FRAMES[:1]))
    paths = {Path(report.file) for report in bridge.reports(len(names))}
    assert len(paths) == len(names)
    assert all(path.parent == bridge.output and h5py.is_hdf5(path) for path in paths)
    assert len(os.listdir(bridge.output)) == len(names) + 3
    assert set(os.listdir(tmp_path)) == before
    assert (bridge.output / "series_000001_U.h5").read_text() == "mine"


@pytest.mark.parametrize("groups", [1025, 1100])  # The 1025th closes the first, just before.
def test_a_group_does_not_wait_for_ever(start_bridge, detector, groups):
    bridge, series = start_bridge("--merge", 2), Version2()
    numbers = [*range(0, 2 * groups, 2), 1, 2 * groups - 1]
    detector.send(series.start(), *images(series, FRAMES, numbers))
    detector.send(series.end())
    (report,) = bridge.reports(1)
    assert report.counts == (None, groups + 1, 1, groups - 2, 0)
    assert_array_equal(report.read("frames/merged"), [1] * (groups - 1) + [2])
    assert report.totals()[0] == totals(FRAMES)[0]
    assert "frame 1 came too late for its group" in bridge.stderr()
