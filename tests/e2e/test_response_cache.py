"""Repeats of deterministic requests are answered from memory, and equal ones in flight share an engine call."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import asdict
from itertools import count
from threading import Thread

import pytest

from harness import tls
from harness.aws import sagemaker_runtime
from harness.chat import chat_body
from harness.client import CHAT, Client, call
from harness.messages import encode_event
from harness.mock_engine import DONE_EVENT, TOKEN_EVENT
from harness.processes import PATIENCE_S, wait_until

MARK = "x-warmroute-response-cache"
PLAIN = chat_body(temperature=0)
STREAM = chat_body(temperature=0, stream=True)
LARGE_EVENT = encode_event({"choices": [{"delta": {"content": "x" * 30_000}}]})


def settings(fleet, cache=None, **top):
    pool = {"name": "chat", "backends": fleet.urls, "response_cache": {"ttl": "10m", **(cache or {})}}
    return json.dumps({"pools": [pool], **top})


def counts(gateway):
    return gateway.status()["pools"][0]["response_cache"]


@pytest.fixture
def serve(start_gateway):
    return lambda fleet, cache=None, env=None, **top: start_gateway(
        [], "--threads", 4, "--access-log", "-", config=settings(fleet, cache, **top), env=env
    )


@pytest.fixture
def numbering(start_mocks):
    """An engine whose replies all differ."""
    numbers = count()
    usage = {"prompt_tokens": 10, "completion_tokens": 1}
    return start_mocks(1, lambda exchange: exchange.reply({"number": next(numbers), "usage": usage}))


@pytest.fixture
def gather(connect):
    """Sends a request from several clients, on all workers, and returns them once they share a call."""

    def send(gateway, body, number):
        before, clients = counts(gateway), [connect(gateway) for _ in range(number)]
        for sent, client in enumerate(clients, before["misses"] + before["shared"] + 1):
            client.send(body)
            wait_until(lambda sent=sent: (now := counts(gateway))["misses"] + now["shared"] == sent, "it to join")
        return clients

    return send


def logged(gateway, lines):
    wait_until(lambda: gateway.process.output().count("\n") >= lines, "the access log")
    return [json.loads(line) for line in gateway.process.output().splitlines()]


def test_a_hit_is_marked_and_counted_apart_from_the_engines_work(serve, numbering):
    gateway = serve(numbering)

    first, second = (call(gateway.port, PLAIN, headers=[("X-Request-Id", name)]) for name in "ab")

    assert second.body == first.body
    assert [(r.header(MARK), r.header("x-request-id")) for r in (first, second)] == [("miss", "a"), ("hit", "b")]
    assert (first.header("x-warmroute-replica"), second.header("x-warmroute-replica")) == ("chat-1", None)
    assert second.header("age").isdigit()
    metrics = gateway.metrics()
    assert metrics.total("warmroute_response_cache_requests_total", outcome="hit") == 1
    assert (metrics.total("warmroute_requests_total"), metrics.total("warmroute_prompt_tokens_total")) == (1, 10)
    lines = sorted(
        (line["request_id"], line["response_cache"], line.get("prompt_tokens")) for line in logged(gateway, 2)
    )
    assert lines == [("a", "miss", 10), ("b", "hit", None)]


def test_it_is_off_unless_it_is_set(start_gateway, numbering):
    gateway = start_gateway(numbering.urls)

    assert [call(gateway.port, PLAIN).json()["number"] for _ in range(2)] == [0, 1]
    assert counts(gateway) is None


def test_whatever_may_change_the_answer_is_in_the_key(serve, numbering):
    gateway = serve(numbering)
    fields = [("Authorization", "Bearer a"), ("Authorization", "Bearer b"), ("x-api-key", "a"), ("X-Unknown", "1")]
    requests = [(PLAIN,), ({**PLAIN, "max_tokens": 3},), (PLAIN, CHAT + "?a=1"), (PLAIN, "/v1/messages")]
    requests += [(PLAIN, CHAT, [field]) for field in fields]

    for _ in range(2):
        assert [call(gateway.port, *each).json()["number"] for each in requests] == list(range(len(requests)))
    traced = [("traceparent", "00-1-2-01"), ("User-Agent", "other"), ("X-Stainless-Retry-Count", "1")]
    assert call(gateway.port, PLAIN, headers=traced).json()["number"] == 0


def test_requests_that_sample_or_have_state_always_reach_the_engine(serve, numbering):
    gateway = serve(numbering)
    response = {"model": "mock", "input": "Hello", "temperature": 0}
    requests = [(chat_body(temperature=value),) for value in (0.01, None, "0")]
    requests += [(chat_body(),), ({**PLAIN, "dynatemp_range": 1},), ({**PLAIN, "store": True},), (PLAIN, "/generate")]
    requests += [(b'{"temperature":0,"temperature":1}',), (b'{"temperature":0',), (response, "/v1/responses")]
    requests += [
        ({**response, "store": False, key: "id"}, "/v1/responses") for key in ("previous_response_id", "conversation")
    ]

    assert {call(gateway.port, *each).header(MARK) for each in requests * 2} == {None}
    assert numbering.request_counts() == [2 * len(requests)]


def showing(part):
    return chat_body([{"type": "text", "text": "What is this?"}, part], temperature=0)


def test_only_what_is_known_to_be_free_of_state_is_cached(serve, numbering):
    gateway = serve(numbering)
    response = {"model": "mock", "input": "Hello", "temperature": 0, "store": False}
    members = ["session_params", "kv_transfer_params", "bootstrap_room", "id_slot", "next_years_feature"]
    inline = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    stateful = [({**PLAIN, member: {"id": 1}},) for member in members]
    stateful += [
        (showing({**inline, "uuid": "logo"}),),
        (showing({"type": "image_url", "image_url": {"url": "https://images.test/now.png"}}),),
        (showing({"type": "file", "file": {"file_id": "file-1"}}),),
        (PLAIN, CHAT, [("X-Prefiller-Host-Port", "prefill.test:8000")]),
        ({**response, "input": [{"type": "item_reference", "id": "msg_1"}]}, "/v1/responses"),
        ({**response, "tools": [{"type": "web_search"}]}, "/v1/responses"),
    ]
    stateless = [
        ({**PLAIN, "kv_transfer_params": None, "logit_bias": {"1": 1}, "user": "ann", "stop": ["url"]},),
        (showing(inline),),
        ({**response, "tools": [{"type": "function", "name": "f"}]}, "/v1/responses"),
    ]

    assert [each for each in stateful if call(gateway.port, *each).header(MARK)] == []
    assert [call(gateway.port, *each).header(MARK) for each in stateless * 2] == ["miss"] * 3 + ["hit"] * 3


def test_no_cache_renews_the_answer_and_no_store_leaves_it_alone(serve, numbering):
    gateway = serve(numbering)
    controls = ["no-store", "", "", "max-age=5, No-Cache", "", "no-store", "", "max-age=0"]

    replies = [call(gateway.port, PLAIN, headers=[("Cache-Control", each)] if each else []) for each in controls]

    assert [reply.json()["number"] for reply in replies] == [0, 1, 1, 2, 2, 3, 2, 4]


def test_signed_requests_are_keyed_by_their_verified_signer(serve, numbering):
    keys = [{"id": name, "secret_env": name} for name in ("ONE", "TWO")]
    gateway = serve(numbering, env={"ONE": "first", "TWO": "second"}, access_keys=keys)

    def invoke(*key):
        with closing(sagemaker_runtime(gateway.url, *key)) as client:
            return json.load(client.invoke_endpoint(EndpointName="chat", Body=json.dumps(PLAIN))["Body"])["number"]

    assert [invoke("ONE", "first"), invoke("TWO", "second"), invoke("ONE", "first", "a-session")] == [0, 1, 0]
    assert call(gateway.port, PLAIN, "/endpoints/chat/invocations").status == 403


def test_answers_do_not_cross_client_certificates(serve, numbering, tmp_path):
    ca = tls.Authority(tmp_path, "ca")
    gateway = serve(numbering, tls={**asdict(ca.issue("gateway")), "client_ca_file": ca.file})
    one, two = ca.issue("one"), ca.issue("two")

    def ask(identity):
        with closing(Client(gateway.port, tls=ca.client_context(identity))) as client:
            return client.call(PLAIN).json()["number"]

    assert [ask(one), ask(two), ask(one)] == [0, 1, 0]


def test_every_api_is_repeated_byte_for_byte(serve, start_mocks):
    def answer(exchange):
        if not exchange.request.json()["stream"]:
            return exchange.reply()
        ends = {
            "/v1/messages": {"type": "message_stop"},
            "/v1/responses": {"type": "response.completed", "response": {}},
        }
        exchange.start_stream()
        exchange.send_chunk(TOKEN_EVENT + encode_event(ends.get(exchange.request.target, b"[DONE]")))
        return exchange.end_stream()

    gateway = serve(start_mocks(1, answer))
    paths = [CHAT, "/v1/completions", "/v1/messages", "/v1/responses", "/endpoints/chat/openai/v1/chat/completions"]
    for path in [*paths, "/endpoints/chat/invocations", "/endpoints/chat/invocations-response-stream"]:
        for stream in (False, True):
            first, second = (call(gateway.port, {**PLAIN, "store": False, "stream": stream}, path) for _ in range(2))
            assert (first.header(MARK), second.header(MARK)) == ("miss", "hit"), (path, stream)
            assert (second.body, second.header("content-type")) == (first.body, first.header("content-type"))
            assert b'"ok"' in second.body


def test_followers_get_a_stream_as_it_comes_and_it_outlives_the_first_caller(serve, engine, gather):
    gateway = serve(engine)
    first, *others = gather(gateway, STREAM, 5)
    exchange = engine.next()
    exchange.start_stream()
    exchange.send_chunk(TOKEN_EVENT)
    others += gather(gateway, STREAM, 1)
    assert [client.read_head().header(MARK) for client in (first, *others)] == ["miss", *["shared"] * 5]
    assert {client.read_through() for client in (first, *others)} == {TOKEN_EVENT}

    first.close()
    others.pop().close()
    assert logged(gateway, 1)[0]["end"] == "client"
    exchange.send_chunk(DONE_EVENT)
    exchange.end_stream()

    assert {client.read_rest() for client in others} == {DONE_EVENT}
    assert call(gateway.port, STREAM).body == TOKEN_EVENT + DONE_EVENT
    assert engine.request_counts() == [1]


@pytest.mark.parametrize("begun", [False, True])
def test_the_call_stops_when_nobody_waits(serve, engine, gather, begun):
    gateway = serve(engine)
    clients = gather(gateway, STREAM, 3)
    exchange = engine.next()
    if begun:
        exchange.start_stream()
        exchange.send_chunk(TOKEN_EVENT)
        clients[0].read_head()

    for client in clients:
        client.close()

    assert exchange.closed.wait(PATIENCE_S)
    wait_until(lambda: counts(gateway)["bytes"] == 0, "the part to be freed")
    gather(gateway, STREAM, 1)
    assert engine.next().request.json() == STREAM


def break_stream(exchange):
    exchange.start_stream()
    exchange.send_chunk(TOKEN_EVENT)
    exchange.close()


def end_stream_with(event):
    def answer(exchange):
        exchange.start_stream()
        exchange.send_chunk(TOKEN_EVENT + encode_event(event) + DONE_EVENT)
        exchange.end_stream()

    return answer


FAILURES = {
    "refusal": (lambda exchange: exchange.reply({"message": "too long"}, 400), 400, b"too long"),
    "no-reply": (lambda exchange: exchange.close(), 502, b"replica_failed"),
    "broken": (break_stream, 200, b"replica_failed"),
    "error-event": (end_stream_with({"error": {"message": "lost"}}), 200, b"lost"),
    "aborted": (end_stream_with({"choices": [{"finish_reason": "abort"}]}), 200, b"abort"),
    "error-under-200": (lambda exchange: exchange.reply({"error": {"message": "lost"}}), 200, b"lost"),
    "no-store": (lambda exchange: exchange.reply(headers=[("Cache-Control", "no-store")]), 200, b"ok"),
}


@pytest.mark.parametrize("failure", FAILURES)
def test_a_failure_reaches_every_follower_and_is_not_kept(serve, engine, gather, failure):
    answer, status, words = FAILURES[failure]
    gateway = serve(engine, limits={"retries": 0})
    clients = gather(gateway, STREAM, 3)

    answer(engine.next())

    for client in clients:
        assert client.read_head().status == status
        assert words in (client.read_until_broken() if failure == "broken" else client.read_rest())
    gather(gateway, STREAM, 1)
    assert (counts(gateway)["misses"], counts(gateway)["answers"]) == (2, 0)


@pytest.mark.parametrize("size", ["256MiB", "1MiB"])
def test_a_follower_that_does_not_read_slows_nobody(serve, engine, gather, size):
    gateway = serve(engine, {"size": size})
    slow, fast = gather(gateway, STREAM, 2)
    exchange = engine.next()
    whole = LARGE_EVENT * 500 + DONE_EVENT  # more than the sockets hold

    def write():
        exchange.start_stream()
        exchange.send_chunk(whole)
        exchange.end_stream()

    Thread(target=write, daemon=True).start()
    assert fast.read_reply().body == whole

    slow.read_head()
    if size == "256MiB":
        assert slow.read_rest() == whole
    else:
        assert b"shared_reply_lost" in slow.read_until_broken()[-500:]
        wait_until(lambda: counts(gateway)["bytes"] == 0, "the answer to be freed")


def test_callers_that_do_not_read_keep_the_cache_within_its_size_and_cost_others_nothing(serve, engine, gather):
    gateway = serve(engine, {"size": "1MiB"})
    whole = LARGE_EVENT * 300 + DONE_EVENT  # more than the sockets hold

    def answer():
        def write(exchange):
            with suppress(OSError):
                exchange.start_stream()
                exchange.send_chunk(whole)
                exchange.end_stream()

        Thread(target=write, args=[engine.next()], daemon=True).start()

    slow = []
    for seed in range(12):
        slow += gather(gateway, {**STREAM, "seed": seed}, 1)
        answer()
        slow[-1].read_head()
    assert wait_until(lambda: (held := counts(gateway)["bytes"]) > 800_000 and held, "the cache to fill") <= 1 << 20

    # A full cache shares no call, and the two may reach the engine in either order.
    late = gather(gateway, STREAM, 2)
    for _ in late:
        answer()
    for client in late:
        assert client.read_reply().body == whole
        assert counts(gateway)["bytes"] <= 1 << 20
    assert all(client.read_rest() == whole for client in slow)
    wait_until(lambda: counts(gateway)["bytes"] == 0, "the answers to be freed")


def test_the_oldest_answers_make_room(serve, start_mocks):
    gateway = serve(start_mocks(1, lambda exchange: exchange.reply({"text": "x" * 5000})), {"size": "64KiB"})

    for seed in range(30):
        call(gateway.port, {**PLAIN, "seed": seed})

    assert 50_000 < counts(gateway)["bytes"] <= 65_536
    assert [call(gateway.port, {**PLAIN, "seed": seed}).header(MARK) for seed in (29, 0)] == ["hit", "miss"]


def test_an_old_answer_leaves_memory_unasked(serve, numbering):
    gateway = serve(numbering, {"ttl": "100ms"})
    call(gateway.port, PLAIN)

    wait_until(lambda: counts(gateway)["bytes"] == 0, "the answer to expire")

    assert call(gateway.port, PLAIN).json()["number"] == 1


def test_a_reload_forgets_answers_only_if_it_changes_the_pool(start_gateway, engine, gather, tmp_path):
    file = tmp_path / "gateway.yaml"
    file.write_text(settings(engine))
    gateway = start_gateway([], "--config", file)

    def reload(text, number):
        file.write_text(text)
        gateway.process.popen.send_signal(signal.SIGHUP)
        wait_until(lambda: gateway.metrics().total("warmroute_reloads_total") >= number, "the reload")

    (client,) = gather(gateway, PLAIN, 1)
    engine.next().reply()
    client.read_reply()
    reload(settings(engine, log_level="debug"), 1)
    assert call(gateway.port, PLAIN).header(MARK) == "hit"

    clients = gather(gateway, {**PLAIN, "seed": 1}, 2)
    reload(settings(engine, {"ttl": "5m"}), 2)
    wait_until(lambda: counts(gateway)["answers"] == 0, "the answers to go")
    engine.next().reply()
    assert [client.read_reply().status for client in clients] == [200, 200]
    assert counts(gateway)["answers"] == 0


def test_followers_are_told_when_the_gateway_stops(serve, engine, gather):
    gateway = serve(engine, shutdown_delay="0s", drain_timeout="0s")
    clients = gather(gateway, PLAIN, 3)

    gateway.process.popen.send_signal(signal.SIGTERM)

    assert {client.read_reply().json()["error"]["code"] for client in clients} == {"shutting_down"}
    assert gateway.process.popen.wait(PATIENCE_S) == 0


def test_many_clients_on_many_workers_cost_one_call_for_each_question(serve, start_mocks, connect):
    echo = start_mocks(2, lambda exchange: exchange.reply(exchange.request.body))
    gateway = serve(echo)
    bodies = [{**PLAIN, "seed": seed} for seed in range(40)]

    with ThreadPoolExecutor(12) as pool:
        replies = pool.map(
            lambda client: [client.call(body).json() for body in bodies], [connect(gateway) for _ in range(12)]
        )
        assert list(replies) == [bodies] * 12

    assert sum(echo.request_counts()) == 40
