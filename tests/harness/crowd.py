"""More conversations than an emulated replica's cache holds, none of which ever ends."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from socket import SHUT_RDWR

from harness.chat import chat_body, words
from harness.client import Client
from harness.processes import Gateway, wait_until

SMALL_CACHE = ("--cache-tokens", 16_000, "--speed", 0.5)  # flags of the emulator: it holds three
CONVERSATIONS = 12
HISTORY_TOKENS = 4000
THINK_S = 0.2
LONGEST_S = 120


def _converse(client: Client, number: int, ended: threading.Event) -> None:
    turns = [words(("history", number), HISTORY_TOKENS)]
    with closing(client), suppress(OSError, EOFError):
        while not ended.wait(THINK_S):
            turns.append("and")
            client.call(chat_body(*turns, model="emulated", max_tokens=1, stream=True))


def overload_of(gateway: Gateway) -> dict[str, float | str | None]:
    overload: dict[str, float | str | None] = gateway.status()["pools"][0]["overload"]
    return overload


def wait_until_held(gateways: Sequence[Gateway]) -> None:
    """Until so many wait that the others fit."""

    def held() -> float:
        return sum(float(overload_of(each)["waiting_for_cache"] or 0) for each in gateways)

    wait_until(lambda: held() >= CONVERSATIONS - 4, "the surplus conversations to be held", LONGEST_S / 2)


@contextmanager
def crowd(*ports: int) -> Iterator[None]:
    ended = threading.Event()
    clients = [Client(ports[number % len(ports)], LONGEST_S) for number in range(CONVERSATIONS)]
    threads = [threading.Thread(target=_converse, args=(each, n, ended)) for n, each in enumerate(clients)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        ended.set()
        for client in clients:
            with suppress(OSError):
                client.socket.shutdown(SHUT_RDWR)
        for thread in threads:
            thread.join()
