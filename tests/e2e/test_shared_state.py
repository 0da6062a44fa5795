"""Several gateways with a real Redis."""

import json
import signal
import subprocess
import time
import uuid
from contextlib import suppress

import pytest

from harness import processes
from harness.chat import ask, chat_body, message, words
from harness.client import call
from harness.processes import ProcessError, wait_until
from harness.redis import redis as run_redis

PLACEMENTS = "warmroute:1:default:placements"


@pytest.fixture
def redis(stack):
    return stack.enter_context(run_redis())


@pytest.fixture
def start_sharing(start_gateway, redis):
    """Takes the engines, and settings of the pool, of the shared state and of the top level."""

    def start(urls, pool=None, shared=None, env=None, **top):
        settings = {
            "pools": [{"name": "chat", "backends": urls, **(pool or {})}],
            "shared_state": {"redis": redis.url, **(shared or {})},
            "threads": 1,
            **top,
        }
        return start_gateway(config=json.dumps(settings), env=env).wait_until_all_usable()

    return start


def sharing(gateway):
    return gateway.status()["shared_state"]


def warning_of(gateway, code):
    return next((each["message"] for each in gateway.status()["warnings"] if each["code"] == code), None)


def elsewhere(gateway):
    return sum(replica["in_flight_elsewhere"] for replica in gateway.replicas().values())


def wait_until_heard(teller, listener):
    """Of everything that the teller has served."""
    teller.wait_until_idle()
    wait_until(
        lambda: listener.status()["pools"][0]["index_bytes"] >= teller.status()["pools"][0]["index_bytes"], "the news"
    )


def open_conversations(gateway, seeds):
    return {seed: ask(gateway.port, words(seed, 2000)) for seed in seeds}


def assert_followed(gateway, openings):
    for seed, opening in openings.items():
        answer = ask(gateway.port, words(seed, 2000), message("assistant", opening.text), "And then?")
        assert (answer.replica, answer.reason) == (opening.replica, "warm")
        assert answer.cached_tokens > 1900


def test_a_conversation_stays_warm_across_gateways(start_emulator, start_sharing):
    urls = start_emulator(4, "--speed", 100).urls
    one, other = start_sharing(urls), start_sharing(urls)
    openings = open_conversations(one, range(6))
    wait_until_heard(one, other)
    assert_followed(other, openings)
    wait_until(lambda: sharing(one)["gateways"] == 2, "the gateways to meet")
    shown = subprocess.run(
        [processes.binary(), "status", "--admin", f"127.0.0.1:{one.admin_port}"], capture_output=True, text=True
    )
    assert "Shared state is up, with 2 gateways" in shown.stdout


def test_a_gateway_catches_up_though_no_other_is_left(start_emulator, start_sharing):
    urls = start_emulator(4, "--speed", 100).urls
    first = start_sharing(urls)
    openings = open_conversations(first, range(6))
    first.process.stop()
    second = start_sharing(urls)
    assert_followed(second, openings)
    assert elsewhere(second) == 0


def test_load_is_shared_and_a_dead_gateways_expires(engine, start_sharing, redis, connect):
    survivor = start_sharing(engine.urls)
    settings = {"pools": [{"name": "chat", "backends": engine.urls}], "shared_state": {"redis": redis.url}}
    with suppress(ProcessError), processes.gateway(config=json.dumps(settings)) as doomed:
        engine.open_stream(connect(doomed))
        wait_until(lambda: elsewhere(survivor) == 1, "the load to be shared")
        doomed.process.popen.kill()
    assert doomed.process.popen.returncode == -signal.SIGKILL
    assert [(each["in_flight"], each["in_flight_elsewhere"]) for each in survivor.replicas().values()] == [(0, 1)]
    wait_until(lambda: elsewhere(survivor) == 0, "the load to expire")


def test_a_stored_response_is_found_through_any_gateway(start_mocks, start_sharing):
    fleet = start_mocks(3, lambda exchange: exchange.reply({"id": f"resp_{uuid.uuid4().hex}"}))
    one, other = (start_sharing(fleet.urls, {"policy": "round-robin"}) for _ in range(2))
    made = call(one.port, {"input": "a"}, "/v1/responses")
    follow = {"input": "b", "previous_response_id": made.json()["id"]}
    wait_until(lambda: call(other.port, follow, "/v1/responses").header("x-warmroute-reason") == "stored", "the owner")
    for gateway in (other, start_sharing(fleet.urls, {"policy": "round-robin"})):
        replicas = {call(gateway.port, follow, "/v1/responses").header("x-warmroute-replica") for _ in range(3)}
        assert replicas == {made.header("x-warmroute-replica")}


def test_a_tenants_cap_counts_its_use_through_every_gateway(start_emulator, start_sharing):
    urls = start_emulator(1, "--speed", 100).urls
    key = "the-secret-key-of-team"
    tenants = [{"name": "team", "api_key_env": "KEY", "max_model_units": 1}]
    one, other = (start_sharing(urls, env={"KEY": key}, tenants=tenants) for _ in range(2))
    ask(one.port, words(1, 5000), key=key)
    wait_until_heard(one, other)
    assert call(other.port, chat_body(model="emulated"), headers=[("Authorization", f"Bearer {key}")]).status == 429
    assert other.status()["tenants"][0]["pools"][0]["requests"] == 0


