"""Events are relayed as they complete, at the reader's pace, and a broken stream looks broken."""

import gzip
import select
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.chat import chat_body
from harness.client import CHAT, COMPLETIONS
from harness.messages import encode_chunk, encode_event, encode_head
from harness.mock_engine import DONE_EVENT, TOKEN_EVENT, Exchange

HALF_EVENT = b'data: {"choices":[{"delta":{"content":"unfinished'
LAST_EVENTS = {
    "/v1/responses": encode_event({"type": "response.completed", "response": {}}),
    "/v1/messages": encode_event({"type": "message_stop"}),
}


@pytest.fixture
def stream(engine, client):
    return engine.open_stream(client)


@pytest.mark.parametrize("headers", [[], [("Accept-Encoding", "gzip")]], ids=["identity", "accepts-gzip"])
@pytest.mark.parametrize("path", [CHAT, COMPLETIONS, *LAST_EVENTS, "/generate"])
def test_each_event_arrives_before_the_next_is_sent(engine, client, path, headers):
    client.send(chat_body(prompt="Hello", stream=True), path, headers)
    exchange = engine.next()
    exchange.start_stream("text/event-stream; charset=utf-8")
    exchange.send_chunk(TOKEN_EVENT)
    assert client.read_head().header("content-encoding") is None
    assert client.read_through() == TOKEN_EVENT

    for event in [*(encode_event({"number": number}) for number in range(5)), LAST_EVENTS.get(path, DONE_EVENT)]:
        exchange.send_chunk(event)
        assert client.read_through() == event
    exchange.end_stream()
    assert client.read_rest() == b""


@pytest.mark.parametrize(
    "event", [b"data: a\r\n\r\n", b"data: a\r\r", b": comment\n\n", b"event: e\nid: 1\ndata: a\ndata: b\n\n"]
)
def test_every_form_of_event_is_relayed_at_once(stream, client, event):
    stream.send_chunk(event)

    assert client.read_through(event) == event


def test_an_event_in_pieces_arrives_when_it_completes(stream, client):
    for byte in TOKEN_EVENT:
        stream.send_chunk(bytes([byte]))

    assert client.read_through() == TOKEN_EVENT


def test_an_event_larger_than_any_buffer_arrives_whole(stream, client):
    event = encode_event({"logprobs": "x" * 3_000_000})
    with ThreadPoolExecutor() as pool:
        pool.submit(stream.send_chunk, event)
        assert client.read_through() == event


def test_a_clean_end_delivers_a_last_event_that_lacks_its_blank_line(stream, client):
    stream.send_chunk(b"data: [DONE]\n")
    stream.end_stream()

    assert client.read_rest() == b"data: [DONE]\n"


@pytest.mark.parametrize(
    ("content_type", "headers", "piece"),
    [
        ("application/x-ndjson", [], b'{"token":"a"}\n'),
        ("text/event-stream", [("Content-Encoding", "gzip")], gzip.compress(TOKEN_EVENT, mtime=0)),
    ],
    ids=["json-lines", "compressed-events"],
)
def test_a_stream_without_visible_events_is_relayed_as_it_comes(engine, client, content_type, headers, piece):
    client.send(chat_body(stream=True))
    exchange = engine.next()
    exchange.start_stream(content_type, headers)
    exchange.send_chunk(piece)
    client.read_head()

    assert client.read_through(piece) == piece


@pytest.mark.parametrize("drop", [Exchange.close, Exchange.reset])
def test_a_broken_stream_never_ends_cleanly_and_is_not_retried(engine, stream, client, drop):
    drop(stream)

    assert b"[DONE]" not in client.read_until_broken()
    assert engine.request_counts() == [1]


def test_half_an_event_is_never_relayed(stream, client):
    stream.send_chunk(TOKEN_EVENT + HALF_EVENT)
    assert client.read_through() == TOKEN_EVENT
    stream.close()

    assert b"unfinished" not in client.read_until_broken()


def test_a_stream_with_damaged_chunks_never_ends_cleanly(stream, client):
    stream.write(b"not a size\r\n" + DONE_EVENT)

    assert b"[DONE]" not in client.read_until_broken()


def test_a_plain_reply_that_is_cut_short_never_ends_cleanly(engine, client):
    client.send(chat_body())
    exchange = engine.next()
    exchange.write(encode_head("HTTP/1.1 200 OK", [("Content-Length", 100_000)]) + b"the start")
    client.read_head()
    exchange.close()

    assert client.read_until_broken() == b"the start"


def test_a_slow_reader_holds_the_engine_back_and_loses_nothing(stream, client):
    events = encode_event({"text": "x" * 1000}) * 64
    chunk = encode_chunk(events)
    more_than_sockets_hold = 100_000_000
    sent = 0
    while sent < more_than_sockets_hold and select.select([], [stream.connection], [], 0.3)[1]:
        sent += stream.connection.send(chunk[sent % len(chunk) :], socket.MSG_DONTWAIT)
    assert sent < more_than_sockets_hold

    with ThreadPoolExecutor() as pool:
        rest = pool.submit(client.read_rest)
        stream.write(chunk[sent % len(chunk) :])
        stream.send_chunk(DONE_EVENT)
        stream.end_stream()
        assert rest.result() == events * (sent // len(chunk) + 1) + DONE_EVENT


def test_an_error_status_labelled_as_events_arrives_unchanged(engine, client):
    client.send(chat_body(stream=True))
    engine.next().reply(b'{"message":"too long"}', 400, [("Content-Type", "text/event-stream")])

    reply = client.read_reply()
    assert (reply.status, reply.body) == (400, b'{"message":"too long"}')


@pytest.mark.parametrize("line_end", [b"", b"\n"])
def test_a_last_error_that_lacks_its_blank_line_arrives_as_an_event(stream, client, line_end):
    error = b'data: {"error":{"message":"out of memory"}}'
    stream.send_chunk(error + line_end)
    stream.end_stream()

    assert client.read_rest() == error + b"\n\n"


def test_half_an_error_is_never_relayed(stream, client):
    stream.send_chunk(b'data: {"error":{"message":"unfinished \\"}}')
    stream.end_stream()

    assert b"unfinished" not in client.read_until_broken()
