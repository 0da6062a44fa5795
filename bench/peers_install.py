"""Installs other projects' programs from PyPI, each into a virtual environment of its own."""

import subprocess
import sys
from pathlib import Path

from harness.cache import locked_cache_folder
from harness.processes import ProcessError
from report import progress

VERSIONS = {"smg": "1.13.0", "vllm-router": "0.1.17", "aiperf": "0.13.0"}


def installed(name: str) -> Path:
    """The program that has its package's name."""
    with locked_cache_folder(f"{name}-{VERSIONS[name]}") as folder:
        venv, finished = folder / "venv", folder / "installed"
        program = venv / "bin" / name
        if not (finished.exists() and program.exists()):
            progress(f"==> installing {name} {VERSIONS[name]} into {venv}")
            subprocess.run([sys.executable, "-m", "venv", "--clear", venv], check=True)
            pip = [str(venv / "bin" / "pip"), "install", "--quiet", "--disable-pip-version-check"]
            if subprocess.run([*pip, f"{name}=={VERSIONS[name]}"], stdout=2).returncode != 0:
                raise ProcessError(f"pip could not install {name} {VERSIONS[name]}; its reason is above")
            finished.touch()
    return program
