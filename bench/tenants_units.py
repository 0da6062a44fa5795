"""The tenants benchmark's cases for model units. Each runs its gateways side by side, on fleets of their own."""

import json
import random
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from harness.chat import Answer, Json, ask, hit_rate, message, words
from harness.processes import Gateway, emulator, gateway
from report import Report, Row, progress

WARM_UP_S = 4
REPLY_TOKENS = 2
THREE_TO_ONE: dict[str, Json] = {"gold": {"model_units": 3}, "bronze": {"model_units": 1}}
CLASSES: dict[str, Json] = {"people": {"class": "interactive"}, "jobs": {"class": "batch"}}

T = TypeVar("T")


def side_by_side(jobs: Sequence[Callable[[], T]]) -> list[T]:
    with ThreadPoolExecutor(len(jobs)) as pool:
        return [future.result() for future in [pool.submit(job) for job in jobs]]


def key_of(tenant: str) -> str:
    return f"the-benchmark-key-of-{tenant}"


@contextmanager
def shared_pool(replicas: int, tenants: dict[str, Json], *engine_flags: object) -> Iterator[Gateway]:
    listed = [{"name": name, "api_key_env": f"KEY_{name}", **own} for name, own in tenants.items()]
    config = json.dumps({"tenants": listed} if tenants else {})
    env = {f"KEY_{name}": key_of(name) for name in tenants}
    with (
        emulator(replicas, *engine_flags) as fleet,
        gateway(fleet.urls, "--threads", 1, config=config, env=env) as front,
    ):
        yield front.wait_until_all_usable()


@dataclass(frozen=True)
class Users:
    """They send unrelated prompts, each after the reply to the last."""

    tenant: str
    count: int
    prompt_tokens: int  # the mean
    thinking_s: float = 0


def keep_asking(front: Gateway, groups: Sequence[Users], seconds: float, seed: int) -> dict[str, list[Answer]]:
    """By tenant, the answers that came in `seconds` after the warm-up."""
    start = time.monotonic() + WARM_UP_S
    answers: dict[str, list[Answer]] = {users.tenant: [] for users in groups}

    def be_user(users: Users, number: int) -> None:
        rng = random.Random(f"{seed} {users.tenant} {number}")
        time.sleep(rng.random())
        while time.monotonic() < start + seconds:
            prompt = words(rng.random(), round(users.prompt_tokens * rng.uniform(0.5, 1.5)))
            answer = ask(front.port, prompt, max_tokens=REPLY_TOKENS, key=key_of(users.tenant))
            if start <= time.monotonic() < start + seconds:
                answers[users.tenant].append(answer)
            time.sleep(rng.uniform(0, 2 * users.thinking_s))

    side_by_side([partial(be_user, users, number) for users in groups for number in range(users.count)])
    return answers


def shares(quick: bool, seed: int, report: Report) -> None:
    progress("shares")
    groups = [Users("gold", 60, 1000), Users("bronze", 30, 2000)]

    def run(tenants: dict[str, Json]) -> Row:
        with shared_pool(2, tenants) as front:
            answers = keep_asking(front, groups, 6 if quick else 10, seed)
            units = front.status()["pools"][0]["model_units"]
        output = REPLY_TOKENS * units["output_token"]["weight"]
        discount = 1 - units["cached_token"]["weight"]
        gold, bronze = (
            sum(each.prompt_tokens - discount * each.cached_tokens + output for each in answers[name])
            for name in THREE_TO_ONE
        )
        return {
            "gateway": "units of 3:1" if tenants else "no tenants",
            "gold_weighted_tokens": gold,
            "bronze_weighted_tokens": bronze,
            "ratio": gold / bronze,
            "capacity_units": units["capacity"],
        }

    rows = side_by_side([partial(run, {}), partial(run, THREE_TO_ONE)])
    report.add_table("work served under saturation", rows)
    report.add_target("served work's distance from 3:1", 100 * abs(float(rows[1]["ratio"]) / 3 - 1), "at most", 10, "%")


def flood(quick: bool, seed: int, report: Report) -> None:
    progress("flood")
    people, jobs = Users("people", 12, 300, thinking_s=0.4), Users("jobs", 60, 2000)

    def run(name: str, tenants: dict[str, Json], groups: Sequence[Users]) -> Row:
        with shared_pool(2, tenants) as front:
            answers = keep_asking(front, groups, 4 if quick else 8, seed)
        waits = [answer.first_token_s for answer in answers["people"]]
        return {
            "traffic": name,
            "interactive_requests": len(waits),
            "ttft_p50_s": statistics.median(waits),
            "ttft_p99_s": statistics.quantiles(waits, n=100, method="inclusive")[-1],
            "batch_requests": len(answers.get("jobs", [])),
        }

    rows = side_by_side(
        [
            partial(run, "interactive alone", CLASSES, [people]),
            partial(run, "with a batch flood", CLASSES, [people, jobs]),
            partial(run, "the same, no tenants", {}, [people, jobs]),
        ]
    )
    report.add_table("interactive requests in a batch flood", rows)
    added = float(rows[1]["ttft_p99_s"]) - float(rows[0]["ttft_p99_s"])
    report.add_target("interactive p99 TTFT that a batch flood adds", added, "under", 1, " s")


def hits(quick: bool, seed: int, report: Report) -> None:
    progress("hits")

    def hold_chat(front: Gateway, tenant: str, number: int) -> list[Answer]:
        rng = random.Random(f"{seed} {tenant} {number}")
        time.sleep(rng.random())
        history, answers = [message("system", words((seed, tenant, number % 4), 500))], []
        for _ in range(3 if quick else 4):
            history.append(message("user", words(rng.random(), rng.randint(600, 1800))))
            answers.append(ask(front.port, *history, max_tokens=REPLY_TOKENS, key=key_of(tenant)))
            history.append(message("assistant", answers[-1].text))
        return answers

    def run(tenants: dict[str, Json]) -> Row:
        with shared_pool(4, tenants) as front:
            chats = side_by_side([partial(hold_chat, front, name, n) for n in range(75) for name in THREE_TO_ONE])
            queue_time = front.status()["pools"][0]["measured"]["queue_time"]
        return {
            "gateway": "units of 3:1" if tenants else "no tenants",
            "requests": queue_time["count"],
            "mean_queue_s": queue_time["sum_seconds"] / queue_time["count"],
            "hit_percent": 100 * hit_rate([answer for chat in chats for answer in chat]),
        }

    rows = side_by_side([partial(run, {}), partial(run, THREE_TO_ONE)])
    report.add_table("hit rate of chats under saturation", rows)
    lost = float(rows[0]["hit_percent"]) - float(rows[1]["hit_percent"])
    report.add_target("hit rate that fairness costs", lost, "under", 5, " points")


CASES = {"shares": shares, "flood": flood, "hits": hits}
