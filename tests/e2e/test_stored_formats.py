"""What commit 1271782 wrote still opens whole: settings, a recording, a state file and shared state."""

import json
import re
import shutil
import socket
import subprocess
from contextlib import closing, suppress

import pytest

from harness import processes, tls
from harness.chat import chat_body
from harness.client import Client, call
from harness.mock_engine import COMPLETION, DONE_EVENT, TOKEN_EVENT, Exchange, MockEngine
from harness.mock_kubernetes import MockKubernetes
from harness.ports import HOST, free_port, is_listening
from harness.processes import wait_until
from harness.redis import redis as run_redis

FIXTURES = processes.ROOT / "tests" / "fixtures" / "1271782"
SECRET = "the-secret-of-the-fixtures"
ENV = {"SECRET": SECRET, "SEARCH_KEY": "the-key-of-search", "ENGINE_KEY": "the-key-of-the-engine"}
SEARCH = [("Authorization", f"Bearer {ENV['SEARCH_KEY']}")]
TENANTS = {"tenants": [{"name": "search", "api_key_env": "SEARCH_KEY"}], "salt_secret_env": "SECRET"}
# Stored state knows a replica by its URL. No other test's ports are this high.
ENGINE_PORTS = (32101, 32102, 32103)
# Their hashes have changed since, to follow the order in which an engine prints the two. Such a prefix misses once.
HASHED_ANEW = {"tools and system text", "messages with tools and system text"}


def lines_of(name):
    return [json.loads(line) for line in (FIXTURES / name).read_text().splitlines()]


def json_from(*arguments):
    command = [processes.binary(), *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, env=processes.environment(ENV))
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


