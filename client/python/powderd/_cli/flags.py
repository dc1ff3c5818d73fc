"""Makes flags of the table of options, as `powder` does, and keywords of those."""

from argparse import ArgumentParser, Namespace
from collections.abc import Collection
from typing import Any

from .. import _core, _keywords
from .._addresses import DEFAULT_ADDRESS
from .._client import Client

DAEMON = _keywords.names("access") | {"server"}


def add_options(parser: ArgumentParser, names: Collection[str], default_server: str) -> None:
    groups: dict[str, Any] = {}
    for option in _keywords.TABLE.values():
        if option.name not in names:
            continue
        if option.heading not in groups:
            groups[option.heading] = parser.add_argument_group(option.heading)
        about = option.help
        if option.name == "server":
            about = f"HOST:PORT or unix:PATH, or several. Default: {default_server}"
        settings: dict[str, Any] = {"dest": option.name}
        if option.type == "bool":
            settings |= {"action": "store_const", "const": not option.default}
        else:
            words = option.placeholder.split()
            settings["metavar"] = tuple(words) if option.words > 1 else option.placeholder
            settings["type"] = {"int": int, "float": float}.get(option.type, str)
            settings["nargs"] = option.words if option.words > 1 else None
            settings["action"] = "append" if option.repeats else "store"
            about += "" if option.default is None else f" [{option.default}]"
        if option.name == "scan":
            settings = {"nargs": "+", "metavar": "SCAN"}
        elif option.name == "poni":
            settings["required"] = True
        groups[option.heading].add_argument(option.flag, help=about, **settings)
    parser.set_defaults(from_table=names)


def keywords(flags: Namespace) -> dict[str, Any]:
    """The options that were given."""
    given = {name: getattr(flags, name) for name in getattr(flags, "from_table", ())}
    return {name: value for name, value in given.items() if value is not None}


def connect(flags: Namespace) -> Client:
    given = {name: value for name, value in keywords(flags).items() if name in DAEMON}
    words = _keywords.words({"server": DEFAULT_ADDRESS} | given)
    return Client._connect(_keywords.options(words), _core.ClientSettings())
