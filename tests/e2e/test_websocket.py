"""WebSocket sessions, between real clients and a real server library."""

import json
import signal
import socket
from http import HTTPStatus

import openai
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from harness.chat import words
from harness.client import call
from harness.ports import HOST
from harness.processes import PATIENCE_S, wait_until
from harness.websocket_engine import websocket_engine

ENV = {"A": "the-key-of-alice", "B": "the-key-of-bob-too", "WARMROUTE_ADMIN_TOKEN": "a-token-for-the-admin-port"}
TENANTS = [{"name": "alice", "api_key_env": "A", "models": ["one"]}, {"name": "bob", "api_key_env": "B"}]


@pytest.fixture
def engines(stack):
    return {model: stack.enter_context(websocket_engine(model)) for model in ("one", "two")}


@pytest.fixture
def start(start_gateway, engines):
    def start_with(**top):
        pools = [{"name": name, "backends": [{"name": name, "url": each.url}]} for name, each in engines.items()]
        return start_gateway(config=json.dumps({"pools": pools, **top}), env=ENV).wait_until_all_usable()

    return start_with


@pytest.fixture
def dial(stack):
    def open_socket(gateway, target, key=None):
        headers = {"Authorization": f"Bearer {ENV[key]}"} if key else {}
        url = f"ws://{HOST}:{gateway.port}/v1{target}"
        return stack.enter_context(connect(url, additional_headers=headers, max_size=None, proxy=None))

    return open_socket


def heard(end):
    return json.loads(end.recv(PATIENCE_S))


def close_code(end):
    with pytest.raises(ConnectionClosed) as closed:
        end.recv(PATIENCE_S)
    return closed.value.rcvd.code


def create(**members):
    return json.dumps({"type": "response.create", "model": "one", "input": words(1, 200), **members})


def complete(session, name):
    usage = {"input_tokens": 200, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 64}}
    session.send(json.dumps({"type": "response.created", "response": {"id": name}}))
    session.send(json.dumps({"type": "response.output_text.delta", "delta": "ok"}))
    session.send(json.dumps({"type": "response.completed", "response": {"id": name, "usage": usage}}))


def test_the_sdks_realtime_session_reaches_its_model_and_counts_as_load(start, engines):
    gateway = start()
    sdk = openai.OpenAI(api_key="none", websocket_base_url=f"ws://{HOST}:{gateway.port}/v1")
    with sdk.realtime.connect(model="two") as client:
        session = engines["two"].next()
        session.send(json.dumps({"type": "session.created", "event_id": "e", "session": {}}))
        client.input_audio_buffer.append(audio="AAAA")

        assert client.recv().type == "session.created"
        assert heard(session) == {"type": "input_audio_buffer.append", "audio": "AAAA"}
        assert gateway.replicas()["two"]["in_flight"] == 1
    assert close_code(session) == 1000
    gateway.wait_until_idle()


def test_messages_of_every_kind_and_size_pass_both_ways(start, engines, dial):
    client = dial(start(), "/realtime?model=one")
    session = engines["one"].next()
    for sender, receiver in ((client, session), (session, client)):
        for message in ("", "é" * 63, b"\0" * 126, "x" * 70_000, b"\xff" * 3_000_000):
            sender.send(message)
            assert receiver.recv(PATIENCE_S) == message
        sender.send(iter(["in ", "two"]))
        assert receiver.recv(PATIENCE_S) == "in two"
        assert sender.ping().wait(PATIENCE_S)


def test_a_message_past_the_limit_and_an_engine_that_dies_have_their_codes(start, engines, dial):
    gateway = start(limits={"body_size": "2KiB"})
    client = dial(gateway, "/realtime?model=one")
    client.send("x" * 3000)
    assert (close_code(client), close_code(engines["one"].next())) == (1009, 1001)

    client = dial(gateway, "/realtime?model=one")
    engines["one"].next().socket.shutdown(socket.SHUT_RDWR)
    assert close_code(client) == 1011


def test_a_handshake_fails_over_and_a_refusal_keeps_its_status(start_gateway, stack, dial):
    first, second = (stack.enter_context(websocket_engine("one")) for _ in range(2))
    gateway = start_gateway([first.url, second.url], "--policy", "round-robin").wait_until_all_usable()
    first.refuses_with = HTTPStatus.INTERNAL_SERVER_ERROR
    for _ in range(2):
        dial(gateway, "/responses")
        second.next()

    first.refuses_with = second.refuses_with = HTTPStatus.FORBIDDEN
    with pytest.raises(InvalidStatus, match="403"):
        dial(gateway, "/responses")


