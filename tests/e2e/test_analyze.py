"""`warmroute analyze` and the live warning, on logs with planted faults and on clean ones."""

import gzip
import itertools
import json
import random
import subprocess
from functools import partial

import pytest

from harness import request_logs as logs
from harness.chat import chat_body, message
from harness.mock_engine import Exchange
from harness.processes import binary, environment, wait_until
from harness.request_logs import RULES, prose, question

COUNT = 80
SYSTEM = "messages[0].content"


def run(*arguments, stdin=b""):
    command = [binary(), "analyze", *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, env=environment(), timeout=100, check=False)


def lines(bodies):
    return "".join(json.dumps(body) + "\n" for body in bodies).encode()


def analyze(bodies, *flags):
    done = run("-", "--json", *flags, stdin=bodies if isinstance(bodies, bytes) else lines(bodies))
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def found(report):
    return [(each["kind"], each["place"], each["character"]) for each in report["findings"]]


def timed(number):
    return f"Current time: {logs.moment(number).isoformat()}"


def template(line):
    return partial(logs.templated, line, COUNT)


PLANTED = {
    "timestamp": (template(timed), ("timestamp", SYSTEM, 14)),
    "clock": (template(lambda n: f"It is {logs.moment(n):%Y-%m-%d %H:%M:%S} now."), ("timestamp", SYSTEM, 6)),
    "date in words": (
        template(lambda n: f"Today is {logs.moment(n * 700):%A, %B %d, %Y at %H:%M}."),
        ("timestamp", SYSTEM, 9),
    ),
    "epoch": (template(lambda n: f"Büro ts={logs.moment(n).timestamp():.0f}"), ("timestamp", SYSTEM, 8)),
    "uuid": (template(lambda n: f"Request id:{logs.request_id(n)}"), ("uuid", SYSTEM, 11)),
    "name": (template(lambda n: f"You are talking to {logs.user_name(n)}."), ("user_name", SYSTEM, 19)),
    "value": (template(lambda n: f"The basket holds {n * 7} items."), ("value", SYSTEM, 17)),
    "tools": (partial(logs.with_tools, COUNT), ("reordered_tools", "tools", 0)),
    "documents": (
        partial(logs.retrieval, logs.topic_in_any_order, COUNT),
        ("reordered_documents", "messages[1].content", 11),
    ),
}


@pytest.mark.parametrize("name", PLANTED)
@pytest.mark.needs_speed
def test_a_planted_fault_is_found_with_what_fixing_it_really_gains(name):
    log, expected = PLANTED[name]

    report, fixed = analyze(log()), analyze(log(fixed=True))

    assert found(report) == [expected]
    assert found(fixed) == []
    finding = report["findings"][0]
    assert finding["hit_rate_once_fixed"] == pytest.approx(fixed["hit_rate"], abs=0.02)
    gain = (fixed["hit_rate"] - report["hit_rate"]) * report["prompt_tokens"]
    assert finding["lost_tokens"] == pytest.approx(gain, rel=0.06)


def test_the_hit_rate_is_that_of_the_longest_earlier_prefix():
    first = f"{RULES}1 {prose(1, 8)}"
    prompts = [first, f"{RULES}2 {prose(2, 8)}", f"{first} {prose(3, 4)}"]

    report = analyze({"prompt": each} for each in prompts)

    assert report["prompt_tokens"] == sum(map(len, prompts)) // 4
    assert report["hit_rate"] == pytest.approx((len(RULES) + len(first)) / sum(map(len, prompts)))


def test_trimmed_history_costs_the_messages_that_were_kept():
    bodies = list(logs.chats(6, turns=10, window=3))

    report = analyze(bodies)

    assert found(report) == [("trimmed_history", "messages[1]", 0)]
    trimmed = bodies[6 * 4 :]
    kept_bytes = sum(len(each["content"]) + 16 for body in trimmed for each in body["messages"][1:-2])
    assert report["findings"][0]["requests"] == len(trimmed)
    assert report["findings"][0]["lost_tokens"] == pytest.approx(kept_bytes / 4, rel=0.03)


def test_trimming_is_one_finding_even_where_users_repeat_themselves():
    history, bodies = [], []
    for turn in range(30):
        history.append({"role": "user", "content": "Go on." if turn < 15 else question(turn)})
        bodies.append({"messages": [{"role": "system", "content": RULES}, *history[-7:]]})
        history.append({"role": "assistant", "content": prose(turn, 8)})

    assert found(analyze(bodies)) == [("trimmed_history", "messages[1]", 0)]


def test_values_on_neighbouring_lines_are_told_apart():
    report = analyze(template(lambda n: f"Session {logs.request_id(n)}\nUser: {logs.user_name(n)}")())

    assert found(report) == [("uuid", SYSTEM, 8), ("user_name", SYSTEM, 51)]
    assert [len(value) for value in report["findings"][0]["values"]] == [36, 36]


