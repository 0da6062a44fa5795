"""Loopback ports that neither the kernel nor a test running in parallel will take."""

import random
import socket
from collections import deque

HOST = "127.0.0.1"

# Below the kernel's ephemeral range, so that no outgoing connection lands on one.
_CANDIDATES = range(20_000, 32_000)
_CLAIMS_MAX = 256
_claims: deque[socket.socket] = deque()


def free_port() -> int:
    return free_ports(1)[0]


def free_ports(count: int) -> list[int]:
    """Returns consecutive ports."""
    for _ in range(1000):
        first = random.SystemRandom().choice(_CANDIDATES)
        ports = list(range(first, first + count))
        if all(_claim(port) for port in ports):
            return ports
    raise RuntimeError(f"found no {count} free ports in a row in {_CANDIDATES}")


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _claim(port: int) -> bool:
    # An abstract socket name is a machine-wide lock that ends with its process.
    lock = socket.socket(socket.AF_UNIX)
    try:
        lock.bind(f"\0warmroute-test-port-{port}")
        with socket.socket() as trial:
            trial.bind((HOST, port))
    except OSError:
        lock.close()
        return False
    _claims.append(lock)
    if len(_claims) > _CLAIMS_MAX:
        _claims.popleft().close()
    return True
