"""Whether a huge body, a large fleet or a scrape holds up the gateway.

docs/benchmarks/stalls.md has the method.
"""

import http.client
import json
import resource
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import median

from harness import processes
from harness.chat import Json, chat_body
from harness.client import Client
from harness.ports import HOST, free_port, is_listening
from harness.processes import Gateway, ProcessError, http_get, wait_until
from overhead import cpu_ns
from report import Report, Row, argument_parser, progress
from stalls_bodies import HEADERS, KEY, SHAPES, Shape

PARTS = ("bodies", "growth", "scrapes")
GAP_MS_MAX = 50
GROWTH_MAX = 2.0  # of the CPU time for each replica. A cost that grows with the square gives 8 or 10
METRICS_MB_MAX = 10
PROBE_MS_MAX = 50

TIMEOUT_S = 120.0
AFTERMATH_S = 0.2  # freeing a body may stall the loop too
FLEET = Path(__file__).parent / "load" / "fleet.py"


@dataclass(frozen=True)
class Fleet:
    port: int

    def urls(self, count: int, adapters: str = "") -> list[str]:
        return [f"http://{HOST}:{self.port}/{number}/{adapters}".rstrip("/") for number in range(count)]

    def listed(self) -> int:
        return int(http_get(self.port, "/listed")[1])


@dataclass(frozen=True)
class Cost:
    cpu_s: float
    unknown_lists: int


@contextmanager
def start_fleet() -> Iterator[Fleet]:
    port = free_port()
    with processes.process([sys.executable, FLEET, port]) as running:
        running.wait_for(lambda: is_listening(port), "the engines listened")
        yield Fleet(port)


def send(port: int, request: bytes) -> None:
    with closing(Client(port, TIMEOUT_S)) as client:
        client.write(request)
        reply = client.read_reply()
    if reply.status != 200:
        raise ProcessError(f"a request failed, so the run is void: {reply.start_line} {reply.body[:300]!r}")


def longest_gap_ms(gateway: Gateway, request: bytes | None) -> float:
    def pass_body() -> None:
        if request:
            send(gateway.port, request)
        time.sleep(AFTERMATH_S)

    with closing(Client(gateway.port, TIMEOUT_S)) as steady, ThreadPoolExecutor() as thread:
        steady.send(chat_body(model="bench", stream=True), headers=[HEADERS[0], ("x-bench-events", "1000000")])
        steady.read_head()
        steady.read_through()
        arrivals = [time.perf_counter()]
        passing = thread.submit(pass_body)
        while not passing.done():
            steady.read_through()
            arrivals.append(time.perf_counter())
        passing.result()
    return 1000 * max(later - earlier for earlier, later in pairwise(arrivals))


def gaps_row(name: str, shape: Shape | None, fleet: Fleet, rounds: int) -> Row:
    request, settings, pool = (shape.request(), shape.settings, shape.pool) if shape else (None, {}, {})
    config = json.dumps({"threads": 1, "pools": [{"name": "default", "backends": fleet.urls(2), **pool}], **settings})
    gaps = []
    for _ in range(rounds):
        with processes.gateway(config=config, env={"KEY": KEY}) as gateway:
            gaps.append(longest_gap_ms(gateway.wait_until_all_usable(), request))
    return {"body": name, "longest_gap_ms": median(gaps), "in_the_worst_round_ms": max(gaps)}


def measure_bodies(report: Report, quick: bool) -> None:
    with start_fleet() as fleet:
        rows = [gaps_row(name, shape, fleet, 1 if quick else 3) for name, shape in {"none": None, **SHAPES}.items()]
    report.add_table("bodies", rows)
    for row in rows[1:]:
        report.add_target(f"longest gap, {row['body']}", float(row["longest_gap_ms"]), "under", GAP_MS_MAX, " ms")


def cpu_s_once_quiet(gateway: Gateway) -> float:
    """Asking the gateway whether it is done would add to its CPU time."""
    pid = gateway.process.popen.pid

    def is_quiet() -> bool:
        before_ns = cpu_ns(pid)
        time.sleep(0.6)
        return cpu_ns(pid) - before_ns < 10_000_000

    wait_until(is_quiet, "the gateway to fall idle", TIMEOUT_S)
    return cpu_ns(pid) / 1e9


def unknown_lists(gateway: Gateway, count: int) -> int:
    """A gateway that is held up for long lets its own probes time out."""
    return count - sum(replica["state"] == "up" and bool(replica["models"]) for replica in gateway.replicas().values())


def start_and_reload(count: int, adapters: str) -> dict[str, Cost]:
    """The reload adds one replica."""
    with start_fleet() as fleet, tempfile.NamedTemporaryFile(suffix=".yaml") as file:

        def write_settings(replicas: int) -> None:
            pool = {"name": "default", "backends": fleet.urls(replicas, adapters)}
            Path(file.name).write_text(json.dumps({"threads": 1, "probe_interval": "1h", "pools": [pool]}))

        def cost_of_knowing(replicas: int, before_s: float = 0) -> Cost:
            gateway.process.wait_for(lambda: fleet.listed() == replicas, "every list was asked for", TIMEOUT_S)
            return Cost(cpu_s_once_quiet(gateway) - before_s, unknown_lists(gateway, replicas))

        write_settings(count)
        with processes.gateway((), "--config", file.name, ready=False) as gateway:
            start = cost_of_knowing(count)
            before_s = cpu_s_once_quiet(gateway)
            write_settings(count + 1)
            gateway.process.popen.send_signal(signal.SIGHUP)
            return {"start": start, "reload": cost_of_knowing(count + 1, before_s)}


