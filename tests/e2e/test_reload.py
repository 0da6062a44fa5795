"""Settings and replicas change under a running gateway."""

import http.client
import json
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from harness.chat import ask, chat_body, words
from harness.client import call
from harness.mock_engine import Exchange
from harness.ports import HOST, free_port
from harness.processes import PATIENCE_S, binary, environment, unused_url, wait_until
from harness.streams import ends_whole, open_stream

TOKEN = {"WARMROUTE_ADMIN_TOKEN": "a-token-for-the-admin-port"}


def settings(backends, pool=None, **top):
    return json.dumps({"pools": [{"name": "chat", "backends": backends, **(pool or {})}], **top})


@pytest.fixture
def file(tmp_path):
    return tmp_path / "gateway.yaml"


@pytest.fixture
def serve(start_gateway, file):
    def start(text, **env):
        file.write_text(text)
        return start_gateway([], "--config", file, env={**TOKEN, **env})

    return start


def reloads(gateway, **labels):
    return gateway.metrics().total("warmroute_reloads_total", **labels)


@pytest.fixture
def reload(file):
    def send(gateway, text=None):
        before = reloads(gateway)
        if text is not None:
            file.write_text(text)
        gateway.process.popen.send_signal(signal.SIGHUP)
        gateway.process.wait_for(lambda: reloads(gateway) > before, "the reload")

    return send


def names_by_url(gateway):
    return {replica["url"]: name for name, replica in gateway.replicas().items()}


def own_warnings(gateway):
    return {each["code"]: each["message"] for each in gateway.status()["warnings"] if each["pool"] is None}


def test_a_reload_keeps_beliefs_counters_and_names(start_emulator, serve, reload):
    first, second, third, new = start_emulator(4, "--speed", 100).urls
    gateway = serve(settings([first, second, third]))
    prompts = [words(seed, 2000) for seed in range(9)]
    homes = {prompt: ask(gateway.port, prompt).replica for prompt in prompts}
    gateway.wait_until_idle()
    before = gateway.replicas()

    reload(gateway, settings([new, third, second]))

    assert names_by_url(gateway) == {second: "chat-2", third: "chat-3", new: "chat-4"}
    assert gateway.replicas()["chat-2"]["requests"] == before["chat-2"]["requests"] > 0
    assert {replica["state"] for replica in gateway.replicas().values()} == {"up"}
    for prompt, home in homes.items():
        answer = ask(gateway.port, prompt)
        assert answer.reason == "cold" if home == "chat-1" else (answer.replica, answer.reason) == (home, "warm")


@pytest.mark.parametrize("pool", ["chat", "another"])
def test_a_removed_replica_finishes_its_stream_and_is_probed_no_more(engine, start_mocks, serve, reload, connect, pool):
    successor = start_mocks(1, Exchange.reply)
    gateway = serve(settings(engine.urls, probe_interval="50ms"))
    client = connect(gateway)
    stream = open_stream(client, engine)

    def probes_of_the_removed_one_a_while_later():
        count = len(successor.engines[0].probes)
        wait_until(lambda: len(successor.engines[0].probes) > count + 10, "more probes")
        return len(engine.engines[0].probes)

    reload(gateway, settings(successor.urls, {"name": pool}, probe_interval="50ms"))

    assert call(gateway.port, chat_body()).status == 200
    assert probes_of_the_removed_one_a_while_later() == probes_of_the_removed_one_a_while_later()
    assert ends_whole(client, stream)
    assert list(names_by_url(gateway)) == successor.urls


def test_no_request_fails_while_reloads_replace_every_replica(start_mocks, serve, reload):
    fleet = start_mocks([["a"], ["b"]] * 2, lambda exchange: exchange.reply(exchange.engine.models))
    gateway = serve(settings(fleet.urls[:2], threads=2))
    done = threading.Event()

    def send_until_done(model):
        replies = set()
        while not done.wait(0.001):
            replies.add(call(gateway.port, chat_body(model=model)).body)
        return [json.loads(body) for body in replies]

    with ThreadPoolExecutor(2) as pool:
        senders = [pool.submit(send_until_done, model) for model in "ab"]
        try:
            for urls in [fleet.urls[2:], fleet.urls[:2]] * 10:
                sent = sum(fleet.request_counts())
                reload(gateway, settings(urls, threads=2))
                wait_until(lambda sent=sent: sum(fleet.request_counts()) > sent + 10, "more requests")
        finally:
            done.set()

    assert [sender.result() for sender in senders] == [[["a"]], [["b"]]]
    gateway.wait_until_idle()
    assert set(names_by_url(gateway)) == set(fleet.urls[:2])


