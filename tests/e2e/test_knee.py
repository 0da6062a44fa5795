"""A fleet with more conversations than its caches hold, or more requests than its SLO allows."""

import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import openai
import pytest

from harness.chat import ask, chat_body, message, words
from harness.client import Client
from harness.crowd import HISTORY_TOKENS, LONGEST_S, SMALL_CACHE, crowd, overload_of, wait_until_held
from harness.ports import HOST
from harness.processes import binary, wait_until
from harness.redis import redis


def command(*arguments):
    done = subprocess.run([binary(), *map(str, arguments)], capture_output=True, text=True, timeout=LONGEST_S)
    assert done.returncode == 0, done.stderr
    return done.stdout


def newcomer(seed, **fields):
    return chat_body(words(seed, HISTORY_TOKENS), model="emulated", max_tokens=2, **fields)


def test_surplus_conversations_wait_in_plain_sight_and_none_is_lost(stack, start_emulator, start_gateway):
    gateway = start_gateway(start_emulator(1, *SMALL_CACHE).urls, "--shutdown-delay", "1ms")
    admin = ("--admin", f"{HOST}:{gateway.admin_port}")
    assert overload_of(gateway)["short_of"] is None
    stack.enter_context(crowd(gateway.port))
    wait_until_held([gateway])
    stream = stack.enter_context(closing(Client(gateway.port, LONGEST_S)))
    stream.send(newcomer("stream", stream=True))

    metrics = gateway.metrics()
    assert metrics.total("warmroute_overloaded", short_of="cache") == 1
    assert metrics.total("warmroute_overloaded", short_of="compute") == 0
    assert metrics.total("warmroute_held_requests") >= 8
    assert 3 <= metrics.total("warmroute_wanted_replicas") <= 5
    assert "Past its knee, short of cache" in command("status", *admin)

    with openai.OpenAI(base_url=f"{gateway.url}/v1", api_key="none", timeout=6, max_retries=0) as sdk:
        request_id = sdk.chat.completions.with_raw_response.create(**newcomer("impatient")).request_id
    explained = json.loads(command("explain", request_id, *admin, "--json"))
    assert explained["waited_for"] == "cache"
    assert explained["measured"]["wait_seconds"] > 2.5
    assert "for room in the caches" in command("explain", request_id, *admin)

    assert stream.read_head().status == 200
    assert stream.read_through() == b": waiting\n\n"
    gateway.process.popen.send_signal(signal.SIGTERM)
    assert stream.read_rest().endswith(b"data: [DONE]\n\n")


def test_gateways_that_share_state_hold_the_surplus_between_them(stack, start_emulator, start_gateway):
    fleet, server = start_emulator(1, *SMALL_CACHE), stack.enter_context(redis())
    gateways = [start_gateway(fleet.urls, "--redis", server.url) for _ in range(2)]
    stack.enter_context(crowd(*(each.port for each in gateways)))
    wait_until_held(gateways)

    def counts():
        metrics = fleet.metrics()
        return [metrics.total(f"vllm:{name}_total") for name in ("prompt_tokens", "prompt_tokens_cached")]

    start = counts()[0]
    wait_until(lambda: counts()[0] > start + 20 * HISTORY_TOKENS, "the engine's queue to clear", LONGEST_S)
    before = counts()
    wait_until(lambda: counts()[0] > before[0] + 20 * HISTORY_TOKENS, "twenty more turns", LONGEST_S)
    prompt_tokens, cached_tokens = (now - then for now, then in zip(counts(), before, strict=True))
    assert cached_tokens > 0.7 * prompt_tokens


def test_an_slo_refuses_what_would_start_too_late(start_emulator, start_gateway, connect):
    fleet = start_emulator(1)
    pool = {"name": "chat", "backends": fleet.urls, "slo": {"first_token": "1s", "per_token": "1s"}}
    gateway = start_gateway([], config=json.dumps({"pools": [pool]}))
    warm = message("system", words("warm", 8000))
    ask(gateway.port, warm, "First?")
    clients = [connect(gateway) for _ in range(8)]

    for number, client in enumerate(clients):
        client.send(chat_body(words(number, 8000), model="emulated", max_tokens=1, stream=True))
    replies = [client.read_reply() for client in clients]

    refused = [reply for reply in replies if reply.status != 200]
    assert 0 < len(refused) < len(replies)
    assert {(reply.status, reply.header("retry-after")) for reply in refused} == {(429, "1")}
    assert "within its slo" in refused[0].json()["error"]["message"]
    assert overload_of(gateway)["short_of"] == "compute"
    assert gateway.metrics().total("warmroute_slo_refused_requests_total") == len(refused)


def test_the_emulator_preempts_and_its_streams_stay_whole(start_emulator):
    fleet = start_emulator(1, "--cache-tokens", 1024, "--speed", 5)
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda seed: ask(fleet.ports[0], words(seed, 100), max_tokens=600), range(3)))
    assert fleet.metrics().total("vllm:num_preemptions_total") > 0
    assert fleet.metrics().total("vllm:generation_tokens_total") == 1800
    assert answers[0].text == ask(fleet.ports[0], words(0, 100), max_tokens=600).text
    assert {len(answer.text.split()) for answer in answers} == {600}


def test_simulate_finds_the_knee_of_a_crowd():
    def served(sessions, *flags):
        flags += ("--workload", "agents", "--replicas", 1, "--requests", 3000, "--policy", "auto", "--json")
        report = json.loads(command("simulate", "--crowd", sessions, *flags))
        assert report["crowd"] == sessions
        return report["policies"][0]["served_per_second"]

    assert served(50, "--cache-wait", 0) < 0.5 * served(25) < 0.6 * served(50)


def test_replay_keeps_a_crowd_of_so_many(start_emulator, start_gateway):
    fleet = start_emulator(1, "--speed", 50)
    gateway = start_gateway(fleet.urls)
    flags = ("--url", gateway.url, "--workload", "chat", "--crowd", 3, "--requests", 30, "--json")
    with ThreadPoolExecutor() as pool:
        replay, most = pool.submit(command, "replay", *flags), 0
        while not replay.done():
            most = max(most, gateway.replicas()["default-1"]["in_flight"])
    assert most == 3
    assert not json.loads(replay.result())["interrupted"]
    assert fleet.metrics().total("vllm:request_success_total") == 30


@pytest.mark.parametrize("name", ["simulate", "replay"])
def test_a_crowd_has_no_rate(name):
    flags = ["--url", f"http://{HOST}:1"] if name == "replay" else []
    done = subprocess.run([binary(), name, "--crowd", "2", "--rate", "1", *flags], capture_output=True, text=True)
    assert (done.returncode, "--rate or --crowd" in done.stderr) == (2, True)


def test_turns_that_are_held_in_a_pool_that_a_reload_removes_are_served(stack, start_emulator, start_gateway, tmp_path):
    fleet, file = start_emulator(1, *SMALL_CACHE), tmp_path / "gateway.yaml"
    file.write_text(json.dumps({"pools": [{"name": "old", "backends": fleet.urls}]}))
    gateway = start_gateway([], "--config", file)
    stack.enter_context(crowd(gateway.port))
    wait_until_held([gateway])
    before = overload_of(gateway)["held_requests"]
    client = stack.enter_context(closing(Client(gateway.port, LONGEST_S / 2)))
    client.send(newcomer("plain"))
    wait_until(lambda: overload_of(gateway)["held_requests"] > before, "it to be held")

    file.write_text(json.dumps({"pools": [{"name": "new", "backends": fleet.urls}]}))
    gateway.process.popen.send_signal(signal.SIGHUP)

    assert client.read_reply().status == 200
