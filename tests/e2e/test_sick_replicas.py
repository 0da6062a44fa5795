"""A replica that passes its probes and does no useful work costs next to nothing, and bad requests harm nobody."""

import json

import pytest

from harness.chat import chat_body, words
from harness.gray_failures import (
    EMPTY_COMPLETION,
    ERROR,
    ERROR_EVENT,
    GRAY_FAILURES,
    ROLE_EVENT,
    STOP_EVENT,
    answering,
    count_lost,
    in_chunks,
    sleep,
    streaming,
    wake,
    working,
)
from harness.messages import encode_event
from harness.mock_engine import COMPLETION, DONE_EVENT, TOKEN_EVENT, Exchange
from harness.processes import wait_until


def states(gateway):
    return [replica["state"] for replica in gateway.replicas().values()]


def sleepers(gateway):
    return [warning["replica"] for warning in gateway.status()["warnings"] if warning["code"] == "asleep"]


def replica_of(reply):
    assert reply.status == 200
    return reply.header("x-warmroute-replica")


@pytest.mark.parametrize(
    ("fault", "stream"),
    [(name, stream) for name in GRAY_FAILURES for stream in (True, False) if stream or "then an error" not in name],
)
def test_a_replica_that_fails_quickly_attracts_nothing(start_mocks, start_gateway, fault, stream):
    fleet = start_mocks(4, working(0.2))
    fleet.engines[0].handler = GRAY_FAILURES[fault]
    gateway = start_gateway(fleet.urls).wait_until_all_usable()

    lost = count_lost(gateway.port, chats=80, per_second=100, stream=stream)

    assert lost <= (8 if fault in ("a token, then an error", "a reply with no text") else 0)
    assert 0 < fleet.request_counts()[0] <= 12


@pytest.mark.parametrize("sick", [2, 3])
@pytest.mark.parametrize("fault", ["401", "404", "a reply with no text"])
def test_replicas_that_fall_sick_together_do_not_vouch_for_each_other(start_mocks, start_gateway, fault, sick):
    fleet = start_mocks(4, working(0.2))
    gateway = start_gateway(fleet.urls).wait_until_all_usable()
    assert count_lost(gateway.port, chats=12, per_second=100, stream=False, tokens=300) == 0
    for engine in fleet.engines[:sick]:
        engine.handler = GRAY_FAILURES[fault]

    assert count_lost(gateway.port, chats=80, per_second=100, stream=False) <= 4 * sick


@pytest.mark.parametrize(
    ("path", "empty", "full"),
    [
        ("/v1/embeddings", answering(200, {"object": "list", "data": []}), {"data": [{"embedding": [0.5]}]}),
        ("/v1/chat/completions", in_chunks(EMPTY_COMPLETION), COMPLETION),
    ],
    ids=["embeddings", "chunked"],
)
def test_three_empty_replies_in_a_row_are_the_last(start_mocks, start_limited, connect, path, empty, full):
    fleet = start_mocks(2, answering(200, full))
    fleet.engines[0].handler = empty
    client = connect(start_limited(fleet))

    replies = [client.call(chat_body(input="Hello"), path).json() for _ in range(30)]

    assert replies.count(full) == 27


def test_replies_that_are_rightly_empty_are_seldom_computed_twice(start_mocks, start_limited, connect):
    silent = streaming(ROLE_EVENT, STOP_EVENT, DONE_EVENT)
    fleet = start_mocks(3, lambda exchange: (silent if b"done" in exchange.request.body else working(0))(exchange))
    gateway = start_limited(fleet)
    client = connect(gateway)

    for number in range(40):
        assert client.call(chat_body("done" if number % 2 else "go on", stream=True)).status == 200
    assert sum(fleet.request_counts()) == 40

    for _ in range(60):
        assert client.call(chat_body("done", stream=True)).body == ROLE_EVENT + STOP_EVENT + DONE_EVENT
    assert sum(fleet.request_counts()) <= 40 + 80
    assert states(gateway) == ["up"] * 3


@pytest.mark.parametrize("status", [400, 401, 404, 422])
def test_bad_requests_eject_nobody_and_move_no_prompt(start_mocks, start_gateway, connect, status):
    fleet = start_mocks(4, lambda e: e.reply(ERROR, status) if b"temperature" in e.request.body else e.reply())
    gateway = start_gateway(fleet.urls).wait_until_all_usable()
    client = connect(gateway)
    prompts = [words(number, 800) for number in range(8)]
    homes = [replica_of(client.call(chat_body(prompt))) for prompt in prompts]

    for number in range(200):
        assert client.call(chat_body(prompts[number % 2], temperature=-1)).status == status

    assert states(gateway) == ["up"] * 4
    assert "ejected" not in gateway.process.log()
    assert [replica_of(client.call(chat_body(prompt))) for prompt in prompts] == homes


def test_a_replica_with_a_rotated_key_is_ejected_and_comes_back(start_mocks, start_limited, connect):
    fleet = start_mocks(2, Exchange.reply)
    fleet.engines[0].handler = answering(401)
    gateway = start_limited(fleet)
    client = connect(gateway)

    wait_until(lambda: replica_of(client.call(chat_body())) and states(gateway) == ["ejected", "up"], "the ejection")
    fleet.engines[0].handler = Exchange.reply

    wait_until(lambda: replica_of(client.call(chat_body())) == "default-1", "its return")


