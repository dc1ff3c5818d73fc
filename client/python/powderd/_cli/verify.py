"""`powder verify`: runs the job of `powder integrate` on a few frames, and has pyFAI do so too."""

import contextlib
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyFAI
from numpy.typing import NDArray

from .. import _core, _keywords, _private
from .._errors import Error, InvalidInputError, UnsupportedError
from .._integrate import integrate
from .._poni import read_poni
from .._result import Result
from .flags import DAEMON, connect, keywords
from .images import with_readable_images
from .reference import Reference, check_comparable
from .register import load_integrator
from .say import say


def _samples(scan: _core.Scan, numbers: range, count: int) -> Iterator[tuple[int, NDArray[Any]]]:
    """Frames spread evenly. Each missing one gives way to the next that is stored."""
    places = np.linspace(0, len(numbers) - 1, min(count, len(numbers)))
    starts = np.unique(places.round()).astype(int)
    for span in map(slice, starts, [*starts[1:], None]):
        for number in numbers[span]:
            if (values := scan.values(number)) is not None:
                yield number, values
                break


def _ours(options: dict[str, Any], number: int) -> Result:
    options = options | {"frames": range(number, number + 1), "progress": False}
    # The scan's remarks have been said.
    with warnings.catch_warnings(record=True):
        result: Result = integrate(**options)
    return result


def _refuse_goniometer(path: str) -> None:
    with contextlib.suppress(InvalidInputError, OSError):  # It is something else.
        _core.goniometer_motors(bytes(read_poni(path)))
        raise UnsupportedError(
            f"{path} is a goniometer file, and verify takes a PONI; "
            "powderd.Goniometer(FILE).get_ai(POSITION).save(PONI) writes one"
        )


def _refuse_other_job(ours: Result, wavelength: float | None, flags: Namespace) -> None:
    if ours.average != "mean":  # A worker JSON can ask for another.
        raise UnsupportedError(
            f"{flags.poni} asks for the {ours.average}, and verify compares only plain means; "
            "give the PONI file, and the other settings as flags"
        )
    if flags.wavelength and ours.wavelength != wavelength:
        raise UnsupportedError(
            "--wavelength differs between the frames, and verify takes only one; give a number"
        )


def _compare(flags: Namespace, options: dict[str, Any], stack: contextlib.ExitStack) -> float:
    _refuse_goniometer(flags.poni)
    complete, said = _keywords.options(_keywords.words(options)).completed()
    scan = _core.Scan(complete)
    survey, inputs = scan.survey(), scan.geometry()
    check_comparable(inputs, options.get("error_model"))
    for line in (*said, *survey.remarks):
        say(line)
    devices = options.pop("devices", "auto")
    client = stack.enter_context(connect(flags) if flags.server else _private.client(None, devices))
    options = {"empty": 0} | options | {"server": client, "float_type": "float64"}
    ai = load_integrator(flags.poni, inputs.orientation)
    info, reference, compared = client.info(), None, []
    names = ", ".join(device.name for device in info.devices)
    (start, step, count), monitors = survey.selection, survey.monitor()
    failure: Error = InvalidInputError("the scan has no stored frame")
    for number, values in _samples(scan, range(start, start + step * count, step), flags.samples):
        ours = _ours(options, number)
        _refuse_other_job(ours, inputs.wavelength or ai.wavelength, flags)
        if reference is None:  # Only now that the daemon has accepted the job.
            reference = Reference(ai, inputs, survey.shape, ours.settings["error_model"])
            say(f"powderd {info.version} on {names} against pyFAI {pyFAI.version}", sys.stdout)
        if ours.errors:
            failure = Error(ours.errors[0].message)
            if reference.has_valid_pixel(values):
                raise failure
            print(f"frame {number}: no valid pixel")
            continue
        monitor = float(monitors[number]) if len(monitors) else 1.0
        found = reference.differences(values, monitor, ours)
        print(f"frame {number}: " + ", ".join(f"{k} {v.max():.2g}" for k, v in found.items()))
        compared += [float(each.max()) for each in found.values()]
    if not compared:
        raise failure
    return max(compared)


def run(flags: Namespace) -> int:
    given = {name: value for name, value in keywords(flags).items() if name not in DAEMON}
    with contextlib.ExitStack() as stack:
        largest = _compare(flags, with_readable_images(given), stack)
    agrees = largest <= flags.tolerance
    verdict = "within" if agrees else "above"
    print(f"largest relative difference: {largest:.2g} ({verdict} {flags.tolerance:g})")
    return 0 if agrees else 1
