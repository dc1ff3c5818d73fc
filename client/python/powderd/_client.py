"""The way in."""

from __future__ import annotations

import contextlib
import math
import os
import weakref
from collections.abc import Generator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from . import _core, _keywords
from ._addresses import DEFAULT_ADDRESS, Addresses, split_addresses
from ._checks import byte_count, frame_shape, image, number, positive, seconds
from ._credentials import SETTINGS, Credentials
from ._errors import (
    GeometryWarning,
    InvalidInputError,
    NotFoundError,
    from_status,
    warn,
)
from ._frames import Frames
from ._geometry import Geometry, Upload, from_native
from ._info import NodeInfo, ServerInfo, server_info
from ._matrix import MatrixUpload, checked, read_matrix
from ._options import StreamOptions
from ._poni import PoniUpload, calibration, read_poni
from ._result import Result
from ._rows import log
from ._stream import Stream
from ._watch import Watch

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from ._core import GeometryOptions

DEFAULT_RING_BYTES = 512 << 20


class Client:
    """A connection to one or more daemons. Thread-safe. After a fork, make a new one in the child.

    `address` is HOST:PORT or unix:PATH, or several of them in a sequence or with commas between. A
    host name stands for all of its addresses. UnavailableError is raised unless a daemon answers at
    one of them. A stream starts on one connection to each, and uses up to `connections` under
    load: by default 12.

    A daemon that owes an answer and is silent for `timeout` seconds counts as dead, and its frames
    go to the others. A stream fails once no daemon has been usable for `outage_timeout` seconds.

    At a unix: address, the client borrows `ring_bytes` of memory that the devices read directly,
    when it first needs it and until it is closed. 0 borrows none. `credentials` are by
    default those that the POWDER_* variables name.
    """

    def __init__(
        self,
        address: Addresses = DEFAULT_ADDRESS,
        *,
        connections: int | None = None,
        timeout: float = 30.0,
        outage_timeout: float = 60.0,
        ring_bytes: int = DEFAULT_RING_BYTES,
        credentials: Credentials | None = None,
    ) -> None:
        settings = _core.ClientSettings()
        if connections is not None:
            settings.connections = min(positive("connections", connections), 64)
        settings.timeout = seconds("timeout", timeout, 0.001, 1e6)
        settings.ring_bytes = byte_count("ring_bytes", ring_bytes)
        keywords: dict[str, Any] = {
            "server": split_addresses(address),
            "outage_timeout": seconds("outage_timeout", outage_timeout, 0, math.inf),
        }
        if credentials is not None:
            keywords |= {name: getattr(credentials, name) or None for name in SETTINGS}
            settings.ignore_environment, settings.token = True, _token(credentials)
        self._open(_keywords.options(_keywords.words(keywords)), settings)

    @classmethod
    def _connect(cls, options: _core.Options, settings: _core.ClientSettings) -> Self:
        """To the options' server, or else to a private daemon."""
        client = cls.__new__(cls)
        client._open(options, settings)
        return client

    def _open(self, options: _core.Options, settings: _core.ClientSettings) -> None:
        self._native = _core.Client.connect(options, settings)
        self._uploads = weakref.WeakValueDictionary[str, Upload]()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Cancels this client's streams and returns its rings. Geometries stay in the daemons."""
        self._native.close()

    @property
    def uses_ring(self) -> bool:
        """Whether a daemon has lent this client a ring, which its streams then use."""
        return self._native.uses_ring()

    def info(self) -> ServerInfo:
        """The version, devices, limits and load of the daemon, or of the first to answer."""
        return server_info(self._native.info())

    def nodes(self) -> list[NodeInfo]:
        """Asks at every address what `info` asks, and waits for all of them.

        A daemon that answers at several addresses is listed once, under the first.
        """
        found = [
            NodeInfo(address, None, from_status(code, answer))
            if code
            else NodeInfo(address, server_info(answer), None)
            for address, code, answer in self._native.nodes()
        ]
        return sorted(found, key=lambda node: node.address)

    def register(
        self,
        poni: str | bytes | os.PathLike[str] | Any,
        *,
        shape: Sequence[int] | None = None,
        add_detector_mask: bool = True,
        **options: Unpack[GeometryOptions],
    ) -> Geometry:
        """Makes a geometry resident on every device of every node. Doing so again is harmless.

        `poni` is the path of a PONI file, its text, or a pyFAI AzimuthalIntegrator. A spline or a
        NeXus detector that a PONI names is also looked for beside it. Only a unit or a class of
        detector that was defined in pyFAI needs the integrator.

        `shape` is that of the frames; by default the detector's, or else the arrays'. The options:

        - `bins` (1000) and `unit` ("q_nm^-1"), by pyFAI's name, give the radial axis.
          `spacing="log"` makes the bins logarithmic, and `edges`, an array or a file, gives them.
        - `split` is "no", "bbox" or "full". The default is "bbox", but "no" with a unit of grazing
          incidence. To clip or find peaks, give "no".
        - `radial_range` is (low, high) in `unit`, and `azimuth_range` in degrees.
        - `azimuth_bins` makes a cake, whose rows are in `azimuth_unit`. So does `sectors`: a
          number, which `centered_sectors` centres on 0 degrees, or a list of (low, high).
        - `unit="chi_deg"` runs round the ring, with `radial_range` in `radial_unit`.
        - `incident_angle` and `tilt_angle`, in degrees, and `sample_orientation` go with the units
          of grazing incidence. There the other axis and `azimuth_range` are qoop for qip.
        - `solid_angle` (True) corrects for it, and `polarization` is pyFAI's polarization_factor,
          with `polarization_offset` in degrees.
        - `efficiency` corrects for that of the sensor. `sensor`, `sensor_thickness` in metres and
          `attenuation` in 1/m take the place of the PONI's, for parallax too.
        - `mask`, `dark`, `flat` and `absorption` are arrays or files. There may be several masks.
          Non-zero is masked. The detector's own mask applies too: never with `mask_only`, and only
          where there is no `mask` if `add_detector_mask` is false.
        - `orientation` is pyFAI's, from 1 to 4, in place of the PONI's.

        Doubtful input, such as a mask that looks inverted, gives a GeometryWarning.
        """
        return warned(self._register(upload_of(poni, shape, options, add_detector_mask)))

    def register_matrix(
        self,
        matrix: Any,
        *,
        shape: Sequence[int],
        mask: ArrayLike | None = None,
        axis: ArrayLike | None = None,
        unit: str | None = None,
        azimuth_bins: int | None = None,
        azimuth_axis: ArrayLike | None = None,
        normalization: ArrayLike | None = None,
        dark: ArrayLike | None = None,
        flat: ArrayLike | None = None,
        absorption: ArrayLike | None = None,
        dummy: float | None = None,
        delta_dummy: float | None = None,
    ) -> Geometry:
        """Registers a pyFAI CSC or CSR engine, or a SciPy sparse matrix of bins x pixels.

        An engine brings its axes and unit, but no corrections and no dummy: pass the solid angle,
        say, as `normalization`. With `azimuth_bins`, the rows of a SciPy matrix are a cake in the
        order of the results, azimuthal * bins + radial. Weights are rounded to float32. In the
        engine of a fully split cake, the first pixel is split again and a weight of NaN becomes 0,
        because pyFAI gets both wrong.

        `shape` is that of the frames. `axis`, in `unit`, and `azimuth_axis` are the bin centres: by
        default the engine's, or else 0, 1, 2 and so on. `mask`, `dark`, `flat` and `absorption` are
        arrays as for `register`. Pixels within `delta_dummy` of `dummy` are invalid, beside the
        markers; the value wraps into an integer pixel type, so in uint16 -2 is 65534.
        """
        if dummy is None and delta_dummy is not None:
            raise InvalidInputError("delta_dummy needs a dummy")
        sectors = None if azimuth_bins is None else positive("azimuth_bins", azimuth_bins)
        found = read_matrix(matrix, sectors)
        if unit is not None and axis is None and found.unit not in ("", str(unit)):
            raise InvalidInputError(f"the engine's axis is in {found.unit}; give one in {unit}")
        found = replace(
            found,
            unit=found.unit if unit is None else str(unit),
            axis=found.axis if axis is None else np.asarray(axis),
            azimuth_axis=found.azimuth_axis if azimuth_axis is None else np.asarray(azimuth_axis),
        )
        given = {"mask": mask, "normalization": normalization, "dark": dark, "flat": flat}
        given["absorption"] = absorption
        maps = {role: image(role, each) for role, each in given.items() if each is not None}
        invalid = None if dummy is None else (number("dummy", dummy), float(delta_dummy or 0))
        frames = frame_shape(shape)
        return warned(self._register(MatrixUpload(checked(found, frames), frames, maps, invalid)))

    def get_geometry(self, name: str) -> Geometry:
        """A geometry that anyone has registered on any node, or NotFoundError."""
        return from_native(self, self._native.get_geometry(name), self._uploads.get(name))

    def list_geometries(self) -> list[Geometry]:
        """The geometries that this user has registered on the nodes that answer; for root, all."""
        geometries = []
        for listed in self._native.list_geometries():
            with contextlib.suppress(NotFoundError):  # Deleted meanwhile.
                geometries.append(self.get_geometry(listed.name))
        return geometries

    def delete_geometry(self, geometry: Geometry | str) -> None:
        """Makes the nodes that answer forget a geometry. Open streams go on using it.

        Other users who have registered it keep it. If only they have, this raises
        PermissionDeniedError, except for root. Another client of this user that has registered it
        will register it again when it next needs it.
        """
        self._native.delete_geometry(geometry if isinstance(geometry, str) else geometry.name)

    def integrate(
        self, geometries: Sequence[Geometry], frames: Frames, **options: Unpack[StreamOptions]
    ) -> list[Result]:
        """As `Geometry.integrate`, for several geometries from one upload of the frames.

        Clipping and quantiles apply to all of them, and the first result has the lists.
        """
        return Stream(self._native, geometries, frames, options).whole()

    def stream(
        self, geometries: Sequence[Geometry], frames: Frames, **options: Unpack[StreamOptions]
    ) -> Generator[list[Result], None, None]:
        """As `Geometry.stream`. Each batch has the same rows for each geometry."""
        return Stream(self._native, geometries, frames, options).batches()

    def watch(
        self, name: str, *, rate: float = 10.0, geometry: int = 0, owner: str | None = None
    ) -> Watch:
        """Follows the latest good frame of the streams of that name, on every node.

        It gives at most `rate` frames a second and skips the rest, so it holds up nothing.
        `geometry` picks one of the stream's geometries. It sees this user's streams and shared
        ones, and prefers the user's own; `owner`, as in StreamInfo, picks someone's.
        """
        return Watch(self._native, name, number("rate", rate), geometry, owner)

    def _register(self, upload: Upload) -> Geometry:
        answer = upload.send(self._native)
        for cause in answer.missed:
            log.warning("the geometry is not registered on every node: %s", cause)
        self._uploads[answer.geometry.name] = upload
        return from_native(self, answer.geometry, upload, (*upload.warnings, *answer.warnings))

    def _register_integrator(
        self, ai: Any, words: _keywords.Words, shape: tuple[int, int] | None, unit: Any
    ) -> Geometry:
        from ._pyfai import Calibration

        return self._register(Calibration(ai, words, shape, unit).upload())


def upload_of(
    poni: Any,
    shape: Sequence[int] | None,
    options: Mapping[str, Any],
    add_detector_mask: bool = True,
) -> Upload:
    """For the arguments of `Client.register`."""
    words = _keywords.words(options, _keywords.GEOMETRY)
    if "mask" in words and not add_detector_mask:
        words["mask_only"] = ["true"]
    frames = None if shape is None else frame_shape(shape)
    if isinstance(poni := calibration(poni), str | bytes | os.PathLike):
        return PoniUpload(words | {"poni": [read_poni(poni)]}, frames)
    from ._pyfai import Calibration

    return Calibration(poni, words, frames, options.get("unit")).upload()


def warned(geometry: Geometry) -> Geometry:
    for text in geometry.warnings:
        warn(text, GeometryWarning)
    return geometry


def _token(credentials: Credentials) -> str:
    if credentials.token is None:
        return ""
    if credentials.token_file:
        raise InvalidInputError("give a token or a token file, not both")
    if not credentials.token.strip():
        raise InvalidInputError("the token is empty")
    return credentials.token.strip()
