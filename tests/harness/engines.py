"""Runs real vLLM and SGLang on one CPU thread and on loopback, as context managers.

A start costs most of a minute, so tests share the engines of `tests/interop/conftest.py`.
"""

import json
import os
import signal
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from harness.client import call
from harness.engines_install import installed
from harness.engines_models import KV_BYTES_PER_TOKEN_AND_LAYER, TEST_LAYERS, model_folder
from harness.loopback import family, require_loopback
from harness.metrics import Metrics
from harness.ports import HOST, free_ports, is_listening
from harness.processes import http_get, process, wait_until
from harness.relay import relay

MODEL = "m"
CONTEXT_TOKENS = 2048
CACHE_TOKENS = 8192

_STARTING_PATIENCE_S = 600.0  # the first start compiles thousands of modules, perhaps beside a build
_PIDS: dict[int, int] = {}  # by port, of the engines that we have started
_COUNTERS = {
    "vllm": ("vllm:prefix_cache_hits_total", "vllm:prefix_cache_queries_total"),
    "sglang": ("sglang:cached_tokens_total", "sglang:prompt_tokens_total"),
}
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "TORCHDYNAMO_DISABLE": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": "1",
    "DO_NOT_TRACK": "1",
    "PYTHONDONTWRITEBYTECODE": "",
    "PYTHONPATH": "",
}


@dataclass(frozen=True)
class Hits:
    """An engine's own count. Subtract an earlier one to get what happened since."""

    cached_tokens: int = 0
    prompt_tokens: int = 0

    def __add__(self, other: "Hits") -> "Hits":
        return Hits(self.cached_tokens + other.cached_tokens, self.prompt_tokens + other.prompt_tokens)

    def __sub__(self, earlier: "Hits") -> "Hits":
        return Hits(self.cached_tokens - earlier.cached_tokens, self.prompt_tokens - earlier.prompt_tokens)

    @property
    def rate(self) -> float:
        return self.cached_tokens / self.prompt_tokens


@dataclass(frozen=True)
class Engine:
    """It takes four ports in a row: HTTP, KV events, their replay, and one for SGLang itself or for NIXL."""

    kind: str
    port: int

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    @property
    def backend_with_events(self) -> dict[str, str]:
        """An entry of a pool's `backends`, for an engine that was started with `kv_events`."""
        events, replay = (f"tcp://{HOST}:{self.port + offset}" for offset in (1, 2))
        return {"url": self.url, "kv_events": events, "kv_events_replay": replay}

    def kill(self) -> None:
        for pid in family(_PIDS[self.port]):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def is_ready(self) -> bool:
        return is_listening(self.port) and http_get(self.port, "/health" if self.kind == "vllm" else "/ready")[0] == 200

    def metrics(self) -> Metrics:
        return Metrics(http_get(self.port, "/metrics")[1])

    def hits(self) -> Hits:
        """SGLang counts only with --enable-metrics."""
        metrics = self.metrics()
        return Hits(*(int(metrics.total(name)) for name in _COUNTERS[self.kind]))

    def reset_cache(self) -> None:
        """vLLM must have been started as `resettable`. Both refuse while a request runs, so this waits."""

        def was_reset() -> bool:
            reply = call(self.port, b"", "/reset_prefix_cache" if self.kind == "vllm" else "/flush_cache")
            return reply.status == 200 and b'"success":false' not in reply.body

        wait_until(was_reset, f"{self.kind} to empty its cache")


