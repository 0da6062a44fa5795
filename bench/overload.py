"""Work done against load offered, up to the knee and past it.

docs/benchmarks/overload.md has the method.
"""

import sys
from pathlib import Path

import overload_engines
import overload_simulated
import overload_tenants
from overload_plot import Chart, plot
from report import Report, argument_parser

PARTS = ("crowds", "slo", "queue", "tenants", "vllm", "sglang")


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("traces", nargs="?", type=Path, help="a folder with agents.jsonl")
    parser.add_argument("--seed", type=int, default=2, help="of the simulated workloads; constants were chosen on 1")
    parser.add_argument("--part", action="append", choices=PARTS, help="run only this part")
    parser.add_argument("--plots", type=Path, default=Path("build"), metavar="FOLDER", help="for overload-PART.svg")
    options = parser.parse_args()
    trace = options.traces / "agents.jsonl" if options.traces else None
    if trace and not trace.is_file():
        parser.error(f"{trace} is missing; docs/benchmarks/routing.md says where to get it")
    report = Report(
        "overload", "the simulator with re-implemented peers; emulated replicas for tenants; real vLLM and SGLang"
    )
    for part in options.part or PARTS:
        charts: list[Chart] = []
        if part == "crowds":
            charts = overload_simulated.crowds(trace, options.seed, options.quick, report)
        elif part == "slo":
            charts = overload_simulated.slo(options.seed, options.quick, report)
        elif part == "queue":
            overload_simulated.queue(options.seed, report)
        elif part == "tenants":
            overload_tenants.run(options.quick, report)
        else:
            charts = [overload_engines.run(part, options.quick, report)]
        if charts:
            options.plots.mkdir(parents=True, exist_ok=True)
            (options.plots / f"overload-{part}.svg").write_text(plot(charts), encoding="utf-8")
    return report.finish(options.json)


if __name__ == "__main__":
    sys.exit(main())
