"""The endpoint picker behind a real Envoy that runs deploy/envoy.yaml."""

import gzip
import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass

import anthropic
import openai
import pytest
from botocore.exceptions import ClientError

from harness import processes
from harness.aws import sagemaker_runtime
from harness.chat import Turn, chat_body, converse, hit_rate, message, words
from harness.client import Client, call, encode_request
from harness.crowd import SMALL_CACHE, crowd, overload_of, wait_until_held
from harness.envoy import Envoy, envoy, http_filters
from harness.gray_failures import GRAY_FAILURES, count_lost, is_served, streaming, working
from harness.messages import encode_event
from harness.mock_engine import COMPLETION, DONE_EVENT, TOKEN_EVENT, Exchange, MockFleet
from harness.ports import HOST, free_port
from harness.processes import PATIENCE_S, Gateway, wait_until

DESTINATION = "x-gateway-destination-endpoint"
REPLICA = "x-warmroute-replica"
HELLO = [message("user", "Hello")]


@dataclass
class Front:
    gateway: Gateway
    envoy: Envoy

    @property
    def port(self):
        return self.envoy.port

    def outcomes(self, outcome):
        return self.gateway.metrics().total("warmroute_requests_total", outcome=outcome)


@pytest.fixture
def start(stack):
    """Takes the arguments of harness.processes.gateway, and `edit` for Envoy."""

    def start_both(urls, *flags, edit=None, **options):
        port = free_port()
        gateway = stack.enter_context(processes.gateway(urls, "--endpoint-picker", f"{HOST}:{port}", *flags, **options))
        return Front(gateway, stack.enter_context(envoy(port, edit=edit)))

    return start_both


@pytest.fixture
def mocks(stack):
    return lambda count=1, handler=None: stack.enter_context(closing(MockFleet([["mock"]] * count, handler)))


@pytest.fixture
def client_of(stack):
    return lambda front: stack.enter_context(closing(Client(front.port)))


def code(reply):
    return reply.status, reply.json()["error"]["code"]


def test_the_openai_sdk_streams_from_llama_cpp_and_finds_its_prefix_again(start_engine, start, connect):
    front = start([start_engine().url, start_engine().url], "--access-log", "-")
    client = connect(front.envoy.url)
    request = {"model": "tiny", "messages": [message("user", words("story", 60))], "max_tokens": 8}

    first = client.chat.completions.with_raw_response.create(**request)
    second = client.chat.completions.with_raw_response.create(
        **request, stream=True, stream_options={"include_usage": True}
    )
    *chunks, last = second.parse()

    assert [model.id for model in client.models.list()] == ["tiny"]
    assert chunks[-1].choices[0].finish_reason
    assert (second.headers[REPLICA], second.headers["x-warmroute-reason"]) == (first.headers[REPLICA], "warm")
    cached = last.usage.prompt_tokens_details.cached_tokens
    assert cached > last.usage.prompt_tokens / 2
    wait_until(lambda: front.gateway.process.output().count("\n") == 3, "the access log")
    record = next(r for r in map(json.loads, front.gateway.process.output().splitlines()) if r.get("reason") == "warm")
    assert (record["request_id"], record["status"], record["end"]) == (second.headers["x-request-id"], 200, "complete")
    assert front.gateway.metrics().total("warmroute_cached_tokens_total") >= cached
    assert front.outcomes("served") == 2


def test_the_hit_rate_is_that_of_the_built_in_proxy(stack, start):
    def hits(through_envoy):
        front = start(stack.enter_context(processes.emulator(4, "--speed", 20)).urls)
        port = front.port if through_envoy else front.gateway.port
        front.gateway.wait_until_all_usable()

        def talk(number):
            turns = [Turn(words((number, turn), 200)) for turn in range(6)]
            return converse(port, [message("system", words(number, 2000))], turns)

        with ThreadPoolExecutor(4) as pool:
            answers = [answer for answers in pool.map(talk, range(12)) for answer in answers]
        assert len({answer.replica for answer in answers}) > 1
        return hit_rate(answers)

    direct = hits(through_envoy=False)
    assert direct > 0.75
    assert hits(through_envoy=True) == pytest.approx(direct, abs=0.01)


