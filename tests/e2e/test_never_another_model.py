"""No request is answered by another model than the one it names. Mocks, like llama.cpp, accept any name."""

import json
import time

import pytest

from harness.chat import chat_body
from harness.client import CHAT, call
from harness.mock_engine import COMPLETION, Exchange, MockEngine
from harness.processes import unused_url, wait_until


@pytest.fixture
def start(start_gateway):
    """Takes each pool's backends, or all of its settings, by its name."""

    def start_with(top=None, ready=True, **pools):
        listed = [
            {"name": name} | (each if isinstance(each, dict) else {"backends": each}) for name, each in pools.items()
        ]
        settings = {"probe_interval": "100ms", "pools": listed} | (top or {})
        return start_gateway(config=json.dumps(settings), ready=ready)

    return start_with


def ask(gateway, model, path=CHAT):
    return call(gateway.port, chat_body(model=model), path)


def form(*models):
    part = b'--edge\r\nContent-Disposition: form-data; name="model"\r\n\r\n%s\r\n'
    return b"".join(part % name for name in models) + b"--edge--\r\n"


def test_an_unknown_name_waits_for_every_replicas_list(start_mocks, start):
    fleet = start_mocks([["a"]], Exchange.reply)
    gateway = start(chat=[*fleet.urls, unused_url()])

    assert ask(gateway, "b").status == ask(gateway, "b", "/endpoints/chat/openai" + CHAT).status == 503
    assert call(gateway.port, json.dumps(chat_body(model="b")).encode("utf-16")).status == 400
    assert fleet.request_counts() == [0]
    assert ask(gateway, "a").status == call(gateway.port, {"messages": chat_body()["messages"]}).status == 200


def test_a_pool_without_a_list_takes_only_its_own_name_among_others(start_mocks, start):
    fleet = start_mocks([["a"], []], Exchange.reply)
    gateway = start(chat=fleet.urls[:1], silent=fleet.urls[1:])

    assert ask(gateway, "b").status == 503
    assert fleet.request_counts() == [0, 0]
    assert ask(gateway, "silent").header("x-warmroute-replica") == "silent-1"
    assert ask(start(silent=fleet.urls[1:]), "b").status == 200


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        (CHAT, json.dumps(chat_body(model="b")).encode("utf-16"), 400),
        (CHAT, json.dumps(chat_body(model="b")).encode("utf-32-be"), 400),
        (CHAT, b'{/**/"model":"b","messages":[]}', 400),
        ("/v1/audio/transcriptions", b"model=b", 400),
        ("/v1/audio/transcriptions", b"preamble\r\n" + form(b"b"), 400),
        ("/v1/audio/transcriptions", form(b"a", b"b"), 400),
        ("/v1/embeddings", {"input": "Hello"}, 404),
        ("/tokenize", {"content": "Hello"}, 404),
        (CHAT, {"Model": "b", "messages": []}, 404),
        ("/endpoints/chat/openai" + CHAT, {"messages": []}, 404),
        ("/endpoints/chat/openai" + CHAT, chat_body(model="c"), 404),
        ("/endpoints/chat/invocations", {"inputs": "Hello"}, 400),
    ],
    ids=lambda value: value if isinstance(value, str | int) else "",
)
def test_among_several_models_a_request_must_name_one_readably(start_mocks, start, path, body, status):
    fleet = start_mocks([["a"], ["b"]], Exchange.reply)

    assert call(start(chat=fleet.urls).port, body, path).status == status
    assert fleet.request_counts() == [0, 0]


@pytest.mark.parametrize(
    "body", [b'\xef\xbb\xbf{"model":"b"}', b'{"model":"a","model":"b"}', b'{"model":"a","m\\u006fdel":"\\u0062"}']
)
def test_a_name_is_read_as_the_engines_read_it(start_mocks, start, body):
    fleet = start_mocks([["a"], ["b"]], Exchange.reply)

    assert call(start(chat=fleet.urls).port, body).header("x-warmroute-replica") == "chat-2"


def test_the_only_model_takes_what_cannot_be_read(start_mocks, start):
    gateway = start(chat=start_mocks(2, Exchange.reply).urls)

    assert call(gateway.port, json.dumps(chat_body()).encode("utf-16")).status == 200
    assert ask(gateway, "whatever", "/endpoints/chat/openai" + CHAT).status == 200


def test_a_model_that_has_gone_is_not_answered_by_the_one_left(start_mocks, start):
    fleet = start_mocks([["a"], ["b"]], Exchange.reply)
    gateway = start(chat=fleet.urls)

    fleet.engines[1].models = ["a"]
    wait_until(lambda: len(call(gateway.port, None, "/v1/models").json()["data"]) == 1, "the new list")

    assert ask(gateway, "b").status == ask(gateway, "b", "/endpoints/chat/openai" + CHAT).status == 404
    assert ask(gateway, "whatever").status == 200


@pytest.mark.parametrize(("owner", "seen_down"), [("llamacpp", False), ("vllm", True)])
@pytest.mark.parametrize(("successor", "status"), [("a", 200), ("b", 503)])
def test_a_restart_with_another_model_is_noticed_before_the_next_probe(
    stack, start_mocks, start, owner, seen_down, successor, status
):
    (first,) = start_mocks([["a"]], Exchange.reply).engines
    first.owner = owner
    gateway = start({"probe_interval": "1h"}, chat=[first.url])
    assert ask(gateway, "a").status == 200
    first.stop()
    if seen_down:
        assert ask(gateway, "a").status == 503
    time.sleep(0.05)  # no engine restarts faster
    second = MockEngine(Exchange.reply, [successor], first.port)
    second.owner = owner
    stack.callback(second.stop)

    assert [ask(gateway, "a").status for _ in range(2)] == [status] * 2
    assert len(second.requests) == (2 if status == 200 else 0)


