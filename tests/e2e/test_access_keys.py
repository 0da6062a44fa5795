"""Access keys against botocore's own signer, and the errors that boto3 retries."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import anthropic
import openai
import pytest
from botocore import UNSIGNED
from botocore.exceptions import ClientError

from harness.aws import bearer_token, sagemaker_runtime
from harness.client import call
from harness.mock_engine import COMPLETION, Exchange
from harness.processes import PATIENCE_S, wait_until

FIRST = ("FIRSTKEY", "first/secret+0123456789")
SECOND = ("SECONDKEY", "second/secret+0123456789")
SESSION_TOKEN = "session/token+with=signs"
HELLO = {"model": "mock", "messages": [{"role": "user", "content": "Grüße"}], "max_tokens": 2}
INVOCATION = {"EndpointName": "default", "ContentType": "application/json", "Body": json.dumps(HELLO)}


@pytest.fixture
def engine(start_mocks):
    return start_mocks(1, Exchange.reply)


@pytest.fixture
def guarded(start_gateway, engine, tmp_path):
    (tmp_path / "secret").write_text(SECOND[1] + "\n")
    keys = [{"id": FIRST[0], "secret_env": "SECRET"}, {"id": SECOND[0], "secret_file": str(tmp_path / "secret")}]
    config = json.dumps({"access_keys": keys})
    return start_gateway(engine.urls, "--access-log", "-", config=config, env={"SECRET": FIRST[1]})


@pytest.fixture
def boto(stack):
    return lambda gateway, *key, **config: stack.enter_context(closing(sagemaker_runtime(gateway.url, *key, **config)))


@contextmanager
def clock_off_by(minutes):
    now = datetime.now(UTC).replace(tzinfo=None) + timedelta(minutes=minutes)
    with patch("botocore.auth.get_current_datetime", return_value=now):
        yield


def refusal(client):
    with pytest.raises(ClientError) as raised:
        client.invoke_endpoint(**INVOCATION)
    error = raised.value.response
    assert error["ResponseMetadata"]["HTTPStatusCode"] == 403
    return f"{error['Error']['Code']}: {error['Error']['Message']}"


def chat_with_token(gateway, token):
    with openai.OpenAI(base_url=f"{gateway.url}/endpoints/default/openai/v1", api_key=token, max_retries=0) as client:
        return client.chat.completions.create(**HELLO).choices[0].message.content


def message_with_token(gateway, token):
    with anthropic.Anthropic(base_url=gateway.url, api_key=token, max_retries=0) as client:
        return client.messages.with_raw_response.create(**HELLO).status_code


def test_a_signature_over_thousands_of_headers_is_refused_unchecked(guarded):
    names = ";".join(sorted(["host", *(f"h{number}" for number in range(5000))]))
    now = datetime.now(UTC)
    scope = f"{FIRST[0]}/{now:%Y%m%d}/us-east-1/sagemaker/aws4_request"
    claim = f"AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders={names}, Signature=0"
    headers = [("Authorization", claim), ("X-Amz-Date", f"{now:%Y%m%dT%H%M%SZ}")]

    reply = call(guarded.port, HELLO, "/endpoints/default/invocations", headers)

    assert reply.status == 403
    assert b"100 headers at most" in reply.body


@pytest.mark.parametrize("key", [FIRST, SECOND, (*FIRST, SESSION_TOKEN)], ids=["variable", "file", "session"])
def test_a_signature_or_token_of_any_key_is_let_in(guarded, boto, key):
    client = boto(guarded, *key)

    plain = client.invoke_endpoint(**INVOCATION, CustomAttributes="two  spaces, a=b")
    streamed = client.invoke_endpoint_with_response_stream(**INVOCATION, Accept="application/json")

    assert json.load(plain["Body"]) == COMPLETION
    assert json.loads(b"".join(part["PayloadPart"]["Bytes"] for part in streamed["Body"])) == COMPLETION
    assert chat_with_token(guarded, bearer_token(*key)) == "ok"
    assert message_with_token(guarded, bearer_token(*key)) == 200


@pytest.mark.parametrize("body", [b"", bytes(range(256)) * 4096], ids=["empty", "binary"])
def test_any_body_can_be_signed(guarded, engine, boto, body):
    boto(guarded, *FIRST).invoke_endpoint(EndpointName="default", Body=body)

    assert [request.body for request in engine.engines[0].requests] == [body]


def test_a_path_that_needs_escapes_passes_the_signature_check(guarded, boto):
    client = boto(guarded, *FIRST)

    with pytest.raises(client.exceptions.ValidationError, match='"a b/ü" not found'):
        client.invoke_endpoint(**INVOCATION | {"EndpointName": "a b/ü"})


def test_strangers_are_refused_by_the_names_that_aws_uses(guarded, engine, boto):
    assert refusal(boto(guarded, FIRST[0], SECOND[1])).startswith("InvalidSignatureException: The signature does not")
    assert refusal(boto(guarded, "OTHERKEY", FIRST[1])).startswith("UnrecognizedClientException")
    assert refusal(boto(guarded, signature_version=UNSIGNED)).startswith("MissingAuthenticationTokenException")
    assert engine.request_counts() == [0]


@pytest.mark.parametrize("part", ["body", "path", "header"])
def test_a_request_that_changes_after_signing_is_refused(guarded, boto, part):
    def change(request, **_):
        if part == "body":
            request.body = request.body.replace(b"mock", b"mack")
        elif part == "path":
            request.url += "-response-stream"
        else:
            request.headers["Content-Type"] = "text/plain"

    client = boto(guarded, *FIRST)
    client.meta.events.register("before-send", change)

    assert "does not match" in refusal(client)


@pytest.mark.parametrize("direction", [-1, 1], ids=["behind", "ahead"])
def test_a_clock_may_be_off_by_a_quarter_of_an_hour(guarded, boto, direction):
    client = boto(guarded, *FIRST)

    with clock_off_by(13 * direction):
        assert json.load(client.invoke_endpoint(**INVOCATION)["Body"]) == COMPLETION
    with clock_off_by(17 * direction):
        assert "expired" in refusal(client)


def test_a_token_lasts_as_long_as_it_says(guarded):
    with clock_off_by(-60):
        lasting, expired = (bearer_token(*FIRST, lifetime_s=minutes * 60) for minutes in (65, 55))

    assert chat_with_token(guarded, lasting) == "ok"
    with pytest.raises(openai.PermissionDeniedError, match="expired"):
        chat_with_token(guarded, expired)


def test_a_bad_token_is_refused_in_each_apis_shape(guarded, engine):
    for token, code in [
        (bearer_token(FIRST[0], SECOND[1]), "invalid_signature"),
        (bearer_token("OTHERKEY", FIRST[1]), "unknown_access_key"),
        (bearer_token(*FIRST, lifetime_s=43_201), "invalid_signature"),
        (bearer_token(*FIRST)[:-41], "invalid_signature"),
        ("sagemaker-api-key-", "invalid_signature"),
    ]:
        with pytest.raises(openai.PermissionDeniedError) as raised:
            chat_with_token(guarded, token)
        assert raised.value.code == code
        with pytest.raises(anthropic.PermissionDeniedError) as refused:
            message_with_token(guarded, token)
        assert refused.value.body["error"]["type"] == "permission_error"
    with pytest.raises(openai.AuthenticationError, match="access_keys"):
        chat_with_token(guarded, FIRST[1])
    with pytest.raises(anthropic.AuthenticationError, match="access_keys"):
        message_with_token(guarded, FIRST[1])
    assert engine.request_counts() == [0]


@pytest.mark.parametrize("name", ["guarded", "gateway"], ids=["verified", "unverified"])
def test_aws_credentials_reach_no_engine_log_or_page(request, engine, boto, name):
    gateway = request.getfixturevalue(name)
    token = bearer_token(*FIRST)

    boto(gateway, *FIRST, SESSION_TOKEN).invoke_endpoint(**INVOCATION)
    chat_with_token(gateway, token)
    message_with_token(gateway, token)

    assert engine.request_counts() == [3]
    for received in engine.engines[0].requests:
        assert [received.header(field) for field in ("authorization", "x-api-key", "x-amz-security-token")] == [
            None
        ] * 3
    shown = gateway.admin("/api/status")[1] + gateway.admin("/metrics")[1]
    gateway.process.stop()
    shown += gateway.process.log() + gateway.process.output()
    assert [secret for secret in (FIRST[1], SECOND[1], SESSION_TOKEN, token) if secret in shown] == []


@pytest.mark.parametrize("mode", ["legacy", "standard"])
def test_boto3_retries_our_overload(start_mocks, start_limited, boto, hold, mode):
    fleet = start_mocks()
    gateway = start_limited(fleet, "--max-in-flight", 1, queue_length=0)
    running = hold(gateway, fleet, b"first")
    client = boto(gateway, retries={"mode": mode, "total_max_attempts": 5})
    errors = []
    client.meta.events.register("response-received", lambda parsed_response, **_: errors.append(parsed_response))

    with ThreadPoolExecutor(1) as caller:
        call = caller.submit(client.invoke_endpoint, **INVOCATION)
        wait_until(lambda: errors, "the first refusal")
        running.reply()
        fleet.next().reply()
        reply = call.result(PATIENCE_S)

    assert errors[0]["Error"]["Code"] == "ThrottlingException"
    assert reply["ResponseMetadata"]["RetryAttempts"] >= 1
    assert json.load(reply["Body"]) == COMPLETION


def test_boto3_does_not_retry_the_models_own_failure(start_mocks, start_limited, boto):
    fleet = start_mocks(1, lambda exchange: exchange.reply(b"out of memory", 500))
    client = boto(start_limited(fleet, retries=0), retries={"total_max_attempts": 5})

    with pytest.raises(client.exceptions.ModelError) as raised:
        client.invoke_endpoint(**INVOCATION)

    error = raised.value.response
    assert (error["OriginalStatusCode"], error["OriginalMessage"]) == (500, "out of memory")
    assert fleet.request_counts() == [1]
