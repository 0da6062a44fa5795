"""What knowing and controlling the engines' caches gains.

docs/benchmarks/cache.md has the method.
"""

import sys
from collections.abc import Callable

import cache_engines
import cache_events
import cache_warming
from report import Report, argument_parser

CASES: dict[str, Callable[[bool, int, Report], None]] = {
    **cache_events.CASES,
    **cache_engines.CASES,
    **cache_warming.CASES,
}


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--case", action="append", choices=list(CASES), help="run only this case")
    parser.add_argument("--seed", type=int, default=1, help="of the workloads (default 1)")
    options = parser.parse_args()

    report = Report("cache", "the real gateway before emulated replicas, unless a table names another source")
    for name in options.case or CASES:
        CASES[name](options.quick, options.seed, report)
    return report.finish(options.json)


if __name__ == "__main__":
    sys.exit(main())
