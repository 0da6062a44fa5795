"""Tenants' keys, models and caches: on emulated replicas, and on mocks for what the engine is sent."""

import gzip
import json
import subprocess
import uuid

import pytest
from botocore.exceptions import ClientError

from harness.aws import sagemaker_runtime
from harness.chat import ask, chat_body, message, words
from harness.client import CHAT, call
from harness.mock_engine import COMPLETION
from harness.ports import HOST, free_port
from harness.processes import binary, environment, wait_until

NAMES = ("ann", "bob", "cat", "dan")
ENV = {name.upper(): f"key-of-{name}" for name in NAMES} | {"AWS": "aws-secret", "WARMROUTE_ADMIN_TOKEN": "admin"}
TENANTS = [
    {"name": "ann", "api_key_env": "ANN", "access_keys": [{"id": "AKIAANN", "secret_env": "AWS"}]},
    {"name": "bob", "api_key_env": "BOB"},
    {"name": "cat", "api_key_env": "CAT", "cache_group": "team"},
    {"name": "dan", "api_key_env": "DAN", "cache_group": "team"},
]
LIMITED = [TENANTS[0], TENANTS[1] | {"models": ["mock", "absent"]}]
RESPONSES = "/v1/responses"
SYSTEM = message("system", words("rules", 1000))


def settings(urls, pool=None, **top):
    pools = [{"name": "chat", "backends": urls, **(pool or {})}]
    return json.dumps({"probe_interval": "100ms", "tenants": TENANTS, "pools": pools, **top})


def send(gateway, name, body=None, path=CHAT, headers=(), method=None):
    return call(gateway.port, body, path, [("Authorization", f"Bearer key-of-{name}"), *headers], method)


def code(reply):
    return reply.status, reply.json()["error"]["code"]


def hits(gateway, name, **fields):
    """The cached tokens that the gateway expected, and that the engine found."""
    reply = send(gateway, name, chat_body(SYSTEM, "Hello", model="emulated", max_tokens=1, **fields))
    found = reply.json()["usage"]["prompt_tokens_details"]["cached_tokens"]
    return int(reply.header("x-warmroute-expected-cached-tokens")), found


def check(tmp_path, text, *flags):
    (tmp_path / "gateway.yaml").write_text(text)
    command = [binary(), "check", tmp_path / "gateway.yaml", "--json", *flags]
    return json.loads(subprocess.run(command, env=environment(ENV), capture_output=True, check=False).stdout)


def last_body(fleet):
    return json.loads(fleet.engines[0].requests[-1].body)


@pytest.fixture
def fleet(start_mocks):
    return start_mocks(1, lambda exchange: exchange.reply({"id": f"resp_{uuid.uuid4().hex}"} | COMPLETION))


@pytest.fixture
def start(start_gateway):
    return lambda urls, pool=None, **top: start_gateway(
        config=settings(urls, pool, **top), env=ENV
    ).wait_until_all_usable()


def test_a_key_is_needed_and_reaches_neither_engine_nor_log(start, fleet):
    gateway = start(fleet.urls, access_log="-")

    assert code(call(gateway.port, chat_body())) == (401, "missing_credentials")
    assert code(call(gateway.port, None, "/v1/models")) == (401, "missing_credentials")
    for wrong in ("an", "anne", "anm"):
        assert code(send(gateway, wrong, chat_body())) == (401, "invalid_api_key")
    assert call(gateway.port, chat_body(), headers=[("x-api-key", "key-of-bob")]).status == 200
    assert send(gateway, "ann", chat_body()).status == 200

    assert [(each.header("authorization"), each.header("x-api-key")) for each in fleet.engines[0].requests] == [
        (None, None)
    ] * 2
    wait_until(lambda: gateway.process.output().count("\n") == 7, "the access log")
    lines = [json.loads(line) for line in gateway.process.output().splitlines()]
    assert sorted(line["tenant"] for line in lines if "tenant" in line) == ["ann", "bob"]
    shown = gateway.process.output() + gateway.process.log() + gateway.admin("/api/status")[1]
    assert "key-of" not in shown
    assert last_body(fleet)["cache_salt"] not in shown


