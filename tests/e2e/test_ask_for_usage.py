"""With `ask_for_usage` the gateway learns a stream's usage, and the client sees the stream that it asked for."""

import json
import re

import pytest

from harness.chat import STREAM_WITH_USAGE, chat_body, words
from harness.client import CHAT, COMPLETIONS
from harness.messages import encode_body
from harness.mock_engine import DONE_EVENT, TOKEN_EVENT, Exchange

USAGE = b'"usage":{"prompt_tokens":100,"completion_tokens":2,"prompt_tokens_details":{"cached_tokens":64}}'
TIMINGS = b'"timings":{"cache_n":64,"prompt_n":36}'
FINISH = b'"choices":[{"finish_reason":"stop","index":0,"delta":{}}]'
TEXT_FINISH = b'"choices":[{"delta":{"content":"a"},"finish_reason":"stop"}]'
SYSTEM = rb'"system_fingerprint":"v1 \"}\\"'
ZEROS = b'"usage":{"prompt_tokens":0,"completion_tokens":0,"total_tokens":0}'
TEXT = b'"choices":[{"text":"a","finish_reason":null}]'


def event(*members):
    return b"data: {%s}\n\n" % b",".join(members)


USAGE_EVENT = event(b'"choices":[]', USAGE)
NULL_USAGE_EVENT = event(b'"choices":[{"delta":{"content":"a"}}]', b'"usage":null')
LAST_TEXT_EVENT = event(b'"choices":[{"delta":{"content":"a"},"finish_reason":"stop"}]', USAGE)
FILTER_EVENT = event(b'"choices":[]', b'"prompt_filter_results":[]', b'"usage":null')
ERROR_EVENT = event(b'"error":{"message":"x"}', USAGE)

# What the engine sends, and what the client should get where that differs.
STREAMS = {
    "usage event": (event(FINISH) + USAGE_EVENT, event(FINISH)),
    "no choices member": (event(USAGE), b""),
    "null usage": (FILTER_EVENT + NULL_USAGE_EVENT + USAGE_EVENT, FILTER_EVENT + NULL_USAGE_EVENT),
    "timings": (event(FINISH) + event(b'"choices":[]', USAGE, TIMINGS), event(FINISH, TIMINGS)),
    "system fingerprint": (event(TEXT_FINISH) + event(b'"choices":[]', USAGE, SYSTEM), event(TEXT_FINISH, SYSTEM)),
    "fingerprint on every event": (event(SYSTEM, FINISH) + event(SYSTEM, USAGE), event(SYSTEM, FINISH)),
    "null fingerprint": (event(FINISH) + event(b'"system_fingerprint":null', USAGE), event(FINISH)),
    "no finish event": (event(USAGE, SYSTEM, TIMINGS), b""),
    "zeros": (event(TEXT, ZEROS) + event(FINISH, ZEROS) + USAGE_EVENT, event(TEXT) + event(FINISH)),
    "crlf and comments": (b": a\r\n\r\n" + USAGE_EVENT.replace(b"\n", b"\r\n"), b": a\r\n\r\n"),
    "usage with text": (LAST_TEXT_EVENT, None),
    "usage with finish": (event(FINISH, USAGE), None),
    "usage with error": (ERROR_EVENT, None),
}


@pytest.fixture
def gateway(start_gateway, engine):
    return start_gateway(engine.urls, "--ask-for-usage")


def cached_tokens(gateway):
    gateway.wait_until_idle()
    return gateway.metrics().total("warmroute_cached_tokens_total")


def relay(engine, client, body, stream, piece_bytes=10_000):
    client.send(body)
    exchange = engine.next()
    exchange.start_stream()
    for start in range(0, len(stream), piece_bytes):
        exchange.send_chunk(stream[start : start + piece_bytes])
    exchange.end_stream()
    return client.read_reply().body


def test_the_option_is_spliced_in_and_the_reply_is_asked_for_uncompressed(engine, client):
    start = b'{ "stream_options": {"include_usage": %s}, "stream": true, "n": 1.0E0, "messages": [{"content": "\\u00e9 '
    end = words("long", 20_000).encode() + b'"}]}'

    client.send(start % b"false" + end, CHAT, [("accept-encoding", "gzip")])

    request = engine.next().request
    assert request.body == start % b"true" + end
    assert request.values("accept-encoding") == ["identity"]


