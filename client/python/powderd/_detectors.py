"""The keyword `detectors` of `powderd.integrate`, as the command's --detector."""

import os
from collections.abc import Mapping
from typing import Any

from . import _keywords
from ._errors import GeometryWarning, InvalidInputError, UnsupportedError, warn
from ._poni import calibration, is_text
from ._scans import name_scans

_OWN = frozenset(name for name, option in _keywords.TABLE.items() if option.of_detector)


def name_detectors(keywords: dict[str, Any]) -> dict[str, Any]:
    """The keywords, with each of `detectors` as a _keywords.Detector."""
    given = keywords["detectors"]
    if keywords.get("scan") is not None:
        raise InvalidInputError("each of detectors has its scan, so leave the first argument out")
    if not isinstance(given, list | tuple) or not given:
        raise InvalidInputError(f"detectors must be a list of one or more, not {given!r}")
    found: dict[str, Any] = keywords | {"detectors": []}
    for each in given:
        own = name_scans(_keywords_of(each) | {"frames": None})
        if (frames := own.pop("frames")) is not None:  # From `powderd.chunks`.
            if found.get("frames") not in (None, frames):
                raise InvalidInputError("the detectors' scans must have the same frames")
            found["frames"] = frames
        found["detectors"].append(_keywords.Detector(_words_of(own)))
    return found


def _keywords_of(detector: Any) -> dict[str, Any]:
    if isinstance(detector, list | tuple) and len(detector) == 2:
        detector = {"scan": detector[0], "poni": detector[1]}
    if not isinstance(detector, Mapping) or any(
        detector.get(name) is None for name in ("scan", "poni")
    ):
        raise InvalidInputError(
            "each of detectors must be (scan, poni), or a dict with those two and its own keywords"
        )
    for name in detector.keys() & _keywords.TABLE.keys() - _OWN - {"scan", "poni"}:
        raise InvalidInputError(f"{name} is for all detectors, so give it beside detectors")
    return dict(detector)


def _words_of(own: dict[str, Any]) -> _keywords.Words:
    poni = calibration(own.pop("poni"))
    if not hasattr(poni, "setup_sparse_integrator"):
        return _keywords.words(own | {"poni": os.fsencode(poni) if is_text(poni) else poni})
    from ._pyfai import Calibration

    words = _keywords.words(own)
    upload = Calibration(poni, words, _keywords.frame_shape(words), None).as_poni()
    if upload is None:
        raise UnsupportedError(
            "a PONI cannot describe one of the integrators in detectors; use powderd.MultiGeometry"
        )
    for text in upload.warnings:
        warn(text, GeometryWarning)
    return {name: each for name, each in upload.words.items() if name != "unit"}
