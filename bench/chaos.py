"""Streams requests through the real gateway while replicas are killed, settings reloaded and the gateway replaced.
Then has one replica fail in ways that no probe shows, behind the gateway and behind nginx.

docs/benchmarks/chaos.md has the method.
"""

import http.client
import itertools
import json
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from chaos_gray import add_gray_failures
from harness import processes
from harness.ports import HOST, free_ports, is_listening
from report import Report, argument_parser, progress

REPLICAS = 4
CLIENTS = 16
OUTPUT_TOKENS = 8
SECONDS_BETWEEN_FAULTS = 1.0
RUN_SECONDS_MAX = 900
REPLY_ID = re.compile(rb'"id":"[^"]*"')


class Rig:
    """The replicas and the gateway, and the faults that can be done to them."""

    def __init__(self, stack: ExitStack, seed: int, resumes: bool) -> None:
        self.resumes = resumes
        self.stack = stack
        self.chance = random.Random(seed)
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="warmroute-chaos-")))
        self.port, self.admin_port, *self.replica_ports = free_ports(2 + REPLICAS)
        self.replicas = {port: self.start_replica(port) for port in self.replica_ports}
        self.write_settings(self.replica_ports)
        self.gateway = self.start("serve", "--config", self.folder / "gateway.yaml")
        processes.wait_until(lambda: is_listening(self.port), "the gateway to listen")

    def start(self, *arguments: object) -> "subprocess.Popen[bytes]":
        command = [str(part) for part in (processes.binary(), *arguments)]
        quiet = subprocess.DEVNULL
        started = subprocess.Popen(command, stdout=quiet, stderr=quiet, env=processes.environment())
        self.stack.callback(started.wait)
        self.stack.callback(started.kill)
        return started

    def start_replica(self, port: int) -> "subprocess.Popen[bytes]":
        replica = self.start("emulate", "--listen", f"{HOST}:{port}", "--replicas", 1, "--speed", 20)
        processes.wait_until(lambda: is_listening(port), "a replica to listen")
        return replica

    def write_settings(self, replica_ports: list[int]) -> None:
        settings = {
            "listen": f"{HOST}:{self.port}",
            "admin": f"{HOST}:{self.admin_port}",
            "takeover_socket": str(self.folder / "takeover"),
            "pools": [
                {
                    "name": "chaos",
                    "resume_streams": self.resumes,
                    "backends": [f"http://{HOST}:{port}" for port in replica_ports],
                }
            ],
        }
        (self.folder / "next.yaml").write_text(json.dumps(settings))
        (self.folder / "next.yaml").rename(self.folder / "gateway.yaml")

    def kill_replica(self) -> None:
        port = self.chance.choice(self.replica_ports)
        self.replicas[port].kill()
        self.replicas[port].wait()
        time.sleep(self.chance.uniform(0, 0.5))
        self.replicas[port] = self.start_replica(port)

    def reload_settings(self) -> None:
        self.write_settings(self.chance.sample(self.replica_ports, REPLICAS - 1))
        self.gateway.send_signal(signal.SIGHUP)

    def replace_gateway(self) -> None:
        old, self.gateway = self.gateway, self.start("serve", "--config", self.folder / "gateway.yaml")
        if old.wait(processes.PATIENCE_S) != 0:
            raise processes.ProcessError(f"a replaced gateway exited with {old.returncode}")


def ask(connection: http.client.HTTPConnection, number: int) -> str:
    """Sends one request, and says what its client saw."""
    messages = [{"role": "system", "content": f"topic{number % 50} " * 200}, {"role": "user", "content": str(number)}]
    request = {"model": "emulated", "messages": messages, "max_tokens": OUTPUT_TOKENS, "stream": True}
    try:
        connection.request("POST", "/v1/chat/completions", json.dumps(request).encode())
        reply = connection.getresponse()
        stream = reply.read()
    except http.client.IncompleteRead as cut:
        connection.close()
        if b'"choices"' not in cut.partial:
            return "failed before streaming"
        return "broke off with an error event" if b'data: {"error"' in cut.partial else "broke off without one"
    except (OSError, http.client.HTTPException):
        connection.close()
        return "failed before streaming"
    if reply.status != 200:
        return "failed before streaming"
    whole = b'"finish_reason":"length"' in stream and stream.endswith(b"data: [DONE]\n\n")
    whole = whole and stream.count(b'"content":') == 1 + OUTPUT_TOKENS and len(set(REPLY_ID.findall(stream))) == 1
    return "complete" if whole else "looked complete and was not"


def send(port: int, numbers: Iterator[int], requests: int, deadline: float) -> Counter[str]:
    seen: Counter[str] = Counter()
    with closing(http.client.HTTPConnection(HOST, port, timeout=processes.PATIENCE_S)) as connection:
        while (number := next(numbers)) < requests and time.monotonic() < deadline:
            seen[ask(connection, number)] += 1
    return seen


def run(requests: int, seed: int, resumes: bool) -> tuple[Counter[str], Counter[str]]:
    """What the clients saw, and the faults that were done."""
    done: Counter[str] = Counter()
    with ThreadPoolExecutor(CLIENTS) as pool, ExitStack() as stack:
        rig = Rig(stack, seed, resumes)
        numbers, deadline = itertools.count(), time.monotonic() + RUN_SECONDS_MAX
        clients = [pool.submit(send, rig.port, numbers, requests, deadline) for _ in range(CLIENTS)]
        faults = itertools.cycle([rig.kill_replica, rig.reload_settings, rig.kill_replica, rig.replace_gateway])
        while not all(client.done() for client in clients):
            time.sleep(SECONDS_BETWEEN_FAULTS)
            fault = next(faults)
            fault()
            done[fault.__name__.replace("_", " ")] += 1
        return sum((client.result() for client in clients), Counter[str]()), done


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--seed", type=int, default=1, help="of the faults (default 1)")
    options = parser.parse_args()
    requests = 10_000 if options.quick else 100_000
    report = Report("chaos", "the real gateway before emulated replicas; for gray failures, mocks and a real nginx")
    for mode, resumes in (("by default", False), ("resuming", True)):
        progress(f"sending {requests:,} requests, {mode}")
        seen, faults = run(requests, options.seed, resumes)
        report.add_table(f"faults, {mode}", [{"fault": fault, "times": times} for fault, times in faults.items()])
        report.add_table(
            f"requests, {mode}", [{"outcome": name, "requests": count} for name, count in seen.most_common()]
        )
        report.add_target(f"requests sent, {mode}", seen.total(), "at least", requests)
        bad = ["failed before streaming", "looked complete and was not", "broke off without one"]
        for outcome in bad + ["broke off with an error event"] * resumes:
            report.add_target(f"{outcome}, {mode}", seen[outcome], "at most", 0)
    add_gray_failures(report, chats=100 if options.quick else 400)
    return report.finish(options.json)


if __name__ == "__main__":
    sys.exit(main())
