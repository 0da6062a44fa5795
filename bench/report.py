"""What all benchmarks share: the --json and --quick flags, tables, targets and the exit code."""

import argparse
import csv
import json
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

Relation = Literal["at least", "at most", "under"]
Row = Mapping[str, str | int | float]

_HOLDS: dict[Relation, Callable[[float, float], bool]] = {
    "at least": operator.ge,
    "at most": operator.le,
    "under": operator.lt,
}


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")
    parser.add_argument("--quick", action="store_true", help="a shorter and noisier run")
    return parser


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@dataclass(frozen=True)
class Target:
    name: str
    measured: float
    relation: Relation
    limit: float
    unit: str = ""

    @property
    def met(self) -> bool:
        return _HOLDS[self.relation](self.measured, self.limit)


@dataclass
class Report:
    benchmark: str
    source: str  # what produced the figures: the simulator, emulated replicas or a real engine
    tables: dict[str, Sequence[Row]] = field(default_factory=dict)
    targets: list[Target] = field(default_factory=list)

    def add_table(self, name: str, rows: Sequence[Row]) -> None:
        """Rows share their keys, which are snake_case and carry the unit."""
        self.tables[name] = rows

    def add_target(self, name: str, measured: float, relation: Relation, limit: float, unit: str = "") -> None:
        self.targets.append(Target(name, measured, relation, limit, unit))

    def finish(self, as_json: bool) -> int:
        """Prints the report and returns the exit code."""
        met = all(target.met for target in self.targets)
        if as_json:
            targets = [{**asdict(target), "met": target.met} for target in self.targets]
            print(json.dumps({**asdict(self), "targets": targets, "met": met}, indent=2))
        else:
            print(f"{self.benchmark}: {self.source}")
            for name, rows in {**self.tables, "targets": [target_row(t) for t in self.targets]}.items():
                if rows:
                    print(f"\n{name}\n{_table(rows)}")
        return 0 if met else 1


def target_row(target: Target) -> Row:
    return {
        "target": target.name,
        "measured": f"{_cell(target.measured)}{target.unit}",
        "wanted": f"{target.relation} {target.limit:g}{target.unit}",
        "result": "met" if target.met else "MISSED",
    }


def _cell(value: str | float) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"
    return f"{value:,}" if isinstance(value, int) else value


def markdown_table(rows: Sequence[Row]) -> str:
    lines = [
        [key.replace("_", " ") for key in rows[0]],
        ["---" if isinstance(value, str) else "---:" for value in rows[0].values()],
        *([_cell(row[key]) for key in rows[0]] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def write_csv(path: Path, rows: Sequence[Row]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        for row in rows:
            writer.writerow({key: f"{cell:.4g}" if isinstance(cell, float) else cell for key, cell in row.items()})


def _table(rows: Sequence[Row]) -> str:
    columns = []
    for key, first in rows[0].items():
        cells = [key.replace("_", " "), *(_cell(row[key]) for row in rows)]
        width = max(map(len, cells))
        columns.append([cell.ljust(width) if isinstance(first, str) else cell.rjust(width) for cell in cells])
    return "\n".join("  " + "  ".join(line).rstrip() for line in zip(*columns, strict=True))
