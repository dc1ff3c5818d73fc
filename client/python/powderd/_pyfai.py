"""Geometries from a pyFAI AzimuthalIntegrator, which is read and never changed."""

import io
import math
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyFAI import detectors, units
from pyFAI.io.ponifile import PoniFile

from . import _core, _keywords
from ._checks import image, same_shape, shape_text
from ._errors import InvalidInputError, UnsupportedError
from ._matrix import MatrixUpload, checked
from ._poni import PoniUpload
from ._pyfai_matrix import DAEMON_SPACES, build_matrix


def _twin(original: Any, **changes: object) -> Any:
    """A shallow copy. pyFAI's own copies forget that a detector was given pixel corners."""
    twin = object.__new__(type(original))
    vars(twin).update(vars(original), **changes)
    return twin


def _stock_detector(detector: Any) -> Any:
    """The plain grid that a PONI of `detector` describes, or None if there is more to it."""
    name = type(detector).__name__
    if (
        detectors.ALL_DETECTORS.get(name.lower()) is not type(detector)
        or not type(detector).__module__.startswith("pyFAI.")
        or detector.spline is not None
        or not (detector.uniform_pixel and detector.IS_FLAT and detector.IS_CONTIGUOUS)
    ):
        return None
    stock = detectors.detector_factory(name, detector.get_config())
    facts = ("pixel1", "pixel2", "shape", "orientation")
    if any(getattr(stock, fact) != getattr(detector, fact) for fact in facts):
        return None
    corners = detector._pixel_corners
    if corners is not None and not np.array_equal(corners, _twin(stock).get_pixel_corners()):
        return None
    return stock


