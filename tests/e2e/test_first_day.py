"""docs/start/first-day.md, pasted into a shell."""

import re
import subprocess

import pytest

from harness.ports import free_ports
from harness.processes import ROOT, binary, environment

PAGE = (ROOT / "docs" / "start" / "first-day.md").read_text()


def as_script(ports):
    """On free ports, so that it runs beside other tests."""
    script = "trap 'kill $(jobs -p); wait' EXIT\n"
    for language, text in re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL):
        script += f"cat > gateway.yaml <<END\n{text}END\n" if language == "yaml" else text
    script = script.replace("warmroute status", "warmroute status --admin 127.0.0.1:8081")
    script = script.replace("sleep 1\n", "until curl -sf 127.0.0.1:8081/readyz; do sleep 0.2; done; sleep 1\n")
    script = script.replace("sleep 2\n", "until ask | grep -q ' 401 '; do sleep 0.2; done\n")
    script = script.replace("kill %1\n", "kill %1; wait %1\n")
    script = (
        "export WARMROUTE_LISTEN=127.0.0.1:8080 WARMROUTE_ADMIN=127.0.0.1:8081 WARMROUTE_SHUTDOWN_DELAY=0s\n" + script
    )
    places = dict(zip(["8000", "8001", "8002", "8080", "8081"], ports, strict=True))
    return re.sub(r"\b80[08]\d\b", lambda port: str(places[port[0]]), script)


@pytest.mark.needs_speed
def test_every_step_does_what_the_page_says(tmp_path):
    env = environment({"no_proxy": "*"})
    env["PATH"] = f"{binary().parent}:{env['PATH']}"
    command = ["timeout", "100", "bash", "-c", as_script(free_ports(5))]
    day = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    print(day.stdout, day.stderr)

    assert re.findall(r"HTTP/1.1 (\d+)", day.stdout) == ["200", "200", "200", "401", "200"]
    routes = re.findall(r"x-warmroute-replica: (\S+)\s+x-warmroute-reason: (\w+)", day.stdout)
    assert routes[:2] == [("chat-1", "cold"), ("chat-1", "warm")]
    assert routes[2][0] != "chat-1"
    assert re.search(r"^    (gateway.yaml:4: .*)", PAGE, re.MULTILINE)[1] in day.stderr
    assert re.search(r"^chat-1 +down", day.stdout, re.MULTILINE)
    assert re.search(r"chat-1 \[(connect|probe)_failed\]", day.stdout)
    hits = {policy: float(rate) for policy, rate in re.findall(r"^(auto|random) +([\d.]+)%", day.stdout, re.MULTILINE)}
    assert hits["auto"] > hits["random"] + 10
