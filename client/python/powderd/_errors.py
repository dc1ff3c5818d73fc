"""What the package raises. A frame that fails is an answer, not an exception."""


class Error(Exception):
    """The base of the errors below, and any other failure of a call."""


class InvalidInputError(Error, ValueError):
    """An argument is wrong."""


class NotFoundError(Error, LookupError):
    """No daemon has a geometry of that name, and this client cannot register it again."""


class UnsupportedError(Error):
    """The daemon cannot do what was asked, such as building a geometry with a spline."""


class LimitError(Error):
    """A limit of the daemon, or its memory, would be exceeded."""


class UnavailableError(Error, ConnectionError):
    """No daemon can be reached, answers in time, or stays up."""


class HungUpError(UnavailableError):
    """A daemon that has never answered ends the connection, as it does to refuse a handshake."""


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
