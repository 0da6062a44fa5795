"""Tenants before a real llama.cpp server, which takes the salt and ignores it."""

import json

from harness.chat import chat_body, message
from harness.client import call
from harness.llama import llama
from harness.processes import gateway, wait_until

SYSTEM = message("system", " ".join(f"Rule {number} is to be kind." for number in range(40)))


def test_it_shares_its_cache_and_the_status_says_so(model):
    tenants = [{"name": name, "api_key_env": name.upper()} for name in ("ann", "bob")]
    keys = {"ANN": "key-of-ann", "BOB": "key-of-bob"}
    body = chat_body(SYSTEM, "Hello", model="tiny", max_tokens=1)

    with (
        llama(model, "tiny") as engine,
        gateway([engine.url], config=json.dumps({"tenants": tenants}), env=keys) as front,
    ):
        replies = [call(front.port, body, headers=[("x-api-key", key)]) for key in keys.values()]
        (warning,) = wait_until(
            lambda: [each for each in front.status()["warnings"] if each["code"] == "no_tenant_isolation"], "a warning"
        )

    assert replies[1].json()["usage"]["prompt_tokens_details"]["cached_tokens"] > 0
    assert warning["message"].startswith("llama.cpp has no cache salt")
