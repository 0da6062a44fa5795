"""From a team's traffic to `analyze` and `simulate`: captures, nginx's logs and published traces."""

import json
import re
import stat
import subprocess

import pytest

from harness import request_logs as logs
from harness.chat import ask, chat_body, words
from harness.client import call
from harness.mock_engine import Exchange
from harness.ports import HOST
from harness.processes import PATIENCE_S, binary, environment, process, unused_url, wait_until

TOKEN = {"WARMROUTE_ADMIN_TOKEN": "a-token-for-the-admin-port"}
ONE_RUN = ("--no-goodput", "--no-sizing", "--policy=auto", "--json")


def run(*arguments, env=None):
    command = [binary(), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=environment(env), timeout=100, check=False)


def timed_bodies(count):
    return list(logs.templated(lambda number: f'It is {logs.moment(number).isoformat()}. 100% "é" \\x22', count))


def test_a_capture_is_private_bounded_and_fit_for_analyze(start_gateway, start_mocks, tmp_path):
    settings = json.dumps({"tenants": [{"name": "alice", "api_key_env": "KEY"}]})
    gateway = start_gateway(
        start_mocks(1, Exchange.reply).urls, config=settings, env={**TOKEN, "KEY": "the-key-of-alice"}
    )
    file = tmp_path / "requests.jsonl"
    command = ["capture", file, "--admin", f"{HOST}:{gateway.admin_port}", "--requests", 20]

    assert "admin token" in run(*command).stderr
    assert not file.exists()
    with process([binary(), *command], TOKEN) as capturing:
        capturing.wait_for(lambda: "Capturing" in capturing.log(), "the capture began")
        for body in timed_bodies(25):
            call(gateway.port, json.dumps(body, indent=2).encode(), headers=[("x-api-key", "the-key-of-alice")])
        assert capturing.popen.wait(PATIENCE_S) == 0

    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert [json.loads(line)["body"] for line in file.read_text().splitlines()] == [
        body | {"cache_salt": "alice"} for body in timed_bodies(20)
    ]
    assert json.loads(run("analyze", file, "--json").stdout)["findings"][0]["kind"] == "timestamp"
    assert "name a new file" in run(*command, env=TOKEN).stderr


def nginx_default(text):
    return "".join(chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\x{byte:02X}" for byte in text.encode())


def combined(body, method):
    start = f'10.0.0.1 - - [01/Mar/2026:09:58:00 +0100] "{method} /v1/x HTTP/1.1" 200 5'
    return f'{start} "{nginx_default(body) or "-"}" "curl/8.5"'


NGINX_FORMATS = {
    "combined": combined,
    "json": lambda body, method: json.dumps(
        {"time": "2026-03-01T09:58:00+01:00", "method": method, "request_body": body}
    ),
    "an object, not escaped for json": lambda body, method: (
        f'{{"method":"{method}","body":"{nginx_default(body) or "-"}"}}'
    ),
    "the body alone": lambda body, _: nginx_default(body) or "-",
    "the body alone, as json": lambda body, _: json.dumps(body, ensure_ascii=False)[1:-1],
}


@pytest.mark.parametrize("name", NGINX_FORMATS)
def test_a_log_of_nginxs_gives_the_same_report_as_the_bodies(tmp_path, name):
    bodies = [json.dumps(body, ensure_ascii=False, indent=1) for body in timed_bodies(20)]
    lines = [*(NGINX_FORMATS[name](body, "POST") for body in bodies), NGINX_FORMATS[name]("", "GET")]
    (tmp_path / "nginx.log").write_text("\n".join(lines) + "\n")
    (tmp_path / "plain.log").write_text("".join(body.replace("\n", "") + "\n" for body in bodies))

    assert run("analyze", tmp_path / "nginx.log").stdout == run("analyze", tmp_path / "plain.log").stdout
    assert "A timestamp" in run("analyze", tmp_path / "nginx.log").stdout


@pytest.fixture
def replayed(tmp_path):
    def replay(lines, *flags):
        (trace := tmp_path / "trace").write_text(
            "".join((line if isinstance(line, str) else json.dumps(line)) + "\n" for line in lines)
        )
        done = run("simulate", *ONE_RUN, "--replicas=1", "--trace", trace, *flags)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout), done.stderr

    return replay


def turn(session, tokens, ids, **more):
    return {"session_id": session, "input_length": tokens, "output_length": 512, "hash_ids": ids, **more}


