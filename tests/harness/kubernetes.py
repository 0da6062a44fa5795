"""A real kube-apiserver with etcd, on loopback, with RBAC and service-account tokens.

There are no nodes and no controllers: no Pod runs, and the test writes the EndpointSlices.

    with cluster() as kube:
        namespace, port = kube.namespace(), free_port()
        with kube.engine(1, port):
            kube.put_slice(namespace, "vllm", [kube.endpoint(1)], port)

The API server refuses loopback addresses in IPv4 and IPv6 slices. So `cluster()` moves the calling thread into a
network namespace that has only `lo`, with 192.0.2.0/24 and some of 2001:db8:: on it. No packet can leave it.
Whatever the thread starts meanwhile is inside too, and whatever it started before is out of reach: start servers, open
clients and install programs accordingly.

That needs CAP_SYS_ADMIN. Without it the thread stays where it is, and slices have the type FQDN and hold 127.0.0.N,
which resolves to itself with no look-up. `Cluster.address_type` tells which. Once the programs are installed, any
user can have the namespace by running pytest under `unshare --map-root-user --net`.
"""

import http.client
import itertools
import json
import ssl
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from secrets import token_hex
from typing import Any

from harness.kubernetes_install import programs_folder
from harness.ports import HOST, free_ports, is_listening
from harness.private_network import HOSTS, IPV4_PREFIX, IPV6_PREFIX, private_network
from harness.processes import PATIENCE_S, Process, ProcessError, binary, process, wait_until
from harness.tls import Authority

_START_PATIENCE_S = 120.0