def test_the_policy_and_the_key_change(start_mocks, serve, reload):
    fleet = start_mocks(1, Exchange.reply)
    gateway = serve(settings(fleet.urls, {"api_key_env": "OLD_KEY"}), OLD_KEY="old", NEW_KEY="new")
    old, new = ([("Authorization", f"Bearer {key}")] for key in ("old", "new"))
    call(gateway.port, chat_body(), headers=old)

    reload(gateway, settings(fleet.urls, {"api_key_env": "NEW_KEY", "policy": "round-robin"}))

    assert call(gateway.port, chat_body(), headers=old).status == 401
    assert call(gateway.port, chat_body(), headers=new).header("x-warmroute-reason") == "round-robin"
    engine = fleet.engines[0]
    assert [request.header("authorization") for request in engine.requests] == ["Bearer old", "Bearer new"]
    wait_until(lambda: engine.probes[-1].header("authorization") == "Bearer new", "a probe with the new key")
    assert gateway.replicas()["chat-1"]["requests"] == 2


def test_new_limits_apply_and_let_a_queued_request_through(engine, serve, reload, hold, connect):
    gateway = serve(settings(engine.urls, {"max_in_flight": 1}))
    hold(gateway, engine, chat_body())
    queued = connect(gateway)
    queued.send(chat_body())
    wait_until(lambda: gateway.status()["pools"][0]["queued"], "the request waited")

    reload(gateway, settings(engine.urls, {"max_in_flight": 2}, limits={"body_size": "1KiB"}))

    engine.next().reply()
    assert queued.read_reply().status == 200
    assert call(gateway.port, chat_body("word " * 1000)).status == 413


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "the file is empty"),
        (settings(["http://127.0.0.1:1"], {"polcy": "random"}), 'did you mean "policy"'),
        (settings(["http://127.0.0.1:1"], access_log="/"), "access_log"),
    ],
)
def test_a_bad_file_changes_nothing_and_says_why(engine, serve, reload, text, cause):
    gateway = serve(settings(engine.urls))

    reload(gateway, text)

    assert list(names_by_url(gateway)) == engine.urls
    assert cause in own_warnings(gateway)["reload_refused"]
    assert cause in gateway.process.log()
    reload(gateway, settings(engine.urls))
    assert own_warnings(gateway) == {}


def test_settings_that_need_a_restart_are_named_and_the_rest_applies(engine, serve, reload):
    gateway = serve(settings(engine.urls, threads=1))

    for _ in range(2):
        reload(gateway, settings(engine.urls, {"policy": "random"}, threads=2))
        assert own_warnings(gateway)["restart_needed"].endswith(": threads")
    assert gateway.status()["pools"][0]["policy"] == "random"


@pytest.mark.parametrize("way", ["in place", "rename", "config map"])
def test_a_changed_file_is_noticed(engine, start_gateway, file, tmp_path, way):
    def publish(version, text):
        if way == "in place":
            file.write_text(text)
        elif way == "rename":
            (tmp_path / "new").write_text(text)
            (tmp_path / "new").replace(file)
        else:
            (tmp_path / version).mkdir()
            (tmp_path / version / file.name).write_text(text)
            (tmp_path / "..new").symlink_to(version)
            (tmp_path / "..new").replace(tmp_path / "..data")

    if way == "config map":
        file.symlink_to(f"..data/{file.name}")
    publish("1", settings(engine.urls, {"policy": "auto"}))
    gateway = start_gateway([], "--config", file)

    publish("2", settings(engine.urls, {"policy": "random"}))

    gateway.process.wait_for(lambda: gateway.status()["pools"][0]["policy"] == "random", "the reload")


