"""Starts each contender on loopback, before a given fleet."""

import json
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from harness import processes
from harness.loopback import require_loopback
from harness.ports import HOST, free_port, free_ports, is_listening
from nginx import nginx
from overhead import Server
from peers_install import installed

START_TIMEOUT_S = 90
CHARACTERS_PER_TOKEN = 5  # of harness.chat.words

_FIXED_FLAGS = {
    "smg": "launch --disable-tokenizer-autoload --log-level warn --shutdown-grace-period-secs 1",
    "vllm-router": "--log-level warning",
}


@dataclass(frozen=True)
class Contender:
    router: str
    setting: str
    flags: str = ""  # may name a cache's size, {replica_characters} or {fleet_characters}; for Dynamo, variables

    @property
    def name(self) -> str:
        return f"{self.router} {self.setting}"


_TIGHT = "--policy cache_aware --balance-abs-threshold 4"
_STRICT = _TIGHT + " --cache-threshold 0.8 --eviction-interval-secs 1"

WARMROUTE = Contender("warmroute", "auto")
REPEAT = Contender("warmroute", "again")
NGINX = Contender("nginx", "least_conn")
SMG = Contender("smg", "default", "--policy cache_aware")
VLLM_ROUTER = Contender("vllm-router", "default", "--policy cache_aware")
CONTENDERS = [
    WARMROUTE,
    REPEAT,
    SMG,
    Contender("smg", "tight", _TIGHT + " --load-monitor-interval 1"),
    Contender("smg", "strict", _STRICT + " --load-monitor-interval 1 --max-tree-size {fleet_characters}"),
    VLLM_ROUTER,
    Contender("vllm-router", "tight", _TIGHT),
    Contender("vllm-router", "strict", _STRICT + " --max-tree-size {replica_characters}"),
    NGINX,
]


def started(contender: Contender, fleet: processes.Emulator, cache_tokens: int) -> AbstractContextManager[Server]:
    if contender.router == "warmroute":
        return _warmroute(contender, fleet)
    if contender.router == "nginx":
        return _nginx(contender, fleet)
    characters = CHARACTERS_PER_TOKEN * cache_tokens
    flags = contender.flags.format(replica_characters=characters, fleet_characters=characters * len(fleet.ports))
    return pypi_router(contender, fleet.urls, flags)


@contextmanager
def _warmroute(contender: Contender, fleet: processes.Emulator) -> Iterator[Server]:
    with processes.gateway(fleet.urls) as gateway:
        yield Server(contender.name, gateway.port, gateway.process.popen.pid)


@contextmanager
def _nginx(contender: Contender, fleet: processes.Emulator) -> Iterator[Server]:
    port = free_port()
    with nginx(port, fleet.ports, balancing="least_conn") as running:
        yield Server(contender.name, port, running.popen.pid)


@contextmanager
def pypi_router(contender: Contender, urls: Sequence[str], flags: str) -> Iterator[Server]:
    port, metrics_port = free_ports(2)
    command: list[object] = [installed(contender.router), *_FIXED_FLAGS[contender.router].split(), *flags.split()]
    command += ["--host", HOST, "--port", port, "--worker-urls", *urls]
    command += ["--prometheus-host", HOST, "--prometheus-port", metrics_port, "--worker-startup-check-interval", 1]

    def has_every_replica() -> bool:
        status, body = processes.http_get(port, "/readiness")
        return status == 200 and json.loads(body)["healthy_workers"] == len(urls)

    with processes.process(command, {"HF_HUB_OFFLINE": "1"}) as running:
        running.wait_for(lambda: is_listening(port), f"{contender.router} listened", START_TIMEOUT_S)
        require_loopback(contender.router, running.popen.pid)
        running.wait_for(has_every_replica, f"{contender.router} was ready", START_TIMEOUT_S)
        yield Server(contender.name, port, running.popen.pid)
