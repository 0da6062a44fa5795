"""The official SDK needs nothing but the gateway's base URL."""

from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from harness.chat import message, words
from harness.mock_engine import TOKEN_EVENT, Exchange
from harness.processes import PATIENCE_S

MESSAGES = [message("system", words("system", 1000)), message("user", "Hello")]


@pytest.fixture
def open_sdk(stack):
    def open_for(gateway):
        sdk = openai.OpenAI(base_url=f"{gateway.url}/v1", api_key="unused", max_retries=0, timeout=PATIENCE_S)
        return stack.enter_context(sdk)

    return open_for


@pytest.fixture
def sdk(open_sdk, start_emulator, start_gateway):
    return open_sdk(start_gateway(start_emulator(3, "--speed", 100, "--model", "org/chat", "--model", "code").urls))


def test_a_repeated_chat_is_served_from_cache(sdk):
    first, second = (sdk.chat.completions.create(model="org/chat", messages=MESSAGES, max_tokens=5) for _ in range(2))

    assert first.choices[0].message.content
    assert (first.usage.completion_tokens, first.usage.prompt_tokens_details.cached_tokens) == (5, 0)
    assert second.usage.prompt_tokens_details.cached_tokens > 950


def test_a_stream_delivers_its_tokens_and_usage(sdk):
    *chunks, last = sdk.chat.completions.create(
        model="org/chat", messages=MESSAGES, max_tokens=8, stream=True, stream_options={"include_usage": True}
    )

    assert len("".join(chunk.choices[0].delta.content or "" for chunk in chunks).split()) == 8
    assert last.usage.completion_tokens == 8


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # the SDK frowns on this route; engines still serve it
@pytest.mark.parametrize("prompt", ["one two three", [1, 2, 3]], ids=["text", "token-ids"])
def test_completions_work(sdk, prompt):
    assert sdk.completions.create(model="code", prompt=prompt, max_tokens=4).usage.completion_tokens == 4


def test_models_are_listed_and_retrieved(sdk):
    assert sorted(model.id for model in sdk.models.list()) == ["code", "org/chat"]
    assert sdk.models.retrieve("org/chat").id == "org/chat"


def test_an_unknown_model_raises_not_found(sdk):
    with pytest.raises(openai.NotFoundError, match="org/chat") as raised:
        sdk.chat.completions.create(model="missing", messages=MESSAGES)

    assert raised.value.code == "model_not_found"
    assert raised.value.request_id


@pytest.mark.parametrize("stop", [Exchange.close, Exchange.end_stream])
def test_a_stream_that_stops_before_its_end_raises(open_sdk, engine, gateway, stop):
    with ThreadPoolExecutor() as pool:
        call = pool.submit(open_sdk(gateway).chat.completions.create, model="mock", messages=MESSAGES, stream=True)
        exchange = engine.next()
        exchange.start_stream()
        exchange.send_chunk(TOKEN_EVENT)
        stream = call.result()
    assert next(stream).choices[0].delta.content == "ok"

    stop(exchange)

    with pytest.raises(openai.APIError):
        next(stream)
