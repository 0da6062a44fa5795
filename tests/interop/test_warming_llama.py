"""A declared prefix on a real llama.cpp server."""

import json

import pytest

from harness.chat import message
from harness.llama import llama
from harness.ports import free_port
from harness.processes import gateway, wait_until

SYSTEM = message("system", " ".join(f"Rule {number} is to be kind." for number in range(40)))


# The tiny model restarts between two of the slower probes.
@pytest.mark.parametrize("probe_interval", ["50ms", "2s"])
def test_the_first_request_after_a_restart_is_a_hit(stack, model, connect, probe_interval):
    port = free_port()

    def loads():
        warming = front.status()["pools"][0]["warming"]
        return warming["requests"] - warming["failures"]

    def cached_share(question):
        messages = [SYSTEM, message("user", question)]
        usage = connect(front.url).chat.completions.create(model="tiny", messages=messages, max_tokens=2).usage
        return usage.prompt_tokens_details.cached_tokens / usage.prompt_tokens

    with llama(model, "tiny", port=port) as engine:
        pool = {"name": "chat", "backends": [engine.url], "warm": [{"model": "tiny", "messages": [SYSTEM]}]}
        front = stack.enter_context(gateway(config=json.dumps({"probe_interval": probe_interval, "pools": [pool]})))
        wait_until(loads, "the load")
        assert cached_share("Who are you?") > 0.9
    loads_before = loads()

    with llama(model, "tiny", port=port):
        wait_until(lambda: loads() > loads_before and front.is_ready(), "the second load")
        assert cached_share("What is the time?") > 0.9
