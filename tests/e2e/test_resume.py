"""Streams that outlive their replica. tests/unit/features cuts a stream at every place."""

import json
import signal
from contextlib import ExitStack

import pytest

from harness import processes
from harness.chat import STREAM_WITH_USAGE, chat_body, words
from harness.client import CHAT, COMPLETIONS, call
from harness.messages import LAST_CHUNK, encode_chunk, encode_event
from harness.mock_engine import DONE_EVENT
from harness.processes import PATIENCE_S

TOKEN = "admin-token-of-the-test"
ROLE = {"role": "assistant", "content": ""}


def events_of(stream):
    return [json.loads(data) for data in stream.split(b"data: ")[1:] if data.startswith(b"{")]


def chunk(delta, ids=None, reply_id="first", finish=None, **more):
    choice = {"index": 0, "delta": delta, "finish_reason": finish, "token_ids": ids}
    return encode_event({"id": reply_id, "choices": [choice], **more})


@pytest.fixture
def start(start_gateway):
    def start_resuming(urls, **limits):
        backends = [{"name": f"r{n}", "url": url} for n, url in enumerate(urls)]
        settings = {"pools": [{"name": "chat", "backends": backends, "resume_streams": True}], "limits": limits}
        return start_gateway(config=json.dumps(settings), env={"WARMROUTE_ADMIN_TOKEN": TOKEN}).wait_until_all_usable()

    return start_resuming


@pytest.mark.parametrize("end", ["kill", "drain"])
@pytest.mark.parametrize(("path", "body"), [(CHAT, chat_body(model="emulated")), (COMPLETIONS, {"prompt": "Once"})])
def test_the_client_gets_what_an_unbroken_stream_has(start, start_emulator, connect, path, body, end):
    body = body | {"max_tokens": 300, **STREAM_WITH_USAGE}
    with ExitStack() as stack:
        doomed = stack.enter_context(processes.emulator(1, "--speed", 0.2, exit_code=-signal.SIGKILL))
        other = start_emulator(1, "--speed", 1000)
        gateway = start(doomed.urls + other.urls)

        def admin(action):
            assert (
                call(gateway.admin_port, b"", f"/api/replicas/{action}", [("Authorization", f"Bearer {TOKEN}")]).status
                == 200
            )

        admin("r1/drain")
        client = connect(gateway)
        client.send(body, path)
        client.read_head()
        stream = b"".join(client.read_through() for _ in range(4))
        admin("r1/resume")
        if end == "kill":
            doomed.process.popen.kill()
        else:
            admin("r0/drain")
        stream += client.read_rest()
        doomed.process.popen.kill()
        doomed.process.popen.wait()

    unbroken = events_of(call(other.ports[0], body, path).body)
    events = events_of(stream)
    assert len({(event.pop("id"), event.pop("created")) for event in events}) == 1
    for event in (events[-1], unbroken[-1]):
        del event["usage"]["prompt_tokens_details"]
    assert events == [{key: each[key] for key in each if key not in ("id", "created")} for each in unbroken]
    assert stream.endswith(DONE_EVENT)
    assert (gateway.status()["resumed_streams"], gateway.replicas()["r0"]["failures"]) == (1, end == "kill")


@pytest.fixture
def fleet(start_mocks):
    return start_mocks(2)


@pytest.fixture
def begun(start, fleet, connect):
    """Gives the client and the engine's end of a stream that has had two tokens."""

    def begin(limits=None, prompt="Hello", **fields):
        client = connect(start(fleet.urls, **(limits or {})))
        client.send(chat_body(prompt, stream=True, **fields))
        exchange = fleet.next()
        exchange.start_stream()
        has_ids = exchange.request.json().get("return_token_ids")
        exchange.send_chunk(chunk(ROLE, prompt_token_ids=[1, 2] if has_ids else None))
        exchange.send_chunk(
            b"".join(chunk({"content": text}, [n] if has_ids else None) for n, text in ((7, "a"), (8, "b")))
        )
        client.read_head()
        assert b"[" not in b"".join(client.read_through() for _ in range(3)).replace(b'"choices": [', b"")
        return client, exchange

    return begin


def finish(exchange, *events):
    exchange.start_stream()
    exchange.write(encode_chunk(b"".join(events) + chunk({}, [0], "second", "stop") + DONE_EVENT) + LAST_CHUNK)


def text_of(stream):
    return "".join(event["choices"][0]["delta"].get("content", "") for event in events_of(stream))


def assert_ends_in_an_error(client):
    assert [list(event) for event in events_of(client.read_until_broken())] == [["error"]]


def test_an_engines_error_in_mid_stream_is_resumed_too(begun, fleet):
    client, first = begun(max_tokens=10, min_tokens=5)
    first.send_chunk(encode_event({"error": {"message": "the core died", "code": 500}}) + DONE_EVENT)
    second = fleet.next()
    body = second.request.json()
    assert (body["kv_transfer_params"], body["max_tokens"], body["min_tokens"]) == (
        {"prompt_token_ids": [1, 2, 7, 8]},
        8,
        3,
    )
    finish(second, chunk(ROLE, None, "second", prompt_token_ids=[1, 2, 7, 8]), chunk({"content": "c"}, [9], "second"))
    rest = client.read_rest()
    assert (text_of(rest), {event["id"] for event in events_of(rest)}) == ("c", {"first"})


