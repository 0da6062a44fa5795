"""The folder for downloads and results that every checkout on a machine shares."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def cache_folder(name: str) -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "warmroute" / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def locked_cache_folder(name: str) -> Iterator[Path]:
    """Keeps two runs from filling the same folder at once."""
    folder = cache_folder(name)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder
