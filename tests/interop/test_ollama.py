"""Real Ollama servers behind the gateway. They have no /health, no metrics, and no cached count in their replies."""

import json

import pytest
from engine_calls import APIS, body_for, new_text

from harness.chat import message
from harness.client import CHAT, call
from harness.ollama import ollama as run_ollama
from harness.processes import gateway

NATIVE = {
    "/api/chat": lambda system, question: {"messages": [message("system", system), message("user", question)]},
    "/api/generate": lambda system, question: {"system": system, "prompt": question},
}


@pytest.fixture(scope="module")
def second_ollama(model):
    with run_ollama(model, "tiny") as engine:
        yield engine


@pytest.fixture
def front(stack, connect, ollama, second_ollama):
    # The gateway would keep to the replica that has the model loaded.
    for engine in (ollama, second_ollama):
        connect(engine.url).completions.create(model="tiny", prompt="Hello", max_tokens=1)
    return stack.enter_context(gateway([ollama.url, second_ollama.url])).wait_until_all_usable()


def body(path, system, question, model="tiny:latest"):
    if path in NATIVE:
        return NATIVE[path](system, question) | {"model": model, "options": {"num_predict": 3}}
    return body_for(path, system, question, model=model, tokens=3)


def route(reply):
    assert reply.status == 200, reply.body
    return reply.header("x-warmroute-replica"), reply.header("x-warmroute-reason")


@pytest.mark.parametrize("path", [*APIS, *NATIVE])
def test_two_documents_each_stay_on_a_replica_of_their_own(front, path):
    systems = [new_text(200), new_text(200)]
    homes = [route(call(front.port, body(path, system, "Who?"), path))[0] for system in systems]

    # The order changes, so that taking turns among the replicas would not pass.
    for number in (1, 0, 0, 1):
        assert route(call(front.port, body(path, systems[number], new_text(3)), path)) == (homes[number], "warm")
    assert homes[0] != homes[1]


def test_a_name_without_its_tag_is_the_same_model(front):
    system = new_text(200)

    home, _ = route(call(front.port, body(CHAT, system, "Who?", "tiny:latest")))

    assert route(call(front.port, body(CHAT, system, "Why?", "tiny"))) == (home, "warm")


def test_a_native_stream_arrives_whole(front):
    reply = call(front.port, body("/api/chat", "Be brief.", "Who?"), "/api/chat")

    *pieces, last = map(json.loads, reply.body.splitlines())
    assert len("".join(piece["message"]["content"] for piece in pieces)) == last["eval_count"] == 3
    assert last["done"]


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
def test_the_openai_sdk_gets_the_text_that_ollama_writes(front, ollama, connect, stream):
    request = body(CHAT, "Be brief.", "Who?")
    expected = connect(ollama.url).chat.completions.create(**request).choices[0].message.content

    reply = connect(front.url).chat.completions.create(**request, stream=stream)

    parts = [chunk.choices[0].delta for chunk in reply] if stream else [reply.choices[0].message]
    assert "".join(part.content or "" for part in parts) == expected != ""


def test_the_hit_rate_is_unknown_and_not_zero(front):
    system = new_text(200)
    for question in ("Who?", "Why?", "How?"):
        route(call(front.port, body(CHAT, system, question)))
    front.wait_until_idle()

    (pool,) = front.status()["pools"]
    assert pool["measured"]["prompt_tokens"] > 0
    assert pool["measured"]["hit_rate"] is None
