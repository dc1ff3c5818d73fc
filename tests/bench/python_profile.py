"""Shows what the threads of a stream spend their time on, by looking at them now and then."""

import collections
import contextlib
import os
import re
import sys
import threading
import time
from pathlib import Path

_NAP = 0.002


def _nap():
    """How much longer than asked it took, which includes the wait for the GIL."""
    start = time.perf_counter()
    time.sleep(_NAP)
    return time.perf_counter() - start - _NAP


class Profile:
    """A thread is seen where it last let go of the GIL: in a wait, a copy or a system call."""

    def __enter__(self):
        self._idle_delay = sum(_nap() for _ in range(50)) / 50
        self._delays, self._cpu = [], {}
        self._places = collections.defaultdict(collections.Counter)
        self._note_cpu()
        self._cpu_before = dict(self._cpu)
        self._start, self._is_over = time.perf_counter(), False
        self._thread = threading.Thread(target=self._sample, name="profiler")
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._is_over = True
        self._thread.join()
        self._seconds = time.perf_counter() - self._start

    def _sample(self):
        while not self._is_over:
            self._delays.append(_nap())
            if len(self._delays) % 4 == 0:
                self._note_places()
            if len(self._delays) % 24 == 0:
                self._note_cpu()

    def _note_places(self):
        frames = sys._current_frames()
        for thread in threading.enumerate():
            frame = frames.get(thread.ident)
            while frame and frame.f_back and frame.f_code.co_filename == threading.__file__:
                frame = frame.f_back
            if frame and thread is not threading.current_thread():
                code = frame.f_code
                place = os.path.basename(code.co_filename), frame.f_lineno, code.co_name
                self._places[thread.name][place] += 1

    def _note_cpu(self):
        roles = {thread.native_id: thread.name for thread in threading.enumerate()}
        for task in map(int, os.listdir("/proc/self/task")):
            with contextlib.suppress(OSError):
                seconds = time.clock_gettime(~task << 3 | 6)  # Linux's CPU clock of a thread.
                if (role := roles.get(task) or self._cpu.get(task, [None])[0]) is None:
                    name = Path(f"/proc/self/task/{task}/comm").read_text()
                    role = "native " + re.sub(r"\d+$", "", name.strip())
                self._cpu[task] = role, seconds

    def report(self, frames):
        cpu, threads = collections.Counter(), collections.Counter()
        for task, (role, seconds) in self._cpu.items():
            cpu[role] += seconds - self._cpu_before.get(task, (role, 0))[1]
            threads[role] += 1
        delay = sum(self._delays) / max(len(self._delays), 1) - self._idle_delay
        lines = [
            f"  {frames / self._seconds:.0f} frames/s; taking the GIL costs {delay * 1e6:.0f} us"
        ]
        for role, seconds in cpu.most_common():
            if role not in self._places and seconds < 0.01 * cpu.total():
                continue
            lines.append(
                f"  {role} ({threads[role]}): {seconds / frames * 1e6:.1f} us of CPU a frame, "
                f"{seconds / self._seconds:.2f} cores"
            )
            places = self._places.get(role, collections.Counter())
            for (file, number, function), count in places.most_common(7):
                if (share := count / places.total()) >= 0.01:
                    lines.append(f"    {share:4.0%} {file}:{number} {function}")
        return "\n".join(lines)