def test_a_signature_names_its_tenant(start, fleet):
    gateway = start(fleet.urls)
    send(gateway, "ann", chat_body())
    salt = last_body(fleet)["cache_salt"]
    request = {"EndpointName": "chat", "ContentType": "application/json", "Body": json.dumps(chat_body("Signed"))}

    sagemaker_runtime(gateway.url, "AKIAANN", "aws-secret").invoke_endpoint(**request)
    with pytest.raises(ClientError):
        sagemaker_runtime(gateway.url, "AKIAANN", "wrong").invoke_endpoint(**request)

    assert last_body(fleet) == chat_body("Signed", cache_salt=salt)


def test_caches_are_separate_but_for_a_group(start, start_emulator):
    gateway = start(start_emulator(1, "--speed", 100).urls)

    assert [hits(gateway, name) for name in ("ann", "bob", "cat")] == [(0, 0)] * 3
    assert min(*hits(gateway, "dan"), *hits(gateway, "ann")) > 900
    assert [hits(gateway, name, cache_salt="agreed") for name in ("ann", "bob")] == [(0, 0)] * 2
    assert min(hits(gateway, "ann", cache_salt="agreed")) > 900
    assert "no_tenant_isolation" not in json.dumps(gateway.status()["warnings"])


def test_the_salt_is_a_splice_that_lasts_and_cannot_be_borrowed(start, fleet):
    def salt(gateway, name, **fields):
        send(gateway, name, chat_body(**fields))
        return last_body(fleet)["cache_salt"]

    first, second = start(fleet.urls), start(fleet.urls, tenants=TENANTS[::-1])
    anns = salt(first, "ann")
    send(first, "ann", b'{ "model" : "mock", "prompt": "\\u0041" }\n', "/v1/completions")

    assert fleet.engines[0].requests[-1].body == b'{ "model" : "mock", "prompt": "\\u0041","cache_salt":"%s" }\n' % (
        anns.encode()
    )
    assert anns == salt(second, "ann") == salt(first, "ann", cache_salt=None)
    assert salt(first, "cat") == salt(second, "dan")
    assert salt(first, "bob", cache_salt=anns) != anns
    rotated = [TENANTS[0] | {"api_key_env": "BOB"}]
    kept = [start(fleet.urls, salt_secret_env="AWS", tenants=tenants) for tenants in (TENANTS, rotated)]
    assert salt(kept[0], "ann") == salt(kept[1], "bob") != anns


def test_an_error_that_quotes_the_request_shows_no_salt(start, start_mocks):
    fleet = start_mocks(1, lambda each: each.reply(each.request.body + each.request.body[-20:], 400))
    gateway = start(fleet.urls)

    for path in (CHAT, "/endpoints/chat/invocations"):
        reply = send(gateway, "ann", chat_body(), path)
        assert b"*" * 32 in reply.body
        assert last_body(fleet)["cache_salt"][-8:].encode() not in reply.body


