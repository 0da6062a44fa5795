"""How long `warmroute analyze` takes over a log of 1 GB, and in how much memory.

docs/guides/analyze.md has the method.
"""

import itertools
import json
import os
import re
import string
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from harness import processes
from harness import request_logs as logs
from harness.chat import chat_body
from report import Report, argument_parser, progress

MB = 10**6
LOG_MB, QUICK_LOG_MB = 1000, 50
SECONDS_PER_GB_MAX = 30
MEMORY_MB_MAX = 500
PLANTED = {"timestamp", "reordered_tools", "reordered_documents", "trimmed_history"}


def rounds() -> Iterator[bytes]:
    """The same mix again and again, each time with other word endings, so that what is remembered keeps growing."""
    bodies = itertools.chain(
        logs.chats(10),
        logs.chats(10, window=3, seed=1),
        logs.templated(lambda number: f"Current time: {logs.moment(number).isoformat()}", 100),
        logs.with_tools(50),
        logs.retrieval(logs.topic_in_any_order, 50),
        (chat_body(logs.prose(number, 50)) for number in range(100)),
    )
    text = "".join(json.dumps(body) + "\n" for body in bodies).encode()
    pieces = re.split(rb"(?<=[a-z])(?= )", text)
    for ending in itertools.product(string.ascii_lowercase.encode(), repeat=2):
        yield bytes(ending).join(pieces)


def main() -> int:
    options = argument_parser(__doc__).parse_args()
    with tempfile.TemporaryDirectory(prefix="warmroute-") as folder:
        log = Path(folder) / "log.jsonl"
        progress("writing the log")
        with log.open("wb") as file:
            mix = rounds()
            while file.tell() < (QUICK_LOG_MB if options.quick else LOG_MB) * MB:
                file.write(next(mix))
        log_mb = log.stat().st_size / MB
        progress("analyzing it")
        start = time.monotonic()
        with subprocess.Popen([processes.binary(), "analyze", log, "--json"], stdout=subprocess.PIPE) as child:
            _, status, usage = os.wait4(child.pid, 0)
            seconds = time.monotonic() - start
            if status != 0 or child.stdout is None:
                raise processes.ProcessError(f"analyze ended with status {status}")
            seen = json.load(child.stdout)

    memory_mb = usage.ru_maxrss * 1024 / MB
    kinds = {finding["kind"] for finding in seen["findings"]}
    report = Report("analyze", "a generated log, with no engine")
    figures = {"seconds": seconds, "cpu_seconds": usage.ru_utime + usage.ru_stime, "peak_memory_mb": memory_mb}
    report.add_table("run", [{"log_mb": log_mb, "requests": seen["requests"], **figures}])
    report.add_target("time for 1 GB", seconds * 1000 / log_mb, "under", SECONDS_PER_GB_MAX, " s")
    report.add_target("peak memory", memory_mb, "under", MEMORY_MB_MAX, " MB")
    report.add_target("kinds of fault missed or invented", len(kinds ^ PLANTED), "at most", 0)
    return report.finish(options.json)


if __name__ == "__main__":
    sys.exit(main())
