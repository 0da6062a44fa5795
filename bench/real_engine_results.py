"""The real-engine benchmark's tables and targets, for the runs of one workload."""

import statistics
from collections.abc import Sequence

import numpy as np

from harness.engines import Hits
from real_engine_client import Sample
from real_engine_fleets import REPLICAS, Fleet
from real_engine_prediction import Line, SimulatedEngine, ceiling, closed_loop, predict_hit_percent, trace_lines
from real_engine_run import PEERS, Run
from report import Report, Row

PREDICTION_SEEDS = 20
JUDGED_POLICIES = ("random", "auto")
# Both peers descend from the router whose formula simulate has under this name.
SIMULATED_PEER = "sglang"


def samples_of(runs: Sequence[Run]) -> list[Sample]:
    return [sample for run in runs for sample in run.samples]


def hit_percent(runs: Sequence[Run]) -> float:
    return 100 * sum((hits for run in runs for hits in run.hits), Hits()).rate


def ceiling_percent(runs: Sequence[Run], page_tokens: int) -> float:
    possible = sum(ceiling(run.prompts, page_tokens) for run in runs)
    return 100 * possible / sum(len(prompt) for run in runs for prompt in run.prompts)


def ttft_ms(runs: Sequence[Run], percentile: int) -> float:
    return float(np.percentile([s.ttft_ms for s in samples_of(runs)], percentile))


def policy_row(runs: Sequence[Run], page_tokens: int, timed: bool) -> Row:
    rates = {"hit_percent": hit_percent(runs), "ceiling_percent": ceiling_percent(runs, page_tokens)}
    rates["busiest_replica_percent"] = statistics.mean(run.busiest_percent for run in runs)
    times = {f"ttft_p{percentile}_ms": ttft_ms(runs, percentile) for percentile in (50, 90, 99)}
    times["duration_s"] = statistics.mean(run.duration_s for run in runs)
    return {"policy": runs[0].policy, **rates, **(times if timed else {})}


def expectation_row(runs: Sequence[Run]) -> Row:
    """How near the gateway's x-warmroute-expected-cached-tokens came to llama.cpp's count."""
    told = [(s.expected_cached_tokens, s.timings) for s in samples_of(runs) if s.timings]
    errors = [100 * abs(expected - each.cached_tokens) / each.prompt_tokens for expected, each in told]
    return {
        "policy": runs[0].policy,
        "cold_requests": sum(not each.is_warm for _, each in told),
        "median_error_percent_of_prompt": statistics.median(errors),
        "off_by_half_the_prompt": sum(error > 50 for error in errors),
    }


def speed_rows(samples: Sequence[Sample]) -> list[Row]:
    """Medians of llama.cpp's timings. Warm prompts are apart: their few tokens all attend to a long context."""
    told = [(s.replica, s.timings) for s in samples if s.timings]
    rows: list[Row] = []
    for replica, warm in sorted({(name, each.is_warm) for name, each in told}):
        group = [each for name, each in told if (name, each.is_warm) == (replica, warm)]
        rows.append(
            {
                "replica": replica,
                "prompts": "warm" if warm else "cold",
                "requests": len(group),
                "prefill_tokens_per_s": statistics.median(each.prefill_tokens_per_s for each in group),
                "decode_tokens_per_s": statistics.median(each.decode_tokens_per_s for each in group),
            }
        )
    return rows


def predict_for_choices(run: Run, lines: Sequence[Line], engine: SimulatedEngine) -> float:
    """Simulates each replica alone with the requests that it really got, which takes chance out of the comparison."""
    hits = 0.0
    for replica in {s.replica for s in run.samples}:
        got = [number for number, sample in enumerate(run.samples) if sample.replica == replica]
        timed = [{**lines[n], "timestamp": 1000 * run.samples[n].sent_s} for n in got]
        hits += predict_hit_percent(timed, engine, 1, "random") * sum(len(run.prompts[n]) for n in got)
    return hits / sum(map(len, run.prompts))


