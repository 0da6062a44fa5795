"""Starts NVIDIA Dynamo's router before emulated replicas, and warmroute behind the same relay."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness import processes
from harness.loopback import require_loopback
from harness.ports import HOST, free_port, free_ports, is_listening
from overhead import Server
from peers_install import installed
from peers_routers import START_TIMEOUT_S, Contender
from peers_workloads import REPLICAS

RELAY = Path(__file__).with_name("peers_relay.py")
FORESEEN_SHARE_MIN = 0.8

_SCALE, _PREDICTING = "DYN_ROUTER_PREFILL_LOAD_SCALE", "DYN_ROUTER_PREDICTED_TTL_SECS=5"

RELAYED = Contender("warmroute", "relayed")
DYNAMO_CONTENDERS = [
    RELAYED,
    Contender("dynamo", "default"),
    Contender("dynamo", "scale 4", f"{_SCALE}=4"),
    Contender("dynamo", "scale 16", f"{_SCALE}=16 {_PREDICTING}"),
    Contender("dynamo", "credit", f"{_SCALE}=64 {_PREDICTING} DYN_ROUTER_KV_OVERLAP_SCORE_CREDIT=1.5"),
]


def dynamo_python() -> Path:
    return installed("ai-dynamo-runtime", "python")


@contextmanager
def relayed(contender: Contender, cache_tokens: int) -> Iterator[Server]:
    """Starts the replicas too, for Dynamo needs their KV events."""
    port, event_ports = free_port(), free_ports(REPLICAS)
    with ExitStack() as stack:
        flags = ("--cache-tokens", cache_tokens, "--kv-events", f"{HOST}:{event_ports[0]}")
        fleet = stack.enter_context(processes.emulator(REPLICAS, *flags))
        gateway = stack.enter_context(processes.gateway(fleet.urls)).port if contender == RELAYED else None
        arguments = {
            "port": port,
            "replicas": fleet.ports,
            "gateway": gateway,
            "event_ports": event_ports,
            "cache_tokens": cache_tokens,
        }
        env = {"DYN_LOG": "warn", **dict(setting.split("=") for setting in contender.flags.split())}
        relay = stack.enter_context(processes.process([dynamo_python(), "-I", RELAY, json.dumps(arguments)], env))
        relay.wait_for(lambda: is_listening(port), "the relay listened", START_TIMEOUT_S)
        require_loopback(contender.name, relay.popen.pid)
        yield Server(contender.name, port, relay.popen.pid)
        if not gateway:
            _require_foresight(contender, relay, fleet)


def _require_foresight(contender: Contender, relay: processes.Process, fleet: processes.Emulator) -> None:
    """A Dynamo that could not read the events or the tokens would still route, and lose unfairly."""
    foreseen = sum(map(int, relay.output().split()))
    hits = sum(fleet.metrics(replica).total("vllm:prefix_cache_hits_total") for replica in range(REPLICAS))
    if foreseen < FORESEEN_SHARE_MIN * hits:
        raise processes.ProcessError(f"{contender.name} foresaw only {foreseen} of {hits:.0f} cached tokens")
