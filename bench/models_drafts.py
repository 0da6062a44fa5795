"""The models benchmark's cases for draft models, on real llama.cpp. docs/guides/draft-models.md has the method."""

import json
import random
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from statistics import fmean

from harness.chat import Json
from harness.client import COMPLETIONS, Client
from harness.llama import llama
from harness.llama_models import smollm2_model
from harness.messages import Message
from harness.processes import gateway
from report import Report, Row, progress

REPLY_PATIENCE_S = 300.0
REPLY_TOKENS = 50
MEASURING_REQUESTS = 8  # four for each replica
MEAN_LOGPROB_MIN = -1.0  # chosen before the first run
NOUNS = ("apple", "river", "stone", "cloud", "horse", "table", "window", "garden", "candle", "bridge", "forest", "key")

# Model-labelled. An answer is right if its first three tokens hold the word.
FACTS = {
    "The capital of France is": "Paris",
    "The capital of Australia is": "Canberra",
    "The capital of Canada is": "Ottawa",
    "The capital of Kenya is": "Nairobi",
    "The chemical symbol for gold is": "Au",
    "The chemical symbol for sodium is": "Na",
    "Hamlet was written by": "Shakespeare",
    "Pride and Prejudice was written by": "Austen",
    "The Mona Lisa was painted by": "Leonardo",
    "The largest planet in the solar system is": "Jupiter",
    "The planet closest to the Sun is": "Mercury",
    "The opposite of hot is": "cold",
    "The day after Monday is": "Tuesday",
    "The currency of Japan is the": "yen",
    "The main language of Brazil is": "Portuguese",
    "Water is made of hydrogen and": "oxygen",
}


@dataclass(frozen=True)
class Timed:
    reply: Message
    seconds: float


def complete(port: int, model: str, prompt: str, tokens: int, **fields: object) -> Timed:
    body: Json = {"model": model, "prompt": prompt, "max_tokens": tokens, "temperature": 0, **fields}
    with closing(Client(port, REPLY_PATIENCE_S)) as client:
        sent = time.perf_counter()
        reply = client.call(body, COMPLETIONS)
    if reply.status != 200:
        raise RuntimeError(f"the request failed: {reply.start_line} {reply.body[-500:]!r}")
    return Timed(reply, time.perf_counter() - sent)


def repeating_prompt(nouns: Sequence[str]) -> str:
    """The reply goes on copying a line, as an edit of a file would."""
    return f"{' '.join(nouns)}\n" * 2 + " ".join(nouns[:12])


def novel_prompt(nouns: Sequence[str]) -> str:
    return f"{nouns[0].title()} and {nouns[1]}, a short story. Long ago,"


def speculation_row(text: str, phase: str, calls: Sequence[Timed]) -> Row:
    return {
        "text": text,
        "phase": phase,
        "requests": len(calls),
        "on_speculative": sum(call.reply.header("x-warmroute-replica") == "ngram" for call in calls),
        "moved_there": sum(call.reply.header("x-warmroute-reason") == "speculative" for call in calls),
        "mean_seconds": fmean(call.seconds for call in calls),
    }


def speculation(quick: bool, seed: int, report: Report) -> None:
    chance = random.Random(seed)
    rows: list[Row] = []
    speeds: list[Row] = []
    with ExitStack() as stack:
        backends = []
        for name, speculative in (("plain", False), ("ngram", True)):
            engine = stack.enter_context(llama(smollm2_model(), "m", slot_tokens=256, speculative=speculative))
            backends.append({"name": name, "url": engine.url, "speculative": speculative})
        for text, make_prompt in [("repeating", repeating_prompt), ("novel", novel_prompt)][: 1 if quick else 2]:
            progress(f"speculation: {text} text")
            with gateway(config=json.dumps({"pools": [{"name": "m", "backends": backends}]})) as front:
                front.wait_until_all_usable()
                for phase, requests in (("measuring", MEASURING_REQUESTS), ("measured", 4)):
                    prompts = [make_prompt(chance.choices(NOUNS, k=64)) for _ in range(requests)]
                    calls = [complete(front.port, "m", prompt, REPLY_TOKENS, ignore_eos=True) for prompt in prompts]
                    rows.append(speculation_row(text, phase, calls))
                measured = {name: each["decode_tokens_per_second"] or 0.0 for name, each in front.replicas().items()}
                speeds.append({"text": text, **{f"{name}_tokens_per_second": rate for name, rate in measured.items()}})
    report.add_table("speculative preference (real llama.cpp)", rows)
    report.add_table("decode speed as the gateway measured it (real llama.cpp)", speeds)


def cascade(quick: bool, _seed: int, report: Report) -> None:
    facts = dict(list(FACTS.items())[:: 4 if quick else 1])
    settings = {"name": "c", "small_model": "135M", "large_model": "360M", "min_mean_logprob": MEAN_LOGPROB_MIN}
    calls: dict[str, list[Timed]] = {"135M": [], "360M": [], "cascade:c": []}
    with ExitStack() as stack:
        urls = [stack.enter_context(llama(smollm2_model(size), size, slot_tokens=256)).url for size in ("135M", "360M")]
        front = stack.enter_context(gateway(urls, config=json.dumps({"cascades": [settings]}))).wait_until_all_usable()
        progress("cascade")
        # In turns, so that all three meet the same load on the machine, and uncached, so that none helps the next.
        for prompt in facts:
            for model, made in calls.items():
                made.append(complete(front.port, model, prompt, 3, cache_prompt=False))
    rows: list[Row] = []
    for model, made in calls.items():
        replies = [call.reply.json() for call in made]
        texts = [reply["choices"][0]["text"] for reply in replies]
        rows.append(
            {
                "model": model,
                "requests": len(made),
                "right": sum(word in text for word, text in zip(facts.values(), texts, strict=True)),
                "answered_by_large": sum(reply["model"] == "360M" for reply in replies),
                "mean_seconds": fmean(call.seconds for call in made),
            }
        )
    report.add_table("cascade (real llama.cpp, model-labelled facts)", rows)


CASES = {"speculation": speculation, "cascade": cascade}
