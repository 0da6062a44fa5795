"""Spans as OTLP's own decoder reads them, and who a request came from."""

import json

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from harness.chat import chat_body
from harness.client import call
from harness.mock_engine import COMPLETION, Exchange
from harness.processes import unused_url, wait_until

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
USAGE = {"prompt_tokens": 40, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 32}}
SECRET = "a prompt that nobody else may read " * 5


def values(owner):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in owner.attributes}


@pytest.fixture
def collector(start_mocks):
    return start_mocks(1, lambda exchange: exchange.reply(b"")).engines[0]


def batches(collector):
    return [
        each for sent in collector.requests for each in ExportTraceServiceRequest.FromString(sent.body).resource_spans
    ]


def spans(collector, count):
    def all_spans():
        return [span for batch in batches(collector) for scope in batch.scope_spans for span in scope.spans]

    wait_until(lambda: len(all_spans()) >= count, "the spans")
    return all_spans()


@pytest.fixture
def traced(start_gateway, collector):
    def start(fleet, *flags, **variables):
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "20", **variables}
        return start_gateway(fleet.urls, *flags, env=env).wait_until_all_usable()

    return start


def test_a_request_that_fails_over_is_one_trace_down_to_the_engine(traced, start_mocks, collector, connect):
    fleet = start_mocks(2)
    variables = {
        "OTEL_SERVICE_NAME": "edge",
        "OTEL_RESOURCE_ATTRIBUTES": "zone=a%20b",
        "OTEL_EXPORTER_OTLP_HEADERS": "x-key=k",
    }
    client = connect(traced(fleet, **variables))
    client.send(chat_body(SECRET, max_tokens=9), headers=[("traceparent", f"00-{TRACE}-{PARENT}-01")])
    (failing := fleet.next()).reply(b"{}", 500)
    (serving := fleet.next()).reply({**COMPLETION, "usage": USAGE})
    reply = client.read_reply()

    first, second, whole = spans(collector, 3)
    assert {span.trace_id.hex() for span in (first, second, whole)} == {TRACE}
    assert (whole.name, whole.kind, whole.parent_span_id.hex()) == ("chat mock", Span.SPAN_KIND_SERVER, PARENT)
    assert first.parent_span_id == second.parent_span_id == whole.span_id
    assert (first.status.code, second.status.code) == (Status.STATUS_CODE_ERROR, Status.STATUS_CODE_UNSET)
    assert whole.start_time_unix_nano < first.end_time_unix_nano <= second.end_time_unix_nano
    for exchange, span in ((failing, first), (serving, second)):
        assert exchange.request.header("traceparent") == f"00-{TRACE}-{span.span_id.hex()}-01"
        assert exchange.request.header("x-request-id") == reply.header("x-request-id")
    expected = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "mock",
        "gen_ai.request.max_tokens": 9,
        "gen_ai.usage.input_tokens": 40,
        "gen_ai.usage.cache_read.input_tokens": 32,
        "warmroute.reason": reply.header("x-warmroute-reason"),
        "warmroute.replica": reply.header("x-warmroute-replica"),
        "client.address": "127.0.0.1",
    }
    assert values(whole).items() >= expected.items()
    assert values(batches(collector)[0].resource).items() >= {"service.name": "edge", "zone": "a b"}.items()
    assert {(sent.target, sent.header("x-key")) for sent in collector.requests} == {("/v1/traces", "k")}
    assert not any(b"nobody else" in sent.body for sent in collector.requests)


def test_a_wait_has_a_span(traced, engine, collector, connect):
    gateway = traced(engine, "--max-in-flight", 1)
    connect(gateway).send(chat_body())
    holding = engine.next()
    connect(gateway).send(chat_body())
    wait_until(lambda: gateway.status()["pools"][0]["queued"] == 1, "the queue")
    holding.reply()
    engine.next().reply()

    assert [values(span)["warmroute.waited_for"] for span in spans(collector, 5) if span.name == "wait"] == ["replica"]


def test_a_model_that_is_not_utf8_spoils_no_batch(traced, start_mocks, collector):
    call(traced(start_mocks([["a"], ["b"]])).port, b'{"model":"\xff\xfe","messages":[]}')

    assert values(spans(collector, 1)[0])["http.response.status_code"] in (400, 404)


def test_what_is_not_sampled_passes_as_it_came_and_the_last_spans_leave_at_the_end(traced, start_mocks, collector):
    fleet = start_mocks(1, Exchange.reply)
    gateway = traced(
        fleet,
        OTEL_BSP_SCHEDULE_DELAY="600000",
        OTEL_TRACES_SAMPLER="parentbased_traceidratio",
        OTEL_TRACES_SAMPLER_ARG="0",
    )
    for flags in ("00", "01"):
        call(gateway.port, chat_body(), headers=[("traceparent", f"00-{TRACE}-{PARENT}-{flags}")])
    call(gateway.port, chat_body())
    gateway.process.stop()

    assert len(spans(collector, 2)) == 2
    assert [sent.header("traceparent") for sent in fleet.engines[0].requests][::2] == [f"00-{TRACE}-{PARENT}-00", None]


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, "http/protobuf"),
        ({"OTEL_TRACES_SAMPLER": "some"}, "always_on"),
        ({}, "refused"),
    ],
)
def test_traces_that_cannot_leave_are_a_warning_and_cost_no_request(traced, start_mocks, variables, said):
    gateway = traced(start_mocks(1, Exchange.reply), OTEL_EXPORTER_OTLP_ENDPOINT=unused_url(), **variables)

    assert call(gateway.port, chat_body()).status == 200
    warning = wait_until(
        lambda: [each for each in gateway.status()["warnings"] if each["code"] == "traces_lost"], "a warning"
    )
    assert said in warning[0]["message"]


@pytest.mark.parametrize(
    ("trusted", "forwarded", "client"),
    [
        ([], "203.0.113.9", "127.0.0.1"),
        (["10.0.0.0/8"], "203.0.113.9", "127.0.0.1"),
        (["127.0.0.1"], "198.51.100.1, 203.0.113.9", "203.0.113.9"),
        (["127.0.0.0/8", "10.128.0.0/9"], "198.51.100.1, 10.1.0.1,10.200.0.1:443", "10.1.0.1"),
        (["127.0.0.1", "fd00::/8"], "[2001:db8::1]:80, fd00::2", "2001:db8::1"),
        (["127.0.0.1"], '"><script>', "127.0.0.1"),
    ],
)
def test_the_log_has_the_first_sender_that_is_no_trusted_proxy(
    start_gateway, start_mocks, tmp_path, trusted, forwarded, client
):
    log = tmp_path / "access.log"
    gateway = start_gateway(
        start_mocks(1, Exchange.reply).urls, "--access-log", log, config=json.dumps({"trusted_proxies": trusted})
    )

    call(gateway.port, chat_body(), headers=[("X-Forwarded-For", forwarded)])

    assert json.loads(wait_until(log.read_text, "the line"))["client"] == client
