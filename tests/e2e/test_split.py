"""Prefill and decode on different replicas: emulated ones, and mocks for each connector's wire and for faults."""

import json
import subprocess
from contextlib import closing

import pytest

from harness import processes
from harness.chat import ask, chat_body, words
from harness.client import COMPLETIONS, call
from harness.messages import encode_event
from harness.mock_engine import COMPLETION, DONE_EVENT, TOKEN_EVENT, Exchange, MockFleet
from harness.ports import free_port
from harness.processes import PATIENCE_S

PARAMS = "kv_transfer_params"
PULLED = {"do_remote_prefill": True, "remote_host": "10.0.0.7", "remote_block_ids": [[1, 2]], "novel": 2**63 + 1}
PUSHED = {"transfer_mode": "push", "remote_engine_id": "one", "remote_host": "10.0.0.7", "remote_port": 5600}
LONG = words("long", 600)


def usage(cached):
    return {"prompt_tokens": 600, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": cached}}


def prefilled(exchange, params=PULLED, cached=0):
    exchange.reply({**COMPLETION, "usage": usage(cached), PARAMS: params})


def warnings(gateway):
    return [warning["code"] for warning in gateway.status()["warnings"]]


@pytest.fixture
def start(start_gateway):
    """Takes the URLs of each role. Prefill replicas are named p0, p1, ..., and the others d0, d1, ...."""

    def start_split(prefills, decodes, backend=None, top=None, **pool):
        backends = [
            {"name": f"p{n}", "url": url, "role": "prefill", **(backend or {})} for n, url in enumerate(prefills)
        ]
        backends += [{"name": f"d{n}", "url": url, "role": "decode"} for n, url in enumerate(decodes)]
        settings = {"pools": [{"name": "chat", "backends": backends, **pool}], **(top or {})}
        return start_gateway(config=json.dumps(settings), env={"KEY": "the-key-of-a-tenant"}).wait_until_all_usable()

    return start_split


@pytest.fixture
def prefills(start_mocks):
    return start_mocks(2)


@pytest.fixture
def decodes(start_mocks):
    return start_mocks(2)


@pytest.fixture
def split(start, prefills, decodes):
    return start(prefills.urls, decodes.urls, split="always")


@pytest.fixture
def sent(connect):
    def send(gateway, body=None, *more):
        client = connect(gateway)
        client.send(body or chat_body(LONG), *more)
        return client

    return send


def test_a_long_prompt_is_split_and_a_warm_one_is_not(start, start_emulator):
    fleet = start_emulator(3, "--speed", 100)
    gateway = start(fleet.urls[:1], fleet.urls[1:])
    prompt = words(1, 8000)

    cold = ask(gateway.port, prompt, max_tokens=200)
    warm = ask(gateway.port, prompt, max_tokens=200)

    assert (cold.reason, cold.cached_tokens) == ("decode", 0)
    assert (warm.reason, warm.replica, warm.cached_tokens, warm.text) == ("warm", cold.replica, 8000, cold.text)
    assert fleet.metrics(0).total("vllm:request_success_total") == 1
    gateway.wait_until_idle()
    metrics = gateway.metrics()
    assert metrics.total("warmroute_prompt_tokens_total") == 2 * cold.prompt_tokens
    assert metrics.total("warmroute_cached_tokens_total") == 8000
    assert metrics.total("warmroute_output_tokens_total") == 400
    assert metrics.total("gen_ai_server_request_duration_seconds_count") == 2
    assert metrics.total("warmroute_split_requests_total") == 1


def test_operators_see_both_legs_and_the_wanted_ratio(start, start_emulator):
    fleet = start_emulator(2, "--speed", 100)
    gateway = start(fleet.urls[:1], fleet.urls[1:])
    for seed in range(3):
        reply = call(gateway.port, chat_body(words(seed, 8000), model="emulated", max_tokens=50, stream=True))
    gateway.wait_until_idle()

    def run(*arguments):
        command = [processes.binary(), *arguments, "--admin", f"127.0.0.1:{gateway.admin_port}"]
        return subprocess.check_output(command, text=True)

    assert reply.header("x-warmroute-prefill-replica") == "p0"
    assert "p0" in run("explain", reply.header("x-request-id")).split("Prefill:")[1].splitlines()[0]
    status = gateway.status()["pools"][0]["split"]
    assert (status["prefill"]["replicas"], status["decode"]["replicas"], status["split_requests"]) == (1, 1, 3)
    assert gateway.status()["pools"][0]["estimated"]["available_rate"] < 0.01  # the prompts share nothing
    assert status["wanted_prefill_share"] > 0.9  # long prompts, and short replies
    assert "of the replicas for prefill" in run("status")


@pytest.mark.parametrize("lost", ["prefill", "decode"])
def test_a_fleet_that_has_lost_one_role_keeps_serving(start, start_emulator, lost):
    fleets = {role: start_emulator(1, "--speed", 100) for role in ("prefill", "decode")}
    gateway = start(fleets["prefill"].urls, fleets["decode"].urls, split="always")
    fleets[lost].process.stop()
    replicas = {ask(gateway.port, words(seed, 3000)).replica for seed in range(3)}
    assert replicas == {"d0" if lost == "prefill" else "p0"}


def test_a_tenant_is_charged_once(start, start_emulator):
    fleet = start_emulator(2, "--speed", 100)
    gateway = start(
        fleet.urls[:1], fleet.urls[1:], top={"tenants": [{"name": "a", "api_key_env": "KEY"}]}, split="always"
    )
    answer = ask(gateway.port, words(1, 3000), key="the-key-of-a-tenant")
    gateway.wait_until_idle()
    (use,) = gateway.status()["tenants"][0]["pools"]
    assert answer.reason == "decode"
    assert (use["requests"], use["prompt_tokens"], use["cached_tokens"]) == (1, answer.prompt_tokens, 0)


def test_a_pull_passes_the_parameters_on_untouched_and_hides_them(split, sent, prefills, decodes):
    body = chat_body(LONG, max_completion_tokens=90, min_tokens=5, stream=True, stream_options={"include_usage": True})
    client = sent(split, body)
    prefill = prefills.next()
    leg = prefill.request.json()
    assert leg.pop(PARAMS)["do_remote_decode"] is True
    one_token = {"max_tokens": 1, "max_completion_tokens": 1, "min_tokens": 0, "stream": False, "stream_options": None}
    assert leg == body | one_token
    prefilled(prefill, cached=64)

    decode = decodes.next()
    assert decode.request.json() == body | {PARAMS: PULLED}
    decode.start_stream()
    decode.send_chunk(TOKEN_EVENT + encode_event({"choices": [], "usage": usage(599), PARAMS: PULLED}) + DONE_EVENT)
    decode.end_stream()
    last = json.loads(client.read_reply().body.split(b"data: ")[-2])
    assert last == {"choices": [], "usage": usage(64), PARAMS: None}


@pytest.mark.parametrize(
    ("path", "body", "claimed", "true"),
    [
        ("/v1/chat/completions", chat_body(LONG), usage(599), usage(64)),
        (
            "/v1/messages",
            chat_body(LONG, max_tokens=9),
            {"input_tokens": 1, "cache_read_input_tokens": 599},
            {"input_tokens": 536, "cache_read_input_tokens": 64},
        ),
        (
            "/v1/responses",
            {"model": "mock", "input": LONG},
            {"input_tokens": 600, "input_tokens_details": {"cached_tokens": 599}},
            {"input_tokens": 600, "input_tokens_details": {"cached_tokens": 64}},
        ),
    ],
)
def test_transferred_tokens_are_not_reported_as_cached(split, sent, prefills, decodes, path, body, claimed, true):
    client = sent(split, body, path)
    prefilled(prefills.next(), cached=64)
    decodes.next().reply({**COMPLETION, "usage": claimed, PARAMS: PULLED})
    assert client.read_reply().json() == {**COMPLETION, "usage": true, PARAMS: None}
    split.wait_until_idle()
    assert split.metrics().total("warmroute_cached_tokens_total") == 64


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (chat_body(kv_transfer_params={"remote_host": "x"}), []),
        (rb'{"model":"mock","messages":[],"\u006bv_transfer_params":{"remote_host":"x"}}', []),
        (chat_body(vllm_xargs={PARAMS: "x"}), []),
        (chat_body(bootstrap_host="x"), []),
        (chat_body(), [("X-Prefiller-Host-Port", "x:1")]),
    ],
)
def test_no_client_names_a_peer(split, prefills, decodes, body, headers):
    reply = call(split.port, body, headers=headers)
    assert (reply.status, reply.json()["error"]["code"]) == (400, "field_not_allowed")
    assert prefills.request_counts() + decodes.request_counts() == [0] * 4