def test_what_could_get_round_the_rules_is_refused(start, fleet):
    gateway = start(fleet.urls)
    plain = json.dumps(chat_body()).encode()
    image = message("user", [{"type": "image_url", "uuid": "x"}])
    ambiguous = [
        *(plain[:-1] + more for more in (b',"model":"x"}', b',"cache_s\\u0061lt":"x"}', b',"Cache_Salt":"x"}', b"}{}")),
        plain.decode().encode("utf-16"),
        plain.decode().encode("utf-16-le"),
        b"[]",
        b"{",
    ]
    forbidden = [
        *(chat_body(**{key: 1}) for key in ("priority", "kv_transfer_params", "vllm_xargs", "bootstrap_host", "rid")),
        chat_body(verbose=True),
        chat_body(image),
        json.dumps(chat_body(image)).replace("uuid", "uu\\u0069d").encode(),
    ]

    for path in (CHAT, "/endpoints/chat/openai" + CHAT):
        for body in ambiguous:
            assert code(send(gateway, "ann", body, path)) == (400, "ambiguous_body"), body
        for body in forbidden:
            assert code(send(gateway, "ann", body, path)) == (403, "field_not_allowed"), body
    for body in ambiguous:
        assert send(gateway, "ann", body, "/endpoints/chat/invocations").status == 400, body
    overrides = ("X-Override-Priority", "x-override-rid", "x-override-bootstrap-host", "x-override-whatever-is-next")
    for header in ("X-Vllm-Priority", "X-data-parallel-rank", "x-sgl-supernode-peer", "x-sgl-routing-key", *overrides):
        assert code(send(gateway, "ann", plain, headers=[(header, "1")])) == (403, "field_not_allowed")
    for path in ("/api/chat", "/api/generate"):
        assert send(gateway, "ann", plain, path).json()["code"] == "path_not_allowed"
    native = ("/generate", "/completion", "/inference/v1/generate")
    for path in (*native, "/invocations", "/v1//chat/completions", "/v1/chat/%63ompletions"):
        assert code(send(gateway, "ann", plain, path)) == (403, "path_not_allowed"), path
    packed = gzip.compress(json.dumps(forbidden[0]).encode())
    assert code(send(gateway, "ann", packed, headers=[("Content-Encoding", "gzip")])) == (403, "field_not_allowed")
    assert code(send(gateway, "ann", chat_body(cache_salt=7))) == (400, "invalid_cache_salt")
    assert fleet.request_counts() == [0]
    assert send(gateway, "ann", chat_body('"uuid" \x7f', priority=0, kv_transfer_params=None)).status == 200


def test_an_opened_path_is_salted_too(start, fleet):
    gateway = start(fleet.urls, {"tenant_isolation": "none"}, allow_paths=["/generate"])

    assert send(gateway, "ann", {"text": "Hello"}, "/generate").status == 200
    assert len(last_body(fleet)["cache_salt"]) == 32
    assert send(gateway, "ann", b"a file", "/generate").status == 200
    assert code(send(gateway, "ann", '{"priority":1}'.encode("utf-16"), "/generate")) == (400, "ambiguous_body")


def test_native_routes_have_fields_that_no_tenant_may_send(start, fleet):
    tokens = "/inference/v1/generate"
    gateway = start(fleet.urls, {"tenant_isolation": "none"}, allow_paths=["/generate", tokens])
    forbidden = [("/generate", {name: ["a"]}) for name in ("encoder_urls", "http_worker_ipc", "kv_hints", "lora_id")]
    forbidden += [
        (tokens, {"features": {"mm_hashes": {"image": ["a"]}}}),
        (tokens, {"content_parts": [{"uuid": "a"}]}),
        (tokens, {"sampling_params": {"extra_args": {"kv_transfer_params": {}}}}),
    ]

    for path, fields in forbidden:
        assert code(send(gateway, "ann", {"token_ids": [1]} | fields, path)) == (403, "field_not_allowed"), fields
    assert send(gateway, "ann", {"token_ids": [1], "sampling_params": {"max_tokens": 1}}, tokens).status == 200


def test_naming_its_adapter_does_not_open_the_base_model_on_a_route_that_ignores_names(start, start_mocks):
    fleet = start_mocks([["base", "mock"]], lambda exchange: exchange.reply())
    gateway = start(fleet.urls, {"tenant_isolation": "none"}, tenants=LIMITED, allow_paths=["/generate"])

    assert send(gateway, "bob", chat_body()).status == 200
    assert code(send(gateway, "bob", {"model": "mock", "text": "Hi"}, "/generate")) == (404, "model_not_found")


