"""The endpoint picker's protocol and its faults, with the test in Envoy's place."""

import gzip
import json
import subprocess
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import grpc
import pytest

from harness import processes
from harness.chat import chat_body, words
from harness.client import call
from harness.ext_proc import DESTINATION, SERVICE, Stream, health
from harness.messages import encode_event
from harness.mock_engine import COMPLETION, DONE_EVENT, TOKEN_EVENT, Exchange, MockEngine
from harness.ports import HOST, free_port
from harness.processes import PATIENCE_S, Gateway, wait_until
from harness.tls import Authority

EVENTS = "text/event-stream"
RESPONSES = "/v1/responses"
REPLICA = "x-warmroute-replica"
USAGE = {"prompt_tokens": 70, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 64}}
DIRECT = [("grpc.enable_http_proxy", 0)]


@dataclass
class Picker:
    gateway: Gateway
    address: str
    channel: grpc.Channel
    stack: object

    def stream(self):
        return self.stack.enter_context(closing(Stream(self.channel)))

    def request(self, body=None, *more, **options):
        return self.stream().send_request(chat_body() if body is None else body, *more, **options)

    def open_stream(self):
        stream = self.request(chat_body(stream=True))
        stream.routed()
        stream.begin_reply(content_type=EVENTS)
        assert stream.pass_chunk(TOKEN_EVENT) == TOKEN_EVENT
        return stream

    def total(self, name, **labels):
        return self.gateway.metrics().total(f"warmroute_{name}", **labels)

    def wait_for_queue(self, length):
        wait_until(lambda: self.total("queued_requests") == length, f"a queue of {length}")


@pytest.fixture
def fleet(start_mocks):
    return start_mocks(2, Exchange.reply)


@pytest.fixture
def start(stack, start_gateway, fleet):
    """Takes flags, keys of the one pool, and keys of the settings."""

    def start_picker(*flags, pool=None, tls=None, env=None, ready=True, **top):
        address = f"{HOST}:{free_port()}"
        settings = {
            "endpoint_picker": {"listen": address, **({"tls": tls} if tls else {})},
            "pools": [{"name": "chat", "backends": fleet.urls, "policy": "round-robin", **(pool or {})}],
        }
        gateway = start_gateway([], *flags, config=json.dumps(settings | top), env=env, ready=ready)
        if ready:
            gateway.wait_until_all_usable()
        return Picker(gateway, address, stack.enter_context(grpc.insecure_channel(address, DIRECT)), stack)

    return start_picker


def address_of(engine):
    return f"{HOST}:{engine.port}"


def subset(addresses):
    return {"envoy.lb.subset_hint": {f"{DESTINATION}-subset": addresses}}


def test_a_replica_that_has_another_model_since_its_probe_is_not_picked(stack, start, fleet):
    for engine in fleet.engines:
        engine.owner = "llamacpp"
    picker = start(probe_interval="1h")
    fleet.engines[0].stop()
    stack.callback(MockEngine(Exchange.reply, ["another"], fleet.engines[0].port).stop)

    assert {picker.request().routed()[0][DESTINATION] for _ in range(4)} == {address_of(fleet.engines[1])}


def test_a_request_holds_its_replica_to_the_last_byte_and_reports_its_usage(start, fleet):
    picker = start("--access-log", "-")
    body = json.dumps(chat_body(words(0, 40_000), stream=True)).encode()
    stream = picker.stream().send_head(headers=[("x-request-id", "mine"), (DESTINATION, "forged")])
    for at in range(0, len(body), 70_000):
        stream.send(request_body={"body": body[at : at + 70_000], "end_of_stream": at + 70_000 >= len(body)})

    headers, echoed = stream.routed()
    assert (headers[DESTINATION], echoed) == (address_of(fleet.engines[0]), body)
    assert stream.begin_reply(content_type=EVENTS)[REPLICA] == "chat-1"
    stream.send(response_body={"body": TOKEN_EVENT[:9]})
    assert stream.pass_chunk(TOKEN_EVENT[9:]) == TOKEN_EVENT
    assert picker.total("in_flight_requests") == 1
    rest = encode_event({"choices": [], "usage": USAGE}) + DONE_EVENT
    assert stream.end_reply(rest) == rest

    assert [picker.total(name) for name in ("in_flight_requests", "cached_tokens_total")] == [0, 64]
    assert stream.ending()[0] == "OK"
    record = json.loads(wait_until(picker.gateway.process.output, "the access log"))
    assert record.items() >= {"request_id": "mine", "replica": "chat-1", "status": 200, "end": "complete"}.items()
    assert picker.gateway.metrics().total("gen_ai_server_time_to_first_token_seconds_count") == 1


