"""The Helm chart, installed by helm on a real API server. With no nodes, Pods are admitted but never run."""

import base64
import http.client
import json
import socket
import ssl
import subprocess
from contextlib import closing
from dataclasses import dataclass

import pytest

from harness.kubernetes import Cluster, cluster, slices_path
from harness.ports import HOST, free_port, free_ports
from harness.processes import PATIENCE_S, ROOT, binary, emulator, environment, gateway, process, unused_url, wait_until

CHART = ROOT / "deploy" / "helm" / "warmroute"
RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}
IMAGE = {"image": {"repository": "local/warmroute"}}
FIXED_POOL = {"name": "chat", "backends": ["http://127.0.0.1:8000"]}
ADMIN_TOKEN = {"adminToken": {"existingSecret": "admin"}}
PICKER = {"listen": "0.0.0.0:9002"}
APIS = {
    "deployments": "apis/apps/v1",
    "poddisruptionbudgets": "apis/policy/v1",
    "roles": "apis/rbac.authorization.k8s.io/v1",
    "servicemonitors": "apis/monitoring.coreos.com/v1",
    "scaledobjects": "apis/keda.sh/v1alpha1",
}


def with_settings(**settings):
    return {"settings": {"pools": [FIXED_POOL], **settings}}


def watching(*namespaces):
    """One pool for each namespace; None is the release's own."""
    sources = [{"service": f"vllm-{n}"} | ({"namespace": each} if each else {}) for n, each in enumerate(namespaces)]
    return with_settings(pools=[{"name": source["service"], "kubernetes": source} for source in sources])


def everything(engines_namespace):
    pools = [
        {"name": "chat", "kubernetes": {"service": "vllm", "namespace": engines_namespace}, "api_key_env": "KEY"},
        {"name": "batch", "dns": "http://localhost:8000"},
    ]
    return {
        **ADMIN_TOKEN,
        **with_settings(
            pools=pools,
            limits={"stored_responses": 20_000_000},  # Helm holds this as a float, and must not write 2e+07
            shared_state={"redis": "redis://127.0.0.1:6379", "secret_env": "SHARED"},
            endpoint_picker={"listen": "0.0.0.0:9002"},
        ),
        "image": {"repository": "local/warmroute", "tag": "7", "pullSecrets": ["registry"]},
        "replicaCount": 3,
        "secretEnv": {name: {"existingSecret": "keys", "key": name.lower()} for name in ("KEY", "SHARED")},
        "secretFiles": ["gateway.tls"],
        "service": {"type": "LoadBalancer", "annotations": {"note": "a: b"}},
        "podDisruptionBudget": {"maxUnavailable": "34%"},
        "podLabels": {"team": "ml", "app.kubernetes.io/name": "would-break-the-selector"},
        "nodeSelector": {"pool": "cpu"},
        "tolerations": [{"operator": "Exists"}],
        "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
        "engineAutoscaling": {
            "prometheusUrl": "http://prometheus:9090",
            "pools": {"chat": {"deployment": "vllm", "minReplicas": 2, "maxReplicas": 16}},
        },
    }


@dataclass
class Release:
    kube: Cluster
    namespace: str
    name: str = "warmroute"

    def install(self, values, *flags):
        """Installs or upgrades, and returns what helm printed."""
        command = ["upgrade", "--install", self.name, CHART, "--namespace", self.namespace, "--values=-", *flags]
        done = self.kube.run("helm", *command, stdin=json.dumps(IMAGE | values))
        assert done.returncode == 0, done.stderr
        return done.stdout

    def all(self, resource, namespace=None):
        path = f"/{APIS.get(resource, 'api/v1')}/namespaces/{namespace or self.namespace}/{resource}"
        return {item["metadata"]["name"]: item for item in self.kube.call("GET", path)["items"]}

    def only(self, resource, namespace=None):
        (found,) = self.all(resource, namespace).values()
        return found

    def pod(self):
        return self.only("deployments")["spec"]["template"]

    def settings_text(self):
        return self.only("configmaps")["data"]["gateway.yaml"]

    def admit(self, pod):
        pod["metadata"]["name"] = "trial"
        return self.kube.request("POST", f"/api/v1/namespaces/{self.namespace}/pods?dryRun=All", pod)

    def rights(self, account, namespace):
        """What the API server says that the account may do there."""
        review = {"spec": {"namespace": namespace}}
        token = self.kube.token(self.namespace, account)
        _, answer = self.kube.request("POST", "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", review, token)
        return {
            (verb, group, resource)
            for rule in answer["status"]["resourceRules"]
            for verb in rule["verbs"]
            for group in rule["apiGroups"]
            for resource in rule["resources"]
        }


