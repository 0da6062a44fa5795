"""Engines that answer probes by themselves and leave every other byte to the test."""

import json
import socket
import ssl
import struct
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from queue import Queue
from typing import Any

from harness.chat import chat_body
from harness.client import Client
from harness.messages import (
    LAST_CHUNK,
    Headers,
    Message,
    encode_body,
    encode_chunk,
    encode_event,
    encode_head,
    read_head,
    read_pieces,
)
from harness.ports import HOST, free_port
from harness.processes import PATIENCE_S

RELEASE_PROBES = ("/version?probe", "/server_info?probe", "/get_server_info?probe")
OTHER_KINDS_PROBES = ("/ready", "/model_info", "/get_model_info", "/api/version?probe")
PROBES = (
    "/health",
    "/ping",
    "/v1/models",
    "/metrics",
    "/props",
    "/is_sleeping",
    "/is_paused",
    *RELEASE_PROBES,
    *OTHER_KINDS_PROBES,
)
TEMPLATE_PROBES = (
    "/v1/chat/completions/render?template",
    "/tokenize?template",
    "/apply-template?autoload=false",
    "/api/show?template",
)
COMPLETION = {"object": "chat.completion", "choices": [{"message": {"role": "assistant", "content": "ok"}}]}
TOKEN_EVENT = encode_event({"object": "chat.completion.chunk", "choices": [{"delta": {"content": "ok"}}]})
DONE_EVENT = encode_event(b"[DONE]")


@dataclass
class Exchange:
    """A request that has arrived, and the means to answer it."""

    engine: "MockEngine"
    request: Message
    connection: socket.socket
    earlier_requests: int  # on this connection, probes aside
    closed: threading.Event

    def write(self, data: bytes) -> None:
        self.connection.sendall(data)

    def reply(self, body: object = COMPLETION, status: int = 200, headers: Headers | None = None) -> None:
        data = encode_body(body)
        fields = [("Content-Type", "application/json")] if headers is None else list(headers)
        fields.append(("Content-Length", str(len(data))))
        self.write(encode_head(f"HTTP/1.1 {status} {HTTPStatus(status).phrase}", fields) + data)

    def start_stream(self, content_type: str = "text/event-stream", headers: Headers = ()) -> None:
        fields = [("Content-Type", content_type), ("Transfer-Encoding", "chunked"), *headers]
        self.write(encode_head("HTTP/1.1 200 OK", fields))

    def send_chunk(self, data: bytes) -> None:
        self.write(encode_chunk(data))

    def end_stream(self) -> None:
        # The gateway may hang up as soon as it has read an error or the last event.
        with suppress(OSError):
            self.write(LAST_CHUNK)

    def close(self) -> None:
        self.connection.shutdown(socket.SHUT_RDWR)

    def reset(self) -> None:
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.connection.shutdown(socket.SHUT_RD)  # wakes the reading thread, whose close then sends RST


Handler = Callable[[Exchange], None]


class MockEngine:
    def __init__(
        self, handler: Handler, models: Sequence[str] = ("mock",), port: int | None = None, release: str = "1.0.1"
    ) -> None:
        self.handler = handler
        self.models = models
        self.owner = "vllm"  # the kind of engine that it passes for
        self.release = release
        self.port = port or free_port()
        self.url = f"http://{HOST}:{self.port}"
        self.context_tokens: int | None = 4096
        self.metrics: bytes | None = None
        self.metrics_handler: Handler | None = None  # in place of `metrics`
        self.probe_handler: Handler | None = None  # in place of the usual answers
        self.template: Callable[[Any], str] | None = None  # prints a chat request
        self.tls: ssl.SSLContext | None = None  # for connections from now on
        self.on_demand: set[str] = set()  # adapters that it lists once it has been asked for them
        self.requests: list[Message] = []
        self.probes: list[Message] = []
        self._connections: list[socket.socket] = []
        self._listener = socket.create_server((HOST, self.port), backlog=512)
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def stop(self) -> None:
        """Drops every connection and refuses new ones."""
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._listener.close()
        for connection in self._connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if self.tls:  # the handshake happens in the first read
                    connection = self.tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
                self._connections.append(connection)
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        # This thread goes back to reading while a request is held, and so sees the gateway hang up.
        closed = threading.Event()
        served = 0
        with connection, connection.makefile("rb") as stream, suppress(OSError):
            while True:
                request = read_head(stream)
                request.body = b"".join(read_pieces(stream, request, may_end_by_close=False))
                exchange = Exchange(self, request, connection, served, closed)
                if request.method == "GET" and request.target in PROBES:
                    (self.probe_handler or self.answer_probe)(exchange)
                elif request.target == "/tokenize" and request.body.startswith(b'{"prompt":"",'):
                    self._resolve(exchange)
                elif request.target in TEMPLATE_PROBES:
                    self._render(exchange)
                else:
                    served += 1
                    self.requests.append(request)
                    self.handler(exchange)
        closed.set()

    def _resolve(self, exchange: Exchange) -> None:
        self.probes.append(exchange.request)
        name = json.loads(exchange.request.body)["model"]
        if name in self.on_demand and name not in self.models:
            self.models = [*self.models, name]
        exchange.reply({"tokens": []}, 200 if name in self.models else 404)

    def _render(self, exchange: Exchange) -> None:
        if self.template:
            exchange.reply({"tokens": list(self.template(exchange.request.json()).encode())})
        else:
            exchange.reply(b"", 404)

    def answer_probe(self, exchange: Exchange) -> None:
        self.probes.append(exchange.request)
        if exchange.request.target == "/metrics" and (handler := self.metrics_handler):
            handler(exchange)
            return
        if exchange.request.target == "/v1/models":
            card = {"object": "model", "owned_by": self.owner, "max_model_len": self.context_tokens}
            cards = [{"id": name, **card} for name in self.models]
            exchange.reply({"object": "list", "data": cards})
        elif exchange.request.target in RELEASE_PROBES:
            exchange.reply({"version": self.release})
        elif exchange.request.target == "/metrics" and self.metrics is not None:
            exchange.reply(self.metrics)
        else:
            exchange.reply(b"", 200 if exchange.request.target == "/health" else 404)
        if (exchange.request.header("connection") or "").lower() == "close":
            exchange.close()


class MockFleet:
    """Engines that hold each request until the test takes it with `next`, unless a handler answers it."""

    def __init__(self, models: Sequence[Sequence[str]], handler: Handler | None = None) -> None:
        self._held: Queue[Exchange] = Queue()
        self.engines = [MockEngine(handler or self._held.put, names) for names in models]
        self.urls = [engine.url for engine in self.engines]

    def open_stream(self, client: Client) -> Exchange:
        """Returns the engine's end of a new stream, whose first event the client has read."""
        client.send(chat_body(stream=True))
        exchange = self.next()
        exchange.start_stream()
        exchange.send_chunk(TOKEN_EVENT)
        client.read_head()
        if (event := client.read_through()) != TOKEN_EVENT:
            raise AssertionError(f"the stream began with {event!r}")
        return exchange

    def next(self) -> Exchange:
        return self._held.get(timeout=PATIENCE_S)

    def request_counts(self) -> list[int]:
        return [len(engine.requests) for engine in self.engines]

    def close(self) -> None:
        for engine in self.engines:
            engine.stop()
