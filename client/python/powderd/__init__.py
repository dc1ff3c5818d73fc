"""Client of powderd, which turns X-ray detector frames into powder patterns.

result = powderd.integrate("scan_master.h5", poni="calib.poni", bins=1000)

with powderd.Client("127.0.0.1:50051") as client:
    geometry = client.register("calib.poni", mask=bad, bins=1000, unit="q_nm^-1")
    result = geometry.integrate(chunks, dtype=np.uint16)
"""

from ._chunk import Chunk
from ._chunks import Chunks, chunks
from ._client import Client
from ._credentials import Credentials
from ._errors import (
    AuthenticationError,
    Error,
    GeometryWarning,
    InvalidInputError,
    LimitError,
    NotFoundError,
    OutputExistsError,
    PermissionDeniedError,
    ProtocolError,
    SlowLayoutWarning,
    UnavailableError,
    UnsupportedError,
)
from ._geometry import Geometry
from ._info import DeviceInfo, Limits, NodeInfo, ServerInfo, StreamInfo
from ._inspect import Inspection, OfferedValue, inspect
from ._integrate import integrate
from ._integrator import Integrator
from ._integrator_fiber import FiberIntegrator
from ._integrator_goniometer import Goniometer
from ._integrator_multi import MultiGeometry, MultiGeometryFiber
from ._lists import Lists
from ._load import StoredResult, load
from ._options import StreamOptions
from ._order import natural_order
from ._result import Background, FrameError, FrameStatus, MapAxis, Region, Result
from ._watch import Watch

__version__ = "0.1.0"

__all__ = [
    "AuthenticationError",
    "Background",
    "Chunk",
    "Chunks",
    "Client",
    "Credentials",
    "DeviceInfo",
    "Error",
    "FiberIntegrator",
    "FrameError",
    "FrameStatus",
    "Geometry",
    "GeometryWarning",
    "Goniometer",
    "Inspection",
    "Integrator",
    "InvalidInputError",
    "LimitError",
    "Limits",
    "Lists",
    "MapAxis",
    "MultiGeometry",
    "MultiGeometryFiber",
    "NodeInfo",
    "NotFoundError",
    "OfferedValue",
    "OutputExistsError",
    "PermissionDeniedError",
    "ProtocolError",
    "Region",
    "Result",
    "ServerInfo",
    "SlowLayoutWarning",
    "StoredResult",
    "StreamInfo",
    "StreamOptions",
    "UnavailableError",
    "UnsupportedError",
    "Watch",
    "chunks",
    "inspect",
    "integrate",
    "load",
    "natural_order",
]
