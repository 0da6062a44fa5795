"""The dashboard in Chromium, before real vLLM and SGLang whose replies tell no cached tokens."""

import re

import pytest
from engine_calls import body_for, new_text
from playwright.sync_api import expect

from harness.browser import chromium, fresh_page
from harness.client import CHAT, call
from harness.engines import MODEL
from harness.ports import HOST
from harness.processes import gateway, wait_until


@pytest.mark.parametrize("named_engine", ["vllm", "sglang"], indirect=True)
def test_the_page_shows_the_engines_own_hit_rate_and_a_requests_story(stack, named_engine):
    front = stack.enter_context(gateway([named_engine.url]))
    page = stack.enter_context(fresh_page(stack.enter_context(chromium())))
    page.goto(f"http://{HOST}:{front.admin_port}/")
    expect(page.locator("#welcome")).to_contain_text(f"base URL {front.url}/v1")
    expect(page.locator("#replicas")).to_contain_text(MODEL)

    before, system = named_engine.hits(), new_text(700)
    replies = [call(front.port, body_for(CHAT, system, new_text(20), stream=True)) for _ in range(5)]
    assert [reply.status for reply in replies] == [200] * 5
    counted = (named_engine.hits() - before).rate
    assert counted > 0.5

    def shown_hit_rate():
        percent = re.fullmatch(r"([\d.]+)%", page.locator("#summary .figure").first.inner_text())
        return percent and float(percent[1]) / 100

    wait_until(lambda: shown_hit_rate() == pytest.approx(counted, abs=0.02), f"the page to show {counted:.1%}")
    expect(page.locator("#requests .pill")).to_have_text(["warm"] * 4 + ["cold"])
    expect(page.locator("#main")).not_to_contain_text(re.compile(r"NaN|undefined|Infinity|null|(?<!\w)-\d"))

    page.get_by_label("Request id").fill(replies[-1].header("x-request-id"))
    page.keyboard.press("Enter")
    expect(page.locator("#candidates")).to_contain_text(replies[-1].header("x-warmroute-replica"))
