"""SGLang's /health generates a token, so it waits behind every long prompt."""

from concurrent.futures import ThreadPoolExecutor, wait

from engine_calls import body_for, new_text

from harness.client import COMPLETIONS, Client
from harness.processes import gateway, wait_until


def calls(sglang, path):
    return sglang.metrics().total("sglang:http_requests_total", endpoint=path)


def test_probes_make_an_idle_sglang_generate_nothing(stack, sglang):
    trials, listings = calls(sglang, "/health"), calls(sglang, "/v1/models")

    stack.enter_context(gateway([sglang.url], "--probe-interval", "200ms"))

    wait_until(lambda: calls(sglang, "/v1/models") >= listings + 3, "three probes")
    assert calls(sglang, "/health") == trials


def test_a_busy_sglang_stays_up(stack, sglang):
    front, states = stack.enter_context(gateway([sglang.url], "--probe-interval", "200ms")), set()
    # A batch is prefilled in one step, which takes seconds on a CPU.
    batch = body_for(COMPLETIONS, "", prompt=[new_text(1900) for _ in range(4)])

    def send():
        client = Client(front.port, timeout_s=100)
        stack.callback(client.close)
        return client.call(batch, COMPLETIONS)

    with ThreadPoolExecutor(1) as sender:
        reply = sender.submit(send)
        while not wait([reply], timeout=0.1).done:
            states.add(front.replicas()["default-1"]["state"])

    assert reply.result().status == 200
    assert states == {"up"}
