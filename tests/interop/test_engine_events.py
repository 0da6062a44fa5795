"""Predictions from the KV events of real vLLM and SGLang, against the counts in their replies."""

import json
import random
import uuid

import pytest

from harness.chat import ask, chat_body, message, words
from harness.client import call
from harness.engines import MODEL
from harness.processes import gateway, wait_until

FINEST_BLOCK = 16
PAGES = {"vllm": 32, "sglang": 1}


class Front:
    """A gateway that follows one engine's events."""

    def __init__(self, stack, engine):
        self.engine, self.page = engine, PAGES[engine.kind]
        config = json.dumps({"pools": [{"name": "chat", "backends": [engine.backend_with_events]}]})
        self.gateway = stack.enter_context(gateway(config=config)).wait_until_all_usable()
        wait_until(lambda: self.feed()["state"] != "disconnected", "the feed to connect")
        self.catch_up()

    def feed(self):
        [replica] = self.gateway.replicas().values()
        return replica["kv_events"]

    def catch_up(self):
        """Events are in order, so all earlier ones have come once those of a new prompt have."""
        self.bind(lambda: self.post({"prompt": ids(40), "max_tokens": 1}, "/v1/completions"))

    def bind(self, send):
        bound = self.feed()["bound_prompts"]
        result = send()
        wait_until(lambda: self.feed()["bound_prompts"] > bound, "the prompt to be bound")
        return result

    def ask(self, *turns, **fields):
        return ask(self.gateway.port, *turns, model=MODEL, **fields)

    def post(self, body, path):
        """Returns the cached tokens that the gateway expected, and those that the engine counted."""
        before = self.engine.hits()
        reply = call(self.gateway.port, {"model": MODEL, **body}, path)
        assert reply.status == 200, reply.body
        wait_until(lambda: self.engine.hits().prompt_tokens > before.prompt_tokens, "the engine to count")
        return int(reply.header("x-warmroute-expected-cached-tokens")), (self.engine.hits() - before).cached_tokens

    def assert_repeat_is_exact(self, body, path):
        self.bind(lambda: self.post(body, path))
        expected, found = self.post(body, path)
        assert expected == found > 2 * FINEST_BLOCK


@pytest.fixture(params=["vllm", "sglang"])
def engine(request):
    return request.getfixturevalue(f"tuned_{request.param}")


@pytest.fixture
def front(stack, engine):
    engine.reset_cache()
    return Front(stack, engine)


def text(count=30):
    """New text, of about four tokens a word."""
    return words(uuid.uuid4(), count)


def ids(count):
    return random.Random(uuid.uuid4().int).choices(range(100, 40_000), k=count)


def test_streamed_chats_are_bound_and_their_system_prompt_is_measured(front):
    system = message("system", text(50))
    front.bind(lambda: front.ask(system, text()))
    answer = front.ask(system, "Something else")
    assert answer.expected_cached_tokens == answer.cached_tokens > 100
    feed = front.feed()
    assert (feed["state"], feed["block_tokens"], feed["malformed"], feed["unknown"]) == ("live", front.page, 0, 0)
    assert not [warning for warning in front.gateway.status()["warnings"] if warning["code"].startswith("kv_events")]


def test_a_reply_counts_only_as_far_as_its_text_gives_the_same_tokens(front):
    space = call(front.engine.port, {"model": MODEL, "prompt": " "}, "/tokenize").json()["tokens"][0]
    history = [message("user", text())]
    # Many single spaces come back as a few tokens.
    first = front.bind(lambda: front.ask(*history, max_tokens=80, logit_bias={space: 100}))
    assert first.text == " " * 80
    front.catch_up()
    second = front.ask(*history, message("assistant", first.text), "And then?")
    assert second.cached_tokens <= first.prompt_tokens
    assert second.expected_cached_tokens == second.cached_tokens


