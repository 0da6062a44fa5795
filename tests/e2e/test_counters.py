"""Hits that replies keep to themselves are found in the engine's counters, or stay unknown."""

import pytest

from harness.chat import chat_body, message, words
from harness.client import call
from harness.mock_engine import COMPLETION
from harness.processes import wait_until

QUICK = ("--probe-interval", "100ms")


def chat(port, number, stream):
    turns = [message("system", words(number % 3, 600)), message("user", words(100 + number, 100))]
    body = {"model": "emulated", "messages": turns, "max_tokens": 4, "stream": stream}
    assert call(port, body).status == 200


def engines_total(engines, name):
    return sum(engines.metrics(replica).total(name) for replica in range(len(engines.ports)))


def measured(gateway):
    return gateway.status()["pools"][0]["measured"]


@pytest.mark.parametrize("streams", [[False], [True], [True, False]], ids=["plain", "streamed", "both"])
def test_the_hit_rate_is_the_engines_own(start_emulator, start_gateway, streams):
    engines = start_emulator(2, "--speed", 1000, "--no-prompt-tokens-details")
    gateway = start_gateway(engines.urls, *QUICK).wait_until_all_usable()

    for number in range(40):
        chat(gateway.port, number, streams[number % len(streams)])

    prompt_tokens = engines_total(engines, "vllm:prefix_cache_queries_total")
    rate = engines_total(engines, "vllm:prefix_cache_hits_total") / prompt_tokens
    wait_until(lambda: abs(measured(gateway)["checked_tokens"] / prompt_tokens - 1) < 0.02, "the counters to be read")
    figures, metrics = measured(gateway), gateway.metrics()
    assert rate > 0.6
    assert figures["hit_rate"] == pytest.approx(rate, abs=0.02)
    exported = metrics.total("warmroute_cached_tokens_total") / metrics.total("warmroute_prompt_tokens_total")
    assert exported == pytest.approx(rate, abs=0.02)
    assert sum(figures["missed_tokens"].values()) == figures["checked_tokens"] - figures["cached_tokens"]
    assert figures["missed_tokens"]["unexplained"] < 0.02 * prompt_tokens
    assert gateway.status()["warnings"] == []


def test_two_gateways_do_not_both_count_the_same_hits(start_emulator, start_gateway):
    engines = start_emulator(1, "--speed", 1000, "--no-prompt-tokens-details")
    gateways = [start_gateway(engines.urls, *QUICK).wait_until_all_usable() for _ in range(2)]

    for number in range(30):
        chat(gateways[number % 2].port, number, stream=False)

    wait_until(lambda: all(measured(g)["checked_tokens"] >= measured(g)["prompt_tokens"] - 30 for g in gateways), "all")
    cached_tokens = sum(measured(each)["cached_tokens"] for each in gateways)
    assert cached_tokens == pytest.approx(engines_total(engines, "vllm:prefix_cache_hits_total"), rel=0.1)


def test_an_engine_that_tells_nothing_has_no_hit_rate(start_mocks, start_gateway):
    fleet = start_mocks(1, lambda exchange: exchange.reply(COMPLETION | {"usage": {"prompt_tokens": 100}}))
    gateway = start_gateway(fleet.urls)

    for _ in range(3):
        call(gateway.port, chat_body(words(1, 100)))
    gateway.wait_until_idle()

    figures = measured(gateway)
    assert (figures["prompt_tokens"], figures["hit_rate"], sum(figures["missed_tokens"].values())) == (300, None, 0)
    assert "warmroute_cached_tokens_total" not in gateway.admin("/metrics")[1]


def test_a_count_on_one_route_does_not_make_misses_of_anothers_replies(start_mocks, start_gateway):
    def answer(exchange):
        if exchange.request.target == "/v1/responses":
            usage = {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 80}, "output_tokens": 2}
            exchange.reply({"object": "response", "usage": usage})
        else:
            exchange.reply(COMPLETION | {"usage": {"prompt_tokens": 100}})

    gateway = start_gateway(start_mocks(1, answer).urls)

    call(gateway.port, {"model": "mock", "input": words(1, 100)}, "/v1/responses")
    for _ in range(3):
        call(gateway.port, chat_body(words(1, 100)))
    gateway.wait_until_idle()

    assert (measured(gateway)["checked_tokens"], measured(gateway)["hit_rate"]) == (100, 0.8)