class _Server:
    """Is stopped by SIGKILL, since an API server lingers for its open watches after SIGTERM."""

    def __init__(self, command: Sequence[object], log: Path) -> None:
        self._command = [str(part) for part in command]
        self._log = log
        self._popen: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        with self._log.open("ab") as log:
            self._popen = subprocess.Popen(self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def stop(self) -> None:
        if self._popen:
            self._popen.kill()
            self._popen.wait()
            self._popen = None

    def is_started(self) -> bool:
        return self._popen is not None

    def listens_on(self, port: int) -> bool:
        if self._popen and self._popen.poll() is not None:
            raise ProcessError(f"{self._command[0]} exited with {self._popen.returncode}:\n{self.log_tail()}")
        return is_listening(port)

    def log_tail(self) -> str:
        return self._log.read_text(errors="replace")[-5000:]


class Cluster:
    def __init__(self, folder: Path, isolated: bool) -> None:
        self.address_type = "IPv4" if isolated else "FQDN"
        self.port, self._etcd_port, self._peer_port = free_ports(3)
        self.url = f"https://{HOST}:{self.port}"
        self._folder = folder
        self._authority = Authority(folder, "cluster-ca")
        self.ca_file = self._authority.file
        self._trust = self._authority.client_context()
        self._admin_token = token_hex(16)
        self._numbers = itertools.count(1)
        self._etcd = _Server(self._etcd_command(), folder / "etcd.log")
        self._api_server = _Server(self._api_server_command(), folder / "kube-apiserver.log")
        self._write_kubeconfig()

    def start(self) -> None:
        """Also after stop(): the port, the objects and the tokens stay, and the history for watches is gone."""
        if not self._etcd.is_started():
            self._etcd.start()
            wait_until(lambda: self._etcd.listens_on(self._etcd_port), "etcd to listen", _START_PATIENCE_S)
        if not self._api_server.is_started():
            self._api_server.start()
        try:
            wait_until(self._is_ready, "the API server to be ready", _START_PATIENCE_S)
        except TimeoutError:
            print(self._api_server.log_tail(), file=sys.stderr)
            raise

    def stop(self) -> None:
        """Kills the API server, and leaves etcd running."""
        self._api_server.stop()

    def restart(self) -> None:
        self.stop()
        self.start()

    def close(self) -> None:
        self._api_server.stop()
        self._etcd.stop()

    def request(self, method: str, path: str, body: object = None, token: str | None = None) -> tuple[int, Any]:
        """The status and the JSON or text, as the administrator unless given a token. PATCH is a server-side apply."""
        headers = {
            "Authorization": f"Bearer {token or self._admin_token}",
            "Content-Type": "application/apply-patch+yaml" if method == "PATCH" else "application/json",
        }
        with closing(http.client.HTTPSConnection(HOST, self.port, timeout=PATIENCE_S, context=self._trust)) as link:
            link.request(method, path, None if body is None else json.dumps(body), headers)
            reply = link.getresponse()
            text = reply.read().decode()
        is_one_document = "json" in reply.getheader("Content-Type", "") and "watch=" not in path
        return reply.status, json.loads(text) if is_one_document else text

    def call(self, method: str, path: str, body: object = None) -> Any:
        """As the administrator. Anything but success raises."""
        status, answer = self.request(method, path, body)
        if status >= 300:
            raise AssertionError(f"{method} {path} got {status}: {answer}")
        return answer

    def apply(self, collection: str, resource: Mapping[str, Any]) -> Any:
        """Creates or replaces an object under a path such as /api/v1/namespaces."""
        return self.call("PATCH", f"{collection}/{resource['metadata']['name']}?fieldManager=tests&force=1", resource)

    def run(self, program: str, *arguments: object, stdin: str = "") -> "subprocess.CompletedProcess[str]":
        """Runs kubectl or helm as the administrator, with none of the developer's own clusters or settings."""
        own = {"HOME": str(self._folder), "KUBECONFIG": str(self._folder / "kubeconfig")}
        command = [str(part) for part in (programs_folder() / program, *arguments)]
        return subprocess.run(command, input=stdin, env=own, capture_output=True, text=True, timeout=_START_PATIENCE_S)

    def namespace(self, labels: Mapping[str, str] | None = None) -> str:
        """Makes a new one. With no controllers, none can be deleted."""
        name = f"test-{next(self._numbers)}"
        self.call("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": dict(labels or {})}})
        return name

    def service_account(self, namespace: str, name: str) -> None:
        """Makes one with no rights. Deleting it revokes its tokens, after the server's cache of 10 s."""
        self.call("POST", f"/api/v1/namespaces/{namespace}/serviceaccounts", {"metadata": {"name": name}})

    def token(self, namespace: str, service_account: str, lifetime_s: int = 3600) -> str:
        """A new token on each call. The server grants no less than 600 s."""
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{service_account}/token"
        return str(self.call("POST", path, {"spec": {"expirationSeconds": lifetime_s}})["status"]["token"])

    def pod_credentials(self, namespace: str, service_account: str) -> Path:
        """A new folder with `token`, `ca.crt` and `namespace`, as the kubelet mounts them."""
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        (folder / "token").write_text(self.token(namespace, service_account))
        (folder / "ca.crt").write_text(Path(self.ca_file).read_text())
        (folder / "namespace").write_text(namespace)
        return folder

    def pod_environment(self) -> dict[str, str]:
        return {"KUBERNETES_SERVICE_HOST": HOST, "KUBERNETES_SERVICE_PORT": str(self.port)}

    def address(self, pod: int, ipv6: bool = False) -> str:
        """A local address for the pod of this number, from 1 to 32."""
        if pod not in HOSTS:
            raise ValueError(f"pod {pod} is not in {HOSTS}")
        if self.address_type == "IPv4":
            return f"{IPV6_PREFIX if ipv6 else IPV4_PREFIX}{pod}"
        if ipv6:
            raise ProcessError("IPv6 slices need a network namespace: run pytest under `unshare --map-root-user --net`")
        return f"127.0.0.{pod}"

    def endpoint(
        self, pod: int, name: str | None = None, uid: str | None = None, ipv6: bool = False, **conditions: bool
    ) -> dict[str, Any]:
        """An entry for put_slice. Another `name` or `uid` makes it a new pod at the same address."""
        name = name or f"engine-{pod}"
        return {
            "addresses": [self.address(pod, ipv6)],
            "conditions": {"ready": True, "serving": True, "terminating": False, **conditions},
            "targetRef": {"kind": "Pod", "name": name, "uid": uid or f"uid-of-{name}"},
        }

    def put_slice(
        self,
        namespace: str,
        service: str,
        endpoints: Sequence[Mapping[str, Any]],
        ports: int | Mapping[str, int],
        name: str | None = None,
        ipv6: bool = False,
    ) -> Any:
        """Creates or replaces one of a Service's slices. A lone port is named `http`."""
        named = {"http": ports} if isinstance(ports, int) else ports
        resource = {
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {"name": name or service, "labels": {"kubernetes.io/service-name": service}},
            "addressType": "IPv6" if ipv6 else self.address_type,
            "endpoints": list(endpoints),
            "ports": [{"name": port_name, "port": port} for port_name, port in named.items()],
        }
        return self.apply(slices_path(namespace), resource)

    def delete_slice(self, namespace: str, name: str) -> None:
        self.call("DELETE", f"{slices_path(namespace)}/{name}")

    @contextmanager
    def engine(self, pod: int, port: int, *flags: object, ipv6: bool = False) -> Iterator[Process]:
        """Runs `warmroute emulate` at a pod's address. Pods may share a port, as those of one slice must."""
        host = self.address(pod, ipv6)
        listen = f"[{host}]:{port}" if ipv6 else f"{host}:{port}"
        with process([binary(), "emulate", "--listen", listen, "--replicas", 1, *flags]) as running:
            running.wait_for(lambda: _is_healthy(host, port), "the emulator was healthy")
            yield running

    def _is_ready(self) -> bool:
        try:
            return self._api_server.listens_on(self.port) and self.request("GET", "/readyz")[0] == 200
        except (ConnectionError, TimeoutError, ssl.SSLEOFError):
            return False

    def _etcd_command(self) -> list[object]:
        clients, peers = f"http://{HOST}:{self._etcd_port}", f"http://{HOST}:{self._peer_port}"
        return [
            programs_folder() / "etcd",
            f"--data-dir={self._folder}/etcd",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            "--unsafe-no-fsync",
        ]

    def _api_server_command(self) -> list[object]:
        serving, signing = self._authority.issue("kube-apiserver"), self._authority.issue("service-accounts")
        users = self._folder / "users.csv"
        users.write_text(f"{self._admin_token},admin,admin,system:masters\n")
        return [
            programs_folder() / "kube-apiserver",
            f"--etcd-servers=http://{HOST}:{self._etcd_port}",
            f"--bind-address={HOST}",
            f"--advertise-address={HOST}",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",  # it would publish the server's own address, which is loopback
            f"--tls-cert-file={serving.cert_file}",
            f"--tls-private-key-file={serving.key_file}",
            f"--token-auth-file={users}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={signing.cert_file}",
            f"--service-account-signing-key-file={signing.key_file}",
            "--service-cluster-ip-range=198.51.100.0/24",
        ]

    def _write_kubeconfig(self) -> None:
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": {"server": self.url, "certificate-authority": self.ca_file}}],
            "users": [{"name": "admin", "user": {"token": self._admin_token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
            "current-context": "test",
        }
        file = self._folder / "kubeconfig"
        file.touch(mode=0o600)
        file.write_text(json.dumps(config))


def slices_path(namespace: str) -> str:
    return f"/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices"


def _is_healthy(host: str, port: int) -> bool:
    with closing(http.client.HTTPConnection(host, port, timeout=PATIENCE_S)) as connection:
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except ConnectionError:
            return False


@contextmanager
def cluster() -> Iterator[Cluster]:
    """Takes seconds to start, so share one across a module and give each test its own `namespace()`."""
    programs_folder()  # while the outside can still be reached
    with ExitStack() as stack:
        isolated = stack.enter_context(private_network())
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="warmroute-kubernetes-"))
        started = stack.enter_context(closing(Cluster(Path(folder), isolated)))
        started.start()
        yield started
