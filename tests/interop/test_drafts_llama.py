"""A cascade and a speculative replica on real llama.cpp, through the OpenAI SDK."""

import json
import math
from statistics import fmean

import pytest

from harness.processes import gateway, wait_until

ASK = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 8, "temperature": 0}


@pytest.fixture
def cascades(stack, start_engine, connect):
    """The cascade `lax` takes any answer of the small model, and `strict` none."""
    models = {"small_model": "small", "large_model": "large"}
    settings = [{"name": name, "min_mean_logprob": least, **models} for name, least in [("lax", -100), ("strict", 0)]]
    urls = [start_engine(name).url for name in models.values()]
    front = stack.enter_context(gateway(urls, config=json.dumps({"cascades": settings})))
    return connect(front.wait_until_all_usable().url)


def test_the_mean_is_that_of_the_engines_own_logprobs(cascades):
    direct = cascades.chat.completions.create(model="small", logprobs=True, **ASK).choices[0]
    mean = fmean(token.logprob for token in direct.logprobs.content)
    for name, model, verdict in [("lax", "small", "confident"), ("strict", "large", "unsure")]:
        for stream in (False, True):
            raw = cascades.chat.completions.with_raw_response.create(model=f"cascade:{name}", stream=stream, **ASK)
            parts = list(raw.parse()) if stream else [raw.parse()]
            choices = [choice for part in parts for choice in part.choices]
            assert "".join((c.delta if stream else c.message).content or "" for c in choices) == direct.message.content
            assert {part.model for part in parts} == {model}
            assert all(choice.logprobs is None for choice in choices)
            assert raw.headers["x-warmroute-cascade"] == verdict
            assert math.isclose(float(raw.headers["x-warmroute-mean-logprob"]), mean, abs_tol=0.02)


def test_completions_cascade_too(cascades):
    raw = cascades.completions.with_raw_response.create(model="cascade:lax", prompt="Hello", max_tokens=4)
    assert raw.headers["x-warmroute-cascade"] == "confident"
    assert raw.parse().choices[0].logprobs is None


def test_a_speculating_engine_is_measured_and_answers_the_same(stack, start_engine, connect):
    backends = [{"url": start_engine(speculative=each).url, "speculative": each} for each in (False, True)]
    config = json.dumps({"pools": [{"name": "chat", "backends": backends, "policy": "round-robin"}]})
    front = stack.enter_context(gateway(config=config)).wait_until_all_usable()
    client = connect(front.url)
    openings = set()

    def both_measured():
        reply = client.chat.completions.create(model="tiny", **{**ASK, "max_tokens": 200})
        openings.add(reply.choices[0].message.content[:8])
        return all(replica["decode_tokens_per_second"] for replica in front.replicas().values())

    wait_until(both_measured, "both replicas' speed to be known", 60)
    assert [replica["speculative"] for replica in front.replicas().values()] == [False, True]
    assert len(openings) == 1
