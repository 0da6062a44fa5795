"""What the gateway reports of savings and misses, on emulated replicas."""

import json

import pytest

from harness.chat import ask, chat_body, message, words
from harness.mock_engine import Exchange

CAUSES = ("new", "evicted", "spilled", "unexplained")


def pool_of(gateway):
    gateway.wait_until_idle()
    return gateway.status()["pools"][0]


@pytest.mark.parametrize(
    ("cause", "replicas", "cache_tokens", "policy", "seeds"),
    [
        ("new", 2, 100_000, "auto", list(range(20))),
        ("evicted", 1, 2000, "auto", list(range(5)) * 14),
        ("spilled", 16, 100_000, "round-robin", [1] * 16),
    ],
)
def test_misses_with_one_cause_are_put_down_to_it(
    start_emulator, start_gateway, cause, replicas, cache_tokens, policy, seeds
):
    engines = start_emulator(replicas, "--cache-tokens", cache_tokens, "--speed", 100)
    gateway = start_gateway(engines.urls, "--policy", policy).wait_until_all_usable()

    answers = [ask(gateway.port, words(seed, 800)) for seed in seeds]

    missed = sum(answer.prompt_tokens - answer.cached_tokens for answer in answers)
    by_cause = pool_of(gateway)["measured"]["missed_tokens"]
    assert sum(by_cause.values()) == missed
    assert by_cause[cause] >= 0.9 * missed
    assert {each: gateway.metrics().total("warmroute_missed_tokens_total", cause=each) for each in CAUSES} == by_cause


def test_savings_follow_their_formulas(start_mocks, start_gateway, connect):
    timings = {"cache_n": 3000, "prompt_n": 1000, "prompt_ms": 500}
    fleet = start_mocks(1, lambda exchange: exchange.reply({"timings": timings}))
    gateway = start_gateway(fleet.urls, "--gpus-per-replica", 2, "--gpu-hour-price", 2.5)

    connect(gateway).call(chat_body(words(1, 3200)))

    pool = pool_of(gateway)
    measured = pool["measured"]
    assert measured["gpu_seconds_saved"] == pytest.approx(
        2 * 3000 / pool["replicas"][0]["prefill_tokens_per_second"], 0.01
    )
    assert measured["gpu_hours_saved_per_day"] == pytest.approx(
        measured["gpu_seconds_saved"] / max(pool["age_seconds"], 1) * 24
    )
    assert measured["money_saved_per_day"] == pytest.approx(2.5 * measured["gpu_hours_saved_per_day"])
    assert gateway.metrics().total("warmroute_gpu_seconds_saved_total") == pytest.approx(measured["gpu_seconds_saved"])


def test_replies_without_counts_reach_only_the_estimates(start_mocks, start_gateway, connect):
    gateway = start_gateway(start_mocks(1, Exchange.reply).urls)
    for _ in range(2):
        connect(gateway).call(chat_body(words(1, 500)))

    pool = pool_of(gateway)
    assert (pool["measured"]["prompt_tokens"], pool["measured"]["hit_rate"]) == (0, None)
    assert pool["measured"]["money_saved_per_day"] is None
    assert pool["estimated"]["chosen_rate"] == pool["estimated"]["available_rate"] == 0.5


def test_a_shared_prefix_is_shown_without_its_text(start_emulator, start_gateway):
    gateway = start_gateway(start_emulator(1, "--speed", 100).urls)
    system = words(1, 1000)
    for seed in range(10):
        ask(gateway.port, message("system", system), words(seed + 2, 100), max_tokens=3)

    pool = pool_of(gateway)
    (prefix,) = pool["top_prefixes"]
    assert prefix["estimated_tokens"] == pytest.approx(1000, 0.05)
    assert prefix["hit_rate"] > 0.95
    assert list(prefix["replicas"]) == ["default-1"]
    assert system[:20] not in json.dumps(pool) + gateway.admin("/api/requests")[1]
    metrics = gateway.metrics()
    for name in (
        "gen_ai_server_time_to_first_token",
        "gen_ai_server_request_duration",
        "warmroute_queue_time",
        "warmroute_overhead",
    ):
        assert metrics.total(f"{name}_seconds_count") == metrics.total(f"{name}_seconds_bucket", le="+Inf") == 10


def test_running_requests_share_kv_memory(engine, start_gateway, hold):
    gateway = start_gateway(engine.urls, "--kv-bytes-per-token", 1000)
    for question in "abc":
        hold(gateway, engine, chat_body(message("system", "word" * 1000), question))

    estimated = gateway.status()["pools"][0]["estimated"]
    assert estimated["peak_kv_saved_tokens"] == pytest.approx(2000, 0.01)
    assert estimated["peak_kv_saved_bytes"] == 1000 * estimated["peak_kv_saved_tokens"]


def test_trace_context_passes_through(engine, gateway, hold):
    context = [("traceparent", f"00-{'a' * 32}-{'b' * 16}-01"), ("tracestate", "x=1")]

    request = hold(gateway, engine, chat_body(), "/v1/chat/completions", context).request

    assert [(name, request.header(name)) for name, _ in context] == context