@pytest.fixture(scope="module")
def kube():
    with cluster() as started:
        define(started, "monitoring.coreos.com", "v1", "ServiceMonitor")
        define(started, "keda.sh", "v1alpha1", "ScaledObject")
        yield started


def define(kube, group, version, kind):
    """A stand-in for the operator's own definition, which accepts any content."""
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
    }
    definition = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}
    kube.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
    wait_until(lambda: kube.request("GET", f"/apis/{group}/{version}")[0] == 200, f"{kind} to be served")


@pytest.fixture
def release(kube):
    return Release(kube, kube.namespace(RESTRICTED))


@pytest.fixture(scope="module")
def full(kube):
    """A release with every option, and the namespace of its engines."""
    installed, engines = Release(kube, kube.namespace(RESTRICTED)), kube.namespace()
    installed.install(everything(engines))
    return installed, engines


def selects(selector, resource):
    return selector.items() <= resource["metadata"]["labels"].items()


def test_lint_passes_and_the_version_is_the_gateways(kube):
    linted = kube.run("helm", "lint", "--strict", CHART, "--values=-", stdin=json.dumps(everything("engines")))
    assert linted.returncode == 0 and not linted.stderr, linted.stdout + linted.stderr
    version = subprocess.run([binary(), "--version"], capture_output=True, text=True, check=True).stdout.split()[1]
    assert f'appVersion: "{version}"' in (CHART / "Chart.yaml").read_text()


def test_the_least_install_has_no_rights_and_no_admin_service(release):
    notes = release.install(with_settings())
    assert f"http://warmroute.{release.namespace}.svc:80/v1" in notes and "WARNING" not in notes
    pod = release.pod()
    service = release.only("services")["spec"]
    assert [port["targetPort"] for port in service["ports"]] == ["http"] and selects(service["selector"], pod)
    assert selects(release.only("poddisruptionbudgets")["spec"]["selector"]["matchLabels"], pod)
    assert not release.all("roles") and not release.all("servicemonitors")

    status, admitted = release.admit(pod)
    assert status == 201, admitted
    assert [volume["name"] for volume in admitted["spec"]["volumes"]] == ["settings", "scratch"]
    assert admitted["spec"]["terminationGracePeriodSeconds"] == 310
    assert admitted["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"]


def test_the_restricted_standard_admits_the_pod_and_is_in_force(full):
    release, _ = full
    pod = release.pod()
    status, admitted = release.admit(pod)
    assert status == 201, admitted
    mounts = {mount["mountPath"] for mount in admitted["spec"]["containers"][0]["volumeMounts"]}
    assert {"/var/run/secrets/kubernetes.io/serviceaccount", "/etc/warmroute/secrets/gateway.tls"} <= mounts
    assert admitted["spec"]["nodeSelector"] == {"pool": "cpu"} and admitted["metadata"]["labels"]["team"] == "ml"

    del pod["spec"]["containers"][0]["securityContext"]["capabilities"]
    status, refusal = release.admit(pod)
    assert status == 403 and "violates PodSecurity" in refusal["message"]


