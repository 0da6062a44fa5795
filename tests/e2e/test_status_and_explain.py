"""`warmroute status` and `warmroute explain`."""

import json
import re
import subprocess
import unicodedata

import pytest

from harness.chat import STREAM_WITH_USAGE, ask, chat_body, words
from harness.client import COMPLETIONS
from harness.mock_engine import COMPLETION
from harness.ports import HOST, free_port
from harness.processes import PATIENCE_S, binary, environment, wait_until

PROMPT = words("shared", 2000)
CONTROLS = "a\x1b[2J\x07\r\n\x7f\x9b\u202e"


def run(command, port, *arguments, env=None):
    return subprocess.run(
        [binary(), command, "--admin", f"{HOST}:{port}", *arguments],
        env=environment(env),
        capture_output=True,
        timeout=PATIENCE_S,
    )


def output(command, gateway, *arguments):
    done = run(command, gateway.admin_port, *arguments)
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout.decode()


def table(text, first_heading):
    """The rows under a line of headings, up to the next empty line."""
    headings, *lines = text[text.index(first_heading) :].split("\n\n")[0].splitlines()
    cells = [re.split(r" {2,}", line.lstrip(" *")) for line in lines]
    return {row[0]: dict(zip(re.split(r" {2,}", headings), row, strict=True)) for row in cells}


def warning(gateway, code):
    found = wait_until(lambda: re.search(rf"default-1 \[{code}\]: (.*)", output("status", gateway)), code)
    return found[1]


