"""A client gets through the gateway what each real engine would have sent it, but for ids, times and our headers."""

import http.client
import json
from contextlib import ExitStack, closing

import pytest
from engine_calls import APIS, body_for

from harness.client import CHAT, COMPLETIONS
from harness.engines import MODEL
from harness.llama import llama
from harness.ports import HOST
from harness.processes import gateway

ROUNDS_MAX = 5
# Framing is each hop's own affair, and the gateway names a request that has no id.
FRAMING = ("connection", "keep-alive", "transfer-encoding", "content-length")
NOT_THE_ENGINES = (*FRAMING, "x-request-id", "request-id", "x-warmroute-")

CASES = {
    **{f"{path} plain": (path, {}) for path in APIS},
    **{f"{path} streamed": (path, {"stream": True}) for path in APIS},
    "usage asked for": (CHAT, {"stream": True, "stream_options": {"include_usage": True}}),
    "usage declined": (CHAT, {"stream": True, "stream_options": {"include_usage": False}}),
    "two choices": (CHAT, {"stream": True, "n": 2, "max_tokens": 1, "temperature": 0.01, "top_k": 1}),
    "two prompts": (COMPLETIONS, {"stream": True, "prompt": ["Once upon", "Once upon"], "max_tokens": 1}),
    "log-probabilities": (CHAT, {"stream": True, "logprobs": True, "top_logprobs": 1}),
    "refused": (CHAT, {"stream": True, "messages": 7}),
}


@pytest.fixture(scope="module")
def llama_cpp(model):
    with llama(model, "tiny") as engine:
        yield engine


@pytest.fixture(scope="module", params=["vllm", "sglang", "llama_cpp", "ollama"])
def served(request):
    """The model's name, the engine's port, and the ports of two gateways, of which the second asks for usage."""
    engine = request.getfixturevalue(request.param)
    with ExitStack() as stack:
        fronts = [stack.enter_context(gateway([engine.url], *flags)) for flags in ([], ["--ask-for-usage"])]
        name = {"llama_cpp": "tiny", "ollama": "tiny:latest"}.get(request.param, MODEL)
        yield name, engine.port, [front.port for front in fronts]


def leaves(value, path):
    if not (value and isinstance(value, dict | list)):
        return [(path, value)]
    members = value.items() if isinstance(value, dict) else enumerate(value)
    return [leaf for key, member in members for leaf in leaves(member, f"{path}.{key}")]


def fetch(port, path, body):
    """The whole reply as pairs of a place and a value, in their order."""
    with closing(http.client.HTTPConnection(HOST, port, timeout=60)) as connection:
        connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
        reply = connection.getresponse()
        lines = reply.read().decode().split("\n")
    found = [("status", reply.status)]
    found += [header for header in reply.getheaders() if not header[0].lower().startswith(NOT_THE_ENGINES)]
    for number, line in enumerate(lines):
        start, brace, rest = line.partition("{")
        found += [(f"line {number}", start), *(leaves(json.loads(brace + rest), f"line {number}") if brace else [])]
    return found


@pytest.mark.parametrize("case", CASES)
def test_the_reply_is_the_engines(served, case):
    name, engine_port, gateway_ports = served
    path, fields = CASES[case]
    body = body_for(path, "Be brief.", model=name, tokens=3) | fields
    status = dict(fetch(engine_port, path, body))["status"]  # and now the cache is warm
    is_refused = case == "refused" or (case, name) == ("two prompts", "tiny:latest")
    assert (status != 200) == is_refused

    # Two direct replies may agree on a random value by chance, and a busy engine may join two events. Another round
    # shows that, while a difference of the gateway's making stays.
    varying = set()
    for _ in range(ROUNDS_MAX):
        before, *relayed, after = (fetch(port, path, body) for port in (engine_port, *gateway_ports, engine_port))
        varying |= {place for place, value in dict(before).items() if dict(after).get(place, value) != value}
        direct, *relayed = (
            [(place, "varies" if place in varying else value) for place, value in reply] for reply in (before, *relayed)
        )
        if relayed == [direct, direct]:
            return
    assert relayed[0] == direct
    assert relayed[1] == direct, "with --ask-for-usage"