def test_the_account_may_only_list_and_watch_slices_where_pools_are(kube, release):
    own, engines, unrelated = release.namespace, kube.namespace(), kube.namespace()
    kube.service_account(own, "anybody")
    needed = {(verb, "discovery.k8s.io", "endpointslices") for verb in ("list", "watch")}

    def wait_for_rights_in(*namespaces):
        def as_wanted(each):
            granted = release.rights("warmroute", each) - release.rights("anybody", each)
            return granted == (needed if each in namespaces else set())

        wait_until(lambda: all(map(as_wanted, (own, engines, unrelated))), f"rights in just {namespaces}")

    release.install(watching(None, engines, engines))
    wait_for_rights_in(own, engines)
    token = kube.token(own, "warmroute")
    assert kube.request("GET", slices_path(engines), token=token)[0] == 200
    assert kube.request("GET", f"{slices_path(engines)}?watch=1&timeoutSeconds=1", token=token)[0] == 200
    assert kube.request("GET", "/apis/discovery.k8s.io/v1/endpointslices", token=token)[0] == 403

    release.install(watching(engines))
    wait_for_rights_in(engines)


def test_releases_of_one_name_can_watch_one_namespace_and_leave_nothing(kube):
    engines = kube.namespace()
    first, second = (Release(kube, kube.namespace(), "n" * 53) for _ in range(2))
    first.install(watching(engines) | ADMIN_TOKEN)
    second.install(watching(engines) | {"serviceAccount": {"existing": "ours"}})
    assert len(first.all("roles", engines)) == 2
    assert not second.all("serviceaccounts") and second.pod()["spec"]["serviceAccountName"] == "ours"

    assert kube.run("helm", "uninstall", first.name, "--namespace", first.namespace).returncode == 0
    assert first.only("roles", engines)["metadata"]["name"].startswith(second.namespace)
    assert not any(map(first.all, ("deployments", "services", "configmaps", "serviceaccounts")))


def test_an_upgrade_replaces_pods_only_for_what_a_reload_cannot_change(release):
    release.install(with_settings())
    first = release.pod()
    release.install(with_settings(log_level="debug"))
    assert "log_level: debug" in release.settings_text() and release.pod() == first
    release.install(with_settings(threads=2))
    assert release.pod() != first
    release.install(with_settings(shutdown_delay="1500ms", drain_timeout="1h"))
    assert release.pod()["spec"]["terminationGracePeriodSeconds"] == 2 + 3600 + 5
    release.install(with_settings(shutdown_delay="2.5 seconds", drain_timeout="1h30m"))
    assert release.pod()["spec"]["terminationGracePeriodSeconds"] == 3 + 5400 + 5


def test_the_picker_speaks_tls_with_a_certificate_that_an_upgrade_keeps(release, tmp_path):
    def secret():
        return release.all("secrets")["warmroute-picker"]["data"]

    release.install(with_settings(endpoint_picker=PICKER))
    first = secret()
    release.install(with_settings(endpoint_picker=PICKER, log_level="debug"))
    assert secret() == first
    for name, content in first.items():
        (tmp_path / name).write_bytes(base64.b64decode(content))
    pod = release.pod()["spec"]
    (volume,) = (
        each["name"] for each in pod["volumes"] if each.get("secret", {}).get("secretName") == "warmroute-picker"
    )
    (folder,) = (each["mountPath"] for each in pod["containers"][0]["volumeMounts"] if each["name"] == volume)
    flags = [each.replace(folder, str(tmp_path)) for each in pod["containers"][0]["args"] if folder in each]
    trust = ssl.create_default_context(cafile=tmp_path / "tls.crt")
    trust.set_alpn_protocols(["h2"])
    port = free_port()

    with gateway([unused_url()], "--endpoint-picker", f"{HOST}:{port}", *flags, ready=False) as running:
        running.process.wait_for(lambda: "picking endpoints" in running.process.log(), "the picker")
        name = f"warmroute-picker.{release.namespace}.svc"
        with trust.wrap_socket(socket.create_connection((HOST, port), PATIENCE_S), server_hostname=name) as connection:
            assert connection.selected_alpn_protocol() == "h2"


@pytest.mark.parametrize(
    ("picker_tls", "own", "secrets", "protocol"),
    [
        ({"enabled": False}, {}, [], "kubernetes.io/h2c"),
        ({"existingSecret": "mine"}, {}, ["mine"], "http2"),
        ({}, {"tls": {"cert_file": "a", "key_file": "b"}}, [], "http2"),
    ],
)
def test_the_chart_makes_no_certificate_that_is_not_wanted(release, picker_tls, own, secrets, protocol):
    release.install({"pickerTls": picker_tls} | with_settings(endpoint_picker=PICKER | own))
    assert "warmroute-picker" not in release.all("secrets")
    assert [each["secret"]["secretName"] for each in release.pod()["spec"]["volumes"] if "secret" in each] == secrets
    assert release.all("services")["warmroute-picker"]["spec"]["ports"][0]["appProtocol"] == protocol


