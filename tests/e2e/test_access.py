"""Who may use the admin port, which paths reach an engine, and where secrets come from."""

import http.client
import json
import subprocess
from contextlib import closing

import pytest

from harness.chat import chat_body
from harness.client import Client, call
from harness.mock_engine import Exchange
from harness.ports import HOST
from harness.processes import PATIENCE_S, binary, environment

TOKEN = "open-sesame"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


def admin(gateway, method="GET", path="/api/status", headers=None):
    with closing(http.client.HTTPConnection(HOST, gateway.admin_port, timeout=PATIENCE_S)) as connection:
        connection.request(method, path, headers=headers or {})
        reply = connection.getresponse()
        return reply.status, reply.read().decode(), reply.headers


def test_without_a_token_changes_are_refused_with_the_way_to_set_one(gateway):
    status, text, _ = admin(gateway, "POST", headers=BEARER)

    assert status == 403
    assert "WARMROUTE_ADMIN_TOKEN" in text


@pytest.mark.parametrize("source", ["default", "variable", "file"])
def test_changes_need_the_token_and_reading_on_loopback_does_not(start_gateway, engine, tmp_path, source):
    (tmp_path / "token").write_text(TOKEN + "\n")
    settings = {"variable": {"admin_token_env": "MY_TOKEN"}, "file": {"admin_token_file": str(tmp_path / "token")}}
    env = {"WARMROUTE_ADMIN_TOKEN": TOKEN if source == "default" else "other", "MY_TOKEN": TOKEN + " "}
    gateway = start_gateway(engine.urls, config=json.dumps(settings.get(source, {"version": 1})), env=env)

    status, _, headers = admin(gateway, "POST", headers={"Authorization": "Bearer other"})
    assert (status, headers["www-authenticate"]) == (401, "Bearer")
    assert admin(gateway, "POST", headers=BEARER)[0] in (404, 405)
    assert admin(gateway)[0] == 200
    assert TOKEN not in admin(gateway)[1] + gateway.process.log()


def test_pages_of_other_origins_can_neither_call_nor_read(start_gateway, engine):
    gateway = start_gateway(engine.urls, env={"WARMROUTE_ADMIN_TOKEN": TOKEN})
    foreign = [{"Origin": origin} for origin in ("http://page.test", "null", f"http://{HOST}:1")]
    foreign += [{"Sec-Fetch-Site": site} for site in ("cross-site", "same-site")]

    for fields in foreign:
        for method in ("GET", "POST", "OPTIONS"):
            status, _, headers = admin(gateway, method, headers=fields | BEARER)
            assert (status, headers["access-control-allow-origin"]) == (403, None)
    assert admin(gateway, headers={"Host": f"rebound.test:{gateway.admin_port}"})[0] == 403
    own = {"Origin": f"http://{HOST}:{gateway.admin_port}", "Sec-Fetch-Site": "same-origin"}
    status, _, headers = admin(gateway, headers=own)
    assert (status, headers["cross-origin-resource-policy"]) == (200, "same-origin")


def test_the_admin_port_takes_only_small_bodies(gateway):
    assert admin(gateway, "POST", headers={"Content-Length": "65537"})[0] == 413


def test_idle_callers_cannot_fill_the_admin_port(gateway, stack):
    idle = [stack.enter_context(closing(Client(gateway.admin_port))) for _ in range(200)]

    assert admin(gateway)[0] == 200
    assert all(each.was_closed() for each in idle[:72])
    assert idle[-1].call(path="/").status == 200


CONTROL_PATHS = [
    *("/reset_prefix_cache", "/flush_cache?timeout=1", "/sleep", "/wake_up", "/v1/load_lora_adapter", "/pause"),
    *("/update_weights_from_disk", "/start_profile", "/abort_request", "/slots/0?action=erase", "/props", "/metrics"),
    *("/get_server_info", "/collective_rpc", "/lora-adapters", "/models/unload", "/models"),
    *("/%73leep", "/%2573leep", "//sleep", "/sleep/", "/./sleep", "/v1/../sleep", "/v1/%2e%2e%2Fsleep", "/SLEEP"),
    *("/sleep;a", "/sleep#a", "/sleep%00", "/v1\\..\\sleep", "/v1/chat/completions/../../../sleep"),
    *(
        "/weight_checker",
        "/api/delete",
        "/api/pull",
        "/checkpoint/restore",
        "/v1/set_lora",
        "/v1/files",
        "/v1/invented",
    ),
    *("/v1/responses/../cancel", "/v1/responses/%2e%2e%2f%2e%2e%2fsleep%3f/cancel", "/v1/conversations/%252e%252e"),
]


