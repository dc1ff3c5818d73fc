"""All that Python may give as a scan, as the options that the command would take."""

from typing import Any

import numpy as np

from ._chunk import Buffer, Chunk
from ._chunks import Chunks, is_hdf5, locate, resolve
from ._errors import InvalidInputError
from ._keywords import is_path
from ._stand_ins import Stack

_FRAMES = {"scan": "frames", "background": "background_frames"}


def name_scans(keywords: dict[str, Any]) -> dict[str, Any]:
    """The keywords, with `scan` and `background` as paths or as a Stack."""
    found = keywords | _options_of("scan", keywords)
    if keywords.get("background") is not None:
        background = _options_of("background", keywords | {"channel": found.get("channel")})
        if (channel := background.pop("channel", None)) is not None:
            if not isinstance(found["scan"], Stack) and found.get("channel") != channel:
                raise InvalidInputError("the scan and the background must be of the same channel")
            found["channel"] = channel
        found |= background
    in_files = [not isinstance(found[role], Stack | None) for role in found.keys() & _FRAMES]
    if found.get("dataset") is not None and not any(in_files):
        raise InvalidInputError("dataset is for a scan in files")
    if found.get("channel") is not None and not any(in_files):
        if not is_hdf5(keywords["scan"]):
            raise InvalidInputError("channel is for a scan in files")
        del found["channel"]
    return found


def _options_of(role: str, keywords: dict[str, Any]) -> dict[str, Any]:
    scan, frames = keywords[role], _FRAMES[role]
    if is_hdf5(scan):
        scan = locate(scan) or resolve(scan, keywords.get("channel"), None)[0]
    if isinstance(scan, Chunks):
        if scan._dataset is not None:
            return {role: Stack.of(role, scan._arrays())}
        for name in (frames, "channel") if role == "scan" else (frames,):
            if keywords.get(name) is not None:
                raise InvalidInputError(f"give `powderd.chunks` the {name.rpartition('_')[2]}")
        if not len(scan) or not np.array_equal(scan.index, scan._range()):
            raise InvalidInputError("the frames must go upwards in even steps, and be 1 or more")
        return {role: scan._locations, "channel": scan._channel, frames: scan._range()}
    several = isinstance(scan, list | tuple)
    if several and not scan:
        raise InvalidInputError(f"the {role} has no frame")
    if all(map(is_path, scan if several else [scan])):
        return {role: scan}
    first = scan[0] if several else scan
    if isinstance(first, Buffer | Chunk) or not (several or hasattr(scan, "__array__")):
        raise TypeError(
            f"a {role} is files or arrays, not {type(first).__name__}"
            + "; see Geometry.stream and Geometry.integrate" * (role == "scan")
        )
    if not several:
        scan = np.asanyarray(scan)
        scan = [scan] if scan.ndim <= 2 else scan
    return {role: Stack.of(role, scan)}


def correction(role: str, frames: Any) -> str | Stack:
    """A dark or a flat of several frames. It owns them, since a geometry may be sent again."""
    if is_hdf5(frames):
        return locate(frames) or Stack.of(role, resolve(frames, None, None)[0]._arrays())
    if any(map(np.ma.is_masked, frames)):
        frames = [
            each if each is None else np.ma.filled(each.astype("f4"), np.nan) for each in frames
        ]
    return Stack.of(role, (each if each is None else np.array(each) for each in frames))
