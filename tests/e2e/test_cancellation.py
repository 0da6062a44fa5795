"""A client that leaves cancels the engine's work, and nobody is blamed."""

import socket

import pytest

from harness.chat import chat_body
from harness.client import encode_request
from harness.mock_engine import TOKEN_EVENT, Exchange
from harness.processes import PATIENCE_S, wait_until


@pytest.mark.parametrize("stage", ["plain-call", "before-headers", "silent-prefill", "mid-stream"])
def test_the_engine_sees_the_client_leave_with_no_retry_and_no_blame(start_mocks, start_gateway, connect, stage):
    fleet = start_mocks(2)
    gateway = start_gateway(fleet.urls)
    client = connect(gateway)
    client.send(chat_body(stream=stage != "plain-call"))
    exchange = fleet.next()
    if stage in ("silent-prefill", "mid-stream"):
        exchange.start_stream()
    if stage == "mid-stream":
        exchange.send_chunk(TOKEN_EVENT)
        client.read_head()
        client.read_through()

    client.close()

    # The engine stays silent, so no failed write can be what tells the gateway.
    assert exchange.closed.wait(PATIENCE_S)
    gateway.wait_until_idle()
    assert sum(fleet.request_counts()) == 1
    assert [(r["state"], r["failures"]) for r in gateway.replicas().values()] == [("up", 0)] * 2


def test_leaving_is_noticed_on_connections_that_have_served_before(engine, client):
    client.send(chat_body())
    engine.next().reply()
    client.read_reply()
    client.send(chat_body())
    exchange = engine.next()

    client.close()

    assert exchange.closed.wait(PATIENCE_S)
    assert engine.request_counts() == [2]


def test_a_client_that_leaves_right_after_sending_leaves_no_work_behind(engine, gateway, connect):
    for _ in range(20):
        client = connect(gateway)
        client.send(chat_body())
        client.close()
    last = connect(gateway)
    last.send(b"last")
    while (exchange := engine.next()).request.body != b"last":
        assert exchange.closed.wait(PATIENCE_S)
    exchange.reply()

    assert last.read_reply().status == 200
    gateway.wait_until_idle()


def test_half_a_request_never_reaches_an_engine(start_mocks, start_gateway, connect):
    fleet = start_mocks(1, Exchange.reply)
    gateway = start_gateway(fleet.urls, "--threads", 1)
    leaver = connect(gateway)
    leaver.write(encode_request(chat_body())[:-5])
    leaver.close()

    assert connect(gateway).call(chat_body()).status == 200
    assert fleet.request_counts() == [1]


def test_an_emulated_engine_stops_generating(start_emulator, start_gateway, connect):
    emulator = start_emulator()
    client = connect(start_gateway(emulator.urls))
    client.send(chat_body(model="emulated", max_tokens=20_000))
    wait_until(lambda: emulator.metrics().total("vllm:num_requests_running") == 1, "the request to run")

    client.close()

    wait_until(lambda: emulator.metrics().total("vllm:num_requests_running") == 0, "the request to stop")


def test_an_abandoned_upload_is_not_an_error_of_the_gateway(gateway, client):
    client.write(encode_request(chat_body())[:-5])
    client.socket.shutdown(socket.SHUT_WR)
    client.read_reply()

    assert gateway.metrics().total("warmroute_errors_total") == 0
