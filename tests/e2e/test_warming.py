"""Prefixes kept warm, on emulated replicas, and on mocks for what the engine is sent."""

import json
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.chat import ask, chat_body, message, words
from harness.client import call
from harness.mock_engine import Exchange
from harness.ports import HOST, free_port
from harness.processes import PATIENCE_S, binary, emulator, environment, wait_until

TOKEN = {"WARMROUTE_ADMIN_TOKEN": "a-token-for-the-admin-port"}
SYSTEM = message("system", words("rules", 1000))
PREFIX = {"model": "emulated", "messages": [SYSTEM]}


def settings(backends, **pool):
    return json.dumps({"probe_interval": "100ms", "pools": [{"name": "chat", "backends": backends, **pool}]})


def admin(gateway, method, path, body=None):
    port = gateway.admin_port
    headers = [("Authorization", f"Bearer {TOKEN['WARMROUTE_ADMIN_TOKEN']}")]
    reply = call(port, body, path, headers, method)
    return reply.status, json.loads(reply.body)


def warming(gateway):
    return gateway.status()["pools"][0]["warming"]


def await_loaded(gateway, replicas):
    wait_until(lambda: [len(each["loaded_on"]) for each in warming(gateway)["declared"]] == [replicas], "the loads")


def test_a_declared_prefix_hits_at_once_everywhere_and_the_hit_rate_is_net(start_emulator, start_gateway):
    engines = start_emulator(2, "--speed", 100)
    gateway = start_gateway(config=settings(engines.urls, warm=[PREFIX], policy="round-robin"))
    await_loaded(gateway, 2)

    answers = [ask(gateway.port, SYSTEM, f"question {number}") for number in range(4)]

    assert len({answer.replica for answer in answers}) == 2
    assert min(answer.cached_tokens for answer in answers) >= 980
    gateway.wait_until_idle()
    pool = gateway.status()["pools"][0]
    prompt, cached = (sum(getattr(each, key) for each in answers) for key in ("prompt_tokens", "cached_tokens"))
    computed = pool["warming"]["computed_tokens"]
    assert 2000 <= computed < 2100
    assert (pool["measured"]["prompt_tokens"], pool["measured"]["cached_tokens"]) == (prompt, cached)
    assert pool["measured"]["hit_rate"] == pytest.approx((cached - computed) / prompt)
    metrics = gateway.metrics()
    assert metrics.total("warmroute_requests_total") == 4
    assert metrics.total("warmroute_warming_requests_total") == 2
    assert metrics.total("warmroute_warming_tokens_total") == computed
    assert SYSTEM["content"][:20] not in json.dumps(pool) + metrics.text + gateway.process.log()


def test_a_restarted_replica_is_loaded_again(start_gateway):
    port = free_port()
    with emulator(1, "--speed", 100, port=port) as engine:
        gateway = start_gateway(config=settings(engine.urls, warm=[PREFIX]))
        await_loaded(gateway, 1)
    await_loaded(gateway, 0)

    with emulator(1, "--speed", 100, port=port):
        await_loaded(gateway, 1)
        assert ask(gateway.port, SYSTEM, "hello").cached_tokens >= 980


def test_a_restart_between_two_probes_shows_in_the_closed_connection(start_mocks, start_gateway):
    fleet = start_mocks(1, Exchange.reply)
    [engine] = fleet.engines
    gateway = start_gateway(config=settings(fleet.urls, warm=[PREFIX]))
    await_loaded(gateway, 1)

    def answer_and_hang_up(exchange):
        exchange.reply(b"")
        if exchange.request.target == "/health":
            engine.probe_handler = None
            exchange.close()

    engine.probe_handler = answer_and_hang_up

    wait_until(lambda: len(engine.requests) == 2, "the second load")


