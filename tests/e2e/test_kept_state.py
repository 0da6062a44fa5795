"""Tenants' use, stored responses' owners, drains and leases outlast a process, in a state file or in Redis."""

import csv
import datetime
import json
import signal
import subprocess
import uuid
from contextlib import suppress

import pytest

from harness import processes
from harness.chat import chat_body
from harness.client import call
from harness.mock_engine import COMPLETION
from harness.processes import PATIENCE_S, ProcessError, wait_until
from harness.redis import redis as run_redis

ENV = {"WARMROUTE_ADMIN_TOKEN": "token-of-the-admin", "ANN": "key-of-ann", "BOB": "key-of-bob"}
ADMIN, ANN, BOB = ([("Authorization", f"Bearer {key}")] for key in ENV.values())
TENANTS = [{"name": "ann", "api_key_env": "ANN"}, {"name": "bob", "api_key_env": "BOB"}]
USAGE = {"prompt_tokens": 10, "completion_tokens": 3}
SHORT = chat_body("A prompt that is long enough for its ten tokens.")


def answer(exchange):
    exchange.reply({**COMPLETION, "id": f"resp_{uuid.uuid4().hex}", "usage": USAGE})


@pytest.fixture
def redis(stack):
    return stack.enter_context(run_redis())


@pytest.fixture(params=["state_file", "redis", "both"])
def store(request, tmp_path):
    """The settings that keep state."""
    settings = {} if request.param == "redis" else {"state_file": str(tmp_path / "state")}
    if request.param != "state_file":
        settings["shared_state"] = {"redis": request.getfixturevalue("redis").url}
    return settings


in_file = pytest.mark.parametrize("store", ["state_file"], indirect=True)
in_redis = pytest.mark.parametrize("store", ["redis"], indirect=True)


@pytest.fixture
def start(start_gateway, store):
    def run(urls, **more):
        pool = {"name": "chat", "backends": urls, "tenant_isolation": "salt"}
        settings = {"pools": [pool], "tenants": TENANTS, "threads": 1, "probe_interval": "100ms", **store, **more}
        return start_gateway(config=json.dumps(settings), env=ENV, ready=bool(urls)).wait_until_all_usable()

    return run


@pytest.fixture
def take_over(stack):
    def run(old):
        new = stack.enter_context(processes.process(old.process.popen.args, ENV))
        new.wait_for(lambda: "open requests have" in old.process.log(), "the takeover")
        return processes.Gateway(new, old.port, old.admin_port)

    return run


@pytest.fixture
def crash(store):
    """Runs a step against a gateway, and kills that."""

    def run(urls, step):
        pool = {"name": "chat", "backends": urls, "tenant_isolation": "salt"}
        config = json.dumps({"pools": [pool], "tenants": TENANTS, **store})
        with suppress(ProcessError), processes.gateway(config=config, env=ENV) as doomed:
            step(doomed)
            doomed.process.popen.kill()
        assert doomed.process.popen.returncode == -signal.SIGKILL

    return run


def serve(gateway, count, key=ANN):
    assert [call(gateway.port, SHORT, headers=key).status for _ in range(count)] == [200] * count
    gateway.wait_until_idle()


def rows(gateway, query=""):
    status, text = gateway.admin(f"/api/tenants.csv{query}")
    return {row["tenant"]: row for row in csv.DictReader(text.splitlines())} if status == 200 else {}


def requests(gateway, query=""):
    return {name: int(row["requests"]) for name, row in rows(gateway, query).items()}


def order(gateway, path, body=None, method="POST"):
    return call(gateway.admin_port, body or {}, f"/api/replicas{path}", ADMIN, method)


def membership(gateway):
    return {name: replica["membership"] for name, replica in gateway.replicas().items()}


def warnings(gateway):
    return {each["code"] for each in gateway.status()["warnings"]}


@pytest.fixture
def start_drain(stack):
    def run(gateway):
        env = processes.environment({**ENV, "WARMROUTE_ADMIN": str(gateway.admin_port)})
        command = [processes.binary(), "drain", "chat-1", "--wait"]
        drain = stack.enter_context(subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True))
        stack.callback(drain.kill)
        return drain

    return run


def test_use_adds_up_over_restarts(start_mocks, start):
    urls = start_mocks(1, answer).urls
    for count in (2, 3):
        gateway = start(urls)
        serve(gateway, count)
        serve(gateway, 1, BOB)
        gateway.process.stop()

    gateway = start(urls, tenants=TENANTS[:1])

    assert requests(gateway) == {"ann": 5, "bob": 2}
    ann, bob = rows(gateway).values()
    assert (ann["prompt_tokens"], ann["output_tokens"], ann["class"], bob["class"]) == ("50", "15", "interactive", "")


