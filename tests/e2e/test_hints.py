"""Requests that a client marks as one session stay on one replica, unless it is overloaded."""

import pytest

from harness.chat import chat_body, words
from harness.client import CHAT
from harness.mock_engine import Exchange


@pytest.fixture
def fleet(start_mocks):
    return start_mocks(4, Exchange.reply)


def route(client, seed, headers=(), path=CHAT, **fields):
    """Sends a prompt that is unrelated to any other."""
    reply = client.call(chat_body(words(seed, 200), **fields), path, headers)
    return reply.header("x-warmroute-replica"), reply.header("x-warmroute-reason")


def stayed_together(routes):
    return set(routes[1:]) == {(routes[0][0], "hint")}


def test_each_key_keeps_its_unrelated_prompts_together(fleet, start_gateway, connect):
    client = connect(start_gateway(fleet.urls))

    turns = [[route(client, (key, turn), prompt_cache_key=f"key-{key}") for key in range(16)] for turn in range(5)]

    assert all(stayed_together(routes) for routes in zip(*turns, strict=True))
    assert len({replica for replica, _ in turns[0]}) > 1


@pytest.mark.parametrize("path", [CHAT, "/v1/messages"])
@pytest.mark.parametrize("header", ["x-session-id", "X-Session-Affinity", "x-claude-code-session-id"])
def test_a_session_header_is_a_hint(fleet, start_gateway, connect, header, path):
    client = connect(start_gateway(fleet.urls))

    assert stayed_together([route(client, turn, [(header, "a")], path) for turn in range(8)])


def test_session_header_names_a_header_in_place_of_the_usual_ones(fleet, start_gateway, connect):
    client = connect(start_gateway(fleet.urls, "--session-header", "X-Thread"))

    assert stayed_together([route(client, turn, [("x-thread", "a")]) for turn in range(8)])
    assert "hint" not in {route(client, turn, [("x-session-id", "b")])[1] for turn in range(8, 16)}


def test_a_hint_yields_when_its_replica_is_overloaded(start_mocks, start_gateway, hold):
    fleet = start_mocks(4)
    gateway = start_gateway(fleet.urls)

    for turn in range(60):
        hold(gateway, fleet, chat_body(words(turn, 4000), stream=True, prompt_cache_key="everybody"))

    assert max(fleet.request_counts()) <= 30


def test_hints_reach_the_engine_and_no_log_or_report(fleet, start_gateway, connect):
    gateway = start_gateway(fleet.urls[:1], "--access-log", "-", "--log-level", "debug")

    route(connect(gateway), 1, [("x-session-id", "private-session")], prompt_cache_key="private-key")

    (request,) = fleet.engines[0].requests
    assert (request.header("x-session-id"), request.json()["prompt_cache_key"]) == ("private-session", "private-key")
    gateway.process.wait_for(gateway.process.output, "the access log was written")
    reports = [gateway.admin(path)[1] for path in ("/metrics", "/api/status")]
    assert "private" not in "".join([gateway.process.output(), gateway.process.log(), *reports])
