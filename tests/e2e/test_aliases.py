"""One name for weighted models or pools, split by conversation."""

import json
import signal
import subprocess
from collections import Counter

import pytest

from harness.chat import chat_body, message, words
from harness.client import call
from harness.mock_engine import COMPLETION
from harness.processes import binary, wait_until

SYSTEM = message("system", words("shared", 300))
USAGE = {"prompt_tokens": 100, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": 25}}
KEY = [("x-api-key", "the-key-of-a-tenant")]


def answer(exchange):
    exchange.reply({**COMPLETION, "id": f"resp_{exchange.engine.port}_{len(exchange.engine.requests)}", "usage": USAGE})


@pytest.fixture
def fleet(start_mocks):
    return start_mocks([["v1"], ["v2"]], answer)


def settings(fleet, old, new, **top):
    targets = [{"model": "v1", "weight": old}, {"model": "v2", "weight": new}]
    pools = [{"name": name, "backends": [url]} for name, url in zip(("old", "new"), fleet.urls, strict=True)]
    return json.dumps({"pools": pools, "aliases": [{"name": "chat", "targets": targets}], **top})


@pytest.fixture
def serve(start_gateway, tmp_path):
    def start(text):
        (tmp_path / "gateway.yaml").write_text(text)
        return start_gateway([], "--config", tmp_path / "gateway.yaml", env={"KEY": KEY[0][1]}).wait_until_all_usable()

    return start


@pytest.fixture
def reload(tmp_path):
    def change(gateway, text):
        before = gateway.metrics().total("warmroute_reloads_total")
        (tmp_path / "gateway.yaml").write_text(text)
        gateway.process.popen.send_signal(signal.SIGHUP)
        wait_until(lambda: gateway.metrics().total("warmroute_reloads_total") > before, "the reload")

    return change


def version(gateway, conversation, turns=1, opening=(SYSTEM,), model="chat"):
    messages = [*opening, f"question {conversation}"]
    for turn in range(1, turns):
        messages += [message("assistant", "ok"), f"and {turn}?"]
    reply = call(gateway.port, chat_body(*messages, model=model))
    assert reply.status == 200
    return reply.header("x-warmroute-version")


EXAMPLES = (SYSTEM, "a question", message("assistant", "its answer"), "another", message("assistant", "its answer"))
GREETING = (SYSTEM, message("assistant", "How can I help?"))


@pytest.mark.parametrize("opening", [(SYSTEM,), EXAMPLES, GREETING], ids=["system", "examples", "greeting"])
def test_conversations_with_one_opening_follow_the_weights_and_stay(fleet, serve, opening):
    gateway = serve(settings(fleet, 75, 25))
    first = [version(gateway, each, 1, opening) for each in range(300)]

    assert 50 <= Counter(first)["v2"] <= 100
    assert [version(gateway, each, 2, opening) for each in range(300)] == first
    assert {request.json()["model"] for request in fleet.engines[1].requests} == {"v2"}


def test_a_conversation_stays_though_its_system_text_and_cache_marks_change(fleet, serve):
    gateway = serve(settings(fleet, 1, 1))
    for each in range(30):
        marked = [{"type": "text", "text": f"question {each}", "cache_control": {"type": "ephemeral"}}]
        first = call(
            gateway.port, chat_body(message("user", marked), model="chat", system=f"{each}:00"), "/v1/messages"
        )

        assert version(gateway, each, 2, [message("system", f"{each}:01")]) == first.header("x-warmroute-version")


def test_another_gateway_gives_a_conversation_the_same_version(fleet, serve):
    one, other = serve(settings(fleet, 1, 1)), serve(settings(fleet, 1, 1))

    assert [version(one, each) for each in range(40)] == [version(other, each, 3) for each in range(40)]


def test_new_weights_move_only_new_conversations_until_one_is_zero(fleet, serve, reload):
    gateway = serve(settings(fleet, 9, 1))
    began = [version(gateway, each) for each in range(60)]

    reload(gateway, settings(fleet, 1, 9))
    assert [version(gateway, each, 2) for each in range(60)] == began
    assert Counter(version(gateway, each) for each in range(100, 160))["v2"] > 45

    reload(gateway, settings(fleet, 1, 0))
    assert {version(gateway, each, 2) for each in range(100, 160)} == {"v1"}


def test_a_stored_response_keeps_its_version_whatever_the_weights(fleet, serve, reload):
    gateway = serve(settings(fleet, 0, 1))
    made = call(gateway.port, {"model": "chat", "input": "Hello"}, "/v1/responses").json()["id"]
    reload(gateway, settings(fleet, 1, 0))

    reply = call(gateway.port, {"model": "chat", "input": "More", "previous_response_id": made}, "/v1/responses")

    assert (reply.status, reply.header("x-warmroute-version")) == (200, "v2")


def test_a_failing_version_is_counted_and_the_other_answers(fleet, serve):
    gateway = serve(settings(fleet, 1, 1))
    fleet.engines[1].handler = lambda exchange: exchange.reply(b"{}", 500)

    assert {version(gateway, each) for each in range(12)} == {"v1"}

    def versions():
        return gateway.status()["aliases"][0]["versions"]

    wait_until(lambda: versions()[0]["requests"] == 12, "the counts")
    old, new = versions()
    assert (old["errors"], old["hit_rate"], old["hit_rate_is_estimated"]) == (0, 0.25, False)
    assert new["errors"] == new["requests"] == new["conversations"] == 12 - old["conversations"] > 0
    assert gateway.metrics().total("warmroute_alias_errors_total", alias="chat", version="v2") == new["errors"]


def test_a_tenant_needs_only_the_alias(fleet, serve):
    gateway = serve(settings(fleet, 1, 0, tenants=[{"name": "a", "api_key_env": "KEY", "models": ["chat"]}]))

    assert [model["id"] for model in call(gateway.port, path="/v1/models", headers=KEY).json()["data"]] == ["chat"]
    assert call(gateway.port, chat_body(model="chat"), headers=KEY).status == 200
    assert "cache_salt" in fleet.engines[0].requests[0].json()
    assert call(gateway.port, chat_body(model="v1"), headers=KEY).status in (403, 404)


@pytest.mark.parametrize("by", ["alias", "weight"])
def test_pools_of_one_model_share_it_by_weight(start_mocks, serve, by):
    fleet = start_mocks(2, answer)
    weights = {"blue": 1, "green": 3}
    pools = [{"name": name, "backends": [url]} for name, url in zip(weights, fleet.urls, strict=True)]
    top = {"aliases": [{"name": "mock", "targets": [{"pool": name, "weight": weights[name]} for name in weights]}]}
    if by == "weight":
        pools, top = [pool | {"weight": weights[pool["name"]]} for pool in pools], {}
    gateway = serve(json.dumps({"pools": pools, **top}))

    versions = Counter(version(gateway, each, model="mock") for each in range(200))

    assert 30 <= versions["blue"] <= 70
    assert fleet.request_counts() == [versions["blue"], versions["green"]]


def test_a_target_that_nobody_serves_is_named_and_never_stood_in_for(start_mocks, serve):
    fleet = start_mocks(1, answer)
    alias = {"name": "chat", "targets": [{"model": "mokc"}]}
    gateway = serve(json.dumps({"pools": [{"name": "all", "backends": fleet.urls}], "aliases": [alias]}))

    assert call(gateway.port, chat_body(model="chat")).status == 503
    assert "mokc" in {each["code"]: each["message"] for each in gateway.status()["warnings"]}["alias_target_not_listed"]


@pytest.mark.parametrize(
    ("targets", "words_said"),
    [
        ([{"weight": 1}], "needs a model, a pool or both"),
        ([{"pool": "nowhere"}], 'no pool "nowhere"'),
        ([{"model": "a", "weight": 0}], "no target has a weight above 0"),
        ([{"model": "a"}, {"model": "a"}], "twice"),
    ],
)
def test_a_wrong_alias_is_refused(tmp_path, targets, words_said):
    pool = {"name": "all", "backends": ["http://127.0.0.1:9"]}
    (tmp_path / "a.yaml").write_text(json.dumps({"pools": [pool], "aliases": [{"name": "chat", "targets": targets}]}))

    ended = subprocess.run(
        [binary(), "check", "--config", tmp_path / "a.yaml"], capture_output=True, text=True, check=False
    )

    assert ended.returncode != 0
    assert words_said in ended.stderr


def test_a_lone_greeting_does_not_pull_every_conversation_that_begins_with_it(fleet, serve):
    gateway = serve(settings(fleet, 1, 1))
    call(gateway.port, chat_body("Hello", model="chat"))
    opening = (SYSTEM, "Hello", message("assistant", "Hi"))

    assert 30 <= Counter(version(gateway, each, 1, opening) for each in range(100))["v2"] <= 70


def test_a_conversation_stays_as_its_window_slides_or_its_input_becomes_a_list(fleet, serve):
    gateway = serve(settings(fleet, 1, 1))
    for each in range(12):
        history = [message("user", f"question {each}")]
        versions = {
            call(gateway.port, {"model": "chat", "input": f"question {each}"}, "/v1/responses").header(
                "x-warmroute-version"
            )
        }
        for turn in range(5):
            history += [message("assistant", "ok"), message("user", f"{each} and {turn}?")]
            versions.add(
                call(gateway.port, {"model": "chat", "input": history[-5:]}, "/v1/responses").header(
                    "x-warmroute-version"
                )
            )

        assert len(versions) == 1


def test_a_chain_of_stored_responses_stays_where_one_replica_has_both_versions(start_mocks, serve):
    fleet = start_mocks([["v1", "v2"]], answer)
    alias = {"name": "chat", "targets": [{"model": "v1"}, {"model": "v2"}]}
    gateway = serve(json.dumps({"pools": [{"name": "all", "backends": fleet.urls}], "aliases": [alias]}))
    earlier = {}
    for turn in range(16):
        made = call(gateway.port, {"model": "chat", "input": f"turn {turn}", **earlier}, "/v1/responses")
        earlier = {"previous_response_id": made.json()["id"]}

    assert len({request.json()["model"] for request in fleet.engines[0].requests}) == 1


def test_a_weight_that_shares_nothing_is_named(fleet, serve):
    pools = [{"name": name, "backends": [url], "weight": 5} for name, url in zip("ab", fleet.urls, strict=True)]

    assert "weight_ignored" in {each["code"] for each in serve(json.dumps({"pools": pools})).status()["warnings"]}