def test_aiperfs_later_lines_add_to_the_prompt(replayed):
    lines = [
        line
        for each in range(600)
        for line in (
            turn(each, 2048, [10 * each + n for n in range(4)], timestamp=9000 * each),
            turn(each, 512, [10 * each + 4], delay=10),
        )
    ]

    added, notes = replayed(lines)
    whole, _ = replayed(lines, "--turns=whole")

    assert added["policies"][0]["hit_rate"] == pytest.approx(2560 / (2048 + 3072), abs=0.02)
    assert whole["policies"][0]["hit_rate"] == 0
    assert "--turns whole" in notes


def test_a_trace_without_start_times_says_that_it_has_no_rate(replayed):
    _, notes = replayed(
        [turn(each, 512, [10 * each + step], delay=step) for each in range(2) for step in range(2)], "--turns=added"
    )

    assert "no rate of its own" in notes


def test_later_lines_that_could_be_either_are_refused(tmp_path):
    lines = [turn("a", 1024, [1, 2]), turn("a", 1536, [1, 2, 3], delay=1), turn("a", 512, [4], delay=1)]
    (tmp_path / "trace").write_text("".join(json.dumps(line) + "\n" for line in lines))

    assert "give --turns whole or --turns added" in run("simulate", "--trace", tmp_path / "trace").stderr


def bailian(minute):
    return {
        "chat_id": minute,
        "parent_chat_id": minute - 1,
        "timestamp": 60.0 * minute,
        "input_length": 40,
        "output_length": 5,
        "hash_ids": [1, 2, 100 + minute],
    }


EACH_MINUTE = {
    "Bailian": [bailian(minute) for minute in range(10)],
    "Azure": [
        "TIMESTAMP,ContextTokens,GeneratedTokens",
        *(f"2023-11-16 18:{minute:02}:03.9799600,480,10" for minute in range(10)),
    ],
    "Azure, saved again": [
        '\ufeff"TIMESTAMP";"NumImages";"ContextTokens";"GeneratedTokens"\r',
        *(f'"2024-05-10T00:{minute:02}:00.009+02:00";0;480;10\r' for minute in range(10)),
    ],
    "nginx, among embeddings": [
        f'2026-03-01T09:{minute:02}:00+01:00 "POST /v1/{route} HTTP/1.1" {nginx_default(json.dumps(body))}'
        for minute in range(10)
        for route, body in (("chat/completions", chat_body()), ("embeddings", {"input": "a"}), ("tokenize", {"a": 1}))
    ],
    "epoch seconds": [chat_body() | {"timestamp": 1_772_359_080 + 60 * minute} for minute in range(10)],
    "Responses": [{"model": "m", "input": words(minute, 50), "timestamp": 60_000 * minute} for minute in range(10)],
}


@pytest.mark.parametrize("name", EACH_MINUTE)
def test_a_request_a_minute_stays_one(replayed, name):
    report, _ = replayed(EACH_MINUTE[name])

    assert report["requests_per_second"] == pytest.approx(1 / 60, rel=0.12)


@pytest.mark.parametrize(("outputs", "is_known"), [((100, 1), True), ((1, 1), False)])
def test_a_reply_of_one_token_has_no_time_for_each_token(replayed, outputs, is_known):
    lines = [f"2023-11-16 18:{minute:02}:00,480,{outputs[minute % 2]}" for minute in range(10)]
    report, _ = replayed(["TIMESTAMP,ContextTokens,GeneratedTokens", *lines])

    expected = pytest.approx(0.008, rel=0.1) if is_known else None
    assert report["policies"][0]["per_token_mean_seconds"] == expected


def test_simulate_takes_its_engine_from_a_running_gateway(start_gateway, start_emulator):
    gateway = start_gateway([*start_emulator(2, "--speed", 20, "--cache-tokens", 96_000).urls, unused_url()])
    wait_until(lambda: sum(replica["state"] == "up" for replica in gateway.replicas().values()) == 2, "two replicas")
    like = [
        "simulate",
        *ONE_RUN,
        "--like-gateway",
        "--admin",
        f"{HOST}:{gateway.admin_port}",
        "--requests=50",
        "--rate=1",
    ]
    assert "has not measured its prefill rate" in run(*like).stderr
    for seed in range(12):
        ask(gateway.port, words(seed, 6000), max_tokens=100)

    done = run(*like, "--replicas=3", "--step-seconds=0.5")

    taken = re.search(r"2 replicas: --cache-tokens 96000 --token-seconds (\S+) --step-seconds 0.5", done.stderr)
    assert taken, done.stderr
    rates = [replica["prefill_tokens_per_second"] for replica in gateway.replicas().values() if replica["requests"]]
    assert 0.99 * min(rates) <= 1 / float(taken[1]) <= 1.01 * max(rates)
    assert json.loads(done.stdout)["replicas"] == 3
