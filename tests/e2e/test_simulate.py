"""`warmroute simulate`, from the command line."""

import json
import subprocess

import pytest

from harness.processes import binary, environment

SMALL = ("--replicas=3", "--requests=900")
ONE_RUN = ("--no-goodput", "--no-sizing")


def run(*flags, stdin=""):
    command = [binary(), "simulate", *flags]
    return subprocess.run(
        command, input=stdin, capture_output=True, text=True, env=environment(), timeout=100, check=False
    )


def results(*flags):
    done = run("--json", *flags)
    assert done.returncode == 0, done.stderr
    return {result["policy"]: result for result in json.loads(done.stdout)["policies"]}


def one_run(*flags, policy="round-robin"):
    return results(*SMALL, *ONE_RUN, "--workload=hot", "--rate=6", f"--policy={policy}", *flags)[policy]


@pytest.mark.needs_speed
def test_the_seed_decides_the_table_and_threads_do_not():
    table = run(*SMALL, *ONE_RUN, "--threads=1").stdout
    assert "lmetric*" in table
    assert "re-implementation" in table
    assert run(*SMALL, *ONE_RUN, "--threads=4").stdout == table
    assert run(*SMALL, *ONE_RUN, "--seed=2").stdout != table


@pytest.mark.needs_speed
def test_goodput_and_the_fewest_replicas_hold_when_run():
    flags = (*SMALL, "--workload=hot", "--policy=random")
    found = results(*flags, "--rate=60")["random"]
    goodput, fewest = found["goodput"]["requests_per_second"], found["sizing"]["fewest_replicas"]

    def attainment(rate, replicas):
        return results(*flags[1:], *ONE_RUN, f"--rate={rate}", f"--replicas={replicas}")["random"]["attainment"]

    assert attainment(goodput, 3) >= 0.9 > attainment(goodput * 1.01, 3)
    assert attainment(60, fewest) >= 0.9 > attainment(60, fewest - 1)


def test_a_trace_runs_as_recorded(tmp_path):
    trace = tmp_path / "trace.jsonl"
    lines = [
        {"timestamp": 2000 * i, "input_length": 1024, "output_length": 5, "hash_ids": [0, i + 1]} for i in range(10)
    ]
    trace.write_text("\n".join(map(json.dumps, lines)))
    result = results(f"--trace={trace}", "--replicas=1", "--policy=auto", *ONE_RUN)["auto"]
    assert (result["requests"], result["hit_rate"]) == (10, pytest.approx(0.45))
    assert result["requests_per_second"] == pytest.approx(0.5)


def test_a_recording_comes_through_a_pipe_and_needs_its_first_line():
    line = '{"timestamp": 0, "input_length": 64, "output_length": 4, "hash_ids": [7], "block_bytes": [256]}\n'
    flags = ("--trace", "-", "--policy=auto", *ONE_RUN)
    assert "lacks its first line" in run(*flags, stdin=line).stderr
    assert run(*flags, stdin='{"warmroute_trace":1}\n' + line).returncode == 0


@pytest.mark.needs_speed
def test_gateways_that_hear_each_other_late_do_not_herd():
    def mean_wait(*flags):
        fleet = ("--workload=aws", "--replicas=64", "--requests=9000", "--rate=150", "--policy=auto")
        return results(*fleet, *ONE_RUN, *flags)["auto"]["ttft_mean_seconds"]

    assert mean_wait("--gateways=8", "--sharing-delay=0.3") < 1.12 * mean_wait()


def test_new_replicas_get_requests():
    assert one_run("--event=add:0:2")["requests_by_replica"] == [120] * 5


def test_a_crash_fails_only_replies_that_had_begun_and_the_replica_returns():
    result = one_run("--event=crash:80:1:40")
    steady, crashed, _ = result["requests_by_replica"]
    assert 0 < result["failures"] < 20
    assert 0.4 * steady < crashed < 0.8 * steady
    assert one_run("--event=crash:80:1:40", "--plain-replies")["failures"] == 0


def test_a_hung_replica_is_ejected_and_its_requests_are_retried():
    result = one_run("--event=hang:20:1:1000", "--silence-timeout=3")
    assert result["requests_by_replica"][1] == 0
    assert result["ttft_p50_seconds"] < 1
    assert result["attainment"] > 0.95
    assert result["failures"] == 0


@pytest.mark.parametrize(
    "event", ["fail:80:1:40:503", "fail:80:1:40:401", "fail:80:1:40:200", "empty:80:1:40", "sleep:80:1:40"]
)
def test_a_replica_that_does_no_work_for_a_while_loses_nothing(event):
    result = one_run(f"--event={event}", "--plain-replies")
    steady, sick, _ = result["requests_by_replica"]
    assert result["failures"] == 0
    assert 0.2 * steady < sick < 0.8 * steady


def test_a_replica_that_breaks_its_streams_loses_few():
    assert 0 < one_run("--event=break:80:1:40")["failures"] <= 12


def test_slowing_down_shows_in_the_time_per_token():
    assert one_run("--event=slow:0:0:3")["per_token_p99_seconds"] > 2 * one_run()["per_token_p99_seconds"]


def test_the_queue_refuses_at_its_deadline():
    result = one_run("--max-in-flight=1", "--queue-timeout=0.5")
    assert result["failures"] > 100
    assert 0.45 < result["ttft_p99_seconds"] < 0.6


def test_direct_traffic_goes_past_the_router():
    first, *others = one_run("--direct-share=0.5", "--direct-replicas=1")["requests_by_replica"]
    assert first > 3 * max(others)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--workload=agent"], 'did you mean "agents"'),
        (["--policy=dinamo"], 'did you mean "dynamo"'),
        (["--workload=hot", "--trace=x"], "not both"),
        (["--trace=absent.jsonl"], "absent.jsonl: No such file"),
        (["--slow-replicas=9"], "at most --replicas"),
        (["--rate=nan"], "must be a number"),
        (["--event=boom:1"], "write one of add:TIME:COUNT"),
        (["--event=crash:1:0"], "write crash:TIME:REPLICA:SECONDS"),
        (["--event=fail:1:0:1:204"], "STATUS must be from 400 to 599"),
        (["--event=restart:1:8", "--event=add:2:1"], "numbered 0 to 7"),
    ],
)
def test_a_mistake_is_named(flags, message):
    done = run(*flags)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
