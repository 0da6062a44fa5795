"""Finds kube-apiserver, etcd, kubectl and helm, and installs them on first use."""

import functools
import shutil
import subprocess
import sys
from pathlib import Path

from harness.cache import locked_cache_folder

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


class KubernetesMissingError(RuntimeError):
    pass


@functools.cache
def programs_folder() -> Path:
    with locked_cache_folder(f"kubernetes-{KUBERNETES_VERSION}-etcd-{ETCD_VERSION}-helm-{HELM_VERSION}") as folder:
        prefix, finished = folder / "env", folder / "installed"
        if not (finished.exists() and all((prefix / "bin" / name).exists() for name in _PROGRAMS)):
            _install(prefix)
            finished.touch()
    return prefix / "bin"


def _install(prefix: Path) -> None:
    installer = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
    if installer is None:
        raise KubernetesMissingError(
            "Kubernetes' API server is needed, and neither micromamba, mamba nor conda is on PATH to install it. "
            "Install micromamba (a single file; see https://mamba.readthedocs.io)"
        )
    print(f"==> installing {', '.join(_PACKAGES)} from conda-forge into {prefix}", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    command = [installer, "create", "--yes", "--quiet", "--prefix", str(prefix), "--override-channels"]
    if subprocess.run([*command, "--channel", "conda-forge", *_PACKAGES], stdout=2).returncode != 0:
        raise KubernetesMissingError("installing Kubernetes' programs failed; the installer's message is above")
