"""Routing by KV events: against emulated replicas, and against feeds that the test writes."""

import json
import time
from contextlib import closing

import msgpack
import pytest
import zmq

from harness.chat import ask, message, words
from harness.client import call
from harness.ports import HOST, free_port
from harness.processes import PATIENCE_S, wait_until

BLOCK = 16
PREFIX = list(range(1000, 1512))


def settings(urls, feeds):
    backends = [
        {"name": f"r{index}", "url": url, "kv_events": f"tcp://{HOST}:{feed}"}
        for index, (url, feed) in enumerate(zip(urls, feeds, strict=True))
    ]
    return json.dumps({"pools": [{"name": "chat", "backends": backends}]})


def feed_of(gateway, replica="r0"):
    return gateway.replicas()[replica]["kv_events"]


def wait_for_feed(gateway, key, value, replica="r0"):
    wait_until(lambda: feed_of(gateway, replica)[key] == value, f"{replica}'s {key} was {value}")


def wait_for_warning(gateway, code):
    wait_until(lambda: code in [warning["code"] for warning in gateway.status()["warnings"]], code)


@pytest.fixture
def emulated(start_emulator, start_gateway):
    """One emulated replica, and a function that starts a gateway which hears it."""
    feed = free_port()
    fleet = start_emulator(1, "--cache-tokens", 4096, "--speed", 1000, "--kv-events", f"{HOST}:{feed}")

    def start():
        gateway = start_gateway(config=settings(fleet.urls, [feed]))

        def hears():
            ask(fleet.ports[0], words(time.monotonic(), BLOCK))
            return feed_of(gateway)["state"] == "live"

        wait_until(hears, "the feed was live")
        return gateway

    return fleet, start


def ask_and_bind(gateway, *turns, **fields):
    bound = feed_of(gateway)["bound_prompts"]
    answer = ask(gateway.port, *turns, **fields)
    wait_for_feed(gateway, "bound_prompts", bound + 1)
    return answer


def test_predictions_follow_replies_and_evictions_by_others(emulated):
    fleet, start = emulated
    gateway = start()
    history = [message("user", words("ours", 2000))]
    history += [message("assistant", ask_and_bind(gateway, *history, max_tokens=100).text), "And then?"]
    second = ask_and_bind(gateway, *history)
    assert second.cached_tokens > 2050
    assert abs(second.expected_cached_tokens - second.cached_tokens) <= BLOCK

    ask(fleet.ports[0], words("theirs", 3000))
    seen = []

    def is_quiet():
        seen.append(feed_of(gateway)["events"])
        return len(seen) > 3 and seen[-1] == seen[-4]

    wait_until(is_quiet, "the events had come")
    third = ask(gateway.port, *history)
    assert 500 < third.cached_tokens < 1500
    assert abs(third.expected_cached_tokens - third.cached_tokens) <= BLOCK


def test_a_system_prompt_is_measured_apart_from_denser_text_after_it(emulated):
    gateway = emulated[1]()
    system = message("system", " ".join(["lengthy"] * 1000))
    ask_and_bind(gateway, system, " ".join(["a"] * 1000))
    answer = ask(gateway.port, system, "Something else")
    assert answer.cached_tokens == 992
    assert abs(answer.expected_cached_tokens - answer.cached_tokens) <= BLOCK


def test_a_salted_prompt_is_bound_to_its_own_blocks(emulated):
    gateway = emulated[1]()
    text = words("same", 1000)
    for salt in ("alice", "bob"):
        assert ask_and_bind(gateway, text, cache_salt=salt).expected_cached_tokens == 0
        again = ask(gateway.port, text, cache_salt=salt)
        assert (again.expected_cached_tokens, again.cached_tokens) == (992, 992)


def test_an_idle_replicas_reset_is_found_with_one_token(emulated):
    fleet, start = emulated
    gateway = start()
    ask_and_bind(gateway, words("ours", 1000))
    asked = fleet.metrics(0).total("vllm:prompt_tokens_total")
    call(fleet.ports[0], b"", "/reset_prefix_cache")
    wait_until(lambda: feed_of(gateway)["blocks"]["gpu"] == 0, "the blocks had gone")
    assert ask(gateway.port, words("ours", 1000)).expected_cached_tokens == 0
    assert fleet.metrics(0).total("vllm:prompt_tokens_total") == asked + 1 + 1002


def test_a_gateway_that_joins_late_places_blocks_with_unknown_parents(emulated):
    fleet, start = emulated
    history = [message("user", words("old", 1500))]
    history += [message("assistant", ask(fleet.ports[0], *history).text), words("second", 200)]
    gateway = start()
    history += [message("assistant", ask_and_bind(gateway, *history).text), "Third"]
    answer = ask(gateway.port, *history)
    assert feed_of(gateway)["unplaced_blocks"] > 0
    assert answer.cached_tokens > 1600
    assert abs(answer.expected_cached_tokens - answer.cached_tokens) <= BLOCK


class Feed:
    def __init__(self):
        self.port = free_port()
        self.socket = zmq.Context.instance().socket(zmq.XPUB)
        self.socket.setsockopt(zmq.RCVTIMEO, int(1000 * PATIENCE_S))
        self.socket.bind(f"tcp://{HOST}:{self.port}")
        self.sequence = 0

    def send(self, *events):
        self.socket.send_multipart([b"", self.sequence.to_bytes(8, "big"), msgpack.packb([1.0, events, 0])])
        self.sequence += 1

    def close(self):
        self.socket.close(0)


