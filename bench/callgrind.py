"""Counts what a running process does, with valgrind's callgrind. It needs no hardware counters."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness.processes import PATIENCE_S

# Above these sizes glibc copies and fills with `rep`, which valgrind counts as an instruction for each byte.
ENVIRONMENT = {
    "GLIBC_TUNABLES": "glibc.cpu.x86_rep_movsb_threshold=1073741824:glibc.cpu.x86_rep_stosb_threshold=1073741824"
}

_ALLOCATION = re.compile(r"^cfn=(?:malloc|calloc|realloc|aligned_alloc|memalign|posix_memalign)\ncalls=(\d+)", re.M)


@dataclass(frozen=True)
class Counts:
    instructions: int
    allocations: int
    system_calls: int


class Callgrind:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._dumps = 0

    @property
    def command(self) -> list[str]:
        """Goes before the program's own. Nothing is counted until `start`, so warming up is quick."""
        options = ["--instr-atstart=no", "--collect-systime=yes", "--compress-strings=no", "--quiet"]
        return ["valgrind", "--tool=callgrind", *options, f"--callgrind-out-file={self._folder}/callgrind.out"]

    @property
    def last_dump(self) -> Path:
        return self._folder / f"callgrind.out.{self._dumps}"

    def start(self, pid: int) -> None:
        _tell(pid, "instrumentation", "on")

    def take(self, pid: int) -> Counts:
        """What all threads have done since the last call."""
        _tell(pid, "dump")
        self._dumps += 1
        text = self.last_dump.read_text()
        events, numbers = (re.findall(rf"^{key}: (.*)", text, re.M)[0].split() for key in ("events", "totals"))
        totals = dict(zip(events, map(int, numbers), strict=False))  # zeros at the end are left out
        return Counts(totals["Ir"], sum(map(int, _ALLOCATION.findall(text))), totals.get("sysCount", 0))


def _tell(pid: int, *words: str) -> None:
    subprocess.run(["vgdb", f"--pid={pid}", *words], check=True, capture_output=True, timeout=PATIENCE_S)
