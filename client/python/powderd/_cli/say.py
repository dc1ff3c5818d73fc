"""Prints lines that may quote any text, such as a name from a file or from a daemon."""

import logging
import sys
import warnings
from typing import TextIO

from .._checks import printable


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
