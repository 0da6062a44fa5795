"""Sends the same requests through the gateway to three llama.cpp servers, under random routing and then auto.

The full run uses SmolLM2-135M-Instruct on the CPU. --quick uses a tiny generated model and judges only the hit rate.
For a GPU, set LLAMA_SERVER to a llama-server built for it, and give --gpu-layers with --model or --random-weights.
"""

import argparse
import math
import statistics
import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import openai

from harness.llama_install import LlamaMissingError, server_gpus, server_version
from harness.llama_models import RANDOM_SHAPES, random_model, smollm2_model, tiny_model
from harness.processes import ProcessError
from real_engine_prediction import Engine, Line, closed_loop, predict_hit_percent, trace_line
from real_engine_run import REPLICAS, SLOTS, Fleet, NoTextError, Run, Sample, run_from_cold
from real_engine_workload import WORDS, Workload
from report import Report, Row, argument_parser

JUDGED_POLICIES = ("random", "auto")
OTHER_POLICIES = ("round-robin", "least-outstanding", "prefix-hash")
PREDICTION_SEEDS = 20


def samples_of(runs: Sequence[Run]) -> list[Sample]:
    return [sample for run in runs for sample in run.samples]


def hit_percent(samples: Sequence[Sample]) -> float:
    return 100 * sum(s.cached_tokens for s in samples) / sum(s.prompt_tokens for s in samples)


def ttft_ms(samples: Sequence[Sample], percentile: int) -> float:
    return float(np.percentile([s.ttft_ms for s in samples], percentile))


def policy_row(runs: Sequence[Run], timed: bool) -> Row:
    samples = samples_of(runs)
    row: Row = {
        "policy": runs[0].policy,
        "hit_percent": hit_percent(samples),
        "cold_requests": sum(not s.is_warm for s in samples),
    }
    if not timed:
        return row
    times = {f"ttft_p{percentile}_ms": ttft_ms(samples, percentile) for percentile in (50, 90, 99)}
    return {**row, **times, "duration_s": statistics.mean(run.duration_s for run in runs)}


def expectation_row(policy: str, samples: Sequence[Sample]) -> Row:
    """How near the gateway's x-warmroute-expected-cached-tokens came to the engine's count."""
    errors = [100 * abs(s.expected_cached_tokens - s.cached_tokens) / s.prompt_tokens for s in samples]
    return {
        "policy": policy,
        "median_error_percent_of_prompt": statistics.median(errors),
        "off_by_half_the_prompt": sum(error > 50 for error in errors),
    }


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


def predict(run: Run, engine: Engine) -> dict[str, float]:
    pairs = enumerate(zip(run.workload.generate(), run.samples, strict=True))
    lines = [trace_line(n, request, s.prompt_tokens, s.output_tokens) for n, (request, s) in pairs]
    trace = closed_loop(lines, run.workload.clients)
    by_seed = [predict_hit_percent(trace, engine, REPLICAS, run.policy, seed) for seed in range(PREDICTION_SEEDS)]
    return {
        "real_percent": hit_percent(run.samples),
        "simulated_percent": statistics.mean(by_seed),
        "deviation_over_seeds": statistics.stdev(by_seed),
        "same_choices_percent": predict_for_choices(run.samples, lines, engine),
    }


def add_predictions(report: Report, by_policy: dict[str, list[Run]]) -> None:
    engine = measured_engine(samples_of(by_policy["random"] + by_policy["auto"]))
    rows: list[Row] = []
    for policy, runs in by_policy.items():
        rounds = [predict(run, engine) for run in runs]
        rows.append({"policy": policy, **{key: statistics.mean(each[key] for each in rounds) for key in rounds[0]}})
        if policy in JUDGED_POLICIES:
            judged = "same_choices_percent" if policy == "random" else "simulated_percent"
            error = max(abs(each[judged] - each["real_percent"]) for each in rounds)
            report.add_target(f"{policy} prediction error", error, "at most", 5, " points")
    report.add_table("predictions", rows)


def add_results(report: Report, runs: Sequence[Run], timed: bool) -> None:
    by_policy = {run.policy: [each for each in runs if each.policy == run.policy] for run in runs}
    random, auto = samples_of(by_policy["random"]), samples_of(by_policy["auto"])
    report.add_table("policies", [policy_row(each, timed) for each in by_policy.values()])
    if len(runs) > len(by_policy):
        report.add_table("runs", [{"seed": run.workload.seed, **policy_row([run], timed)} for run in runs])
    report.add_table("expectations", [expectation_row(policy, samples_of(each)) for policy, each in by_policy.items()])
    # Were the caches large enough for random routing to do well, auto's hit rate would prove nothing.
    report.add_target("random hit rate", hit_percent(random), "under", 50, "%")
    report.add_target("auto hit rate", hit_percent(auto), "at least", 82, "%")
    add_predictions(report, by_policy)
    if timed:
        report.add_table("speeds", speed_rows(random + auto))
        fall = 100 * (1 - ttft_ms(auto, 50) / ttft_ms(random, 50))
        report.add_target("fall in median TTFT", fall, "at least", 77, "%")


