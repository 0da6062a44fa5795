"""boto3, anthropic and openai's Responses, given nothing but the gateway's address."""

import json
from contextlib import ExitStack, closing, contextmanager
from itertools import pairwise

import anthropic
import openai
import pytest
from botocore.exceptions import ClientError
from python_sdks import CHATS, MessagesChat, ResponsesChat, SageMakerChat, document

from harness.llama import llama
from harness.llama_models import tool_calling_model
from harness.processes import ProcessError, gateway, unused_url, wait_until

each_api = pytest.mark.parametrize("api", CHATS.values(), ids=CHATS)
each_mode = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
TOO_LONG = "word " * 2000


@contextmanager
def two_engines(model, **options):
    with ExitStack() as stack:
        yield [stack.enter_context(llama(model, "tiny", **options)) for _ in range(2)]


@pytest.fixture(scope="module")
def writers(model):
    with two_engines(model) as engines:
        yield engines


@pytest.fixture(scope="module")
def tool_callers():
    with two_engines(tool_calling_model(), slots=1, slot_tokens=6144) as engines:
        yield engines


@pytest.fixture
def front(start_fleet, writers):
    return start_fleet(writers).gateway


@pytest.fixture
def chat(stack):
    return lambda api, server, **options: stack.enter_context(closing(api(server.url, **options)))


@pytest.fixture
def deserted(stack):
    return stack.enter_context(gateway([unused_url()], ready=False))


@each_api
@each_mode
def test_the_text_is_what_the_engine_writes_when_asked_directly(front, writers, chat, connect, api, stream):
    if api is SageMakerChat:
        body = json.loads(chat(api, front).request()["Body"])
        expected = connect(writers[0].url).chat.completions.create(model="tiny", **body).choices[0].message.content
    else:
        expected = chat(api, writers[0]).ask().text

    assert len(expected) == 12
    assert chat(api, front).ask(stream).text == expected


@each_api
@each_mode
def test_a_tool_call_arrives_whole(start_fleet, tool_callers, chat, api, stream):
    reply = chat(api, start_fleet(tool_callers).gateway, tool="The weather in a city").ask(stream)

    assert (reply.text, reply.calls) == ("", [("weather", {"city": "Oslo"})])


@each_api
def test_two_agents_each_stay_on_one_replica_for_twenty_turns(start_fleet, tool_callers, chat, api):
    front = start_fleet(tool_callers).gateway
    # Until then tools are hashed in another way, which a later turn would not match.
    wait_until(lambda: front.process.log().count("the chat template of") == 2, "the template's order")
    agents = [chat(api, front, tool=document(f"{api.__name__} {number}")) for number in range(2)]
    turns = [[], []]

    for turn in range(20):
        # The order changes, so that taking turns among the replicas would not pass.
        for number in (0, 1) if turn % 2 else (1, 0):
            turns[number].append(agents[number].ask(stream=turn % 3 == 0))

    assert len({replies[0].headers["x-warmroute-replica"] for replies in turns}) == 2
    for replies in turns:
        assert len({reply.headers["x-warmroute-replica"] for reply in replies}) == 1
        assert [reply.headers["x-warmroute-reason"] for reply in replies[1:]] == ["warm"] * 19
        for before, reply in pairwise(replies):
            assert reply.prompt_tokens > reply.cached_tokens >= before.prompt_tokens
        # The gateway has matched the history too, and not just the tools.
        expected = int(replies[-1].headers["x-warmroute-expected-cached-tokens"])
        assert expected == pytest.approx(replies[-1].cached_tokens, rel=0.3)


@each_api
@each_mode
def test_our_token_counters_equal_the_usage_that_the_sdk_reports(front, chat, api, stream):
    system = document(f"{api.__name__} {stream}")
    replies = [chat(api, front, system=system, question=question).ask(stream) for question in ("Who?", "How?")]
    front.wait_until_idle()
    metrics = front.metrics()

    assert replies[1].cached_tokens >= len(system)
    assert metrics.total("warmroute_prompt_tokens_total") == sum(reply.prompt_tokens for reply in replies)
    assert metrics.total("warmroute_cached_tokens_total") == sum(reply.cached_tokens for reply in replies)


@each_api
def test_a_stream_whose_engine_is_killed_raises_with_our_message(model, chat, api):
    with (
        pytest.raises(ProcessError, match=r"llama-server .* exited with -9"),
        llama(model, "tiny", slots=1, slot_tokens=32_768) as engine,
        gateway([engine.url]) as front,
    ):
        events = chat(api, front, max_tokens=20_000).events()
        next(events)
        engine.process.popen.kill()
        with pytest.raises(api.stream_error, match="default-1"):
            list(events)


@each_mode
def test_boto3_learns_the_variant_the_content_type_and_the_request_id(front, chat, stream):
    talk = chat(SageMakerChat, front)
    invoke = talk.client.invoke_endpoint_with_response_stream if stream else talk.client.invoke_endpoint

    reply = invoke(**talk.request(stream=stream), TargetVariant="AllTraffic", CustomAttributes="a=b")

    assert list(reply["Body"])
    assert reply["InvokedProductionVariant"] == "AllTraffic"
    assert reply["ContentType"].startswith("text/event-stream" if stream else "application/json")
    assert reply["ResponseMetadata"]["RequestId"]


