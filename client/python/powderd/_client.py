"""The way in."""

from __future__ import annotations

import contextlib
import math
import os
import warnings
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from . import _stream
from ._addresses import DEFAULT_ADDRESS, Addresses, split_addresses
from ._checks import byte_count, frame_shape, interval, number, one_of, positive, seconds
from ._credentials import Access, Credentials
from ._errors import GeometryWarning, InvalidInputError, NotFoundError, UnsupportedError
from ._frames import Frames
from ._geometry import Geometry, from_message
from ._info import NodeInfo, ServerInfo, server_info
from ._matrix import matrix_upload, read_matrix
from ._node import Node, Transport
from ._nodes import Nodes
from ._options import StreamOptions
from ._poni import SPLITS, Recipe, poni_upload, read_poni
from ._result import Result
from ._ring import DEFAULT_RING_BYTES
from ._upload import Upload, pixel_maps
from ._watch import Watch

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class Client:
    """A connection to one or more daemons. Thread-safe. Make one in each process, after any fork.

    `address` is HOST:PORT or unix:PATH, or several of them in a sequence or with commas between. A
    host name stands for all of its addresses. UnavailableError is raised unless a daemon answers at
    one of them. A stream starts on one TCP connection to each, and uses up to `connections` under
    load: by default 4, or 8 at a unix: address.

    A daemon that owes an answer and is silent for `timeout` seconds counts as dead, and its frames
    go to the others. A stream fails once no daemon has been usable for `outage_timeout` seconds.

    At a unix: address, the first stream borrows `ring_bytes` of memory that the devices read
    directly, and the client keeps it until it is closed. 0 borrows none. `credentials` are by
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
        transport = Transport(
            None if connections is None else positive("connections", connections),
            seconds("timeout", timeout, 0.001, 1e6),
            byte_count("ring_bytes", ring_bytes),
            Access(credentials or Credentials.from_environment()),
        )
        patience = seconds("outage_timeout", outage_timeout, 0, math.inf)
        self._nodes = Nodes(split_addresses(address), transport, patience)
        try:
            self.info()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Cancels this client's streams. Its geometries stay in the daemons."""
        self._nodes.close()

    @property
    def uses_ring(self) -> bool:
        """Whether a daemon has lent this client a ring, which its streams then use."""
        return any(node.has_ring for node in self._nodes.current())

    def info(self) -> ServerInfo:
        """The version, devices, limits and load of the daemon, or of the first to answer."""
        return self._nodes.gather(_info, "one")[0]

    def nodes(self) -> list[NodeInfo]:
        """Asks at every address what `info` asks, and waits for all of them.

        A daemon that answers at several addresses is listed once, under the first.
        """
        replies, failures = self._nodes.ask(lambda node: node.query("GetServerInfo"), "all")
        daemons: dict[object, NodeInfo] = {}
        for node, reply in replies.items():
            daemons.setdefault(
                reply.instance or node, NodeInfo(node.address, server_info(reply), None)
            )
        found = list(daemons.values())
        found += [NodeInfo(node.address, None, error) for node, error in failures.items()]
        found += [NodeInfo(name, None, error) for name, error in self._nodes.unresolved.items()]
        return sorted(found, key=lambda node: node.address)

    def register(
        self,
        poni: str | bytes | os.PathLike[str] | Any,
        *,
        shape: Sequence[int] | None = None,
        mask: ArrayLike | None = None,
        mask_only: bool = False,
        add_detector_mask: bool = True,
        bins: int = 1000,
        unit: str = "q_nm^-1",
        split: Literal["no", "bbox", "full"] = "bbox",
        radial_range: Sequence[float] | None = None,
        azimuth_range: Sequence[float] | None = None,
        azimuth_bins: int | None = None,
        solid_angle: bool = True,
        polarization: float | None = None,
        dark: ArrayLike | None = None,
        flat: ArrayLike | None = None,
        absorption: ArrayLike | None = None,
    ) -> Geometry:
        """Makes a geometry resident on every device of every node. Doing so again is harmless.

        `poni` is the path of a PONI file, its text, or a pyFAI AzimuthalIntegrator. Splines,
        parallax and non-uniform detectors need the last; a PONI of those raises UnsupportedError.

        `shape` is that of the frames; by default the detector's, or else the arrays'. Non-zero in
        `mask` is masked. The detector's own mask applies too: never with `mask_only`, and only
        where there is no `mask` if `add_detector_mask` is false.
        `radial_range` is in `unit`, `azimuth_range` in degrees, and `azimuth_bins` makes a cake.
        `polarization` is pyFAI's polarization_factor.
        """
        recipe = Recipe(
            shape=None if shape is None else frame_shape(shape),
            bins=positive("bins", bins),
            unit=str(unit),
            split=one_of("split", split, SPLITS),
            radial_range=interval("radial_range", radial_range),
            azimuth_range=interval("azimuth_range", azimuth_range),
            azimuth_bins=None if azimuth_bins is None else positive("azimuth_bins", azimuth_bins),
            solid_angle=bool(solid_angle),
            polarization=None if polarization is None else number("polarization", polarization),
            mask_only=bool(mask_only or (mask is not None and not add_detector_mask)),
            maps=pixel_maps(mask=mask, dark=dark, flat=flat, absorption=absorption),
        )
        if isinstance(poni, str | bytes | os.PathLike):
            return self._register(poni_upload(read_poni(poni), recipe))
        if not hasattr(poni, "setup_sparse_integrator"):
            raise TypeError(f"expected a PONI or an AzimuthalIntegrator, not {type(poni).__name__}")

        from ._pyfai import Calibration

        calibration = Calibration(poni, recipe, unit)
        if (upload := calibration.as_poni()) is not None:
            with contextlib.suppress(UnsupportedError):
                return self._register(upload)
        return self._register(calibration.as_matrix())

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
        order of the results, azimuthal * bins + radial. Weights are rounded to float32.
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
        maps = pixel_maps(
            mask=mask, normalization=normalization, dark=dark, flat=flat, absorption=absorption
        )
        invalid = None if dummy is None else (number("dummy", dummy), float(delta_dummy or 0))
        return self._register(matrix_upload(found, frame_shape(shape), maps, invalid))

    def get_geometry(self, name: str) -> Geometry:
        """A geometry that anyone has registered on any node, or NotFoundError."""
        registration = self._nodes.registration(name)  # One of this client's may be evicted.
        found = self._nodes.gather(lambda node: node.restore(registration), "one")
        return from_message(self._nodes, found[0])

    def list_geometries(self) -> list[Geometry]:
        """The geometries that this user has registered on the nodes that answer; for root, all."""
        replies = self._nodes.gather(lambda node: node.query("ListGeometries"), "live")
        geometries = []
        for name in dict.fromkeys(each.name for reply in replies for each in reply.geometries):
            with contextlib.suppress(NotFoundError):  # Deleted meanwhile.
                geometries.append(self.get_geometry(name))
        return geometries

    def delete_geometry(self, geometry: Geometry | str) -> None:
        """Makes the nodes that answer forget a geometry. Open streams go on using it.

        Other users who have registered it keep it. If only they have, this raises
        PermissionDeniedError, except for root. Another client of this user that has registered it
        will register it again when it next needs it.
        """
        self._nodes.delete(geometry if isinstance(geometry, str) else geometry.name)

    def integrate(
        self, geometries: Sequence[Geometry], frames: Frames, **options: Unpack[StreamOptions]
    ) -> list[Result]:
        """As `Geometry.integrate`, for several geometries from one upload of the frames."""
        return _stream.integrate(self._nodes, geometries, frames, options)

    def stream(
        self, geometries: Sequence[Geometry], frames: Frames, **options: Unpack[StreamOptions]
    ) -> Generator[list[Result], None, None]:
        """As `Geometry.stream`. Each batch has the same rows for each geometry."""
        return _stream.stream(self._nodes, geometries, frames, options)

    def watch(
        self, name: str, *, rate: float = 10.0, geometry: int = 0, owner: str | None = None
    ) -> Watch:
        """Follows the latest good frame of the streams of that name, on every node.

        It gives at most `rate` frames a second and skips the rest, so it holds up nothing.
        `geometry` picks one of the stream's geometries. It sees this user's streams and shared
        ones, and prefers the user's own; `owner`, as in StreamInfo, picks someone's.
        """
        return Watch(self._nodes, name, number("rate", rate), geometry, owner)

    def _register(self, upload: Upload) -> Geometry:
        requests = tuple(upload.requests())  # A copy: the caller may change its arrays.
        reply = self._nodes.register(requests)
        texts = (*upload.warnings, *reply.warnings)
        for text in texts:
            warnings.warn(text, GeometryWarning, stacklevel=3)
        geometry = from_message(self._nodes, reply.geometry, texts)
        geometry._registration.requests = requests
        return geometry


def _info(node: Node) -> ServerInfo:
    return server_info(node.query("GetServerInfo"))