@pytest.mark.parametrize("body", [chat_body(LONG, n=2), chat_body(LONG, prompt_logprobs=1)])
def test_what_one_handover_cannot_serve_goes_as_it_is(split, sent, prefills, decodes, body):
    sent(split, body)
    assert decodes.next().request.json() == body
    assert prefills.request_counts() == [0, 0]


FAULTS = {
    "500": lambda exchange: exchange.reply(b"{}", 500),
    "400": lambda exchange: exchange.reply(b"{}", 400),
    "error in a 200": lambda exchange: exchange.reply({"error": {"message": "no"}}),
    "closed": Exchange.close,
}


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_a_failed_prefill_goes_to_another_and_then_the_decoder_works_alone(split, sent, prefills, decodes, fault):
    client = sent(split)
    fault(prefills.next())
    fault(prefills.next())
    decode = decodes.next()
    assert decode.request.json() == chat_body(LONG)
    decode.reply()
    reply = client.read_reply()
    assert (reply.status, reply.header("x-warmroute-prefill-replica"), prefills.request_counts()) == (200, None, [1, 1])


def test_a_prefill_that_passes_its_probes_and_hangs_is_given_up_in_time(start, sent, prefills, decodes):
    gateway = start(prefills.urls[:1], decodes.urls, top={"limits": {"plain_first_byte_timeout": "4s"}}, split="always")
    client = sent(gateway)
    hung = prefills.next()
    decodes.next().reply()
    assert client.read_reply().status == 200
    assert hung.closed.wait(PATIENCE_S)


