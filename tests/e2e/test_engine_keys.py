"""A client without the engines' key gets no answer, and learns nothing of what is cached."""

import json
from contextlib import closing

import pytest
from botocore.exceptions import ClientError

from harness.aws import sagemaker_runtime
from harness.chat import chat_body, words
from harness.client import CHAT, Client, call
from harness.mock_engine import Exchange, MockEngine
from harness.ports import HOST, free_port
from harness.processes import wait_until
from harness.tls import Authority

KEY = "engine-key"
WITH_KEY = [("Authorization", f"Bearer {KEY}")]
GUESS = [("Authorization", "Bearer guess")]
INVOKE = "/endpoints/locked/invocations"
PROMPT = chat_body(words(0, 2000), model="secret", temperature=0)


def own_headers(reply):
    return [name for name, _ in reply.headers if name.lower().startswith("x-warmroute-")]


def code(reply):
    return reply.status, reply.json()["error"]["code"]


def checking(guards=lambda _: True, status=401):
    """An engine that checks its key on the paths that it `guards`. It sits behind another gateway."""

    def answer(exchange):
        if guards(exchange.request.target) and exchange.request.header("authorization") != f"Bearer {KEY}":
            exchange.reply({"error": "Unauthorized"}, status, [("X-Warmroute-Model", "behind")])
        else:
            exchange.reply()

    return answer


@pytest.fixture
def locked(start_mocks):
    return start_mocks([["secret"]], checking())


@pytest.fixture
def unlocked(start_mocks):
    return start_mocks([["public"]], Exchange.reply)


@pytest.fixture
def start(start_gateway, locked):
    """Takes keys of the locked pool, further pools, and keys of the settings."""

    def start_with(pool=None, *others, **top):
        pools = [{"name": "locked", "backends": locked.urls, **(pool or {})}, *others]
        return start_gateway(config=json.dumps({"pools": pools, **top}), env={"KEY": KEY, "OWN": "own-secret"})

    return start_with


@pytest.fixture
def mixed(start, unlocked):
    """A pool with a key and one without, and a router and a cascade over both."""
    return start(
        {"api_key_env": "KEY", "response_cache": {"ttl": "1m"}},
        {"name": "open", "backends": unlocked.urls},
        routers=[
            {
                "name": "r",
                "tasks": [{"name": "t", "description": "Code", "models": ["public"]}],
                "fallback_models": ["secret"],
            }
        ],
        cascades=[{"name": "c", "small_model": "public", "large_model": "secret", "min_mean_logprob": -1}],
    ).wait_until_all_usable()


@pytest.mark.parametrize("status", [401, 403])
def test_an_engines_refusal_has_no_header_of_ours_and_names_no_replica(start, locked, status):
    locked.engines[0].handler = checking(status=status)
    cascades = [{"name": "c", "small_model": "none", "large_model": "secret", "min_mean_logprob": -1}]
    gateway = start({"response_cache": {"ttl": "1m"}}, cascades=cascades)
    assert "x-warmroute-replica" in own_headers(call(gateway.port, PROMPT, headers=WITH_KEY))

    for body, path in [
        (PROMPT, CHAT),
        (PROMPT, "/v1/messages"),
        (PROMPT, INVOKE),
        (PROMPT | {"model": "cascade:c"}, CHAT),
    ]:
        reply = call(gateway.port, body, path, GUESS)
        assert (reply.status, own_headers(reply)) == (424 if path == INVOKE else status, []), path
        assert b"locked-1" not in reply.body


def test_other_failures_of_a_locked_engine_tell_a_stranger_nothing_either(start, locked):
    gateway = start()
    assert call(gateway.port, PROMPT).status == 401

    for failure in (lambda exchange: exchange.reply(b"loading", 503), Exchange.close):
        locked.engines[0].handler = failure
        reply = call(gateway.port, PROMPT)
        assert (reply.status in (502, 503), own_headers(reply)) == (True, [])
        assert b"locked-1" not in reply.body


def test_a_stream_that_the_gateway_opens_for_a_stranger_tells_nothing(start, locked, connect):
    locked.engines[0].probe_handler = checking(lambda path: path != "/health")
    locked.engines[0].handler = lambda _: None
    client = connect(start(keep_open_interval="100ms"))

    client.send(PROMPT | {"stream": True})

    assert own_headers(client.read_head()) == []


def test_errors_of_an_open_engine_still_say_where_they_came_from(start_mocks, start_gateway):
    gateway = start_gateway(start_mocks(1, lambda exchange: exchange.reply({}, 400)).urls)

    assert call(gateway.port, chat_body()).header("x-warmroute-replica") == "default-1"


def test_a_pools_key_serves_only_clients_that_present_it(start, locked):
    gateway = start({"api_key_env": "KEY"})

    for path in (CHAT, "/tokenize", "/invocations", "/endpoints/locked/openai" + CHAT):
        assert code(call(gateway.port, PROMPT, path)) == (401, "missing_credentials")
        assert code(call(gateway.port, PROMPT, path, GUESS)) == (401, "invalid_api_key")
    assert "lend_api_key" in call(gateway.port, path="/v1/models").json()["error"]["message"]
    assert locked.request_counts() == [0]
    for headers in (WITH_KEY, [("x-api-key", KEY)]):
        assert call(gateway.port, PROMPT, headers=headers).status == 200


