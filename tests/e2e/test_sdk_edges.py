"""What boto3 and anthropic make of replies that a real engine cannot be asked to give."""

import itertools
import json
from contextlib import closing

import anthropic
import pytest
from botocore.exceptions import EventStreamError

from harness.aws import sagemaker_runtime
from harness.messages import encode_event
from harness.mock_engine import Exchange

HELLO = {"model": "mock", "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 2, "stream": True}
FAILURE = encode_event({"error": {"message": "out of memory", "code": 400}})
DELTA = b"event: content_block_delta\n" + encode_event(
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "ok"}}
)


def stream_of(*events):
    def answer(exchange):
        exchange.start_stream()
        for event in events:
            exchange.send_chunk(event)
        exchange.end_stream()

    return answer


@pytest.mark.parametrize("before", [[], [DELTA]], ids=["at-once", "after-a-token"])
@pytest.mark.parametrize("name", [b"", b"event: error\n"], ids=["unnamed", "named"])
def test_an_engines_error_event_raises_in_both_sdks(start_mocks, start_gateway, before, name):
    url = start_gateway(start_mocks(1, stream_of(*before, name + FAILURE)).urls).url

    with anthropic.Anthropic(base_url=url, api_key="-", max_retries=0) as client:
        with pytest.raises(anthropic.APIStatusError, match="out of memory"):
            list(client.messages.create(**HELLO))
        with client.messages.with_streaming_response.create(**HELLO) as raw:
            assert raw.read().count(b"event: error\n") == 1
    with closing(sagemaker_runtime(url)) as client, pytest.raises(EventStreamError, match="out of memory"):
        list(client.invoke_endpoint_with_response_stream(EndpointName="default", Body=json.dumps(HELLO))["Body"])


@pytest.mark.parametrize("operation", ["invoke_endpoint", "invoke_endpoint_with_response_stream"])
def test_an_invocation_returns_to_its_previous_response(start_mocks, start_gateway, operation):
    serial = itertools.count()
    fleet = start_mocks(2, lambda exchange: exchange.reply({"id": f"resp_{next(serial)}", "object": "response"}))
    bodies = [{"input": "Hello", "instructions": "Be brief."}]
    bodies += [{"input": "Why?", "previous_response_id": f"resp_{number}"} for number in range(3)]

    with closing(sagemaker_runtime(start_gateway(fleet.urls, "--policy", "round-robin").url)) as client:
        for body in bodies:
            list(getattr(client, operation)(EndpointName="default", Body=json.dumps(body))["Body"])

    targets = [[request.target for request in engine.requests] for engine in fleet.engines]
    assert sorted(targets) == [[], ["/v1/responses"] * 4]


def test_an_invocation_loses_its_billing_block_where_the_pool_asks(start_mocks, start_gateway):
    fleet = start_mocks(1, Exchange.reply)
    system = [{"type": "text", "text": text} for text in ("x-anthropic-billing-header: cch=a5145;", "Be brief.")]

    with closing(sagemaker_runtime(start_gateway(fleet.urls, "--remove-billing-block").url)) as client:
        client.invoke_endpoint(EndpointName="default", Body=json.dumps(HELLO | {"system": system}))

    assert json.loads(fleet.engines[0].requests[0].body)["system"] == system[1:]
