"""Shares, caps and each tenant's figures."""

import csv
import json
import time

import pytest

from harness.chat import chat_body, words
from harness.client import CHAT
from harness.mock_engine import COMPLETION
from harness.processes import wait_until


@pytest.fixture
def start_shared(start_gateway):
    """Takes the pools, and each tenant's settings by its name, which is also its key."""

    def start(pools, **tenants):
        listed = [{"name": name, "api_key_env": f"KEY_{name}", **own} for name, own in tenants.items()]
        env = {f"KEY_{name}": key_of(name) for name in tenants}
        return start_gateway(config=json.dumps({"pools": pools, "tenants": listed}), env=env).wait_until_all_usable()

    return start


def key_of(tenant):
    return f"the-secret-key-of-{tenant}"


def send(client, tenant, body, path=CHAT):
    client.send(body, path, [("Authorization", f"Bearer {key_of(tenant)}")])
    return client


def call(client, tenant, body, path=CHAT):
    reply = send(client, tenant, body, path).read_head()
    reply.body = client.read_rest()
    return reply


def use_of(gateway, tenant):
    return next(each for each in gateway.status()["tenants"] if each["name"] == tenant)


def test_an_interactive_request_passes_a_waiting_batch(start_shared, engine, connect):
    gateway = start_shared([{"name": "chat", "backends": engine.urls}], jobs={"class": "batch"}, people={})
    send(connect(gateway), "jobs", chat_body(words(1, 20_000), stream=True))
    running = engine.next()
    send(connect(gateway), "jobs", chat_body(words(2, 20_000), stream=True))
    wait_until(lambda: use_of(gateway, "jobs")["pools"][0]["queued"], "the batch request to wait")
    send(connect(gateway), "people", chat_body(words(3, 20_000), stream=True))
    wait_until(lambda: use_of(gateway, "people")["pools"][0]["queued"], "the interactive request to wait")
    running.reply()
    engine.next()
    assert [use_of(gateway, name)["pools"][0]["queued"] for name in ("people", "jobs")] == [0, 1]


def test_time_alone_makes_room_behind_a_plain_request(start_shared, engine, connect):
    gateway = start_shared([{"name": "chat", "backends": engine.urls, "max_queued_prefill": "10ms"}], team={})
    for seed in range(2):
        send(connect(gateway), "team", chat_body(words(seed, 2000)))
        engine.next()
    assert gateway.replicas()["chat-1"]["in_flight"] == 2


def test_a_cap_spans_pools_and_apis_and_its_wait_is_enough(start_shared, start_emulator, connect):
    pools = [{"name": name, "backends": start_emulator(1, "--model", name, "--speed", 100).urls} for name in "ab"]
    gateway = start_shared(pools, capped={"max_model_units": 12}, free={})
    client = connect(gateway)
    small = chat_body(model="b", max_tokens=1)
    assert call(client, "capped", chat_body(words(1, 2700), model="a", max_tokens=1)).status == 200
    openai = call(client, "capped", small)
    anthropic = call(client, "capped", small, "/v1/messages")
    sagemaker = call(client, "capped", small, "/endpoints/b/invocations")
    assert [reply.status for reply in (openai, anthropic, sagemaker)] == [429] * 3
    assert json.loads(openai.body)["error"]["code"] == "rate_limit_exceeded"
    assert json.loads(anthropic.body)["error"]["type"] == "rate_limit_error"
    assert json.loads(sagemaker.body)["__type"] == "ThrottlingException"
    assert 2 <= int(openai.header("retry-after")) <= 4
    assert call(client, "free", small).status == 200
    time.sleep(int(sagemaker.header("retry-after")))
    assert call(client, "capped", small).status == 200
    assert gateway.metrics().total("warmroute_tenant_capped_requests_total", tenant="capped") == 3


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 2_000_000_000, "completion_tokens": 1},
        {"prompt_tokens": 10, "completion_tokens": 5_000_000},
        {"prompt_tokens": 10**9, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": 10**9}},
    ],
    ids=["prompt", "output", "cached"],
)
def test_an_absurd_count_is_charged_to_nobody_and_shown_nowhere(start_gateway, start_mocks, connect, tmp_path, usage):
    fleet = start_mocks(1, lambda exchange: exchange.reply({**COMPLETION, "usage": usage}))
    config = json.dumps({"tenants": [{"name": "team", "api_key_env": "KEY", "max_model_units": 10}]})
    files = [tmp_path / "access.log", tmp_path / "record"]
    flags = ["--access-log", files[0], "--record", files[1]]
    gateway = start_gateway(fleet.urls, *flags, config=config, env={"KEY": key_of("team")})

    for _ in range(2):
        assert call(connect(gateway), "team", chat_body()).status == 200
        gateway.wait_until_idle()

    metrics = gateway.metrics()
    for name in ("prompt", "cached", "output", "tenant_prompt", "tenant_cached", "tenant_output"):
        assert metrics.total(f"warmroute_{name}_tokens_total") <= 20
    gateway.process.stop()
    lines = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    counts = [value for line in lines for key, value in line.items() if key.endswith(("_tokens", "_length"))]
    assert 0 < max(counts) < 100


