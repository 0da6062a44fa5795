"""CPU time and latency of fully routed requests, against an nginx that only forwards them, and their instructions.

docs/benchmarks/overhead.md has the method.
"""

import itertools
import json
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import callgrind
from chat_bodies import SHARED_SHARE, write_bodies
from harness import processes
from harness.ports import HOST, free_port, free_ports, is_listening
from nginx import nginx
from report import Report, Row, argument_parser, progress

REPLICAS = 4
ROUNDS, QUICK_ROUNDS = 15, 3
ROUND_TIMEOUT_S = 120
ADDED_LATENCY_MS_MAX = 0.2
WRK_SCRIPT = Path(__file__).parent / "load" / "wrk.lua"
FLEET_CACHE_BYTES = REPLICAS * 768_000 * 4  # as load/engine.cpp declares it
SETTLE_S = 0.3  # for work that the gateway does after the reply

# For one request or event of the release build. Raise one only for something that is worth it.
INSTRUCTION_BUDGETS = {
    "instructions-2kb": 77_000,
    "instructions-32kb": 153_000,
    "instructions-event": 6_600,
}


@dataclass(frozen=True)
class Case:
    name: str
    body_bytes: int
    prefixes: int
    connections: int
    requests_each: int
    cpu_ratio_max: float | None = None  # a case without one measures latency or instructions
    events_each: int = 0
    one_core: bool = False
    wrk: bool = False  # a round lasts a second, whatever `requests_each` says
    http2: bool = False  # h2load sends one body again and again, and each "connection" is a stream

    @property
    def units(self) -> int:
        return self.connections * self.requests_each * (self.events_each or 1)


CASES = [
    Case("2kb", 2_000, prefixes=256, connections=8, requests_each=1000, cpu_ratio_max=1.25),
    Case("32kb", 32_000, prefixes=64, connections=8, requests_each=500, cpu_ratio_max=1.5),
    Case("400kb", 400_000, prefixes=8, connections=8, requests_each=80, cpu_ratio_max=1.75),
    Case("wrk-2kb", 2_000, prefixes=256, connections=32, requests_each=0, cpu_ratio_max=1.25, wrk=True),
    Case("wrk-32kb", 32_000, prefixes=64, connections=32, requests_each=0, cpu_ratio_max=1.5, wrk=True),
    Case("wrk-400kb", 400_000, prefixes=8, connections=32, requests_each=0, cpu_ratio_max=1.75, wrk=True),
    Case("http2-2kb", 2_000, prefixes=1, connections=32, requests_each=250, cpu_ratio_max=math.inf, http2=True),
    Case("http2-32kb", 32_000, prefixes=1, connections=32, requests_each=125, cpu_ratio_max=math.inf, http2=True),
    Case("event", 2_000, prefixes=256, connections=48, requests_each=1, cpu_ratio_max=1.1, events_each=150),
    Case("latency", 32_000, prefixes=64, connections=1, requests_each=1000),
    Case("latency-one-core", 32_000, prefixes=64, connections=1, requests_each=1000, one_core=True),
    Case("instructions-2kb", 2_000, prefixes=256, connections=1, requests_each=1000),
    Case("instructions-32kb", 32_000, prefixes=64, connections=1, requests_each=500),
    Case("instructions-event", 2_000, prefixes=1, connections=8, requests_each=1, events_each=200),
]


@dataclass(frozen=True)
class Server:
    name: str
    port: int
    pid: int


@dataclass(frozen=True)
class Sample:
    cpu_us: float  # the server's, for each request or event
    latency_us: float
    warm_share: float | None  # h2load does not tell
    reads: float | None = None  # the client's, for each request or event; wrk does not tell


Rounds = Sequence[dict[str, Sample]]  # each round's samples, by server


def program(name: str) -> Path:
    path = processes.binary().parent / "bench" / "load" / name
    if not path.is_file():
        raise processes.ProcessError(f"{path} is missing: ./run bench overhead builds it")
    return path


def cpu_ns(pid: int) -> int:
    """User and kernel time of all threads, from the scheduler's own nanosecond count."""
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in Path(f"/proc/{pid}/task").iterdir())


@contextmanager
def children_on(cores: set[int]) -> Iterator[None]:
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def start_engines(stack: ExitStack) -> tuple[processes.Process, list[int]]:
    ports = free_ports(REPLICAS)
    engines = stack.enter_context(processes.process([program("bench_engine"), *ports]))
    engines.wait_for(lambda: all(map(is_listening, ports)), "the engines listened")
    return engines, ports


