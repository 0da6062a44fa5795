"""The queue, and what happens when the gateway itself runs short."""

import random
import resource

import pytest

from harness.chat import chat_body, words
from harness.client import call, encode_request
from harness.mock_engine import TOKEN_EVENT, Exchange, MockEngine
from harness.processes import wait_until

ONE_EACH = ("--max-in-flight", 1, "--threads", 2)


def wait_for_queue(gateway, length):
    wait_until(lambda: gateway.status()["pools"][0]["queued"] == length, f"a queue of {length}")


def test_waiting_requests_are_served_in_order(engine, start_limited, connect, hold):
    gateway = start_limited(engine, *ONE_EACH)
    running = hold(gateway, engine, b"first")
    clients = [connect(gateway) for _ in range(4)]
    for number, client in enumerate(clients):
        client.send(b"%d" % number)
        wait_for_queue(gateway, number + 1)
    assert gateway.metrics().total("warmroute_queued_requests", pool="default") == 4
    assert engine.request_counts() == [1]

    running.reply()

    for number, client in enumerate(clients):
        exchange = engine.next()
        exchange.reply(exchange.request.body)
        assert client.read_reply().body == b"%d" % number


@pytest.mark.parametrize(("key", "value"), [("queue_length", 0), ("queue_size", "1KiB"), ("queue_timeout", "50ms")])
def test_a_refusal_names_its_setting(engine, start_limited, connect, hold, key, value):
    gateway = start_limited(engine, *ONE_EACH, **{key: value})
    hold(gateway, engine, b"first")

    reply = connect(gateway).call(chat_body(words(0, 500)))

    assert (reply.status, reply.header("retry-after")) == (429, "1")
    assert f"limits.{key}" in reply.json()["error"]["message"]
    wait_for_queue(gateway, 0)


def test_a_client_that_leaves_the_queue_reaches_no_engine(engine, start_limited, connect, hold):
    gateway = start_limited(engine, *ONE_EACH)
    running = hold(gateway, engine, b"first")
    leaver = connect(gateway)
    leaver.send(b"leaver")
    wait_for_queue(gateway, 1)

    leaver.close()
    wait_for_queue(gateway, 0)
    running.reply()

    assert hold(gateway, engine, b"next").request.body == b"next"


def test_a_request_whose_replica_dies_waits_for_a_full_one(start_mocks, start_limited, connect, hold):
    fleet = start_mocks(2)
    gateway = start_limited(fleet, *ONE_EACH)
    running = hold(gateway, fleet, b"first")
    client = connect(gateway)
    client.send(b"second")

    fleet.next().engine.stop()
    wait_for_queue(gateway, 1)
    running.reply()
    fleet.next().reply()

    assert client.read_reply().status == 200


def test_two_requests_that_swap_replicas_do_not_wait_for_each_other(start_mocks, start_limited, connect):
    fleet = start_mocks(2)
    gateway = start_limited(fleet, *ONE_EACH)
    clients = [connect(gateway) for _ in range(2)]
    for client in clients:
        client.send(b"request")
    for exchange in [fleet.next(), fleet.next()]:
        exchange.reply(b"no", 500)

    for _ in clients:
        fleet.next().reply()

    assert [client.read_reply().status for client in clients] == [200, 200]


def test_counts_return_to_zero_after_1000_cancels_at_random_stages(stack, start_mocks, start_gateway, connect):
    def answer(exchange):
        if b"stay" in exchange.request.body:
            exchange.reply()
        elif b"head" in exchange.request.body:
            exchange.start_stream()
        elif b"token" in exchange.request.body:
            exchange.start_stream()
            exchange.send_chunk(TOKEN_EVENT)

    fleet = start_mocks(2, answer)
    gateway = start_gateway(fleet.urls, "--max-in-flight", 2, "--threads", 2)
    chance = random.Random(1)
    clients = []
    for _ in range(1000):
        request = encode_request(chat_body(chance.choice(["silence", "head", "token"]), stream=True))
        clients.append(connect(gateway))
        clients[-1].write(request[: chance.choice([20, -5, None, None, None])])
        if len(clients) > 12:
            clients.pop(chance.randrange(len(clients))).close()
    for client in clients:
        client.close()

    wait_for_queue(gateway, 0)
    gateway.wait_until_idle()
    assert [(r["state"], r["failures"]) for r in gateway.replicas().values()] == [("up", 0)] * 2

    fleet.engines[0].stop()
    newcomer = MockEngine(answer, port=fleet.engines[0].port)
    stack.callback(newcomer.stop)
    wait_until(lambda: newcomer.probes and gateway.replicas()["default-1"]["state"] == "up", "the restart")
    assert {call(gateway.port, chat_body(words(seed, 200), "stay")).status for seed in range(40)} == {200}
    assert 10 <= len(newcomer.requests) <= 30


def test_running_out_of_descriptors_is_survived_and_reported(start_mocks, start_limited, connect):
    gateway = start_limited(start_mocks(1, Exchange.reply), "--threads", 1)
    early = connect(gateway)
    assert early.call(path="/v1/models").status == 200
    pid = gateway.process.popen.pid
    usual = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, usual[1]))
    try:
        late = connect(gateway)
        late.send(chat_body())
        wait_until(lambda: "out of file descriptors" in gateway.process.log(), "the warning")
        refusal = early.call(chat_body())
    finally:
        resource.prlimit(pid, resource.RLIMIT_NOFILE, usual)

    assert (refusal.status, refusal.header("retry-after")) == (503, "1")
    assert b"ulimit -n" in refusal.body
    assert late.read_reply().status == 200
    assert [(r["state"], r["failures"]) for r in gateway.replicas().values()] == [("up", 0)]


@pytest.mark.parametrize("status", [500, 503])
def test_a_replica_that_fails_at_once_does_not_swallow_the_queue(start_mocks, start_limited, connect, hold, status):
    fleet = start_mocks(2)
    gateway = start_limited(fleet, *ONE_EACH)
    running = [hold(gateway, fleet, b"first") for _ in range(2)]
    clients = [connect(gateway) for _ in range(8)]
    for client in clients:
        client.send(b"queued")
    wait_for_queue(gateway, 8)

    failing, sound = running[0].engine, running[1].engine
    failing.handler = lambda exchange: exchange.reply(b"no", status)
    running[0].reply()
    wait_until(lambda: len(failing.requests) > 1, "a failure")
    wait_for_queue(gateway, 8)
    assert len(failing.requests) == 2
    sound.handler = Exchange.reply
    running[1].reply()

    assert [client.read_reply().status for client in clients] == [200] * 8
