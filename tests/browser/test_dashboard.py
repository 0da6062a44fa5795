"""The dashboard in Chromium, served by a real gateway in front of emulated replicas."""

import http.client
import json
import os
from contextlib import closing

import pytest
from playwright.sync_api import expect

from harness import processes
from harness.chat import ask, chat_body, hit_rate, words
from harness.client import Client, call
from harness.crowd import SMALL_CACHE, crowd, wait_until_held
from harness.mock_engine import Exchange, MockFleet
from harness.ports import HOST
from harness.private_network import IPV4_PREFIX, private_network

MARKUP = "<img src=x onerror=alert(1)><b>/?#%"


@pytest.fixture
def start(stack):
    def start_gateway(*flags, model="emulated", **options):
        fleet = stack.enter_context(processes.emulator(2, "--speed", 100, "--model", model))
        return stack.enter_context(processes.gateway(fleet.urls, *flags, **options)).wait_until_all_usable()

    return start_gateway


def address(gateway, host=HOST):
    return f"http://{host}:{gateway.admin_port}/"


def test_it_goes_from_empty_to_the_engines_figures_to_disconnected(page, start):
    gateway = start()
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    reply = page.goto(address(gateway))
    assert "default-src 'none'" in reply.headers["content-security-policy"]
    expect(page.locator("#welcome")).to_contain_text(f"base URL {gateway.url}/v1")

    answers = [ask(gateway.port, words("shared", 2000), words(turn, 100)) for turn in range(6)]
    expect(page.locator("#summary .figure").first).to_have_text(f"{hit_rate(answers):.1%}")
    expect(page.locator("#welcome")).to_be_hidden()
    expect(page.locator("#requests .pill")).to_have_text([answer.reason for answer in reversed(answers)])
    expect(page.locator("#prefixes")).to_contain_text(answers[-1].replica)
    expect(page.locator(".chart.idle")).to_have_count(0)
    assert page.evaluate("Chart.getChart('hit-chart').data.datasets[0].data.some((rate) => rate > 0)")

    page.set_viewport_size({"width": 360, "height": 700})
    processes.wait_until(lambda: page.evaluate("document.documentElement.scrollWidth") <= 360, "the page to fit")

    gateway.process.stop()
    expect(page.locator("#connection")).to_have_text("Disconnected")
    expect(page.locator("#summary .figure").first).to_have_text(f"{hit_rate(answers):.1%}")
    assert all(url.startswith(address(gateway)) for url in fetched)


@pytest.mark.parametrize("sign", ["no hit rate", "warning"])
def test_without_cached_counts_the_savings_are_unknown_and_not_zero(page, start, sign):
    gateway = start()
    ask(gateway.port, words("shared", 2000), "Hello")
    gateway.wait_until_idle()
    status = gateway.status()
    (pool,) = status["pools"]
    if sign == "warning":
        status["warnings"] = [{"code": "no_cached_tokens", "pool": pool["name"], "replica": "a", "message": "Fix it"}]
    else:
        pool["measured"]["hit_rate"] = None
    page.route("**/api/status", lambda route: route.fulfill(body=json.dumps(status)))

    page.goto(address(gateway))
    for title in ["Hit rate", "GPU time saved", "Saved over random"]:
        expect(page.locator("#summary .card", has_text=title).locator(".figure")).to_have_text("\N{EN DASH}")
    expect(page.locator("#misses")).to_contain_text("Unknown")
    assert page.evaluate("Chart.getChart('hit-chart').data.datasets[0].data.every((rate) => rate === null)")


def test_markup_in_model_names_and_request_ids_stays_text(page, start):
    gateway = start(model=MARKUP)
    with closing(Client(gateway.port)) as client:
        assert client.call(chat_body(model=MARKUP, max_tokens=2), headers=[("x-request-id", MARKUP)]).status == 200
    gateway.wait_until_idle()
    page.goto(address(gateway))
    expect(page.locator("#replicas")).to_contain_text(MARKUP)
    expect(page.locator("#requests td", has_text=MARKUP)).to_have_count(2)
    page.get_by_role("button", name=MARKUP).click()
    expect(page.locator("#candidates code")).to_have_text(MARKUP)
    expect(page.locator("#candidates")).to_contain_text("(chosen)")
    expect(page.locator("main img, dialog img")).to_have_count(0)


