"""Fixtures that start processes and stop them, last first, when the test ends."""

import json
from contextlib import ExitStack, closing

import pytest

from harness import processes
from harness.client import Client
from harness.mock_engine import MockFleet


@pytest.fixture
def stack():
    with ExitStack() as exit_stack:
        yield exit_stack


@pytest.fixture
def start_gateway(stack):
    """Takes the arguments of harness.processes.gateway."""
    return lambda *args, **options: stack.enter_context(processes.gateway(*args, **options))


@pytest.fixture
def start_limited(start_gateway):
    """Takes a fleet, flags, and the keys of the `limits` block. Replicas take turns, starting with the first."""
    return lambda fleet, *flags, **limits: start_gateway(
        fleet.urls, "--policy", "round-robin", *flags, config=json.dumps({"limits": limits})
    )


@pytest.fixture
def start_emulator(stack):
    """Takes the arguments of harness.processes.emulator."""
    return lambda *args, **options: stack.enter_context(processes.emulator(*args, **options))


@pytest.fixture
def start_mocks(stack):
    """Takes a number of engines, or each one's list of models."""

    def start(engines=1, handler=None):
        models = [["mock"]] * engines if isinstance(engines, int) else engines
        return stack.enter_context(closing(MockFleet(models, handler)))

    return start


@pytest.fixture
def connect(stack):
    return lambda gateway: stack.enter_context(closing(Client(gateway.port)))


@pytest.fixture
def engine(start_mocks):
    """One mock engine that holds each request for the test."""
    return start_mocks()


@pytest.fixture
def gateway(start_gateway, engine):
    return start_gateway(engine.urls, "--threads", 1)


@pytest.fixture
def client(connect, gateway):
    return connect(gateway)


@pytest.fixture
def hold(connect):
    """Sends a request on a new connection, and returns the mock engine's end of it, unanswered."""

    def send(gateway, fleet, *request):
        connect(gateway).send(*request)
        return fleet.next()

    return send
