"""The emulator beside the real vLLM that it imitates."""

import json
import uuid
from contextlib import closing

import msgpack
import pytest
import zmq

from harness.chat import STREAM_WITH_USAGE, message
from harness.client import call
from harness.engines import CONTEXT_TOKENS, MODEL
from harness.ports import HOST, free_ports
from harness.processes import PATIENCE_S, emulator, http_get, wait_until

LIKE_VLLM = ("--model", MODEL, "--cache-tokens", CONTEXT_TOKENS, "--speed", 100)
CHAT, TEXT = "/v1/chat/completions", "/v1/completions"


def shape(value):
    """Members and types, with null as a type of its own. A list is like its first item."""
    if isinstance(value, dict):
        return {key: shape(member) for key, member in value.items() if key != "emulated"}
    return [shape(item) for item in value[:1]] if isinstance(value, list) else type(value).__name__


def reply_shape(port, body, path):
    reply = call(port, body, path)
    if not reply.body.startswith(b"data: "):
        return reply.status, reply.header("content-type"), shape(reply.json())
    *events, done = [event.removeprefix(b"data: ") for event in reply.body.rstrip().split(b"\n\n")]
    shapes = [shape(json.loads(event)) for event in events]
    # A busy vLLM puts several tokens into one event.
    return reply.status, reply.header("content-type"), shapes[0] if path == CHAT else None, shapes[-1], done


@pytest.mark.parametrize(
    ("named_engine", "flags"), [("vllm", ["--no-prompt-tokens-details"]), ("tuned_vllm", [])], indirect=["named_engine"]
)
def test_replies_and_streams_have_the_same_members(named_engine, flags):
    with emulator(1, *LIKE_VLLM, *flags) as fleet:
        for path, prompt in ((CHAT, {"messages": [message("user", "Hello")]}), (TEXT, {"prompt": "Hello"})):
            for options in ({}, {"stream": True}, STREAM_WITH_USAGE):
                body = {"model": MODEL, "max_tokens": 3, "ignore_eos": True, **prompt, **options}
                assert reply_shape(fleet.ports[0], body, path) == reply_shape(named_engine.port, body, path), body


def test_the_same_requests_are_refused_alike(vllm):
    cases = [
        (TEXT, {"model": "other", "prompt": "a"}),
        (TEXT, {"prompt": ""}),
        (TEXT, {"prompt": "a", "max_tokens": 0}),
        (TEXT, {"prompt": "a", "max_tokens": CONTEXT_TOKENS + 1}),
        (TEXT, {"prompt": [5] * (CONTEXT_TOKENS + 1), "max_tokens": 1}),
        (TEXT, {"prompt": "a", "stream_options": {"include_usage": True}}),
        (TEXT, {"prompt": "a", "cache_salt": ""}),
        (TEXT, {"prompt": "a", "cache_salt": "a/b"}),
    ]
    with emulator(1, *LIKE_VLLM) as fleet:
        for path, body in cases:
            ours, theirs = (call(port, body, path) for port in (fleet.ports[0], vllm.port))
            assert ours.status == theirs.status >= 400, body
            assert {**ours.json()["error"], "message": ""} == {**theirs.json()["error"], "message": ""}, body
        for path, body in (("/tokenize", {"prompt": ["a"]}), ("/missing", {}), ("/version", {})):
            assert reply_shape(fleet.ports[0], body, path) == reply_shape(vllm.port, body, path), path


def test_the_other_routes_answer_alike(vllm):
    with emulator(1, *LIKE_VLLM) as fleet:
        ports = (fleet.ports[0], vllm.port)
        for path in ("/v1/models", "/version"):
            ours, theirs = (shape(json.loads(http_get(port, path)[1])) for port in ports)
            assert ours == theirs, path
        for body in ({"prompt": "a"}, {"messages": [message("user", "a")], "max_tokens": 0, "stream": True}):
            assert reply_shape(ports[0], body, "/tokenize") == reply_shape(ports[1], body, "/tokenize")


def new_ids(count):
    return [100 + byte for byte in (uuid.uuid4().bytes * count)[:count]]


def test_hits_are_rounded_and_counted_alike(tuned_vllm):
    def two_blocks_twice(port, metrics, block):
        names = {(sample.name, *sorted(sample.labels)) for sample in metrics().samples}
        body = {"model": MODEL, "prompt": new_ids(2 * block), "max_tokens": 2, "ignore_eos": True}
        before = metrics()
        usages = [call(port, body, TEXT).json()["usage"] for _ in range(2)]
        after = metrics()
        moved = {name: after.total(f"vllm:{name}") - before.total(f"vllm:{name}") for name in in_blocks + in_units}
        cached = [usage["prompt_tokens_details"]["cached_tokens"] / block for usage in usages]
        return names, (cached, [moved[name] / block for name in in_blocks], [moved[name] for name in in_units])

    in_blocks = [
        "prefix_cache_queries_total",
        "prefix_cache_hits_total",
        "prompt_tokens_total",
        "prompt_tokens_cached_total",
    ]
    in_units = ["generation_tokens_total", "request_success_total", "time_to_first_token_seconds_count"]
    with emulator(1, *LIKE_VLLM) as fleet:
        our_series, ours = two_blocks_twice(fleet.ports[0], fleet.metrics, 16)
    their_series, theirs = two_blocks_twice(tuned_vllm.port, tuned_vllm.metrics, 32)
    assert ours == theirs == ([0, 1], [4, 1, 4, 1], [4, 2, 2])
    for name, *labels in our_series:
        assert any(name == other and set(labels) <= set(others) for other, *others in their_series), name


class Replay:
    def __init__(self, port):
        self.socket = zmq.Context.instance().socket(zmq.DEALER)
        self.socket.rcvtimeo = int(1000 * PATIENCE_S)
        self.socket.connect(f"tcp://{HOST}:{port}")
        self.next = 0

    def news(self):
        self.socket.send_multipart([b"", self.next.to_bytes(8, "big")])
        batches = []
        while (frames := self.socket.recv_multipart())[-2] != b"\xff" * 8:
            self.next = int.from_bytes(frames[-2], "big") + 1
            batches.append((frames[:-2], msgpack.unpackb(frames[-1])))
        return batches

    def close(self):
        self.socket.close(0)


def test_events_are_encoded_alike_and_a_reset_waits_for_the_next_step(tuned_vllm):
    def observe(port, replay_port):
        def complete():
            call(port, {"model": MODEL, "prompt": new_ids(40), "max_tokens": 1, "cache_salt": "a"}, TEXT)
            return wait_until(replay.news, "a batch")

        with closing(Replay(replay_port)) as replay:
            replay.news()
            complete()
            assert call(port, b"", "/reset_prefix_cache").json() == {"success": True}
            assert replay.news() == []
            [(envelope, [time, events, rank])] = complete()
        return envelope, shape(time), rank, [(event["type"], shape(event)) for event in events]

    events, replay_port = free_ports(2)
    with emulator(1, *LIKE_VLLM, "--kv-events", f"{HOST}:{events}", "--kv-replay", f"{HOST}:{replay_port}") as fleet:
        ours = observe(fleet.ports[0], replay_port)
    assert ours == observe(tuned_vllm.port, tuned_vllm.port + 2)
    assert [kind for kind, _ in ours[-1]] == ["AllBlocksCleared", "BlockStored"]