def test_it_asks_for_the_token_and_uses_it(page, start):
    # On loopback the token is needed under any name but the machine's own. Chromium maps this one to loopback itself.
    gateway = start(env={"WARMROUTE_ADMIN_TOKEN": "sesame"})
    page.goto(address(gateway, "gateway.localhost"))
    for token, state in [("wrong", "Locked"), ("sesame", "Live")]:
        expect(page.locator("#main")).to_be_hidden()
        with page.expect_response("**/api/status"):
            page.locator("#token").fill(token)
            page.keyboard.press("Enter")
        expect(page.locator("#connection")).to_have_text(state)
    page.reload()
    expect(page.locator("#replicas tbody tr")).to_have_count(2)


def test_pools_can_be_chosen_and_a_large_fleet_is_filtered(page, start):
    gateway = start()
    status = gateway.status()
    (pool,) = status["pools"]
    many = [{**pool["replicas"][0], "name": f"big-{number}"} for number in range(300)]
    many[250]["state"] = "down"
    status["pools"].append({**pool, "name": "big", "replicas": many})
    status["warnings"] = [{"code": "key", "pool": "big", "replica": each["name"], "message": "Fix it"} for each in many]
    page.route("**/api/status", lambda route: route.fulfill(body=json.dumps(status)))

    page.goto(address(gateway))
    rows = page.locator("#replicas tbody tr")
    expect(rows).to_have_count(100)
    expect(rows.first).to_contain_text("big-250")
    expect(page.locator("#warnings h2")).to_have_text(["big-0, big-1, big-2 and 297 more: key"])
    page.locator("#filter").fill("big-299")
    expect(rows).to_have_count(1)
    page.locator("#filter").clear()
    page.locator("#pool").select_option(pool["name"])
    expect(rows).to_have_count(2)
    expect(page.locator("#warnings")).to_be_hidden()


def test_it_shows_tenants_and_saves_them_as_csv(page, start):
    key = "the-secret-key-of-search"
    config = json.dumps({"tenants": [{"name": "search", "api_key_env": "KEY", "model_units": 300}]})
    gateway = start(config=config, env={"KEY": key})
    answers = [ask(gateway.port, words("shared", 2000), words(turn, 100), key=key) for turn in range(3)]
    page.goto(address(gateway))
    expect(page.locator("#tenants tbody tr", has_text="search")).to_contain_text(f"{hit_rate(answers):.1%}")
    with page.expect_download() as download:
        page.get_by_text("Download CSV").click()
    assert download.value.path().read_text().splitlines()[1].startswith('"search","interactive",300.')


def test_it_says_why_there_is_no_csv_while_redis_is_down(page, start):
    redis = processes.unused_url().replace("http", "redis")
    config = json.dumps({"tenants": [{"name": "search", "api_key_env": "KEY"}], "shared_state": {"redis": redis}})
    gateway = start(config=config, env={"KEY": "the-secret-key-of-search"})
    processes.wait_until(lambda: gateway.admin("/api/tenants.csv")[0] == 503, "the refusal")
    page.goto(address(gateway))
    page.get_by_text("Download CSV").click()
    expect(page.locator("#csv-refusal")).to_contain_text("Redis is down")


def test_it_says_when_a_pool_is_past_its_knee(page, stack):
    gateway = stack.enter_context(processes.gateway(stack.enter_context(processes.emulator(1, *SMALL_CACHE)).urls))
    page.goto(address(gateway))
    expect(page.get_by_text("No requests yet")).to_be_visible()
    expect(page.locator("#overload")).to_be_hidden()
    with crowd(gateway.port):
        wait_until_held([gateway])
        for text in ("default is past its knee: short of cache", "waiting, the longest for", "replicas would end it"):
            expect(page.locator("#overload")).to_contain_text(text)


def test_the_versions_of_an_alias_stand_side_by_side(page, start):
    alias = {"name": "chat", "targets": [{"model": "emulated", "weight": 3}, {"model": MARKUP, "weight": 0}]}
    gateway = start(config=json.dumps({"aliases": [alias]}))
    ask(gateway.port, words(1, 100), model="chat")

    page.goto(address(gateway))

    cells = page.locator("#aliases tbody tr").first.locator("td")
    expect(cells.nth(2)).to_have_text("100%")
    expect(cells.nth(4)).to_have_text("1")
    expect(page.locator("#aliases")).to_contain_text(MARKUP)


