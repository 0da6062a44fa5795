"""The `auto` policy, judged by what emulated engines report where they can show it."""

import base64
import json
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import processes
from harness.chat import Turn, ask, busiest_share, chat_body, converse, message, moved_share, words
from harness.client import COMPLETIONS
from harness.mock_engine import TOKEN_EVENT, Exchange
from harness.ports import free_port


@pytest.fixture
def gateway(start_emulator, start_gateway):
    return start_gateway(start_emulator(4, "--speed", 20, "--model", "emulated", "--model", "adapter").urls)


def converse_at_once(gateway, opening, scripts):
    with ThreadPoolExecutor(len(scripts)) as pool:
        return list(pool.map(lambda turns: converse(gateway.port, opening, turns), scripts))


def start_generating(exchange, client):
    exchange.start_stream()
    exchange.send_chunk(TOKEN_EVENT)
    client.read_head()
    client.read_through()
    return exchange


def text_part(text):
    return {"type": "text", "text": text}


def image_part(url):
    return {"type": "image_url", "image_url": {"url": url}}


def tools(name):
    return [{"type": "function", "function": {"name": name, "description": words(name, 20)}}]


@pytest.mark.needs_speed
def test_a_preamble_ends_up_on_every_replica_and_its_conversations_spread_evenly(gateway):
    preamble = message("system", words("preamble", 15_000))
    scripts = [[Turn(words((user, turn), 800), max_tokens=30) for turn in range(5)] for user in range(64)]

    conversations = converse_at_once(gateway, [preamble], scripts)

    last_turns = [answers[-1] for answers in conversations]
    homes = Counter(answer.replica for answer in last_turns)
    assert len(homes) == 4
    assert 10 <= min(homes.values()) <= max(homes.values()) <= 22
    assert min(answer.cached_tokens for answer in last_turns) > 14_900


@pytest.mark.needs_speed
def test_conversations_that_began_together_on_one_preamble_each_stay_put(gateway):
    preamble = message("system", words("preamble", 15_000))

    def replica_for(user, turn):
        return ask(gateway.port, preamble, *(words((user, said), 800) for said in range(turn + 1))).replica

    with ThreadPoolExecutor(64) as pool:
        homes = list(pool.map(replica_for, range(64), [0] * 64))

    assert len(set(homes)) == 4
    for turn in (1, 2):
        assert [replica_for(user, turn) for user in range(64)] == homes


def test_conversations_with_one_first_message_follow_their_own_history(start_emulator, start_gateway):
    # At a higher speed, a busy machine's jitter would make some replicas look slower than others.
    gateway = start_gateway(start_emulator(4, "--speed", 1).urls)
    opening = [message("user", "Please help me with my code."), message("assistant", "Gladly.")]
    histories = [[*opening, message("user", words(user, 1000))] for user in range(40)]
    for history in histories[::2]:
        history[-1]["content"] = [text_part(history[-1]["content"]), text_part("See above.")]
    conversations = [[] for _ in histories]

    for turn in range(3):
        for user in random.Random(turn).sample(range(40), 40):
            answer = ask(gateway.port, *histories[user])
            conversations[user].append(answer)
            histories[user] += [message("assistant", answer.text), message("user", words((user, turn), 100))]

    assert moved_share(conversations) == 0
    assert busiest_share([answers[0] for answers in conversations]) < 0.4
    assert min(answers[-1].cached_tokens for answers in conversations) > 1000


@pytest.mark.parametrize(
    "change",
    [{"tools": tools("other")}, {"cache_salt": "other"}, {"model": "adapter"}, {"chat_template_kwargs": {"a": 1}}],
    ids=["tools", "salt", "model", "template-options"],
)
def test_no_hit_is_predicted_past_a_difference(gateway, change):
    prompt = words("prompt", 3000)
    fields = {"tools": tools("search"), "cache_salt": "tenant"}
    ask(gateway.port, prompt, **fields)

    assert ask(gateway.port, prompt, **fields).expected_cached_tokens > 2500
    assert ask(gateway.port, prompt, **fields | change).expected_cached_tokens == 0


def test_the_prediction_ends_where_the_prompts_part(gateway):
    shared = words("shared", 4000)
    first = ask(gateway.port, f"{shared} {words('one', 4000)}")

    second = ask(gateway.port, f"{shared} {words('two', 4000)}")

    assert (first.reason, second.reason, second.replica) == ("cold", "warm", first.replica)
    assert second.cached_tokens == pytest.approx(4000, abs=32)
    assert second.expected_cached_tokens == pytest.approx(second.cached_tokens, rel=0.1)


def test_json_spelling_and_sampling_fields_do_not_hide_a_hit(client):
    prompt = "caf\u00e9 " + words("prompt", 2000)
    first = client.call(json.dumps(chat_body(prompt, model="emulated", max_tokens=1), ensure_ascii=False).encode())

    body = chat_body(prompt, model="emulated", max_tokens=2, temperature=0.3)
    second = client.call(json.dumps(body, indent=2, sort_keys=True).encode())

    assert second.header("x-warmroute-reason") == "warm"
    assert second.header("x-warmroute-replica") == first.header("x-warmroute-replica")


