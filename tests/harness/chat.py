"""Prompts of a known size, and chat requests whose routing and usage a test or benchmark reads."""

import json
import random
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from harness.client import Client, encode_request

Json = dict[str, Any]

STREAM_WITH_USAGE: Json = {"stream": True, "stream_options": {"include_usage": True}}

_REPLY_TIMEOUT_S = 120.0


def words(seed: object, tokens: int) -> str:
    """Text that is `tokens` long for the emulator, and unrelated to that of any other seed."""
    return random.Random(str(seed)).randbytes(2 * tokens).hex(" ", 2)


def message(role: str, content: object) -> Json:
    return {"role": role, "content": content}


def chat_body(*turns: object, model: str = "mock", **fields: object) -> Json:
    """A turn that is not a whole message is the user's."""
    messages = [turn if isinstance(turn, dict) else message("user", turn) for turn in turns or ["Hello"]]
    return {"model": model, "messages": messages, **fields}


@dataclass(frozen=True)
class Answer:
    replica: str
    reason: str
    expected_cached_tokens: int
    prompt_tokens: int
    cached_tokens: int
    text: str
    first_token_s: float = field(compare=False)


def ask(
    port: int, *turns: object, model: str = "emulated", max_tokens: int = 2, key: str = "", **fields: object
) -> Answer:
    """Streams one reply through a gateway."""
    with closing(Client(port, _REPLY_TIMEOUT_S)) as client:
        body = chat_body(*turns, model=model, max_tokens=max_tokens, **STREAM_WITH_USAGE, **fields)
        request = encode_request(body, headers=[("Authorization", f"Bearer {key}")] if key else [])
        sent = time.perf_counter()
        client.write(request)
        reply = client.read_head()
        first_event = client.read_through() if reply.status == 200 else b""
        first_token_s = time.perf_counter() - sent
        reply.body = first_event + client.read_rest()
    *chunks, done = [event.removeprefix(b"data: ") for event in reply.body.rstrip().split(b"\n\n")]
    if reply.status != 200 or done != b"[DONE]":
        raise AssertionError(f"the request failed: {reply.start_line} {reply.body[-500:]!r}")
    events = json.loads(b"[%s]" % b",".join(chunks))
    usage = events[-1]["usage"]
    return Answer(
        replica=reply.header("x-warmroute-replica") or "",
        reason=reply.header("x-warmroute-reason") or "",
        expected_cached_tokens=int(reply.header("x-warmroute-expected-cached-tokens") or 0),
        prompt_tokens=usage["prompt_tokens"],
        cached_tokens=(usage.get("prompt_tokens_details") or {}).get("cached_tokens", 0),  # SGLang omits a 0
        text="".join(choice["delta"].get("content") or "" for event in events for choice in event["choices"]),
        first_token_s=first_token_s,
    )


@dataclass(frozen=True)
class Turn:
    content: object
    pause_before_s: float = 0.0
    max_tokens: int = 2


def converse(port: int, opening: Sequence[Json], turns: Sequence[Turn], model: str = "emulated") -> list[Answer]:
    """Sends each turn after the last reply has ended, with the whole history."""
    history = list(opening)
    answers = []
    for turn in turns:
        time.sleep(turn.pause_before_s)
        history.append(message("user", turn.content))
        answers.append(ask(port, *history, model=model, max_tokens=turn.max_tokens))
        history.append(message("assistant", answers[-1].text))
    return answers


def hit_rate(answers: Sequence[Answer]) -> float:
    return sum(answer.cached_tokens for answer in answers) / sum(answer.prompt_tokens for answer in answers)


def busiest_share(answers: Sequence[Answer]) -> float:
    return max(Counter(answer.replica for answer in answers).values()) / len(answers)


def moved_share(conversations: Sequence[Sequence[Answer]]) -> float:
    """Of the turns that follow another, the share that went to a different replica."""
    moves = [before.replica != after.replica for answers in conversations for before, after in pairwise(answers)]
    return sum(moves) / len(moves)
