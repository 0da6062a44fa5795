"""Installs other projects' programs from PyPI, each into a virtual environment of its own."""

import subprocess
import sys
from pathlib import Path

from harness.cache import locked_cache_folder
from harness.processes import ProcessError
from report import progress

VERSIONS = {"smg": "1.13.0", "vllm-router": "0.1.17", "aiperf": "0.13.0", "ai-dynamo-runtime": "1.6.1"}
_DEPENDENCIES = {
    "ai-dynamo-runtime": "pydantic==2.13.5 pydantic-core==2.46.5 uvloop==0.24.0 annotated-types==0.9.0 "
    "typing-inspection==0.4.5 typing-extensions==4.16.0"
}


def installed(name: str, program_name: str | None = None) -> Path:
    """A program of the package's environment: by default, the one that has its name."""
    with locked_cache_folder(f"{name}-{VERSIONS[name]}") as folder:
        venv, finished = folder / "venv", folder / "installed"
        program = venv / "bin" / (program_name or name)
        if not (finished.exists() and program.exists()):
            progress(f"==> installing {name} {VERSIONS[name]} into {venv}")
            subprocess.run([sys.executable, "-m", "venv", "--clear", venv], check=True)
            pip = [str(venv / "bin" / "pip"), "install", "--quiet", "--disable-pip-version-check"]
            pins = [f"{name}=={VERSIONS[name]}", *_DEPENDENCIES.get(name, "").split()]
            if subprocess.run([*pip, *pins], stdout=2).returncode != 0:
                raise ProcessError(f"pip could not install {name} {VERSIONS[name]}; its reason is above")
            finished.touch()
    return program
