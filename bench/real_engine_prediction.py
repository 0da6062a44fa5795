"""Asks `warmroute simulate` what hit rate the real-engine benchmark's requests get."""

import json
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass

from harness.processes import binary
from real_engine_workload import Request

Line = dict[str, object]


@dataclass(frozen=True)
class Engine:
    """One llama.cpp server, as measured."""

    slots: int
    slot_tokens: int  # a slot keeps one prompt and its reply, however much room it has
    prefill_tokens_per_s: float
    decode_tokens_per_s: float

    def flags(self) -> dict[str, float]:
        token_seconds = 1 / self.prefill_tokens_per_s
        return {
            "--cache-tokens": self.slots * self.slot_tokens,
            "--page-tokens": 1,
            "--max-sequences": self.slots,
            "--token-seconds": token_seconds,
            "--step-seconds": max(1 / self.decode_tokens_per_s - token_seconds, 0),
            "--attention-seconds": 0,
            "--kv-read-seconds": 0,
        }


def trace_line(number: int, request: Request, prompt_tokens: int, output_tokens: int) -> Line:
    """In the format of a recording, without a schedule: one block for the document and one for the question."""
    return {
        "input_length": prompt_tokens,
        "output_length": output_tokens,
        "hash_ids": [request.user, number],
        "block_bytes": [len(request.document), len(request.question)],
    }


def closed_loop(lines: Sequence[Line], clients: int) -> list[Line]:
    """Clients take the lines in turn. They start a millisecond apart, which makes simulate keep the schedule."""
    return [{**line, "session_id": n % clients, "delay": n if n < clients else 0} for n, line in enumerate(lines)]


def predict_hit_percent(lines: Sequence[Line], engine: Engine, replicas: int, policy: str, seed: int = 1) -> float:
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as trace:
        trace.writelines(json.dumps(line) + "\n" for line in [{"warmroute_trace": 1}, *lines])
        trace.flush()
        flags = {"--trace": trace.name, "--requests": len(lines), "--replicas": replicas, "--policy": policy}
        words = [str(word) for flag in {**flags, "--seed": seed, **engine.flags()}.items() for word in flag]
        output = subprocess.check_output([str(binary()), "simulate", "--json", "--no-goodput", "--no-sizing", *words])
    [result] = json.loads(output)["policies"]
    if result["failures"] or result["requests"] != len(lines):
        raise RuntimeError(
            f"simulate judged {result['requests']} of {len(lines)} requests; {result['failures']} failed"
        )
    return 100 * float(result["hit_rate"])