def test_a_responses_session_goes_by_its_first_message_and_its_alias(start, engines, dial):
    client = dial(start(aliases=[{"name": "chat", "targets": [{"model": "two"}]}]), "/responses")
    client.send(create(model="chat"))
    session = engines["two"].next()

    assert heard(session)["model"] == "two"
    client.send(create(model="one"))
    assert heard(client)["error"]["code"] == "other_replica"


def test_a_tenant_needs_its_key_and_keeps_to_its_models(start, engines, dial):
    gateway = start(tenants=TENANTS)
    for target, key in (("/realtime?model=one", None), ("/realtime?model=two", "A")):
        with pytest.raises(InvalidStatus, match=r"40[134]"):
            dial(gateway, target, key)

    client = dial(gateway, "/realtime?model=one", "A")
    session = engines["one"].next()
    client.send(json.dumps({"type": "session.update", "session": {"model": "two"}}))
    client.send(json.dumps({"type": "session.update", "model": "one"}))

    assert heard(client)["type"] == "error"
    assert heard(session)["model"] == "one"
    assert "Authorization" not in session.request.headers


def test_a_tenants_responses_are_salted_charged_and_its_own(start, engines, dial):
    gateway = start(tenants=TENANTS)
    alice, bob = dial(gateway, "/responses", "A"), dial(gateway, "/responses?model=one", "B")
    engines["one"].next()
    alice.send(create())
    session = engines["one"].next()

    assert len(heard(session)["cache_salt"]) == 32
    complete(session, "resp_1")
    assert [heard(alice)["type"] for _ in range(3)][-1] == "response.completed"
    use = gateway.status()["tenants"][0]["pools"][0]
    assert (use["prompt_tokens"], use["cached_tokens"]) == (200, 64)

    bob.send(create(previous_response_id="resp_1"))
    alice.send(create(previous_response_id="resp_1"))
    assert heard(bob)["error"]["code"] == "stored_response_not_found"
    assert heard(session)["previous_response_id"] == "resp_1"


@pytest.mark.parametrize("drained", ["replica", "gateway"])
def test_a_drain_waits_for_the_response_and_then_closes_the_session(start, engines, dial, drained):
    gateway = start(shutdown_delay="0s")
    client = dial(gateway, "/responses?model=one")
    session = engines["one"].next()
    idle = dial(gateway, "/responses?model=one")
    client.send(create())
    heard(session)

    if drained == "gateway":
        gateway.process.popen.terminate()
    else:
        token = [("Authorization", f"Bearer {ENV['WARMROUTE_ADMIN_TOKEN']}")]
        assert call(gateway.admin_port, b"", "/api/replicas/one/drain", token, "POST").status == 200
    assert close_code(idle) == 1012
    complete(session, "resp_1")

    assert [heard(client)["type"] for _ in range(3)][-1] == "response.completed"
    assert close_code(client) == 1012
    if drained == "gateway":
        wait_until(lambda: gateway.process.popen.poll() == 0, "the gateway to end")


def test_a_tenants_message_in_another_encoding_is_refused(start, engines, dial):
    client = dial(start(tenants=TENANTS), "/responses?model=one", "A")

    client.send(create(model="two").encode("utf-16"))

    assert heard(client)["error"]["code"] == "ambiguous_body"


def test_a_session_ends_with_its_tenant(start_gateway, engines, dial, tmp_path):
    def write(tenants):
        pool = {"name": "one", "backends": [engines["one"].url]}
        (tmp_path / "gateway.yaml").write_text(json.dumps({"pools": [pool], "tenants": tenants}))

    write(TENANTS)
    gateway = start_gateway([], "--config", tmp_path / "gateway.yaml", env=ENV)
    alice, bob = (dial(gateway, "/realtime?model=one", key) for key in "AB")
    write(TENANTS[1:])
    gateway.process.popen.send_signal(signal.SIGHUP)

    assert close_code(alice) == 1008
    assert bob.ping().wait(PATIENCE_S)


def test_a_new_session_finds_the_replica_of_a_stored_response(start_gateway, stack, dial):
    both = [stack.enter_context(websocket_engine("one")) for _ in range(2)]
    both[1].sessions = both[0].sessions
    gateway = start_gateway([each.url for each in both], "--policy", "random").wait_until_all_usable()
    ports, earlier = set(), {}
    for turn in range(8):
        client = dial(gateway, "/responses")
        both[0].next()  # the handshake that only showed what the engines can do
        client.send(create(**earlier))
        session = both[0].next()
        heard(session)
        complete(session, f"resp_{turn}")
        heard(client)
        ports.add(session.local_address[1])
        earlier = {"previous_response_id": f"resp_{turn}"}

    assert len(ports) == 1
