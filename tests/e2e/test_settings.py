"""The command line, `warmroute check`, and the page that documents them."""

import json
import re
import subprocess

import pytest

from harness import processes

PAGE = (processes.ROOT / "docs" / "reference" / "settings.md").read_text()
EXAMPLE = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[0]


@pytest.fixture
def warmroute(tmp_path):
    def run(*arguments, file=EXAMPLE, **variables):
        (tmp_path / "gateway.yaml").write_text(file)
        return subprocess.run(
            [processes.binary(), *arguments],
            cwd=tmp_path,
            env=processes.environment({"ENGINE_KEY": "hunter2", **variables}),
            capture_output=True,
            text=True,
            timeout=processes.PATIENCE_S,
        )

    return run


@pytest.mark.parametrize(
    ("what", "path"), [("settings", "docs/reference/settings-reference.md"), ("schema", "deploy/settings.schema.json")]
)
def test_generated_files_are_current(warmroute, what, path):
    assert (processes.ROOT / path).read_text() == warmroute("describe", what).stdout, "run scripts/describe.sh"


def test_every_command_has_an_example_whose_flags_exist(warmroute):
    commands = re.findall(r"^  (\w+) {3,}", warmroute().stdout, re.MULTILINE)
    assert {"serve", "describe"} <= set(commands)
    for command in commands:
        options, example = warmroute(command, "--help").stdout.split("Example:")
        assert f"warmroute {command}" in example
        assert set(re.findall(r"--[\w-]+", example)) <= set(re.findall(r"--[\w-]+", options))


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_the_documented_example_is_summarised_without_its_key(warmroute, flags):
    result = warmroute("check", "gateway.yaml", *flags)
    assert (result.returncode, result.stderr) == (0, "")
    assert "chat-1" in result.stdout
    assert "hunter2" not in result.stdout


def test_flags_beat_variables_which_beat_the_file(warmroute):
    variables = {"WARMROUTE_CONFIG": "gateway.yaml", "WARMROUTE_POLICY": "random", "WARMROUTE_ADMIN": "[::1]:9"}
    flags = ["--policy=round-robin", "--backend", "http://a", "--backend", "http://b"]
    report = json.loads(warmroute("check", "--json", *flags, **variables).stdout)
    assert (report["listen"], report["admin"]) == ("0.0.0.0:8080", "[::1]:9")
    assert {pool["policy"] for pool in report["pools"]} == {"round-robin"}
    assert [backend["url"] for backend in report["pools"][-1]["backends"]] == ["http://a:80", "http://b:80"]


def test_a_named_file_beats_the_variable(warmroute):
    assert warmroute("check", "gateway.yaml", WARMROUTE_CONFIG="missing.yaml").returncode == 0


def test_mistakes_give_the_line_and_exit_with_2(warmroute):
    file = "pools:\n  - name: a\n    backends: [http://a]\n    polcy: auto\n"
    message = 'gateway.yaml:4: unknown key "polcy"; did you mean "policy"?'
    plain = warmroute("check", "gateway.yaml", file=file)
    assert (plain.returncode, plain.stdout, plain.stderr) == (2, "", message + "\n")
    as_json = warmroute("check", "gateway.yaml", "--json", file=file)
    assert as_json.returncode == 2
    assert json.loads(as_json.stdout) == {"valid": False, "errors": [message], "warnings": []}


