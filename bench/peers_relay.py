"""The HTTP front that Dynamo's router lacks as a library. Runs in Dynamo's environment; peers_dynamo.py starts it."""

import asyncio
import itertools
import json
import re
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import closing
from typing import Any

from dynamo.llm import SelectionService  # type: ignore[import-not-found]

HOST = "127.0.0.1"
BLOCK_TOKENS, BATCH_TOKENS = 16, 8192  # the emulator's
_TOKEN = re.compile(rb'"(content|text)": ?"[^"]')
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


async def post(port: int, path: bytes, body: bytes) -> AsyncIterator[bytes]:
    """The reply as it arrives, with its head."""
    reader, writer = await asyncio.open_connection(HOST, port)
    with closing(writer):
        head = b"POST %s HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\ncontent-type: application/json\r\n" % path
        writer.write(head + b"content-length: %d\r\n\r\n" % len(body) + body)
        while piece := await reader.read(1 << 16):
            yield piece


class Relay:
    """Asks Dynamo about each request. A `gateway` gets it whatever the answer, and so bears the same delay."""

    def __init__(self, replicas: list[int], gateway: int | None) -> None:
        self.replicas, self.gateway = replicas, gateway
        self.dynamo = SelectionService()
        self.numbers = itertools.count()

    async def add_workers(self, event_ports: list[int], cache_tokens: int) -> None:
        for worker, (port, event_port) in enumerate(zip(self.replicas, event_ports, strict=True)):
            await self.dynamo.upsert_worker(
                {
                    "worker_id": worker,
                    "endpoint": f"http://{HOST}:{port}",
                    "kv_events_endpoint": f"tcp://{HOST}:{event_port}",
                    "block_size": BLOCK_TOKENS,
                    "total_kv_blocks": cache_tokens // BLOCK_TOKENS,
                    "max_num_batched_tokens": BATCH_TOKENS,
                }
            )

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer):
            try:
                head = await reader.readuntil(b"\r\n\r\n")
            except asyncio.IncompleteReadError:  # a probe of the port
                return
            path, body = head.split()[1], await reader.readexactly(int(_LENGTH.findall(head)[0]))
            number = next(self.numbers)
            tokens = await self.tokenise(self.replicas[number % len(self.replicas)], body)
            await self.route(str(number), tokens, path, body, writer)

    async def tokenise(self, port: int, body: bytes) -> Any:
        reply = b"".join([piece async for piece in post(port, b"/tokenize", body)])
        return json.loads(reply.partition(b"\r\n\r\n")[2])["tokens"]

    async def route(self, name: str, tokens: list[int], path: bytes, body: bytes, writer: asyncio.StreamWriter) -> None:
        choice = await self.dynamo.select_and_reserve({"selection_id": name, "token_ids": tokens})
        prefilling = True
        async for piece in post(self.gateway or self.replicas[choice["worker_id"]], path, body):
            writer.write(piece)
            if prefilling and _TOKEN.search(piece):
                prefilling = False
                print(choice["overlap"]["gpu"], flush=True)  # the cached tokens that it foresaw
                await self.dynamo.prefill_complete(name)
        await self.dynamo.free_reservation(name)


async def main(port: int, replicas: list[int], gateway: int | None, event_ports: list[int], cache_tokens: int) -> None:
    relay = Relay(replicas, gateway)
    await relay.add_workers(event_ports, cache_tokens)
    stopped = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.set)
    async with await asyncio.start_server(relay.serve, HOST, port):
        await stopped.wait()
    relay.dynamo.shutdown()


# With the usual guard, ./run would list this file as a benchmark.
asyncio.run(main(**json.loads(sys.argv[1])))
