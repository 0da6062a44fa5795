"""Huge requests, in the shapes that give a gateway the most to do, and the settings that each needs."""

import gzip
import json
from collections.abc import Callable
from dataclasses import dataclass, field

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness.chat import Json, chat_body, message, words
from harness.client import CHAT, COMPLETIONS, encode_request
from harness.messages import LAST_CHUNK, encode_chunk, encode_head

BODY_BYTES = 60_000_000
CHUNK_BYTES = 16_384
KEY = "the-key-of-the-benchmark"  # in the variable KEY
HEADERS = [("Authorization", f"Bearer {KEY}"), ("x-bench-events", "1")]


@dataclass(frozen=True)
class Shape:
    request: Callable[[], bytes]
    settings: Json = field(default_factory=dict)
    pool: Json = field(default_factory=dict)


def _filled(body: Json, piece: str) -> bytes:
    """Repeats a piece of JSON in place of the body's @."""
    start, end = json.dumps({**body, "model": "bench", "stream": True, "temperature": 0}).split("@")
    return (start + piece * (BODY_BYTES // len(piece)) + end).encode()


def _text() -> bytes:
    return _filled(chat_body("@"), words("long", 20_000) + "\\n")


def text() -> bytes:
    return encode_request(_text(), headers=HEADERS)


def escapes() -> bytes:
    return encode_request(_filled(chat_body("@"), json.dumps("日本語 запрос ")[1:-1]), headers=HEADERS)


def messages() -> bytes:
    body = _filled(chat_body(message("user", "@")), 'Go on."}, {"role": "user", "content": "')
    return encode_request(body, headers=HEADERS)


def token_ids() -> bytes:
    body = _filled({"prompt": "@"}, "48213,907,15,").replace(b'"prompt": "', b'"prompt": [').replace(b',",', b",1],")
    return encode_request(body, COMPLETIONS, HEADERS)


def chunked() -> bytes:
    body = _text()
    fields = [("Host", "gateway.test"), ("Content-Type", "application/json"), ("Transfer-Encoding", "chunked")]
    chunks = (encode_chunk(body[start : start + CHUNK_BYTES]) for start in range(0, len(body), CHUNK_BYTES))
    return b"".join([encode_head(f"POST {CHAT} HTTP/1.1", fields + HEADERS), *chunks, LAST_CHUNK])


def gzipped() -> bytes:
    return encode_request(gzip.compress(_text(), 1), headers=[*HEADERS, ("Content-Encoding", "gzip")])


def signed() -> bytes:
    body = _text()
    request = AWSRequest("POST", f"http://gateway.test{CHAT}", data=body)
    SigV4Auth(Credentials("BENCH", KEY), "sagemaker", "eu-north-1").add_auth(request)
    return encode_request(body, headers=[*request.headers.items(), *HEADERS[1:]])


_TENANT = {"name": "team", "api_key_env": "KEY", "access_keys": [{"id": "BENCH", "secret_env": "KEY"}]}
_CACHE = {"response_cache": {"ttl": "1m"}}

SHAPES = {
    "text": Shape(text),
    "escapes": Shape(escapes),
    "messages": Shape(messages),
    "token-ids": Shape(token_ids),
    "chunked": Shape(chunked),
    "gzip": Shape(gzipped),
    "tenant-and-usage": Shape(text, {"tenants": [_TENANT]}, {"ask_for_usage": True}),
    "signed": Shape(signed, {"tenants": [_TENANT]}),
    "response-cache": Shape(text, pool=_CACHE),
    "messages-with-all": Shape(messages, {"tenants": [_TENANT]}, {"ask_for_usage": True, **_CACHE}),
}
