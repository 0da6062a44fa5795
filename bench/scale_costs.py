"""Memory, CPU time and Redis traffic, for each replica and for each request."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from harness import processes
from harness.chat import ask, words
from harness.redis import Redis, redis
from overhead import cpu_ns
from report import Report, Row, progress

FEW_REPLICAS, MANY_REPLICAS = 10, 210
IDLE_S = 6.0
CACHE_TOKENS = 768_000
FILL_REPLICAS = 4
CLIENTS = 8


def resident_bytes(gateway: processes.Gateway) -> int:
    status = Path(f"/proc/{gateway.process.popen.pid}/status").read_text()
    return 1024 * int(status.split("VmRSS:")[1].split()[0])


def idle(replicas: int) -> tuple[int, float]:
    """Resident bytes, and the share of a core that probes and metrics take."""
    with processes.emulator(replicas) as fleet, processes.gateway(fleet.urls, "--threads", 1) as gateway:
        gateway.wait_until_all_usable()
        before = cpu_ns(gateway.process.popen.pid)
        time.sleep(IDLE_S)
        return resident_bytes(gateway), (cpu_ns(gateway.process.popen.pid) - before) / 1e9 / IDLE_S


def redis_counts(server: Redis) -> tuple[int, int]:
    info = server.info()
    return int(info["total_net_input_bytes"]), int(info["total_net_output_bytes"])


def busy(tokens: int, requests: int) -> Row:
    """One gateway serves prompts that share nothing, which is the most to remember. Another only hears of them."""
    with ExitStack() as stack:
        server = stack.enter_context(redis())
        fleet = stack.enter_context(
            processes.emulator(FILL_REPLICAS, "--speed", 10_000, "--cache-tokens", CACHE_TOKENS)
        )
        serving, hearing = (
            stack.enter_context(
                processes.gateway(fleet.urls, "--threads", 1, "--redis", server.url)
            ).wait_until_all_usable()
            for _ in range(2)
        )
        pids = [each.popen.pid for each in (serving.process, hearing.process, server.process)]
        cpu_before, net_before, memory_before = (
            [cpu_ns(pid) for pid in pids],
            redis_counts(server),
            resident_bytes(hearing),
        )
        started = time.monotonic()
        with ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(lambda seed: ask(serving.port, words(seed, tokens)), range(requests)))
        rate = requests / (time.monotonic() - started)
        cpu_us = [(cpu_ns(pid) - before) / 1000 / requests for pid, before in zip(pids, cpu_before, strict=True)]
        received, sent = (after - before for after, before in zip(redis_counts(server), net_before, strict=True))
        return {
            "prompt_tokens": tokens,
            "requests_per_s": rate,
            "serving_cpu_us": cpu_us[0],
            "hearing_cpu_us": cpu_us[1],
            "redis_cpu_us": cpu_us[2],
            "to_redis_bytes": received / requests,
            "to_each_gateway_bytes": sent / len(pids[:2]) / requests,
            "index_kb_per_replica": hearing.status()["pools"][0]["index_bytes"] / FILL_REPLICAS / 1000,
            "growth_kb_per_replica": (resident_bytes(hearing) - memory_before) / FILL_REPLICAS / 1000,
        }


def run(quick: bool, report: Report) -> None:
    progress("costs: idle replicas")
    (few_bytes, few_cpu), (many_bytes, many_cpu) = idle(FEW_REPLICAS), idle(MANY_REPLICAS)
    added = MANY_REPLICAS - FEW_REPLICAS
    row: Row = {
        "gateway_mb": few_bytes / 1e6,
        "kb_per_replica": (many_bytes - few_bytes) / added / 1000,
        "cpu_us_per_replica_and_s": 1e6 * (many_cpu - few_cpu) / added,
    }
    report.add_table("idle", [row])
    progress("costs: requests")
    # Enough to fill the caches four times over, which is all that the index remembers.
    report.add_table(
        "per_request", [busy(tokens, 16 * CACHE_TOKENS // tokens // (10 if quick else 1)) for tokens in (2000, 32_000)]
    )
