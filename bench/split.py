"""Goodput of a plain fleet, and of a split one under each rule, with an SLO on the first token and on each token.

docs/benchmarks/split.md has the method.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from statistics import median

from harness import processes
from harness.chat import ask, words
from overhead import cpu_ns
from overload_simulated import simulate
from report import Report, Row, argument_parser, progress

RULES = ("always", "llm-d", "dynamo", "auto")
PARTS = ("simulator", "emulator", "resuming")
REPLICAS = 8
EMULATOR_SPEED = 10
EMULATED_REQUESTS = 1200


@dataclass(frozen=True)
class Case:
    workload: str
    first_token_s: float
    per_token_s: float
    transfer_s: float = 5e-6

    def __str__(self) -> str:
        link = "" if self.transfer_s == Case.transfer_s else ", slow link"
        return f"{self.workload}, {self.first_token_s:g} s and {1000 * self.per_token_s:g} ms{link}"


CASES = [
    Case("reports", 2, 0.05),
    Case("reports", 2, 0.02),
    Case("reports", 2, 0.015),
    Case("reports", 2, 0.02, transfer_s=1e-4),
    Case("unshared", 2, 0.02),
    Case("mixed", 2, 0.025),
    Case("tenants", 2, 0.025),
    # These had no say in the constants.
    Case("reports", 1, 0.03),
    Case("reports", 5, 0.02),
    Case("rag", 2, 0.02),
    Case("fanout", 2, 0.02),
]


def goodput(case: Case, seed: int, policy: str, *more: str) -> float:
    slo = [f"--slo-ttft={case.first_token_s}", f"--slo-per-token={case.per_token_s}"]
    flags = [
        f"--workload={case.workload}",
        f"--transfer-seconds={case.transfer_s}",
        "--requests=6000",
        f"--seed={seed}",
    ]
    return float(simulate(*slo, *flags, f"--policy={policy}", *more)["goodput"]["requests_per_second"])


def simulate_case(case: Case, seed: int, report: Report) -> Row:
    """Each rule gets the ratio of replicas that suits it best."""
    progress(f"simulating {case}")
    best = {"plain": (goodput(case, seed, "auto"), 0)}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for rule in RULES:
            runs = {
                n: pool.submit(goodput, case, seed, f"split-{rule}", f"--prefill-replicas={n}")
                for n in range(1, REPLICAS)
            }
            best[rule] = max((run.result(), n) for n, run in runs.items())
    others = max(rate for name, (rate, _) in best.items() if name != "auto")
    report.add_target(f"{case}: of the best other", best["auto"][0] / others, "at least", 0.97, "x")
    return {"case": str(case)} | {name: f"{rate:.3g}" + (f" ({n})" if n else "") for name, (rate, n) in best.items()}


def simulate_pulls(seed: int) -> list[Row]:
    cases = [Case(workload, 2, 0.05) for workload in ("aws", "rag", "tenants", "fanout")]
    return [
        {
            "workload": case.workload,
            "without": goodput(case, seed, "auto"),
            "pulling": goodput(case, seed, "auto", "--pull-prefixes"),
        }
        for case in cases
    ]


def emulate(case: Case, rate: float, prefills: int, rule: str, seed: int) -> float:
    """Requests a second inside the SLO, in the model's time."""
    with processes.emulator(REPLICAS, "--speed", EMULATOR_SPEED) as fleet:
        roles = ["prefill"] * prefills + ["decode" if prefills else "both"] * (REPLICAS - prefills)
        pool = {
            "name": "split",
            "split": rule,
            "backends": [{"url": url, "role": role} for url, role in zip(fleet.urls, roles, strict=True)],
        }
        with processes.gateway(config=json.dumps({"pools": [pool]})) as gateway:
            slo = [
                f"--slo-ttft={case.first_token_s / EMULATOR_SPEED}",
                f"--slo-per-token={case.per_token_s / EMULATOR_SPEED}",
            ]
            load = [
                f"--workload={case.workload}",
                f"--rate={rate}",
                f"--requests={EMULATED_REQUESTS}",
                f"--speed={EMULATOR_SPEED}",
            ]
            command = [
                str(processes.binary()),
                "replay",
                "--json",
                f"--url={gateway.wait_until_all_usable().url}",
                f"--seed={seed}",
            ]
            result = json.loads(subprocess.check_output([*command, *slo, *load], stderr=subprocess.DEVNULL))
    return rate * float(result["policies"][0]["attainment"])


def emulate_case(case: Case, rate: float, prefills: int, seed: int, report: Report) -> Row:
    progress(f"emulating {case}")
    rates = {"plain": emulate(case, rate, 0, "auto", seed)} | {
        rule: emulate(case, rate, prefills, rule, seed) for rule in RULES
    }
    others = max(value for name, value in rates.items() if name != "auto")
    report.add_target(f"emulated {case}: of the best other", rates["auto"] / others, "at least", 0.97, "x")
    return {"case": str(case), "offered": rate, "prefill_replicas": prefills, **rates}


def resuming_cost(report: Report) -> None:
    """Two gateways take turns, each with 32 streams of 200 tokens after prompts of 1,000."""
    with ExitStack() as stack:
        urls = stack.enter_context(processes.emulator(2)).urls
        gateways = [
            stack.enter_context(processes.gateway(urls, "--threads", 1, *flags))
            for flags in ([], ["--resume-streams=true"])
        ]
        pool = stack.enter_context(ThreadPoolExecutor(32))

        def cpu_of(gateway: processes.Gateway) -> int:
            before = cpu_ns(gateway.process.popen.pid)
            list(pool.map(lambda seed: ask(gateway.port, words(seed, 1000), max_tokens=200), range(32)))
            return cpu_ns(gateway.process.popen.pid) - before

        rounds = [[cpu_of(gateway) for gateway in gateways] for _ in range(8)][1:]
    ratios = [resuming / plain for plain, resuming in rounds]
    report.add_table(
        "CPU time of a resumable stream over another",
        [{"median": median(ratios), "lowest": min(ratios), "highest": max(ratios)}],
    )


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--seed", type=int, default=2, help="of the workloads; constants were chosen on 1")
    parser.add_argument("--part", action="append", choices=PARTS, help="run only this part")
    options = parser.parse_args()
    parts = options.part or PARTS
    report = Report(
        "split", "the simulator, and the real gateway before emulated replicas; the peers' rules are re-implemented"
    )
    if "simulator" in parts:
        rows = [simulate_case(case, options.seed, report) for case in CASES[: 2 if options.quick else None]]
        report.add_table("simulator: goodput, and the prefill replicas of eight that give it", rows)
        report.add_table("simulator: goodput with prefixes pulled", simulate_pulls(options.seed))
    if "emulator" in parts:
        loads = [(CASES[1], 16.0, 5), (CASES[0], 18.0, 4)][: 1 if options.quick else None]
        report.add_table(
            "emulator: requests a second inside the SLO", [emulate_case(*load, options.seed, report) for load in loads]
        )
    if "resuming" in parts:
        resuming_cost(report)
    return report.finish(options.json)


if __name__ == "__main__":
    sys.exit(main())
