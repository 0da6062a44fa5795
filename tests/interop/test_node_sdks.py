"""The AWS and OpenAI SDKs for Node.js, against llama.cpp through the gateway. node/driver.js makes the calls."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness.llama import llama
from harness.llama_models import tool_calling_model
from harness.processes import ProcessError, gateway, wait_until

CREDENTIALS = {"accessKeyId": "AKIDNODETEST", "secretAccessKey": "a/secret+for+this+test"}
ENDLESS_TOKENS = 30_000
TEXT = "Grüße, 世界"
WEATHER = {
    "name": "weather",
    "description": "The weather in a city",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
}


class SdkError(Exception):
    def __init__(self, thrown):
        super().__init__(thrown)
        self.thrown = thrown


class Node:
    def __init__(self, popen):
        self.popen = popen

    def call(self, sdk, call, client, request, on_event=lambda event: None):
        """The call's result with its stream's events, or SdkError."""
        line = json.dumps({"sdk": sdk, "call": call, "client": client, "request": request})
        print(line, file=self.popen.stdin, flush=True)
        events = []
        for answer in map(json.loads, self.popen.stdout):
            if "error" in answer:
                raise SdkError(answer["error"])
            if "result" in answer:
                return answer["result"] | {"events": events}
            events.append(answer["event"])
            on_event(answer["event"])
        pytest.fail("node/driver.js ended. It needs Node.js 22.13 or later and `npm ci`; ./run test --all sees to both")

    def openai(self, call, url, request, on_event=lambda event: None):
        return self.call("openai", call, {"url": url}, request, on_event)

    def sagemaker(self, call, url, body, on_event=lambda event: None, client=None, **fields):
        request = {"EndpointName": "default", "ContentType": "application/json", "Body": json.dumps(body)} | fields
        return self.call(
            "sagemaker", call, {"url": url, "credentials": CREDENTIALS} | (client or {}), request, on_event
        )


def start_node(stack):
    # Nothing of the developer's own accounts or proxies may reach the SDKs.
    env = {
        "PATH": os.environ["PATH"],
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }
    command = ["node", Path(__file__).parent / "node" / "driver.js"]
    popen = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env, encoding="utf-8")
    stack.enter_context(popen)
    stack.callback(popen.kill)
    return Node(popen)


@pytest.fixture(scope="module")
def node():
    with ExitStack() as stack:
        yield start_node(stack)


@pytest.fixture(scope="module")
def engines(model):
    """Shared, since no test that uses them depends on what they have cached."""
    with llama(model, "tiny") as first, llama(model, "tiny") as second:
        yield [first, second]


@pytest.fixture
def front(stack, engines):
    return stack.enter_context(gateway([engine.url for engine in engines]))


@pytest.fixture(scope="module")
def tool_url():
    with llama(tool_calling_model(), "tiny") as engine, gateway([engine.url]) as front:
        yield front.url


def chat(text=TEXT, tokens=12, **more):
    messages = [{"role": "user", "content": text}]
    return {"model": "tiny", "messages": messages, "max_tokens": tokens, "temperature": 0} | more


def response(text=TEXT, tokens=12, **more):
    return {"model": "tiny", "input": text, "max_output_tokens": tokens, "temperature": 0} | more


def thrown_by(call, *arguments, **options):
    with pytest.raises(SdkError) as raised:
        call(*arguments, **options)
    return raised.value.thrown


def chunks_in(parts):
    *events, last, rest = "".join(parts).split("\n\n")
    assert (last, rest) == ("data: [DONE]", "")
    return [json.loads(event.removeprefix("data: ")) for event in events]


def deltas_in(chunks):
    return [choice["delta"] for chunk in chunks for choice in chunk["choices"]]


def text_in(chunks):
    return "".join(delta.get("content") or "" for delta in deltas_in(chunks))


def message_in(result):
    return result["body"]["choices"][0]["message"]


@pytest.fixture(scope="module")
def expected(node, engines):
    """What the engine itself answers to TEXT."""
    text = message_in(node.openai("chat", engines[0].url, chat()))["content"]
    assert len(text) == 12
    return text


@pytest.mark.parametrize("path", ["", "/endpoints/default/openai"], ids=["root", "endpoint"])
def test_chat_replies_are_the_engines(node, front, expected, path):
    url = front.url + path

    assert message_in(node.openai("chat", url, chat()))["content"] == expected
    assert text_in(node.openai("chat", url, chat(stream=True))["events"]) == expected
    assert message_in(node.openai("assembledChat", url, chat()))["content"] == expected


def test_responses_are_the_engines(node, front, expected):
    events = node.openai("responses", front.url, response(stream=True))["events"]

    assert "".join(event["delta"] for event in events if event["type"] == "response.output_text.delta") == expected
    assert events[-1]["type"] == "response.completed"
    assert node.openai("responses", front.url, response())["body"]["output_text"] == expected


def test_invocations_are_the_engines(node, front, expected):
    plain = node.sagemaker("invoke", front.url, chat())
    streamed = node.sagemaker("invokeStream", front.url, chat(stream=True))

    assert message_in(plain)["content"] == text_in(chunks_in(streamed["events"])) == expected
    assert plain["ContentType"].startswith("application/json")
    assert streamed["ContentType"].startswith("text/event-stream")
    assert plain["InvokedProductionVariant"] == streamed["InvokedProductionVariant"] == "AllTraffic"
    assert len({plain["requestId"], streamed["requestId"], ""}) == 3


def assert_asks_for_the_weather(call):
    assert (call["name"], json.loads(call["arguments"])) == ("weather", {"city": "Oslo"})


CHAT_WITH_TOOLS = chat(tokens=50, tools=[{"type": "function", "function": WEATHER}])


@pytest.mark.parametrize("call", ["chat", "assembledChat"])
def test_a_tool_call_arrives_in_chat(node, tool_url, call):
    (tool_call,) = message_in(node.openai(call, tool_url, CHAT_WITH_TOOLS))["tool_calls"]

    assert_asks_for_the_weather(tool_call["function"])


def test_a_tool_call_arrives_in_responses(node, tool_url):
    request = response(tokens=50, tools=[{"type": "function"} | WEATHER])

    (tool_call,) = node.openai("responses", tool_url, request)["body"]["output"]
    events = node.openai("responses", tool_url, request | {"stream": True})["events"]
    pieces = [event["delta"] for event in events if event["type"] == "response.function_call_arguments.delta"]

    assert_asks_for_the_weather(tool_call)
    assert_asks_for_the_weather({"name": events[-1]["response"]["output"][0]["name"], "arguments": "".join(pieces)})


def test_a_tool_call_arrives_in_invocations(node, tool_url):
    (tool_call,) = message_in(node.sagemaker("invoke", tool_url, CHAT_WITH_TOOLS))["tool_calls"]
    parts = node.sagemaker("invokeStream", tool_url, CHAT_WITH_TOOLS | {"stream": True})["events"]
    pieces = [call["function"] for delta in deltas_in(chunks_in(parts)) for call in delta.get("tool_calls", [])]

    assert_asks_for_the_weather(tool_call["function"])
    assert_asks_for_the_weather({key: "".join(p.get(key, "") for p in pieces) for key in ("name", "arguments")})


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize(("call", "make"), [("chat", chat), ("responses", response)])
def test_openai_errors_are_typed(node, front, call, make, stream):
    engines = thrown_by(node.openai, call, front.url, make("word " * 1000, stream=stream))
    ours = thrown_by(node.openai, call, f"{front.url}/endpoints/absent/openai", make(stream=stream))

    assert (engines["class"], engines["type"]) == ("BadRequestError", "exceed_context_size_error")
    assert (ours["class"], ours["code"]) == ("NotFoundError", "endpoint_not_found")
    assert ours["requestID"]


@pytest.mark.parametrize("call", ["invoke", "invokeStream"])
def test_sagemaker_errors_are_typed(node, front, call):
    too_long = chat("word " * 1000, stream=call == "invokeStream")
    engines = thrown_by(node.sagemaker, call, front.url, too_long, client={"maxAttempts": 3})

    assert (engines["class"], engines["OriginalStatusCode"], engines["attempts"]) == ("ModelError", 400, 1)
    assert json.loads(engines["OriginalMessage"])["error"]["type"] == "exceed_context_size_error"
    for field in ("EndpointName", "TargetVariant", "InferenceComponentName"):
        ours = thrown_by(node.sagemaker, call, front.url, chat(), **{field: "absent"})
        assert ours["class"] == "ValidationError"
        assert '"absent" not found' in ours["message"]


def test_the_aws_sdk_retries_our_overload(node, stack, start_engine):
    engine = start_engine(slots=1, slot_tokens=32_768)
    config = "limits: {queue_timeout: 20ms}"
    front = stack.enter_context(gateway([engine.url], "--max-in-flight", 1, config=config))
    other = start_node(stack)

    with ThreadPoolExecutor(1) as thread:
        try:
            thread.submit(other.sagemaker, "invoke", front.url, chat(tokens=ENDLESS_TOKENS))
            wait_until(lambda: front.replicas()["default-1"]["in_flight"], "the only slot to be taken")
            thrown = thrown_by(node.sagemaker, "invoke", front.url, chat(), client={"maxAttempts": 2})
        finally:
            other.popen.kill()

    assert (thrown["name"], thrown["attempts"]) == ("ThrottlingException", 2)


@pytest.fixture
def thrown_when_the_engine_dies(model):
    """Takes a function of the gateway's URL and an event handler, and kills the engine at the fifth event."""

    def run(call):
        events = []

        def count(event):
            events.append(event)
            if len(events) == 5:
                engine.process.popen.kill()

        with ExitStack() as doomed:
            engine = doomed.enter_context(llama(model, "tiny", slots=1, slot_tokens=32_768))
            with gateway([engine.url]) as front:
                thrown = thrown_by(call, front.url, count)
            with pytest.raises(ProcessError, match="exited with -9"):
                doomed.close()
        return thrown

    return run


