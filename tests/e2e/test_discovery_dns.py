"""Pools that follow a DNS name. The gateway gets a hosts file of its own, and asks no name server."""

import json
import os
import shlex
import subprocess

import pytest

from harness.chat import ask, words
from harness.discovery import memberships, wait_for_no_warning, wait_for_replicas, wait_for_warning
from harness.ports import free_port
from harness.processes import binary, process, wait_until

NAME = "engines.test"


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def start_engine(stack, port):
    program = binary()
    return lambda host: stack.enter_context(
        process([program, "emulate", "--listen", f"{host}:{port}", "--replicas", 1])
    )


@pytest.fixture
def set_addresses(tmp_path):
    def write(*addresses):
        # In one write and in place: a mount stays with the file, and half of it would be another answer.
        with (tmp_path / "hosts").open("r+") as file:
            file.write("".join(f"{address} {NAME}\n" for address in addresses).ljust(200) + "\n")

    (tmp_path / "hosts").touch()
    return write


@pytest.fixture
def start(start_gateway, start_engine, set_addresses, tmp_path, monkeypatch):
    allowed = subprocess.run(["unshare", "--map-root-user", "--mount", "true"]).returncode == 0
    if not allowed and "ALL_TESTS" not in os.environ:
        pytest.skip("this system allows no user namespaces, as in a chroot or a container")
    (tmp_path / "nsswitch.conf").write_text("hosts: files\n")
    mounts = [f"mount --bind {shlex.quote(str(tmp_path / name))} /etc/{name}" for name in ("hosts", "nsswitch.conf")]
    inside = " && ".join([*mounts, f'exec {shlex.quote(str(binary()))} "$@"'])
    wrapper = tmp_path / "warmroute"
    wrapper.write_text(f'#!/bin/sh\nexec unshare --map-root-user --mount sh -c {shlex.quote(inside)} sh "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("WARMROUTE_BINARY", str(wrapper))
    return lambda *flags, **options: start_gateway(
        (), "--probe-interval", "50ms", *flags, env={"RESOLV_MULTI": "on"}, **options
    )


def test_addresses_of_both_families_come_and_go(start, start_engine, set_addresses, port):
    for host in ("127.0.0.2", "[::1]"):
        start_engine(host)
    set_addresses("127.0.0.2")
    gateway = start("--dns", f"http://{NAME}:{port}")
    prompt = words("dns", 2000)
    assert ask(gateway.port, prompt).replica == "default-127.0.0.2"

    set_addresses("::1", "127.0.0.2")
    wait_for_replicas(gateway, "default-127.0.0.2", "default---1")
    gateway.wait_until_all_usable()
    again = ask(gateway.port, prompt)
    assert (again.replica, again.expected_cached_tokens > 1000) == ("default-127.0.0.2", True)

    set_addresses("::1")
    wait_for_replicas(gateway, "default---1")
    assert ask(gateway.port, prompt).replica == "default---1"


def test_a_name_that_does_not_resolve_keeps_its_replicas_until_they_stop(start, start_engine, set_addresses, port):
    engine = start_engine("127.0.0.2")
    gateway = start(config=json.dumps({"pools": [{"name": "chat", "dns": f"http://{NAME}:{port}"}]}), ready=False)
    wait_for_warning(gateway, f"DNS name {NAME}: it does not resolve")
    assert (gateway.is_ready(), memberships(gateway)) == (False, {})

    set_addresses("127.0.0.2")
    wait_until(gateway.is_ready, "readiness")
    wait_for_no_warning(gateway)

    set_addresses()
    wait_for_warning(gateway, "the pool keeps the replicas that it has")
    assert ask(gateway.port, "Hello").replica == "chat-127.0.0.2"

    engine.stop()
    wait_for_replicas(gateway)
