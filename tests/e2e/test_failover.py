"""A request moves to another replica while its client has no byte, and replicas that fail are left out."""

import re

import pytest

from harness.chat import chat_body
from harness.gray_failures import answering, streaming
from harness.messages import encode_event, encode_head
from harness.mock_engine import DONE_EVENT, TOKEN_EVENT, Exchange
from harness.processes import PATIENCE_S, wait_until


def error_event(code):
    return encode_event({"error": {"message": "no", "code": code}})


def dying_inside_a_short_reply(exchange):
    exchange.write(encode_head("HTTP/1.1 200 OK", [("Content-Length", 100)]) + b"the start")
    exchange.close()


def states(gateway):
    return [replica["state"] for replica in gateway.replicas().values()]


EARLY_FAULTS = {
    "closes": Exchange.close,
    "resets": Exchange.reset,
    "429": answering(429),
    "500": answering(500),
    "503": answering(503),
    "dies-in-prefill": streaming(then=Exchange.close),
    "dies-inside-its-first-event": streaming(b'data: {"cho', then=Exchange.close),
    "errs-in-prefill": streaming(error_event(500), DONE_EVENT),
    "dies-inside-a-short-reply": dying_inside_a_short_reply,
    "ends-with-nothing": streaming(),
}


@pytest.mark.parametrize("fault", EARLY_FAULTS)
def test_a_failure_before_the_first_byte_is_hidden(start_mocks, start_limited, connect, fault):
    fleet = start_mocks(2, streaming(TOKEN_EVENT, DONE_EVENT))
    fleet.engines[0].handler = EARLY_FAULTS[fault]

    reply = connect(start_limited(fleet)).call(chat_body(stream=True))

    assert (reply.status, reply.body) == (200, TOKEN_EVENT + DONE_EVENT)
    assert reply.header("x-warmroute-replica") == "default-2"
    assert fleet.engines[0].requests[0].body == fleet.engines[1].requests[0].body


@pytest.mark.parametrize("answer", [answering(400), streaming(error_event(400), DONE_EVENT)], ids=["status", "event"])
def test_a_refusal_is_final_once_a_replica_that_works_agrees(start_mocks, start_limited, connect, answer):
    fleet = start_mocks(
        3, lambda exchange: (answer if b"stream" in exchange.request.body else Exchange.reply)(exchange)
    )
    gateway = start_limited(fleet)
    client = connect(gateway)
    for _ in range(3):
        client.call(chat_body())

    assert client.call(chat_body(stream=True)).body in (b"no", error_event(400) + DONE_EVENT)
    assert sorted(fleet.request_counts()) == [1, 2, 2]
    assert gateway.metrics().total("warmroute_requests_total", outcome="rejected") == 2


@pytest.mark.parametrize(
    ("limits", "attempts"), [({}, 3), ({"retries": 1}, 2), ({"retry_percent": 0, "retries_per_second": 0}, 1)]
)
def test_when_retries_run_out_the_last_error_arrives_unchanged(start_mocks, start_limited, connect, limits, attempts):
    fleet = start_mocks(4, lambda e: e.reply(b"%d" % sum(fleet.request_counts()), 503, [("Retry-After", "7")]))

    reply = connect(start_limited(fleet, **limits)).call(chat_body())

    assert (reply.status, reply.header("retry-after"), reply.body) == (503, "7", b"%d" % attempts)


def test_the_last_opening_error_arrives_unchanged(start_mocks, start_limited, connect):
    fleet = start_mocks(2, streaming(error_event(500), DONE_EVENT))

    assert connect(start_limited(fleet)).call(chat_body(stream=True)).body == error_event(500) + DONE_EVENT
    assert fleet.request_counts() == [1, 1]


def test_a_held_head_is_sent_in_the_end_and_retries_stop(start_mocks, start_limited, connect):
    fleet = start_mocks(2)
    client = connect(start_limited(fleet, hold_timeout="100ms"))
    client.send(chat_body(stream=True))
    exchange = fleet.next()
    exchange.start_stream()
    assert client.read_head().status == 200

    exchange.close()

    assert b"replica_failed" in client.read_until_broken()
    assert fleet.request_counts() == [1, 0]


@pytest.mark.parametrize("spacing", [b"", b" "])
def test_a_finish_reason_completes_a_stream_without_done(start_mocks, start_limited, connect, spacing):
    finish = b'data: {"choices":[{"delta":{},"finish_reason":%s"stop"}]}\n\n' % spacing
    client = connect(start_limited(start_mocks(1, streaming(TOKEN_EVENT, finish))))

    assert client.call(chat_body(stream=True)).body == TOKEN_EVENT + finish


