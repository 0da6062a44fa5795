"""An engine that speaks WebSocket through a real library, and answers probes."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http import HTTPStatus
from queue import Queue

from websockets.http11 import Request, Response
from websockets.sync.server import ServerConnection, serve

from harness.ports import HOST, free_port
from harness.processes import PATIENCE_S


@dataclass
class WebSocketEngine:
    url: str
    refuses_with: HTTPStatus | None = None
    sessions: Queue[ServerConnection] = field(default_factory=Queue)

    def next(self) -> ServerConnection:
        return self.sessions.get(timeout=PATIENCE_S)


@contextmanager
def websocket_engine(model: str) -> Iterator[WebSocketEngine]:
    port = free_port()
    engine = WebSocketEngine(f"http://{HOST}:{port}")
    pages = {
        "/health": {},
        "/v1/models": {"data": [{"id": model, "owned_by": "vllm"}]},
        "/version": {"version": "1.0.1"},
    }

    def answer_probe(connection: ServerConnection, request: Request) -> Response | None:
        if "Upgrade" in request.headers:
            return connection.respond(engine.refuses_with, "no") if engine.refuses_with else None
        page = pages.get(request.path.partition("?")[0])
        return connection.respond(HTTPStatus.NOT_FOUND if page is None else HTTPStatus.OK, json.dumps(page))

    def hold(connection: ServerConnection) -> None:
        engine.sessions.put(connection)
        connection.recv_events_thread.join()

    with serve(hold, HOST, port, process_request=answer_probe, max_size=None) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield engine
