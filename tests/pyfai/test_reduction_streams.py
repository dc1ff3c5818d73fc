"""A frame's reductions depend on nothing else in its stream. What cannot be done is refused."""

import contextlib
import re

import grpc
import numpy as np
import pytest
import spotty

from support import reduce_call, rpc
from support.chunks import encode

RATES = (0.005, 50, 0.5, 0.005, 5)
CLIP = {"sigma_clip": {}}
REDUCTIONS = {
    "mean": {},
    "clip": CLIP,
    "median": {"quantiles": {}},
    "pixels": {"pixels": {"cut": 3, "limit": 5000}},
    "peaks": CLIP | {"peaks": {}},
    "quantiles and pixels": {"quantiles": {"low": 0.1, "high": 0.9}, "pixels": {"cut": 70}},
    "all": CLIP | {"peaks": {"patch": 5}, "pixels": {"cut": 70}},
}


def test_several_reductions_of_one_upload_are_those_of_separate_ones(reduce):
    setup = spotty.simulated("flat")
    frames = spotty.frames(setup, RATES)
    together = reduce(setup, frames, *REDUCTIONS.values(), model="hybrid")
    for reduction, result in zip(REDUCTIONS.values(), together, strict=True):
        result.assert_same_bits(reduce(setup, frames, reduction, model="hybrid"))


def test_geometries_past_the_reductions_give_the_plain_mean(daemon, reduce):
    setups = spotty.simulated(), spotty.simulated("dark", "flat", split="bbox", azimuth_bins=12)
    frames, reductions = spotty.frames(setups[0], RATES), [REDUCTIONS["all"], {}]
    with rpc.connect(daemon) as channel, contextlib.ExitStack() as stack:
        geometries = [stack.enter_context(rpc.registered(channel, s.requests())) for s in setups]
        together = reduce_call.reduce(
            channel, geometries, reductions[:1], encode(frames), frames.dtype, model="azimuthal"
        )
    for setup, reduction, result in zip(setups, reductions, together, strict=True):
        result.assert_same_bits(reduce(setup, frames, reduction, model="azimuthal"))


@pytest.mark.parametrize("dtype", ["uint16", "uint32"])
def test_the_encoding_changes_no_bit(reduce, dtype):
    setup = spotty.simulated()
    frames, reductions = spotty.frames(setup, RATES, dtype), REDUCTIONS.values()
    usual = reduce(setup, frames, *reductions, model="poisson")
    for options in (
        {"chunks": [frame.tobytes() for frame in frames], "encoding": "ENCODING_RAW"},
        {"chunks": encode(frames, block=264)},
        {"chunks": encode(frames, block=65536)},
    ):
        results = reduce(setup, frames, *reductions, model="poisson", **options)
        for result, expected in zip(results, usual, strict=True):
            result.assert_same_bits(expected)


def test_the_metrics_count_each_reduction_and_the_lists_that_were_cut(daemon, reduce):
    def counts():
        reduced = daemon.metric("powderd_reduced_frames_total")
        names = ("sigma_clip", "quantiles", "pixels", "peaks")
        cut = daemon.metric("powderd_cut_lists_total")[""]
        return np.array([*(reduced[f'reduction="{name}"'] for name in names), cut])

    setup = spotty.simulated()
    frames = spotty.frames(setup, [0, 50, 50], spots=0, invalid=False)
    before = counts()
    reduce(setup, frames, CLIP | {"pixels": {"cut": 1, "limit": 10}}, REDUCTIONS["peaks"], {})
    assert list(counts() - before) == [6, 0, 3, 3, 2]


def test_any_output_alone_is_the_same(reduce):
    setup = spotty.simulated()
    frames, reductions = spotty.frames(setup, [0.05, 50]), [{}, CLIP]
    everything = reduce(setup, frames, *reductions, model="azimuthal")
    for name in everything[0].outputs:
        results = reduce(setup, frames, *reductions, model="azimuthal", outputs=[name])
        for result, expected in zip(results, everything, strict=True):
            result.assert_same_bits(expected)


