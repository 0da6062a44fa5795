"""The cache benchmark's cases for prefixes kept warm: the simulator, and a real llama.cpp server."""

import json
import subprocess
from typing import Any

from harness.chat import Json, ask, message
from harness.llama import llama
from harness.llama_models import tiny_model
from harness.ports import free_port
from harness.processes import Gateway, binary, gateway, wait_until
from report import Report, Row, progress
from routing_cases import BUILTINS

QUICK_WORKLOADS = ("mixed", "rag")
SYSTEM = message("system", " ".join(f"Rule {number} is to be kind." for number in range(40)))


def simulate(workload: str, seed: int, *flags: str) -> dict[str, Any]:
    command = [str(binary()), "simulate", "--json", "--policy=auto", "--no-sizing", f"--workload={workload}"]
    report = json.loads(subprocess.check_output([*command, f"--seed={seed}", *flags]))
    return {**report, **report["policies"][0], "asked_per_second": report["requests_per_second"]}


def warming(quick: bool, seed: int, report: Report) -> None:
    rows: dict[str, dict[str, Any]] = {}
    for workload in QUICK_WORKLOADS if quick else BUILTINS:
        progress(f"warming: {workload}")
        plain = simulate(workload, seed)
        warm = simulate(workload, seed, "--keep-warm", f"--rate={plain['asked_per_second']}")
        goodput, warm_goodput = (run["goodput"]["requests_per_second"] for run in (plain, warm))
        rows[workload] = {
            "workload": workload,
            "hit_percent": 100 * plain["hit_rate"],
            "pooled_lru_percent": 100 * plain["pooled_hit_rate"],
            "warm_hit_percent": 100 * warm["hit_rate"],
            "goodput": goodput,
            "warm_goodput": warm_goodput,
            "extra_requests_percent": 100 * warm["warming_requests"] / warm["requests"],
        }
    report.add_table("warming (simulator)", list(rows.values()))
    mixed = rows.pop("mixed")
    gained, over_pooled = (mixed["warm_hit_percent"] - mixed[key] for key in ("hit_percent", "pooled_lru_percent"))
    report.add_target("net hit rate that warming adds on mixed", gained, "at least", 8, " points")
    report.add_target("a pooled LRU's lead over warming on mixed", -over_pooled, "under", 0, " points")
    lost = max(100 * (1 - row["warm_goodput"] / row["goodput"]) for row in rows.values())
    report.add_target("most goodput that warming costs another workload", lost, "at most", 2, "%")


def loaded_on(front: Gateway) -> list[str]:
    return list(front.status()["pools"][0]["warming"]["declared"][0]["loaded_on"])


def first_hit_percent_after_restart(warm: list[Json]) -> float:
    model, port = tiny_model(), free_port()
    pool = {"name": "chat", "backends": [f"http://127.0.0.1:{port}"], "warm": warm}
    with gateway(config=json.dumps({"probe_interval": "200ms", "pools": [pool]}), ready=False) as front:
        for question in ("Who are you?", "What is the time?"):
            with llama(model, "tiny", port=port):
                wait_until(lambda: front.is_ready() and (not warm or loaded_on(front)), "the replica to be ready")
                answer = ask(front.port, SYSTEM, question, model="tiny")
            wait_until(lambda: not front.is_ready() and not (warm and loaded_on(front)), "the replica to be missed")
    return 100 * answer.cached_tokens / answer.prompt_tokens


def restart(_quick: bool, _seed: int, report: Report) -> None:
    progress("restart: llama.cpp")
    plain = first_hit_percent_after_restart([])
    warm = first_hit_percent_after_restart([{"model": "tiny", "messages": [SYSTEM]}])
    rows: list[Row] = [
        {"prefix": "not declared", "cached_percent": plain},
        {"prefix": "declared", "cached_percent": warm},
    ]
    report.add_table("first request after a restart (real llama.cpp)", rows)
    report.add_target("cached of the first request after a restart, llama.cpp", warm, "at least", 90, "%")


CASES = {"warming": warming, "restart": restart}