def test_a_client_that_leaves_ends_its_prefill(split, sent, prefills, decodes):
    client = sent(split)
    prefill = prefills.next()
    client.close()
    assert prefill.closed.wait(PATIENCE_S)
    split.wait_until_idle()
    assert decodes.request_counts() == [0, 0]


def test_a_failed_transfer_is_made_up_for_by_the_same_decoder(split, sent, prefills, decodes):
    client = sent(split)
    prefilled(prefills.next())
    first = decodes.next()
    first.reply(b"{}", 500)
    second = decodes.next()
    assert (second.engine, second.request.json()) == (first.engine, chat_body(LONG))
    second.reply({**COMPLETION, "usage": usage(32)})
    assert client.read_reply().json()["usage"] == usage(32)


def test_a_finished_prefill_serves_the_next_decoder(start, sent, prefills, decodes):
    gateway = start(prefills.urls, decodes.urls, top={"probe_interval": "1h"}, split="always")
    client = sent(gateway)
    prefill = prefills.next()
    (chosen,) = [int(name[1]) for name, each in gateway.replicas().items() if name[0] == "d" and each["in_flight"]]
    decodes.engines[chosen].stop()
    prefilled(prefill)
    decode = decodes.next()
    assert decode.request.json()[PARAMS] == PULLED
    decode.reply()
    assert (client.read_reply().status, sum(prefills.request_counts())) == (200, 1)


def test_a_prefill_replica_without_a_connector_is_named_and_spared(start, sent, prefills, decodes):
    gateway = start(prefills.urls[:1], decodes.urls, {"bootstrap_port": free_port()}, split="always")
    for is_first in (True, False):
        client = sent(gateway)
        if is_first:
            prefilled(prefills.next(), params=None)
        decodes.next().reply()
        assert client.read_reply().status == 200
    assert prefills.request_counts() == [1, 0]
    assert "no_kv_connector" in warnings(gateway)


@pytest.fixture
def pushing(start, sent, prefills, decodes):
    """A gateway that has learned that its one prefill replica pushes."""
    gateway = start(prefills.urls[:1], decodes.urls[:1], split="always")
    client = sent(gateway)
    prefill = prefills.next()
    prefilled(prefill, PUSHED)
    decode = decodes.next()
    assert decode.request.header("x-request-id") == prefill.request.header("x-request-id") is not None
    decode.reply()
    client.read_reply()
    return gateway


def test_pushing_legs_run_together_under_one_new_id(pushing, sent, prefills, decodes):
    client = sent(pushing, None, "/v1/chat/completions", [("X-Request-Id", "mine")])
    prefill, decode = prefills.next(), decodes.next()
    assert decode.request.header("x-request-id") == prefill.request.header("x-request-id")
    assert prefill.request.header("x-request-id").startswith("mine-")
    assert (PUSHED | {"do_remote_prefill": True}).items() <= decode.request.json()[PARAMS].items()
    prefilled(prefill, PUSHED)
    decode.reply()
    assert client.read_reply().status == 200


