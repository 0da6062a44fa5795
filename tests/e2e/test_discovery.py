"""Pools that follow a Kubernetes Service, on a mock API server. tests/interop has the real one."""

import http.client
import json
import shutil
import signal
import subprocess
import time
from contextlib import closing

import pytest

from harness import processes, tls
from harness.chat import ask, chat_body, words
from harness.client import call
from harness.discovery import (
    discovery_warnings,
    memberships,
    wait_for_no_warning,
    wait_for_replicas,
    wait_for_warning,
)
from harness.mock_engine import DONE_EVENT, Exchange
from harness.mock_kubernetes import MockKubernetes, endpoint, failure, query_of
from harness.ports import HOST, free_port, free_ports
from harness.processes import wait_until

PROMPT = words("discovery", 2000)
ADMIN_TOKEN = "admin-token-of-the-test"


@pytest.fixture
def api(stack):
    return stack.enter_context(closing(MockKubernetes()))


@pytest.fixture
def settings(api, tmp_path):
    """Writes the file for one pool, `chat`, and returns the gateway's flags."""
    (tmp_path / "token").write_text("first\n")
    (tmp_path / "namespace").write_text("llm")

    def write(top=None, **pool):
        pool = {"name": "chat", "kubernetes": {"service": "vllm"}, **pool}
        whole = {
            "kubernetes": {"api_server": api.server.url, "token_file": str(tmp_path / "token")},
            "pools": [{key: value for key, value in pool.items() if value is not None}],
            **(top or {}),
        }
        (tmp_path / "draft").write_text(json.dumps(whole))
        (tmp_path / "draft").replace(tmp_path / "gateway.yaml")
        return "--config", tmp_path / "gateway.yaml"

    return write


@pytest.fixture
def start(start_gateway, settings):
    def start_it(top=None, **pool):
        started = start_gateway((), *settings(top, **pool), env={"WARMROUTE_ADMIN_TOKEN": ADMIN_TOKEN}, ready=False)
        started.status()  # answered once it serves
        return started

    return start_it


@pytest.fixture
def reload(settings):
    def reload_it(gateway, top=None, **pool):
        before = gateway.process.log().count("reloaded the settings")
        settings(top, **pool)
        gateway.process.popen.send_signal(signal.SIGHUP)
        wait_until(lambda: gateway.process.log().count("reloaded the settings") > before, "the reload")

    return reload_it


@pytest.fixture
def port(start_mocks):
    """Of an engine that answers by itself."""
    return start_mocks(1, Exchange.reply).engines[0].port


@pytest.fixture
def following(api, start, port):
    """A gateway with the pod `a`, whose watch has proved to work."""
    api.put_pod("a", port)
    gateway = start()
    wait_until(api.open_watches, "a watch")
    api.put_pod("a", port, ready=False)
    wait_for_replicas(gateway, a="draining")
    api.put_pod("a", port)
    wait_for_replicas(gateway, "a")
    return gateway


def refuse(code):
    return lambda exchange: exchange.reply(failure(code, "as the test wishes"), code)


def admin_call(gateway, method, path, body=b""):
    with closing(http.client.HTTPConnection(HOST, gateway.admin_port)) as connection:
        connection.request(method, "/api/replicas" + path, body, {"Authorization": f"Bearer {ADMIN_TOKEN}"})
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


def test_the_flag_follows_every_page_of_the_service_in_the_pods_namespace(api, start_gateway, settings, start_mocks):
    api.page_size = 1
    for name, engine in zip("abc", start_mocks(3, Exchange.reply).engines, strict=True):
        api.put_pod(name, engine.port)
    gateway = start_gateway((), *settings({"pools": []}), "--kubernetes-service", "vllm")

    assert memberships(gateway) == dict.fromkeys("abc", "active")
    assert call(gateway.port, chat_body()).header("x-warmroute-replica") in ("a", "b", "c")
    assert len(api.lists) == 3
    assert api.lists[0].request.target.startswith("/apis/discovery.k8s.io/v1/namespaces/llm/endpointslices?")
    assert query_of(api.lists[0])["labelSelector"] == "kubernetes.io/service-name=vllm"


def test_an_empty_pool_is_unready_until_a_pod_is_ready(api, start, port):
    api.put_pod("a", port, ready=False)
    gateway = start()
    reply = call(gateway.port, chat_body())
    assert (reply.status, gateway.is_ready(), memberships(gateway)) == (503, False, {})
    assert 'Pool "chat" has no replica' in json.loads(reply.body)["error"]["message"]
    wait_for_warning(gateway, "Service vllm: it has no ready pod", "discovery_empty")

    api.put_pod("a", port, ready=True)
    wait_until(gateway.is_ready, "readiness")
    assert call(gateway.port, chat_body()).status == 200
    wait_for_no_warning(gateway)

    api.delete("a")
    wait_for_replicas(gateway)
    assert (call(gateway.port, chat_body()).status, gateway.is_ready()) == (503, False)


