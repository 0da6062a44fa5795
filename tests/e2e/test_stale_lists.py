"""Model lists change between probes, and an engine may find adapters that it does not list."""

import json

import pytest

from harness.chat import chat_body
from harness.processes import wait_until

SELDOM = ("--probe-interval", "60s")


def serve_what_is_listed(exchange):
    if json.loads(exchange.request.body)["model"] in exchange.engine.models:
        exchange.reply()
    else:
        exchange.reply({"error": {"message": "no such model"}}, 404)


@pytest.fixture
def fleet(start_mocks):
    return start_mocks([["base", "sql"]] * 4, serve_what_is_listed)


def served_by(reply):
    return reply.status, reply.header("x-warmroute-replica")


def test_an_adapter_is_served_as_soon_as_it_is_loaded(fleet, start_gateway, connect):
    client = connect(start_gateway(fleet.urls, *SELDOM).wait_until_all_usable())
    assert client.call(chat_body(model="new")).status == 404

    fleet.engines[2].models = ["base", "sql", "new"]

    assert served_by(client.call(chat_body(model="new"))) == (200, "default-3")
    assert sum(fleet.request_counts()) == 1


def test_an_unloaded_adapter_is_found_where_it_is_left_and_nobody_is_blamed(fleet, start_gateway, connect):
    gateway = start_gateway(fleet.urls, *SELDOM).wait_until_all_usable()
    for engine in fleet.engines[:3]:
        engine.models = ["base"]
    clients = [connect(gateway) for _ in range(24)]

    for number, client in enumerate(clients):
        client.send(chat_body(f"question {number}", model="sql"))

    assert {served_by(client.read_reply()) for client in clients} == {(200, "default-4")}
    assert {replica["state"] for replica in gateway.replicas().values()} == {"up"}


def test_an_adapter_is_resolved_on_one_replica_of_the_pool_that_has_it(start_mocks, start_gateway, connect):
    fleets = [start_mocks([[name]] * 2, serve_what_is_listed) for name in ("small", "large")]
    for engine in fleets[1].engines:
        engine.on_demand = {"sql"}
    pools = [{"name": name, "backends": each.urls} for name, each in zip("ab", fleets, strict=True)]
    client = connect(start_gateway(config=json.dumps({"pools": pools})).wait_until_all_usable())

    assert client.call(chat_body(model="sql")).status == 200

    assert [sum(each.request_counts()) for each in fleets] == [0, 1]
    assert sum("sql" in engine.models for engine in fleets[1].engines) == 1


def test_an_adapter_that_was_resolved_spreads_once_its_replica_is_overloaded(start_mocks, start_gateway, connect):
    fleet = start_mocks([["base", "other"]] * 2)
    for engine in fleet.engines:
        engine.on_demand = {"sql"}
        engine.metrics = b'vllm:lora_requests_info{max_lora="4",running_lora_adapters=""} 1\n'
    gateway = start_gateway(fleet.urls, "--probe-interval", "100ms").wait_until_all_usable()

    for number in range(16):
        connect(gateway).send(chat_body(f"question {number}", model="sql"))
        fleet.next()

    wait_until(lambda: all("sql" in each["models"] for each in gateway.replicas().values()), "a second copy")


def test_a_client_without_the_key_has_no_adapter_loaded(fleet, start_gateway, connect):
    for engine in fleet.engines:
        engine.on_demand = {"secret"}
    config = json.dumps({"pools": [{"name": "a", "backends": fleet.urls, "api_key_env": "KEY"}]})
    client = connect(start_gateway(config=config, env={"KEY": "k" * 20}).wait_until_all_usable())

    assert client.call(chat_body(model="secret")).status == 401
    assert not any("secret" in engine.models for engine in fleet.engines)
    assert client.call(chat_body(model="secret"), headers=[("Authorization", "Bearer " + "k" * 20)]).status == 200


def test_a_tenant_gets_the_first_adapter_that_is_resolved(start_mocks, start_gateway, connect):
    fleet = start_mocks([["base"]], serve_what_is_listed)
    fleet.engines[0].on_demand = {"sql", "others"}
    config = json.dumps({"tenants": [{"name": "t", "api_key_env": "KEY", "models": ["base", "sql"]}]})
    client = connect(start_gateway(fleet.urls, config=config, env={"KEY": "k" * 20}))
    key = [("Authorization", "Bearer " + "k" * 20)]

    assert [client.call(chat_body(model=name), headers=key).status for name in ("sql", "others")] == [200, 404]
    assert fleet.engines[0].models == ["base", "sql"]