def test_a_poisonous_request_gets_one_free_resend_in_all(start_mocks, start_limited, connect):
    fleet = start_mocks(3, lambda e: e.close() if b"poison" in e.request.body else e.reply())
    client = connect(start_limited(fleet, "--threads", 1))
    for _ in range(3):
        client.call(chat_body())

    assert client.call(chat_body("poison")).status == 502
    assert sorted(count - 1 for count in fleet.request_counts()) in ([1, 1, 1], [1, 1, 2])


def test_one_clients_errors_and_a_busy_spell_eject_nobody(start_mocks, start_limited, connect):
    fleet = start_mocks(3, lambda exchange: exchange.reply(status=int(exchange.request.header("x-status"))))
    gateway = start_limited(fleet)
    client = connect(gateway)

    for status in [400] * 100 + [500] * 10 + [429] * 20 + [200]:
        assert client.call(chat_body(), headers=[("x-status", status)]).status == status

    assert states(gateway) == ["up"] * 3
    assert "ejected" not in gateway.process.log()


@pytest.mark.parametrize("fault", ["closes", "500"])
def test_a_failing_replica_is_ejected_and_comes_back(start_mocks, start_limited, connect, fault):
    fleet = start_mocks(2, Exchange.reply)
    fleet.engines[0].handler = EARLY_FAULTS[fault]
    gateway = start_limited(fleet)
    client = connect(gateway)

    def served_by():
        reply = client.call(chat_body())
        assert reply.status == 200
        return reply.header("x-warmroute-replica")

    wait_until(lambda: served_by() and states(gateway) == ["ejected", "up"], "the ejection")
    fleet.engines[0].handler = Exchange.reply

    wait_until(lambda: served_by() == "default-1", "its return")
    wait_until(lambda: "is back" in gateway.process.log(), "the log")
    assert "is ejected" in gateway.process.log()


def test_requests_leave_a_replica_that_accepts_and_never_answers(start_mocks, start_limited, connect):
    fleet = start_mocks(3)
    gateway = start_limited(fleet, hang_timeout="200ms")
    client = connect(gateway)
    client.send(chat_body())
    stuck = fleet.next()
    stuck.engine.probe_handler = lambda _: None

    assert connect(gateway).call(path="/v1/models").status == 200
    fleet.next().reply()

    assert client.read_reply().status == 200
    assert stuck.closed.wait(PATIENCE_S)
    assert states(gateway) == ["ejected", "up", "up"]
    assert "limits.hang_timeout" in gateway.process.log()


def test_failing_probes_never_empty_a_pool(start_mocks, start_limited, connect):
    fleet = start_mocks(2, Exchange.reply)
    gateway = start_limited(fleet, hang_timeout="1ms")
    client = connect(gateway)
    for engine in fleet.engines:
        engine.probe_handler = answering(503)
    wait_until(lambda: states(gateway) == ["down", "down"], "the probes")

    assert client.call(chat_body()).status == 200
    assert "up" in states(gateway)


def test_a_replica_that_breaks_every_stream_after_a_token_is_ejected(start_mocks, start_limited, connect):
    fleet = start_mocks(1)
    gateway = start_limited(fleet)

    for _ in range(5):
        client = connect(gateway)
        fleet.open_stream(client).close()
        client.read_until_broken()

    wait_until(lambda: "is ejected" in gateway.process.log(), "the ejection")


@pytest.mark.parametrize("answer", [lambda _: None, answering(503)], ids=["silent", "503"])
def test_progress_counts_as_life_while_one_replicas_probes_fail(start_mocks, start_limited, connect, answer):
    fleet = start_mocks(2, Exchange.reply)
    gateway = start_limited(fleet, "--probe-interval", "50ms")
    client = connect(gateway)

    def served_by():
        return {client.call(chat_body()).header("x-warmroute-replica") for _ in range(2)}

    served_by()
    fleet.engines[0].probe_handler = lambda e: answer(e) if e.request.target == "/health" else e.reply(b"", 404)
    wait_until(lambda: served_by() and "GET /health failed" in gateway.process.log(), "the probe")
    assert re.search(r"/health failed: .*; .* at http://", gateway.process.log())

    assert served_by() == {"default-1", "default-2"}
    assert states(gateway) == ["up", "up"]
