"""Keep-alive and HTTP framing, towards clients and towards engines."""

import os
import time

import pytest

from harness import mock_engine
from harness.chat import chat_body
from harness.client import CHAT, encode_request
from harness.messages import encode_head
from harness.mock_engine import DONE_EVENT, TOKEN_EVENT, Exchange

HTTP_1_0_REQUEST = encode_head(f"POST {CHAT} HTTP/1.0", [("Content-Length", 2)]) + b"{}"


def round_trip(engine, client, text=b"next"):
    client.send(chat_body())
    exchange = engine.next()
    exchange.reply(text)
    reply = client.read_reply()
    assert (reply.status, reply.body) == (200, text)
    return exchange


def test_both_connections_are_kept_alive(engine, client):
    assert [round_trip(engine, client).earlier_requests for _ in range(4)] == [0, 1, 2, 3]


def test_both_connections_outlive_a_stream(engine, client):
    client.send(chat_body(stream=True))
    exchange = engine.next()
    exchange.start_stream()
    exchange.send_chunk(TOKEN_EVENT + DONE_EVENT)
    exchange.end_stream()
    client.read_reply()

    assert round_trip(engine, client).earlier_requests == 1


def test_a_client_that_asks_to_close_is_closed_while_the_engines_connection_stays(engine, gateway, client, connect):
    client.send(chat_body(), headers=[("Connection", "close")])
    engine.next().reply()

    assert client.read_reply().header("connection") == "close"
    assert client.was_closed()
    assert round_trip(engine, connect(gateway)).earlier_requests == 1


def test_an_engine_that_asks_to_close_is_closed_while_the_clients_connection_stays(engine, client):
    client.send(chat_body())
    engine.next().reply(headers=[("Connection", "close")])

    assert client.read_reply().header("connection") != "close"
    assert round_trip(engine, client).earlier_requests == 0


def test_pipelined_requests_are_answered_in_order(start_mocks, start_gateway, connect):
    echoes = start_mocks(2, lambda exchange: exchange.reply(exchange.request.body))
    client = connect(start_gateway(echoes.urls))
    bodies = [chat_body(f"question {number} " * 10**number) for number in (0, 3, 1, 2, 0)]

    client.write(b"".join(map(encode_request, bodies)))

    assert [client.read_reply().json() for _ in bodies] == bodies


def test_a_request_sent_during_the_previous_reply_is_not_mistaken_for_leaving(engine, client):
    client.send(b"first")
    first = engine.next()
    first.start_stream()
    first.send_chunk(TOKEN_EVENT)
    client.send(b"second")
    client.read_head()
    assert client.read_through() == TOKEN_EVENT
    first.send_chunk(DONE_EVENT)
    first.end_stream()

    assert client.read_rest() == DONE_EVENT
    assert engine.next().request.body == b"second"


def test_an_http_1_0_client_is_answered_and_closed(engine, client):
    client.write(HTTP_1_0_REQUEST)
    engine.next().reply(b"answer")

    assert client.read_reply().body == b"answer"
    assert client.was_closed()


def test_an_http_1_0_client_gets_a_stream_without_chunks(engine, client):
    client.write(HTTP_1_0_REQUEST)
    exchange = engine.next()
    exchange.start_stream()
    exchange.send_chunk(TOKEN_EVENT)
    exchange.send_chunk(DONE_EVENT)
    exchange.end_stream()

    reply = client.read_reply()
    assert not reply.is_chunked
    assert reply.body == TOKEN_EVENT + DONE_EVENT


@pytest.mark.parametrize(
    ("method", "status", "length"), [("HEAD", 200, "1234"), ("DELETE", 204, None), ("GET", 304, "1234")]
)
def test_a_reply_without_a_body_ends_at_its_head(engine, client, method, status, length):
    client.send(path="/v1/responses/resp_1", method=method)
    engine.next().write(encode_head(f"HTTP/1.1 {status} Fine", [("Content-Length", length)] if length else []))

    head = client.read_head()
    assert (head.status, head.header("content-length"), head.is_chunked) == (status, length, False)
    assert round_trip(engine, client).earlier_requests == 1


