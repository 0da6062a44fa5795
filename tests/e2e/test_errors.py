"""Engines' errors pass unchanged; our own have OpenAI's shape."""

from contextlib import suppress

import pytest

from harness.chat import chat_body
from harness.client import CHAT
from harness.messages import encode_chunk
from harness.mock_engine import Exchange
from harness.processes import unused_url

POST = f"POST {CHAT} HTTP/1.1\r\nHost: gateway.test\r\n".encode()
JSON = ("Content-Type", "application/json")
MIB = 1 << 20

BAD_FRAMING = {
    "not-http": b"hello there\r\n\r\n",
    "length-is-no-number": POST + b"Content-Length: two\r\n\r\n{}",
    "negative-length": POST + b"Content-Length: -2\r\n\r\n{}",
    "two-lengths": POST + b"Content-Length: 2\r\nContent-Length: 3\r\n\r\n{} ",
    "length-then-chunked": POST + b"Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "chunked-then-length": POST + b"Transfer-Encoding: chunked\r\nContent-Length: 5\r\n\r\n0\r\n\r\n",
    "unknown-coding": POST + b"Transfer-Encoding: gzip\r\n\r\n{}",
    "chunked-is-not-last": POST + b"Transfer-Encoding: chunked, gzip\r\nContent-Length: 2\r\n\r\n{}",
    "bad-chunk-size": POST + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n{}\r\n0\r\n\r\n",
    "space-before-colon": POST + b"Content-Length : 2\r\n\r\n{}",
}


def assert_own_error(reply, *statuses):
    assert reply.status in statuses
    assert reply.header("content-type").startswith("application/json")
    error = reply.json()["error"]
    assert error.keys() >= {"message", "type", "param", "code"}
    assert error["message"]
    assert error["type"]


@pytest.mark.parametrize(
    ("status", "headers", "body"),
    [
        (400, [JSON], b'{"object": "error", "message": "too long",  "code": 400}'),
        (401, [JSON, ("WWW-Authenticate", "Bearer")], b'{"error":"Unauthorized"}'),
        (429, [JSON, ("Retry-After", "7")], b'{"error":{"message":"slow down"}}'),
        (500, [("Content-Type", "text/html")], b"<h1>Oops</h1>"),
        (503, [("Content-Type", "text/plain")], b"Loading model"),
    ],
    ids=["400", "401", "429", "500", "503"],
)
def test_an_engines_error_arrives_unchanged(start_mocks, start_gateway, connect, status, headers, body):
    fleet = start_mocks(2, lambda exchange: exchange.reply(body, status, headers))
    client = connect(start_gateway(fleet.urls))

    for stream in (False, True):
        reply = client.call(chat_body(stream=stream))
        assert (reply.status, reply.body) == (status, body)
        assert [field for field in reply.headers if field in headers] == headers


@pytest.mark.parametrize("name", BAD_FRAMING)
def test_bad_framing_gets_400_and_reaches_no_engine(engine, client, name):
    client.write(BAD_FRAMING[name])

    assert_own_error(client.read_reply(), 400)
    assert client.was_closed()
    assert engine.request_counts() == [0]


@pytest.mark.parametrize("expect", [b"", b"Expect: 100-continue\r\n"], ids=["unasked", "asking-first"])
def test_a_body_declared_over_64_mib_gets_413_before_it_is_sent(client, expect):
    client.write(POST + expect + b"Content-Length: %d\r\n\r\n" % (64 * MIB + 1))

    assert_own_error(client.read_reply(), 413)


def test_a_client_that_sends_an_oversized_body_before_reading_still_sees_413(client):
    with suppress(ConnectionError):
        client.send(b" " * (64 * MIB + 1))

    assert_own_error(client.read_reply(), 413)


def test_a_chunked_body_gets_413_once_it_passes_64_mib(engine, client):
    client.write(POST + b"Transfer-Encoding: chunked\r\n\r\n")
    with suppress(ConnectionError):
        for _ in range(65):
            client.write(encode_chunk(b" " * MIB))

    assert_own_error(client.read_reply(), 413)
    assert engine.request_counts() == [0]


def test_a_body_of_exactly_64_mib_passes(engine, client):
    client.send(b" " * (64 * MIB), "/v1/audio/transcriptions")

    assert len(engine.next().request.body) == 64 * MIB


def test_a_head_under_64_kib_passes_and_one_over_gets_431(engine, client):
    padding = [(f"X-Padding-{number}", "x" * 1000) for number in range(66)]
    client.send(chat_body(), headers=padding[:60])
    engine.next().reply()
    assert client.read_reply().status == 200

    assert_own_error(client.call(chat_body(), headers=padding), 431)


def test_with_no_replica_up_the_answer_is_503(start_gateway, connect):
    client = connect(start_gateway([unused_url(), unused_url()], ready=False))

    assert_own_error(client.call(chat_body()), 503)
    assert_own_error(client.call(path="/version"), 503)


def test_when_every_replica_has_just_gone_the_error_shows_no_address(engine, client):
    engine.close()

    reply = client.call(chat_body())

    assert_own_error(reply, 502, 503)
    assert str(engine.engines[0].port).encode() not in reply.body


@pytest.mark.parametrize(
    "fault",
    [Exchange.close, Exchange.reset, lambda exchange: exchange.write(b"220 this is no web server\r\n\r\n")],
    ids=["closes", "resets", "speaks-no-http"],
)
def test_an_engine_that_gives_no_reply_causes_502_and_is_blamed(start_mocks, start_gateway, connect, fault):
    gateway = start_gateway(start_mocks(1, fault).urls)

    assert_own_error(connect(gateway).call(chat_body()), 502)
    gateway.wait_until_idle()
    assert gateway.replicas()["default-1"]["failures"] >= 1
