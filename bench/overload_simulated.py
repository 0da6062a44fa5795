"""The overload benchmark's parts that run in the simulator, on eight default replicas."""

import json
import os
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness.processes import binary
from overload_plot import Chart
from report import Report, Row, progress
from routing_cases import PEERS

Result = dict[str, Any]

UNGATED = "auto, no gate"
CROWDS = {"agents": (100, 170, 200, 230, 260, 300, 380), "agent-trace": (30, 45, 60, 75, 90, 110)}
SLO_WORKLOADS = ("aws", "rag", "mixed", "hot", "unshared")  # the last two had next to no say in the constants
REQUESTS = 8000  # at the goodput; a higher load gets more, and so as long to warm up


def simulate(*flags: object) -> Result:
    command = [str(word) for word in (binary(), "simulate", "--json", "--threads=1", "--no-sizing", *flags)]
    result: Result = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))["policies"][0]
    return result


def simulate_each(runs: Sequence[Sequence[object]]) -> list[Result]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(lambda flags: simulate("--no-goodput", *flags), runs))


def _routers(ours: dict[str, list[str]], seed: int, quick: bool) -> dict[str, list[str]]:
    peers = {peer: [f"--policy={peer}"] for peer in (PEERS[:1] if quick else PEERS)}
    routers = {name: ["--policy=auto", *flags] for name, flags in ours.items()} | peers
    return {name: [*flags, f"--seed={seed}"] for name, flags in routers.items()}


def crowds(trace: Path | None, seed: int, quick: bool, report: Report) -> list[Chart]:
    sources = {"agents": "--workload=agents"} | ({"agent-trace": f"--trace={trace}"} if trace else {})
    routers = _routers({"auto": [], UNGATED: ["--cache-wait=0"]}, seed, quick)
    return [_crowd_chart(name, source, routers, report) for name, source in sources.items()]


def _crowd_chart(name: str, source: str, routers: dict[str, list[str]], report: Report) -> Chart:
    progress(f"crowds: {name}")

    def sweep(router: str, sizes: Sequence[int]) -> dict[int, Result]:
        results = simulate_each([(source, f"--crowd={size}", *routers[router]) for size in sizes])
        return dict(zip(sizes, results, strict=True))

    def served(router: str, size: int) -> float:
        return float(results[router][size]["served_per_second"])

    results = {router: sweep(router, CROWDS[name]) for router in routers}
    knee = max(CROWDS[name], key=lambda size: served(UNGATED, size))
    for router in routers:
        results[router] |= sweep(router, (2 * knee, 3 * knee))
    sizes = sorted(results["auto"])
    chart = Chart(f"{name}: turns a second", "crowd", sizes, {r: [served(r, n) for n in sizes] for r in routers})
    report.add_table(chart.title, chart.rows())
    peak = max(max(line) for line in chart.lines.values())
    twice = results["auto"][2 * knee]
    report.add_target(
        f"{name} at a crowd of {2 * knee}, of the peak", 100 * served("auto", 2 * knee) / peak, "at least", 85, "%"
    )
    report.add_target(f"{name}: its longest time to a first token", twice["ttft_max_seconds"], "under", 300, " s")
    report.add_target(f"{name}: its failures", twice["failures"], "at most", 0)
    cost = max(1 - served("auto", size) / served(UNGATED, size) for size in sizes if size < knee)
    report.add_target(f"{name}: the gate's greatest cost below the knee", 100 * cost, "under", 1, "%")
    return chart


def _goodput(workload: str, seed: int) -> float:
    return float(
        simulate(f"--workload={workload}", "--policy=auto", f"--seed={seed}")["goodput"]["requests_per_second"]
    )


def _at(workload: str, goodput: float, multiple: float) -> list[str]:
    return [
        f"--workload={workload}",
        f"--rate={multiple * goodput}",
        f"--requests={round(REQUESTS * max(multiple, 1))}",
    ]


def slo(seed: int, quick: bool, report: Report) -> list[Chart]:
    routers = _routers({"auto, slo": ["--enforce-slo"], "auto": []}, seed, quick)
    multiples = (1, 2) if quick else (0.5, 0.8, 1, 1.25, 1.5, 2, 3)
    charts = []
    for workload in SLO_WORKLOADS:
        progress(f"slo: {workload}")
        goodput = _goodput(workload, seed)
        lines = {}
        for router, flags in routers.items():
            results = simulate_each([[*_at(workload, goodput, multiple), *flags] for multiple in multiples])
            lines[router] = [each["requests_per_second"] * each["attainment"] for each in results]
        charts.append(Chart(f"{workload}: requests a second inside the SLO", "x goodput", multiples, lines))
        report.add_table(charts[-1].title, charts[-1].rows())
        kept = 100 * lines["auto, slo"][multiples.index(2)] / goodput
        report.add_target(
            f"{workload} at twice its goodput of {goodput:.3g}, inside the SLO", kept, "at least", 90, "%"
        )
    return charts


def queue(seed: int, report: Report) -> None:
    progress("queue: aws")
    goodput = _goodput("aws", seed)
    load = [*_at("aws", goodput, 2), "--policy=auto", f"--seed={seed}"]
    limits = [(places, seconds) for places in (8, 24, 64) for seconds in (1, 30)]
    runs = [[*load, f"--max-in-flight={n}", f"--queue-timeout={s}"] for n, s in limits]
    rows: list[Row] = [
        {
            "max_in_flight": places,
            "queue_timeout_s": seconds,
            "hit_percent": 100 * result["hit_rate"],
            "served_per_s": result["served_per_second"],
        }
        for (places, seconds), result in zip(limits, simulate_each(runs), strict=True)
    ]
    report.add_table("aws at twice its goodput, through the queue", rows)
    lowest = min(float(row["hit_percent"]) for row in rows)
    report.add_target("lowest hit rate while requests queue", lowest, "at least", 85, "%")
