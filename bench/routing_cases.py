"""The routing benchmark's cases, and how `warmroute simulate` is run on each."""

import json
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.processes import binary

BUILTINS = ("agents", "aws", "rag", "hot", "unshared", "mixed", "fanout", "chat", "tenants")
TRACES = {"conversation-trace": "conversation_trace.jsonl", "agent-trace": "agents.jsonl"}
TUNING_SET = {"agents", "aws", "mixed", "hot", "chat", "conversation-trace"}
FLEETS = {"3": (3, 0), "8": (8, 0), "32": (32, 0), "8-uneven": (8, 4)}  # replicas, and how many of them are slow
PEERS = ("sglang", "llm-d", "llm-d-optimised", "dynamo", "dynamo-tuned", "lmetric")
BASELINES = ("random", "round-robin", "least-outstanding", "prefix-hash", *PEERS)
SIZED_FLEET = "8"
SIZED_POLICIES = ("random", "least-outstanding")
LATENCY_LOAD = 0.8
GOODPUT_TIE = 1.015  # one step of the search
QUICK_REQUESTS_PER_REPLICA = 400


@dataclass(frozen=True)
class Case:
    workload: str
    fleet: str
    traces: Path | None
    seed: int
    quick: bool

    @property
    def key(self) -> str:
        return f"{self.workload} {self.fleet} seed {self.seed}{' quick' if self.quick else ''}"

    @property
    def replicas(self) -> int:
        return FLEETS[self.fleet][0]

    def simulate(self, policies: Sequence[str], *flags: str) -> dict[str, Any]:
        command = [str(binary()), "simulate", "--json", "--threads=1", f"--seed={self.seed}", *flags]
        command += [f"--replicas={self.replicas}", f"--slow-replicas={FLEETS[self.fleet][1]}"]
        command += [f"--policy={policy}" for policy in policies]
        if self.traces and self.workload in TRACES:
            command.append(f"--trace={self.traces / TRACES[self.workload]}")
        else:
            command.append(f"--workload={self.workload}")
        if self.quick:
            command.append(f"--requests={QUICK_REQUESTS_PER_REPLICA * self.replicas}")
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise SystemExit(f"{self.key}: the simulator exited with {done.returncode}: {done.stderr}")
        return {result["policy"]: result for result in json.loads(done.stdout)["policies"]}


@dataclass(frozen=True)
class Figures:
    """One policy on one case. All but goodput are at 80% of the best baseline's goodput."""

    goodput: float
    offered: float  # the rate that gave it, which differs in a closed loop
    ttft_p99_s: float
    hit_rate: float


@dataclass(frozen=True)
class Outcome:
    case: Case
    auto: Figures
    baselines: dict[str, Figures]
    replicas_to_match: dict[str, int | None]  # None where even `replicas_max` are too few
    replicas_max: int

    @property
    def best(self) -> str:
        return max(self.baselines, key=lambda policy: self.baselines[policy].goodput)

    @property
    def latency_rival(self) -> str:
        """Of the baselines that tie for the best goodput, the one with the lowest p99."""
        least = self.baselines[self.best].goodput / GOODPUT_TIE
        tied = [policy for policy, figures in self.baselines.items() if figures.goodput >= least]
        return min(tied, key=lambda policy: self.baselines[policy].ttft_p99_s)

    def lead_over(self, policy: str) -> float:
        theirs = self.baselines[policy].goodput
        return self.auto.goodput / theirs if theirs > 0 else float("inf")

    @property
    def p99_ratio(self) -> float:
        return self.auto.ttft_p99_s / self.baselines[self.latency_rival].ttft_p99_s


def _figures(search: dict[str, Any], run: dict[str, Any]) -> Figures:
    goodput = search["goodput"]
    return Figures(
        goodput["requests_per_second"], goodput["offered_per_second"], run["ttft_p99_seconds"], run["hit_rate"]
    )


def measure_baselines(case: Case) -> dict[str, Figures]:
    # Given no rate, the simulator runs a built-in workload at 80% of the best goodput, but a trace as recorded.
    is_trace = case.workload in TRACES
    searches = case.simulate(BASELINES, "--no-sizing", *(["--rate=1"] if is_trace else []))
    rate = LATENCY_LOAD * max(search["goodput"]["offered_per_second"] for search in searches.values())
    runs = case.simulate(BASELINES, "--no-sizing", "--no-goodput", f"--rate={rate}") if is_trace else searches
    return {policy: _figures(searches[policy], runs[policy]) for policy in BASELINES}


def measure_auto(case: Case, baselines: dict[str, Figures], sizing: bool) -> Outcome:
    rate = LATENCY_LOAD * max(figures.offered for figures in baselines.values())
    result = case.simulate(["auto"], "--no-sizing", f"--rate={rate}")["auto"]
    auto = _figures(result, result)
    if not sizing or case.fleet != SIZED_FLEET or auto.goodput == 0:
        return Outcome(case, auto, baselines, {}, 0)
    sized = case.simulate(SIZED_POLICIES, "--no-goodput", f"--rate={auto.offered}")
    fewest = {policy: result["sizing"]["fewest_replicas"] for policy, result in sized.items()}
    return Outcome(case, auto, baselines, fewest, sized["random"]["sizing"]["replicas_max"])
