"""warmroute beside the real smg, vllm-router, Dynamo and nginx: hit rate, time to first token and CPU time.

docs/benchmarks/peers.md has the method.
"""

import argparse
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import Manager
from pathlib import Path
from statistics import mean, median, quantiles
from threading import Barrier, BrokenBarrierError

from harness import processes
from overhead import Server
from peers_aiperf import cross_check
from peers_cpu import compare_cpu
from peers_docs import write_docs
from peers_dynamo import DYNAMO_CONTENDERS, dynamo_python, relayed
from peers_install import installed
from peers_load import Reply, send_all
from peers_routers import CONTENDERS, NGINX, SMG, VLLM_ROUTER, WARMROUTE, Contender, started
from peers_workloads import REPLICAS, WORKLOADS, Session, Workload
from report import Report, Row, argument_parser, progress

SECONDS, QUICK_SECONDS = 30, 10
CPU_ROUNDS, QUICK_CPU_ROUNDS = 7, 2
CASES = [*(workload.name for workload in WORKLOADS), "cpu", "aiperf", "dynamo"]
QUICK_CASES = ["prefixes", "fanout", "cpu"]
CROSS_CHECKED = "rag"
DYNAMO_WORKLOADS = ["prefixes", "agents"]
SETTLING_S = 0.5
STAGGER_S = 0.037  # so that the contenders do not all want a core for the same request

HIT_TIE_POINTS = 2
TTFT_TIE_RATIOS = {"mean": 1.10, "p50": 1.10, "p99": 1.20}
# A shortage of CPU would slow most the routers that need most, and so flatter warmroute.
LATE_MS_MAX = 20
BUSY_PERCENT_MAX = 50


def race(workload: Workload, sessions: Sequence[Session], contenders: Sequence[Contender]) -> list[Row]:
    """All run at once, so that whatever disturbs the machine disturbs them alike. Each has a process to load it."""
    with Manager() as manager, ProcessPoolExecutor(len(contenders)) as pool:
        together = manager.Barrier(len(contenders))
        runs = [
            pool.submit(run_one, workload, sessions, contender, together, place * STAGGER_S)
            for place, contender in enumerate(contenders)
        ]
        # The cause of a failure comes before the broken barrier that it led to.
        return [run.result() for run in sorted(runs, key=lambda run: isinstance(run.exception(), BrokenBarrierError))]


@contextmanager
def serving(contender: Contender, cache_tokens: int) -> Iterator[Server]:
    """The contender, before fresh replicas."""
    if contender in DYNAMO_CONTENDERS:
        with relayed(contender, cache_tokens) as server:
            yield server
    else:
        with (
            processes.emulator(REPLICAS, "--cache-tokens", cache_tokens) as fleet,
            started(contender, fleet, cache_tokens) as server,
        ):
            yield server


def run_one(
    workload: Workload, sessions: Sequence[Session], contender: Contender, together: Barrier, delay_s: float
) -> Row:
    try:
        with serving(contender, workload.cache_tokens) as server:
            together.wait()
            time.sleep(SETTLING_S + delay_s)
            idle_before, all_before = machine_ticks()
            replies = send_all(server.port, workload.api, sessions)
            idle_after, all_after = machine_ticks()
            together.wait()
    except BaseException:
        together.abort()
        raise
    busy_share = 1 - (idle_after - idle_before) / (all_after - all_before)
    return {**summarise(contender, replies), "machine_busy_percent": 100 * busy_share}


def machine_ticks() -> tuple[int, int]:
    """The idle and the whole time of all cores."""
    ticks = [int(count) for count in Path("/proc/stat").read_text().split()[1:9]]
    return ticks[3] + ticks[4], sum(ticks)


def summarise(contender: Contender, replies: Sequence[Reply]) -> Row:
    ttfts_ms = [reply.ttft_ms for reply in replies]
    return {
        "router": contender.name,
        "requests": len(replies),
        "hit_percent": 100 * sum(r.cached_tokens for r in replies) / sum(r.prompt_tokens for r in replies),
        "ttft_mean_ms": mean(ttfts_ms),
        "ttft_p50_ms": median(ttfts_ms),
        "ttft_p99_ms": p99(ttfts_ms),
        "late_p99_ms": p99([reply.late_ms for reply in replies]),
    }


def p99(values: Sequence[float]) -> float:
    return quantiles(values, n=100, method="inclusive")[-1]


