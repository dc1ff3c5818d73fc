"""What `integrate` and `stream` take and give, against the real daemon."""

import io
import queue

import h5py
import numpy as np
import pytest

import powderd
from powderd import FrameStatus, InvalidInputError
from support.chunks import write_scan
from support.reference import Scan, assert_sums

SCAN = Scan.make(count=11)


@pytest.fixture
def geometry(cpu_client):
    return SCAN.register(cpu_client)


def test_the_default_result(geometry):
    result = geometry.integrate(SCAN.chunks, dtype=np.uint16)
    assert list(result.outputs) == ["intensity", "sum_signal", "sum_normalization", "count"]
    assert all(a.dtype == np.float64 and a.flags.writeable for a in result.outputs.values())
    SCAN.check(result.sum_signal)
    assert result.index.tolist() == list(range(11))
    assert (result.status.tolist(), result.good_frames.tolist()) == ([0] * 11, [1] * 11)
    assert result.radial.tolist() == list(range(40))
    assert (len(result), result.azimuthal, result.errors) == (11, None, ())
    with pytest.raises(AttributeError, match="error_model"):
        _ = result.sigma


@pytest.mark.filterwarnings("ignore::powderd.SlowLayoutWarning")
def test_every_form_of_frames(geometry):
    frames, chunks = SCAN.frames, SCAN.chunks
    with h5py.File(io.BytesIO(), "w") as file:
        dataset = write_scan(file, "scan", frames)
        dataset.id.write_direct_chunk((3, 0, 0), frames[3].tobytes(), filter_mask=1)
        direct = [dataset.id.read_direct_chunk((i, 0, 0)) for i in range(11)]
        for several in (dataset, frames, iter(frames), np.asfortranarray(frames), tuple(frames)):
            SCAN.check(geometry.integrate(several).sum_signal)
        SCAN.check(geometry.integrate(file.create_dataset("one", data=frames[2])).sum_signal, [2])
    for several in (direct, map(bytearray, chunks), np.array(chunks, object)):
        SCAN.check(geometry.integrate(several, dtype="uint16").sum_signal)
    for one in (frames[2], chunks[2], direct[2], memoryview(chunks[2])):
        SCAN.check(geometry.integrate(one, dtype="uint16").sum_signal, [2])
    SCAN.check(geometry.integrate(tuple(chunks[:2]), dtype="uint16").sum_signal, [0, 1])


@pytest.mark.parametrize("dtype", [">u2", ">f4", "int64", "uint64", "float64", "float16"])
def test_arrays_of_other_types_are_converted(geometry, dtype):
    assert_sums(geometry.integrate(SCAN.frames.astype(dtype)).sum_signal, SCAN.matrix, SCAN.frames)


def test_missing_frames_keep_their_place(geometry):
    frames = [None, None, SCAN.frames[0], None, SCAN.frames[1], None]
    result = geometry.integrate(frames, monitor=[9, 9, 1, 9, 2, 9])
    assert result.status.tolist() == [2, 2, 0, 2, 0, 2]
    assert [(e.index, e.status) for e in result.errors] == [
        (index, FrameStatus.MISSING) for index in (0, 1, 3, 5)
    ]
    assert np.isnan(result.intensity[result.status != 0]).all()
    SCAN.check(result.sum_signal[[2, 4]], [0, 1])
    np.testing.assert_array_equal(result.sum_normalization[4], 2 * result.sum_normalization[2])
    assert geometry.integrate([None] * 3).status.tolist() == [2] * 3


@pytest.mark.parametrize("options", [{}, {"dtype": "uint16"}, {"merge": 3, "float_type": "f4"}])
def test_no_frames_give_no_rows(geometry, options):
    result = geometry.integrate([], **options)
    assert result.intensity.shape == (0, 40)
    assert result.intensity.dtype == options.get("float_type", "f8")
    assert list(geometry.stream([], **options)) == []


