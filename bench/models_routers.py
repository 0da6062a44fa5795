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
from itertools import pairwise
from pathlib import Path

from harness import llama_embeddings, processes
from harness.chat import Json, chat_body, message, words
from harness.client import Client
from harness.messages import Message
from report import Report, Row, progress

TASKS = tomllib.loads(Path(__file__).with_name("models_tasks.toml").read_text())
PROMPTS = tomllib.loads(Path(__file__).with_name("models_prompts.toml").read_text())
TUNING_PROMPTS = tomllib.loads(Path(__file__).with_name("models_prompts_tuning.toml").read_text())
NO_TASK = "none"
LEXICAL = "lexical"

# By repository, the revision. The first did best on the tuning prompts, and is held to the target.
EMBEDDERS = {
    "intfloat/e5-base-v2": "f52bf8ec8c7124536f0efb74aca902b2995e5bcd",
    "intfloat/e5-small-v2": "ffb93f3bd4047442299a41ebb6fa998a38507c52",
    llama_embeddings.MINILM_REPOSITORY: llama_embeddings.MINILM_REVISION,
}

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
    wanted: str
    got: str
    added_ms: float


def _match(urls: Sequence[str], method: str, prompts_by_task: dict[str, list[str]]) -> list[Matched]:
    """Each prompt goes once through the router and once straight to the model. The difference is the router's."""
    tasks = [{**task, "name": name, "models": ["emulated"]} for name, task in TASKS.items()]
    router: Json = {"tasks": tasks, "fallback_models": ["emulated"]}
    if method != LEXICAL:
        router["embeddings_model"] = "embedder"
    matches = []
    with _client(urls, router) as client:

        def reply_by_method(prompt: str) -> tuple[Message, float] | None:
            reply, routed_ms = _timed(client, prompt)
            if reply.header("x-warmroute-matched-by") == method:
                return reply, routed_ms
            time.sleep(0.2)  # the examples are being embedded, and need the CPU
            return None

        for task, prompts in prompts_by_task.items():
            for prompt in prompts:
                reply, routed_ms = processes.wait_until(partial(reply_by_method, prompt), f"a match by {method}", 120)
                got = reply.header("x-warmroute-task") or NO_TASK
                matches.append(Matched(task, got, routed_ms - _timed(client, prompt, "emulated")[1]))
    return matches


def _right_percent(matches: Sequence[Matched], *, with_task: bool = True) -> float:
    return 100 * statistics.fmean(each.got == each.wanted for each in matches if (each.wanted != NO_TASK) == with_task)


def _added_ms(matches: Sequence[Matched]) -> float:
    return statistics.median(each.added_ms for each in matches)


def matching(quick: bool, _seed: int, report: Report) -> None:
    sets = {"held out": PROMPTS} | ({} if quick else {"tuning": TUNING_PROMPTS})
    best = next(iter(EMBEDDERS))
    with processes.emulator(1, "--speed", 1e6) as emulator:
        results = {(name, LEXICAL): _match(emulator.urls, LEXICAL, prompts) for name, prompts in sets.items()}
        for repository in [best] if quick else EMBEDDERS:
            progress(f"matching by {repository}")
            with llama_embeddings.embedder("embedder", repository, EMBEDDERS[repository]) as engine:
                for name, prompts in sets.items():
                    results[name, repository] = _match([*emulator.urls, engine.url], "embeddings", prompts)
    rows: list[Row] = [
        {
            "prompts": name,
            "matched_by": method,
            "right_percent": _right_percent(matches),
            "off_topic_unmatched_percent": _right_percent(matches, with_task=False),
            "given_a_task": sum(each.got != NO_TASK for each in matches),
            "given_a_wrong_task": sum(each.got not in (NO_TASK, each.wanted) for each in matches),
            "median_added_ms": _added_ms(matches),
        }
        for (name, method), matches in results.items()
    ]
    report.add_table("task matching, on model-labelled prompts; embeddings on real llama.cpp", rows)
    report.add_target(f"right by {best}", _right_percent(results["held out", best]), "at least", 90, "%")
    report.add_target("time that lexical matching adds", _added_ms(results["held out", LEXICAL]), "under", 1, " ms")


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
