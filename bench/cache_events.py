"""The cache benchmark's cases for KV events: each runs a gateway that subscribes against one that does not."""

import json
import math
import statistics
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from cache_chats import SYSTEM_PROMPTS, draw_chats, hold_chats
from harness import processes
from harness.chat import Answer, ask, hit_rate, message
from harness.ports import HOST, free_ports
from report import Report, Row, progress

REPLICAS = 4
BLOCK_TOKENS = 16
GPU_TOKENS = 24_000
CPU_TOKENS = 4 * GPU_TOKENS
TIER_SYSTEM_PROMPTS = 96  # more than the GPUs hold together, which is when a CPU tier is used
SPEED = 10
TIER_SPEED = 4  # two fleets run at once, and a busy processor would add to their times
LATENCY_SPEED = 1000  # leaves little but the gateway's own time
SUBSCRIBING_S = 0.3
BETWEEN_REQUESTS_S = 0.003  # keeps one gateway's background work out of the other's times
ADDED_LATENCY_MS_MAX = 0.1

# Whether others use the engines, and how many times larger the caches and the set of system prompts are.
TRAFFIC = {"only client": (False, 1), "other traffic": (True, 1), "other traffic, larger caches": (True, 8)}
SIDES = {"events": True, "no events": False}


@dataclass(frozen=True)
class Setup:
    gateway: processes.Gateway
    engine_ports: Sequence[int]


@contextmanager
def cold_setup(subscribe: bool, speed: float = SPEED, cpu_tokens: int = 0, scale: int = 1) -> Iterator[Setup]:
    """The replicas publish whether or not the gateway subscribes."""
    feeds = free_ports(REPLICAS)
    flags = ["--cache-tokens", scale * GPU_TOKENS, "--cpu-cache-tokens", cpu_tokens, "--speed", speed]
    with processes.emulator(REPLICAS, *flags, "--kv-events", f"{HOST}:{feeds[0]}") as fleet:
        backends = [
            {"url": url, "kv_events": f"tcp://{HOST}:{feed}"} if subscribe else {"url": url}
            for url, feed in zip(fleet.urls, feeds, strict=True)
        ]
        with processes.gateway(config=json.dumps({"pools": [{"name": "chat", "backends": backends}]})) as gateway:
            gateway.wait_until_all_usable()
            time.sleep(SUBSCRIBING_S)
            yield Setup(gateway, fleet.ports)


def percentile(values: Sequence[float], percent: int) -> float:
    return statistics.quantiles(values, n=100, method="inclusive")[percent - 1]


def run_chats(count: int, seed: int, subscribe: bool, other_traffic: bool, scale: int) -> list[Answer]:
    """Other traffic is as much again, with prompts of its own, sent straight to the engines."""
    ours = draw_chats(count, seed, SPEED, scale * SYSTEM_PROMPTS)
    theirs = draw_chats(count, ("other", seed), SPEED, scale * SYSTEM_PROMPTS) if other_traffic else []
    with cold_setup(subscribe, scale=scale) as setup, ThreadPoolExecutor(1) as pool:
        others = pool.submit(hold_chats, theirs, setup.engine_ports)
        answers = hold_chats(ours, [setup.gateway.port])
        others.result()
        return answers


def prediction(quick: bool, seed: int, report: Report) -> None:
    rows: list[Row] = []
    hit_percent = {}
    for traffic, (other_traffic, scale) in TRAFFIC.items():
        for side, subscribe in SIDES.items():
            progress(f"prediction: {traffic}, {side}")
            answers = run_chats(60 if quick else 800, seed, subscribe, other_traffic, scale)
            errors = [answer.expected_cached_tokens - answer.cached_tokens for answer in answers]
            within_percent = 100 * statistics.fmean(abs(error) <= BLOCK_TOKENS for error in errors)
            hit_percent[traffic, side] = 100 * hit_rate(answers)
            rows.append(
                {
                    "traffic": traffic,
                    "gateway": side,
                    "requests": len(answers),
                    "within_a_block_percent": within_percent,
                    "too_high_percent": 100 * statistics.fmean(error > BLOCK_TOKENS for error in errors),
                    "mean_error_tokens": statistics.fmean(map(abs, errors)),
                    "hit_percent": hit_percent[traffic, side],
                }
            )
            if subscribe:
                report.add_target(f"predictions within a block, {traffic}", within_percent, "at least", 99, "%")
    report.add_table("prediction", rows)
    lost_points = hit_percent["only client", "events"] - hit_percent["only client", "no events"]
    report.add_target("hit rate lost without events, only client", lost_points, "at most", 2, " points")