def test_trailers_end_a_body_in_either_direction(start):
    picker = start()
    stream = picker.stream().send_head()
    stream.send(request_body={"body": json.dumps(chat_body()).encode()})
    stream.send(request_trailers={})

    head, body, trailers = (stream.receive() for _ in range(3))
    assert head.HasField("request_headers")
    assert not body.request_body.response.body_mutation.streamed_response.end_of_stream
    assert trailers.HasField("request_trailers")
    stream.begin_reply()
    assert stream.pass_chunk(b'{"text":"ok"}') == b'{"text":"ok"}'
    stream.send(response_trailers={})
    assert stream.receive().HasField("response_trailers")
    assert picker.total("requests_total", outcome="served") == 1


def test_a_call_that_breaks_the_protocol_ends_with_an_error_and_holds_nothing(start):
    picker = start()
    faults = [
        lambda stream: stream.write(b"\xff\xff\xff"),
        lambda stream: stream.send(),
        lambda stream: stream.send(request_body={"body": b"{}", "end_of_stream": True}),
        lambda stream: stream.send_head().send_head(),
        lambda stream: (stream.send_request(chat_body()).routed(), stream.send(response_body={"body": b"{}"})),
        lambda stream: (stream.send_request(chat_body()).routed(), stream.send(response_headers={})),
    ]
    for fault in faults:
        fault(stream := picker.stream())
        status, details = stream.ending()
        assert (status, details.startswith("expected re")) == ("INVALID_ARGUMENT", True)

    (unfinished := picker.stream().send_head()).half_close()
    assert unfinished.ending()[0] == "ABORTED"  # after OK, Envoy would send it on unrouted
    with pytest.raises(grpc.RpcError, match="UNIMPLEMENTED"):
        picker.channel.unary_unary("/other.Service/Method")(b"", timeout=PATIENCE_S)
    assert picker.total("in_flight_requests") == 0


def test_requests_past_a_limit_or_for_a_control_path_are_refused(start):
    picker = start(limits={"body_size": "64KiB", "head_size": "2KiB", "body_timeout": "500ms"})

    assert picker.request(bytes(70_000)).refusal() == (413, "body_too_large")
    assert picker.request(headers=[("x-long", "x" * 3000)]).refusal() == (431, "headers_too_large")
    assert picker.request(headers=[("x-two", "a\r\nb: c")]).refusal() == (400, "malformed_request")
    assert picker.request(b"{}", "/v1/load_lora_adapter").refusal() == (403, "path_not_allowed")
    assert picker.stream().send_head().refusal() == (408, "request_timeout")
    assert picker.total("in_flight_requests") == 0


def test_bodies_share_the_byte_budget_with_the_client_port(start, fleet):
    limits = {"body_size": "1MiB", "all_bodies_size": "1MiB"}
    picker = start(pool={"backends": fleet.urls[:1], "max_in_flight": 1}, limits=limits)
    running = picker.open_stream()
    waiting = picker.request(bytes(900_000))
    picker.wait_for_queue(1)

    assert call(picker.gateway.port, bytes(200_000)).status == 503
    assert picker.request(bytes(200_000)).refusal() == (503, "overloaded")
    running.close()
    waiting.close()
    wait_until(lambda: call(picker.gateway.port, bytes(900_000)).status == 200, "the budget to be back")


def test_requests_wait_in_the_pools_queue_and_are_shed_past_it(start, fleet):
    picker = start("--threads", 1, pool={"backends": fleet.urls[:1], "max_in_flight": 1}, limits={"queue_length": 1})
    running = picker.open_stream()
    waiting = picker.request()
    picker.wait_for_queue(1)

    assert picker.request().refusal() == (429, "overloaded")
    assert call(picker.gateway.port, chat_body()).status == 429
    running.close()
    assert waiting.routed()[0][DESTINATION] == address_of(fleet.engines[0])


