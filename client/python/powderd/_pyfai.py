"""Geometries from a pyFAI AzimuthalIntegrator, which is read and never changed."""

import io
import math
import os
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
from ._pyfai_matrix import build_matrix
from ._units import is_custom, is_grazing, is_periodic


def _twin(original: Any, **changes: object) -> Any:
    """A shallow copy. pyFAI's own copies forget that a detector was given pixel corners."""
    twin = object.__new__(type(original))
    vars(twin).update(vars(original), **changes)
    return twin


def _named_detector(detector: Any) -> Any:
    """The one that a PONI of `detector` describes. None if pyFAI has no such class."""
    kind = type(detector)
    if kind is detectors.NexusDetector:
        is_saved = os.path.isfile(detector.filename or "")
        return kind(detector.filename, detector.orientation, detector.sensor) if is_saved else None
    is_listed = detectors.ALL_DETECTORS.get(kind.__name__.lower()) is kind
    if not (is_listed and kind.__module__.startswith("pyFAI.")):
        return None
    return detectors.detector_factory(kind.__name__, detector.get_config())


def _plain_detector(detector: Any) -> Any:
    facts = {
        name: getattr(detector, name) for name in ("pixel1", "pixel2", "orientation", "sensor")
    }
    return detectors.Detector(max_shape=detector.shape, **facts)


def _is_alike(stock: Any, detector: Any) -> bool:
    """Whether the detector is still as it was made, but for what the maps of a geometry hold."""
    facts = ["pixel1", "pixel2", "shape", "orientation", "uniform_pixel", "IS_FLAT"]
    facts += ["IS_CONTIGUOUS", "offset1", "offset2"]
    pairs: list[Any] = [[getattr(each, fact, None) for each in (stock, detector)] for fact in facts]
    for fact in ("xSplineCoeff", "ySplineCoeff"):
        pairs.append([getattr(each.spline, fact, None) for each in (stock, detector)])
    for fact in ("darkcurrent", "flatfield"):  # Those of a NeXus file would apply again.
        pairs.append([getattr(stock, fact) is not None and getattr(detector, fact) is None, False])
    if not all(np.array_equal(*pair) for pair in pairs):
        return False
    corners = detector._pixel_corners
    return corners is None or np.array_equal(corners, _twin(stock).get_pixel_corners())


def _own_corners(detector: Any) -> NDArray[np.float32] | None:
    """Those that alone say where its pixels lie, if it has such."""
    corners = detector._pixel_corners
    if corners is None or detector.spline is not None or detector.shape is None:
        return None
    if corners.shape != (*detector.shape, 4, 3) or detector.get_pixel_corners() is not corners:
        return None
    # A class may put the centres elsewhere. Some of pyFAI's leave them behind, which is a fault.
    was_given = "IS_CONTIGUOUS" in vars(detector) and type(detector).__module__.startswith("pyFAI.")
    sample = np.meshgrid(*(np.linspace(0, n - 1, 32).round() for n in detector.shape))
    usual = detectors.Detector.calc_cartesian_positions(detector, *sample)
    if not (
        was_given or all(map(np.array_equal, usual, detector.calc_cartesian_positions(*sample)))
    ):
        return None
    return np.ascontiguousarray(corners, np.float32)


def _for_the_daemon(detector: Any) -> tuple[Any, NDArray[np.float32] | None]:
    """A detector that a PONI can name, and any corners that go with it; or else None."""
    stock = _named_detector(detector)
    if stock is not None and _is_alike(stock, detector):
        return stock, None
    if (corners := _own_corners(detector)) is None:
        return None, None
    if getattr(stock, "shape", None) == detector.shape and not hasattr(stock, "filename"):
        return stock, corners
    return (None if has_negative_markers(detector) else _plain_detector(detector)), corners


def _has_own_parallax(ai: Any) -> bool:
    """Whether it is not the one that `enable_parallax` would make now."""
    if (parallax := ai.parallax) is None:
        return False
    stated, sensor = ai.detector.sensor, parallax.sensor
    if not (stated and sensor and ai.wavelength) or parallax.beam:
        return True
    usual = stated.thickness or None, stated.material.mu(energy=ai.energy, unit="m")
    return bool((getattr(sensor, "thickness", None), sensor.mu) != usual)


def pyfai_unit(unit: Any, recipe: _core.GeometryInputs) -> Any:
    """pyFAI's object, which for grazing incidence holds the recipe's angles."""
    if is_grazing(unit):
        angles = (math.radians(each or 0) for each in (recipe.incident_angle, recipe.tilt_angle))
        return units.get_unit_fiber(str(unit), *angles, recipe.sample_orientation or 1)
    found = units.ANY_UNITS.get(unit) if isinstance(unit, str) else unit
    if not isinstance(found, units.Unit):
        raise InvalidInputError(f"pyFAI has no unit {unit!r}")
    return found


def split_of(recipe: _core.GeometryInputs) -> str:
    usual = "no" if is_grazing(recipe.unit) else "bbox"
    return usual if recipe.split == _core.Split.auto else recipe.split.name


def rows_unit(recipe: _core.GeometryInputs) -> str:
    """That of a cake's rows, and of the azimuth range."""
    known = _core.find_unit(recipe.unit)
    return recipe.azimuth_unit or ("chi_deg" if known is None else known.partner)


