"""What the gateway takes a prompt to be: its fields, its model's names and its template's order."""

import json

import pytest

from harness import request_fields as fields
from harness.chat import chat_body, message, words
from harness.client import CHAT, call
from harness.mock_engine import Exchange
from harness.processes import wait_until
from harness.request_logs import tool

SYSTEM = message("system", words("rules", 1000))


def expected(gateway, body, path=CHAT):
    reply = call(gateway.port, body, path)
    assert reply.status == 200, reply.body
    return int(reply.header("x-warmroute-expected-cached-tokens"))


@pytest.mark.parametrize("path", fields.BODIES)
def test_a_field_changes_the_fingerprint_only_if_it_changes_the_start(start_mocks, start_gateway, path):
    gateway = start_gateway(start_mocks(1, Exchange.reply).urls)
    body = fields.BODIES[path]
    assert expected(gateway, body, path) == 0

    for name, value in fields.CHANGE_THE_START[path].items():
        assert expected(gateway, body | {name: value}, path) == 0, name
    assert expected(gateway, body | dict.fromkeys(fields.LEAVE_THE_START, 1), path) >= 380


def listing(*cards):
    def answer(exchange):
        data = [{"owned_by": "vllm", "max_model_len": 4096} | card for card in cards]
        found = exchange.request.target in ("/v1/models", "/health")
        exchange.reply({"data": data}, 200 if found else 404)

    return answer


@pytest.fixture
def start_listing(start_mocks, start_gateway):
    """Takes each replica's cards."""

    def start(*lists):
        fleet = start_mocks(len(lists), Exchange.reply)
        for engine, cards in zip(fleet.engines, lists, strict=True):
            engine.probe_handler = listing(*cards)
        return start_gateway(fleet.urls).wait_until_all_usable()

    return start


A, B = {"id": "a", "root": "/model"}, {"id": "b", "root": "/model"}


def test_names_of_one_model_share_the_index_and_are_not_ambiguous(start_listing):
    gateway = start_listing([A, B], [B, A])

    assert expected(gateway, chat_body(SYSTEM, "one", model="a")) == 0
    assert expected(gateway, chat_body(SYSTEM, "two", model="b")) >= 1000
    assert expected(gateway, chat_body(SYSTEM, "three", model="")) >= 1000
    assert [card["id"] for card in call(gateway.port, None, "/v1/models").json()["data"]] == ["a", "b"]


def test_an_unlisted_name_can_only_mean_the_model_that_has_two(start_listing):
    assert call(start_listing([A, B]).port, chat_body(model="default")).status == 200


@pytest.mark.parametrize(
    "lists",
    [
        [[A, B | {"root": "/other"}]],
        [[A, B | {"parent": "a"}]],
        [[A, B | {"max_model_len": None}]],
        [[{"id": "base", "root": "/base"}, A | {"parent": "base"}, B | {"parent": "base"}]],
        [[A], [B]],
        [[A, B], [A, B | {"root": "/other"}]],
    ],
    ids=["roots", "adapter", "old-adapter", "adapters-of-one-path", "one-path-on-two-replicas", "contradiction"],
)
def test_other_models_stay_apart(start_listing, lists):
    gateway = start_listing(*lists)

    assert [expected(gateway, chat_body(SYSTEM, "Hello", model=name)) for name in "ab"] == [0, 0]
    assert call(gateway.port, chat_body(model="default")).status == 404


def system_first(request):
    return json.dumps([request["messages"][0], request.get("tools"), request["messages"][1:]])


def tools_first(request):
    return json.dumps([request.get("tools"), request["messages"]])


def shares(gateway, seed):
    """Whether a chat is expected to hit with the same system text alone, and with the same tools alone."""

    def send(system, tools):
        body = chat_body(message("system", words((seed, system), 300)), "Hi", tools=[tool(tools + n) for n in range(4)])
        return expected(gateway, body) > 200

    send(0, seed)
    return send(0, seed + 10), send(1, seed)


def learned(gateway, place, replicas=1):
    wait_until(lambda: gateway.process.log().count(f"prints {place}") == replicas, "the template's order")


def test_the_order_is_asked_of_the_engine_and_again_after_a_restart(start_mocks, start_gateway):
    fleet = start_mocks(1, Exchange.reply)
    [engine] = fleet.engines
    engine.template = system_first
    gateway = start_gateway(fleet.urls, "--probe-interval", "50ms")
    learned(gateway, "tools after the system text")
    assert shares(gateway, 100) == (True, False)

    engine.stop()
    wait_until(lambda: all(each["state"] == "down" for each in gateway.replicas().values()), "the replica to be down")
    fleet.engines[0] = type(engine)(Exchange.reply, port=engine.port)
    fleet.engines[0].template = tools_first
    learned(gateway, "tools before the system text")
    assert shares(gateway, 200) == (False, True)


def test_the_order_outlasts_a_search_for_an_unknown_name(start_mocks, start_gateway):
    fleet = start_mocks([["mock", "other"]], Exchange.reply)
    fleet.engines[0].template = system_first
    gateway = start_gateway(fleet.urls, "--probe-interval", "60s")
    learned(gateway, "tools after the system text", replicas=2)

    assert call(gateway.port, chat_body(model="typo")).status == 404
    assert shares(gateway, 100) == (True, False)


def test_nothing_is_claimed_where_replicas_disagree_or_do_not_tell(start_mocks, start_gateway):
    fleet = start_mocks(2, Exchange.reply)
    assert shares(start_gateway(fleet.urls), 100) == (False, False)

    fleet.engines[0].template, fleet.engines[1].template = system_first, tools_first
    gateway = start_gateway(fleet.urls)
    learned(gateway, "tools", replicas=2)
    assert shares(gateway, 100) == (False, False)


def test_the_live_warning_counts_the_tools_behind_a_system_text(start_mocks, start_gateway):
    fleet = start_mocks(1, Exchange.reply)
    fleet.engines[0].template = system_first
    gateway = start_gateway(fleet.urls)
    learned(gateway, "tools")
    numbers = iter(range(10**6))

    def warnings():
        system = message("system", f"Be brief. This is request {next(numbers)}.")
        call(gateway.port, chat_body(system, "Hi", tools=[tool(n) for n in range(8)]))
        return [each["message"] for each in gateway.status()["warnings"] if each["code"] == "prefix_breaker"]

    assert wait_until(warnings, "the warning", 60)[0].startswith("messages[0].content")
