"""Plays Envoy's part in ext_proc, message by message. Its message classes are generated from Envoy's own files."""

import json
from collections.abc import Mapping
from queue import SimpleQueue
from typing import Any

import grpc  # type: ignore[import-untyped]
from envoy.service.ext_proc.v3 import external_processor_pb2 as ext_proc  # type: ignore[import-untyped]

from harness.client import CHAT
from harness.messages import Headers, encode_body
from harness.processes import PATIENCE_S

SERVICE = "envoy.service.ext_proc.v3.ExternalProcessor"
DESTINATION = "x-gateway-destination-endpoint"
FULL_DUPLEX = {"request_body_mode": "FULL_DUPLEX_STREAMED", "response_body_mode": "FULL_DUPLEX_STREAMED"}
HEALTH = ("UNKNOWN", "SERVING", "NOT_SERVING", "SERVICE_UNKNOWN")

Metadata = Mapping[str, Mapping[str, object]]


def health(channel: Any, service: str) -> str:
    question = b"\x0a%c%s" % (len(service), service.encode())
    answer = channel.unary_unary("/grpc.health.v1.Health/Check")(question, timeout=PATIENCE_S)
    return HEALTH[int(answer[1])]


def set_headers(mutation: Any) -> dict[str, str]:
    return {each.header.key: each.header.raw_value.decode() for each in mutation.set_headers}


class Stream:
    """One request."""

    def __init__(self, channel: Any) -> None:
        self._outgoing: SimpleQueue[bytes | None] = SimpleQueue()
        process = channel.stream_stream(f"/{SERVICE}/Process")
        self._call = process(iter(self._outgoing.get, None), timeout=3 * PATIENCE_S)

    def write(self, data: bytes) -> None:
        self._outgoing.put(data)

    def send(self, metadata: Metadata | None = None, **fields: object) -> None:
        message = ext_proc.ProcessingRequest(**fields)
        for name, content in (metadata or {}).items():
            message.metadata_context.filter_metadata[name].update(content)
        self.write(message.SerializeToString())

    def half_close(self) -> None:
        self._outgoing.put(None)

    def close(self) -> None:
        self._call.cancel()
        self.half_close()

    def receive(self) -> Any:
        return ext_proc.ProcessingResponse.FromString(next(self._call))

    def ending(self) -> tuple[str, str]:
        """The status and its details, where no more messages are expected."""
        try:
            raise AssertionError(f"the picker went on with {self.receive()}")
        except (StopIteration, grpc.RpcError):
            return self._call.code().name, self._call.details()

    def send_head(self, path: str = CHAT, headers: Headers = (), metadata: Metadata | None = None) -> "Stream":
        fields = [(":method", "POST"), (":path", path), (":authority", "envoy.test"), *headers]
        self.send(metadata, request_headers=_headers(fields), protocol_config=FULL_DUPLEX)
        return self

    def send_request(
        self, body: object, path: str = CHAT, headers: Headers = (), metadata: Metadata | None = None
    ) -> "Stream":
        self.send_head(path, headers, metadata)
        self.send(request_body={"body": encode_body(body), "end_of_stream": True})
        return self

    def routed(self) -> tuple[dict[str, str], bytes]:
        """The headers that the picker sets, and the body that it gives back."""
        head = self.receive()
        if not head.HasField("request_headers"):
            raise AssertionError(f"the request was not routed: {head}")
        headers = set_headers(head.request_headers.response.header_mutation)
        if head.dynamic_metadata["envoy.lb"][DESTINATION] != headers[DESTINATION]:
            raise AssertionError(f"header and metadata differ: {head}")
        return headers, self._body("request_body")

    def refusal(self) -> tuple[int, str]:
        reply = self.receive().immediate_response
        return reply.status.code, json.loads(reply.body)["error"]["code"]

    def begin_reply(
        self, status: int = 200, content_type: str = "application/json", metadata: Metadata | None = None
    ) -> dict[str, str]:
        self.send(metadata, response_headers=_headers([(":status", str(status)), ("content-type", content_type)]))
        return set_headers(self.receive().response_headers.response.header_mutation)

    def pass_chunk(self, data: bytes) -> bytes:
        self.send(response_body={"body": data})
        return self.next_chunk()

    def next_chunk(self) -> bytes:
        return bytes(self.receive().response_body.response.body_mutation.streamed_response.body)

    def end_reply(self, body: object = b"") -> bytes:
        self.send(response_body={"body": encode_body(body), "end_of_stream": True})
        return self._body("response_body")

    def _body(self, part: str) -> bytes:
        body = b""
        while True:
            chunk = getattr(self.receive(), part).response.body_mutation.streamed_response
            if len(chunk.body) > 64_000:
                raise AssertionError(f"a chunk of {len(chunk.body)} bytes")
            body += chunk.body
            if chunk.end_of_stream:
                return bytes(body)


def _headers(fields: Headers) -> dict[str, object]:
    return {"headers": {"headers": [{"key": name, "raw_value": value.encode()} for name, value in fields]}}