def test_a_subset_is_kept_to_or_refused(start, fleet):
    picker = start()
    second = address_of(fleet.engines[1])

    for hint in ([second], [second, "not an address"], f"{HOST}:1, {second}"):
        assert {picker.request(metadata=subset(hint)).routed()[0][DESTINATION] for _ in range(2)} == {second}
    for hint in ([], [f"{HOST}:1"], ""):
        assert picker.request(metadata=subset(hint)).refusal() == (503, "no_replica")


def test_a_stored_response_belongs_to_the_replica_that_envoy_says_has_served(start, fleet):
    picker = start()
    first, second = map(address_of, fleet.engines)
    stream = picker.request({"model": "mock", "input": "Hello"}, RESPONSES)
    assert stream.routed()[0][DESTINATION] == first

    assert stream.begin_reply(metadata={"envoy.lb": {f"{DESTINATION}-served": second}})[REPLICA] == "chat-2"
    assert [picker.total("in_flight_requests", replica=name) for name in ("chat-1", "chat-2")] == [0, 1]
    stream.end_reply({"id": "resp_1"})

    later = {"model": "mock", "input": "More", "previous_response_id": "resp_1"}
    assert {picker.request(later, RESPONSES).routed()[0][DESTINATION] for _ in range(3)} == {second}


def test_a_reply_that_envoy_got_from_another_model_is_not_passed_on(start, fleet):
    fleet.engines[1].models = ["another"]
    stream = start().request()
    stream.routed()

    served = {"envoy.lb": {f"{DESTINATION}-served": address_of(fleet.engines[1])}}
    stream.send(served, response_headers={"headers": {"headers": [{"key": ":status", "raw_value": b"200"}]}})

    assert stream.refusal() == (503, "destination_ignored")


def test_statuses_and_error_events_are_counted_as_the_proxy_counts_them(start):
    picker = start()
    error = encode_event({"error": {"message": "full", "code": 429}})
    for status, kind, body in [(500, "text/plain", b"no"), (400, "text/plain", b"no"), (200, EVENTS, error)]:
        stream = picker.request()
        stream.routed()
        stream.begin_reply(status, kind)
        assert stream.end_reply(body) == body

    assert [picker.total("requests_total", outcome=each) for each in ("errored", "rejected", "busy")] == [1, 1, 1]


def test_a_replica_that_stays_silent_runs_out_of_time(start):
    picker = start(limits={"plain_first_byte_timeout": "200ms", "silence_timeout": "1s"})
    plain = picker.request()
    plain.routed()
    stream = picker.open_stream()

    assert plain.refusal() == (504, "replica_timeout")
    assert b"silence_timeout" in stream.next_chunk()
    assert stream.ending()[0] == "ABORTED"
    assert picker.total("in_flight_requests") == 0


def test_a_pools_key_is_asked_for_from_the_head_and_told_to_nobody_else(start):
    picker = start(pool={"api_key_env": "KEY"}, env={"KEY": "engine-key"})

    assert picker.stream().send_head().refusal() == (401, "missing_credentials")
    assert picker.stream().send_head(headers=[("authorization", "Bearer guess")]).refusal() == (401, "invalid_api_key")
    assert picker.request(headers=[("x-api-key", "engine-key")]).routed()[0]["authorization"] == "Bearer engine-key"


@pytest.mark.parametrize("status", [401, 403])
def test_an_engines_refusal_of_a_key_tells_nothing_of_routing(start, status):
    stream = start().request()
    stream.routed()

    assert set(stream.begin_reply(status)) == {"x-request-id"}


def test_a_compressed_body_is_routed_by_its_model(start, start_mocks):
    two = start_mocks([["first"], ["second"]], Exchange.reply)
    plain = json.dumps(chat_body(model="second")).encode()

    stream = start(pool={"backends": two.urls}).request(gzip.compress(plain), headers=[("content-encoding", "gzip")])

    headers, body = stream.routed()
    assert (headers[DESTINATION], body) == (address_of(two.engines[1]), plain)