def test_a_timestamp_before_a_list_of_short_rules_is_found():
    rules = "".join(f"\n- Be kind on day {day}" for day in range(100))
    report = analyze(chat_body(message("system", timed(n) + rules), message("user", f"Why {n}?")) for n in range(20))

    assert found(report) == [("timestamp", SYSTEM, 14)]


@pytest.mark.parametrize("share", [1, 2], ids=["varying", "inserted now and then"])
def test_a_long_passage_before_the_template_is_found_with_its_gain(share):
    def notes(number):
        return prose(("notes", number), 6) if number % share == 0 else ""

    report, fixed = analyze(logs.templated(notes, COUNT)), analyze(logs.templated(notes, COUNT, fixed=True))

    assert [(kind, place) for kind, place, _ in found(report)] == [("passage", SYSTEM)]
    assert report["hit_rate_once_fixed"] == pytest.approx(fixed["hit_rate"], abs=0.04)


def cut_old_replies(messages):
    """All replies but the last two are shortened."""
    replies = [index for index, each in enumerate(messages) if each["role"] == "assistant"][:-2]
    return [message("assistant", "(cut)") if index in replies else each for index, each in enumerate(messages)]


def summarise(messages):
    if len(messages) < 10:
        return messages
    return [messages[0], message("user", f"So far: {prose(json.dumps(messages[:-5]), 4)}"), *messages[-5:]]


@pytest.mark.parametrize(
    ("change", "kind"), [(cut_old_replies, "rewritten_history"), (summarise, "summarised_history")]
)
def test_a_history_that_is_changed_at_each_turn_is_found(change, kind):
    report = analyze(body | {"messages": change(body["messages"])} for body in logs.chats(10, turns=10))

    assert kind in [each["kind"] for each in report["findings"]]
    assert report["hit_rate_once_fixed"] > report["hit_rate"] + 0.1


def test_a_fault_behind_another_is_found_and_the_first_alone_gains_little():
    log = template(lambda n: f"{timed(n)}\nThe trace of this call is {logs.request_id(n)}")

    report = analyze(log())

    assert found(report) == [("timestamp", SYSTEM, 14), ("uuid", SYSTEM, 66)]
    first, both = (each["hit_rate_once_fixed"] for each in report["findings"])
    assert first < 0.05
    assert both == pytest.approx(analyze(log(fixed=True))["hit_rate"], abs=0.02)


def test_a_timestamp_in_a_chat_costs_its_history_too():
    bodies = list(logs.chats(6))
    clean = analyze(bodies)
    for number, body in enumerate(bodies):
        body["messages"][0] = message("system", f"{timed(number)}\n{RULES}")

    report = analyze(bodies)

    assert found(report) == [("timestamp", SYSTEM, 14)]
    assert report["hit_rate_once_fixed"] == pytest.approx(clean["hit_rate"], abs=0.02)


def agents():
    """The value stands where it does no harm if the tools come first."""
    for n in range(COUNT):
        system = message("system", f"{RULES}\nThe basket holds {n * 7} items.")
        yield chat_body(system, question(n), tools=[logs.tool(each) for each in range(8)])


def test_the_advice_follows_the_place_of_the_tools_and_says_what_it_assumes():
    assumed = analyze(agents())
    assert (assumed["tools"], found(assumed)[0][:2]) == (["assumed-after-system"], ("value", SYSTEM))
    assert "before the tools" in assumed["findings"][0]["fix"]
    assert analyze(agents(), "--tools", "after-system")["findings"] == assumed["findings"]
    assert found(analyze(agents(), "--tools", "first")) == []
    assert found(analyze(logs.with_tools(COUNT), "--tools", "omitted")) == []
    assert b"This assumes" in run("-", stdin=lines(agents())).stdout
    assert b"This assumes" not in run("-", stdin=lines(logs.chats(2))).stdout


def test_an_engine_tells_the_place_of_the_tools(start_emulator, start_mocks):
    report = analyze(agents(), "--engine", start_emulator().urls[0])
    assert (report["tools"], found(report)) == (["first"], [])

    for flags, cause in [(["--engine", start_mocks().urls[0]], b"give --tools"), (["--tools", "frist"], b"first")]:
        done = run("-", *flags, stdin=lines(agents()))
        assert (done.returncode, done.stdout) == (2, b"")
        assert cause in done.stderr


def test_keys_in_any_order_are_found():
    def tools(rng):
        return [{"function": dict(rng.sample(list(logs.tool(n)["function"].items()), 3))} for n in range(8)]

    report = analyze(chat_body(question(n), tools=tools(random.Random(n))) for n in range(COUNT))

    assert found(report) == [("reordered_keys", "tools", 0)]


SHAPES = {
    "prompt": lambda text, ask: {"prompt": f"{text}\n{ask}"},
    "system": lambda text, ask: chat_body(ask, system=text),
    "system[0]": lambda text, ask: {"params": chat_body(ask, system=[{"type": "text", "text": text}])},
    "instructions": lambda text, ask: {"instructions": text, "input": ask},
    "input[0].content[0]": lambda text, ask: {
        "input": [message("developer", [{"type": "input_text", "text": text}]), message("user", ask)]
    },
    SYSTEM: lambda text, ask: {"url": "/v1/chat/completions", "body": chat_body(message("system", text), ask)},
}