def test_a_file_is_not_read_while_it_is_being_written(engine, serve, file):
    gateway = serve(settings(engine.urls))

    with file.open("w") as writer:
        for _ in range(30):
            print("# more to come", file=writer, flush=True)
            time.sleep(0.05)
        writer.write(settings(engine.urls))

    gateway.process.wait_for(lambda: reloads(gateway, outcome="applied"), "the reload")
    assert reloads(gateway) == 1


@pytest.mark.parametrize("text", [None, "broken: ["])
def test_sighup_reopens_the_access_log(engine, serve, reload, tmp_path, text):
    log = tmp_path / "access.log"
    gateway = serve(settings(engine.urls, access_log=str(log)))
    log.rename(tmp_path / "rotated")

    reload(gateway, text)
    call(gateway.port, path="/v1/models")

    assert json.loads(wait_until(log.read_text, "a line"))["path"] == "/v1/models"
    assert (tmp_path / "rotated").read_text() == ""


def admin(gateway, method, path="", body=None, token=TOKEN["WARMROUTE_ADMIN_TOKEN"]):
    with closing(http.client.HTTPConnection(HOST, gateway.admin_port, timeout=PATIENCE_S)) as connection:
        headers = {"Authorization": f"Bearer {token}"}
        connection.request(method, f"/api/replicas{path}", None if body is None else json.dumps(body), headers)
        reply = connection.getresponse()
        text = reply.read()
        return reply.status, json.loads(text) if text.startswith(b"{") else text


def test_replicas_are_added_drained_resumed_and_removed(start_mocks, serve):
    fleet = start_mocks(2, Exchange.reply)
    gateway = serve(settings(fleet.urls[:1], {"policy": "round-robin"}))

    def serving():
        return {call(gateway.port, chat_body()).header("x-warmroute-replica") for _ in range(4)}

    status, added = admin(gateway, "POST", body={"url": fleet.urls[1]})
    assert (status, added["name"], added["pool"]) == (201, "chat-2", "chat")
    wait_until(lambda: admin(gateway, "GET", "/chat-2")[1]["state"] == "up", "its probe")
    assert serving() == {"chat-1", "chat-2"}
    assert admin(gateway, "POST", "/chat-1/drain")[1]["membership"] == "draining"
    assert serving() == {"chat-2"}
    assert admin(gateway, "POST", "/chat-1/resume")[1]["membership"] == "active"
    assert serving() == {"chat-1", "chat-2"}
    assert admin(gateway, "DELETE", "/chat-2")[1]["membership"] == "removed"
    assert serving() == {"chat-1"}
    assert admin(gateway, "GET", "/chat-2")[0] == 404


@pytest.mark.parametrize("change", ["added", "resumed", "reloaded"])
def test_a_replica_that_joins_takes_a_queued_request(start_mocks, serve, reload, hold, connect, change):
    fleet = start_mocks(2)
    pool = {"max_in_flight": 1}
    gateway = serve(settings(fleet.urls if change == "resumed" else fleet.urls[:1], pool, probe_interval="1h"))
    if change == "resumed":
        wait_until(lambda: gateway.replicas()["chat-2"]["state"] == "up", "its probe")
        admin(gateway, "POST", "/chat-2/drain")
    hold(gateway, fleet, chat_body())
    connect(gateway).send(chat_body())
    wait_until(lambda: gateway.status()["pools"][0]["queued"], "the request waited")

    if change == "added":
        admin(gateway, "POST", body={"url": fleet.urls[1]})
    elif change == "resumed":
        admin(gateway, "POST", "/chat-2/resume")
    else:
        reload(gateway, settings(fleet.urls, pool, probe_interval="1h"))

    assert fleet.next().engine is fleet.engines[1]


def test_the_index_stays_within_a_lowered_limit_while_replicas_come_and_go(start_mocks, serve, reload, connect):
    urls = start_mocks(3, Exchange.reply).urls
    gateway = serve(settings(urls))
    client = connect(gateway)
    sizes = []

    for turn in range(5):
        for seed in range(60):
            assert client.call(chat_body(words(turn * 60 + seed, 4000))).status == 200
        sizes.append(gateway.metrics().total("warmroute_index_bytes"))
        reload(gateway, settings([urls[turn % 3], urls[(turn + 1) % 3]], limits={"index_size": "16KiB"}))

    assert sizes[0] > 16 * 1024 >= max(sizes[1:]) > 0


