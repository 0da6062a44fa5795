"""What the SDK gets through the gateway is what it gets from the engine."""

import openai
import pytest

CHAT = {"model": "tiny", "messages": [{"role": "user", "content": "Grüße, 世界"}], "max_tokens": 12, "temperature": 0}


@pytest.fixture
def direct(start_engine, connect):
    """A client of an engine of its own, as cold as the fleet's."""
    return connect(start_engine().url)


def test_a_plain_chat_reply_is_the_engines(fleet, direct):
    reply, expected = (client.chat.completions.create(**CHAT) for client in (fleet.client, direct))

    assert len(reply.choices[0].message.content) == 12
    assert reply.choices == expected.choices
    assert reply.usage == expected.usage


@pytest.mark.parametrize("include_usage", [False, True])
def test_a_streamed_chat_reply_has_the_engines_chunks(fleet, direct, include_usage):
    def chunks(client):
        stream = client.chat.completions.create(**CHAT, stream=True, stream_options={"include_usage": include_usage})
        return [(chunk.choices, chunk.usage) for chunk in stream]

    received = chunks(fleet.client)

    assert len(received) > 12
    assert any(usage for _, usage in received) == include_usage
    assert received == chunks(direct)


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize("prompt", ["Once upon a time", [270, 280, 290, 300]], ids=["text", "token-ids"])
def test_a_completion_is_the_engines(fleet, direct, prompt, stream):
    def text(client):
        reply = client.completions.create(model="tiny", prompt=prompt, max_tokens=12, temperature=0, stream=stream)
        return "".join(choice.text for part in (reply if stream else [reply]) for choice in part.choices)

    received = text(fleet.client)

    assert len(received) == 12
    assert received == text(direct)


def test_a_path_that_only_the_engine_knows_is_forwarded(fleet, direct):
    def tokens(client):
        return client.post(str(client.base_url.join("/tokenize")), body={"content": "abc"}, cast_to=object)["tokens"]

    assert len(tokens(fleet.client)) == 3
    assert tokens(fleet.client) == tokens(direct)


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
def test_the_engines_refusal_raises_the_same_typed_error(fleet, direct, stream):
    def refusal(client):
        too_long = [{"role": "user", "content": "word " * 1000}]
        with pytest.raises(openai.BadRequestError) as raised:
            client.chat.completions.create(model="tiny", messages=too_long, stream=stream)
        return raised.value

    error = refusal(fleet.client)

    assert error.type == "exceed_context_size_error"
    assert error.response.content == refusal(direct).response.content
    fleet.gateway.wait_until_idle()
    assert [(r["state"], r["failures"]) for r in fleet.gateway.replicas().values()] == [("up", 0), ("up", 0)]


@pytest.mark.parametrize("api", ["chat", "completions"])
def test_asking_for_usage_leaves_the_clients_chunks_as_they_were(start_engine, start_fleet, direct, api):
    def chunks(client):
        if api == "chat":
            stream = client.chat.completions.create(**CHAT, stream=True)
        else:
            stream = client.completions.create(model="tiny", prompt="Once", max_tokens=12, temperature=0, stream=True)
        return [(chunk.choices, chunk.usage, chunk.model_extra.get("timings", {}).get("prompt_n")) for chunk in stream]

    received = chunks(start_fleet([start_engine()], "--ask-for-usage").client)

    assert received[-1][2] > 0
    assert received == chunks(direct)
