"""Replicas that are down, come up or go away."""

import pytest

from harness.chat import chat_body, words
from harness.mock_engine import Exchange, MockEngine
from harness.ports import HOST, free_port
from harness.processes import unused_url, wait_until


def test_the_gateway_starts_before_its_replica_and_becomes_ready_with_it(stack, start_gateway, connect):
    port = free_port()
    gateway = start_gateway([f"http://{HOST}:{port}"], ready=False)
    assert (gateway.admin("/healthz")[0], gateway.admin("/readyz")[0]) == (200, 503)
    assert gateway.status()["ready"] is False

    stack.callback(MockEngine(Exchange.reply, port=port).stop)

    wait_until(gateway.is_ready, "the next probe")
    assert connect(gateway).call(chat_body()).status == 200


def test_a_replica_that_is_down_at_the_start_gets_nothing(start_mocks, start_gateway, connect):
    gateway = start_gateway([unused_url(), *start_mocks(1, Exchange.reply).urls], "--policy", "round-robin")
    client = connect(gateway)

    assert {client.call(chat_body()).header("x-warmroute-replica") for _ in range(4)} == {"default-2"}
    assert [replica["state"] for replica in gateway.replicas().values()] == ["down", "up"]
    metrics = gateway.metrics()
    assert [metrics.total("warmroute_replica_up", replica=name) for name in ("default-1", "default-2")] == [0, 1]


@pytest.mark.parametrize("policy", ["auto", "random", "round-robin", "least-outstanding", "prefix-hash"])
def test_replicas_that_start_refusing_connections_are_passed_over(start_mocks, start_gateway, connect, policy):
    fleet = start_mocks(3, Exchange.reply)
    gateway = start_gateway(fleet.urls, "--policy", policy)
    client = connect(gateway)
    bodies = [chat_body(words(seed, 500)) for seed in range(30)]
    for body in bodies:
        client.call(body)

    fleet.engines[0].stop()
    fleet.engines[2].stop()

    replies = [client.call(body) for body in bodies]
    assert {(reply.status, reply.header("x-warmroute-replica")) for reply in replies} == {(200, "default-2")}
    gateway.wait_until_idle()


def test_a_replica_that_comes_back_is_used_again(stack, start_mocks, start_gateway, connect):
    fleet = start_mocks(2, Exchange.reply)
    gateway = start_gateway(fleet.urls, "--policy", "round-robin")
    client = connect(gateway)
    fleet.engines[0].stop()
    wait_until(lambda: client.call(chat_body()) and gateway.replicas()["default-1"]["state"] == "down", "its loss")

    stack.callback(MockEngine(Exchange.reply, port=fleet.engines[0].port).stop)

    wait_until(lambda: gateway.replicas()["default-1"]["state"] == "up", "the next probe")
    assert {client.call(chat_body()).header("x-warmroute-replica") for _ in range(4)} == {"default-1", "default-2"}


def test_answering_requests_without_a_body_does_not_hide_failures(start_mocks, start_gateway, connect):
    fleet = start_mocks(1, lambda exchange: exchange.close() if exchange.request.body else exchange.reply())
    gateway = start_gateway(fleet.urls)
    client = connect(gateway)

    for _ in range(5):
        assert client.call(path="/version").status == 200
        assert client.call(chat_body()).status == 502

    assert gateway.replicas()["default-1"]["state"] == "ejected"


class ScrapedEngine(MockEngine):
    started_at = 1000  # None makes scrapes fail

    def __init__(self, handler):
        super().__init__(handler)
        self.owner = "other"

    def answer_probe(self, exchange):
        if exchange.request.target != "/metrics":
            super().answer_probe(exchange)
            return
        exchange.reply(b"process_start_time_seconds %d\n" % (self.started_at or 0), 200 if self.started_at else 500)

    def report(self, started_at):
        """Returns once a scrape has seen this, which the request for /props that follows it shows."""
        self.started_at = started_at
        self.probes.clear()
        wait_until(lambda: any(probe.target == "/props" for probe in self.probes), "a scrape")


def test_a_restart_during_a_failed_scrape_is_noticed(stack, start_gateway, connect):
    engine = ScrapedEngine(Exchange.reply)
    stack.callback(engine.stop)
    client = connect(start_gateway([engine.url]))

    def is_warm():
        return client.call(chat_body("word " * 500)).header("x-warmroute-reason") == "warm"

    assert [is_warm(), is_warm()] == [False, True]
    engine.report(None)
    assert is_warm()
    engine.report(2000)
    # By the next scrape the gateway has acted. Polling would not do: a request under way then warms the cache again.
    engine.report(2000)

    assert not is_warm()
