"""How well and how fast a router matches tasks, and what its knowledge of the cache saves."""

import json
import random
import statistics
import time
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product
from pathlib import Path

from harness import processes
from harness.chat import Json, chat_body, message, words
from harness.client import Client
from harness.llama_embeddings import minilm
from harness.messages import Message
from report import Report, Row, progress

TASKS = tomllib.loads(Path(__file__).with_name("models_tasks.toml").read_text())
PROMPTS = tomllib.loads(Path(__file__).with_name("models_prompts.toml").read_text())
NO_TASK = "none"

PRICES = {
    "small": {"input": 0.4, "cached_input": 0.04, "output": 1.6},
    "medium": {"input": 0.6, "cached_input": 0.06, "output": 2.4},
    "large": {"input": 1.0, "cached_input": 0.1, "output": 4.0},
}
# Cheapest first, so that `prefer: first` takes the lowest list price.
MODELS_OF = {"code": ["large"], "math": ["medium", "large"], "summarize": ["small", "medium", "large"]}
TURNS = (2, 8)
DOCUMENT_TOKENS = (1000, 8000)
REPLY_TOKENS = (50, 250)


@contextmanager
def _client(urls: Sequence[str], router: Json, **settings: object) -> Iterator[Client]:
    pools = [{"name": f"pool{number}", "backends": [url]} for number, url in enumerate(urls)]
    config = json.dumps({"pools": pools, "routers": [{"name": "bench", **router}], **settings})
    with processes.gateway(config=config) as gateway, closing(Client(gateway.wait_until_all_usable().port)) as client:
        yield client


def _timed(client: Client, text: str, model: str = "router:bench") -> tuple[Message, float]:
    start = time.perf_counter()
    reply = client.call(chat_body(text, model=model, max_tokens=1))
    if reply.status != 200:
        raise AssertionError(f"the request failed: {reply.start_line} {reply.body[:500]!r}")
    return reply, 1000 * (time.perf_counter() - start)


@dataclass(frozen=True)
class Matched:
    task: str
    right: bool
    added_ms: float


def _match(urls: Sequence[str], method: str, more_examples: slice, asked: slice) -> list[Matched]:
    """Each prompt goes once through the router and once straight to the model. The difference is the router's."""
    tasks = [
        {**task, "name": name, "examples": task["examples"] + PROMPTS[name][more_examples], "models": ["emulated"]}
        for name, task in TASKS.items()
    ]
    router: Json = {"tasks": tasks, "fallback_models": ["emulated"]}
    if method == "embeddings":
        router["embeddings_model"] = "minilm"
    matches = []
    with _client(urls, router) as client:

        def reply_by_method(prompt: str) -> tuple[Message, float] | None:
            reply, routed_ms = _timed(client, prompt)
            if reply.header("x-warmroute-matched-by") == method:
                return reply, routed_ms
            time.sleep(0.2)  # the examples are being embedded, and need the CPU
            return None

        for task, prompts in PROMPTS.items():
            for prompt in prompts[asked]:
                reply, routed_ms = processes.wait_until(partial(reply_by_method, prompt), f"a match by {method}", 120)
                right = (reply.header("x-warmroute-task") or NO_TASK) == task
                matches.append(Matched(task, right, routed_ms - _timed(client, prompt, "emulated")[1]))
    return matches


def _right_percent(matches: Sequence[Matched], *, with_task: bool = True) -> float:
    return 100 * statistics.fmean(each.right for each in matches if (each.task != NO_TASK) == with_task)


def _added_ms(matches: Sequence[Matched]) -> float:
    return statistics.median(each.added_ms for each in matches)


