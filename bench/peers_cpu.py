"""Each router's CPU time for a plain 32 KB chat request, measured as in the overhead benchmark."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from chat_bodies import write_bodies
from harness import processes
from overhead import Case, sample
from peers_routers import NGINX, SMG, VLLM_ROUTER, WARMROUTE, Contender, started
from peers_workloads import REPLICAS
from report import Report, Row, progress

CASE = Case("32kb", 32_000, prefixes=64, connections=8, requests_each=25)
CACHE_TOKENS = 768_000
SHARE_MAX = 1 / 3
# These two read no prompt, and so show the least that each router can cost.
BLIND = [Contender(router, "round_robin", "--policy round_robin") for router in ("smg", "vllm-router")]


def compare_cpu(round_count: int, report: Report) -> None:
    progress(f"CPU: {round_count} rounds")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="warmroute-bodies-")))
        bodies = write_bodies(folder, CASE.prefixes, CASE.body_bytes, stream=False)
        servers = []
        for contender in [WARMROUTE, SMG, VLLM_ROUTER, *BLIND, NGINX]:
            flags = ("--model", "bench", "--cache-tokens", CACHE_TOKENS, "--speed", 10_000)
            fleet = stack.enter_context(processes.emulator(REPLICAS, *flags))
            servers.append(stack.enter_context(started(contender, fleet, CACHE_TOKENS)))
        rounds = []
        for seed in range(round_count + 1):
            rounds.append({server.name: sample(CASE, server, bodies, seed).cpu_us for server in servers})
            servers.append(servers.pop(0))
    del rounds[0]  # it only warms up

    shares = {name: median(cpu_us[WARMROUTE.name] / cpu_us[name] for cpu_us in rounds) for name in rounds[0]}
    rows: list[Row] = [
        {"router": name, "cpu_us": median(cpu_us[name] for cpu_us in rounds), "warmroute_percent": 100 * share}
        for name, share in shares.items()
    ]
    report.add_table("cpu", sorted(rows, key=lambda row: row["cpu_us"]))
    for peer in (SMG, VLLM_ROUTER):
        report.add_target(f"CPU against {peer.router}", shares[peer.name], "at most", SHARE_MAX, "x")
