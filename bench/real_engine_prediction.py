"""What hit rate the real-engine benchmark's requests can get at most, and what `warmroute simulate` says they get."""

import json
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from harness.processes import binary

Line = dict[str, object]
Tokens = tuple[int, ...]

BYTES_PER_TOKEN = 4


@dataclass(frozen=True)
class SimulatedEngine:
    """One replica, as measured."""

    cache_tokens: int
    page_tokens: int
    sequences_max: int
    prefill_tokens_per_s: float
    decode_tokens_per_s: float
    evicts_whole_runs: bool = False

    def flags(self) -> dict[str, float]:
        token_seconds = 1 / self.prefill_tokens_per_s
        return {
            "--cache-tokens": self.cache_tokens,
            "--page-tokens": self.page_tokens,
            "--max-sequences": self.sequences_max,
            "--token-seconds": token_seconds,
            "--step-seconds": max(1 / self.decode_tokens_per_s - token_seconds, 0),
            "--attention-seconds": 0,
            "--kv-read-seconds": 0,
        }


def shared_tokens(one: Tokens, other: Tokens) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (mine, theirs) in pairs if mine != theirs), min(len(one), len(other)))


def ceiling(prompts: Sequence[Tokens], page_tokens: int) -> int:
    """The tokens that one endless cache would find, in whole pages. A prompt's last token is always computed."""
    longest = (max((shared_tokens(p[:-1], q) for q in prompts[:n]), default=0) for n, p in enumerate(prompts))
    return sum(tokens - tokens % page_tokens for tokens in longest)


def trace_lines(prompts: Sequence[Tokens], output_tokens: int) -> list[Line]:
    """In the format of a recording, without a schedule. A block ends wherever another prompt parts from this one."""
    ids: dict[Tokens, int] = {}
    lines: list[Line] = []
    for prompt in prompts:
        cuts = sorted({0, *(shared_tokens(prompt, other) for other in prompts)})
        lines.append(
            {
                "input_length": len(prompt),
                "output_length": output_tokens,
                "hash_ids": [ids.setdefault(prompt[:end], len(ids)) for end in cuts[1:]],
                "block_bytes": [BYTES_PER_TOKEN * (end - start) for start, end in pairwise(cuts)],
            }
        )
    return lines


def closed_loop(lines: Sequence[Line], clients: int) -> list[Line]:
    """Clients take the lines in turn. They start a millisecond apart, which makes simulate keep the schedule."""
    return [{**line, "session_id": n % clients, "delay": n if n < clients else 0} for n, line in enumerate(lines)]


def predict_hit_percent(
    lines: Sequence[Line], engine: SimulatedEngine, replicas: int, policy: str, seed: int = 1
) -> float:
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as trace:
        trace.writelines(json.dumps(line) + "\n" for line in [{"warmroute_trace": 1}, *lines])
        trace.flush()
        flags = {"--trace": trace.name, "--requests": len(lines), "--replicas": replicas, "--policy": policy}
        words = [str(word) for flag in {**flags, "--seed": seed, **engine.flags()}.items() for word in flag]
        words += ["--evict-whole-runs"] if engine.evicts_whole_runs else []
        output = subprocess.check_output([str(binary()), "simulate", "--json", "--no-goodput", "--no-sizing", *words])
    [result] = json.loads(output)["policies"]
    if result["failures"] or result["requests"] != len(lines):
        raise RuntimeError(
            f"simulate judged {result['requests']} of {len(lines)} requests; {result['failures']} failed"
        )
    return 100 * float(result["hit_rate"])
