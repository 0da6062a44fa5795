"""The admin port with TLS, and how commands find an admin port."""

import json
import socket
import subprocess
from contextlib import closing

import pytest

from harness import processes, tls
from harness.client import Client
from harness.ports import HOST
from harness.processes import PATIENCE_S, wait_until

TOKEN = {"WARMROUTE_ADMIN_TOKEN": "token-of-the-admin"}


def run(*arguments, **variables):
    command = [processes.binary(), *arguments]
    env = processes.environment(TOKEN | variables)
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE_S)


@pytest.fixture
def ca(tmp_path):
    return tls.Authority(tmp_path, "ca")


@pytest.fixture
def secure(start_gateway, engine, ca):
    identity = ca.issue("admin")
    flags = ("--admin-tls-cert-file", identity.cert_file, "--admin-tls-key-file", identity.key_file)
    started = start_gateway(engine.urls, *flags, env=TOKEN, ready=False)
    # The ports listen before the files are read.
    started.process.wait_for(lambda: "serving on" in started.process.log(), "the gateway served")
    return started


def test_commands_reach_an_admin_port_with_tls(secure, ca):
    address = f"{HOST}:{secure.admin_port}"

    assert json.loads(run("status", "--json", "--admin", address, "--ca-file", ca.file).stdout)["pools"]
    drained = run("drain", "default-1", "--wait", WARMROUTE_ADMIN=f"https://{address}", WARMROUTE_ADMIN_CA_FILE=ca.file)
    assert "gets no new requests" in drained.stdout
    assert "https://HOST:PORT if it has TLS" in run("status", "--admin", address).stderr
    untrusted = run("status", "--admin", f"https://{address}")
    assert (untrusted.returncode, "--ca-file" in untrusted.stderr) == (1, True)


def test_a_renewed_certificate_is_served(secure, ca):
    ca.issue("admin", "DNS:renewed.invalid")

    def refuses_the_name():
        return run("status", "--admin", str(secure.admin_port), "--ca-file", ca.file).returncode == 1

    wait_until(refuses_the_name, "the new certificate")
    with socket.create_connection((HOST, secure.admin_port), PATIENCE_S) as plain:
        ca.client_context().wrap_socket(plain, server_hostname="renewed.invalid").close()


def test_silent_connections_make_way(stack, secure, ca):
    silent = [stack.enter_context(socket.create_connection((HOST, secure.admin_port), PATIENCE_S)) for _ in range(128)]

    with closing(Client(secure.admin_port, tls=ca.client_context())) as client:
        assert client.call(path="/healthz", headers=[("Authorization", "Bearer token-of-the-admin")]).status == 200
    assert silent[0].recv(1) == b""


@pytest.mark.parametrize("form", ["{}", HOST + ":{}", "0.0.0.0:{}", "http://" + HOST + ":{}/"])
def test_commands_obey_the_variable(gateway, form):
    variable = {"WARMROUTE_ADMIN": form.format(gateway.admin_port)}
    assert f"at {HOST}:{gateway.admin_port} is ready" in run("status", **variable).stdout
    assert "No recent request" in run("explain", "nothing", **variable).stderr


def test_the_flag_beats_the_variable_and_a_bad_one_is_named(gateway):
    assert run("status", "--admin", str(gateway.admin_port), WARMROUTE_ADMIN="no port").returncode == 0
    refused = run("status", WARMROUTE_ADMIN="no port")
    assert (refused.returncode, refused.stderr.startswith("WARMROUTE_ADMIN: ")) == (2, True)
