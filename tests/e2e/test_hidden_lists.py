"""Engines that show their models only to a key which the gateway lacks."""

import json

import pytest

from harness.chat import chat_body, words
from harness.client import call
from harness.mock_engine import MockEngine
from harness.processes import wait_until

KEY = [("Authorization", "Bearer engine-key")]
GUESS = [("Authorization", "Bearer guess")]


def lock(engine, model, asked):
    def answer(exchange):
        target, key = exchange.request.target, exchange.request.header("authorization")
        if target == "/v1/models" and key:
            asked.append(key)
        if target != "/health" and key != KEY[0][1]:
            exchange.reply({"error": "Unauthorized"}, 401)
        elif target == "/v1/models":
            exchange.reply({"data": [{"id": model, "owned_by": "sglang"}]})
        else:
            exchange.reply({"choices": [{"message": {"role": "assistant", "content": model}}]})

    engine.handler = engine.probe_handler = answer


@pytest.fixture
def start(start_mocks, start_gateway):
    """Takes each replica's model. Also returns the keys with which lists are asked for."""

    def start_with(*models):
        fleet, asked = start_mocks(len(models)), []
        for engine, model in zip(fleet.engines, models, strict=True):
            lock(engine, model, asked)
        gateway = start_gateway(fleet.urls, config=json.dumps({"probe_interval": "100ms"}))
        return gateway.wait_until_all_usable(), fleet, asked

    return start_with


def ask(gateway, model, headers=KEY, seed=0):
    return call(gateway.port, chat_body(words(seed * 100, 50), model=model), headers=headers)


def answerers(gateway, model):
    return {ask(gateway, model, seed=seed).json()["choices"][0]["message"]["content"] for seed in range(8)}


def test_each_model_is_answered_by_its_own_replicas(start):
    gateway, _, asked = start("a", "b", "a", "c")

    assert [answerers(gateway, model) for model in "cba"] == [{"c"}, {"b"}, {"a"}]
    assert len(asked) <= 8
    assert ask(gateway, "d").status == 404
    assert "engine-key" not in gateway.process.log() + json.dumps(gateway.status())


def test_another_name_means_the_only_model(start):
    gateway, _, _ = start("a", "a")

    assert answerers(gateway, "gpt-4") == {"a"}


def test_a_client_without_the_key_learns_no_model(start):
    gateway, _, _ = start("a", "b")
    assert [answerers(gateway, model) for model in "ab"] == [{"a"}, {"b"}]

    for headers in ([], GUESS):
        replies = [ask(gateway, model, headers) for model in ("a", "missing")]
        replies.append(call(gateway.port, path="/v1/models", headers=headers))
        assert [(reply.status, reply.json()) for reply in replies] == [(401, {"error": "Unauthorized"})] * 3


def test_wrong_keys_cause_one_question_an_attempt_at_most(start):
    gateway, fleet, asked = start(*"abcdef")

    assert {ask(gateway, "a", GUESS, seed).status for seed in range(10)} == {401}
    assert 0 < len(asked) <= sum(fleet.request_counts())
    assert answerers(gateway, "f") == {"f"}


def test_a_list_ends_with_its_process(stack, start):
    gateway, fleet, asked = start("a", "b")
    assert answerers(gateway, "b") == {"b"}
    fleet.engines[1].stop()
    wait_until(lambda: "probe_failed" in json.dumps(gateway.status()["warnings"]), "a failed probe")
    successor = MockEngine(lambda exchange: exchange.reply({}, 503), [], fleet.engines[1].port)
    lock(successor, "a", asked)
    stack.callback(successor.stop)
    gateway.wait_until_all_usable()

    assert ask(gateway, "b").status == 404
