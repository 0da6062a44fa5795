"""The overload benchmark's tenants near saturation: the real gateway before two emulated replicas."""

import random
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from harness.chat import Json, chat_body, words
from harness.client import Client
from harness.processes import Gateway
from report import Report, Row, progress
from tenants_units import THREE_TO_ONE, key_of, shared_pool, side_by_side

REPLICAS = 2
REPLY_TIMEOUT_S = 120


@dataclass(frozen=True)
class Traffic:
    """Of each tenant. Prompts share nothing, and sizes are means."""

    users: int
    prompt_tokens: int
    output_tokens: int
    thinking_s: float
    stream: bool


def served_by_tenant(front: Gateway, tenants: Sequence[str], traffic: Traffic, seconds: float) -> Counter[str]:
    """The replies that end in `seconds`, after half as long to warm up."""
    start = time.monotonic() + seconds / 2
    served: list[str] = []

    def be_user(tenant: str, number: int) -> None:
        rng = random.Random(f"{tenant} {number}")
        time.sleep(3 * rng.random())
        while time.monotonic() < start + seconds:
            prompt = words(rng.random(), round(traffic.prompt_tokens * rng.uniform(0.5, 1.5)))
            output_tokens = round(traffic.output_tokens * rng.uniform(0.5, 1.5))
            body = chat_body(prompt, model="emulated", max_tokens=output_tokens, stream=traffic.stream)
            with closing(Client(front.port, REPLY_TIMEOUT_S)) as client:
                reply = client.call(body, headers=[("Authorization", f"Bearer {key_of(tenant)}")])
            if reply.status == 200 and start <= time.monotonic() < start + seconds:
                served.append(tenant)
            time.sleep(rng.uniform(0, 2 * traffic.thinking_s))

    side_by_side([partial(be_user, tenant, number) for tenant in tenants for number in range(traffic.users)])
    return Counter(served)


def run(quick: bool, report: Report) -> None:
    progress("tenants near saturation")
    seconds = 10 if quick else 40

    def plain(users: int, tenants: dict[str, Json]) -> float:
        traffic = Traffic(users // 2, prompt_tokens=600, output_tokens=60, thinking_s=2, stream=False)
        with shared_pool(REPLICAS, tenants) as front:
            return served_by_tenant(front, list(THREE_TO_ONE), traffic, seconds).total() / seconds

    crowds = (150, 250)
    rates = side_by_side([partial(plain, users, tenants) for users in crowds for tenants in ({}, THREE_TO_ONE)])
    rows: list[Row] = [
        {"users": users, "without_tenants": without, "with_tenants": with_, "loss_percent": 100 * (1 - with_ / without)}
        for users, without, with_ in zip(crowds, rates[::2], rates[1::2], strict=True)
    ]
    report.add_table("plain replies a second", rows)
    loss = max(float(row["loss_percent"]) for row in rows)
    report.add_target("plain replies that tenants cost, within the noise", loss, "under", 2, "%")

    with shared_pool(REPLICAS, THREE_TO_ONE, "--cache-tokens", 60_000) as front:
        traffic = Traffic(90, prompt_tokens=2000, output_tokens=300, thinking_s=0, stream=True)
        served = served_by_tenant(front, list(THREE_TO_ONE), traffic, seconds)
    ratio = served["gold"] / served["bronze"]
    report.add_table("replies with KV memory exhausted, for units of 3:1", [{**served, "ratio": ratio}])
    report.add_target("their distance from 3:1", 100 * abs(ratio / 3 - 1), "at most", 10, "%")
