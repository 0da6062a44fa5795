"""Installs programs from conda-forge."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from harness.cache import locked_cache_folder


class CondaError(RuntimeError):
    pass


def installed(name: str, packages: Sequence[str], programs: Sequence[str]) -> Path:
    """The folder of the `programs`, which are installed on first use into the cache folder `name`."""
    with locked_cache_folder(name) as folder:
        prefix, finished = folder / "env", folder / "installed"
        if not (finished.exists() and all((prefix / "bin" / program).exists() for program in programs)):
            create(prefix, packages)
            finished.touch()
    return prefix / "bin"


def create(prefix: Path, packages: Sequence[str]) -> None:
    names = packages[0] + (f" and {len(packages) - 1} more" if packages[1:] else "")
    installer = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
    if installer is None:
        raise CondaError(
            f"neither micromamba, mamba nor conda is on PATH to install {names}. "
            "Install micromamba (a single file; see https://mamba.readthedocs.io)"
        )
    print(f"==> installing {names} from conda-forge into {prefix}", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    command = [installer, "create", "--yes", "--quiet", "--prefix", str(prefix), "--override-channels"]
    if subprocess.run([*command, "--channel", "conda-forge", *packages], stdout=2).returncode != 0:
        raise CondaError(f"installing {names} failed; the installer's message is above")