def test_control_paths_reach_no_engine_however_they_are_spelt(start_gateway, start_mocks):
    fleet = start_mocks(1, Exchange.reply)
    gateway = start_gateway(fleet.urls)

    replies = {path: call(gateway.port, {}, path) for path in CONTROL_PATHS}

    assert {path: reply.status for path, reply in replies.items()} == dict.fromkeys(CONTROL_PATHS, 403)
    assert "allow_paths" in replies["/sleep/"].json()["error"]["message"]
    for method, path in [("GET", "/flush_cache"), ("GET", "/v1/loads"), ("DELETE", "/models"), ("PUT", "/v1/messages")]:
        assert call(gateway.port, path=path, method=method).status == 403, path
    assert call(gateway.port, {}, "/endpoints/default/openai/v1/set_lora").status == 403
    assert fleet.request_counts() == [0]


def test_ordinary_paths_pass(start_gateway, start_mocks):
    gateway = start_gateway(start_mocks([["org/sleep"]], Exchange.reply).urls)

    for path in ("/v1/embeddings", "/tokenize", "/v1/responses/resp_1/cancel", "/generate?next=/sleep", "/api/chat"):
        assert call(gateway.port, {}, path).status == 200, path
    for path in ("/models", "/v1/models/org/sleep"):
        assert call(gateway.port, path=path).status == 200, path


def test_an_allowed_path_opens_itself_and_what_is_below_it_only(start_gateway, start_mocks):
    gateway = start_gateway(start_mocks(1, Exchange.reply).urls, "--allow-path", "/slots", "--allow-path", "/pause")

    for path in ("/slots", "/slots/0?action=save", "/pause"):
        assert call(gateway.port, {}, path).status == 200, path
    for path in ("/sleep", "/pause_generation", "/slots/../sleep", "/slots/%2e%2e/sleep"):
        assert call(gateway.port, {}, path).status == 403, path


@pytest.mark.parametrize(
    ("fail", "status"), [(lambda exchange: exchange.reply({}, 500), 500), (Exchange.close, 502)], ids=["error", "close"]
)
def test_what_only_allow_paths_lets_pass_is_delivered_once(start_gateway, start_mocks, connect, fail, status):
    fleet = start_mocks(2, Exchange.reply)
    client = connect(start_gateway(fleet.urls, "--allow-path", "/", "--policy", "round-robin").wait_until_all_usable())
    for _ in fleet.engines:
        client.call(chat_body())  # leaves a kept-alive connection, whose loss would earn a resend
    for engine in fleet.engines:
        engine.handler = fail

    assert client.call({}, "/flush_cache").status == status
    assert sum(fleet.request_counts()) == 3
    client.call(chat_body())
    assert sum(fleet.request_counts()) >= 5


def test_it_still_passes_over_a_replica_that_it_cannot_reach(start_gateway, start_mocks):
    fleet = start_mocks(2, Exchange.reply)
    gateway = start_gateway(fleet.urls, "--allow-path", "/pause", "--policy", "round-robin").wait_until_all_usable()
    fleet.engines[0].stop()

    assert [call(gateway.port, {}, "/pause").status for _ in range(2)] == [200, 200]


def test_a_key_from_a_file_goes_on_requests_and_probes(start_gateway, start_mocks, tmp_path):
    fleet = start_mocks(1, Exchange.reply)
    (tmp_path / "key").write_bytes(b"engine-key\r\n")
    pool = {"name": "chat", "backends": fleet.urls, "api_key_file": str(tmp_path / "key")}

    call(start_gateway(config=json.dumps({"pools": [pool]})).port, chat_body(), headers=[("x-api-key", "engine-key")])

    (engine,) = fleet.engines
    assert engine.requests
    assert {request.header("authorization") for request in engine.requests + engine.probes} == {"Bearer engine-key"}


@pytest.mark.parametrize(
    ("top", "pool", "message"),
    [
        ({}, {"api_key_file": "hunter2"}, "api_key_file: cannot read the file"),
        ({}, {"api_key_file": "empty"}, "api_key_file: the file is empty"),
        ({}, {"api_key_file": "lines"}, "on one line"),
        ({}, {"api_key_file": "key", "api_key_env": "A_KEY"}, "either api_key_env or api_key_file"),
        ({"admin_token_file": "key", "admin_token_env": "A_KEY"}, {}, "either admin_token_env or admin_token_file"),
        ({"allow_paths": ["metrics"]}, {}, "must be a path that starts with /"),
    ],
)
def test_mistakes_are_named_and_secrets_are_not(tmp_path, top, pool, message):
    settings = {**top, "pools": [{"name": "a", "backends": ["http://gpu1"], **pool}]}
    for name, text in {"key": "hunter2", "empty": "\n", "lines": "hunter2\nb", "f": json.dumps(settings)}.items():
        (tmp_path / name).write_text(text)

    env = environment({"A_KEY": "hunter2"})
    result = subprocess.run(
        [binary(), "check", "f"], cwd=tmp_path, env=env, capture_output=True, text=True, check=False
    )

    assert result.returncode == 2
    assert message in result.stderr
    assert "hunter2" not in result.stderr