def usage(cached_tokens=None, prompt_tokens=2000):
    details = {} if cached_tokens is None else {"prompt_tokens_details": {"cached_tokens": cached_tokens}}
    return {**COMPLETION, "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 1, **details}}


@pytest.fixture
def send(start_mocks, start_gateway, connect):
    """Sends prompts to an engine that gives them all one reply, and returns the gateway."""

    def send_all(prompts, reply):
        gateway = start_gateway(start_mocks(1, lambda exchange: exchange.reply(reply)).urls)
        client = connect(gateway)
        for prompt in prompts:
            assert client.call(chat_body(prompt)).status == 200
        return gateway

    return send_all


@pytest.fixture
def warmed(start_emulator, start_gateway, connect):
    """A gateway over two emulated replicas, and its two replies to one prompt."""
    gateway = start_gateway(start_emulator(2, "--speed", 100).urls, "--gpu-hour-price", 3).wait_until_all_usable()
    replies = []
    for _ in range(2):
        replies.append(connect(gateway).call(chat_body(PROMPT, model="emulated", max_tokens=2, **STREAM_WITH_USAGE)))
        gateway.wait_until_idle()
    return gateway, replies


def test_status_has_a_row_for_each_replica(warmed):
    gateway, replies = warmed

    text = output("status", gateway)

    rows = table(text, "REPLICA")
    home = replies[0].header("x-warmroute-replica")
    replica = gateway.replicas()[home]
    hit_rate = f"{replica['cached_tokens'] / replica['prompt_tokens']:.1%}"
    used, (idle,) = rows.pop(home), rows.values()
    assert used.items() >= {"STATE": "up", "REQUESTS": "2", "HIT RATE": hit_rate, "URL": replica["url"]}.items()
    assert idle.items() >= {"REQUESTS": "0", "HIT RATE": "-", "MODELS": "emulated"}.items()
    assert re.search(rf"hit rate {hit_rate}; saves [\d.]+ GPU-hours a day, worth [\d.]+", text)
    assert "No warnings." in text
    assert json.loads(output("status", gateway, "--json"))["pools"][0]["replicas"][0]["name"] == "default-1"


def test_replicas_that_are_down_do_not_make_random_routing_look_worse(start_emulator, start_gateway):
    doomed = start_emulator(3)
    gateway = start_gateway(start_emulator(1, "--speed", 100).urls + doomed.urls).wait_until_all_usable()
    doomed.process.stop()
    wait_until(lambda: sum(each["state"] == "down" for each in gateway.replicas().values()) == 3, "the probes")
    for turn in range(20):
        ask(gateway.port, words(turn % 10, 2000))
    gateway.wait_until_idle()

    assert re.search(r"([45]\d\.\d%) chosen, \1 under random routing", output("status", gateway))


def test_status_names_the_flag_for_cached_token_reports(send):
    gateway = send([PROMPT] * 25, usage())

    assert "--enable-prompt-tokens-details" in warning(gateway, "no_cached_tokens")
    assert table(output("status", gateway), "REPLICA")["default-1"]["HIT RATE"] == "unknown"


def test_status_names_the_flag_when_the_metrics_say_that_caching_is_off(engine, start_gateway):
    engine.engines[0].metrics = b'vllm:cache_config_info{enable_prefix_caching="False"} 1.0\n'

    assert "prefix-caching" in warning(start_gateway(engine.urls), "prefix_caching_off")


def test_status_names_the_flag_when_only_replies_show_that_caching_is_off(send):
    assert "--enable-prefix-caching" in warning(send([PROMPT] * 55, usage(0)), "no_cache_hits")


def test_status_names_the_setting_for_a_refused_key(engine, start_gateway):
    engine.engines[0].probe_handler = lambda exchange: exchange.reply({}, 401)

    assert "api_key_env" in warning(start_gateway(engine.urls), "key_refused")


def test_status_says_when_predictions_drift(send):
    gateway = send([words(seed, 2000) for seed in range(30)], usage(1900))

    assert "other clients" in warning(gateway, "predictions_drifting")


def test_explain_shows_each_candidates_match_load_and_cost(warmed):
    gateway, (_, reply) = warmed
    request_id, home = reply.header("x-request-id"), reply.header("x-warmroute-replica")

    text = output("explain", gateway, request_id)

    rows = table(text, "REPLICA")
    chosen, (other,) = rows.pop(home), rows.values()
    assert f"*  {home}" in text
    assert "warm: it held the longest known prefix" in text
    assert int(chosen["MATCHED TOKENS"]) == pytest.approx(2000, rel=0.05)
    assert (other["MATCHED TOKENS"], other["IN FLIGHT"]) == ("0", "0")
    assert int(chosen["COST"]) < int(other["COST"])
    as_json = json.loads(output("explain", gateway, request_id, "--json"))
    assert f"{as_json['measured']['cached_tokens']} of {as_json['measured']['prompt_tokens']} prompt tokens" in text


@pytest.mark.parametrize("request_id", ["a/b?c=%41#d e", 'é"\\', "long" * 100])
def test_explain_finds_any_id_that_a_client_chose(send, connect, request_id):
    gateway = send([], usage())
    on_the_wire = request_id.encode().decode("latin-1")
    connect(gateway).call(chat_body(), headers=[("x-request-id", on_the_wire)])
    gateway.wait_until_idle()

    assert request_id[:200] in output("explain", gateway, request_id)


def test_a_prompt_of_token_ids_is_not_sized_by_what_text_has_taught(engine, gateway, client):
    for seed in range(20):
        client.send(chat_body(words(seed, 3000)))
        engine.next().reply(usage(0, prompt_tokens=2000))
        client.read_reply()
    client.send({"model": "mock", "prompt": list(range(1000))}, COMPLETIONS, [("x-request-id", "ids")])
    engine.next().reply()
    gateway.wait_until_idle()

    assert "0 of 1000 prompt tokens cached" in output("explain", gateway, "ids")
    assert gateway.metrics().total("warmroute_estimated_prompt_tokens_total") == 20 * 2000 + 1000


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_control_characters_never_reach_the_terminal(start_mocks, start_gateway, connect, flags):
    gateway = start_gateway(start_mocks([[CONTROLS]], lambda exchange: exchange.reply()).urls)
    request_id = connect(gateway).call(chat_body(model=CONTROLS)).header("x-request-id")
    gateway.wait_until_idle()

    for text in output("status", gateway, *flags), output("explain", gateway, request_id, *flags):
        assert re.search(r"a\\(x1b|u001b)\[2J.*\\u202e", text)
        assert {each for each in text if unicodedata.category(each).startswith("C")} == {"\n"}


@pytest.mark.parametrize("command", [["status"], ["explain", "some-id"]])
@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (None, "start the gateway, or give its admin port with --admin"),
        (({}, 401), "WARMROUTE_ADMIN_TOKEN"),
        ((b"<html>", 200), "is that a gateway's admin port?"),
        (({"error": {"message": 7}}, 500), "is that a gateway's admin port?"),
        (({"error": {"message": CONTROLS}}, 500), r"a\x1b[2J"),
    ],
)
def test_a_command_says_why_it_has_no_answer(start_mocks, command, answer, cause):
    port = start_mocks(1, lambda exchange: exchange.reply(*answer)).engines[0].port if answer else free_port()

    done = run(command[0], port, *command[1:])

    assert (done.returncode, done.stdout) == (1, b"")
    assert cause in done.stderr.decode()


def test_the_token_is_sent(start_mocks):
    (server,) = start_mocks(1, lambda exchange: exchange.reply({"pools": []})).engines

    assert run("status", server.port, env={"WARMROUTE_ADMIN_TOKEN": "secret"}).returncode == 0
    assert server.requests[0].header("authorization") == "Bearer secret"


@pytest.mark.parametrize(("arguments", "code", "cause"), [([], 2, b"x-request-id"), (["nobody"], 1, b"No recent")])
def test_explain_wants_the_id_of_a_recent_request(gateway, arguments, code, cause):
    done = run("explain", gateway.admin_port, *arguments)

    assert done.returncode == code
    assert cause in done.stderr
