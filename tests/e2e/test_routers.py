"""Requests whose model is a router."""

import json
import subprocess
from typing import Any

import pytest

from harness.chat import chat_body, message, words
from harness.processes import Gateway, binary, wait_until

ROUTER = "router:support"
CODE = {"name": "code", "description": "write or fix code", "examples": ["debug this Python"], "models": ["a", "b"]}
BILLING = {"name": "billing", "description": "invoices and refunds", "models": ["b"]}
FIX = chat_body("Please fix my code", model=ROUTER)
REFUND = chat_body("I want a refund", model=ROUTER)


def settings(urls, prefer="first", pool=None, router=None, **more):
    pools = [{"name": f"p{number}", "backends": [url], **(pool or {})} for number, url in enumerate(urls)]
    tasks = [{**CODE, "prefer": prefer}, BILLING]
    routers = [{"name": "support", "tasks": tasks, "fallback_models": ["c"], **(router or {})}]
    return json.dumps({"pools": pools, "routers": routers, **more})


def choice(reply):
    return tuple(reply.header(f"x-warmroute-{name}") for name in ("task", "model", "model-reason"))


@pytest.fixture
def start(start_mocks, start_gateway):
    def started(handler=lambda exchange: exchange.reply(), env=None, **options):
        fleet = start_mocks([["a"], ["b"], ["c"], ["embedder"]], handler)
        return fleet, start_gateway(config=settings(fleet.urls, **options), env=env).wait_until_all_usable()

    return started


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/v1/chat/completions", {"messages": [message("system", "fix code"), message("user", "A refund!")]}),
        ("/v1/chat/completions", {"messages": [message("user", text) for text in ("fix code", "refunds?", "go on")]}),
        ("/v1/messages", {"messages": [message("user", [{"type": "text", "text": "My invoice"}])]}),
        ("/v1/responses", {"input": "My invoice"}),
        ("/v1/responses", {"input": [message("user", [{"type": "input_text", "text": "My invoice"}])]}),
        ("/v1/completions", {"prompt": "x " * 100_000 + "Refund my invoice"}),
    ],
)
def test_only_the_model_changes(start, connect, path, fields):
    fleet, gateway = start()
    reply = connect(gateway).call(json.dumps({"model": ROUTER, **fields}).encode(), path)
    assert choice(reply) == ("billing", "b", "first")
    assert fleet.engines[1].requests[0].body == json.dumps({"model": "b", **fields}).encode()


def test_no_match_goes_to_the_fallback_and_is_counted(start, connect):
    _, gateway = start()
    assert choice(connect(gateway).call(chat_body("Why do cats purr?", model=ROUTER))) == (None, "c", "no-match")
    wait_until(lambda: gateway.metrics().total("warmroute_router_requests_total", model="c") == 1, "the count")


def warning_codes(gateway: Gateway) -> set[str]:
    return {each["code"] for each in gateway.status()["warnings"]}


@pytest.mark.parametrize("turns", [["The dress code for a wedding"], ["fix code", "Why do cats purr?"]])
def test_without_embeddings_doubt_falls_back_and_says_so(start: Any, connect: Any, turns: list[str]) -> None:
    _, gateway = start()
    reply = connect(gateway).call({"model": ROUTER, "messages": [message("user", turn) for turn in turns]})
    assert (choice(reply), reply.header("x-warmroute-embeddings")) == ((None, "c", "no-match"), "not-set")
    assert "no_embeddings_model" in warning_codes(gateway)


def test_routers_are_listed_and_mistakes_are_named(start, connect):
    fleet, gateway = start()
    client = connect(gateway)
    assert ROUTER in [model["id"] for model in json.loads(client.call(path="/v1/models").body)["data"]]
    assert json.loads(client.call(path=f"/v1/models/{ROUTER}").body)["id"] == ROUTER
    unknown = client.call(chat_body(model="router:other"))
    assert (unknown.status, ROUTER.encode() in unknown.body) == (404, True)
    assert client.call(b'{"model":"a","model":"router:support","messages":[]}').status == 400
    assert client.call(b'{"model":"router:support","messages":[').status == 400
    assert fleet.request_counts() == [0, 0, 0, 0]


