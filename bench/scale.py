"""Whether several gateways route as well as one, and what sharing costs.

docs/internals/scaling.md has the method.
"""

import sys

import scale_costs
import scale_gateways
import scale_simulated
from report import Report, argument_parser


def main() -> int:
    cases = {"gateways": scale_gateways.run, "simulated": scale_simulated.run, "costs": scale_costs.run}
    parser = argument_parser(__doc__)
    parser.add_argument("--case", action="append", choices=list(cases), help="run only this case")
    options = parser.parse_args()

    report = Report("scale", "real gateways, Redis and Envoy before emulated replicas; `simulated` is the simulator")
    for name in options.case or cases:
        cases[name](options.quick, report)
    return report.finish(options.json)


if __name__ == "__main__":
    sys.exit(main())
