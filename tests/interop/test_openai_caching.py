"""The gateway's routing and its counts, against a real engine's cache."""

import random
import string

import pytest


def document(seed):
    return "".join(random.Random(seed).choices(string.ascii_letters + " " * 10, k=1200))


def cached_tokens(reply):
    return reply.parse().usage.prompt_tokens_details.cached_tokens


def test_a_second_turn_returns_to_its_cache_and_the_headers_say_so(fleet):
    def say(messages):
        return fleet.client.chat.completions.with_raw_response.create(model="tiny", messages=messages, max_tokens=8)

    conversations = [[{"role": "user", "content": document(seed)}] for seed in range(3)]
    first_turns = [say(messages) for messages in conversations]

    # In reverse, so that taking turns among the replicas would not pass.
    for messages, first in reversed(list(zip(conversations, first_turns, strict=True))):
        answer = {"role": "assistant", "content": first.parse().choices[0].message.content}
        second = say([*messages, answer, {"role": "user", "content": "Why?"}])

        assert (first.headers["x-warmroute-reason"], second.headers["x-warmroute-reason"]) == ("cold", "warm")
        assert first.headers["x-warmroute-expected-cached-tokens"] == "0"
        assert second.headers["x-warmroute-replica"] == first.headers["x-warmroute-replica"]
        assert cached_tokens(second) >= first.parse().usage.prompt_tokens
        expected = int(second.headers["x-warmroute-expected-cached-tokens"])
        assert expected == pytest.approx(cached_tokens(second), rel=0.3)
        assert second.request_id not in (None, first.request_id)


@pytest.mark.parametrize("encode", [str, lambda text: [3 + byte for byte in text.encode()]], ids=["text", "token-ids"])
def test_a_longer_completion_prompt_returns_to_its_cache(fleet, encode):
    def complete(text):
        return fleet.client.completions.with_raw_response.create(model="tiny", prompt=encode(text), max_tokens=2)

    for seed in range(3):
        complete(document(seed))
    longer = [complete(document(seed) + " and so on") for seed in (1, 0, 2)]

    assert [reply.headers["x-warmroute-reason"] for reply in longer] == ["warm"] * 3
    assert [cached_tokens(reply) for reply in longer] == [1200] * 3


@pytest.mark.parametrize("route", ["chat", "completions"])
@pytest.mark.parametrize(
    "options",
    [{}, {"stream": True, "stream_options": {"include_usage": True}}, {"stream": True}],
    ids=["plain", "streamed-with-usage", "streamed-without-usage"],
)
def test_our_token_counters_equal_the_engines_counts(fleet, route, options):
    def engine_timings(text):
        common = {"model": "tiny", "max_tokens": 4, **options}
        if route == "chat":
            reply = fleet.client.chat.completions.create(messages=[{"role": "user", "content": text}], **common)
        else:
            reply = fleet.client.completions.create(prompt=text, **common)
        return (list(reply)[-1] if options else reply).timings

    timings = [engine_timings(document(seed) + question) for question in ("Who?", "How?") for seed in range(2)]
    cached, computed = (sum(timing[key] for timing in timings) for key in ("cache_n", "prompt_n"))
    fleet.gateway.wait_until_idle()
    metrics, replicas = fleet.gateway.metrics(), fleet.gateway.replicas().values()

    assert cached >= 2400
    assert metrics.total("warmroute_cached_tokens_total") == cached
    assert metrics.total("warmroute_prompt_tokens_total") == cached + computed
    assert {replica["url"]: replica["prompt_tokens"] - replica["cached_tokens"] for replica in replicas} == {
        engine.url: engine.metrics().total("llamacpp:prompt_tokens_total") for engine in fleet.engines
    }
