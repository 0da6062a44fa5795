"""Finds llama.cpp's server, and installs it on first use."""

import functools
import os
import re
import shutil
import subprocess
from pathlib import Path

from harness import conda

LLAMA_CPP_BUILD = 9222


class LlamaMissingError(RuntimeError):
    pass


@functools.cache
def server_binary() -> Path:
    """The program that $LLAMA_SERVER names, or else conda-forge's CPU build."""
    if given := os.environ.get("LLAMA_SERVER"):
        if found := shutil.which(given):
            return Path(found)
        raise LlamaMissingError(f"LLAMA_SERVER is {given!r}, which is no program: give the path of llama-server")
    try:
        folder = conda.installed(
            f"llama.cpp-{LLAMA_CPP_BUILD}", [f"llama.cpp={LLAMA_CPP_BUILD}=cpu*"], ["llama-server"]
        )
    except conda.CondaError as error:
        raise LlamaMissingError(f"{error}. Or set LLAMA_SERVER to your own llama-server") from error
    return folder / "llama-server"


def server_version() -> str:
    """The package's own `--version` does not tell its build number."""
    if "LLAMA_SERVER" not in os.environ:
        return f"conda-forge build {LLAMA_CPP_BUILD}"
    printed = subprocess.run([server_binary(), "--version"], capture_output=True, text=True)
    return next((line for line in printed.stderr.splitlines() if line.startswith("version")), "unknown version")


def server_gpus() -> list[str]:
    """Raises if there are none, because the server would then ignore --n-gpu-layers and run on the CPU."""
    printed = subprocess.run([server_binary(), "--list-devices"], capture_output=True, text=True)
    devices = re.findall(r"^ +\w+: (.+) \([1-9]\d* MiB, \d+ MiB free\)$", printed.stdout, re.MULTILINE)
    if not devices:
        raise LlamaMissingError(
            f"`{server_binary()} --list-devices` shows no GPU: set LLAMA_SERVER to a llama-server built for yours"
        )
    return devices
