"""No client can take the connections or the memory that others need."""

import hashlib
import json
import select
from contextlib import closing, suppress
from datetime import UTC, datetime

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness.chat import chat_body
from harness.client import Client, call, encode_request
from harness.messages import encode_head
from harness.mock_engine import Exchange
from harness.ports import HOST, free_port
from harness.processes import PATIENCE_S, binary, process, wait_until

ANN, BOB = ([("x-api-key", f"key-of-{name}")] for name in ("ann", "bob"))
OTHER_ADDRESS = "127.0.0.2"
UPLOAD = b" " * 300_000


@pytest.fixture
def start(start_gateway):
    def start_with(fleet, tenants=False, **limits):
        listed = [
            {"name": "ann", "api_key_env": "ANN", "access_keys": [{"id": "ANN", "secret_env": "ANN"}]},
            {"name": "bob", "api_key_env": "BOB"},
        ]
        config = json.dumps({"limits": limits} | ({"tenants": listed} if tenants else {}))
        return start_gateway(fleet.urls, "--threads", 2, config=config, env={"ANN": "key-of-ann", "BOB": "key-of-bob"})

    return start_with


@pytest.fixture
def quick(start_mocks):
    return start_mocks(1, Exchange.reply)


@pytest.fixture
def connect_from(stack):
    return lambda gateway, source: stack.enter_context(closing(Client(gateway.port, source=source)))


def head_of(body, headers=()):
    return encode_request(body, headers=headers)[: -len(body)]


def signed_by(key_id):
    now = datetime.now(UTC)
    scope = f"{key_id}/{now:%Y%m%d}/us-east-1/sagemaker/aws4_request"
    signature = f"AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host;x-amz-date, Signature={'0' * 64}"
    return [("Authorization", signature), ("X-Amz-Date", f"{now:%Y%m%dT%H%M%SZ}")]


def test_a_wrong_key_is_refused_before_its_body_is_sent_or_asked_for(start, quick, connect):
    gateway = start(quick, tenants=True)
    cases = [([], 401), ([("x-api-key", "guess")], 401), ([("Expect", "100-continue")], 401), (signed_by("EVE"), 403)]

    for headers, status in cases:
        client = connect(gateway)
        client.write(head_of(UPLOAD, headers))
        assert client.read_reply().status == status


def test_a_refused_body_is_never_taken_for_the_next_request(start, quick, connect):
    gateway = start(quick, tenants=True)
    client = connect(gateway)
    inner = encode_request(chat_body(), headers=ANN)

    assert client.call(inner).status == 401
    assert client.call(path="/v1/models", headers=ANN).json()["object"] == "list"
    assert client.call(inner + b" " * 4_000_000).status == 401
    assert client.was_closed()
    assert quick.request_counts() == [0]


@pytest.mark.parametrize("stranger", ["no-key", "forged-signature", "open-gateway"])
def test_stalled_uploads_shut_nobody_out(start, quick, connect, stranger):
    gateway = start(quick, tenants=stranger != "open-gateway", all_bodies_size="1MiB")
    headers = signed_by("ANN") if stranger == "forged-signature" else []
    for size in (300_000, 300_000, 300_000, *[1000] * 150):
        with suppress(ConnectionError):
            connect(gateway).write(encode_request(b" " * size, headers=headers)[:-1])

    for padding in (0, 200_000):
        assert call(gateway.port, chat_body(user="x" * padding), headers=BOB).status == 200


def test_one_tenants_bodies_leave_room_for_anothers(start, engine, connect, hold):
    gateway = start(engine, tenants=True, all_bodies_size="1MiB")
    hold(gateway, engine, chat_body(user="x" * 900_000), "/v1/chat/completions", ANN)
    more = chat_body(user="x" * 60_000)

    assert connect(gateway).call(more, headers=ANN).status == 503
    assert len(hold(gateway, engine, more, "/v1/chat/completions", BOB).request.body) > 60_000


