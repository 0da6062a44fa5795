"""One run of the real-engine benchmark: cold engines, a new router, and a workload played through them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from harness.engines import Hits
from harness.ports import HOST
from harness.processes import gateway
from peers_routers import SMG, VLLM_ROUTER, pypi_router
from real_engine_client import Sample, play
from real_engine_fleets import Fleet
from real_engine_prediction import Tokens
from real_engine_workload import Workload
from report import progress

PEERS = {peer.router: peer for peer in (SMG, VLLM_ROUTER)}


@dataclass(frozen=True)
class Run:
    policy: str  # one of the gateway's, or a peer's name
    workload: Workload
    samples: list[Sample]
    prompts: list[Tokens]
    hits: list[Hits]  # of each replica

    @property
    def busiest_percent(self) -> float:
        """The largest share of the prompt tokens that one replica got."""
        return 100 * max(each.prompt_tokens for each in self.hits) / sum(each.prompt_tokens for each in self.hits)

    @property
    def duration_s(self) -> float:
        return max(s.sent_s + s.total_ms / 1000 for s in self.samples)


@contextmanager
def router(policy: str, urls: Sequence[str]) -> Iterator[str]:
    if peer := PEERS.get(policy):
        with pypi_router(peer, urls, peer.flags) as server:
            yield f"http://{HOST}:{server.port}"
    else:
        with gateway(urls, "--policy", policy) as front:
            yield front.wait_until_all_usable().url


def run_from_cold(policy: str, fleet: Fleet, workload: Workload) -> Run:
    progress(f"{workload.kind}, seed {workload.seed}: {workload.requests} requests through {policy}")
    with fleet.cold() as urls:
        with router(policy, urls) as url:
            samples = play(url, workload)
        prompts = [fleet.tokens(request) for request in workload.generate()]
        return Run(policy, workload, samples, prompts, fleet.hits(samples))
