"""Checks our load generator: aiperf sends the same requests on the same schedule, and does its own timing."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from harness import processes
from peers_install import installed
from peers_workloads import REPLICAS, Session, Workload
from report import Report, Row, progress

START_TIMEOUT_S = 180
HIT_GAP_POINTS_MAX = 2
TTFT_GAP_PERCENT_MAX = 20

# Without the first two, it would look for exporters on other ports. The tokenizer is its only download.
_FLAGS = (
    "--no-gpu-telemetry --no-server-metrics --tokenizer openai-community/gpt2 --use-server-token-count "
    "--model emulated --endpoint-type completions --streaming --custom-dataset-type single_turn --fixed-schedule "
    "--workers-max 1 --record-processors 1 --ui none --input-file requests.jsonl --artifact-dir results"
)


def cross_check(workload: Workload, sessions: Sequence[Session], ours: Row, report: Report) -> None:
    """`sessions` are single completions, and `ours` is what our generator saw when it sent them through warmroute."""
    progress(f"aiperf: {workload.name} through warmroute")
    with (
        tempfile.TemporaryDirectory(prefix="warmroute-aiperf-") as folder,
        processes.emulator(REPLICAS, "--cache-tokens", workload.cache_tokens) as fleet,
        processes.gateway(fleet.urls) as gateway,
    ):
        Path(folder, "requests.jsonl").write_text("".join(map(_line, sessions)))
        _profile(gateway.url, folder, START_TIMEOUT_S + sessions[-1].start_s)
        summary = json.loads(Path(folder, "results", "profile_export_aiperf.json").read_text())
        metrics = [fleet.metrics(replica) for replica in range(REPLICAS)]
    hits, queries = (sum(m.total(f"vllm:prefix_cache_{name}_total") for m in metrics) for name in ("hits", "queries"))
    ttft_ms = summary["time_to_first_token"]
    theirs = {
        "requests": round(summary["request_count"]["avg"]),
        "hit_percent": 100 * hits / queries,
        "ttft_mean_ms": ttft_ms["avg"],
        "ttft_p50_ms": ttft_ms["p50"],
        "ttft_p99_ms": ttft_ms["p99"],
    }
    if theirs["requests"] != len(sessions):
        raise processes.ProcessError(f"aiperf completed {theirs['requests']} of {len(sessions)} requests")
    report.add_table("aiperf", [{"sender": "ours", **{k: ours[k] for k in theirs}}, {"sender": "aiperf", **theirs}])
    hit_gap = abs(theirs["hit_percent"] - float(ours["hit_percent"]))
    report.add_target("aiperf: gap in hit rate", hit_gap, "at most", HIT_GAP_POINTS_MAX, " points")
    ttft_gap = abs(theirs["ttft_mean_ms"] / float(ours["ttft_mean_ms"]) - 1)
    report.add_target("aiperf: gap in mean TTFT", 100 * ttft_gap, "at most", TTFT_GAP_PERCENT_MAX, "%")


def _line(session: Session) -> str:
    [turn] = session.turns
    text = f"{session.preamble} {turn.content}"
    return (
        json.dumps({"timestamp": round(1000 * session.start_s), "text": text, "output_length": turn.max_tokens}) + "\n"
    )


def _profile(url: str, folder: str, timeout_s: float) -> None:
    command = [str(installed("aiperf")), "profile", "--url", url, *_FLAGS.split()]
    env = processes.environment({"HF_HUB_DISABLE_TELEMETRY": "1"})
    with subprocess.Popen(
        command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
    ) as popen:
        try:
            log, _ = popen.communicate(timeout=timeout_s)
        finally:
            with suppress(ProcessLookupError):  # its workers must not outlive it
                os.killpg(popen.pid, signal.SIGKILL)
    if popen.returncode != 0:
        raise processes.ProcessError(f"aiperf exited with {popen.returncode}:\n{log[-5000:].decode(errors='replace')}")
