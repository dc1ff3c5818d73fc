"""pyFAI's Goniometer, as far as it is used once it is calibrated."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._errors import InvalidInputError
from ._integrator import Integrator
from ._integrator_multi import MultiGeometry
from ._poni import PoniText, read_poni

if TYPE_CHECKING:
    from typing_extensions import Self


class Goniometer:
    """Tells where a detector on an arm stands, by a goniometer file of pyFAI's.

        mg = powderd.Goniometer("arm.json").get_mg([10.0, 20.0], radial_range=(5, 30))

    `motors` are the names of its positions. All of its integrators share `detector`, so a mask
    that is assigned to that applies to them all. They use `server` or `devices`.
    """

    __slots__ = ("_daemon", "_text", "detector", "motors")

    def __init__(
        self, filename: str | os.PathLike[str], *, server: Any = None, devices: str = "auto"
    ) -> None:
        self._text, self._daemon = read_poni(filename), {"server": server, "devices": devices}
        try:
            self.motors = tuple(_core.goniometer_motors(bytes(self._text)))
        except InvalidInputError as failure:
            raise InvalidInputError(f"cannot read the goniometer {filename}: {failure}") from None
        self.detector = self._placed(_core.goniometer_detector(bytes(self._text))).detector

    @classmethod
    def sload(cls, filename: Any, *, server: Any = None, devices: str = "auto") -> Self:
        return cls(filename, server=server, devices=devices)

    def get_ai(self, position: ArrayLike) -> Integrator:
        """For a number, or for one for each motor."""
        values = np.ravel(position)
        if values.dtype.kind not in "iuf" or len(values) != len(self.motors):
            raise InvalidInputError(
                f"a position needs a number for each of {', '.join(self.motors)}, not {position!r}"
            )
        ai = self._placed(_core.goniometer_poni(bytes(self._text), values.astype(float).tolist()))
        ai.detector = self.detector
        return ai

    def get_mg(
        self,
        positions: Iterable[ArrayLike],
        unit: Any = "2th_deg",
        radial_range: Sequence[float] | None = (0, 180),
        azimuth_range: Sequence[float] | None = (-180, 180),
        empty: float = 0.0,
        chi_disc: int = 180,
    ) -> MultiGeometry:
        ais = map(self.get_ai, positions)
        return MultiGeometry(ais, unit, radial_range, azimuth_range, None, empty, chi_disc)

    def _placed(self, poni: str) -> Integrator:
        text = PoniText(os.fsencode(poni))
        text.path = self._text.path
        return Integrator.sload(text, **self._daemon)
