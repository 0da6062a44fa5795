"""`warmroute replay`, and the round trip from `serve --record` through simulate and replay."""

import json
import signal
import subprocess

import pytest

from harness import chat, processes
from harness.mock_engine import TOKEN_EVENT


def run(*arguments, env=None):
    command = [processes.binary(), *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=60, env=processes.environment(env), check=False
    )


def report_of(*arguments, env=None):
    done = run(*arguments, "--json", env=env)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def write_lines(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def trace_at(tmp_path, *timestamps):
    lines = [{"timestamp": at, "input_length": 9, "output_length": 1, "hash_ids": [0]} for at in timestamps]
    return write_lines(tmp_path / "trace.jsonl", lines)


def answer(exchange):
    exchange.start_stream()
    exchange.send_chunk(TOKEN_EVENT + b"data: [DONE]\n\n")
    exchange.end_stream()


def test_a_recording_holds_no_text_and_gives_the_original_hit_rate_again(tmp_path, start_emulator, start_gateway):
    recording = tmp_path / "day.jsonl"
    gateway = start_gateway(start_emulator(2, "--speed", 200).urls, "--record", recording)
    answers = []
    for user in range(6):
        opening = [chat.message("system", chat.words(user % 2, 800))]
        turns = [chat.Turn(chat.words((user, turn), 300), pause_before_s=0.02, max_tokens=10) for turn in range(4)]
        answers += chat.converse(gateway.port, opening, turns)
    processes.wait_until(lambda: recording.read_text().count("\n") == 1 + len(answers), "the recording")
    assert gateway.metrics().total("warmroute_record_dropped_total") == 0
    lines = [json.loads(line) for line in recording.read_text().splitlines()[1:]]
    assert sorted(line["input_length"] for line in lines) == sorted(each.prompt_tokens for each in answers)
    assert all(set(json.dumps(list(line.values()))) <= set("0123456789.,[] ") for line in lines)

    fleet = ["--replicas", 2, "--speed", 100, "--policy", "auto", "--no-goodput", "--no-sizing"]
    simulated = report_of("simulate", "--trace", recording, *fleet)
    fresh = start_gateway(start_emulator(2, "--speed", 200).urls)
    replayed = report_of("replay", "--trace", recording, "--url", fresh.url)
    for report in (simulated, replayed):
        assert report["policies"][0]["hit_rate"] == pytest.approx(chat.hit_rate(answers), abs=0.07)
    assert set(simulated) < set(replayed)


def test_a_built_in_workload_is_replayed_as_a_table(start_emulator):
    url = start_emulator(1, "--speed", 1000).urls[0]
    done = run("replay", "--url", url, "--workload", "chat", "--rate", 5, "--requests", 12, "--speed", 1000)
    assert done.returncode == 0
    assert "TTFT mean" in done.stdout
    assert "The sender ran late by" in done.stdout
    assert "failed:" not in done.stdout


def test_logged_bodies_are_sent_as_they_are_with_the_key(tmp_path, start_mocks):
    fleet = start_mocks(1, answer)
    bodies = [chat.chat_body("héllo", temperature=0.5, user="u"), {"model": "mock", "prompt": "Once"}]
    log = write_lines(tmp_path / "log.jsonl", [bodies[0], {"custom_id": "2", "body": bodies[1]}])
    report_of("replay", "--url", fleet.urls[0], "--trace", log, "--speed", 50, "--api-key-env", "K", env={"K": "k1"})
    seen = {request.target: request for request in fleet.engines[0].requests}
    for target, body in zip(["/v1/chat/completions", "/v1/completions"], bodies, strict=True):
        assert seen[target].json() == body | chat.STREAM_WITH_USAGE
        assert seen[target].header("authorization") == "Bearer k1"


def test_failures_are_counted_by_cause(tmp_path, start_mocks):
    fleet = start_mocks(1, lambda exchange: exchange.reply({}, 429))
    done = run("replay", "--url", fleet.urls[0], "--trace", trace_at(tmp_path, 0, 1), "--json")
    assert done.returncode == 1
    assert json.loads(done.stdout)["failures_by_cause"] == {"status 429": 2}


def test_ctrl_c_reports_the_requests_that_ended(tmp_path, engine):
    lines = [{"session_id": 1, "delay": 0, "input_length": 9, "output_length": 1, "hash_ids": [0]}] * 2
    trace = write_lines(tmp_path / "trace.jsonl", lines)
    command = [processes.binary(), "replay", "--url", engine.urls[0], "--trace", trace, "--timeout", "20", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as replay:
        answer(engine.next())
        engine.next()
        replay.send_signal(signal.SIGINT)
        report = json.loads(replay.communicate()[0])
    assert replay.returncode == 1
    assert report["interrupted"]
    assert (report["policies"][0]["requests"], report["policies"][0]["failures"]) == (1, 0)


@pytest.mark.parametrize(
    ("flags", "message"),
    [([], "needs --rate"), (["--api", "chats"], 'did you mean "chat"'), (["--api-key-env", "UNSET_KEY"], "must name")],
)
def test_wrong_options_are_explained(engine, flags, message):
    done = run("replay", "--url", engine.urls[0], *flags)
    assert done.returncode == 2
    assert message in done.stderr
