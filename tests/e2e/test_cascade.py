"""A cascade asks its small model first, and the large one if that fails or is unsure."""

import json
from contextlib import suppress

import pytest

from harness.chat import chat_body
from harness.client import COMPLETIONS, call
from harness.messages import encode_event
from harness.mock_engine import COMPLETION, DONE_EVENT, TOKEN_EVENT
from harness.processes import PATIENCE_S, ProcessError, wait_until

CASCADE = {"name": "c", "small_model": "small", "large_model": "large", "min_mean_logprob": -0.5}
ASK = chat_body(model="cascade:c")
STREAM = {**ASK, "stream": True}


def scored(*logprobs, key="message", **more):
    """Its text looks like what the gateway reads and edits."""
    tokens = [{"token": '"logprob":0}', "logprob": each, "top_logprobs": [{"logprob": -50}]} for each in logprobs]
    return {"choices": [{key: {"content": '"logprobs":{'}, "logprobs": {"content": tokens}, **more}]}


def hidden(reply):
    return {"choices": [{**choice, "logprobs": None} for choice in reply["choices"]]}


def verdict(reply):
    return reply.header("x-warmroute-model"), reply.header("x-warmroute-cascade")


@pytest.fixture
def small(start_mocks):
    return start_mocks([["small"]])


@pytest.fixture
def large(start_mocks):
    return start_mocks([["large"]])


@pytest.fixture
def serve(start_gateway, small, large):
    def start(*flags, cascade=CASCADE, pool=None, env=None, **top):
        pools = [{"name": "both", "backends": small.urls + large.urls, **(pool or {})}]
        config = json.dumps({"pools": pools, "cascades": [cascade], **top})
        return start_gateway([], *flags, config=config, env=env).wait_until_all_usable()

    return start


@pytest.fixture
def gateway(serve):
    return serve("--access-log", "-")


def test_a_confident_answer_stands_without_its_logprobs(gateway, client, small, large):
    client.send(ASK, headers=[("Accept-Encoding", "gzip")])
    draft = small.next()
    draft.reply(scored(-0.25, -0.75))

    reply = client.read_reply()
    assert draft.request.json() == {**ASK, "model": "small", "logprobs": True, "top_logprobs": 1}
    assert draft.request.header("accept-encoding") == "identity"
    assert reply.json() == hidden(scored())
    assert verdict(reply) == ("small", "confident")
    assert (reply.header("x-warmroute-mean-logprob"), reply.header("x-warmroute-replica")) == ("-0.5000", "both-1")
    assert large.request_counts() == [0]
    assert gateway.metrics().total("warmroute_cascade_requests_total", cascade="c", verdict="confident") == 1


def test_a_client_that_asked_for_logprobs_gets_its_own(client, small):
    client.send({**ASK, "logprobs": True, "top_logprobs": 5})
    draft = small.next()
    draft.reply(scored(-0.1))
    assert client.read_reply().json() == scored(-0.1)
    assert draft.request.json()["top_logprobs"] == 5


def test_an_unsure_answer_goes_to_the_large_model_and_both_calls_are_logged(gateway, client, small, large):
    client.send(ASK)
    small.next().reply(scored(-0.25, -0.76))
    second = large.next()
    second.reply()

    reply = client.read_reply()
    assert second.request.json() == {**ASK, "model": "large"}
    assert (reply.json(), verdict(reply)) == (COMPLETION, ("large", "unsure"))
    wait_until(lambda: gateway.process.output().count("\n") >= 2, "the access log")
    lines = [json.loads(line) for line in gateway.process.output().splitlines()]
    assert [line["model"] for line in lines] == ["small", "large"]
    assert {line["request_id"] for line in lines} == {reply.header("x-request-id")}


@pytest.mark.parametrize(
    ("body", "status", "why"),
    [
        (scored(0), 400, "failed"),
        (scored(0), 500, "failed"),
        (b'{"choices": [{"logprobs": {', 200, "failed"),
        (b"", 200, "failed"),
        (scored(0, finish_reason="abort"), 200, "failed"),
        (COMPLETION, 200, "no-logprobs"),
        (scored(0, None), 200, "unsure"),
        (scored(0, float("nan")), 200, "unsure"),
        ({"choices": scored(0)["choices"] + scored(-2)["choices"]}, 200, "unsure"),
    ],
)
def test_what_cannot_be_trusted_goes_to_the_large_model(client, small, large, body, status, why):
    client.send(ASK)
    small.next().reply(body, status)
    large.next().reply()
    reply = client.read_reply()
    assert (reply.json(), verdict(reply)) == (COMPLETION, ("large", why))