def polarization_of(recipe: _core.GeometryInputs) -> list[float] | None:
    """pyFAI's `polarization_factor`."""
    offset = math.radians(recipe.polarization_offset or 0)
    return None if recipe.polarization is None else [recipe.polarization, offset]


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
        """`unit` is the caller's own, which may be one that the daemon does not know."""
        self._words = words
        geometry = {name: words[name] for name in words.keys() & _keywords.GEOMETRY}
        self._recipe = recipe = _core.read_geometry(_keywords.options(geometry), shape)
        self._unit = recipe.unit if unit is None else unit
        is_round = recipe.azimuth_bins and is_periodic(rows_unit(recipe))
        if (is_round or is_periodic(recipe.unit)) and not ai.chiDiscAtPi:
            raise UnsupportedError(
                "pyFAI's cakes lose half of the circle when the cut in chi is at 0: call "
                "setChiDiscAtPi(), and ask for azimuth_range=(0, 360)"
            )
        detector = _twin(ai.detector)
        self._stock, self._corners = _for_the_daemon(detector)
        if self._stock is not None and detector.uniform_pixel and self._corners is None:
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

    def upload(self) -> PoniUpload | MatrixUpload:
        return self._for_the_daemon() or self._matrix()

    def as_poni(self) -> PoniUpload | None:
        """The upload whose words say it all, if there is one."""
        return self._for_the_daemon() if self._corners is None else None

    def _for_the_daemon(self) -> PoniUpload | None:
        """The upload that has the daemon build it, unless that would leave something out."""
        ai, detector, stock = self._ai, self._ai.detector, self._stock
        if (
            stock is None
            or is_custom(self._unit)
            or _has_own_parallax(ai)
            or (detector.spline is not None and not ai.correct_SA_spline)
            or detector_dummy(detector) != detector_dummy(stock)
        ):
            return None
        file = io.StringIO()
        PoniFile(_twin(ai, detector=stock)).write(file)
        # Without the comments, which hold the time, a known geometry is recognised at once.
        lines = file.getvalue().encode().splitlines(True)
        text = b"".join(line for line in lines if not line.startswith(b"#"))
        try:
            _core.read_poni(text, "")
        except UnsupportedError:
            return None
        except InvalidInputError:
            pass  # It is refused when it is used, unless an option mends it.
        words: _keywords.Words = {role: [each] for role, each in self._maps.items()}
        words |= self._words | {"poni": [text], "unit": [self._recipe.unit]}
        if not self._recipe.mask_only and not np.array_equal(detector.mask, stock.mask):
            own = _masked(detector.mask, self._shape())
            words["mask"] = [
                *(each for each in words.get("mask", ()) if not _is_detector(each)),
                own,
            ]
            if (_masked(stock.mask, own.shape) & ~own).any():
                words["mask_only"] = ["true"]
        return PoniUpload(words, self._recipe.shape, self._warnings, self._corners)

    def _matrix(self) -> MatrixUpload:
        """The upload of pyFAI's matrix, axes, corrections and dummy."""
        ai, recipe, shape = self._ai, self._recipe, self._shape()
        self._check_options()
        unit = pyfai_unit(self._unit, recipe)
        self._check_numbers(unit)
        if ai.detector.shape is None:  # pyFAI would have nothing to mirror an orientation about.
            ai.detector.shape = ai.detector.max_shape = shape
        mask = self._mask(shape)
        if mask.all():
            raise InvalidInputError(f"the mask covers all of the {shape_text(shape)} pixels")
        normalization = np.ones(shape)
        if recipe.solid_angle:
            normalization *= ai.solidAngleArray(shape).astype(np.float32)
        if recipe.polarization is not None:
            normalization *= ai.polarization(shape, polarization_of(recipe))
        ranges = {"radial_range": recipe.radial_range, "azimuth_range": recipe.azimuth_range}
        binning = SimpleNamespace(
            bins=recipe.bins, azimuth_bins=recipe.azimuth_bins, split=split_of(recipe), **ranges
        )
        matrix = checked(build_matrix(ai, binning, unit, mask), shape)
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

    def _check_options(self) -> None:
        recipe = self._recipe
        if recipe.orientation is not None:
            raise UnsupportedError("pyFAI builds this geometry; give its detector the orientation")
        has_rows = recipe.azimuth_bins or recipe.azimuth_range
        lacking = {
            "logarithmic bins or edges": recipe.has_edges,
            "sectors": recipe.has_sectors,
            "the sensor's options": recipe.has_sensor,
            "a pattern round the ring": is_periodic(recipe.unit),
            "a second axis other than chi_deg": has_rows and rows_unit(recipe) != "chi_deg",
        }
        for what in filter(lacking.get, lacking):
            raise UnsupportedError(
                "only pyFAI can build this geometry, whose unit, detector, dummy or parallax was "
                f"defined there, and so it cannot have {what}; leave that out, or give a PONI"
            )

    def _check_numbers(self, unit: Any) -> None:
        """Refuses what the daemon would in a PONI. pyFAI carries on, and gives nonsense."""
        ai, factor = self._ai, self._recipe.polarization
        lengths = {"distance": ai.dist, "pixel1": ai.pixel1, "pixel2": ai.pixel2}
        if unit.space not in ("r", "2th"):
            if ai.wavelength is None:
                raise InvalidInputError(
                    f"the unit {unit} needs a wavelength; set one, or use 2th_deg or r_mm"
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
