"""`powder register`."""

import contextlib
import sys
import warnings
from argparse import Namespace
from typing import Any

from pyFAI import detector_factory
from pyFAI.integrator.azimuthal import AzimuthalIntegrator

from .._errors import Error, InvalidInputError, UnsupportedError
from .._integrator import Integrator
from .flags import DAEMON, connect, keywords
from .images import with_readable_images
from .say import say


def _located(path: str) -> Any:
    """The path, or else the calibration with the files that it names as `powder` finds them."""
    with contextlib.suppress(Error), warnings.catch_warnings(record=True):
        config = Integrator(path).get_config()
        if any("file" in key.lower() for key in config["detector_config"]):
            return config
    return path


def load_integrator(path: str, orientation: int | None) -> Any:
    try:
        ai = AzimuthalIntegrator.sload(_located(path))
        if orientation is not None:
            config = ai.detector.get_config() | {"orientation": orientation}
            ai.detector = detector_factory(type(ai.detector).__name__, config)
    except Exception as failure:
        reason = str(failure).partition("\n")[0].partition(" ! ")[0]  # Less a list of detectors.
        raise InvalidInputError(f"pyFAI cannot load {path}: {reason}") from None
    return ai


def run(flags: Namespace) -> int:
    """Has the daemon build the PONI as for `powder integrate`, or else has pyFAI build it."""
    given = {name: value for name, value in keywords(flags).items() if name not in DAEMON}
    poni = given.pop("poni")
    options = with_readable_images(given)
    with connect(flags) as client:
        try:
            geometry = client.register(poni, shape=flags.shape, **options)
        except UnsupportedError:
            ai = load_integrator(poni, options.pop("orientation", None))
            geometry = client.register(ai, shape=flags.shape, **options)
    say(geometry.name, sys.stdout)
    return 0
