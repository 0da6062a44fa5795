"""Streams a workload's requests through a router, and times their first tokens."""

import http.client
import json
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from harness.chat import STREAM_WITH_USAGE, Json, message
from harness.ports import HOST
from harness.processes import ProcessError
from peers_workloads import Api, Session

PATHS: dict[Api, str] = {"chat": "/v1/chat/completions", "completions": "/v1/completions"}
SESSIONS_AT_ONCE_MAX = 512
REPLY_TIMEOUT_S = 120


@dataclass(frozen=True)
class Reply:
    ttft_ms: float  # from when the request was due
    late_ms: float  # how long after that it was sent
    prompt_tokens: int
    cached_tokens: int
    text: str


def send_all(port: int, api: Api, sessions: Sequence[Session]) -> list[Reply]:
    with ThreadPoolExecutor(SESSIONS_AT_ONCE_MAX) as pool:
        start, pending = time.monotonic(), []
        for session in sessions:
            time.sleep(max(0, start + session.start_s - time.monotonic()))
            pending.append(pool.submit(_converse, port, api, session, start + session.start_s))
        return [reply for replies in pending for reply in replies.result()]


def _converse(port: int, api: Api, session: Session, due: float) -> list[Reply]:
    history, replies = [message("system", session.preamble)], []
    for turn in session.turns:
        due += turn.pause_before_s
        time.sleep(max(0, due - time.monotonic()))
        history.append(message("user", turn.content))
        prompt: Json = {"messages": history} if api == "chat" else {"prompt": " ".join(m["content"] for m in history)}
        body = {"model": "emulated", **prompt, "max_tokens": turn.max_tokens, **STREAM_WITH_USAGE}
        replies.append(_stream(port, PATHS[api], body, due))
        history.append(message("assistant", replies[-1].text))
        due = time.monotonic()
    return replies


def _stream(port: int, path: str, body: Json, due: float) -> Reply:
    with closing(http.client.HTTPConnection(HOST, port, timeout=REPLY_TIMEOUT_S)) as connection:
        sent = time.monotonic()
        connection.request("POST", path, json.dumps(body).encode(), {"content-type": "application/json"})
        response = connection.getresponse()
        received = b""
        while not _text(_events(received)) and (piece := response.read1()):
            received += piece
        first_token = time.monotonic()
        received += response.read()
    if response.status != 200 or not received.rstrip().endswith(b"[DONE]"):
        raise ProcessError(f"a request failed with status {response.status}: {received[-500:]!r}")
    events = _events(received)
    usage = events[-1]["usage"]
    return Reply(
        ttft_ms=1000 * (first_token - due),
        late_ms=1000 * (sent - due),
        prompt_tokens=usage["prompt_tokens"],
        cached_tokens=usage["prompt_tokens_details"]["cached_tokens"],
        text=_text(events),
    )


def _events(received: bytes) -> list[Any]:
    whole_lines = received.split(b"\n")[:-1]
    objects = [line.removeprefix(b"data: ") for line in whole_lines if line.startswith(b"data: {")]
    return list(json.loads(b"[%s]" % b",".join(objects)))


def _text(events: Sequence[Any]) -> str:
    choices = [choice for event in events for choice in event["choices"]]
    return "".join(choice.get("text") or choice.get("delta", {}).get("content") or "" for choice in choices)
