"""Which headers pass, which are dropped, and which the gateway adds."""

import pytest

from harness.chat import chat_body, words
from harness.mock_engine import Exchange
from harness.processes import unused_url

END_TO_END = [
    ("Authorization", "Bearer client-key"),
    ("X-Twice", "first"),
    ("x-MiXed-Case", 'a,  b; c="d"'),
    ("X-Twice", "second"),
    ("X-Empty", ""),
    ("X-Latin", "caf\xe9"),
    ("Set-Cookie", "a=1"),
    ("Set-Cookie", "b=2"),
]
HOP_BY_HOP = [
    ("Connection", "keep-alive, X-This-Hop"),
    ("X-This-Hop", "1"),
    ("Keep-Alive", "timeout=77"),
    ("Proxy-Connection", "keep-alive"),
    ("TE", "trailers"),
    ("Upgrade", "h2c"),
]
ROUTING_HEADERS = ["x-warmroute-replica", "x-warmroute-reason", "x-warmroute-expected-cached-tokens"]


def test_end_to_end_headers_keep_their_spelling_order_and_repeats(engine, client):
    client.send(chat_body(), headers=END_TO_END)
    exchange = engine.next()
    exchange.reply(headers=END_TO_END)

    for received in (exchange.request, client.read_reply()):
        assert [field for field in received.headers if field in END_TO_END] == END_TO_END


def test_hop_by_hop_headers_are_dropped_in_both_directions(engine, client):
    client.send(chat_body(), headers=HOP_BY_HOP)
    exchange = engine.next()
    exchange.reply(headers=HOP_BY_HOP)

    for received in (exchange.request, client.read_reply()):
        assert [name for name, value in HOP_BY_HOP if value in received.values(name)] == []


def test_connection_may_name_thousands_of_headers(engine, client):
    names = [f"h{number:x}" for number in range(4000)]
    named = ("Connection", ",".join(names[::2]).upper())
    client.send(chat_body(), headers=[named, *((name, "") for name in names)])

    assert [name for name, value in engine.next().request.headers if not value] == names[1::2]


def test_naming_content_length_as_hop_by_hop_does_not_unframe_the_body(engine, client):
    client.send(b"{}", headers=[("Connection", "Content-Length")])

    assert engine.next().request.body == b"{}"


def test_the_engine_gets_one_host_header_that_names_it(engine, client):
    client.send(chat_body())

    assert engine.next().request.header("host") == engine.urls[0].removeprefix("http://")


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE", "OPTIONS"])
def test_method_path_and_query_are_unchanged(engine, start_gateway, connect, method):
    client = connect(start_gateway(engine.urls, "--allow-path", "/v1/files"))
    target = "/v1/files/a?x=1&x=%C3%A9%2F%20&y"
    client.send(b"{}", target, method=method)

    assert engine.next().request.start_line == f"{method} {target} HTTP/1.1"


def test_replies_say_which_replica_why_and_how_much_was_expected(start_mocks, start_gateway, connect):
    client = connect(start_gateway(start_mocks(1, Exchange.reply).urls))
    body = chat_body(words("prompt", 2000))

    first, second = client.call(body), client.call(body)

    assert [first.header(name) for name in ROUTING_HEADERS] == ["default-1", "cold", "0"]
    assert [second.header(name) for name in ROUTING_HEADERS[:2]] == ["default-1", "warm"]
    assert 1500 < int(second.header("x-warmroute-expected-cached-tokens")) < 4000
    assert len({first.header("x-request-id"), second.header("x-request-id"), None}) == 3


def test_a_setting_turns_the_reply_headers_off(start_mocks, start_gateway, connect):
    gateway = start_gateway(start_mocks(1, Exchange.reply).urls, config="reply_headers: false\n")

    reply = connect(gateway).call(chat_body())

    assert reply.status == 200
    assert [name for name in ["x-request-id", *ROUTING_HEADERS] if reply.header(name)] == []


@pytest.mark.parametrize("echo", [[], [("X-Request-Id", "trace-7")]], ids=["silent-engine", "echoing-engine"])
def test_a_clients_request_id_reaches_the_engine_and_comes_back_once(engine, client, echo):
    client.send(chat_body(), headers=[("X-Request-Id", "trace-7")])
    exchange = engine.next()
    exchange.reply(headers=echo)

    assert exchange.request.header("x-request-id") == "trace-7"
    assert client.read_reply().header("x-request-id") == "trace-7"


def test_a_preflight_is_answered_while_most_replicas_are_down(start_gateway, start_mocks, connect):
    fleet = start_mocks(1, lambda exchange: exchange.reply(b"", headers=[("Access-Control-Allow-Origin", "*")]))
    client = connect(start_gateway([unused_url(), *fleet.urls, unused_url(), unused_url()]))

    for site in range(10):
        headers = [("Origin", f"https://{site}.example"), ("Access-Control-Request-Method", "POST")]
        assert client.call(method="OPTIONS", headers=headers).header("access-control-allow-origin") == "*"