def test_a_saving_is_unknown_until_the_prefill_rate_is_and_then_counts_earlier_hits(
    start_shared, start_emulator, connect
):
    pool = {"name": "chat", "backends": start_emulator(1, "--speed", 10).urls, "gpu_hour_price": 2}
    gateway = start_shared([pool], early={"model_units": 10**8}, late={"model_units": 10**8})
    for _ in range(2):
        assert call(connect(gateway), "early", chat_body(words(1, 100), model="emulated", max_tokens=2)).status == 200
    gateway.wait_until_idle()
    use = use_of(gateway, "early")["pools"][0]
    assert use["cached_tokens"] > 0
    assert (use["gpu_seconds_saved"], use["money_saved"]) == (None, None)

    long_stream = chat_body(
        words(2, 4000), model="emulated", max_tokens=2, stream=True, stream_options={"include_usage": True}
    )
    assert call(connect(gateway), "late", long_stream).status == 200
    gateway.wait_until_idle()
    pool_saved = gateway.status()["pools"][0]["measured"]["gpu_seconds_saved"]
    assert pool_saved > 0
    assert use_of(gateway, "early")["pools"][0]["gpu_seconds_saved"] == pytest.approx(pool_saved, rel=0.1)
    rows = csv.DictReader(gateway.admin("/api/tenants.csv")[1].splitlines())
    saved = {row["tenant"]: float(row["gpu_seconds_saved"]) for row in rows}
    assert saved == {"early": pytest.approx(pool_saved, rel=0.1), "late": 0}


def test_figures_agree_in_status_metrics_and_csv(start_shared, start_emulator, connect):
    pool = {"name": "chat", "backends": start_emulator(1, "--speed", 10).urls, "gpu_hour_price": 2}
    gateway = start_shared([pool], team={"model_units": 10**8}, other={"model_units": 7, "models": ["elsewhere"]})
    body = chat_body(
        words(1, 2000), model="emulated", max_tokens=2, stream=True, stream_options={"include_usage": True}
    )
    for _ in range(2):
        assert call(connect(gateway), "team", body).status == 200
    gateway.wait_until_idle()

    use = use_of(gateway, "team")["pools"][0]
    assert use["hit_rate"] == pytest.approx(0.5, abs=0.02)
    assert use["weighted_tokens"] == pytest.approx(use["prompt_tokens"] - 0.9 * use["cached_tokens"] + 4 * 4, abs=1)
    assert use["used_model_units"] == pytest.approx(use["weighted_tokens"] / 1000, abs=0.01)
    assert use["money_saved"] == pytest.approx(use["gpu_seconds_saved"] / 1800)
    assert use["money_saved"] > 0
    metrics = gateway.metrics()
    assert metrics.total("warmroute_tenant_cached_tokens_total", tenant="team") == use["cached_tokens"]
    assert metrics.total("warmroute_sold_model_units") == 10**8
    assert metrics.total("warmroute_wanted_replicas", pool="chat") == 1
    assert metrics.total("warmroute_warning", code="oversold") == 1
    team, other = csv.DictReader(gateway.admin("/api/tenants.csv")[1].splitlines())
    assert (team["tenant"], int(team["cached_tokens"])) == ("team", use["cached_tokens"])
    assert (other["requests"], other["hit_rate"]) == ("0", "")


PICTURE = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]


@pytest.mark.parametrize(
    ("members", "believed"),
    [({}, [False, False]), ({"n": 1000}, [False, True]), ({"messages": PICTURE}, [True, False])],
    ids=["text", "choices", "media"],
)
def test_a_large_count_is_believed_only_if_the_request_explains_it(
    start_shared, start_mocks, connect, members, believed
):
    usage = {"prompt_tokens": 60_000, "completion_tokens": 5000}
    fleet = start_mocks(1, lambda exchange: exchange.reply({**COMPLETION, "usage": usage}))
    gateway = start_shared([{"name": "chat", "backends": fleet.urls}], team={})

    assert call(connect(gateway), "team", chat_body(max_tokens=5) | members).status == 200
    gateway.wait_until_idle()

    totals = [gateway.metrics().total(f"warmroute_tenant_{name}_tokens_total") for name in ("prompt", "output")]
    assert [total >= 5000 for total in totals] == believed