def test_one_gateway_warms_and_another_takes_over(start_emulator, start_sharing):
    emulator = start_emulator(2, "--speed", 100)
    pool = {"warm": [chat_body(message("system", words("rules", 1000)), model="emulated")]}
    oldest, youngest = start_sharing(emulator.urls, pool), start_sharing(emulator.urls, pool)
    wait_until(lambda: oldest.status()["pools"][0]["warming"]["requests"] >= 2, "the warming")
    warming = youngest.status()["pools"][0]["warming"]
    assert (warming["standby"], warming["requests"]) == (True, 0)
    oldest.process.stop()
    wait_until(lambda: not youngest.status()["pools"][0]["warming"]["standby"], "the other to take over")


def test_without_redis_requests_are_served_and_sharing_resumes(start_emulator, start_sharing, redis):
    urls = start_emulator(4, "--speed", 100).urls
    one = start_sharing(urls)
    redis.stop()
    other = start_sharing(urls)
    openings = open_conversations(one, range(6))
    for gateway in (one, other):
        assert "Connection refused" in wait_until(
            lambda each=gateway: (text := warning_of(each, "shared_state_down")) and "refused" in text and text,
            "a warning",
        )
        assert (sharing(gateway)["state"], gateway.is_ready()) == ("down", True)
    redis.start()
    wait_until(lambda: all(sharing(each)["gateways"] == 2 for each in (one, other)), "sharing to resume")
    wait_until_heard(one, other)
    assert_followed(other, openings)
    assert warning_of(one, "shared_state_down") is None


def test_a_redis_that_hangs_delays_no_request(start_emulator, start_sharing, redis):
    gateway = start_sharing(start_emulator(1, "--speed", 100).urls)
    redis.process.popen.send_signal(signal.SIGSTOP)
    try:
        assert ask(gateway.port, "Hello").text
        wait_until(lambda: warning_of(gateway, "shared_state_down"), "a warning")
        assert ask(gateway.port, "Hello again").text
    finally:
        redis.process.popen.send_signal(signal.SIGCONT)
    wait_until(lambda: sharing(gateway)["state"] == "up", "sharing to resume")


def test_a_password_is_used_and_never_shown(stack, engine, start_sharing):
    guarded = stack.enter_context(run_redis("p@ss/word"))
    by_variable = start_sharing(
        engine.urls, shared={"redis": guarded.url, "password_env": "PW"}, env={"PW": "p@ss/word"}
    )
    by_url = start_sharing(engine.urls, shared={"redis": guarded.url.replace("//", "//default:p%40ss%2Fword@")})
    wait_until(lambda: sharing(by_variable)["gateways"] == sharing(by_url)["gateways"] == 2, "the gateways to meet")
    wrong = start_sharing(engine.urls, shared={"redis": guarded.url.replace("//", "//:hunter2@")})
    assert "check shared_state.password_env" in warning_of(wrong, "shared_state_down")
    assert "hunter2" not in json.dumps(wrong.status()) + wrong.process.log()


def test_redis_holds_no_text_and_no_key_and_another_secret_reads_nothing(start_emulator, start_sharing, redis):
    urls = start_emulator(2, "--speed", 100).urls
    one, other = (start_sharing(urls, shared={"secret_env": "S"}, env={"S": secret}) for secret in ("first", "second"))
    ask(one.port, "My account number is 1234. " * 100)
    wait_until(lambda: warning_of(other, "shared_state_secret"), "a warning")
    assert other.status()["pools"][0]["index_bytes"] == 0
    keys = {key.removeprefix("warmroute:1:default:") for key in redis.call("KEYS", "*").decode().split()}
    assert keys == {"placements", "gateways", "records", "news", "era"}
    stored = redis.call("XRANGE", PLACEMENTS, "-", "+")
    assert len(stored) > 100
    assert not any(text in stored for text in (b"account", b"emulated", b"127.0.0.1"))
    wait_until(lambda: int(redis.call("TTL", PLACEMENTS)) > 0, "the stream to get a lifetime")


def test_junk_in_the_stream_is_passed_over(start_emulator, start_sharing, redis):
    urls = start_emulator(4, "--speed", 100).urls
    one, other = start_sharing(urls), start_sharing(urls)
    redis.call("XADD", PLACEMENTS, "*", "somebody", "not a batch, though long enough for one")
    openings = open_conversations(one, range(2))
    wait_until_heard(one, other)
    assert_followed(other, openings)
    wait_until(lambda: sharing(other)["unreadable_batches"] == 1, "the junk to be counted")


