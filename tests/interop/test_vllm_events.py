"""The gateway against the events of vLLM's own block pool, publisher and replay socket."""

import json
import random
from contextlib import closing

import pytest

from harness.chat import chat_body, words
from harness.client import call
from harness.processes import gateway, wait_until
from harness.vllm_cache import MODEL, VllmCache


class Setup:
    def __init__(self, stack, engines):
        self.engines = engines
        backends = [{**engine.backend, "name": str(number)} for number, engine in enumerate(engines)]
        config = json.dumps({"pools": [{"name": "vllm", "backends": backends}]})
        self.gateway = stack.enter_context(gateway(config=config)).wait_until_all_usable()
        wait_until(lambda: all(feed["state"] != "disconnected" for feed in self.feeds()), "the feeds to connect")
        self.catch_up()

    def feeds(self):
        return [replica["kv_events"] for replica in self.gateway.replicas().values()]

    def catch_up(self):
        published = [engine.events for engine in self.engines]
        wait_until(lambda: [feed["events"] for feed in self.feeds()] == published, "every event, once")

    def send(self, body, path="/v1/completions"):
        """Returns the replica, the cached tokens that the gateway expected, and those that vLLM found."""
        reply = call(self.gateway.port, body, path)
        self.gateway.wait_until_idle()
        self.catch_up()
        found = json.loads(reply.body)["usage"]["prompt_tokens_details"]["cached_tokens"]
        return int(reply.header("x-warmroute-replica")), int(reply.header("x-warmroute-expected-cached-tokens")), found

    def complete(self, tokens):
        return self.send({"model": MODEL, "prompt": tokens})


@pytest.fixture
def start_vllm(stack):
    return lambda **options: stack.enter_context(closing(VllmCache(**options)))


def tokens(seed, count):
    return random.Random(seed).choices(range(150_000), k=count)


@pytest.mark.parametrize("int_hashes", ["1", "0"])
def test_blocks_stored_before_the_gateway_began_are_replayed_and_found(stack, start_vllm, monkeypatch, int_hashes):
    monkeypatch.setenv("VLLM_KV_EVENTS_USE_INT_BLOCK_HASHES", int_hashes)
    engines = [start_vllm(block_tokens=16), start_vllm(block_tokens=64)]
    for number, engine in enumerate(engines):
        engine.prefill(tokens(number, 1024))
    setup = Setup(stack, engines)

    assert setup.complete(tokens(1, 1024) + tokens("tail", 40)) == (1, 1024, 1024)
    assert setup.complete(tokens(0, 1024) + tokens("tail", 40)) == (0, 1024, 1024)
    seen = [(feed["block_tokens"], feed["malformed"], feed["unknown"], feed["gaps"]) for feed in setup.feeds()]
    assert seen == [(16, 0, 0, 0), (64, 0, 0, 0)]


def test_chats_are_predicted_while_other_traffic_evicts_their_blocks(stack, start_vllm):
    engine = start_vllm(blocks=200)
    setup = Setup(stack, [engine])
    choices = random.Random(1)
    chats = [chat_body(words(number, 500), model=MODEL) for number in range(4)]
    for bound, chat in enumerate(chats, 1):
        setup.send(chat, "/v1/chat/completions")
        wait_until(lambda bound=bound: setup.feeds()[0]["bound_prompts"] >= bound, "the prompt to be bound")

    results = []
    for turn in range(40):
        engine.prefill(tokens(f"other {turn}", choices.randrange(100, 900)))
        setup.catch_up()
        results.append(setup.send(choices.choice(chats), "/v1/chat/completions")[1:])

    assert [(expected, found) for expected, found in results if abs(expected - found) > 16] == []
    assert len({found for _, found in results}) > 2, "the run must have hits, partial hits and misses"


@pytest.mark.parametrize("upset", [VllmCache.restart, VllmCache.reset_prefix_cache])
def test_beliefs_go_with_the_cache(stack, start_vllm, upset):
    engine = start_vllm()
    engine.prefill(tokens("old", 512))
    setup = Setup(stack, [engine])
    assert setup.feeds()[0]["blocks"]["gpu"] == 32

    upset(engine)
    for seed in range(3):  # a new process passes the old one's batch number
        engine.prefill(tokens(seed, 160))
    setup.catch_up()

    feed = setup.feeds()[0]
    assert (feed["blocks"]["gpu"], feed["restarts"], feed["gaps"]) == (30, int(upset is VllmCache.restart), 0)
    assert setup.complete(tokens("old", 512)) == (0, 0, 0)


def test_a_salted_prompt_is_no_hit_for_an_unsalted_one(stack, start_vllm):
    engine = start_vllm()
    engine.prefill(tokens("same", 512), salt="another tenant")
    assert Setup(stack, [engine]).complete(tokens("same", 512)) == (0, 0, 0)