def prediction_row(run: Run, engine: SimulatedEngine) -> Row:
    lines = trace_lines(run.prompts, run.workload.output_tokens)
    trace = closed_loop(lines, run.workload.clients)
    policy = SIMULATED_PEER if run.policy in PEERS else run.policy
    by_seed = [predict_hit_percent(trace, engine, REPLICAS, policy, seed) for seed in range(PREDICTION_SEEDS)]
    return {
        "policy": run.policy,
        "seed": run.workload.seed,
        "real_percent": hit_percent([run]),
        "simulated_percent": statistics.mean(by_seed),
        "deviation_over_seeds": statistics.stdev(by_seed),
        "same_choices_percent": predict_for_choices(run, lines, engine) if run.samples[0].replica else "unknown",
    }


def add_predictions(report: Report, kind: str, runs: Sequence[Run], engine: SimulatedEngine) -> None:
    rows = [prediction_row(run, engine) for run in sorted(runs, key=lambda run: run.policy)]
    report.add_table(f"{kind}: predictions", rows)
    for policy in (*JUDGED_POLICIES, *PEERS):
        judged = "same_choices_percent" if policy == "random" else "simulated_percent"
        if errors := [abs(float(row[judged]) - float(row["real_percent"])) for row in rows if row["policy"] == policy]:
            report.add_target(f"{kind}: prediction error for {policy}", max(errors), "at most", 5, " points")


def add_targets(report: Report, kind: str, by_policy: dict[str, list[Run]], page_tokens: int, timed: bool) -> None:
    random, auto = by_policy["random"], by_policy["auto"]
    if kind == "prefixes":
        # Were the caches large enough for random routing to do well, auto's hit rate would prove nothing.
        report.add_target(f"{kind}: random hit rate", hit_percent(random), "under", 50, "%")
    shortfall = ceiling_percent(auto, page_tokens) - hit_percent(auto)
    report.add_target(f"{kind}: auto under the ceiling", shortfall, "at most", 2 if timed else 5, " points")
    if not timed:
        return
    fall = 100 * (1 - ttft_ms(auto, 50) / ttft_ms(random, 50))
    report.add_target(f"{kind}: fall in median TTFT", fall, "at least", 77, "%")
    for peer in PEERS.keys() & by_policy.keys():
        # One more cold prompt, or a few milliseconds of noise, is a tie.
        lag = hit_percent(by_policy[peer]) - hit_percent(auto)
        report.add_target(f"{kind}: hit rate behind {peer}", lag, "at most", 0.5, " points")
        slower = 100 * (ttft_ms(auto, 50) / ttft_ms(by_policy[peer], 50) - 1)
        report.add_target(f"{kind}: median TTFT over {peer}'s", slower, "at most", 5, "%")


def add_results(report: Report, runs: Sequence[Run], fleet: Fleet, timed: bool) -> None:
    kind, page_tokens = runs[0].workload.kind, fleet.page_tokens
    by_policy = {run.policy: [each for each in runs if each.policy == run.policy] for run in runs}
    judged = samples_of(by_policy["random"] + by_policy["auto"])
    report.add_table(f"{kind}: policies", [policy_row(each, page_tokens, timed) for each in by_policy.values()])
    if len(runs) > len(by_policy):
        rows = [{"seed": run.workload.seed, **policy_row([run], page_tokens, timed)} for run in runs]
        report.add_table(f"{kind}: runs", rows)
    if judged[0].timings:
        report.add_table(f"{kind}: expectations", [expectation_row(each) for each in by_policy.values()])
        report.add_table(f"{kind}: speeds", speed_rows(judged) if timed else [])
    add_targets(report, kind, by_policy, page_tokens, timed)
    engine = fleet.simulated(judged)
    report.add_table(f"{kind}: simulated engine", [vars(engine)])
    add_predictions(report, kind, runs, engine)
