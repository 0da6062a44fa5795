"""The engine receives the client's bytes, and the client the engine's."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.chat import chat_body, words
from harness.client import CHAT, COMPLETIONS, encode_request
from harness.messages import LAST_CHUNK, encode_body, encode_chunk, encode_head
from harness.mock_engine import TOKEN_EVENT

UNUSUAL_BODIES = {
    "invented-fields": b'{"model":"mock","x_new":{"a":[1,{}]},"messages":[{"role":"user","content":"a","mood":3}]}',
    "invented-role": b'{"model":"mock","messages":[{"role":"narrator","content":"a"}]}',
    "invented-part": b'{"model":"mock","messages":[{"role":"user","content":[{"type":"smell","smell":[7]}]}]}',
    "tool-without-parameters": b'{"model":"mock","messages":[],"tools":[{"type":"function","function":{"name":"f"}}]}',
    "null-stream": b'{"model":"mock","stream":null,"messages":[{"role":"user","content":null}]}',
    "nan": b'{"model":"mock","temperature":NaN,"messages":[{"role":"user","content":"a"}]}',
    "lone-surrogate": rb'{"model":"mock","messages":[{"role":"user","content":"a\ud83d b"}]}',
    "unsorted-keys": b'{"response_format":{"schema":{"z":{},"a":{},"m":{}}},"messages":[],"model":"mock"}',
    "numbers": b'{"model":"mock","top_p":1.0,"seed":12345678901234567890,"min_p":1E-2,"messages":[]}',
    "escapes": rb'{"\u006dodel":"mock","messages":[{"role":"user","content":"\u00e9\/\uD83D\uDE00\n"}]}',
    "white-space": b' {\r\n\t"model" : "mock" ,\n "messages" : [ ]\n}\n',
    "repeated-key": b'{"model":"mock","messages":[],"messages":[{"role":"user","content":"a"}]}',
    "invalid-utf8": b'{"model":"mock","messages":[{"role":"user","content":"\xff\xfe"}]}',
    "deep-nesting": b'{"model":"mock","messages":[{"content":' + b"[" * 5000 + b"]" * 5000 + b"}]}",
    "cut-short": b'{"model":"mock","messages":[{"role":"us',
    "not-json": bytes(range(256)),
    "empty": b"",
}


def body_of(size):
    return encode_body(chat_body(words(size, size // 5)))


def post_head(*headers):
    return encode_head(f"POST {CHAT} HTTP/1.1", [("Host", "gateway.test"), *headers])


def send_sized(client, body):
    client.send(body)


def send_chunked(client, body):
    client.write(post_head(("Transfer-Encoding", "chunked")))
    step = len(body) // 37
    for start in range(0, len(body), step):
        client.write(encode_chunk(body[start : start + step]))
    client.write(LAST_CHUNK)


def send_after_continue(client, body):
    client.write(post_head(("Expect", "100-continue"), ("Content-Length", len(body))))
    assert client.read_head().status == 100
    client.write(body)


@pytest.mark.parametrize("name", UNUSUAL_BODIES)
def test_an_unusual_body_passes_byte_for_byte_in_both_directions(engine, client, name):
    body = UNUSUAL_BODIES[name]
    for path in (CHAT, COMPLETIONS):
        client.send(body, path)
        exchange = engine.next()
        assert exchange.request.body == body
        exchange.reply(body)
        reply = client.read_reply()
        assert (reply.status, reply.body) == (200, body)


def test_an_unreadable_body_is_routed_by_load_and_counted(engine, gateway, client):
    client.send(b"no JSON")
    engine.next().reply()

    assert client.read_reply().header("x-warmroute-reason") == "load"
    gateway.wait_until_idle()
    assert gateway.metrics().total("warmroute_unreadable_requests_total") == 1


@pytest.mark.parametrize("send", [send_sized, send_chunked, send_after_continue])
def test_large_bodies_arrive_whole(engine, client, send):
    for size in (40_000, 3_000_000, 30_000_000):
        body = body_of(size)
        send(client, body)
        exchange = engine.next()
        assert exchange.request.body == body
        exchange.reply()
        reply = client.read_reply()
        assert (reply.status, reply.header("x-warmroute-reason")) == (200, "cold")


def test_chunk_extensions_and_trailers_stay_out_of_the_body(engine, client):
    client.write(post_head(("Transfer-Encoding", "chunked")) + b"1;a=b\r\n{\r\n1\r\n}\r\n0\r\nX-Sum: 1\r\n\r\n")

    assert engine.next().request.body == b"{}"


def test_a_request_may_arrive_a_byte_at_a_time(engine, client):
    body = encode_body(chat_body())
    for byte in encode_request(body):
        client.write(bytes([byte]))

    assert engine.next().request.body == body


@pytest.mark.parametrize("chunked", [False, True], ids=["sized", "chunked"])
def test_a_20_mb_reply_arrives_whole(engine, client, chunked):
    body = random.Random(1).randbytes(20_000_000)
    client.send(chat_body())
    exchange = engine.next()

    with ThreadPoolExecutor() as pool:
        reply = pool.submit(client.read_reply)
        if chunked:
            exchange.start_stream("application/json")
            exchange.send_chunk(body)
            exchange.end_stream()
        else:
            exchange.reply(body)
        assert reply.result().body == body


def test_a_small_stream_and_a_probe_go_on_beside_150_large_uploads(engine, gateway, client, connect):
    client.send(chat_body(stream=True))
    stream = engine.next()
    stream.start_stream()
    stream.send_chunk(TOKEN_EVENT)
    client.read_head()
    client.read_through()
    body = body_of(220_000)
    request = encode_request(body)
    uploaders = [connect(gateway) for _ in range(150)]

    for part in (request[:110_000], request[110_000:]):
        for uploader in uploaders:
            uploader.write(part)
            stream.send_chunk(TOKEN_EVENT)
            assert client.read_through() == TOKEN_EVENT
        assert gateway.admin("/healthz")[0] == 200

    for exchange in [engine.next() for _ in uploaders]:
        assert exchange.request.body == body
        exchange.reply()
    assert {uploader.read_reply().status for uploader in uploaders} == {200}
