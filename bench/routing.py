"""Goodput and p99 TTFT of `auto` beside every baseline, in the simulator.

docs/benchmarks/routing.md has the method, and says where to get the traces.
"""

import argparse
import json
import math
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict
from pathlib import Path
from statistics import geometric_mean

import routing_page
from report import Report, Row, argument_parser, progress
from routing_cases import (
    BASELINES,
    BUILTINS,
    FLEETS,
    SIZED_POLICIES,
    TRACES,
    TUNING_SET,
    Case,
    Figures,
    Outcome,
    measure_auto,
    measure_baselines,
)


def measure(cases: Sequence[Case], baselines_path: Path | None, sizing: bool) -> list[Outcome]:
    kept = json.loads(baselines_path.read_text()) if baselines_path and baselines_path.exists() else {}

    def measure_case(case: Case) -> Outcome:
        baselines = {policy: Figures(**figures) for policy, figures in kept.get(case.key, {}).items()}
        return measure_auto(case, baselines or measure_baselines(case), sizing)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        longest_first = sorted(cases, key=lambda case: -case.replicas)
        futures = {case: pool.submit(measure_case, case) for case in longest_first}
        for done, future in enumerate(as_completed(futures.values()), 1):
            outcome = future.result()
            progress(f"{done}/{len(cases)} {outcome.case.key}: {outcome.lead_over(outcome.best):.2f}x {outcome.best}")
            kept[outcome.case.key] = {policy: asdict(figures) for policy, figures in outcome.baselines.items()}
            if baselines_path:
                baselines_path.write_text(json.dumps(kept, indent=1))
    return [futures[case].result() for case in cases]


def label(outcome: Outcome) -> Row:
    case = outcome.case
    return {"workload": case.workload, "set": "tuning" if case.workload in TUNING_SET else "held out"}


def goodput_row(outcome: Outcome) -> Row:
    baselines = {policy: figures.goodput for policy, figures in outcome.baselines.items()}
    return {**label(outcome), **baselines, "auto": outcome.auto.goodput, "over_best": outcome.lead_over(outcome.best)}


def latency_row(outcome: Outcome) -> Row:
    lowest = min(outcome.baselines, key=lambda policy: outcome.baselines[policy].ttft_p99_s)
    best = outcome.baselines[outcome.latency_rival]
    return {
        "workload": outcome.case.workload,
        "fleet": outcome.case.fleet,
        "best_baseline": outcome.latency_rival,
        "its_hit_percent": 100 * best.hit_rate,
        "auto_hit_percent": 100 * outcome.auto.hit_rate,
        "its_p99_s": best.ttft_p99_s,
        "auto_p99_s": outcome.auto.ttft_p99_s,
        "p99_ratio": outcome.p99_ratio,
        "lowest_p99_baseline": lowest,
        "lowest_p99_s": outcome.baselines[lowest].ttft_p99_s,
    }


def sizing_row(outcome: Outcome) -> Row:
    def cell(replicas: int | None) -> str:
        return f"{replicas} ({replicas / outcome.case.replicas:.1f}x)" if replicas else f"over {outcome.replicas_max}"

    cells = {policy: cell(replicas) for policy, replicas in outcome.replicas_to_match.items()}
    return {**label(outcome), "requests_per_s": outcome.auto.goodput, **cells}


def mean_lead(outcomes: Sequence[Outcome], policy: str | None) -> float:
    """Leaves out the cases in which the baseline has no goodput at all, which would make the mean infinite."""
    leads = [lead for outcome in outcomes if math.isfinite(lead := outcome.lead_over(policy or outcome.best))]
    if not leads:
        return math.inf
    return geometric_mean(leads) if all(leads) else 0.0


def mean_rows(outcomes: Sequence[Outcome]) -> list[Row]:
    sets = {
        "all": outcomes,
        "tuning": [outcome for outcome in outcomes if outcome.case.workload in TUNING_SET],
        "held_out": [outcome for outcome in outcomes if outcome.case.workload not in TUNING_SET],
    }
    return [
        {
            "baseline": policy or "the best in each case",
            **{name: mean_lead(members, policy) for name, members in sets.items() if members},
            "cases_left_out": sum(outcome.baselines[policy or outcome.best].goodput == 0 for outcome in outcomes),
        }
        for policy in (*BASELINES, None)
    ]


