"""Fixtures that start processes and stop them, last first, when the test ends."""

import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import processes


@pytest.fixture
def stack():
    with ExitStack() as exit_stack:
        yield exit_stack


@pytest.fixture
def start_gateway(stack):
    """Takes the arguments of harness.processes.gateway."""
    return lambda *args, **options: stack.enter_context(processes.gateway(*args, **options))


@pytest.fixture
def start_emulator(stack):
    """Takes the arguments of harness.processes.emulator."""
    return lambda *args, **options: stack.enter_context(processes.emulator(*args, **options))
