"""The daemon's API through plain gRPC, for what the client library would never send."""

import contextlib
import math
import queue

import grpc
import numpy as np

from .daemon import PATIENCE, wait_for
from .proto import message, message_class

_ANY_PONI = (
    "PixelSize1: 1\nPixelSize2: 1\nDistance: 9\nWavelength: 1e-10\n"
    "Poni1: 0\nPoni2: 0\nRot1: 0\nRot2: 0\nRot3: 0\n"
)
SERVICE = "/powderd.v1.PowderService/"
# A field that no message has: number 1000, a varint.
UNKNOWN_FIELD = b"\xc0\x3e\x01"
_ARRAY_TYPES = {"mask": "u1", "column_starts": "<u4", "bin_indices": "<u4", "bin_edges": "<f8"}


def connect(daemon, trusted=None):
    """With TLS, if given the PEM bytes of an authority."""
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
    if trusted:
        return grpc.secure_channel(daemon.address, grpc.ssl_channel_credentials(trusted), options)
    return grpc.insecure_channel(daemon.address, options)


def opening(geometry, **fields):
    """The first request of a stream of uint16 frames, which asks for float64 sums."""
    defaults = {
        "geometries": [geometry.name],
        "pixel_type": "PIXEL_TYPE_UINT16",
        "outputs": ["QUANTITY_SUM_SIGNAL"],
        "float_type": "FLOAT_TYPE_FLOAT64",
    }
    return message("IntegrateRequest", open=message("OpenStream", **defaults | fields))


def batch(chunks, ids=None, encoding="ENCODING_BITSHUFFLE_LZ4"):
    entries = [
        message("Chunk", frame_id=frame_id, encoding=encoding, data=data)
        for frame_id, data in zip(range(len(chunks)) if ids is None else ids, chunks, strict=True)
    ]
    return message("IntegrateRequest", batch=message("ChunkBatch", chunks=entries))


def _serialize(request):
    return request if isinstance(request, bytes) else request.SerializeToString()


def start(channel, requests, timeout=PATIENCE):
    """Starts an Integrate call. Requests are messages or bytes."""
    parse = message_class("IntegrateResponse").FromString
    method = channel.stream_stream(SERVICE + "Integrate", _serialize, parse)
    return method(iter(requests), timeout=timeout)


def upload(spec, **arrays):
    """The requests that register a GeometrySpec. Arrays go by role, and may be None."""
    arrays = {
        f"ARRAY_ROLE_{role.upper()}": np.asarray(array, _ARRAY_TYPES.get(role, "<f4"))
        for role, array in arrays.items()
        if array is not None
    }
    spec = spec | {"arrays": [{"role": role, "dimensions": a.shape} for role, a in arrays.items()]}
    parts = [{"array_part": {"role": role, "data": a.tobytes()}} for role, a in arrays.items()]
    return [message("RegisterGeometryRequest", **payload) for payload in [{"spec": spec}, *parts]]


def matrix_upload(scan, azimuth_bins=None, **arrays):
    """The requests that register a Scan's matrix."""
    matrix = scan.matrix
    spec = {
        "matrix": {"bins": matrix.shape[0] // (azimuth_bins or 1), "azimuth_bins": azimuth_bins},
        "shape": {"rows": scan.shape[0], "columns": scan.shape[1]},
    }
    return upload(
        spec, column_starts=matrix.indptr, bin_indices=matrix.indices, weights=matrix.data, **arrays
    )


def register(channel, requests):
    parse = message_class("RegisterGeometryResponse").FromString
    method = channel.stream_unary(SERVICE + "RegisterGeometry", _serialize, parse)
    return method(iter(requests), timeout=PATIENCE)


@contextlib.contextmanager
def registered(channel, requests):
    """The Geometry of those requests, which is deleted afterwards."""
    geometry = register(channel, requests).geometry
    try:
        yield geometry
    finally:
        delete = channel.unary_unary(SERVICE + "DeleteGeometry", _serialize)
        delete(message("DeleteGeometryRequest", name=geometry.name), timeout=PATIENCE)


def status_of(call):
    """Reads a call to its end."""
    with contextlib.suppress(grpc.RpcError):
        list(call)
    return call.code()


class Answers:
    """All that is left of a call: `ids`, `errors` by position, each output's bytes, the status."""

    def __init__(self, call):
        self.ids, self.errors, self.outputs = [], {}, {}
        try:
            for response in call:
                if response.HasField("results"):
                    self._add(response.results)
        except grpc.RpcError:
            pass
        self.code, self.details = call.code(), call.details()

    def _add(self, results):
        self.errors |= {len(self.ids) + error.index: error for error in results.errors}
        self.ids += results.frame_ids
        for place, array in enumerate(results.patterns[0].arrays):
            self.outputs.setdefault(place, bytearray()).extend(array.data)

    @property
    def sums(self):
        return np.frombuffer(self.outputs[0], "<f8").reshape(len(self.ids), -1)


def integrate(channel, requests):
    return Answers(start(channel, requests))


class LiveCall:
    """An open Integrate call that is fed by hand."""

    def __init__(self, channel, first):
        self._requests = queue.SimpleQueue()
        self.send = self._requests.put
        self.send(first)
        self.call = start(channel, iter(self._requests.get, None))

    def __enter__(self):
        try:
            assert next(self.call).HasField("opened")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self.send(None)
        self.call.cancel()

    def finish(self):
        self.send(None)
        return Answers(self.call)


@contextlib.contextmanager
def all_streams_taken(daemon, most=math.inf, poni=_ANY_PONI, shape=(4, 4), **options):
    """Holds open as many calls as the daemon allows, or `most`, on a geometry of their own."""
    import powderd

    with powderd.Client(daemon.address) as client, connect(daemon) as channel:
        wait_for(lambda: client.info().open_streams == 0, "earlier streams to be freed")
        first = opening(client.register(poni, shape=shape, **options))
        with contextlib.ExitStack() as calls:
            for _ in range(min(most, client.info().limits.max_streams)):
                calls.enter_context(LiveCall(channel, first))
            yield