def start_servers(stack: ExitStack, case: Case, config: str | None = None) -> tuple[list[Server], processes.Gateway]:
    """Both proxies share one core, since only one is busy at a time. Client and engines get the others."""
    proxy_core = {max(os.sched_getaffinity(0))}
    other_cores = os.sched_getaffinity(0) - proxy_core
    stack.enter_context(children_on(other_cores if other_cores and not case.one_core else proxy_core))
    engines, ports = start_engines(stack)
    nginx_port = free_port()
    with children_on(proxy_core):
        forwarder = stack.enter_context(nginx(nginx_port, ports, http2=case.http2))
        urls = [f"http://{HOST}:{port}" for port in ports]
        gateway = stack.enter_context(processes.gateway(urls, "--threads", 1, "--policy", "auto", config=config))
    servers = [
        Server("nginx", nginx_port, forwarder.popen.pid),
        Server("warmroute", gateway.port, gateway.process.popen.pid),
    ]
    if case.cpu_ratio_max is None:
        servers.append(Server("direct", ports[0], engines.popen.pid))
    return servers, gateway


def sample(case: Case, server: Server, bodies: Sequence[Path], seed: int) -> Sample:
    plan = [server.port, case.connections, case.requests_each, case.events_each, seed]
    command = [str(part) for part in (program("bench_client"), *plan, *bodies)]
    before_ns = cpu_ns(server.pid)
    seen = json.loads(subprocess.check_output(command, timeout=ROUND_TIMEOUT_S))
    cpu_us = (cpu_ns(server.pid) - before_ns) / 1000
    return Sample(cpu_us / case.units, seen["median_us"], seen["warm"] / seen["requests"], seen["reads"] / case.units)


def sample_with_wrk(case: Case, server: Server, bodies: Sequence[Path], seed: int) -> Sample:
    options = ["--threads", 1, "--connections", case.connections, "--duration", "1s", "--script", WRK_SCRIPT]
    command = [str(part) for part in ("wrk", *options, f"http://{HOST}:{server.port}", "--", seed, *bodies)]
    before_ns = cpu_ns(server.pid)
    seen = json.loads(subprocess.check_output(command, timeout=ROUND_TIMEOUT_S).splitlines()[-1])
    cpu_us = (cpu_ns(server.pid) - before_ns) / 1000
    if seen["failed"] or not seen["requests"]:
        raise processes.ProcessError(f"{server.name} did not answer every request with 200, so the run is void: {seen}")
    return Sample(cpu_us / seen["requests"], seen["median_us"], seen["warm"] / seen["requests"])


