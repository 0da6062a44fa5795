"""Checks that another project's server listens on loopback only: a new version might open a port that no flag binds."""

import os
from contextlib import suppress
from pathlib import Path

from harness.processes import ProcessError

# As /proc writes 127.0.0.1, ::1 and ::ffff:127.0.0.1.
_LOOPBACK = ("0100007F", "00000000000000000000000001000000", "0000000000000000FFFF00000100007F")
_LISTENING = "0A"


def family(pid: int) -> list[int]:
    """The process and all its descendants."""
    children: list[str] = []
    with suppress(FileNotFoundError, ProcessLookupError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            children += listing.read_text().split()
    return [pid, *(member for child in children for member in family(int(child)))]


def require_loopback(name: str, pid: int) -> None:
    sockets = set()
    for link in (link for member in family(pid) for link in Path(f"/proc/{member}/fd").glob("*")):
        with suppress(FileNotFoundError, ProcessLookupError):  # it has closed meanwhile
            sockets.add(os.readlink(link))
    for table in Path(f"/proc/{pid}/net").glob("tcp*"):
        for line in table.read_text().splitlines()[1:]:
            _, address, _, state, *_, inode = line.split()[:10]
            host, port = address.split(":")
            if state == _LISTENING and f"socket:[{inode}]" in sockets and host not in _LOOPBACK:
                raise ProcessError(f"{name} listens beyond loopback, on port {int(port, 16)}")
