"""LoRA adapters, and requests that are balanced by size."""

from harness.chat import chat_body, words
from harness.mock_engine import Exchange

REPLICA = "x-warmroute-replica"


def lora_metrics(running):
    series = 'vllm:lora_requests_info{{max_lora="1",running_lora_adapters="{}",waiting_lora_adapters=""}} {}\n'
    return (series.format("stale", 1) + series.format(running, 2)).encode()


def test_an_adapter_goes_where_it_is_listed_and_by_prefix_there(start_mocks, start_gateway, connect):
    fleet = start_mocks([["base"], ["base", "sql"], ["base", "sql"]], Exchange.reply)
    client = connect(start_gateway(fleet.urls).wait_until_all_usable())

    replicas = [client.call(chat_body(words(seed, 300), model="sql")).header(REPLICA) for seed in (1, 2, 2, 1)]

    assert set(replicas) == {"default-2", "default-3"}
    assert replicas == replicas[::-1]


def test_an_adapter_prefers_the_gpu_that_has_it_until_that_is_overloaded(start_mocks, start_gateway, connect, hold):
    fleet = start_mocks([["base", "sql", "law"]] * 3)
    for engine, running in zip(fleet.engines, ["law", "sql", "law"], strict=True):
        engine.metrics = lora_metrics(running)
    gateway = start_gateway(fleet.urls).wait_until_all_usable()

    held = [hold(gateway, fleet, {"prompt": words(seed, 20), "model": "sql"}).engine for seed in range(20)]

    assert set(held[:6]) == {fleet.engines[1]}
    assert len(set(held)) > 1


def test_embeddings_are_balanced_by_size(start_mocks, start_gateway, hold):
    fleet = start_mocks(2)
    gateway = start_gateway(fleet.urls).wait_until_all_usable()

    large = hold(gateway, fleet, {"input": ["word " * 1000] * 1000}, "/v1/embeddings")
    small = [hold(gateway, fleet, {"query": "a", "documents": ["word " * 20_000]}, "/v1/rerank") for _ in range(4)]

    assert large.engine not in {exchange.engine for exchange in small}


def test_requests_that_name_no_model_are_not_taken_for_an_adapter(start_mocks, start_gateway, hold):
    fleet = start_mocks([["base", "sql"]] * 3)
    for engine in fleet.engines:
        engine.metrics = lora_metrics("")
    gateway = start_gateway(fleet.urls).wait_until_all_usable()

    held = [hold(gateway, fleet, {"prompt": words(seed, 20)}, "/endpoints/default/invocations") for seed in range(3)]

    assert len({exchange.engine for exchange in held}) == 3
