"""One Integrate call with reductions, through plain gRPC, with its answers as arrays."""

from dataclasses import dataclass, field

import numpy as np

from . import rpc
from .proto import message

SUMS = ("intensity", "sum_signal", "sum_normalization", "sum_normalization2", "count", "clipped")
ERRORS = ("sigma", "std", "sum_variance")
PEAK = np.dtype([("index", "<u4"), *((n, "<f4") for n in ("row", "column", "intensity", "sigma"))])


@dataclass
class Lists:
    """Each frame's entries, and how many it would have had with no limit."""

    entries: list = field(default_factory=list)
    found: list = field(default_factory=list)

    def add(self, lists, dtype, limit):
        lengths = np.minimum(lists.found, limit)
        entries = np.frombuffer(lists.entries, dtype)
        assert len(entries) == lengths.sum()
        self.entries += np.split(entries, np.cumsum(lengths)[:-1])
        self.found += lists.found

    def bits(self):
        return [entries.tobytes() for entries in self.entries], self.found


@dataclass
class Reduced:
    """The results of one geometry. `outputs` are [frames, bins], and `errors` go by frame."""

    outputs: dict
    errors: dict
    invalid_pixels: list = field(default_factory=list)
    pixels: Lists = field(default_factory=Lists)
    peaks: Lists = field(default_factory=Lists)

    def __getitem__(self, name):
        return self.outputs[name]

    def assert_same_bits(self, other, rows=slice(None), other_rows=slice(None)):
        for name, array in self.outputs.items():
            np.testing.assert_array_equal(array[rows], other[name][other_rows], err_msg=name)
        pairs = [(self.invalid_pixels, other.invalid_pixels)]
        pairs += zip(self.pixels.bits(), other.pixels.bits(), strict=True)
        pairs += zip(self.peaks.bits(), other.peaks.bits(), strict=True)
        for ours, theirs in pairs:
            if ours or theirs:
                differ = np.array(ours, object)[rows] != np.array(theirs, object)[other_rows]
                assert np.flatnonzero(differ).tolist() == []


def reduce(
    channel,
    geometries,
    reductions,
    chunks,
    dtype,
    *,
    model=None,
    monitors=None,
    mask=None,
    outputs=None,
    encoding="ENCODING_BITSHUFFLE_LZ4",
    **fields,
):
    """A Reduced for each geometry, by default with every output. `fields` go to OpenStream."""
    dtype = np.dtype(dtype)
    outputs = outputs or (SUMS + ERRORS if model else SUMS)
    first = rpc.opening(
        geometries[0],
        geometries=[geometry.name for geometry in geometries],
        reductions=reductions,
        pixel_type=f"PIXEL_TYPE_{dtype.name.upper()}",
        outputs=[f"QUANTITY_{name.upper()}" for name in outputs],
        error_model=model and f"ERROR_MODEL_{model.upper()}",
        mask=None if mask is None else np.packbits(mask, bitorder="little").tobytes(),
        **fields,
    )
    requests = [first]
    for index, chunk in enumerate(chunks):
        if index % 16 == 0:
            requests.append(message("IntegrateRequest", batch={}))
        monitor = None if monitors is None else monitors[index]
        requests[-1].batch.chunks.add(
            frame_id=index, encoding=encoding, data=chunk, monitor=monitor
        )
    batches = [each.results for each in rpc.start(channel, requests) if each.HasField("results")]
    assert [index for batch in batches for index in batch.frame_ids] == list(range(len(chunks)))
    errors = {batch.frame_ids[error.index]: error for batch in batches for error in batch.errors}

    listed_pixel = np.dtype([("index", "<u4"), ("value", f"<{dtype.kind}4")])
    results = []
    for place in range(len(geometries)):
        parts = [batch.patterns[place] for batch in batches]
        asked = message("Reduction", **(reductions[place] if place < len(reductions) else {}))
        arrays = {
            name: np.frombuffer(b"".join(part.arrays[index].data for part in parts), "<f8")
            for index, name in enumerate(outputs)
        }
        result = Reduced({name: a.reshape(len(chunks), -1) for name, a in arrays.items()}, errors)
        for part in parts:
            result.invalid_pixels += part.invalid_pixels
            assert part.HasField("pixels") == asked.HasField("pixels")
            assert part.HasField("peaks") == asked.HasField("peaks")
            if asked.HasField("pixels"):
                result.pixels.add(part.pixels, listed_pixel, asked.pixels.limit or 100_000)
            if asked.HasField("peaks"):
                result.peaks.add(part.peaks, PEAK, asked.peaks.limit or 10_000)
        results.append(result)
    return results
