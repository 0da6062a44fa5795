"""Signals, takeover and socket activation lose no request."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from harness.chat import chat_body
from harness.client import Client, call
from harness.mock_engine import Exchange
from harness.ports import HOST, free_port, is_listening
from harness.processes import PATIENCE_S, Gateway, binary, environment, http_get, process, wait_until
from harness.streams import ends_whole, open_stream


def begin_stop(gateway, how):
    gateway.process.popen.send_signal(how)
    wait_until(lambda: not gateway.is_ready(), "the gateway was unready")


def exit_code(gateway):
    return gateway.process.popen.wait(PATIENCE_S)


def test_sigterm_with_streams_open_and_requests_arriving_serves_them_all(engine, start_gateway, connect):
    gateway = start_gateway(engine.urls, "--threads", 2, "--shutdown-delay", "8s")
    clients = [connect(gateway) for _ in range(20)]
    streams = [open_stream(client, engine) for client in clients]

    begin_stop(gateway, signal.SIGTERM)
    three_seconds = threading.Timer(3, lambda: None)
    three_seconds.start()
    while three_seconds.is_alive():
        with closing(Client(gateway.port)) as late:
            late.send(chat_body())
            engine.next().reply()
            reply = late.read_reply()
        assert (reply.status, reply.header("connection")) == (200, "close")
        three_seconds.join(0.05)
    wait_until(lambda: "open requests have" in gateway.process.log(), "the gateway stopped accepting")

    assert not is_listening(gateway.port)
    assert [gateway.admin(path)[0] for path in ("/healthz", "/readyz")] == [200, 503]
    assert all(map(ends_whole, clients, streams))
    assert exit_code(gateway) == 0


def test_idle_connections_are_closed_while_a_stream_goes_on(engine, start_gateway, connect):
    gateway = start_gateway(engine.urls, "--shutdown-delay", "0s")
    idle, busy = connect(gateway), connect(gateway)
    stream = open_stream(busy, engine)

    begin_stop(gateway, signal.SIGTERM)

    assert idle.was_closed()
    assert ends_whole(busy, stream)
    assert exit_code(gateway) == 0


def test_what_outlasts_the_drain_ends_in_an_error(engine, start_gateway, connect):
    gateway = start_gateway(engine.urls, "--shutdown-delay", "0s", "--drain-timeout", "200ms")
    streaming, waiting = connect(gateway), connect(gateway)
    open_stream(streaming, engine)
    waiting.send(chat_body())
    engine.next()

    gateway.process.popen.terminate()

    assert json.loads(streaming.read_until_broken().removeprefix(b"data: "))["error"]["code"] == "shutting_down"
    reply = waiting.read_reply()
    assert (reply.status, reply.json()["error"]["code"]) == (503, "shutting_down")
    assert exit_code(gateway) == 0


def test_a_request_in_the_queue_is_ended_with_the_rest(engine, start_gateway, connect, hold):
    config = json.dumps({"pools": [{"name": "a", "backends": engine.urls, "max_in_flight": 1}]})
    gateway = start_gateway([], "--shutdown-delay", "0s", "--drain-timeout", "0s", config=config)
    hold(gateway, engine, chat_body())
    queued = connect(gateway)
    queued.send(chat_body())
    wait_until(lambda: gateway.status()["pools"][0]["queued"], "the request waited")

    gateway.process.popen.terminate()

    assert queued.read_reply().json()["error"]["code"] == "shutting_down"
    assert exit_code(gateway) == 0


def test_ctrl_c_skips_the_wait_and_a_second_one_quits(engine, start_gateway, connect):
    gateway = start_gateway(engine.urls, "--shutdown-delay", "1h")
    finished, unfinished = connect(gateway), connect(gateway)
    stream = open_stream(finished, engine)
    open_stream(unfinished, engine)

    begin_stop(gateway, signal.SIGINT)
    wait_until(lambda: not is_listening(gateway.port), "the port closed")
    assert ends_whole(finished, stream)
    gateway.process.popen.send_signal(signal.SIGINT)

    assert b"shutting_down" in unfinished.read_until_broken()
    assert exit_code(gateway) == 0


@pytest.fixture
def replace(stack):
    """Starts the same command again, and waits until it has taken over."""

    def start(old):
        new = stack.enter_context(process(old.process.popen.args))
        new.wait_for(lambda: "taken over" in old.process.log(), "it took over")
        return Gateway(new, old.port, old.admin_port)

    return start


def test_no_connection_fails_while_gateways_take_over_from_each_other(start_mocks, start_gateway, replace, tmp_path):
    gateway = start_gateway(start_mocks(1, Exchange.reply).urls, "--takeover-socket", tmp_path / "s")
    port, done = gateway.port, threading.Event()

    def send_until_done(keep_alive):
        statuses = set()
        while not done.is_set():
            with closing(Client(port)) as client:
                while not done.wait(0.002):
                    reply = client.call(chat_body())
                    statuses.add(reply.status)
                    if not keep_alive or reply.header("connection") == "close":
                        break
        return statuses

    with ThreadPoolExecutor(4) as pool:
        senders = [pool.submit(send_until_done, keep_alive) for keep_alive in (True, True, False, False)]
        try:
            for _ in range(3):
                old, gateway = gateway, replace(gateway)
                assert exit_code(old) == 0
                assert gateway.is_ready()
            wait_until(lambda: gateway.replicas()["default-1"]["requests"], "the last gateway served")
        finally:
            done.set()
    assert [sender.result() for sender in senders] == [{200}] * 4


def test_a_replaced_gateway_finishes_its_streams(engine, start_gateway, connect, replace, tmp_path):
    old = start_gateway(engine.urls, "--takeover-socket", tmp_path / "s")
    client = connect(old)
    stream = open_stream(client, engine)

    new = replace(old)
    wait_until(lambda: "open requests have" in old.process.log(), "the old one drained")

    assert all(new.is_ready() for _ in range(20))
    assert ends_whole(client, stream)
    assert exit_code(old) == 0


def test_a_gateway_that_is_already_draining_can_be_replaced(engine, start_gateway, connect, replace, tmp_path):
    old = start_gateway(engine.urls, "--takeover-socket", tmp_path / "s", "--shutdown-delay", "0s")
    client = connect(old)
    stream = open_stream(client, engine)
    old.process.popen.terminate()
    wait_until(lambda: "open requests have" in old.process.log(), "the old one drained")

    new = replace(old)

    wait_until(lambda: all(new.is_ready() for _ in range(20)), "the new one alone had the admin port")
    assert call(new.port, path="/v1/models").status == 200
    assert replace(new).is_ready()
    assert ends_whole(client, stream)
    assert exit_code(old) == 0


def run(command):
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, env=environment(), check=False)


def test_a_port_is_not_shared_unless_asked(gateway):
    second = run(gateway.process.popen.args)

    assert second.returncode == 1
    assert "cannot listen" in second.stderr


@pytest.mark.parametrize("mistake", ["access_log", "address"])
def test_a_successor_that_fails_leaves_the_old_gateway_serving(engine, start_gateway, replace, tmp_path, mistake):
    old = start_gateway(engine.urls, "--takeover-socket", tmp_path / "s")
    command = list(old.process.popen.args)
    if mistake == "access_log":
        command += ["--access-log", str(tmp_path)]
    else:
        command[command.index("--listen") + 1] = f"{HOST}:{free_port()}"

    failed = run(command)

    assert failed.returncode == 1
    assert ("access_log" if mistake == "access_log" else f"has listen {HOST}:{old.port}") in failed.stderr
    old.process.wait_for(lambda: "gave up" in old.process.log(), "it noticed")
    assert call(old.port, path="/v1/models").status == 200
    assert replace(old).is_ready()


STOP_WHILE_STARTING = """
import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
os.kill(os.getpid(), signal.SIGINT)
os.execv(sys.argv[1], sys.argv[1:])
"""


def test_a_successor_that_is_stopped_while_starting_leaves_the_old_gateway_serving(engine, start_gateway, tmp_path):
    old = start_gateway(engine.urls, "--takeover-socket", tmp_path / "s")

    assert run([sys.executable, "-c", STOP_WHILE_STARTING, *old.process.popen.args]).returncode == 0

    old.process.wait_for(lambda: "gave up" in old.process.log(), "it noticed")
    assert call(old.port, path="/v1/models").status == 200
    assert old.is_ready()


def test_a_stale_takeover_socket_is_replaced_and_another_file_is_left_alone(engine, start_gateway, tmp_path):
    path = tmp_path / "s"
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(path))
    gateway = start_gateway(engine.urls, "--takeover-socket", path)
    assert path.stat().st_mode & 0o777 == 0o600
    gateway.process.stop()
    path.unlink()
    path.write_text("precious")

    assert "is not a socket" in run(gateway.process.popen.args).stderr
    assert path.read_text() == "precious"


# Does what systemd does: the sockets become descriptors 3 and up, and the variables name the process that runs.
ACTIVATE = """
import fcntl, os, sys
sockets = [fcntl.fcntl(int(number), fcntl.F_DUPFD_CLOEXEC, 100) for number in sys.argv[1].split()]
for index, number in enumerate(sockets):
    os.dup2(number, 3 + index)
