"""Calls written as HTTP/2 frames, for what no gRPC library would send: half a message, say."""

import contextlib
import socket
import ssl
import struct

from .daemon import PATIENCE

DATA, HEADERS, SETTINGS, PING, GOAWAY = 0, 1, 4, 6, 7
END_STREAM, END_HEADERS = 1, 4


def frame(kind, flags, stream, payload=b"", length=None):
    """`length` is what it claims to hold."""
    length = len(payload) if length is None else length
    return struct.pack(">IBBI", length, kind, flags, stream)[1:] + payload


def prefix(length, compressed=False):
    """What comes before a gRPC message."""
    return struct.pack(">?I", compressed, length)


class Connection:
    """It reads nothing unless asked to. With TLS, if given the file of an authority."""

    def __init__(self, address, ca=None, source="127.0.0.1"):
        host, _, port = address.rpartition(":")
        self.socket = socket.create_connection((host, int(port)), PATIENCE, (source, 0))
        if ca:
            context = ssl.create_default_context(cafile=ca)
            context.set_alpn_protocols(["h2"])
            self.socket = context.wrap_socket(self.socket, server_hostname=host)
        self.stream, self._method = -1, None
        self.socket.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS, 0, 0))
        self.socket.recv(1 << 16)  # The daemon's settings, which allow large frames.
        self.socket.sendall(frame(SETTINGS, 1, 0))

    def call(self, method):
        """The frame that starts the next call: 15 bytes if the method is that of the last."""
        self.stream += 2
        fields = {
            ":path": method,
            ":authority": "powderd",
            "content-type": "application/grpc",
            "te": "trailers",
        }
        block = b"\x83\x86"  # POST and http.
        for index, (name, value) in enumerate(fields.items()):
            if method == self._method:
                block += bytes([0x80 + 65 - index])
            else:
                block += b"\x40%c%s%c%s" % (len(name), name.encode(), len(value), value.encode())
        self._method = method
        return frame(HEADERS, END_HEADERS, self.stream, block)

    def data(self, payload, end=False):
        """A frame of the latest call."""
        return frame(DATA, END_STREAM * end, self.stream, payload)

    def offer(self, data, seconds=0.0):
        """Sends as much as the daemon and the kernel take without a longer pause."""
        self.socket.settimeout(seconds)
        with contextlib.suppress(OSError):
            self.socket.sendall(data)

    def receive_until(self, text=None):
        """All that arrives until `text` has, or until the daemon hangs up."""
        self.socket.settimeout(PATIENCE)
        received = bytearray()
        with contextlib.suppress(ConnectionError, ssl.SSLError):
            while not (text and text in received) and (part := self.socket.recv(1 << 16)):
                received += part
        return received

    def close(self):
        self.socket.close()
