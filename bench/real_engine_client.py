"""Plays the real-engine benchmark's requests through the OpenAI SDK, and times them."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import openai
from openai.types.chat import ChatCompletionChunk

from harness.engines import MODEL
from real_engine_workload import Request, Workload

REPLY_PATIENCE_S = 300.0


class NoTextError(RuntimeError):
    pass


@dataclass(frozen=True)
class Timings:
    """What llama.cpp tells of each request. vLLM and SGLang with default flags tell none of it."""

    prompt_tokens: int
    cached_tokens: int
    output_tokens: int
    prefill_ms: float
    decode_ms: float

    @property
    def is_warm(self) -> bool:
        return 2 * self.cached_tokens > self.prompt_tokens

    @property
    def prefill_tokens_per_s(self) -> float:
        return 1000 * (self.prompt_tokens - self.cached_tokens) / self.prefill_ms

    @property
    def decode_tokens_per_s(self) -> float:
        """The first token comes out of the prefill."""
        return 1000 * (self.output_tokens - 1) / self.decode_ms


@dataclass(frozen=True)
class Sample:
    """One request, by the client's clock. Only warmroute tells its reason, and vllm-router not even the replica."""

    user: int
    replica: str
    reason: str
    expected_cached_tokens: int
    sent_s: float
    ttft_ms: float
    total_ms: float
    timings: Timings | None


def has_text(chunk: ChatCompletionChunk) -> bool:
    return any(choice.delta.content or getattr(choice.delta, "reasoning_content", None) for choice in chunk.choices)


def timings_of(chunk: ChatCompletionChunk) -> Timings | None:
    if not (told := getattr(chunk, "timings", None)):
        return None
    cached = told["cache_n"]
    return Timings(cached + told["prompt_n"], cached, told["predicted_n"], told["prompt_ms"], told["predicted_ms"])


def ask(client: openai.OpenAI, request: Request, output_tokens: int, run_started: float) -> Sample:
    """Streams as the SDK does by default, without usage."""
    body: dict[str, Any] = {"messages": request.messages, "ignore_eos": True}
    sent = time.perf_counter()
    # The SDK takes milliseconds to check typed messages, and passes an extra body as it is.
    stream = client.chat.completions.create(
        model=MODEL, messages=[], max_tokens=output_tokens, temperature=0, stream=True, extra_body=body
    )
    chunks = [(time.perf_counter(), chunk) for chunk in stream]
    first_token = next((at for at, chunk in chunks if has_text(chunk)), None)
    if first_token is None:
        raise NoTextError(f"a reply's {output_tokens} tokens held no text to time: use another model")
    (ended, last), headers = chunks[-1], stream.response.headers
    return Sample(
        user=request.user,
        replica=headers.get("x-warmroute-replica") or headers.get("x-smg-routed-worker-id", ""),
        reason=headers.get("x-warmroute-reason", ""),
        expected_cached_tokens=int(headers.get("x-warmroute-expected-cached-tokens", 0)),
        sent_s=sent - run_started,
        ttft_ms=1000 * (first_token - sent),
        total_ms=1000 * (ended - sent),
        timings=timings_of(last),
    )


def play(url: str, workload: Workload) -> list[Sample]:
    """A free client takes the next request, and holds it until that user's previous question has been answered."""
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="-", max_retries=0, timeout=REPLY_PATIENCE_S)
    client.chat.completions  # noqa: B018 - loads this part of the SDK before the first request is timed
    started = time.perf_counter()

    def ask_after(previous: Future[Sample] | None, request: Request) -> Sample:
        if previous:
            previous.result()
        return ask(client, request, workload.output_tokens, started)

    clients = ThreadPoolExecutor(workload.clients)
    try:
        latest: dict[int, Future[Sample]] = {}
        answers = []
        for request in workload.generate():
            latest[request.user] = clients.submit(ask_after, latest.get(request.user), request)
            answers.append(latest[request.user])
        return [answer.result() for answer in answers]
    finally:
        clients.shutdown(cancel_futures=True)
        client.close()
