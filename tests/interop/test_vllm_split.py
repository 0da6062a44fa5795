"""Two real vLLM replicas with NIXL: one prefills for the other, and one finishes the other's streams."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import pytest
from engine_calls import new_text
from python_sdks import CHATS, MessagesChat, SageMakerChat

from harness import engines as real
from harness.chat import message
from harness.client import call
from harness.engines import MODEL
from harness.processes import gateway

TOKEN = "admin-token-of-the-test"


@contextmanager
def pair_of(connector):
    flags = ["--enable-prompt-tokens-details"]
    with ExitStack() as stack, ThreadPoolExecutor(2) as pool:
        starts = [real.vllm(*flags, connector=connector) for _ in range(2)]
        yield list(pool.map(stack.enter_context, starts))


@pytest.fixture(scope="module")
def pulling():
    with pair_of("NixlConnector") as engines:
        yield engines


def split_front(engines):
    backends = [{"url": each.url, "role": role} for each, role in zip(engines, ("prefill", "decode"), strict=True)]
    return gateway(config=json.dumps({"pools": [{"name": "default", "backends": backends}]}))


def tokens_from(engine, source):
    return engine.metrics().total("vllm:prompt_tokens_by_source_total", source=source)


def check_split(engines, front, api, stream):
    prefill, decode = engines
    options = {"model": MODEL, "max_tokens": 6, "system": new_text(300)}
    before = [tokens_from(decode, source) for source in ("local_compute", "external_kv_transfer")]
    with closing(api(front.url, **options)) as chat:
        reply = chat.ask(stream)
    assert tokens_from(decode, "local_compute") == before[0]
    assert tokens_from(decode, "external_kv_transfer") - before[1] == reply.prompt_tokens > 300
    assert reply.cached_tokens == 0
    with gateway([prefill.url]) as single, closing(api(single.url, **options)) as chat:
        assert reply.text == chat.ask().text != ""
    return reply


def test_a_pushing_pair_is_learned_and_then_runs_together():
    """It comes first, since each such engine keeps a core busy for as long as it runs."""
    with pair_of("NixlPushConnector") as engines, split_front(engines) as front:
        front.wait_until_all_usable()
        for api in (SageMakerChat, *CHATS.values()):
            check_split(engines, front, api, stream=True)


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize("api", CHATS.values(), ids=CHATS)
def test_the_decoder_computes_no_prompt_and_writes_what_one_replica_does(pulling, api, stream):
    with split_front(pulling) as front:
        reply = check_split(pulling, front.wait_until_all_usable(), api, stream)
        front.wait_until_idle()
        metrics = front.metrics()
    assert metrics.total("warmroute_prompt_tokens_total") == reply.prompt_tokens
    assert metrics.total("warmroute_cached_tokens_total") == 0


def test_a_completion_is_split_and_shows_no_peer(pulling):
    body = {"model": MODEL, "prompt": new_text(300), "max_tokens": 6, "temperature": 0}
    before = tokens_from(pulling[1], "external_kv_transfer")
    with split_front(pulling) as front:
        reply = call(front.wait_until_all_usable().port, body, "/v1/completions")
    assert tokens_from(pulling[1], "external_kv_transfer") - before == reply.json()["usage"]["prompt_tokens"]
    assert reply.json()["choices"] == call(pulling[0].port, body, "/v1/completions").json()["choices"]
    assert b"remote_" not in reply.body


def openai_stream(connect, url, **options):
    messages = [message("user", "Grüße, 世界")]
    chunks = connect(url).chat.completions.create(
        model=MODEL, messages=messages, temperature=0, stream=True, stream_options={"include_usage": True}, **options
    )
    return (chunk.to_dict() for chunk in chunks)


def whole_openai(chunks):
    deltas = [choice["delta"] for chunk in chunks for choice in chunk["choices"]]
    assert len({chunk["id"] for chunk in chunks}) == sum("role" in delta for delta in deltas) == 1
    assert not any(choice.get("token_ids") for chunk in chunks for choice in chunk["choices"])
    usage = chunks[-1]["usage"]
    return "".join(delta.get("content", "") for delta in deltas), usage["prompt_tokens"], usage["completion_tokens"]


def whole_sagemaker(parts):
    events = b"".join(part["PayloadPart"]["Bytes"] for part in parts).split(b"data: ")[1:]
    assert events.pop() == b"[DONE]\n\n"
    return "".join(json.loads(event)["choices"][0]["delta"]["content"] for event in events)


def whole_anthropic(events):
    text = "".join(event.delta.text for event in events if event.type == "content_block_delta")
    return text, [event.type for event in events if event.type != "content_block_delta"], events[-2].usage.output_tokens


def test_each_sdk_sees_one_whole_reply_though_its_replica_is_killed(stack, pulling, connect):
    """It ends one of the pair, so it comes after their other tests."""
    doomed, other = pulling
    backends = [{"name": name, "url": each.url} for name, each in (("doomed", doomed), ("other", other))]
    settings = json.dumps({"pools": [{"name": "default", "backends": backends, "resume_streams": True}]})
    front = stack.enter_context(gateway(config=settings, env={"WARMROUTE_ADMIN_TOKEN": TOKEN})).wait_until_all_usable()

    def open_streams():
        chats = [
            stack.enter_context(closing(api(front.url, model=MODEL, max_tokens=120)))
            for api in (SageMakerChat, MessagesChat)
        ]
        return [openai_stream(connect, front.url, max_tokens=120), *(chat.events() for chat in chats)]

    def wholes(replies):
        return [
            join(events) for join, events in zip((whole_openai, whole_sagemaker, whole_anthropic), replies, strict=True)
        ]

    def admin(action):
        assert (
            call(front.admin_port, b"", f"/api/replicas/other/{action}", [("Authorization", f"Bearer {TOKEN}")]).status
            == 200
        )

    admin("drain")
    streams = open_streams()
    openings = [[next(stream) for _ in range(6)] for stream in streams]
    admin("resume")
    doomed.kill()
    resumed = wholes([[*opening, *stream] for opening, stream in zip(openings, streams, strict=True)])

    assert front.status()["resumed_streams"] == 3
    assert resumed == wholes([list(stream) for stream in open_streams()])
