"""Runs every formatter check and linter, on the whole repository or on the files named."""

import subprocess
import sys
from pathlib import Path

import tidy

ROOT = Path(__file__).resolve().parent.parent
SHELL_FIRST_LINES = (b"#!/usr/bin/env bash", b"#!/bin/sh")


def repository_files() -> list[Path]:
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.run(listing, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout.split("\0")
    return [ROOT / name for name in names if (ROOT / name).is_file()]


def is_shell_script(path: Path) -> bool:
    return path.suffix == ".sh" or (not path.suffix and path.read_bytes().startswith(SHELL_FIRST_LINES))


def passes(*command: str | Path) -> bool:
    return subprocess.run(command, cwd=ROOT).returncode == 0


def lint(files: list[Path]) -> dict[str, bool]:
    """Says, for each linter that has something to read among `files`, whether it is content."""
    results = {}
    if shell := [path for path in files if is_shell_script(path)]:
        results["shellcheck"] = passes("shellcheck", "--external-sources", *shell)
    if python := [path for path in files if path.suffix == ".py"]:
        results["ruff format"] = passes("ruff", "format", "--quiet", "--diff", *python)
        results["ruff check"] = passes("ruff", "check", "--quiet", *python)
        results["mypy"] = passes("mypy", "--no-error-summary")
    if javascript := [path for path in files if path.suffix in (".js", ".mjs")]:
        results["eslint"] = passes(ROOT / "node_modules" / ".bin" / "eslint", "--max-warnings=0", *javascript)
    if any(path.parent == ROOT / "web" for path in files):
        results["tsc"] = passes(ROOT / "node_modules" / ".bin" / "tsc", "--project", "web")
    if cpp := [path for path in files if path.suffix in (".cpp", ".hpp")]:
        results["clang-format"] = passes("clang-format-22", "--dry-run", "--Werror", *cpp)
        results["clang-tidy"] = tidy.check(ROOT, set(cpp))
    return results


def main(names: list[str]) -> int:
    if missing := [name for name in names if not (ROOT / name).is_file()]:
        print(f"lint: no such file: {', '.join(missing)} (paths start at the repository's root)", file=sys.stderr)
        return 2
    results = lint([(ROOT / name).resolve() for name in names] or repository_files())
    if not results:
        print("lint: no linter reads these files; name C++, Python, JavaScript or shell sources", file=sys.stderr)
        return 2
    for linter, passed in results.items():
        print(f"{'passed' if passed else 'FAILED'}  {linter}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
