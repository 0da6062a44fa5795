"""HTTP/1.1 on the wire, with nothing normalised, so that tests can write what no library would and see what came."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from io import BufferedIOBase
from typing import Any

Headers = Sequence[tuple[str, str]]

LAST_CHUNK = b"0\r\n\r\n"


class TruncatedError(ConnectionError):
    """The peer closed the connection before the message's end."""


@dataclass
class Message:
    start_line: str
    headers: Headers
    body: bytes = b""

    @property
    def method(self) -> str:
        return self.start_line.split(" ")[0]

    @property
    def target(self) -> str:
        return self.start_line.split(" ")[1]

    @property
    def status(self) -> int:
        return int(self.start_line.split(" ")[1])

    @property
    def is_chunked(self) -> bool:
        return "chunked" in (self.header("transfer-encoding") or "").lower()

    def values(self, name: str) -> list[str]:
        return [value for key, value in self.headers if key.lower() == name.lower()]

    def header(self, name: str) -> str | None:
        """Repeated fields come joined, so that a comparison with one value notices them."""
        values = self.values(name)
        return ", ".join(values) if values else None

    def json(self) -> Any:
        return json.loads(self.body)


def encode_head(start_line: str, headers: Headers) -> bytes:
    return "\r\n".join([start_line, *(f"{name}: {value}" for name, value in headers), "", ""]).encode("latin-1")


def encode_body(body: object) -> bytes:
    return body if isinstance(body, bytes) else json.dumps(body).encode()


def encode_chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


def encode_event(data: object) -> bytes:
    return b"data: %s\n\n" % encode_body(data)


def read_head(stream: BufferedIOBase) -> Message:
    start_line = _read_line(stream)
    headers = []
    while line := _read_line(stream):
        name, value = line.split(":", 1)
        headers.append((name, value.strip()))
    return Message(start_line, headers)


def read_pieces(stream: BufferedIOBase, head: Message, *, may_end_by_close: bool) -> Iterator[bytes]:
    """Yields the body as it arrives."""
    if head.is_chunked:
        while size := int(_read_line(stream).split(";")[0], 16):
            yield from _read_sized(stream, size)
            if _read_line(stream):
                raise ValueError("a chunk is longer than its size")
        while _read_line(stream):  # trailers
            pass
    elif length := head.header("content-length"):
        yield from _read_sized(stream, int(length))
    elif may_end_by_close:
        yield from iter(stream.read1, b"")


def _read_line(stream: BufferedIOBase) -> str:
    line = stream.readline()
    if not line.endswith(b"\r\n"):
        raise TruncatedError(f"closed after {line!r}")
    return line[:-2].decode("latin-1")


def _read_sized(stream: BufferedIOBase, size: int) -> Iterator[bytes]:
    while size:
        piece = stream.read1(min(size, 1 << 20))
        if not piece:
            raise TruncatedError(f"closed {size} bytes early")
        size -= len(piece)
        yield piece
