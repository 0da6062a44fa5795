"""Several models and pools behind one address."""

import json

import pytest

from harness.chat import chat_body
from harness.client import CHAT, COMPLETIONS
from harness.mock_engine import Exchange
from harness.processes import unused_url, wait_until


@pytest.fixture
def fleet(start_mocks):
    return start_mocks([["llama", "org/adapter"], ["llama"], ["qwen"]], Exchange.reply)


@pytest.fixture
def gateway(start_gateway, fleet):
    return start_gateway([*fleet.urls, unused_url()], "--policy", "round-robin")


@pytest.fixture
def complete_client(start_gateway, fleet, connect):
    """Of a gateway whose replicas have all listed their models."""
    client = connect(start_gateway(fleet.urls))
    wait_until(lambda: client.call(path="/v1/models/none").status != 503, "every list")
    return client


def replicas_serving(client, model, path=CHAT):
    body = chat_body(model=model, prompt="Hello", input="Hello")
    return {client.call(body, path).header("x-warmroute-replica") for _ in range(6)}


def test_the_model_list_names_each_model_once_with_the_engines_own_fields(client):
    listing = client.call(path="/v1/models").json()

    assert listing["object"] == "list"
    assert sorted(card["id"] for card in listing["data"]) == ["llama", "org/adapter", "qwen"]
    assert {(card["owned_by"], card["max_model_len"]) for card in listing["data"]} == {("vllm", 4096)}


@pytest.mark.parametrize(
    ("written", "name"), [("qwen", "qwen"), ("org/adapter", "org/adapter"), ("org%2Fadapter", "org/adapter")]
)
def test_one_model_can_be_looked_up(client, written, name):
    reply = client.call(path=f"/v1/models/{written}")

    assert (reply.status, reply.json()["id"]) == (200, name)


def test_looking_up_an_unknown_model_gets_404(complete_client):
    reply = complete_client.call(path="/v1/models/gemma")

    assert (reply.status, reply.json()["error"]["code"]) == (404, "model_not_found")


@pytest.mark.parametrize("path", [CHAT, COMPLETIONS, f"{CHAT}?api-version=1", "/v1/embeddings"])
def test_a_request_goes_only_to_replicas_that_list_its_model(client, path):
    assert replicas_serving(client, "llama", path) == {"default-1", "default-2"}
    assert replicas_serving(client, "org/adapter", path) == {"default-1"}
    assert replicas_serving(client, "qwen", path) == {"default-3"}


@pytest.mark.parametrize("name", ["gemma", 'a"b\\\r\nX-Injected: 1'])
def test_an_unknown_model_gets_404_with_the_known_names(fleet, complete_client, name):
    reply = complete_client.call(chat_body(model=name))

    error = reply.json()["error"]
    assert (reply.status, error["code"], reply.header("x-injected")) == (404, "model_not_found", None)
    assert all(known in error["message"] for known in ("llama", "org/adapter", "qwen"))
    assert fleet.request_counts() == [0, 0, 0]


def test_any_name_is_forwarded_where_only_one_model_exists(start_mocks, start_gateway, connect):
    client = connect(start_gateway(start_mocks(2, Exchange.reply).urls))

    assert client.call(chat_body(model="whatever")).status == 200
    assert client.call({"messages": []}).status == 200


def test_a_model_loaded_later_becomes_routable(fleet, client):
    fleet.engines[1].models = ["llama", "late"]

    wait_until(lambda: client.call(path="/v1/models/late").status == 200, "the next probe")
    assert replicas_serving(client, "late") == {"default-2"}


def test_each_pool_has_its_own_models_policy_and_key(fleet, start_gateway, connect):
    pools = [
        {"name": "chat", "backends": fleet.urls[:2], "policy": "round-robin"},
        {"name": "code", "backends": fleet.urls[2:], "api_key_env": "CODE_KEY", "lend_api_key": True},
    ]
    client = connect(start_gateway(config=json.dumps({"pools": pools}), env={"CODE_KEY": "engine-key"}))

    chat, code = client.call(chat_body(model="llama")), client.call(chat_body(model="qwen"))

    assert (chat.header("x-warmroute-reason"), code.header("x-warmroute-reason")) == ("round-robin", "cold")
    assert replicas_serving(client, "llama") == {"chat-1", "chat-2"}
    assert replicas_serving(client, "qwen") == {"code-1"}
    assert len(client.call(path="/v1/models").json()["data"]) == 3
    keys = [{r.header("authorization") for r in engine.requests + engine.probes} for engine in fleet.engines]
    assert keys == [{None}, {None}, {"Bearer engine-key"}]


def test_an_unknown_model_gets_503_while_a_replica_has_never_listed_its_own(client):
    reply = client.call(chat_body(model="gemma"))

    assert (reply.status, reply.header("retry-after")) == (503, "1")


def test_a_form_goes_to_the_replicas_of_its_model(client):
    form = (
        b'--edge\r\nContent-Disposition: form-data; name="file"; filename="model"\r\n\r\nllama\r\n'
        b'--edge\r\nContent-Disposition: form-data; name="model"\r\n\r\nqwen\r\n--edge--\r\n'
    )

    replies = [client.call(form, "/v1/audio/transcriptions") for _ in range(6)]

    assert {reply.header("x-warmroute-replica") for reply in replies} == {"default-3"}


@pytest.mark.parametrize("listed", [["llama"], ["llama", "qwen"]])
def test_a_replica_without_a_list_is_left_out_with_a_warning(start_mocks, start_gateway, connect, listed):
    gateway = start_gateway(start_mocks([listed, []], Exchange.reply).urls, "--policy", "round-robin")

    def warned():
        return [warning["replica"] for warning in gateway.status()["warnings"] if warning["code"] == "models_unknown"]

    assert wait_until(warned, "the warning") == ["default-2"]
    assert replicas_serving(connect(gateway), "llama") == {"default-1"}


def test_a_request_moves_to_the_next_pool_when_the_first_is_unreachable(fleet, start_gateway, connect):
    pools = [{"name": "near", "backends": fleet.urls[:1]}, {"name": "far", "backends": fleet.urls[1:2]}]
    client = connect(start_gateway(config=json.dumps({"pools": pools})))
    fleet.engines[0].stop()

    reply = client.call(chat_body(model="llama"))

    assert (reply.status, reply.header("x-warmroute-replica")) == (200, "far-1")
    assert reply.header("x-warmroute-reason") == "cold"
