"""Writes the types of the compiled module, and of the keywords in its table of options.

write_stub.py MODULE STUB
"""

import importlib.util
import sys
from pathlib import Path
from typing import Any

from nanobind.stubgen import StubGen

SPELLED_OUT = {"scan", "output", "server"}  # By the signature of `integrate`.
TYPES = {"path": "PathName", "slice": "slice | str"}  # The rest have Python's names.
# Where the table's type does not say all that Python takes.
SPECIAL = {
    **dict.fromkeys(("poni", "geometry", "channel", "float_type"), "object"),
    **dict.fromkeys(("unit", "radial_unit", "azimuth_unit"), "object"),
    **dict.fromkeys(("monitor", "background_monitor"), "Single | collections.abc.Sequence[Value]"),
    **dict.fromkeys(
        ("keep", "group_by", "position"), "Single | Names | collections.abc.Sequence[Value | Names]"
    ),
    "edges": "PathName | numpy.typing.ArrayLike",
    "sectors": "int | str | numpy.typing.ArrayLike",
    "detectors": "collections.abc.Sequence["
    "collections.abc.Sequence[typing.Any] | collections.abc.Mapping[str, typing.Any]]",
    **dict.fromkeys(("wavelength", "energy"), "Value | Names"),
    "map": "Names | collections.abc.Sequence[Value | Names] | Array",
    "table": "PathName | collections.abc.Sequence[PathName]",
    "roi": "collections.abc.Mapping[str, collections.abc.Sequence[float]]"
    " | Span | collections.abc.Sequence[Span]",
    "background": "PathName | Array | Chunks | collections.abc.Sequence[PathName | Array | None]",
    **dict.fromkeys(
        ("dark", "flat"),
        "PathName | Array | collections.abc.Sequence[numpy.typing.ArrayLike | None]",
    ),
}
TEMPLATE = '''{module}
import collections.abc, os, typing, numpy.typing
from ._chunks import Chunks

PathName: typing.TypeAlias = str | os.PathLike[str]
class Array(typing.Protocol):
    """Of NumPy, h5py, xarray and the like."""
    def __array__(self) -> numpy.typing.NDArray[typing.Any]: ...
Single: typing.TypeAlias = float | PathName | Array
"""A number, a name that `powderd.inspect` lists, a dataset, arithmetic, or one value a frame."""
Value: typing.TypeAlias = Single | collections.abc.Sequence[float | str | None]
Names: typing.TypeAlias = collections.abc.Mapping[str, Value]
Span: typing.TypeAlias = tuple[str, float, float]
"""A region's name, and its ends in the radial unit."""

class GeometryOptions(typing.TypedDict, total=False):
    """The keywords of `Client.register`. This class exists only for type checkers."""
{geometry}
class IntegrateOptions(GeometryOptions, total=False):
    """Likewise, those of `powderd.integrate`."""
{rest}
class InspectOptions(typing.TypedDict, total=False):
    """Likewise, those of `powderd.inspect`."""
{inspect}'''


def annotation(option: Any) -> str:
    if option.name in SPECIAL:
        return SPECIAL[option.name]
    kind: str = TYPES.get(option.type, option.type)
    if option.placeholder.startswith("FILE") and option.group != "access":
        kind = f"{TYPES['path']} | numpy.typing.ArrayLike"
    several = f"collections.abc.Sequence[{kind}]"
    return several if option.words > 1 else f"{kind} | {several}" if option.repeats else kind


def main(module_file: str, stub_file: str) -> None:
    spec: Any = importlib.util.spec_from_file_location("powderd._core", module_file)
    core = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(core)
    generator = StubGen(core)
    generator.put(core)
    parts = {"module": generator.get(), "geometry": "", "rest": "", "inspect": ""}
    for option in core.option_table():
        builds = option.group == "geometry" and option.name not in ("poni", "with_pattern")
        if option.name not in SPELLED_OUT:
            line = f"    {option.name}: {annotation(option)} | None\n    {option.help!r}\n"
            parts["geometry" if builds or option.name == "mask_only" else "rest"] += line
            if option.group in ("scan", "pixels") or option.name in (
                "table",
                "poni",
                "mask",
                "orientation",
            ):
                parts["inspect"] += line
    Path(stub_file).write_text(TEMPLATE.format(**parts), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
