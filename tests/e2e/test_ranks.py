"""Data-parallel ranks as replicas, and the settings that say where KV events come from."""

import json
import signal
import subprocess

import pytest

from harness.chat import chat_body
from harness.client import call
from harness.mock_engine import Exchange
from harness.processes import binary, environment, wait_until

RANK = "X-data-parallel-rank"


def settings(backends, **pool):
    return json.dumps({"pools": [{"name": "chat", "backends": backends, "policy": "round-robin", **pool}]})


@pytest.fixture
def check(tmp_path):
    def run(backends, **pool):
        file = tmp_path / "gateway.yaml"
        file.write_text(settings(backends, **pool))
        done = subprocess.run([binary(), "check", file, "--json"], capture_output=True, env=environment())
        return json.loads(done.stdout)

    return run


def test_ports_come_from_the_backend_or_the_pool_and_count_up_by_rank(check):
    own = {"url": "http://b", "name": "b", "kv_events": "tcp://[::1]:7000", "data_parallel_size": 1}
    report = check(["http://a:8000", own], kv_events_port=5557, kv_events_replay_port=5657, data_parallel_size=2)
    assert [(each["name"], each["kv_events"], each["kv_events_replay"]) for each in report["pools"][0]["backends"]] == [
        ("chat-1-rank0", "tcp://a:5557", "tcp://a:5657"),
        ("chat-1-rank1", "tcp://a:5558", "tcp://a:5658"),
        ("b", "tcp://[::1]:7000", "tcp://[::1]:5657"),
    ]


@pytest.mark.parametrize(
    ("backend", "pool", "advice"),
    [
        ({"kv_events": "a:5557", "kv_events_replay": "tcp://a:1"}, {}, "tcp://HOST:PORT"),
        ({"kv_events": "tcp://*:5557"}, {}, "give the engine's host"),
        ({"kv_events": "tcp://a:0"}, {}, "port 0"),
        ({"kv_events_replay": "tcp://a:5558"}, {}, "needs a feed"),
        ({"kv_events": "tcp://a:65535"}, {"data_parallel_size": 2}, "past 65535"),
        ({"kv_events": "tcp://a:5557", "kv_events_replay": "tcp://a:5558", "data_parallel_size": 2}, {}, "2 apart"),
    ],
)
def test_a_wrong_feed_is_explained_once(check, backend, pool, advice):
    (error,) = check([{"url": "http://a", **backend}], **pool)["errors"]
    assert advice in error


def test_two_engines_on_one_host_cannot_share_a_feed(check):
    assert "same port for KV events" in check(["http://a:1", "http://a:2"], kv_events_port=5557)["errors"][0]


def test_a_ranks_name_is_taken(check):
    backends = [{"url": "http://a", "name": "a", "data_parallel_size": 2}, {"url": "http://b", "name": "a-rank1"}]
    assert "duplicate backend name" in check(backends)["errors"][0]


def test_the_gateway_chooses_the_rank_and_a_client_cannot(start_mocks, start_gateway):
    fleet = start_mocks(2, Exchange.reply)
    backends = [{"url": fleet.urls[0], "data_parallel_size": 2}, fleet.urls[1]]
    gateway = start_gateway(config=settings(backends)).wait_until_all_usable()
    seen = {}
    for _ in range(3):
        name = call(gateway.port, chat_body(), headers=[(RANK.lower(), "7")]).header("x-warmroute-replica")
        request = fleet.engines[name == "chat-2"].requests[-1]
        seen[name] = [value for field, value in request.headers if field.lower() == RANK.lower()]
    assert seen == {"chat-1-rank0": ["0"], "chat-1-rank1": ["1"], "chat-2": ["7"]}


def test_ranks_come_and_go_with_reloads_and_admin_calls(start_mocks, start_gateway, tmp_path):
    first, second = start_mocks(2, Exchange.reply).urls
    file = tmp_path / "gateway.yaml"
    file.write_text(settings([first]))
    gateway = start_gateway([], "--config", file, env={"WARMROUTE_ADMIN_TOKEN": "a-token-for-the-admin-port"})

    def admin(method, path, body=None):
        token = [("Authorization", "Bearer a-token-for-the-admin-port")]
        return call(gateway.admin_port, body, "/api/replicas" + path, token, method).status

    assert admin("POST", "", {"url": second, "kv_events": "nowhere"}) == 400
    assert admin("POST", "", {"url": second, "data_parallel_size": 2**40}) == 400
    assert admin("POST", "", {"url": second, "name": "late", "data_parallel_size": 2}) == 201
    file.write_text(settings([{"url": first, "data_parallel_size": 2}]))
    gateway.process.popen.send_signal(signal.SIGHUP)
    ranks = {"chat-1-rank0", "chat-1-rank1"}
    wait_until(lambda: set(gateway.replicas()) == ranks | {"late-rank0", "late-rank1"}, "the new ranks")
    assert admin("DELETE", "/late-rank1") == 200
    assert set(gateway.replicas()) == ranks
