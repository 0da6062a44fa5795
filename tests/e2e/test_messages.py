"""Anthropic's Messages API, as bytes on the wire. tests/interop has the SDK."""

import json

import pytest

from harness.chat import chat_body
from harness.messages import encode_event
from harness.mock_engine import Exchange

MESSAGES = "/v1/messages?beta=true"
USAGE = {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 1}


def event(kind, **members):
    return f"event: {kind}\n".encode() + encode_event({"type": kind, **members})


OPENING = event("message_start", message={"usage": USAGE}) + event(
    "content_block_delta", delta={"text": "message_stop"}
)


def begin_stream(client, engine):
    client.send(chat_body(stream=True), MESSAGES)
    exchange = engine.next()
    exchange.start_stream()
    exchange.send_chunk(OPENING)
    client.read_head()
    return exchange


def test_a_stream_passes_and_its_usage_counts(engine, gateway, client):
    exchange = begin_stream(client, engine)
    exchange.send_chunk(event("message_stop"))
    exchange.end_stream()

    assert client.read_rest() == OPENING + event("message_stop")
    metrics = gateway.metrics()
    assert (metrics.total("warmroute_prompt_tokens_total"), metrics.total("warmroute_cached_tokens_total")) == (100, 90)


@pytest.mark.parametrize("end", [Exchange.close, Exchange.end_stream])
def test_a_stream_without_its_stop_ends_in_a_named_error(engine, client, end):
    end(begin_stream(client, engine))

    name, data = client.read_until_broken().removeprefix(OPENING).split(b"\ndata: ")
    assert (name, json.loads(data)["error"]["type"]) == (b"event: error", "api_error")


@pytest.mark.parametrize("path", [MESSAGES, "/v1/messages/count_tokens"])
def test_our_errors_have_its_shape(start_mocks, start_gateway, connect, path):
    reply = connect(start_gateway(start_mocks([["a", "b"]]).urls)).call(chat_body(model="c"), path)

    assert (reply.status, reply.json()["type"], reply.json()["error"]["type"]) == (404, "error", "not_found_error")
    assert reply.json()["request_id"] == reply.header("request-id")


@pytest.mark.parametrize("removed", [False, True])
def test_the_billing_block_is_removed_only_on_request(engine, start_gateway, hold, removed):
    system = [{"type": "text", "text": "x-anthropic-billing-header: cch=1;"}, {"type": "text", "text": "Be brief."}]
    gateway = start_gateway(engine.urls, f"--remove-billing-block={removed}")

    assert hold(gateway, engine, chat_body(system=system), MESSAGES).request.json()["system"] == system[removed:]


def test_counting_tokens_warms_nothing(start_mocks, start_gateway, connect):
    client = connect(start_gateway(start_mocks(1, Exchange.reply).urls))
    client.call(chat_body(), "/v1/messages/count_tokens")

    assert [client.call(chat_body(), MESSAGES).header("x-warmroute-reason") for _ in range(2)] == ["cold", "warm"]
