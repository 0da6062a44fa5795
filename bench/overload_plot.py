"""Line charts of work done against load offered, side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

from report import Row

COLOURS = ("#d55e00", "#e69f00", "#0072b2", "#009e73", "#cc79a7", "#56b4e9", "#555555", "#999933")
WIDTH, HEIGHT, LEFT, TOP, BOTTOM, LEGEND_WIDTH = 330, 280, 45, 30, 235, 150


@dataclass(frozen=True)
class Chart:
    title: str
    load_name: str
    loads: Sequence[float]
    lines: dict[str, list[float]]  # by router: a value for each load

    def rows(self) -> list[Row]:
        columns = [f"{self.load_name} {load:.3g}" for load in self.loads]
        return [{"router": name, **dict(zip(columns, line, strict=True))} for name, line in self.lines.items()]


def _label(x: float, y: float, text: str, attributes: str = 'text-anchor="middle"') -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(text)}</text>'


def _shapes(chart: Chart) -> Iterator[str]:
    top = max(max(line) for line in chart.lines.values())
    xs = [LEFT + (WIDTH - LEFT - 15) * load / max(chart.loads) for load in chart.loads]

    def y_of(value: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * value / top

    yield _label(WIDTH / 2, 16, chart.title)
    yield _label(WIDTH / 2, HEIGHT - 8, chart.load_name)
    for value in (top * quarter / 4 for quarter in range(5)):
        yield f'<path d="M{LEFT} {y_of(value):.0f}H{xs[-1]:.0f}" stroke="#ddd"/>'
        yield _label(LEFT - 5, y_of(value) + 4, f"{value:.3g}", 'text-anchor="end"')
    yield from (
        _label(x, BOTTOM + 15, f"{load:.3g}", 'text-anchor="middle" font-size="9"')
        for x, load in zip(xs, chart.loads, strict=True)
    )
    for line, colour in reversed(list(zip(chart.lines.values(), COLOURS, strict=False))):
        points = " ".join(f"{x:.0f},{y_of(value):.1f}" for x, value in zip(xs, line, strict=True))
        yield f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>'


def plot(charts: Sequence[Chart]) -> str:
    """All charts have the same routers."""
    right = WIDTH * len(charts)
    parts = ['<rect width="100%" height="100%" fill="#fff"/>']
    for place, chart in enumerate(charts):
        parts += [f'<g transform="translate({WIDTH * place} 0)">', *_shapes(chart), "</g>"]
    for place, (name, colour) in enumerate(zip(charts[0].lines, COLOURS, strict=False)):
        parts.append(_label(right, TOP + 10 + 18 * place, f"— {name}", f'fill="{colour}"'))
    size = f'width="{right + LEGEND_WIDTH}" height="{HEIGHT}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])
