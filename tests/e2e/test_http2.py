"""HTTP/2 on the client port: real clients, and frames sent by hand for flow control and limits."""

import json
import socket
import ssl
import subprocess
import threading
from contextlib import closing, suppress

import h2.connection
import h2.errors
import h2.events
import h2.settings
import openai
import pytest

from harness.chat import chat_body, words
from harness.client import CHAT
from harness.mock_engine import COMPLETION, DONE_EVENT, TOKEN_EVENT, Exchange
from harness.ports import HOST
from harness.processes import PATIENCE_S, wait_until
from harness.tls import Authority


class Frames:
    def __init__(self, port, window=None):
        self.socket = socket.create_connection((HOST, port), timeout=PATIENCE_S)
        self.h2 = h2.connection.H2Connection()
        self.h2.initiate_connection()
        if window is not None:
            self.h2.update_settings({h2.settings.SettingCodes.INITIAL_WINDOW_SIZE: window})
        self.events = []
        self.flush()

    def close(self):
        self.socket.close()

    def flush(self):
        self.socket.sendall(self.h2.data_to_send())

    def post(self, body=None, more=(), end=True):
        stream = self.h2.get_next_available_stream_id()
        self.h2.send_headers(
            stream, [(":method", "POST"), (":scheme", "http"), (":authority", "a"), (":path", CHAT), *more]
        )
        self.h2.send_data(stream, json.dumps(body or chat_body(stream=True)).encode(), end_stream=end)
        self.flush()
        return stream

    def next(self, kind, stream=None):
        while True:
            for event in self.events:
                if isinstance(event, kind) and stream in (None, getattr(event, "stream_id", None)):
                    self.events.remove(event)
                    return event
            data = self.socket.recv(1 << 16)
            assert data, f"the connection closed before a {kind.__name__}"
            self.events += self.h2.receive_data(data)
            if not any(isinstance(event, h2.events.ConnectionTerminated) for event in self.events):
                self.flush()

    def status(self, stream):
        return int(dict(self.next(h2.events.ResponseReceived, stream).headers)[b":status"])


@pytest.fixture
def frames(stack):
    return lambda gateway, **options: stack.enter_context(closing(Frames(gateway.port, **options)))


def open_stream(client, engine):
    stream = client.post()
    exchange = engine.next()
    exchange.start_stream()
    exchange.send_chunk(TOKEN_EVENT)
    assert client.status(stream) == 200
    return stream, exchange


def test_curl_by_prior_knowledge_sends_a_large_body_whole(start_gateway, start_mocks, tmp_path):
    fleet = start_mocks(1, Exchange.reply)
    gateway = start_gateway(fleet.urls)
    (body := tmp_path / "body.json").write_text(json.dumps(chat_body("x" * 5_000_000)))
    command = ["curl", "-sS", "--http2-prior-knowledge", "--data-binary", f"@{body}", "-w", "\n%{http_version}"]

    reply, version = subprocess.check_output([*command, gateway.url + CHAT], text=True).splitlines()

    assert (json.loads(reply), version) == (COMPLETION, "2")
    assert fleet.engines[0].requests[0].body == body.read_bytes()


def test_the_openai_sdk_streams_over_alpn(start_gateway, start_emulator, tmp_path):
    authority = Authority(tmp_path, "ca")
    identity = authority.issue("gateway")
    tls = ["--tls-cert-file", identity.cert_file, "--tls-key-file", identity.key_file]
    gateway = start_gateway(start_emulator(1, "--speed", 100).urls, *tls)
    transport = openai.DefaultHttpxClient(http2=True, verify=ssl.create_default_context(cafile=authority.file))
    with openai.OpenAI(base_url=f"https://{HOST}:{gateway.port}/v1", api_key="none", http_client=transport) as sdk:
        for seed in range(3):
            stream = sdk.chat.completions.create(
                **chat_body(words(seed, 500), model="emulated", stream=True, max_tokens=20)
            )

            assert stream.response.http_version == "HTTP/2"
            assert [chunk.choices[0].finish_reason for chunk in stream][-1] == "length"


def test_h2load_gets_every_reply(start_gateway, start_emulator, tmp_path):
    gateway = start_gateway(start_emulator(2, "--speed", 1000).urls)
    (body := tmp_path / "body.json").write_text(
        json.dumps(chat_body(words(1, 9000), model="emulated", stream=True, max_tokens=5))
    )

    seen = subprocess.check_output(["h2load", "-n400", "-c2", "-m40", "-d", body, gateway.url + CHAT], text=True)

    assert "400 succeeded" in seen