def test_idle_connections_make_way_and_those_of_others_stay(start, engine, connect, connect_from):
    gateway = start(engine, connections=20)
    streamer, bystander = connect(gateway), connect_from(gateway, OTHER_ADDRESS)
    stream = engine.open_stream(streamer)

    idle = [connect(gateway) for _ in range(100)]

    assert all(each.was_closed() for each in idle[:50])
    for client in (bystander, connect(gateway)):
        assert client.call(path="/v1/models").status == 200
    stream.send_chunk(b"data: more\n\n")
    assert streamer.read_through() == b"data: more\n\n"
    assert "limits.connections" in gateway.process.log()


def test_a_tenants_connection_outlasts_strangers_behind_the_same_address(start, quick, connect):
    gateway = start(quick, tenants=True, connections=20)
    own = connect(gateway)
    own.call(chat_body(), headers=ANN)

    strangers = [connect(gateway) for _ in range(100)]

    assert all(each.was_closed() for each in strangers[:50])
    assert own.call(chat_body(), headers=ANN).status == 200


def test_one_address_may_fill_nearly_all_and_leaves_room_for_the_next(start, engine, connect, connect_from, hold):
    gateway = start(engine, connections=64)
    held = [hold(gateway, engine, chat_body()) for _ in range(62)]

    reply = connect(gateway).call(chat_body())

    assert (reply.status, b"limits.connections" in reply.body) == (503, True)
    assert connect_from(gateway, OTHER_ADDRESS).call(path="/v1/models").status == 200
    held[0].reply()
    wait_until(lambda: call(gateway.port, path="/v1/models").status == 200, "the room to be given back")


def test_by_default_connections_leave_descriptors_for_the_replicas(quick, stack):
    port = free_port()
    serve = [binary(), "serve", "--listen", f"{HOST}:{port}", "--admin", f"{HOST}:0", "--threads", 1]
    running = stack.enter_context(process(["prlimit", "--nofile=200", *serve, "--backend", quick.urls[0]]))
    running.wait_for(lambda: "is up" in running.log(), "the replica was up")

    idle = [stack.enter_context(closing(Client(port))) for _ in range(300)]

    assert idle[0].was_closed()
    assert call(port, chat_body()).status == 200


def test_a_signature_with_the_bodys_digest_is_verified_from_the_head(start, quick, connect):
    gateway = start(quick, tenants=True)
    body = json.dumps(chat_body()).encode()

    def signed(secret):
        fields = {"Host": f"{HOST}:{gateway.port}", "X-Amz-Content-SHA256": hashlib.sha256(body).hexdigest()}
        request = AWSRequest("POST", gateway.url + "/v1/chat/completions", fields, body)
        SigV4Auth(Credentials("ANN", secret), "sagemaker", "eu-north-1").add_auth(request)
        return [("Content-Length", str(len(body))), *request.headers.items()]

    def send(secret, sent):
        client = connect(gateway)
        client.write(encode_head("POST /v1/chat/completions HTTP/1.1", signed(secret)) + sent)
        return client.read_reply().status

    assert send("guess", b"") == 403
    assert send("key-of-ann", body) == 200
    assert send("key-of-ann", body.replace(b"mock", b"kcom")) == 403


def test_unverified_uploads_from_many_addresses_are_one_clients(start, quick, connect_from):
    gateway = start(quick, tenants=True, all_bodies_size="1MiB")
    first = connect_from(gateway, OTHER_ADDRESS)
    first.write(encode_request(b" " * 900_000, headers=signed_by("ANN"))[:-1])
    assert call(gateway.port, chat_body(), headers=BOB).status == 200

    # With a share of its own it would fit beside the first.
    second = connect_from(gateway, "127.0.0.3")
    second.write(encode_request(b" " * 100_000, headers=signed_by("ANN"))[:-1])

    # The one that the gateway has read to its end first is the one that stalls.
    answered, _, _ = select.select([first.socket, second.socket], [], [], PATIENCE_S)
    assert (first if first.socket in answered else second).read_reply().status == 503
    assert call(gateway.port, chat_body(user="x" * 200_000), headers=BOB).status == 200