def test_a_sleeping_engine_gets_nothing_and_what_it_parked_moves(start_mocks, start_limited, connect):
    fleet = start_mocks(2)
    for engine in fleet.engines:
        wake(engine, Exchange.reply)
    gateway = start_limited(fleet, "--probe-interval", "50ms")
    client = connect(gateway)
    fleet.engines[0].handler = lambda exchange: sleep(exchange.engine)

    assert [replica_of(client.call(chat_body())) for _ in range(4)] == ["default-2"] * 4
    assert fleet.request_counts() == [1, 4]
    assert sleepers(gateway) == ["default-1"]
    assert states(gateway) == ["down", "up"]

    wake(fleet.engines[0], Exchange.reply)
    wait_until(lambda: replica_of(client.call(chat_body())) == "default-1", "its return")
    wait_until(lambda: not sleepers(gateway), "the warning to go")


def test_a_fleet_that_sleeps_refuses_at_once(start_mocks, start_gateway, connect):
    fleet = start_mocks(2)
    for engine in fleet.engines:
        sleep(engine)
    gateway = start_gateway(fleet.urls, ready=False)
    wait_until(lambda: gateway.process.log().count("is asleep") == 2, "the probes")

    assert connect(gateway).call(chat_body()).status == 503
    assert fleet.request_counts() == [0, 0]


def with_contexts(start_mocks, *limits, reported=True):
    def answer(exchange):
        fits = len(exchange.request.body) // 5 <= limits[fleet.engines.index(exchange.engine)]
        exchange.reply() if fits else exchange.reply(ERROR, 400)

    fleet = start_mocks(len(limits), answer)
    for engine, limit in zip(fleet.engines, limits, strict=True):
        engine.context_tokens = limit if reported else None
    return fleet


def test_long_prompts_go_where_they_fit(start_mocks, start_limited, connect):
    fleet = with_contexts(start_mocks, 4096, 65536)
    client = connect(start_limited(fleet).wait_until_all_usable())

    assert {replica_of(client.call(chat_body(words(n, 12_000)))) for n in range(10)} == {"default-2"}
    assert fleet.request_counts() == [0, 10]
    assert {replica_of(client.call(chat_body(words(n, 100)))) for n in range(4)} == {"default-1", "default-2"}
    assert client.call(chat_body(words(0, 70_000))).status == 400


def test_a_context_that_is_not_reported_is_learned_without_an_ejection(start_mocks, start_limited, connect):
    fleet = with_contexts(start_mocks, 4096, 65536, reported=False)
    gateway = start_limited(fleet).wait_until_all_usable()
    client = connect(gateway)
    for _ in range(2):
        client.call(chat_body())

    assert {replica_of(client.call(chat_body(words(n, 12_000)))) for n in range(20)} == {"default-2"}
    assert fleet.request_counts()[0] == 2
    assert states(gateway) == ["up", "up"]


def typed(kind, **fields):
    return b"event: %s\n" % kind.encode() + encode_event({"type": kind, **fields})


STREAMS = {
    "/v1/chat/completions": ([ROLE_EVENT], [TOKEN_EVENT, STOP_EVENT, DONE_EVENT]),
    "/v1/messages": (
        [
            typed("message_start", message={"role": "assistant", "content": []}),
            typed("content_block_start", content_block={"type": "text", "text": ""}),
            typed("ping"),
        ],
        [typed("content_block_delta", delta={"type": "text_delta", "text": "ok"}), typed("message_stop")],
    ),
    "/v1/responses": (
        [
            typed("response.created", response={"id": "r", "error": None, "instructions": "Be brief", "output": []}),
            typed("response.in_progress", response={"id": "r", "text": {"format": {"type": "text"}}}),
            typed("response.output_item.added", item={"type": "message", "role": "assistant", "content": []}),
        ],
        [typed("response.output_text.delta", delta="ok"), typed("response.completed", response={"id": "r"})],
    ),
}


@pytest.mark.parametrize("path", STREAMS)
@pytest.mark.parametrize("failure", ["closes", "error event"])
def test_a_stream_that_fails_after_its_opener_is_one_clean_stream(start_mocks, start_limited, connect, path, failure):
    opener, rest = STREAMS[path]
    fleet = start_mocks(2, streaming(*opener, *rest))
    closing = streaming(*opener, then=Exchange.close)
    fleet.engines[0].handler = closing if failure == "closes" else streaming(*opener, ERROR_EVENT)

    reply = connect(start_limited(fleet)).call(chat_body(stream=True, input="Hello"), path)

    assert reply.body == b"".join([*opener, *rest])
    assert fleet.request_counts() == [1, 1]


def test_streams_that_end_in_llama_cpps_own_way_are_whole(start_mocks, start_limited, connect):
    events = [encode_event({"content": "ok", "stop": False}), encode_event({"content": "", "stop": True})]
    gateway = start_limited(start_mocks(2, streaming(*events)))
    client = connect(gateway)

    for _ in range(20):
        assert client.call({"model": "mock", "prompt": "Hi", "stream": True}, "/completions").body == b"".join(events)

    assert gateway.metrics().total("warmroute_requests_total", outcome="served") == 20


@pytest.mark.parametrize("then", [Exchange.close, Exchange.end_stream], ids=["closes", "ends"])
def test_no_half_of_a_large_event_reaches_the_client(start_mocks, start_limited, connect, then):
    large = encode_event({"choices": [{"delta": {"content": "x" * 3_000_000}}]})
    client = connect(start_limited(start_mocks(1, streaming(TOKEN_EVENT, large, large[:2_000_000], then=then))))

    client.send(chat_body(stream=True))
    client.read_head()

    rest = client.read_until_broken().removeprefix(TOKEN_EVENT + large)
    assert json.loads(rest.removeprefix(b"data: "))["error"]["code"] == "replica_failed"