os.environ.update(LISTEN_PID=str(os.getpid()), LISTEN_FDS=str(len(sockets)), LISTEN_FDNAMES=sys.argv[2])
os.execv(sys.argv[3], sys.argv[3:])
"""


@pytest.fixture
def activate(stack, engine):
    def start(sockets, names):
        numbers = [each.fileno() for each in sockets]
        serve = [binary(), "serve", "--backend", engine.urls[0], "--listen", f"{HOST}:0", "--admin", f"{HOST}:0"]
        command = [sys.executable, "-c", ACTIVATE, " ".join(map(str, numbers)), names, *serve]
        started = subprocess.Popen(command, pass_fds=numbers, env=environment(), stderr=subprocess.PIPE, text=True)
        stack.enter_context(started)
        stack.callback(started.kill)
        return started

    return start


@pytest.mark.parametrize(("names", "order"), [("a.socket:a.socket", 1), ("admin:listen", -1)])
def test_systemds_sockets_are_served_and_hold_requests_between_processes(stack, activate, names, order):
    sockets = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(2)]
    port, admin_port = (each.getsockname()[1] for each in sockets)

    for _ in range(2):
        with closing(Client(port)) as early:
            early.send(path="/v1/models")
            gateway = activate(sockets[::order], names)
            assert early.read_reply().json()["data"][0]["id"] == "mock"
        assert http_get(admin_port, "/readyz") == (200, "ready\n")
        gateway.send_signal(signal.SIGINT)
        assert gateway.wait(PATIENCE_S) == 0


def test_a_passed_socket_that_does_not_listen_is_named(stack, activate):
    gateway = activate([stack.enter_context(socket.socket())], "")

    assert "descriptor 3 is not a listening TCP socket" in gateway.communicate(timeout=PATIENCE_S)[1]
    assert gateway.returncode == 1


def test_one_port_on_two_addresses_is_not_taken_for_the_admin_port(stack, activate):
    first = stack.enter_context(socket.create_server((HOST, 0)))
    second = stack.enter_context(socket.create_server(("127.0.0.2", first.getsockname()[1])))
    gateway = activate([first, second], "a.socket:a.socket")

    assert "one of them is for admin" in gateway.communicate(timeout=PATIENCE_S)[1]
    assert gateway.returncode == 1


def test_sockets_meant_for_another_process_are_passed_over(engine, start_gateway):
    assert start_gateway(engine.urls, env={"LISTEN_PID": str(os.getpid()), "LISTEN_FDS": "1"}).is_ready()
