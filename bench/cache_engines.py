"""The cache benchmark's case for real engines: how well their KV events predict their own counts."""

import json
import random
import statistics
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial

from cache_chats import Chat, Writer, zipf
from harness import engines, processes
from harness.chat import Answer, Turn, converse, hit_rate, message
from report import Report, Row, progress

SYSTEM_PROMPTS = 16
SYSTEM_WORDS = (40, 160)
TURNS = (1, 1, 2, 3, 4)
TURN_WORDS = (5, 40)
WORD_LETTERS = ((1, 4), (1, 7), (3, 10))  # of two to four tokens a word
REPLY_TOKENS = (8, 48)
THINKING_S = (0.5, 2.0)
USERS = 4

FINEST_BLOCK_TOKENS = 16  # the gateway compares prompts with caches in these steps
TARGET_PERCENT = {"only client": 99, "other traffic": 90}


@dataclass(frozen=True)
class Configuration:
    block_tokens: int
    start: Callable[[], AbstractContextManager[engines.Engine]]


_vllm = partial(engines.vllm, "--enable-prompt-tokens-details", kv_events=True, resettable=True)
_sglang = partial(engines.sglang, "--enable-cache-report", kv_events=True)
CONFIGURATIONS = {
    "vllm": Configuration(128, _vllm),
    "vllm-32": Configuration(32, partial(_vllm, "--block-size", 32)),
    "sglang": Configuration(1, _sglang),
    "sglang-64": Configuration(64, partial(_sglang, "--page-size", 64)),
}


def draw_chats(count: int, seed: object) -> list[Chat]:
    rng = random.Random(str(seed))
    writer = Writer(rng, WORD_LETTERS)
    systems = [message("system", writer.text(SYSTEM_WORDS)) for _ in range(SYSTEM_PROMPTS)]

    def turn() -> Turn:
        return Turn(writer.text(TURN_WORDS), rng.uniform(*THINKING_S), rng.randint(*REPLY_TOKENS))

    chosen = rng.choices(systems, cum_weights=zipf(SYSTEM_PROMPTS), k=count)
    return [Chat(0, system, [turn() for _ in range(rng.choice(TURNS))]) for system in chosen]


def hold_chats(chats: Sequence[Chat], port: int, stop: threading.Event) -> list[Answer]:
    """Each user holds one chat after another, so a slow machine gets no longer a queue than a fast one."""

    def hold(chat: Chat) -> list[Answer]:
        return [] if stop.is_set() else converse(port, [chat.system], chat.turns, engines.MODEL)

    with ThreadPoolExecutor(USERS) as pool:
        return [answer for answers in pool.map(hold, chats) for answer in answers]


def run_chats(engine: engines.Engine, count: int, seed: int, other_traffic: bool) -> tuple[list[Answer], Row]:
    """Returns the answers and the feed's status. As many other users go straight to the engine."""
    theirs = draw_chats(4 * count, ("other", seed)) if other_traffic else []
    engine.reset_cache()
    config = json.dumps({"pools": [{"name": "chat", "backends": [engine.backend_with_events]}]})
    with processes.gateway(config=config) as gateway, ThreadPoolExecutor(1) as pool:

        def feed() -> Row:
            [replica] = gateway.replicas().values()
            return dict(replica["kv_events"])

        gateway.wait_until_all_usable()
        processes.wait_until(lambda: feed()["state"] != "disconnected", "the feed to connect")
        done = threading.Event()
        others = pool.submit(hold_chats, theirs, engine.port, done)
        try:
            answers = hold_chats(draw_chats(count, seed), gateway.port, done)
        finally:
            done.set()
        others.result()
        return answers, feed()


def figures(answers: Sequence[Answer], feed: Row, block_tokens: int) -> Row:
    errors = [answer.expected_cached_tokens - answer.cached_tokens for answer in answers]
    allowed = max(block_tokens, FINEST_BLOCK_TOKENS)
    return {
        "requests": len(answers),
        "within_a_block_percent": 100 * statistics.fmean(abs(error) <= allowed for error in errors),
        "within_a_page_percent": 100 * statistics.fmean(abs(error) <= block_tokens for error in errors),
        "exact_percent": 100 * statistics.fmean(error == 0 for error in errors),
        "too_high_percent": 100 * statistics.fmean(error > allowed for error in errors),
        "by_status_percent": 100 * int(feed["predictions_within_block"]) / max(int(feed["predictions"]), 1),
        "hit_percent": 100 * hit_rate(answers),
    }


def measure(name: str, quick: bool, seed: int) -> Iterator[Row]:
    configuration = CONFIGURATIONS[name]
    with configuration.start() as engine:
        for traffic in TARGET_PERCENT:
            progress(f"{name}: {traffic}")
            answers, feed = run_chats(engine, 20 if quick else 100, seed, traffic == "other traffic")
            page = {"page_tokens": configuration.block_tokens}
            yield {"traffic": traffic, **page, **figures(answers, feed, configuration.block_tokens)}


def predict_on(name: str, quick: bool, seed: int, report: Report) -> None:
    rows = list(measure(name, quick, seed))
    report.add_table(f"prediction on the real {name}", rows)
    for row in rows:
        target = f"predictions within a block, {name}, {row['traffic']}"
        limit = TARGET_PERCENT[str(row["traffic"])]
        report.add_target(target, float(row["within_a_block_percent"]), "at least", limit, "%")


CASES = {name: partial(predict_on, name) for name in CONFIGURATIONS}