@in_file
def test_use_is_told_for_a_range_of_days(start_mocks, start):
    gateway = start(start_mocks(1, answer).urls)
    first = datetime.datetime.now(datetime.UTC).date()
    serve(gateway, 2)
    assert requests(gateway)["ann"] == 2
    last, day = datetime.datetime.now(datetime.UTC).date(), datetime.timedelta(days=1)

    assert requests(gateway, f"?from={first}&to={last}")["ann"] == 2
    assert requests(gateway, f"?to={first - day}")["ann"] == requests(gateway, f"?from={last + day}")["ann"] == 0
    for query in ("from=2026-02-30", "from=01/02/2026", "since=2026-01-01", "to=", "from=2026-02-02&to=2026-02-01"):
        status, text = gateway.admin(f"/api/tenants.csv?{query}")
        assert (status, json.loads(text)["error"]["code"]) == (400, "invalid_dates"), query


def test_a_takeover_counts_each_request_once(engine, start, take_over, connect, tmp_path):
    old = start(engine.urls, takeover_socket=str(tmp_path / "s"))
    client = connect(old)
    client.send(SHORT, headers=ANN)
    answer(engine.next())
    assert client.read_reply().status == 200
    client.send(SHORT, headers=ANN)
    straddling = engine.next()

    new = take_over(old)
    engine.engines[0].handler = answer
    serve(new, 2)
    answer(straddling)
    assert client.read_reply().status == 200
    assert old.process.popen.wait(PATIENCE_S) == 0

    wait_until(lambda: requests(new).get("ann") == 4, "the old gateway's last request")
    new.process.stop()
    assert requests(start(engine.urls))["ann"] == 4


@in_file
def test_a_crash_keeps_what_was_written_and_a_torn_line_costs_only_itself(start_mocks, start, crash, tmp_path):
    urls, journal = start_mocks(1, answer).urls, tmp_path / "state.journal"

    def step(gateway):
        serve(gateway, 1)
        wait_until(lambda: journal.exists() and "/ann/chat/" in journal.read_text(), "the journal to be written")

    crash(urls, step)
    with journal.open("a") as file:
        file.write("5f3a use/2026-01-01/ann/ch")
    gateway = start(urls)
    serve(gateway, 2)
    gateway.process.stop()

    assert requests(start(urls))["ann"] == 3


@in_file
def test_a_journal_is_rewritten_when_most_of_it_is_dead(start_mocks, start, tmp_path):
    urls, journal = start_mocks(1, answer).urls, tmp_path / "state.journal"
    gateway = start(urls)
    serve(gateway, 2)
    gateway.process.stop()
    with journal.open("a") as file:
        file.write(journal.read_text().splitlines(keepends=True)[-1] * 20_000)

    assert requests(start(urls))["ann"] == 2
    assert len(journal.read_text().splitlines()) < 10
    assert journal.stat().st_mode & 0o777 == 0o600


@in_file
def test_a_journal_of_another_version_is_set_aside(engine, start, tmp_path):
    (tmp_path / "state.journal").write_text("warmroute journal 9\n")
    start(engine.urls)
    assert (tmp_path / "state.journal.ignored").read_text() == "warmroute journal 9\n"


@in_file
def test_a_journal_that_cannot_be_written_is_reported_and_catches_up(start_mocks, start, tmp_path):
    urls, state = start_mocks(1, answer).urls, tmp_path / "later" / "state"
    gateway = start(urls, state_file=str(state))
    serve(gateway, 2)
    wait_until(lambda: "state_not_saved" in warnings(gateway), "the warning")

    state.parent.mkdir()

    wait_until(lambda: "state_not_saved" not in warnings(gateway), "the warning to end")
    gateway.process.stop()
    assert requests(start(urls, state_file=str(state)))["ann"] == 2


@in_redis
def test_gateways_report_the_same_sum_through_a_crash_and_a_redis_that_lost_all(start_mocks, start, crash, redis):
    urls = start_mocks(1, answer).urls
    one, other = start(urls), start(urls)

    def step(gateway):
        serve(gateway, 4)
        wait_until(lambda: requests(one).get("ann") == requests(other).get("ann") == 4, "the use to be shared")

    crash(urls, step)
    redis.stop()
    serve(one, 1)
    serve(other, 2)
    redis.start()

    wait_until(lambda: requests(one).get("ann") == requests(other).get("ann") == 7, "the sums to agree")
    assert b"/ann/" not in redis.call("HGETALL", "warmroute:1:default:records")
    one.process.stop()
    other.process.stop()
    assert requests(start(urls))["ann"] == 7


