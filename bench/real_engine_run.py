"""One run of the real-engine benchmark: new engines, a new gateway, and a workload played through them."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import openai
from openai.types.chat import ChatCompletionChunk

from harness.llama import llama
from harness.processes import gateway
from real_engine_workload import Request, Workload
from report import progress

MODEL_NAME = "measured"
REPLICAS = 3
SLOTS = 2
REPLY_PATIENCE_S = 300.0


class NoTextError(RuntimeError):
    pass


@dataclass(frozen=True)
class Fleet:
    model: Path
    slot_tokens: int
    gpu_layers: int


@dataclass(frozen=True)
class Sample:
    """One request. Token counts, prefill_ms and decode_ms are the engine's own; the other times are the client's."""

    user: int
    replica: str
    reason: str
    prompt_tokens: int
    cached_tokens: int
    expected_cached_tokens: int
    output_tokens: int
    sent_s: float
    ttft_ms: float
    total_ms: float
    prefill_ms: float
    decode_ms: float

    @property
    def is_warm(self) -> bool:
        return 2 * self.cached_tokens > self.prompt_tokens


@dataclass(frozen=True)
class Run:
    policy: str
    workload: Workload
    samples: list[Sample]

    @property
    def duration_s(self) -> float:
        return max(s.sent_s + s.total_ms / 1000 for s in self.samples)


def has_text(chunk: ChatCompletionChunk) -> bool:
    return any(choice.delta.content or getattr(choice.delta, "reasoning_content", None) for choice in chunk.choices)


def ask(client: openai.OpenAI, request: Request, output_tokens: int, run_started: float) -> Sample:
    sent = time.perf_counter()
    stream = client.chat.completions.create(
        model=MODEL_NAME,
        messages=[{"role": "system", "content": request.document}, {"role": "user", "content": request.question}],
        max_tokens=output_tokens,
        temperature=0,
        stream=True,
        stream_options={"include_usage": True},
        extra_body={"ignore_eos": True},
    )
    chunks = [(time.perf_counter(), chunk) for chunk in stream]
    first_token = next((at for at, chunk in chunks if has_text(chunk)), None)
    if first_token is None:
        raise NoTextError(f"a reply's {output_tokens} tokens held no text to time: use another model")
    ended, last = chunks[-1][0], chunks[-1][1].model_dump()
    headers = stream.response.headers
    return Sample(
        user=request.user,
        replica=headers["x-warmroute-replica"],
        reason=headers["x-warmroute-reason"],
        prompt_tokens=last["usage"]["prompt_tokens"],
        cached_tokens=last["usage"]["prompt_tokens_details"]["cached_tokens"],
        expected_cached_tokens=int(headers["x-warmroute-expected-cached-tokens"]),
        output_tokens=last["usage"]["completion_tokens"],
        sent_s=sent - run_started,
        ttft_ms=1000 * (first_token - sent),
        total_ms=1000 * (ended - sent),
        prefill_ms=last["timings"]["prompt_ms"],
        decode_ms=last["timings"]["predicted_ms"],
    )


def play(client: openai.OpenAI, workload: Workload) -> list[Sample]:
    """A free client takes the next request, and holds it until that user's previous question has been answered."""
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


def run_from_cold(policy: str, fleet: Fleet, workload: Workload) -> Run:
    progress(f"{policy}, seed {workload.seed}: {workload.requests} requests to {REPLICAS} newly started engines")
    with ExitStack() as stack:

        def start_engine(_: int) -> str:
            engine = llama(
                fleet.model, MODEL_NAME, slots=SLOTS, slot_tokens=fleet.slot_tokens, gpu_layers=fleet.gpu_layers
            )
            return stack.enter_context(engine).url

        # A large model can take longer to load than the run takes.
        with ThreadPoolExecutor(REPLICAS) as starters:
            urls = list(starters.map(start_engine, range(REPLICAS)))
        front = stack.enter_context(gateway(urls, "--policy", policy)).wait_until_all_usable()
        with openai.OpenAI(base_url=f"{front.url}/v1", api_key="-", max_retries=0, timeout=REPLY_PATIENCE_S) as client:
            client.chat.completions  # noqa: B018 - loads this part of the SDK before the first request is timed
            return Run(policy, workload, play(client, workload))