def measure_growth(report: Report, quick: bool) -> None:
    rows: list[Row] = []
    for adapters, few, most in (("same", 20, 200), ("different", 20, 200), ("", 500, 4000)):
        many = most // 2 if quick else most
        small, large = start_and_reload(few, adapters), start_and_reload(many, adapters)
        fleet = f"{adapters} adapters" if adapters else "plain backends"
        for step in small:
            small_s, large_s = small[step].cpu_s, large[step].cpu_s
            unknown = small[step].unknown_lists + large[step].unknown_lists
            figures: Row = {"few": few, "few_cpu_s": small_s, "many": many, "many_cpu_s": large_s}
            rows.append({"fleet": fleet, "step": step, **figures, "unknown_lists": unknown})
            name = f"CPU for each replica, many over few: {step}, {fleet}"
            report.add_target(name, (large_s / many) / (small_s / few), "at most", GROWTH_MAX, "x")
    report.add_table("growth", rows)
    report.add_target("lists left unknown", max(int(row["unknown_lists"]) for row in rows), "at most", 0)


def scrape_bytes(gateway: Gateway) -> int:
    with closing(http.client.HTTPConnection(HOST, gateway.admin_port, timeout=TIMEOUT_S)) as connection:
        connection.request("GET", "/metrics")
        reply = connection.getresponse()
        if reply.status != 200:
            raise ProcessError(f"/metrics answered {reply.status}, so the run is void")
        return sum(map(len, iter(lambda: reply.read(1 << 18), b"")))


def probe_ms(gateway: Gateway, path: str) -> float:
    start = time.perf_counter()
    if (status := gateway.admin(path)[0]) != 200:
        raise ProcessError(f"{path} answered {status}, so the run is void")
    return 1000 * (time.perf_counter() - start)


def scrapes_row(gateway: Gateway, scrapes: int) -> Row:
    def probe_while_scraped(path: str) -> float:
        slowest_ms = probe_ms(gateway, path)
        while not scraping.done():
            time.sleep(0.005)
            slowest_ms = max(slowest_ms, probe_ms(gateway, path))
        return slowest_ms

    with ThreadPoolExecutor(3) as threads:
        start = time.perf_counter()
        scraping = threads.submit(lambda: max(scrape_bytes(gateway) for _ in range(scrapes)))
        healthz_ms, readyz_ms = threads.map(probe_while_scraped, ("/healthz", "/readyz"))
        return {
            "metrics_mb": scraping.result() / 1e6,
            "scrape_s": (time.perf_counter() - start) / scrapes,
            "healthz_ms": healthz_ms,
            "readyz_ms": readyz_ms,
        }


def scrape_fleet(pools: int, replicas_each: int, tenants: int, scrapes: int) -> Row:
    keys = {f"KEY_{number}": f"{KEY}-{number}" for number in range(tenants)}
    with start_fleet() as fleet:
        urls = fleet.urls(pools * replicas_each)
        settings: Json = {
            "threads": 1,
            "probe_interval": "1h",
            "pools": [{"name": f"pool-{number}", "backends": urls[number::pools]} for number in range(pools)],
        }
        if tenants:
            settings["tenants"] = [{"name": f"team-{number}", "api_key_env": name} for number, name in enumerate(keys)]
        with processes.gateway(config=json.dumps(settings), env=keys, ready=False) as gateway:
            gateway.process.wait_for(lambda: fleet.listed() == len(urls), "every list was asked for", TIMEOUT_S)
            wait_until(gateway.is_ready, "the gateway to be ready", TIMEOUT_S)
            if not tenants:  # with tenants, the queues are looked at all the time
                cpu_s_once_quiet(gateway)
            return {"replicas": len(urls), "pools": pools, "tenants": tenants, **scrapes_row(gateway, scrapes)}


def measure_scrapes(report: Report, quick: bool) -> None:
    scrapes = 1 if quick else 3
    rows = {
        "4,000 replicas": scrape_fleet(1, 4000, 0, scrapes),
        "tenants times pools": scrape_fleet(100, 2, 500, scrapes),
    }
    report.add_table("scrapes", list(rows.values()))
    for name, row in rows.items():
        report.add_target(f"/metrics, {name}", float(row["metrics_mb"]), "at most", METRICS_MB_MAX, " MB")
        slowest_ms = max(float(row["healthz_ms"]), float(row["readyz_ms"]))
        report.add_target(f"slowest probe, {name}", slowest_ms, "under", PROBE_MS_MAX, " ms")


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--part", action="append", choices=PARTS, help="run only this part")
    options = parser.parse_args()
    _, descriptors_max = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors_max, descriptors_max))
    report = Report("stalls", "the real gateway before stand-in engines")
    measures = dict(zip(PARTS, (measure_bodies, measure_growth, measure_scrapes), strict=True))
    for part in options.part or PARTS:
        progress(part)
        measures[part](report, options.quick)
    return report.finish(options.json)


if __name__ == "__main__":
    sys.exit(main())