def _masked(mask: Any, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    return np.zeros(shape, bool) if mask is None else np.asarray(mask).astype(bool)


def _is_detector(mask: object) -> bool:
    return isinstance(mask, str) and mask == "detector"


def detector_dummy(detector: Any) -> tuple[float, float] | None:
    """The invalid values that the user gave the detector. pyFAI's defaults drop real counts."""
    usual = type(detector).DUMMY, type(detector).DELTA_DUMMY
    if detector.dummy is None or (detector.dummy, detector.delta_dummy) == usual:
        return None
    return float(int(detector.dummy)), float(detector.delta_dummy or 0)


def has_negative_markers(detector: Any) -> bool:
    """Whether it is a counting detector that marks bad pixels with -1 and -2."""
    return type(detector).DUMMY == -2 and "jungfrau" not in type(detector).__name__.lower()


class Calibration:
    """An integrator with the options of a geometry, as either kind of upload."""

    def __init__(
        self, ai: Any, words: _keywords.Words, shape: tuple[int, int] | None, unit: Any
    ) -> None:
        """`unit` is the caller's own: pyFAI's fiber units hold angles that their names do not."""
        self._words = words
        geometry = {name: words[name] for name in words.keys() & _keywords.GEOMETRY}
        self._recipe = recipe = _core.read_geometry(_keywords.options(geometry), shape)
        try:
            self._unit = units.to_unit(recipe.unit if unit is None else unit, units.RADIAL_UNITS)
        except Exception:
            self._unit = None
        if self._unit is None:
            raise InvalidInputError(f"pyFAI has no radial unit {recipe.unit!r}")
        if recipe.azimuth_bins and not ai.chiDiscAtPi:
            raise UnsupportedError(
                "pyFAI's cakes lose half of the circle when the cut in chi is at 0: call "
                "setChiDiscAtPi(), and ask for azimuth_range=(0, 360)"
            )
        detector = _twin(ai.detector)
        self._stock = _stock_detector(detector)
        if self._stock is not None:
            detector._pixel_corners = None  # A cache, rounded to float32, that changes results.
        self._ai = _twin(ai, detector=detector, chiDiscAtPi=True, _cached_array={}, engines={})
        given = {role: getattr(recipe, role)() for role in ("mask", "dark", "flat", "absorption")}
        own = {"dark": detector.darkcurrent, "flat": detector.flatfield}
        self._maps = {
            role: image(role, each)
            for maps in (own, given)
            for role, each in maps.items()
            if each is not None
        }
        unused = f"ai.empty is not used: pass empty={getattr(ai, 'empty', 0)} when integrating"
        self._warnings = (unused,) if getattr(ai, "empty", 0) != 0 else ()

    def as_poni(self) -> PoniUpload | None:
        """The upload that has the daemon build it, unless a PONI would leave something out."""
        detector, stock = self._ai.detector, self._stock
        if (
            stock is None
            or self._ai.parallax is not None
            or self._unit.space not in DAEMON_SPACES
            or detector_dummy(detector) is not None
        ):
            return None
        text = io.StringIO()
        PoniFile(self._ai).write(text)
        # Without the comments, which hold the time, a known geometry is recognised at once.
        lines = [line for line in text.getvalue().splitlines(True) if not line.startswith("#")]
        words: _keywords.Words = {role: [each] for role, each in self._maps.items()}
        words |= self._words | {"poni": ["".join(lines).encode()], "unit": [self._unit.name]}
        if not self._recipe.mask_only and not np.array_equal(detector.mask, stock.mask):
            own = _masked(detector.mask, self._shape())
            words["mask"] = [
                *(each for each in words.get("mask", ()) if not _is_detector(each)),
                own,
            ]
            if (_masked(stock.mask, own.shape) & ~own).any():
                words["mask_only"] = ["true"]
        return PoniUpload(words, self._recipe.shape, self._warnings)

    def as_matrix(self) -> MatrixUpload:
        """The upload of pyFAI's matrix, axes, corrections and dummy."""
        ai, recipe, shape = self._ai, self._recipe, self._shape()
        if recipe.orientation is not None:
            raise UnsupportedError("pyFAI builds this geometry; give its detector the orientation")
        self._check_numbers()
        if ai.detector.shape is None:  # pyFAI would have nothing to mirror an orientation about.
            ai.detector.shape = ai.detector.max_shape = shape
        mask = self._mask(shape)
        if mask.all():
            raise InvalidInputError(f"the mask covers all of the {shape_text(shape)} pixels")
        normalization = np.ones(shape)
        if recipe.solid_angle:
            normalization *= ai.solidAngleArray(shape).astype(np.float32)
        if recipe.polarization is not None:
            normalization *= ai.polarization(shape, recipe.polarization)
        ranges = {"radial_range": recipe.radial_range, "azimuth_range": recipe.azimuth_range}
        binning = SimpleNamespace(
            bins=recipe.bins, azimuth_bins=recipe.azimuth_bins, split=recipe.split.name, **ranges
        )
        matrix = checked(build_matrix(ai, binning, self._unit, mask), shape)
        provenance = {
            "detector": type(ai.detector).__name__,
            "wavelength": ai.wavelength,
            "solid_angle_applied": recipe.solid_angle,
            "polarization_applied": recipe.polarization is not None,
        }
        maps = self._maps | {"mask": mask, "normalization": image("normalization", normalization)}
        dummy, marks = detector_dummy(ai.detector), has_negative_markers(ai.detector)
        warnings = (*self._warnings, *recipe.warnings())
        return MatrixUpload(matrix, shape, maps, dummy, provenance, marks, warnings)

    def _shape(self) -> tuple[int, int]:
        detector = self._ai.detector
        images = [each for each in (*self._maps.values(), detector.mask) if each is not None]
        known = [detector.shape, self._recipe.shape, *(each.shape for each in images)]
        first = next((shape for shape in known if shape is not None), None)
        if first is None:
            raise InvalidInputError("the detector has no shape: give that of the frames")
        shape = int(first[0]), int(first[1])
        same_shape("shape", self._recipe.shape or shape, shape)
        for role, array in self._maps.items():
            same_shape(role, array.shape, shape)
        if detector.mask is not None:
            same_shape("the detector's mask", detector.mask.shape, shape)
        return shape

    def _mask(self, shape: tuple[int, int]) -> NDArray[np.bool_]:
        own = None if self._recipe.mask_only else self._ai.detector.mask
        return _masked(own, shape) | _masked(self._maps.get("mask"), shape)

    def _check_numbers(self) -> None:
        """Refuses what the daemon would in a PONI. pyFAI carries on, and gives nonsense."""
        ai, factor = self._ai, self._recipe.polarization
        lengths = {"distance": ai.dist, "pixel1": ai.pixel1, "pixel2": ai.pixel2}
        if self._unit.space not in ("r", "2th"):
            if ai.wavelength is None:
                raise InvalidInputError(
                    f"the unit {self._unit} needs a wavelength; set one, or use 2th_deg or r_mm"
                )
            lengths["wavelength"] = ai.wavelength
        for name, value in lengths.items():
            if value is None or not 0 < value < math.inf:
                raise InvalidInputError(f"the {name} must be positive, but is {value}")
        for name in ("poni1", "poni2", "rot1", "rot2", "rot3"):
            if not math.isfinite(getattr(ai, name)):
                raise InvalidInputError(f"{name} must be finite, but is {getattr(ai, name)}")
        if factor is not None and not -1 <= factor <= 1:
            raise InvalidInputError(f"polarization must be from -1 to 1, not {factor}")
