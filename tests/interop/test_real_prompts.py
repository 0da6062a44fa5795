"""What the gateway takes a prompt to be, judged by real engines: fields, names, templates and native routes."""

import json
import subprocess
import urllib.request
import uuid

import pytest

from harness import request_fields as fields
from harness.chat import chat_body, message
from harness.client import call
from harness.engines import MODEL
from harness.llama import llama
from harness.processes import binary, gateway, http_get, wait_until
from harness.request_logs import prose, tool


@pytest.fixture
def front(stack):
    return lambda *engines: stack.enter_context(gateway([each.url for each in engines])).wait_until_all_usable()


def new_text(sentences=20):
    return prose(uuid.uuid4(), sentences)


def expected(reply):
    assert reply.status == 200, reply.body
    return int(reply.header("x-warmroute-expected-cached-tokens"))


def learned(started, place):
    wait_until(lambda: "the chat template of" in started.process.log(), "the template's order", 60)
    assert f"prints {place}" in started.process.log()


def hits(started, body):
    """The cached tokens that the gateway expected, and that the engine found."""
    reply = call(started.port, body | {"max_tokens": 1})
    return expected(reply), (reply.json()["usage"].get("prompt_tokens_details") or {}).get("cached_tokens", 0)


def agree(counts):
    """Bytes are not tokens, and blocks are not pages."""
    return counts[0] == pytest.approx(counts[1], rel=0.35, abs=64)


@pytest.mark.parametrize(
    ("named_engine", "own_path"),
    [("tuned_vllm", fields.TOKENS), ("tuned_sglang", fields.GENERATE)],
    indirect=["named_engine"],
)
def test_every_field_of_the_request_models_is_classified(named_engine, own_path):
    api = json.loads(http_get(named_engine.port, "/openapi.json")[1])

    for path in {*fields.BODIES} - {fields.TOKENS, fields.GENERATE} | {own_path}:
        reference = api["paths"][path]["post"]["requestBody"]["content"]["application/json"]["schema"]["$ref"]
        names = set(api["components"]["schemas"][reference.rpartition("/")[2]]["properties"])
        assert names >= fields.BODIES[path].keys()
        assert names - fields.classified(path) == set(), f"{path}: read what these do, and add them to request_fields"


def agent(system, first_tool, **more):
    return chat_body(
        message("system", system), "Hi", model=MODEL, tools=[tool(first_tool + n) for n in range(4)], **more
    )


@pytest.mark.parametrize("named_engine", ["tuned_vllm", "tuned_sglang"], indirect=True)
def test_predictions_follow_a_template_with_tools_after_the_system_text(front, named_engine):
    started = front(named_engine)
    learned(started, "tools after the system text")
    system = new_text()
    hits(started, agent(system, 0))

    same_system, same_tools = hits(started, agent(system, 10)), hits(started, agent(new_text(), 0))
    assert same_system[1] > 200 and agree(same_system), same_system
    assert same_tools[0] == 0 and same_tools[1] < 32, same_tools
    # SGLang leaves the tools out for this and vLLM does not. Neither prints the setting for reasoning.
    for more in ({"tool_choice": "none"}, {"reasoning_effort": "low"}):
        counts = hits(started, agent(system, 0, **more))
        assert agree(counts), (more, counts)


def test_a_template_without_tools_is_found_through_tokenize(front, vllm):
    started = front(vllm)
    learned(started, "no tools")
    question = new_text()

    def send(first_tool):
        body = chat_body(question, model=MODEL, max_tokens=1, tools=[tool(first_tool)], tool_choice="none")
        return expected(call(started.port, body))

    before = vllm.hits()
    assert [send(0), send(1) > 200] == [0, True]
    wait_until(lambda: (vllm.hits() - before).cached_tokens >= 128, "vLLM to count the hit")


