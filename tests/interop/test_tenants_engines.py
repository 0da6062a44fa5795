"""Tenants before real vLLM and SGLang, whose own counters say who found what in the cache."""

import json
import uuid

import pytest
from engine_calls import APIS, body_for, new_text

from harness.client import CHAT, call
from harness.processes import gateway

TENANTS = {"ann": {}, "bob": {}, "cat": {"cache_group": "team"}, "dan": {"cache_group": "team"}}
SECRET_TOKENS = 300
WHOLE_BLOCKS = 256
ROUTES = [("vllm", path) for path in APIS] + [("sglang", path) for path in (*APIS, "/generate")]

each_engine = pytest.mark.parametrize("engine", ["vllm", "sglang"], indirect=True)


@pytest.fixture
def engine(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def cached_for(stack, engine):
    """Sends a tenant's request, and returns how many of its tokens the engine found."""
    tenants = [{"name": name, "api_key_env": name.upper(), **more} for name, more in TENANTS.items()]
    settings = json.dumps({"tenants": tenants, "allow_paths": ["/generate"]})
    # New keys make new salts, so that no tenant finds what it sent in an earlier test.
    keys = {name.upper(): uuid.uuid4().hex for name in TENANTS}
    front = stack.enter_context(gateway([engine.url], config=settings, env=keys))

    def send(name, body, path=CHAT):
        before = engine.hits()
        reply = call(front.port, body, path, [("x-api-key", keys[name.upper()])])
        assert reply.status == 200, reply.body
        counted = engine.hits() - before
        assert counted.prompt_tokens >= SECRET_TOKENS
        return counted.cached_tokens

    return send


@pytest.mark.parametrize(("engine", "path"), ROUTES, indirect=["engine"])
def test_a_tenant_finds_its_own_prompt_and_no_other_does(cached_for, path):
    body = body_for(path, new_text(SECRET_TOKENS))

    assert cached_for("ann", body, path) == 0
    assert cached_for("bob", body, path) == 0
    assert cached_for("ann", body, path) >= WHOLE_BLOCKS


@each_engine
def test_a_cache_group_shares(cached_for):
    body = body_for(CHAT, new_text(SECRET_TOKENS))

    assert cached_for("cat", body) == 0
    assert cached_for("dan", body) >= WHOLE_BLOCKS
    assert cached_for("ann", body) == 0


@each_engine
def test_a_clients_own_salt_divides_its_cache_and_joins_no_other(cached_for):
    body = body_for(CHAT, new_text(SECRET_TOKENS))
    salted = body | {"cache_salt": "the-same"}

    assert [cached_for("ann", salted), cached_for("bob", salted), cached_for("ann", body)] == [0, 0, 0]
    assert cached_for("ann", salted) >= WHOLE_BLOCKS


@each_engine
def test_a_null_salt_does_not_reach_what_was_sent_past_the_gateway(engine, cached_for):
    body = body_for(CHAT, new_text(SECRET_TOKENS))
    assert call(engine.port, body).status == 200

    assert cached_for("ann", body | {"cache_salt": None}) == 0
