"""Parses the command line. Exit codes: 0 success, 1 failure, 2 usage."""

import argparse
import importlib
import re
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from .. import __version__, _keywords
from .._addresses import DEFAULT_ADDRESS, split_addresses
from .._checks import printable
from .._errors import Error, InvalidInputError
from .flags import DAEMON, add_options, keywords
from .say import say

_GEOMETRY = _keywords.GEOMETRY | {"poni"}
_JOB = _GEOMETRY | _keywords.names("scan", "pixels")
_JOB |= {"monitor", "table", "error_model", "empty", "devices"}
# What verify says of the flags of these groups.
_NOT_VERIFIED = {
    "spots": "verify compares only plain means and their errors; leave it out to check the "
    "geometry and the corrections, which are the same",
    "several": "verify takes one PONI at one wavelength; check each detector or position with its "
    "own scan, --poni and --wavelength",
}
_GROUPS = {option.flag: option.group for option in _keywords.TABLE.values()}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf)")  # Such as -1e3.

    def error(self, message: str) -> NoReturn:
        """A wildcard puts anyone's file names among the arguments."""
        super().error(printable(message))


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _add_plot_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("result", metavar="RESULT", help="a NeXus file of `powder integrate` or `powder bridge`")
    add("-o", "--output", metavar="FILE", help="a .png, .pdf or .svg (default: open a window)")
    add("--force", action="store_true", help="replace the picture if it exists")
    kinds = ("pattern", "waterfall", "cake", "map", "region", "peaks", "pixels")
    add("--kind", choices=kinds, help="(default: the one that suits the result)")
    add("--row", type=int, metavar="N", help="the one to draw (default: the first good one)")
    add("--entry", metavar="NAME", help="one of several results, such as azint2d")
    add("--radial-range", type=float, nargs=2, metavar=("LO", "HI"), help="only these bins")
    add("--axis", metavar="NAME", help="a kept value, in place of the frame's number")
    add("--roi", metavar="NAME", help="draw this region: as a map, or against the frame or --axis")
    add("--quantity", choices=("area", "centroid", "width"), help="of a region (default: area)")
    add("--log", action="store_true", help="a logarithmic scale of intensity")
    add("--partial", action="store_true", help="draw what an unfinished file holds")


def _add_watch_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", nargs="?", metavar="NAME", help="of the stream (default: the only one open)")
    add_options(parser, DAEMON, DEFAULT_ADDRESS)
    add("--owner", help="whose stream, as `powder status` shows it (default: your own first)")
    add("--rate", type=float, default=5, metavar="HZ", help="patterns a second (default: 5)")
    add("--rows", type=_count, default=200, metavar="N", help="of the waterfall (default: 200)")
    add("--geometry", type=int, default=0, metavar="N", help="of the stream's, from 0")
    add("--log", action="store_true", help="a logarithmic intensity scale")
    add("--count", type=_count, metavar="N", help="stop after so many patterns")
    add("-o", "--output", metavar="FILE", help="keep this picture up to date, with no window")
    add("--force", action="store_true", help="replace FILE if it exists")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="powder", description="The commands that need pyFAI or matplotlib.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    files = "A FILE in HDF5 may be FILE::DATASET."

    about = "Draws a result file."
    _add_plot_flags(commands.add_parser("plot", help=about, description=about))

    about = "Shows the live pattern and a waterfall of someone's stream."
    _add_watch_flags(commands.add_parser("watch", help=about, description=about))

    about = "Registers a geometry with a running daemon, and prints its name."
    register = commands.add_parser("register", help=about, description=about, epilog=files)
    add_options(register, _GEOMETRY | DAEMON, DEFAULT_ADDRESS)
    add = register.add_argument
    add("--shape", type=_count, nargs=2, metavar=("ROWS", "COLUMNS"), help="if the PONI has none")

    about = (
        "Integrates a few frames with both powderd and pyFAI, and prints the largest difference."
    )
    verify = commands.add_parser("verify", help=about, description=about, epilog=files)
    add = verify.add_argument
    add_options(verify, _JOB | DAEMON, "a private daemon")
    add("--samples", type=_count, default=3, metavar="N", help="frames to compare (default: 3)")
    add("--tolerance", type=float, default=1e-6, help="exit with 1 above this (default: 1e-6)")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    words = sys.argv[1:] if arguments is None else arguments
    for flag in (word.partition("=")[0] for word in words if words[0] == "verify"):
        if reason := _NOT_VERIFIED.get(_GROUPS.get(flag, "")):
            parser.error(f"{flag}: {reason}")
    flags = parser.parse_args(words)
    try:
        _keywords.options(_keywords.words(given := keywords(flags)))
        split_addresses(given.get("server", DEFAULT_ADDRESS))
    except InvalidInputError as failure:
        parser.error(failure.with_flags or str(failure))
    try:
        command = importlib.import_module(f".{flags.command}", __package__)
        return int(command.run(flags))
    except ModuleNotFoundError as missing:
        needs_pyfai = flags.command in ("register", "verify")
        packages = "pyFAI h5py" if needs_pyfai else "matplotlib h5py"
        say(f"error: No module named {missing.name!r}; run `pip install {packages}`")
    except (Error, OSError) as failure:
        # Only the compiled module's texts have lines of their own.
        text = getattr(failure, "with_flags", None) or printable(str(failure))
        for line in f"error: {text}".split("\n"):
            say(line)
    except KeyboardInterrupt:
        return 130
    return 1