def add_tables(outcomes: Sequence[Outcome], report: Report) -> None:
    report.add_table("auto's goodput over each baseline's, geometric mean", mean_rows(outcomes))
    for fleet in FLEETS:
        rows = [goodput_row(outcome) for outcome in outcomes if outcome.case.fleet == fleet]
        report.add_table(routing_page.GOODPUT_TABLE.format(fleet), rows)
    report.add_table(routing_page.LATENCY_TABLE, [latency_row(outcome) for outcome in outcomes])
    sized = [sizing_row(outcome) for outcome in outcomes if outcome.replicas_to_match]
    report.add_table("replicas needed to match auto on 8", sized)


def add_targets(outcomes: Sequence[Outcome], report: Report) -> None:
    def place(outcome: Outcome) -> str:
        return f"{outcome.case.workload}, fleet {outcome.case.fleet}"

    worst = min(outcomes, key=lambda outcome: outcome.lead_over(outcome.best))
    name = f"goodput over the best baseline's, worst case ({place(worst)})"
    report.add_target(name, worst.lead_over(worst.best), "at least", 0.97, "x")
    for policy in BASELINES:
        wanted = 3 if policy == "random" else 1.15
        report.add_target(
            f"goodput over {policy}, geometric mean", mean_lead(outcomes, policy), "at least", wanted, "x"
        )
    worst = max(outcomes, key=lambda outcome: outcome.p99_ratio)
    name = f"p99 TTFT over the best baseline's, worst case ({place(worst)})"
    report.add_target(name, worst.p99_ratio, "at most", 1.15, "x")
    if leads := [each.lead_over("least-outstanding") for each in outcomes if each.case.workload == "unshared"]:
        report.add_target("goodput over least-outstanding on unshared, worst fleet", min(leads), "at least", 1, "x")
    if sized := [outcome for outcome in outcomes if outcome.replicas_to_match]:
        for policy in SIZED_POLICIES:
            most = max((each.replicas_to_match[policy] or 0) / each.case.replicas for each in sized)
            report.add_target(f"replicas that {policy} needs to match auto, greatest", most, "at least", 4, "x")


def read_options() -> argparse.Namespace:
    parser = argument_parser(__doc__)
    parser.add_argument("traces", nargs="?", type=Path, help=f"a folder with {' and '.join(TRACES.values())}")
    parser.add_argument("--workload", action="append", choices=[*BUILTINS, *TRACES], help="run only this workload")
    parser.add_argument("--fleet", action="append", choices=list(FLEETS), help="run only this fleet")
    parser.add_argument("--seed", type=int, default=1, help="of the workloads (default 1)")
    parser.add_argument(
        "--baselines", type=Path, metavar="FILE", help="keep the baselines' results here, and reuse them"
    )
    parser.add_argument("--no-sizing", action="store_true", help="skip the search for replicas that match auto")
    parser.add_argument("--write-docs", action="store_true", help="rewrite the results in docs/benchmarks/routing.md")
    options = parser.parse_args()
    options.workload = options.workload or [*BUILTINS, *(TRACES if options.traces else [])]
    for name in (TRACES[workload] for workload in options.workload if workload in TRACES):
        if not options.traces or not (options.traces / name).is_file():
            parser.error(f"name a folder that holds {name}; docs/benchmarks/routing.md says where to get it")
    return options


def main() -> int:
    options = read_options()
    cases = [
        Case(workload, fleet, options.traces, options.seed, options.quick)
        for workload in dict.fromkeys(options.workload)
        for fleet in dict.fromkeys(options.fleet or FLEETS)
    ]
    outcomes = measure(cases, options.baselines, not options.no_sizing)
    report = Report("routing", "the simulator; other routers are re-implementations of their formulas")
    add_tables(outcomes, report)
    add_targets(outcomes, report)
    if options.write_docs:
        routing_page.write(report, outcomes)
    return report.finish(options.json)


if __name__ == "__main__":
    sys.exit(main())