def stored(tokens, hashes=None, **fields):
    hashes = hashes or range(1, len(tokens) // BLOCK + 1)
    event = {"block_hashes": list(hashes), "parent_block_hash": None, "token_ids": tokens, "block_size": BLOCK}
    return {"type": "BlockStored", **event, **fields}


@pytest.fixture
def start_fed(stack, start_gateway):
    """Gives a gateway in front of these replicas, and a feed for each that it has subscribed to."""

    def start(urls):
        feeds = [stack.enter_context(closing(Feed())) for _ in urls]
        gateway = start_gateway(config=settings(urls, [feed.port for feed in feeds])).wait_until_all_usable()
        for feed in feeds:
            feed.socket.recv()
        return gateway, feeds

    return start


def route(gateway, tokens):
    reply = call(gateway.port, {"model": "mock", "prompt": [*tokens, 7]}, "/v1/completions")
    return reply.header("x-warmroute-replica"), int(reply.header("x-warmroute-expected-cached-tokens"))


def test_encodings_work_side_by_side_and_the_rest_is_counted(start_mocks, start_fed):
    gateway, feeds = start_fed(start_mocks(3, lambda exchange: exchange.reply()).urls)
    prefixes = [[token + 1000 * index for token in PREFIX] for index in range(3)]
    feeds[0].send(["BlockStored", [2**63 + n for n in range(32)], None, prefixes[0], BLOCK, None, "GPU"])
    feeds[1].send(stored(prefixes[1], range(-32, 0)))
    feeds[2].send({"type": "Novel"}, stored([], ["junk"], token_ids=5))
    feeds[2].send(stored(prefixes[2], [bytes([n + 1]) * 32 for n in range(32)]))
    for index, prefix in enumerate(prefixes):
        wait_for_feed(gateway, "state", "live", f"r{index}")
        assert route(gateway, prefix) == (f"r{index}", 512)
    metrics = gateway.admin("/metrics")[1]
    for cause in ("malformed", "unknown"):
        assert f'warmroute_kv_events_skipped_total{{pool="chat",replica="r2",cause="{cause}"}} 1\n' in metrics


def test_gpu_then_cpu_and_never_another_adapter_or_a_window(start_mocks, start_fed):
    gateway, feeds = start_fed(start_mocks(4, lambda exchange: exchange.reply()).urls)
    feeds[0].send(stored(PREFIX, kv_cache_spec_kind="sliding_window", kv_cache_spec_sliding_window=128))
    feeds[1].send(stored(PREFIX, lora_name="other"))
    feeds[2].send(stored(PREFIX, medium="CPU"))
    feeds[3].send(stored(PREFIX))
    for index in range(4):
        wait_for_feed(gateway, "events", 1, f"r{index}")
    assert route(gateway, PREFIX) == ("r3", 512)
    feeds[3].send({"type": "AllBlocksCleared"})
    wait_for_feed(gateway, "events", 2, "r3")
    assert route(gateway, PREFIX) == ("r2", 512)


@pytest.mark.parametrize(("sequence", "counter"), [(16, "gaps"), (0, "restarts")])
def test_lost_batches_and_restarts_end_trust(start_mocks, start_fed, sequence, counter):
    gateway, (feed,) = start_fed(start_mocks(1, lambda exchange: exchange.reply()).urls)
    feed.sequence = 10
    feed.send(stored(PREFIX))
    wait_for_feed(gateway, "state", "live")
    assert route(gateway, PREFIX) == ("r0", 512)
    feed.sequence = sequence
    feed.send()
    wait_for_feed(gateway, counter, 1)
    assert route(gateway, PREFIX) == ("r0", 0)


def test_a_silent_feed_is_named_and_estimates_take_over(start_emulator, start_fed):
    gateway, _ = start_fed(start_emulator(1, "--speed", 1000).urls)
    # These fill blocks of any size, since the feed may not have been told the engine's yet.
    for seed in range(3):
        ask(gateway.port, words(seed, 2500))
    wait_for_warning(gateway, "kv_events_silent")
    assert ask(gateway.port, words(0, 2500)).expected_cached_tokens > 2250


def test_tokens_that_events_never_show_are_a_disagreement(start_emulator, start_fed):
    gateway, (feed,) = start_fed(start_emulator(1, "--speed", 1000).urls)
    for seed in range(9):
        ask(gateway.port, words(seed, 500))
        feed.send(stored(PREFIX))
    wait_for_warning(gateway, "kv_events_disagree")
    assert feed_of(gateway)["state"] == "disagreeing"
    assert ask(gateway.port, words(0, 500)).expected_cached_tokens > 450


def test_an_engine_without_tokenize_and_a_port_without_a_feed_are_named(start_mocks, start_fed):
    def answer(exchange):
        exchange.reply(status=200 if exchange.request.start_line.startswith("POST /v1/chat/completions ") else 404)

    gateway, (feed,) = start_fed(start_mocks(1, answer).urls)
    wait_for_feed(gateway, "state", "waiting")
    for seed in range(4):
        assert call(gateway.port, {"model": "mock", "messages": [message("user", words(seed, 50))]}).status == 200
    wait_for_warning(gateway, "kv_events_no_tokens")
    feed.close()
    wait_for_warning(gateway, "kv_events_disconnected")
