"""`warmroute demo`, as a newcomer runs it."""

import json
import re
import signal
import socket
import subprocess
from contextlib import ExitStack, suppress

import pytest

from harness.ports import HOST, free_port
from harness.processes import PATIENCE_S, binary, environment, http_get, process, wait_until

DEMO_PATIENCE_S = 100


def run_demo(*flags):
    command = [binary(), "demo", *flags]
    return subprocess.run(
        command, capture_output=True, text=True, env=environment(), timeout=DEMO_PATIENCE_S, check=False
    )


def paste(line):
    return subprocess.check_output(
        ["sh", "-c", line], text=True, env=environment({"no_proxy": "*"}), timeout=PATIENCE_S
    )


@pytest.mark.needs_speed
def test_auto_hits_far_more_than_random_on_the_same_traffic():
    demo = run_demo("--json")
    assert demo.returncode == 0, demo.stderr
    report = json.loads(demo.stdout)
    random, auto = report["policies"]["random"], report["policies"]["auto"]
    assert report["emulated"] is True
    assert random["requests"] == auto["requests"] > 100
    assert 0 < 2 * random["hit_rate"] < auto["hit_rate"] <= report["ceiling_hit_rate"] + 0.001


@pytest.mark.needs_speed
def test_it_avoids_a_taken_default_port_and_its_curl_line_works():
    with ExitStack() as stack:
        with suppress(OSError):  # then it is taken already
            stack.enter_context(socket.create_server((HOST, 8080)))
        demo = stack.enter_context(process([binary(), "demo", "--admin", f"{HOST}:{free_port()}"]))
        demo.wait_for(lambda: "Ctrl-C" in demo.output(), "the demo's last line", DEMO_PATIENCE_S)
        assert re.search(r"On emulated replicas +random +auto\ncache hit rate +[\d.]+ % +[\d.]+ %", demo.output())

        admin_port = int(re.search(r"The dashboard at http://[\d.]+:(\d+)/ ", demo.output())[1])
        steps = json.loads(http_get(admin_port, "/api/history")[1])["steps"]
        assert (steps[0]["policies"], steps[-1]["policies"]) == (["random"], ["auto"])

        curl = re.search(r"curl .*\\\n.*", demo.output())[0]
        assert ":8080/" not in curl
        assert '{"model": "emulated",' in curl
        first, second = paste(curl), paste(curl)
        assert "x-warmroute-reason: cold" in first
        assert "x-warmroute-reason: warm" in second
        assert '"cached_tokens":496' in second


def test_a_taken_port_that_was_asked_for_fails_before_any_traffic():
    with socket.create_server((HOST, 0)) as taken:
        address = f"{HOST}:{taken.getsockname()[1]}"
        demo = run_demo("--exit", "--listen", address)
    assert demo.returncode == 1
    assert f"cannot listen on {address}" in demo.stderr
    assert "Sending" not in demo.stderr


def test_a_signal_ends_it_during_the_traffic(tmp_path):
    log = tmp_path / "log"
    with log.open("w") as output, subprocess.Popen([binary(), "demo", "--exit"], stderr=output) as demo:
        wait_until(lambda: "Sending" in log.read_text(), "the traffic to start")
        demo.terminate()
        assert demo.wait(PATIENCE_S) == -signal.SIGTERM