@pytest.mark.parametrize(("call", "make"), [("chat", chat), ("responses", response)])
def test_a_broken_stream_throws_in_the_openai_sdk(node, thrown_when_the_engine_dies, call, make):
    request = make(tokens=ENDLESS_TOKENS, stream=True)

    thrown = thrown_when_the_engine_dies(lambda url, on_event: node.openai(call, url, request, on_event))

    assert (thrown["class"], thrown["code"]) == ("APIError", "replica_failed")


def test_a_broken_stream_throws_in_the_aws_sdk(node, thrown_when_the_engine_dies):
    body = chat(tokens=ENDLESS_TOKENS, stream=True)

    thrown = thrown_when_the_engine_dies(lambda url, on_event: node.sagemaker("invokeStream", url, body, on_event))

    assert (thrown["class"], thrown["ErrorCode"]) == ("ModelStreamError", "StreamBroken")


@pytest.mark.parametrize("api", ["chat", "responses", "invoke"])
def test_two_interleaved_conversations_each_stay_on_a_replica_for_twenty_turns(node, front, api):
    def take_turn(history):
        if api == "responses":
            result = node.openai(api, front.url, response(history, tokens=2))
            return result["replica"], result["body"]["output"]
        result = (node.sagemaker if api == "invoke" else node.openai)(api, front.url, chat(tokens=2, messages=history))
        return result["replica"], [message_in(result)]

    histories = {name: [{"role": "system", "content": f"You are {name}. " * 25}] for name in ("Ann", "Bob")}
    replicas = {name: set() for name in histories}
    for turn in range(20):
        for name, history in histories.items():
            history.append({"role": "user", "content": f"Step {turn}"})
            replica, output = take_turn(history)
            history += output
            replicas[name].add(replica)

    assert sorted(map(sorted, replicas.values())) == [["default-1"], ["default-2"]]