def test_an_engine_that_ignores_the_ids_does_not_repeat_the_reply(begun, fleet):
    client, first = begun()
    first.close()
    finish(fleet.next(), chunk(ROLE, prompt_token_ids=[1, 2]), chunk({"content": "a"}, [7]))
    assert_ends_in_an_error(client)


@pytest.mark.parametrize(("whole", "goes_on"), [("abcd", True), ("abcd\ufffd", False)])
def test_text_that_the_engine_has_held_back_is_found_out(begun, fleet, whole, goes_on):
    client, first = begun()
    first.send_chunk(chunk({"content": "cd"}, [9, 10, 11]))
    client.read_through()
    first.close()
    question = fleet.next()
    assert (question.request.target, question.request.json()["tokens"][-3:]) == ("/detokenize", [9, 10, 11])
    question.reply({"prompt": whole})
    if goes_on:
        assert fleet.next().request.json()["kv_transfer_params"]["prompt_token_ids"] == [1, 2, 7, 8, 9, 10, 11]
    else:
        assert_ends_in_an_error(client)


@pytest.mark.parametrize(
    "fields",
    [
        {"n": 2},
        {"stop": ["x"]},
        {"seed": 1},
        {"frequency_penalty": 0.5},
        {"response_format": {"type": "json_object"}},
        {"tool_choice": "required"},
        {"logprobs": True},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_what_cannot_be_exact_goes_unchanged_and_ends_in_an_error(begun, fleet, fields):
    client, first = begun(**fields)
    assert first.request.json() == chat_body(stream=True, **fields)
    first.close()
    assert_ends_in_an_error(client)
    assert sum(fleet.request_counts()) == 1


def test_a_call_to_a_tool_is_not_taken_up_halfway(begun, fleet):
    client, first = begun()
    first.send_chunk(chunk({"tool_calls": [{"index": 0, "id": "call"}]}, [9]))
    client.read_through()
    first.close()
    assert_ends_in_an_error(client)
    assert sum(fleet.request_counts()) == 1


@pytest.mark.parametrize("again", ["abc", "axc"])
def test_without_ids_a_greedy_reply_is_written_again_and_compared(begun, fleet, again):
    client, first = begun(temperature=0, stop=["z"])
    first.close()
    second = fleet.next()
    assert second.request.body == first.request.body
    finish(second, chunk(ROLE), chunk({"content": again}, None, "second"))
    if again == "abc":
        assert text_of(client.read_rest()) == "c"
    else:
        assert_ends_in_an_error(client)


def test_prompts_past_the_bound_are_not_kept(begun, fleet):
    client, first = begun({"all_bodies_size": "1MiB", "body_size": "512KiB"}, prompt="x" * 300_000)
    assert "return_token_ids" not in first.request.json()
    first.close()
    assert_ends_in_an_error(client)


def test_a_client_that_leaves_is_not_resumed(begun, fleet):
    client, first = begun()
    client.close()
    assert first.closed.wait(PATIENCE_S)
    assert sum(fleet.request_counts()) == 1


def test_an_opening_that_was_held_back_behind_comments_is_not_lost(start_gateway, start_mocks, connect):
    fleet = start_mocks(2)
    settings = {"keep_open_interval": "1s", "pools": [{"name": "chat", "backends": fleet.urls, "resume_streams": True}]}
    client = connect(start_gateway(config=json.dumps(settings)).wait_until_all_usable())
    client.send(chat_body("x", stream=True))
    first = fleet.next()
    first.start_stream()
    first.send_chunk(chunk(ROLE, prompt_token_ids=[1, 2]))
    client.read_head()
    opening = client.read_through()
    first.close()
    finish(fleet.next(), chunk(ROLE, None, "second", prompt_token_ids=[1, 2]), chunk({"content": "c"}, [9], "second"))

    assert (opening + client.read_rest()).count(b'"role"') == 1


def test_a_tenant_is_charged_for_the_prompt_of_a_replayed_message(start_gateway, start_mocks, connect):
    def event(kind, **members):
        return f"event: {kind}\n".encode() + encode_event({"type": kind, **members})

    fleet = start_mocks(2)
    pool = {"name": "chat", "backends": fleet.urls, "resume_streams": True}
    settings = json.dumps({"tenants": [{"name": "a", "api_key_env": "KEY"}], "pools": [pool]})
    gateway = start_gateway(config=settings, env={"KEY": "the-key-of-a-tenant"}).wait_until_all_usable()
    client = connect(gateway)
    body = chat_body(words(1, 1000), stream=True, temperature=0, max_tokens=50)
    client.send(body, "/v1/messages", [("x-api-key", "the-key-of-a-tenant")])
    opening = (
        event("message_start", message={"id": "m", "usage": {"input_tokens": 700, "cache_read_input_tokens": 300}})
        + event("content_block_start", index=0, content_block={"type": "text", "text": ""})
        + event("content_block_delta", index=0, delta={"type": "text_delta", "text": "a"})
    )
    first = fleet.next()
    first.start_stream()
    first.send_chunk(opening)
    client.read_head()
    first.close()
    second = fleet.next()
    second.start_stream()
    second.send_chunk(opening + event("content_block_stop", index=0))
    second.send_chunk(
        event("message_delta", delta={"stop_reason": "end_turn"}, usage={"output_tokens": 1}) + event("message_stop")
    )
    second.end_stream()
    client.read_rest()
    gateway.wait_until_idle()

    use = gateway.status()["tenants"][0]["pools"][0]
    assert (use["prompt_tokens"], use["cached_tokens"]) == (1000, 300)
