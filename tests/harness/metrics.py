"""Reads Prometheus text."""

import re
from dataclasses import dataclass

_SAMPLE = re.compile(r"([\w:]+)(?:\{(.*)\})? (\S+)")
_LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


@dataclass(frozen=True)
class Sample:
    name: str
    labels: dict[str, str]
    value: float


class Metrics:
    def __init__(self, text: str) -> None:
        self.text = text
        self.samples = [_parse(line) for line in text.splitlines() if line and not line.startswith("#")]

    def total(self, name: str, /, **labels: str) -> float:
        """Sums the series of that name that carry all the given labels."""
        return sum(s.value for s in self.samples if s.name == name and labels.items() <= s.labels.items())


def _parse(line: str) -> Sample:
    match = _SAMPLE.match(line)
    if not match:
        raise ValueError(f"not Prometheus text: {line!r}")
    return Sample(match[1], dict(_LABEL.findall(match[2] or "")), float(match[3]))
