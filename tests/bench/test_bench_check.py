"""`powder bench` against a real daemon whose answers are spoiled on the way back."""

import contextlib
import itertools
import re
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

from support.proto import message_class
from support.reduce_call import PEAK

LARGE_MESSAGES = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]


class Tamperer(grpc.GenericRpcHandler):
    """Passes each call on, and lets `spoil` edit the answers of one method."""

    def __init__(self, channel, method, spoil):
        self._channel, self._method, self._spoil = channel, method, spoil

    def service(self, handler_call_details):
        path = handler_call_details.method

        def forward(requests, context):
            call = self._channel.stream_stream(path)(requests)
            context.add_callback(call.cancel)
            with contextlib.suppress(grpc.RpcError):
                for data in call:
                    if not path.endswith(self._method):
                        yield data
                        continue
                    response = message_class(f"{self._method}Response").FromString(data)
                    self._spoil(response)
                    yield response.SerializeToString()

        return grpc.stream_stream_rpc_method_handler(forward)


@pytest.fixture
def spoiled_bench(powder, cpu_daemon, small_scan):
    def run(method, spoil, *flags, check=1):
        with (
            grpc.insecure_channel(cpu_daemon.address, LARGE_MESSAGES) as channel,
            ThreadPoolExecutor(8) as threads,
        ):
            server = grpc.server(threads, [Tamperer(channel, method, spoil)], None, LARGE_MESSAGES)
            address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
            server.start()
            try:
                only = "client" if method == "Integrate" else "engine"
                arguments = ("--server", address, "--only", only, "--connections", 1)
                arguments += ("--error-model", "poisson", "--seconds", 0.02)
                done = powder("bench", *small_scan(), *arguments, *flags, check=check)
            finally:
                server.stop(None).wait()
        assert bool(done.stdout) == (check == 0), "figures are printed only if all was right"
        return done.stderr

    return run


def edit_last_row(batch, array, edit):
    stored = batch.patterns[0].arrays[array]
    values = np.frombuffer(stored.data, "<f4").reshape(len(batch.frame_ids), -1).copy()
    values[-1, 20] = edit(values[-1, 20])
    stored.data = values.tobytes()


def raise_intensity(batch):
    edit_last_row(batch, 0, lambda value: value * (1 + 1e-6))


def lower_sigma(batch):
    edit_last_row(batch, 1, lambda value: value * (1 - 1e-6))


def lose_intensity(batch):
    edit_last_row(batch, 0, lambda value: np.nan)


def miscount_invalid_pixels(batch):
    batch.patterns[0].invalid_pixels[-1] += 1


def refuse_frame(batch):
    batch.errors.add(index=0, status=1, message="no reason")


FAULTS = [
    (raise_intensity, r"intensity in bin 20 is \S+ but should be"),
    (lower_sigma, r"sigma in bin 20 is \S+ but should be"),
    (lose_intensity, r"intensity in bin 20 is nan but should be"),
    (miscount_invalid_pixels, r"\d+ invalid pixels, not"),
    (refuse_frame, r"refused a good frame: no reason"),
]


def each_batch(spoil):
    def apply(response):
        if response.DESCRIPTOR.name == "MeasureEngineResponse":
            spoil(response.results[-1])
        elif response.HasField("results"):
            spoil(response.results)

    return apply


@pytest.mark.parametrize("method", ["Integrate", "MeasureEngine"])
class TestBothMeasurements:
    def test_untouched_answers_pass(self, spoiled_bench, method):
        spoiled_bench(method, each_batch(lambda batch: None), check=0)

    @pytest.mark.parametrize(("fault", "message"), FAULTS)
    def test_a_wrong_answer_fails(self, spoiled_bench, method, fault, message):
        assert re.search(message, spoiled_bench(method, each_batch(fault)))


def edit_first_entry(kind, field, edit):
    def spoil(batch):
        lists = getattr(batch.patterns[0], kind)
        dtype = PEAK if kind == "peaks" else [("index", "<u4"), ("value", "<i4")]
        entries = np.frombuffer(lists.entries, dtype).copy()
        entries[field][0] = edit(entries[field][0])
        lists.entries = entries.tobytes()

    return spoil


def lose_first_entry(kind, size):
    def spoil(batch):
        lists = getattr(batch.patterns[0], kind)
        lists.found[0] -= 1
        lists.entries = lists.entries[size:]

    return spoil


LISTS = ("--pixels-above", 8, "--peaks", "--peak-snr", 2)


@pytest.mark.parametrize(
    ("flags", "fault", "message"),
    [
        (LISTS, raise_intensity, "intensity in bin 20"),
        (
            LISTS,
            edit_first_entry("pixels", "value", lambda value: value + 1),
            "other pixels or values",
        ),
        (LISTS, lose_first_entry("pixels", 8), "pixels above the cut, not"),
        (LISTS, edit_first_entry("peaks", "row", lambda row: row + 0.01), "should be at"),
        (LISTS, edit_first_entry("peaks", "index", lambda index: index - 1), "is no peak"),
        (LISTS, lose_first_entry("peaks", 20), "is missing"),
        (("--median",), raise_intensity, "intensity in bin 20"),
    ],
)
def test_a_wrong_reduction_fails(spoiled_bench, flags, fault, message):
    assert message in spoiled_bench("MeasureEngine", each_batch(fault), *flags)


def test_one_wrong_bit_in_one_later_answer_fails(spoiled_bench):
    answers = itertools.count(1)

    def spoil(batch):
        # The first stream has each of the three frames once.
        if 6 in [next(answers) for _ in batch.frame_ids]:
            edit_last_row(batch, 0, lambda value: np.nextafter(value, np.float32(np.inf)))

    assert "the first time" in spoiled_bench("Integrate", each_batch(spoil))


def test_later_answers_that_differ_inside_the_daemon_fail(spoiled_bench):
    def spoil(response):
        response.differing_frames = 1

    assert "differ from the first answer" in spoiled_bench("MeasureEngine", spoil)


def test_an_engine_that_withholds_its_answers_fails(spoiled_bench):
    message = spoiled_bench("MeasureEngine", lambda response: response.ClearField("results"))
    assert "0 answers came for 3 frames" in message
