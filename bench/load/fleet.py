"""Thousands of stand-in vLLM replicas on one loopback port, told apart by their base paths. It reads no body.

    /NUMBER             lists one model
    /NUMBER/same        and 200 adapters that every such replica has
    /NUMBER/different   and 200 adapters of its own

`GET /listed` says how many replicas have given their list.
"""

import asyncio
import json
import re
import signal
import sys
from contextlib import suppress

ADAPTERS = 200
EVENT_INTERVAL_S = 0.002
EVENT = b'data: {"choices":[{"index":0,"delta":{"content":"word"}}]}\n\n'
LAST_EVENTS = b'data: {"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":1}}\n\ndata: [DONE]\n\n'
STREAM_START = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
PROBE_ANSWERS = {
    "/health": b"",
    "/version": b'{"version":"1.0.1"}',
    "/metrics": b'vllm:cache_config_info{block_size="16",num_gpu_blocks="48000"} 1.0\n',
}

_REQUEST_LINE = re.compile(r"\w+ (/\d+(?:/same|/different)?)?([^ ?]*)")
_listed: set[str] = set()


def model_list(replica: str) -> bytes:
    _listed.add(replica)
    number, _, kind = replica[1:].partition("/")
    owner = number if kind == "different" else "all"
    cards = [{"id": "bench", "root": "bench", "owned_by": "vllm"}]
    for adapter in range(ADAPTERS if kind else 0):
        name = f"adapter-{owner}-{adapter}"
        cards.append({"id": name, "root": f"/adapters/{name}", "parent": "bench", "owned_by": "vllm"})
    return json.dumps({"object": "list", "data": cards}).encode()


def plain_reply(replica: str, path: str) -> bytes:
    if path == "/listed":
        body: bytes | None = b"%d" % len(_listed)
    else:
        body = model_list(replica) if path == "/v1/models" else PROBE_ANSWERS.get(path)
    status = b"404 Not Found" if body is None else b"200 OK"
    return b"HTTP/1.1 %s\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body or b""), body or b"")


def number_header(head: str, name: str) -> int:
    found = re.search(rf"\r\n{name}: (\d+)", head, re.IGNORECASE)
    return int(found[1]) if found else 0


async def stream(writer: asyncio.StreamWriter, events: int) -> None:
    writer.write(STREAM_START)
    for _ in range(events):
        writer.write(b"%x\r\n%s\r\n" % (len(EVENT), EVENT))
        await writer.drain()
        await asyncio.sleep(EVENT_INTERVAL_S)
    writer.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(LAST_EVENTS), LAST_EVENTS))


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
        while True:
            head = (await reader.readuntil(b"\r\n\r\n")).decode()
            unread = number_header(head, "content-length")
            while unread:
                unread -= len(await reader.readexactly(min(unread, 1 << 16)))
            if events := number_header(head, "x-bench-events"):
                await stream(writer, events)
            else:
                writer.write(plain_reply(*_REQUEST_LINE.findall(head)[0]))
    writer.close()


async def main(port: int) -> None:
    stopped = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.set)
    await asyncio.start_server(serve, "127.0.0.1", port, backlog=4096)
    await stopped.wait()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))
