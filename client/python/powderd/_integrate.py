"""`powder integrate`, as a function."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from . import _core, _keywords, _private
from ._addresses import Addresses, split_addresses
from ._client import Client
from ._detectors import name_detectors
from ._errors import GeometryWarning, InvalidInputError, UnsupportedError, warn, with_keywords
from ._geometry import Geometry
from ._load import StoredResult, import_h5py, read_file
from ._poni import calibration, is_text
from ._result import MapAxis, Result
from ._rows import Gatherer, log_line
from ._scans import name_scans
from ._stand_ins import Stack

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._core import IntegrateOptions


@overload
def integrate(
    scan: Any = None,
    *,
    output: None = None,
    server: Addresses | Client | None = None,
    progress: bool | None = None,
    **options: Unpack[IntegrateOptions],
) -> Result: ...
@overload
def integrate(
    scan: Any = None,
    *,
    output: str | os.PathLike[str],
    server: Addresses | Client | None = None,
    progress: bool | None = None,
    **options: Unpack[IntegrateOptions],
) -> StoredResult | None: ...
def integrate(
    scan: Any = None,
    *,
    output: str | os.PathLike[str] | None = None,
    server: Addresses | Client | None = None,
    progress: bool | None = None,
    **options: Unpack[IntegrateOptions],
) -> Result | None:
    """Integrates a scan as `powder integrate` does, with the same numbers.

        result = powderd.integrate("scan_master.h5", poni="calib.poni", bins=1000)

    `scan` is a path or a list of paths, each a file, FILE::DATASET, a silx URL, or a folder or
    pattern of images; `powderd.chunks(...)` or an h5py dataset; or a frame, a stack or a list of
    frames as arrays, with None for a missing one. So is `background`.

    `options` are the command's flags, with `_` for `-`: `radial_range=(1, 20)`, `sums=True`,
    `solid_angle=False`, `frames=slice(0, 100)`. `poni` may also be a PONI's text or a pyFAI
    AzimuthalIntegrator. Each `mask`, `dark`, `flat` and `absorption` may be an array, and `dark`
    and `flat` a stack. `geometry` may be a Geometry. With several geometries the result is the
    first one's, and has the rest as `others`. `roi` is {name: (low, high)}.

    `sigma_clip=5`, `median=True` and `quantiles=(0.25, 0.75)` leave spots out of the pattern.
    `pixels_above=10` and `peaks=True` give the result's `pixels` and `peaks`, with a warning if a
    list is cut.

    `monitor`, `keep`, `group_by` and the two motors of `map` take values: a number, a name that
    `powderd.inspect` lists, a dataset, arithmetic on those, or an array with one value a frame. A
    list has several, and monitors multiply; but a list of numbers is an array. A dict names them:
    `keep={"T (K)": "TEMP + 273.15", "sample": names}`. With an array, a list of files must be
    sorted by `powderd.natural_order`.

    `detectors` takes the place of `scan` and `poni`: a list of (scan, poni), or of dicts with those
    and a detector's own `mask`, `monitor` and corrections. With a goniometer file as `poni`,
    `position` has a value for each motor, in a list or by name. `wavelength` and `energy` are
    values too. `edges` may be an array, and `sectors` a count or a list of (low, high).

    With `output`, rows go straight to that file, in bounded memory. A NeXus file is then loaded and
    returned, which needs h5py; for text files the result is None.

    Without a `server`, which is an address or a Client, a private daemon starts when it is first
    needed, and serves the process until that ends. `progress` shows a bar: by default in a terminal
    or a notebook. Failed frames are rows of NaN, and give a warning.
    """
    keywords: dict[str, Any] = {**options, "scan": scan, "output": output}
    if keywords.get("detectors") is not None:
        keywords = name_detectors(keywords)
    elif scan is None:
        raise TypeError("integrate needs a scan, or detectors")
    else:
        keywords = name_scans(keywords)
    if output is not None and not _core.is_text(os.fsdecode(output)):
        import_h5py()
    if given := keywords.get("geometry"):
        several = given if isinstance(given, list | tuple) else [given]
        keywords["geometry"] = [
            each.name if isinstance(each, Geometry) else each for each in several
        ]
        if server is None and isinstance(several[0], Geometry):
            server = several[0]._client
    if server is not None and not isinstance(server, Client):
        keywords["server"] = split_addresses(server)
    if (poni := keywords.get("poni")) is not None:
        poni = calibration(poni)
        keywords["poni"] = os.fsencode(poni) if is_text(poni) else poni
    ai = keywords.pop("poni") if hasattr(poni, "setup_sparse_integrator") else None
    words = _keywords.words(keywords)
    parsed = _keywords.options(words, connected=server is not None)

    with contextlib.ExitStack() as stack:
        stack.callback(parsed.drop_contents)

        @functools.cache
        def connect() -> Client:
            if "server" in words:
                return stack.enter_context(Client._connect(parsed, _core.ClientSettings()))
            return _private.client(server, keywords.get("devices") or "auto")

        if ai is not None:
            words.pop("devices", None)  # From here on, the client stands for them.
            words = _calibrate(ai, words, keywords.get("unit"), connect)
            parsed = _keywords.options(words, connected=True)
            stack.callback(parsed.drop_contents)
        complete, said = parsed.completed()
        stack.callback(complete.drop_contents)
        for line in said:
            _say(line)
        job = _core.Job.integrate(connect()._native, complete)
        stack.callback(job.close)
        results = _follow(job, progress)
    if output is None:
        return replace(results[0], others=tuple(results[1:]))
    return None if _core.is_text(os.fsdecode(output)) else read_file(output)


def _calibrate(
    ai: Any, words: _keywords.Words, unit: Any, connect: Callable[[], Client]
) -> _keywords.Words:
    """The options with a pyFAI integrator as a PONI or, if that would not do, as geometries."""
    from ._pyfai import Calibration

    if "geometry" in words:
        raise InvalidInputError("poni excludes geometry")
    if "detectors" in words:
        raise InvalidInputError("detectors excludes poni")
    scan = {name: words[name] for name in words.keys() & _keywords.names("scan")}
    shape = None if isinstance(scan["scan"][0], Stack) else ai.detector.shape
    shape = shape or _core.survey(_keywords.options(scan)).shape
    if unit is None and "output" in words and (unit := _core.unit_of(str(words["output"][0]))):
        words = words | {"unit": [unit]}
    shape = int(shape[0]), int(shape[1])
    upload = Calibration(ai, words, shape, unit or None).as_poni()
    # With mask_only, the file's mask would go too.
    if upload is not None and upload.words.get("mask_only") == words.get("mask_only"):
        for text in upload.warnings:
            warn(text, GeometryWarning)
        return upload.words
    building = {name: words[name] for name in words.keys() & _keywords.GEOMETRY}
    if _keywords.clips(words):
        building.setdefault("split", ["no"])
    recipes, done = [building], _keywords.names("geometry")
    if words.get("with_pattern") == ["true"] and "azimuth_bins" in words:
        recipes.insert(0, {name: building[name] for name in building.keys() - {"azimuth_bins"}})
    if any(isinstance(each, str) and each == "scan" for each in words.get("mask", ())):
        raise UnsupportedError("mask='scan' needs a PONI; without mask_only, that mask applies")
    if "dark" in words:  # Once it is a part of a geometry, its exposure time is not known.
        _core.survey(_keywords.options(scan | building))
    geometries = [connect()._register_integrator(ai, each, shape, unit or None) for each in recipes]
    for text in dict.fromkeys(text for each in geometries for text in each.warnings):
        warn(text, GeometryWarning)
    if len(recipes) == 1:
        done -= {"with_pattern"}
    rest = {name: words[name] for name in words.keys() - done}
    return rest | {"geometry": [each.name for each in geometries], "orientation": ["3"]}


def _say(line: str) -> None:
    if line.startswith("warning: "):
        warn(with_keywords(line.removeprefix("warning: ")))
    else:
        log_line(line)


def _follow(job: _core.Job, progress: bool | None) -> list[Result]:
    """Waits for the job, and returns its rows, unless those go to a file."""
    from tqdm import tqdm

    if progress is None:
        in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
        progress = in_notebook or (sys.stderr is not None and sys.stderr.isatty())
    reader = Gatherer(job, say=_say)
    with tqdm(unit=" frames") if progress else contextlib.nullcontext() as bar:
        while reader.take(math.inf) is not None:
            if bar is not None:
                done, bar.total = job.progress()
                bar.update(done - bar.n)
    results = reader.whole()
    if (mesh := reader.description.map) is not None:
        results = [_as_map(each, mesh) for each in results]
    return [reader.extras.with_constants(each) for each in results]


def _as_map(result: Result, mesh: _core.MapShape) -> Result:
    """Puts the rows in the map's order, as a file has them."""
    for array in result._columns() if mesh.snake else ():
        lines = array.reshape(mesh.rows, mesh.columns, -1)
        for line in lines[1::2]:
            line[:] = line[::-1]
    axes = [MapAxis(each.name, each.units, np.array(each.positions)) for each in mesh.axes]
    return replace(
        result, map_shape=(mesh.rows, mesh.columns), map_axes=(axes[0], axes[1]) if axes else None
    )