def test_large_bodies_pass_unchanged_and_larger_ones_are_refused(mocks, start):
    fleet = mocks(1, lambda exchange: exchange.reply(exchange.request.body))
    front = start(fleet.urls, config="limits: {body_size: 24MiB}")
    body = random.Random(1).randbytes(20 << 20)

    assert call(front.port, body, "/v1/audio/transcriptions").body == body
    assert call(front.port, b"", "/v1/audio/transcriptions").body == b""
    with closing(Client(front.port)) as client:
        client.write(encode_request(bytes(25 << 20))[:1000])
        assert code(client.read_reply()) == (413, "body_too_large")
    assert fleet.request_counts() == [2]


def test_a_client_that_does_not_read_stops_the_replica(mocks, start, client_of):
    fleet = mocks()
    stream = fleet.open_stream(client_of(start(fleet.urls)))
    event = encode_event({"choices": [{"delta": {"content": "x" * 100_000}}]})
    stream.connection.settimeout(1)

    sent = 0
    with suppress(TimeoutError):
        while sent < 256 << 20:
            stream.send_chunk(event)
            sent += len(event)

    assert sent < 128 << 20


def test_a_client_that_leaves_frees_its_replica_or_its_place_in_the_queue(mocks, start, client_of):
    fleet = mocks()
    front = start(fleet.urls, "--max-in-flight", 1)
    streaming, impatient, patient = (client_of(front) for _ in range(3))
    stream = fleet.open_stream(streaming)

    def wait_for_queue(length):
        wait_until(lambda: front.gateway.status()["pools"][0]["queued"] == length, f"a queue of {length}")

    impatient.send(chat_body("impatient"))
    patient.send(chat_body("patient"))
    wait_for_queue(2)
    impatient.close()
    wait_for_queue(1)
    streaming.close()

    assert stream.closed.wait(PATIENCE_S)
    last = fleet.next()
    assert last.request.json() == chat_body("patient")
    last.reply()
    assert patient.read_reply().json() == COMPLETION
    assert (front.outcomes("cancelled"), front.outcomes("served")) == (1, 1)


def test_a_client_cannot_name_its_destination_even_with_the_picker_gone(mocks, start):
    fleet, other = mocks(1, Exchange.reply), mocks(1, Exchange.reply)
    front = start(fleet.urls)
    elsewhere = f"{HOST}:{other.engines[0].port}"
    forged = [(DESTINATION, elsewhere), (DESTINATION, elsewhere), ("x-envoy-original-dst-host", elsewhere)]

    assert call(front.port, chat_body(), headers=forged).status == 200
    assert fleet.engines[0].requests[0].header(DESTINATION) == f"{HOST}:{fleet.engines[0].port}"
    assert code(call(front.port, b"{}", "/reset_prefix_cache", forged)) == (403, "path_not_allowed")

    assert front.gateway.process.stop() == 0
    assert call(front.port, chat_body(), headers=forged).status == 500
    assert (fleet.request_counts(), other.request_counts()) == ([1], [0])


def test_a_subset_hint_confines_requests(mocks, start):
    fleet = mocks(3, Exchange.reply)
    hint = {f"{DESTINATION}-subset": [f"{HOST}:{engine.port}" for engine in fleet.engines[1:]]}
    setter = {
        "name": "envoy.filters.http.set_metadata",
        "typed_config": {
            "@type": "type.googleapis.com/envoy.extensions.filters.http.set_metadata.v3.Config",
            "metadata": [{"metadata_namespace": "envoy.lb.subset_hint", "value": hint}],
        },
    }
    urls = [url.replace(HOST, "localhost") for url in fleet.urls]
    front = start(urls, "--policy", "round-robin", edit=lambda config: http_filters(config).insert(0, setter))
    front.gateway.wait_until_all_usable()

    assert [call(front.port, chat_body()).status for _ in range(6)] == [200] * 6
    assert fleet.request_counts() == [0, 3, 3]


