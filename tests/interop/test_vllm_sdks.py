"""The vendors' SDKs before a real vLLM, given nothing but the gateway's address."""

import json
from contextlib import closing

import anthropic
import openai
import pytest
from engine_calls import new_text
from python_sdks import CHATS, CITY, MessagesChat, ResponsesChat, SageMakerChat

from harness.chat import message
from harness.client import call
from harness.engines import CONTEXT_TOKENS, MODEL
from harness.processes import gateway

each_api = pytest.mark.parametrize("api", CHATS.values(), ids=CHATS)
each_mode = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])


@pytest.fixture
def front(stack, tuned_vllm):
    return stack.enter_context(gateway([tuned_vllm.url]))


@pytest.fixture
def chat(stack):
    return lambda api, server, **options: stack.enter_context(
        closing(api(server.url, model=MODEL, max_tokens=4, **options))
    )


def chat_text(client, stream):
    reply = client.chat.completions.create(
        model=MODEL, messages=[message("user", "Grüße, 世界")], max_tokens=4, temperature=0, stream=stream
    )
    return "".join(c.choices[0].delta.content or "" for c in reply) if stream else reply.choices[0].message.content


def completion_text(client, stream):
    reply = client.completions.create(model=MODEL, prompt="Once upon", max_tokens=4, temperature=0, stream=stream)
    return "".join(chunk.choices[0].text for chunk in (reply if stream else [reply]))


@each_mode
@pytest.mark.parametrize("text_of", [chat_text, completion_text])
def test_openai_gets_the_text_that_vllm_writes(front, tuned_vllm, connect, text_of, stream):
    assert text_of(connect(front.url), stream) == text_of(connect(tuned_vllm.url), stream=False) != ""


@each_mode
@pytest.mark.parametrize("api", [MessagesChat, ResponsesChat])
def test_messages_and_responses_get_the_text_that_vllm_writes(front, tuned_vllm, chat, api, stream):
    assert chat(api, front).ask(stream).text == chat(api, tuned_vllm).ask().text != ""


@each_api
@each_mode
def test_a_second_question_is_warm_and_the_sdk_the_engine_and_we_count_alike(front, tuned_vllm, chat, api, stream):
    system, before = new_text(200), tuned_vllm.hits()

    replies = [chat(api, front, system=system, question=question).ask(stream) for question in ("Who?", "How?")]

    front.wait_until_idle()
    counted, metrics = tuned_vllm.hits() - before, front.metrics()
    assert [reply.headers["x-warmroute-reason"] for reply in replies] == ["cold", "warm"]
    assert replies[1].cached_tokens == counted.cached_tokens == metrics.total("warmroute_cached_tokens_total") >= 192
    prompt_tokens = sum(reply.prompt_tokens for reply in replies)
    assert prompt_tokens == counted.prompt_tokens == metrics.total("warmroute_prompt_tokens_total")


@each_mode
def test_a_tool_call_arrives_whole(front, connect, stream):
    only_oslo = CITY | {"properties": {"city": {"enum": ["Oslo"]}}, "additionalProperties": False}
    weather = {"type": "function", "function": {"name": "weather", "parameters": only_oslo, "strict": True}}
    # The grammar leaves the test model no other call to write, and the bias keeps it from endless white space.
    marks = [call(front.port, {"model": MODEL, "prompt": mark}, "/tokenize").json()["tokens"][0] for mark in '":}']
    request = {"model": MODEL, "messages": [message("user", "Rain?")], "max_tokens": 80, "temperature": 0}
    request |= {"tools": [weather], "tool_choice": {"type": "function", "function": {"name": "weather"}}}
    request["logit_bias"] = dict.fromkeys(marks, 100)
    completions = connect(front.url).chat.completions

    if stream:
        deltas = [chunk.choices[0].delta for chunk in completions.create(**request, stream=True)]
        parts = [each.function for delta in deltas for each in delta.tool_calls or []]
    else:
        parts = [each.function for each in completions.create(**request).choices[0].message.tool_calls]

    assert parts[0].name == "weather"
    assert json.loads("".join(part.arguments or "" for part in parts)) == {"city": "Oslo"}


@each_mode
@pytest.mark.parametrize(("api", "sdk"), [(MessagesChat, anthropic), (ResponsesChat, openai)])
def test_vllms_refusal_raises_bad_request(front, chat, api, sdk, stream):
    with pytest.raises(sdk.BadRequestError, match=str(CONTEXT_TOKENS)):
        chat(api, front, question=new_text(CONTEXT_TOKENS + 1)).ask(stream)


def test_boto3_raises_model_error_with_vllms_refusal(front, chat):
    talk = chat(SageMakerChat, front, question=new_text(CONTEXT_TOKENS + 1))

    with pytest.raises(talk.client.exceptions.ModelError) as raised:
        talk.ask()

    assert str(CONTEXT_TOKENS) in raised.value.response["OriginalMessage"]
