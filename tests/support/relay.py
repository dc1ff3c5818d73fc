"""A program that passes connections on to a daemon as another user. See users.py.

Its arguments are the descriptor that listens, the uid, and the daemon's address.
"""

import contextlib
import encodings.idna  # noqa: F401  The user may be unable to read it later.
import os
import socket
import sys
import threading


def connect(address):
    if address.startswith("unix:"):
        far = socket.socket(socket.AF_UNIX)
        far.connect(address.removeprefix("unix:"))
        return far
    host, _, port = address.rpartition(":")
    return socket.create_connection((host.strip("[]"), port))


def pump(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def main(descriptor, uid, address):
    listener = socket.socket(fileno=int(descriptor))
    os.setuid(int(uid))
    while True:
        near, far = listener.accept()[0], connect(address)
        for ends in ((near, far), (far, near)):
            threading.Thread(target=pump, args=ends).start()


if __name__ == "__main__":
    main(*sys.argv[1:])