def test_the_stream_is_bounded_in_bytes(start_emulator, start_sharing, redis):
    gateway = start_sharing(start_emulator(1, "--speed", 100).urls)
    fill = "for i = 1, 400 do redis.call('XADD', KEYS[1], '*', 'somebody', string.rep('x', 100000)) end"
    redis.call("EVAL", fill, 1, PLACEMENTS)
    wait_until(lambda: sharing(gateway)["received_bytes"] >= 40_000_000, "all to be read")
    ask(gateway.port, "Hello")
    wait_until(lambda: int(redis.call("XLEN", PLACEMENTS)) < 175, "the stream to be cut to 16 MiB")


def test_sharing_resumes_in_a_redis_that_is_full(start_emulator, start_sharing, redis):
    urls = start_emulator(4, "--speed", 100).urls
    one, other = start_sharing(urls), start_sharing(urls)
    fill = "for i = 1, 100 do redis.call('XADD', KEYS[1], '*', 'somebody', string.rep('x', 100000)) end"
    redis.call("EVAL", fill, 1, PLACEMENTS)
    wait_until(lambda: all(sharing(each)["received_bytes"] >= 10_000_000 for each in (one, other)), "all to be read")
    redis.call("CONFIG", "SET", "maxmemory", "8mb")
    openings = open_conversations(one, range(2))
    wait_until_heard(one, other)
    assert_followed(other, openings)


def test_load_elsewhere_outlasts_a_restart_of_redis(engine, start_sharing, redis, connect):
    quick, slow = start_sharing(engine.urls), start_sharing(engine.urls)
    engine.open_stream(connect(slow))
    # A gateway's load may be heard of a second before the gateway itself.
    wait_until(lambda: (sharing(quick)["gateways"], elsewhere(quick)) == (2, 1), "the load to be shared")
    slow.process.popen.send_signal(signal.SIGSTOP)
    try:
        redis.stop()
        wait_until(lambda: sharing(quick)["state"] == "down", "the outage to show")
        redis.start()
        wait_until(lambda: (sharing(quick)["state"], sharing(quick)["gateways"]) == ("up", 1), "it to be back alone")
        assert elsewhere(quick) == 1
    finally:
        slow.process.popen.send_signal(signal.SIGCONT)


def lose_the_stream(redis):
    redis.call("DEL", PLACEMENTS)
    redis.call("SET", PLACEMENTS, "not a stream")


OUTAGES = {
    "stopped": lambda redis: redis.stop(),
    "hung": lambda redis: redis.process.popen.send_signal(signal.SIGSTOP),
    "refuses-appends": lambda redis: redis.call("ACL", "SETUSER", "default", "-xadd"),
    "refuses-reads": lambda redis: redis.call("ACL", "SETUSER", "default", "-xread"),
    "stream-replaced": lose_the_stream,
}


@pytest.mark.parametrize("outage", OUTAGES)
def test_load_elsewhere_returns_to_zero_when_its_end_cannot_be_heard(engine, start_sharing, redis, connect, outage):
    hearer, teller = start_sharing(engine.urls), start_sharing(engine.urls)
    exchange = engine.open_stream(connect(teller))
    wait_until(lambda: elsewhere(hearer) == 1, "the load to be shared")

    OUTAGES[outage](redis)
    try:
        if outage == "refuses-reads":
            wait_until(lambda: sharing(hearer)["state"] == "down", "the last read to end")
        exchange.close()
        wait_until(lambda: elsewhere(hearer) == 0, "the load to go")
    finally:
        redis.process.popen.send_signal(signal.SIGCONT)


def test_load_elsewhere_returns_to_zero_when_its_end_is_lost_with_the_data(engine, start_sharing, redis, connect):
    hearer, teller = start_sharing(engine.urls), start_sharing(engine.urls)
    exchange = engine.open_stream(connect(teller))
    wait_until(lambda: elsewhere(hearer) == 1, "the load to be shared")

    hearer.process.popen.send_signal(signal.SIGSTOP)
    try:
        redis.call("CLIENT", "KILL", "TYPE", "normal")
        exchange.close()
        teller.wait_until_idle()
        time.sleep(1)  # for the teller to connect again, and tell of the end
        redis.call("DEL", PLACEMENTS)
    finally:
        hearer.process.popen.send_signal(signal.SIGCONT)

    wait_until(lambda: elsewhere(hearer) == 0, "the load to go")


def test_gateways_that_spell_a_backend_differently_say_so(start_emulator, start_sharing):
    urls = start_emulator(1, "--speed", 100).urls
    one, other = start_sharing(urls), start_sharing([urls[0].replace("127.0.0.1", "localhost")])
    warning = wait_until(lambda: ask(one.port, "Hello") and warning_of(other, "shared_state_mismatch"), "a warning")
    assert "backend URLs" in warning
    assert warning_of(one, "shared_state_mismatch") is None


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("cache:6379", "redis://HOST:PORT"),
        ("https://:hunter2@cache", "rediss://"),
        ("redis://:hunter2@cache/x", "database"),
    ],
)
def test_a_wrong_url_is_explained(url, advice):
    command = [processes.binary(), "check", "--backend", processes.unused_url(), "--redis", url]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2
    assert advice in result.stderr
    assert "hunter2" not in result.stderr
