"""What the package raises. A frame that fails is an answer, not an exception."""

import os
import re
import sys
import warnings


class Error(Exception):
    """The base of the errors below, and any other failure of a call."""

    with_flags: str | None = None
    """The text as `powder` would give it, with flags in place of keywords. None if it has none."""


class InvalidInputError(Error, ValueError):
    """An argument is wrong, or a file that it names."""


class NotFoundError(Error, LookupError):
    """No daemon has a geometry of that name, and this client cannot register it again."""


class UnsupportedError(Error):
    """The daemon cannot do what was asked, such as building a detector that it does not know."""


class LimitError(Error):
    """A limit of the daemon, or its memory, would be exceeded."""


class UnavailableError(Error, ConnectionError):
    """No daemon can be reached, answers in time, or stays up."""


class OutputExistsError(Error, FileExistsError):
    """A result, finished or not, has the name that the new one was to get."""


class AuthenticationError(Error):
    """The daemon refuses this client's token or certificate, or its own is not to be trusted."""


class PermissionDeniedError(Error):
    """Only other users have registered the geometry that was to be deleted."""


class ProtocolError(Error):
    """The answers do not match the frames that were sent, or the nodes disagree on a geometry."""


class SlowLayoutWarning(UserWarning):
    """Frames are stored in a way that the daemon cannot decode, so this process has to."""


class GeometryWarning(UserWarning):
    """A geometry was registered, but looks like a mistake."""


# By gRPC's status code.
_KINDS: dict[int, type[Error]] = {
    3: InvalidInputError,
    4: UnavailableError,
    5: NotFoundError,
    6: OutputExistsError,
    7: PermissionDeniedError,
    8: LimitError,
    9: ProtocolError,
    10: UnavailableError,
    11: InvalidInputError,
    12: UnsupportedError,
    14: UnavailableError,
    15: ProtocolError,
    16: AuthenticationError,
}
_FLAG = re.compile(r"(?<!\S)(--[a-z-]+)(?: (\d+|poni|file)\b)?(?![^\s,;:])")


def _keyword(found: re.Match[str]) -> str:
    from ._keywords import TABLE

    flag, value = found.groups()
    option = next((each for each in TABLE.values() if each.flag == flag), None)
    if option is None:
        return found[0]
    if option.type == "bool":
        return f"{option.name}={not option.default}" + found[0][len(flag) :]
    if value is None:
        return option.name
    return f"{option.name}={value if value.isdigit() else repr(value)}"


def with_keywords(text: str) -> str:
    """A text of the core's, with Python's keywords in place of the command's flags."""
    return _FLAG.sub(_keyword, text)


def warn(text: str, category: type[Warning] = UserWarning) -> None:
    """The warning points at the code that called this package."""
    level, frame, package = 1, sys._getframe(), os.path.dirname(__file__) + os.sep
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package):
        level, frame = level + 1, frame.f_back
    warnings.warn(text, category, stacklevel=level)


def from_status(code: int, text: str) -> Error:
    """What the compiled module raises."""
    kind, text = _KINDS.get(code, Error), text.removesuffix("\n")
    # gRPC tells of a failed handshake only in words.
    if kind is UnavailableError and "; its certificate " in text:
        kind = AuthenticationError
    # The daemon's other texts name its own flags, or whole commands.
    error = kind(with_keywords(text) if kind in (InvalidInputError, OutputExistsError) else text)
    error.with_flags = text
    return error
