"""The `agents` workload through several real gateways, through restarts and outages, and through Envoy."""

import json
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from harness import processes
from harness.envoy import envoy
from harness.ports import HOST, free_port
from harness.redis import Redis, redis
from nginx import nginx
from report import Report, Row, progress

REPLICAS = 8
REQUESTS_PER_S = 9  # in the engine model's time: 80% of one gateway's goodput in the simulator
SPEED = 20  # so a delay in sharing weighs twenty times what it would with real engines
UPSET_SHARE = 0.5  # of the requests; replay judges the last two thirds
OUTAGE_S = 4.0


class Gateways:
    """Gateways at fixed addresses, behind an nginx that gives each request to one of them at random."""

    def __init__(self, stack: ExitStack, count: int, flags: list[object]) -> None:
        self._stack = stack
        self._flags = [*flags, "--threads", 1, "--shutdown-delay", "100ms"]
        self.running = [self._start(None) for _ in range(count)]
        self.port = free_port()
        # Or nginx goes on shunning those that are back, and a quick round of restarts leaves it none.
        stack.enter_context(nginx(self.port, [each.port for each in self.running], balancing="random", max_fails=0))

    def _start(self, port: int | None) -> processes.Gateway:
        return self._stack.enter_context(processes.gateway([], *self._flags, port=port)).wait_until_all_usable()

    def restart_in_turn(self) -> None:
        for index, old in enumerate(self.running):
            old.process.popen.send_signal(signal.SIGTERM)
            old.process.popen.wait(processes.PATIENCE_S)
            self.running[index] = self._start(old.port)


@dataclass(frozen=True)
class Setup:
    port: int
    upset: Callable[[], None] = lambda: None


@dataclass(frozen=True)
class Result:
    hit_percent: float
    lost: int
    ttft_p99_s: float


def interrupt(server: Redis) -> None:
    server.stop()
    time.sleep(OUTAGE_S)
    server.start()


@contextmanager
def set_up(fleet: processes.Emulator, gateways: int, mode: str) -> Iterator[Setup]:
    with ExitStack() as stack:
        flags: list[object] = ["--backend", ",".join(fleet.urls)]
        if mode == "Envoy":
            picker_port = free_port()
            stack.enter_context(
                processes.gateway([], *flags, "--endpoint-picker", f"{HOST}:{picker_port}")
            ).wait_until_all_usable()
            yield Setup(stack.enter_context(envoy(picker_port)).port)
        elif mode == "no Redis":
            yield Setup(Gateways(stack, gateways, flags).port)
        else:
            server = stack.enter_context(redis())
            group = Gateways(stack, gateways, [*flags, "--redis", server.url])
            upsets = {"rolling restart": group.restart_in_turn, "Redis outage": lambda: interrupt(server)}
            yield Setup(group.port, upsets.get(mode, lambda: None))


def served(fleet: processes.Emulator) -> float:
    return sum(fleet.metrics(replica).total("vllm:request_success_total") for replica in range(REPLICAS))


def measure(gateways: int, mode: str, requests: int) -> Result:
    progress(f"gateways: {gateways}, {mode}")
    with processes.emulator(REPLICAS, "--speed", SPEED) as fleet, set_up(fleet, gateways, mode) as setup:
        flags = ["--workload", "agents", "--replicas", REPLICAS, "--rate", REQUESTS_PER_S, "--requests", requests]
        command = [
            processes.binary(),
            "replay",
            "--url",
            f"http://{HOST}:{setup.port}",
            "--model",
            "emulated",
            "--speed",
            SPEED,
            "--json",
            *flags,
        ]
        with subprocess.Popen(
            [str(part) for part in command], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as replay:
            while replay.poll() is None and served(fleet) < UPSET_SHARE * requests:
                time.sleep(0.2)
            setup.upset()
            if replay.poll() is not None:
                raise processes.ProcessError(f"the traffic ended before the {mode} did")
            output = json.loads(replay.communicate()[0])
    result = output["policies"][0]
    return Result(
        100 * result["hit_rate"], sum(output["failures_by_cause"].values()), SPEED * result["ttft_p99_seconds"]
    )


def run(quick: bool, report: Report) -> None:
    cases = [(1, "no Redis"), (4, "Redis"), (4, "no Redis"), (8, "Redis"), (8, "no Redis")]
    cases += [(4, "rolling restart"), (4, "Redis outage"), (1, "Envoy")]
    results = {case: measure(*case, requests=900 if quick else 6000) for case in cases}
    one = results[1, "no Redis"].hit_percent
    rows: list[Row] = [
        {
            "gateways": gateways,
            "with": mode,
            "hit_percent": result.hit_percent,
            "of_one_gateway_percent": 100 * result.hit_percent / one,
            "lost_requests": result.lost,
            "ttft_p99_s": result.ttft_p99_s,
        }
        for (gateways, mode), result in results.items()
    ]
    report.add_table("gateways", rows)
    for count in (4, 8):
        share = 100 * results[count, "Redis"].hit_percent / one
        report.add_target(f"hit rate of {count} gateways against one's", share, "at least", 97, "%")
    for mode in ("rolling restart", "Redis outage"):
        report.add_target(f"requests lost to a {mode}", results[4, mode].lost, "at most", 0)
    cost = results[4, "Redis"].hit_percent - results[4, "rolling restart"].hit_percent
    report.add_target("hit rate lost to the restart", cost, "under", 2, " points")
    report.add_target(
        "Envoy's distance from the proxy", abs(results[1, "Envoy"].hit_percent - one), "at most", 1, " points"
    )