def test_probes_follow_the_admin_ports_tls(release):
    release.install(with_settings(admin_tls={"cert_file": "a", "key_file": "b"}))
    (container,) = release.pod()["spec"]["containers"]
    assert {container[f"{kind}Probe"]["httpGet"]["scheme"] for kind in ("startup", "liveness", "readiness")} == {
        "HTTPS"
    }


def test_a_settings_file_arrives_unchanged(release, tmp_path):
    text = "# café {{ .Release.Name }}\ndrain_timeout: 20s\npools:\n  - {name: z, kubernetes: {service: vllm}}\n"
    (tmp_path / "gateway.yaml").write_text(text)
    notes = release.install({"replicaCount": 2}, f"--set-file=settings={tmp_path}/gateway.yaml")
    assert release.settings_text() == text
    assert release.only("roles") and release.pod()["spec"]["terminationGracePeriodSeconds"] == 30
    assert "WARNING: without settings.shared_state" in notes


def test_only_the_client_port_follows_the_services_type(full):
    release, _ = full
    pod = release.pod()
    ports = {port["name"]: port["containerPort"] for port in pod["spec"]["containers"][0]["ports"]}
    services = {name: service["spec"] for name, service in release.all("services").items()}
    assert all(selects(service["selector"], pod) for service in services.values())
    assert {
        name: (each["type"], [ports[p["targetPort"]] for p in each["ports"]]) for name, each in services.items()
    } == {
        "warmroute": ("LoadBalancer", [8080]),
        "warmroute-admin": ("ClusterIP", [8081]),
        "warmroute-picker": ("ClusterIP", [9002]),
    }


def test_the_monitor_sends_the_pods_token_and_the_scaler_reads_its_series(full):
    release, engines = full
    monitor = release.only("servicemonitors")["spec"]
    (service,) = (
        each for each in release.all("services").values() if selects(monitor["selector"]["matchLabels"], each)
    )
    (endpoint,) = monitor["endpoints"]
    assert [port["name"] for port in service["spec"]["ports"]] == [endpoint["port"]]
    variables = {each["name"]: each["valueFrom"] for each in release.pod()["spec"]["containers"][0]["env"]}
    assert endpoint["authorization"]["credentials"] == variables["WARMROUTE_ADMIN_TOKEN"]["secretKeyRef"]

    scaler = release.only("scaledobjects", engines)["spec"]
    assert (scaler["scaleTargetRef"]["name"], scaler["minReplicaCount"], scaler["maxReplicaCount"]) == ("vllm", 2, 16)
    labels = f'namespace="{release.namespace}", service="{service["metadata"]["name"]}", pool="chat"'
    assert scaler["triggers"][0]["metadata"]["query"] == f"max(warmroute_wanted_replicas{{{labels}}})"


def test_the_gateway_accepts_the_rendered_settings(kube, full, tmp_path):
    release, _ = full
    file = tmp_path / "gateway.yaml"
    file.write_text(release.settings_text())
    variables = {each["name"]: "s" * 32 for each in release.pod()["spec"]["containers"][0]["env"]}
    env = environment(variables | kube.pod_environment())
    checked = subprocess.run([binary(), "check", "--json", file], env=env, capture_output=True, text=True)
    report = json.loads(checked.stdout)
    assert report["valid"], report
    assert [pool["name"] for pool in report["pools"]] == ["chat", "batch"]