def test_a_health_check_and_a_preflight_pass_unsigned(start, locked):
    gateway = start({"api_key_env": "KEY"})
    locked.engines[0].handler = Exchange.reply

    assert call(gateway.port, path="/health?from=balancer").status == 200
    assert call(gateway.port, method="OPTIONS", headers=[("Access-Control-Request-Method", "POST")]).status == 200
    assert [request.header("authorization") for request in locked.engines[0].requests] == [None, None]


def test_a_lent_key_serves_everybody(start):
    gateway = start({"api_key_env": "KEY", "lend_api_key": True})

    assert [call(gateway.port, PROMPT, headers=headers).status for headers in ([], GUESS)] == [200, 200]


def test_a_signature_opens_the_pool_only_if_it_is_verified(start):
    def invoke(**top):
        with closing(sagemaker_runtime(start({"api_key_env": "KEY"}, **top).url, "APP", "own-secret")) as client:
            return client.invoke_endpoint(EndpointName="locked", Body=json.dumps(PROMPT))["ResponseMetadata"]

    with pytest.raises(ClientError, match="access_keys"):
        invoke()
    assert invoke(access_keys=[{"id": "APP", "secret_env": "OWN"}])["HTTPStatusCode"] == 200


def test_a_tenants_key_and_a_clients_certificate_open_the_pool(start, tmp_path):
    gateway = start({"api_key_env": "KEY"}, tenants=[{"name": "ann", "api_key_env": "OWN"}])
    assert call(gateway.port, PROMPT, headers=[("x-api-key", "own-secret")]).status == 200
    assert call(gateway.port, PROMPT, headers=WITH_KEY).status == 401

    authority = Authority(tmp_path, "ca")
    own = authority.issue(HOST)
    tls = {"cert_file": own.cert_file, "key_file": own.key_file, "client_ca_file": authority.file}
    port = start({"api_key_env": "KEY"}, tls=tls).port
    with closing(Client(port, tls=authority.client_context(authority.issue("app")))) as client:
        assert client.call(PROMPT).status == 200


def test_no_feature_leads_from_an_open_pool_into_a_locked_one(mixed, locked):
    for model in ("secret", "router:r", "cascade:c"):
        assert call(mixed.port, PROMPT | {"model": model}, headers=WITH_KEY).status == 200
    served = locked.request_counts()

    for model in ("secret", "router:r", "cascade:c", "unknown"):
        reply = call(mixed.port, PROMPT | {"model": model})
        assert (code(reply), own_headers(reply)) == ((401, "missing_credentials"), []), model
    assert call(mixed.port, PROMPT, INVOKE).status in (401, 403)
    assert call(mixed.port, PROMPT | {"model": "public"}).status == 200
    assert call(mixed.port, path="/api/version").status == 200
    assert locked.request_counts() == served


def test_a_locked_pools_models_are_listed_only_with_its_key(mixed):
    def listed(headers):
        return {card["id"] for card in call(mixed.port, path="/v1/models", headers=headers).json()["data"]}

    assert listed(WITH_KEY) - listed([]) == {"secret"}
    for name in ("secret", "unknown"):
        assert code(call(mixed.port, path=f"/v1/models/{name}")) == (401, "missing_credentials")


def test_failover_does_not_lead_into_a_locked_pool(start_mocks, start_gateway, locked):
    spare = start_mocks([["secret"]], Exchange.reply)
    pools = [
        {"name": "open", "backends": spare.urls},
        {"name": "locked", "backends": locked.urls, "api_key_env": "KEY"},
    ]
    gateway = start_gateway(config=json.dumps({"pools": pools}), env={"KEY": KEY}).wait_until_all_usable()
    spare.close()

    assert [call(gateway.port, PROMPT).status for _ in range(2)] == [503, 503]
    assert locked.request_counts() == [0]


@pytest.mark.parametrize(
    ("guards", "status"),
    [(lambda path: path.startswith("/v1"), 403), (lambda path: path != "/health", 401)],
    ids=["like-vllm", "like-sglang"],
)
def test_a_path_that_the_engines_key_does_not_guard_is_closed(start, locked, guards, status):
    (engine,) = locked.engines
    engine.handler = engine.probe_handler = checking(guards)
    gateway = start()

    for path in ("/invocations", "/tokenize", "/score"):
        assert call(gateway.port, PROMPT, path).status == status, path
    assert call(gateway.port, {"inputs": "Hello"}, INVOKE).status != 200
    assert call(gateway.port, PROMPT, headers=WITH_KEY).status == 200
    assert call(gateway.port, PROMPT, "/tokenize", WITH_KEY).status == (403 if status == 403 else 200)
    assert call(start(allow_paths=["/tokenize"]).port, PROMPT, "/tokenize", WITH_KEY).status == 200


def test_such_a_path_is_closed_until_a_probe_has_told(stack, start_gateway):
    port = free_port()
    gateway = start_gateway([f"http://{HOST}:{port}"], config=json.dumps({"probe_interval": "1h"}), ready=False)
    wait_until(lambda: "probe_failed" in json.dumps(gateway.status()["warnings"]), "a failed probe")
    engine = MockEngine(checking(lambda path: path.startswith("/v1")), port=port)
    engine.probe_handler = engine.handler
    stack.callback(engine.stop)

    assert call(gateway.port, PROMPT, "/invocations").status == 503
    assert engine.requests == []


@pytest.mark.parametrize("path", ["/v1/health", "/health/", "/ready", "/readyz"])
def test_every_spelling_of_a_health_check_passes_unsigned(start, locked, path):
    locked.engines[0].handler = Exchange.reply

    assert call(start({"api_key_env": "KEY"}).port, path=path + "?client").status == 200
    assert [request.header("authorization") for request in locked.engines[0].requests] == [None]
