"""Finds llama.cpp's server, and installs it on first use."""

import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from harness.cache import locked_cache_folder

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
    with locked_cache_folder(f"llama.cpp-{LLAMA_CPP_BUILD}") as folder:
        prefix, finished = folder / "env", folder / "installed"
        binary = prefix / "bin" / "llama-server"
        if not (finished.exists() and binary.exists()):
            _install(prefix)
            finished.touch()
    return binary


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


def _install(prefix: Path) -> None:
    installer = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
    if installer is None:
        raise LlamaMissingError(
            "llama.cpp is needed, and neither micromamba, mamba nor conda is on PATH to install it. Either install "
            "micromamba (a single file; see https://mamba.readthedocs.io), or set LLAMA_SERVER to your own llama-server"
        )
    print(f"==> installing llama.cpp {LLAMA_CPP_BUILD} from conda-forge into {prefix} (1 GB)", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    command = [installer, "create", "--yes", "--quiet", "--prefix", str(prefix), "--override-channels"]
    command += ["--channel", "conda-forge", f"llama.cpp={LLAMA_CPP_BUILD}=cpu*"]
    if subprocess.run(command, stdout=2).returncode != 0:
        raise LlamaMissingError("installing llama.cpp failed; try again, or set LLAMA_SERVER to your own llama-server")
