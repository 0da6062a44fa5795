"""The folders of src/ depend on each other in one direction only, and the routing core stays pure."""

import re
from pathlib import Path

import pytest

SRC = Path(__file__).resolve().parents[2] / "src"

POOL = {"pool", "net", "telemetry", "core", "observe", "config", "warming", "engines", "prompt", "wire"}
RUNTIME = POOL | {"runtime", "tasks"}
PIPELINE = RUNTIME | {"apis", "request", "features", "pipeline"}
# These only hold other folders.
GROUPS = {"fronts", "lab"}

# What each folder may include, besides itself and base.
ARROWS = {
    "base": set(),
    "prompt": set(),
    "wire": {"prompt"},
    "engines": {"prompt", "wire"},
    "core": set(),
    "observe": {"core"},
    "warming": {"core", "prompt"},
    "tasks": {"config", "core", "prompt"},
    "config": set(),
    "net": set(),
    "telemetry": {"wire"},
    "pool": POOL,
    "runtime": RUNTIME,
    "analyze": {"prompt"},
    "apis": RUNTIME,
    "request": RUNTIME | {"apis"},
    "features": RUNTIME | {"analyze", "apis", "request"},
    "pipeline": PIPELINE,
    "http": PIPELINE,
    "envoy": PIPELINE,
    "watch": RUNTIME,
    "admin": RUNTIME,
    "sim": {"core", "prompt", "warming", "wire"},
    # Not prompt or core: an emulator that shared the router's view of prompts would agree with its mistakes.
    "emulator": {"sim", "net", "wire"},
    "traffic": {"sim", "net", "wire"},
}
ARROWS["app"] = set(ARROWS)

IMPURE = {
    "a clock": r"::now\s*\(|\b(clock_gettime|gettimeofday|system_clock)\b|<(ctime|time\.h|sys/time\.h)>",
    "a socket": r"<(sys/socket\.h|netinet/|arpa/|netdb\.h|unistd\.h)",
    "a thread": r"<(thread|mutex|shared_mutex|atomic|future|condition_variable|pthread\.h)>"
    r"|\bstd::(j?thread|this_thread|mutex|atomic|async)\b|\bthread_local\b",
    "entropy": r"\b(random_device|getrandom|getentropy|arc4random)\b|\bs?rand\s*\(",
    "Asio": r"\b(asio|beast)\b",
    "logging or files": r"\bspdlog\b|<(iostream|fstream|cstdio|stdio\.h)>|\bstd::(cout|cerr|clog)\b"
    r"|\b(fmt::print|f?printf)\s*\(",
}

STRING_OR_COMMENT = re.compile(r'"(?:\\.|[^"\\\n])*"|//[^\n]*|/\*.*?\*/', re.DOTALL)
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])(?:(?:fronts|lab)/)?([^/">]+)/')
FEATURE_INCLUDE = re.compile(r'\s*#\s*include\s*"features/(\w+)/(\w+)\.hpp')


def without_comments(code):
    return STRING_OR_COMMENT.sub(lambda m: m[0] if m[0][0] == '"' else "\n" * m[0].count("\n"), code)


def line_violations(folder, line):
    if include := INCLUDE.match(line):
        bracket, target = include.groups()
        if (bracket == '"' or target in ARROWS) and target not in ARROWS[folder] | {folder, "base"}:
            yield f"{folder} may not include {target}"
        if target in ("grpc", "grpcpp") and folder != "envoy":
            yield f"{folder} may not use gRPC"
    if folder != "pool" and re.search(r"\bscheduler\.", line):
        yield f"{folder} may not take the routing lock"
    if folder in ("core", "observe", "warming", "tasks", "engines"):
        yield from (f"{folder} may not use {what}" for what, pattern in IMPURE.items() if re.search(pattern, line))


def violations(src):
    for path in sorted(src.rglob("*.[ch]pp")):
        name = path.relative_to(src)
        folder = name.parts[1] if name.parts[0] in GROUPS else name.parts[0]
        if folder not in ARROWS:
            yield f"{name}: {folder} is not in ARROWS; say what it may include"
            continue
        for number, line in enumerate(without_comments(path.read_text()).splitlines(), 1):
            yield from (f"{name}:{number}: {message}" for message in line_violations(folder, line))
            if (include := FEATURE_INCLUDE.match(line)) and include[1] not in (include[2], name.parent.name):
                yield f"{name}:{number}: {folder} may not enter {include[1]} but through {include[1]}.hpp"


def violations_of(tmp_path, folder, code):
    (tmp_path / folder).mkdir()
    (tmp_path / folder / "a.cpp").write_text(code)
    return list(violations(tmp_path))


def test_the_source_follows_the_rules():
    assert (SRC / "app" / "main.cpp").is_file()
    assert list(violations(SRC)) == []


@pytest.mark.parametrize(
    ("folder", "code", "message"),
    [
        ("core", '#include "net/listener.hpp"', "include net"),
        ("base", "#  include <config/load.hpp>", "include config"),
        ("emulator", '#include "prompt/reader.hpp"', "include prompt"),
        ("net", '#include "../core/router.hpp"', "include .."),
        ("pipeline", "#include <grpcpp/server.h>", "use gRPC"),
        ("pipeline", '#include "fronts/http/port.hpp"', "include http"),
        ("pipeline", '#include "features/tenants/screen.hpp"', "enter tenants but through tenants.hpp"),
        ("watch", "pool->scheduler.change(step);", "take the routing lock"),
        ("core", "auto start = Clock::now();", "use a clock"),
        ("core", "#include <sys/socket.h>", "use a socket"),
        ("core", "std::jthread worker;", "use a thread"),
        ("core", "std::random_device seed;", "use entropy"),
        ("core", "#include <boost/asio.hpp>", "use Asio"),
        ("core", 'f("http://a"); spdlog::info("x");', "use logging or files"),
    ],
)
def test_a_violation_is_caught(tmp_path, folder, code, message):
    found = violations_of(tmp_path, folder, f"/* one\ntwo */\n{code}\n")
    assert found == [f"{folder}/a.cpp:3: {folder} may not {message}"]


def test_a_new_folder_must_declare_its_arrows(tmp_path):
    assert "is not in ARROWS" in violations_of(tmp_path, "novel", "")[0]


def test_comments_and_allowed_includes_pass(tmp_path):
    assert violations_of(tmp_path, "core", '#include "base/time.hpp"\n// never Clock::now()\n') == []
