"""`warmroute simulate --html` writes one page that stands alone."""

import json
import subprocess
from html.parser import HTMLParser

import pytest

from harness.processes import binary

SMALL = ["--workload", "unshared", "--requests", 300, "--replicas", 2]
NO_SEARCH = ["--no-goodput", "--no-sizing"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements = []
        self.texts = []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)

    def all(self, wanted):
        return [attributes for tag, attributes in self.elements if tag == wanted]


def simulate(*flags):
    return subprocess.run([binary(), "simulate", *map(str, flags)], capture_output=True, text=True, timeout=60)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"


def test_the_page_shows_the_runs_figures_and_says_what_they_are(path):
    results = json.loads(simulate(*SMALL, *NO_SEARCH, "--json", "--html", path).stdout)["policies"]

    page = Page(path)
    for result in results:
        assert result["policy"] + "*" * result["reimplementation"] in page.texts
        assert f"{result['attainment']:.1%}" in page.texts
        assert f"{min(result['requests_by_replica'])} to {max(result['requests_by_replica'])}" in page.texts
    assert "Simulated" in page.texts
    assert any("re-implementations" in text for text in page.texts)
    assert "Goodput" not in page.texts


def test_the_page_has_every_plot_and_needs_nothing_else(path):
    simulate(*SMALL, "--policy", "auto", "--html", path).check_returncode()

    page = Page(path)
    assert len({plot["aria-label"] for plot in page.all("svg")}) == 7
    assert [bool(line["points"]) for line in page.all("polyline")] == [True] * 3
    assert not any(tag == "script" or {"src", "href"} & set(attributes) for tag, attributes in page.elements)
    assert not any(word in path.read_text() for word in ("url(", "@import", '"nan', '"-nan', '"inf'))


def test_a_traces_name_stays_text(tmp_path, path):
    trace = tmp_path / "<blink a='\"'>&amp;{}.jsonl"
    rows = [{"timestamp": 1000 * n, "input_length": 600, "output_length": 5, "hash_ids": [0, n + 1]} for n in range(20)]
    trace.write_text("".join(json.dumps(row) + "\n" for row in rows))

    simulate("--trace", trace, *NO_SEARCH, "--html", path).check_returncode()

    page = Page(path)
    assert str(trace) in page.texts
    assert page.all("blink") == []


def test_a_page_that_cannot_be_written_is_an_error_and_the_table_is_still_printed(tmp_path):
    path = tmp_path / "missing" / "report.html"

    result = simulate(*SMALL, *NO_SEARCH, "--html", path)

    assert result.returncode == 1
    assert str(path) in result.stderr
    assert "No such file" in result.stderr
    assert "round-robin" in result.stdout