@pytest.fixture
def authority(tmp_path, monkeypatch):
    """Puts the files that the settings name into the working directory."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "secret").write_text(SECRET)
    made = tls.Authority(tmp_path, "ca")
    return made, made.issue("server")


def part_like(new, old):
    """Leaves out the keys that have been added since."""
    if isinstance(old, dict):
        return {key: part_like(new[key], value) for key, value in old.items()}
    return [part_like(*pair) for pair in zip(new, old, strict=True)] if isinstance(old, list) else new


def test_the_settings_are_read_as_they_were(authority):
    then = json.loads((FIXTURES / "check.json").read_text())
    del then["warnings"]  # advice, whose words may change

    assert part_like(json_from("check", FIXTURES / "settings.yaml"), then) == then


def test_the_settings_take_effect(stack, authority, start_mocks, tmp_path):
    ca, identity = authority
    large, small, embedder, pod = start_mocks([["large"], ["small"], ["embedder"], ["other"]], Exchange.reply).engines
    small.tls = tls.server_context(identity, ca.file)
    kubernetes = stack.enter_context(closing(MockKubernetes()))
    kubernetes.put_pod("pod", pod.port)
    redis = stack.enter_context(run_redis(SECRET))
    listen, admin = free_port(), free_port()
    ports = {32010: listen, 32011: admin, 32012: kubernetes.server.port, 32013: redis.port, 32014: free_port()}
    ports |= {32020: large.port, 32021: small.port, 32022: embedder.port}
    for feed in range(32030, 32034):
        ports[feed] = stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1]
    settings = re.sub(r"\b320\d\d\b", lambda port: str(ports[int(port[0])]), (FIXTURES / "settings.yaml").read_text())
    (tmp_path / "settings.yaml").write_text(settings)
    running = stack.enter_context(processes.process([processes.binary(), "serve", "--config", "settings.yaml"], ENV))
    running.wait_for(lambda: all(is_listening(ports[each]) for each in (32010, 32011, 32014)), "the gateway listened")

    def status():
        return call(admin, path="/api/status", headers=[("Authorization", f"Bearer {SECRET}")]).json()

    def usable():
        return [(pool["policy"], sum(each["state"] == "up" for each in pool["replicas"])) for pool in status()["pools"]]

    def ask(body, path="/v1/chat/completions", headers=(("Authorization", f"Bearer {SECRET}"),)):
        with closing(Client(listen, tls=ca.client_context(identity))) as client:
            return client.call(body, path, headers)

    pools = [("auto", 1), ("prefix-hash", 1), ("prefix-hash", 1), ("least-outstanding", 2)]
    wait_until(lambda: usable() == pools and status()["shared_state"]["state"] == "up", "every replica, and Redis")
    wait_until(lambda: any(b"You find things." in each.body for each in large.requests), "the warming")
    assert ask(chat_body(model="large"), headers=()).status == 401
    assert ask(chat_body(model="small"), headers=SEARCH).status == 404
    assert ask(chat_body("Once", model="large", temperature=0), headers=SEARCH).header("x-warmroute-replica") == "big"
    (sent,) = (each for each in large.requests if b"Once" in each.body)
    assert (sent.header("authorization"), "cache_salt" in sent.json()) == (f"Bearer {ENV['ENGINE_KEY']}", True)
    for model in ("small", "other", "router:desk", "cascade:thrifty"):
        assert ask(chat_body(model=model)).status == 200, model
    variant = [("Authorization", f"Bearer {SECRET}"), ("X-Amzn-SageMaker-Target-Variant", "green")]
    reply = ask(chat_body(model="small"), "/endpoints/assistant/invocations", variant)
    assert reply.header("x-amzn-invoked-production-variant") == "green"
    assert b"warmroute:1:production:" in redis.call("-n", 2, "KEYS", "*")
    assert (tmp_path / "takeover").is_socket()
    running.stop()
    assert '"search"' in (tmp_path / "access.jsonl").read_text()
    assert all((tmp_path / name).stat().st_size > 0 for name in ("recording.jsonl", "state"))


def test_every_recorded_request_is_simulated():
    _, *recorded = lines_of("recording.jsonl")
    seen, repeated_bytes = set(), 0
    for line in recorded:
        repeated_bytes += sum(
            size for id_, size in zip(line["hash_ids"], line["block_bytes"], strict=True) if id_ in seen
        )
        seen.update(line["hash_ids"])
    flags = ("--replicas", 1, "--policy", "auto", "--no-goodput", "--no-sizing")

    (result,) = json_from("simulate", "--trace", FIXTURES / "recording.jsonl", *flags)["policies"]

    assert result["requests"] == len(recorded)
    all_bytes = sum(sum(line["block_bytes"]) for line in recorded)
    assert result["hit_rate"] == pytest.approx(repeated_bytes / all_bytes, rel=0.2)


def test_every_recorded_request_is_replayed(start_mocks):
    def answer(exchange):
        exchange.start_stream()
        exchange.send_chunk(TOKEN_EVENT + DONE_EVENT)
        exchange.end_stream()

    (engine,) = start_mocks(1, answer).engines
    _, *recorded = lines_of("recording.jsonl")

    json_from("replay", "--trace", FIXTURES / "recording.jsonl", "--url", engine.url, "--speed", 100)

    bodies = [each.json() for each in engine.requests]
    sent = [(len(body["messages"][0]["content"].split()), body["max_tokens"]) for body in bodies]
    assert sorted(sent) == sorted((line["input_length"], max(1, line["output_length"])) for line in recorded)


def answer_with_usage(exchange):
    """It tells of no cached tokens, so the gateway has only its own beliefs to go by."""
    body = exchange.request.body
    reply = {**COMPLETION, "id": f"resp_{exchange.engine.port}_{len(exchange.engine.requests)}"}
    if b"image_url" not in body:  # an image's tokens do not follow from its bytes
        reply["usage"] = {"prompt_tokens": len(body) // 4, "completion_tokens": 1 + len(body) % 7}
    exchange.reply(reply)


def start_engines(stack):
    """Waits while a test that runs in parallel has the ports."""

    def try_to_start(port):
        with suppress(OSError):
            return MockEngine(answer_with_usage, ["mock", "other"], port)

    engines = []
    for port in ENGINE_PORTS:
        engines.append(wait_until(lambda port=port: try_to_start(port), f"port {port} to be free", 100))
        stack.callback(engines[-1].stop)
    return [engine.url for engine in engines]


def settings_for(urls, tenant, **more):
    return json.dumps({"pools": [{"name": "chat", "backends": urls}], **(TENANTS if tenant else {}), **more})


def load_into(redis):
    for entry in lines_of("redis.jsonl"):
        redis.call("-x", "XADD", entry["key"], "*", entry["field"], last=bytes.fromhex(entry["value"]))
    return {"redis": redis.url, "secret_env": "SECRET"}


@pytest.fixture
def start_from(stack, start_gateway, tmp_path):
    def start(source, tenant=False):
        if source == "state_file":
            value = str(shutil.copy(FIXTURES / "state", tmp_path))
        else:
            value = load_into(stack.enter_context(run_redis()))
        config = settings_for(start_engines(stack), tenant, **{source: value})
        return start_gateway(config=config, env=ENV).wait_until_all_usable()

    return start


@pytest.mark.parametrize("tenant", [False, True])
@pytest.mark.parametrize("source", ["state_file", "shared_state"])
def test_stored_prefixes_route_their_prompts_to_the_same_replicas(start_from, source, tenant):
    gateway = start_from(source, tenant)
    now, then = {}, {}

    for line in reversed(lines_of("requests.jsonl")):
        if line["tenant"] != tenant or line["name"] in HASHED_ANEW:
            continue
        reply = call(gateway.port, line["body"], line["path"], SEARCH)
        is_whole = int(reply.header("x-warmroute-expected-cached-tokens")) > 0.8 * len(json.dumps(line["body"])) / 4
        now[line["name"]] = (reply.header("x-warmroute-replica"), reply.header("x-warmroute-reason"), is_whole)
        then[line["name"]] = (line["replica"], "warm", True)

    assert now
    assert now == then


@pytest.mark.parametrize("tenant", [False, True])
def test_shared_state_still_knows_who_holds_a_stored_response(start_from, tenant):
    gateway = start_from("shared_state", tenant)
    stored = [line for line in lines_of("requests.jsonl") if line["tenant"] == tenant and "responses" in line["path"]]
    assert stored

    for line in stored:
        follow = {"model": "mock", "input": "And then?", "previous_response_id": line["id"]}
        reply = call(gateway.port, follow, "/v1/responses", SEARCH)
        assert (reply.header("x-warmroute-replica"), reply.header("x-warmroute-reason")) == (line["replica"], "stored")
