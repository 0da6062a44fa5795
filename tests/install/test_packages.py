"""The .deb, the tarball, and `cmake --install` of a build without the optional libraries."""

import json
import re
import subprocess

import pytest

from harness import processes
from harness.chat import ask, words
from harness.processes import environment


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, env=environment(), **options)


def output(*command):
    return run(*command, check=True).stdout


def libraries_of(prefix):
    return dict(re.findall(r"(\S+) => (.*) \(", output("ldd", prefix / "bin" / "warmroute")))


@pytest.fixture(params=["deb_prefix", "tarball_prefix", "minimal_prefix"])
def installed(request, monkeypatch, tmp_path):
    monkeypatch.setenv("WARMROUTE_BINARY", str(request.getfixturevalue(request.param) / "bin" / "warmroute"))
    monkeypatch.chdir(tmp_path)


def test_it_routes_and_shows_its_dashboard_outside_the_checkout(installed):
    with processes.emulator(2, "--speed", 100) as fleet, processes.gateway(fleet.urls) as gateway:
        assert [ask(gateway.port, words(1, 500)).reason for _ in range(2)] == ["cold", "warm"]
        files = re.findall(r'(?:src|href)="([\w./-]+)"', gateway.admin("/")[1])
        assert any(file.endswith("chart.min.js") for file in files)
        assert {gateway.admin("/" + file.lstrip("/"))[0] for file in files} == {200}


def test_its_demo_runs(installed):
    policies = json.loads(output(processes.binary(), "demo", "--json"))["policies"]
    assert policies["auto"]["hit_rate"] > policies["random"]["hit_rate"]


def test_the_deb_depends_on_the_package_of_every_library_that_it_names(deb):
    depends = set(
        re.findall(r"(?:Depends:|,) ([\w.+-]+)", re.search(r"Depends:.*", (deb / "DEBIAN/control").read_text())[0])
    )
    needed = output("patchelf", "--print-needed", deb / "usr/bin/warmroute").split()
    assert len(needed) > 5
    for library in needed:
        owners = set(re.findall(r"^([\w.+-]+):", output("dpkg-query", "--search", f"*/{library}"), re.MULTILINE))
        # Some are wanted under a longer name that they provide.
        assert any(name.startswith(tuple(owners)) for name in depends), library


def test_the_service_is_started_with_the_packaged_settings(deb):
    unit = (deb / "usr/lib/systemd/system/warmroute.service").read_text()
    program, command, *flags = (
        f"{deb}{part}" if part.startswith("/") else part for part in re.search(r"ExecStart=(.*)", unit)[1].split()
    )
    assert command == "serve"
    assert "The settings are valid" in output(program, "check", *flags)
    assert (deb / "etc/warmroute/environment").stat().st_mode & 0o077 == 0
    assert sorted((deb / "DEBIAN/conffiles").read_text().split()) == sorted(
        f"/{file.relative_to(deb)}" for file in (deb / "etc/warmroute").iterdir()
    )


def test_the_tarball_takes_only_glibc_from_the_system(tarball_prefix):
    outside = [path for path in libraries_of(tarball_prefix).values() if not path.startswith(str(tarball_prefix))]
    assert outside
    assert all(re.search(r"/lib(c|m|dl|rt|pthread|resolv)\.so", path) for path in outside), outside


def test_the_man_page_has_every_flag_and_no_fault(minimal_prefix):
    page = run("groff", "-man", "-Tascii", "-P-cbou", "-ww", minimal_prefix / "share/man/man1/warmroute.1")
    assert (page.returncode, page.stderr) == (0, "")
    flags = set(
        re.findall(r"^  (--[\w-]+)", output(minimal_prefix / "bin/warmroute", "simulate", "--help"), re.MULTILINE)
    )
    assert "--trace" in flags
    assert flags <= set(page.stdout.split())


COMPLETIONS = [
    ("warmroute sim", ["simulate"]),
    ("warmroute serve --pol", ["--policy"]),
    ("warmroute serve --policy r", ["random", "round-robin"]),
    ("warmroute check --js", ["--json"]),
    ("warmroute describe sc", ["schema"]),
]


@pytest.mark.parametrize(("line", "expected"), COMPLETIONS)
def test_bash_completes(deb_prefix, line, expected):
    script = """source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _warmroute warmroute "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """
    file = deb_prefix / "share/bash-completion/completions/warmroute"
    assert output("bash", "-c", script, file, *line.split()).split() == expected


@pytest.mark.parametrize(("line", "expected"), COMPLETIONS)
def test_fish_completes(deb_prefix, line, expected):
    file = deb_prefix / "share/fish/vendor_completions.d/warmroute.fish"
    offered = output("fish", "--no-config", "-c", "source $argv[1]; complete -C $argv[2]", file, line)
    assert [each.split("\t")[0] for each in offered.splitlines()] == expected


def test_zsh_completes(deb_prefix):
    script = r"""zmodload zsh/zpty; zpty shell zsh -f
        zpty -w shell "fpath=($1 \$fpath); autoload compinit; compinit -u -D; warmroute() { echo \"ran \$*.\" }"
        zpty -w shell $'warmroute ser\t--pol\tlea\t'
        zpty -r shell line '*ran s*.*'; echo $line"""
    ran = run("zsh", "-f", "-c", script, "zsh", deb_prefix / "share/zsh/vendor-completions", timeout=30)
    assert "ran serve --policy least-outstanding." in ran.stdout


def test_the_minimal_build_links_none_of_the_optional_libraries_and_says_so(minimal_prefix):
    assert not [name for name in libraries_of(minimal_prefix) if re.search("grpc|protobuf|zmq|hiredis", name)]
    assert output(minimal_prefix / "bin/warmroute", "--version").count(": no\n") == 3


@pytest.mark.parametrize(
    ("flags", "option"),
    [
        (["--redis", "redis://cache"], "REDIS"),
        (["--kv-events-port", "5557"], "ZEROMQ"),
        (["--endpoint-picker", "127.0.0.1:9002"], "GRPC"),
    ],
)
def test_a_setting_that_the_build_lacks_names_its_option(minimal_prefix, flags, option):
    result = run(minimal_prefix / "bin/warmroute", "check", "--backend", "http://gpu1:8000", *flags)
    assert result.returncode == 2
    assert f"-DWARMROUTE_{option}=ON" in result.stderr
