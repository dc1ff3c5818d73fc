"""A name that tries to steer a terminal and to add a line, and how it must be shown."""

HOSTILE = "Å\x1b[2J\x7f\x9b\u2028\u202e\r\n1 666 1"
SHOWN = r"Å\x1b[2J\x7f\x9b\u2028\u202e\x0d\x0a1 666 1"


def assert_harmless(printed):
    assert SHOWN in printed
    assert printed.replace("\n", "").isprintable()
    assert "\n1 666" not in printed