def test_a_reset_cancels_only_that_streams_work(gateway, engine, frames):
    client = frames(gateway)
    (first, cancelled), (second, kept) = open_stream(client, engine), open_stream(client, engine)

    client.h2.reset_stream(first, h2.errors.ErrorCodes.CANCEL)
    client.flush()

    assert cancelled.closed.wait(PATIENCE_S)
    kept.send_chunk(DONE_EVENT)
    kept.end_stream()
    client.next(h2.events.StreamEnded, second)


def test_a_closed_connection_cancels_all(gateway, engine, frames):
    client = frames(gateway)
    client.post()
    waiting = engine.next()
    _, streaming = open_stream(client, engine)

    client.close()

    assert waiting.closed.wait(PATIENCE_S)
    assert streaming.closed.wait(PATIENCE_S)
    gateway.wait_until_idle()


def test_a_shut_window_stops_the_engine_and_no_other_stream(gateway, engine, frames):
    client = frames(gateway, window=0)
    stalled, exchange = open_stream(client, engine)
    exchange.connection.settimeout(None)
    sent = threading.Event()

    def flood():
        exchange.send_chunk(TOKEN_EVENT * (40_000_000 // len(TOKEN_EVENT)) + DONE_EVENT)
        exchange.end_stream()
        sent.set()

    threading.Thread(target=flood, daemon=True).start()
    other, _ = open_stream(client, engine)
    client.h2.increment_flow_control_window(1000, other)
    client.flush()

    assert client.next(h2.events.DataReceived, other).data == TOKEN_EVENT
    assert not sent.wait(0.5)
    client.h2.increment_flow_control_window(1 << 30)
    client.h2.increment_flow_control_window(1 << 30, stalled)
    client.flush()
    client.next(h2.events.StreamEnded, stalled)
    assert sent.wait(PATIENCE_S)


def test_a_broken_reply_ends_in_an_error_event_and_a_reset(gateway, engine, frames):
    client = frames(gateway)
    stream, exchange = open_stream(client, engine)
    assert client.next(h2.events.DataReceived, stream).data == TOKEN_EVENT

    exchange.close()

    assert b"replica_failed" in client.next(h2.events.DataReceived, stream).data
    assert client.next(h2.events.StreamReset, stream).error_code == h2.errors.ErrorCodes.INTERNAL_ERROR


def test_limits_refuse_a_stream_and_leave_the_connection(start_limited, start_mocks, frames):
    client = frames(
        start_limited(start_mocks(1, Exchange.reply), body_size="2KiB", head_size="2KiB", body_timeout="300ms")
    )

    assert client.status(client.post(chat_body("x" * 3000))) == 413
    assert client.status(client.post(more=[("x-long", "x" * 3000)])) == 431
    assert client.status(client.post(end=False)) == 408
    assert client.status(client.post()) == 200
    assert client.h2.remote_settings.max_concurrent_streams == 256


def test_a_flood_of_resets_ends_the_connection(gateway, engine, frames):
    client = frames(gateway)
    _, exchange = open_stream(client, engine)
    exchange.end_stream()  # from now on, the connection could idle for minutes
    for _ in range(3000):
        stream = client.h2.get_next_available_stream_id()
        client.h2.send_headers(stream, [(":method", "POST"), (":scheme", "http"), (":authority", "a"), (":path", CHAT)])
        client.h2.reset_stream(stream)
    client.flush()

    with suppress(ConnectionResetError):
        while client.socket.recv(1 << 16):  # a time-out fails the test
            pass
    assert engine.request_counts() == [1]


def test_a_gateway_that_stops_finishes_the_stream_and_then_says_goodbye(start_gateway, engine, frames):
    gateway = start_gateway(engine.urls, "--shutdown-delay", "0s")
    client, idle = frames(gateway), frames(gateway)
    stream, exchange = open_stream(client, engine)

    gateway.process.popen.terminate()
    wait_until(lambda: "stopping" in gateway.process.log(), "the drain")
    idle.next(h2.events.ConnectionTerminated)
    exchange.send_chunk(DONE_EVENT)
    exchange.end_stream()

    client.next(h2.events.StreamEnded, stream)
    assert client.next(h2.events.ConnectionTerminated).error_code == h2.errors.ErrorCodes.NO_ERROR
    assert gateway.process.popen.wait(PATIENCE_S) == 0


def test_the_sdk_reads_a_refusal_that_came_before_its_body_ended(start_gateway, engine):
    settings = json.dumps({"tenants": [{"name": "a", "api_key_env": "KEY"}]})
    gateway = start_gateway(engine.urls, config=settings, env={"KEY": "the-key-of-a-tenant"})
    transport = openai.DefaultHttpxClient(http1=False, http2=True)

    with (
        openai.OpenAI(base_url=f"{gateway.url}/v1", api_key="wrong", http_client=transport, max_retries=0) as sdk,
        pytest.raises(openai.AuthenticationError),
    ):
        sdk.chat.completions.create(**chat_body("x" * 3_000_000))
