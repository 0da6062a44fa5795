"""A request that crashes engines ends two at most, however it is sent, and the operator is told which it was."""

import json
from contextlib import closing

import openai
import pytest

from harness.chat import chat_body
from harness.gray_failures import ERROR, ERROR_EVENT, ROLE_EVENT, in_kind, streaming, working
from harness.mock_engine import TOKEN_EVENT, Exchange
from harness.processes import unused_url, wait_until


def as_vllm_dies(exchange):
    """Its front answers 500, fails its probes, and lingers."""
    exchange.engine.probe_handler = lambda probe: probe.reply(b"", 503)
    exchange.engine.handler = lambda later: later.reply(ERROR, 500)
    in_kind(streaming(ROLE_EVENT, ERROR_EVENT), lambda plain: plain.reply(ERROR, 500))(exchange)


DEATHS = {
    "at once": lambda exchange: exchange.engine.stop(),
    "after a token": streaming(TOKEN_EVENT, then=lambda exchange: exchange.engine.stop()),
    "as vLLM does": as_vllm_dies,
}


@pytest.fixture
def start_fragile(start_mocks):
    """Returns a fleet, and the set of its engines that have been ended."""

    def start(engines, death):
        ended = set()

        def answer(exchange):
            if b"poison" not in exchange.request.body:
                return working(0)(exchange)
            ended.add(exchange.engine)
            return DEATHS[death](exchange)

        return start_mocks(engines, answer), ended

    return start


def send_with_the_sdk(gateway, **body):
    with closing(openai.OpenAI(base_url=f"{gateway.url}/v1", api_key="none")) as sdk:
        list(sdk.chat.completions.create(**body))


@pytest.mark.parametrize("death", DEATHS)
@pytest.mark.parametrize("stream", [True, False])
def test_it_ends_two_of_eight_however_often_it_is_sent(start_fragile, start_gateway, connect, death, stream):
    fleet, ended = start_fragile(8, death)
    gateway = start_gateway(fleet.urls, "--probe-interval", "100ms").wait_until_all_usable()

    for _ in range(4):
        with pytest.raises(openai.APIError) as raised:
            send_with_the_sdk(gateway, **chat_body("poison", stream=stream), extra_headers={"x-request-id": "the-one"})

    assert len(ended) == 2
    assert (raised.value.status_code, raised.value.response.headers["x-should-retry"]) == (422, "false")
    assert connect(gateway).call(chat_body("poisoN")).status == 200
    wait_until(lambda: 'they had request "the-one"' in gateway.process.log(), "the log")
    assert "the-one" in json.dumps(gateway.status()["warnings"])


@pytest.mark.parametrize("death", ["at once", "as vLLM does"])
def test_it_ends_two_of_sixteen_through_a_router(start_fragile, start_gateway, death):
    models = ["a", "b", "c", "d"]
    fleet, ended = start_fragile([[model] for model in models for _ in range(4)], death)
    routers = [
        {
            "name": "any",
            "tasks": [{"name": "all", "description": "poison", "models": models}],
            "fallback_models": models,
        }
    ]
    gateway = start_gateway(fleet.urls, config=json.dumps({"routers": routers})).wait_until_all_usable()

    for _ in range(3):
        with pytest.raises(openai.APIStatusError) as raised:
            send_with_the_sdk(gateway, **chat_body("poison", model="router:any"))
        assert raised.value.code == "request_ends_engines"

    assert len(ended) == 2


def test_a_request_that_merely_meets_a_dying_replica_is_served(start_mocks, start_limited, connect):
    fleet = start_mocks(3, Exchange.reply)
    fleet.engines[0].handler = DEATHS["at once"]
    client = connect(start_limited(fleet))

    assert [client.call(chat_body()).status for _ in range(3)] == [200] * 3


def test_a_request_that_fails_everywhere_and_ends_nothing_is_not_barred(start_mocks, start_limited, connect):
    fleet = start_mocks(3, lambda exchange: exchange.reply(ERROR, 500))
    client = connect(start_limited(fleet))
    assert [client.call(chat_body()).status for _ in range(3)] == [500] * 3

    for engine in fleet.engines:
        engine.handler = Exchange.reply
    assert client.call(chat_body()).status == 200


def test_few_unreachable_replicas_are_tried(start_gateway, connect):
    gateway = start_gateway([unused_url() for _ in range(30)], "--access-log", "-", ready=False)

    assert connect(gateway).call(chat_body()).status in (502, 503)

    line = wait_until(gateway.process.output, "the access log")
    assert json.loads(line)["attempts"] == 8