@pytest.fixture
def guarded(stack, engines):
    config = f"access_keys: [{{id: {CREDENTIALS['accessKeyId']}, secret_env: NODE_SECRET}}]"
    env = {"NODE_SECRET": CREDENTIALS["secretAccessKey"]}
    return stack.enter_context(gateway([engines[0].url], config=config, env=env))


@pytest.mark.parametrize("token", [{}, {"sessionToken": "a+session/token="}], ids=["key", "temporary-key"])
def test_the_aws_sdks_signature_is_accepted(node, guarded, expected, token):
    options = {
        "client": {"credentials": CREDENTIALS | token},
        "Accept": "application/json",
        "CustomAttributes": "a=1,  b=2",  # the signer collapses the spaces
        "TargetVariant": "AllTraffic",
        "InferenceComponentName": "tiny",
    }

    assert message_in(node.sagemaker("invoke", guarded.url, chat(), **options))["content"] == expected
    parts = node.sagemaker("invokeStream", guarded.url, chat(stream=True), **options)["events"]
    assert text_in(chunks_in(parts)) == expected


def test_a_signature_over_an_escaped_path_is_accepted(node, guarded):
    thrown = thrown_by(node.sagemaker, "invoke", guarded.url, chat(), EndpointName="no such/é")

    assert (thrown["class"], thrown["message"]) == (
        "ValidationError",
        'Endpoint "no such/é" not found. Known: default.',
    )


@pytest.mark.parametrize(
    ("client", "name"),
    [
        ({"credentials": CREDENTIALS | {"secretAccessKey": "mistyped"}}, "InvalidSignatureException"),
        ({"credentials": CREDENTIALS | {"accessKeyId": "AKIDOTHER"}}, "UnrecognizedClientException"),
        ({"systemClockOffset": -3_600_000}, "InvalidSignatureException"),
    ],
    ids=["wrong-secret", "unknown-key", "slow-clock"],
)
def test_a_bad_signature_is_refused(node, guarded, client, name):
    thrown = thrown_by(node.sagemaker, "invoke", guarded.url, chat(), client=client)

    assert (thrown["name"], thrown["status"]) == (name, 403)


def test_the_openai_sdk_without_a_token_is_refused(node, guarded):
    assert thrown_by(node.openai, "chat", guarded.url, chat())["class"] == "AuthenticationError"
