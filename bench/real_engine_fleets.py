"""The real-engine benchmark's replicas: how each kind of engine is started, emptied, read and modelled."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Protocol, TypeVar

from harness import engines
from harness.client import call
from harness.engines import MODEL, Hits
from harness.llama import llama
from real_engine_client import Sample, play
from real_engine_prediction import SimulatedEngine, Tokens
from real_engine_workload import Request, Workload
from report import Row, progress

REPLICAS = 3
SLOTS = 2
CACHE_TOKENS = 4096
OWN_ROUTERS = {"vllm": "vllm-router", "sglang": "smg"}

T = TypeVar("T")


class Fleet(Protocol):
    @property
    def page_tokens(self) -> int:
        """The unit in which a prefix is reused."""

    def cold(self) -> AbstractContextManager[list[str]]:
        """The URLs of replicas with empty caches. The next two methods are for use inside it."""

    def hits(self, samples: Sequence[Sample]) -> list[Hits]:
        """Each replica's own count, since it was cold."""

    def tokens(self, request: Request) -> Tokens: ...

    def simulated(self, samples: Sequence[Sample]) -> SimulatedEngine: ...

    def description(self) -> Row: ...


def start_together(stack: ExitStack, start: Callable[[], AbstractContextManager[T]]) -> list[T]:
    with ThreadPoolExecutor(REPLICAS) as starters:
        return list(starters.map(lambda _: stack.enter_context(start()), range(REPLICAS)))


@dataclass
class LlamaFleet:
    """New servers for every run."""

    model: Path
    slot_tokens: int
    gpu_layers: int
    page_tokens: int = 1
    _port: int = field(init=False)

    @contextmanager
    def cold(self) -> Iterator[list[str]]:
        with ExitStack() as stack:
            servers = start_together(
                stack,
                lambda: llama(self.model, MODEL, slots=SLOTS, slot_tokens=self.slot_tokens, gpu_layers=self.gpu_layers),
            )
            self._port = servers[0].port
            yield [server.url for server in servers]

    def hits(self, samples: Sequence[Sample]) -> list[Hits]:
        told = [(s.replica, Hits(s.timings.cached_tokens, s.timings.prompt_tokens)) for s in samples if s.timings]
        return [sum((hits for name, hits in told if name == replica), Hits()) for replica in dict(told)]

    def tokens(self, request: Request) -> Tokens:
        prompt = call(self._port, {"messages": request.messages}, "/apply-template").json()["prompt"]
        return tuple(call(self._port, {"content": prompt, "add_special": True}, "/tokenize").json()["tokens"])

    def simulated(self, samples: Sequence[Sample]) -> SimulatedEngine:
        told = [sample.timings for sample in samples if sample.timings]
        return SimulatedEngine(
            # A slot keeps one prompt and its reply, however much room it has.
            cache_tokens=SLOTS * max(each.prompt_tokens + each.output_tokens for each in told),
            page_tokens=self.page_tokens,
            sequences_max=SLOTS,
            prefill_tokens_per_s=statistics.median(each.prefill_tokens_per_s for each in told if not each.is_warm),
            decode_tokens_per_s=statistics.median(each.decode_tokens_per_s for each in told),
        )

    def description(self) -> Row:
        return {"slots": SLOTS, "slot_tokens": self.slot_tokens, "gpu_layers": self.gpu_layers}


def tokens_of(replica: engines.Engine, request: Request) -> Tokens:
    return tuple(call(replica.port, {"model": MODEL, "messages": request.messages}, "/tokenize").json()["tokens"])


def lone_speeds(replica: engines.Engine) -> tuple[float, float]:
    """A first request is slow. The second gives the tokens a second of a cold prefill and of decoding."""
    for seed in (1_000_001, 1_000_002):
        lone = Workload("prefixes", seed, users=1, clients=1, requests=1, document_words=940, question_words=64)
        [sample] = play(replica.url, lone)
    prefill = 1000 * len(tokens_of(replica, lone.generate()[0])) / sample.ttft_ms
    return prefill, 1000 * (lone.output_tokens - 1) / (sample.total_ms - sample.ttft_ms)


class PagedFleet:
    """vLLM or SGLang. They take long to start, so they serve every run and are emptied between."""

    def __init__(self, stack: ExitStack, kind: str, layers: int) -> None:
        progress(f"starting {REPLICAS} replicas of {kind}")
        self._kind, self._layers = kind, layers
        self._replicas = start_together(stack, lambda: self._start(kind))
        self._counted_before: list[Hits] = []
        samples = self._replicas[0].metrics().samples
        blocks = [int(s.labels["block_size"]) for s in samples if s.name == "vllm:cache_config_info"]
        self.page_tokens = blocks[0] if blocks else 1
        # vLLM keeps one block empty.
        self._usable_tokens = CACHE_TOKENS - sum(blocks[:1])
        self._speeds = [lone_speeds(replica) for replica in self._replicas]
        self._lone_ttft_ms = self._time_lone_requests()

    @contextmanager
    def cold(self) -> Iterator[list[str]]:
        for replica in self._replicas:
            replica.reset_cache()
        self._counted_before = [replica.hits() for replica in self._replicas]
        yield [replica.url for replica in self._replicas]

    def hits(self, samples: Sequence[Sample]) -> list[Hits]:
        return [replica.hits() - before for replica, before in zip(self._replicas, self._counted_before, strict=True)]

    def tokens(self, request: Request) -> Tokens:
        return tokens_of(self._replicas[0], request)

    def simulated(self, samples: Sequence[Sample]) -> SimulatedEngine:
        prefill, decode = map(statistics.median, zip(*self._speeds, strict=True))
        return SimulatedEngine(self._usable_tokens, self.page_tokens, 256, prefill, decode, self._kind == "sglang")

    def description(self) -> Row:
        sizes = {"layers": self._layers, "cache_tokens": CACHE_TOKENS, "page_tokens": self.page_tokens}
        return {**sizes, **self._lone_ttft_ms}

    def _time_lone_requests(self) -> dict[str, float]:
        """A document asked about twice, with no router and nothing else running: the most that a hit saves."""
        twice = partial(Workload, "prefixes", users=1, clients=1, requests=2, document_words=940, question_words=64)
        pairs = [play(replica.url, twice(2_000_000 + seed)) for seed in range(3) for replica in self._replicas]
        cold, warm = (statistics.median(sample.ttft_ms for sample in turn) for turn in zip(*pairs, strict=True))
        return {"lone_cold_ms": cold, "lone_warm_ms": warm, "lone_fall_percent": 100 * (1 - warm / cold)}

    def _start(self, kind: str) -> AbstractContextManager[engines.Engine]:
        if kind == "vllm":
            # vllm-router gets a chat's tokens only through the route that this flag opens.
            return engines.vllm("--enable-scale-out", resettable=True, cache_tokens=CACHE_TOKENS, layers=self._layers)
        return engines.sglang("--enable-metrics", cache_tokens=CACHE_TOKENS, layers=self._layers)
