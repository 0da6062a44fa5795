"""The admin port's routes."""

from urllib.request import urlopen

import pytest

from harness.chat import chat_body
from harness.mock_engine import Exchange
from harness.ports import HOST
from harness.processes import wait_until


def test_the_probes_answer_200_when_a_replica_is_up(gateway):
    assert [gateway.admin(path)[0] for path in ("/healthz", "/readyz", "/readyz?verbose")] == [200] * 3


def test_an_unknown_route_gets_404_and_reaches_no_engine(engine, gateway):
    assert gateway.admin("/v1/chat/completions")[0] == 404
    assert engine.request_counts() == [0]


def test_the_client_port_does_not_serve_the_status(client):
    assert client.call(path="/api/status").json()["error"]["code"] == "path_not_allowed"


@pytest.mark.parametrize(("path", "content_type"), [("/metrics", "text/plain"), ("/api/status", "application/json")])
def test_reports_name_their_content_type(gateway, path, content_type):
    with urlopen(f"http://{HOST}:{gateway.admin_port}{path}") as reply:
        assert reply.headers["content-type"].startswith(content_type)


def test_status_describes_pools_and_replicas(engine, gateway):
    status = gateway.status()

    (pool,) = status["pools"]
    (replica,) = pool["replicas"]
    assert (status["ready"], pool["name"], pool["policy"]) == (True, "default", "auto")
    assert status["version"]
    assert replica.items() >= {"name": "default-1", "url": engine.urls[0], "state": "up", "in_flight": 0}.items()
    assert replica["models"] == ["mock"]


def test_a_request_is_in_flight_until_its_last_byte(engine, gateway, client):
    client.send(chat_body(stream=True))
    exchange = engine.next()
    exchange.start_stream()
    exchange.send_chunk(b"data: a\n\n")
    client.read_head()
    client.read_through()
    assert gateway.metrics().total("warmroute_in_flight_requests", pool="default", replica="default-1") == 1

    exchange.end_stream()

    gateway.wait_until_idle()
    assert gateway.metrics().total("warmroute_in_flight_requests") == 0


def test_status_names_the_flag_when_an_engine_reports_no_cached_tokens(start_mocks, start_gateway, connect):
    fleet = start_mocks(1, lambda exchange: exchange.reply({"usage": {"prompt_tokens": 2000, "completion_tokens": 1}}))
    gateway = start_gateway(fleet.urls)
    client = connect(gateway)

    for _ in range(50):
        client.call(chat_body("word " * 2000))

    warnings = [w for w in gateway.status()["warnings"] if "--enable-prompt-tokens-details" in w["message"]]
    assert [(warning["pool"], warning["replica"]) for warning in warnings] == [("default", "default-1")]


def test_status_shows_the_prefill_speed_once_it_is_measured(engine, gateway, client):
    assert gateway.replicas()["default-1"]["prefill_tokens_per_second"] is None

    client.send(chat_body("word " * 1000))
    engine.next().reply({"timings": {"cache_n": 0, "prompt_n": 1000, "prompt_ms": 500}})
    client.read_reply()

    gateway.wait_until_idle()
    assert gateway.replicas()["default-1"]["prefill_tokens_per_second"] == pytest.approx(2000, rel=0.05)


def test_status_warns_while_an_engine_has_prefix_caching_off(engine, start_gateway):
    info = b'vllm:cache_config_info{block_size="16",enable_prefix_caching="%s",num_gpu_blocks="100"} 1.0\n'
    engine.engines[0].metrics = info % b"False"
    gateway = start_gateway(engine.urls)

    def codes():
        return [warning["code"] for warning in gateway.status()["warnings"]]

    gateway.process.wait_for(lambda: codes() == ["prefix_caching_off"], "the warning")
    engine.engines[0].metrics = info % b"True"
    gateway.process.wait_for(lambda: codes() == [], "the warning was withdrawn")


def test_made_up_paths_and_models_add_no_metric_series(start_mocks, start_gateway, connect):
    gateway = start_gateway(start_mocks(1, Exchange.reply).urls)
    client = connect(gateway)

    def series_after(numbers):
        for number in numbers:
            client.call(path=f'/made-up/{number}"')
            client.call(chat_body(model=f"model-{number}"))
        gateway.wait_until_idle()
        return len(gateway.metrics().samples)

    wait_until(lambda: gateway.admin("/metrics")[1].count("loop_lag_seconds_count") == 2, "both loops to be timed")
    assert series_after(range(50)) == series_after(range(50, 150))
