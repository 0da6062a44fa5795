"""The response cache, between the OpenAI SDK and a real llama.cpp."""

import json

import pytest

from harness.processes import gateway, wait_until

CHAT = {"model": "tiny", "messages": [{"role": "user", "content": "Grüße, 世界"}], "max_tokens": 12, "temperature": 0}


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
def test_a_repeat_is_answered_without_the_engine(stack, start_engine, connect, stream):
    pool = {"name": "chat", "backends": [start_engine().url], "response_cache": {"ttl": "60s"}}
    front = stack.enter_context(gateway(config=json.dumps({"pools": [pool]})))
    completions = connect(front.url).chat.completions.with_raw_response

    def ask(**options):
        reply = completions.create(**{**CHAT, **options}, stream=stream)
        parts = list(reply.parse()) if stream else [reply.parse()]
        text = "".join((part.choices[0].delta if stream else part.choices[0].message).content or "" for part in parts)
        return reply.headers.get("x-warmroute-response-cache"), parts[0].id, text

    mark, reply_id, text = ask()
    wait_until(lambda: front.status()["pools"][0]["response_cache"]["answers"] == 1, "the answer to be kept")

    assert (mark, len(text)) == ("miss", 12)
    assert ask() == ("hit", reply_id, text)
    assert front.replicas()["chat-1"]["requests"] == 1
    mark, fresh_id, fresh_text = ask(extra_headers={"Cache-Control": "no-cache"})
    assert (mark, fresh_text) == ("miss", text)
    assert fresh_id != reply_id
    assert ask(temperature=1)[0] is None
