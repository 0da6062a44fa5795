"""Each kind of engine is known, and probed in its own way."""

import json

import pytest

from harness.chat import chat_body
from harness.processes import wait_until

QUICK = ("--probe-interval", "100ms")
KEY = "k" * 24


def path_of(request):
    return request.target.partition("?")[0]


def answer_probes(engine, answers):
    """`answers` has a status and a body by path, and may change."""

    def handle(exchange):
        engine.probes.append(exchange.request)
        status, body = answers.get(path_of(exchange.request), (404, b""))
        exchange.reply(body, status)

    engine.probe_handler = handle


def listing(owner, **models):
    return 200, {"data": [{"id": name, "owned_by": owner, **more} for name, more in models.items()]}


def asked(engine, path):
    return sum(path_of(probe) == path for probe in engine.probes)


def only_replica(gateway):
    return gateway.replicas()["default-1"]


def test_sglang_is_not_made_to_generate_for_a_probe(start_mocks, start_gateway):
    for cheap_path in ("/ready", "/get_model_info"):
        (engine,) = start_mocks().engines
        answer_probes(engine, {"/v1/models": listing("sglang", mock={}), cheap_path: (200, b""), "/health": (503, b"")})
        gateway = start_gateway([engine.url], *QUICK)

        wait_until(lambda engine=engine, path=cheap_path: asked(engine, path) >= 3, "three probes")
        assert (only_replica(gateway)["state"], asked(engine, "/health")) == ("up", 0)


def test_an_sglang_that_is_ready_and_generates_nothing_is_down(start_mocks, start_gateway, connect):
    fleet = start_mocks()
    answers = {"/v1/models": listing("sglang", mock={}), "/ready": (200, b""), "/health": (503, b"")}
    answer_probes(fleet.engines[0], answers)
    gateway = start_gateway(fleet.urls, *QUICK)

    connect(gateway).send(chat_body())
    wait_until(lambda: only_replica(gateway)["state"] == "down", "the stall to be seen")

    answers["/health"] = (200, b"")
    wait_until(lambda: only_replica(gateway)["state"] == "up", "its return")


def test_sglang_without_metrics_still_tells_its_cache(start_mocks, start_gateway):
    (engine,) = start_mocks().engines
    info = {"version": "1.0.1", "max_total_num_tokens": 8192, "page_size": 1}
    answer_probes(engine, {"/v1/models": listing("sglang", mock={}), "/ready": (200, b""), "/server_info": (200, info)})
    gateway = start_gateway([engine.url], *QUICK)

    capacity = wait_until(lambda: only_replica(gateway)["cache_capacity"], "the size")
    assert capacity == {"tokens": 8192, "source": "reported"}
    assert only_replica(gateway)["engine"] == {"kind": "sglang", "version": "1.0.1"}
    (warning,) = gateway.status()["warnings"]
    assert "--enable-metrics" in warning["message"]


def test_a_server_of_no_known_kind_is_not_taken_for_one(start_mocks, start_gateway):
    (engine,) = start_mocks().engines
    answer_probes(engine, {"/v1/models": listing("library", mock={}), "/api/version": (200, b"<html>")})

    replica = only_replica(start_gateway([engine.url]))

    assert (replica["state"], replica["engine"]) == ("up", None)


def test_the_replica_that_has_the_model_loaded_is_preferred(start_mocks, start_gateway, connect):
    fleet = start_mocks(3, lambda exchange: exchange.reply())
    for number, engine in enumerate(fleet.engines):
        models = {f"m{each}": {"status": {"value": "loaded" if each == number else "unloaded"}} for each in range(3)}
        answer_probes(engine, {"/v1/models": listing("llamacpp", **models), "/health": (200, b"")})
    client = connect(start_gateway(fleet.urls).wait_until_all_usable())

    for number in (2, 2, 0, 1, 2, 0):
        reply = client.call(chat_body(f"question {sum(fleet.request_counts())}", model=f"m{number}"))
        assert reply.header("x-warmroute-replica") == f"default-{number + 1}"


def test_an_sglang_that_wants_a_key_is_not_made_to_generate_either(start_mocks, start_gateway):
    (engine,) = start_mocks().engines
    answer_probes(engine, {"/v1/models": (401, b""), "/ready": (200, b""), "/health": (503, b"")})

    assert (only_replica(start_gateway([engine.url]))["state"], asked(engine, "/health")) == ("up", 0)


def test_ollamas_short_names_outlast_a_search_for_a_mistyped_one(start_mocks, start_gateway, connect):
    fleet = start_mocks(1, lambda exchange: exchange.reply())
    models = listing("library", **{"a:latest": {}, "b:latest": {}})
    answer_probes(fleet.engines[0], {"/v1/models": models, "/api/version": (200, {"version": "0.24.0"})})
    client = connect(start_gateway(fleet.urls, "--probe-interval", "60s"))

    assert [client.call(chat_body(model=name)).status for name in ("a", "typo", "a")] == [200, 404, 200]


@pytest.mark.parametrize("tenants", [[], [{"name": "t", "api_key_env": "KEY", "models": ["qwen"]}]])
def test_two_models_that_share_a_second_name_stay_two(start_mocks, start_gateway, connect, tenants):
    fleet = start_mocks(2, lambda exchange: exchange.reply())
    for engine, name in zip(fleet.engines, ("llama", "qwen"), strict=True):
        card = {"root": name, "max_model_len": 4096}
        answer_probes(engine, {"/v1/models": listing("vllm", **{name: card, "default": card})})
    config = json.dumps({"tenants": tenants} if tenants else {})
    client = connect(start_gateway(fleet.urls, config=config, env={"KEY": KEY}).wait_until_all_usable())

    reply = client.call({"messages": chat_body()["messages"]}, headers=[("Authorization", f"Bearer {KEY}")])

    assert (reply.status, fleet.request_counts()) == (404, [0, 0])