def sample_with_h2load(case: Case, server: Server, bodies: Sequence[Path], _seed: int) -> Sample:
    load = ["--requests", case.units, "--clients", 4, "--max-concurrent-streams", case.connections // 4]
    headers = ["content-type: application/json", "x-bench-prefix: 0", f"x-bench-shared-bytes: {case.body_bytes}"]
    request = ["--data", bodies[0], *(f"--header={header}" for header in headers)]
    command = [str(part) for part in ("h2load", *load, *request, f"http://{HOST}:{server.port}/v1/chat/completions")]
    before_ns = cpu_ns(server.pid)
    seen = subprocess.check_output(command, timeout=ROUND_TIMEOUT_S, text=True)
    cpu_us = (cpu_ns(server.pid) - before_ns) / 1000
    if not re.search(rf"status codes: {case.units} 2xx", seen):
        raise processes.ProcessError(f"{server.name} did not answer every request with 200, so the run is void: {seen}")
    return Sample(cpu_us / case.units, latency_us=0, warm_share=None)


def measure(case: Case, rounds: int) -> Rounds:
    """Each round has one sample from each server. The order turns, and the first round only warms up."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="warmroute-bodies-")))
        bodies = write_bodies(folder, case.prefixes, case.body_bytes, stream=case.events_each > 0)
        servers, gateway = start_servers(stack, case)
        progress(f"{case.name}: {rounds} rounds; the gateway is process {gateway.process.popen.pid}")
        orders = itertools.cycle(itertools.permutations(servers))
        take = sample_with_wrk if case.wrk else sample_with_h2load if case.http2 else sample
        samples = [{s.name: take(case, s, bodies, seed) for s in next(orders)} for seed in range(rounds + 1)]
        require_full_routing(gateway)
    return samples[1:]


def count_instructions(case: Case, profiles: Path | None) -> Row:
    """The case's run less one of a tenth of its length, so that connecting, and a stream's request, drop out."""
    short = replace(case, requests_each=max(1, case.requests_each // 10), events_each=case.events_each // 10)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="warmroute-bodies-")))
        bodies = write_bodies(folder, case.prefixes, case.body_bytes, stream=case.events_each > 0)
        counter = callgrind.Callgrind(folder)
        urls = [f"http://{HOST}:{port}" for port in start_engines(stack)[1]]
        flags = ["--threads", 1, "--policy", "auto", "--probe-interval", "1h", "--shutdown-delay", "0s"]
        gateway = stack.enter_context(processes.gateway(urls, *flags, env=callgrind.ENVIRONMENT, under=counter.command))
        server = Server("warmroute", gateway.wait_until_all_usable().port, gateway.process.popen.pid)
        progress(f"{case.name}: under callgrind")
        if not case.events_each:
            fill_caches(case, server, bodies)
        counter.start(server.pid)
        counts = []
        for seed, run in enumerate((short, short, case), start=1):  # the first only warms up
            sample(run, server, bodies, seed)
            time.sleep(SETTLE_S)
            counts.append(counter.take(server.pid))
        require_full_routing(gateway)
        if profiles:
            profiles.mkdir(parents=True, exist_ok=True)
            progress(f"{case.units} of them are in {shutil.copy(counter.last_dump, profiles / f'{case.name}.out')}")
    _, few, many = counts
    units = case.units - short.units
    return {
        "case": case.name,
        "instructions": round((many.instructions - few.instructions) / units),
        "allocations": (many.allocations - few.allocations) / units,
        "system_calls": (many.system_calls - few.system_calls) / units,
    }


def fill_caches(case: Case, server: Server, bodies: Sequence[Path]) -> None:
    """From then on the index forgets as much as it learns, as in a gateway that has run for a while."""
    requests = FLEET_CACHE_BYTES / (case.body_bytes * (1 - SHARED_SHARE))
    sample(replace(case, connections=8, requests_each=round(requests / 8)), server, bodies, 0)


def require_full_routing(gateway: processes.Gateway) -> None:
    metrics = gateway.metrics()
    if metrics.total("warmroute_unreadable_requests_total") or not metrics.total("warmroute_cached_tokens_total"):
        raise processes.ProcessError("the gateway did not read every prompt and its usage, so the figures are void")


def cpu_ratios(rounds: Rounds) -> list[float]:
    return [samples["warmroute"].cpu_us / samples["nginx"].cpu_us for samples in rounds]


def cpu_row(case: Case, rounds: Rounds) -> Row:
    ratios = cpu_ratios(rounds)
    shares = [share for samples in rounds if (share := samples["warmroute"].warm_share) is not None]
    return {
        "case": case.name,
        "nginx_us": median(samples["nginx"].cpu_us for samples in rounds),
        "warmroute_us": median(samples["warmroute"].cpu_us for samples in rounds),
        "ratio": median(ratios),
        "lowest_ratio": min(ratios),
        "highest_ratio": max(ratios),
        "warm_percent": 100 * median(shares) if shares else "-",
        "nginx_reads": median_reads(rounds, "nginx"),
        "warmroute_reads": median_reads(rounds, "warmroute"),
    }


def median_reads(rounds: Rounds, proxy: str) -> float | str:
    reads = [count for samples in rounds if (count := samples[proxy].reads) is not None]
    return median(reads) if reads else "-"


def added_ms(rounds: Rounds, proxy: str) -> float:
    return median(samples[proxy].latency_us - samples["direct"].latency_us for samples in rounds) / 1000


def latency_row(case: Case, rounds: Rounds) -> Row:
    return {
        "case": case.name,
        "direct_ms": median(samples["direct"].latency_us for samples in rounds) / 1000,
        "nginx_added_ms": added_ms(rounds, "nginx"),
        "warmroute_added_ms": added_ms(rounds, "warmroute"),
    }


def run_cases(cases: Sequence[Case], round_count: int, profiles: Path | None) -> Report:
    report = Report("overhead", f"real proxies before {REPLICAS} stand-in engines, medians of {round_count} rounds")
    cpu_rows, latency_rows, counted_rows = [], [], []
    for case in cases:
        if budget := INSTRUCTION_BUDGETS.get(case.name):
            counted_rows.append(row := count_instructions(case, profiles))
            report.add_target(case.name, int(row["instructions"]), "at most", budget)
            continue
        rounds = measure(case, max(1, round_count // 2) if case.wrk else round_count)
        if case.cpu_ratio_max is None:
            latency_rows.append(latency_row(case, rounds))
            added = added_ms(rounds, "warmroute")
            report.add_target(f"added to the median, {case.name}", added, "under", ADDED_LATENCY_MS_MAX, " ms")
        else:
            cpu_rows.append(cpu_row(case, rounds))
            ratio = median(cpu_ratios(rounds))
            if math.isfinite(case.cpu_ratio_max):
                report.add_target(f"CPU against nginx, {case.name}", ratio, "at most", case.cpu_ratio_max, "x")
    report.add_table("cpu", cpu_rows)
    report.add_table("latency", latency_rows)
    report.add_table("counts", counted_rows)
    return report


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--case", action="append", choices=[case.name for case in CASES], help="run only this case")
    parser.add_argument("--rounds", type=int, help=f"default {ROUNDS}, and half for wrk; more give a profiler time")
    parser.add_argument("--profiles", type=Path, metavar="FOLDER", help="keep callgrind's output there")
    options = parser.parse_args()
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    cases = [case for case in CASES if not options.case or case.name in options.case]
    rounds = options.rounds or (QUICK_ROUNDS if options.quick else ROUNDS)
    return run_cases(cases, rounds, options.profiles).finish(options.json)


if __name__ == "__main__":
    sys.exit(main())
