"""Geometries from a pyFAI AzimuthalIntegrator, which is read and never changed."""

import io
import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyFAI import detectors, units
from pyFAI.io.ponifile import PoniFile

from ._checks import same_shape, shape_text
from ._errors import InvalidInputError, UnsupportedError
from ._matrix import matrix_upload
from ._poni import Recipe, poni_upload
from ._proto import message
from ._pyfai_matrix import DAEMON_SPACES, build_matrix
from ._upload import Upload, pixel_maps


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


def _masked(mask: Any, shape: tuple[int, int]) -> NDArray[np.bool_]:
    return np.zeros(shape, bool) if mask is None else np.asarray(mask).astype(bool)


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
    """An integrator with a recipe, as either kind of upload."""

    def __init__(self, ai: Any, recipe: Recipe, unit: Any) -> None:
        """`unit` is the caller's own: pyFAI's fiber units hold angles that their names do not."""
        self._recipe = recipe
        try:
            self._unit = units.to_unit(unit, units.RADIAL_UNITS)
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
        own = pixel_maps(dark=detector.darkcurrent, flat=detector.flatfield)
        self._maps = own | recipe.maps
        self._warnings: list[str] = []
        if getattr(ai, "empty", 0) != 0:
            self._warnings.append(f"ai.empty is not used: pass empty={ai.empty} when integrating")

    def as_poni(self) -> Upload | None:
        """The upload that has the daemon build it, unless a PONI would leave something out."""
        detector, stock, maps = self._ai.detector, self._stock, dict(self._maps)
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
        recipe = replace(self._recipe, maps=maps, unit=self._unit.name)
        if not np.array_equal(detector.mask, stock.mask):
            maps["mask"] = self._mask(self._shape()).view(np.uint8)
            recipe = replace(recipe, mask_only=True)
        upload = poni_upload("".join(lines).encode(), recipe)
        upload.warnings.extend(self._warnings)
        return upload

    def as_matrix(self) -> Upload:
        """The upload of pyFAI's matrix, axes, corrections and dummy."""
        ai, recipe, shape = self._ai, self._recipe, self._shape()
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
        matrix = build_matrix(ai, recipe, self._unit, mask)
        provenance = message(
            "Provenance",
            detector=type(ai.detector).__name__,
            wavelength=ai.wavelength,
            solid_angle_applied=recipe.solid_angle,
            polarization_applied=recipe.polarization is not None,
        )
        maps = self._maps | pixel_maps(mask=mask, normalization=normalization)
        dummy, marks = detector_dummy(ai.detector), has_negative_markers(ai.detector)
        upload = matrix_upload(matrix, shape, maps, dummy, provenance, negative_markers=marks)
        upload.warnings.extend(self._warnings)
        return upload

    def _shape(self) -> tuple[int, int]:
        detector = self._ai.detector
        images = [image for image in (*self._maps.values(), detector.mask) if image is not None]
        known = [detector.shape, self._recipe.shape, *(image.shape for image in images)]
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