def test_a_pasted_id_tells_a_refused_requests_story(page, start):
    gateway = start()
    refused = call(gateway.port, {}, "/sleep").header("x-request-id")
    for turn in range(60):
        ask(gateway.port, words(turn, 10))
    page.goto(address(gateway))
    expect(page.locator("#requests tbody tr")).to_have_count(50)

    page.get_by_label("Request id").fill(f" {refused} ")
    page.keyboard.press("Enter")
    expect(page.locator("#candidates")).to_contain_text("refused, 403")
    expect(page.locator("#candidates")).to_contain_text("path_not_allowed")
    page.get_by_role("button", name="Close").click()
    page.get_by_label("Only failures").check()
    expect(page.locator("#requests button")).to_have_text([refused])


def test_the_list_holds_still_under_the_pointer_and_follows_the_pool_while_paused(page, stack):
    fleet = stack.enter_context(closing(MockFleet([["a"], ["b"]], Exchange.reply)))
    pools = [{"name": name, "backends": [url]} for name, url in zip("ab", fleet.urls, strict=True)]
    gateway = stack.enter_context(processes.gateway(config=json.dumps({"pools": pools}))).wait_until_all_usable()
    first = call(gateway.port, chat_body(model="a"), headers=[("x-request-id", "a" * 60)]).header("x-request-id")
    page.goto(address(gateway))
    ids = page.locator("#requests button")
    ids.hover()
    assert ids.evaluate("(button) => button.scrollWidth <= button.clientWidth")

    second = call(gateway.port, chat_body(model="b")).header("x-request-id")
    expect(page.locator("#replicas tbody tr", has_text="b-1").locator("td").nth(5)).to_have_text("1")
    expect(ids).to_have_text([first])
    page.get_by_label("Pause").check()
    page.locator("#pool").select_option("b")
    expect(ids).to_have_text([second])


def test_the_hottest_prefix_is_first_and_the_headline_does_not_fade(page, start):
    gateway = start()
    for turn in range(15):
        ask(gateway.port, words("short and hot" if turn % 3 else "long", 500 if turn % 3 else 6000), words(turn, 50))
    page.goto(address(gateway))

    rates = page.locator("#prefixes tbody tr td:nth-child(3)")
    expect(rates).to_have_count(2)
    assert float(rates.first.inner_text()) > float(rates.last.inner_text())
    saved = page.locator("#summary .card", has_text="GPU time saved").locator(".figure")
    expect(saved).to_contain_text("so far")
    headline = saved.inner_text()
    for _ in range(2):
        with page.expect_response("**/api/status"):
            pass
    assert saved.inner_text() == headline


@pytest.mark.parametrize("token", [None, "sesame"])
def test_off_loopback_a_sign_in_that_fails_says_why(page, stack, token):
    if not stack.enter_context(private_network()):
        assert not os.environ.get("ALL_TESTS"), "this needs a network namespace"
        pytest.skip("no network namespace")
    admin = f"{IPV4_PREFIX}1:8081"
    command = [processes.binary(), "serve", "--admin", admin, "--backend", processes.unused_url()]
    running = stack.enter_context(processes.process(command, {"WARMROUTE_ADMIN_TOKEN": token} if token else {}))
    running.wait_for(lambda: "serving on" in running.log(), "the gateway served")

    def carry(route):
        """The browser is outside the namespace, and this thread inside."""
        with closing(http.client.HTTPConnection(admin)) as connection:
            connection.request("GET", route.request.url.partition(admin)[2], headers=route.request.headers)
            reply = connection.getresponse()
            route.fulfill(status=reply.status, headers=dict(reply.headers), body=reply.read())

    page.route("**", carry)
    stack.callback(page.close)
    page.goto(f"http://{admin}/")
    causes = {
        "sesame\N{HORIZONTAL ELLIPSIS}": "character",
        "wrong": "not this gateway's admin token" if token else "has none",
    }
    for given, cause in causes.items():
        page.locator("#token").fill(given)
        page.keyboard.press("Enter")
        expect(page.locator("#refusal")).to_contain_text(cause)
    if token:
        page.locator("#token").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("#replicas tbody tr")).to_have_count(1)