def test_an_interim_reply_is_not_taken_for_the_final_one(engine, client):
    client.send(chat_body())
    exchange = engine.next()
    exchange.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    exchange.reply(b"final")

    while (reply := client.read_reply()).status == 100:
        pass
    assert (reply.status, reply.body) == (200, b"final")


@pytest.mark.parametrize("version", ["HTTP/1.0", "HTTP/1.1"])
@pytest.mark.parametrize("content_type", ["application/json", "text/event-stream"])
def test_a_reply_that_ends_by_closing_arrives_whole(engine, client, version, content_type):
    body = TOKEN_EVENT * 300 + DONE_EVENT
    client.send(chat_body())
    exchange = engine.next()
    exchange.write(encode_head(f"{version} 200 OK", [("Content-Type", content_type)]) + body)
    exchange.close()

    assert client.read_reply().body == body


def test_an_engine_that_closes_idle_connections_causes_no_error(engine, gateway, client):
    for _ in range(5):
        round_trip(engine, client).close()

    assert engine.request_counts() == [5]
    assert gateway.replicas()["default-1"]["failures"] == 0


@pytest.mark.parametrize("drop", [Exchange.reset, Exchange.close])
def test_an_engine_that_drops_each_connections_second_request_causes_no_error(
    start_mocks, start_gateway, connect, drop
):
    fleet = start_mocks(1, lambda exchange: drop(exchange) if exchange.earlier_requests else exchange.reply())
    gateway = start_gateway(fleet.urls)
    client = connect(gateway)

    assert [client.call(chat_body()).status for _ in range(30)] == [200] * 30
    assert fleet.request_counts() == [1 + 2 * 29]
    assert gateway.replicas()["default-1"]["failures"] == 0


def test_bytes_after_a_replys_end_never_answer_the_next_request(engine, client):
    client.send(chat_body())
    engine.next().write(b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\na" * 2)
    assert client.read_reply().body == b"a"

    assert round_trip(engine, client).earlier_requests == 0


def test_any_number_of_interim_replies_may_come_before_the_final_one(engine, client):
    client.send(chat_body())
    exchange = engine.next()
    exchange.write(b"HTTP/1.1 102 Processing\r\n\r\n" * 40)
    exchange.reply(b"final")

    assert client.read_reply().body == b"final"
    assert round_trip(engine, client).earlier_requests == 1


def test_bytes_that_came_on_an_idle_connection_are_nobodys_reply(engine, client):
    round_trip(engine, client)
    idle = round_trip(engine, client)
    idle.reply(b"unasked")
    time.sleep(0.05)  # a connection in steady use is not checked

    assert round_trip(engine, client).earlier_requests == 0


def test_a_408_is_sent_again_only_from_a_reused_connection(engine, client):
    round_trip(engine, client)
    client.send(chat_body())
    engine.next().reply(b"reused", 408)
    engine.next().reply(b"fresh", 408)

    assert client.read_reply().body == b"fresh"


def test_an_upload_goes_on_after_a_100_that_nobody_asked_for(monkeypatch, engine, client):
    read_pieces = mock_engine.read_pieces

    def continue_first(stream, request, **options):
        if request.method == "POST":
            os.write(stream.fileno(), b"HTTP/1.1 100 Continue\r\n\r\n")
            time.sleep(0.1)  # lets the socket fill
        return read_pieces(stream, request, **options)

    monkeypatch.setattr(mock_engine, "read_pieces", continue_first)
    client.send(b"x" * 20_000_000, "/v1/audio/transcriptions")

    assert len(engine.next().request.body) == 20_000_000


def test_empty_lines_before_a_request_are_skipped(engine, client):
    client.write(b"\r\n" + encode_request(chat_body()) + b"\r\n")
    engine.next().reply()

    assert client.read_reply().status == 200
    round_trip(engine, client)
