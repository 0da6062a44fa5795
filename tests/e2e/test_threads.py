"""Several workers behave as one gateway."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.chat import ask, chat_body, words
from harness.processes import PATIENCE_S


def test_concurrent_clients_get_their_own_replies_and_every_request_is_counted(start_mocks, start_gateway, connect):
    echoes = start_mocks(3, lambda exchange: exchange.reply(exchange.request.body))
    gateway = start_gateway(echoes.urls, "--threads", 4)

    def talk(number, client):
        request_ids = []
        for turn in range(25):
            body = chat_body(words(number % 4, 500), words((number, turn), 10 + 400 * turn))
            reply = client.call(body)
            assert reply.json() == body
            request_ids.append(reply.header("x-request-id"))
        return request_ids

    with ThreadPoolExecutor(16) as pool:
        batches = list(pool.map(talk, range(16), [connect(gateway) for _ in range(16)]))

    assert len({request_id for batch in batches for request_id in batch}) == 400
    gateway.wait_until_idle()
    assert [replica["requests"] for replica in gateway.replicas().values()] == echoes.request_counts()
    assert gateway.metrics().total("warmroute_requests_total") == 400


def test_what_one_worker_learns_the_others_know(start_emulator, start_gateway):
    gateway = start_gateway(start_emulator(4, "--speed", 100).urls, "--threads", 4)
    prompts = [words(seed, 2000) for seed in range(7)]
    homes = [ask(gateway.port, prompt).replica for prompt in prompts]

    again = [ask(gateway.port, prompt) for prompt in prompts]

    assert [(answer.replica, answer.reason) for answer in again] == [(home, "warm") for home in homes]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_every_worker_and_the_exit_code_is_0(engine, start_gateway, connect, stop):
    gateway = start_gateway(engine.urls, "--threads", 4, "--shutdown-delay", "0s")
    for client in [connect(gateway) for _ in range(4)]:
        client.send(chat_body())
        engine.next().reply()
        client.read_reply()

    gateway.process.popen.send_signal(stop)

    assert gateway.process.popen.wait(PATIENCE_S) == 0