@pytest.mark.parametrize("has_restarted", [False, True])
def test_a_decoder_does_not_wait_for_a_push_that_will_not_come(pushing, sent, prefills, decodes, has_restarted):
    client = sent(pushing, chat_body(LONG, stream=True))
    prefill, waiting = prefills.next(), decodes.next()
    waiting.start_stream()
    if has_restarted:
        prefilled(prefill, PUSHED | {"remote_engine_id": "two"})
        prefilled(prefills.next(), PUSHED | {"remote_engine_id": "two"})
    else:
        prefill.reply(b"{}", 500)
    assert waiting.closed.wait(PATIENCE_S)
    again = decodes.next()
    assert again.request.json().get(PARAMS, {}).get("remote_engine_id") == ("two" if has_restarted else None)
    again.start_stream()
    again.send_chunk(TOKEN_EVENT + DONE_EVENT)
    again.end_stream()
    assert client.read_reply().body == TOKEN_EVENT + DONE_EVENT
    assert pushing.replicas()["d0"]["failures"] == 0


def test_mooncake_is_learned_from_its_bootstrap_server_for_each_rank(stack, start, sent, prefills, decodes):
    engines = {str(rank): {"engine_id": f"engine-{rank}"} for rank in range(2)}
    bootstrap = stack.enter_context(closing(MockFleet([[]], lambda exchange: exchange.reply(engines)))).engines[0]
    backend = {"bootstrap_port": bootstrap.port, "data_parallel_size": 2}
    gateway = start(prefills.urls[:1], decodes.urls[:1], backend, split="always")
    for is_known in (False, True):
        client = sent(gateway)
        prefill = prefills.next()
        if not is_known:
            prefilled(prefill, params=None)
        decode = decodes.next()
        assert decode.request.json()[PARAMS] == {
            "do_remote_prefill": True,
            "do_remote_decode": False,
            "transfer_id": prefill.request.json()[PARAMS]["transfer_id"],
            "remote_engine_id": "engine-" + prefill.request.header("x-data-parallel-rank"),
            "remote_bootstrap_addr": bootstrap.url,
        }
        if is_known:
            prefilled(prefill, params=None)
        decode.reply()
        assert client.read_reply().status == 200


def pose_as_sglang(fleet, mode):
    def answer(exchange):
        if exchange.request.target.startswith("/server_info"):
            exchange.reply({"version": "1.0.1", "disaggregation_mode": mode, "disaggregation_bootstrap_port": 9123})
        else:
            exchange.engine.answer_probe(exchange)

    for engine in fleet.engines:
        engine.owner, engine.probe_handler = "sglang", answer


@pytest.fixture
def rooms(start_gateway, prefills, decodes):
    """SGLang names its own role, so the settings need not."""
    pose_as_sglang(prefills, "prefill")
    pose_as_sglang(decodes, "decode")
    backends = [{"url": prefills.urls[0], "data_parallel_size": 3}, decodes.urls[0]]
    return start_gateway(config=json.dumps({"pools": [{"name": "chat", "backends": backends}]})).wait_until_all_usable()


def test_sglang_gets_a_room_for_each_prompt_on_both_legs_at_once(rooms, sent, prefills, decodes):
    client = sent(rooms, {"model": "mock", "prompt": ["a", "b"]}, COMPLETIONS)
    prefill, decode = prefills.next(), decodes.next()
    leg, rank = prefill.request.json(), int(prefill.request.header("x-data-parallel-rank"))
    assert leg.pop("routed_dp_rank") == leg["disagg_prefill_dp_rank"] == rank
    assert leg == decode.request.json()
    assert (leg["bootstrap_host"], leg["bootstrap_port"]) == (["127.0.0.1"] * 2, [9123] * 2)
    assert len(set(leg["bootstrap_room"])) == 2
    assert all(room % 3 == rank and 0 <= room < 2**63 for room in leg["bootstrap_room"])
    decode.reply({**COMPLETION, "usage": usage(64)})
    assert client.read_reply().json()["usage"] == usage(64)
    prefill.reply({**COMPLETION, "usage": usage(64)})
    rooms.wait_until_idle()
    assert rooms.metrics().total("warmroute_prompt_tokens_total") == 600


def test_a_failed_room_is_tried_again_under_another_number(rooms, sent, prefills, decodes):
    client = sent(rooms)
    failed, waiting = prefills.next(), decodes.next()
    failed.reply(b"{}", 500)
    prefill, decode = prefills.next(), decodes.next()
    assert waiting.closed.wait(PATIENCE_S)
    assert decode.request.json()["bootstrap_room"] == prefill.request.json()["bootstrap_room"]
    assert decode.request.json()["bootstrap_room"] != failed.request.json()["bootstrap_room"]
    decode.reply({"error": {"message": "too long"}}, 400)
    assert client.read_reply().status == 400
    assert prefill.closed.wait(PATIENCE_S)


