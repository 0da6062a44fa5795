"""Clients that leave, and engines that are not there."""

import json
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from harness.client import call
from harness.ports import HOST, free_port
from harness.processes import gateway, wait_until

HELLO = {"model": "tiny", "messages": [{"role": "user", "content": "Hello"}]}
ENDLESS_TOKENS = 30_000  # minutes of work, even for the tiny model


def leave_a_stream(client):
    with client.chat.completions.create(**HELLO, max_tokens=ENDLESS_TOKENS, stream=True) as stream:
        next(chunk for chunk in stream if chunk.choices[0].delta.content)


def leave_a_plain_call(client):
    with pytest.raises(openai.APITimeoutError):
        client.chat.completions.create(**HELLO, max_tokens=ENDLESS_TOKENS, timeout=1)


@pytest.mark.parametrize("leave", [leave_a_stream, leave_a_plain_call])
def test_a_client_that_leaves_frees_the_engines_only_slot(start_engine, start_fleet, leave):
    engine = start_engine(slots=1, slot_tokens=32_768)
    fleet = start_fleet([engine])

    leave(fleet.client)

    engine.process.wait_for(lambda: "cancel task" in engine.process.log(), "the engine to cancel the request")
    assert fleet.client.chat.completions.create(**HELLO, max_tokens=2).usage.completion_tokens == 2
    fleet.gateway.wait_until_idle()
    assert fleet.gateway.replicas()["default-1"]["failures"] == 0


def test_a_replica_that_is_down_at_the_start_is_passed_over_and_then_used(stack, start_engine, connect):
    late_port = free_port()
    front = stack.enter_context(gateway([f"http://{HOST}:{late_port}", start_engine().url], "--policy", "round-robin"))
    create = connect(front.url).chat.completions.with_raw_response.create

    def replicas_that_answer():
        return {create(**HELLO, max_tokens=2).headers["x-warmroute-replica"] for _ in range(4)}

    assert replicas_that_answer() == {"default-2"}
    start_engine(port=late_port)
    wait_until(lambda: front.replicas()["default-1"]["models"] == ["tiny"], "the late replica to be noticed")
    assert replicas_that_answer() == {"default-1", "default-2"}


def test_a_replica_that_stops_costs_no_request(fleet):
    create = fleet.client.chat.completions.with_raw_response.create
    home = create(**HELLO, max_tokens=2).headers["x-warmroute-replica"]
    next(engine for engine in fleet.engines if engine.url == fleet.gateway.replicas()[home]["url"]).process.stop()

    assert home not in {create(**HELLO, max_tokens=2).headers["x-warmroute-replica"] for _ in range(4)}


def test_with_no_engine_left_the_sdk_raises_a_server_error_with_our_message(fleet):
    for engine in fleet.engines:
        engine.process.stop()

    with pytest.raises(openai.InternalServerError) as raised:
        fleet.client.chat.completions.create(**HELLO)

    assert raised.value.status_code in (502, 503)
    assert "replica" in raised.value.body["message"]


def test_more_callers_than_slots_are_all_served(fleet):
    def ask(number):
        messages = [{"role": "user", "content": f"{number} " * 50}]
        return fleet.client.chat.completions.create(model="tiny", messages=messages, max_tokens=20)

    with ThreadPoolExecutor(24) as callers:
        replies = list(callers.map(ask, range(96)))

    assert [reply.usage.completion_tokens for reply in replies] == [20] * 96


def test_llama_cpps_own_streams_are_whole_and_eject_nobody(fleet):
    body = {"model": "tiny", "prompt": "Once upon a time", "n_predict": 4, "ignore_eos": True, "stream": True}

    for _ in range(12):
        last_event = call(fleet.gateway.port, body, "/completions").body.rstrip().rsplit(b"\n\n", 1)[-1]
        assert json.loads(last_event.removeprefix(b"data: "))["stop"] is True

    assert fleet.gateway.metrics().total("warmroute_requests_total", outcome="served") == 12
    assert "ejected" not in fleet.gateway.process.log()
