"""Discovery on a real kube-apiserver, with the settings, the service account and the rights that the chart installs."""

import json
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness.chat import ask, chat_body, words
from harness.client import Client
from harness.discovery import memberships, wait_for_no_warning, wait_for_replicas, wait_for_warning
from harness.kubernetes import Cluster, cluster, slices_path
from harness.ports import free_port
from harness.processes import ROOT, gateway, wait_until

ACCOUNT = "warmroute"
PROMPT = words("kubernetes", 2000)


@pytest.fixture(scope="module")
def kube():
    with cluster() as started:
        yield started


@dataclass
class Release:
    kube: Cluster
    stack: ExitStack
    namespace: str
    port: int  # of every engine
    credentials: Path | None = None

    def install(self, rbac=True, **service):
        pool = {"name": "chat", "kubernetes": {"service": "vllm", **service}}
        values = {"image": {"repository": "local/warmroute"}, "settings": {"pools": [pool]}, "rbac": {"create": rbac}}
        command = ["upgrade", "--install", ACCOUNT, ROOT / "deploy/helm/warmroute", "-n", self.namespace, "--values=-"]
        done = self.kube.run("helm", *command, stdin=json.dumps(values))
        assert done.returncode == 0, done.stderr
        self.credentials = self.credentials or self.kube.pod_credentials(self.namespace, ACCOUNT)

    def serve(self):
        """As its pod would, except that the credentials lie in another folder."""
        mounted = self.kube.call("GET", f"/api/v1/namespaces/{self.namespace}/configmaps/{ACCOUNT}")["data"]
        files = {"token_file": str(self.credentials / "token"), "ca_file": str(self.credentials / "ca.crt")}
        settings = f"{mounted['gateway.yaml']}\nkubernetes: {json.dumps(files)}\n"
        return self.stack.enter_context(gateway(config=settings, env=self.kube.pod_environment(), ready=False))

    def start_engines(self, *pods):
        for pod in pods:
            self.stack.enter_context(self.kube.engine(pod, self.port))

    def put(self, *endpoints, **options):
        self.kube.put_slice(self.namespace, "vllm", endpoints, self.port, **options)


@pytest.fixture
def release(kube, stack):
    return Release(kube, stack, kube.namespace(), free_port())


def test_a_rollout_cuts_no_stream_and_no_belief_outlives_its_pod(kube, release, stack):
    release.install()
    release.start_engines(1, 2)
    release.put(kube.endpoint(1), kube.endpoint(2, ready=False))
    kube.put_slice(release.namespace, "another-service", [kube.endpoint(3)], release.port)
    front = release.serve()
    wait_for_replicas(front, "engine-1")
    front.wait_until_all_usable()
    ask(front.port, PROMPT)
    assert ask(front.port, PROMPT).expected_cached_tokens > 1000

    release.put(kube.endpoint(1, name="reborn"))
    wait_for_replicas(front, "reborn")
    assert ask(front.port, PROMPT).expected_cached_tokens == 0

    client = stack.enter_context(closing(Client(front.port)))
    client.send(chat_body(model="emulated", stream=True, max_tokens=20_000))
    assert client.read_head().header("x-warmroute-replica") == "reborn"
    release.put(kube.endpoint(1, name="reborn", ready=False, terminating=True), kube.endpoint(2))
    wait_for_replicas(front, "engine-2", reborn="draining")
    assert ask(front.port, PROMPT).replica == "engine-2"
    release.put(kube.endpoint(2))
    wait_for_replicas(front, "engine-2", reborn="removed")
    assert all(b'"error"' not in client.read_through() for _ in range(20))
    assert front.replicas()["reborn"]["in_flight"] == 1
    client.close()

    kube.delete_slice(release.namespace, "vllm")
    wait_for_replicas(front)
    assert not front.is_ready()


def test_a_service_in_another_namespace_is_listed_page_by_page(kube, release):
    engines = kube.namespace()
    release.install(namespace=engines, port="http")
    names = [f"pod-{number}" for number in range(55)]
    for name in names:
        ports = {"http": free_port(), "metrics": release.port}
        kube.put_slice(engines, "vllm", [kube.endpoint(1, name=name)], ports, name=name)
    wait_for_replicas(release.serve(), *names)


def test_a_missing_role_is_named_and_takes_effect_once_it_is_there(kube, release):
    release.install(rbac=False)
    release.put(kube.endpoint(1))
    front = release.serve()
    wait_for_warning(front, "resources: [endpointslices], verbs: [list, watch]")
    wait_for_warning(front, f"system:serviceaccount:{release.namespace}:{ACCOUNT}")
    assert memberships(front) == {}

    release.install()
    wait_for_replicas(front, "engine-1")
    wait_for_no_warning(front)


def test_it_outlasts_its_token_and_a_restart_of_the_api_server(kube, release):
    release.install()
    # A token ends with the object that it is bound to, which spares the test its lifetime of ten minutes.
    home = f"/api/v1/namespaces/{release.namespace}"
    kube.call("POST", f"{home}/secrets", {"metadata": {"name": "anchor"}})
    request = {"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": "anchor"}}}
    old_token = kube.call("POST", f"{home}/serviceaccounts/{ACCOUNT}/token", request)["status"]["token"]
    (release.credentials / "token").write_text(old_token)
    release.start_engines(1)
    release.put(kube.endpoint(1))
    front = release.serve()
    wait_until(front.is_ready, "readiness")
    ask(front.port, PROMPT)

    (release.credentials / "next").write_text(kube.token(release.namespace, ACCOUNT))
    (release.credentials / "next").replace(release.credentials / "token")
    kube.call("DELETE", f"{home}/secrets/anchor")
    kube.stop()
    try:
        wait_for_warning(front, "no answer from the API server")
        assert ask(front.port, PROMPT).replica == "engine-1"
    finally:
        kube.start()
    assert kube.request("GET", slices_path(release.namespace), token=old_token)[0] == 401

    wait_for_no_warning(front)
    release.put(kube.endpoint(1), kube.endpoint(2))
    wait_for_replicas(front, "engine-1", "engine-2")
    assert ask(front.port, PROMPT).expected_cached_tokens > 1000
