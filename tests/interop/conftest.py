"""Real llama.cpp servers behind the gateway, reached through the official OpenAI SDK."""

from contextlib import ExitStack
from dataclasses import dataclass

import openai
import pytest

from harness.llama import Llama, llama
from harness.llama_models import tiny_model
from harness.processes import Gateway, gateway


@dataclass
class Fleet:
    engines: list[Llama]
    gateway: Gateway
    client: openai.OpenAI


@pytest.fixture(scope="session")
def model():
    return tiny_model()


@pytest.fixture
def stack():
    with ExitStack() as exit_stack:
        yield exit_stack


@pytest.fixture
def start_engine(stack, model):
    """Takes the model's name and the options of harness.llama.llama."""
    return lambda name="tiny", **options: stack.enter_context(llama(model, name, **options))


@pytest.fixture
def connect(stack):
    # The SDK's own retries would hide a failure of ours.
    return lambda url: stack.enter_context(openai.OpenAI(base_url=f"{url}/v1", api_key="-", max_retries=0, timeout=60))


@pytest.fixture
def start_fleet(stack, connect):
    def start(engines, *flags):
        front = stack.enter_context(gateway([engine.url for engine in engines], *flags))
        return Fleet(engines, front, connect(front.url))

    return start


@pytest.fixture
def fleet(start_engine, start_fleet):
    """Two cold replicas of the model `tiny`."""
    return start_fleet([start_engine(), start_engine()])
