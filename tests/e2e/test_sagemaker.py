"""SageMaker's routes, as bytes on the wire. tests/interop has the SDKs."""

import json
from collections import Counter

import pytest
from botocore.eventstream import EventStreamBuffer

from harness.chat import chat_body, words
from harness.messages import encode_event
from harness.mock_engine import DONE_EVENT, TOKEN_EVENT, Exchange

INVOKE = "/endpoints/default/invocations"
STREAM = "/endpoints/default/invocations-response-stream"
REPLICA = "x-warmroute-replica"
VARIANT = "x-amzn-invoked-production-variant"


def frames_of(data):
    buffer = EventStreamBuffer()
    buffer.add_data(data)
    return [(frame.headers.get(":exception-type", "part"), frame.payload) for frame in buffer]


def pools(*entries):
    return json.dumps({"pools": entries})


@pytest.mark.parametrize(
    ("body", "path"),
    [
        (chat_body(), "/v1/chat/completions"),
        ({"prompt": "a"}, "/v1/completions"),
        ({"input": "a"}, "/v1/embeddings"),
        ({"input": "a", "stream": True}, "/v1/responses"),
        ({"input": [{"role": "user", "content": "a"}]}, "/v1/responses"),
        ({"inputs": "a"}, "/invocations"),
        (b"\xff1,2,3", "/invocations"),
    ],
)
def test_the_shape_picks_the_path_and_the_bytes_pass(engine, client, body, path):
    client.send(body, INVOKE, [("X-Amzn-SageMaker-Custom-Attributes", "a=1")])
    exchange = engine.next()
    exchange.reply(b"answer", headers=[("Content-Type", "text/csv"), ("X-Amzn-SageMaker-Custom-Attributes", "b=2")])
    reply = client.read_reply()

    assert exchange.request.target == path
    assert exchange.request.body == (body if isinstance(body, bytes) else json.dumps(body).encode())
    assert exchange.request.header("x-amzn-sagemaker-custom-attributes") == "a=1"
    assert (reply.body, reply.header("content-type")) == (b"answer", "text/csv")
    assert (reply.header("x-amzn-sagemaker-custom-attributes"), reply.header(VARIANT)) == ("b=2", "AllTraffic")
    assert reply.header("x-amzn-requestid")


def test_a_container_needs_only_invocations_and_ping(start_mocks, start_gateway, connect):
    fleet = start_mocks(1, Exchange.reply)
    fleet.engines[0].probe_handler = lambda probe: probe.reply(b"", 200 if probe.request.target == "/ping" else 404)
    client = connect(start_gateway(fleet.urls))

    for path in (INVOKE, "/endpoints/default/openai/v1/chat/completions", "/v1/chat/completions"):
        assert client.call(chat_body(), path).status == 200
    assert [request.target for request in fleet.engines[0].requests] == ["/invocations"] * 3


@pytest.mark.parametrize("status", [400, 500, 503])
@pytest.mark.parametrize("path", [INVOKE, STREAM])
def test_a_containers_failure_is_a_model_error(start_mocks, start_gateway, connect, path, status):
    fleet = start_mocks(1, lambda exchange: exchange.reply(b'no "way"', status))

    reply = connect(start_gateway(fleet.urls)).call(chat_body(), path)

    assert (reply.status, reply.header("x-amzn-errortype")) == (424, "ModelError")
    assert (reply.json()["OriginalStatusCode"], reply.json()["OriginalMessage"]) == (status, 'no "way"')


@pytest.mark.parametrize(
    ("path", "headers", "named"),
    [
        ("/endpoints/other/invocations", [], "Known: default"),
        (INVOKE, [("X-Amzn-SageMaker-Target-Variant", "x")], "Known: AllTraffic"),
        (INVOKE, [("X-Amzn-SageMaker-Inference-Component", "x")], "Known: mock"),
        ("/endpoints/default/async-invocations", [], "/invocations"),
    ],
)
def test_bad_input_is_a_validation_error(client, path, headers, named):
    reply = client.call(chat_body(), path, headers)

    assert (reply.status, reply.header("x-amzn-errortype")) == (400, "ValidationError")
    assert named in reply.json()["Message"]


def test_an_endpoints_openai_routes_do_not_reach_control_paths(client):
    assert client.call(None, "/endpoints/default/openai/v1/../metrics").status == 403


def begin_stream(client, engine):
    client.send(chat_body(stream=True), STREAM, [("X-Amzn-SageMaker-Accept", "text/event-stream")])
    exchange = engine.next()
    exchange.start_stream()
    exchange.send_chunk(TOKEN_EVENT)
    return exchange, client.read_head()


def test_a_stream_comes_in_parts(engine, client):
    exchange, head = begin_stream(client, engine)
    exchange.send_chunk(DONE_EVENT)
    exchange.end_stream()

    assert frames_of(client.read_rest()) == [("part", TOKEN_EVENT), ("part", DONE_EVENT)]
    assert head.header("content-type") == "application/vnd.amazon.eventstream"
    assert head.header("x-amzn-sagemaker-content-type") == exchange.request.header("accept") == "text/event-stream"


