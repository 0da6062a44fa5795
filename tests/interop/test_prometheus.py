"""The Grafana dashboard and the alert rules in deploy/, against a real Prometheus that scrapes a live gateway."""

import json
import math
import re
import subprocess
from contextlib import ExitStack, closing

import pytest

from harness.chat import ask, chat_body, words
from harness.client import call
from harness.mock_engine import MockFleet
from harness.processes import PATIENCE_S, ROOT, emulator, gateway, unused_url, wait_until
from harness.prometheus import program, prometheus

ALERTS = ROOT / "deploy" / "alerts.yaml"
DASHBOARD = json.loads((ROOT / "deploy" / "grafana-dashboard.json").read_text())
QUERIES = {
    f"{panel['title']}: {target['legendFormat']}": target
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", [])
}


def expand(target, pool=".*"):
    """Fills in Grafana's variables."""
    return re.sub(r"\$__rate_interval|\$__range", "5m", target["expr"]).replace("$pool", pool)


def wait_for_scrapes(server):
    def scrapes():
        return sum(server.values("sum_over_time(up[1h])"))

    before = scrapes()
    wait_until(lambda: scrapes() >= before + 2, "two more scrapes", 3 * PATIENCE_S)


@pytest.fixture(scope="module")
def server():
    """Has seen a healthy pool, a dead one, and one whose engine fails and refuses its key."""
    with ExitStack() as stack:
        healthy = stack.enter_context(emulator(2, "--speed", 20))
        broken = stack.enter_context(closing(MockFleet([["broken"]], lambda exchange: exchange.close())))
        pools = [
            {"name": "chat", "backends": healthy.urls},
            {"name": "dead", "backends": [unused_url()]},
            {"name": "broken", "backends": broken.urls},
        ]
        front = stack.enter_context(gateway([], "--gpu-hour-price", 2.5, config=json.dumps({"pools": pools})))
        wait_until(lambda: sum(each["state"] == "up" for each in front.replicas().values()) == 3, "three replicas")
        broken.engines[0].probe_handler = lambda exchange: exchange.reply({}, 401)
        running = stack.enter_context(prometheus(front.admin_port, ALERTS))
        # A rate needs a counter that has been seen, and has then moved.
        for turn in range(2):
            for question in range(12):
                ask(front.port, words(question % 3, 2000), words((turn, question), 200), max_tokens=4)
            assert call(front.port, chat_body(model="broken")).status == 502
            wait_for_scrapes(running)
        wait_until(lambda: running.values('warmroute_warning{code="key_refused"}'), "the warning")
        yield running


@pytest.mark.parametrize("name", QUERIES)
def test_a_panels_query_has_data_and_its_legends_labels(server, name):
    result = server.api("query", query=expand(QUERIES[name]))["result"]

    assert any(math.isfinite(float(series["value"][1])) for series in result)
    for label in re.findall(r"\{\{(\w+)\}\}", QUERIES[name]["legendFormat"]):
        assert all(label in series["metric"] for series in result)


def test_the_panels_figures_agree(server):
    def total(name, pool="chat"):
        return sum(server.values(expand(QUERIES[name], pool)))

    hit_rate = total("Hit rate: Hit rate")
    assert 0.7 < hit_rate < 1
    assert hit_rate + total("Missed tokens by cause: {{cause}}") == pytest.approx(1, abs=0.02)
    hours = total("GPU-hours saved a day: GPU-hours")
    assert hours > 0
    assert total("Money saved a day: In total") == pytest.approx(2.5 * hours, rel=0.2)
    assert (total("Replicas: Usable"), total("Replicas: Usable", pool="dead")) == (2, 0)


