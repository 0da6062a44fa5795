"""Token counts are read from replies as they pass."""

import pytest

from harness.chat import ask, chat_body, words
from harness.client import COMPLETIONS
from harness.messages import encode_body, encode_event
from harness.mock_engine import COMPLETION, DONE_EVENT, TOKEN_EVENT

USAGE = {"usage": {"prompt_tokens": 100, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 64}}}
TIMINGS = {"timings": {"cache_n": 64, "prompt_n": 36, "prompt_ms": 12.5, "predicted_n": 2}}
REPORTS = pytest.mark.parametrize("report", [USAGE, TIMINGS, USAGE | TIMINGS], ids=["usage", "timings", "both"])


def counted(gateway):
    gateway.wait_until_idle()
    metrics = gateway.metrics()
    return metrics.total("warmroute_prompt_tokens_total"), metrics.total("warmroute_cached_tokens_total")


def relay_in_chunks(engine, client, content_type, chunks):
    client.send(chat_body(stream=content_type == "text/event-stream"))
    exchange = engine.next()
    exchange.start_stream(content_type)
    for chunk in chunks:
        exchange.send_chunk(chunk)
    exchange.end_stream()
    assert client.read_reply().body == b"".join(chunks)


@REPORTS
def test_a_plain_reply_is_counted(engine, gateway, client, report):
    client.send(chat_body())
    engine.next().reply(COMPLETION | report)
    client.read_reply()

    assert counted(gateway) == (100, 64)
    replica = gateway.replicas()["default-1"]
    assert (replica["requests"], replica["prompt_tokens"], replica["cached_tokens"]) == (1, 100, 64)


@REPORTS
def test_a_stream_is_counted(engine, gateway, client, report):
    relay_in_chunks(
        engine, client, "text/event-stream", [TOKEN_EVENT, encode_event({"choices": []} | report), DONE_EVENT]
    )

    assert counted(gateway) == (100, 64)


def test_usage_repeated_on_every_event_is_counted_once(engine, gateway, client):
    relay_in_chunks(engine, client, "text/event-stream", [encode_event(USAGE)] * 3 + [DONE_EVENT])

    assert counted(gateway) == (100, 64)


@pytest.mark.parametrize(
    ("content_type", "body"),
    [("text/event-stream", encode_event(USAGE) + DONE_EVENT), ("application/json", encode_body(USAGE))],
)
def test_usage_split_across_chunks_is_counted(engine, gateway, client, content_type, body):
    relay_in_chunks(engine, client, content_type, [body[start : start + 3] for start in range(0, len(body), 3)])

    assert counted(gateway) == (100, 64)


def test_usage_at_the_end_of_a_long_reply_is_counted(engine, gateway, client):
    client.send({"model": "mock", "prompt": "Hello"}, COMPLETIONS)
    engine.next().reply({"choices": [{"text": words("answer", 40_000)}]} | USAGE)
    client.read_reply()

    assert counted(gateway) == (100, 64)


def test_a_model_that_writes_about_usage_is_not_believed(engine, gateway, client):
    event = encode_event({"choices": [{"delta": {"content": encode_body(USAGE).decode()}}], "usage": None})
    relay_in_chunks(engine, client, "text/event-stream", [event, DONE_EVENT])

    assert counted(gateway) == (0, 0)


def test_the_totals_are_those_that_clients_were_told(start_emulator, start_gateway):
    gateway = start_gateway(start_emulator(2, "--speed", 100).urls)

    answers = [ask(gateway.port, words(number % 3, 1000), words(number, 50)) for number in range(9)]

    told = sum(answer.prompt_tokens for answer in answers), sum(answer.cached_tokens for answer in answers)
    assert counted(gateway) == told
    assert told[1] > 5900
