"""Any request can be looked up, unknown figures are not zero, and advice gains what it promises."""

import json
import random
import subprocess

import pytest

from harness.chat import ask, chat_body, hit_rate, words
from harness.client import call
from harness.mock_engine import Exchange
from harness.ports import HOST
from harness.processes import binary, unused_url, wait_until


def story(gateway, reply):
    def looked_up():
        status, text = gateway.admin(f"/api/requests/{reply.header('x-request-id')}")
        return status == 200 and json.loads(text)["status"] and json.loads(text)

    return wait_until(looked_up, "the request's story")


def explained(gateway, reply):
    command = [binary(), "explain", reply.header("x-request-id"), "--admin", f"{HOST}:{gateway.admin_port}"]
    return subprocess.check_output(command, text=True)


def listed(gateway, query):
    return [request["id"] for request in json.loads(gateway.admin(f"/api/requests?{query}")[1])["requests"]]


def test_a_request_that_reached_no_replica_has_a_story(start_gateway):
    gateway = start_gateway([unused_url()], ready=False)
    failed, refused = call(gateway.port, chat_body()), call(gateway.port, {}, "/sleep")

    assert (story(gateway, failed)["status"], story(gateway, failed)["error"]["code"]) == (503, "no_replica")
    assert (story(gateway, refused)["outcome"], story(gateway, refused)["attempts"]) == ("refused", 0)
    assert "403 path_not_allowed. The gateway forwards only" in explained(gateway, refused)


def test_earlier_attempts_and_the_cause_of_an_ejection_are_told(start_gateway, start_mocks):
    fleet = start_mocks(2, Exchange.reply)
    fleet.engines[0].handler = lambda exchange: exchange.reply({"error": "it quotes the secret prompt"}, 500)
    gateway = start_gateway(fleet.urls, "--policy", "round-robin").wait_until_all_usable()
    reply = call(gateway.port, chat_body())

    told = story(gateway, reply)
    assert [(each["replica"], each["outcome"], each["status"]) for each in told["earlier_attempts"]] == [
        ("default-1", "errored", 500)
    ]
    assert (told["replica"], told["outcome"], told["attempts"]) == ("default-2", "served", 2)
    assert "default-1: errored, status 500" in explained(gateway, reply)

    def ejection():
        call(gateway.port, chat_body())
        return gateway.replicas()["default-1"]["last_ejection"]

    assert "5xx" in wait_until(ejection, "an ejection")["cause"]


def test_a_failure_and_a_quiet_pool_outlast_a_busy_one(start_gateway, start_mocks, connect):
    fleet = start_mocks([["busy"], ["quiet"]], Exchange.reply)
    pools = [{"name": name, "backends": [url]} for name, url in zip(("busy", "quiet"), fleet.urls, strict=True)]
    gateway = start_gateway(config=json.dumps({"pools": pools})).wait_until_all_usable()
    client = connect(gateway)
    fleet.engines[0].handler = lambda exchange: exchange.reply({"error": "the secret prompt"}, 500)
    failed, quiet = client.call(chat_body(model="busy")), client.call(chat_body(model="quiet"))
    fleet.engines[0].handler = Exchange.reply
    for _ in range(1100):
        client.call(chat_body(model="busy"))

    assert listed(gateway, "pool=quiet") == [quiet.header("x-request-id")]
    assert listed(gateway, "failed=true") == [failed.header("x-request-id")]
    assert (story(gateway, failed)["status"], story(gateway, failed)["replica"]) == (500, "busy-1")
    assert "secret" not in json.dumps(story(gateway, failed))


def test_savings_are_unknown_until_measured_and_one_replica_gains_nothing_over_random(start_gateway, start_emulator):
    gateway = start_gateway(start_emulator(1, "--speed", 50).urls).wait_until_all_usable()
    assert gateway.status()["pools"][0]["measured"]["gpu_seconds_saved"] is None
    for turn in range(20):
        ask(gateway.port, words(turn % 4, 3003), words(("question", turn), 51))
    gateway.wait_until_idle()

    (pool,) = gateway.status()["pools"]
    assert pool["measured"]["gpu_seconds_saved"] > 0
    assert pool["estimated"]["gpu_seconds_saved_over_random"] == pytest.approx(0, abs=1e-9)


def test_a_replica_without_a_prefill_rate_borrows_one_for_its_savings(start_gateway, start_emulator):
    gateway = start_gateway(start_emulator(2, "--speed", 20).urls, "--policy", "round-robin").wait_until_all_usable()
    for _ in range(2):
        ask(gateway.port, words("long", 6000))
        ask(gateway.port, words("short", 300))
    gateway.wait_until_idle()

    other, measured = sorted(gateway.replicas().values(), key=lambda replica: replica["cached_tokens"])
    rate = measured["prefill_tokens_per_second"]
    assert other["prefill_tokens_per_second"] is None
    assert other["measured"]["gpu_seconds_saved"] == pytest.approx(other["cached_tokens"] / rate, rel=0.1)
    assert gateway.status()["pools"][0]["measured"]["queue_time"]["p99_seconds"] == 0


@pytest.fixture
def outcome(start_gateway, start_emulator):
    """The hit rate and the advice after the same traffic, which has 24 prefixes of 2,000 tokens."""

    def serve(policy, cache_tokens):
        fleet = start_emulator(3, "--speed", 1000, "--cache-tokens", cache_tokens)
        gateway = start_gateway(fleet.urls, "--policy", policy).wait_until_all_usable()
        rng = random.Random(1)
        answers = [
            ask(gateway.port, words(rng.randrange(24), 2000), words(("question", turn), 20)) for turn in range(300)
        ]
        gateway.wait_until_idle()
        return hit_rate(answers), {
            each["code"]: each["hit_rate_gain"] for each in gateway.status()["pools"][0]["advice"]
        }

    return serve


@pytest.mark.parametrize(
    ("before", "code", "after"),
    [(("auto", 8000), "more_cache", ("auto", 16_000)), (("random", 24_000), "use_auto", ("auto", 24_000))],
)
@pytest.mark.needs_speed
def test_advice_that_is_followed_gains_about_what_it_promised(outcome, before, code, after):
    rate, advice = outcome(*before)
    better_rate, _ = outcome(*after)

    assert list(advice) == [code]
    assert better_rate - rate == pytest.approx(advice[code], rel=0.25)
