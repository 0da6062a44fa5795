"""A real Prometheus server, and its promtool."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from harness.ports import HOST, free_port, is_listening
from harness.processes import ProcessError, http_get, process


def program(name: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise ProcessError(f"{name} is not on PATH: ./run test --all unpacks Debian's prometheus package")
    return path


@dataclass(frozen=True)
class Prometheus:
    port: int

    def api(self, path: str, **parameters: str) -> Any:
        status, body = http_get(self.port, f"/api/v1/{path}?{urlencode(parameters)}")
        if status != 200:
            raise AssertionError(f"{path} {parameters} got {status}: {body}")
        return json.loads(body)["data"]

    def values(self, query: str) -> list[float]:
        return [float(series["value"][1]) for series in self.api("query", query=query)["result"]]


@contextmanager
def prometheus(admin_port: int, rules: Path) -> Iterator[Prometheus]:
    """Scrapes one gateway and evaluates the rules, five times a second."""
    config = {
        "global": {"scrape_interval": "200ms", "evaluation_interval": "200ms"},
        "rule_files": [str(rules)],
        "scrape_configs": [{"job_name": "warmroute", "static_configs": [{"targets": [f"{HOST}:{admin_port}"]}]}],
    }
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="warmroute-prometheus-") as folder:
        file = Path(folder, "prometheus.yaml")
        file.write_text(json.dumps(config))
        flags = [f"--config.file={file}", f"--storage.tsdb.path={folder}/data", f"--web.listen-address={HOST}:{port}"]
        with process([program("prometheus"), *flags]) as running:
            running.wait_for(lambda: is_listening(port) and http_get(port, "/-/ready")[0] == 200, "it was ready")
            yield Prometheus(port)