@pytest.mark.parametrize("has_token", [True, False])
def test_the_pods_command_passes_its_probes_and_guards_its_metrics(kube, release, tmp_path, has_token):
    host, (port, admin_port) = kube.address(1), free_ports(2)

    def get(path, token=None):
        with closing(http.client.HTTPConnection(host, admin_port, timeout=PATIENCE_S)) as connection:
            try:
                connection.request("GET", path, headers={"Authorization": f"Bearer {token}"} if token else {})
            except ConnectionRefusedError:
                return None, ""
            reply = connection.getresponse()
            return reply.status, reply.read().decode()

    with emulator() as engine:
        release.install(
            with_settings(pools=[{"name": "chat", "backends": engine.urls}]) | (ADMIN_TOKEN if has_token else {})
        )
        (container,) = release.pod()["spec"]["containers"]
        (tmp_path / "gateway.yaml").write_text(release.settings_text())
        mount = next(each["mountPath"] for each in container["volumeMounts"] if each["name"] == "settings")
        local = {mount: str(tmp_path), "0.0.0.0:8080": f"{host}:{port}", "0.0.0.0:8081": f"{host}:{admin_port}"}
        arguments = container["args"]
        for in_pod, here in local.items():
            assert any(in_pod in each for each in arguments)
            arguments = [each.replace(in_pod, here) for each in arguments]

        variables = {each["name"]: "s" * 32 for each in container.get("env", [])}
        with process([binary(), *arguments], variables) as running:
            for kind in ("startupProbe", "livenessProbe", "readinessProbe"):
                probe = container[kind]["httpGet"]
                assert probe["port"] == "admin"
                running.wait_for(lambda path=probe["path"]: get(path)[0] == 200, f"the {kind} passed")
            if has_token:
                assert 'warmroute_wanted_replicas{pool="chat"} 1' in get("/metrics", "s" * 32)[1]
                status = [binary(), "status", "--admin", f"{host}:{admin_port}"]
                assert "chat-1" in subprocess.check_output(status, env=environment(variables), text=True)
            if kube.address_type == "IPv4":  # else the address is 127.0.0.1, where reading is open
                assert get("/metrics")[0] == get("/api/status")[0] == (401 if has_token else 403)


SCALED = {**ADMIN_TOKEN, "serviceMonitor": {"enabled": True}}
TARGET = {"deployment": "vllm", "maxReplicas": 2}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"image": {}}, "image.repository is required"),
        ({"settings": {}}, "settings is required"),
        ({"settings": "gateway.yaml"}, "use --set-file"),
        (with_settings(pools={"chat": {}}), "settings.pools must be a list"),
        (with_settings(pools=["chat"]), "a map with a name"),
        (with_settings(pools=[{"name": "chat", "kubernetes": "vllm"}]), "as in {service: vllm}"),
        (with_settings(listen="0.0.0.0:80"), "the chart sets settings.listen"),
        (with_settings(drain_timeout=300), "settings.drain_timeout must be a time with its unit"),
        (with_settings(drain_timeout="${WAIT}"), "and no variable"),
        (with_settings(tenants=[{"name": "a", "api_keys": [{"env": "B_KEY"}]}]), "set secretEnv.B_KEY"),
        (with_settings(endpoint_picker={"listen": "127.0.0.1:9002"}), "must be 0.0.0.0:PORT"),
        (with_settings(endpoint_picker={"listen": "0.0.0.0:8081"}), "other than 8080 and 8081"),
        (with_settings(tenants=[{"name": "a", "api_key_env": "A_KEY"}]), "set secretEnv.A_KEY"),
        ({"replicas": 2}, "'replicas' not allowed"),
        ({"replicaCount": "two"}, "/replicaCount"),
        ({"serviceMonitor": {"enabled": True}}, "serviceMonitor needs adminToken.existingSecret"),
        ({"engineAutoscaling": {"pools": {"chat": TARGET}}}, "needs serviceMonitor.enabled"),
        (SCALED | {"engineAutoscaling": {"pools": {"chat": TARGET}}}, "prometheusUrl is required"),
        (SCALED | {"engineAutoscaling": {"pools": {"caht": TARGET}}}, "which have: chat"),
        (SCALED | {"engineAutoscaling": {"pools": {"chat": TARGET | {"minReplicas": 3}}}}, "above maxReplicas"),
    ],
)
def test_bad_values_are_refused_with_their_cause(kube, values, message):
    rendered = kube.run("helm", "template", CHART, "--values=-", stdin=json.dumps(IMAGE | with_settings() | values))
    assert rendered.returncode != 0
    assert message in rendered.stderr
