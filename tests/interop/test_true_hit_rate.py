"""The gateway's hit rate is the engine's own, though the replies of real vLLM and SGLang tell no cached tokens."""

from contextlib import suppress

import pytest
from engine_calls import body_for, new_text

from harness.client import CHAT, call
from harness.processes import gateway, wait_until

POINTS = 0.02


def hit_rates(front):
    """In the status, and by the two counters."""
    metrics, (pool,) = front.metrics(), front.status()["pools"]
    prompt_tokens = metrics.total("warmroute_prompt_tokens_total")
    return [pool["measured"]["hit_rate"], metrics.total("warmroute_cached_tokens_total") / max(prompt_tokens, 1)]


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed without usage"])
@pytest.mark.parametrize("named_engine", ["vllm", "sglang"], indirect=True)
def test_the_hit_rate_is_within_two_points_of_the_engines(stack, named_engine, stream):
    # What the engine counted before the gateway came must not show in the gateway's figures.
    assert call(named_engine.port, body_for(CHAT, new_text(400))).status == 200
    front = stack.enter_context(gateway([named_engine.url]))
    before = named_engine.hits()
    # No length is a whole number of vLLM's blocks, and the last is under one.
    systems = [new_text(tokens) for tokens in (700, 330, 90)]

    for system in systems * 4:
        reply = call(front.port, body_for(CHAT, system, new_text(20), stream=stream))
        assert reply.status == 200
        assert b'"cached_tokens"' not in reply.body

    counted = (named_engine.hits() - before).rate
    assert 0.5 < counted < 0.8
    wanted = pytest.approx([counted, counted], abs=POINTS)
    with suppress(TimeoutError):
        wait_until(lambda: hit_rates(front) == wanted, "the next reading of the engine's counters")
    assert hit_rates(front) == wanted
