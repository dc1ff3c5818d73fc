"""Runs a command for which locks fail with ERRNO, and renames take no flags. For x86-64.

without_locks.py ERRNO COMMAND...
"""

import ctypes
import errno
import os
import struct
import sys

LOAD, EQUALS, ANSWER, FAIL, ALLOW = 0x20, 0x15, 0x06, 0x50000, 0x7FFF0000
FLOCK, FCNTL, RENAMEAT2 = 73, 72, 316
NO_NEW_PRIVILEGES, SECCOMP = 38, 22


def refuse(value, code):
    return [(EQUALS, 0, 1, value), (ANSWER, 0, 0, FAIL | code)]


error = int(sys.argv[1])
locks = [step for command in (5, 6, 7, 36, 37, 38) for step in refuse(command, error)]
steps = [(LOAD, 0, 0, 0), *refuse(FLOCK, error), *refuse(RENAMEAT2, errno.EINVAL)]
steps += [(EQUALS, 0, len(locks) + 1, FCNTL), (LOAD, 0, 0, 24), *locks, (ANSWER, 0, 0, ALLOW)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
prctl, word = ctypes.CDLL(None).prctl, ctypes.c_ulong
assert prctl(NO_NEW_PRIVILEGES, word(1), word(), word(), word()) == 0
assert prctl(SECCOMP, word(2), struct.pack("HP", len(steps), ctypes.addressof(code))) == 0
os.execvp(sys.argv[2], sys.argv[2:])
