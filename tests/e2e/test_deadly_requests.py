"""A request that crashes engines ends two at most, however it is sent, and the operator is told which it was."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import openai
import pytest

from harness.chat import chat_body
from harness.client import call
from harness.gray_failures import ERROR, ERROR_EVENT, ROLE_EVENT, answering, in_kind, streaming, working
from harness.messages import encode_event
from harness.mock_engine import TOKEN_EVENT, Exchange
from harness.processes import unused_url, wait_until


def lingering(last_words, probes_fail_after_s=0):
    """The engine's front, or a proxy before it, goes on answering."""

    def die(exchange):
        shows_at = time.monotonic() + probes_fail_after_s
        exchange.engine.probe_handler = lambda probe: probe.reply(b"", 503 if time.monotonic() >= shows_at else 200)
        exchange.engine.handler = last_words
        last_words(exchange)

    return die


DEATHS = {
    "at once": lambda exchange: exchange.engine.stop(),
    "after a token": streaming(TOKEN_EVENT, then=lambda exchange: exchange.engine.stop()),
    "as vLLM does": lingering(in_kind(streaming(ROLE_EVENT, ERROR_EVENT), answering(500, ERROR))),
    "behind a proxy": lingering(answering(503)),
    "blaming the request": lingering(streaming(encode_event({"error": {"message": "dead", "code": 400}}))),
    "slowly": lingering(answering(500, ERROR), probes_fail_after_s=1),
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


@pytest.mark.parametrize(
    ("death", "stream"), [*((death, True) for death in DEATHS), ("at once", False), ("as vLLM does", False)]
)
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


def test_a_draft_from_another_model_does_not_clear_it(start_fragile, start_gateway):
    fleet, ended = start_fragile([["small"], *[["large"]] * 6], "after a token")
    fleet.engines[0].handler = Exchange.reply  # with no log-probabilities, so every request goes on to the large model
    config = {"cascades": [{"name": "both", "small_model": "small", "large_model": "large", "min_mean_logprob": -0.5}]}
    gateway = start_gateway(fleet.urls, config=json.dumps(config)).wait_until_all_usable()

    for _ in range(6):
        with pytest.raises(openai.APIError):
            send_with_the_sdk(gateway, **chat_body("poison", model="cascade:both", stream=True))

    assert len(ended) == 2
    assert fleet.request_counts()[0] > 1


def test_among_bystanders_it_is_named_first(start_mocks, start_limited):
    def answer(exchange):
        if b"poison" in exchange.request.body:
            threading.Timer(0.3, exchange.engine.stop).start()

    fleet = start_mocks(2, answer)
    gateway = start_limited(fleet, "--probe-interval", "100ms")

    def send(name):
        return call(gateway.port, chat_body(name), headers=[("x-request-id", name)])

    with ThreadPoolExecutor(5) as pool:
        pool.map(send, [f"bystander-{number}" for number in range(4)])
        wait_until(lambda: sum(fleet.request_counts()) == 4, "the bystanders")
        time.sleep(1)
        send("poison")

    wait_until(lambda: r"3 requests were each" in json.dumps(gateway.status()["warnings"]), "the warning")
    assert r"causes are \"poison\", \"bystander-" in json.dumps(gateway.status()["warnings"])


def test_replicas_that_are_drained_and_stopped_in_turn_bar_nothing(start_mocks, start_gateway, connect):
    fleet = start_mocks(3)
    gateway = start_gateway(fleet.urls, env={"WARMROUTE_ADMIN_TOKEN": "secret-of-the-admin"})
    client = connect(gateway)
    client.send(chat_body())

    for _ in range(2):
        engine = fleet.next().engine
        path = f"/api/replicas/default-{fleet.engines.index(engine) + 1}/drain"
        assert call(gateway.admin_port, {}, path, [("Authorization", "Bearer secret-of-the-admin")]).status == 200
        engine.stop()
    fleet.next().reply()

    assert client.read_reply().status == 200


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
