"""One chat for each vendor's SDK, with the same few methods, so that a test can be put to all of them."""

import itertools
import json
import random
import string
from dataclasses import dataclass, field

import anthropic
import openai
from botocore.exceptions import EventStreamError

from harness.aws import sagemaker_runtime

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


def document(seed, length=600):
    return "".join(random.Random(seed).choices(string.ascii_letters + " " * 10, k=length))


@dataclass
class Reply:
    headers: dict
    text: str
    calls: list  # (name, arguments)
    prompt_tokens: int
    cached_tokens: int


@dataclass
class Chat:
    """`ask` adds the reply to the history, with a result for each tool call, as an agent does."""

    url: str
    question: str = "Grüße, 世界"
    system: str = "Be brief."
    tool: str | None = None  # the description of the tool `weather`, which is offered only if it has one
    max_tokens: int = 12
    model: str = "tiny"
    history: list = field(init=False)

    def __post_init__(self):
        self.history = [{"role": "user", "content": self.question}]
        self.client = self.connect()

    def close(self):
        self.client.close()


class SageMakerChat(Chat):
    stream_error = EventStreamError

    def connect(self):
        return sagemaker_runtime(self.url)

    def request(self, **options):
        body = {"messages": [{"role": "system", "content": self.system}, *self.history], **options}
        if self.tool:
            function = {"name": "weather", "description": self.tool, "parameters": CITY}
            body["tools"] = [{"type": "function", "function": function}]
        body |= {"max_tokens": self.max_tokens, "temperature": 0}
        return {"EndpointName": "default", "ContentType": "application/json", "Body": json.dumps(body)}

    def events(self):
        return iter(self.client.invoke_endpoint_with_response_stream(**self.request(stream=True))["Body"])

    def ask(self, stream=False):
        if stream:
            request = self.request(stream=True, stream_options={"include_usage": True})
            reply = self.client.invoke_endpoint_with_response_stream(**request)
            message, usage = join_chunks(b"".join(part["PayloadPart"]["Bytes"] for part in reply["Body"]))
        else:
            reply = self.client.invoke_endpoint(**self.request())
            body = json.load(reply["Body"])
            message, usage = body["choices"][0]["message"], body["usage"]
        calls = message.get("tool_calls", [])
        self.history += [message, *({"role": "tool", "tool_call_id": c["id"], "content": "Rain"} for c in calls)]
        return Reply(
            reply["ResponseMetadata"]["HTTPHeaders"],
            message["content"],
            [(call["function"]["name"], json.loads(call["function"]["arguments"])) for call in calls],
            usage["prompt_tokens"],
            usage["prompt_tokens_details"]["cached_tokens"],
        )


def join_chunks(stream):
    """The message and the usage in a streamed chat completion with at most one tool call."""
    *events, last = stream.strip().split(b"\n\n")
    assert last == b"data: [DONE]"
    chunks = [json.loads(event.removeprefix(b"data: ")) for event in events]
    deltas = [choice["delta"] for chunk in chunks for choice in chunk["choices"]]
    message = {"role": "assistant", "content": "".join(delta.get("content") or "" for delta in deltas)}
    if parts := [part for delta in deltas for part in delta.get("tool_calls", [])]:
        function = {key: "".join(part["function"].get(key, "") for part in parts) for key in ("name", "arguments")}
        message["tool_calls"] = [{"id": parts[0]["id"], "type": "function", "function": function}]
    return message, chunks[-1]["usage"]


class MessagesChat(Chat):
    """Sends what Claude Code does: a billing block that changes, and a cache marker on the newest block only."""

    stream_error = anthropic.APIStatusError
    version = "2.1.101.e51"
    serial = itertools.count(0xA5145, 0x1111)

    def connect(self):
        return anthropic.Anthropic(base_url=self.url, api_key="-", max_retries=0, timeout=60)

    def prompt(self):
        checksum = next(self.serial) % 0x100000
        billing = f"x-anthropic-billing-header: cc_version={self.version}; cc_entrypoint=cli; cch={checksum:05x};"
        *earlier, last = self.history
        *blocks, newest = [text_block(last["content"])] if isinstance(last["content"], str) else last["content"]
        marked = last | {"content": [*blocks, newest | {"cache_control": {"type": "ephemeral"}}]}
        prompt = {"model": self.model, "system": [text_block(billing), text_block(self.system)]}
        if self.tool:
            prompt["tools"] = [{"name": "weather", "description": self.tool, "input_schema": CITY}]
        return prompt | {"messages": [*earlier, marked]}

    def request(self):
        return self.prompt() | {"max_tokens": self.max_tokens, "extra_body": {"temperature": 0}}

    def events(self):
        return iter(self.client.messages.create(**self.request(), stream=True))

    def ask(self, stream=False):
        if stream:
            with self.client.messages.stream(**self.request()) as events:
                headers, message = events.response.headers, events.get_final_message()
        else:
            raw = self.client.messages.with_raw_response.create(**self.request())
            headers, message = raw.headers, raw.parse()
        calls, usage = [block for block in message.content if block.type == "tool_use"], message.usage
        self.history.append(
            {"role": "assistant", "content": [b.model_dump(exclude_none=True) for b in message.content]}
        )
        if results := [{"type": "tool_result", "tool_use_id": call.id, "content": "Rain"} for call in calls]:
            self.history.append({"role": "user", "content": results})
        return Reply(
            headers,
            "".join(block.text for block in message.content if block.type == "text"),
            [(call.name, call.input) for call in calls],
            usage.input_tokens + usage.cache_read_input_tokens + (usage.cache_creation_input_tokens or 0),
            usage.cache_read_input_tokens,
        )


def text_block(text):
    return {"type": "text", "text": text}


class ResponsesChat(Chat):
    """Sends the whole history each time, because llama.cpp stores no responses."""

    stream_error = openai.APIError

    def connect(self):
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key="-", max_retries=0, timeout=60)

    def request(self):
        request = {"model": self.model, "instructions": self.system, "input": self.history}
        if self.tool:
            request["tools"] = [{"type": "function", "name": "weather", "description": self.tool, "parameters": CITY}]
        return request | {"max_output_tokens": self.max_tokens, "temperature": 0}

    def events(self):
        return iter(self.client.responses.create(**self.request(), stream=True))

    def ask(self, stream=False):
        raw = self.client.responses.with_raw_response.create(**self.request(), stream=stream)
        response = raw.parse()
        if stream:
            *events, last = response
            response = last.response
            assert "".join(e.delta for e in events if e.type == "response.output_text.delta") == response.output_text
        calls = [item for item in response.output if item.type == "function_call"]
        self.history += [item.model_dump(exclude_none=True) for item in response.output]
        self.history += [{"type": "function_call_output", "call_id": c.call_id, "output": "Rain"} for c in calls]
        return Reply(
            raw.headers,
            response.output_text,
            [(call.name, json.loads(call.arguments)) for call in calls],
            response.usage.input_tokens,
            response.usage.input_tokens_details.cached_tokens,
        )


CHATS = {"sagemaker": SageMakerChat, "messages": MessagesChat, "responses": ResponsesChat}
