"""Writes a run of the peers benchmark into its page, and plots it."""

import re
from collections.abc import Iterator, Sequence
from html import escape

from harness.processes import ROOT
from peers_workloads import WORKLOADS
from report import Report, Row, markdown_table, target_row

PAGE = ROOT / "docs" / "benchmarks" / "peers.md"
PLOT = PAGE.with_suffix(".svg")

_FIGURES = {"hit_percent": "Hit rate, %", "ttft_mean_ms": "Mean TTFT, ms", "ttft_p99_ms": "p99 TTFT, ms"}
_CHECKS = ("requests", "late_p99_ms", "machine_busy_percent")  # of the run itself; a missed target shows them
_COLOURS = {"warmroute": "#d55e00", "smg": "#0072b2", "vllm-router": "#009e73", "nginx": "#777777"}
_LABEL_WIDTH, _PANEL_WIDTH, _BAR_WIDTH, _LINE_HEIGHT = 140, 230, 175, 16


def write_docs(report: Report) -> None:
    """Dynamo has a section of its own, which its case alone can rewrite."""
    dynamo, others = Report(report.benchmark, report.source), Report(report.benchmark, report.source)
    for name, rows in report.tables.items():
        (dynamo if name.startswith("dynamo") else others).add_table(name, rows)
    for target in report.targets:
        (dynamo if target.name.startswith("dynamo") else others).targets.append(target)
    _write_section("dynamo results", dynamo)
    if others.tables:
        picture = f"![Hit rate and time to first token of each router on each workload]({PLOT.name})"
        _write_section("results", others, picture)
        PLOT.write_text(_plot(others))


def _write_section(marker: str, report: Report, *pictures: str) -> None:
    missed = [target_row(target) for target in report.targets if not target.met]
    parts = [
        f"From {report.source}. {len(report.targets) - len(missed)} of {len(report.targets)} targets are met.",
        *([markdown_table(missed)] if missed else []),
        *pictures,
    ]
    for name, rows in report.tables.items():
        shown = [{key: cell for key, cell in row.items() if key not in _CHECKS} for row in rows]
        parts += [f"### {name}", markdown_table(shown)]
    section = re.compile(rf"(?<=<!-- {marker} -->\n).*(?=<!-- end of {marker} -->)", re.DOTALL)
    PAGE.write_text(section.sub(lambda _: "\n" + "\n\n".join(parts) + "\n\n", PAGE.read_text()))


def _plot(report: Report) -> str:
    shapes, top = [], 0
    for workload in WORKLOADS:
        rows = report.tables[workload.name]
        shapes += [f'<g transform="translate(0 {top})">', *_panels(workload.name, rows), "</g>"]
        top += (len(rows) + 2) * _LINE_HEIGHT
    size = f'width="{_LABEL_WIDTH + len(_FIGURES) * _PANEL_WIDTH}" height="{top}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])


def _panels(title: str, rows: Sequence[Row]) -> Iterator[str]:
    """Each panel's bars start at zero, on a scale of their own."""
    yield _text(6, 1, title, "bold")
    for line, row in enumerate(rows, 2):
        yield _text(6, line, str(row["router"]))
    for column, (key, heading) in enumerate(_FIGURES.items()):
        left = _LABEL_WIDTH + column * _PANEL_WIDTH
        scale = 100 if key == "hit_percent" else max(float(row[key]) for row in rows)
        yield _text(left, 1, heading, "bold")
        for line, row in enumerate(rows, 2):
            width, colour = _BAR_WIDTH * float(row[key]) / scale, _COLOURS[str(row["router"]).split()[0]]
            yield f'<rect x="{left}" y="{line * _LINE_HEIGHT - 10}" width="{width:.1f}" height="12" fill="{colour}"/>'
            yield _text(left + width + 4, line, f"{row[key]:,.0f}")


def _text(left: float, line: int, text: str, weight: str = "normal") -> str:
    return f'<text x="{left:.0f}" y="{line * _LINE_HEIGHT}" font-weight="{weight}">{escape(text)}</text>'
