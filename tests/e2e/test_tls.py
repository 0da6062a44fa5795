"""TLS to clients and to backends, over IPv4, IPv6 and host names."""

import json
import os
import random
import shutil
import signal
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import asdict

import openai
import pytest

from harness import tls
from harness.chat import chat_body
from harness.client import Client, call, encode_request
from harness.mock_engine import DONE_EVENT, TOKEN_EVENT, Exchange
from harness.ports import HOST, free_ports
from harness.processes import PATIENCE_S, binary, environment, process, wait_until
from harness.streams import ends_whole, open_stream


@pytest.fixture
def ca(tmp_path):
    return tls.Authority(tmp_path, "ca")


@pytest.fixture
def stranger(tmp_path):
    return tls.Authority(tmp_path, "stranger")


@pytest.fixture
def start(start_gateway):
    """Takes one backend, its pool's tls, and the client port's."""

    def start_with(url, pool_tls=None, port_tls=None, **options):
        pool = {"name": "chat", "backends": [url], **({"tls": pool_tls} if pool_tls else {})}
        return start_gateway(config=json.dumps({"pools": [pool], **({"tls": port_tls} if port_tls else {})}), **options)

    return start_with


@pytest.fixture
def secure_engine(start_mocks):
    """A mock that speaks TLS itself, and so answers from its own thread."""

    def start_with(context, handler=Exchange.reply):
        (engine,) = start_mocks(1, handler).engines
        engine.tls = context
        engine.url = f"https://{HOST}:{engine.port}"
        return engine

    return start_with


@pytest.fixture
def dial(stack, ca):
    return lambda gateway, own=None: stack.enter_context(closing(Client(gateway.port, tls=ca.client_context(own))))


def warning(gateway, code):
    return next((entry["message"] for entry in gateway.status()["warnings"] if entry["code"] == code), "")


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("host", [HOST, "localhost", "[::1]"])
def test_the_sdk_streams_through_both_sides(stack, start_emulator, ca, scheme, host):
    own = ca.issue("own")
    context = tls.server_context(own) if scheme == "https" else None
    engine_port = stack.enter_context(tls.front(start_emulator().ports[0], context, host.strip("[]")))
    port, admin_port = free_ports(2)
    flags = ["--listen", f"{host}:{port}", "--admin", f"{host}:{admin_port}"]
    flags += ["--backend", f"{scheme}://{host}:{engine_port}"]
    if context:
        flags += ["--tls-cert-file", own.cert_file, "--tls-key-file", own.key_file, "--backend-ca-file", ca.file]
    gateway = stack.enter_context(process([binary(), "serve", *flags]))
    gateway.wait_for(lambda: "is up" in gateway.log() and f"serving on {scheme}://" in gateway.log(), "it served")
    http = stack.enter_context(openai.DefaultHttpxClient(verify=ca.client_context(), trust_env=False))
    sdk = openai.OpenAI(base_url=f"{scheme}://{host}:{port}/v1", api_key="-", max_retries=0, http_client=http)

    for _ in range(2):
        body = chat_body(model="emulated", max_tokens=5, stream=True, stream_options={"include_usage": True})
        chunks = list(sdk.chat.completions.create(**body, timeout=PATIENCE_S))
        assert chunks[-1].usage.completion_tokens == 5
    assert http.get(f"http://{host}:{admin_port}/api/status").json()["ready"]


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_bodies_of_every_size_pass_whole_on_one_connection(start, secure_engine, ca, dial, version):
    own = ca.issue("own")
    context = tls.server_context(own)
    context.maximum_version = version
    earlier = []

    def echo(exchange):
        earlier.append(exchange.earlier_requests)
        exchange.reply(exchange.request.body)

    client = dial(start(secure_engine(context, echo).url, {"ca_file": ca.file}, asdict(own)))

    # The first fills the socket while session tickets arrive. The others end around buffers' and records' edges.
    for size in (20 << 20, 1, 8000, 8192, 16_300, 16_384, 16_385, 50_000, 1 << 20):
        body = random.Random(size).randbytes(size)
        client.send(body, "/v1/audio/transcriptions")
        time.sleep(0.3 if size > 1 << 20 else 0)  # so that the reply fills the socket too
        assert client.read_reply().body == body
    assert max(earlier) > 0


def test_pipelined_requests_in_one_record_are_all_answered(start, start_mocks, ca, dial):
    client = dial(start(start_mocks(1, Exchange.reply).urls[0], port_tls=asdict(ca.issue("own"))))

    client.write(encode_request(chat_body("word " * 200)) * 40)

    assert [client.read_reply().status for _ in range(40)] == [200] * 40


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ("other CA", "is not trusted"),
        ("system CAs", "is not trusted"),
        ("other address", "for another host"),
        ("other name", "for another host"),
        ("expired", "has expired"),
        ("wants a certificate", "client certificate"),
    ],
)
def test_a_failed_handshake_sends_nothing_and_names_its_cause(start, secure_engine, ca, stranger, case, cause):
    hosts = {"other address": "DNS:localhost", "other name": f"IP:{HOST},DNS:gpu1"}.get(case, tls.LOOPBACK_NAMES)
    identity = (stranger if case == "other CA" else ca).issue("engine", hosts, 0 if case == "expired" else 2)
    engine = secure_engine(tls.server_context(identity, ca.file if case == "wants a certificate" else None))
    url = engine.url.replace(HOST, "localhost") if case == "other name" else engine.url
    gateway = start(url, None if case == "system CAs" else {"ca_file": ca.file}, ready=False)

    wait_until(lambda: cause in warning(gateway, "probe_failed"), f"a warning with {cause!r}")
    assert call(gateway.port, chat_body()).status in (502, 503)
    assert engine.requests + engine.probes == []