def test_the_pools_key_rank_and_wish_for_usage_go_with_the_request(start, fleet):
    pool = {"backends": [{"url": fleet.urls[0], "data_parallel_size": 2}], "api_key_env": "KEY", "ask_for_usage": True}
    picker = start(pool=pool | {"lend_api_key": True}, env={"KEY": "engine-key"})
    stream = picker.request(chat_body(stream=True), headers=[("authorization", "Bearer mine")])

    headers, body = stream.routed()
    assert (headers["authorization"], headers["x-data-parallel-rank"]) == ("Bearer engine-key", "0")
    assert json.loads(body)["stream_options"] == {"include_usage": True}
    stream.begin_reply(content_type=EVENTS)
    events = TOKEN_EVENT + encode_event({"choices": [], "usage": USAGE}) + DONE_EVENT
    assert stream.end_reply(events) == TOKEN_EVENT + DONE_EVENT
    assert picker.total("prompt_tokens_total") == 70


def test_tenants_need_their_keys_and_get_their_salts(start):
    tenants = [{"name": "ann", "api_key_env": "ANN"}, {"name": "bob", "api_key_env": "BOB", "models": ["other"]}]
    picker = start(tenants=tenants, env={"ANN": "key-of-ann", "BOB": "key-of-bob"})
    ann, bob = ([("authorization", f"Bearer key-of-{name}")] for name in ("ann", "bob"))

    assert picker.request().refusal() == (401, "missing_credentials")
    assert picker.request(headers=bob).refusal() == (404, "model_not_found")
    assert (
        "authorization" in picker.request(headers=ann).receive().request_headers.response.header_mutation.remove_headers
    )
    stream = picker.request(headers=ann)
    body = stream.routed()[1]
    stream.begin_reply(400)
    assert json.loads(body)["cache_salt"].encode() not in stream.end_reply(body)


def test_what_needs_the_client_port_says_so(start):
    cascade = {"name": "c", "small_model": "mock", "large_model": "big", "min_mean_logprob": -1}
    picker = start(pool={"response_cache": {"ttl": "1m"}}, cascades=[cascade])

    assert picker.request(chat_body(model="cascade:c")).refusal() == (400, "not_through_picker")
    wait_until(lambda: picker.total("warning", code="not_through_picker") == 1, "the warning")
    assert "through Envoy go without: response_cache" in picker.gateway.process.log()


def test_health_follows_the_replicas_and_the_stop(start, fleet):
    picker = start("--shutdown-delay", "60s", probe_interval="50ms")

    def states():
        return [health(picker.channel, name) for name in ("liveness", "readiness", SERVICE, "")]

    def set_probes(handler, expected):
        for engine in fleet.engines:
            engine.probe_handler = handler
        wait_until(lambda: states() == ["SERVING", expected, expected, expected], expected)

    assert health(picker.channel, "other") == "SERVICE_UNKNOWN"
    set_probes(lambda exchange: exchange.reply(b"", 503), "NOT_SERVING")
    set_probes(None, "SERVING")
    picker.gateway.process.popen.terminate()
    set_probes(None, "NOT_SERVING")
    assert picker.request().routed()


def test_the_end_of_a_drain_tells_every_open_request(start, fleet):
    flags = ("--shutdown-delay", "0s", "--drain-timeout", "300ms")
    picker = start(*flags, pool={"backends": fleet.urls[:1], "max_in_flight": 1})
    running = picker.open_stream()
    reading, waiting = picker.stream().send_head(), picker.request()
    picker.wait_for_queue(1)

    picker.gateway.process.popen.terminate()

    assert b"shutting_down" in running.next_chunk()
    assert reading.refusal() == waiting.refusal() == (503, "shutting_down")
    assert picker.gateway.process.popen.wait(PATIENCE_S) == 0


def test_a_successor_takes_over_the_port_while_the_old_gateway_finishes(stack, start, tmp_path):
    old = start("--takeover-socket", tmp_path / "s")
    running = old.open_stream()

    new = stack.enter_context(processes.process(old.gateway.process.popen.args))
    new.wait_for(lambda: "open requests have" in old.gateway.process.log(), "the old one drained")

    with grpc.insecure_channel(old.address, [*DIRECT, ("grpc.use_local_subchannel_pool", 1)]) as channel:
        stream = stack.enter_context(closing(Stream(channel))).send_request(chat_body())
        stream.routed()
        stream.begin_reply()
        assert json.loads(stream.end_reply(COMPLETION)) == COMPLETION
    assert running.end_reply(DONE_EVENT) == DONE_EVENT
    assert old.gateway.process.popen.wait(PATIENCE_S) == 0


