"""Geometries that the daemon builds from PONI text."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _core, _keywords
from ._errors import InvalidInputError

_LARGEST_PONI = 1 << 20

# What the pixels cover along the radial axis and along the azimuthal one.
Spans: TypeAlias = tuple[tuple[float, float] | None, tuple[float, float] | None]


class PoniText(bytes):
    """The content of a PONI. The files that it names are also looked for beside its `path`."""

    path = ""


@dataclass(frozen=True, eq=False)
class PoniUpload:
    """All that it takes to register such a geometry, in any process."""

    words: _keywords.Words
    shape: tuple[int, int] | None
    warnings: tuple[str, ...] = ()
    """Of things that the daemon cannot see."""
    corners: NDArray[np.float32] | None = None
    """As pyFAI's `get_pixel_corners` gives them. They take the place of the PONI's grid."""
    part: Spans | None = None
    """For one of several geometries whose sums are added up: the spans of them all."""

    def send(self, client: _core.Client) -> _core.Registration:
        return client.register(self._options(), self.shape, self.corners, self.part)

    def widened(self, spans: Spans) -> Spans:
        """To the automatic ranges of this geometry."""
        return _core.widen_spans(self._options(), self.shape, self.corners, spans)

    def _options(self) -> _core.Options:
        (text,) = self.words["poni"]
        if not (isinstance(text, PoniText) and text.path):
            return _keywords.options(self.words)
        options = _keywords.options(self.words | {"poni": [text.path]})
        options.add_text(text.path, bytes(text))
        return options


def calibration(poni: Any) -> Any:
    """A path, the text of a PONI, or a pyFAI integrator."""
    if hasattr(poni, "_as_calibration"):
        return poni._as_calibration()
    if isinstance(poni, str | bytes | os.PathLike) or hasattr(poni, "setup_sparse_integrator"):
        return poni
    raise TypeError(f"expected a PONI or an AzimuthalIntegrator, not {type(poni).__name__}")


def is_text(poni: object) -> bool:
    return isinstance(poni, str) and ("\n" in poni or (poni.startswith("{") and poni.endswith("}")))


def _is_hdf5(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x89HDF"


def read_poni(poni: str | bytes | os.PathLike[str]) -> PoniText:
    """Given its text or its path."""
    if isinstance(poni, PoniText):
        return poni
    if isinstance(poni, bytes) or is_text(poni):
        return PoniText(os.fsencode(poni))
    path = Path(poni)
    if path.is_file() and _is_hdf5(path):
        raise InvalidInputError(
            f"{path} is an HDF5 file, and no PONI; give a PONI that names this detector file, in a "
            'line such as "Detector: FILE.h5"'
        )
    if path.exists() and not (path.is_file() and path.stat().st_size <= _LARGEST_PONI):
        raise InvalidInputError(f"{path} is no PONI file: not a regular file, or far too large")
    text = PoniText(path.read_bytes())
    text.path = str(path.absolute())
    return text
