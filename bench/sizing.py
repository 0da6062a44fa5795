"""What `simulate --like-gateway` predicts for a smaller fleet, beside a run of that fleet on real vLLM."""

import json
import random
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from harness import engines
from harness.chat import message
from harness.ports import HOST
from harness.processes import binary, gateway
from overload_engines import LAYERS, WORDS
from real_engine_fleets import CACHE_TOKENS, start_together
from report import Report, Row, argument_parser, progress

DOCUMENTS, DOCUMENT_WORDS, QUESTION_WORDS, REPLY_TOKENS = 9, 940, 64, 32
GAP_MS = 1200  # so that the engines seldom compete for a core


def write_log(path: Path, requests: int) -> None:
    chance = random.Random(1)

    def text(length: int) -> str:
        return " ".join(chance.choices(WORDS.split(), k=length))

    documents = [message("system", text(DOCUMENT_WORDS)) for _ in range(DOCUMENTS)]
    with path.open("w") as log:
        for number in range(requests):
            messages = [chance.choice(documents), message("user", text(QUESTION_WORDS))]
            body = {"model": engines.MODEL, "messages": messages, "max_tokens": REPLY_TOKENS, "ignore_eos": True}
            log.write(json.dumps({"timestamp": number * GAP_MS, "body": body}) + "\n")


def figures(*command: object) -> Row:
    (result,) = json.loads(subprocess.check_output([binary(), *map(str, command), "--json"]))["policies"]
    return {"hit_percent": 100 * (result["hit_rate"] or 0), "mean_ttft_ms": 1000 * result["ttft_mean_seconds"]}


def main() -> int:
    options = argument_parser(__doc__).parse_args()
    rows: list[Row] = []
    with ExitStack() as stack:
        log = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "requests.jsonl"
        write_log(log, 20 if options.quick else 60)
        flag = "--enable-prompt-tokens-details"
        replicas = start_together(
            stack, lambda: engines.vllm(flag, resettable=True, cache_tokens=CACHE_TOKENS, layers=LAYERS)
        )
        sizes = (len(replicas), len(replicas) - 2)
        for size in sizes:
            progress(f"{size} real replicas")
            for replica in replicas:
                replica.reset_cache()
            with gateway([replica.url for replica in replicas[:size]]) as front:
                real = figures("replay", "--url", front.wait_until_all_usable().url, "--trace", log)
                rows.append({"replicas": size, "from": "vLLM", **real})
                like = ["simulate", "--like-gateway", "--admin", f"{HOST}:{front.admin_port}", "--trace", log]
                for asked in sizes if size == len(replicas) else ():
                    predicted = figures(*like, "--replicas", asked, "--policy=auto", "--no-goodput", "--no-sizing")
                    rows.append({"replicas": asked, "from": "the simulator", **predicted})
    report = Report("sizing", "real vLLM on CPUs, and the simulator with what the gateway measured of the whole fleet")
    report.add_table("fleets", sorted(rows, key=lambda row: -int(row["replicas"])))
    return report.finish(options.json)


if __name__ == "__main__":
    sys.exit(main())
