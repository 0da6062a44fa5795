"""Seeded workloads for four replicas. Each contender is sent the same sessions."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from harness.chat import Turn, words

REPLICAS = 4
REPLY_TOKENS = 24

Api = Literal["chat", "completions"]


@dataclass(frozen=True)
class Session:
    """Starts on schedule. Each later turn follows a reply, and carries the whole history."""

    start_s: float
    preamble: str
    turns: Sequence[Turn]


@dataclass(frozen=True)
class Workload:
    name: str
    api: Api
    cache_tokens: int  # of each replica
    draw: Callable[[random.Random, float], Iterator[Session]]

    def sessions(self, seed: int, seconds: float) -> list[Session]:
        return sorted(self.draw(random.Random(f"{self.name} {seed}"), seconds), key=lambda session: session.start_s)


def _arrivals(rng: random.Random, per_s: float, seconds: float) -> Iterator[float]:
    time_s = 0.0
    while (time_s := time_s + rng.expovariate(per_s)) < seconds:
        yield time_s


def _turn(rng: random.Random, pause_s: float = 0, tokens: tuple[int, int] = (100, 700)) -> Turn:
    return Turn(words(rng.random(), rng.randint(*tokens)), pause_s, REPLY_TOKENS)


def _prefixes(rng: random.Random, seconds: float) -> Iterator[Session]:
    prefixes = [words(rng.random(), 4000) for _ in range(48)]
    for start_s in _arrivals(rng, 14, seconds):
        yield Session(start_s, rng.choice(prefixes), [_turn(rng)])


def _agents(rng: random.Random, seconds: float) -> Iterator[Session]:
    preamble = words(rng.random(), 4000)
    for start_s in _arrivals(rng, 2, 0.8 * seconds):
        turns = min(rng.randint(4, 12), int((seconds - start_s) / 1.5))
        later = [_turn(rng, rng.uniform(0.3, 1.3), (300, 1300)) for _ in range(turns - 1)]
        yield Session(start_s, preamble, [_turn(rng, 0, (300, 1300)), *later])


def _rag(rng: random.Random, seconds: float) -> Iterator[Session]:
    documents = [words(rng.random(), rng.randint(2000, 6000)) for _ in range(400)]
    weights = [1 / rank for rank in range(1, len(documents) + 1)]
    for start_s in _arrivals(rng, 14, seconds):
        yield Session(start_s, rng.choices(documents, weights)[0], [_turn(rng)])


def _fanout(rng: random.Random, seconds: float) -> Iterator[Session]:
    for start_s in _arrivals(rng, 1.5, seconds - 2):
        document = words(rng.random(), 6000)
        for _ in range(rng.randint(2, 16)):
            yield Session(start_s + rng.uniform(0, 2), document, [_turn(rng)])


def _hot(rng: random.Random, seconds: float) -> Iterator[Session]:
    prefix = words(rng.random(), 4000)
    for start_s in _arrivals(rng, 16, seconds):
        yield Session(start_s, prefix, [_turn(rng, 0, (200, 2200))])


WORKLOADS = [
    Workload("prefixes", "chat", 80_000, _prefixes),
    Workload("agents", "chat", 120_000, _agents),
    Workload("rag", "completions", 80_000, _rag),
    Workload("fanout", "completions", 80_000, _fanout),
    Workload("hot", "completions", 80_000, _hot),
]