def test_every_form_of_monitor(geometry):
    plain = geometry.integrate(SCAN.frames[:2]).sum_normalization
    for monitor in (4, np.float32(4), np.array(4), [4, 4], np.array([4, 4]), iter([4, 4, 4])):
        result = geometry.integrate(SCAN.frames[:2], monitor=monitor)
        np.testing.assert_array_equal(result.sum_normalization, 4 * plain)
    for monitor in (0, [None, None]):
        result = geometry.integrate(SCAN.frames[:2], monitor=monitor)
        assert result.status.tolist() == [FrameStatus.BAD_MONITOR] * 2


@pytest.mark.parametrize("merge", [2, 3, 11, 50])
@pytest.mark.parametrize("float_type", ["float64", "float32"])
def test_merged_rows_are_summed_signal_over_summed_normalization(geometry, merge, float_type):
    chunks = list(SCAN.chunks)
    chunks[0], chunks[3], chunks[4], chunks[5] = b"bad", None, b"bad", b"bad"
    options = {"dtype": "uint16", "error_model": "poisson", "max_valid": 60}
    options["monitor"] = np.linspace(0.3, 7, 11)
    single = geometry.integrate(chunks, **options)
    merged = geometry.integrate(chunks, merge=merge, float_type=float_type, **options)

    assert merged.index.tolist() == list(range(0, 11, merge))
    assert merged.errors == single.errors
    for row, first in enumerate(merged.index):
        good = [i for i in range(first, min(first + merge, 11)) if single.status[i] == 0]
        assert merged.good_frames[row] == len(good)
        assert merged.invalid_pixels[row] == single.invalid_pixels[good].sum()
        assert merged.status[row] == (0 if good else single.status[first])
        start = np.full(40, 0 if good else np.nan)
        sums = {name: sum(array[good], start) for name, array in single.outputs.items()}
        sums["intensity"] = sums["sum_signal"] / sums["sum_normalization"]
        sums["sigma"] = np.sqrt(sums["sum_variance"]) / sums["sum_normalization"]
        for name, expected in sums.items():
            found = merged.outputs[name][row]
            assert found.dtype == float_type
            np.testing.assert_array_equal(found, expected.astype(float_type), name)


def test_merging_fills_empty_bins_and_returns_only_what_was_asked(cpu_client, geometry):
    cake = SCAN.register(cpu_client, azimuth_bins=4, dummy=0)
    frames = np.zeros((3, *SCAN.shape), np.uint16)
    results = cpu_client.integrate([geometry, cake], frames, merge=2, outputs="intensity", empty=-1)
    assert [list(result.outputs) for result in results] == [["intensity"]] * 2
    np.testing.assert_array_equal(results[0].intensity, np.zeros((2, 40)))
    np.testing.assert_array_equal(results[1].intensity, np.full((2, 4, 10), -1))


def test_a_short_group_comes_before_the_exception_of_the_source(geometry):
    def frames():
        yield from SCAN.frames[:5]
        raise OSError("the disk is gone")

    sizes = []
    with pytest.raises(OSError, match="disk"):
        for batch in geometry.stream(frames(), merge=3):
            sizes += batch.good_frames.tolist()
    assert sizes == [3, 2]


FRAME = SCAN.frames[0]