@pytest.mark.parametrize("place", SHAPES)
def test_each_api_and_batch_format_is_read(place):
    report = analyze(SHAPES[place](f"{timed(n)}\n{RULES}", question(n)) for n in range(10))

    assert found(report) == [("timestamp", place, 14)]


def some_tools(number):
    return [logs.tool(each) for each in sorted(random.Random(number).sample(range(8), 5))]


CLEAN = {
    "chats": lambda: logs.chats(20),
    "chats with a stock reply": lambda: logs.chats(20, reply=lambda _: prose("sorry", 10)),
    "documents in a stable order": lambda: logs.retrieval(logs.any_documents, 300, fixed=True),
    "some tools in a stable order": lambda: (chat_body(question(n), tools=some_tools(n)) for n in range(COUNT)),
    "unrelated prompts": lambda: (chat_body(prose(n, 20)) for n in range(300)),
    "repeats": lambda: (chat_body(prose(n % 5, 20)) for n in range(COUNT)),
    "a timestamp at the end": lambda: (chat_body(message("system", RULES), timed(n)) for n in range(COUNT)),
    "a model for each": lambda: (chat_body(f"{timed(n)}\n{RULES}", model=f"m{n}") for n in range(COUNT)),
}


@pytest.mark.parametrize("name", CLEAN)
@pytest.mark.needs_speed
def test_a_clean_log_has_no_findings(name):
    report = analyze(CLEAN[name]())

    assert report["requests"] >= COUNT
    assert found(report) == []
    assert report["hit_rate_once_fixed"] == report["hit_rate"]


def test_bad_lines_are_counted_and_located():
    good = lines(logs.templated(timed, 5))
    too_long = b"x" * (33 << 20)
    log = b'{"messages": [\n\n' + good + b'{"level": "info"}\n' + too_long + b"\n" + good + b"\xff\x00\n" * 30

    report = analyze(log)

    assert (report["requests"], report["bad_lines"], len(report["first_bad_lines"])) == (10, 33, 20)
    assert [each["line"] for each in report["first_bad_lines"][:4]] == [1, 8, 9, 15]
    assert "longer than 32 MiB" in report["first_bad_lines"][2]["problem"]
    assert found(report) == [("timestamp", SYSTEM, 14)]


def test_the_report_is_plain_text_whatever_the_log_holds(tmp_path):
    log = tmp_path / "log.jsonl"
    log.write_bytes(lines(logs.templated(lambda n: f"Colour {n}\x1b[2J\x9b\u202e\n{n}", 9)))

    text = run(log).stdout.decode("ascii")

    assert f"1. A value in a template at {SYSTEM}, character 7\n" in text
    assert r'line 2 has "1\u001b[2J\u009b\u202e\n1"' in text
    assert text.replace("\n", "").isprintable()


def test_what_is_no_log_gets_an_error_that_names_the_cause(tmp_path):
    for arguments, stdin, code, cause in [
        ([], b"", 2, "name a log"),
        ([tmp_path / "absent"], b"", 1, "No such file"),
        ([tmp_path], b"", 1, "regular file"),
        (["-"], b"", 1, "is empty"),
        (["-"], gzip.compress(lines([chat_body()])), 1, "gunzip"),
        (["-"], json.dumps(chat_body(), indent=2).encode(), 1, "one whole request on each line"),
        (["-"], json.dumps([chat_body()]).encode(), 1, "JSON array"),
        (["-"], lines([chat_body()] * 2).replace(b"\n", b"\r"), 1, "CR alone"),
        (["-"], b'"POST /v1/completions HTTP/1.1" "{\\x22prompt\\x22:\\x22a\\x22}"\r' * 2, 1, "CR alone"),
        (["-"], b'{"timestamp": 0, "hash_ids": [1]}', 1, "holds no text"),
    ]:
        done = run(*arguments, stdin=stdin)
        assert (done.returncode, done.stdout) == (code, b"")
        assert cause in done.stderr.decode()


def test_live_traffic_raises_a_warning_without_text_and_the_fix_withdraws_it(start_mocks, start_gateway, connect):
    gateway = start_gateway(start_mocks(1, Exchange.reply).urls, "--threads", 2)
    clients = itertools.cycle([connect(gateway), connect(gateway)])

    def warnings_after_next(log):
        next(clients).call(next(log))
        return [each["message"] for each in gateway.status()["warnings"] if each["code"] == "prefix_breaker"]

    broken, fixed = (logs.templated(timed, 10**6, fixed) for fixed in (False, True))
    [warning] = wait_until(lambda: warnings_after_next(broken), "the warning", 60)
    assert warning.startswith(SYSTEM)
    assert "warmroute analyze" in warning
    wait_until(lambda: not warnings_after_next(fixed), "the warning to go", 60)
    assert "Current time" not in gateway.process.log()
