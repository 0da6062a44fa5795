"""What open streams, long requests, huge bodies and a long run cost the gateway.

docs/benchmarks/streams.md has the method.
"""

import asyncio
import itertools
import json
import re
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from statistics import median

import overhead
from chat_bodies import write_bodies
from harness import processes
from harness.ports import HOST, free_port
from overhead import Case, Server
from report import Report, argument_parser, progress

PARTS = ("open", "long", "growth", "soak")
EVENT = b'data: {"choices":[{"delta":{"content":"word"}}]}\n\n'
STREAM_START = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
# The index grows to its bound by design. A small one is full early, so what grows after that is a leak.
SOAK_SETTINGS = "limits: {index_size: 8MiB}"
SOAK_CASES = (Case("plain", 32_000, 64, 4, 100), Case("streamed", 2_000, 64, 16, 1, events_each=20))


def memory_kb(pid: int, field: str = "VmRSS") -> int:
    return int(re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


async def begin_and_hold(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """An engine that passes probes, and answers a request with one event and then silence."""
    with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
        while (head := await reader.readuntil(b"\r\n\r\n")).startswith(b"GET"):
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
        await reader.readexactly(int(re.findall(rb"Content-Length: (\d+)", head)[0]))
        writer.write(STREAM_START + b"%x\r\n%s\r\n" % (len(EVENT), EVENT))
        await reader.read()
    writer.close()


async def open_stream(port: int, prompt: str) -> asyncio.StreamWriter:
    body = json.dumps({"prompt": prompt, "stream": True}).encode()
    reader, writer = await asyncio.open_connection(HOST, port)
    writer.write(b"POST /v1/completions HTTP/1.1\r\nHost: bench\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
    await asyncio.wait_for(reader.readuntil(EVENT), processes.PATIENCE_S)
    return writer


async def kb_per_open_stream(streams: int, body_bytes: int) -> float:
    port = free_port()
    async with await asyncio.start_server(begin_and_hold, HOST, port):
        with ExitStack() as stack:
            gateway = await asyncio.to_thread(stack.enter_context, processes.gateway([f"http://{HOST}:{port}"]))
            shared = "word " * (body_bytes // 5)
            stack.callback((await open_stream(gateway.port, shared)).close)
            before_kb = memory_kb(gateway.process.popen.pid)
            for number in range(streams):
                stack.callback((await open_stream(gateway.port, f"{shared}{number}")).close)
            return (memory_kb(gateway.process.popen.pid) - before_kb) / streams


def measure_open(report: Report, quick: bool) -> None:
    streams = 1000 if quick else 8000
    _, descriptors_max = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors_max, descriptors_max))
    needed = 2 * streams + streams // 10 + 300  # one client may not take all connections
    if descriptors_max < needed:
        raise SystemExit(f"{streams} streams need {needed} file descriptors; raise ulimit -Hn")
    for body_bytes in (2_000, 400_000):
        each_kb = asyncio.run(kb_per_open_stream(streams, body_bytes))
        report.add_target(
            f"each of {streams} streams, bodies of {body_bytes // 1000} KB", each_kb, "at most", 16, " KB"
        )


def measure_long(report: Report, quick: bool) -> None:
    case = Case("long", 400_000, prefixes=8, connections=16, requests_each=1, cpu_ratio_max=1.25, events_each=1000)
    ratio = median(overhead.cpu_ratios(overhead.measure(case, 1 if quick else 7)))
    report.add_target("CPU against nginx, 100k tokens in and 1,000 out", ratio, "at most", 1.25, "x")


@contextmanager
def gateway_and_bodies(*cases: Case, config: str | None = None) -> Iterator[tuple[Server, list[list[Path]]]]:
    with ExitStack() as stack:
        folders = [Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="warmroute-bodies-"))) for _ in cases]
        bodies = [
            write_bodies(folder, case.prefixes, case.body_bytes, stream=case.events_each > 0)
            for folder, case in zip(folders, cases, strict=True)
        ]
        servers, gateway = overhead.start_servers(stack, cases[0], config)
        yield next(server for server in servers if server.name == "warmroute"), bodies
        overhead.require_full_routing(gateway)


def measure_growth(report: Report, quick: bool) -> None:
    rows = []
    for size_mb in (0.4, 4.0) if quick else (0.4, 4.0, 40.0):
        case = Case("growth", int(size_mb * 1e6), prefixes=1, connections=1, requests_each=10)
        with gateway_and_bodies(case) as (server, (bodies,)):
            before_kb = memory_kb(server.pid)
            cpu_ms = overhead.sample(case, server, bodies, 1).cpu_us / 1000
            peak_mb = (memory_kb(server.pid, "VmHWM") - before_kb) / 1000
        rows.append({"body_mb": size_mb, "cpu_ms_per_mb": cpu_ms / size_mb, "peak_mb_per_mb": peak_mb / size_mb})
    report.add_table("growth", rows)
    for column in ("cpu_ms_per_mb", "peak_mb_per_mb"):
        name = f"{column.replace('_', ' ')}, largest body over smallest"
        report.add_target(name, rows[-1][column] / rows[0][column], "at most", 2, "x")


def measure_soak(report: Report, quick: bool) -> None:
    end = time.monotonic() + (30 if quick else 900)
    readings_kb = []
    with gateway_and_bodies(*SOAK_CASES, config=SOAK_SETTINGS) as (server, bodies):
        for seed in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count()):
            for case, its_bodies in zip(SOAK_CASES, bodies, strict=True):
                overhead.sample(case, server, its_bodies, seed)
            readings_kb.append(memory_kb(server.pid))
            time.sleep(0.5)
    requests = len(readings_kb) * sum(case.connections * case.requests_each for case in SOAK_CASES)
    early_kb, last_kb = readings_kb[len(readings_kb) // 3], readings_kb[-1]
    report.add_table("soak", [{"requests": requests, "kb_after_a_third": early_kb, "kb_at_the_end": last_kb}])
    report.add_target("memory at the end, over that after a third", last_kb / early_kb, "at most", 1.05, "x")


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--part", action="append", choices=PARTS, help="run only this part")
    options = parser.parse_args()
    report = Report("streams", "the real gateway before stand-in engines")
    measures = dict(zip(PARTS, (measure_open, measure_long, measure_growth, measure_soak), strict=True))
    for part in options.part or PARTS:
        progress(part)
        measures[part](report, options.quick)
    return report.finish(options.json)


if __name__ == "__main__":
    sys.exit(main())