@pytest.mark.parametrize("name", REDUCTIONS)
def test_bad_frames_among_many_good_ones_harm_none(reduce, name):
    setup, rng = spotty.simulated(), np.random.default_rng(4)
    frames = spotty.frames(setup, RATES)
    model = "poisson" if "quantiles" in REDUCTIONS[name] else "azimuthal"
    alone = reduce(setup, frames, REDUCTIONS[name], model=model)

    which, good = rng.integers(len(frames), size=70), encode(frames)
    chunks, monitors = [good[index] for index in which], [1.0] * len(which)
    chunks[0], chunks[17], chunks[18] = b"", good[1][:-40], good[0][: len(good[0]) // 2]
    middle = len(good[1]) // 2
    chunks[31] = good[1][:middle] + bytes(300) + good[1][middle + 300 :]
    chunks[32] = good[2][:16] + b"\x0f\xff\xff" + good[2][19:]  # A match before the first block.
    chunks[40] = encode(np.full((1, *setup.shape), 65535, np.uint16))[0]
    monitors[69] = 0.0
    result = reduce(setup, frames, REDUCTIONS[name], chunks=chunks, monitors=monitors, model=model)

    bad = sorted(result.errors)
    assert set(bad) - {31} == {0, 17, 18, 32, 40, 69}
    assert all(np.isnan(array[bad]).all() for array in result.outputs.values())
    for lists in (result.pixels, result.peaks):
        assert not lists.found or not np.array(lists.found)[bad].any()
    rows = np.setdiff1d(range(len(which)), [*bad, 31])
    result.assert_same_bits(alone, rows, which[rows])


def quantiles(low, high):
    return {"quantiles": {"low": low, "high": high}}


def peaks(**search):
    return CLIP | {"peaks": search}


NOT_NUMBERS = (-1, np.nan, np.inf)
# The geometry, the reduction, the stream's options, and a word that the message must have.
REFUSALS = [
    ("cake", CLIP, {}, "cake"),
    ("cake", {"quantiles": {}}, {}, "cake"),
    ("bbox", CLIP, {}, "split"),
    ("split matrix", CLIP, {}, "split"),
    ("unsplit", {"peaks": {}}, {}, "clip"),
    ("unsplit", {"peaks": {}, "quantiles": {}}, {}, "clip"),
    ("matrix", peaks(), {}, "PONI"),
    ("unsplit", {"quantiles": {}}, {"model": "azimuthal"}, "azimuthal"),
    ("unsplit", {}, {"outputs": ["std"]}, "error.model"),
    *(("unsplit", {"sigma_clip": {"threshold": bad}}, {}, "threshold") for bad in NOT_NUMBERS),
    ("unsplit", {"sigma_clip": {"rounds": 101}}, {}, "rounds"),
    *(
        ("unsplit", quantiles(*bad), {}, "quantile")
        for bad in [(-0.1, 0.5), (25, 75), (0.6, 0.4), (np.nan, 1), (0, np.nan)]
    ),
    *(("unsplit", {"pixels": {"cut": bad}}, {}, "cut") for bad in (-1, np.nan)),
    ("unsplit", {"pixels": {"limit": 0}}, {}, "limit"),
    *(("unsplit", peaks(snr=bad), {}, "snr") for bad in NOT_NUMBERS),
    *(("unsplit", peaks(noise=bad), {}, "noise") for bad in NOT_NUMBERS),
    *(("unsplit", peaks(patch=bad), {}, "patch") for bad in (0, 1, 4, 17)),
    ("unsplit", peaks(connected=10), {}, "connected"),
    ("unsplit", peaks(limit=0), {}, "limit"),
]


def refusal(daemon, setup, reductions, **options):
    with (
        rpc.connect(daemon) as channel,
        rpc.registered(channel, setup.requests()) as geometry,
        pytest.raises(grpc.RpcError) as raised,
    ):
        reduce_call.reduce(channel, [geometry], reductions, [b""], "uint16", **options)
    assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT, raised.value.details()
    return raised.value.details()


@pytest.mark.parametrize(("kind", "reduction", "options", "word"), REFUSALS, ids=str)
def test_a_refusal_names_its_cause(cpu_daemon, kind, reduction, options, word):
    split = "bbox" if kind in ("bbox", "split matrix") else "no"
    setup = spotty.simulated(split=split, azimuth_bins=12 if kind == "cake" else None)
    setup = setup.as_matrix() if "matrix" in kind else setup
    assert re.search(word, refusal(cpu_daemon, setup, [reduction], **options), re.IGNORECASE)


def test_more_reductions_than_geometries_are_refused(cpu_daemon):
    assert "reductions" in refusal(cpu_daemon, spotty.simulated(), [CLIP, CLIP])