@pytest.mark.parametrize(
    "fields",
    [
        {"add_generation_prompt": False},
        {"reasoning_effort": "low", "chat_template_kwargs": {"unused": 1}},
        {"tools": [{"type": "function", "function": {"name": "f", "parameters": {}}}], "tool_choice": "none"},
        {"cache_salt": "alice"},
        {"extra_key": "alice"},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_chats_with_options_are_bound(front, fields):
    front.assert_repeat_is_exact(chat_body(text(), model=MODEL, max_tokens=1, **fields), "/v1/chat/completions")


def test_completions_are_bound_in_each_form(front):
    for fields in ({"prompt": text(), "stream": True}, {"prompt": [text()]}, {"prompt": ids(99), "cache_salt": "a"}):
        front.assert_repeat_is_exact({**fields, "max_tokens": 1}, "/v1/completions")


def test_native_routes_are_bound(front):
    if front.engine.kind == "vllm":
        body = {"token_ids": ids(99), "sampling_params": {"max_tokens": 1}}
        front.assert_repeat_is_exact(body, "/inference/v1/generate")
    else:
        for prompt in ({"text": text(), "stream": True}, {"input_ids": ids(99)}):
            front.assert_repeat_is_exact({**prompt, "sampling_params": {"max_new_tokens": 1}}, "/generate")


def test_requests_that_skip_vllms_cache_do_not_count_against_its_feed(stack, tuned_vllm):
    front = Front(stack, tuned_vllm)
    body = {"model": MODEL, "prompt": ids(70), "max_tokens": 1}
    front.assert_repeat_is_exact(body, "/v1/completions")
    before = front.feed()
    reply = call(front.gateway.port, {**body, "prompt_logprobs": 0}, "/v1/completions")
    assert reply.json()["usage"]["prompt_tokens_details"]["cached_tokens"] == 0
    front.gateway.wait_until_idle()
    after = front.feed()
    assert (
        after["predictions"] - after["predictions_within_block"]
        == before["predictions"] - before["predictions_within_block"]
    )


def test_messages_and_responses_are_bound_where_vllm_renders_them(stack, tuned_vllm):
    front = Front(stack, tuned_vllm)
    front.assert_repeat_is_exact(
        {"system": text(), "messages": [message("user", "Hi")], "max_tokens": 1}, "/v1/messages"
    )
    front.assert_repeat_is_exact({"instructions": text(), "input": "Hi", "max_output_tokens": 1}, "/v1/responses")


def test_token_ids_are_found_only_under_their_own_salt(front):
    body = {"prompt": ids(100), "max_tokens": 1}
    call(front.engine.port, {**body, "model": MODEL, "cache_salt": "alice"}, "/v1/completions")
    front.catch_up()
    expected, found = front.post({**body, "cache_salt": "alice"}, "/v1/completions")
    assert expected == found > 90
    assert front.post({**body, "cache_salt": "bob"}, "/v1/completions") == (0, 0)
    assert front.post(body, "/v1/completions") == (0, 0)


def test_blocks_from_before_the_gateway_are_replayed(stack, engine):
    body = {"model": MODEL, "prompt": ids(100), "max_tokens": 1}
    call(engine.port, body, "/v1/completions")
    expected, found = Front(stack, engine).post(body, "/v1/completions")
    assert expected == found > 90


def test_evictions_by_other_traffic_are_followed(front):
    chats = [text(60) for _ in range(2)]
    for chat in chats:
        front.bind(lambda chat=chat: front.ask(chat))
    for _ in range(5):
        assert front.ask(chats[1]).cached_tokens > 0
        call(front.engine.port, {"model": MODEL, "prompt": ids(1700), "max_tokens": 1}, "/v1/completions")
    front.catch_up()
    gone, kept = (front.ask(chat) for chat in chats)
    assert gone.cached_tokens < gone.prompt_tokens / 4 < kept.cached_tokens
    for answer in (gone, kept):
        assert abs(answer.expected_cached_tokens - answer.cached_tokens) <= max(front.page, FINEST_BLOCK)


def test_the_reset_of_an_idle_engine_is_noticed(front):
    chat = text()
    front.bind(lambda: front.ask(chat))
    assert front.feed()["blocks"]["gpu"] > 2
    front.engine.reset_cache()
    wait_until(lambda: front.feed()["blocks"]["gpu"] == 0, "the blocks to go")
    answer = front.ask(chat)
    assert (answer.expected_cached_tokens, answer.cached_tokens) == (0, 0)
