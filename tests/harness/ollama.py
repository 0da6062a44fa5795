"""Runs conda-forge's CPU build of Ollama as a context manager, with a model made from a GGUF file."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import conda
from harness.loopback import require_loopback
from harness.ports import HOST, free_port, is_listening
from harness.processes import ProcessError, environment, process

OLLAMA_VERSION = "0.24.0"


@dataclass(frozen=True)
class Ollama:
    port: int

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"


@contextmanager
def ollama(model: Path, name: str, *, port: int | None = None) -> Iterator[Ollama]:
    """Serves `model` as `name`, which Ollama lists as `name:latest`, with one CPU thread.

    It answers 403 to the Host header of `harness.client`, so a direct call needs another client.
    """
    program = conda.installed(f"ollama-{OLLAMA_VERSION}", [f"ollama={OLLAMA_VERSION}=cpu*"], ["ollama"]) / "ollama"
    engine = Ollama(port or free_port())
    with tempfile.TemporaryDirectory(prefix="ollama-") as home:
        env = {"HOME": home, "OLLAMA_MODELS": home, "OLLAMA_HOST": f"{HOST}:{engine.port}", "OLLAMA_NO_CLOUD": "1"}
        recipe = Path(home, "Modelfile")
        recipe.write_text(f"FROM {model}\nPARAMETER num_thread 1\nPARAMETER num_ctx 4096\n")
        # `start` is another name for `serve`, which `process` would take for a gateway's.
        with process([program, "start"], env) as running:
            running.wait_for(lambda: is_listening(engine.port), "Ollama listened")
            command = [str(program), "create", name, "--file", str(recipe)]
            created = subprocess.run(command, env=environment(env), capture_output=True, text=True)
            if created.returncode != 0:
                raise ProcessError(f"`ollama create` failed: {created.stderr[-2000:]}")
            require_loopback("Ollama", running.popen.pid)
            yield engine