def test_https_to_a_plain_engine_is_explained(start, start_emulator):
    gateway = start(start_emulator().urls[0].replace("http", "https"), ready=False)

    assert wait_until(lambda: "not speak TLS" in warning(gateway, "probe_failed"), "the warning")


def test_verification_can_be_turned_off(start, secure_engine, stranger):
    engine = secure_engine(tls.server_context(stranger.issue("engine", "DNS:gpu1")))

    assert call(start(engine.url, {"verify": False}).port, chat_body()).status == 200


def test_a_backend_gets_the_name_and_the_client_certificate(start, secure_engine, ca):
    context = tls.server_context(ca.issue("engine"), ca.file)
    names = set()
    context.sni_callback = lambda _socket, name, _context: names.add(name)
    url = secure_engine(context).url.replace(HOST, "localhost")

    assert call(start(url, {"ca_file": ca.file, **asdict(ca.issue("gateway"))}).port, chat_body()).status == 200
    assert names == {"localhost"}


@pytest.mark.parametrize("notifies", [True, False])
def test_a_reply_that_ends_with_its_connection_is_whole_only_after_close_notify(
    start, secure_engine, ca, connect, notifies
):
    def answer(exchange):
        exchange.write(b"HTTP/1.1 200 OK\r\n\r\npart")
        (exchange.connection.unwrap if notifies else exchange.close)()

    client = connect(start(secure_engine(tls.server_context(ca.issue("engine")), answer).url, {"ca_file": ca.file}))

    client.send(path="/version")
    client.read_head()
    assert (client.read_rest() if notifies else client.read_until_broken()) == b"part"


def test_a_renewed_ca_file_is_picked_up(start, secure_engine, ca, stranger, tmp_path):
    trusted = shutil.copy(stranger.file, tmp_path / "trusted.pem")
    gateway = start(secure_engine(tls.server_context(ca.issue("engine"))).url, {"ca_file": str(trusted)}, ready=False)
    wait_until(lambda: warning(gateway, "probe_failed"), "a failed probe")

    shutil.copy(ca.file, trusted)

    wait_until(gateway.is_ready, "the replica to be trusted")
    assert call(gateway.port, chat_body()).status == 200


def test_replay_verifies_an_https_server(stack, start_emulator, ca):
    port = stack.enter_context(tls.front(start_emulator().ports[0], tls.server_context(ca.issue("engine"))))
    command = [binary(), "replay", "--url", f"https://{HOST}:{port}", "--workload", "chat", "--requests", "1"]

    def replay(**env):
        return subprocess.run([*command, "--rate", "50"], env=environment(env), capture_output=True, check=False)

    assert b"is not trusted" in replay().stderr
    assert replay(SSL_CERT_FILE=ca.file).returncode == 0


def test_a_client_ca_admits_only_its_clients(start, start_mocks, ca, stranger, dial):
    fleet = start_mocks(1, Exchange.reply)
    gateway = start(fleet.urls[0], port_tls={**asdict(ca.issue("own")), "client_ca_file": ca.file})

    for identity in (None, stranger.issue("outsider")):
        with pytest.raises((ssl.SSLError, ConnectionError)):
            dial(gateway, identity).call(chat_body())
    with pytest.raises(ConnectionError):
        call(gateway.port, chat_body())
    assert dial(gateway, ca.issue("insider")).call(chat_body()).status == 200
    assert fleet.request_counts() == [1]


def test_a_stalled_handshake_is_closed_and_holds_up_nobody(start, start_mocks, ca, connect, dial):
    gateway = start(start_mocks(1, Exchange.reply).urls[0], port_tls=asdict(ca.issue("own")))
    stalled = connect(gateway)
    stalled.write(b"\x16\x03\x01")

    assert dial(gateway).call(chat_body()).status == 200
    assert stalled.was_closed()


@pytest.mark.parametrize("how", ["close", "close_notify alone"])
def test_a_client_that_leaves_stops_the_engine(start, engine, ca, dial, how):
    client = dial(start(engine.urls[0], port_tls=asdict(ca.issue("own"))))
    client.send(chat_body(stream=True))
    exchange = engine.next()

    with suppress(OSError):
        (client.close if how == "close" else client.socket.unwrap)()

    assert exchange.closed.wait(PATIENCE_S)


def test_a_connection_ends_with_close_notify(start, start_mocks, ca, dial):
    client = dial(start(start_mocks(1, Exchange.reply).urls[0], port_tls=asdict(ca.issue("own"))))

    assert client.call(chat_body(), headers=[("Connection", "close")]).status == 200
    assert client.socket.unwrap()


