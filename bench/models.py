"""What choosing among models gains.

docs/benchmarks/models.md has the method.
"""

import sys

import models_drafts
import models_routers
from report import Report, argument_parser

CASES = {**models_routers.CASES, **models_drafts.CASES}


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--case", action="append", choices=list(CASES), help="run only this case")
    parser.add_argument("--seed", type=int, default=1, help="of the workloads (default 1)")
    options = parser.parse_args()

    report = Report("models", "the real gateway before emulated replicas, unless a table names another source")
    for name in options.case or CASES:
        CASES[name](options.quick, options.seed, report)
    return report.finish(options.json)


if __name__ == "__main__":
    sys.exit(main())