def run_rounds(policies: Sequence[str], rounds: int, fleet: Fleet, workload: Workload) -> list[Run]:
    """Each round has its own seed and starts one policy later, so that a drifting machine favours none."""
    return [
        run_from_cold(policies[(number + place) % len(policies)], fleet, replace(workload, seed=workload.seed + number))
        for number in range(rounds)
        for place in range(len(policies))
    ]


def chosen_model(options: argparse.Namespace) -> tuple[Path, str]:
    if options.quick:
        return tiny_model(), "a tiny generated model"
    if options.model:
        return options.model, options.model.name
    if size := options.random_weights:
        return random_model(size, WORDS), f"random weights in the shape of Llama {size.upper()}"
    return smollm2_model(), "SmolLM2-135M-Instruct"


def chosen_workload(options: argparse.Namespace) -> Workload:
    chosen = (options.seed, options.users, options.clients)
    if options.quick:
        # The tiny model makes a token of each byte, so it gets fewer words for a like share of reusable tokens.
        return Workload(*chosen, requests=144, document_words=250, question_words=14)
    # The default sizes leave llama.cpp no batch under 64 tokens, where its CPU attention is several times slower.
    return Workload(*chosen, requests=72, document_words=options.document_words or 940, question_words=64)


def measure(options: argparse.Namespace) -> Report:
    hardware = ", ".join(server_gpus()) if options.gpu_layers else "the CPU"
    workload = chosen_workload(options)
    model, name = chosen_model(options)
    # Twice the words, which leaves room for another model's tokenizer and template.
    slot_tokens = 2048 * math.ceil((workload.document_words + workload.question_words) / 1024)
    policies = JUDGED_POLICIES + OTHER_POLICIES if options.all_policies else JUDGED_POLICIES
    runs = run_rounds(policies, options.rounds, Fleet(model, slot_tokens, options.gpu_layers), workload)

    report = Report("real-engine", f"real engines: llama.cpp ({server_version()}) with {name}, on {hardware}")
    report.add_table("workload", [{**asdict(workload), "rounds": options.rounds}])
    engines = {"replicas": REPLICAS, "slots": SLOTS, "slot_tokens": slot_tokens, "threads": 1}
    report.add_table("engines", [{**engines, "gpu_layers": options.gpu_layers}])
    add_results(report, runs, timed=not options.quick)
    if options.json:
        listed = [{"policy": run.policy, "seed": run.workload.seed, **asdict(s)} for run in runs for s in run.samples]
        report.add_table("requests", listed)
    return report


def parse_options() -> argparse.Namespace:
    parser = argument_parser(__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=1, help="chooses the texts and the order of requests (default 1)")
    add("--users", type=int, default=5, help="each has a document; the fleet holds 6 (default 5)")
    add("--clients", type=int, default=2, help="requests at once (default 2)")
    add("--document-words", type=int, metavar="N", help="the length of each document (default 940)")
    add("--rounds", type=int, default=1, help="runs of each policy, interleaved, each with the next seed (default 1)")
    add("--all-policies", action="store_true", help=f"also run {', '.join(OTHER_POLICIES)}")
    add("--gpu-layers", type=int, default=0, metavar="N", help="layers to put on the GPU; 99 for all (default 0)")
    models = parser.add_mutually_exclusive_group()
    models.add_argument("--model", type=Path, metavar="FILE", help="your own chat model, as a GGUF file")
    models.add_argument("--random-weights", choices=RANDOM_SHAPES, help="generate a model of this size (3 or 16 GB)")
    options = parser.parse_args()
    for name, least in {"users": 1, "clients": 1, "rounds": 1, "document_words": 100, "gpu_layers": 0}.items():
        if (value := getattr(options, name)) is not None and value < least:
            parser.error(f"--{name.replace('_', '-')} must be at least {least}")
    if options.quick and (options.model or options.random_weights or options.document_words):
        parser.error("--quick has its own model and sizes: drop it, or --model, --random-weights and --document-words")
    if options.model and not options.model.is_file():
        parser.error(f"--model: there is no file {options.model}")
    return options


def main() -> int:
    options = parse_options()
    try:
        return measure(options).finish(options.json)
    except (LlamaMissingError, NoTextError, ProcessError, openai.APIError) as error:
        print(f"real-engine: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
