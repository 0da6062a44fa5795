"""A page on another origin may call the gateway just where it may call the engine."""

import json
from contextlib import closing

import pytest

from harness import processes
from harness.chat import chat_body
from harness.mock_engine import MockFleet

KEY = "the-key-of-a-tenant"
FETCH = """async ([url, key, body]) => {
  const headers = { authorization: `Bearer ${key}`, "content-type": "application/json" };
  try {
    const reply = await fetch(url, { method: body ? "POST" : "GET", headers, body: body && JSON.stringify(body) });
    return [reply.status, reply.headers.get("x-request-id") !== null];
  } catch {
    return "blocked";
  }
}"""


@pytest.fixture
def sites(stack):
    def serve_page(exchange):
        exchange.reply(b"<title>app</title>", headers=[("Content-Type", "text/html")])

    return stack.enter_context(closing(MockFleet([[], []], serve_page))).urls


@pytest.fixture
def engine(stack, sites):
    """It lets in the first site alone."""

    def answer(exchange):
        headers = [("Content-Type", "application/json")]
        if exchange.request.header("origin") == sites[0]:
            headers += [("Access-Control-Allow-Origin", sites[0]), ("Access-Control-Max-Age", "0")]
            headers += [("Access-Control-Allow-Headers", "authorization, content-type")]
        exchange.reply(headers=headers)

    return stack.enter_context(closing(MockFleet([["mock"]], answer))).engines[0]


@pytest.fixture
def gateway(stack, engine):
    settings = json.dumps({"tenants": [{"name": "a", "api_key_env": "KEY"}]})
    return stack.enter_context(
        processes.gateway([engine.url], config=settings, env={"KEY": KEY})
    ).wait_until_all_usable()


def test_a_page_that_the_engine_allows_reads_replies_lists_and_errors(page, sites, gateway, engine):
    page.goto(sites[0])
    chat = f"{gateway.url}/v1/chat/completions"

    assert page.evaluate(FETCH, [chat, KEY, chat_body()]) == [200, True]
    assert page.evaluate(FETCH, [f"{gateway.url}/v1/models", KEY, None]) == [200, True]
    assert page.evaluate(FETCH, [chat, "a wrong key", chat_body()]) == [401, True]
    assert page.evaluate(FETCH, [f"http://127.0.0.1:{gateway.admin_port}/api/status", KEY, None]) == "blocked"

    engine.stop()
    assert page.evaluate(FETCH, [chat, KEY, chat_body()]) in ([502, True], [503, True])


def test_any_other_page_reads_nothing(page, sites, gateway, engine):
    page.goto(sites[1])

    assert page.evaluate(FETCH, [f"{gateway.url}/v1/chat/completions", KEY, chat_body()]) == "blocked"
    assert (
        page.evaluate("(url) => fetch(url).then(() => 'read', () => 'blocked')", f"{gateway.url}/v1/models")
        == "blocked"
    )
    assert {request.method for request in engine.requests} == {"OPTIONS"}
