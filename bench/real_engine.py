"""Sends the same requests to three real engines under random routing, auto and the engine's own router.

llama.cpp runs SmolLM2-135M-Instruct, and vLLM and SGLang its first layers, on the CPU. --quick uses a smaller model and
judges only hit rates. For a GPU, set LLAMA_SERVER to a llama-server built for it, and give --gpu-layers with --model or
--random-weights.
"""

import argparse
import math
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path

import openai

from harness.conda import CondaError
from harness.engines import CONTEXT_TOKENS
from harness.engines_install import version
from harness.engines_models import ALL_LAYERS, TEST_LAYERS
from harness.llama_install import LlamaMissingError, server_gpus, server_version
from harness.llama_models import RANDOM_SHAPES, random_model, smollm2_model, tiny_model
from harness.processes import ProcessError
from peers_install import VERSIONS
from real_engine_client import NoTextError
from real_engine_fleets import OWN_ROUTERS, REPLICAS, Fleet, LlamaFleet, PagedFleet
from real_engine_results import JUDGED_POLICIES, add_results
from real_engine_run import Run, run_from_cold
from real_engine_workload import KINDS, WORDS, Workload
from report import Report, argument_parser

LLAMA = "llama.cpp"
OTHER_POLICIES = ("round-robin", "least-outstanding", "prefix-hash")
DOCUMENT_WORDS = 940
# llama.cpp's CPU attention is several times slower in a batch under 64 tokens.
QUESTION_WORDS = 64
# As many as let an engine's full run end in about seven minutes on two cores.
LAYERS = 4


def run_rounds(policies: Sequence[str], rounds: int, fleet: Fleet, workload: Workload) -> list[Run]:
    """Each round has its own seed and starts one policy later, so that a drifting machine favours none."""
    return [
        run_from_cold(policies[(number + place) % len(policies)], fleet, replace(workload, seed=workload.seed + number))
        for number in range(rounds)
        for place in range(len(policies))
    ]


def chosen_model(options: argparse.Namespace) -> tuple[Path, str]:
    if options.quick:
        return tiny_model(), "a tiny generated model"
    if options.model:
        return options.model, options.model.name
    if size := options.random_weights:
        return random_model(size, WORDS), f"random weights in the shape of Llama {size.upper()}"
    return smollm2_model(), "SmolLM2-135M-Instruct"


def chosen_workload(options: argparse.Namespace, kind: str) -> Workload:
    if options.engine != LLAMA:
        users, requests = 9, 54 if options.quick else 108
    else:
        users, requests = 5, 144 if options.quick else 72
    chosen = (kind, options.seed, options.users or users, options.clients, requests)
    if options.quick and options.engine == LLAMA:
        # The tiny model makes a token of each byte, so it gets fewer words for a like share of reusable tokens.
        return Workload(*chosen, document_words=250, question_words=14)
    return Workload(*chosen, document_words=options.document_words or DOCUMENT_WORDS, question_words=QUESTION_WORDS)


def chosen_fleet(options: argparse.Namespace, stack: ExitStack) -> tuple[Fleet, str]:
    if peer := OWN_ROUTERS.get(options.engine):
        layers = options.layers or (TEST_LAYERS if options.quick else LAYERS)
        model = f"{layers} of SmolLM2-135M-Instruct's {ALL_LAYERS} layers"
        title = f"{options.engine} {version(options.engine)} with {model}, on the CPU, beside {peer} {VERSIONS[peer]}"
        return PagedFleet(stack, options.engine, layers), title
    hardware = ", ".join(server_gpus()) if options.gpu_layers else "the CPU"
    path, name = chosen_model(options)
    # Twice the words, which leaves room for another model's tokenizer and template.
    slot_tokens = 2048 * math.ceil(((options.document_words or DOCUMENT_WORDS) + QUESTION_WORDS) / 1024)
    title = f"llama.cpp ({server_version()}) with {name}, on {hardware}"
    return LlamaFleet(path, slot_tokens, options.gpu_layers), title