def test_another_pools_model_does_not_answer_for_an_empty_pool(start, port):
    static = {"name": "other", "backends": [f"http://127.0.0.1:{port}"]}
    empty = [{"name": name, "kubernetes": {"service": name}} for name in ("one", "two")]
    gateway = start({"pools": [static, *empty]}).wait_until_all_usable()
    assert call(gateway.port, chat_body(model="mock")).status == 200
    assert call(gateway.port, chat_body(model="scaled-to-zero")).status == 503


def test_a_model_whose_pods_are_not_ready_is_not_answered_by_the_services_other(api, start, start_mocks):
    fleet = start_mocks([["a"], ["b"]], Exchange.reply)
    for name, engine in zip("ab", fleet.engines, strict=True):
        api.put_pod(name, engine.port, ready=name == "a")
    gateway = start().wait_until_all_usable()

    assert [call(gateway.port, chat_body(model=name)).status for name in "ba"] == [404, 200]
    assert fleet.request_counts() == [1, 0]


def test_a_terminating_pod_gets_nothing_new_and_finishes_its_stream(api, start, engine, port, connect):
    api.put_pod("old", engine.engines[0].port)
    gateway = start().wait_until_all_usable()
    client = connect(gateway)
    stream = engine.open_stream(client)

    api.put_pod("new", port)
    api.put_pod("old", engine.engines[0].port, ready=True, terminating=True)  # as with publishNotReadyAddresses
    wait_for_replicas(gateway, "new", old="draining")
    gateway.wait_until_all_usable()
    assert {call(gateway.port, chat_body()).header("x-warmroute-replica") for _ in range(5)} == {"new"}
    assert admin_call(gateway, "POST", "/old/resume")[0] == 409

    api.delete("old")
    wait_for_replicas(gateway, "new", old="removed")
    stream.send_chunk(DONE_EVENT)
    stream.end_stream()
    assert client.read_rest() == DONE_EVENT
    wait_for_replicas(gateway, "new")


def test_beliefs_belong_to_the_pod_and_not_to_its_address(api, start, start_emulator, reload):
    (port,) = start_emulator().ports
    api.put_pod("a", port, uid="1")
    gateway = start().wait_until_all_usable()
    assert ask(gateway.port, PROMPT).expected_cached_tokens == 0

    api.put_pod("a", port, uid="1", ready=False)
    wait_for_replicas(gateway, a="draining")
    api.put_pod("a", port, uid="1")
    wait_for_replicas(gateway, "a")
    reload(gateway, max_in_flight=7)
    assert ask(gateway.port, PROMPT).expected_cached_tokens > 1000
    assert len(api.lists) == 1

    gateway.wait_until_idle()
    api.put_pod("a", port, uid="2")
    wait_until(lambda: gateway.replicas().get("a", {}).get("requests") == 0, "the new pod")
    gateway.wait_until_all_usable()
    assert ask(gateway.port, PROMPT).expected_cached_tokens == 0


@pytest.mark.parametrize(("uid", "remembered"), [("1", True), ("2", False)])
def test_the_state_file_is_believed_of_the_same_pod_alone(api, settings, start_emulator, tmp_path, uid, remembered):
    (port,) = start_emulator().ports
    flags = settings({"state_file": str(tmp_path / "state")})
    api.put_pod("a", port, uid="1")
    with processes.gateway((), *flags) as gateway:
        ask(gateway.port, PROMPT)
        gateway.wait_until_idle()
    api.put_pod("a", port, uid=uid)
    with processes.gateway((), *flags) as gateway:
        assert (ask(gateway.port, PROMPT).expected_cached_tokens > 1000) == remembered


@pytest.mark.parametrize("cleanly", [True, False])
def test_a_watch_is_taken_up_where_it_ended_with_the_token_of_the_day(api, following, tmp_path, cleanly):
    (tmp_path / "token").write_text("second")
    version = api.bookmark()
    api.end_watches(cleanly)
    api.put_pod("b", free_port())
    wait_for_replicas(following, "a", "b")

    assert query_of(api.watches[1])["resourceVersion"] == version
    assert [watch.request.header("authorization") for watch in api.watches] == ["Bearer first", "Bearer second"]
    assert len(api.lists) == 1


@pytest.mark.parametrize("way", ["event", "status"])
def test_410_brings_a_new_list_and_no_warning(api, following, way):
    def refuse_once(exchange):
        api.watch_fault = None
        refuse(410)(exchange)

    api.put("a", [endpoint("b")], free_port(), quietly=True)
    if way == "event":
        api.send(json.dumps({"type": "ERROR", "object": failure(410)}).encode() + b"\n")
    else:
        api.watch_fault = refuse_once
        api.end_watches()
    wait_for_replicas(following, "b")
    assert len(api.lists) == 2
    assert "answers 410" not in following.process.log()


