"""A real Redis server that stores nothing on disk, and can be stopped and started again at its address."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from harness.ports import HOST, free_port, is_listening
from harness.processes import Process, ProcessError, process


def program(name: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise ProcessError(f"{name} is not on PATH: ./run test unpacks Debian's redis-server package")
    return path


class Redis:
    process: Process

    def __init__(self, password: str) -> None:
        self.port = free_port()
        self.url = f"redis://{HOST}:{self.port}"
        self.password = password
        self._running = ExitStack()

    def start(self) -> None:
        folder = self._running.enter_context(tempfile.TemporaryDirectory(prefix="warmroute-redis-"))
        server = program(os.environ.get("REDIS_SERVER", "redis-server"))  # or valkey-server
        flags = ["--bind", HOST, "--port", self.port, "--dir", folder, "--save", "", "--requirepass", self.password]
        self.process = self._running.enter_context(process([server, *flags]))
        self.process.wait_for(lambda: is_listening(self.port), "Redis listened")

    def stop(self) -> None:
        self._running.close()

    def call(self, *words: object, last: bytes = b"") -> bytes:
        """With "-x" as the first word, `last` is the last, and may hold any bytes."""
        command = [program("redis-cli"), "-h", HOST, "-p", str(self.port), *map(str, words)]
        env = {"REDISCLI_AUTH": self.password} if self.password else {}
        return subprocess.run(command, env=env, input=last, check=True, stdout=subprocess.PIPE).stdout

    def info(self) -> dict[str, str]:
        return dict(line.split(":", 1) for line in self.call("INFO").decode().splitlines() if ":" in line)


@contextmanager
def redis(password: str = "") -> Iterator[Redis]:
    server = Redis(password)
    server.start()
    try:
        yield server
    finally:
        server.stop()