def measure(options: argparse.Namespace, stack: ExitStack) -> Report:
    peers = [OWN_ROUTERS[options.engine]] if options.engine in OWN_ROUTERS else []
    policies = [*JUDGED_POLICIES, *peers, *(OTHER_POLICIES if options.all_policies else ())]
    rounds = options.rounds or (2 if peers and not options.quick else 1)
    workloads = [chosen_workload(options, kind) for kind in ([options.workload] if options.workload else KINDS)]
    fleet, title = chosen_fleet(options, stack)

    report = Report("real-engine", f"real engines: {title}")
    report.add_table("workloads", [{**asdict(workload), "rounds": rounds} for workload in workloads])
    report.add_table("engines", [{"replicas": REPLICAS, "threads": 1, **fleet.description()}])
    for workload in workloads:
        runs = run_rounds(policies, rounds, fleet, workload)
        add_results(report, runs, fleet, timed=not options.quick)
        if options.json:
            listed = [{"policy": r.policy, "seed": r.workload.seed, **asdict(s)} for r in runs for s in r.samples]
            report.add_table(f"{workload.kind}: requests", listed)
    return report


def conflict(options: argparse.Namespace) -> str | None:
    if options.quick and (options.model or options.random_weights or options.document_words):
        return "--quick has its own model and sizes: drop it, or --model, --random-weights and --document-words"
    if options.model and not options.model.is_file():
        return f"--model: there is no file {options.model}"
    if options.engine == LLAMA:
        return "--layers is for --engine vllm or sglang" if options.layers else None
    if options.model or options.random_weights or options.gpu_layers:
        return f"--model, --random-weights and --gpu-layers are for --engine {LLAMA}"
    if (options.layers or 0) > ALL_LAYERS:
        return f"--layers: the model has only {ALL_LAYERS}"
    if (options.document_words or 0) > (most := CONTEXT_TOKENS - 2 * QUESTION_WORDS):
        return f"--document-words must be at most {most} on {options.engine}"
    return None


def parse_options() -> argparse.Namespace:
    parser = argument_parser(__doc__)
    add = parser.add_argument
    add("--engine", choices=[LLAMA, *OWN_ROUTERS], default=LLAMA, help=f"(default {LLAMA})")
    add("--workload", choices=KINDS, help="run only this one")
    add("--seed", type=int, default=1, help="chooses the texts and the order of requests (default 1)")
    add("--users", type=int, help="each has a document or a chat (default 5 on llama.cpp, 9 on the others)")
    add("--clients", type=int, default=2, help="requests at once (default 2)")
    add("--document-words", type=int, metavar="N", help=f"the length of each document (default {DOCUMENT_WORDS})")
    add("--rounds", type=int, help="runs of each policy, interleaved (default 1 on llama.cpp, 2 on the others)")
    add("--all-policies", action="store_true", help=f"also run {', '.join(OTHER_POLICIES)}")
    add("--layers", type=int, metavar="N", help=f"of the model, on vllm and sglang (default {LAYERS} of {ALL_LAYERS})")
    add("--gpu-layers", type=int, default=0, metavar="N", help="layers to put on the GPU; 99 for all (default 0)")
    models = parser.add_mutually_exclusive_group()
    models.add_argument("--model", type=Path, metavar="FILE", help="your own chat model, as a GGUF file")
    models.add_argument("--random-weights", choices=RANDOM_SHAPES, help="generate a model of this size (3 or 16 GB)")
    options = parser.parse_args()
    if problem := conflict(options):
        parser.error(problem)
    least_values = {"users": 1, "clients": 1, "rounds": 1, "document_words": 100, "layers": 1, "gpu_layers": 0}
    for name, least in least_values.items():
        if (value := getattr(options, name)) is not None and value < least:
            parser.error(f"--{name.replace('_', '-')} must be at least {least}")
    return options


def main() -> int:
    options = parse_options()
    try:
        with ExitStack() as stack:
            report = measure(options, stack)
        return report.finish(options.json)
    except (CondaError, LlamaMissingError, NoTextError, ProcessError, openai.APIError) as error:
        print(f"real-engine: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
