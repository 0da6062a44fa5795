"""The goodput of a large fleet behind many gateways, in the simulator."""

import json
import subprocess
from typing import Any

from harness.processes import binary
from report import Report, Row, progress

WORKLOAD = "aws"
GATEWAYS = 16
REQUESTS_PER_REPLICA = 200
SHARES = (1.0, 0.975, 0.95, 0.9, 0.8, 0.6, 0.4, 0.2, 0.1)  # of one gateway's goodput
ATTAINMENT_MIN = 0.9


def simulate(replicas: int, *flags: object) -> Any:
    command = [binary(), "simulate", "--workload", WORKLOAD, "--policy", "auto", "--no-sizing", "--json", *flags]
    command += ["--replicas", replicas, "--requests", replicas * REQUESTS_PER_REPLICA]
    output = subprocess.run([str(part) for part in command], check=True, capture_output=True).stdout
    return json.loads(output)["policies"][0]


def highest_share(replicas: int, rate: float, *flags: object) -> tuple[float, Any]:
    """A whole search with sixteen gateways would take many minutes, so it tries only these shares."""
    for share in SHARES:
        run = simulate(replicas, "--gateways", GATEWAYS, "--no-goodput", "--rate", share * rate, *flags)
        if run["attainment"] >= ATTAINMENT_MIN:
            return share, run
    return 0.0, run


def run(quick: bool, report: Report) -> None:
    replicas = 64 if quick else 1000
    progress(f"simulated: one gateway before {replicas} replicas")
    rate = simulate(replicas)["goodput"]["offered_per_second"]
    results = {"one gateway": (1.0, simulate(replicas, "--no-goodput", "--rate", rate))}
    for delay_ms in (20, 100):
        progress(f"simulated: {GATEWAYS} gateways, {delay_ms} ms apart")
        results[f"{GATEWAYS}, {delay_ms} ms"] = highest_share(replicas, rate, "--sharing-delay", delay_ms / 1000)
    rows: list[Row] = [
        {
            "gateways": name,
            "replicas": replicas,
            "held_requests_per_s": share * rate,
            "of_one_gateway_percent": 100 * share,
            "hit_percent": 100 * result["hit_rate"],
            "ttft_p99_s": result["ttft_p99_seconds"],
        }
        for name, (share, result) in results.items()
    ]
    report.add_table("simulated", rows)
    share = results[f"{GATEWAYS}, 20 ms"][0]
    report.add_target(f"goodput of {GATEWAYS} gateways against one's", 100 * share, "at least", 95, "%")
