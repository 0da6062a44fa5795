"""LoRA adapters on a real vLLM. The replica beside it has the same model and no adapters."""

import uuid

import pytest
from engine_calls import body_for, new_text

from harness.client import CHAT, call
from harness.engines import MODEL
from harness.engines_models import write_adapter
from harness.processes import gateway, wait_until


@pytest.fixture
def front(stack, vllm, tuned_vllm):
    ask(tuned_vllm, MODEL)  # vLLM reports its slots for adapters only from its first request on
    started = stack.enter_context(gateway([vllm.url, tuned_vllm.url], "--probe-interval", "500ms"))
    wait_until(lambda: all(each["cache_capacity"] for each in started.replicas().values()), "their metrics")
    return started.wait_until_all_usable()


@pytest.fixture
def new_adapter(tuned_vllm, adapters):
    """It lies where vLLM's resolver looks, and is listed nowhere yet."""
    folder = write_adapter(adapters / f"adapter-{uuid.uuid4().hex[:8]}")
    yield folder
    call(tuned_vllm.port, {"lora_name": folder.name}, "/v1/unload_lora_adapter")


def ask(server, model, system="Be brief."):
    return call(server.port, body_for(CHAT, system, model=model, tokens=4))


def text(reply):
    assert reply.status == 200, reply.body
    return reply.json()["choices"][0]["message"]["content"]


def listed(front):
    return {model["id"] for model in call(front.port, path="/v1/models").json()["data"]}


def test_an_adapter_is_served_by_the_replica_that_has_it(front, tuned_vllm):
    replies = [ask(front, "listed", system) for system in ("Be brief.", "Be kind.", "Be exact.")]

    assert {reply.header("x-warmroute-replica") for reply in replies} == {"default-2"}
    assert text(replies[0]) == text(ask(tuned_vllm, "listed")) != text(ask(tuned_vllm, MODEL))
    assert sum(replica["failures"] for replica in front.replicas().values()) == 0


def test_an_adapter_and_its_model_have_separate_caches_and_we_know_it(stack, tuned_vllm):
    front, system = stack.enter_context(gateway([tuned_vllm.url])), new_text(300)

    replies = [ask(front, model, system) for model in (MODEL, "listed", "listed")]

    cached = [reply.json()["usage"]["prompt_tokens_details"]["cached_tokens"] for reply in replies]
    expected = [int(reply.header("x-warmroute-expected-cached-tokens")) for reply in replies]
    assert cached[:2] == expected[:2] == [0, 0]
    assert min(cached[2], expected[2]) >= 256


def test_an_adapter_that_vllm_resolves_on_demand_is_served_at_once(front, tuned_vllm, new_adapter):
    assert new_adapter.name not in listed(front)

    replies = [ask(front, new_adapter.name) for _ in range(3)]

    assert {text(reply) for reply in replies} == {text(ask(tuned_vllm, new_adapter.name))}
    wait_until(lambda: new_adapter.name in listed(front), "the adapter to be listed")
    assert {replica["state"] for replica in front.replicas().values()} == {"up"}


def test_a_name_that_no_replica_can_resolve_is_not_found(front):
    assert [ask(front, "no-such-adapter").status for _ in range(3)] == [404] * 3
    assert {replica["state"] for replica in front.replicas().values()} == {"up"}


def test_an_adapter_that_is_loaded_and_unloaded_by_hand_comes_and_goes(front, tuned_vllm, new_adapter):
    adapter = {"lora_name": f"renamed-{new_adapter.name}", "lora_path": str(new_adapter)}
    name = adapter["lora_name"]

    assert call(tuned_vllm.port, adapter, "/v1/load_lora_adapter").status == 200
    assert ask(front, name).status == 200
    wait_until(lambda: name in listed(front), "the adapter to be listed")

    assert call(tuned_vllm.port, adapter, "/v1/unload_lora_adapter").status == 200
    assert ask(front, name).status == 404
    wait_until(lambda: name not in listed(front), "the adapter to leave the list")