def test_a_misspelt_variable_only_warns(warmroute):
    result = warmroute("check", "gateway.yaml", WARMROUTE_POLCY="random", WARMROUTE_PORT="tcp://10.0.0.1:80")
    assert result.returncode == 0
    assert result.stderr == 'warning: ignoring the variable "WARMROUTE_POLCY"; did you mean "WARMROUTE_POLICY"?\n'


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["chekc", "gateway.yaml"], 'unknown command "chekc"; did you mean "check"?'),
        (["--verison"], 'did you mean "--version"?'),
        (["check", "--polcy", "auto"], 'unknown flag "--polcy"; did you mean "--policy"?'),
        (["check", "--api-key=hunter2"], 'unknown flag "--api-key=..."'),
        (["check", "gateway.yaml", "other.yaml"], 'unexpected argument "other.yaml"'),
        (["check", "other.yaml", "--config", "gateway.yaml"], "--config"),
        (["check", "--threads"], "--threads"),
        (["check", "gateway.yaml", "--threads", "1", "--threads", "2"], "--threads"),
        (["check", "--backend", "gpu1:8000"], "--backend #1: a URL starts with http://"),
        (["check"], "there are no backends"),
        (["serve", "gateway.yaml"], "settings with --config FILE"),
        (["describe", "powershell"], "one of settings, schema, man"),
    ],
)
def test_wrong_usage_is_explained(warmroute, arguments, message):
    result = warmroute(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("arguments", "pattern"),
    [
        ([], r"Commands:.*check"),
        (["--version"], r"^warmroute \d+\.\d+\.\d+\n.*ZeroMQ\): yes.*Redis\): yes.*gRPC\): yes\n$"),
        (["help", "drain"], r"Usage: warmroute drain"),
        (["check", "--help"], r"\n  SETTINGS FILE .*\n  --config FILE "),
        (["check", "--help"], r"127\.0\.0\.1:8080.*WARMROUTE_LISTEN.*Example:"),
    ],
)
def test_help_and_version_succeed(warmroute, arguments, pattern):
    result = warmroute(*arguments)
    assert result.returncode == 0
    assert re.search(pattern, result.stdout, re.DOTALL)


POOL = "pools: [{name: chat, backends: [http://gpu1:8000]}]\n"


def test_settings_are_read_as_people_type_them(warmroute):
    file = """
listen: 9000
admin: ${HOST:-0.0.0.0}:${PORT}
drain_timeout: 1h30m
limits: {head_size: 16KB, all_bodies_size: 2Gi}
pools:
  - name: chat
    api_key_env: ${ENGINE_KEY}
    backends:
      - http://${GPU}:8000/v1
  - {name: spot, backends: []}
"""
    report = json.loads(warmroute("check", "--json", "gateway.yaml", file=file, PORT="9001", GPU="gpu7").stdout)
    chat, spot = report["pools"]
    assert (report["listen"], report["admin"], report["warnings"]) == ("127.0.0.1:9000", "0.0.0.0:9001", [])
    assert (chat["has_api_key"], chat["backends"][0]["url"], spot["backends"]) == (True, "http://gpu7:8000", [])


@pytest.mark.parametrize(
    ("file", "message"),
    [
        (POOL + "listen: ${NOWHERE}", "gateway.yaml:2: listen: the variable NOWHERE is not set"),
        (POOL + "listen: ${PORT", "is not closed"),
        (POOL + "listen: 70000", "up to 65535"),
        (POOL + "drain_timeout: 300", "needs its unit"),
        (POOL + "drain_timeout: 5M", "months in nginx"),
        (POOL + "limits: {body_size: 64m}", "write MiB or MB"),
        (POOL + "admin_tls: {cert_file: a}", "needs both cert_file and key_file"),
        (POOL + "shared_state: {redis: 'redis://cache', tls: {verify: false}}", "write rediss://"),
        (POOL.replace("8000", "8000/v1/chat/completions"), "ends in the route /v1/chat/completions"),
        (POOL.replace("8000", "8000/llm/v1/models/"), "ends in the route /v1/models"),
        ("pools: [{name: chat}]", '"backends: []" it starts empty'),
    ],
)
def test_what_is_ambiguous_or_cannot_work_is_explained(warmroute, file, message):
    result = warmroute("check", "gateway.yaml", file=file)
    assert result.returncode == 2
    assert message in result.stderr


@pytest.mark.parametrize(("version", "name"), [("", "${NAME}-$${"), ("version: 2\n", "filled-${")])
def test_a_path_keeps_its_meaning_unless_the_file_is_of_version_2(start_gateway, engine, tmp_path, version, name):
    config = f"{version}access_log: {tmp_path}/${{NAME}}-$${{\n"

    gateway = start_gateway(engine.urls, config=config, env={"NAME": "filled"})

    gateway.process.stop()
    assert [each.name for each in tmp_path.iterdir()] == [name]
    assert ('put "version: 2"' in gateway.process.log()) == (not version)
