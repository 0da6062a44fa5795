"""How long the production router takes to place a 32 KB prompt with its index full, and its longest stall.

docs/benchmarks/decision.md has the method.
"""

import json
import subprocess
import sys
from typing import Any

from harness import processes
from report import Report, Row, argument_parser, progress

MIB = 1 << 20
INDEX_MIB, QUICK_INDEX_MIB = 256, 32
REQUESTS, QUICK_REQUESTS = 60_000, 12_000
SUBMIT_US_MAX = {8: 10, 1000: 100}  # by the number of replicas
STALL_US_MAX = 1000
TIMEOUT_S = 600


def measure(replicas: int, index_mib: int, requests: int) -> Any:
    program = processes.binary().parent / "bench" / "decision" / "bench_decision"
    if not program.is_file():
        raise processes.ProcessError(f"{program} is missing: ./run bench decision builds it")
    command = [str(part) for part in (program, replicas, index_mib * MIB, requests)]
    return json.loads(subprocess.check_output(command, timeout=TIMEOUT_S))


def main() -> int:
    options = argument_parser(__doc__).parse_args()
    index_mib, requests = (QUICK_INDEX_MIB, QUICK_REQUESTS) if options.quick else (INDEX_MIB, REQUESTS)
    report = Report("decision", f"the production router alone, with an index of {index_mib} MiB, in thread CPU time")
    submits: list[Row] = []
    calls: list[Row] = []
    for replicas, submit_us_max in SUBMIT_US_MAX.items():
        progress(f"{replicas} replicas")
        seen = measure(replicas, index_mib, requests)
        submits.append(
            {
                "replicas": replicas,
                "median_us": seen["median_us"],
                "p99_us": seen["p99_us"],
                "index_mib": seen["index_bytes"] / MIB,
                "matched_kib": seen["held_bytes"] / requests / 1024,
            }
        )
        calls += [{"replicas": replicas, **call} for call in seen["calls"]]
        for figure in ("median", "p99"):
            report.add_target(
                f"{figure} submit, {replicas} replicas", seen[f"{figure}_us"], "under", submit_us_max, " us"
            )
        longest_us = max(call["longest_us"] for call in seen["calls"])
        report.add_target(f"longest call, {replicas} replicas", longest_us, "under", STALL_US_MAX, " us")
    report.add_table("submit", submits)
    report.add_table("calls", calls)
    return report.finish(options.json)


if __name__ == "__main__":
    sys.exit(main())