def test_use_outlasts_a_change_of_the_secret(start_mocks, start_gateway, redis, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("the first secret")
    pool = {"name": "chat", "backends": start_mocks(1, answer).urls, "tenant_isolation": "salt"}
    shared = {"redis": redis.url, "secret_file": str(secret)}
    config = json.dumps({"pools": [pool], "tenants": TENANTS, "shared_state": shared})
    old = start_gateway(config=config, env=ENV)
    serve(old, 2)

    secret.write_text("the second secret")
    old.process.popen.send_signal(signal.SIGHUP)
    old.process.wait_for(lambda: "reloaded" in old.process.log(), "the reload")
    old.process.stop()

    assert requests(start_gateway(config=config, env=ENV))["ann"] == 2


@pytest.mark.parametrize("how", ["restart", "takeover"])
def test_stored_responses_and_drains_are_remembered(start_mocks, start, take_over, tmp_path, how):
    urls = start_mocks(3, answer).urls
    old = start(urls, takeover_socket=str(tmp_path / "s"))
    for path in ("/chat-1/drain", "/chat-2/drain", "/chat-2/resume"):
        assert order(old, path).status == 200
    made = [call(old.port, {"model": "mock", "input": str(seed)}, "/v1/responses", ANN) for seed in range(4)]

    if how == "restart":
        old.process.stop()
    new = start(urls) if how == "restart" else take_over(old)

    assert membership(new) == {"chat-1": "draining", "chat-2": "active", "chat-3": "active"}
    for reply in made:
        follow = {"model": "mock", "input": "And then?", "previous_response_id": reply.json()["id"]}
        followed = call(new.port, follow, "/v1/responses", ANN)
        assert followed.header("x-warmroute-reason") == "stored"
        assert followed.header("x-warmroute-replica") == reply.header("x-warmroute-replica")
        assert call(new.port, follow, "/v1/responses", BOB).status == 404


def test_a_replica_that_leaves_and_joins_anew_is_not_drained(start_mocks, start):
    urls = start_mocks(2, answer).urls
    gateway = start(urls)
    order(gateway, "/chat-2/drain")
    gateway.process.stop()
    gateway = start(urls[:1])
    assert order(gateway, "", {"url": urls[1], "name": "chat-2"}).json()["membership"] == "active"
    gateway.wait_until_all_usable().process.stop()

    assert membership(start(urls))["chat-2"] == "active"


@in_redis
def test_a_drain_reaches_every_gateway_and_waits_for_them(engine, start, start_drain, connect):
    asked, busy, slow = (start(engine.urls) for _ in range(3))
    client = connect(busy)
    client.send(SHORT, headers=ANN)
    held = engine.next()

    drain = start_drain(asked)

    wait_until(lambda: all(membership(each)["chat-1"] == "draining" for each in (busy, slow)), "the drain to spread")
    wait_until(lambda: order(asked, "/chat-1", method="GET").json()["gateways_pending"] == 1, "the idle one's word")
    assert drain.poll() is None
    answer(held)
    assert (client.read_reply().status, drain.wait(PATIENCE_S)) == (200, 0)
    order(slow, "/chat-1/resume")
    wait_until(lambda: all(membership(each)["chat-1"] == "active" for each in (asked, busy)), "the resumption")


@in_file
def test_a_drain_waits_for_the_gateway_that_was_replaced(engine, start, start_drain, take_over, connect, tmp_path):
    old = start(engine.urls, takeover_socket=str(tmp_path / "s"))
    connect(old).send(SHORT, headers=ANN)
    held = engine.next()
    new = take_over(old)

    drain = start_drain(new)

    wait_until(lambda: order(new, "/chat-1", method="GET").json()["gateways_pending"] == 1, "the drain")
    assert drain.poll() is None
    answer(held)
    assert drain.wait(PATIENCE_S) == 0


@in_redis
def test_a_drain_does_not_vouch_for_gateways_that_it_cannot_hear(engine, start, start_drain, redis):
    gateway = start(engine.urls)
    redis.stop()
    wait_until(lambda: order(gateway, "/chat-1/drain").json()["gateways_pending"] is None, "the outage to show")

    drain = start_drain(gateway)

    assert "Redis is down" in drain.communicate(timeout=PATIENCE_S)[1]
    assert drain.returncode == 1


def test_an_empty_pool_serves_while_a_lease_is_renewed(start_mocks, start):
    (url,) = start_mocks(1, answer).urls
    gateway = start([])
    refused = call(gateway.port, SHORT, headers=ANN)
    assert (refused.status, refused.json()["error"]["code"], gateway.is_ready()) == (503, "no_replica", False)

    first = order(gateway, "", {"url": url, "lease": "1h"})
    assert (first.status, first.json()["name"]) == (201, url.removeprefix("http://").replace(":", "-"))
    assert 3500 < first.json()["lease_seconds"] <= 3600
    wait_until(lambda: call(gateway.port, SHORT, headers=ANN).status == 200, "the replica to serve")
    assert order(gateway, "", {"url": url, "lease": "1s"}).status == 200

    wait_until(lambda: not gateway.replicas(), "the lease to lapse")
    assert call(gateway.port, SHORT, headers=ANN).status == 503
    assert order(gateway, "", {"url": url, "lease": "1h"}).status == 201


def test_leases_outlast_a_reload_and_a_restart_unless_they_were_ended(start_mocks, start):
    urls = start_mocks(2, answer).urls
    old = start([])
    for name, url in zip("ab", urls, strict=True):
        assert order(old, "", {"url": url, "name": name, "lease": "1h"}).status == 201
    old.process.popen.send_signal(signal.SIGHUP)
    old.process.wait_for(lambda: "reloaded" in old.process.log(), "the reload")
    assert order(old, "/b", method="DELETE").status == 200
    old.process.stop()

    new = start([])

    assert list(new.replicas()) == ["a"]
    serve(new, 1)
    assert order(new, "", {"url": urls[0], "name": "a", "lease": "1h"}).status == 200


@in_redis
def test_a_replica_registers_with_all_gateways_through_any(start_mocks, start):
    (url,) = start_mocks(1, answer).urls
    one, other = start([]), start([])

    order(one, "", {"url": url, "lease": "1h"})

    wait_until(lambda: call(other.port, SHORT, headers=ANN).status == 200, "the replica to serve the other")
    assert order(other, "", {"url": url, "lease": "1s"}).status == 200
    wait_until(lambda: not one.replicas() and not other.replicas(), "the lease to lapse")


@in_redis
def test_no_lease_lapses_while_redis_is_down(start_mocks, start, redis):
    (url,) = start_mocks(1, answer).urls
    gateway = start([])
    order(gateway, "", {"url": url, "name": "a", "lease": "1h"})
    redis.stop()
    wait_until(lambda: order(gateway, "/a/drain").json()["gateways_pending"] is None, "the outage to show")

    order(gateway, "", {"url": url, "name": "a", "lease": "1s"})

    wait_until(lambda: order(gateway, "/a", method="GET").json()["lease_seconds"] == 0, "the lease to run out")
    assert order(gateway, "/a/resume").status == 200
    gateway.wait_until_all_usable()
    serve(gateway, 1)
    redis.start()
    wait_until(lambda: not gateway.replicas(), "the lease to lapse")


@in_file
def test_a_registration_that_cannot_be_granted_says_why(start_mocks, start):
    listed, leased = start_mocks(2, answer).urls
    gateway = start([listed])
    assert order(gateway, "", {"url": leased, "lease": "1h"}).status == 201

    for body, status, cause in [
        ({"url": leased, "lease": 30}, 400, "with its unit"),
        ({"url": leased, "lease": "25h"}, 400, "from 1s to 24h"),
        ({"url": leased, "lease": "1h", "role": "boss"}, 400, "prefill"),
        ({"url": f"{leased}/v1/chat/completions", "lease": "1h"}, 400, "ends in the route"),
        ({"url": leased, "lease": "1h", "name": "other"}, 409, "other details"),
        ({"url": listed, "lease": "1h"}, 409, "has that URL already"),
    ]:
        reply = order(gateway, "", body)
        assert (reply.status, cause in reply.json()["error"]["message"]) == (status, True), body
    assert len(gateway.replicas()) == 2


@in_redis
def test_a_replica_that_rejoins_at_one_gateway_alone_stays_drained(start_mocks, start):
    urls = start_mocks(2, answer).urls
    one, other = start(urls), start(urls)
    assert call(one.admin_port, {}, "/api/replicas/chat-2/drain", ADMIN).status == 200
    wait_until(
        lambda: call(other.admin_port, None, "/api/replicas/chat-2", ADMIN).json()["membership"] == "draining",
        "the drain",
    )
    for gateway in (one, other):
        wait_until(
            lambda port=gateway.admin_port: (
                call(port, None, "/api/replicas/chat-2", ADMIN).json()["gateways_pending"] == 0
            ),
            "both",
        )

    assert call(other.admin_port, None, "/api/replicas/chat-2", ADMIN, "DELETE").status == 200
    wait_until(lambda: membership(other).get("chat-2") is None, "the removal")
    call(other.admin_port, {"url": urls[1], "name": "chat-2", "lease": "1h"}, "/api/replicas", ADMIN)

    wait_until(lambda: membership(other).get("chat-2") == "draining", "the drain to hold")
    assert membership(one).get("chat-2") == "draining"


def test_no_bill_is_given_while_redis_is_down(start_gateway, engine):
    settings = {"tenants": TENANTS, "shared_state": {"redis": processes.unused_url().replace("http", "redis")}}
    gateway = start_gateway(engine.urls, config=json.dumps(settings), env=ENV)

    wait_until(lambda: gateway.admin("/api/tenants.csv")[0] == 503, "the refusal")
    assert gateway.admin("/api/tenants.csv?partial=true")[0] == 200
