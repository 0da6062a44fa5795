"""Stored responses return to their replica. llama.cpp stores none, so the engines here are mocks."""

import json
import re
import uuid

import pytest

from harness.client import call
from harness.messages import encode_event

RESPONSES = "/v1/responses"
ADMIN = [("Authorization", "Bearer secret")]
REPLICA = "x-warmroute-replica"


def respond(exchange):
    response = {"output": [{"id": "msg_1"}], "id": f"resp_{uuid.uuid4().hex}"}
    if b'"stream": true' not in exchange.request.body:
        return exchange.reply(response)
    exchange.start_stream()
    for kind in ("response.created", "response.completed"):
        exchange.send_chunk(encode_event({"type": kind, "response": response}))
    return exchange.end_stream()


def id_of(reply):
    return json.loads(reply.body.split(b"\n\n")[0][6:])["response"]["id"] if reply.is_chunked else reply.json()["id"]


@pytest.fixture
def fleet(start_mocks):
    return start_mocks(3, respond)


@pytest.fixture
def gateway(start_gateway, fleet):
    """Round-robin, so that nothing but ownership keeps two requests together."""
    return start_gateway(
        fleet.urls,
        "--policy",
        "round-robin",
        config="limits: {stored_responses: 50}",
        env={"WARMROUTE_ADMIN_TOKEN": "secret"},
    ).wait_until_all_usable()


@pytest.mark.parametrize("stream", [False, True])
def test_a_chain_of_twenty_stays_with_its_replica(client, stream):
    replies = [client.call({"input": "a", "stream": stream}, RESPONSES)]
    for _ in range(20):
        replies.append(
            client.call({"input": "b", "stream": stream, "previous_response_id": id_of(replies[-1])}, RESPONSES)
        )

    assert len({reply.header(REPLICA) for reply in replies}) == 1
    assert replies[-1].header("x-warmroute-reason") == "stored"


def test_calls_by_id_reach_the_holder(client):
    made = client.call({"input": "a"}, RESPONSES)
    path = f"{RESPONSES}/{id_of(made)}"

    replies = [
        client.call(None, f"{path}?stream=false"),
        client.call(None, f"{path}/input_items"),
        client.call(b"", f"{path}/cancel"),
        client.call({"previous_response_id": id_of(made)}, f"{RESPONSES}/input_tokens"),
        client.call(None, path, method="DELETE"),
    ]

    assert {reply.header(REPLICA) for reply in replies} == {made.header(REPLICA)}


def test_a_conversation_stays_where_it_was_made_or_first_used(client):
    made = client.call({}, "/v1/conversations")
    used = client.call({"input": "a", "conversation": "mine"}, RESPONSES)

    for first, conversation in [(made, {"id": id_of(made)}), (used, "mine")]:
        replies = [client.call({"input": "b", "conversation": conversation}, RESPONSES) for _ in range(3)]
        assert {reply.header(REPLICA) for reply in replies} == {first.header(REPLICA)}


def test_the_error_says_when_the_holder_is_gone(fleet, gateway, client):
    made = client.call({"input": "a"}, RESPONSES)
    name = made.header(REPLICA)

    def ask():
        reply = client.call({"input": "b", "previous_response_id": id_of(made)}, RESPONSES)
        return reply.status, reply.json().get("error", {}).get("code")

    assert call(gateway.admin_port, b"", f"/api/replicas/{name}/drain", ADMIN).status == 200
    assert ask() == (200, None)
    fleet.engines[int(name[-1]) - 1].stop()
    assert ask() == (503, "stored_response_unavailable")
    call(gateway.admin_port, None, f"/api/replicas/{name}", ADMIN, "DELETE")
    assert ask() == (410, "stored_response_unavailable")
    assert sum(fleet.request_counts()) == 2


def test_the_oldest_owners_are_forgotten(client):
    ids = [id_of(client.call({"input": "a"}, RESPONSES)) for _ in range(60)]

    reasons = [client.call(None, f"{RESPONSES}/{ids[age]}").header("x-warmroute-reason") for age in (0, -20)]

    assert reasons == ["round-robin", "stored"]


def test_a_stream_that_ends_early_has_an_error_in_both_forms(engine, start_gateway, connect):
    client = connect(start_gateway(engine.urls))
    client.send({"input": "a", "stream": True}, RESPONSES)
    exchange = engine.next()
    exchange.start_stream()
    exchange.send_chunk(encode_event({"type": "response.output_text.delta", "delta": "a"}))
    client.read_head()
    exchange.end_stream()

    error = json.loads(client.read_until_broken().rsplit(b"data: ")[-1])
    assert (error["type"], error["code"], error["error"]["code"]) == ("error", "replica_failed", "replica_failed")


@pytest.mark.parametrize("operation", ["invocations", "invocations-response-stream"])
def test_a_response_made_by_a_sagemaker_call_is_continued_by_its_holder(client, operation):
    path = f"/endpoints/default/{operation}"
    made = client.call({"input": [{"role": "user", "content": "a"}]}, path)
    previous = re.search(rb"resp_[0-9a-f]{32}", made.body)[0].decode()

    replies = [client.call({"input": "b", "previous_response_id": previous}, path) for _ in range(3)]

    assert {reply.header(REPLICA) for reply in replies} == {made.header(REPLICA)}