@pytest.mark.parametrize("pool", [{"warm": [PREFIX]}, {"keep_warm": "auto"}], ids=["declared", "auto"])
def test_a_prefix_is_sent_again_before_it_is_evicted(start_emulator, start_gateway, pool):
    engines = start_emulator(1, "--speed", 1000, "--cache-tokens", 16_000)
    gateway = start_gateway(config=settings(engines.urls, **pool))
    questions = iter(range(10_000))

    def is_kept():
        ask(gateway.port, SYSTEM, f"question {next(questions)}")
        return warming(gateway)["declared"] or warming(gateway)["kept_prefixes"]

    wait_until(is_kept, "the prefix to be kept")
    before = warming(gateway)["requests"]

    # Up to the edge, and then over it once the refresh has come.
    for seed in range(14):
        ask(gateway.port, words(seed, 1000))
    wait_until(lambda: warming(gateway)["requests"] > before, "the refresh")
    for seed in range(14, 22):
        ask(gateway.port, words(seed, 1000))

    assert ask(gateway.port, SYSTEM, "again").cached_tokens >= 980


@pytest.mark.needs_speed
def test_events_bring_back_a_declared_prefix_that_another_client_evicted(start_emulator, start_gateway):
    feed = free_port()
    engines = start_emulator(1, "--speed", 1000, "--cache-tokens", 60_000, "--kv-events", f"{HOST}:{feed}")
    backend = {"url": engines.urls[0], "kv_events": f"tcp://{HOST}:{feed}"}
    gateway = start_gateway(config=settings([backend], response_cache={"ttl": "60s"}), env=TOKEN)
    seeds = iter(range(10_000))

    def events():
        return gateway.replicas()["chat-1"]["kv_events"]

    wait_until(lambda: ask(engines.ports[0], words(next(seeds), 20)) and events()["state"] == "live", "the feed")
    admin(gateway, "POST", "/api/warm", PREFIX)
    wait_until(lambda: events()["bound_prompts"] == 1, "the load to be bound")
    for _ in range(7):
        ask(gateway.port, words(next(seeds), 5000))  # earns the budget
    wait_until(lambda: events()["bound_prompts"] == 8, "those to be bound")
    assert warming(gateway)["requests"] == 1

    for _ in range(13):
        ask(engines.ports[0], words(next(seeds), 5000))

    wait_until(lambda: warming(gateway)["requests"] >= 2, "the second load")
    ask(gateway.port, words(next(seeds), 20))  # its events follow the load's, which may need no new binding
    wait_until(lambda: events()["bound_prompts"] >= 9, "the load's events to arrive")
    answer = ask(gateway.port, SYSTEM, "hello")
    assert answer.cached_tokens >= 980
    assert abs(answer.expected_cached_tokens - answer.cached_tokens) <= 16
    assert events()["state"] == "live"


def test_a_draining_replica_hands_over_its_hot_prefix(start_emulator, start_gateway):
    engines = start_emulator(2, "--speed", 1000)
    gateway = start_gateway(config=settings(engines.urls, keep_warm="auto"), env=TOKEN).wait_until_all_usable()
    admin(gateway, "POST", "/api/replicas/chat-2/drain")
    for seed in range(6):
        ask(gateway.port, words(seed, 5000))  # earns the budget
    questions = iter(range(10_000))
    wait_until(
        lambda: ask(gateway.port, SYSTEM, f"question {next(questions)}") and warming(gateway)["kept_prefixes"],
        "the prefix to be kept",
    )

    admin(gateway, "POST", "/api/replicas/chat-2/resume")
    admin(gateway, "POST", "/api/replicas/chat-1/drain")

    wait_until(lambda: warming(gateway)["requests"], "the handover")
    answer = ask(gateway.port, SYSTEM, "again")
    assert answer.replica == "chat-2"
    assert answer.cached_tokens >= 980


def test_prefixes_come_and_go_through_the_admin_port_and_reloads(start_emulator, start_gateway, tmp_path):
    urls, file = start_emulator(1, "--speed", 100).urls, tmp_path / "gateway.yaml"
    file.write_text(settings(urls, warm=[{"model": "emulated", "prompt": words("file", 100)}]))
    gateway = start_gateway([], "--config", file, env=TOKEN)

    status, added = admin(gateway, "POST", "/api/warm", PREFIX)
    assert status == 201
    assert admin(gateway, "POST", "/api/warm?pool=chat", PREFIX)[1] == added
    assert admin(gateway, "POST", "/api/warm?pool=other", PREFIX)[0] == 404
    assert admin(gateway, "POST", "/api/warm", {"model": "emulated"})[0] == 400
    assert admin(gateway, "DELETE", "/api/warm/1")[0] == 409

    file.write_text(settings(urls))
    gateway.process.popen.send_signal(signal.SIGHUP)
    wait_until(
        lambda: [each["loaded_on"] for each in admin(gateway, "GET", "/api/warm")[1]["declared"]] == [["chat-1"]],
        "the reload",
    )
    assert ask(gateway.port, SYSTEM, "hello").cached_tokens >= 980

    assert admin(gateway, "DELETE", f"/api/warm/{added['id']}")[0] == 200
    assert admin(gateway, "DELETE", f"/api/warm/{added['id']}")[0] == 404