@pytest.mark.parametrize("failure", [429, 500, 503, "reset"])
def test_failures_fall_back_in_order(start, connect, failure):
    def handle(exchange):
        if exchange.engine.models == ["c"]:
            exchange.reply()
        elif failure == "reset":
            exchange.reset()
        else:
            exchange.reply({}, failure)

    fleet, gateway = start(handle)
    reply = connect(gateway).call(FIX)
    assert (reply.status, choice(reply)) == (200, ("code", "c", "fallback"))
    assert [json.loads(engine.requests[0].body)["model"] for engine in fleet.engines[:3]] == ["a", "b", "c"]
    gateway.wait_until_idle()


@pytest.mark.parametrize(("status", "model"), [(400, "a"), (500, "c")])
def test_the_last_error_reaches_the_client(start, connect, status, model):
    _, gateway = start(lambda exchange: exchange.reply({}, status))
    reply = connect(gateway).call(FIX)
    assert (reply.status, reply.header("x-warmroute-model")) == (status, model)


def test_a_full_model_is_passed_over(start, hold):
    fleet, gateway = start(None, pool={"max_in_flight": 1})
    assert [hold(gateway, fleet, FIX).engine.models for _ in range(3)] == [["a"], ["b"], ["c"]]


def test_affinity_pins_a_session_or_names_a_model(start, connect):
    client = connect(start()[1])
    assert choice(client.call(FIX, headers=[("X-Model-Affinity", "s1")])) == ("code", "a", "first")
    assert choice(client.call(REFUND, headers=[("X-Model-Affinity", "s1")])) == ("code", "a", "affinity")
    assert choice(client.call(REFUND, headers=[("X-Model-Affinity", "s2")])) == ("billing", "b", "first")
    assert choice(client.call(REFUND, headers=[("X-Model-Affinity", "c")])) == (None, "c", "affinity")


def test_a_stored_response_keeps_its_model(start, connect):
    client = connect(start(lambda exchange: exchange.reply({"id": "resp_1", "object": "response"}))[1])
    client.call({"model": ROUTER, "input": "fix code"}, "/v1/responses")
    reply = client.call({"model": ROUTER, "input": "a refund", "previous_response_id": "resp_1"}, "/v1/responses")
    assert choice(reply) == ("billing", "a", "stored")


@pytest.mark.parametrize(
    ("prefer", "price_of_b", "second"), [("cheapest", 2, "b"), ("cheapest", 50, "a"), ("fastest", 50, "b")]
)
def test_a_warm_chat_stays_unless_a_switch_pays(start, connect, prefer, price_of_b, second):
    prices = [{"model": "a", "input": 1, "output": 1}, {"model": "b", "input": price_of_b, "output": 1}]
    client = connect(start(prefer=prefer, prices=prices)[1])
    opening = [message("system", words(1, 5000)), "A refund"]
    assert choice(client.call(chat_body(*opening, model=ROUTER)))[1] == "b"
    assert choice(client.call(chat_body(*opening, "Now fix code", model=ROUTER))) == ("code", second, prefer)
    if second == "b":  # weighing the other model has not made it look warm
        assert client.call(chat_body(*opening, model="a")).header("x-warmroute-expected-cached-tokens") == "0"


@pytest.mark.parametrize("fault", [b"{", {"data": [{"embedding": [1]}]}, "reset", "silence"])
def test_embeddings_match_and_words_stand_in(start, connect, fault):
    faults = []

    def handle(exchange):
        if exchange.request.target != "/v1/embeddings":
            exchange.reply()
        elif not faults:
            texts = json.loads(exchange.request.body)["input"]
            axes = [
                [int("code" in text or "Python" in text), int("refund" in text or "money" in text), 0.1]
                for text in texts
            ]
            exchange.reply({"data": [{"embedding": axis} for axis in axes]})
        elif fault == "reset":
            exchange.reset()
        elif fault != "silence":
            exchange.reply(fault)

    _, gateway = start(handle, router={"embeddings_model": "embedder"})
    client = connect(gateway)
    money = chat_body("My money", model=ROUTER)
    wait_until(lambda: choice(client.call(money))[0] == "billing", "the examples to be embedded")
    assert client.call(money).header("x-warmroute-embeddings") is None
    assert not {"embeddings_failed", "no_embeddings_model"} & warning_codes(gateway)
    faults.append(fault)
    reply = client.call(REFUND)
    assert (reply.header("x-warmroute-matched-by"), choice(reply)[0]) == ("lexical", "billing")
    assert reply.header("x-warmroute-embeddings") == "unavailable"
    assert "embeddings_failed" in warning_codes(gateway)
    assert choice(client.call(money)) == (None, "c", "no-match")