def test_tls_admits_only_proxies_that_the_ca_vouches_for(start, tmp_path):
    authority = Authority(tmp_path, "ca")
    own, proxy, stranger = authority.issue("picker"), authority.issue("envoy"), Authority(tmp_path, "other").issue("x")
    picker = start(tls={"cert_file": own.cert_file, "key_file": own.key_file, "client_ca_file": authority.file})

    def ask_as(*files):
        credentials = grpc.ssl_channel_credentials(*(Path(file).read_bytes() for file in (authority.file, *files)))
        with grpc.secure_channel(picker.address, credentials, DIRECT) as channel:
            return health(channel, "readiness")

    assert ask_as(proxy.key_file, proxy.cert_file) == "SERVING"
    for refused in (ask_as, lambda: ask_as(stranger.key_file, stranger.cert_file), lambda: health(picker.channel, "")):
        with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
            refused()


def test_a_port_in_use_or_a_bad_certificate_stops_the_start(fleet, tmp_path):
    def failure(picker):
        (tmp_path / "gateway.yaml").write_text(json.dumps({"endpoint_picker": picker}))
        ports = ["--listen", f"{HOST}:0", "--admin", f"{HOST}:0", "--backend", fleet.urls[0]]
        command = [processes.binary(), "serve", *ports, "--config", tmp_path / "gateway.yaml"]
        result = subprocess.run(
            command, env=processes.environment(), capture_output=True, text=True, timeout=PATIENCE_S
        )
        assert result.returncode == 1
        return result.stderr

    assert "choose another port (--endpoint-picker)" in failure({"listen": address_of(fleet.engines[0])})
    (empty := tmp_path / "empty.pem").touch()
    tls = {"cert_file": str(empty), "key_file": str(empty)}
    assert "must hold a PEM certificate" in failure({"listen": f"{HOST}:0", "tls": tls})


@pytest.mark.parametrize("trusted", [False, True])
def test_a_port_that_others_may_reach_tells_no_key_unless_it_is_trusted(stack, start_gateway, fleet, trusted):
    port = free_port()
    settings = {
        # Loopback, in a spelling that the gateway does not take for it.
        "endpoint_picker": {"listen": f"[::ffff:{HOST}]:{port}", "trust_network": trusted},
        "tenants": [{"name": "ann", "api_key_env": "ANN"}],
        "pools": [{"name": "chat", "backends": fleet.urls, "api_key_env": "KEY"}],
    }
    gateway = start_gateway(config=json.dumps(settings), env={"ANN": "key-of-ann", "KEY": "engine-key"})
    address = f"{HOST}:{port}"
    picker = Picker(gateway, address, stack.enter_context(grpc.insecure_channel(address, DIRECT)), stack)

    stream = picker.request(headers=[("x-api-key", "key-of-ann")])

    if trusted:
        assert stream.routed()[0]["authorization"] == "Bearer engine-key"
    else:
        assert stream.refusal() == (403, "picker_not_trusted")
        wait_until(lambda: "trust_network" in json.dumps(gateway.status()["warnings"]), "the warning")


def test_engines_that_hide_their_lists_are_asked_with_the_clients_key(start, fleet):
    def probes_of(model):
        return lambda exchange: exchange.reply(
            {"data": [{"id": model}]}, 200 if exchange.request.header("authorization") else 401
        )

    for engine, model in zip(fleet.engines, "ab", strict=True):
        engine.probe_handler = probes_of(model)
    picker = start()

    streams = (picker.request(chat_body(model="b"), headers=[("authorization", "Bearer key")]) for _ in range(4))

    assert {stream.routed()[0][DESTINATION] for stream in streams} == {address_of(fleet.engines[1])}


def test_a_split_request_names_its_prefill_replica_to_the_sidecar(start, fleet):
    backends = [{"url": url, "role": role} for url, role in zip(fleet.urls, ("prefill", "decode"), strict=True)]
    picker = start(pool={"backends": backends, "split": "always"})
    stream = picker.request(chat_body(stream=True))
    headers, _ = stream.routed()
    addresses = [url.removeprefix("http://") for url in fleet.urls]
    assert [headers["x-prefiller-host-port"], headers[DESTINATION]] == addresses
    assert picker.total("in_flight_requests") == 2
    stream.begin_reply(content_type=EVENTS)
    assert stream.pass_chunk(TOKEN_EVENT) == TOKEN_EVENT
    assert picker.total("in_flight_requests") == 1
    assert fleet.request_counts() == [0, 0]
