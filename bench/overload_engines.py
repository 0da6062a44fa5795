"""The overload benchmark's crowds of agents on two real replicas of vLLM or SGLang."""

import json
import random
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness import engines
from harness.chat import message
from harness.processes import binary, gateway
from overload_plot import Chart
from overload_simulated import UNGATED, simulate
from real_engine_fleets import CACHE_TOKENS, OWN_ROUTERS, lone_speeds
from real_engine_prediction import SimulatedEngine
from real_engine_run import router
from report import Report, progress

REPLICAS, LAYERS = 2, 4
FITTING_CROWD = 6
SYSTEM_WORDS, TASK_WORDS, TURN_WORDS, REPLY_TOKENS = 128, 700, 32, 4
TURNS = (5, 15)
THINK_MS_MAX = 600
# With a space, each is four bytes and one token, so the simulator's prompts are as long as the engine's.
WORDS = (
    "act add age air all and any arm art ask bad bag bar bed big bit box boy bus but buy can car cat cup cut day dog"
)
TURNS_SENT = 180
TURNS_SENT_GATED = 480  # the warm-up has to cover the thrashing that shuts the gate


def write_log(path: Path) -> None:
    chance = random.Random(1)

    def text(length: int) -> str:
        return " ".join(chance.choices(WORDS.split(), k=length))

    system = message("system", text(SYSTEM_WORDS))
    with path.open("w") as log:
        for agent in range(300):
            messages = [system]
            for turn in range(chance.randint(*TURNS)):
                messages.append(message("user", text(TURN_WORDS if turn else TASK_WORDS)))
                body = {"model": engines.MODEL, "messages": messages, "max_tokens": REPLY_TOKENS, "ignore_eos": True}
                log.write(
                    json.dumps({"session_id": agent, "delay": chance.randint(0, THINK_MS_MAX), "body": body}) + "\n"
                )
                messages.append(message("assistant", text(REPLY_TOKENS)))


@contextmanager
def _front(name: str, urls: Sequence[str]) -> Iterator[str]:
    if name == UNGATED:
        with gateway(urls, config=json.dumps({"limits": {"cache_wait": "0s"}})) as front:
            yield front.wait_until_all_usable().url
    else:
        with router(name, urls) as url:
            yield url


def _turns_per_second(name: str, replicas: Sequence[engines.Engine], load: Sequence[object]) -> float:
    progress(f"{replicas[0].kind} through {name}: {' '.join(map(str, load[2:]))}")
    for replica in replicas:
        replica.reset_cache()
    with _front(name, [replica.url for replica in replicas]) as url:
        command = [str(word) for word in (binary(), "replay", "--json", "--url", url, *load)]
        output = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))
    result = output["policies"][0]
    progress(f"  {result['served_per_second']:.2f} a second; longest first token {result['ttft_max_seconds']:.1f} s")
    if output["failures_by_cause"]:
        progress(f"  failed, and not counted: {output['failures_by_cause']}")
    return float(result["served_per_second"])


def _start(stack: ExitStack, kind: str) -> list[engines.Engine]:
    def start(_: int) -> engines.Engine:
        if kind == "sglang":
            return stack.enter_context(engines.sglang(cache_tokens=CACHE_TOKENS, layers=LAYERS))
        # Neither flag tells the gateway anything: one lets the cache be emptied, and vllm-router needs the other.
        server = engines.vllm("--enable-scale-out", resettable=True, cache_tokens=CACHE_TOKENS, layers=LAYERS)
        return stack.enter_context(server)

    with ThreadPoolExecutor(REPLICAS) as starters:
        return list(starters.map(start, range(REPLICAS)))


def _simulated(kind: str, replicas: Sequence[engines.Engine]) -> list[object]:
    prefill, decode = (sum(speeds) / REPLICAS for speeds in zip(*map(lone_speeds, replicas), strict=True))
    page_tokens = 128 if kind == "vllm" else 1
    flags = SimulatedEngine(CACHE_TOKENS - page_tokens, page_tokens, 256, prefill, decode).flags()
    whole_runs = ["--evict-whole-runs"] if kind == "sglang" else []
    return [
        "--policy=auto",
        f"--replicas={REPLICAS}",
        *(f"{flag}={value}" for flag, value in flags.items()),
        *whole_runs,
    ]


def run(kind: str, quick: bool, report: Report) -> Chart:
    sizes = [FITTING_CROWD * multiple for multiple in ((1, 4) if quick else (1, 2, 4))]
    with ExitStack() as stack:
        log = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "agents.jsonl"
        write_log(log)
        replicas = _start(stack, kind)
        model = _simulated(kind, replicas)

        def load(name: str, size: int) -> list[object]:
            turns = TURNS_SENT_GATED if name == "auto" and size > FITTING_CROWD else TURNS_SENT
            return ["--trace", log, "--crowd", size, "--requests", turns]

        _turns_per_second(
            "auto", replicas, ["--trace", log, "--crowd", FITTING_CROWD, "--requests", 60]
        )  # warms them up
        names = ["auto"] if quick else ["auto", UNGATED, OWN_ROUTERS[kind]]
        lines = {name: [_turns_per_second(name, replicas, load(name, size)) for size in sizes] for name in names}
        peak = max(max(line) for line in lines.values())
        for name, flags in {"auto": [], UNGATED: ["--cache-wait=0"]}.items():
            results = [simulate(*model, *flags, *load(name, size)) for size in sizes]
            lines[f"simulated {name}"] = [result["served_per_second"] for result in results]
    chart = Chart(f"real {kind}: turns a second", "crowd", sizes, lines)
    report.add_table(chart.title, chart.rows())
    report.add_target(
        f"{kind} at a crowd of {sizes[-1]}, of the peak", 100 * lines["auto"][-1] / peak, "at least", 80, "%"
    )
    return chart
