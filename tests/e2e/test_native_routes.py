"""The engines' own routes, where they fail. Real engines serve them in tests/interop."""

import json

import pytest

from harness.client import call
from harness.messages import encode_event
from harness.mock_engine import Exchange

NDJSON = "application/x-ndjson"
CHAT = {"model": "mock", "messages": [{"role": "user", "content": "Hi"}]}
LINE = b'{"message":{"role":"assistant","content":"a"},"done":false}\n'
LAST_LINE = b'{"done":true,"done_reason":"stop","prompt_eval_count":9,"eval_count":2}'


def outcomes(gateway):
    gateway.wait_until_idle()
    metrics = gateway.metrics()
    counts = {name: metrics.total("warmroute_requests_total", outcome=name) for name in ("served", "broken")}
    return {name: count for name, count in counts.items() if count}


@pytest.fixture
def lines(engine, client):
    client.send(CHAT, "/api/chat")
    exchange = engine.next()
    exchange.start_stream(NDJSON)
    exchange.send_chunk(LINE)
    assert client.read_head().header("content-type") == NDJSON
    assert client.read_through(b"\n") == LINE
    return exchange


@pytest.mark.parametrize("last", [LAST_LINE, LAST_LINE + b"\n"])
def test_lines_pass_as_they_are(gateway, client, lines, last):
    lines.send_chunk(last)
    lines.end_stream()

    assert client.read_rest() == last
    assert outcomes(gateway) == {"served": 1}


@pytest.mark.parametrize("end", [Exchange.close, Exchange.end_stream])
def test_lines_that_stop_early_end_in_a_line_with_an_error(gateway, client, lines, end):
    lines.send_chunk(LINE[:20])
    end(lines)

    assert isinstance(json.loads(client.read_until_broken())["error"], str)
    assert outcomes(gateway) == {"broken": 1}


@pytest.mark.parametrize(
    ("path", "event"),
    [
        ("/completion", {"content": "a", "stop": False}),
        ("/generate", {"text": "a", "meta_info": {"finish_reason": None}}),
        ("/inference/v1/generate", {"choices": [{"token_ids": [1], "finish_reason": None}]}),
    ],
)
def test_events_that_stop_early_end_in_an_error(gateway, engine, client, path, event):
    client.send({"prompt": "a", "text": "a", "token_ids": [1], "stream": True}, path)
    exchange = engine.next()
    exchange.start_stream()
    exchange.send_chunk(encode_event(event))
    client.read_head()
    assert client.read_through() == encode_event(event)
    exchange.end_stream()

    assert client.read_until_broken().startswith(b'data: {"error"')
    assert outcomes(gateway) == {"broken": 1}


def test_an_error_before_the_first_line_moves_to_another_replica(start_mocks, start_limited, connect):
    fleet = start_mocks(2)
    client = connect(start_limited(fleet).wait_until_all_usable())
    client.send(CHAT, "/api/chat")
    for line in (b'{"error":"the runner has stopped"}\n', LINE + LAST_LINE):
        exchange = fleet.next()
        exchange.start_stream(NDJSON)
        exchange.send_chunk(line)
        exchange.end_stream()

    assert client.read_reply().body == LINE + LAST_LINE


def test_no_comment_keeps_a_stream_of_lines_open(engine, start_gateway, connect):
    gateway = start_gateway(engine.urls, "--threads", 1, config="keep_open_interval: 1s")
    for_lines, for_events = connect(gateway), connect(gateway)
    for_lines.send(CHAT, "/api/chat")
    exchange = engine.next()
    for_events.send(CHAT | {"stream": True})
    for_events.read_head()
    assert for_events.read_through() == b": waiting\n\n"

    exchange.start_stream(NDJSON)
    exchange.send_chunk(LINE + LAST_LINE)
    exchange.end_stream()
    assert for_lines.read_reply().body == LINE + LAST_LINE


def test_a_container_gets_the_path_that_was_asked_for(start_mocks, start_gateway):
    fleet = start_mocks(1, Exchange.reply)
    [engine] = fleet.engines
    engine.probe_handler = lambda exchange: exchange.reply(b"", 200 if exchange.request.target == "/ping" else 404)
    gateway = start_gateway(fleet.urls).wait_until_all_usable()

    for path in ("/v1/completions", "/generate"):
        call(gateway.port, {"prompt": "Hi", "text": "Hi"}, path)

    assert [request.target for request in engine.requests] == ["/invocations", "/generate"]


def test_own_errors_have_the_shape_that_ollamas_clients_read(start_mocks, start_gateway):
    gateway = start_gateway(start_mocks([["a", "b"]]).urls)

    reply = call(gateway.port, CHAT, "/api/chat")

    assert (reply.status, reply.json()["code"]) == (404, "model_not_found")
    assert "mock" in reply.json()["error"]