def test_sglang_without_a_prefill_replica_says_so(rooms, prefills, decodes):
    prefills.engines[0].stop()
    decodes.engines[0].handler = lambda _: None
    replies = [call(rooms.port, chat_body(LONG)) for _ in range(2)]
    assert [reply.status for reply in replies] == [502, 503]


def test_a_prefix_is_pulled_from_a_holder_that_is_busy(start_gateway, start_mocks, sent):
    fleet = start_mocks(2)
    backends = [{"name": f"r{n}", "url": url} for n, url in enumerate(fleet.urls)]
    pool = {"name": "chat", "backends": backends, "pull_prefixes": "vllm", "pull_port": 7777, "max_in_flight": 1}
    gateway = start_gateway(config=json.dumps({"pools": [pool]})).wait_until_all_usable()
    client = sent(gateway, chat_body(LONG, "one", stream=True))
    holder = fleet.next()
    assert PARAMS not in holder.request.json()
    holder.start_stream()
    holder.send_chunk(TOKEN_EVENT)
    client.read_head()

    client = sent(gateway, chat_body(LONG, "two"))
    other = fleet.next()
    source = other.request.json()[PARAMS]["remote_kv_source"]
    assert (source["remote_host"], source["remote_port"], other.engine is holder.engine) == ("127.0.0.1", 7777, False)
    other.reply({**COMPLETION, "usage": usage(592)})
    reply = client.read_reply()
    assert (reply.header("x-warmroute-reason"), reply.json()["usage"]) == ("pull", usage(592))


def test_a_pool_of_only_prefill_replicas_is_refused(tmp_path):
    path = tmp_path / "settings.yaml"
    path.write_text("pools: [{name: a, backends: [{url: 'http://a:1', role: prefill}]}]")
    done = subprocess.run([processes.binary(), "check", path], capture_output=True, text=True, check=False)
    assert done.returncode != 0
    assert "add one with role: decode" in done.stderr


def test_simulate_compares_a_split_fleet_with_a_plain_one():
    flags = [
        "--workload=reports",
        "--prefill-replicas=4",
        "--rate=13",
        "--requests=1500",
        "--no-goodput",
        "--no-sizing",
    ]
    report = json.loads(subprocess.check_output([processes.binary(), "simulate", "--json", *flags]))
    rows = {row["policy"]: row for row in report["policies"]}
    assert (rows["auto"]["split_share"], rows["split-always"]["split_share"]) == (0, 1)
    assert rows["split-auto"]["per_token_p99_seconds"] < 0.8 * rows["auto"]["per_token_p99_seconds"]


def test_a_prefill_replica_serves_alone_while_the_decode_replica_only_fails(start, prefills, decodes):
    decodes.engines[0].handler = lambda exchange: exchange.reply(b"{}", 500)
    prefills.engines[0].handler = lambda each: prefilled(each) if PARAMS in each.request.json() else each.reply()
    gateway = start(prefills.urls[:1], decodes.urls[:1], split="always")

    assert [call(gateway.port, chat_body(LONG + str(turn))).status for turn in range(6)] == [200] * 6


def test_an_error_that_quotes_the_request_hides_the_prefill_host(rooms, sent, prefills, decodes):
    client = sent(rooms)
    prefills.next()
    decode = decodes.next()
    host = decode.request.json()["bootstrap_host"]
    decode.reply({"error": {"message": f"missing field in {{'bootstrap_host': '{host}'}}"}}, 400)

    reply = client.read_reply()
    assert (reply.status, reply.json()["error"]["message"]) == (
        400,
        f"missing field in {{'bootstrap_host': '{'*' * len(host)}'}}",
    )


def test_a_prompt_that_both_legs_refuse_gets_the_engines_own_error(rooms, sent, prefills, decodes):
    refusal = {"error": {"message": "too long", "code": "context_length_exceeded"}}
    client = sent(rooms)
    prefill, decode = prefills.next(), decodes.next()
    prefill.reply(refusal, 400)
    decode.reply(refusal, 400)

    assert client.read_reply().json() == refusal


def test_another_pool_splits_afresh_after_one_has_run_out_of_prefill_replicas(start_gateway, start_mocks):
    pools = []
    for name, status in (("a", 500), ("b", 200)):
        prefill = start_mocks(1, lambda exchange, status=status: exchange.reply(COMPLETION, status))
        decode = start_mocks(1, Exchange.reply if status == 200 else None)
        pose_as_sglang(prefill, "prefill")
        pose_as_sglang(decode, "decode")
        pools.append({"name": name, "backends": prefill.urls + decode.urls})
    gateway = start_gateway(config=json.dumps({"pools": pools})).wait_until_all_usable()

    assert call(gateway.port, chat_body(LONG)).status == 200
