"""Every settings file that the manual shows or the repository ships is valid, to the gateway and to the JSON Schema."""

import json
import re
import shutil
import subprocess

import jsonschema
import pytest
import yaml

from harness.processes import PATIENCE_S, ROOT, binary, environment
from harness.tls import Authority

SCHEMA = json.loads((ROOT / "deploy" / "settings.schema.json").read_text())
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
# By a block's first key. These are for Kubernetes, Helm and Prometheus.
FOREIGN_KEYS = {"apiVersion", "apiGroups", "image", "serviceMonitor", "rule_files"}
FLAGS_WITHOUT_POOLS = ["--backend", "http://gpu9:9000"]


def examples():
    yield pytest.param((ROOT / "deploy" / "gateway.yaml").read_text(), id="gateway.yaml")
    for page in PAGES:
        for number, text in enumerate(re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL), 1):
            if re.search(r"^(?:- )?(\w+):", text, re.MULTILINE)[1] not in FOREIGN_KEYS:
                yield pytest.param(text, id=f"{page.name}-{number}")
            elif settings := next(yaml.safe_load_all(text)).get("settings") if "\nsettings:" in text else None:
                yield pytest.param(yaml.safe_dump(settings), id=f"{page.name}-{number}")


def check(text, folder):
    """Provides the variables and files that the text names."""
    variables = {name: f"the-secret-in-{name}-is-long" for name in re.findall(r"_env: (\w+)", text)}
    text = text.replace("_file: /etc/warmroute/", "_file: ")
    files = re.findall(r"(\w*file): ([\w.-]+)", text)
    issued = Authority(folder, "authority").issue("localhost") if files else None
    for key, name in files:
        if key == "key_file" or key.endswith(("ca_file", "cert_file")):
            shutil.copy(issued.key_file if key == "key_file" else issued.cert_file, folder / name)
        else:
            (folder / name).write_text(f"the-secret-in-{name}-is-long")
    (folder / "example.yaml").write_text(text)
    flags = [] if re.search(r"^pools:", text, re.MULTILINE) else FLAGS_WITHOUT_POOLS
    command = [binary(), "check", "example.yaml", *flags]
    return subprocess.run(
        command, cwd=folder, env=environment(variables), capture_output=True, text=True, timeout=PATIENCE_S
    )


@pytest.mark.parametrize("text", list(examples()))
def test_an_example_is_valid(text, tmp_path):
    result = check(text, tmp_path)
    assert result.returncode == 0, result.stderr
    jsonschema.validate(yaml.safe_load(text), SCHEMA)


@pytest.mark.parametrize(
    "text",
    [
        "lisen: 0.0.0.0:80",
        "threads: 2000",
        "log_level: loud",
        "probe_interval: 2",
        "limits: {body_size: 1M}",
        "pools: [{backends: [http://a]}]",
        "pools: [{name: a, backends: [{name: b}]}]",
        "pools: [{name: a, backends: [http://a], warm: [hello]}]",
    ],
)
def test_the_schema_refuses_what_the_gateway_refuses(text, tmp_path):
    assert check(text, tmp_path).returncode == 2
    assert not jsonschema.Draft7Validator(SCHEMA).is_valid(yaml.safe_load(text))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_between_pages_leads_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    index = (ROOT / "README.md").read_text().partition("## Manual")[2]
    listed = {ROOT / path for path in re.findall(r"\]\((docs/[^)]+)\)", index)}
    benchmarks = ROOT / "docs" / "benchmarks"
    pages = {page for page in (ROOT / "docs").glob("*/*.md") if page.parent != benchmarks}
    assert listed == pages | {benchmarks / "README.md"}
