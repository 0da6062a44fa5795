"""Each limit can be set, and its error names it."""

import select
import socket
import time
from contextlib import suppress

import pytest

from harness.chat import chat_body, words
from harness.client import encode_request
from harness.messages import encode_event
from harness.mock_engine import DONE_EVENT, TOKEN_EVENT, Exchange
from harness.ports import HOST
from harness.processes import PATIENCE_S, wait_until

COMMENT = b": waiting\n\n"
REQUEST = encode_request(b"x" * 2000, headers=[("X-Padding", "x" * 2000)])


@pytest.mark.parametrize(
    ("key", "value", "sent", "status"),
    [
        ("head_size", "1KiB", REQUEST, 431),
        ("head_timeout", "1s", REQUEST[:20], 408),
        ("body_size", "1KiB", REQUEST, 413),
        ("body_timeout", "100ms", REQUEST[:-1], 408),
        ("all_bodies_size", "1KiB", REQUEST, 503),
        ("plain_first_byte_timeout", "100ms", REQUEST, 504),
        ("stream_first_byte_timeout", "100ms", encode_request(chat_body(stream=True)), 504),
        ("stream_timeout", "100ms", encode_request(chat_body(stream=True)), 504),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_error_names_its_limit(engine, start_limited, connect, key, value, sent, status):
    client = connect(start_limited(engine, **{key: value}))
    client.write(sent)

    reply = client.read_reply()

    assert reply.status == status
    assert f"limits.{key}" in reply.json()["error"]["message"]


@pytest.mark.parametrize(("key", "failures"), [("silence_timeout", 1), ("stream_timeout", 0)])
def test_a_stalled_stream_fails_visibly(engine, start_limited, connect, key, failures):
    gateway = start_limited(engine, **{key: "1s"})
    client = connect(gateway)
    exchange = engine.open_stream(client)

    assert f"limits.{key}".encode() in client.read_until_broken()
    assert exchange.closed.wait(PATIENCE_S)
    gateway.wait_until_idle()
    assert gateway.replicas()["default-1"]["failures"] == failures


def test_a_long_stream_and_a_long_silent_call_both_finish(engine, start_limited, connect):
    gateway = start_limited(engine, silence_timeout="1s", stream_first_byte_timeout="1s", hang_timeout="1ms")
    caller, streamer = connect(gateway), connect(gateway)
    caller.send(chat_body())
    silent = engine.next()
    stream = engine.open_stream(streamer)

    for _ in range(30):
        time.sleep(0.05)
        stream.send_chunk(TOKEN_EVENT)
    stream.send_chunk(DONE_EVENT)
    stream.end_stream()
    silent.reply()

    assert streamer.read_rest() == TOKEN_EVENT * 30 + DONE_EVENT
    assert caller.read_reply().status == 200


def test_a_client_that_does_not_read_is_dropped_without_blame(engine, start_limited, connect):
    gateway = start_limited(engine, silence_timeout="1s")
    exchange = engine.open_stream(connect(gateway))
    events = encode_event({"text": "x" * 1000}) * 64

    with suppress(OSError):
        for _ in range(2000):
            exchange.send_chunk(events)

    assert exchange.closed.wait(PATIENCE_S)
    wait_until(lambda: gateway.metrics().total("warmroute_requests_total"), "the request to be counted")
    assert gateway.metrics().total("warmroute_requests_total", outcome="cancelled") == 1


def test_a_trickling_sender_cannot_keep_its_memory(start_mocks, start_limited, connect):
    gateway = start_limited(start_mocks(1, Exchange.reply), body_timeout="500ms", all_bodies_size="3MiB")
    body = b"x" * 2_000_000
    sender = connect(gateway)
    sender.write(encode_request(body)[:-300])

    for _ in range(299):
        if select.select([sender.socket], [], [], 0.05)[0]:
            break
        sender.write(b"x")
    else:
        pytest.fail("the trickle kept its body alive")

    assert sender.read_reply().status == 408
    assert connect(gateway).call(body).status == 200


def test_large_bodies_leave_room_for_small_ones(engine, start_limited, connect, hold):
    gateway = start_limited(engine, all_bodies_size="1MiB")
    held = [hold(gateway, engine, b"x" * size) for size in (500_000, 417_000)]

    assert connect(gateway).call(b"x" * 50_000).status == 503
    held.append(hold(gateway, engine, b"x" * 1000))
    assert [len(exchange.request.body) for exchange in held] == [500_000, 417_000, 1000]


def test_a_replica_that_takes_no_connection_is_given_up(stack, start_gateway, connect):
    # With its backlog full, a listener leaves further connections unanswered.
    listener = stack.enter_context(socket.create_server((HOST, 0), backlog=0))
    stack.enter_context(socket.create_connection(listener.getsockname()))
    url = f"http://{HOST}:{listener.getsockname()[1]}"
    gateway = start_gateway([url], config="limits: {connect_timeout: 50ms}", ready=False)

    reply = connect(gateway).call(chat_body())

    assert reply.status == 503
    assert b"limits.connect_timeout" in reply.body


def test_an_idle_connection_to_a_replica_is_closed(engine, start_limited, connect):
    client = connect(start_limited(engine, backend_idle_timeout="1ms"))
    for _ in range(2):
        client.send(chat_body())
        exchange = engine.next()
        exchange.reply()
        client.read_reply()
        time.sleep(0.01)

    assert exchange.earlier_requests == 0


def test_the_index_levels_off_at_its_limit(start_mocks, start_gateway, connect):
    gateway = start_gateway(start_mocks(2, Exchange.reply).urls, config="limits: {index_size: 16KiB}")
    client = connect(gateway)

    for seed in range(400):
        client.call(chat_body(words(seed, 4000)))

    assert 0 < gateway.metrics().total("warmroute_index_bytes") <= 16 * 1024


@pytest.mark.parametrize("head_comes_first", [True, False])
def test_comments_keep_a_stream_open_until_its_first_token(engine, start_limited, connect, head_comes_first):
    client = connect(start_limited(engine, "--keep-open-interval", "100ms"))
    client.send(chat_body(stream=True))
    exchange = engine.next()
    if head_comes_first:
        exchange.start_stream()

    assert client.read_head().header("content-type") == "text/event-stream"
    assert [client.read_through(), client.read_through()] == [COMMENT, COMMENT]

    if not head_comes_first:
        exchange.start_stream()
    exchange.send_chunk(TOKEN_EVENT + DONE_EVENT)
    exchange.end_stream()
    assert client.read_rest().replace(COMMENT, b"") == TOKEN_EVENT + DONE_EVENT


def test_an_error_after_a_comment_arrives_as_an_event(start_mocks, start_limited, connect):
    fleet = start_mocks(2)
    client = connect(start_limited(fleet, "--keep-open-interval", "100ms"))
    client.send(chat_body(stream=True))
    client.read_head()

    fleet.next().reply(b"out of memory", 500)

    event = client.read_until_broken().replace(COMMENT, b"")
    assert event.startswith(b'data: {"error"')
    assert b"out of memory" in event
    assert fleet.request_counts() == [1, 0]


def test_an_engine_that_wants_a_key_everywhere_is_reported(engine, start_gateway):
    engine.engines[0].probe_handler = lambda exchange: exchange.reply(b"", 401)
    gateway = start_gateway(engine.urls)

    warning = wait_until(lambda: [w for w in gateway.status()["warnings"] if w["code"] == "key_refused"], "a warning")
    assert "401" in warning[0]["message"]


@pytest.mark.parametrize("metrics", [None, b"vllm:renamed_gauge 1\n"], ids=["missing", "renamed"])
def test_routing_goes_on_without_engine_metrics(start_mocks, start_gateway, connect, metrics):
    fleet = start_mocks(1, Exchange.reply)
    fleet.engines[0].metrics = metrics
    gateway = start_gateway(fleet.urls)

    wait_until(lambda: any(w["code"] == "no_engine_metrics" for w in gateway.status()["warnings"]), "a warning")
    assert connect(gateway).call(chat_body()).status == 200


def test_status_names_each_signal_that_an_engine_stops_giving(start_mocks, start_gateway, connect):
    fleet = start_mocks(1, Exchange.reply)
    engine = fleet.engines[0]
    whole = b'vllm:cache_config_info{block_size="16",num_gpu_blocks="1000"} 1\nvllm:num_requests_running 0\n'
    engine.metrics = whole
    gateway = start_gateway(fleet.urls, "--probe-interval", "50ms")

    def warning():
        return "".join(w["message"] for w in gateway.status()["warnings"] if w["code"] == "no_engine_metrics")

    for answer, words_of_warning in [
        (lambda _: None, "timed out"),
        (lambda exchange: exchange.reply(b"", 404), "status 404"),
        (Exchange.close, "closed"),
        (lambda exchange: exchange.reply(whole.replace(b"running", b"active")), "running requests"),
    ]:
        engine.metrics_handler = answer
        wait_until(lambda expected=words_of_warning: expected in warning(), words_of_warning)
        assert connect(gateway).call(chat_body()).status == 200
        assert gateway.replicas()["default-1"]["state"] == "up"

    engine.metrics_handler = None
    wait_until(lambda: not warning(), "the warning's end")