@pytest.mark.parametrize(
    ("body", "path"),
    [
        (chat_body(), CHAT),
        ({"stream": True, "messages": 7}, CHAT),
        (chat_body(stream=True), "/v1/messages"),
        (chat_body(stream=True, n=2), CHAT),
        ({"model": "mock", "stream": True, "prompt": ["a", "b"]}, COMPLETIONS),
    ],
    ids=["plain", "unreadable", "another API", "two choices", "two prompts"],
)
def test_other_requests_pass_unchanged(engine, client, body, path):
    client.send(body, path, [("accept-encoding", "gzip")])

    request = engine.next().request
    assert (request.body, request.header("accept-encoding")) == (encode_body(body), "gzip")


@pytest.mark.parametrize("piece_bytes", [3, 10_000])
@pytest.mark.parametrize("name", STREAMS)
def test_only_the_usage_event_is_removed(engine, gateway, client, name, piece_bytes):
    sent, expected = STREAMS[name]

    received = relay(engine, client, chat_body(stream=True), TOKEN_EVENT + sent + DONE_EVENT, piece_bytes)

    assert received == TOKEN_EVENT + (sent if expected is None else expected) + DONE_EVENT
    assert cached_tokens(gateway) == 64


def test_a_client_that_asks_for_usage_gets_it(engine, client):
    stream = TOKEN_EVENT + USAGE_EVENT + DONE_EVENT

    assert relay(engine, client, chat_body(**STREAM_WITH_USAGE), stream) == stream


def test_a_finish_event_that_ends_the_stream_is_not_lost(engine, client):
    assert relay(engine, client, chat_body(stream=True), event(FINISH)) == event(FINISH)


def test_a_finish_event_comes_before_the_error_of_a_broken_stream(engine, client):
    client.send(chat_body(stream=True))
    exchange = engine.next()
    exchange.start_stream()
    exchange.send_chunk(TOKEN_EVENT + event(FINISH))
    exchange.close()

    client.read_head()
    assert client.read_until_broken().startswith(TOKEN_EVENT + event(FINISH) + b'data: {"error"')


def test_a_request_that_moves_to_a_pool_without_the_setting_is_restored(start_mocks, start_gateway, connect):
    fleet = start_mocks(2, Exchange.reply)
    pools = [
        {"name": "asks", "backends": fleet.urls[:1], "ask_for_usage": True},
        {"name": "plain", "backends": fleet.urls[1:]},
    ]
    gateway = start_gateway(config=json.dumps({"pools": pools}))
    gateway.process.wait_for(lambda: all(r["models"] for r in gateway.replicas().values()), "both pools were up")
    client = connect(gateway)
    client.call(chat_body(stream=True))

    fleet.engines[0].stop()
    client.call(chat_body(stream=True))

    assert [engine.requests[0].json() for engine in fleet.engines] == [
        chat_body(**STREAM_WITH_USAGE),
        chat_body(stream=True),
    ]


@pytest.mark.parametrize("path", [CHAT, COMPLETIONS])
def test_an_emulated_engines_hits_are_counted_and_its_stream_is_the_same(start_emulator, start_gateway, connect, path):
    urls = start_emulator(1, "--speed", 100).urls
    gateways = [start_gateway(urls), start_gateway(urls, "--ask-for-usage")]
    prompt = chat_body(words(1, 1000)) if path == CHAT else {"prompt": words(1, 1000)}
    body = prompt | {"model": "emulated", "stream": True, "max_tokens": 5}

    streams = [re.sub(rb'"id":"[^"]*"|"created":\d+', b"", connect(g).call(body, path).body) for g in gateways]

    assert streams[0] == streams[1]
    assert cached_tokens(gateways[0]) == 0
    assert cached_tokens(gateways[1]) > 950


def test_the_warning_about_missing_usage_names_the_setting(start_mocks, start_gateway, connect):
    gateway = start_gateway(start_mocks(1, Exchange.reply).urls)
    client = connect(gateway)

    for _ in range(50):
        client.call(chat_body("word " * 2000))

    (message,) = (w["message"] for w in gateway.status()["warnings"] if w["code"] == "no_cached_tokens")
    assert "ask_for_usage" in message