def judge(name: str, rows: Sequence[Row], report: Report) -> None:
    """Each figure of the first row is held against whichever peer and setting did best on it."""
    ours = rows[0]
    peers = [row for row in rows if not str(row["router"]).startswith(WARMROUTE.router)]
    best = max(peers, key=lambda row: row["hit_percent"])
    behind = float(best["hit_percent"]) - float(ours["hit_percent"])
    report.add_target(f"{name}: hit rate behind {best['router']}", behind, "at most", HIT_TIE_POINTS, " points")
    for figure, ratio_max in TTFT_TIE_RATIOS.items():
        key = f"ttft_{figure}_ms"
        best_ms, router = min((float(row[key]), row["router"]) for row in peers)
        ratio = float(ours[key]) / best_ms
        report.add_target(f"{name}: {figure} TTFT against {router}", ratio, "at most", ratio_max, "x")
    late_ms = max(float(row["late_p99_ms"]) for row in rows)
    report.add_target(f"{name}: p99 lateness of the load", late_ms, "under", LATE_MS_MAX, " ms")
    busy_percent = max(float(row["machine_busy_percent"]) for row in rows)
    report.add_target(f"{name}: the machine's CPU in use", busy_percent, "under", BUSY_PERCENT_MAX, "%")


def read_options() -> argparse.Namespace:
    parser = argument_parser(__doc__)
    parser.add_argument("--case", action="append", choices=CASES, help="run only this case")
    parser.add_argument("--seed", type=int, default=1, help="of the workloads (default 1)")
    parser.add_argument("--seconds", type=int, help=f"of each workload (default {SECONDS})")
    parser.add_argument("--at-once", type=int, default=len(CONTENDERS), help="contenders side by side (default all)")
    parser.add_argument("--write-docs", action="store_true", help="rewrite the page's results and its plot")
    options = parser.parse_args()
    if options.seconds is not None and not 5 <= options.seconds <= 600:
        parser.error("--seconds must be from 5 to 600")
    if options.at_once < 1:
        parser.error("--at-once must be 1 or more")
    if options.write_docs and (options.quick or options.case not in (None, ["dynamo"])):
        parser.error("--write-docs needs a whole run or --case dynamo alone: leave out --quick and other cases")
    return options


def main() -> int:
    options = read_options()
    chosen = options.case or (QUICK_CASES if options.quick else CASES)
    seconds = options.seconds or (QUICK_SECONDS if options.quick else SECONDS)
    contenders = [WARMROUTE, SMG, VLLM_ROUTER, NGINX] if options.quick else CONTENDERS

    if set(chosen) - {"aiperf", "dynamo"}:
        for peer in (SMG, VLLM_ROUTER):
            installed(peer.router)
    if "dynamo" in chosen:
        dynamo_python()
    report = Report("peers", f"real routers before {REPLICAS} emulated replicas, {seconds} s, seed {options.seed}")

    def compare(name: str, workload: Workload, contenders: Sequence[Contender]) -> None:
        progress(f"{name}: {len(contenders)} contenders for {seconds} s")
        sessions = workload.sessions(options.seed, seconds)
        heats = [contenders[first : first + options.at_once] for first in range(0, len(contenders), options.at_once)]
        rows = [row for heat in heats for row in race(workload, sessions, heat)]
        report.add_table(name, rows)
        judge(name, rows, report)

    for workload in (workload for workload in WORKLOADS if workload.name in chosen):
        compare(workload.name, workload, contenders)
    if "cpu" in chosen:
        compare_cpu(QUICK_CPU_ROUNDS if options.quick else CPU_ROUNDS, report)
    if "aiperf" in chosen:
        workload = next(workload for workload in WORKLOADS if workload.name == CROSS_CHECKED)
        sessions = workload.sessions(options.seed, seconds)
        rows = list(report.tables.get(workload.name) or race(workload, sessions, [WARMROUTE]))
        cross_check(workload, sessions, rows[0], report)
    if "dynamo" in chosen:
        for workload in (workload for workload in WORKLOADS if workload.name in DYNAMO_WORKLOADS):
            compare(f"dynamo {workload.name}", workload, DYNAMO_CONTENDERS)
    if options.write_docs:
        write_docs(report)
    return report.finish(options.json)


if __name__ == "__main__":
    sys.exit(main())
