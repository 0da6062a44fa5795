"""How much of a workload's possible cache reuse each policy gets, by the counts of emulated replicas.

docs/benchmarks/hit-rate.md has the method.
"""

import random
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from harness import processes
from harness.chat import Answer, Turn, ask, busiest_share, converse, hit_rate, message, moved_share, words
from report import Report, Row, argument_parser, progress

PREFIX_REPLICAS = 7
PREFIX_TOKENS = 8000
OWN_TOKENS = (200, 1400)
LIGHT_LOAD_PER_S = 8  # in the engine model's time; about the most that random routing sustains
HEAVY_LOAD_PER_S = 32
WALL_RATE_PER_S = 160  # sets the emulator's speed; two cores keep up with it
IN_FLIGHT_MAX = 256

CONVERSATION_REPLICAS = 4
CONVERSATIONS = 32
PREAMBLE_TOKENS = 12_000
TURN_TOKENS = (500, 1500)
THINKING_S = (0.5, 2.0)
CONVERSATION_SPEED = 8
START_WINDOWS_S = (0, 10)

REPLY_TOKENS = 40


@dataclass(frozen=True)
class Size:
    prefixes: int
    cache_tokens: int
    requests: int
    turns: int
    seeds: int


FULL = Size(prefixes=280, cache_tokens=768_000, requests=4200, turns=20, seeds=3)
QUICK = Size(prefixes=70, cache_tokens=200_000, requests=1000, turns=8, seeds=1)


@dataclass(frozen=True)
class Question:
    prefix: int
    own_tokens: int
    arrival: float  # in mean gaps since the start


@contextmanager
def cold_fleet(replicas: int, cache_tokens: int, speed: float, policy: str) -> Iterator[processes.Gateway]:
    with (
        processes.emulator(replicas, "--cache-tokens", cache_tokens, "--speed", speed) as emulator,
        processes.gateway(emulator.urls, "--policy", policy) as gateway,
    ):
        yield gateway


def draw_questions(size: Size, seed: int) -> list[Question]:
    rng = random.Random(seed)
    questions, arrival = [], 0.0
    for _ in range(size.requests):
        arrival += rng.expovariate(1)
        questions.append(Question(rng.randrange(size.prefixes), rng.randint(*OWN_TOKENS), arrival))
    return questions


def ceiling(questions: Sequence[Question]) -> float:
    """The hit rate of one endless cache, in which a prefix misses only the first time."""
    repeats = len(questions) - len({question.prefix for question in questions})
    return repeats * PREFIX_TOKENS / sum(PREFIX_TOKENS + question.own_tokens for question in questions)


def send_questions(
    size: Size, questions: Sequence[Question], policy: str, load_per_s: int
) -> tuple[list[Answer], float]:
    """Sends on schedule, whatever the replies do. Also returns the gateway's estimate of random routing's hit rate."""
    prefixes = [message("system", words(("prefix", number), PREFIX_TOKENS)) for number in range(size.prefixes)]
    with (
        cold_fleet(PREFIX_REPLICAS, size.cache_tokens, WALL_RATE_PER_S / load_per_s, policy) as gateway,
        ThreadPoolExecutor(IN_FLIGHT_MAX) as pool,
    ):
        start, pending = time.monotonic(), []
        for number, question in enumerate(questions):
            time.sleep(max(0, start + question.arrival / WALL_RATE_PER_S - time.monotonic()))
            own = words(("question", number), question.own_tokens)
            pending.append(pool.submit(ask, gateway.port, prefixes[question.prefix], own, max_tokens=REPLY_TOKENS))
        answers = [answer.result() for answer in pending]
        return answers, gateway.status()["pools"][0]["estimated"]["random_hit_rate"]


