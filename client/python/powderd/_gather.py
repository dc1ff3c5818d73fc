"""Copies many chunks to one place in one call, which does not hold the GIL.

The standard library can do that only into new `bytes`. Linux can do it for any memory, when a
process reads from itself as a debugger would from another.
"""

import ctypes
import functools
import os
import sys
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

_MOST_CHUNKS = 1024  # IOV_MAX


@functools.cache
def _system_call() -> Callable[..., int] | None:
    if sys.platform != "linux":
        return None
    call = getattr(ctypes.CDLL(None), "process_vm_readv", None)
    if call is not None:
        call.argtypes = [ctypes.c_int, *[ctypes.c_void_p, ctypes.c_ulong] * 2, ctypes.c_ulong]
        call.restype = ctypes.c_ssize_t
    return call


def gather(chunks: Sequence[bytes], target: NDArray[np.uint8]) -> bool:
    """The chunks fill `target`. False if this system cannot, or may not, do it."""
    if (call := _system_call()) is None:
        return False
    pieces = np.empty((len(chunks), 2), np.uintp)  # Each is a struct iovec.
    pieces[:, 0] = np.frombuffer(bytes((ctypes.c_char_p * len(chunks))(*chunks)), np.uintp)
    pieces[:, 1] = list(map(len, chunks))
    for start in range(0, len(chunks), _MOST_CHUNKS):
        part = pieces[start : start + _MOST_CHUNKS]
        size = int(part[:, 1].sum())
        place = np.array([target.ctypes.data, min(size, len(target))], np.uintp)
        if call(os.getpid(), place.ctypes.data, 1, part.ctypes.data, len(part), 0) != size:
            return False
        target = target[size:]
    return True
