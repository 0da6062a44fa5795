"""One Chromium, with a fresh page for each test."""

from contextlib import ExitStack

import pytest

from harness.browser import chromium, fresh_page


@pytest.fixture(scope="session")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser):
    with fresh_page(browser) as opened:
        yield opened


@pytest.fixture
def stack():
    with ExitStack() as exit_stack:
        yield exit_stack
