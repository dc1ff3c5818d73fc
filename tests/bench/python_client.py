"""Measures Python's calls against a running daemon, and checks every answer.

Each rate is over a whole call, after one that warms up. Over a Unix socket the frames go by ring.
The scan must be bitshuffle-LZ4, one frame a chunk. The cases:

  list        geometry.integrate of a list of bytes
  stream      geometry.stream of a generator of bytes, while other threads check the batches
  chunks      geometry.integrate(powderd.chunks(FILE))
  stack       geometry.integrate of a 3-D array
  file        powderd.integrate(FILE)
  nexus       the same with output=
  arrays      powderd.integrate of a 3-D array
  integrator  Integrator.integrate1d of a 3-D array
"""

import argparse
import collections
import contextlib
import functools
import itertools
import json
import resource
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401
import numpy as np
from python_profile import Profile

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "client" / "python"))

import powderd

OUTPUTS = {"intensity": {"outputs": ["intensity"], "float_type": np.float32}, "default": {}}
STREAM_CASES = ("list", "stream", "chunks", "stack")
CASES = (*STREAM_CASES, "file", "nexus", "arrays", "integrator")
DECODED_FRAMES = 4
CHECKERS = 3
MOST_RESULT_BYTES = 4 << 30
MOST_LISTED_FRAMES = 1 << 16


