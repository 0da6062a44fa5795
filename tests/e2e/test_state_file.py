"""Beliefs survive a restart, and a bad state file costs nothing else."""

import fcntl

import pytest

from harness.chat import ask, chat_body, words
from harness.client import call
from harness.processes import process

PROMPTS = [words("shared", 100) + words(seed, 2000) for seed in range(8)]


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


def homes_of_prompts(gateway):
    return [ask(gateway.port, prompt).replica for prompt in PROMPTS]


def assert_warm_at(homes, gateway):
    answers = [ask(gateway.port, prompt) for prompt in reversed(PROMPTS)][::-1]
    assert [answer.replica for answer in answers] == homes
    for answer in answers:
        assert answer.expected_cached_tokens == pytest.approx(answer.cached_tokens, rel=0.1)
        assert answer.cached_tokens > 2000


def test_beliefs_survive_a_restart_that_reorders_the_replicas(start_emulator, start_gateway, state):
    urls = start_emulator(3, "--speed", 100).urls
    old = start_gateway(urls, "--state-file", state)
    homes = homes_of_prompts(old)
    old.process.stop()

    new = start_gateway(urls[::-1], "--state-file", state)

    assert_warm_at([f"default-{4 - int(home[-1])}" for home in homes], new)
    new.process.stop()  # a save under way has a draft beside the file
    assert state.stat().st_mode & 0o777 == 0o600
    assert PROMPTS[0][:20].encode() not in state.read_bytes()
    assert list(state.parent.iterdir()) == [state]


def test_a_successor_gets_the_beliefs_of_the_moment(stack, start_emulator, start_gateway, state):
    urls = start_emulator(3, "--speed", 100).urls
    gateway = start_gateway(urls, "--state-file", state, "--takeover-socket", state.parent / "s")
    homes = homes_of_prompts(gateway)

    successor = stack.enter_context(process(gateway.process.popen.args))
    successor.wait_for(lambda: gateway.process.popen.poll() == 0, "the old one left")

    assert_warm_at(homes, gateway)


@pytest.mark.parametrize(("started_at", "reason"), [(1000, "warm"), (2000, "cold")])
def test_beliefs_of_an_engine_that_has_restarted_since_are_dropped(
    start_mocks, start_gateway, state, started_at, reason
):
    fleet = start_mocks(1, lambda exchange: exchange.reply())
    for start in (1000, started_at):
        fleet.engines[0].metrics = b"process_start_time_seconds %d\n" % start
        gateway = start_gateway(fleet.urls, "--state-file", state)
        reply = call(gateway.port, chat_body(PROMPTS[0]))
        gateway.process.stop()

    assert reply.header("x-warmroute-reason") == reason


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[:-9], "damaged"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "damaged"),
        (lambda data: data.replace(b"state 1", b"state 9"), "version"),
        (lambda _: b"", "not a state file"),
    ],
)
def test_a_damaged_file_is_reported_and_passed_over(engine, start_gateway, state, damage, cause):
    start_gateway(engine.urls, "--state-file", state).process.stop()
    damaged = damage(state.read_bytes())
    state.write_bytes(damaged)

    gateway = start_gateway(engine.urls, "--state-file", state)

    gateway.process.wait_for(lambda: "passing over" in gateway.process.log(), "the warning")
    assert cause in next(line for line in gateway.process.log().splitlines() if "passing over" in line).split(": ")[-1]
    assert state.with_suffix(".ignored").read_bytes() == damaged


def test_a_file_that_cannot_be_written_is_reported_at_the_start(engine, start_gateway, state):
    gateway = start_gateway(engine.urls, "--state-file", state / "nowhere")

    gateway.process.wait_for(lambda: "cannot write" in gateway.process.log(), "the warning")
    assert gateway.is_ready()


def test_drafts_that_dead_processes_left_are_removed(engine, start_gateway, state):
    dead, alive, other = (state.with_suffix(end) for end in (".draft-aB3dE9", ".draft-Zz0000", ".backup"))
    for file in (dead, alive, other):
        file.touch()

    with alive.open() as being_written:
        fcntl.flock(being_written, fcntl.LOCK_EX)
        start_gateway(engine.urls, "--state-file", state).process.stop()

    assert set(state.parent.iterdir()) == {state, alive, other}
