"""What keeps tenants' caches apart on each kind of engine, and what is refused where nothing does."""

import json

import pytest

from harness.chat import chat_body
from harness.client import CHAT, call
from harness.mock_engine import Exchange, MockEngine
from harness.ports import HOST, free_port
from harness.processes import wait_until

ENV = {"ANN": "key-of-ann", "BOB": "key-of-bob"}
ANN, BOB = ({"name": name, "api_key_env": name.upper()} for name in ("ann", "bob"))
EMBED = {"model": "mock", "input": "Hello"}
RERANK = {"model": "mock", "query": "Hello", "documents": ["Hi"]}


@pytest.fixture
def engines(start_mocks):
    def start(*owners, models=None, handler=Exchange.reply):
        fleet = start_mocks(models or len(owners), handler)
        for engine, owner in zip(fleet.engines, owners, strict=True):
            engine.owner = owner
        return fleet

    return start


@pytest.fixture
def start(start_gateway):
    def start_with(urls, pool=None, ready=True, **top):
        pools = [{"name": "chat", "backends": urls, "policy": "round-robin", **(pool or {})}]
        settings = {"probe_interval": "100ms", "tenants": [ANN, BOB], "pools": pools, **top}
        return start_gateway(config=json.dumps(settings), env=ENV, ready=ready)

    return start_with


def send(gateway, body, path=CHAT, name="ann"):
    return call(gateway.port, body, path, [("Authorization", f"Bearer key-of-{name}")])


def bodies(engine):
    return [json.loads(request.body) for request in engine.requests]


@pytest.mark.parametrize(
    ("owner", "pool", "path", "body"),
    [
        ("sglang", {}, "/v1/embeddings", EMBED),
        ("sglang", {}, "/v1/rerank", RERANK),
        ("sglang", {"tenant_isolation": "salt"}, "/v1/rerank", RERANK),
        ("sglang", {}, "/endpoints/chat/openai/v1/embeddings", EMBED),
        ("llamacpp", {"tenant_isolation": "salt"}, "/v1/embeddings", EMBED),
        ("somebody", {}, CHAT, chat_body()),
        ("vllm", {"send_cache_salt": False}, CHAT, chat_body()),
        ("vllm", {}, "/v1/opened", {"text": "Hello"}),
        ("vllm", {"tenant_isolation": "salt"}, "/v1/opened", b"a file"),
    ],
)
def test_what_would_share_a_cache_is_refused_with_the_fix(engines, start, owner, pool, path, body):
    fleet = engines(owner)

    reply = send(start(fleet.urls, pool, allow_paths=["/v1/opened"]), body, path)

    assert (reply.status, reply.json()["error"]["code"]) == (403, "no_tenant_isolation")
    assert "cache_group" in reply.json()["error"]["message"]
    assert fleet.request_counts() == [0]


@pytest.mark.parametrize(
    ("owner", "pool", "path", "body"),
    [
        ("vllm", {}, "/v1/embeddings", EMBED),
        ("sglang", {}, CHAT, chat_body()),
        ("somebody", {"tenant_isolation": "salt"}, CHAT, chat_body()),
        ("sglang", {"tenant_isolation": "none"}, "/v1/rerank", RERANK),
    ],
)
def test_the_salt_is_enough_where_it_is_heeded_or_not_needed(engines, start, owner, pool, path, body):
    fleet = engines(owner)

    assert send(start(fleet.urls, pool), body, path).status == 200

    (sent,) = bodies(fleet.engines[0])
    assert sent == body | {"cache_salt": sent["cache_salt"]}


