"""Sends the same requests through the gateway to three llama.cpp servers, under random routing and then auto.

The full run uses SmolLM2-135M-Instruct. --quick uses a tiny generated model and judges only the hit rate.
"""

import statistics
import sys
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import openai

from harness.llama import llama
from harness.llama_install import LlamaMissingError, server_version
from harness.llama_models import smollm2_model, tiny_model
from harness.processes import gateway, wait_until
from real_engine_prediction import Engine, Line, closed_loop, predict_hit_percent, trace_line
from real_engine_workload import Request, Workload
from report import Report, Row, argument_parser, progress

MODEL_NAME = "measured"
REPLICAS = 3
SLOTS = 2
SLOT_TOKENS = 2048
REPLY_PATIENCE_S = 300.0
PREDICTION_SEEDS = 20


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
    first_token = next(at for at, chunk in chunks if chunk.choices and chunk.choices[0].delta.content)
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


def run_from_cold(policy: str, model: Path, workload: Workload) -> list[Sample]:
    progress(f"{policy}: {workload.requests} requests to {REPLICAS} newly started engines")
    with ExitStack() as stack:
        engines = [
            stack.enter_context(llama(model, MODEL_NAME, slots=SLOTS, slot_tokens=SLOT_TOKENS)) for _ in range(REPLICAS)
        ]
        front = stack.enter_context(gateway([engine.url for engine in engines], "--policy", policy))
        wait_until(lambda: all(r["state"] == "up" for r in front.replicas().values()), "every replica to be up")
        with openai.OpenAI(base_url=f"{front.url}/v1", api_key="-", max_retries=0, timeout=REPLY_PATIENCE_S) as client:
            client.chat.completions  # noqa: B018 - loads this part of the SDK before the first request is timed
            return play(client, workload)


def hit_percent(samples: Sequence[Sample]) -> float:
    return 100 * sum(s.cached_tokens for s in samples) / sum(s.prompt_tokens for s in samples)


def ttft_ms(samples: Sequence[Sample], percentile: int) -> float:
    return float(np.percentile([s.ttft_ms for s in samples], percentile))


def policy_row(policy: str, samples: Sequence[Sample], timed: bool) -> Row:
    row: Row = {
        "policy": policy,
        "hit_percent": hit_percent(samples),
        "cold_requests": sum(not s.is_warm for s in samples),
    }
    if not timed:
        return row
    times = {f"ttft_p{percentile}_ms": ttft_ms(samples, percentile) for percentile in (50, 90, 99)}
    return {**row, **times, "duration_s": max(s.sent_s + s.total_ms / 1000 for s in samples)}


def speed_rows(samples: Sequence[Sample]) -> list[Row]:
    """Medians of the engines' timings. Warm prompts are apart: their few tokens all attend to a long context."""
    rows: list[Row] = []
    for replica, warm in sorted({(s.replica, s.is_warm) for s in samples}):
        group = [s for s in samples if (s.replica, s.is_warm) == (replica, warm)]
        prefill = statistics.median((s.prompt_tokens - s.cached_tokens) / s.prefill_ms for s in group)
        # The first token comes out of the prefill.
        decode = statistics.median((s.output_tokens - 1) / s.decode_ms for s in group)
        rows.append(
            {
                "replica": replica,
                "prompts": "warm" if warm else "cold",
                "requests": len(group),
                "prefill_tokens_per_s": 1000 * prefill,
                "decode_tokens_per_s": 1000 * decode,
            }
        )
    return rows


def measured_engine(samples: Sequence[Sample]) -> Engine:
    cold = [s for s in samples if not s.is_warm]
    return Engine(
        slots=SLOTS,
        slot_tokens=max(s.prompt_tokens + s.output_tokens for s in samples),
        prefill_tokens_per_s=1000 * statistics.median((s.prompt_tokens - s.cached_tokens) / s.prefill_ms for s in cold),
        decode_tokens_per_s=1000 * statistics.median((s.output_tokens - 1) / s.decode_ms for s in samples),
    )