def test_an_invocation_finds_its_cache_however_its_json_is_laid_out(front, chat):
    invoke = chat(SageMakerChat, front).client.invoke_endpoint
    body = {"prompt": document("layout"), "max_tokens": 2}

    invoke(EndpointName="default", Body=json.dumps(body))["Body"].read()
    again = invoke(EndpointName="default", Body=json.dumps(body, indent=2, sort_keys=True))

    assert json.load(again["Body"])["usage"]["prompt_tokens_details"]["cached_tokens"] >= 599
    assert again["ResponseMetadata"]["HTTPHeaders"]["x-warmroute-reason"] == "warm"


@each_mode
def test_the_openai_sdk_works_under_an_endpoints_path(front, connect, stream):
    create = connect(f"{front.url}/endpoints/default/openai").chat.completions.create

    reply = create(model="", messages=[{"role": "user", "content": "Hello"}], max_tokens=4, stream=stream)

    parts = [chunk.choices[0].delta for chunk in reply] if stream else [reply.choices[0].message]
    assert len("".join(part.content or "" for part in parts)) == 4


@each_mode
def test_boto3_raises_model_error_with_the_engines_refusal(front, chat, stream):
    talk = chat(SageMakerChat, front, question=TOO_LONG)

    with pytest.raises(talk.client.exceptions.ModelError) as raised:
        talk.ask(stream)

    error = raised.value.response
    assert (error["ResponseMetadata"]["HTTPStatusCode"], error["OriginalStatusCode"]) == (424, 400)
    assert json.loads(error["OriginalMessage"])["error"]["type"] == "exceed_context_size_error"


@pytest.mark.parametrize(
    ("member", "choice"),
    [("EndpointName", "default"), ("TargetVariant", "AllTraffic"), ("InferenceComponentName", "tiny")],
)
def test_boto3_raises_validation_error_with_the_choices_for_an_unknown_name(front, chat, member, choice):
    talk = chat(SageMakerChat, front)

    with pytest.raises(talk.client.exceptions.ValidationError, match=f"absent.*{choice}"):
        talk.client.invoke_endpoint(**talk.request() | {member: "absent"})


@each_mode
def test_boto3_raises_service_unavailable_without_a_replica(deserted, chat, stream):
    with pytest.raises(ClientError, match="replica") as raised:
        chat(SageMakerChat, deserted).ask(stream)

    assert raised.value.response["Error"]["Code"] == "ServiceUnavailable"


@each_mode
@pytest.mark.parametrize(("api", "sdk"), [(MessagesChat, anthropic), (ResponsesChat, openai)])
def test_the_engines_refusal_raises_bad_request(front, chat, api, sdk, stream):
    with pytest.raises(sdk.BadRequestError, match="exceeds the available context size"):
        chat(api, front, question=TOO_LONG).ask(stream)


@each_mode
def test_anthropic_gets_our_error_in_its_own_shape(deserted, chat, stream):
    with pytest.raises(anthropic.APIStatusError, match="replica") as raised:
        chat(MessagesChat, deserted).ask(stream)

    error = raised.value
    assert (error.status_code, error.body["type"], error.body["error"]["type"]) == (503, "error", "overloaded_error")
    assert error.request_id == error.body["request_id"]


@each_mode
def test_responses_gets_our_error_with_its_code(deserted, chat, stream):
    with pytest.raises(openai.InternalServerError, match="replica") as raised:
        chat(ResponsesChat, deserted).ask(stream)

    assert (raised.value.status_code, raised.value.code) == (503, "no_replica")


def test_a_previous_response_goes_to_the_replica_that_made_it(start_fleet, writers):
    create = start_fleet(writers, "--policy", "round-robin").client.responses.with_raw_response.create
    first = create(model="tiny", input="Hello", max_output_tokens=2)

    for _ in range(3):
        # llama.cpp stores nothing, and says so.
        with pytest.raises(openai.BadRequestError, match="previous_response_id") as raised:
            create(model="tiny", input="Why?", previous_response_id=first.parse().id)
        assert raised.value.response.headers["x-warmroute-replica"] == first.headers["x-warmroute-replica"]


def test_counting_tokens_agrees_with_the_call_and_warms_nothing(front, chat):
    talk = chat(MessagesChat, front, system=document("count"))

    counted = talk.client.messages.count_tokens(**talk.prompt())
    reply = talk.ask()
    front.wait_until_idle()

    assert counted.input_tokens == reply.prompt_tokens == front.metrics().total("warmroute_prompt_tokens_total")
    assert reply.headers["x-warmroute-reason"] == "cold"


@pytest.mark.parametrize("remove", [False, True], ids=["kept", "removed"])
def test_the_engine_reuses_a_system_prompt_across_billing_blocks_only_if_they_are_removed(
    start_fleet, writers, chat, remove
):
    front = start_fleet(writers, *["--remove-billing-block"] * remove).gateway
    system = document(f"billing {remove}")
    first, second = (chat(MessagesChat, front, system=system) for _ in range(2))
    second.version = "2.1.101.f07"

    first.ask()
    reply = second.ask()

    assert reply.headers["x-warmroute-reason"] == "warm"
    assert (reply.cached_tokens >= len(system)) == remove