def test_names_that_nobody_serves_are_warned_of(start, connect):
    _, gateway = start(router={"embeddings_model": "typo", "fallback_models": ["typo", "c"]})
    wanted = {"embeddings_failed", "model_not_listed"}
    wait_until(lambda: wanted <= warning_codes(gateway), "both warnings")
    assert choice(connect(gateway).call(chat_body(model=ROUTER)))[1] == "c"


@pytest.mark.parametrize(
    ("options", "mistake"),
    [
        ({"router": {"tasks": [CODE, CODE]}}, '"code" is in tasks twice'),
        ({"router": {"tasks": []}}, "tasks must have from 1"),
        ({"router": {"fallback_models": [ROUTER]}}, "not of a router"),
        ({"router": {"fallback_models": ["cascade:c"]}}, "or a cascade"),
        ({"prefer": "cheapest", "prices": [{"model": "a", "input": 1, "output": 1}]}, '"b" has no price'),
    ],
)
def test_check_names_mistakes(tmp_path, options, mistake):
    (tmp_path / "a.yaml").write_text(settings(["http://127.0.0.1:1"], **options))
    result = subprocess.run([binary(), "check", tmp_path / "a.yaml"], capture_output=True, text=True)
    assert (result.returncode, mistake in result.stderr) == (2, True), result.stderr


def test_a_tenant_keeps_its_limits_and_its_salt(start, connect):
    def handle(exchange):
        exchange.reply({}, 500 if exchange.engine.models == ["b"] else 200)

    limits = {"some": ["b", "c"], "other": ["embedder"]}
    tenants = [{"name": name, "api_key_env": f"KEY_{name.upper()}", "models": limits[name]} for name in limits]
    env = {f"KEY_{name.upper()}": name * 8 for name in limits}
    fleet, gateway = start(handle, env=env, tenants=tenants, prefer="cheapest")
    client = connect(gateway)
    reply = client.call(FIX, headers=[("x-api-key", "some" * 8), ("X-Model-Affinity", "a")])
    assert choice(reply)[1] == "c"
    assert client.call(FIX, headers=[("x-api-key", "other" * 8)]).status == 403
    assert fleet.request_counts() == [0, 1, 1, 0]
    first, second = (json.loads(engine.requests[0].body)["cache_salt"] for engine in fleet.engines[1:3])
    assert first == second != ""


def test_a_tenants_cap_holds_through_a_router(start, connect):
    def handle(exchange):
        exchange.reply({"usage": {"prompt_tokens": 15_000, "completion_tokens": 1}})

    tenants = [{"name": "capped", "api_key_env": "TENANT_KEY", "max_model_units": 1}]
    client = connect(start(handle, env={"TENANT_KEY": "k" * 32}, tenants=tenants)[1])
    body = chat_body("fix code " + words(1, 5000), model=ROUTER)
    assert [client.call(body, headers=[("x-api-key", "k" * 32)]).status for _ in range(2)] == [200, 429]


@pytest.mark.parametrize(("models", "told"), [(["a"], False), (["a", ROUTER], True)])
def test_a_tenant_is_told_only_of_routers_that_it_sees(start, connect, models, told):
    _, gateway = start(env={"ANN": "key-of-ann"}, tenants=[{"name": "ann", "api_key_env": "ANN", "models": models}])
    reply = connect(gateway).call(chat_body(model="router:other"), headers=[("x-api-key", "key-of-ann")])
    assert (reply.status, ROUTER.encode() in reply.body) == (404, told)