def test_completions_are_judged_by_their_list_of_logprobs(client, small):
    client.send({"model": "cascade:c", "prompt": "a", "logprobs": None}, COMPLETIONS)
    draft = small.next()
    draft.reply({"choices": [{"text": "b", "logprobs": {"token_logprobs": [None, -1e-1, -0.3]}}]})
    reply = client.read_reply()
    assert draft.request.json() == {"model": "small", "prompt": "a", "logprobs": 1}
    assert reply.json() == {"choices": [{"text": "b", "logprobs": None}]}
    assert reply.header("x-warmroute-mean-logprob") == "-0.2000"


def start_draft(client, small, *events):
    client.send(STREAM)
    draft = small.next()
    draft.start_stream()
    for event in events:
        draft.send_chunk(encode_event(event))
    return draft


def test_a_confident_stream_comes_whole_at_its_end(client, small):
    events = [scored(-0.1, key="delta"), scored(-0.2, key="delta", finish_reason="stop")]
    draft = start_draft(client, small, *events)
    draft.send_chunk(DONE_EVENT)
    draft.end_stream()
    reply = client.read_reply()
    assert reply.body == b"".join(encode_event(hidden(event)) for event in events) + DONE_EVENT
    assert (reply.header("content-type"), verdict(reply)) == ("text/event-stream", ("small", "confident"))


@pytest.mark.parametrize("fault", ["close", "error"])
def test_a_stream_that_fails_halfway_is_never_seen_and_the_large_one_flows(client, small, large, fault):
    draft = start_draft(client, small, scored(0, key="delta"))
    if fault == "close":
        draft.close()
    else:
        draft.send_chunk(encode_event({"error": {"message": "lost"}}) + DONE_EVENT)
        draft.end_stream()
    second = large.next()
    second.start_stream()
    second.send_chunk(TOKEN_EVENT)
    assert verdict(client.read_head()) == ("large", "failed")
    assert client.read_through() == TOKEN_EVENT


def test_a_draft_that_outgrows_its_memory_is_dropped(serve, connect, small, large):
    client = connect(serve(limits={"all_bodies_size": "256KiB", "body_size": "64KiB"}))
    draft = start_draft(client, small)
    with suppress(OSError):
        draft.send_chunk(encode_event(scored(0, key="delta", padding="x" * 1000)) * 300)
    large.next().reply()
    assert verdict(client.read_reply()) == ("large", "too-large")
    assert draft.closed.wait(PATIENCE_S)


def test_a_client_that_leaves_stops_the_draft_and_starts_nothing(gateway, client, small, large):
    draft = start_draft(client, small, scored(-9, key="delta"))
    client.close()
    assert draft.closed.wait(PATIENCE_S)
    gateway.wait_until_idle()
    assert large.request_counts() == [0]


def test_a_stop_ends_a_draft_with_an_error(serve, connect, small, large):
    gateway = serve("--shutdown-delay", "0s", "--drain-timeout", "0s")
    client = connect(gateway)
    start_draft(client, small)
    gateway.process.popen.terminate()
    assert client.read_reply().json()["error"]["code"] == "shutting_down"
    assert large.request_counts() == [0]


def test_both_answers_can_come_from_the_response_cache(serve, connect, small, large):
    client = connect(serve(pool={"response_cache": {"ttl": "1m"}}))
    client.send({**ASK, "temperature": 0})
    small.next().reply(scored(-3))
    large.next().reply()
    for reply in (client.read_reply(), client.call({**ASK, "temperature": 0})):
        assert (reply.json(), verdict(reply)) == (COMPLETION, ("large", "unsure"))
    assert small.request_counts() + large.request_counts() == [1, 1]


def test_a_small_model_that_nobody_serves_is_passed_over(serve, connect, large):
    client = connect(serve(cascade={**CASCADE, "small_model": "absent"}))
    client.send(ASK)
    large.next().reply()
    assert verdict(client.read_reply()) == ("large", "failed")


@pytest.mark.parametrize(
    ("body", "path", "status", "words"),
    [
        (chat_body(model="cascade:other"), "/v1/chat/completions", 404, 'no cascade named "other"'),
        (ASK, "/v1/messages", 400, "/v1/chat/completions"),
        (b'{"model":"x","model":"cascade:c","prompt":"a"}', COMPLETIONS, 400, "second"),
    ],
)
def test_what_a_cascade_cannot_take_is_refused(gateway, body, path, status, words):
    reply = call(gateway.port, body, path)
    assert reply.status == status
    assert words in reply.json()["error"]["message"]