def test_warming_feeds_and_repeats_go_on_through_reloads_drains_and_a_stop(start_emulator, start_gateway, tmp_path):
    backends, file, done = [], tmp_path / "gateway.yaml", threading.Event()
    for _ in range(2):
        feed = free_port()
        engines = start_emulator(1, "--speed", 1000, "--cache-tokens", 16_000, "--kv-events", f"{HOST}:{feed}")
        backends.append({"url": engines.urls[0], "kv_events": f"tcp://{HOST}:{feed}"})
    everything = {"warm": [PREFIX], "keep_warm": "auto", "response_cache": {"ttl": "60s"}}
    file.write_text(settings(backends, **everything))
    gateway = start_gateway([], "--config", file, "--threads", 2, env=TOKEN).wait_until_all_usable()

    def keep_asking():
        for number in range(5000):
            assert ask(gateway.port, SYSTEM, words(number // 2, 500), temperature=0).text
            if done.is_set():
                return

    def reload(text):
        before = gateway.process.log().count("reloaded the settings")
        file.write_text(text)
        gateway.process.popen.send_signal(signal.SIGHUP)
        wait_until(lambda: gateway.process.log().count("reloaded the settings") > before, "the reload")

    with ThreadPoolExecutor(3) as threads:
        askers = [threads.submit(keep_asking) for _ in range(3)]
        try:
            for fewer in (backends[:1], backends[1:], [each["url"] for each in backends]):
                reload(settings(fewer))
                reload(settings(backends, **everything))
                assert admin(gateway, "POST", "/api/replicas/chat-1/drain")[0] == 200
                wait_until(lambda: gateway.replicas()["chat-2"]["kv_events"]["bound_prompts"], "a bound prompt")
                assert admin(gateway, "POST", "/api/replicas/chat-1/resume")[0] == 200
        finally:
            done.set()
    for asker in askers:
        asker.result()

    await_loaded(gateway, 2)
    assert gateway.status()["pools"][0]["response_cache"]["hits"] > 0
    gateway.process.popen.terminate()
    assert gateway.process.popen.wait(PATIENCE_S) == 0


def test_the_engine_gets_the_declared_request_with_its_types_and_the_pools_key(start_mocks, start_gateway):
    fleet = start_mocks()
    config = f"""
pools:
  - name: chat
    backends: [{fleet.urls[0]}]
    api_key_env: ENGINE_KEY
    warm:
      - model: mock
        stream: true
        chat_template_kwargs: {{thinking: false, level: 2, tag: "2"}}
        messages: [{{role: system, content: 42}}]
"""
    start_gateway(config=config, env={"ENGINE_KEY": "sesame"})

    request = fleet.next().request

    assert (request.target, request.header("authorization")) == ("/v1/chat/completions", "Bearer sesame")
    assert json.loads(request.body) == {
        "model": "mock",
        "chat_template_kwargs": {"thinking": False, "level": 2, "tag": "2"},
        "messages": [message("system", "42"), message("user", ".")],
        "max_tokens": 1,
    }


def test_a_refusal_is_a_warning_and_no_failure_of_the_replica(start_mocks, start_gateway):
    fleet = start_mocks(1, lambda exchange: Exchange.reply(exchange, {}, 401))
    gateway = start_gateway(config=settings(fleet.urls, warm=[PREFIX]))

    [warning] = wait_until(lambda: [w for w in gateway.status()["warnings"] if w["code"] == "warming_failed"], "it")

    assert "api_key_env" in warning["message"]
    assert warming(gateway)["failures"] >= 1
    assert (gateway.replicas()["chat-1"]["state"], gateway.replicas()["chat-1"]["failures"]) == ("up", 0)


def crash_on_poison(exchange):
    if b"poison" not in exchange.request.body:
        return exchange.reply()
    return exchange.engine.stop()


def test_a_declared_prefix_that_crashes_engines_ends_two_at_most(start_mocks, start_gateway):
    fleet = start_mocks(6, crash_on_poison)
    gateway = start_gateway(config=settings(fleet.urls), env=TOKEN).wait_until_all_usable()

    _, poison = admin(gateway, "POST", "/api/warm", {"model": "mock", "prompt": "poison"})
    [warning] = wait_until(
        lambda: [each for each in gateway.status()["warnings"] if each["code"] == "warming_breaks_engines"], "a warning"
    )
    admin(gateway, "POST", "/api/warm", {"model": "mock", "prompt": "harmless"})

    wait_until(lambda: len(warming(gateway)["declared"][1]["loaded_on"]) == 4, "the other's loads")
    assert f"the declared prefix {poison['id']}" in warning["message"]
    assert sum(b"poison" in request.body for engine in fleet.engines for request in engine.requests) == 2


@pytest.mark.parametrize("fate", ["refused", "breaks-all", "breaks-one"])
def test_no_prefix_is_taken_from_a_request_that_failed_anywhere(start_mocks, start_gateway, fate):
    broken = []

    def answer(exchange):
        if b"poison" not in exchange.request.body or (broken and fate == "breaks-one"):
            return exchange.reply()
        if fate == "refused":
            return exchange.reply({}, 400)
        broken.append(exchange)
        exchange.start_stream()
        return exchange.close()

    gateway = start_gateway(config=settings(start_mocks(3, answer).urls, keep_warm="auto")).wait_until_all_usable()
    shorter = message("system", words("other rules", 500))

    statuses = [
        call(gateway.port, chat_body(system, question, stream=True)).status
        for system, question in [(SYSTEM, "hello"), (SYSTEM, "poison"), (shorter, "hello"), (shorter, "again")]
    ]

    assert (statuses[1] == 200) == (fate == "breaks-one")
    wait_until(lambda: warming(gateway)["found_prefixes"], "a prefix to be found")
    assert warming(gateway)["text_bytes"] < len(SYSTEM["content"])


def test_a_refusals_warning_lasts_as_long_as_its_prefix(start_mocks, start_gateway):
    fleet = start_mocks(1, lambda exchange: exchange.reply({}, 400 if b"too long" in exchange.request.body else 200))
    gateway = start_gateway(config=settings(fleet.urls), env=TOKEN)

    def warns():
        return "warming_failed" in [warning["code"] for warning in gateway.status()["warnings"]]

    _, refused = admin(gateway, "POST", "/api/warm", {"model": "mock", "prompt": "too long"})
    wait_until(warns, "the warning")
    admin(gateway, "POST", "/api/warm", {"model": "mock", "prompt": "short"})
    wait_until(lambda: warming(gateway)["declared"][1]["loaded_on"], "the other's load")
    assert warns()

    admin(gateway, "DELETE", f"/api/warm/{refused['id']}")
    wait_until(lambda: not warns(), "the warning to go")


@pytest.mark.parametrize("item", ["You are kind", {"model": "m"}, {"messages": ["hi"]}, None])
def test_a_prefix_that_is_no_request_is_refused_with_an_example(tmp_path, item):
    file = tmp_path / "gateway.yaml"
    file.write_text(settings([f"http://127.0.0.1:{free_port()}"], warm=[item]))

    done = subprocess.run(
        [binary(), "check", "--config", file], capture_output=True, text=True, env=environment(), check=False
    )

    assert done.returncode == 2
    assert "role: system" in done.stderr


@pytest.mark.needs_speed
def test_the_simulator_gains_hit_rate_net_of_warming():
    def run(*flags):
        command = [binary(), "simulate", "--json", "--workload=mixed", "--replicas=2", "--policy=auto", "--rate=4"]
        report = json.loads(subprocess.check_output([*command, "--no-goodput", "--no-sizing", *flags]))
        return report["policies"][0]["hit_rate"], report["policies"][0]["warming_requests"], report["pooled_hit_rate"]

    (plain, none, pooled), (warm, requests, _) = run(), run("--keep-warm")

    assert none == 0 < requests
    assert pooled == pytest.approx(plain, abs=0.04)
    assert warm > max(plain + 0.08, pooled)
