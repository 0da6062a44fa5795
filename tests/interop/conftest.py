"""Real engines behind the gateway, and the official OpenAI SDK to reach them.

llama.cpp starts in a moment, so a test gets its own. vLLM, SGLang and Ollama start on first use and serve the whole
session: a test resets the cache or brings new text, and subtracts the counters that it found.
"""

import os
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import openai
import pytest

from harness import engines as real
from harness.engines_models import SYSTEM_THEN_TOOLS, write_adapter
from harness.llama import Llama, llama
from harness.llama_models import tiny_model
from harness.ollama import ollama as run_ollama
from harness.processes import Gateway, gateway


@dataclass
class Fleet:
    engines: list[Llama]
    gateway: Gateway
    client: openai.OpenAI


@pytest.fixture(scope="session")
def model():
    return tiny_model()


@pytest.fixture
def stack():
    with ExitStack() as exit_stack:
        yield exit_stack


@pytest.fixture
def start_engine(stack, model):
    """Takes the model's name and the options of harness.llama.llama."""
    return lambda name="tiny", **options: stack.enter_context(llama(model, name, **options))


@pytest.fixture
def connect(stack):
    # The SDK's own retries would hide a failure of ours.
    return lambda url: stack.enter_context(openai.OpenAI(base_url=f"{url}/v1", api_key="-", max_retries=0, timeout=60))


@pytest.fixture
def start_fleet(stack, connect):
    def start(engines, *flags):
        front = stack.enter_context(gateway([engine.url for engine in engines], *flags)).wait_until_all_usable()
        return Fleet(engines, front, connect(front.url))

    return start


@pytest.fixture
def fleet(start_engine, start_fleet):
    """Two cold replicas of the model `tiny`."""
    return start_fleet([start_engine(), start_engine()])


def session_engine(request, kind, *flags, **options):
    """With PORT_OF_TUNED_VLLM=8000 and the like, a fixture takes the engine that already runs there."""
    if port := os.environ.get(f"PORT_OF_{request.fixturename.upper()}"):
        yield real.Engine(kind.__name__, int(port))
        return
    with kind(*flags, **options) as engine:
        yield engine


@pytest.fixture(scope="session")
def vllm(request):
    """Default flags: blocks of 128 tokens, replies without a cached count, and no way to reset the cache."""
    yield from session_engine(request, real.vllm)


@pytest.fixture(scope="session")
def sglang(request):
    """Counters in /metrics, and replies without a cached count."""
    yield from session_engine(request, real.sglang, "--enable-metrics")


@pytest.fixture(scope="session")
def tools_template(tmp_path_factory):
    path = tmp_path_factory.mktemp("template") / "tools.jinja"
    path.write_text(SYSTEM_THEN_TOOLS)
    return path


@pytest.fixture(scope="session")
def adapters():
    """The folder whose adapters `tuned_vllm` loads when a request names them."""
    with tempfile.TemporaryDirectory(prefix="adapters-") as folder:
        yield Path(os.environ.get("ADAPTERS_OF_TUNED_VLLM", folder))


@pytest.fixture(scope="session")
def tuned_vllm(request, tools_template, adapters):
    """Cached counts, KV events, blocks of 32 tokens, tools, a reset, a second name `m2` and the adapter `listed`."""
    flags = ["--enable-prompt-tokens-details", "--block-size", 32, "--served-model-name", real.MODEL, "m2"]
    flags += ["--chat-template", tools_template, "--enable-auto-tool-choice", "--tool-call-parser", "hermes"]
    flags += ["--enable-scale-out"]
    flags += ["--lora-modules", f"listed={write_adapter(adapters / 'listed')}"]
    yield from session_engine(request, real.vllm, *flags, kv_events=True, resettable=True, adapters=adapters)


@pytest.fixture(scope="session")
def tuned_sglang(request, tools_template):
    """Counters, cached counts, KV events and tools."""
    flags = ["--enable-metrics", "--enable-cache-report", "--chat-template", tools_template]
    yield from session_engine(request, real.sglang, *flags, kv_events=True)


@pytest.fixture
def named_engine(request):
    """One of the above, by an indirect parameter. Asked for inside a test, its start would use up the test's time."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def ollama(model):
    """Serves llama.cpp's tiny model as `tiny`."""
    with run_ollama(model, "tiny") as engine:
        yield engine
