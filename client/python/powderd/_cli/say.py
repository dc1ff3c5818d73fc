"""Prints lines that may quote any text, such as a name from a file or from a daemon."""

import logging
import re
import sys
import warnings
from typing import TextIO

# Controls, line separators, what reorders a line, and stand-ins for bytes that are not UTF-8.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def _escape(found: re.Match[str]) -> str:
    code = ord(found[0])
    return f"\\x{code & 0xFF:02x}" if code < 0x100 or 0xDC80 <= code <= 0xDCFF else f"\\u{code:04x}"


def printable(text: str) -> str:
    """As `powder` shows it."""
    return _UNPRINTABLE.sub(_escape, text)


def say(line: str, file: TextIO | None = None) -> None:
    """To stderr by default."""
    print(printable(line), file=file or sys.stderr, flush=True)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"{record.levelname.lower()}: {record.getMessage()}")


def take_over_messages() -> None:
    """Has the warnings and logs of all libraries said too, since they quote files as well."""
    logging.basicConfig(handlers=[_Handler()], force=True)
    warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