@pytest.mark.parametrize(
    ("owner", "release", "pool", "statuses"),
    [
        ("vllm", "0.27.0rc1.dev5+cpu", {}, [200, 200]),
        ("vllm", "0.26.0", {}, [200, 403]),
        ("vllm", "0.8.5.post1", {}, [403, 403]),
        ("vllm", "dev", {}, [200, 403]),
        ("vllm", "0.1.dev9", {"tenant_isolation": "salt"}, [200, 200]),
        ("sglang", "1.0.1", {}, [200, 200]),
        ("sglang", "0.5.23", {}, [200, 403]),
        ("sglang", "0.4.10", {}, [403, 403]),
    ],
)
def test_a_release_serves_only_the_routes_on_which_it_has_a_salt(engines, start, owner, release, pool, statuses):
    fleet = engines(owner)
    fleet.engines[0].release = release
    gateway = start(fleet.urls, pool)

    replies = [send(gateway, chat_body(max_tokens=1), path) for path in (CHAT, "/v1/messages")]

    assert [reply.status for reply in replies] == statuses
    assert (b"Use vLLM 0.27" in replies[1].body or b"Use SGLang 1.0" in replies[1].body) == (403 in statuses)
    assert fleet.request_counts() == [statuses.count(200)]


def test_a_restart_into_an_older_release_is_noticed(stack, engines, start):
    (first,) = engines("vllm").engines
    gateway = start([first.url])
    first.stop()
    wait_until(lambda: "probe_failed" in json.dumps(gateway.status()["warnings"]), "a failed probe")
    second = MockEngine(Exchange.reply, port=first.port, release="0.26.0")
    stack.callback(second.stop)
    wait_until(lambda: "release is old" in json.dumps(gateway.status()["warnings"]), "the warning")

    assert send(gateway, chat_body(max_tokens=1), "/v1/messages").status == 403


def test_a_container_serves_only_one_caches_tenants(engines, start):
    fleet = engines("none")
    fleet.engines[0].probe_handler = lambda each: each.reply(b"", 200 if each.request.target == "/ping" else 404)
    shared, own = (start(fleet.urls, tenants=[ANN, BOB | {"models": [name]}]) for name in ("chat", "elsewhere"))

    assert send(shared, {"inputs": "Hello"}, "/endpoints/chat/invocations").status >= 400
    assert fleet.request_counts() == [0]
    assert send(own, {"inputs": "Hello"}, "/endpoints/chat/invocations").status == 200


def test_a_mixed_pool_uses_the_replicas_that_can_isolate(engines, start):
    fleet = engines("somebody", "vllm", "llamacpp")
    gateway = start(fleet.urls)

    assert {send(gateway, chat_body(cache_prompt=True)).status for _ in range(6)} == {200}
    assert {body["cache_prompt"] for body in bodies(fleet.engines[2])} == {False}
    assert {send(gateway, EMBED, "/v1/embeddings").header("x-warmroute-replica") for _ in range(6)} == {"chat-2"}
    assert fleet.engines[0].requests == []


def test_a_pool_that_cannot_isolate_is_passed_over(engines, start):
    fleet = engines("somebody", "vllm")
    pools = [{"name": name, "backends": [url]} for name, url in zip(("near", "far"), fleet.urls, strict=True)]

    assert send(start([], pools=pools), chat_body()).header("x-warmroute-replica") == "far-1"


def test_llama_cpp_is_forbidden_reuse_without_a_salt_and_behind_the_response_cache(engines, start):
    fleet = engines("somebody", "llamacpp")
    gateway = start(fleet.urls, {"send_cache_salt": False, "response_cache": {"ttl": "60s"}})

    assert [send(gateway, chat_body(temperature=0), name=name).status for name in ("ann", "bob")] == [200, 200]

    assert bodies(fleet.engines[1]) == [chat_body(temperature=0, cache_prompt=False)] * 2


def test_an_engine_gets_no_prompt_before_its_kind_is_known(stack, start):
    port = free_port()
    gateway = start([f"http://{HOST}:{port}"], ready=False, probe_interval="1h")
    wait_until(lambda: "probe_failed" in json.dumps(gateway.status()["warnings"]), "the first probe")
    engine = MockEngine(Exchange.reply, port=port)
    stack.callback(engine.stop)

    assert send(gateway, chat_body()).status == 503
    assert engine.requests == []