def test_changes_by_hand_outlast_a_reload(start_mocks, serve, reload):
    drained, removed, added, new = start_mocks(4).urls
    gateway = serve(settings([drained, removed]))
    admin(gateway, "POST", "/chat-1/drain")
    admin(gateway, "DELETE", "/chat-2")
    admin(gateway, "POST", body={"url": added, "name": "spare"})

    for _ in range(2):
        reload(gateway, settings([drained, removed, {"url": new, "name": "new"}]))
        assert names_by_url(gateway) == {drained: "chat-1", added: "spare", new: "new"}
    assert gateway.replicas()["chat-1"]["membership"] == "draining"

    reload(gateway, settings([drained, added]))
    reload(gateway, settings([drained, removed]))
    assert set(names_by_url(gateway)) == {drained, removed}


def test_wrong_calls_change_nothing(engine, serve):
    gateway = serve(settings(engine.urls))
    url = unused_url()
    calls = [
        (400, "POST", "", []),
        (400, "POST", "", {"url": 1}),
        (400, "POST", "", {"url": "gpu1"}),
        (400, "POST", "", {"url": url, "nmae": "a"}),
        (400, "POST", "", {"url": url, "name": "a\r\nb"}),
        (409, "POST", "", {"url": url, "name": "chat-1"}),
        (409, "POST", "", {"url": url, "pool": "other"}),
        (409, "POST", "", {"url": engine.urls[0]}),
        (409, "POST", "", {"url": gateway.url}),
        (409, "DELETE", "/chat-1", None),
        (404, "POST", "/nobody/drain", None),
        (405, "GET", "/chat-1/drain", None),
    ]

    assert [admin(gateway, *request)[0] for _, *request in calls] == [status for status, *_ in calls]
    assert admin(gateway, "POST", "/chat-1/drain", token="wrong")[0] == 401
    assert [(name, each["membership"]) for name, each in gateway.replicas().items()] == [("chat-1", "active")]


def start_drain(port, *arguments, env=TOKEN):
    command = [binary(), "drain", "--admin", f"{HOST}:{port}", *arguments]
    return subprocess.Popen(command, env=environment(env), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_drain_waits_for_the_replicas_requests(engine, serve, connect):
    gateway = serve(settings(engine.urls))
    client = connect(gateway)
    stream = open_stream(client, engine)

    drain = start_drain(gateway.admin_port, "chat-1", "--wait", "--json")
    wait_until(lambda: gateway.replicas()["chat-1"]["membership"] == "draining", "the drain")
    with pytest.raises(subprocess.TimeoutExpired):
        drain.wait(0.5)
    assert ends_whole(client, stream)

    assert json.loads(drain.communicate(timeout=PATIENCE_S)[0])["in_flight"] == 0
    assert drain.returncode == 0


@pytest.mark.parametrize(("membership", "code"), [("removed", 0), ("draining", 1)])
def test_drain_takes_a_vanished_replica_for_idle_only_if_it_was_removed(start_mocks, membership, code):
    answers = [({"membership": each, "in_flight": 1}, 200) for each in ("draining", membership)] + [({}, 404)]
    (gateway,) = start_mocks(1, lambda exchange: exchange.reply(*answers.pop(0))).engines

    drain = start_drain(gateway.port, "chat-1", "--wait")

    assert ("has 0 in flight" in drain.communicate(timeout=PATIENCE_S)[0]) == (code == 0)
    assert (drain.returncode, answers) == (code, [])


def test_drain_says_why_it_cannot(engine, serve):
    port = serve(settings(engine.urls)).admin_port

    for drain, code, cause in [
        (start_drain(port, "nobody"), 1, "No replica has that name"),
        (start_drain(port, "chat-1", env={}), 1, "WARMROUTE_ADMIN_TOKEN"),
        (start_drain(free_port(), "chat-1"), 1, "--admin"),
        (start_drain(port), 2, "NAME"),
    ]:
        assert cause in drain.communicate(timeout=PATIENCE_S)[1]
        assert drain.returncode == code
