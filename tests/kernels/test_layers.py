"""The layers that only compute include no layer above them, nor what talks to the outside."""

import re

import pytest

from support import ROOT

INCLUDE = re.compile(r'^#\s*include [<"](.+?)[>"]', re.MULTILINE)
OUTSIDE = re.compile(r"grpc|google/protobuf|prometheus|hdf5|H5|.*\.pb\.h")


@pytest.mark.parametrize(
    ("folder", "allowed"),
    [("kernels", ("kernels/",)), ("server/engine", ("kernels/", "server/engine/"))],
)
def test_dependencies_run_one_way(folder, allowed):
    includes = [
        (path.name, header)
        for path in (ROOT / folder).rglob("*")
        if path.is_file()
        for header in INCLUDE.findall(path.read_text())
    ]
    assert any(header.startswith(allowed) for _, header in includes)
    assert [
        (name, header)
        for name, header in includes
        if OUTSIDE.match(header) or ((ROOT / header).is_file() and not header.startswith(allowed))
    ] == []