def test_a_list_whose_next_page_has_expired_starts_again(api, start):
    def expire_second_page(exchange):
        if "continue" not in query_of(exchange):
            return api.answer_list(exchange)
        api.list_fault = None
        api.delete("a")
        return refuse(410)(exchange)

    api.page_size, api.list_fault = 1, expire_second_page
    for name in "abc":
        api.put_pod(name, free_port())
    assert memberships(start()) == dict.fromkeys("bc", "active")


RULE = "namespace llm with the rule {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}"


@pytest.mark.parametrize(
    ("fault", "warning"),
    [
        (refuse(403), RULE),
        (refuse(401), "does not accept the token in"),
        (refuse(500), "answers 500 (as the test wishes)"),
        (Exchange.close, "no answer from the API server"),
        (lambda exchange: exchange.reply(b"<html>\n"), "no list of EndpointSlices"),
    ],
    ids=["403", "401", "500", "hang-up", "html"],
)
def test_an_outage_keeps_the_last_set_and_shows_until_it_ends(api, following, fault, warning):
    api.list_fault = api.watch_fault = fault
    api.end_watches()
    wait_for_warning(following, warning)
    assert call(following.port, chat_body()).header("x-warmroute-replica") == "a"

    api.list_fault = api.watch_fault = None
    api.put_pod("b", free_port())
    wait_for_replicas(following, "a", "b")
    wait_until(api.open_watches, "a watch")
    api.bookmark()
    wait_for_no_warning(following)


def test_retries_back_off_and_a_role_without_watch_still_gets_lists(api, start, port):
    times = []
    api.watch_fault = lambda exchange: (times.append(time.monotonic()), refuse(403)(exchange))
    gateway = start()
    api.put_pod("a", port)
    wait_for_replicas(gateway, "a")
    wait_until(lambda: len(times) >= 4, "four tries")
    assert times[3] - times[2] >= 0.4
    assert gateway.process.log().count(RULE) == 1


@pytest.mark.parametrize("data", [b"{]\n", b'{"type": "ADDED", "object": 7}\n', b"x" * (9 << 20)], ids=len)
def test_a_watch_that_sends_nonsense_is_replaced_by_a_list(api, following, data):
    api.put("b", [endpoint("b")], free_port(), quietly=True)
    api.send(data)
    wait_for_replicas(following, "a", "b")
    assert "the pool keeps the replicas that it has" in following.process.log()


def test_a_second_port_in_the_service_does_not_empty_the_pool(api, following, port, reload):
    api.put("a", [endpoint("a2")], {"metrics": free_port(), "http": port})
    wait_for_warning(following, "several ports; give one of these in kubernetes.port: metrics", "discovery_unusable")
    assert memberships(following) == {"a": "active"}

    reload(following, kubernetes={"service": "vllm", "port": "http"})
    wait_for_replicas(following, "a2")
    assert following.replicas()["a2"]["url"].endswith(f":{port}")
    assert discovery_warnings(following) == {}


def test_a_reload_stops_and_starts_discovery(api, following, reload):
    reload(following, kubernetes=None, backends=[processes.unused_url()])
    wait_for_replicas(following, "chat-1")
    wait_until(lambda: not api.open_watches(), "the watch to end")
    reload(following)
    wait_for_replicas(following, "a")


def test_listed_and_discovered_replicas_stand_side_by_side(api, start, port):
    api.put_pod("listed-too", port)
    api.put_pod("a", free_port())
    gateway = start(backends=[f"http://127.0.0.1:{port}"])
    assert memberships(gateway) == {"chat-1": "active", "a": "active"}

    status, answer = admin_call(gateway, "DELETE", "/a")
    assert (status, "was discovered" in answer) == (409, True)
    assert admin_call(gateway, "POST", "", json.dumps({"url": gateway.replicas()["a"]["url"]}))[0] == 409
    assert admin_call(gateway, "POST", "/a/drain")[0] == 200
    api.put_pod("b", free_port())
    wait_for_replicas(gateway, "chat-1", "b", a="draining")
    assert admin_call(gateway, "DELETE", "/chat-1")[0] == 200
    wait_for_replicas(gateway, "listed-too", "b", a="draining")