def test_another_kind_of_engine_under_the_same_name_is_noticed(engines, start):
    fleet = engines("vllm")
    gateway = start(fleet.urls)

    fleet.engines[0].owner = "llamacpp"
    wait_until(lambda: "no_tenant_isolation" in json.dumps(gateway.status()["warnings"]), "the warning")

    assert send(gateway, chat_body()).status == 200
    assert bodies(fleet.engines[0])[0]["cache_prompt"] is False


def embed_or_chat(exchange):
    texts = json.loads(exchange.request.body).get("input")
    if texts is None:
        exchange.reply()
    else:
        vectors = [{"index": index, "embedding": [len(text), 1.0, index]} for index, text in enumerate(texts)]
        exchange.reply({"data": vectors})


ROUTER = {
    "name": "r",
    "embeddings_model": "embed",
    "tasks": [{"name": "code", "description": "fix code", "examples": ["Fix this"], "models": ["mock"]}],
    "fallback_models": ["mock"],
}


def test_a_routers_embeddings_call_has_the_tenants_salt(engines, start):
    fleet = engines("vllm", "vllm", models=[["mock"], ["embed"]], handler=embed_or_chat)
    gateway = start(fleet.urls, routers=[ROUTER])

    wait_until(
        lambda: send(gateway, chat_body("Fix it", model="router:r")).header("x-warmroute-matched-by") == "embeddings",
        "the examples' vectors",
    )

    assert bodies(fleet.engines[1])[-1]["cache_salt"] == bodies(fleet.engines[0])[-1]["cache_salt"]


def test_a_router_matches_by_words_where_embeddings_would_share_a_cache(engines, start):
    fleet = engines("vllm", "sglang", models=[["mock"], ["embed"]], handler=embed_or_chat)
    gateway = start(fleet.urls, routers=[ROUTER], tenants=[each | {"models": ["mock"]} for each in (ANN, BOB)])

    wait_until(lambda: "tenant_isolation: none" in json.dumps(gateway.status()), "the warning")

    assert send(gateway, chat_body("Fix it", model="router:r")).header("x-warmroute-matched-by") == "lexical"
    assert fleet.engines[1].requests == []


def test_an_old_sglang_is_asked_for_its_release_where_it_has_it(engines, start):
    fleet = engines("sglang")
    answers = {
        "/health": {},
        "/v1/models": {"data": [{"id": "mock", "owned_by": "sglang"}]},
        "/get_server_info?probe": {"version": "0.4.10"},
    }
    fleet.engines[0].probe_handler = lambda exchange: exchange.reply(
        answers.get(exchange.request.target, {}), 200 if exchange.request.target in answers else 404
    )

    assert send(start(fleet.urls), chat_body()).status == 403


@pytest.mark.parametrize("text_bytes", [10, 3_000_000])
def test_each_pool_gets_its_own_edits_of_a_body_of_any_size(engines, start_gateway, text_bytes):
    failing, sound = engines("llamacpp", handler=lambda exchange: exchange.reply(status=503)), engines("vllm")
    pools = [
        {"name": "first", "backends": failing.urls, "send_cache_salt": False},
        {"name": "second", "backends": sound.urls, "ask_for_usage": True},
    ]
    gateway = start_gateway(config=json.dumps({"tenants": [ANN, BOB], "pools": pools}), env=ENV)
    body = {"model": "mock", "messages": [{"role": "user", "content": "x" * text_bytes}], "stream": True}

    assert send(gateway, body).status == 200

    [first], [second] = bodies(failing.engines[0]), bodies(sound.engines[0])
    assert first == {**body, "cache_prompt": False}
    assert second.pop("cache_salt")
    assert second == {**body, "stream_options": {"include_usage": True}}
