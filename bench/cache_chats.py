"""Chats that share system prompts, in text whose bytes per token vary from message to message."""

import random
import string
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate

from harness.chat import Answer, Json, Turn, converse, message

SYSTEM_PROMPTS = 24
SYSTEM_WORDS = (500, 3000)
TURNS = (1, 1, 1, 2, 3, 4, 6)
TURN_WORDS = (10, 400)
REPLY_TOKENS = (10, 60)
THINKING_S = (1.0, 4.0)
CHATS_PER_S = 4

VOCABULARY = 3000
WORD_LETTERS = ((1, 6), (1, 12), (3, 24))  # like small talk, prose and identifiers
IN_FLIGHT_MAX = 128


@dataclass(frozen=True)
class Chat:
    start_s: float
    system: Json
    turns: Sequence[Turn]


def zipf(count: int) -> list[float]:
    return list(accumulate(1 / rank for rank in range(1, count + 1)))


class Writer:
    def __init__(self, rng: random.Random, word_letters: Sequence[tuple[int, int]] = WORD_LETTERS) -> None:
        self._rng = rng
        self._weights = zipf(VOCABULARY)
        self._vocabularies = [
            ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(*letters))) for _ in range(VOCABULARY)]
            for letters in word_letters
        ]

    def text(self, length: tuple[int, int]) -> str:
        vocabulary = self._rng.choice(self._vocabularies)
        return " ".join(self._rng.choices(vocabulary, cum_weights=self._weights, k=self._rng.randint(*length)))


def draw_chats(count: int, seed: object, speed: float, system_prompts: int = SYSTEM_PROMPTS) -> list[Chat]:
    """The constants above are in the engine model's time, which runs `speed` times faster than the result's."""
    rng = random.Random(str(seed))
    writer = Writer(rng)
    systems = [message("system", writer.text(SYSTEM_WORDS)) for _ in range(system_prompts)]
    chats, start_s = [], 0.0
    for system in rng.choices(systems, cum_weights=zipf(system_prompts), k=count):
        start_s += rng.expovariate(CHATS_PER_S) / speed
        pauses_s = [0.0, *(rng.uniform(*THINKING_S) / speed for _ in range(rng.choice(TURNS) - 1))]
        turns = [Turn(writer.text(TURN_WORDS), pause_s, rng.randint(*REPLY_TOKENS)) for pause_s in pauses_s]
        chats.append(Chat(start_s, system, turns))
    return chats


def hold_chats(chats: Sequence[Chat], ports: Sequence[int]) -> list[Answer]:
    """Starts each chat on schedule, whatever the replies do. Chats take the ports in turn."""
    with ThreadPoolExecutor(IN_FLIGHT_MAX) as pool:
        start, pending = time.monotonic(), []
        for number, chat in enumerate(chats):
            time.sleep(max(0, start + chat.start_s - time.monotonic()))
            pending.append(pool.submit(converse, ports[number % len(ports)], [chat.system], chat.turns))
        return [answer for answers in pending for answer in answers.result()]