def test_a_tenant_reaches_only_its_models(start, start_mocks):
    fleet = start_mocks([["mock"], ["secret"]], lambda exchange: exchange.reply())
    pools = [{"name": name, "backends": [url]} for name, url in zip(("chat", "other"), fleet.urls, strict=True)]
    gateway = start([], tenants=LIMITED, pools=pools)

    assert [each["id"] for each in send(gateway, "bob", None, "/v1/models").json()["data"]] == ["mock"]
    assert len(send(gateway, "ann", None, "/v1/models").json()["data"]) == 2
    assert send(gateway, "bob", None, "/v1/models/secret").status == 404
    assert code(send(gateway, "bob", chat_body(model="secret"))) == (404, "model_not_found")
    assert b"secret" not in send(gateway, "bob", chat_body(model="absent")).body
    for body in (chat_body(), {"messages": chat_body()["messages"]}):
        assert send(gateway, "bob", body, "/endpoints/other/openai" + CHAT).status == 404
    assert code(send(gateway, "bob", chat_body(lora_path="secret"))) == (403, "field_not_allowed")
    assert fleet.request_counts() == [0, 0]
    assert send(gateway, "bob", chat_body()).status == send(gateway, "ann", chat_body(model="secret")).status == 200


def test_stored_responses_are_their_makers_alone(start, fleet):
    gateway = start(fleet.urls)
    cats, dans = (send(gateway, name, {"input": "a"}, RESPONSES).json()["id"] for name in ("cat", "dan"))

    for body, path in (
        (None, f"{RESPONSES}/{cats}"),
        (None, f"{RESPONSES}/resp_unknown"),
        (None, f"/endpoints/chat/openai{RESPONSES}/{cats}"),
        ({"previous_response_id": cats}, RESPONSES),
        ({"previous_response_id": cats}, f"{RESPONSES}/input_tokens"),
        ({"conversation": {"id": cats}}, RESPONSES),
    ):
        assert code(send(gateway, "dan", body, path)) == (404, "stored_response_not_found"), (body, path)
    assert send(gateway, "dan", {"previous_response_id": dans, "conversation": cats}, RESPONSES).status == 400
    assert send(gateway, "dan", {"input": [{"type": "item_reference", "id": cats}]}, RESPONSES).status == 403
    for path in (RESPONSES, f"{RESPONSES}/{dans}/../{cats}", f"{RESPONSES}//{cats}"):
        assert send(gateway, "dan", None, path).status == 403
    assert fleet.request_counts() == [2]
    assert send(gateway, "cat", {"previous_response_id": cats}, RESPONSES).status == 200
    assert send(gateway, "cat", None, f"{RESPONSES}/{cats}", method="DELETE").status == 200


def test_the_response_cache_is_not_shared_even_in_a_group(start, fleet):
    gateway = start(fleet.urls, {"response_cache": {"ttl": "60s"}})

    replies = [send(gateway, name, chat_body(temperature=0)) for name in ("cat", "dan", "cat")]

    assert [reply.header("x-warmroute-response-cache") for reply in replies] == ["miss", "miss", "hit"]
    assert len({json.loads(request.body)["cache_salt"] for request in fleet.engines[0].requests}) == 1


def test_a_declared_prefix_is_warm_for_its_tenant_alone(start, start_emulator):
    prefix = {"model": "emulated", "messages": [SYSTEM]}
    gateway = start(start_emulator(1, "--speed", 100).urls, {"warm": [prefix | {"tenant": "ann"}]})
    token = [("Authorization", "Bearer admin")]

    assert call(gateway.admin_port, prefix, "/api/warm", token).status == 400
    assert call(gateway.admin_port, prefix | {"tenant": "cat"}, "/api/warm", token).status == 201
    wait_until(
        lambda: [len(each["loaded_on"]) for each in gateway.status()["pools"][0]["warming"]["declared"]] == [1, 1],
        "the loads",
    )
    assert hits(gateway, "bob") == (0, 0)
    assert min(*hits(gateway, "ann"), *hits(gateway, "dan")) > 900


