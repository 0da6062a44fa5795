"""Tenants before a real llama.cpp server, which takes the salt and ignores it."""

import json

import pytest

from harness.chat import chat_body, message
from harness.client import CHAT, call
from harness.processes import gateway, wait_until

KEYS = {"ANN": "key-of-ann", "BOB": "key-of-bob"}
SECRET = " ".join(f"Rule {number} is to be kind." for number in range(40))
ASKS = {
    CHAT: chat_body(message("system", SECRET), "Hello", model="tiny", max_tokens=1),
    "/v1/completions": {"model": "tiny", "prompt": SECRET, "max_tokens": 1},
    "/v1/responses": {"model": "tiny", "input": SECRET, "max_output_tokens": 1},
}


@pytest.fixture
def start(stack):
    def start_gateway(engines, ann=None, bob=None):
        tenants = [
            {"name": "ann", "api_key_env": "ANN", **(ann or {})},
            {"name": "bob", "api_key_env": "BOB", **(bob or {})},
        ]
        urls = [engine.url for engine in engines]
        return stack.enter_context(gateway(urls, config=json.dumps({"tenants": tenants}), env=KEYS))

    return start_gateway


def send(front, name, body, path=CHAT):
    return call(front.port, body, path, [("x-api-key", f"key-of-{name}")])


def cached(reply):
    usage = reply.json()["usage"]
    return (usage.get("prompt_tokens_details") or usage["input_tokens_details"])["cached_tokens"]


@pytest.mark.parametrize("path", ASKS)
def test_no_tenant_gets_anothers_tokens_even_if_it_asks(start_engine, start, path):
    front = start([start_engine()])

    send(front, "ann", ASKS[path], path)
    replies = [send(front, "bob", ASKS[path] | more, path) for more in ({}, {"cache_prompt": True, "n_cache_reuse": 1})]

    assert [cached(reply) for reply in replies] == [0, 0]
    assert replies[1].header("x-warmroute-expected-cached-tokens") == "0"
    (warning,) = wait_until(
        lambda: [each for each in front.status()["warnings"] if each["code"] == "no_tenant_isolation"], "a warning"
    )
    assert warning["message"].startswith("llama.cpp has no cache salt")


@pytest.mark.parametrize(("group", "shares"), [({}, False), ({"cache_group": "team"}, True)])
def test_a_prompt_in_host_memory_is_only_its_groups(start_engine, start, group, shares):
    front = start([start_engine(slots=1, host_cache_mib=64)], group, group)

    send(front, "ann", ASKS[CHAT])
    send(front, "ann", {"model": "tiny", "prompt": "Something else " * 40, "max_tokens": 1}, "/v1/completions")

    found = cached(send(front, "bob", ASKS[CHAT]))
    assert found > 500 if shares else found == 0


def test_routes_that_always_reuse_or_show_the_slot_are_refused(start_engine, start):
    front = start([start_engine()])
    asks = {
        "/v1/messages": {"model": "tiny", "messages": [message("user", SECRET)], "max_tokens": 1},
        "/v1/embeddings": {"model": "tiny", "input": SECRET},
        "/completions": ASKS["/v1/completions"],
    }

    for path, body in asks.items():
        reply = send(front, "bob", body, path)
        assert reply.status == 403, path
        assert "cache_group" in reply.json()["error"]["message"]


def test_a_replica_of_ones_own_keeps_its_cache(start_engine, start):
    front = start([start_engine("tiny"), start_engine("other")], {"models": ["tiny"]}, {"models": ["other"]})

    assert [cached(send(front, "ann", ASKS[CHAT])) > 500 for _ in range(2)] == [False, True]
    assert cached(send(front, "bob", ASKS[CHAT] | {"model": "other"})) == 0