@contextmanager
def vllm(
    *flags: object,
    kv_events: bool = False,
    resettable: bool = False,
    adapters: Path | None = None,
    connector: str = "",
    cache_tokens: int = CACHE_TOKENS,
    layers: int = TEST_LAYERS,
    port: int | None = None,
) -> Iterator[Engine]:
    """Beside `flags` it gets only what a CPU needs. It loads an adapter of the folder `adapters` when first named.

    `connector` is NixlConnector or NixlPushConnector.
    """
    engine, root = Engine("vllm", port or free_ports(4)[0]), installed()
    cache_bytes = cache_tokens * layers * KV_BYTES_PER_TOKEN_AND_LAYER
    command = [root / "env/bin/vllm", "serve", model_folder(layers), "--enforce-eager"]
    command += ["--max-model-len", str(CONTEXT_TOKENS), "--kv-cache-memory-bytes", str(cache_bytes)]
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="vllm-")))
        env = {
            "VLLM_TARGET_DEVICE": "cpu",
            "VLLM_CPU_OMP_THREADS_BIND": "nobind",
            "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
            "VLLM_HOST_IP": HOST,
            "VLLM_NO_USAGE_STATS": "1",
            "VLLM_CACHE_ROOT": str(root / "cache"),
            "VLLM_LOGGING_STREAM": "ext://sys.stderr",
            "VLLM_SERVER_DEV_MODE": str(int(resettable)),
        }
        if adapters:
            command += ["--enable-lora"]
            env |= {"VLLM_ALLOW_RUNTIME_LORA_UPDATING": "1", "VLLM_LORA_RESOLVER_CACHE_DIR": str(adapters)}
        if connector:
            transfers = {"kv_connector": connector, "kv_role": "kv_both", "kv_buffer_device": "cpu"}
            command += ["--block-size", "32", "--kv-transfer-config", json.dumps(transfers)]
            env |= {"PYTHONPATH": str(root / "nixl_first"), "UCX_NET_DEVICES": "lo", "UCX_TLS": "tcp,self,sm"}
            env |= {"VLLM_NIXL_SIDE_CHANNEL_HOST": HOST, "VLLM_NIXL_SIDE_CHANNEL_PORT": str(engine.port + 3)}
        if kv_events:
            events = {"enable_kv_cache_events": True, **_relayed_events(stack, engine, scratch)}
            command += ["--kv-events-config", json.dumps(events)]
        with _running(engine, command, flags, env):
            yield engine


@contextmanager
def sglang(
    *flags: object,
    kv_events: bool = False,
    cache_tokens: int = CACHE_TOKENS,
    layers: int = TEST_LAYERS,
    port: int | None = None,
) -> Iterator[Engine]:
    """Beside `flags` it gets only what a CPU needs. Without --sleep-on-idle it would spin a core.

    A request that samples with a `seed` ends it, since that needs a GPU's kernel.
    """
    engine = Engine("sglang", port or free_ports(4)[0])
    command = [installed() / "sglang/bin/python", "-m", "sglang.launch_server", "--model-path", model_folder(layers)]
    command += ["--context-length", str(CONTEXT_TOKENS), "--max-total-tokens", str(cache_tokens), "--sleep-on-idle"]
    command += ["--device", "cpu", "--attention-backend", "torch_native", "--sampling-backend", "pytorch"]
    command += ["--disable-overlap-schedule", "--disable-decode-cuda-graph", "--disable-prefill-cuda-graph"]
    command += ["--nccl-port", str(engine.port + 3)]
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sglang-")))
        env = {
            "SGLANG_USE_CPU_ENGINE": "1",
            "SGLANG_HOST_IP": HOST,
            # PyTorch's TCP store would listen on every address.
            "SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE": f"file://{scratch}/store",
            "TMPDIR": str(scratch),
        }
        if kv_events:
            command += ["--kv-events-config", json.dumps(_relayed_events(stack, engine, scratch))]
        with _running(engine, command, flags, env):
            yield engine


def _relayed_events(stack: ExitStack, engine: Engine, scratch: Path) -> dict[str, str]:
    """Both engines bind a TCP endpoint only on every address, so they publish on Unix sockets."""
    stack.enter_context(relay(engine.port + 1, scratch / "events"))
    stack.enter_context(relay(engine.port + 2, scratch / "replay"))
    return {"publisher": "zmq", "endpoint": f"ipc://{scratch}/events", "replay_endpoint": f"ipc://{scratch}/replay"}


@contextmanager
def _running(
    engine: Engine, command: Sequence[object], flags: Sequence[object], env: Mapping[str, str]
) -> Iterator[None]:
    common = ["--served-model-name", MODEL, "--host", HOST, "--port", engine.port, "--dtype", "float32"]
    path = {"PATH": f"{installed()}/env/bin:{os.environ['PATH']}"}
    with process([*command, *common, *flags], {**_ENVIRONMENT, **path, **env}, exit_code=-signal.SIGKILL) as running:
        _PIDS[engine.port] = running.popen.pid
        try:
            running.wait_for(engine.is_ready, f"{engine.kind} was ready", _STARTING_PATIENCE_S)
            require_loopback(engine.kind, running.popen.pid)
            yield
        finally:
            # An orderly end takes many seconds, and there is nothing to keep.
            if running.popen.poll() is None:
                engine.kill()