def test_a_found_prefix_is_handed_over_under_its_own_salt(start, start_emulator):
    gateway = start(start_emulator(2, "--speed", 100).urls, {"keep_warm": "auto"})

    def admin(action):
        call(gateway.admin_port, b"", f"/api/replicas/{action}", [("Authorization", "Bearer admin")])

    def warming_after(*turns):
        send(gateway, "ann", chat_body(*turns, model="emulated", max_tokens=1))
        return gateway.status()["pools"][0]["warming"]

    admin("chat-2/drain")
    for seed in range(6):
        warming_after(words(seed, 5000))  # earns the budget
    wait_until(lambda: warming_after(SYSTEM, uuid.uuid4().hex)["kept_prefixes"], "the prefix to be kept")
    admin("chat-2/resume")
    admin("chat-1/drain")
    wait_until(lambda: gateway.status()["pools"][0]["warming"]["requests"], "the handover")

    assert hits(gateway, "bob") == (0, 0)
    assert min(hits(gateway, "ann")) > 900


def test_kv_events_promise_no_tenant_anothers_blocks(start, start_emulator):
    feed = free_port()
    engines = start_emulator(1, "--speed", 1000, "--kv-events", f"{HOST}:{feed}")
    gateway = start([{"url": engines.urls[0], "kv_events": f"tcp://{HOST}:{feed}"}])

    def hears():
        ask(engines.ports[0], uuid.uuid4().hex * 4)
        return gateway.replicas()["chat-1"]["kv_events"]["state"] == "live"

    wait_until(hears, "the feed to be live")
    ask(engines.ports[0], SYSTEM, "Hello")  # the same tokens, without a salt

    assert [hits(gateway, name) for name in ("ann", "bob")] == [(0, 0)] * 2
    assert min(hits(gateway, "ann")) > 900
    wait_until(lambda: gateway.replicas()["chat-1"]["kv_events"]["bound_prompts"] >= 2, "both tenants to be bound")
    assert hits(gateway, "cat") == (0, 0)


def test_status_and_check_say_what_cannot_isolate(start, fleet, start_emulator, tmp_path):
    fleet.engines[0].owner = "somebody"
    urls = fleet.urls + start_emulator(1).urls
    gateway = start(urls)

    def warned():
        return [each["replica"] for each in gateway.status()["warnings"] if each["code"] == "no_tenant_isolation"]

    assert wait_until(warned, "the warning") == ["chat-1"]
    (warning,) = check(tmp_path, settings(urls), "--probe")["warnings"]
    assert warning.startswith("chat-1: ")
    assert "cannot isolate" in warning
    assert "--probe" in check(tmp_path, settings(urls))["warnings"][0]
    assert check(tmp_path, settings(urls, tenants=TENANTS[2:]), "--probe")["warnings"] == []


def test_a_pool_that_takes_no_salt_gets_none(start, fleet):
    gateway = start(fleet.urls, {"send_cache_salt": False, "tenant_isolation": "none"})

    for body in (chat_body(), {"cache_salt": "own"} | chat_body()):
        assert send(gateway, "ann", body).status == 200
        assert last_body(fleet) == chat_body()


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"tenants": []}, "names nobody"),
        ({"tenants": None}, "tenants"),
        ({"tenants": [{"name": "ann"}]}, "needs api_key_env"),
        ({"tenants": [TENANTS[1], TENANTS[1] | {"name": "twin"}]}, "same key"),
        ({"tenants": [TENANTS[1], TENANTS[2] | {"name": "bob"}]}, "duplicate tenant"),
        ({"tenants": [TENANTS[1] | {"models": []}]}, "names no model"),
        ({"access_keys": [{"id": "A", "secret_env": "AWS"}]}, "under its tenant"),
        ({"pool": {"warm": [{"prompt": "Hello"}]}}, "a tenant's name"),
    ],
)
def test_mistakes_are_named(tmp_path, changes, error):
    (found,) = check(tmp_path, settings(["http://127.0.0.1:9"], **changes))["errors"]

    assert error in found
    assert "key-of" not in found
