"""One of four replicas passes its probes and does no useful work: what the gateway loses, and what nginx does."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from harness import processes
from harness.gray_failures import GRAY_FAILURES, count_lost, sleep, wake, working
from harness.mock_engine import MockEngine, MockFleet
from harness.ports import free_port
from nginx import nginx
from report import Report, Row, progress

CHATS_PER_SECOND = 100
REPLY_SECONDS = 0.5
LOST_MAX = 8
SHORT_CONTEXT_TOKENS = 512

# Every condition that nginx can retry on, for POST too. It has none for 400 or 401, and reads no body.
NGINX_RETRIES = """
  proxy_next_upstream error timeout invalid_header non_idempotent
                      http_500 http_502 http_503 http_504 http_403 http_404 http_429;
  proxy_read_timeout 3s;
"""

Fault = Callable[[MockEngine], None]


def faults() -> dict[str, Fault]:
    def answering_with(name: str) -> Fault:
        return lambda engine: setattr(engine, "handler", GRAY_FAILURES[name])

    def shorten_context(engine: MockEngine) -> None:
        engine.context_tokens = SHORT_CONTEXT_TOKENS
        engine.handler = lambda exchange: exchange.reply({"error": {"message": "too long"}}, 400)

    return {
        **{name: answering_with(name) for name in GRAY_FAILURES},
        "asleep": sleep,
        "too short a context": shorten_context,
    }


@contextmanager
def warmroute_before(fleet: MockFleet) -> Iterator[int]:
    with processes.gateway(fleet.urls) as gateway:
        yield gateway.wait_until_all_usable().port


@contextmanager
def nginx_before(fleet: MockFleet) -> Iterator[int]:
    port = free_port()
    with nginx(port, [engine.port for engine in fleet.engines], directives=NGINX_RETRIES, fail_timeout_s=10):
        yield port


def lost_behind(proxy: str, fault: Fault, chats: int, *, stream: bool) -> int:
    start = warmroute_before if proxy == "warmroute" else nginx_before
    with closing(MockFleet([["mock"]] * 4)) as fleet:
        for engine in fleet.engines:
            wake(engine, working(REPLY_SECONDS))
        with start(fleet) as port:
            fault(fleet.engines[0])  # after the first probes, so that the gateway has had no warning
            return count_lost(port, chats, CHATS_PER_SECOND, stream=stream, tokens=SHORT_CONTEXT_TOKENS)


def add_gray_failures(report: Report, chats: int) -> None:
    rows: list[Row] = []
    for name, fault in faults().items():
        progress(f"one replica: {name}")
        for stream in (True,) if "then an error" in name else (True, False):
            case = f"{name}, {'streamed' if stream else 'plain'}"
            ours, theirs = (lost_behind(proxy, fault, chats, stream=stream) for proxy in ("warmroute", "nginx"))
            rows.append({"the_one_replica": case, "warmroute_lost": ours, "nginx_lost": theirs})
            report.add_target(f"lost: {case}", ours, "at most", min(theirs, LOST_MAX))
    report.add_table(f"gray failures, of {chats} chats", rows)