def test_without_a_replica_each_sdk_gets_its_own_error(start, connect):
    front = start([processes.unused_url()], ready=False)

    with pytest.raises(openai.InternalServerError) as raised:
        connect(front.envoy.url).chat.completions.create(model="mock", messages=HELLO)
    error = raised.value
    assert (error.status_code, error.code, error.response.headers["retry-after"]) == (503, "no_replica", "1")

    with (
        anthropic.Anthropic(base_url=front.envoy.url, api_key="-", max_retries=0) as client,
        pytest.raises(anthropic.APIStatusError) as raised,
    ):
        client.messages.create(model="mock", messages=HELLO, max_tokens=1)
    assert raised.value.body["error"]["type"] == "overloaded_error"


def test_a_dead_replica_costs_one_request(mocks, start):
    fleet = mocks(2, Exchange.reply)
    front = start(fleet.urls, "--policy", "round-robin", config="probe_interval: 60s")
    front.gateway.wait_until_all_usable()
    fleet.engines[0].stop()

    replies = [call(front.port, chat_body()) for _ in range(6)]

    assert [code(reply) for reply in replies if reply.status != 200] == [(503, "no_replica")]
    assert front.outcomes("unreachable") == 1


@pytest.mark.parametrize("death", [Exchange.reset, Exchange.end_stream])
def test_a_stream_whose_replica_dies_has_no_clean_end(mocks, start, client_of, death):
    fleet = mocks()
    front = start(fleet.urls)
    client = client_of(front)

    death(fleet.open_stream(client))

    rest = client.read_until_broken()
    assert b"[DONE]" not in rest
    assert death is Exchange.reset or b"replica_failed" in rest
    front.gateway.wait_until_idle()


@pytest.mark.parametrize("fault", ["503", "401", "200 with an error object", "a token, then an error"])
def test_a_replica_that_fails_quickly_attracts_nothing(mocks, start, fault):
    fleet = mocks(4, working(0.2))
    fleet.engines[0].handler = GRAY_FAILURES[fault]

    assert 0 < count_lost(start(fleet.urls).port, chats=200, per_second=100, stream=True) <= 8


@pytest.mark.parametrize("after_a_token", [False, True])
def test_a_request_that_crashes_engines_ends_two(mocks, start, after_a_token):
    def crash(exchange):
        exchange.engine.stop()

    fleet = mocks(8, streaming(TOKEN_EVENT, then=crash) if after_a_token else crash)
    front = start(fleet.urls)

    assert not any(is_served(front.port, chat_body("poison", stream=True)) for _ in range(6))

    assert sum(fleet.request_counts()) == 2
    assert code(call(front.port, chat_body("poison", stream=True))) == (422, "request_ends_engines")


def test_a_gateway_that_stops_finishes_its_streams_while_another_takes_the_new_requests(stack, mocks):
    fleet = mocks()
    ports = [free_port(), free_port()]

    def start_gateway(port):
        flags = ("--endpoint-picker", f"{HOST}:{port}", "--shutdown-delay", "0s")
        return stack.enter_context(processes.gateway(fleet.urls, *flags))

    old = start_gateway(ports[0])
    front = stack.enter_context(envoy(*ports))
    wait_until(lambda: front.healthy_pickers() == 1, "Envoy saw the first")
    client = stack.enter_context(closing(Client(front.port)))
    stream = fleet.open_stream(client)
    start_gateway(ports[1])
    wait_until(lambda: front.healthy_pickers() == 2, "Envoy saw both")

    old.process.popen.terminate()
    wait_until(lambda: front.healthy_pickers() == 1, "Envoy saw one stop")
    fleet.engines[0].handler = Exchange.reply
    assert [call(front.port, chat_body()).status for _ in range(4)] == [200] * 4
    assert old.process.popen.poll() is None
    stream.send_chunk(TOKEN_EVENT + DONE_EVENT)
    stream.end_stream()

    assert client.read_rest() == TOKEN_EVENT + DONE_EVENT
    assert old.process.popen.wait(PATIENCE_S) == 0


