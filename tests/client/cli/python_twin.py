"""Runs what a test gave `powder integrate` through Python too, which must give the same bits."""

import contextlib
import os
import warnings

import numpy as np

import powderd
from powderd import _core

OPTIONS = {option.flag: option for option in _core.option_table()}
TYPES = {"int": int, "float": float}
COLUMNS = ("radial", "azimuthal", "index", "status", "good_frames", "invalid_pixels", "monitor")


def keywords_of(words):
    """The scans, and the flags as keywords."""
    scans, keywords = [], {}
    words = (part for word in map(str, words) for part in word.split("=", word.startswith("--")))
    for word in words:
        if (option := OPTIONS.get(word)) is None:
            scans.append(word)
        elif option.type == "bool":
            keywords[option.name] = not option.default
        else:
            values = [TYPES.get(option.type, str)(next(words)) for _ in range(option.words)]
            value = values if option.words > 1 else values[0]
            if option.repeats:
                value = [*keywords.get(option.name, []), value]
            keywords[option.name] = value
    return scans, keywords


def assert_same_bits(found, expected, columns=COLUMNS):
    assert found.outputs.keys() == expected.outputs.keys()
    for name in (*columns, *expected.outputs):
        ours, theirs = (np.asarray(getattr(each, name)) for each in (found, expected))
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), name
        np.testing.assert_array_equal(ours, theirs, name)


def extras(result):
    """The metadata, regions, lists, background and axes of a map, as plain values and arrays."""
    axes = result.map_axes and list(map(vars, result.map_axes))
    return {
        "metadata": result.metadata,
        "order": list(result.metadata),
        "units": result.metadata_units,
        "regions": {name: vars(region) for name, region in result.regions.items()},
        "lists": {
            name: (
                each.counts,
                each.found,
                each.frame_shape,
                each.joined().dtype,
                each.joined().tobytes(),
            )
            for name, each in result.lists.items()
        },
        "background": result.background and vars(result.background),
        "map": (result.map_shape, axes),
        "failed": [(error.index, error.status) for error in result.errors],
    }


@contextlib.contextmanager
def _quietly_in(folder):
    before = os.getcwd()
    os.chdir(folder)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        os.chdir(before)


def _key(result):
    return result.settings["geometry"], result.average


def check_integrate(job, words):
    """`powderd.integrate` gives what the command has just written."""
    scans, keywords = keywords_of(words)
    with _quietly_in(job.folder):
        first = powderd.integrate(scans, server=job.address, **keywords)
        entries = powderd.load(job.out).entries or [None]
        stored = {_key(each): each for each in (powderd.load(job.out, e) for e in entries)}
    assert set(map(_key, (first, *first.others))) == stored.keys()
    for result in (first, *first.others):
        expected = stored[_key(result)]
        assert_same_bits(result, expected)
        np.testing.assert_equal(extras(result), extras(expected))
        assert result.settings.items() <= expected.settings.items() or "empty" in keywords


def check_chunks(job, geometry, words):
    """So does a stream of `powderd.chunks`, for one scan with --sums."""
    scans, keywords = keywords_of(words)
    if len(scans) > 1 or keywords.keys() - {"dataset", "channel", "no_dummy"}:
        return
    source = "::".join([*scans, *filter(None, [keywords.pop("dataset", None)])])
    with _quietly_in(job.folder):
        scan = powderd.chunks(source, channel=keywords.pop("channel", None))
    result, expected = geometry.integrate(scan, **keywords), powderd.load(job.out)
    np.testing.assert_array_equal(scan.index, expected.index)
    result.outputs["intensity"] = result.intensity.astype(np.float32)
    assert_same_bits(result, expected, ("status", "invalid_pixels"))