@pytest.mark.parametrize(
    ("change", "words"),
    [({"min_mean_logprob": 0.8}, "0 or less"), ({"large_model": "small"}, "name two models")],
)
def test_wrong_settings_are_named(serve, capsys, change, words):
    with pytest.raises(ProcessError, match="exited with 2"):
        serve(cascade={**CASCADE, **change})
    assert words in capsys.readouterr().err


def test_both_calls_are_the_tenants(serve, connect, small, large):
    gateway = serve("--access-log", "-", tenants=[{"name": "ann", "api_key_env": "ANN"}], env={"ANN": "key-of-ann"})
    client = connect(gateway)
    client.send(ASK, headers=[("Authorization", "Bearer key-of-ann")])
    small.next().reply(scored(-3))
    large.next().reply()
    assert verdict(client.read_reply()) == ("large", "unsure")
    assert [fleet.engines[0].requests[0].header("authorization") for fleet in (small, large)] == [None, None]
    wait_until(lambda: gateway.process.output().count("\n") >= 2, "the access log")
    assert [json.loads(line)["tenant"] for line in gateway.process.output().splitlines()] == ["ann", "ann"]


def test_a_tenants_salt_and_models_hold_for_both_calls(serve, connect, small, large):
    tenants = [{"name": "ann", "api_key_env": "ANN"}, {"name": "bob", "api_key_env": "BOB", "models": ["small"]}]
    client = connect(serve(tenants=tenants, env={"ANN": "key-of-ann", "BOB": "key-of-bob"}))
    client.send({**ASK, "cache_salt": "mine"}, headers=[("Authorization", "Bearer key-of-ann")])
    small.next().reply(scored(-3))
    large.next().reply()
    assert client.read_reply().status == 200
    first, second = (fleet.engines[0].requests[0].json()["cache_salt"] for fleet in (small, large))
    assert first == second != "mine"

    client.send(ASK, headers=[("Authorization", "Bearer key-of-bob")])
    small.next().reply(scored(-3))
    assert client.read_reply().json()["error"]["code"] == "model_not_found"
    assert large.request_counts() == [1]


def test_a_cap_is_checked_once_for_both_calls(serve, connect, small, large):
    gateway = serve(tenants=[{"name": "ann", "api_key_env": "ANN", "max_model_units": 1}], env={"ANN": "key-of-ann"})
    client = connect(gateway)
    key = [("Authorization", "Bearer key-of-ann")]
    client.send(ASK, headers=key)
    small.next().reply({**scored(-3), "usage": {"prompt_tokens": 15_000, "completion_tokens": 1}})
    large.next().reply()
    assert verdict(client.read_reply()) == ("large", "unsure")

    refused = client.call(ASK, headers=key)
    assert (refused.status, verdict(refused)) == (429, (None, None))
    assert gateway.metrics().total("warmroute_tenant_capped_requests_total", tenant="ann") == 1
    assert (small.request_counts(), large.request_counts()) == ([1], [1])


def test_a_shared_draft_keeps_its_body_when_the_first_caller_leaves(start_gateway, start_mocks, connect, large):
    drafters = start_mocks([["small"], ["small"]])
    pools = [{"name": "both", "backends": drafters.urls + large.urls, "response_cache": {"ttl": "1m"}}]
    config = json.dumps({"pools": pools, "cascades": [CASCADE]})
    gateway = start_gateway([], "--threads", 1, "--access-log", "-", config=config).wait_until_all_usable()
    ask = chat_body("mine " * 6000, model="cascade:c", temperature=0)
    first, second, stranger = (connect(gateway) for _ in range(3))
    first.send(ask)
    draft = drafters.next()
    second.send(ask)
    wait_until(lambda: gateway.status()["pools"][0]["response_cache"]["shared"] == 1, "the second to join")
    first.close()
    for _ in range(4):  # these take the buffers that have come free
        stranger.send(chat_body("your " * 6000, model="large"))
        large.next().reply()
        stranger.read_reply()

    draft.reply({}, 500)

    retry = drafters.next()
    assert retry.request.body == draft.request.body
    retry.reply(scored(0))
    assert verdict(second.read_reply()) == ("small", "confident")
