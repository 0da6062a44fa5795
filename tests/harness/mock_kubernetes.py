"""An API server that lists and watches EndpointSlices, with the faults that a real one does not give on demand."""

import json
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from harness.mock_engine import Exchange, Handler, MockEngine
from harness.ports import HOST

Json = dict[str, Any]


def endpoint(name: str, host: str = HOST, uid: str | None = None, **conditions: bool) -> Json:
    target = {"kind": "Pod", "name": name, "uid": uid or f"uid-of-{name}"}
    return {"addresses": [host], "conditions": conditions, "targetRef": target}


def failure(code: int, message: str = "") -> Json:
    return {"kind": "Status", "status": "Failure", "code": code, "message": message}


def query_of(exchange: Exchange) -> dict[str, str]:
    return dict(parse_qsl(urlsplit(exchange.request.target).query))


class MockKubernetes:
    """Holds the slices of one Service."""

    def __init__(self) -> None:
        self.page_size = 100
        self.list_fault: Handler | None = None  # in place of the usual answer, as is the next
        self.watch_fault: Handler | None = None
        self.labels: dict[str, Json] = {}  # by pod; asking for any other is forbidden
        self.lists: list[Exchange] = []
        self.watches: list[Exchange] = []
        self._slices: dict[str, Json] = {}
        self._events: list[bytes] = []  # the version is their number
        self._open: list[Exchange] = []
        self._lock = threading.RLock()
        self.server = MockEngine(self._answer)

    def put(self, name: str, endpoints: Sequence[Json], ports: int | Mapping[str, int], quietly: bool = False) -> None:
        """With `quietly`, only a list shows the change."""
        named = {"http": ports} if isinstance(ports, int) else ports
        with self._lock:
            kind = "MODIFIED" if name in self._slices else "ADDED"
            self._slices[name] = {
                "metadata": {"name": name},
                "endpoints": list(endpoints),
                "ports": [{"name": key, "port": port} for key, port in named.items()],
            }
            if not quietly:
                self._announce(kind, self._slices[name])

    def put_pod(self, name: str, port: int, uid: str | None = None, **conditions: bool) -> None:
        """In a slice of its own, since mock engines differ by port."""
        self.put(name, [endpoint(name, HOST, uid, **conditions)], port)

    def delete(self, name: str) -> None:
        with self._lock:
            self._announce("DELETED", self._slices.pop(name))

    def bookmark(self) -> str:
        with self._lock:
            self._announce("BOOKMARK", {"metadata": {}})
            return str(len(self._events))

    def send(self, data: bytes) -> None:
        with self._lock:
            for watch in self._open:
                with suppress(OSError):
                    watch.send_chunk(data)

    def end_watches(self, cleanly: bool = True) -> None:
        with self._lock:
            for watch in self._open:
                with suppress(OSError):
                    (watch.end_stream if cleanly else watch.close)()
            self._open.clear()

    def open_watches(self) -> int:
        with self._lock:
            return sum(not watch.closed.is_set() for watch in self._open)

    def close(self) -> None:
        self.server.stop()

    def _announce(self, kind: str, item: Json) -> None:
        metadata = {**item["metadata"], "resourceVersion": str(len(self._events) + 1)}
        self._events.append(json.dumps({"type": kind, "object": {**item, "metadata": metadata}}).encode() + b"\n")
        self.send(self._events[-1])

    def _answer(self, exchange: Exchange) -> None:
        if pod := exchange.request.target.partition("/pods/")[2]:
            is_known = pod in self.labels
            exchange.reply(
                {"metadata": {"labels": self.labels[pod]}} if is_known else failure(403), 200 if is_known else 403
            )
            return
        with self._lock:
            is_watch = "watch" in query_of(exchange)
            (self.watches if is_watch else self.lists).append(exchange)
            ((self.watch_fault or self.answer_watch) if is_watch else (self.list_fault or self.answer_list))(exchange)

    def answer_watch(self, exchange: Exchange) -> None:
        exchange.start_stream("application/json")
        for event in self._events[int(query_of(exchange)["resourceVersion"]) :]:
            exchange.send_chunk(event)
        self._open.append(exchange)

    def answer_list(self, exchange: Exchange) -> None:
        start = int(query_of(exchange).get("continue", "0").removeprefix("a+b/&="))
        end = start + self.page_size
        metadata = {"resourceVersion": str(len(self._events))}
        if end < len(self._slices):
            metadata["continue"] = f"a+b/&={end}"
        exchange.reply(
            {"kind": "EndpointSliceList", "metadata": metadata, "items": [*self._slices.values()][start:end]}
        )
