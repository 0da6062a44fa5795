"""Finds kube-apiserver, etcd, kubectl and helm, and installs them on first use."""

import functools
from pathlib import Path

from harness import conda

KUBERNETES_VERSION = "1.34.3"
ETCD_VERSION = "3.4.16"
HELM_VERSION = "4.2.0"

_PACKAGES = [
    f"kubernetes-server={KUBERNETES_VERSION}",
    f"kubernetes-client={KUBERNETES_VERSION}",
    f"etcd={ETCD_VERSION}",
    f"kubernetes-helm={HELM_VERSION}",
]
_PROGRAMS = ["kube-apiserver", "kubectl", "etcd", "helm"]


@functools.cache
def programs_folder() -> Path:
    return conda.installed(
        f"kubernetes-{KUBERNETES_VERSION}-etcd-{ETCD_VERSION}-helm-{HELM_VERSION}", _PACKAGES, _PROGRAMS
    )
