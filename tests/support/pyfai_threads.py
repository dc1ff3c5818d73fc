"""The threads of pyFAI's MultiGeometry share numexpr's programs, which can abort the process."""

from unittest import mock


def without_threads():
    """Also for a MultiGeometry that a goniometer makes, which takes no `threadpoolsize`."""
    return mock.patch("pyFAI.multi_geometry.ThreadPool", return_value=None)