def test_a_list_does_not_outlive_its_process(stack, start_mocks, start):
    (first,) = start_mocks([["a"]], Exchange.reply).engines
    gateway = start(chat=[first.url])
    first.stop()
    wait_until(lambda: "probe_failed" in json.dumps(gateway.status()["warnings"]), "a failed probe")
    second = MockEngine(Exchange.reply, ["b"], first.port)
    second.probe_handler = lambda each: each.reply(b"", 200 if each.request.target == "/health" else 404)
    stack.callback(second.stop)
    gateway.wait_until_all_usable()

    assert ask(gateway, "a").status == 503
    assert second.requests == []


def test_a_variant_that_is_down_is_not_stood_in_for_under_its_models_name(start_mocks, start):
    fleet = start_mocks([["a"]], Exchange.reply)
    blue, green = ({"endpoint": "chat", "backends": [url]} for url in (*fleet.urls, unused_url()))
    gateway = start(blue=blue, green=green)

    assert [ask(gateway, name, "/endpoints/chat/openai" + CHAT).status for name in "ba"] == [503, 200]
    assert fleet.request_counts() == [1]


def test_a_replica_that_comes_up_is_asked_for_its_model_first(stack, start):
    url = unused_url()
    gateway = start({"probe_interval": "1h"}, ready=False, chat=[url])
    wait_until(lambda: "probe_failed" in json.dumps(gateway.status()["warnings"]), "the first probe")
    engine = MockEngine(Exchange.reply, ["a"], int(url.rpartition(":")[2]))
    stack.callback(engine.stop)

    assert [ask(gateway, name).status for name in ("b", "a")] == [503, 200]


def test_an_endpoint_answers_only_with_its_own_models(start_mocks, start):
    fleet = start_mocks([["a"], [], ["b"]], Exchange.reply)
    blue, green = ({"endpoint": "chat", "backends": [url]} for url in fleet.urls[:2])
    gateway = start(blue=blue, green=green, other=fleet.urls[2:])
    component = "/endpoints/chat/inference-components/a/openai" + CHAT

    assert ask(gateway, "a", "/endpoints/other/openai" + CHAT).status == 404
    assert call(gateway.port, b'{"model":"x","model":"b","messages":[]}', component).status == 400
    assert fleet.request_counts() == [0, 0, 0]
    assert {ask(gateway, "x", component).header("x-warmroute-replica") for _ in range(12)} == {"blue-1"}


@pytest.mark.parametrize("listed", [["a"], []])
@pytest.mark.parametrize("name", ["router:r", "cascade:c"])
def test_routers_and_cascades_use_only_models_that_are_listed(start_mocks, start, listed, name):
    fleet = start_mocks([listed], Exchange.reply)
    task = {"name": "greet", "description": "hello", "models": ["small"]}
    top = {
        "routers": [{"name": "r", "tasks": [task], "fallback_models": ["large"]}],
        "cascades": [{"name": "c", "small_model": "small", "large_model": "large", "min_mean_logprob": -1}],
    }

    assert ask(start(top, chat=fleet.urls), name).status == 503
    assert fleet.request_counts() == [0]


def test_a_stored_response_is_not_continued_by_its_replica_under_another_name(start_mocks, start):
    fleet = start_mocks([["a"], ["b"]], lambda exchange: exchange.reply({"id": "resp_1"} | COMPLETION))
    gateway = start(chat=fleet.urls)

    def respond(model, **more):
        return call(gateway.port, {"model": model, "input": "Hello", **more}, "/v1/responses").status

    assert [respond("a"), *(respond(name, previous_response_id="resp_1") for name in "ba")] == [200, 400, 200]
    assert fleet.request_counts() == [2, 0]


def test_a_name_that_has_meant_the_only_model_still_does_while_a_list_is_missing(stack, start_mocks, start):
    fleet = start_mocks([["a"], ["a"]], Exchange.reply)
    gateway = start(chat=fleet.urls).wait_until_all_usable()
    assert ask(gateway, "a").status == 200
    assert "unlisted_model_name" not in json.dumps(gateway.status()["warnings"])
    assert ask(gateway, "gpt-4").status == 200
    assert "--served-model-name" in json.dumps(gateway.status()["warnings"])

    fleet.engines[1].stop()
    wait_until(lambda: "probe_failed" in json.dumps(gateway.status()["warnings"]), "a failed probe")
    stack.callback(MockEngine(Exchange.reply, [], fleet.engines[1].port).stop)
    wait_until(lambda: ask(gateway, "never-sent-" + str(time.time_ns())).status == 503, "a missing list")

    assert ask(gateway, "gpt-4").header("x-warmroute-replica") == "chat-1"


def test_a_process_that_probes_are_still_connected_to_is_not_asked_again(start_mocks, start):
    def reply_and_close(exchange):
        exchange.reply(headers=[("Content-Type", "application/json"), ("Connection", "close")])
        exchange.close()

    (engine,) = start_mocks([["a"]], reply_and_close).engines
    engine.owner = "llamacpp"
    gateway = start({"probe_interval": "1h"}, chat=[engine.url])

    assert [ask(gateway, "a").status for _ in range(4)] == [200] * 4
    assert [probe.target for probe in engine.probes].count("/v1/models") == 1


def test_a_ping_needs_no_model_and_ollamas_show_may_call_it_name(start_mocks, start):
    fleet = start_mocks([["a"], ["b"]], Exchange.reply)
    gateway = start(chat=fleet.urls).wait_until_all_usable()

    assert [call(gateway.port, {"name": "b"}, "/api/show").status for _ in range(4)] == [200] * 4
    assert fleet.request_counts() == [0, 4]
    assert call(gateway.port, {}, "/ping").status == 200
