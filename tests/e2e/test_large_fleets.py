"""What the metrics keep, and what they sum, as a fleet grows."""

import json

import pytest

from harness.chat import chat_body
from harness.client import CHAT, call
from harness.mock_engine import Exchange
from harness.ports import HOST, free_port
from harness.processes import wait_until


@pytest.mark.parametrize(
    ("replicas", "timed", "counted"), [(200, "chat-1", "chat-1"), (201, "*", "chat-1"), (1001, "*", "*")]
)
def test_replicas_series_give_way_to_their_sums(start_mocks, start_gateway, replicas, timed, counted):
    down = free_port()
    backends = [*start_mocks(1, Exchange.reply).urls, *(f"http://{HOST}:{down}/{n}" for n in range(replicas - 1))]
    settings = {"probe_interval": "1m", "log_level": "error", "pools": [{"name": "chat", "backends": backends}]}
    gateway = start_gateway(config=json.dumps(settings), ready=False)
    wait_until(lambda: gateway.admin("/readyz")[0] == 200, "the one replica to be up")

    assert call(gateway.port, chat_body()).status == 200

    metrics = gateway.metrics()
    assert metrics.total("gen_ai_server_request_duration_seconds_count", replica=timed) == 1
    assert metrics.total("gen_ai_server_request_duration_seconds_count") == 1
    assert metrics.total("warmroute_requests_total", replica=counted) == metrics.total("warmroute_requests_total") == 1
    assert metrics.total("warmroute_replica_up", replica="chat-1") == 1


def test_many_tenants_series_are_summed_over_the_pools(start_mocks, start_gateway):
    down = free_port()
    pools = [{"name": f"p{n}", "backends": [f"http://{HOST}:{down}/{n}"]} for n in range(1, 41)]
    pools.append({"name": "p0", "backends": start_mocks(1, Exchange.reply).urls})
    keys = {f"T{n}": f"key-of-tenant-{n}" for n in range(50)}
    tenants = [{"name": name, "api_key_env": name, "cache_group": "all"} for name in keys]
    gateway = start_gateway(config=json.dumps({"tenants": tenants, "pools": pools}), env=keys, ready=False)
    wait_until(lambda: gateway.admin("/readyz")[0] == 200, "the one replica to be up")

    assert call(gateway.port, chat_body(), CHAT, [("Authorization", "Bearer key-of-tenant-7")]).status == 200

    metrics = gateway.metrics()
    assert metrics.total("warmroute_tenant_requests_total", tenant="T7", pool="*") == 1
    assert metrics.total("warmroute_tenant_requests_total") == 1


def test_the_loops_tell_their_lag(gateway):
    for loop in ("worker", "control"):
        wait_until(lambda loop=loop: gateway.metrics().total("warmroute_loop_lag_seconds_count", loop=loop) > 0, loop)