@pytest.mark.parametrize("end", [Exchange.close, Exchange.end_stream])
def test_a_broken_stream_ends_in_an_error_frame(engine, client, end):
    exchange, _ = begin_stream(client, engine)
    exchange.send_chunk(b"data: {")
    end(exchange)

    part, (kind, payload) = frames_of(client.read_until_broken())
    assert (part, kind, json.loads(payload)["ErrorCode"]) == (("part", TOKEN_EVENT), "ModelStreamError", "StreamBroken")


def test_an_engines_error_event_raises_too(engine, client):
    exchange, _ = begin_stream(client, engine)
    exchange.send_chunk(encode_event({"error": {"message": "out of memory"}}))
    exchange.end_stream()

    kind, payload = frames_of(client.read_rest())[-1]
    assert kind == "ModelStreamError"
    assert b"out of memory" in payload


def test_variants_share_by_weight_unless_one_is_named(start_mocks, start_gateway, connect):
    urls = start_mocks(3, Exchange.reply).urls
    weights = {"blue": 0.75, "green": 0.25, "dark": 0}
    entries = [{"name": n, "endpoint": "chat", "weight": w, "backends": [urls.pop()]} for n, w in weights.items()]
    client = connect(start_gateway(config=pools(*entries)).wait_until_all_usable())

    def variant(*headers):
        return client.call(chat_body(), "/endpoints/chat/invocations", headers).header(VARIANT)

    by_session = [variant(("X-Amzn-SageMaker-Prefix-Aware-Id", str(session))) for session in range(200)]
    assert set(by_session) == {"blue", "green"}
    assert 130 <= Counter(by_session)["blue"] <= 170
    assert [variant(("X-Amzn-SageMaker-Prefix-Aware-Id", str(session))) for session in range(20)] == by_session[:20]
    assert {variant() for _ in range(100)} == {"blue", "green"}
    assert variant(("X-Amzn-SageMaker-Target-Variant", "dark")) == "dark"


def test_a_component_is_a_models_name(start_mocks, start_gateway, connect):
    fleet = start_mocks([["a"], ["b"]], Exchange.reply)
    client = connect(start_gateway(fleet.urls).wait_until_all_usable())

    client.call({"prompt": "x"}, INVOKE, [("X-Amzn-SageMaker-Inference-Component", "b")])
    client.call({"prompt": "x", "model": ""}, "/endpoints/default/inference-components/b/openai/v1/completions")

    assert [request.json() for request in fleet.engines[1].requests] == [{"prompt": "x", "model": "b"}] * 2


@pytest.mark.parametrize("key", ["prompt", "inputs"])
def test_under_auto_the_writing_of_a_body_does_not_scatter_it(start_mocks, start_gateway, connect, key):
    client = connect(start_gateway(start_mocks(4, Exchange.reply).urls).wait_until_all_usable())
    bodies = [json.dumps({"seed": n, key: words(1, 500)}, indent=n, sort_keys=n > 1).encode() for n in range(4)]

    reasons = [client.call(body, INVOKE).header("x-warmroute-reason") for body in bodies]

    assert reasons == ["cold", "warm", "warm", "warm"]


def test_other_bodies_are_routed_by_their_bytes(start_mocks, start_gateway, connect):
    client = connect(start_gateway(start_mocks(4, Exchange.reply).urls).wait_until_all_usable())

    replies = [client.call(words(seed, 500).encode() + end, INVOKE) for seed, end in [(1, b"a"), (2, b"a"), (1, b"b")]]

    assert replies[0].header(REPLICA) == replies[2].header(REPLICA) != replies[1].header(REPLICA)


def test_prefix_aware_keys_on_leading_bytes_and_the_id(start_mocks, start_gateway, connect):
    routing = {
        "RoutingStrategy": "PREFIX_AWARE",
        "PrefixAwareRoutingConfig": {"PrefixLength": 1024, "ConcurrencyThreshold": 5},
    }
    config = pools({"name": "default", "backends": start_mocks(4, Exchange.reply).urls, "RoutingConfig": routing})
    client = connect(start_gateway(config=config).wait_until_all_usable())

    def replicas(requests):
        return {client.call(body, INVOKE, headers).header(REPLICA) for body, headers in requests}

    text = words(1, 300)
    assert len(replicas(({"prompt": text + str(n)}, []) for n in range(20))) == 1
    assert len(replicas(({"seed": n, "prompt": text}, []) for n in range(20))) > 1
    assert len(replicas(({"prompt": text}, [("X-Amzn-SageMaker-Prefix-Aware-Id", str(n))]) for n in range(20))) > 1


@pytest.mark.parametrize(
    "shape",
    [
        lambda text: [{"role": "user", "content": text}],
        lambda text: [[{"role": "user", "content": text}]],
        lambda text: {"question": "Why?", "context": text},
    ],
    ids=["dialog", "dialogs", "object"],
)
def test_inputs_that_are_not_text_are_read_too(start_mocks, start_gateway, connect, shape):
    client = connect(start_gateway(start_mocks(4, Exchange.reply).urls).wait_until_all_usable())
    writings = [(1, {}), (2, {}), (1, {"indent": 2, "sort_keys": True})]
    bodies = [json.dumps({"inputs": shape(words(seed, 500))}, **style).encode() for seed, style in writings]

    assert [client.call(body, INVOKE).header("x-warmroute-reason") for body in bodies] == ["cold", "cold", "warm"]