def shared_prefixes(size: Size, seed: int, report: Report) -> None:
    questions = draw_questions(size, seed)
    ceiling_percent = 100 * ceiling(questions)
    rows: list[Row] = []
    random_percent = 0.0
    for policy, load_per_s in [("random", LIGHT_LOAD_PER_S), ("auto", LIGHT_LOAD_PER_S), ("auto", HEAVY_LOAD_PER_S)]:
        progress(f"shared prefixes: {policy} at {load_per_s} requests a second")
        answers, estimate = send_questions(size, questions, policy, load_per_s)
        hit_percent = 100 * hit_rate(answers)
        rows.append(
            {
                "policy": policy,
                "requests_per_s": load_per_s,
                "hit_percent": hit_percent,
                "estimate_for_random_percent": 100 * estimate,
                "ceiling_percent": ceiling_percent,
                "busiest_replica_percent": 100 * busiest_share(answers),
            }
        )
        if policy == "random":
            random_percent = hit_percent
            chance_targets = [("sizing: random's distance from 25%", abs(hit_percent - 25), 3)]
        else:
            name = f"auto below the ceiling, {load_per_s} requests a second"
            report.add_target(name, ceiling_percent - hit_percent, "at most", 2, " points")
            name = f"its estimate's distance from random, {load_per_s} requests a second"
            chance_targets.append((name, abs(100 * estimate - random_percent), 5))
    # In a quick run, random routing's luck alone would miss these now and then.
    for name, points, points_max in chance_targets if size is FULL else []:
        report.add_target(name, points, "at most", points_max, " points")
    report.add_table("shared_prefixes", rows)


def draw_script(rng: random.Random, turns: int, start_window_s: float) -> list[Turn]:
    pauses_s = [rng.uniform(0, start_window_s), *(rng.uniform(*THINKING_S) for _ in range(turns - 1))]
    return [
        Turn(words(rng.random(), rng.randint(*TURN_TOKENS)), pause_s / CONVERSATION_SPEED, REPLY_TOKENS)
        for pause_s in pauses_s
    ]


def hold_conversations(size: Size, start_window_s: int, seed: int) -> dict[str, float]:
    rng = random.Random(seed)
    preamble = [message("system", words(("preamble", seed), PREAMBLE_TOKENS))]
    scripts = [draw_script(rng, size.turns, start_window_s) for _ in range(CONVERSATIONS)]
    with (
        cold_fleet(CONVERSATION_REPLICAS, FULL.cache_tokens, CONVERSATION_SPEED, "auto") as gateway,
        ThreadPoolExecutor(CONVERSATIONS) as pool,
    ):
        conversations = list(pool.map(lambda script: converse(gateway.port, preamble, script), scripts))
    answers = [answer for conversation in conversations for answer in conversation]
    return {
        "start_window_s": start_window_s,
        "seed": seed,
        "hit_percent": 100 * hit_rate(answers),
        "busiest_replica_percent": 100 * busiest_share(answers),
        "moved_turns_percent": 100 * moved_share(conversations),
    }


def cold_conversations(size: Size, first_seed: int, report: Report) -> None:
    rows = []
    for start_window_s in START_WINDOWS_S:
        progress(f"conversations: starting within {start_window_s} s")
        rows += [hold_conversations(size, start_window_s, first_seed + run) for run in range(size.seeds)]
    report.add_table("conversations", rows)
    busiest, moved = (max(row[key] for row in rows) for key in ("busiest_replica_percent", "moved_turns_percent"))
    report.add_target("busiest replica's requests, worst run", busiest, "at most", 40, "%")
    report.add_target("turns that change replica, worst run", moved, "under", 15, "%")


def main() -> int:
    cases = {"prefixes": shared_prefixes, "conversations": cold_conversations}
    parser = argument_parser(__doc__)
    parser.add_argument("--case", action="append", choices=list(cases), help="run only this case")
    parser.add_argument("--seed", type=int, default=1, help="of the workloads (default 1)")
    options = parser.parse_args()

    report = Report("hit-rate", "the real gateway before emulated replicas")
    for name in options.case or cases:
        cases[name](QUICK if options.quick else FULL, options.seed, report)
    return report.finish(options.json)


if __name__ == "__main__":
    sys.exit(main())