def test_a_renewed_certificate_is_served_and_a_bad_one_is_not(start, engine, ca, dial):
    old, new = ca.issue("old"), ca.issue("new")
    gateway = start(engine.urls[0], port_tls=asdict(old))
    streaming = dial(gateway)
    streaming.send(chat_body(stream=True))
    exchange = engine.next()
    exchange.start_stream()

    def served():
        with closing(dial(gateway)) as client:
            return client.socket.getpeercert()["subject"][0][0][1]

    os.replace(new.cert_file, old.cert_file)
    assert old.key_file in wait_until(lambda: warning(gateway, "tls_files"), "a warning that the key does not match")
    assert gateway.metrics().total("warmroute_warning", code="tls_files") == 1
    assert served() == "old"

    os.replace(new.key_file, old.key_file)
    wait_until(lambda: not warning(gateway, "tls_files"), "the warning to end")
    assert served() == "new"

    exchange.send_chunk(TOKEN_EVENT + DONE_EVENT)
    exchange.end_stream()
    assert streaming.read_reply().body == TOKEN_EVENT + DONE_EVENT


def test_reloads_turn_tls_on_and_off_under_open_streams(start_gateway, engine, ca, connect, dial, tmp_path):
    file = tmp_path / "gateway.yaml"
    file.write_text("version: 1")
    gateway = start_gateway(engine.urls, "--config", file)

    def reload(**settings):
        before = gateway.metrics().total("warmroute_reloads_total")
        file.write_text(json.dumps({"version": 1, **settings}))
        gateway.process.popen.send_signal(signal.SIGHUP)
        wait_until(lambda: gateway.metrics().total("warmroute_reloads_total") > before, "the reload")

    own = asdict(ca.issue("own"))
    plain = connect(gateway)
    plain_stream = open_stream(plain, engine)
    reload(tls=own)
    secure = dial(gateway)
    secure_stream = open_stream(secure, engine)

    reload(tls={**own, "key_file": ca.issue("other").key_file})
    assert "other.key must hold" in warning(gateway, "reload_refused")
    assert dial(gateway).call(path="/v1/models").status == 200

    reload(tls={**own, "client_ca_file": ca.file})
    # Python 3.13 leaves this error in OpenSSL's queue for the thread, and would report it on the open stream too.
    with pytest.raises((ssl.SSLError, ConnectionError)), ThreadPoolExecutor(1) as other_thread:
        other_thread.submit(lambda: dial(gateway).call(path="/v1/models")).result()

    reload()
    assert call(gateway.port, path="/v1/models").status == 200
    assert ends_whole(plain, plain_stream)
    assert ends_whole(secure, secure_stream)


def test_a_reload_changes_the_certificate_shown_to_backends(start_gateway, secure_engine, ca, tmp_path):
    shown = []

    def note_certificate(exchange):
        shown.append(exchange.connection.getpeercert()["subject"][0][0][1])
        exchange.reply()

    engine = secure_engine(tls.server_context(ca.issue("engine"), ca.file), note_certificate)
    file = tmp_path / "gateway.yaml"

    def write(name):
        pool = {"name": "chat", "backends": [engine.url], "tls": {"ca_file": ca.file, **asdict(ca.issue(name))}}
        file.write_text(json.dumps({"pools": [pool]}))

    write("first")
    gateway = start_gateway([], "--config", file, "--threads", 1)
    assert call(gateway.port, chat_body()).status == 200
    write("second")
    gateway.process.popen.send_signal(signal.SIGHUP)
    gateway.process.wait_for(lambda: "reloaded the settings" in gateway.process.log(), "the reload")

    assert call(gateway.port, chat_body()).status == 200
    assert shown == ["first", "second"]


def test_a_drain_finishes_streams_and_closes_the_rest(start, engine, ca, connect, dial):
    gateway = start(engine.urls[0], port_tls=asdict(ca.issue("own")), env={"WARMROUTE_SHUTDOWN_DELAY": "0s"})
    stalled = connect(gateway)
    stalled.write(b"\x16\x03\x01")
    idle, finished, unfinished = dial(gateway), dial(gateway), dial(gateway)
    stream = open_stream(finished, engine)
    open_stream(unfinished, engine)

    gateway.process.popen.terminate()

    assert idle.was_closed()
    assert stalled.was_closed()
    assert ends_whole(finished, stream)
    assert gateway.process.stop() == 0
    assert b"shutting_down" in unfinished.read_until_broken()


def test_check_names_each_unusable_file(ca):
    own = ca.issue("own")
    flags = ["--tls-cert-file", own.key_file, "--tls-key-file", own.key_file, "--backend-ca-file", "missing.pem"]
    command = [binary(), "check", "--backend", "https://gpu1", *flags]

    result = subprocess.run(command, env=environment(), capture_output=True, text=True, check=False)

    assert result.returncode == 2
    assert f"{own.key_file} must hold a PEM certificate" in result.stderr
    assert "cannot read missing.pem: No such file" in result.stderr
