"""Runs clang-tidy in parallel, and skips each source that has passed before with the same inputs.

The inputs are clang-tidy's version and settings, the compile command, and every file that the preprocessor opens.
Whole files are hashed, because preprocessed text has lost the comments and macros that some checks read.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from harness.cache import cache_folder

CLANG_TIDY = "clang-tidy-22"


@dataclass(frozen=True)
class Source:
    path: Path
    directory: Path
    command: str


def compiled_sources(root: Path) -> list[Source]:
    entries = json.loads((root / "build/compile_commands.json").read_text())
    sources = [Source(Path(entry["file"]).resolve(), Path(entry["directory"]), entry["command"]) for entry in entries]
    return [source for source in sources if members(source) or not source.path.is_relative_to(root / "build")]


def members(source: Source) -> list[Path]:
    """The sources of a folder, if this is the generated file that includes them."""
    if not source.path.name.startswith("UnifiedSource"):
        return []
    return [resolved(source.path.parent, name) for name in re.findall(r'"(.*)"', source.path.read_text())]


def opened_files(source: Source) -> list[Path] | None:
    """The source and all that it includes, or None if it cannot be preprocessed."""
    arguments = shlex.split(source.command)
    output = arguments.index("-o")
    del arguments[output : output + 2]
    rule = subprocess.run([*arguments, "-M"], cwd=source.directory, capture_output=True, text=True)
    if rule.returncode != 0:
        return None
    _target, *names = re.findall(r"(?:\\ |[^\s\\])+", rule.stdout)
    return [resolved(source.directory, name.replace("\\ ", " ")) for name in names]


@functools.cache
def resolved(directory: Path, name: str) -> Path:
    return (directory / name).resolve()


@functools.cache
def content_hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@functools.cache
def tidy_version() -> str:
    return subprocess.run([CLANG_TIDY, "--version"], check=True, stdout=subprocess.PIPE, text=True).stdout


def tidy_options(opened: list[Path]) -> list[str]:
    # The analyzer does not model coroutines: it takes every promise for uninitialised.
    uses_coroutines = any(path.name == "coroutine" for path in opened)
    return ["--quiet", "--checks=-clang-analyzer-*"] if uses_coroutines else ["--quiet"]


def own_folders(source: Source) -> list[Path]:
    return list((members(source) or [source.path])[0].parents)


def pass_mark(root: Path, source: Source, opened: list[Path]) -> Path:
    """The file whose presence says that these inputs have passed. It is the same for every checkout."""
    settings = [path for folder in own_folders(source) if (path := folder / ".clang-tidy").exists()]
    inputs = [tidy_version(), *tidy_options(opened), source.command]
    inputs += [f"{path} {content_hash(path)}" for path in settings + opened]
    return cache_folder("clang-tidy") / hashlib.sha256("\n".join(inputs).replace(str(root), "").encode()).hexdigest()


def check_source(root: Path, wanted: set[Path], source: Source) -> bool:
    opened = opened_files(source)
    if wanted.isdisjoint(opened or [source.path]):
        return True
    mark = pass_mark(root, source, opened) if opened else None
    if mark and mark.exists():
        return True
    started = time.monotonic()
    # A generated file would otherwise get the settings of the build folder, not of what it includes.
    settings = next(path for folder in own_folders(source) if (path := folder / ".clang-tidy").exists())
    command = [
        CLANG_TIDY,
        *tidy_options(opened or []),
        f"--config-file={settings}",
        "-p",
        str(root / "build"),
        str(source.path),
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    passed = result.returncode == 0
    findings = "" if passed else f"\n{result.stdout or result.stderr}"
    print(f"clang-tidy {source.path.relative_to(root)} ({time.monotonic() - started:.0f} s){findings}", flush=True)
    if passed and mark:
        mark.touch()
    return passed


def check(root: Path, files: set[Path]) -> bool:
    """Checks every compiled source that is, or includes, one of `files`."""
    sources = compiled_sources(root)
    built = {path for source in sources for path in (source.path, *members(source))}
    unbuilt = {path for path in files if path.suffix == ".cpp"} - built
    for path in sorted(unbuilt):
        print(f"{path}: no CMake target builds this file, so clang-tidy cannot check it")
    if all(path.suffix == ".cpp" for path in files):
        sources = [source for source in sources if not files.isdisjoint((source.path, *members(source)))]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(functools.partial(check_source, root, files), sources))
    return all(results) and not unbuilt
