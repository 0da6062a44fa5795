"""Ways in which an engine passes its probes and does no useful work, and a load that counts what they cost."""

import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from harness.chat import chat_body, words
from harness.client import Client
from harness.messages import encode_event
from harness.mock_engine import DONE_EVENT, TOKEN_EVENT, Exchange, Handler, MockEngine

ERROR = {"error": {"message": "the engine is sick", "type": "server_error"}}
ERROR_EVENT = encode_event(ERROR)
ROLE_EVENT = encode_event({"choices": [{"delta": {"role": "assistant", "content": ""}}]})
STOP_EVENT = encode_event({"choices": [{"delta": {}, "finish_reason": "stop"}]})
EMPTY_COMPLETION = {
    "choices": [{"message": {"role": "assistant", "content": ""}, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 200, "completion_tokens": 1},
}


def streaming(*events: bytes, then: Callable[[Exchange], None] = Exchange.end_stream) -> Handler:
    def answer(exchange: Exchange) -> None:
        exchange.start_stream()
        for event in events:
            exchange.send_chunk(event)
        then(exchange)

    return answer


def answering(status: int, body: object = b"no") -> Handler:
    return lambda exchange: exchange.reply(body, status)


def in_kind(stream: Handler, plain: Handler) -> Handler:
    """Answers as the request asks to be answered."""
    return lambda exchange: (stream if json.loads(exchange.request.body).get("stream") else plain)(exchange)


def working(seconds: float) -> Handler:
    """A sound engine, whose replies take a while."""

    def end(exchange: Exchange) -> None:
        time.sleep(seconds)
        exchange.send_chunk(STOP_EVENT + DONE_EVENT)
        exchange.end_stream()

    def reply(exchange: Exchange) -> None:
        time.sleep(seconds)
        exchange.reply()

    return in_kind(streaming(ROLE_EVENT, TOKEN_EVENT, then=end), reply)


def in_chunks(body: object) -> Handler:
    """A plain reply whose end comes apart from it."""

    def answer(exchange: Exchange) -> None:
        exchange.start_stream("application/json")
        exchange.send_chunk(json.dumps(body).encode())
        time.sleep(0.005)
        exchange.end_stream()

    return answer


GRAY_FAILURES: dict[str, Handler] = {
    **{str(status): answering(status, ERROR) for status in (503, 429, 500, 401, 404)},
    "200 with an error object": answering(200, ERROR),
    "200 with no body": answering(200, b""),
    "200 with a web page": lambda exchange: exchange.reply(b"<h1>Hello</h1>", 200, [("Content-Type", "text/html")]),
    "a reply with no text": in_kind(streaming(ROLE_EVENT, STOP_EVENT, DONE_EVENT), answering(200, EMPTY_COMPLETION)),
    "an opener, then an error": streaming(ROLE_EVENT, ERROR_EVENT, DONE_EVENT),
    "a token, then an error": streaming(ROLE_EVENT, TOKEN_EVENT, ERROR_EVENT, DONE_EVENT),
}


def sleep(engine: MockEngine) -> None:
    """As vLLM does: it parks requests, and only a gauge tells."""
    engine.metrics = b'vllm:engine_sleep_state{engine="0",sleep_state="awake"} 0.0\n'
    engine.handler = lambda _: None


def wake(engine: MockEngine, handler: Handler) -> None:
    engine.metrics = b'vllm:engine_sleep_state{engine="0",sleep_state="awake"} 1.0\n'
    engine.handler = handler


def is_served(port: int, body: object) -> bool:
    """Whether one chat, never retried, gets a sound engine's whole reply."""
    try:
        with closing(Client(port)) as client:
            reply = client.call(body)
    except OSError:
        return False
    return reply.status == 200 and b'"ok"' in reply.body and b'"error"' not in reply.body


def count_lost(port: int, chats: int, per_second: float, *, stream: bool, tokens: int = 200) -> int:
    """Sends unrelated chats at a steady rate."""
    with ThreadPoolExecutor(chats) as pool:
        start, served = time.monotonic(), []
        for number in range(chats):
            time.sleep(max(0, start + number / per_second - time.monotonic()))
            served.append(pool.submit(is_served, port, chat_body(words(number, tokens), stream=stream)))
        return sum(not each.result() for each in served)