class Sources:
    """A scan's frames in memory. Each has bytes of its own, so that no cache holds them."""

    def __init__(self, dataset, flags):
        self.dataset, self._flags = dataset, flags

    @functools.cached_property
    def chunks(self):
        """Chunk i is frame i % len(dataset)."""
        held, size = [], 0
        while size < self._flags.list_bytes and len(held) < MOST_LISTED_FRAMES:
            place = len(held) % len(self.dataset), 0, 0
            held.append(self.dataset.id.read_direct_chunk(place)[1])
            size += len(held[-1])
        return held

    @functools.cached_property
    def decoded(self):
        """The first frames, by h5py."""
        return self.dataset[:DECODED_FRAMES]

    @functools.cached_property
    def stack(self):
        """Those in a cycle."""
        frames = self.decoded
        count = max(self._flags.stack_bytes // frames[0].nbytes, 1)
        stack = np.empty((count, *frames.shape[1:]), frames.dtype)
        with ThreadPoolExecutor() as pool:
            list(pool.map(np.copyto, stack, itertools.cycle(frames)))
        return stack


def check(found, expected, first=0):
    """That `found` has the bits of `expected` in a cycle, from its row `first` on."""
    for name, table in expected.items():
        rows, done = np.asarray(found[name]), 0
        while done < len(rows):
            start = (first + done) % len(table)
            part = rows[done : done + len(table) - start]
            bits = f"u{table.itemsize}"
            if not np.array_equal(part.view(bits), table[start : start + len(part)].view(bits)):
                raise SystemExit(f"a wrong answer in {name}, from frame {first + done} on")
            done += len(part)


def good(result):
    if result.errors:
        raise SystemExit(f"a wrong answer: {result.errors[0].message}")
    return result.outputs


class Calls:
    """Each case gives a call, the outputs that it must repeat, and the bytes of a frame.

    A call takes a number of frames, which those of a file or a stack ignore.
    """

    def __init__(self, client, sources, flags, folder):
        self._client, self._sources, self._flags, self._folder = client, sources, flags, folder
        self._dataset = dataset = sources.dataset
        self._geometry = client.register(flags.poni, mask=flags.mask, shape=dataset.shape[1:])
        self._stored_bytes = dataset.id.get_storage_size() / len(dataset)

    def _expected(self, options):
        """Those of the whole file, of which the first must be those of h5py's pixels."""
        expected = good(self._geometry.integrate(powderd.chunks(self._dataset), **options))
        check(good(self._geometry.integrate(self._sources.decoded, **options)), expected)
        return expected

    def _of_stack(self, call, expected):
        first = {name: rows[: len(self._sources.decoded)] for name, rows in expected.items()}
        stack = self._sources.stack
        return lambda _: call(stack), first, stack[0].nbytes

    def _of_chunks(self, options):
        chunks = self._sources.chunks
        rows = np.arange(len(chunks)) % len(self._dataset)
        expected = {name: each[rows] for name, each in self._expected(options).items()}
        return chunks, expected, sum(map(len, chunks)) / len(chunks)

    def list(self, options):
        chunks, expected, size = self._of_chunks(options)
        listed = functools.cache(lambda count: (chunks * (1 + count // len(chunks)))[:count])
        integrate = functools.partial(self._geometry.integrate, dtype=self._dataset.dtype)
        return lambda count: good(integrate(listed(count), **options)), expected, size

    def stream(self, options):
        chunks, expected, size = self._of_chunks(options)

        def call(count):
            frames, done = (chunks[i % len(chunks)] for i in range(count)), 0
            checks = collections.deque()
            with ThreadPoolExecutor(CHECKERS) as pool:
                for batch in self._geometry.stream(frames, dtype=self._dataset.dtype, **options):
                    checks.append(pool.submit(check, good(batch), expected, done))
                    done += len(batch)
                    if len(checks) > CHECKERS:
                        checks.popleft().result()
            for each in checks:
                each.result()
            return done

        return call, expected, size

    def chunks(self, options):
        def call(_):
            return good(self._geometry.integrate(powderd.chunks(self._flags.scan), **options))

        return call, self._expected(options), self._stored_bytes

    def stack(self, options):
        integrate = functools.partial(self._geometry.integrate, **options)
        return self._of_stack(lambda stack: good(integrate(stack)), self._expected(options))

    def _integrate(self, scan, **options):
        flags = self._flags
        return good(
            powderd.integrate(
                scan, poni=flags.poni, mask=flags.mask, server=self._client, **options
            )
        )

    def file(self, _, **options):
        expected = self._expected(OUTPUTS["intensity"])
        return lambda _: self._integrate(self._flags.scan, **options), expected, self._stored_bytes

    def nexus(self, _):
        return self.file(_, output=self._folder / "patterns.h5", force=True)

    def arrays(self, _):
        return self._of_stack(self._integrate, self._expected(OUTPUTS["intensity"]))

    def integrator(self, _):
        """It has the detector's own mask alone, and must repeat its answers to lone frames."""
        ai = powderd.Integrator(self._flags.poni, server=self._client)
        lone = np.array([ai.integrate1d(each, 1000).intensity for each in self._sources.decoded])
        return self._of_stack(lambda stack: vars(ai.integrate1d(stack, 1000)), {"intensity": lone})


def run(call, expected, count):
    """The frames of one call, its seconds, and what it used."""
    before, thread = resource.getrusage(resource.RUSAGE_SELF), time.thread_time()
    start = time.perf_counter()
    found = call(count)
    seconds = time.perf_counter() - start
    after, thread = resource.getrusage(resource.RUSAGE_SELF), time.thread_time() - thread
    if not isinstance(found, int):
        check(found, expected)
        found = len(found["intensity"])
    used = {
        "cpu_seconds": after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime,
        "python_seconds": thread,
        "page_faults": after.ru_minflt - before.ru_minflt,
    }
    return found, seconds, {f"{name}_per_frame": each / found for name, each in used.items()}


def measure(call, expected, frame_bytes, flags, text):
    frames, seconds, _ = run(call, expected, len(expected["intensity"]))
    most = MOST_RESULT_BYTES // sum(rows[0].nbytes for rows in expected.values())
    count = min(max(frames, round(frames * flags.seconds / seconds)), most)
    runs = [run(call, expected, count) for _ in range(flags.repeats)]
    rates = [frames / seconds for frames, seconds, _ in runs]
    frames, _, used = runs[rates.index(rate := statistics.median_low(rates))]
    if flags.profile:
        with Profile() as profile:
            call(count)
        print(profile.report(frames), file=text)
    return {
        "frames": frames,
        "bytes_per_frame": frame_bytes,
        "frames_per_second": rate,
        "runs": rates,
        "bytes_per_second": rate * frame_bytes,
        **used,
    }


def line(row):
    return (
        f"{row['case']:10} {row['outputs']:9} {'ring' if row['ring'] else 'gRPC'}: "
        f"{row['frames_per_second']:7.0f} frames/s, {row['bytes_per_second'] / 1e9:5.2f} GB/s; "
        f"each of {row['frames']} frames takes {row['cpu_seconds_per_frame'] * 1e6:.1f} us of CPU, "
        f"{row['python_seconds_per_frame'] * 1e6:.1f} on the calling thread, and "
        f"{row['page_faults_per_frame']:.2f} page faults"
    )


def arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--server", required=True, nargs="+", metavar="ADDR", help="each in turn")
    add("--scan", required=True, metavar="FILE")
    add("--poni", required=True, metavar="FILE")
    add("--mask", metavar="FILE")
    add("--cases", nargs="+", choices=CASES, default=CASES)
    add(
        "--outputs",
        nargs="+",
        choices=OUTPUTS,
        default=[*OUTPUTS],
        help="of a geometry's calls: float32 intensities, or four arrays of float64",
    )
    add("--seconds", type=float, default=1, help="about, for a list or a stream (default: 1)")
    add("--repeats", type=int, default=3, help="the calls behind a median (default: 3)")
    add("--list-bytes", type=int, default=1 << 30, metavar="N", help="of chunks (default: 1 GiB)")
    add("--stack-bytes", type=int, default=4 << 30, metavar="N", help="(default: 4 GiB)")
    add("--folder", metavar="DIR", help="for the NeXus file (default: TMPDIR)")
    add("--json", action="store_true", help="print JSON, and the lines to stderr")
    add("--profile", action="store_true", help="call once more, and show where the time goes")
    return parser.parse_args()


def main():
    flags, rows = arguments(), []
    text = sys.stderr if flags.json else sys.stdout
    path, _, name = powderd.chunks(flags.scan).name.rpartition("::")
    with contextlib.ExitStack() as stack:
        sources = Sources(stack.enter_context(h5py.File(path))[name], flags)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=flags.folder)))
        for server in flags.server:
            with powderd.Client(server) as client:
                calls = Calls(client, sources, flags, folder)
                for case in flags.cases:
                    for outputs in flags.outputs if case in STREAM_CASES else ["default"]:
                        row = measure(*getattr(calls, case)(OUTPUTS[outputs]), flags, text)
                        about = {"case": case, "outputs": outputs, "server": server}
                        rows.append({**about, "ring": client.uses_ring, **row})
                        print(line(rows[-1]), file=text, flush=True)
    if flags.json:
        print(json.dumps({"results": rows}, indent=1))


if __name__ == "__main__":
    main()