@pytest.mark.parametrize("as_token_ids", [False, True], ids=["text", "token-ids"])
def test_completions_return_to_their_prefix(client, as_token_ids):
    def cached_tokens(document, question):
        text = f"{words(document, 2000)} {words((document, question), 50)}"
        prompt = [int(word, 16) for word in text.split()] if as_token_ids else text
        reply = client.call({"model": "emulated", "prompt": prompt, "max_tokens": 1}, COMPLETIONS)
        return reply.json()["usage"]["prompt_tokens_details"]["cached_tokens"]

    assert [cached_tokens(document, "first") for document in range(7)] == [0] * 7
    assert min(cached_tokens(document, "second") for document in reversed(range(7))) > 1950


def test_one_text_with_different_images_spreads(start_mocks, start_gateway, connect):
    fleet = start_mocks(4, Exchange.reply)
    client = connect(start_gateway(fleet.urls))

    for number in range(200):
        client.call(chat_body([text_part("What is this?"), image_part(f"https://images.test/photo-{number:06}")]))

    assert 30 <= min(fleet.request_counts()) <= max(fleet.request_counts()) <= 70


def test_a_repeated_inline_image_sticks_and_is_not_costed_as_text(start_mocks, start_gateway, connect):
    client = connect(start_gateway(start_mocks(4, Exchange.reply).urls))
    image = image_part("data:image/png;base64," + base64.b64encode(random.Random(1).randbytes(5_000_000)).decode())

    replies = [client.call(chat_body([image, text_part(f"Question {number}?")])) for number in range(4)]

    assert len({reply.header("x-warmroute-replica") for reply in replies}) == 1
    for reply in replies[1:]:
        assert 0 < int(reply.header("x-warmroute-expected-cached-tokens")) < 20_000  # as text it would be a million


@pytest.mark.parametrize("generating", [False, True], ids=["prefilling", "generating"])
def test_a_long_cold_prompt_prefers_ten_small_requests_to_three_huge_ones(
    start_mocks, start_gateway, connect, generating
):
    fleet = start_mocks([["mock", "only-a"], ["mock", "only-b"]])
    gateway = start_gateway(fleet.urls)
    for number, (model, tokens) in enumerate([("only-a", 120_000)] * 3 + [("only-b", 300)] * 10):
        client = connect(gateway)
        client.send(chat_body(words(number, tokens), model=model, stream=True))
        exchange = fleet.next()
        if generating:
            start_generating(exchange, client)

    connect(gateway).send(chat_body(words("cold", 50_000), stream=True))

    assert fleet.next().engine is fleet.engines[1]


@pytest.mark.parametrize("threads", [1, 4])
def test_a_burst_of_unrelated_prompts_is_shared_equally(start_mocks, start_gateway, connect, threads):
    fleet = start_mocks(4)
    gateway = start_gateway(fleet.urls, "--threads", threads)
    burst = [(connect(gateway), chat_body(words(seed, 1000), stream=True)) for seed in range(200)]

    for client, body in burst:
        client.send(body)
    for _ in burst:
        fleet.next()

    assert 45 <= min(fleet.request_counts()) <= max(fleet.request_counts()) <= 55


def test_beliefs_go_when_an_engine_restarts_between_two_probes(stack, start_gateway):
    port = free_port()
    prompts = [words(seed, 3000) for seed in range(6)]
    with processes.emulator(1, "--speed", 100, port=port) as emulator:
        gateway = start_gateway(emulator.urls)
        for prompt in prompts:
            ask(gateway.port, prompt)
        assert {ask(gateway.port, prompt).reason for prompt in prompts} == {"warm"}
    stack.enter_context(processes.emulator(1, "--speed", 100, port=port))
    processes.wait_until(gateway.is_ready, "a probe, if one fell into the gap")

    # The newest belief is the one that eviction cannot explain.
    answers = [ask(gateway.port, prompt) for prompt in reversed(prompts)]

    assert [answer.cached_tokens for answer in answers] == [0] * 6
    assert [answer.expected_cached_tokens for answer in answers[1:]] == [0] * 5
    assert {ask(gateway.port, prompt).reason for prompt in prompts} == {"warm"}


def test_a_large_upload_does_not_keep_prompts_from_its_replica(start_mocks, start_gateway, hold):
    fleet = start_mocks(2)
    gateway = start_gateway(fleet.urls)
    upload = hold(gateway, fleet, b"x" * 5_000_000, "/v1/audio/transcriptions")

    prompts = [hold(gateway, fleet, chat_body(f"{number} " + "word " * 800)) for number in range(8)]

    assert sum(prompt.engine is upload.engine for prompt in prompts) >= 2
