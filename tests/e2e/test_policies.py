"""The policies other than `auto`, and the balancing of requests that carry no prompt."""

import pytest

from harness.chat import chat_body, words
from harness.mock_engine import Exchange


@pytest.fixture
def answering(start_mocks, start_gateway, connect):
    """Starts three engines that answer at once; returns a function that says where a prompt went."""

    def start(policy, *flags):
        client = connect(start_gateway(start_mocks(3, Exchange.reply).urls, "--policy", policy, *flags))

        def place(prompt="Hello"):
            reply = client.call(chat_body(prompt))
            assert reply.header("x-warmroute-reason") == policy
            return reply.header("x-warmroute-replica")

        return place

    return start


def test_round_robin_takes_turns(answering):
    place = answering("round-robin")

    order = [place() for _ in range(9)]

    assert sorted(order[:3]) == ["default-1", "default-2", "default-3"]
    assert order == order[:3] * 3


def test_random_uses_every_replica_in_no_fixed_order(answering):
    place = answering("random")

    order = [place() for _ in range(300)]

    assert min(order.count(f"default-{number}") for number in (1, 2, 3)) > 50  # six deviations below the mean
    assert order != order[:3] * 100


def test_least_outstanding_fills_the_emptiest_replica(start_mocks, start_gateway, hold):
    fleet = start_mocks(3)
    gateway = start_gateway(fleet.urls, "--policy", "least-outstanding")
    held = [hold(gateway, fleet, chat_body()) for _ in range(6)]
    assert fleet.request_counts() == [2, 2, 2]

    for exchange in held:
        if exchange.engine is fleet.engines[1]:
            exchange.reply()
    gateway.process.wait_for(lambda: gateway.replicas()["default-2"]["in_flight"] == 0, "the replies to end")

    assert [hold(gateway, fleet, chat_body()).engine for _ in range(2)] == [fleet.engines[1]] * 2


def test_prefix_hash_looks_at_the_first_characters_only(answering):
    place = answering("prefix-hash", "--prefix-length", 1024)
    text = words("shared", 1000)

    assert len({place(text[:1024] + words(tail, 100)) for tail in range(30)}) == 1
    assert len({place(text[:1000] + words(tail, 100)) for tail in range(60)}) == 3


def test_prefix_hash_counts_characters_not_bytes(answering):
    place = answering("prefix-hash", "--prefix-length", 1024)

    assert len({place("\u6f22" * 1000 + words(tail, 100)) for tail in range(60)}) == 3


def test_prefix_hash_spills_to_the_least_loaded_at_its_threshold(start_mocks, start_gateway, hold):
    fleet = start_mocks(3)
    gateway = start_gateway(fleet.urls, "--policy", "prefix-hash", "--concurrency-threshold", 3)

    for _ in range(3):
        hold(gateway, fleet, chat_body())
    assert sorted(fleet.request_counts()) == [0, 0, 3]
    for _ in range(4):
        hold(gateway, fleet, chat_body())
    assert sorted(fleet.request_counts()) == [2, 2, 3]


@pytest.mark.parametrize(("path", "body"), [("/v1/embeddings", {"model": "mock", "input": "a"}), ("/version", None)])
def test_other_paths_are_balanced_by_load_and_counted(start_mocks, start_gateway, hold, path, body):
    fleet = start_mocks(3)
    gateway = start_gateway(fleet.urls)

    held = [hold(gateway, fleet, body, path) for _ in range(6)]

    assert fleet.request_counts() == [2, 2, 2]
    assert gateway.metrics().total("warmroute_in_flight_requests", replica="default-1") == 2
    for exchange in held:
        exchange.reply()
    gateway.process.wait_for(lambda: gateway.metrics().total("warmroute_requests_total") == 6, "six were counted")
