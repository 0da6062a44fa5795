"""The JSON access log, and what no log or report may hold."""

import json
from datetime import datetime

import pytest

from harness.chat import chat_body
from harness.client import CHAT
from harness.mock_engine import DONE_EVENT, TOKEN_EVENT, Exchange
from harness.processes import wait_until


@pytest.fixture
def log_file(tmp_path):
    return tmp_path / "access.log"


@pytest.fixture
def gateway(start_gateway, engine, log_file):
    return start_gateway(engine.urls, "--access-log", log_file)


def records(read_text, count):
    wait_until(lambda: read_text().count("\n") >= count, f"{count} lines of access log")
    return [json.loads(line) for line in read_text().splitlines()]


def test_a_request_is_one_json_line(engine, client, log_file):
    client.send(chat_body())
    engine.next().reply()
    request_id = client.read_reply().header("x-request-id")

    (record,) = records(log_file.read_text, 1)

    expected = {"request_id": request_id, "method": "POST", "path": CHAT, "status": 200}
    assert record.items() >= (expected | {"pool": "default", "replica": "default-1", "reason": "cold"}).items()
    assert record.keys() >= {"end", "phase"}
    assert record["duration_ms"] >= 0
    assert datetime.fromisoformat(record["time"]).tzinfo


def test_a_dash_sends_the_access_log_to_standard_output(start_mocks, start_gateway, connect):
    gateway = start_gateway(start_mocks(1, Exchange.reply).urls, "--access-log", "-")
    client = connect(gateway)

    for number in range(20):
        client.call(path=f"/page/{number}")

    assert [record["path"] for record in records(gateway.process.output, 20)] == [f"/page/{n}" for n in range(20)]


def test_the_record_says_who_ended_a_request(engine, gateway, connect, log_file):
    def complete(_, exchange):
        exchange.send_chunk(DONE_EVENT)
        exchange.end_stream()

    endings = [complete, lambda client, _: client.close(), lambda _, e: e.reset()]
    for count, end in enumerate(endings, 1):
        client = connect(gateway)
        client.send(chat_body(stream=True))
        exchange = engine.next()
        exchange.start_stream()
        exchange.send_chunk(TOKEN_EVENT)
        client.read_head()
        end(client, exchange)
        logged = records(log_file.read_text, count)

    _, left, broken = logged
    assert len({record["end"] for record in logged}) == 3
    assert (left["end"], left["phase"], broken["phase"]) == ("client", "relay", "relay")


def test_a_refused_request_is_logged(client, log_file):
    client.write(b"POST / HTTP/1.1\r\nContent-Length: two\r\n\r\n")

    (record,) = records(log_file.read_text, 1)

    assert (record["status"], record["phase"]) == (400, "read")


def test_a_clients_text_stays_text(client, log_file):
    path, request_id = '/a"b\\c', '"},{"status":1,\t"x":"\xff'
    client.call(path=path, headers=[("X-Request-Id", request_id)])

    (record,) = records(log_file.read_text, 1)

    assert (record["path"], record["status"]) == (path, 403)


def test_prompts_answers_and_keys_reach_no_log_or_report(start_mocks, start_gateway, connect, log_file):
    fleet = start_mocks(1, lambda exchange: exchange.reply({"error": {"message": "secret answer"}}, 400))
    pool = {"name": "chat", "backends": fleet.urls, "api_key_env": "ENGINE_KEY", "lend_api_key": True}
    config = json.dumps({"pools": [pool]})
    flags = ["--access-log", log_file, "--log-level", "debug"]
    gateway = start_gateway([], *flags, config=config, env={"ENGINE_KEY": "secret-engine-key"})
    client = connect(gateway)

    for body in (chat_body("secret prompt", cache_salt="secret-salt"), b'{"messages": secret'):
        client.call(body, f"{CHAT}?api_key=secret-query", [("Authorization", "Bearer secret-client-key")])
    records(log_file.read_text, 2)

    reports = [gateway.admin(path)[1] for path in ("/metrics", "/api/status")]
    for text in (log_file.read_text(), gateway.process.log(), *reports):
        assert "secret" not in text
