"""Runs gateways, emulators and other servers as context managers.

Leaving one stops its process, and raises ProcessError if it had crashed or a sanitizer had spoken.
"""

import http.client
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from harness.metrics import Metrics
from harness.ports import HOST, free_port, free_ports, is_listening

ROOT = Path(__file__).resolve().parents[2]
PATIENCE_S = 20.0  # for what should take milliseconds, but may run under a sanitizer on a busy machine

_SANITIZER_REPORT = re.compile(r"(Address|Leak|Thread|UndefinedBehavior)Sanitizer|: runtime error: ")

T = TypeVar("T")


class ProcessError(AssertionError):
    pass


def binary() -> Path:
    path = Path(os.environ.get("WARMROUTE_BINARY", ROOT / "build" / "warmroute")).resolve()
    if not path.is_file():
        raise ProcessError(f"{path} is missing: run ./run build, or set WARMROUTE_BINARY")
    return path


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """This process's environment without the developer's own gateway settings."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("WARMROUTE_")}
    return {**inherited, **(extra or {})}


def wait_until(check: Callable[[], T | None], what: str, timeout_s: float = PATIENCE_S) -> T:
    """Polls until `check` returns something true, and returns that."""
    deadline = time.monotonic() + timeout_s
    while not (result := check()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout_s:g} s for {what}")
        time.sleep(0.005)
    return result


def http_get(port: int, path: str) -> tuple[int, str]:
    with closing(http.client.HTTPConnection(HOST, port, timeout=PATIENCE_S)) as connection:
        connection.request("GET", path)
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


@dataclass(frozen=True)
class Process:
    popen: "subprocess.Popen[bytes]"
    folder: Path
    interrupt: bool = False

    def log(self) -> str:
        return (self.folder / "stderr").read_text(errors="replace")

    def output(self) -> str:
        return (self.folder / "stdout").read_text(errors="replace")

    def wait_for(self, check: Callable[[], object], what: str, timeout_s: float = PATIENCE_S) -> None:
        """Like wait_until, but gives up at once if the process ends."""
        wait_until(lambda: self.popen.poll() is not None or check(), what, timeout_s)
        if self.popen.poll() is not None:
            raise ProcessError(f"the process exited with {self.popen.returncode} before {what}")

    def stop(self) -> int:
        if self.interrupt:
            # A gateway skips its wait at the first Ctrl-C, and ends the requests that are still open at the second.
            self.popen.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                self.popen.wait(0.2)
        self.popen.send_signal(signal.SIGINT if self.interrupt else signal.SIGTERM)
        try:
            return self.popen.wait(PATIENCE_S)
        except subprocess.TimeoutExpired:
            self.popen.kill()
            return self.popen.wait()


@contextmanager
def process(command: Sequence[object], env: Mapping[str, str] | None = None, exit_code: int = 0) -> Iterator[Process]:
    """Runs a server that ends with `exit_code` on SIGTERM (a gateway gets SIGINT). Any failure prints its log."""
    arguments = [str(part) for part in command]
    with tempfile.TemporaryDirectory(prefix="warmroute-") as name:
        folder = Path(name)
        with (folder / "stdout").open("wb") as stdout, (folder / "stderr").open("wb") as stderr:
            popen = subprocess.Popen(
                arguments, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, env=environment(env)
            )
        running = Process(popen, folder, interrupt=arguments[1:2] == ["serve"])
        failed = True
        try:
            yield running
            failed = False
        finally:
            code, log = running.stop(), running.log()
            report = f"{' '.join(arguments)} exited with {code}; its log:\n{log[-20_000:]}"
            if failed or "PYTEST_CURRENT_TEST" in os.environ:  # pytest shows this only beside a failure
                print(report, file=sys.stderr)
        if code != exit_code or _SANITIZER_REPORT.search(log):
            raise ProcessError(report)


@dataclass(frozen=True)
class Gateway:
    process: Process
    port: int
    admin_port: int

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def admin(self, path: str) -> tuple[int, str]:
        return http_get(self.admin_port, path)

    def is_ready(self) -> bool:
        return self.admin("/readyz")[0] == 200

    def status(self) -> Any:
        return json.loads(self.admin("/api/status")[1])

    def replicas(self) -> dict[str, Any]:
        """The status of every pool's replicas, by name."""
        return {replica["name"]: replica for pool in self.status()["pools"] for replica in pool["replicas"]}

    def metrics(self) -> Metrics:
        return Metrics(self.admin("/metrics")[1])

    def wait_until_all_usable(self) -> "Gateway":
        wait_until(
            lambda: all(each["state"] == "up" for each in self.replicas().values()), "every replica to be usable"
        )
        return self

    def wait_until_idle(self) -> None:
        """A client can hold a reply's last byte before the gateway has counted the request."""
        wait_until(lambda: not any(r["in_flight"] for r in self.replicas().values()), "all requests to end")


@contextmanager
def gateway(
    backends: Iterable[str] = (),
    *flags: object,
    config: str | None = None,
    env: Mapping[str, str] | None = None,
    ready: bool = True,
    port: int | None = None,
    under: Sequence[str] = (),
) -> Iterator[Gateway]:
    """Runs `warmroute serve`, perhaps `under` a tool. `config` is YAML text. `ready=False` waits only for the ports."""
    port, admin_port = port or free_port(), free_port()
    command = [*under, binary(), "serve", "--listen", f"{HOST}:{port}", "--admin", f"{HOST}:{admin_port}", *flags]
    for url in backends:
        command += ["--backend", url]
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        if config is not None:
            file.write(config)
            file.flush()
            command += ["--config", file.name]
        with process(command, env) as running:
            started = Gateway(running, port, admin_port)
            running.wait_for(lambda: is_listening(admin_port) and is_listening(port), "the gateway listened")
            if ready:
                running.wait_for(started.is_ready, "the gateway was ready")
            yield started


@dataclass(frozen=True)
class Emulator:
    process: Process
    ports: list[int]

    @property
    def urls(self) -> list[str]:
        return [f"http://{HOST}:{port}" for port in self.ports]

    def metrics(self, replica: int = 0) -> Metrics:
        return Metrics(http_get(self.ports[replica], "/metrics")[1])


@contextmanager
def emulator(replicas: int = 1, *flags: object, port: int | None = None, exit_code: int = 0) -> Iterator[Emulator]:
    """Runs `warmroute emulate`. Giving `port` restarts one at a known address."""
    ports = free_ports(replicas) if port is None else list(range(port, port + replicas))
    with process(
        [binary(), "emulate", "--listen", f"{HOST}:{ports[0]}", "--replicas", replicas, *flags], exit_code=exit_code
    ) as running:
        running.wait_for(lambda: all(map(is_listening, ports)), "the emulator listened")
        running.wait_for(lambda: http_get(ports[0], "/health")[0] == 200, "the emulator was healthy")
        yield Emulator(running, ports)


def unused_url() -> str:
    """An address that refuses connections."""
    return f"http://{HOST}:{free_port()}"