def test_pods_get_the_pools_key_ranks_feeds_and_tls(api, start, start_mocks, tmp_path, reload):
    authority = tls.Authority(tmp_path, "ca")
    (engine,) = start_mocks(1, Exchange.reply).engines
    engine.tls = tls.server_context(authority.issue("pod"))
    (tmp_path / "key").write_text("engine-key")
    api.put_pod("a", engine.port)
    pool = {
        "kubernetes": {"service": "vllm", "scheme": "https"},
        "tls": {"ca_file": authority.file},
        "api_key_file": str(tmp_path / "key"),
        "lend_api_key": True,
        "data_parallel_size": 2,
        "kv_events_port": free_ports(2)[0],
    }
    gateway = start(**pool).wait_until_all_usable()
    assert set(gateway.replicas()) == {"a-rank0", "a-rank1"}
    wait_until(lambda: all(each["kv_events"] for each in gateway.replicas().values()), "the feeds")

    (tmp_path / "key").write_text("next-key")
    assert call(gateway.port, chat_body()).status == 200
    reload(gateway, **pool)
    assert call(gateway.port, chat_body()).status == 200
    keys = [request.header("authorization") for request in engine.requests if "chat" in request.target]
    assert keys == ["Bearer engine-key", "Bearer next-key"]


def test_the_token_goes_only_to_a_server_that_the_ca_vouches_for(api, start, port, tmp_path):
    authority, stranger = tls.Authority(tmp_path, "ca"), tls.Authority(tmp_path, "stranger")
    api.server.tls = tls.server_context(authority.issue("api"))
    api.put_pod("a", port)
    trusted = tmp_path / "ca.crt"
    shutil.copy(stranger.file, trusted)
    url = api.server.url.replace("http:", "https:")
    gateway = start({"kubernetes": {"api_server": url, "token_file": f"{tmp_path}/token", "ca_file": str(trusted)}})
    wait_for_warning(gateway, "certificate is not trusted")
    assert api.lists == []

    shutil.copy(authority.file, trusted)
    wait_for_replicas(gateway, "a")


def test_a_missing_token_is_named_and_awaited(api, start, port, tmp_path):
    api.put_pod("a", port)
    (tmp_path / "token").unlink()
    gateway = start()
    wait_for_warning(gateway, f"{tmp_path}/token: cannot read the file")
    (tmp_path / "token").write_text("late")
    wait_for_replicas(gateway, "a")


def test_names_are_short_safe_and_unique(api, start):
    for name in ("x" * 70 + "1", "x" * 70 + "2", 'a"\r\n<b>', "listed"):
        api.put_pod(name, free_port())
    api.put("bare", [{"addresses": ["127.0.0.1"]}], free_port())
    backend = {"url": processes.unused_url(), "name": "listed"}
    listed = {"name": "chat", "kubernetes": {"service": "vllm"}, "backends": [backend]}
    gateway = start({"pools": [listed, {"name": "twin", "kubernetes": {"service": "vllm"}}]})

    names = [replica["name"] for pool in gateway.status()["pools"] for replica in pool["replicas"]]
    assert len(set(names)) == len(names) == 11
    assert {"a----b-", "chat-127.0.0.1", "listed"} <= set(names)
    assert max(map(len, names)) == 63


def test_churn_is_batched_and_leaves_nothing_behind(api, following, port):
    steady = [endpoint(f"steady-{n}", f"127.0.1.{n}") for n in range(1, 51)]
    api.put("steady", steady, free_port())
    for wave in range(3):
        for number in range(100):
            api.put("a", [endpoint(f"churn-{wave}-{number}")], port)
        wait_for_replicas(following, f"churn-{wave}-99", *(each["targetRef"]["name"] for each in steady))

    assert following.process.log().count(" ready of ") < 100
    labelled = {line.split('replica="')[1] for line in following.admin("/metrics")[1].splitlines() if "churn-" in line}
    assert {label.split('"')[0] for label in labelled} == {"churn-2-99"}


def test_outside_a_pod_the_api_server_must_be_given():
    command = [processes.binary(), "serve", "--kubernetes-service", "vllm"]
    command += ["--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"]
    ended = subprocess.run(command, env={}, capture_output=True, text=True, timeout=processes.PATIENCE_S)
    assert ended.returncode == 1
    assert "run in a pod, or give kubernetes.api_server" in ended.stderr


def test_roles_come_from_the_pods_labels(api, start, start_mocks):
    fleet = start_mocks(3, Exchange.reply)
    api.labels = {"a": {"llm-d.ai/role": "prefill"}, "b": {"llm-d.ai/role": "decode"}}
    for name, engine in zip("ab", fleet.engines, strict=False):
        api.put_pod(name, engine.port)
    gateway = start(kubernetes={"service": "vllm", "role_label": "llm-d.ai/role"})
    wait_for_replicas(gateway, "a", "b")

    api.put_pod("c", fleet.engines[2].port)
    wait_for_warning(gateway, "resources: [pods], verbs: [get]")
    api.labels["c"] = {}
    wait_for_replicas(gateway, "a", "b", "c")
    assert {name: each["role"] for name, each in gateway.replicas().items()} == {
        "a": "prefill",
        "b": "decode",
        "c": "both",
    }