def test_the_pool_variable_lists_every_pool(server):
    (variable,) = [each for each in DASHBOARD["templating"]["list"] if each["name"] == "pool"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()

    assert server.api(f"label/{label}/values", **{"match[]": metric}) == ["broken", "chat", "dead"]


def rules(server):
    return {rule["name"]: rule for group in server.api("rules")["groups"] for rule in group["rules"]}


def test_every_rule_reads_series_that_the_gateway_has(server):
    assert rules(server).keys() == TROUBLES.keys()
    for rule in rules(server).values():
        assert rule["health"] == "ok"
        selectors = re.findall(r"\b(?:warmroute_\w+|up)(?:\{.*?\})?", rule["query"])
        assert selectors
        assert [selector for selector in selectors if not server.values(selector)] == []


def test_live_faults_raise_alerts_and_the_healthy_pool_none(server):
    def raised():
        return {(alert["labels"]["alertname"], alert["labels"].get("pool")) for alert in server.api("alerts")["alerts"]}

    expected = {
        ("WarmroutePoolDown", "dead"),
        ("WarmrouteReplicaDown", "dead"),
        ("WarmrouteReplicaFailing", "broken"),
        ("WarmrouteWarning", "broken"),
    }
    wait_until(lambda: raised() >= expected, "the alerts")
    assert "chat" not in {pool for _, pool in raised()}


# An hour of series in promtool's notation, a sample a minute: each is a little short of raising its alert.
REPLICA = 'pool="chat",replica="chat-1"'
UP = 'up{job="warmroute"}'
REPLICA_UP = f"warmroute_replica_up{{{REPLICA}}}"
OTHER_UP = 'warmroute_replica_up{pool="chat",replica="chat-2"}'
BROKEN = f'warmroute_requests_total{{{REPLICA},outcome="broken"}}'
REFUSED = 'warmroute_errors_total{code="overloaded"}'
SOON_PLACED = 'warmroute_queue_time_seconds_bucket{pool="chat",le="1"}'
OVERLOADED = 'warmroute_overloaded{pool="chat",short_of="cache"}'
PROMPT_TOKENS = f"warmroute_checked_tokens_total{{{REPLICA}}}"


def missed(cause):
    return f'warmroute_missed_tokens_total{{{REPLICA},cause="{cause}"}}'


HEALTHY = {
    UP: "1x58 0 0",
    REPLICA_UP: "1x52 0x7",
    OTHER_UP: "1x60",
    f'warmroute_requests_total{{{REPLICA},outcome="served"}}': "0+100x60",
    f'warmroute_requests_total{{{REPLICA},outcome="rejected"}}': "0+20x60",
    BROKEN: "0+5x60",
    REFUSED: "0+5x60",
    'warmroute_errors_total{code="model_not_found"}': "0+100x60",
    OVERLOADED: "0x54 1x5",
    SOON_PLACED: "0+92x60",
    'warmroute_queue_time_seconds_bucket{pool="chat",le="5"}': "0+100x60",
    'warmroute_queue_time_seconds_bucket{pool="chat",le="+Inf"}': "0+100x60",
    f'warmroute_warning{{{REPLICA},code="no_engine_metrics"}}': "1x60",
    PROMPT_TOKENS: "0+10000x60",
    **{missed(cause): "0+1900x60" for cause in ("evicted", "spilled", "unexplained")},
}
TROUBLES = {
    "WarmrouteDown": {UP: "0x60"},
    "WarmroutePoolDown": {OTHER_UP: "1x55 0x4"},
    "WarmrouteReplicaDown": {REPLICA_UP: "0x60"},
    "WarmrouteReplicaFailing": {BROKEN: "0+8x60"},
    "WarmrouteFailingClients": {REFUSED: "0+8x60"},
    "WarmroutePastItsKnee": {OVERLOADED: "1x60"},
    "WarmrouteQueueSlow": {SOON_PLACED: "0+88x60"},
    "WarmrouteWarning": {f'warmroute_warning{{{REPLICA},code="key_refused"}}': "1x60"},
    "WarmrouteCacheTooSmall": {
        'warmroute_estimated_resized_cached_tokens_total{pool="chat",scale="1"}': "0+5000x60",
        'warmroute_estimated_resized_cached_tokens_total{pool="chat",scale="2"}': "0+6100x60",
        'warmroute_estimated_prompt_tokens_total{pool="chat"}': "0+10000x60",
    },
    "WarmrouteSpillingForLoad": {missed("spilled"): "0+2100x60"},
    "WarmrouteUnexplainedMisses": {missed("unexplained"): "0+2100x60"},
}


@pytest.mark.parametrize(
    ("changes", "firing"),
    [
        pytest.param({}, [], id="healthy"),
        pytest.param({PROMPT_TOKENS: "0+5000x60"}, [], id="little traffic"),
        pytest.param({UP: "_"}, ["WarmrouteDown"], id="never scraped"),
        *(pytest.param(changes, [alert], id=alert) for alert, changes in TROUBLES.items()),
    ],
)
def test_each_trouble_fires_its_own_alert_alone(tmp_path, changes, firing):
    series = [{"series": name, "values": values} for name, values in (HEALTHY | changes).items()]
    check = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "1h",
        "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1} for alert in firing],
    }
    file = tmp_path / "test.yaml"
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [check]}
    file.write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": [test]}))

    done = subprocess.run([program("promtool"), "test", "rules", file], capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