def predict_for_choices(samples: Sequence[Sample], lines: Sequence[Line], engine: Engine) -> float:
    """Simulates each replica alone with the requests that it really got, which takes chance out of the comparison."""
    hits = 0.0
    for replica in {s.replica for s in samples}:
        got = [(s, line) for s, line in zip(samples, lines, strict=True) if s.replica == replica]
        timed = [{**line, "timestamp": 1000 * s.sent_s} for s, line in got]
        hits += predict_hit_percent(timed, engine, 1, "random") * sum(s.prompt_tokens for s, _ in got)
    return hits / sum(s.prompt_tokens for s in samples)


def add_predictions(report: Report, workload: Workload, runs: dict[str, list[Sample]]) -> None:
    engine = measured_engine(runs["random"] + runs["auto"])
    rows: list[Row] = []
    for policy, samples in runs.items():
        pairs = enumerate(zip(workload.generate(), samples, strict=True))
        lines = [trace_line(n, request, s.prompt_tokens, s.output_tokens) for n, (request, s) in pairs]
        trace = closed_loop(lines, workload.clients)
        by_seed = [predict_hit_percent(trace, engine, REPLICAS, policy, seed) for seed in range(PREDICTION_SEEDS)]
        real, mean = hit_percent(samples), statistics.mean(by_seed)
        same_choices = predict_for_choices(samples, lines, engine)
        rows.append(
            {
                "policy": policy,
                "real_percent": real,
                "simulated_percent": mean,
                "deviation_over_seeds": statistics.stdev(by_seed),
                "same_choices_percent": same_choices,
            }
        )
        predicted = same_choices if policy == "random" else mean
        report.add_target(f"{policy} prediction error", abs(predicted - real), "at most", 5, " points")
    report.add_table("predictions", rows)


def measure(workload: Workload, quick: bool, list_requests: bool) -> Report:
    model, name = (tiny_model(), "a tiny generated model") if quick else (smollm2_model(), "SmolLM2-135M-Instruct")
    runs = {policy: run_from_cold(policy, model, workload) for policy in ("random", "auto")}

    report = Report("real-engine", f"real engines: llama.cpp ({server_version()}) with {name}")
    report.add_table("workload", [asdict(workload)])
    report.add_table("engines", [{"replicas": REPLICAS, "slots": SLOTS, "slot_tokens": SLOT_TOKENS, "threads": 1}])
    report.add_table("policies", [policy_row(policy, samples, timed=not quick) for policy, samples in runs.items()])
    if list_requests:
        report.add_table("requests", [{"policy": policy, **asdict(s)} for policy in runs for s in runs[policy]])
    # Were the caches large enough for random routing to do well, auto's hit rate would prove nothing.
    report.add_target("random hit rate", hit_percent(runs["random"]), "under", 50, "%")
    report.add_target("auto hit rate", hit_percent(runs["auto"]), "at least", 82, "%")
    add_predictions(report, workload, runs)
    if not quick:
        report.add_table("speeds", speed_rows(runs["random"] + runs["auto"]))
        fall = 100 * (1 - ttft_ms(runs["auto"], 50) / ttft_ms(runs["random"], 50))
        report.add_target("fall in median TTFT", fall, "at least", 77, "%")
    return report


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--seed", type=int, default=1, help="chooses the texts and the order of requests (default 1)")
    parser.add_argument("--users", type=int, default=5, help="each has a document; the fleet holds 6 (default 5)")
    parser.add_argument("--clients", type=int, default=2, help="requests at once (default 2)")
    options = parser.parse_args()
    if min(options.users, options.clients) < 1:
        parser.error("--users and --clients must be at least 1")
    chosen = (options.seed, options.users, options.clients)
    if options.quick:
        # The tiny model makes a token of each byte, so it gets fewer words for a like share of reusable tokens.
        workload = Workload(*chosen, requests=144, document_words=250, question_words=14)
    else:
        # These sizes leave llama.cpp no batch under 64 tokens, where its CPU attention is several times slower.
        workload = Workload(*chosen, requests=72, document_words=940, question_words=64)
    try:
        return measure(workload, options.quick, list_requests=options.json).finish(options.json)
    except LlamaMissingError as error:
        print(f"real-engine: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
