"""A log or file that takes no more bytes costs its own lines, and nothing else."""

import json
import os
import resource
import signal
import subprocess
from contextlib import suppress

import pytest

from harness.chat import chat_body, words
from harness.client import CHAT, call
from harness.mock_engine import Exchange
from harness.ports import HOST, free_port, is_listening
from harness.processes import PATIENCE_S, Gateway, Process, binary, environment, wait_until


@pytest.fixture
def fleet(start_mocks):
    return start_mocks(2, Exchange.reply)


@pytest.fixture
def piped(stack, fleet, tmp_path):
    """A gateway whose two logs go to one pipe that has filled up, and the reader of that pipe."""
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    reader = stack.enter_context(os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0))
    port, admin_port = free_port(), free_port()
    command = [binary(), "serve", "--listen", f"{HOST}:{port}", "--admin", f"{HOST}:{admin_port}", "--threads", "1"]
    command += ["--access-log", "-", "--policy", "round-robin", *(f"--backend={url}" for url in fleet.urls)]
    with pipe.open("wb") as writer:
        popen = stack.enter_context(subprocess.Popen(command, stdout=writer, stderr=writer, env=environment()))
    stack.callback(popen.kill)
    gateway = Gateway(Process(popen, tmp_path), port, admin_port)
    gateway.process.wait_for(lambda: is_listening(admin_port), "the gateway listened")
    gateway.wait_until_all_usable()
    filler = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
    with suppress(BlockingIOError):
        while True:
            os.write(filler, b"\n")
    os.close(filler)
    return gateway, reader


def test_a_full_pipe_holds_up_no_request_reload_or_stop(piped, fleet):
    gateway, _ = piped

    fleet.engines[0].stop()  # which is logged
    gateway.process.popen.send_signal(signal.SIGHUP)

    assert [call(gateway.port, chat_body()).status for _ in range(10)] == [200] * 10
    wait_until(lambda: gateway.metrics().total("warmroute_reloads_total"), "the reload")
    gateway.process.popen.send_signal(signal.SIGINT)
    assert gateway.process.popen.wait(PATIENCE_S) == 0


def test_every_line_is_written_whole_or_counted(piped, connect):
    gateway, reader = piped
    client, sent, text = connect(gateway), 0, bytearray()

    while not gateway.status()["dropped_lines"]["access_log"]:
        for _ in range(200):
            client.call(path="/v1/models/" + "x" * 300, headers=[("X-Request-Id", "r" * 100)])
        sent += 200

    def is_accounted_for():
        text.extend(reader.read(1 << 20) or b"")
        dropped = gateway.metrics().total("warmroute_access_log_dropped_total")
        return b"the access log flows again" in text and text.count(b"}\n") + dropped == sent

    wait_until(is_accounted_for, "every line")
    assert {json.loads(line)["method"] for line in text.splitlines() if b"{" in line} == {"GET"}


def test_lines_for_a_reader_that_has_gone_are_counted(piped):
    gateway, reader = piped
    reader.close()

    gateway.process.popen.send_signal(signal.SIGHUP)

    wait_until(lambda: gateway.metrics().total("warmroute_log_dropped_total"), "the count")
    assert call(gateway.port, chat_body()).status == 200
    command = [binary(), "status", "--admin", f"{HOST}:{gateway.admin_port}"]
    assert "Lines dropped from log: " in subprocess.check_output(command, text=True, env=environment())


def test_an_access_log_pipe_needs_no_reader(start_gateway, fleet, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    gateway = start_gateway(fleet.urls, "--access-log", tmp_path / "pipe")

    assert call(gateway.port, chat_body()).status == 200

    with (tmp_path / "pipe").open() as reader:
        assert json.loads(reader.readline())["path"] == CHAT


def test_a_file_size_limit_costs_lines_and_leaves_no_draft(start_gateway, fleet, tmp_path):
    state, access_log, record = (tmp_path / name for name in ("state", "access.log", "record"))
    gateway = start_gateway(fleet.urls, "--state-file", state, "--access-log", access_log, "--record", record)
    saved = wait_until(lambda: state.exists() and state.read_bytes(), "the first save")
    resource.prlimit(gateway.process.popen.pid, resource.RLIMIT_FSIZE, (1000, 1000))

    assert {call(gateway.port, chat_body(words(seed, 4000))).status for seed in range(20)} == {200}

    wait_until(lambda: all(gateway.status()["dropped_lines"][name] for name in ("access_log", "record")), "the counts")
    assert gateway.process.stop() == 0
    assert set(tmp_path.iterdir()) == {state, access_log, record}
    assert state.read_bytes() == saved