def test_boto3_signs_for_a_tenant_whose_salt_and_not_whose_key_reaches_the_engine(stack, mocks, start):
    fleet = mocks(1, Exchange.reply)
    tenants = [{"name": "ann", "api_key_env": "KEY", "access_keys": [{"id": "ANN", "secret_env": "SECRET"}]}]
    front = start(fleet.urls, config=json.dumps({"tenants": tenants}), env={"KEY": "key-of-ann", "SECRET": "secret"})
    invocation = {"EndpointName": "default", "ContentType": "application/json", "Body": json.dumps(chat_body())}
    ann, stranger = (
        stack.enter_context(closing(sagemaker_runtime(front.envoy.url, "ANN", s))) for s in ("secret", "x")
    )

    assert json.load(ann.invoke_endpoint(**invocation)["Body"]) == COMPLETION
    parts = ann.invoke_endpoint_with_response_stream(**invocation)["Body"]
    assert json.loads(b"".join(part["PayloadPart"]["Bytes"] for part in parts)) == COMPLETION
    sent = fleet.engines[0].requests[0]
    assert (sent.target, sent.header("authorization")) == ("/v1/chat/completions", None)
    with pytest.raises(ClientError, match="Signature"):
        stranger.invoke_endpoint(**invocation)

    fleet.engines[0].handler = lambda exchange: exchange.reply(exchange.request.body, 400)
    with pytest.raises(ClientError, match="ModelError") as raised:
        ann.invoke_endpoint(**invocation)
    assert "cache_salt" in str(raised.value)
    assert sent.json()["cache_salt"] not in str(raised.value.response)


def test_a_key_is_asked_for_and_a_compressed_body_arrives_plain(mocks, start):
    fleet = mocks(1, Exchange.reply)
    pool = {"name": "default", "backends": fleet.urls, "api_key_env": "KEY"}
    front = start([], config=json.dumps({"pools": [pool]}), env={"KEY": "engine-key"})
    plain = json.dumps(chat_body(words(0, 30_000))).encode()
    headers = [("Content-Encoding", "gzip"), ("x-api-key", "engine-key")]

    assert code(call(front.port, plain)) == (401, "missing_credentials")
    assert call(front.port, gzip.compress(plain), headers=headers).status == 200
    (sent,) = fleet.engines[0].requests
    assert (sent.body == plain, sent.header("content-encoding")) == (True, None)

    fleet.engines[0].handler = lambda exchange: exchange.reply({}, 401, [("x-warmroute-model", "behind")])
    refused = call(front.port, gzip.compress(plain), headers=headers)
    assert (refused.status, [name for name, _ in refused.headers if name.startswith("x-warmroute")]) == (401, [])


def test_an_envoy_that_drops_the_destination_is_told_its_fix(mocks, start):
    def drop(config):
        del http_filters(config)[0]["typed_config"]["metadata_options"]["receiving_namespaces"]

    reply = call(start(mocks().urls, edit=drop).port, chat_body())

    assert code(reply) == (503, "destination_ignored")
    assert "receiving_namespaces" in reply.json()["error"]["message"]


def test_envoys_own_refusal_stands(mocks, start):
    upgrade = [("Connection", "Upgrade"), ("Upgrade", "websocket")]
    assert call(start(mocks().urls).port, None, "/v1/realtime", headers=upgrade).status == 403


def test_another_body_mode_is_refused_with_its_fix(mocks, start):
    def buffer(config):
        http_filters(config)[0]["typed_config"]["processing_mode"]["request_body_mode"] = "BUFFERED"
        http_filters(config)[0]["typed_config"]["message_timeout"] = "20s"

    fleet = mocks()
    reply = call(start(fleet.urls, edit=buffer).port, chat_body())

    assert code(reply) == (500, "wrong_body_mode")
    assert "FULL_DUPLEX_STREAMED" in reply.json()["error"]["message"]
    assert fleet.request_counts() == [0]


def test_conversations_that_the_cache_cannot_hold_wait_in_the_picker(stack, start):
    front = start(stack.enter_context(processes.emulator(1, *SMALL_CACHE)).urls)
    with crowd(front.port):
        wait_until_held([front.gateway])
        assert overload_of(front.gateway)["short_of"] == "cache"
        body = chat_body(words("late", 4000), model="emulated", max_tokens=1)
        reply = call(front.port, body, headers=[("X-Stainless-Timeout", "1")])
        assert reply.status == 200
        explained = json.loads(front.gateway.admin(f"/api/requests/{reply.header('x-request-id')}")[1])
        assert explained["waited_for"] == "cache"
    wait_until(lambda: front.gateway.status()["pools"][0]["queued"] == 0, "those that left to be forgotten")
