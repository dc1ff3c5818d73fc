"""`powder plot`: draws a result file."""

import argparse
import io
from dataclasses import fields
from pathlib import Path

from .._errors import InvalidInputError
from .._load import read_file
from .._plot import FIGURE_SIZE, Request, plot


def run(flags: argparse.Namespace) -> int:
    from matplotlib.figure import Figure

    result = read_file(flags.result, flags.entry, partial=flags.partial)
    request = Request(**{each.name: getattr(flags, each.name) for each in fields(Request)})
    if flags.output is None:
        from matplotlib import pyplot

        if plot(result, request).figure.canvas.required_interactive_framework is None:
            raise InvalidInputError("there is no screen to draw on; name a picture file with -o")
        pyplot.show()
        return 0

    output = Path(flags.output)
    if output.exists() and output.samefile(flags.result):
        raise InvalidInputError(f"the output {output} is the input, which is never replaced")
    if output.exists() and not flags.force:
        raise InvalidInputError(f"{output} exists; --force replaces it")
    figure = Figure(figsize=FIGURE_SIZE, layout="compressed")
    form = output.suffix[1:].lower()
    if form not in figure.canvas.get_supported_filetypes():
        raise InvalidInputError(f"{output} names no kind of picture; end it in .png, .pdf or .svg")
    plot(result, request, figure)
    picture = io.BytesIO()
    figure.savefig(picture, format=form, dpi=150)
    output.write_bytes(picture.getvalue())
    return 0
