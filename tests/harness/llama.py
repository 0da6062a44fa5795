"""Runs llama.cpp's server as a context manager."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.llama_install import server_binary
from harness.metrics import Metrics
from harness.ports import HOST, free_port, is_listening
from harness.processes import Process, http_get, process

LOADING_PATIENCE_S = 120.0


@dataclass(frozen=True)
class Llama:
    process: Process
    port: int

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def is_healthy(self) -> bool:
        return is_listening(self.port) and http_get(self.port, "/health")[0] == 200

    def metrics(self) -> Metrics:
        return Metrics(http_get(self.port, "/metrics")[1])


@contextmanager
def llama(
    model: Path,
    name: str,
    *,
    slots: int = 2,
    slot_tokens: int = 2048,
    port: int | None = None,
    speculative: bool = False,
    gpu_layers: int = 0,
    host_cache_mib: int = 0,
    chat_template: str | None = None,
) -> Iterator[Llama]:
    """Serves `model` as `name` with one CPU thread. Each slot keeps its last prompt, and host memory earlier ones."""
    port = port or free_port()
    flags = {
        "--host": HOST,
        "--port": port,
        "--model": model,
        "--alias": name,
        "--parallel": slots,
        "--ctx-size": slots * slot_tokens,
        "--cache-ram": host_cache_mib,
        "--threads": 1,
        "--n-gpu-layers": gpu_layers,
    }
    if chat_template:
        flags["--chat-template"] = chat_template
    if speculative:
        flags["--spec-type"] = "ngram-simple"
    command = [server_binary(), "--metrics", *(part for flag in flags.items() for part in flag)]
    with process(command) as running:
        engine = Llama(running, port)
        running.wait_for(engine.is_healthy, "llama-server had loaded its model", LOADING_PATIENCE_S)
        yield engine
