import subprocess

import pytest

from harness.processes import ROOT


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    subprocess.run([ROOT / "packaging" / "package.sh", ROOT / "build", folder], check=True)
    return folder


@pytest.fixture(scope="session")
def deb(packages):
    """Unpacked, with its control files in DEBIAN."""
    [file] = packages.glob("*.deb")
    subprocess.run(["dpkg-deb", "--raw-extract", file, packages / "deb"], check=True)
    return packages / "deb"


@pytest.fixture(scope="session")
def deb_prefix(deb):
    return deb / "usr"


@pytest.fixture(scope="session")
def tarball_prefix(packages):
    [file] = packages.glob("*.tar.gz")
    subprocess.run(["tar", "--extract", "--file", file, "--directory", packages], check=True)
    return (packages / file.name.removesuffix(".tar.gz")).rename(packages / "moved elsewhere")


@pytest.fixture(scope="session")
def minimal_prefix(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("minimal")
    subprocess.run(["cmake", "--install", ROOT / "build-minimal", "--prefix", prefix], check=True)
    return prefix