@pytest.mark.parametrize(
    ("frames", "options", "failure", "words"),
    [
        (SCAN.chunks, {}, InvalidInputError, "dtype="),
        (SCAN.chunks, {"dtype": ">u2"}, InvalidInputError, "little-endian"),
        (SCAN.chunks, {"dtype": "float64"}, InvalidInputError, "float64"),
        (FRAME.T, {}, InvalidInputError, "131 x 75 .* 75 x 131"),
        (FRAME, {"dtype": "uint32"}, InvalidInputError, "uint16 .* uint32"),
        ([FRAME, FRAME.astype("u4")], {}, InvalidInputError, "frame 1 is uint32"),
        (FRAME.astype("i8") + 2**31, {}, InvalidInputError, "do not fit"),
        (FRAME.astype(complex), {}, InvalidInputError, "complex"),
        (np.ma.masked_equal(FRAME, 0), {}, InvalidInputError, "masked"),
        (FRAME.ravel(), {"dtype": "uint16"}, TypeError, "frame 0"),
        ("scan.h5", {}, TypeError, "str"),
        ([7], {"dtype": "uint16"}, TypeError, "frame 0 is of type int"),
        (FRAME, {"monitor": [1, 2]}, InvalidInputError, "2 values for 1 frames"),
        ((f for f in [FRAME]), {"monitor": [1, 2]}, InvalidInputError, "2 values for 1 frames"),
        ([FRAME] * 2, {"monitor": iter([1])}, InvalidInputError, "no value for frame 1"),
        (FRAME, {"outputs": ["sigma"]}, InvalidInputError, "error_model"),
        (FRAME, {"outputs": ["I"]}, InvalidInputError, "intensity"),
        (FRAME, {"outputs": []}, InvalidInputError, "empty"),
        (FRAME, {"error_model": "gaussian"}, InvalidInputError, "poisson-counts"),
        (FRAME, {"float_type": "float16"}, InvalidInputError, "float_type"),
        (FRAME, {"priority": "high"}, InvalidInputError, r"live\|bulk"),
        (FRAME, {"merge": 0}, InvalidInputError, "merge"),
        (FRAME, {"delta_dummy": 1}, InvalidInputError, "^delta_dummy requires dummy"),
        (FRAME, {"max_valid": np.nan}, InvalidInputError, "valid"),
        (FRAME, {"polarization": 1}, TypeError, "polarization"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mistakes_are_named(geometry, frames, options, failure, words):
    with pytest.raises(failure, match=words):
        geometry.integrate(frames, **options)


def test_geometries_must_share_a_shape(cpu_client, geometry):
    other = cpu_client.register_matrix(SCAN.matrix, shape=SCAN.shape[::-1])
    with pytest.raises(powderd.InvalidInputError, match="75 x 131 and 131 x 75"):
        cpu_client.stream([geometry, other], FRAME)
    with pytest.raises(powderd.InvalidInputError, match="none"):
        cpu_client.stream([], FRAME)


def test_the_masked_values_of_a_masked_array_mask_their_pixels(cpu_client):
    sparse = pytest.importorskip("scipy.sparse")
    matrix = sparse.csc_matrix(np.ones((1, 4), np.float32))
    frame = np.array([[1, 2], [4, 8]], np.uint16)
    for role, good in [("flat", 1), ("dark", 0), ("mask", 0)]:
        values = np.ma.array(np.full((2, 2), good), mask=[[0, 1], [0, 0]])
        geometry = cpu_client.register_matrix(matrix, shape=(2, 2), **{role: values})
        assert geometry.integrate(frame).sum_signal.ravel().tolist() == [13]


def test_a_boolean_is_never_taken_for_a_dummy_value(geometry):
    zeros = np.zeros_like(SCAN.frames[:1])
    assert geometry.integrate(zeros, dummy=np.False_).invalid_pixels.tolist() == [0]
    with pytest.raises(InvalidInputError, match="dummy must be a number or None"):
        geometry.integrate(zeros, dummy=True)


def test_a_text_does_not_share_a_stream(geometry):
    with pytest.raises(InvalidInputError, match="must be True or False"):
        geometry.integrate(FRAME, shared="no")


@pytest.mark.parametrize(
    ("priority", "shown"), [(None, "live"), ("live", "live"), ("bulk", "bulk")]
)
def test_the_daemon_knows_the_priority_of_a_stream(cpu_client, geometry, priority, shown):
    source, name = queue.SimpleQueue(), f"as {priority}"
    source.put(FRAME)
    stream = geometry.stream((source.get() for _ in range(2)), priority=priority, name=name)
    next(stream)
    streams = cpu_client.info().streams
    source.put(FRAME)
    assert [each.priority for each in streams if each.name == name] == [shown]
    assert len(list(stream)) == 1
