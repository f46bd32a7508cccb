"""The shipped configuration, against a real Prometheus that scrapes a real service."""

import json
import math
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode

import pytest

from benchmarks.harness.ports import reserve_port
from benchmarks.harness.service import Service, eventually
from streamcl.monitor import alerts as thresholds
from tests.support.commands import readings
from tests.support.monitor import FLEET_METRIC, fetch
from tests.support.programs import program

DEPLOY = Path(__file__).parents[2] / "deploy"
ALERTS = (DEPLOY / "prometheus/alerts.yml").read_text()
GRAFANA = json.loads((DEPLOY / "grafana/dashboards/streamcl.json").read_text())


def promtool(*arguments, stdin=""):
    command = [program("promtool"), *arguments]
    done = subprocess.run(
        command, cwd=DEPLOY / "prometheus", input=stdin, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def fleet(tmp_path):
    """A service with a model of each sort that the dashboard and the alerts speak of."""
    xs, ys = readings(4000)
    with Service(tmp_path / "service") as service:
        for name, kind, options, labels in [
            ("arm", "classifier", {}, ys),
            ("pruned", "classifier", {"snapshots": ["prn"]}, ys),
            ("torque", "regressor", {}, [x["a"] + x["b"] for x in xs]),
        ]:
            with service.client(name) as client:
                client.create(kind, options)
                client.learn_many(xs, labels)
                client.boundary("yard")
                client.learn_many(xs, labels)
                client.observe_many([x | {"b": 0.5} for x in xs[:200]])
                client.checkpoint()
                client.status()
        with service.client("pumps", kind="detector") as client:
            client.observe_many(xs[:400] + [x | {"b": x["b"] + 9} for x in xs[:50]], source="p7")
            client.status()
        with service.client("fans", kind="detector") as client:
            for source, count in (("dead", 50), ("alive", 3000)):
                client.observe_many(xs[:count], times=range(count), source=source)
            client.status()
        with service.client("meter") as client:
            client.create("regressor", {"forecast": ["a"]})
            client.observe_many(xs[:400])
            client.status()
        yield service


@pytest.fixture
def query(fleet, tmp_path, request):
    """Asks a Prometheus that runs the shipped config, pointed at `fleet` and sped up."""
    home = shutil.copytree(DEPLOY / "prometheus", tmp_path / "prometheus")
    config = home / "prometheus.yml"
    text = config.read_text().replace("127.0.0.1:9555", fleet.http.removeprefix("http://"))
    config.write_text(text.replace("15s", "1s"))
    address = f"127.0.0.1:{reserve_port(request)}"

    def query(expression):
        with suppress(OSError):  # It is still starting.
            reply = fetch(f"http://{address}/api/v1/query?{urlencode({'query': expression})}")
            return [float(found["value"][1]) for found in json.loads(reply)["data"]["result"]]
        return []

    command = [program("prometheus"), "--config.file", config, "--web.listen-address", address]
    with subprocess.Popen([*command, "--storage.tsdb.path", home / "data"]) as process:
        yield query
        process.kill()


def test_the_config_and_the_rules_pass_promtool():
    promtool("check", "config", "prometheus.yml")
    promtool("check", "rules", "alerts.yml")
    promtool("test", "rules", "alerts.test.yml")


def test_the_alerts_agree_with_the_dashboard_and_say_what_to_do():
    assert f"forgetting_ratio > {thresholds.FORGETTING_ALERT:.2f}" in ALERTS
    assert f"collapse_ratio > {thresholds.COLLAPSE_ALERT}" in ALERTS
    assert f"baseline_accuracy_ratio - {thresholds.BASELINE_ACCURACY_MARGIN}" in ALERTS
    assert f"> {thresholds.BASELINE_ERROR_FACTOR} * streamcl_baseline_error" in ALERTS
    assert f"free_capacity_ratio < {thresholds.FREE_CAPACITY_LOW}" in ALERTS
    assert ALERTS.count("- alert:") == ALERTS.count("action:")


def test_prometheus_scrapes_all_that_the_panels_and_alerts_ask_for(fleet, query):
    promtool("check", "metrics", stdin=fleet.get("/metrics"))
    # Rates and quantiles need requests between two scrapes.
    answered = "sum(rate(streamcl_request_duration_seconds_count[1m])) > 0"
    eventually(lambda: fleet.ask({"op": "ping"}) and query(answered), timeout_s=90)
    retained = fleet.ask({"op": "status", "model": "arm"})["retained_accuracy"]
    assert query('streamcl_retained_accuracy_ratio{model="arm"}') == [retained]
    assert retained > 0.8
    answer = fleet.ask({"op": "predict", "model": "torque", "source": "r2", "x": {"a": 1, "b": 1}})
    latest = 'streamcl_prediction{model="torque", source="r2", target="y"}'
    assert eventually(lambda: query(latest)) == [answer["y"]]
    firing = 'ALERTS{alertname="StreamclAlarm", alertstate="firing"%s}'
    eventually(lambda: query(firing % ', model="pumps"'), timeout_s=90)
    assert query('streamcl_alarm_cause{model="pumps", source="p7", feature="b"}') == [1]
    assert len(query(firing % "")) == 1

    asked = [target["expr"] for panel in GRAFANA["panels"] for target in panel["targets"]]
    asked = [text.replace("$model", ".*").replace("$__rate_interval", "1m") for text in asked]
    asked += set(re.findall(r"streamcl_\w+", ALERTS))
    asked = [text for text in asked if not FLEET_METRIC.search(text)]
    assert [text for text in asked if all(map(math.isnan, query(text)))] == []