def matching(quick: bool, _seed: int, report: Report) -> None:
    even, odd = slice(0, None, 2), slice(1, None, 2)
    # With more examples, each half of the prompts joins the examples while the other half is asked.
    rounds = {"6": [(slice(0), slice(None))]} | ({} if quick else {"18 or 19": [(even, odd), (odd, even)]})
    results = {}
    with processes.emulator(1, "--speed", 1e6) as emulator, minilm("minilm") as engine:
        for examples, method in product(rounds, ("lexical", "embeddings")):
            progress(f"matching: {method}, {examples} examples a task")
            urls = [*emulator.urls, engine.url]
            results[method, examples] = [each for parts in rounds[examples] for each in _match(urls, method, *parts)]
    rows: list[Row] = [
        {
            "matched_by": method,
            "examples_a_task": examples,
            "right_percent": _right_percent(matches),
            "off_topic_unmatched_percent": _right_percent(matches, with_task=False),
            "median_added_ms": _added_ms(matches),
        }
        for (method, examples), matches in results.items()
    ]
    report.add_table("task matching, on model-labelled prompts; embeddings by all-MiniLM-L6-v2 on real llama.cpp", rows)
    report.add_target(
        "right by embeddings, 6 examples", _right_percent(results["embeddings", "6"]), "at least", 90, "%"
    )
    report.add_target("time that lexical matching adds", _added_ms(results["lexical", "6"]), "under", 1, " ms")


def _cost_of_chat(client: Client, rng: random.Random, change_chance: float) -> tuple[float, int]:
    """The price of the tokens that the replies report, and how often the model changed."""
    history = [message("system", words(rng.random(), rng.randint(*DOCUMENT_TOKENS)))]
    task, cost, models = rng.choice(list(MODELS_OF)), 0.0, []
    for _ in range(rng.randint(*TURNS)):
        if rng.random() < change_chance:
            task = rng.choice([other for other in MODELS_OF if other != task])
        history.append(message("user", rng.choice(TASKS[task]["examples"])))
        reply = client.call(chat_body(*history, model="router:bench", max_tokens=rng.randint(*REPLY_TOKENS)))
        answer = json.loads(reply.body)
        models.append(reply.header("x-warmroute-model") or "")
        price, usage = PRICES[models[-1]], answer["usage"]
        cached = usage["prompt_tokens_details"]["cached_tokens"]
        cost += (usage["prompt_tokens"] - cached) * price["input"] + cached * price["cached_input"]
        cost += usage["completion_tokens"] * price["output"]
        history.append(answer["choices"][0]["message"])
    return cost / 1e6, sum(before != after for before, after in pairwise(models))


def _cost_of_chats(prefer: str, chats: int, change_chance: float, seed: int) -> tuple[float, int]:
    tasks = [{"name": name, **TASKS[name], "models": models, "prefer": prefer} for name, models in MODELS_OF.items()]
    prices = [{"model": model, **price} for model, price in PRICES.items()]
    flags = [part for model in PRICES for part in ("--model", model)]
    with (
        processes.emulator(1, "--speed", 1e6, *flags) as emulator,
        _client(emulator.urls, {"tasks": tasks, "fallback_models": ["large"]}, prices=prices) as client,
    ):
        rng = random.Random(seed)
        costs, switches = zip(*(_cost_of_chat(client, rng, change_chance) for _ in range(chats)), strict=True)
    return sum(costs), sum(switches)


def cost(quick: bool, seed: int, report: Report) -> None:
    progress("pricing multi-turn chats")
    rows: list[Row] = []
    for change_chance in (0.0, 0.2, 0.5):
        listed, listed_switches = _cost_of_chats("first", 30 if quick else 200, change_chance, seed)
        aware, aware_switches = _cost_of_chats("cheapest", 30 if quick else 200, change_chance, seed)
        rows.append(
            {
                "turns_that_change_task": f"{change_chance:.0%}",
                "list_price_cost": listed,
                "cache_aware_cost": aware,
                "saved_percent": 100 * (1 - aware / listed),
                "list_price_switches": listed_switches,
                "cache_aware_switches": aware_switches,
            }
        )
        if change_chance > 0:
            name = f"cache-aware cost over list price's, {change_chance:.0%} changing task"
            report.add_target(name, aware / listed, "under", 1, "x")
    report.add_table("cost of multi-turn chats, on emulated replicas", rows)


CASES = {"matching": matching, "cost": cost}
