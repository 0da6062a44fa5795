"""A client on one raw connection, which a test steps through sending and reading."""

import socket
import ssl
from collections.abc import Iterator
from contextlib import closing

from harness.messages import Headers, Message, encode_body, encode_head, read_head, read_pieces
from harness.ports import HOST
from harness.processes import PATIENCE_S

CHAT = "/v1/chat/completions"
COMPLETIONS = "/v1/completions"


def encode_request(body: object = None, path: str = CHAT, headers: Headers = (), method: str | None = None) -> bytes:
    """A GET without a body, a POST with one. Anything but bytes is sent as JSON."""
    fields = [("Host", "gateway.test"), *headers]
    if body is None:
        return encode_head(f"{method or 'GET'} {path} HTTP/1.1", fields)
    data = encode_body(body)
    fields += [("Content-Type", "application/json"), ("Content-Length", str(len(data)))]
    return encode_head(f"{method or 'POST'} {path} HTTP/1.1", fields) + data


class Client:
    def __init__(
        self, port: int, timeout_s: float = PATIENCE_S, tls: ssl.SSLContext | None = None, source: str | None = None
    ) -> None:
        self.socket = socket.create_connection((HOST, port), timeout_s, (source, 0) if source else None)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname=HOST, suppress_ragged_eofs=False)
        self._stream = self.socket.makefile("rb")
        self._pieces: Iterator[bytes] = iter(())
        self._unread = b""

    def close(self) -> None:
        self._stream.close()
        self.socket.close()

    def write(self, data: bytes) -> None:
        self.socket.sendall(data)

    def send(self, body: object = None, path: str = CHAT, headers: Headers = (), method: str | None = None) -> None:
        self.write(encode_request(body, path, headers, method))

    def read_head(self) -> Message:
        head = read_head(self._stream)
        bodiless = head.status < 200 or head.status in (204, 304)
        self._pieces = iter(()) if bodiless else read_pieces(self._stream, head, may_end_by_close=True)
        return head

    def read_through(self, end: bytes = b"\n\n") -> bytes:
        """Reads the body up to and including `end`: by default, one event."""
        while end not in self._unread:
            piece = next(self._pieces, None)
            if piece is None:
                raise EOFError(f"the body ended with {self._unread!r}")
            self._unread += piece
        found, _, self._unread = self._unread.partition(end)
        return found + end

    def read_rest(self) -> bytes:
        rest, self._unread = self._unread, b""
        return rest + b"".join(self._pieces)

    def read_until_broken(self) -> bytes:
        """Reads the rest of a body that must not end cleanly."""
        received = bytearray(self._unread)
        try:
            for piece in self._pieces:
                received += piece
        except ConnectionError:
            return bytes(received)
        raise AssertionError(f"the body ended cleanly, with {bytes(received[-200:])!r}")

    def read_reply(self) -> Message:
        reply = self.read_head()
        reply.body = self.read_rest()
        return reply

    def call(self, body: object = None, path: str = CHAT, headers: Headers = (), method: str | None = None) -> Message:
        self.send(body, path, headers, method)
        return self.read_reply()

    def was_closed(self) -> bool:
        """Waits for the server's next move, and says whether that was to close."""
        try:
            return self._stream.read(1) == b""
        except ConnectionResetError:
            return True


def call(port: int, body: object = None, path: str = CHAT, headers: Headers = (), method: str | None = None) -> Message:
    """One request on a connection of its own."""
    with closing(Client(port)) as client:
        return client.call(body, path, headers, method)
