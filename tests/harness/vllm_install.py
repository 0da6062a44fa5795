"""Imports vLLM's own block pool and event publisher, from its wheel, without PyTorch or the rest of the engine."""

import functools
import importlib
import logging
import subprocess
import sys
import tempfile
import zipfile
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import MagicMock

from harness.cache import locked_cache_folder

VLLM_VERSION = "0.35.0"

# These run as vLLM ships them. Whatever else they import from vLLM is a blank.
_REAL = {
    "vllm.distributed.kv_events",
    "vllm.envs",
    "vllm.utils.collection_utils",
    "vllm.utils.gc_utils",
    "vllm.utils.hashing",
    "vllm.v1.core.block_pool",
    "vllm.v1.core.kv_cache_utils",
    "vllm.v1.token_buffer",
}


def vllm_module(name: str) -> Any:
    _prepare_imports()
    return importlib.import_module(f"vllm.{name}")


@functools.cache
def _prepare_imports() -> None:
    with locked_cache_folder(f"vllm-{VLLM_VERSION}") as folder:
        if not all(_source(folder, name).exists() for name in _REAL):
            _fetch(folder)
    sys.meta_path.insert(0, _Finder(folder))


def _source(folder: Path, name: str) -> Path:
    return folder / (name.replace(".", "/") + ".py")


def _fetch(folder: Path) -> None:
    print(f"==> fetching the wheel of vLLM {VLLM_VERSION} for {folder} (215 MB)", file=sys.stderr)
    with tempfile.TemporaryDirectory() as downloads:
        # Only Python files are kept, so this platform's wheel serves every other.
        command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary", ":all:"]
        command += ["--platform", "manylinux_2_28_x86_64", "--dest", downloads, f"vllm=={VLLM_VERSION}"]
        subprocess.run(command, stdout=2, check=True)
        with zipfile.ZipFile(next(Path(downloads).glob("*.whl"))) as wheel:
            wheel.extractall(folder, [str(_source(Path(), name)) for name in _REAL])


class _Blank(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if f"{self.__name__}.{name}" in _REAL:
            return importlib.import_module(f"{self.__name__}.{name}")
        return logging.getLogger if name == "init_logger" else type(name, (MagicMock,), {})


class _Finder(MetaPathFinder, Loader):
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if fullname in _REAL:
            return spec_from_file_location(fullname, _source(self._folder, fullname))
        return ModuleSpec(fullname, self, is_package=True) if fullname.split(".")[0] == "vllm" else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Blank(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass
