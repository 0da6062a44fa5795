"""Certificates made with the openssl command, and a TLS front for servers that have none."""

import asyncio
import ssl
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from harness.ports import HOST, free_port
from harness.processes import PATIENCE_S

LOOPBACK_NAMES = "DNS:localhost,IP:127.0.0.1,IP:::1"


@dataclass(frozen=True)
class Identity:
    cert_file: str
    key_file: str


class Authority:
    def __init__(self, folder: Path, name: str) -> None:
        self._folder = folder
        self._own = self._request(name, "-x509", "-addext", "keyUsage=critical,keyCertSign")
        self.file = self._own.cert_file

    def issue(self, name: str, hosts: str = LOOPBACK_NAMES, days: int = 2) -> Identity:
        """With no `days`, the certificate has expired."""
        request = self._request(name, "-addext", f"subjectAltName={hosts}")
        signed = f"{request.cert_file}.signed"
        signer = ("-CA", self.file, "-CAkey", self._own.key_file, "-copy_extensions", "copy")
        _openssl("x509", "-req", "-in", request.cert_file, *signer, "-days", str(days), "-out", signed)
        return Identity(signed, request.key_file)

    def client_context(self, identity: Identity | None = None) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.file)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if identity:
            context.load_cert_chain(identity.cert_file, identity.key_file)
        return context

    def _request(self, name: str, *options: str) -> Identity:
        made = Identity(str(self._folder / f"{name}.pem"), str(self._folder / f"{name}.key"))
        key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-keyout", made.key_file)
        _openssl("req", "-new", *key, "-subj", f"/CN={name}", "-out", made.cert_file, *options)
        return made


def _openssl(*arguments: str) -> None:
    subprocess.run(["openssl", *arguments], check=True, capture_output=True)


def server_context(identity: Identity, client_ca_file: str | None = None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(identity.cert_file, identity.key_file)
    if client_ca_file:
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(client_ca_file)
    return context


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await source.read(1 << 16):
            sink.write(data)
            await sink.drain()
    sink.close()


@contextmanager
def front(target_port: int, context: ssl.SSLContext | None, host: str = HOST) -> Iterator[int]:
    """Relays a new port on a loopback `host` to a plain server, as uvicorn's TLS would. Yields the port."""
    port = free_port()
    listening, stopping = threading.Event(), threading.Event()

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, asyncio.CancelledError):
            target_reader, target_writer = await asyncio.open_connection(HOST, target_port)
            await asyncio.gather(_copy(reader, target_writer), _copy(target_reader, writer))
            return
        writer.transport.abort()

    async def serve() -> None:
        server = await asyncio.start_server(relay, host, port, ssl=context)
        listening.set()
        await asyncio.to_thread(stopping.wait)
        server.close()

    thread = threading.Thread(target=lambda: asyncio.run(serve()), daemon=True)
    thread.start()
    try:
        if not listening.wait(PATIENCE_S):
            raise TimeoutError(f"could not listen on {host}")
        yield port
    finally:
        stopping.set()
        thread.join(PATIENCE_S)