def places_of_tools(engine, body):
    command = [binary(), "analyze", "-", "--json", "--engine", engine.url]
    done = subprocess.run(command, input=json.dumps(body).encode(), capture_output=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["tools"]


TURNS = "{% for m in messages[1:] %}<|im_start|>{{ m.role }}\n LATE {{ m.content }}<|im_end|>\n{% endfor %}"
TOOLS = "{% for t in tools or [] %}{{ t | tojson }}{% endfor %}"
LATE = "{% if loop.last %}" + TOOLS + "{{ messages[0].content }}{% endif %}"


@pytest.mark.parametrize(
    ("template", "place"),
    [
        (TOOLS + "{{ messages[0].content }}" + TURNS, "first"),
        ("{{ messages[0].content }}" + TOOLS + TURNS, "after-system"),
        (TURNS.replace("LATE", LATE), "last"),
        ("{{ messages[0].content }}" + TURNS, "omitted"),
    ],
    ids=["first", "after-system", "last", "omitted"],
)
def test_analyze_asks_llama_cpp_for_each_order(stack, model, template, place):
    engine = stack.enter_context(llama(model, MODEL, chat_template=template))

    assert places_of_tools(engine, agent("Be brief.", 0)) == [place]


@pytest.mark.parametrize("place", ["first", "after-system"])
def test_the_order_read_in_ollamas_template_is_the_one_that_it_renders(stack, ollama, place):
    def ask(path, body, method="POST"):
        request = urllib.request.Request(ollama.url + path, json.dumps(body).encode(), method=method)
        with urllib.request.urlopen(request, timeout=60) as reply:
            return reply.read()

    parts = ["{{- range .Tools }}{{ .Function }}{{ end }}", "{{ if .System }}{{ .System }}{{ end }}"]
    turns = '{{ range .Messages }}{{ if ne .Role "system" }}{{ .Content }}{{ end }}{{ end }}'
    template = "".join(parts if place == "first" else parts[::-1]) + turns
    ask("/api/create", {"model": MODEL, "from": "tiny", "template": template})
    stack.callback(ask, "/api/delete", {"model": MODEL}, "DELETE")
    body = agent("Be brief.", 0)

    rendered = ask("/api/chat", body | {"stream": False, "_debug_render_only": True})

    assert (rendered.index(b"tool_0") < rendered.index(b"Be brief.")) == (place == "first")
    assert places_of_tools(ollama, body) == [place]


def test_vllms_two_names_share_the_index_and_its_adapter_does_not(front, tuned_vllm):
    started = front(tuned_vllm)
    system = message("system", new_text())

    first, second, adapter = (hits(started, chat_body(system, "Hi", model=name)) for name in (MODEL, "m2", "listed"))

    assert first == adapter == (0, 0)
    assert second[1] > 200 and agree(second), second


def totals(started):
    started.wait_until_idle()
    metrics = started.metrics()
    served = metrics.total("warmroute_requests_total", route="native", outcome="served")
    assert served == metrics.total("warmroute_requests_total") > 0
    return metrics.total("warmroute_output_tokens_total")


def events_of(reply):
    payloads = [line.removeprefix(b"data: ") for line in reply.body.splitlines() if line]
    return [json.loads(each) for each in payloads if each != b"[DONE]"]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("form", ["text", "input_ids", "batch"])
def test_sglangs_generate(front, tuned_sglang, form, stream):
    started = front(tuned_sglang)
    text = new_text()
    prompt = {
        "text": {"text": text},
        "input_ids": {"input_ids": list(text.encode()[:300])},
        "batch": {"text": [text, "b"]},
    }
    body = prompt[form] | {"stream": stream, "sampling_params": {"max_new_tokens": 3, "ignore_eos": True}}

    first, second = (call(started.port, body, "/generate") for _ in range(2))

    assert [expected(first), expected(second) > 200] == [0, True]
    assert second.body.endswith(b"data: [DONE]\n\n") == stream
    output_tokens = totals(started)
    if form != "batch":
        assert events_of(second)[-1]["meta_info"]["cached_tokens"] > 200
        assert output_tokens == 6
    elif not stream:
        assert output_tokens == 12


@pytest.mark.parametrize("stream", [False, True])
def test_vllms_generate(front, tuned_vllm, stream):
    started = front(tuned_vllm)
    body = {"token_ids": list(new_text().encode()[:300]), "sampling_params": {"max_tokens": 3, "ignore_eos": True}}
    if stream:
        body |= {"stream": True, "stream_options": {"include_usage": True}}

    first, second = (call(started.port, body, fields.TOKENS) for _ in range(2))

    assert expected(first) == 0
    assert agree((expected(second), events_of(second)[-1]["usage"]["prompt_tokens_details"]["cached_tokens"]))
    assert expected(second) > 200
    assert totals(started) == 6


@pytest.mark.parametrize("stream", [False, True])
def test_llama_cpps_completion_goes_back_to_its_replica(front, start_engine, stream):
    started = front(start_engine(), start_engine())
    texts = [new_text(10), new_text(10)]

    def send(text):
        return call(started.port, {"prompt": text, "n_predict": 3, "ignore_eos": True, "stream": stream}, "/completion")

    homes = [send(text).header("x-warmroute-replica") for text in texts]
    for index in (1, 1, 0, 0):
        reply = send(texts[index] + " More.")
        assert reply.header("x-warmroute-replica") == homes[index]
        assert expected(reply) > 0 and events_of(reply)[-1]["timings"]["cache_n"] > 100
    assert totals(started) == 18


@pytest.mark.parametrize("stream", [{}, {"stream": False}], ids=["lines", "whole"])
@pytest.mark.parametrize("path", ["/api/chat", "/api/generate"])
def test_ollamas_routes_under_both_names(front, ollama, path, stream):
    started = front(ollama)
    text = new_text(10)
    body = {"messages": [message("user", text)]} if path == "/api/chat" else {"prompt": text}
    body |= {"options": {"num_predict": 3, "temperature": 0}, **stream}

    first, second = (call(started.port, body | {"model": name}, path) for name in ("tiny", "tiny:latest"))

    assert [expected(first), expected(second) > 100] == [0, True]
    last = events_of(second)[-1]
    assert last["done"]
    assert last["prompt_eval_count"] == events_of(first)[-1]["prompt_eval_count"]  # so it counts cached tokens too
    assert totals(started) == 2 * last["eval_count"]
