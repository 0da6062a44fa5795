"""Shared state through real Redis servers with TLS, and in cluster mode."""

import json
import subprocess
from dataclasses import dataclass

import pytest

from harness import tls
from harness.client import call
from harness.ports import HOST, free_port, is_listening
from harness.processes import Process, process, wait_until
from harness.redis import program

ENV = {"WARMROUTE_ADMIN_TOKEN": "token-of-the-admin"}
ADMIN = [("Authorization", "Bearer token-of-the-admin")]


@dataclass
class Node:
    process: Process
    port: int
    bus_port: int
    client_flags: list

    def call(self, *words):
        command = [program("redis-cli"), "-h", HOST, "-p", self.port, *self.client_flags, *words]
        return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def ca(tmp_path):
    return tls.Authority(tmp_path, "ca")


@pytest.fixture
def start_node(stack, tmp_path, ca):
    def start(*flags, identity=None, cluster=False):
        port, bus_port = free_port(), free_port()
        listen, client_flags = ["--port", port], []
        if identity:
            listen = ["--port", 0, "--tls-port", port, "--tls-ca-cert-file", ca.file, "--tls-auth-clients", "no"]
            listen += ["--tls-cert-file", identity.cert_file, "--tls-key-file", identity.key_file]
            listen += ["--tls-cluster", "yes", "--tls-replication", "yes"]
            client_flags = ["--tls", "--cacert", ca.file]
        if cluster:
            listen += ["--cluster-enabled", "yes", "--cluster-port", bus_port, "--cluster-config-file", f"{port}.conf"]
        command = [program("redis-server"), "--bind", HOST, "--dir", tmp_path, "--save", "", *listen, *flags]
        running = stack.enter_context(process(command))
        running.wait_for(lambda: is_listening(port), "Redis listened")
        return Node(running, port, bus_port, client_flags)

    return start


@pytest.fixture
def start_sharing(start_gateway, engine):
    def start(url, **tls_settings):
        shared = {"redis": url} | ({"tls": tls_settings} if tls_settings else {})
        return start_gateway(engine.urls, "--threads", 1, config=json.dumps({"shared_state": shared}), env=ENV)

    return start


def assert_they_share(one, other, action="drain"):
    def sharing(gateway):
        return gateway.status()["shared_state"]

    wait_until(lambda: all((sharing(g)["state"], sharing(g)["gateways"]) == ("up", 2) for g in (one, other)), "both")
    wanted = call(one.admin_port, {}, f"/api/replicas/default-1/{action}", ADMIN).json()["membership"]
    wait_until(lambda: other.replicas()["default-1"]["membership"] == wanted, "the order to arrive")


def trouble(gateway):
    def message():
        return next((w["message"] for w in gateway.status()["warnings"] if w["code"] == "shared_state_down"), None)

    return wait_until(message, "the warning")


def test_gateways_share_over_tls_with_client_certificates(ca, start_node, start_sharing, engine, connect):
    node = start_node("--tls-auth-clients", "yes", identity=ca.issue("redis"))
    own = ca.issue("gateway")
    settings = {"ca_file": ca.file, "cert_file": own.cert_file, "key_file": own.key_file}
    one, other = (start_sharing(f"rediss://{HOST}:{node.port}", **settings) for _ in range(2))

    engine.open_stream(connect(one))

    wait_until(lambda: other.replicas()["default-1"]["in_flight_elsewhere"] == 1, "the load to be shared")
    assert_they_share(one, other)


def test_a_redis_that_cannot_be_trusted_is_explained(ca, start_node, start_sharing):
    right, wrong = start_node(identity=ca.issue("redis")), start_node(identity=ca.issue("other", "DNS:other.invalid"))

    assert "shared_state.tls.ca_file" in trouble(start_sharing(f"rediss://{HOST}:{right.port}"))
    assert "write rediss://" in trouble(start_sharing(f"redis://{HOST}:{right.port}"))
    assert f"is not for {HOST}" in trouble(start_sharing(f"rediss://{HOST}:{wrong.port}", ca_file=ca.file))
    assert_they_share(*(start_sharing(f"rediss://{HOST}:{wrong.port}", verify=False) for _ in range(2)))


def join(nodes):
    for node in nodes[1:]:
        node.call("CLUSTER", "MEET", HOST, nodes[0].port, nodes[0].bus_port)

    def has_met_all(node):
        known = node.call("CLUSTER", "NODES")
        return known.count("master") == len(nodes) and "cluster_state:ok" in node.call("CLUSTER", "INFO")

    wait_until(lambda: all(map(has_met_all, nodes)), "the cluster")


@pytest.mark.parametrize("secure", [False, True])
def test_gateways_find_their_keys_in_a_cluster_and_follow_a_fail_over(ca, start_node, start_sharing, secure):
    # The nodes tell of each other by address, which this certificate lacks.
    identity = ca.issue("redis", "DNS:localhost") if secure else None
    nodes = [start_node("--repl-diskless-sync-delay", 0, identity=identity, cluster=True) for _ in range(3)]
    owner, bystander, heir = nodes
    slot = int(owner.call("CLUSTER", "KEYSLOT", "default"))
    owner.call("CLUSTER", "ADDSLOTSRANGE", slot, 16383)
    bystander.call("CLUSTER", "ADDSLOTSRANGE", 0, slot - 1)
    join(nodes)
    assert heir.call("CLUSTER", "REPLICATE", owner.call("CLUSTER", "MYID")) == "OK"
    wait_until(
        lambda: all(
            str(heir.port) in each.call("CLUSTER", "REPLICAS", owner.call("CLUSTER", "MYID")) for each in nodes
        ),
        "the replica",
    )
    wait_until(lambda: "master_link_status:up" in heir.call("INFO"), "the replication")
    host, settings = ("rediss://localhost", {"ca_file": ca.file}) if secure else (f"redis://{HOST}", {})
    one, other = (start_sharing(f"{host}:{seed.port}", **settings) for seed in (owner, bystander))

    assert_they_share(one, other)
    assert "warmroute:1:{default}:records" in owner.call("KEYS", "*")

    owner.process.stop()
    assert heir.call("CLUSTER", "FAILOVER", "TAKEOVER") == "OK"
    assert_they_share(one, other, "resume")


def test_gateways_follow_their_slot_to_another_node(start_node, start_sharing):
    source, target = nodes = [start_node(cluster=True) for _ in range(2)]
    source.call("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    join(nodes)
    one, other = (start_sharing(f"redis://{HOST}:{source.port}") for _ in range(2))
    assert_they_share(one, other)
    slot = source.call("CLUSTER", "KEYSLOT", "default")
    source_id, target_id = (each.call("CLUSTER", "MYID") for each in nodes)

    target.call("CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
    source.call("CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
    keys = source.call("CLUSTER", "GETKEYSINSLOT", slot, 100).split()
    assert source.call("MIGRATE", HOST, target.port, "", 0, 20_000, "KEYS", *keys) == "OK"
    assert [each.call("CLUSTER", "SETSLOT", slot, "NODE", target_id) for each in (target, source)] == ["OK", "OK"]

    assert_they_share(one, other, "resume")