def latency(quick: bool, seed: int, report: Report) -> None:
    progress("latency: the same requests to both gateways in turn")
    times_ms: dict[str, list[float]] = {side: [] for side in SIDES}
    with cold_setup(True, LATENCY_SPEED) as subscribed, cold_setup(False, LATENCY_SPEED) as plain:
        order = [("events", subscribed), ("no events", plain)]
        for chat in draw_chats(40 if quick else 600, seed, LATENCY_SPEED):
            history = [chat.system]
            for turn in chat.turns:
                history.append(message("user", turn.content))
                order.reverse()
                for side, setup in order:
                    time.sleep(BETWEEN_REQUESTS_S)
                    answer = ask(setup.gateway.port, *history, max_tokens=turn.max_tokens)
                    times_ms[side].append(1000 * answer.first_token_s)
                history.append(message("assistant", answer.text))
        own = {side: setup.gateway.status()["pools"][0]["measured"]["overhead"] for side, setup in order}
    own_ms = {side: 1000 * times["sum_seconds"] / times["count"] for side, times in own.items()}
    report.add_table(
        "latency",
        [
            {"gateway": side, **first_token_columns(times), "in_gateway_ms": own_ms[side]}
            for side, times in times_ms.items()
        ],
    )
    added_ms = statistics.median(a - b for a, b in zip(times_ms["events"], times_ms["no events"], strict=True))
    report.add_target("latency added by events, median", added_ms, "at most", ADDED_LATENCY_MS_MAX, " ms")


def first_token_columns(times_ms: Sequence[float]) -> Row:
    return {
        "requests": len(times_ms),
        "mean_ttft_ms": statistics.fmean(times_ms),
        "p50_ttft_ms": percentile(times_ms, 50),
        "p99_ttft_ms": percentile(times_ms, 99),
    }


def tiers(quick: bool, seed: int, report: Report) -> None:
    runs: dict[str, list[Future[list[Answer]]]] = {side: [] for side in SIDES}
    for run in range(1 if quick else 3):
        progress(f"tiers: both gateways at once, run {run + 1}")
        chats = draw_chats(80 if quick else 400, seed + run, TIER_SPEED, TIER_SYSTEM_PROMPTS)
        with (
            cold_setup(True, TIER_SPEED, CPU_TOKENS) as subscribed,
            cold_setup(False, TIER_SPEED, CPU_TOKENS) as plain,
            ThreadPoolExecutor(2) as pool,
        ):
            # At once, so that whatever else the machine does slows both.
            for side, setup in {"events": subscribed, "no events": plain}.items():
                runs[side].append(pool.submit(hold_chats, chats, [setup.gateway.port]))
    answers = {side: [answer for run in runs[side] for answer in run.result()] for side in SIDES}
    times_ms = {side: [1000 * answer.first_token_s for answer in answers[side]] for side in SIDES}
    report.add_table(
        "tiers",
        [
            {"gateway": side, **first_token_columns(times_ms[side]), "hit_percent": 100 * hit_rate(answers[side])}
            for side in SIDES
        ],
    )
    added_ms = [a - b for a, b in zip(times_ms["events"], times_ms["no events"], strict=True)]
    doubt_ms = 2 * statistics.stdev(added_ms) / math.sqrt(len(added_ms))
    name = "mean TTFT less tier-blind routing's, plus two standard errors"
    report.add_target(name, statistics.fmean(added_ms) + doubt_ms, "under", 0, " ms")


CASES = {"prediction": prediction, "latency": latency, "tiers": tiers}
