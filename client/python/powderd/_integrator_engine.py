"""The part of an Integrator that has the daemon do the work."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core, _private
from ._client import upload_of, warned
from ._errors import InvalidInputError, UnsupportedError, warn
from ._geometry import Geometry, Upload
from ._integrator_arguments import (
    Axis,
    as_image,
    binning,
    error_model_of,
    first_and_stack,
    outputs_for,
    polarization_of,
    split_of,
    valid_range,
)
from ._integrator_cache import GeometryCache
from ._integrator_calibration import Calibration
from ._integrator_detector import Detector
from ._integrator_result import IntegrateResult, as_pyfai, save
from ._poni import PoniUpload, Spans
from ._units import is_custom, is_grazing, with_angles

_CACHE = GeometryCache()


class Engine(Calibration):
    """What the calls of all integrators share."""

    __slots__ = ()

    def _integrate(
        self,
        given: dict[str, Any],
        along: Axis,
        across: Axis,
        part: Spans | None = None,
        **reduction: Any,
    ) -> IntegrateResult:
        """`given` are the arguments that the calls share, and `reduction` options of a stream."""
        detector, solid_angle = self.detector, given["correctSolidAngle"]
        filename = given.get("filename")
        frame, stack = first_and_stack(given["data"])
        if stack is not None and filename is not None:
            raise InvalidInputError("filename= takes one frame; powderd.integrate saves a stack")
        if not isinstance(solid_angle, bool | np.bool_) and solid_angle not in (None, 0, 3):
            raise UnsupportedError(  # pyFAI takes a number for the order.
                f"correctSolidAngle must be True or False, not {solid_angle!r}"
            )
        error_model = error_model_of(given["error_model"], given.get("variance"))
        images = {
            "mask": given["mask"],
            "the detector's mask": None if detector._mask is False else detector._mask,
            "dark": detector.darkcurrent if given.get("dark") is None else given["dark"],
            "flat": detector.flatfield if given["flat"] is None else given["flat"],
            "absorption": given.get("absorption"),
        }
        arrays = {name: as_image(name, image, frame.shape) for name, image in images.items()}
        options = {
            **with_angles(binning(along, across)),
            **polarization_of(given["polarization_factor"]),
            "split": split_of(given["method"]),
            "solid_angle": bool(solid_angle),
            "mask_only": detector._mask is not False,
        }
        outputs = outputs_for(error_model, reduction)
        outputs += ["sum_product"] * (part is not None and error_model == "azimuthal")
        with self._geometry(frame.shape, options, arrays, part) as geometry:
            result = geometry.integrate(
                frame if stack is None else stack,
                error_model=error_model,
                outputs=outputs,
                dummy=None if given.get("dummy") is None else float(given["dummy"]),
                delta_dummy=given.get("delta_dummy") or None,
                empty=float(self.empty or 0),
                monitor=given["normalization_factor"],
                **valid_range(frame, arrays["mask"], geometry.negative_markers),
                **reduction,
            )
        if result.errors:
            first = result.errors[0].message
            if len(result.errors) == len(result):
                raise InvalidInputError(first)
            warn(f"NaN in {len(result.errors)} of {len(result)} rows; {first}", RuntimeWarning)
        facts = ("method", "polarization_factor", "normalization_factor", "metadata")
        made = as_pyfai(
            result,
            stack is not None,
            along,
            across,
            **{name: given.get(name) for name in facts},
            error_model=error_model,
            poni=self.get_config(),
            dummy=self.empty,
            has_mask_applied=geometry.masked_pixels > 0,
            has_dark_correction=arrays["dark"] is not None,
            has_flat_correction=arrays["flat"] is not None,
            has_solidangle_correction=bool(solid_angle),
        )
        if filename is not None:
            save(made, filename)
        return made

    def _geometry(
        self,
        shape: tuple[int, ...],
        options: dict[str, Any],
        arrays: dict[str, NDArray[Any] | None],
        part: Spans | None,
    ) -> AbstractContextManager[Geometry]:
        client = _private.client(*self._daemon)

        def register() -> Geometry:
            mask, own, dark, flat, absorption = arrays.values()
            if own is not None:
                mask = own if mask is None else np.logical_or(mask, own)
            maps = {"mask": mask, "dark": dark, "flat": flat, "absorption": absorption}
            upload = self._upload(shape, options | maps)
            if part is not None:
                upload = replace(_as_part(upload), part=part)
            return warned(client._register(upload))

        settings, owners = self._identity(shape, options, part)
        return _CACHE.use(client, settings, owners, [*arrays.values()], register)

    def _identity(
        self, shape: tuple[int, ...], options: dict[str, Any], part: Spans | None = None
    ) -> tuple[str, list[object]]:
        """A geometry is the same while this text is equal, and these are the very same objects."""
        # What a PONI and the name of a unit do not say of pyFAI's objects.
        more = [vars(options["unit"]) if is_custom(options["unit"]) else None]
        detector, owners = self.detector, [*self._pyfai_settings.values()]
        if not isinstance(detector, Detector):
            more += [detector.shape, detector.dummy, detector.delta_dummy]
            owners += [detector, detector.spline, detector._pixel_corners]
        return repr((self._poni(), shape, options, part, more)), owners

    def _upload(self, shape: tuple[int, ...], options: dict[str, Any]) -> Upload:
        if self._is_plain() and not is_custom(options["unit"]):
            return upload_of(self._poni().encode(), shape, options)
        return upload_of(self._bare_pyfai("this unit or detector"), shape, options)

    def _widened(self, spans: Spans, shape: tuple[int, ...], options: dict[str, Any]) -> Spans:
        """To the centres of all pixels, masked ones too."""
        upload = self._upload(shape, options | {"split": "no", "mask_only": True})
        return _as_part(upload).widened(spans)

    def _image_of(
        self, pattern: IntegrateResult, shape: tuple[int, ...], unit: Any, polarization: Any
    ) -> NDArray[np.float64]:
        """The frame that has this pattern, and no texture."""
        factor, offset = polarization_of(polarization).values()
        if self._is_plain() and not (is_custom(unit) or is_grazing(unit)):
            radii, normalization = _core.place_pixels(
                self._poni().encode(), (shape[0], shape[1]), str(unit), factor, offset
            )
            dark, flat = _core.detector_corrections(self._poni().encode())
        else:
            ai = self.to_pyfai()
            # With no shape, pyFAI would have nothing to mirror an orientation about.
            if ai.detector.shape is None:
                ai.detector.shape = ai.detector.max_shape = shape
            radii, normalization = ai.center_array(shape, unit), ai.solidAngleArray(shape)
            dark, flat = ai.darkcurrent, ai.flatfield
            if factor is not None:
                normalization = normalization * ai.polarization(
                    shape, factor, np.radians(offset or 0)
                )
        if not (filled := pattern.sum_normalization > 0).any():
            raise InvalidInputError("the frame has no valid pixel")
        image = np.interp(radii, pattern.radial[filled], pattern.intensity[filled]) * normalization
        if (flat := flat if self.flatfield is None else self.flatfield) is not None:
            image *= flat
        if (dark := dark if self.darkcurrent is None else self.darkcurrent) is not None:
            image += dark
        return np.asarray(image)


def _as_part(upload: Upload) -> PoniUpload:
    if not isinstance(upload, PoniUpload):
        raise UnsupportedError(
            "only pyFAI can build one of the geometries, whose unit, detector, dummy or parallax "
            "was defined there; use pyFAI's own MultiGeometry"
        )
    return upload
